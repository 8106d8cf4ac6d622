"""Generated releases for the audit's tests."""

import numpy as np
import pandas as pd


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
