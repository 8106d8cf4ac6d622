"""Additive models of an outcome, whose terms are rules, fitted on rows grouped by what fires.

Sums over rows lie along an array's first axis: the rows' weight, their observed total, the
total that a model expects, and a spread, which each family defines.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from subdisc_sql.arrays import Floats

WEIGHT, OBSERVED, EXPECTED, SPREAD = range(4)
_TINY = 1e-9
_MOST_STEPS = 50


class Family(ABC):
    """How an outcome is distributed about the sum of a model's terms, which is its `level`.

    `step_price` is the share of what is explained that two rules pay for cutting the same column.
    """

    step_price: ClassVar[float]

    @abstractmethod
    def expected(self, levels: Floats) -> Floats:
        """The mean outcome at each level."""

    @abstractmethod
    def level(self, expected: Floats) -> Floats:
        """The level at which the mean outcome is this."""

    @abstractmethod
    def variance(self, expected: Floats) -> Floats:
        """The variance of one row's outcome, in units of the `dispersion`."""

    @abstractmethod
    def log_likelihood(self, sums: Floats, levels: Floats) -> Floats:
        """The log-likelihood of groups of rows along the last axis, up to a constant."""

    @abstractmethod
    def dispersion(self, sums: Floats, levels: Floats) -> Floats:
        """What the variance is a multiple of."""

    def totals(self, sums: Floats, levels: Floats) -> Floats:
        """The sums over all the groups, under these levels."""
        totals: Floats = sums.sum(axis=1)
        totals[EXPECTED] = sums[WEIGHT] @ self.expected(levels)
        return totals

    @abstractmethod
    def information(self, sums: Floats) -> Floats:
        """The sum of the rows' variances."""

    @abstractmethod
    def gain(self, sums: Floats) -> Floats:
        """The log-likelihood gained by giving these rows their own term, times the dispersion."""

    @abstractmethod
    def evidence(self, sums: Floats, totals: Floats) -> Floats:
        """About minus the log of the p-value of these rows against the others, with no model."""


class Bernoulli(Family):
    """A class against the rest, on log odds. The spread is the sum of the rows' variances."""

    step_price = 0.015

    def expected(self, levels: Floats) -> Floats:
        return np.asarray((1 + np.tanh(levels / 2)) / 2)

    def level(self, expected: Floats) -> Floats:
        rates = np.clip(expected, _TINY, 1 - _TINY)
        return np.asarray(np.log(rates / (1 - rates)))

    def variance(self, expected: Floats) -> Floats:
        return expected * (1 - expected)

    def log_likelihood(self, sums: Floats, levels: Floats) -> Floats:
        # Much quicker than `logaddexp`.
        softplus = np.maximum(levels, 0) + np.log1p(np.exp(-np.abs(levels)))
        return np.asarray((sums[OBSERVED] * levels - sums[WEIGHT] * softplus).sum(axis=-1))

    def dispersion(self, sums: Floats, levels: Floats) -> Floats:
        return np.ones(())

    def totals(self, sums: Floats, levels: Floats) -> Floats:
        spread = sums[WEIGHT] @ self.variance(self.expected(levels))
        return np.append(super().totals(sums, levels)[:SPREAD], spread)

    def information(self, sums: Floats) -> Floats:
        return np.asarray(sums[SPREAD])

    def gain(self, sums: Floats) -> Floats:
        """Exact where the rows share a level, and the score test's for a small shift."""
        weight, observed, expected, spread = sums
        if_alike = expected * (weight - expected) / (weight + _TINY)
        return np.asarray(
            _divergence(weight, observed, expected) * if_alike / np.maximum(spread, 1e-3)
        )

    def evidence(self, sums: Floats, totals: Floats) -> Floats:
        rate = totals[OBSERVED] / (totals[WEIGHT] + _TINY)
        inside, outside = (
            _divergence(weight, observed, weight * rate)
            for weight, observed in (sums[:EXPECTED], totals[:EXPECTED] - sums[:EXPECTED])
        )
        return inside + outside


