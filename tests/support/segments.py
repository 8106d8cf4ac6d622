"""Tables with a known segment, and rule sets made by hand."""

import duckdb
import numpy as np
import pandas as pd

from subdisc_sql.model.estimates import Estimate
from subdisc_sql.results.rule_set import Combine, Rule, RuleSet, TargetClass


def customers(rows=1500, seed=0, rate=0.7):
    """Churn is 10%, but `rate` on the basic plan, where spend is also 30 higher."""
    random = np.random.default_rng(seed)
    plan = random.choice(["basic", "plus", "team"], rows)
    is_basic = plan == "basic"
    return pd.DataFrame(
        {
            "plan": plan,
            "age": random.integers(18, 80, rows),
            "spend": (random.normal(50, 10, rows) + 30 * is_basic).round(2),
            "churn": np.where(random.random(rows) < np.where(is_basic, rate, 0.1), "yes", "no"),
        }
    )


def churn(**keywords):
    return customers(**keywords).drop(columns="spend")


def spend(**keywords):
    return customers(**keywords).drop(columns="churn")


def uncounted_rule(rank, conditions, votes=(), label=None):
    nothing = {"predicate": "", "size": 0, "coverage": 0.0, "quality": 0.0}
    return Rule(
        rank=rank,
        conditions=conditions,
        votes=votes,
        target_class=label,
        estimate=Estimate(None),
        **nothing,
    )


def rule_set_of(labels, rules, combine=Combine.SUM):
    """`rules` are (conditions, class label, votes). The first class is the default."""
    shares = np.linspace(2, 1, len(labels)) / np.linspace(2, 1, len(labels)).sum()
    return RuleSet(
        target="y",
        rows=0,
        rules=tuple(
            uncounted_rule(rank, conditions, tuple(votes), label)
            for rank, (conditions, label, votes) in enumerate(rules, 1)
        ),
        combine=combine,
        classes=tuple(
            TargetClass(label, 0, share, share) for label, share in zip(labels, shares, strict=True)
        ),
    )


def rows_of(frame, predicate):
    """Which of a frame's rows meet a rule's SQL predicate."""
    hits = duckdb.from_df(frame).select(f"coalesce({predicate}, false) AS hit")
    return hits.df()["hit"].to_numpy()
