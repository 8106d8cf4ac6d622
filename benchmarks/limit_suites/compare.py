"""`compare` on the real incidents, and on noise and planted moves in raw and aggregated rows."""

import math
from collections import Counter
from functools import cache
from itertools import product

import duckdb
import numpy as np
from compare import PERIODS, data, incident_scores, is_same, matching, random_segment

import subdisc_sql as sd

SWITCHED_OFF = {
    f"methods.comparing.limits.{name}": value
    for name, value in {
        "FEW_CELLS": 0,
        "PRIOR_SHIFT": 1e-6,
        "DRIFTS": (0,),
        "DRIFT_DEVIANCE": 0,
        "LEVEL_RULES": 0,
        "LEAST_STRATUM_VARIANCE": 1e6,
        "ROUNDS": 3,
        "SET_PENALTY": 0,
        "LOSS_WITH_A_VALUE": 0,
        "LOSS_WITH_AN_EXCEPTION": 0,
        "STILL": 0,
        "OF_THE_LARGEST": 0,
        "MIX_OF_THE_CHANGE": 0,
        "NOTABLE_SHARE": math.inf,
        "REPEATED_PART": math.inf,
    }.items()
}
# Each table's amount, and the columns that describe its rows.
TABLES = {
    "adult.csv": ("hours-per-week", ["workclass", "relationship", "race", "sex", "education"]),
    "bank-full.csv": ("duration", ["job", "marital", "education", "housing", "contact"]),
}
MOVES = ("none", "narrow", "broad", "two", "vanished", "volume")
SHAPES = ("raw", "totals")
SEEDS, ROWS = range(2), 20_000


@cache
def table(name):
    amount, columns = TABLES[name]
    frame = duckdb.read_csv(str(data("real", name))).df()
    return frame[columns].fillna("?").assign(amount=frame[amount] * 1.0, n=1)


def moved(frame, columns, move, random):
    """The rows after a move, and the rows of each segment that should be named."""
    is_after, inside = frame.period == "after", random_segment(frame, columns, random)
    if move == "none":
        return frame, []
    if move == "broad":
        commonest = [frame[name] == frame[name].mode()[0] for name in columns]
        inside = min(commonest, key=lambda rows: abs(rows.mean() - 0.65)).to_numpy()
    if move in ("vanished", "volume"):
        kept = ~(inside & is_after) | (random.random(len(frame)) < 0.5 * (move == "volume"))
        return frame[kept], [inside[kept]]
    segments, factors = [inside], np.where(inside & is_after, 1.5, 1)
    if move == "two":
        segments.append(random_segment(frame, columns, random))
        factors = factors * np.where(segments[1] & is_after, 1.5, 1)
    return frame.assign(amount=frame.amount * factors), segments


def measure():
    counts = Counter({"Noise named": 0, "Moves recovered": 0, "Other segments": 0})
    for seed, (name, (_, columns)), move, shape in product(SEEDS, TABLES.items(), MOVES, SHAPES):
        random = np.random.default_rng([seed, MOVES.index(move)])
        frame = table(name).sample(ROWS, random_state=seed, ignore_index=True)
        frame["period"] = np.where(random.random(ROWS) < 0.5, "after", "before")
        frame, planted = moved(frame, columns, move, random)
        rows = frame if shape == "raw" else frame.groupby([*columns, "period"]).sum().reset_index()
        metric = "sum(n)" if move == "volume" else "sum(amount) / sum(n)"
        ignored = ["amount"] * (move == "volume")
        rules = sd.compare(rows, metric=metric, ignore=ignored, **PERIODS).rules
        found = [matching(frame, rule.predicate) for rule in rules]
        hits = sum(any(is_same(each, segment) for each in found) for segment in planted)
        counts["Moves recovered"] += hits
        counts["Other segments" if planted else "Noise named"] += max(len(found) - hits, 0)
    return {"Incidents, F1": incident_scores()["every segment"], **counts}
