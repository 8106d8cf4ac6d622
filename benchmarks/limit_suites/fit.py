"""The limits of the fit, on planted segments, real targets and noise.

The tables are small, so the limits on samples, columns and the budget never act, and are left out.
"""

import math
import os
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from planted import RECOVERED, plant, score
from sklearn.metrics import r2_score, roc_auc_score

import subdisc_sql as sd

OFF = {
    "LEAST_GAIN_PER_STEP": 0,
    "LEAST_GAIN_PER_CUT_NAT": 0,
    "SET_STEP_PENALTY": 0,
    "TWIN_TOLERANCE": 0,
    "LEAST_CATCH_OF_A_POCKET": 1e-9,
    "LEAST_GAIN_OF_A_CONDITION": 0,
    "LEAST_NARROWING": 0,
    "MODEL_SHARE": 0,
    "STEP_STARTS": 0,
    "MINOR_SHARE": 0,
    "LEAST_GAIN_PER_NAT": 1e-12,
    "LEAST_CONDITION_EVIDENCE": 1e-9,
    "SHARED_CUT_PENALTY_OF_RATES": 0,
    "SHARED_CUT_PENALTY_OF_NUMBERS": 0,
    "BROAD_SHARE": 1e-9,
    "SIZE_PENALTY": 0,
    "VALUE_SHRINKAGE": 1e-9,
    "LISTED_ROWS_PER_MISSING": 0,
    "PROPOSALS_ON_SAME_COLUMNS": math.inf,
    "FEWEST_ROWS_TO_PROPOSE": 0,
    "LEAST_PROGRESS": 0,
    "RETRIED_STARTS": 0,
    "MOST_RULES_TO_SPLIT": 0,
    "MOST_RULES_OF_A_UNION": 0,
}
SWITCHED_OFF = {f"methods.fitting.limits.{name}": value for name, value in OFF.items()}
TARGETS = {"adult": "class", "bank-full": "y", "california-housing": "medianHouseValue"}
ROWS = 6000
SEEDS = range(300, 304)
OUTCOMES = ("class", "normal", "skewed", "trend")
NOISE_RUNS = 8
QUICK = {"threads": 1, "unit": "none"}


@cache
def table(name):
    frame = pd.read_csv(
        Path(os.environ["SUBDISC_DATA"], "real", f"{name}.csv"), sep=None, engine="python"
    )
    return frame.sample(frac=1, random_state=1).reset_index(drop=True)


@cache
def planted_tables():
    return [
        plant(table(name).drop(columns=TARGETS[name]), seed, OUTCOMES[seed % 4], ROWS)
        for name in ("adult", "bank-full")
        for seed in SEEDS
    ]


def planted():
    overlaps, others = [], 0
    for frame, truth in planted_tables():
        asked = {} if frame["y"].dtype.kind == "f" else {"target_class": "yes"}
        rules = sd.mine(frame, target="y", **asked, **QUICK).rules
        found, unmatched = score(frame, truth, [rule.predicate for rule in rules])
        overlaps, others = overlaps + found, others + unmatched
    return {
        f"Recovered of {len(overlaps)}": sum(each >= RECOVERED for each in overlaps),
        "Mean overlap": round(np.mean(overlaps), 3),
        "Other rules": others,
    }


def held_out():
    figures, rules, steps = {}, [], []
    for name, target in TARGETS.items():
        frame = table(name)
        if is_class := frame[target].nunique() == 2:
            frame = frame.assign(**{target: frame[target] == frame[target].value_counts().idxmin()})
        asked = {"target_class": True} if is_class else {"target_type": "numeric"}
        result = sd.mine(frame[:ROWS], target=target, **asked, **QUICK)
        predicted = result.predict(frame[ROWS:])["p_true" if is_class else "predicted"]
        label, fit = ("AUC", roc_auc_score) if is_class else ("R²", r2_score)
        figures[f"{label}, {name}"] = round(fit(frame[target][ROWS:], predicted), 3)
        rules += result.rules
        steps += [step for driver in result.drivers for step in driver.steps]
    return figures | {
        "Rules": len(rules),
        "Steps": len(steps),
        "Characters": sum(len(each.text) for each in (*rules, *steps)),
        "Rules on over half": sum(rule.size > ROWS / 2 for rule in rules),
    }


def noise():
    findings = 0
    for seed in range(NOISE_RUNS):
        rng = np.random.default_rng(seed)
        frame = pd.DataFrame({"x": rng.random(300), "c": rng.choice(list("abcdefghijkl"), 300)})
        frame["y"] = rng.lognormal(size=300) if seed % 2 else rng.random(300) < 0.2
        result = sd.mine(frame, **QUICK)
        findings += bool(result.rules or result.drivers)
    return {f"Noise of {NOISE_RUNS}": findings}


def measure():
    return planted() | held_out() | noise()
