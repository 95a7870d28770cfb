"""Each check takes the input and the outputs by name, and raises Failure or says what agreed."""

import itertools
import json
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tools import Failure

WITHIN_MS = 3_600_000


def parts(output: Path) -> list[Path]:
    if not output.exists():
        raise Failure(f"{output.name} wrote nothing")
    return sorted(output.glob("part-*")) if output.is_dir() else [output]


def machine_of(line: bytes) -> bytes:
    return line.split(b",", 2)[1]


def in_input_order(source: Path, output: Path) -> Iterator[bytes]:
    """The lines of an output. Flink keeps only each machine's order, so the input says whose row is next."""
    if not output.is_dir():
        with parts(output)[0].open("rb") as lines:
            yield from lines
        return
    files = [part.open("rb") for part in parts(output)]
    yield min(next(file, b"") for file in files)
    waiting: defaultdict[bytes, deque[bytes]] = defaultdict(deque)
    owner: dict[bytes, Any] = {}
    with source.open("rb") as rows:
        for row in itertools.islice(rows, 1, None):
            machine = machine_of(row)
            queue = waiting[machine]
            while not queue:
                ended = True
                for file in owner.get(machine, files):
                    if line := file.readline():
                        other, ended = machine_of(line), False
                        waiting[other].append(line)
                        owner[other] = (file,)
                if ended:
                    return
            yield queue.popleft()
    yield from itertools.chain(*waiting.values(), *files)
    for file in files:
        file.close()


def close_enough(raw: bytes, cell: bytes, value: bytes) -> bool:
    """Within one unit of the raw cell's last digit, which is what two ways of rounding can differ by."""
    try:
        return abs(float(cell) - float(value)) <= 1.000001 * 10.0 ** -len(raw.strip().partition(b".")[2])
    except ValueError:
        return False


def check_clean(source: Path, outputs: dict[str, Path]) -> str:
    names = [name for name in outputs if name != "floor"]
    variance = [i for i, name in enumerate(names) if name != "desilt-default"]  # Flink is first
    changed: Counter[str] = Counter()
    with source.open("rb") as rows:
        streams = itertools.zip_longest(rows, *(in_input_order(source, outputs[name]) for name in names), fillvalue=b"")
        for number, (row, *lines) in enumerate(streams):
            cells = row.split(b",")
            for i, line in enumerate(lines):
                if line != row:
                    changed[names[i]] += 1
                    theirs = line.split(b",")
                    if number == 0 or theirs[:2] != cells[:2] or len(theirs) != len(cells):
                        raise Failure(f"{names[i]}: row {number} is {line!r} for the input {row!r}")
            for i in variance[1:]:
                if lines[i] != lines[0] and not all(
                    map(close_enough, cells, lines[i].split(b","), lines[0].split(b","))
                ):
                    raise Failure(f"{names[i]}: row {number} is {lines[i]!r}, and Flink has {lines[0]!r}")
    if changed["flink"] and "desilt-default" in names and not changed["desilt-default"]:
        raise Failure("desilt-default repaired nothing")
    return (
        f"{' and '.join(names[i] for i in variance)}: every row in order"
        + (", every cell alike" if len(variance) > 1 else "")
        + "; rows changed: "
        + ", ".join(f"{name} {changed[name]:,}" for name in names)
    )


def milliseconds(seconds: str | float) -> int:
    return round(float(seconds) * 1000)


def sales_by_brute_force(source: Path) -> Iterator[tuple[str, int, int]]:
    """From each shelf read in turn, try the next counter read and then the next exit read."""
    tags = defaultdict(list)
    with source.open() as rows:
        for row in itertools.islice(rows, 1, None):
            time, reader, tag = row.rstrip().split(",")
            tags[tag].append((milliseconds(time), reader[0]))
    for tag, reads in tags.items():
        reads.sort(key=lambda read: read[0])
        readers = "".join(reader for _, reader in reads)
        shelf = readers.find("S")
        while shelf >= 0:
            counter = readers.find("C", shelf)
            leave = readers.find("E", counter) if counter >= 0 else -1
            sold = leave >= 0 and reads[leave][0] - reads[shelf][0] <= WITHIN_MS
            if sold:
                yield tag, reads[shelf][0], reads[leave][0]
            shelf = readers.find("S", (leave if sold else shelf) + 1)


def check_detect(source: Path, outputs: dict[str, Path]) -> str:
    expected = Counter(sales_by_brute_force(source))
    names = [name for name in outputs if name != "floor"]
    for name in names:
        found: Counter[tuple[str, int, int]] = Counter()
        for part in parts(outputs[name]):
            with part.open() as lines:
                for line in lines:
                    try:
                        match = json.loads(line)
                        found[match["key"], milliseconds(match["start"]), milliseconds(match["end"])] += 1
                        complete = set(match["events"]) == {"shfr", "corr", "extr"}
                    except (ValueError, KeyError, TypeError):
                        complete = False
                    if not complete:
                        raise Failure(f"{name}: not a match with key, start, end and events: {line[:200]!r}")
        if found != expected:
            missing, extra = expected - found, found - expected
            raise Failure(
                f"{name}: {sum(missing.values())} sales missing and {sum(extra.values())} extra, "
                f"such as (key, start ms, end ms) {next(iter(missing + extra))}"
            )
    return f"{', '.join(names)}: the same {len(expected):,} sales as brute force"
