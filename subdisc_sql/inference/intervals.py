"""Confidence intervals, each made for its kind of estimate. They are at 95% unless they say."""

import math

import numpy as np
from numpy.typing import ArrayLike

from subdisc_sql.arrays import Floats
from subdisc_sql.inference.variance import Sandwich

Z_95 = 1.959963984540054
# The Cornish-Fisher expansion moves the end of an interval by this much for each unit of skewness.
_SHIFT_PER_SKEWNESS = (2 * Z_95**2 + 1) / 6
# A sample that misses the tail also understates its skewness. `benchmarks/ranges.py` measures
# what this allowance gives.
_UNSEEN_SKEWNESS = 1.75


def t_quantile(freedom: Floats | float) -> Floats:
    """So many standard errors lie on either side of Student's interval."""
    from scipy.special import stdtrit

    return np.asarray(stdtrit(freedom, 0.975))


def wilson_interval(
    successes: ArrayLike, trials: ArrayLike, z: float = Z_95
) -> tuple[Floats, Floats]:
    """Wilson's score interval for a rate."""
    hits, size = np.asarray(successes, dtype=np.float64), np.asarray(trials, dtype=np.float64)
    centre = hits + z * z / 2
    spread = z * np.sqrt(np.maximum(hits * (size - hits), 0) / np.maximum(size, 1e-300) + z * z / 4)
    low, high = (centre - spread) / (size + z * z), (centre + spread) / (size + z * z)
    return np.clip(low, 0, 1), np.clip(high, 0, 1)


def lower_bound(successes: Floats | float, trials: Floats | float, tries: int) -> Floats:
    """The lower end of the Clopper-Pearson interval, with Bonferroni's correction for `tries`."""
    from scipy.special import betaincinv

    successes = np.asarray(successes, dtype=np.float64)
    bound = betaincinv(np.maximum(successes, 1e-9), trials - successes + 1, 0.025 / tries)
    return np.where(successes > 0, bound, 0.0)


def rate_ratio_interval(counts: Floats, trials: Floats) -> tuple[float, float]:
    """Katz's interval for the first of two rates over the second, with half a count added."""
    counts, trials = counts + 0.5, trials + 0.5
    ratio = float(counts[0] / trials[0] / (counts[1] / trials[1]))
    factor = math.exp(Z_95 * math.sqrt(float((1 / counts - 1 / trials).sum())))
    return ratio / factor, ratio * factor


@np.errstate(all="ignore")
def margins(sandwich: Sandwich, unit: float = 1.0) -> Floats:
    """How far the interval of each estimate inside reaches below and above it, as [splits, 2].

    Each part has an interval of its own, and these are joined by their correlation (Zou and
    Donner's MOVER). One unit of a part's estimate is `unit` of the result. It is NaN where a part
    rests on a single unit.
    """
    side, count = sandwich.inside, len(sandwich.inside.parts)
    errors = np.sqrt(sandwich.variances[:, :count])
    widened = errors * np.sqrt(sandwich.jackknife) * unit
    quantiles = t_quantile(np.where(side.observations > 1 + 1e-9, side.observations - 1, np.nan))
    reach = _skewed_margins(widened, quantiles, sandwich.skewness)
    for at, part in enumerate(side.parts):
        rate = np.broadcast_to(part.rate, len(errors))
        own = _rate_margins(rate, widened[:, at], quantiles[:, at], side.observations[:, at])
        reach[:, at] = np.where(np.isnan(rate)[:, None], reach[:, at], own[:, :: part.sign])
    correlation = sandwich.covariance[:, :count, :count] / errors[:, None] / errors[..., None]
    correlation = np.where(np.eye(count), 1, np.nan_to_num(correlation).clip(-1, 1))
    # Squares of margins near 1e160 would overflow.
    largest = np.maximum(reach.max(axis=1, keepdims=True), 1e-300)
    squares = np.einsum("spe,spq,sqe->se", reach / largest, correlation, reach / largest)
    return np.asarray(np.sqrt(np.maximum(squares, 0)) * largest[:, 0])


def _skewed_margins(errors: Floats, quantiles: Floats, skewness: Floats) -> Floats:
    """Student's interval, lengthened on the side of the tail. The other side is not shortened,
    since a heavy tail on both sides also makes a sample look skewed."""
    shift = _UNSEEN_SKEWNESS * _SHIFT_PER_SKEWNESS * np.abs(skewness)
    towards_tail = skewness[..., None] * np.array([-1, 1]) > 0
    lengths = quantiles[..., None] + towards_tail * (shift + shift**2)[..., None]
    return np.asarray(lengths * errors[..., None])


def _rate_margins(rate: Floats, errors: Floats, quantiles: Floats, units: Floats) -> Floats:
    """Wilson's interval on as many independent rows as would give this error (Korn and Graubard).

    A rate of none or all has no error to go by, so each of its units counts as one row.
    """
    rate = rate.clip(0, 1)
    is_mixed = (rate * (1 - rate) > 1e-12) & (errors > 1e-12)
    rows = np.where(is_mixed, rate * (1 - rate) / errors**2, units) * (Z_95 / quantiles) ** 2
    low, high = wilson_interval(rate * rows, rows)
    return np.column_stack([rate - low, high - rate]).clip(0)
