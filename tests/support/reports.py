"""Small results of every kind, whose names and values all try to be more than text."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd

import subdisc_sql as sd

PLAN = "</script><img src=x onerror=window.hacked=1>"
FEE = "a.b['c']\\\"+(window.hacked=1)+\" {{7*7}}"
MONTH = "<b>month</b>"
TARGET = "<svg/onload=window.hacked=1>"
BASIC = "<!--<script>'\"$x$"
YES, NO = "constructor", "__proto__"
MONTHS = ["__proto__", "constructor", "<i>\x1b\u2028"]


def customers(seed=0, rows=600):
    """The outcome is common on the basic plan with a high fee, and at a very low fee."""
    rng = np.random.default_rng(seed)
    plan, fee = rng.choice([BASIC, "toString"], rows), rng.integers(0, 100, rows)
    rate = np.where((plan == BASIC) & (fee > 60) | (fee < 10), 0.95, 0.04)
    outcome = np.where(rng.random(rows) < rate, YES, NO)
    return pd.DataFrame({PLAN: plan, FEE: fee, MONTH: rng.choice(MONTHS, rows), TARGET: outcome})


def _drifted():
    table = customers(1, 1200)
    table.loc[(table[MONTH] == MONTHS[0]) & (table[FEE] < 10), TARGET] = NO
    return table


def _incomes():
    table = customers()
    return table.assign(**{TARGET: table[FEE] * 10.5 - 400 * (table[PLAN] == BASIC)})


def _trial():
    table = customers().assign(arm=np.arange(600) % 2)
    gain = 50 * table["arm"] * (table[PLAN] == BASIC)
    return table.assign(**{TARGET: np.arange(600) % 21 + gain})


def _thousands():
    run = sample("class").run
    first = replace(run.rule_set.rules[0], shared_rows=(), contributions=(), breakdown=())
    rules = tuple(replace(first, rank=rank, size=first.size + rank % 7) for rank in range(1, 2001))
    return sd.Result(replace(run, rule_set=replace(run.rule_set, rules=rules)))


_MAKERS = {
    "class": lambda: sd.mine(customers(), depth=2, refine=False),
    "numeric": lambda: sd.mine(_incomes(), depth=2, top=3),
    "ratio": lambda: sd.mine(
        _incomes().rename(columns={TARGET: "a"}).assign(b=2), target="sum(a) / sum(b)", top=1
    ),
    "effect": lambda: sd.mine(_trial(), target=TARGET, treatment="arm = 1", depth=1),
    "move": lambda: sd.compare(_trial(), metric=f'avg("{TARGET}")', before="arm=0", after="arm=1"),
    "fuzzy": lambda: sd.mine(customers(), method="fid3", terms=3, ignore=MONTH),
    "list": lambda: sd.mine(customers(), method="ripper", optimisations=0),
    "holdout": lambda: sd.mine(customers(), depth=2, target_class=YES, holdout=0.4),
    "weighted": lambda: sd.mine(customers().assign(w=np.arange(600) % 5 + 1), weight="w", depth=1),
    "nothing": lambda: sd.mine(customers()[[MONTH, TARGET]]),
    "thousands": _thousands,
    "check": lambda: sd.check(_drifted(), run=sample("holdout"), by=MONTH),
    "check-numeric": lambda: sd.check(_incomes().drop(columns=PLAN), run=sample("numeric")),
    "check-nothing": lambda: sd.check(customers(), run=sample("nothing"), by=MONTH),
    "evaluation": lambda: sd.evaluate(customers(), method=["top-k", "beam"], folds=2, depth=1),
    "evaluation-mixed": lambda: sd.evaluate(
        {PLAN: customers(), FEE: _incomes()}, method="top-k", folds=2, depth=1
    ),
    "audit": lambda: sd.audit(
        _incomes(), TARGET, method="fid3", terms=3, folds=2, min_cell=40, quasi=PLAN, suggest=True
    ),
    "audit-safe": lambda: sd.audit(customers()[[MONTH, TARGET]], TARGET, method="arni", folds=2),
}
KINDS = tuple(_MAKERS)


@cache
def sample(kind):
    """Shared between tests, so never to be saved or changed."""
    return _MAKERS[kind]()
