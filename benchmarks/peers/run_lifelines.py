"""From lifelines: a Cox model's held-out concordance, and the figures of some segments."""

import argparse
import json
import warnings

import numpy as np
import pandas as pd
from lifelines import CoxPHFitter, KaplanMeierFitter, NelsonAalenFitter
from lifelines.statistics import logrank_test
from lifelines.utils import concordance_index

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("table", help="Parquet with time, event, fold, predicted and segment_N")
arguments = parser.parse_args()
warnings.simplefilter("ignore")

frame = pd.read_parquet(arguments.table)
segments = [frame.pop(name) for name in frame.filter(like="segment_")]
fold, predicted = frame.pop("fold"), frame.pop("predicted")
numbers = pd.get_dummies(frame, drop_first=True).astype(float)
numbers = numbers.fillna(numbers.median())
time, event = numbers.time, numbers.event


def fit_cox(rows):
    """Short steps, as the default ones overshoot a large hazard ratio."""
    return CoxPHFitter().fit(rows, "time", "event", fit_options={"step_size": 0.3})


scores = []
for held_out in (fold == each for each in fold.unique()):
    seen = numbers[~held_out]
    cox = fit_cox(seen.loc[:, seen.std() > 0])
    risks = predicted[held_out], cox.predict_partial_hazard(numbers[held_out])
    scores.append([concordance_index(time[held_out], -each, event[held_out]) for each in risks])

hazard = NelsonAalenFitter(nelson_aalen_smoothing=False).fit(time, event)
expected = hazard.cumulative_hazard_at_times(time).to_numpy()


def figures(inside):
    median = KaplanMeierFitter().fit(time[inside], event[inside]).median_survival_time_
    cox = fit_cox(numbers[["time", "event"]].assign(x=inside))
    test = logrank_test(time[inside], time[~inside], event[inside], event[~inside])
    return {
        "events": event[inside].sum(),
        "expected": expected[inside].sum(),
        "median": median if np.isfinite(median) else None,
        "hazard_ratio_to_rest": cox.hazard_ratios_.x,
        "z": test.test_statistic**0.5,
    }


ours, cox = np.mean(scores, axis=0)
print(json.dumps({"ours": ours, "cox": cox, "segments": [*map(figures, segments)]}))
