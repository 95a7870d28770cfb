"""What the benchmarks of whole jobs share: running a command for its time and memory, and printing a table."""

import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

DESILT = os.environ.get("DESILT", "desilt")


class Cost(NamedTuple):
    seconds: float
    cpu: float
    mib: float


def command(arguments: str) -> list[str]:
    return [DESILT, *shlex.split(arguments)]


def run(words: list[str]) -> Cost:
    start = time.perf_counter()
    # A child's peak memory starts at its parent's, so GNU time, which is small, stands between.
    process = subprocess.Popen(["time", "-f", "%M", "-o", "peak", *words], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"failed: {shlex.join(words)}")
    return Cost(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, int(Path("peak").read_text()) / 1024)


def desilt(arguments: str) -> Cost:
    return run(command(arguments))


def in_turn(commands: dict[str, list[str]], repeats: int = 5) -> dict[str, Cost]:
    """Medians over rounds in which each runs once, so that a slow spell of the machine hits all alike."""
    costs: dict[str, list[Cost]] = {name: [] for name in commands}
    for _ in range(repeats):
        for name, words in commands.items():
            run(["sh", "-c", "rm -rf out* state; sync"])
            costs[name].append(run(words))
    return {name: Cost(*map(statistics.median, zip(*all, strict=True))) for name, all in costs.items()}


def show(title: str, costs: dict[str, Cost]) -> None:
    """With each time as a multiple of the first."""
    first = next(iter(costs.values())).seconds
    print(f"\n| {title} | seconds | against the first | CPU seconds | peak MiB |\n|---|---|---|---|---|")
    for name, cost in costs.items():
        print(
            f"| {name} | {cost.seconds:.2f} | {cost.seconds / first:.2f} | {cost.cpu:.2f} | {cost.mib:.0f} |",
            flush=True,
        )


def write(name: str, lines: Iterable[str]) -> None:
    with Path(name).open("w") as file:
        file.writelines(lines)


def resident_mib(process: int) -> float:
    return int(Path(f"/proc/{process}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


def cpu_seconds(process: int) -> float:
    """To the nanosecond, over the threads that are alive."""
    return sum(int(path.read_text().split()[0]) for path in Path(f"/proc/{process}/task").glob("*/schedstat")) / 1e9


def main(usage: str, usual: list[Callable[[], None]], slow: Callable[[], None]) -> None:
    """Runs the benchmarks that the arguments name, or else the usual ones, in a directory of their own."""
    by_name = {benchmark.__name__: benchmark for benchmark in [*usual, slow]}
    if not set(sys.argv[1:]) <= set(by_name):
        sys.exit(usage)
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        for benchmark in [by_name[name] for name in sys.argv[1:]] or usual:
            benchmark()
