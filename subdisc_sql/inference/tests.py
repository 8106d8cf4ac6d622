"""Tests of a difference between estimates, and corrections for making several."""

import math
from collections.abc import Sequence

import numpy as np

from subdisc_sql.arrays import Floats, Ints
from subdisc_sql.inference.variance import Sandwich

# Fewer units than this do not show their spread.
FEWEST_UNITS = 5
# Without any spread, only rounding could open a gap of this share of the estimates.
_ROUNDING = 1e-9


def t_log_p(statistic: Floats | float, freedom: Floats | float) -> Floats:
    """The log of the chance that Student's t exceeds the statistic."""
    from scipy.special import stdtr

    with np.errstate(divide="ignore"):
        return np.asarray(np.log(stdtr(freedom, np.negative(statistic))))


def chi_square_p(statistic: float, freedom: int) -> float:
    """The chance of so large a chi-square, by its finite series.

    Importing SciPy for it would add a tenth to a default run on a small table.
    """
    if (half := statistic / 2) <= 0:
        return 1.0
    powers = (freedom / 2 - 1 - at for at in range(freedom // 2))
    series = sum(math.exp(x * math.log(half) - half - math.lgamma(x + 1)) for x in powers)
    return min(series + freedom % 2 * math.erfc(math.sqrt(half)), 1.0)


@np.errstate(all="ignore")
def gap_log_p(sandwich: Sandwich, signs: Ints | int) -> Floats:
    """Test that the estimate inside each split lies beyond that outside, on the side of its sign.

    A few units of a skewed distribution understate their own spread. So the smaller arm, and then
    the smaller side, gets at least the variance that the larger implies for it, and the degrees of
    freedom are those of the smallest. It is NaN where that has too few units.
    """
    sides = sandwich.inside, sandwich.outside
    measured = np.split(sandwich.variances, 2, axis=1)
    by_part = [_raised(own, side.information) for own, side in zip(measured, sides, strict=True)]
    added = sum((raised - own).sum(axis=1) for raised, own in zip(by_part, measured, strict=True))
    count = len(sandwich.inside.parts)
    variances = np.column_stack(
        [
            sandwich.covariance[:, at : at + count, at : at + count].sum(axis=(1, 2))
            + (raised - own).sum(axis=1)
            for at, raised, own in zip((0, count), by_part, measured, strict=True)
        ]
    ).clip(0)
    information = np.column_stack([1 / (1 / side.information).sum(axis=1) for side in sides])
    added += (_raised(variances, information) - variances).sum(axis=1)
    inside, outside = (side.estimate for side in sides)
    error = np.sqrt(sandwich.gap_variance + added)
    error = np.maximum(error, _ROUNDING * (np.abs(inside) + np.abs(outside)))
    fewest = np.minimum(*(side.observations.min(axis=1) for side in sides))
    log_p = np.where(error == 0, 0.0, t_log_p(signs * (inside - outside) / error, fewest - 1))
    return np.where(fewest >= FEWEST_UNITS - _ROUNDING, log_p, np.nan)


def _raised(variances: Floats, information: Floats) -> Floats:
    """Each variance, or what the best informed one in its row implies for it, if that is more."""
    best = information.round(6).argmax(axis=1)[:, None]
    most = np.take_along_axis(information, best, axis=1)
    implied = np.take_along_axis(variances, best, axis=1) * most / information
    return np.where(information.round(6) < most.round(6), np.maximum(variances, implied), variances)


def two_sided(log_p_higher: Floats, log_p_lower: Floats) -> Floats:
    """The log p-value of a difference either way."""
    return np.asarray(np.minimum(np.minimum(log_p_higher, log_p_lower) + math.log(2), 0))


def paired_p_value(differences: Sequence[float], overlap: float = 0.0) -> float | None:
    """The two-sided paired t-test, or None of a single difference.

    `overlap`, test rows per training row, widens the variance as in Nadeau and Bengio's corrected
    resampled test.
    """
    if (count := len(differences)) < 2:
        return None
    if (mean := abs(float(np.mean(differences)))) <= _ROUNDING:
        return 1.0
    error = math.sqrt(np.var(differences, ddof=1) * (1 / count + overlap))
    return 2 * math.exp(t_log_p(mean / error, count - 1)) if error else 0.0


def even_split_log_p(first: int, second: int) -> float:
    """The two-sided log p-value of two counts, if each unit was as likely to fall to either."""
    gap = max(abs(first - second) - 1, 0) / math.sqrt(first + second)
    return math.log(max(math.erfc(gap / math.sqrt(2)), 1e-300))


def binomial_log_p(hits: Floats, trials: Floats | float, chance: Floats) -> Floats:
    """The log of the chance of so many hits or more."""
    from scipy.special import betainc

    hits = np.round(hits)
    tail = betainc(np.maximum(hits, 1), np.round(trials) - hits + 1, chance)
    return np.where(hits > 0, np.log(np.maximum(tail, 1e-300)), 0.0)


def unanimous_log_p(units: Ints) -> Floats:
    """The two-sided log p-value of the sign test, if all of so many units lean one way."""
    return np.asarray((1 - units) * math.log(2))


def holm(p_values: Floats) -> Floats:
    """Holm's correction for the number of tests."""
    order = np.argsort(p_values)
    adjusted = np.empty_like(p_values)
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1.0)
