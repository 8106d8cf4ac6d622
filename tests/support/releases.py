"""Generated releases for the audit's tests."""

import numpy as np
import pandas as pd

import subdisc_sql as sd
from subdisc_sql.methods.auditing.assessment import AuditPlan
from subdisc_sql.methods.auditing.options import audit_options
from subdisc_sql.methods.auditing.release import Release
from subdisc_sql.sources.opening import open_source


def grouped_table(seed):
    """Quasi-identifiers `zip` and `band`, with a text and a numeric sensitive column."""
    rng = np.random.default_rng(seed)
    rows = int(rng.integers(60, 400))
    band = rng.integers(0, 1 + seed % 4, rows)
    return pd.DataFrame(
        {
            "zip": rng.choice(list("abc"), rows),
            "band": band,
            "disease": rng.choice(list("pqrstu"), rows, p=[0.3, 0.25, 0.2, 0.1, 0.1, 0.05]),
            "salary": rng.integers(0, 25 * (1 + seed), rows) + 9 * band,
        }
    )


def unrelated_table(seed, rows=600):
    """Released columns of every sort, to which a test adds a sensitive one."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "age": rng.integers(18, 90, rows),
            "score": rng.normal(size=rows).round(3),
            "region": rng.choice(list("nesw"), rows),
            "clinic": rng.choice([f"k{index}" for index in range(20)], rows),
        }
    )
    return frame, rng


def quick_audit(source, sensitive="secret", **options):
    """One cheap learner and two folds keep the suite quick; the tables need neither."""
    quick = {"method": "fid3", "folds": 2, "depth": 1, "threads": 1}
    return sd.audit(source, sensitive, **quick | options)


def verdict_of_tables(frame, pairs=False):
    """The first assessment of `secret` by tables and formulas, which cost little."""
    with open_source(frame, {"threads": 1}) as relation:
        plan = AuditPlan.of(Release(relation, audit_options("secret", {})))
        return plan.assess(only_tables_of=list(frame) if pairs else ())[0]


def questionnaire(seed=0, rows=1200, questions=40):
    """The secret is whether most answers are yes."""
    is_yes = np.random.default_rng(seed).random((rows, questions)) < 0.5
    frame = pd.DataFrame(np.where(is_yes, "yes", "no")).add_prefix("q")
    return frame.assign(secret=np.where(is_yes.sum(axis=1) > questions / 2, "yes", "no"))
