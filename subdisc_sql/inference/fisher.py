"""Fisher's exact test, on whole arrays of tables.

SciPy has it, but importing SciPy takes longer than mining a small table.
"""

import math

import numpy as np

from subdisc_sql.arrays import Flags, Floats


def fisher_log_p(inside: Floats, everywhere: Floats) -> Floats:
    """The log p-value of Fisher's one-sided exact test.

    It tests for a higher rate inside than elsewhere. Both count rows as [..., (for, against)].
    """
    return _log_p(_cells(inside, everywhere))


def passes_fisher(inside: Floats, everywhere: Floats, log_level: Floats | float) -> Flags:
    """Whether `fisher_log_p` is at most the level. Clear cases skip the summation."""
    cells = _cells(inside, everywhere)
    a, b, c, d = cells
    level = np.broadcast_to(log_level, a.shape)
    lowest = _log_probability(cells)
    # The tail's terms fall at least as fast as its first two do.
    highest = lowest - np.log(np.maximum(1 - b * c / ((a + 1) * (d + 1)), 1e-300))
    unclear = (lowest <= level) & (highest > level)
    highest[unclear] = _log_p(cells[:, unclear])
    return np.asarray(highest <= level)


def _cells(inside: Floats, everywhere: Floats) -> Floats:
    return np.concatenate([inside, np.maximum(everywhere - inside, 0)], axis=-1).T


def _log_p(cells: Floats) -> Floats:
    a, b, c, d = cells
    # Below its expectation a count has a long upper tail, so sum the short lower one instead.
    is_low = a * d < b * c
    found = np.zeros(len(a))
    found[~is_low] = _log_tail(cells[:, ~is_low])
    flip = is_low & (a >= 1) & (d >= 1)
    lower = np.exp(_log_tail(np.array([b + 1, a - 1, d - 1, c + 1])[:, flip]))
    found[flip] = np.log1p(-np.minimum(lower, 1 - 1e-16))
    return np.minimum(found, 0)


def _log_tail(cells: Floats) -> Floats:
    total, last = np.ones(cells.shape[1]), np.ones(cells.shape[1])
    active, done, block = np.arange(cells.shape[1]), 0, 16
    while len(active):
        a, b, c, d = cells[:, active, None]
        step = np.arange(done, done + block)
        ratios = (
            np.maximum(b - step, 0) * np.maximum(c - step, 0) / ((a + step + 1) * (d + step + 1))
        )
        terms = last[active, None] * ratios.cumprod(axis=1)
        total[active] += terms.sum(axis=1)
        last[active] = terms[:, -1]
        active = active[last[active] > 1e-14 * total[active]]
        done, block = done + block, min(2 * block, 1024)
    return np.asarray(_log_probability(cells) + np.log(total))


def _log_probability(cells: Floats) -> Floats:
    a, b, c, d = cells
    margins = log_factorial(np.array([a + b, c + d, a + c, b + d])).sum(axis=0)
    return np.asarray(margins - log_factorial(cells).sum(axis=0) - log_factorial(a + b + c + d))


def log_factorial(values: Floats) -> Floats:
    distinct, places = np.unique(values, return_inverse=True)
    logs = np.array([math.lgamma(value + 1) for value in distinct.tolist()])
    return logs[places].reshape(values.shape)
