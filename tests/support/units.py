"""Tables whose rows are not independent."""

import numpy as np
import pandas as pd


def visits(people=120, each=5, seed=0, key="d"):
    """Each person has a level of their own, a sex, and a row for each visit."""
    rng = np.random.default_rng(seed)
    person = np.repeat(rng.permutation(people), each)
    return pd.DataFrame(
        {
            key: person + 1,
            "sex": rng.choice(["f", "m"], people)[person],
            "visit": np.tile(np.arange(each), people),
            "dose": rng.normal(size=len(person)).round(3),
            "y": rng.normal(size=people)[person] + rng.normal(size=len(person)),
        }
    )


def strangers(size=600, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "age": rng.integers(18, 80, size),
            "price": rng.integers(1, 200, size),
            "job": rng.choice([f"job {at}" for at in range(40)], size),
            "y": rng.normal(size=size),
        }
    )


def days(level, each=1, seed=0):
    """So many rows for each day, whose outcome is the day's level and some noise."""
    rng = np.random.default_rng(seed)
    day = np.repeat(np.arange(len(level)), each)
    return pd.DataFrame(
        {
            "at": pd.Timestamp("2022-01-03") + pd.to_timedelta(day, "D"),
            "x": rng.normal(size=len(day)).round(3),
            "y": np.asarray(level)[day] + rng.normal(size=len(day)),
        }
    )


def walk(size=300, seed=1):
    return np.random.default_rng(seed).normal(size=size).cumsum()
