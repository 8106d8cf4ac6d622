"""Borgelt's FP-growth: every rule for y with a support of 3% and a confidence of 80%."""

import argparse
import json
import time

import fim
import numpy as np
import pandas as pd
import pyarrow.parquet as pq

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("table")
parser.add_argument("depth", type=int)
given = parser.parse_args()

frame = pd.read_parquet(given.table, read_dictionary=pq.read_schema(given.table).names)
items, codes = [], []
for name, column in frame.items():
    codes.append(column.cat.codes.to_numpy(np.int32) + len(items))
    items += [(name, value) for value in column.cat.categories]
transactions = np.column_stack(codes).tolist()
sides = {None: "a"} | {code: "c" for code, (name, _) in enumerate(items) if name == "y"}

start = time.perf_counter()
found = fim.fpgrowth(
    transactions,
    target="r",
    supp=-((3 * len(frame) + 99) // 100),  # a negative support is a number of rows
    conf=80 - 1e-9,  # so that rounding keeps a rule at exactly 80%
    zmin=2,
    zmax=given.depth + 1,
    report="ba",
    mode="o",  # support counts the class too
    appear=sides,
)
seconds = time.perf_counter() - start

rules = [
    [items[head][1], [items[code] for code in body], size, positives]
    for head, body, size, positives in found
]
print(json.dumps({"search_seconds": seconds, "rules": rules}))
