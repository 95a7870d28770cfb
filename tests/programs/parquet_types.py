"""Has desilt clean a file of pyarrow's, and checks that one value differs and no type does."""

import datetime
import decimal
import subprocess

import pyarrow as pa
import pyarrow.parquet as pq

ROWS = range(400)
START = datetime.datetime(2024, 3, 31, tzinfo=datetime.UTC)
table = pa.table(
    {
        "time": pa.array(
            [START + datetime.timedelta(minutes=row) for row in ROWS], pa.timestamp("ms", "Europe/Berlin")
        ),
        "machine": pa.array(["007"] * len(ROWS)).dictionary_encode(),
        "speed": pa.array([900.5 if row == 200 else 8 + row % 3 / 4 for row in ROWS], pa.float32()),
        "serial": pa.array([2**63 + row for row in ROWS], pa.uint64()),
        "gear": pa.array([row % 4 or None for row in ROWS], pa.int8()),
        "note": ["", None, ' "NA",\n', "é"] * 100,
        "day": [START.date()] * len(ROWS),
        "price": [decimal.Decimal("1.10")] * len(ROWS),
        "on": [row % 2 == 0 for row in ROWS],
        "place": [{"field": "north", "path": [1.5, row]} for row in ROWS],
        "raw": [b"\x00\xff"] * len(ROWS),
    }
)
for codec in ["snappy", "zstd", "gzip", "lz4"]:
    pq.write_table(table, "in.parquet", compression=codec, row_group_size=150)
    subprocess.run(
        [
            "desilt",
            "clean",
            "in.parquet",
            "--key",
            "machine",
            "--time",
            "time",
            "--columns",
            "speed",
            "-o",
            "out.parquet",
        ],
        check=True,
    )
    before, after = pq.read_table("in.parquet"), pq.read_table("out.parquet")
    assert after.schema == before.schema, after.schema
    changed = [
        row for row, (old, new) in enumerate(zip(before.to_pylist(), after.to_pylist(), strict=True)) if old != new
    ]
    assert changed == [200] and 7 < after["speed"][200].as_py() < 10, changed

with open("in.csv", "w") as file:
    file.write("time,tag,whole,part\n2024-01-01 06:00:00,007,1,1\n2024-01-01 06:00:01,8,,2.5\n")
subprocess.run(["desilt", "clean", "in.csv", "-o", "out.parquet"], check=True)
assert pq.read_schema("out.parquet").types == [pa.timestamp("ns"), pa.string(), pa.int64(), pa.float64()]
