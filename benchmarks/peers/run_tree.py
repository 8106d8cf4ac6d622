"""What an analyst would run instead: pandas reads the table, and LightGBM fits one 12-leaf tree."""

import argparse
import json
import time

import lightgbm
import pandas as pd

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("table")
frame = pd.read_parquet(parser.parse_args().table)

start = time.perf_counter()
is_positive = frame.pop("y") == "yes"
frame = frame.astype(dict.fromkeys(frame.select_dtypes(exclude="number"), "category"))
settings = {"objective": "binary", "num_leaves": 12, "verbose": -1}
lightgbm.train(settings, lightgbm.Dataset(frame, is_positive), num_boost_round=1)
print(json.dumps({"search_seconds": time.perf_counter() - start}))
