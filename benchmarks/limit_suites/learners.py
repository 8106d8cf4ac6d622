"""Our own limits in the papers' methods, on real tables of which half is held out.

Some limits act only on a table of thousands of rows, and some only on one of dozens.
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
TABLES = ("uci/diabetes", "uci/car", "uci/iris", "uci/german", "uci/glass", "real/bank-full")
MOST_ROWS = 12_000
METHODS = ("apriori-sd", "cn2", "ripper", "farni", "fprism")


@cache
def halves(name):
    frame = pd.read_csv(Path(os.environ["SUBDISC_DATA"], f"{name}.csv"), sep=None, engine="python")
    frame = frame.sample(frac=1, random_state=1)[:MOST_ROWS]
    return frame[::2], frame[1::2]


def scored(method, table):
    """The accuracy on the held-out half, and the number of conditions in all the rules."""
    seen, unseen = halves(table)
    result = sd.mine(seen, method=method, depth=3, threads=1, unit="none")
    predicted = result.predict(unseen, threads=1)["predicted"].astype(str).to_numpy()
    right = (predicted == unseen.iloc[:, -1].astype(str).to_numpy()).mean()
    return right, sum(len(rule.conditions) for rule in result.rules)


def measure():
    figures = {}
    for method in METHODS:
        right, conditions = zip(*(scored(method, table) for table in TABLES), strict=True)
        figures[f"{method}: accuracy"] = round(sum(right) / len(right), 3)
        figures[f"{method}: conditions"] = sum(conditions)
    return figures
