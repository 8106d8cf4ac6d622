"""How often the default run finds something in pure noise, and recovers planted segments.

python benchmarks/simulate.py [--runs 200] [--study noise|planted] [--set quality=binomial]
"""

import argparse
import ast
import contextlib
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import duckdb
import numpy as np
import pandas as pd

import subdisc_sql as sd

NOISE_ROWS = (100, 1000, 5000)
PLANTED = (
    "c0 = 'a' AND c1 = 'b'",
    "x0 > 0.78 AND c2 = 'c'",
    "x1 > 0.33 AND x1 <= 0.57 AND c3 = 'd'",
)
# (rows, target, the rate or mean outside and inside the segments)
SCENARIOS = (
    (2_000, "class", 0.10, 0.50),
    (20_000, "class", 0.10, 0.25),
    (100_000, "class", 0.003, 0.02),
    (2_000, "numeric", 0.0, 1.5),
    (20_000, "numeric", 0.0, 0.5),
)
RECOVERED = 0.8


def features(rng, rows, categorical, numeric):
    columns = {f"c{i}": rng.choice(list("abcd"), rows) for i in range(categorical)}
    return pd.DataFrame(columns | {f"x{i}": rng.random(rows) for i in range(numeric)})


def finds_nothing(columns, target, method, options, seed):
    rng = np.random.default_rng(seed)
    rows = NOISE_ROWS[seed % len(NOISE_ROWS)]
    frame = features(rng, rows, *((10, 0) if columns == "categorical" else (0, 10)))
    if target == "class":
        frame["y"] = rng.permutation(rows) < rows * rng.choice([0.05, 0.2, 0.5])
    else:
        frame["y"] = rng.lognormal(size=rows) if seed % 2 else rng.normal(size=rows)
    return not sd.mine(frame, method=method, threads=1, **options).rules


def recovery(scenario, options, seed):
    """The planted segments that some rule matches, and the rules that match none."""
    rows, target, outside, inside = scenario
    rng = np.random.default_rng(seed)
    frame = features(rng, rows, 6, 4)
    planted = [rows_where(frame, predicate) for predicate in PLANTED]
    level = np.where(np.logical_or.reduce(planted), inside, outside)
    frame["y"] = rng.random(rows) < level if target == "class" else rng.normal(level)
    wanted = {"target_class": True} if target == "class" else {}
    rules = sd.mine(frame, threads=1, **wanted, **options).rules
    found = [rows_where(frame, rule.predicate) for rule in rules]
    matches = np.array([[(a & b).sum() / (a | b).sum() for b in planted] for a in found])
    matches = matches.reshape(len(found), len(planted)) >= RECOVERED
    return matches.any(axis=0).mean(), (~matches.any(axis=1)).sum()


def rows_where(frame, predicate):
    with duckdb.connect() as connection:
        return connection.from_df(frame).select(f"{predicate} AS hit").df()["hit"].to_numpy()


def noise_study(pool, runs, options):
    print("| Columns | Target | Method | Runs that found nothing |\n|---|---|---|---|")
    for columns in ("categorical", "numeric"):
        for target in ("class", "numeric"):
            for method in ("apriori-sd", "top-k"):
                trial = partial(finds_nothing, columns, target, method, options)
                quiet = sum(pool.map(trial, range(runs)))
                print(f"| {columns} | {target} | `{method}` | {quiet} of {runs} |", flush=True)


def planted_study(pool, runs, options):
    print("| Rows | Target | Outside | Inside | Segments recovered | Other rules per run |")
    print("|---|---|---|---|---|---|")
    for scenario in SCENARIOS:
        trials = list(pool.map(partial(recovery, scenario, options), range(runs)))
        share, others = np.mean(trials, axis=0)
        rows, target, outside, inside = scenario
        print(f"| {rows:,} | {target} | {outside} | {inside} | {share:.0%} | {others:.2f} |")


def option(text):
    name, _, value = text.partition("=")
    with contextlib.suppress(ValueError, SyntaxError):
        value = ast.literal_eval(value)
    return name, value


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--study", choices=["noise", "planted"])
    parser.add_argument("--set", type=option, action="append", default=[], metavar="OPTION=VALUE")
    arguments = parser.parse_args()
    with ProcessPoolExecutor(2) as pool:
        for name, study in (("noise", noise_study), ("planted", planted_study)):
            if arguments.study in (None, name):
                study(pool, arguments.runs, dict(arguments.set))


if __name__ == "__main__":
    main()
