"""The default method beside a CART tree: planted segments, noise and wide tables.

    SUBDISC_DATA=/path/to/data python benchmarks/fitting.py [planted noise constant-effect wide]
    ... planted --seeds 200:215 --outcomes effect --table flights.parquet:late --set top=5

The default tables are adult, bank and California housing, from $SUBDISC_DATA/real.
"""

import argparse
import ast
import contextlib
import os
import resource
import subprocess
import time
from pathlib import Path

import numpy as np
import pandas as pd
from harness.environments import PEERS, WORK, peer_python
from planted import RECOVERED, plant, score
from sklearn.tree import DecisionTreeRegressor

import subdisc_sql as sd

TABLES = ("adult.csv:class", "bank-full.csv:y", "california-housing.csv:medianHouseValue")
NOISE_ROWS = (100, 1000, 5000)


def read(table):
    path, _, target = table.rpartition(":")
    if path.endswith(".parquet"):
        return Path(path).stem, pd.read_parquet(path), target
    return Path(path).stem, pd.read_csv(path, sep=None, engine="python"), target


def as_numbers(features):
    return pd.get_dummies(features).astype(float)


def tree_segments(frame, outcome):
    """The frame with each row's leaf of a 12-leaf tree, and the leaves that lie above average."""
    y = (frame.y == "yes").astype(float) if outcome == "class" else frame.y
    if outcome == "effect":
        y = (y - y.mean()) * (frame.treated - frame.treated.mean())
    if outcome == "survival":
        y = frame.event - frame.y * frame.event.sum() / frame.y.sum()
    numbers = as_numbers(frame.drop(columns=["y", "treated", "event"], errors="ignore"))
    tree = DecisionTreeRegressor(max_leaf_nodes=12, min_samples_leaf=50, random_state=0)
    leaves = tree.fit(numbers, y).apply(numbers)
    means = y.groupby(leaves).mean()
    return frame.assign(leaf=leaves), [f"leaf = {leaf}" for leaf in means.index[means > y.mean()]]


def uplift_segments(frame):
    """The same from CausalML's uplift tree, which runs in an environment of its own."""
    python, path = peer_python("causalml"), WORK / "uplift.parquet"
    as_numbers(frame).to_parquet(path)
    subprocess.run([python, PEERS / "run_causalml.py", path], check=True)
    found = pd.read_parquet(path)
    raised = found.leaf[found.effect > found.effect.mean()].unique()
    return frame.assign(leaf=found.leaf), [f"leaf = {leaf}" for leaf in raised]


def planted_study(arguments, options):
    asked = {
        "class": {"target_class": "yes"},
        "effect": {"treatment": "treated", "direction": "high"},
        "survival": {"event": "event"},
    }
    found, named = {"subdisc": [], "tree": []}, []
    for name, table, target in map(read, arguments.table):
        for seed in arguments.seeds:
            outcome = arguments.outcomes[seed % len(arguments.outcomes)]
            frame, truth = plant(table.drop(columns=target), seed, outcome)
            result = sd.mine(frame, target="y", **asked.get(outcome, {}) | options)
            found["subdisc"].append(score(frame, truth, [x.predicate for x in result.rules]))
            driving = {name for each in result.drivers for name in (each.column, *each.twins)}
            named += [each in driving for each in frame.attrs.get("trends", ())]
            with_leaves, leaves = tree_segments(frame, outcome)
            found["tree"].append(score(with_leaves, truth, leaves))
            if outcome == "effect":
                with_leaves, leaves = uplift_segments(frame)
                found.setdefault("uplift tree", []).append(score(with_leaves, truth, leaves))
            overlaps, others = found["subdisc"][-1]
            print(f"{name}, seed {seed}, {outcome}: {np.round(overlaps, 2)}, {others}", flush=True)
    print("| | Segments recovered | Other rules a run |\n|---|---|---|")
    for tool, runs in found.items():
        overlaps = np.concatenate([overlaps for overlaps, _ in runs])
        hits, others = (overlaps >= RECOVERED).sum(), np.mean([others for _, others in runs])
        print(f"| {tool} | {hits} of {len(overlaps)} ({hits / len(overlaps):.0%}) | {others:.2f} |")
    if named:
        print(f"Trends that subdisc named: {sum(named)} of {len(named)}")


