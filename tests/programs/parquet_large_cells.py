"""Has desilt clean a small file whose cells take 800 MB, and checks that it never holds them all."""

import resource
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq

ROWS = 4000
notes = pa.DictionaryArray.from_arrays([0] * ROWS, ["x" * 200_000])
# Without Arrow's schema, a reader takes the column for plain text, and gives each row a copy.
pq.write_table(pa.table({"v": [20.5] * ROWS, "note": notes}), "in.parquet", store_schema=False)
subprocess.run(["desilt", "clean", "in.parquet", "--columns", "v", "-o", "out.parquet", "-w", "2"], check=True)

assert pq.read_metadata("out.parquet").num_rows == ROWS
peak_bytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
assert peak_bytes < 500e6, peak_bytes
