"""wittgenstein's RIPPER for y = 'yes', and its accuracy on a second table."""

import argparse
import json
import time

import pandas as pd
from wittgenstein import RIPPER

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("table")
parser.add_argument("held_out")
given = parser.parse_args()

frame = pd.read_parquet(given.table).fillna("unknown")

start = time.perf_counter()
model = RIPPER(random_state=0)
model.fit(frame, class_feat="y", pos_class="yes")
learnt = time.perf_counter()

held_out = pd.read_parquet(given.held_out).fillna("unknown")
is_positive = held_out.pop("y") == "yes"
answer = {
    "search_seconds": learnt - start,
    "accuracy": float((is_positive == model.predict(held_out)).mean()),
    "rule_count": len(model.ruleset_.rules),
    "scoring_seconds": time.perf_counter() - learnt,
}
print(json.dumps(answer))
