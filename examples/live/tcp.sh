#!/usr/bin/env bash
# A recording over TCP into a live cleaner, with no broker. The job's page is at http://127.0.0.1:9001 while it runs.
# The argument is how many times as fast as it was recorded to play it.
set -euo pipefail

desilt clean tcp://127.0.0.1:9000 --key machine --time time --lateness 5s -o live.csv --ui 127.0.0.1:9001 &
trap 'kill $!; wait $!' EXIT
desilt replay "$(dirname "$0")/../tractors.csv" --time time --speed "${1:-20}" -o tcp://127.0.0.1:9000
