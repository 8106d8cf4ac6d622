"""Two weeks of orders, in which tests plant moves."""

import numpy as np
import pandas as pd

WEEKS = {"before": "week = 11", "after": "week = 12"}


def orders(rows=6000, seed=0, after_share=0.5):
    """Nothing moves. Revenue is skewed, and three times as high on the pro plan."""
    random = np.random.default_rng(seed)
    plan, visits = random.choice(["free", "pro"], rows, p=[0.7, 0.3]), random.integers(1, 4, rows)
    return pd.DataFrame(
        {
            "week": np.where(random.random(rows) < after_share, 12, 11),
            "region": random.choice(["east", "north", "south", "west", "isles"], rows),
            "device": random.choice(["phone", "tablet", "web"], rows),
            "plan": plan,
            "visits": visits,
            "revenue": visits * np.where(plan == "pro", 30, 10) * random.lognormal(0, 0.3, rows),
        }
    )


def scaled(frame, segment, factor):
    """The segment's revenue in week 12 times a factor."""
    return frame.assign(
        revenue=frame.revenue * np.where(frame.eval(f"week == 12 and ({segment})"), factor, 1)
    )


def thinned(frame, segment, kept):
    """With only about this share of the segment's rows in week 12."""
    is_kept = np.random.default_rng(1).random(len(frame)) < kept
    return frame[is_kept | ~frame.eval(f"week == 12 and ({segment})")]


def totals(frame):
    """One row for each week and combination of labels."""
    return frame.groupby(["week", "region", "device", "plan"], as_index=False).sum()


def with_noise(frame):
    """With three continuous columns, which make nearly every row a cell of its own."""
    x, y, z = np.random.default_rng(2).random((3, len(frame)))
    return frame.assign(x=x, y=y, z=z)


def as_if_large(monkeypatch, *ways):
    """Lower the limits above which columns are "screened", or cells "sampled"."""
    if "screened" in ways:
        monkeypatch.setattr("subdisc_sql.methods.comparing.limits.SCREENED_CODES", 0)
        monkeypatch.setattr("subdisc_sql.methods.comparing.limits.SPARED_CODES", 100)
    if "sampled" in ways:
        monkeypatch.setattr("subdisc_sql.methods.comparing.limits.MOST_VALUES", 24_000)
