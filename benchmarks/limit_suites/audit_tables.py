"""The guards of an audit's lookups and formulas, on the noise and leaks of disclosure.py.

These attacks cost a tenth of the learners, so they can be run on many more tables.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable

import numpy as np
import pandas as pd
from disclosure import LEAKS, NOISE, Plant, people

from subdisc_sql.methods.auditing.assessment import AuditPlan
from subdisc_sql.methods.auditing.options import audit_options
from subdisc_sql.methods.auditing.release import Release
from subdisc_sql.results.audit import Status, worst_status
from subdisc_sql.sources.opening import open_source

SWITCHED_OFF = {
    "methods.auditing.limits.SMALL_CELL_ROWS": math.inf,
    "methods.auditing.limits.FEWEST_SMALL_CELLS": 0,
}


def count_verdicts(
    verdict: Callable[[pd.DataFrame], Status],
    name: str,
    plants: Iterable[Plant],
    sizes: Iterable[int],
) -> dict[str, float]:
    """Audit each planted secret in a new table of each size, and count the verdicts."""
    found: Counter[Status] = Counter()
    for seed, rows in enumerate(sizes):
        for plant in plants:
            rng = np.random.default_rng(seed)
            frame = people(rows, rng)
            frame["secret"] = plant(frame, rng)
            found[verdict(frame)] += 1
    return {f"{name}: {status}": found[status] for status in Status}


def verdict_of_tables(frame: pd.DataFrame) -> Status:
    with open_source(frame, {"threads": 1}) as relation:
        plan = AuditPlan.of(Release(relation, audit_options("secret", {})))
        return worst_status(each.status for each in plan.assess(only_tables_of=list(frame)))


def measure() -> dict[str, float]:
    noise = count_verdicts(verdict_of_tables, "Noise", NOISE.values(), (*[150, 600] * 3, 3000))
    return noise | count_verdicts(verdict_of_tables, "Leaks", LEAKS.values(), (600, 3000))
