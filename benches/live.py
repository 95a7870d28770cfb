#!/usr/bin/env python3
"""Benchmarks of a live `clean` over TCP on loopback, on Linux. DESILT names the binary. `expiry` takes ten minutes.

usage: live.py [throughput] [latency] [idle] [stall] [expiry]
"""

import bisect
import contextlib
import socket
import statistics
import subprocess
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from measuring import command, cpu_seconds, desilt, main, resident_mib

FLAGS = "--key machine --time time --lateness 0s"
ROWS = 5_000_000
LOOK_AHEAD = 12


@contextlib.contextmanager
def job(flags: str) -> Iterator[tuple["subprocess.Popen[bytes]", tuple[str, int]]]:
    words = command(f"clean tcp://127.0.0.1:0 {FLAGS} {flags}")
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, bufsize=0) as process:
        assert process.stderr
        try:
            yield process, ("127.0.0.1", int(process.stderr.readline().rsplit(b":", 1)[1]))
        finally:
            process.kill()


def log() -> str:
    if not Path("log.csv").exists():
        desilt(f"generate machinery --rows {ROWS} --machines 100 --late 0 --missing 0 -o log.csv")
    return "log.csv"


def throughput() -> None:
    files, live = [], []
    for _ in range(5):
        files.append(desilt(f"clean {log()} {FLAGS} -q -o file.csv").seconds)
        # The last rows are decided when the delay is over.
        with job("--max-delay 50ms -o live.csv") as (_, (host, port)):
            start = time.perf_counter()
            desilt(f"replay {log()} --speed max -q -o tcp://{host}:{port}")
            while Path("live.csv").stat().st_size < Path("file.csv").stat().st_size - 1000:
                time.sleep(0.005)
            live.append(time.perf_counter() - start)
        Path("live.csv").unlink()
        Path("file.csv").unlink()
    file, tcp = (ROWS / statistics.median(times) for times in (files, live))
    print(
        f"from a file {file:,.0f} rows a second; from `replay` over TCP {tcp:,.0f}, which is {tcp / file:.2f} of that"
    )


def latency() -> None:
    """Each millisecond has one row of each of 100 keys, so the one 12 later decides it at the latest."""
    with Path(log()).open("rb") as lines:
        header, batches = next(lines), [b"".join(next(lines) for _ in range(100)) for _ in range(20_000)]
    for name, flags in [("", ""), (", with --checkpoint", "--checkpoint state")]:
        with job(flags) as (process, address), socket.create_connection(address) as sender:
            sender.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            sent, counts, times = [], [-1], [0.0]
            reader = threading.Thread(target=count_lines, args=(process, counts, times))
            reader.start()
            sender.sendall(header)
            start = time.perf_counter()
            for place, batch in enumerate(batches):
                time.sleep(max(0, start + place / 1000 - time.perf_counter()))
                sent.append(time.perf_counter())
                sender.sendall(batch)
            time.sleep(1)
            process.kill()
            reader.join()
        # The first second goes to finding the layout.
        decided = range(1000, len(batches) - LOOK_AHEAD)
        waits = sorted(
            times[bisect.bisect_left(counts, 100 * place + 100)] - sent[place + LOOK_AHEAD] for place in decided
        )
        p50, p99 = (1000 * waits[int(share * len(waits))] for share in (0.5, 0.99))
        print(
            f"at {100 * len(batches) / (sent[-1] - start):,.0f} rows a second{name}: p50 {p50:.1f} ms, p99 {p99:.1f} ms"
        )


def count_lines(process: "subprocess.Popen[bytes]", counts: list[int], times: list[float]) -> None:
    while process.stdout and (text := process.stdout.read(1 << 20)):
        times.append(time.perf_counter())
        counts.append(counts[-1] + text.count(b"\n"))


def idle() -> None:
    for flags in ["", "--idle 1s --state-ttl 1min --checkpoint idle"]:
        with job(flags) as (process, address), socket.create_connection(address) as sender:
            sender.sendall(b"time,machine,speed\n1,a,1.5\n")
            time.sleep(2)
            before = cpu_seconds(process.pid)
            time.sleep(10)
            print(f"idle {flags}: {(cpu_seconds(process.pid) - before) / 10:.3%} of a core")


def stall() -> None:
    with job("") as (process, (host, port)):
        sender = subprocess.Popen(command(f"replay {log()} --speed max --loop -q -o tcp://{host}:{port}"))
        sizes = []
        for _ in range(4):
            time.sleep(5)
            sizes.append(f"{resident_mib(process.pid):.0f}")
        sender.kill()
    print(f"MiB every 5 s while nobody reads the output: {', '.join(sizes)}")


def expiry() -> None:
    with (
        job("--state-ttl 10s --max-delay 1s -o /dev/null") as (process, address),
        socket.create_connection(address) as sender,
    ):
        sender.sendall(b"time,machine,speed\n")
        start, sizes = time.perf_counter(), []
        for tick in range(6000):
            time.sleep(max(0, start + tick / 10 - time.perf_counter()))
            sender.sendall("".join(f"{tick},m{tick}-{row % 200},{row % 7}.5\n" for row in range(1000)).encode())
            sizes.append(resident_mib(process.pid))
    peaks = (f"{max(sizes[minute * 600 : minute * 600 + 600]):.0f}" for minute in range(10))
    print(f"MiB in each minute, with 2,000 new keys a second: {', '.join(peaks)}")


if __name__ == "__main__":
    main(__doc__, usual=[throughput, latency, idle, stall], slow=expiry)
