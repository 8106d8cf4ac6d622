"""A table whose drivers are known."""

import numpy as np
import pandas as pd

INCOMES = ["Under 15K", "15-24K", "25-49K", "50-99K", "100K+"]


def customers(rows=1500, seed=0, tenure_matters=True):
    """Leaving falls with tenure, which has gaps, and with income, and is common in one pocket."""
    rng = np.random.default_rng(seed)
    tenure, income = rng.integers(1, 61, rows), rng.integers(0, 5, rows)
    frame = pd.DataFrame(
        {
            "tenure": np.where(rng.random(rows) < 0.05, np.nan, tenure),
            "income": np.array(INCOMES)[income],
            "plan": rng.choice(["basic", "plus", "it's new"], rows),
            "region": rng.choice(["north", "south", "east", "west"], rows),
            "visits": rng.integers(1, 6, rows),
        }
    )
    pocket = (frame.plan == "basic") & (frame.region == "north")
    level = tenure_matters * (30 - tenure) / 18 - 0.5 * (income - 2) + 3 * pocket - 1.3
    left = rng.random(rows) < 1 / (1 + np.exp(-level))
    spend = (100 + 12 * level + rng.normal(0, 10, rows)).round(2)
    return frame.assign(left=np.where(left, "yes", "no"), spend=spend)
