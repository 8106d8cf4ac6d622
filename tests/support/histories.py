"""Ten weeks of orders with a weekly rhythm and a trend, and customers who leave."""

import numpy as np
import pandas as pd

START = pd.Timestamp("2024-01-01")
REGIONS = {"east": 0.3, "north": 0.3, "south": 0.2, "west": 0.17, "isles": 0.03}


def daily_orders(days=70, rows=150, seed=0, noise=0.03):
    """Nothing moves. Weekends have half the orders, and each day has its own luck."""
    random, day = np.random.default_rng(seed), np.arange(days)
    usual = rows * np.where(day % 7 > 4, 0.5, 1) * (1 + day / 400)
    day = np.repeat(day, random.poisson(usual * random.lognormal(0, noise, days)))
    seconds = 86_400 * day + random.integers(0, 86_400, len(day))
    return pd.DataFrame(
        {
            "at": START + pd.to_timedelta(seconds, "s"),
            "region": random.choice([*REGIONS], len(day), p=[*REGIONS.values()]),
            "device": random.choice(["phone", "web"], len(day)),
            "revenue": random.lognormal(3, 0.3, len(day)).round(2),
        }
    )


def raised(frame, rows, factor):
    return frame.assign(revenue=frame.revenue * np.where(frame.eval(rows), factor, 1))


def subscribers(rows=2500, seed=0, hazard=3):
    """The basic plan leaves sooner. Those who joined late were only followed for less time."""
    random = np.random.default_rng(seed)
    plan, joined = (
        random.choice(["basic", "plus", "pro"], rows),
        random.choice(["early", "late"], rows),
    )
    leaves = random.exponential(np.where(plan == "basic", 30 / hazard, 30))
    followed = random.uniform(0, np.where(joined == "late", 12, 60))
    return pd.DataFrame(
        {
            "plan": plan,
            "joined": joined,
            "age": random.integers(18, 80, rows),
            "tenure": np.ceil(np.minimum(leaves, followed)).astype(int),
            "churned": np.where(leaves <= followed, "yes", "no"),
        }
    )


def requests(rows=4000, seed=0):
    """One in five of the east's requests on phones is very slow, which hardly moves a median."""
    random = np.random.default_rng(seed)
    region, device = (
        random.choice(["east", "north", "west"], rows),
        random.choice(["phone", "web"], rows),
    )
    is_slow = (region == "east") & (device == "phone") & (random.random(rows) < 0.2)
    latency = random.lognormal(4, 0.4, rows) * np.where(is_slow, 10, 1)
    return pd.DataFrame({"region": region, "device": device, "latency": latency.round(1)})
