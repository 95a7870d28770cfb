#!/usr/bin/env python3
"""Prints precision / recall of sales and thefts in the simulated supermarket, for each way of cleaning.

usage: rfid_accuracy.py [DESILT]
"""

import csv
import itertools
import json
import re
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

STORE = Path(__file__).resolve().parent.parent / "examples" / "supermarket"
TOLERANCE_S = 60
STORES = [(kind, false) for kind in ("easy", "hard") for false in (0.01, 0.04)]


def sites() -> dict[str, str]:
    """The store's site file, and lesser ones."""
    whole = (STORE / "site.toml").read_text()
    zones = re.sub(r"(?m)^(hold|min_reads) = .*", "", whole.split("[[path]]")[0])
    return {
        "none": 'hold = "0s"\n' + re.sub(r"(?m)^gap = .*", 'gap = "0s"', zones),
        "duplicates": 'hold = "0s"\n' + zones,
        "brief": whole.replace('hold = "15min"', 'hold = "2min"'),
        "unbounded": re.sub(r"(?m)^(min|max) = .*", "", whole),
        "whole": whole,
    }


WAYS = {
    "none": "reads.csv --site none.toml",
    "duplicates only": "reads.csv --site duplicates.toml",
    "the published Algorithm 1": "reads.csv --site whole.toml --rules published",
    "all rules, hold 2min": "reads.csv --site brief.toml",
    "all rules, hold 15min": "reads.csv --site whole.toml",
    "15min, bounds learnt": "reads.csv --site learnt.toml",
    "15min, with till records": "till.csv --site whole.toml",
}


def score(matches: str, truth: Path, query: str) -> Counter[str]:
    """A second match for the same exit is wrong."""
    with truth.open() as file:
        exits = {row["key"]: float(row["time"]) for row in csv.DictReader(file) if row["outcome"] == query}
    found = [match for match in map(json.loads, matches.splitlines()) if match["query"] == query]
    right = {match["key"] for match in found if abs(match["end"] - exits.get(match["key"], -1e9)) <= TOLERANCE_S}
    return Counter(right=len(right), found=len(found), true=len(exits))


def main(desilt: str, home: Path) -> None:
    def run(arguments: str, *more: Path) -> str:
        return subprocess.check_output([desilt, *arguments.split(), *more], cwd=home, text=True)

    for name, text in sites().items():
        (home / f"{name}.toml").write_text(text)
    totals: defaultdict[tuple[str, str, str, float], Counter[str]] = defaultdict(Counter)
    for (kind, false), seed in itertools.product(STORES, (1, 2, 3)):
        generate = f"generate supermarket --seed {seed} --false {false} {'--hard' if kind == 'hard' else ''}"
        run(f"{generate} -o reads.csv --truth truth.csv")
        run(f"{generate} -o till.csv --till")
        run("visits reads.csv -q --site unbounded.toml --learn learnt.toml")
        for way, flags in WAYS.items():
            matches = run(f"detect -q {flags} --query", STORE / "queries.sase")
            for query in ("sale", "theft"):
                totals[query, way, kind, false] += score(matches, home / "truth.csv", query)
    print("| Query | Cleaning |", " | ".join(f"{kind}, {false:.0%}" for kind, false in STORES), "|")
    print("|---" * 6 + "|")
    for query, way in itertools.product(("sale", "theft"), WAYS):
        counts = (totals[query, way, kind, false] for kind, false in STORES)
        cells = (f"{c['right'] / max(c['found'], 1):.2f} / {c['right'] / c['true']:.2f}" for c in counts)
        print(f"| {query} | {way} |", " | ".join(cells), "|")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        main(str(Path(sys.argv[1]).resolve()) if sys.argv[1:] else "desilt", Path(directory))
