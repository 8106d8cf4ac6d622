"""The least that any miner must do: count each value of each column by class, in one pass."""

import json
import sys
import time

import duckdb

rows = duckdb.read_parquet(sys.argv[1])
sets = ", ".join(f'("{name}", y)' for name in rows.columns if name != "y")
start = time.perf_counter()
rows.query("t", f"SELECT count(*) FROM t GROUP BY GROUPING SETS ({sets})").fetchall()
print(json.dumps({"search_seconds": time.perf_counter() - start}))
