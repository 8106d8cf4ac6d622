"""VIKAMINE's exact top 10 by WRAcc for y = 'yes', through sd4py."""

import argparse
import json
import time

import pandas as pd
import pyarrow.parquet as pq
from sd4py import sd4py

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("table")
parser.add_argument("depth", type=int)
given = parser.parse_args()

frame = pd.read_parquet(given.table, read_dictionary=pq.read_schema(given.table).names)
frame["y"] = frame["y"] == "yes"
ontology = sd4py.PyOntology(frame)

start = time.perf_counter()
found = sd4py.discover_subgroups(
    ontology, "y", method="bsd", qf="ps", k=10, max_selectors=given.depth
)
seconds = time.perf_counter() - start

# Piatetsky-Shapiro's measure is WRAcc times the rows.
qualities = [each.quality / len(frame) for each in found.subgroups]
print(json.dumps({"search_seconds": seconds, "qualities": qualities}))
