#!/usr/bin/env bash
# replay → TCP → Kafka → clean → Kafka, read back by kcat. The argument is a broker that has the topics raw and clean.
set -euo pipefail
broker=${1:-127.0.0.1:9092}
trap 'kill $(jobs -p); wait' EXIT

desilt replay tcp://127.0.0.1:9010 --key machine -o "kafka://$broker/raw" &
desilt clean "kafka://$broker/raw" --key machine --time time --lateness 5s --max-delay 2s -o "kafka://$broker/clean" &
desilt replay "$(dirname "$0")/../tractors.csv" --time time --speed 500 -o tcp://127.0.0.1:9010
kcat -C -q -b "$broker" -t clean -o beginning -c 4000
