"""Has desilt clean a file with a column of each Arrow type, and checks that every one comes out as it went in."""

import math
import subprocess
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq

ROWS = 4


def column(values, kind):
    return pa.array((values * ROWS)[:ROWS], kind)


columns = {
    "int64": column([2**63 - 1, -(2**63), 2**53 + 1], pa.int64()),
    "uint64": column([2**64 - 1, 2**53 + 1], pa.uint64()),
    "float16": column([0.1, 2.0], pa.float32()).cast(pa.float16()),
    "float32": column([0.1, 3.4028235e38, 1e-45], pa.float32()),
    "float64": column([0.1 + 0.2, 5e-324, math.inf, -math.inf], pa.float64()),
    "decimal32": column([Decimal("1.25")], pa.decimal32(7, 2)),
    "decimal128": column([Decimal("12345678901234567890.123456789"), Decimal("-1e-9")], pa.decimal128(38, 9)),
    "decimal256": column([Decimal("1" * 50 + ".5")], pa.decimal256(60, 1)),
    "repeated_hour": column([1698539400000000001, 1698543000000000001], pa.timestamp("ns", "Europe/Berlin")),
    "old_zone": column([-2500000000000, -1000000000000], pa.timestamp("ms", "Africa/Monrovia")),
    "offset": column([1700000000123], pa.timestamp("ms", "+05:30")),
    "far_future": column([253402300799000000, 2**63 - 1], pa.timestamp("us")),
    "date32": column([0, 2932896], pa.date32()),
    "date64": column([86400000], pa.date64()),
    "time32": column([1000], pa.time32("ms")),
    "time64": column([1], pa.time64("ns")),
    "duration": column([1500, -3], pa.duration("ms")),
    "binary": column([b"\x00\xff", b"", b"y" * 600_000, None], pa.binary()),
    "fixed_binary": column([b"abcd"], pa.binary(4)),
    "uuid": column([b"0123456789abcdef"], pa.uuid()),
    "large_string": column([" a ", "", "NA", "=1\n\x00"], pa.large_string()),
    "string_view": column(["x"], pa.string_view()),
    "dictionary": column(["a", "b", None], pa.string()).dictionary_encode(),
    "null": pa.nulls(ROWS),
    "bool": column([True, None], pa.bool_()),
    "list": column([[1, None], [], None], pa.list_(pa.int64())),
    "fixed_list": column([[1.0, 2.0]], pa.list_(pa.float32(), 2)),
    "struct": column([{"a": 1}, None, {"a": None}], pa.struct([("a", pa.int64())])),
    "struct_of_dictionary": pa.StructArray.from_arrays([column(["a"], pa.string()).dictionary_encode()], ["d"]),
    "map": column([[("a", 1)], [("b", 2)], []], pa.map_(pa.string(), pa.int64())),
    "map_of_integers": column([[(1, 1)]], pa.map_(pa.int32(), pa.int64())),
}
nan = column([{"a": math.nan}], pa.struct([pa.field("a", pa.float64(), nullable=False)]))
pq.write_table(pa.table({"v": [20.5] * ROWS, "nan": nan, **columns}), "in.parquet")
subprocess.run(["desilt", "clean", "in.parquet", "--key", "none", "--columns", "v", "-o", "out.parquet"], check=True)

before, after = pq.read_table("in.parquet"), pq.read_table("out.parquet")
changed = [name for name in columns if not before[name].equals(after[name])]
assert not changed, changed
assert all(math.isnan(cell["a"]) for cell in after["nan"].to_pylist())
