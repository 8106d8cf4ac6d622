"""With no flags, a table of noise gives a rule or a driver in at most 5% of runs."""

import numpy as np
import pandas as pd
from scipy.stats import binom

import subdisc_sql as sd

RUNS, MOST_WITH_FINDINGS = 60, 5


def noise(seed):
    rng, rows = np.random.default_rng(seed), (80, 300, 600)[seed % 3]
    frame = pd.DataFrame({"x": rng.random(rows), "n": rng.poisson(4, rows)})
    for values in (3, 25):
        frame[f"c{values}"] = rng.choice([f"v{at}" for at in range(values)], rows)
    rare, even = (rng.permutation(rows) < share * rows for share in (0.1, 0.5))
    return frame.assign(y=(rare, even, rng.normal(size=rows), rng.lognormal(size=rows))[seed % 4])


def test_noise_seldom_gives_a_finding():
    """At a true rate of 20% this fails 99 times in 100, at 15% nine in ten, and at 5% one in 13."""
    power = binom.sf(MOST_WITH_FINDINGS, RUNS, [0.2, 0.15, 0.05])
    assert power.round(2).tolist() == [0.99, 0.9, 0.08]
    results = (sd.mine(noise(seed)) for seed in range(RUNS))
    assert sum(bool(each.rules or each.drivers) for each in results) <= MOST_WITH_FINDINGS


def test_the_same_noise_gives_rules_where_nothing_is_tested():
    assert all(sd.mine(noise(seed), significance=1, top=1, depth=1).rules for seed in range(4))