def has_finding(result):
    return bool(result.rules or result.drivers)


def noise_study(arguments, options):
    with_rules = 0
    for seed in range(arguments.runs):
        rng, rows = np.random.default_rng(seed), NOISE_ROWS[seed % len(NOISE_ROWS)]
        frame = pd.DataFrame(rng.random((rows, 5))).add_prefix("x")
        for values in (2, 3, 5, 10, 30, 3000):
            frame[f"c{values}"] = rng.choice([f"v{at}" for at in range(values)], rows)
        rare, even = (rng.permutation(rows) < share * rows for share in (0.1, 0.5))
        frame["y"] = (rare, even, rng.normal(size=rows), rng.lognormal(size=rows))[seed % 4]
        with_rules += has_finding(sd.mine(frame, **options))
    print(f"Runs on noise that gave a finding: {with_rules} of {arguments.runs}")


def constant_effect_study(arguments, options):
    with_rules = 0
    for seed in range(arguments.runs):
        rng, rows = np.random.default_rng(seed), 2000
        frame = pd.DataFrame(rng.random((rows, 3))).add_prefix("x")
        frame["c"] = rng.choice(list("abcde"), rows)
        treated = rng.random(rows) < (0.5, 0.1)[seed % 2]
        level = 1.0 * (frame.x0 > 0.6) + 0.5 * (frame.c == "a") + 0.5 * treated
        noise = rng.normal(size=rows), rng.lognormal(size=rows)
        y = (level + noise[0], level + noise[1], rng.random(rows) < 0.05 + level / 5)[seed % 3]
        trial = frame.assign(treated=treated, y=y)
        with_rules += has_finding(sd.mine(trial, target="y", treatment="treated", **options))
    print(f"Runs with a constant effect that gave a finding: {with_rules} of {arguments.runs}")


def wide_study(_, options):
    rng = np.random.default_rng(0)
    for rows, columns in ((208, 60), (5000, 1000)):
        frame = pd.DataFrame(rng.normal(size=(rows, columns))).add_prefix("x")
        frame["y"] = rng.random(rows) < 0.5
        started, cpu = time.perf_counter(), time.process_time()
        rules = sd.mine(frame, **options).rules
        print(
            f"{rows:,} x {columns:,} of noise: {len(rules)} rules in "
            f"{time.perf_counter() - started:.1f} s ({time.process_time() - cpu:.1f} s of CPU), "
            f"peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GB"
        )


STUDIES = {
    "wide": wide_study,
    "noise": noise_study,
    "constant-effect": constant_effect_study,
    "planted": planted_study,
}


def option(text):
    name, _, value = text.partition("=")
    with contextlib.suppress(ValueError, SyntaxError):
        value = ast.literal_eval(value)
    return name, value


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", default=list(STUDIES), metavar="STUDY")
    parser.add_argument("--table", action="append", metavar="FILE:TARGET")
    parser.add_argument("--seeds", type=lambda x: range(*map(int, x.split(":"))), default="200:215")
    parser.add_argument("--outcomes", nargs="+", default=["class", "normal", "skewed"])
    parser.add_argument("--runs", type=int, default=120, help="on noise")
    parser.add_argument("--set", type=option, action="append", default=[], metavar="OPTION=VALUE")
    arguments = parser.parse_args()
    folder = Path(os.environ.get("SUBDISC_DATA", ".")) / "real"
    arguments.table = arguments.table or [str(folder / each) for each in TABLES]
    for study in arguments.studies:
        STUDIES[study](arguments, dict(arguments.set))


if __name__ == "__main__":
    main()
