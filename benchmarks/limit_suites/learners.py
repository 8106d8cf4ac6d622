"""Our own limits in the papers' methods, on real tables of which half is held out.

The tables are small, so the limits on a tree's width and on the number of candidates never act.
"""

import math
import os
from functools import cache
from pathlib import Path

import pandas as pd

import subdisc_sql as sd

OFF = {
    "CONDITIONS_PER_COLUMN": 1,
    "LEAST_EXCLUDED": 0,
    "COVERAGE_BONUS": 0,
    "LEAST_POSITIVES": 1,
    "GROWING_SHARE_OF_LIMITS": 1,
    "FEWEST_ROWS": 0,
    "FEWEST_ROWS_TO_TEST": 0,
    "RESCUE_ODDS": 1,
    "LEAST_CORRECTED": 0,
    "LEAST_CLASS_SHARE": 0,
    "MOST_FAILURES": math.inf,
}
SWITCHED_OFF = {f"methods.limits.{name}": value for name, value in OFF.items()}
TABLES = ("diabetes", "car", "iris")
METHODS = ("apriori-sd", "cn2", "ripper", "farni", "fprism")


@cache
def halves(name):
    frame = pd.read_csv(Path(os.environ["SUBDISC_DATA"], "uci", f"{name}.csv"))
    frame = frame.sample(frac=1, random_state=1)
    return frame[::2], frame[1::2]


def measure():
    figures = {}
    for method in METHODS:
        right, rules = [], 0
        for seen, unseen in map(halves, TABLES):
            result = sd.mine(seen, method=method, depth=3, threads=1, unit="none")
            predicted = result.predict(unseen)["predicted"].astype(str).to_numpy()
            right.append((predicted == unseen.iloc[:, -1].astype(str).to_numpy()).mean())
            rules += len(result.rules)
        figures |= {
            f"{method}: accuracy": round(sum(right) / len(right), 3),
            f"{method}: rules": rules,
        }
    return figures
