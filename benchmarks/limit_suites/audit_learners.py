"""The guards of an audit's rule learners and subgroup search, in whole audits of small tables."""

import pandas as pd
from disclosure import LEAKS, NOISE

import subdisc_sql as sd
from limit_suites.audit_tables import count_verdicts
from subdisc_sql.results.audit import Status

SWITCHED_OFF = {
    "methods.auditing.limits.HELD_OUT_ROW_WEIGHT": 1,
    "methods.auditing.limits.SMALLEST_SUBGROUP": 1,
}
_SMALL_GROUPS = ("100% in one clinic, 72% elsewhere", "25% in one clinic, 1% elsewhere")


def verdict(frame: pd.DataFrame) -> Status:
    return sd.audit(frame, "secret", threads=1).status


def measure() -> dict[str, float]:
    noise = count_verdicts(verdict, "Noise", NOISE.values(), (300, 600))
    return noise | count_verdicts(verdict, "Leaks", [LEAKS[x] for x in _SMALL_GROUPS], (1000,))
