"""What an analyst would run instead: read the table with pandas, and fit a tree with 12 leaves."""

import argparse
import json
import time

import pandas as pd
from sklearn.tree import DecisionTreeClassifier

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("table")
frame = pd.read_parquet(parser.parse_args().table)

start = time.perf_counter()
is_positive = frame.pop("y") == "yes"
tree = DecisionTreeClassifier(max_leaf_nodes=12, random_state=0)
tree.fit(pd.get_dummies(frame), is_positive)
print(json.dumps({"search_seconds": time.perf_counter() - start}))