class Gaussian(Family):
    """A score with an unknown variance. The spread is the sum of its squares."""

    # A number has no ceiling, so a further step tells more than it does of a rate.
    step_price = 0.002

    def expected(self, levels: Floats) -> Floats:
        return levels

    def level(self, expected: Floats) -> Floats:
        return expected

    def variance(self, expected: Floats) -> Floats:
        return np.ones_like(expected)

    def log_likelihood(self, sums: Floats, levels: Floats) -> Floats:
        return np.asarray(-sums[WEIGHT].sum(axis=-1) / 2 * np.log(self.dispersion(sums, levels)))

    def dispersion(self, sums: Floats, levels: Floats) -> Floats:
        squares = sums[SPREAD].sum(axis=-1)
        residual = squares - (levels * (2 * sums[OBSERVED] - sums[WEIGHT] * levels)).sum(axis=-1)
        # Once a model is all but perfect, what is left is rounding, and no finding.
        least = np.maximum(1e-4 * squares, _TINY)
        return np.asarray(np.maximum(residual, least) / sums[WEIGHT].sum(axis=-1))

    def information(self, sums: Floats) -> Floats:
        return np.asarray(sums[WEIGHT])

    def gain(self, sums: Floats) -> Floats:
        return np.asarray((sums[OBSERVED] - sums[EXPECTED]) ** 2 / (2 * sums[WEIGHT] + _TINY))

    def evidence(self, sums: Floats, totals: Floats) -> Floats:
        """By a t-test in which the smaller side has at least the larger one's variance."""
        sides = sums, totals - sums
        sizes = [np.maximum(side[WEIGHT], 1) for side in sides]
        means = [side[OBSERVED] / size for side, size in zip(sides, sizes, strict=True)]
        inside, outside = (
            side[SPREAD] / size - mean**2
            for side, size, mean in zip(sides, sizes, means, strict=True)
        )
        fewest, most = np.minimum(*sizes), np.maximum(*sizes)
        of_larger = np.where(sizes[0] < sizes[1], outside, inside)
        error = np.maximum(inside, outside) / fewest + of_larger / most
        t_squared = (means[0] - means[1]) ** 2 / np.maximum(error, _TINY)
        return np.asarray((fewest - 1) / 2 * np.log1p(t_squared / fewest))


@dataclass(frozen=True)
class Fit:
    """`terms` has the intercept first. `levels` has an entry for each group of rows.

    `information` is minus the Hessian in the terms.
    """

    terms: Floats
    levels: Floats
    log_likelihood: float
    information: Floats

    @property
    def covariance(self) -> Floats:
        return np.asarray(np.linalg.inv(self.information), dtype=np.float64)


def fit_terms(
    family: Family, design: Floats, sums: Floats, ridge: float, start: Floats, base: Floats | float
) -> Fit:
    """Maximise the likelihood.

    `design` is [groups, terms], and `base` is each group's level before those terms.
    """
    precision = np.append(1e-6, np.full(len(start) - 1, ridge))

    def value(terms: Floats) -> float:
        return float(family.log_likelihood(sums, base + design @ terms) - precision @ terms**2 / 2)

    def slopes(terms: Floats) -> tuple[Floats, Floats]:
        gradient, information = derivatives(family, design, sums, base + design @ terms)
        return gradient - precision * terms, information + np.diag(precision)

    terms, log_likelihood, information = newton(value, slopes, start, tolerance=1e-3)
    return Fit(terms, base + design @ terms, log_likelihood, information)


def newton(
    value: Callable[[Floats], float],
    slopes: Callable[[Floats], tuple[Floats, Floats]],
    start: Floats,
    tolerance: float,
) -> tuple[Floats, float, Floats]:
    """The top of a concave function, with its value and information there.

    `slopes` gives the gradient and the information. A step that overshoots is halved.
    """
    point, best = start, value(start)
    for _ in range(_MOST_STEPS):
        gradient, information = slopes(point)
        step = np.linalg.solve(information, gradient)
        if gradient @ step < tolerance:
            break
        step *= min(1, 5 / np.abs(step).max())
        while (trial := value(point + step)) < best - 1e-6:
            step /= 2
        point, best = point + step, trial
    return point, best, information


def derivatives(
    family: Family, design: Floats, sums: Floats, levels: Floats
) -> tuple[Floats, Floats]:
    """The log-likelihood's gradient in the design's terms, and their Fisher information."""
    expected, dispersion = family.expected(levels), family.dispersion(sums, levels)
    gradient = (sums[OBSERVED] - sums[WEIGHT] * expected) @ design
    information = (design.T * (sums[WEIGHT] * family.variance(expected))) @ design
    return gradient / dispersion, information / dispersion


def _divergence(weight: Floats, observed: Floats, expected: Floats) -> Floats:
    """The binomial log-likelihood ratio of an observed total against an expected one."""
    hits, misses = (
        count * np.log(np.maximum(count, _TINY) / np.maximum(mean, 1e-3))
        for count, mean in ((observed, expected), (weight - observed, weight - expected))
    )
    return np.asarray(hits + misses)
