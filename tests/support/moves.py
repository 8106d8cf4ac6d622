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


def shoppers(layout, customers=300, seed=0):
    """Nothing moves, but each customer has a level, and a region.

    In the `layout` "both" they shop in both weeks, and in "one" in only one. In "each" they have a
    level and a number of orders for each week.
    """
    random = np.random.default_rng(seed)
    who = np.repeat(np.arange(customers), 1 + random.poisson(random.gamma(4, 3, customers)))
    shares = {"each": random.beta(2, 2, customers), "one": random.random(customers) < 0.5}
    is_after = random.random(len(who)) < shares.get(layout, np.full(customers, 0.5))[who]
    level = random.normal(size=(customers, 2))[who, is_after * int(layout == "each")]
    visits = random.integers(1, 4, len(who))
    return pd.DataFrame(
        {
            "week": 11 + is_after,
            "customer_id": who,
            "region": random.choice(["east", "north", "south", "west", "isles"], customers)[who],
            "age": random.integers(18, 80, customers)[who],
            "device": random.choice(["phone", "tablet", "web"], len(who)),
            "visits": visits,
            "revenue": visits * 10 * np.exp(0.3 * (level + random.normal(size=len(who)))),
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
