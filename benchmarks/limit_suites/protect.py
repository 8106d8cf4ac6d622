"""The limits of protect's search: the information that it keeps, and the audits that it takes."""

import math
import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from disclosure import LEAKS, households, people

import subdisc_sql as sd
from subdisc_sql.methods.auditing.assessment import AuditPlan

SWITCHED_OFF = {
    "methods.auditing.limits.SEED_MARGIN": 0,
    "methods.protecting.limits.ENTROPY_STEP": 1,
    "methods.protecting.limits.ENTROPY_STEP_IF_SAFER": 1,
    "methods.protecting.limits.COLUMNS_PER_STEP": 10**6,
}


def two_columns_together() -> pd.DataFrame:
    rng = np.random.default_rng(0)
    frame = people(1000, rng).drop(columns="household")
    return frame.assign(secret=LEAKS["two columns, only together"](frame, rng))


def measure() -> dict[str, float]:
    figures = {}
    for name, frame in (("Wealth", households(1000, 6)), ("Pair", two_columns_together())):
        counting = patch.object(AuditPlan, "assess", autospec=True, side_effect=AuditPlan.assess)
        with tempfile.TemporaryDirectory() as folder, counting as assess:
            try:
                done = sd.protect(frame, "secret", Path(folder, "safe.parquet"), threads=1)
                figures[f"{name}: kept"] = done.information_kept
            except sd.InputError:
                figures[f"{name}: kept"] = math.nan
        figures[f"{name}: audits"] = assess.call_count
    return figures
