"""Small seeded tables for comparing engines."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pyarrow as pa

ODD_NAME = 'a "b" `c`.d; -- %s é'
ODD_TEXTS = ["it's", "back\\slash", "${spark.master}", "100%s", "two\nlines", "", "Ünï", "a", "A"]


def plain_orders(count=240, seed=1):
    """Three features, and a class and a number that depend on them."""
    random = np.random.default_rng(seed)
    region = random.choice(["north", "south", "west"], count)
    size = random.integers(0, 10, count)
    express = random.random(count) < 0.5
    is_late = ((region == "north") & (size > 3)) ^ (random.random(count) < 0.04)
    return pa.table(
        {
            "region": region,
            "size": size,
            "express": express,
            "copies": random.integers(1, 4, count),
            "cost": (size + 5 * express + random.normal(size=count)).round(2),
            "late": np.where(is_late, "yes", "no"),
        }
    )


def awkward_orders(count=300, seed=2):
    """Every kind of column, each with NULLs, and each with its own bearing on the class."""
    random = np.random.default_rng(seed)
    is_late = random.random(count) < 0.4

    def levels(most):
        return (random.integers(0, most - 2, count) + 2 * is_late).tolist()

    def gappy(values, arrow_type=None):
        return pa.array(values, arrow_type, mask=random.random(count) < 0.05 + 0.1 * is_late)

    # Around the night on which the session's zone goes back to winter time.
    start = datetime(2024, 11, 3, 0, 30, 0, 250_000)
    step = timedelta(minutes=50)
    floats = [-np.inf, 0.1, 0.2, 0.30000000000000004, 1e300, np.nan]
    return pa.table(
        {
            ODD_NAME: gappy([ODD_TEXTS[at] for at in levels(len(ODD_TEXTS))]),
            "select": gappy([2**60 + at for at in levels(6)]),
            "Ratio": gappy([floats[at] for at in levels(6)]),
            "single": gappy([at / 10 for at in levels(6)], pa.float32()),
            "price": gappy([Decimal(at) / 10 + 19 for at in levels(6)], pa.decimal128(10, 2)),
            "day": gappy([date(1969, 12, 29) + timedelta(at) for at in levels(6)]),
            "local": gappy([start + at * step for at in levels(6)]),
            "instant": gappy([start.replace(tzinfo=UTC) + (at + 2) * step for at in levels(6)]),
            "n": gappy([at > 1 for at in levels(4)]),
            "late": pa.array(np.where(is_late, "yes", "no"), mask=random.random(count) < 0.03),
        }
    )
