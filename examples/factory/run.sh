#!/usr/bin/env bash
# Sensors register, and a job finds them. A valve's false spike is cleaned away and raises no alert. A kiln, which is a
# new kind of source, joins while the job runs, and really overheats.
set -euo pipefail
work=$(mktemp -d)
trap 'kill $(jobs -p) 2>/dev/null || true; wait; rm -r "$work"' EXIT

desilt registry serve --data "$work/registry" --listen 127.0.0.1:7070 &
until desilt registry status >/dev/null 2>&1; do sleep 0.1; done

# A kind of source, its port, and its temperature as an awk expression of the second t.
sensor() {
    desilt registry register --describe "source=$1,quantity=temperature" --provider "$1-1" --url "tcp://127.0.0.1:$2" >&2
    awk "BEGIN {
        print \"time,sensor,kind,celsius\"
        for (t = 0; t < 600; t++) printf \"%d,$1-1,reading,%.1f\\n\", t, sin(t / 7) / 2 + ($3)
    }" | desilt replay - --speed max -o "tcp://127.0.0.1:$2"
}

desilt run "$(dirname "$0")/job.toml" &
job=$!
sensor valve 7071 't == 300 ? 140 : 60'
sensor kiln 7072 '70 + t / 20 + (t > 400) * 5'
kill $job
wait $job
