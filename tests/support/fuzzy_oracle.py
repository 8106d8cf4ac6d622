"""Fuzzy memberships worked out in NumPy, and tables to try them on."""

from contextlib import contextmanager

import numpy as np
import pandas as pd

from subdisc_sql.counting.features.profile import profile_columns
from subdisc_sql.methods.learners.registry import resolve_options
from subdisc_sql.methods.search.task import Task
from subdisc_sql.model.conditions import Operator
from subdisc_sql.progress import Deadline
from subdisc_sql.sources.opening import open_source
from subdisc_sql.sources.targets import select_population


def mixed_table(seed, rows=120):
    """Numbers, a few-valued number and a category, with gaps. The class follows `a` and `b`."""
    rng = np.random.default_rng(seed)
    a, b = rng.normal(50, 20, rows).round(1), rng.exponential(3, rows).round(3)
    score = a / 20 + b / 3 + rng.normal(0, 0.7, rows)
    return pd.DataFrame(
        {
            "a": np.where(rng.random(rows) < 0.1, np.nan, a),
            "b": b,
            "few": rng.integers(0, 3, rows),
            "kind": rng.choice(np.array(["p", "q", "r", None]), rows),
            "y": np.array(["x", "y", "z"])[np.digitize(score, [3, 4])],
        }
    )


@contextmanager
def task_for(source, **given):
    options = resolve_options({"method": "top-k", **given})
    with open_source(source, {"threads": 1}) as relation:
        population = select_population(relation, options)
        yield Task(population, profile_columns(population, options), options, Deadline())


def membership(frame, condition):
    term = condition.term
    if term and term.degree_column:
        return frame[term.degree_column].fillna(0).to_numpy()
    values = frame[condition.column]
    if term:
        corners = [x for x in (term.left, term.peak, term.right) if x is not None]
        heights = [float(x == term.peak) for x in corners]
        return np.nan_to_num(np.interp(values, corners, heights))
    match condition.operator:
        case Operator.MISSING:
            holds = values.isna()
        case Operator.EQUALS:
            holds = values == condition.value
        case Operator.ABOVE:
            holds = values > condition.value
        case Operator.AT_MOST:
            holds = values <= condition.value
    return holds.to_numpy(dtype=float, na_value=0)


def degree(frame, conditions, t_norm="minimum"):
    memberships = [np.ones(len(frame)), *(membership(frame, each) for each in conditions)]
    return (np.min if t_norm == "minimum" else np.prod)(memberships, axis=0)
