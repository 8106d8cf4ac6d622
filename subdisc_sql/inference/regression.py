"""Weighted regression on sums over groups of rows."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from subdisc_sql.arrays import Floats
from subdisc_sql.inference.families import OBSERVED, WEIGHT, Family

_MOST_STEPS = 50


@dataclass(frozen=True)
class GlmFit:
    """A fitted generalised linear model. `coefficients` has the intercept first.

    `linear_predictor` has an entry for each group of rows, and `information` is minus the Hessian.
    """

    coefficients: Floats
    linear_predictor: Floats
    log_likelihood: float
    information: Floats

    @property
    def covariance(self) -> Floats:
        return np.asarray(np.linalg.inv(self.information), dtype=np.float64)


def fit_glm(
    family: Family,
    design: Floats,
    sums: Floats,
    ridge: float,
    start: Floats,
    offset: Floats | float,
) -> GlmFit:
    """Maximise the likelihood, with a ridge penalty on all but the intercept.

    `design` is [groups, terms], and `offset` is each group's linear predictor before those terms.
    """
    precision = np.append(1e-6, np.full(len(start) - 1, ridge))

    def value(point: Floats) -> float:
        log_likelihood = family.log_likelihood(sums, offset + design @ point)
        return float(log_likelihood - precision @ point**2 / 2)

    def slopes(point: Floats) -> tuple[Floats, Floats]:
        gradient, information = derivatives(family, design, sums, offset + design @ point)
        return gradient - precision * point, information + np.diag(precision)

    coefficients, log_likelihood, information = newton(value, slopes, start, tolerance=1e-3)
    return GlmFit(coefficients, offset + design @ coefficients, log_likelihood, information)


def newton(
    value: Callable[[Floats], float],
    slopes: Callable[[Floats], tuple[Floats, Floats]],
    start: Floats,
    tolerance: float,
) -> tuple[Floats, float, Floats]:
    """Find the maximum of a concave function, with its value and information there.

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
    family: Family, design: Floats, sums: Floats, predictor: Floats
) -> tuple[Floats, Floats]:
    """The log-likelihood's gradient in the design's coefficients, and their Fisher information."""
    expected, dispersion = family.expected(predictor), family.dispersion(sums, predictor)
    gradient = (sums[OBSERVED] - sums[WEIGHT] * expected) @ design
    information = (design.T * (sums[WEIGHT] * family.variance(expected))) @ design
    return gradient / dispersion, information / dispersion
