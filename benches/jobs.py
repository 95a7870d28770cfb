#!/usr/bin/env python3
"""Benchmarks of jobs on files. They need GNU time. DESILT names the binary, and `windows` needs Polars and DuckDB.
`report` needs Chromium.

usage: jobs.py [scale] [shapes] [checkpoints] [report] [rfid] [windows] [tables] [billion]
"""

import json
import random
import subprocess
import sys
import time
from itertools import chain, islice
from pathlib import Path

from measuring import command, desilt, in_turn, main, resident_mib, show, write

STORE = Path(__file__).resolve().parent.parent / "examples" / "supermarket"
CLEAN = "--key machine --time time --lateness 0s -q -o out.csv"


def log(rows: int, machines: int) -> str:
    name = f"log-{rows}-{machines}.csv"
    if not Path(name).exists():
        desilt(f"generate machinery --rows {rows} --machines {machines} --late 0 -o {name}")
    return name


def sales(name: str, tags: int) -> str:
    """Ten tags a second, each read at a shelf, a counter and the exit."""
    steps = [("SHELF", 0), ("SHELF", 300), ("COUNTER", 3000), ("EXIT", 3200)]
    reads = (f"{now / 10},{step}_READING,T{now - age}\n" for now in range(tags) for step, age in steps if now >= age)
    write(name, chain(["time,RID,OID\n"], reads))
    return f"detect {name} --query {STORE}/queries.sase --type RID --lateness 5s -q -o out.jsonl"


def scale() -> None:
    for title, small, large in [
        ("clean", f"clean {log(2_000_000, 1000)} {CLEAN}", f"clean {log(20_000_000, 1000)} {CLEAN}"),
        ("detect", sales("few.csv", 250_000), sales("many.csv", 2_500_000)),
    ]:
        runs = {"2 workers": f"{small} -w 2", "1 worker": f"{small} -w 1", "2 processes": f"{small} --processes 2 -w 1"}
        show(
            title,
            in_turn({name: command(run) for name, run in (runs | {"10 times the rows": f"{large} -w 2"}).items()}, 3),
        )


def report() -> None:
    plain = f"clean {log(10_000_000, 1000)} {CLEAN} -w 2"
    show("10 million rows", in_turn({"no report": command(plain), "--report": command(f"{plain} --report page.html")}))
    print(f"\nThe report takes {Path('page.html').stat().st_size / 1e6:.1f} MB.")
    # The browser's own start is the time of an empty page. It takes the picture once the scripts have drawn.
    write("empty.html", [])
    browser = ["chromium", "--headless", "--no-sandbox", "--log-level=3", "--screenshot=out.png"]
    costs = in_turn({name: [*browser, Path(name).resolve().as_uri()] for name in ["empty.html", "page.html"]}, 3)
    show("Chromium", costs)
    print(f"\nThe report opens in {costs['page.html'].seconds - costs['empty.html'].seconds:.2f} s.")


