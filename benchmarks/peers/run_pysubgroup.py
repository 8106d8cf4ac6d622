"""pysubgroup's exact top 10 over `column = value` conditions, for the target column y."""

import argparse
import json
import time

import pandas as pd
import pyarrow.parquet as pq
import pysubgroup as ps

ALGORITHMS = {
    "apriori": lambda: ps.Apriori(use_numba=False),
    "dfs": ps.DFS,
    "dfs-numeric": ps.DFSNumeric,
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("table", help="a Parquet or CSV file")
parser.add_argument("depth", type=int)
parser.add_argument("--algorithm", choices=ALGORITHMS, default="apriori")
parser.add_argument("--numeric", action="store_true", help="y is a number, not yes or no")
given = parser.parse_args()

if given.table.endswith(".csv"):
    frame = pd.read_csv(given.table, dtype="category", keep_default_na=False)
else:
    frame = pd.read_parquet(given.table, read_dictionary=pq.read_schema(given.table).names)

start = time.perf_counter()
task = ps.SubgroupDiscoveryTask(
    frame,
    ps.NumericTarget("y") if given.numeric else ps.BinaryTarget("y", "yes"),
    ps.create_nominal_selectors(frame, ignore=["y"]),
    result_set_size=10,
    depth=given.depth,
    qf=ps.StandardQFNumeric(1.0) if given.numeric else ps.WRAccQF(),
)
found = ALGORITHMS[given.algorithm]().execute(task).to_descriptions()
seconds = time.perf_counter() - start

# The numeric quality counts rows where subdisc takes their share.
divisor = len(frame) if given.numeric else 1
qualities = [float(quality) / divisor for quality, _ in found]
print(json.dumps({"search_seconds": seconds, "qualities": qualities}))
