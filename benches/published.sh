#!/usr/bin/env bash
# The experiment of Yuan et al.: 100,000 rows, 5% errors, w = 100, m = 4, τ = 0.1, against SWAB and Holistic.
# Their data is not public, so it runs on a stationary series and on a moving one. Further flags go to `evaluate`.
set -euo pipefail
desilt=${DESILT:-desilt}
experiment=(- --methods variance,swab,holistic,adaptive --errors spike --rate 0.05
    --window 100 --order 4 --tolerance 0.1 --sweep size,rate "$@")

echo "A stationary series, with spikes of 8 to 20 usual steps"
"$desilt" generate stationary --rows 100000 | "$desilt" evaluate "${experiment[@]}" --size 8..20
echo
echo "A tractor's fuel use, with spikes of 4 to 12 usual steps"
"$desilt" generate machinery --rows 100000 --machines 1 --errors 0 --missing 0 --late 0 |
    "$desilt" evaluate "${experiment[@]}" --columns fuel
