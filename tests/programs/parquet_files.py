"""Has desilt clean one table as different writers store it, and checks its rows and its metadata."""

import os
import subprocess

import pyarrow as pa
import pyarrow.parquet as pq

times = pa.array([1700000000123456789 + row * 10**9 for row in range(40)], pa.timestamp("ns"))
table = pa.table({"k": ["a", "b"] * 20, "t": times, "v": [20.5, 80.5] * 20}, metadata={"unit": "degC"})


def clean(source, *flags):
    subprocess.run(["desilt", "clean", source, "--key", "k", "--time", "t", "-o", "out.parquet", *flags], check=True)
    return pq.read_table("out.parquet")


for options in [
    {"compression": "none"},
    {"compression": "brotli"},
    {"use_deprecated_int96_timestamps": True},
    {"use_dictionary": False, "use_byte_stream_split": ["v"], "data_page_version": "2.0"},
]:
    pq.write_table(table, "in.parquet", **options)
    assert clean("in.parquet").equals(table), options

for flags in [[], ["--keep-raw"]]:
    assert clean("in.parquet", *flags).schema.metadata[b"unit"] == b"degC", flags
    assert pq.read_metadata("out.parquet").metadata[b"unit"] == b"degC", flags

pq.write_table(table.slice(0, 0), "empty.parquet")
assert clean("empty.parquet").equals(table.slice(0, 0))

os.mkdir("spark")
pq.write_table(table, "spark/part-0.parquet")
pq.write_metadata(table.schema, "spark/_common_metadata")
assert clean("spark").equals(table)
