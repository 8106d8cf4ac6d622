"""How often a printed 95% range holds the true figure.

    python benchmarks/ranges.py [--segments 1000] [CASE...]

Each case draws many independent segments whose true figure is known, and takes their ranges from
`subdisc check --by segment`.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

import subdisc_sql as sd

AT_ONCE = 1000


@dataclass(frozen=True)
class Case:
    """`draw` gives the columns of so many rows, from a generator. A segment has `rows` of them."""

    rows: int
    truth: float
    draw: Callable[[np.random.Generator, int], dict[str, Any]]
    options: dict[str, Any] = field(default_factory=dict)


def lognormal(sigma):
    return lambda rng, n: {"y": rng.lognormal(0, sigma, n)}


def revenue(buyers, sigma):
    return lambda rng, n: {"y": rng.lognormal(0, sigma, n) * (rng.random(n) < buyers)}


def clicks(sigma, evenness):
    def draw(rng, n):
        shown = np.ceil(rng.lognormal(3, sigma, n)).astype(int)
        rates = rng.beta(0.02 * evenness, 0.98 * evenness, n)
        return {"shown": shown, "clicks": rng.binomial(shown, rates)}

    return draw


def slope(sigma):
    def draw(rng, n):
        x = rng.lognormal(0, sigma, n)
        return {"x": x, "y": x + x * rng.normal(size=n)}

    return draw


def rare_effect(rng, n):
    treated = rng.random(n) < 0.1
    return {"treated": treated, "y": rng.random(n) < 0.03 + 0.01 * treated}


def households(rng, n):
    home = np.arange(n) // 10
    level = rng.normal(size=n)[home] + rng.normal(size=n)
    return {"home": home, "treated": rng.random(n)[home] < 0.5, "y": level, "high": level > 0}


def oversampled(rng, n):
    """A fifth of the sample has the outcome, which a twentieth of the population has."""
    y = rng.random(n) < 0.2
    return {"y": y, "w": np.where(y, 0.05 / 0.2, 0.95 / 0.8)}


CLICK_RATE = {"target": "sum(clicks) / sum(shown)"}
CASES = {
    "normal mean, 30 rows": Case(30, 0, lambda rng, n: {"y": rng.normal(size=n)}),
    "lognormal mean, sigma 1": Case(100, np.exp(0.5), lognormal(1)),
    "lognormal mean, sigma 1.5": Case(100, np.exp(1.125), lognormal(1.5)),
    "lognormal mean, sigma 2": Case(100, np.exp(2), lognormal(2)),
    "revenue, 3% buy": Case(200, 0.03 * np.exp(0.5), revenue(0.03, 1)),
    "revenue, 5% buy, long tail": Case(400, 0.05 * np.exp(1.125), revenue(0.05, 1.5)),
    "click rate": Case(100, 0.02, clicks(1.5, 50), CLICK_RATE),
    "click rate, a few large rows": Case(100, 0.02, clicks(2, 50), CLICK_RATE),
    "click rate, few clicks": Case(10, 0.02, clicks(0.5, 1e4), CLICK_RATE),
    "slope, noise grows with x": Case(200, 1, slope(0.5), {"slope_on": "x"}),
    "slope, the same with skewed x": Case(200, 1, slope(1), {"slope_on": "x"}),
    "effect on 3%, a tenth treated": Case(400, 0.01, rare_effect, {"treatment": "treated"}),
    "mean of 20 households": Case(200, 0, households, {"unit": "home"}),
    "rate of 20 households": Case(
        200, 0.5, households, {"unit": "home", "target": "high", "target_class": "true"}
    ),
    "effect, by household": Case(300, 0, households, {"unit": "home", "treatment": "treated"}),
    "oversampled rate": Case(100, 0.05, oversampled, {"weight": "w", "target_class": "true"}),
}


def coverage(case: Case, segments: int, seed: int = 0) -> float:
    """The share of the segments whose range holds the truth. One without a range does not."""
    rng, held = np.random.default_rng(seed), 0
    for start in range(0, segments, AT_ONCE):
        count = min(AT_ONCE, segments - start)
        frame = pd.DataFrame(case.draw(rng, count * case.rows))
        frame["segment"] = np.arange(len(frame)) // case.rows
        options = {"target": "y", "unit": "none", **case.options}
        first = frame[frame.segment < 10]
        everyone = sd.measure(first, "segment >= 0", ignore=[*set(frame) - {"segment"}], **options)
        for group in sd.check(frame, run=everyone, by="segment").to_dict()["groups"]:
            [rule] = group["rules"]
            bounds = rule.get("weighted_interval") or rule["interval"]
            held += bool(bounds) and bounds[0] <= case.truth <= bounds[1]
    return held / segments


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help="only the cases whose names hold one of these")
    parser.add_argument("--segments", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    for name, case in CASES.items():
        if not arguments.cases or any(each in name for each in arguments.cases):
            share = coverage(case, arguments.segments, arguments.seed)
            print(f"{name:32} {case.rows:4} rows  {share:.1%}", flush=True)


if __name__ == "__main__":
    main()
