"""Rewrites a recording in the one shape that the Flink jobs read, which both sides then get."""

import argparse
import csv
import math
from collections.abc import Iterator
from datetime import datetime
from itertools import cycle, islice
from pathlib import Path

from tools import Failure

READERS = ["SHELF_READING", "COUNTER_READING", "EXIT_READING"]


def add_flags(parser: argparse.ArgumentParser) -> None:
    flags = parser.add_argument_group("a recording of your own, in place of generated data")
    flags.add_argument("--recording", type=Path, metavar="FILE", help="plain CSV; it is sorted in memory")
    flags.add_argument("--key", metavar="COL")
    flags.add_argument("--time", metavar="COL", default="time", help="seconds or ISO 8601 (default: time)")
    flags.add_argument("--columns", metavar="A,B", help="for clean, up to four; for detect, the one with the type")
    flags.add_argument("--types", metavar="A,B,C", default=",".join(READERS), help="for detect, the three in a sale")


def seconds(cell: str) -> float:
    try:
        return float(cell)
    except ValueError:
        return datetime.fromisoformat(cell).timestamp()


def is_number(cell: str) -> bool:
    try:
        return math.isfinite(float(cell))
    except ValueError:
        return False


def lines(options: argparse.Namespace, share: float) -> Iterator[str]:
    """Keys become numbers. Rows with a missing value, or of another type, are left out."""
    with options.recording.open(newline="", encoding="utf-8-sig") as file:
        rows = sorted(csv.DictReader(file), key=lambda row: seconds(row[options.time]))
    rows, columns = rows[: round(len(rows) * share)], options.columns.split(",")
    keys = {key: number for number, key in enumerate(dict.fromkeys(row[options.key] for row in rows), 1)}
    if options.workload == "detect":
        readers = dict(zip(options.types.split(","), READERS, strict=True))
        yield "time,RID,OID\n"
        for row in (row for row in rows if row[columns[0]] in readers):
            yield f"{seconds(row[options.time]):.3f},{readers[row[columns[0]]]},{keys[row[options.key]]}\n"
        return
    rows = [row for row in rows if all(is_number(row[column]) for column in columns)]
    places = {column: min(6, max(len(row[column].partition(".")[2]) for row in rows)) for column in columns}
    yield "time,machine,speed,depth,fuel,rpm\n"
    for row in rows:
        cells = (f"{float(row[column]):.{places[column]}f}" for column in islice(cycle(columns), 4))
        yield f"{seconds(row[options.time]):.0f},{keys[row[options.key]]},{','.join(cells)}\n"


def prepare(options: argparse.Namespace, share: float, path: Path) -> Path:
    try:
        with path.open("w") as file:
            file.writelines(lines(options, share))
    except KeyError as column:
        raise Failure(f"{options.recording} has no column {column}") from None
    except (OSError, ValueError) as cause:
        raise Failure(f"{options.recording}: {cause}") from None
    return path