def shapes() -> None:
    rows, draw = 2_000_000, random.Random(1)
    with Path(log(rows, 1000)).open() as lines:
        header = next(lines)
        cells = (line.split(",", 2) for line in lines)
        write("hot.csv", chain([header], (f"{at},{draw.choice((key, 'hot'))},{rest}" for at, key, rest in cells)))
    with Path(log(rows, 100)).open() as lines, Path("wide.csv").open("w") as wide:
        next(lines)
        print("time,machine", *(f"v{column}" for column in range(500)), sep=",", file=wide)
        for second, group in enumerate(zip(*[lines] * 100, strict=True)):
            print(second // 10, second % 10, *(line.rstrip().split(",", 2)[2] for line in group), sep=",", file=wide)
    files = {"1,000 keys": log(rows, 1000), "one key": log(rows, 1), "one key with half the rows": "hot.csv"}
    files |= {"500 columns": "wide.csv", "a million keys": log(rows, 1_000_000)}
    show("10 million values", in_turn({name: command(f"clean {file} {CLEAN}") for name, file in files.items()}, 3))


def checkpoints() -> None:
    for title, file in [
        ("1,000 keys", log(20_000_000, 1000)),
        ("a million keys of 2 rows", log(2_000_000, 1_000_000)),
        ("a million keys of 5 rows", log(5_000_000, 1_000_000)),
    ]:
        plain = f"clean {file} {CLEAN}"
        every = f"{plain} --checkpoint state --checkpoint-every 1s"
        show(title, in_turn({"none": command(plain), "a checkpoint every second": command(every)}))


def rfid() -> None:
    query, site = f"--query {STORE}/queries.sase", f"--site {STORE}/site.toml"
    for false in (0, 0.01, 0.04):
        desilt(f"generate supermarket --items 8000 --false {false} -o reads.csv")
        desilt(f"visits reads.csv {site} --lateness 2s -q -o visits.csv")
        runs = {
            "one pass": f"detect reads.csv {site} {query} --lateness 2s -q",
            "visits": f"visits reads.csv {site} --lateness 2s -q -o out.csv",
            "detect on those visits": f"detect visits.csv --visits {site} {query} -q",
        }
        show(f"{false:.0%} false reads", in_turn({name: command(run) for name, run in runs.items()}, 11))
    shelf = (f"{read / 100},SHELF_READING,T\n" for read in range(100_000))
    write("one.csv", ["time,RID,OID\n", *shelf, "1001,COUNTER_READING,T\n1002,EXIT_READING,T\n"])
    show("100,000 shelf reads", in_turn({"one tag": command(f"detect one.csv {query} -q --summary out.json")}))
    assert json.loads(Path("out.json").read_text())["matches_by_query"]["sale"] == 1


POLARS = """
import polars as pl, sys
rows = pl.scan_csv(sys.argv[1])
rows = rows.with_columns(pl.col("time").str.to_datetime("%Y-%m-%dT%H:%M:%SZ").dt.truncate("1m"))
rows.group_by("time", "machine").agg(pl.col("speed").mean()).sort("time", "machine").sink_csv("out.csv")
"""
DUCKDB = """
import duckdb, sys
duckdb.execute('''copy (select time_bucket(interval 1 minute, time::timestamp) as start, machine, avg(speed) as speed
    from read_csv(?) group by all order by start, machine) to 'out.csv' ''', [sys.argv[1]])
"""


def windows() -> None:
    file = log(5_000_000, 1000)
    head = f'[input]\nfrom = "{file}"\nkey = "machine"\ntime = "time"\n[output]\nto = "out.csv"\n[[step]]\n'
    write("window.toml", [head, 'window = { tumbling = "1min", compute = { speed = "avg(speed)" } }'])
    write("clean.toml", [head, "clean = {}"])
    runs = {
        "desilt": command("run window.toml -q"),
        "desilt, --lateness 0s": command("run window.toml -q --lateness 0s"),
    }
    runs |= {name: [sys.executable, "-c", code, file] for name, code in [("Polars", POLARS), ("DuckDB", DUCKDB)]}
    runs |= {
        f"only importing {name}": [sys.executable, "-c", f"import {name.lower()}"] for name in ("Polars", "DuckDB")
    }
    show("a tumbling average", in_turn(runs))
    totals = []
    for name in ("desilt", "Polars", "DuckDB"):
        in_turn({name: runs[name]}, 1)
        totals.append(sum(float(line.rsplit(",", 1)[1]) for line in Path("out.csv").read_text().splitlines()[1:]))
    assert max(totals) - min(totals) < 1e-9 * totals[0], totals
    show(
        "cleaning",
        in_turn(
            {"desilt clean": command(f"clean {file} {CLEAN}"), "a job file": command("run clean.toml -q --lateness 0s")}
        ),
    )


def tables() -> None:
    """Other formats and steps beside `clean` from CSV to CSV, on 2 million rows of 1,000 keys and 4 columns."""
    with Path(log(2_000_000, 1000)).open() as lines:
        write("in.csv", (line.rsplit(",", 1)[0] + "\n" for line in lines))
    with Path("in.csv").open() as lines:
        machines = sorted({line.split(",")[1] for line in islice(lines, 1, None)})
    write("widths.csv", chain(["machine,width\n"], (f"{name},{3 + len(name) % 4}\n" for name in machines)))
    desilt("replay in.csv --speed max -q -o in.parquet")

    def job(name: str, *steps: str) -> list[str]:
        head = '[input]\nfrom = "in.csv"\nkey = "machine"\ntime = "time"\n'
        write(name, [head, *(f"[[step]]\n{step}\n" for step in steps)])
        return command(f"run {name} -q -o out.csv")

    clean = "--key machine --time time -q"
    filters = [f'filter = "{column} >= 0"' for column in ("speed", "rpm", "fuel", "depth")]
    runs = {
        "CSV to CSV": command(f"clean in.csv {clean} -o out.csv"),
        "Parquet to Parquet": command(f"clean in.parquet {clean} -o out.parquet"),
        "CSV to Parquet": command(f"clean in.csv {clean} -o out.parquet"),
        "an as-of join": job("join.toml", 'join = { from = "widths.csv", as_of = true }'),
    }
    show("formats", in_turn(runs))
    show("filters", in_turn({"one": job("one.toml", filters[0]), "four": job("four.toml", *filters)}))


def billion() -> None:
    source = subprocess.Popen(
        command("generate machinery --rows 1000000000 --machines 1000 --late 0"), stdout=subprocess.PIPE
    )
    words = command("clean - --key machine --time time -q --summary out.json")
    job, start, sizes = subprocess.Popen(words, stdin=source.stdout, stdout=subprocess.DEVNULL), time.monotonic(), []
    while job.poll() is None:
        sizes.append(resident_mib(job.pid))
        time.sleep(2)
    quarters = [f"{max(sizes[part * len(sizes) // 4 : (part + 1) * len(sizes) // 4]):.0f}" for part in range(4)]
    rows = json.loads(Path("out.json").read_text())["rows_out"]
    print(f"\n{rows:,} rows in {time.monotonic() - start:.0f} s; MiB in each quarter: {', '.join(quarters)}")


if __name__ == "__main__":
    main(__doc__, usual=[scale, shapes, checkpoints, report, rfid, windows, tables], slow=billion)
