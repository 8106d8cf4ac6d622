"""Weighted regression on sums over groups of rows: least squares, and maximum likelihood.

The sums come from SQL, so nothing here sees a row. The standard errors that allow for units are
in `variance`.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from subdisc_sql.arrays import Flags, Floats
from subdisc_sql.inference.families import OBSERVED, WEIGHT, Bernoulli, Family

_MOST_STEPS = 50
_FULL_TOLERANCE = 1e-14
_GROUPS_IN_CACHE = 4096
# A direction of a Gram matrix that is this small beside its largest is what rounding leaves of 0.
_SINGULAR = 1e-14


@dataclass(frozen=True)
class LeastSquares:
    """A weighted least-squares fit, from its normal equations X'WX b = X'Wy.

    `gram` is X'WX and `cross` is X'Wy, which may have a column for each of several outcomes.
    `ridge` is added to the diagonal, and with one, several fits may be stacked along a first axis.
    Without one, terms that restate each other share their coefficient.
    """

    gram: Floats
    cross: Floats
    ridge: Floats | float | None = None

    @classmethod
    def of(cls, design: Floats | Flags, weights: Floats, totals: Floats) -> Self:
        """Fit groups of rows, given [groups, terms], their weights and their weighted outcomes."""
        return cls((design.T * weights) @ design, design.T @ totals)

    @cached_property
    def coefficients(self) -> Floats:
        if self.ridge is None:
            return np.asarray(np.linalg.lstsq(self.gram, self.cross, _SINGULAR)[0], np.float64)
        return np.asarray(np.linalg.solve(self._penalised, self.cross), np.float64)

    @cached_property
    def inverse(self) -> Floats:
        """The inverse of the Gram matrix and its ridge, which turns `cross` into coefficients."""
        if self.ridge is None:
            return np.asarray(np.linalg.pinv(self.gram, _SINGULAR), np.float64)
        return np.asarray(np.linalg.inv(self._penalised), np.float64)

    @property
    def explained(self) -> float:
        """By how much the fit lowers the outcome's weighted sum of squares."""
        return float(self.coefficients @ self.cross)

    def with_best_ridge(self, ridges: Floats, squares: float, freedom: float) -> Self:
        """Choose the ridge with the least generalised cross-validation error.

        `squares` is the outcome's sum of squares, which has so many degrees of `freedom`.
        """
        spectrum, axes = np.linalg.eigh(self.gram)
        along, inverse = axes.T @ self.cross, 1 / (spectrum + ridges[:, None])
        residuals = squares - (along**2 * inverse * (2 - spectrum * inverse)).sum(axis=1)
        left = np.maximum(freedom - (spectrum * inverse).sum(axis=1), 1e-9)
        return replace(self, ridge=float(ridges[np.argmin(residuals / left**2)]))

    @property
    def _penalised(self) -> Floats:
        assert self.ridge is not None
        return self.gram + self.ridge * np.eye(self.gram.shape[-1])


@dataclass(frozen=True)
class GlmFit:
    """A fitted generalised linear model. `coefficients` has the intercept first.

    `linear_predictor` has an entry for each group of rows, and `information` is minus the Hessian.
    """

    coefficients: Floats
    linear_predictor: Floats
    log_likelihood: float
    information: Floats

    @cached_property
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
    return _fit(family, design, sums, precision, start, offset, tolerance=1e-3)


def _fit(
    family: Family,
    design: Floats,
    sums: Floats,
    precision: Floats,
    start: Floats,
    offset: Floats | float,
    tolerance: float,
) -> GlmFit:
    # Newton's method asks for the slopes where it last asked for the value.
    predictor = np.zeros(0)

    def value(point: Floats) -> float:
        nonlocal predictor
        predictor = offset + design @ point
        return float(family.log_likelihood(sums, predictor) - precision @ point**2 / 2)

    def slopes(point: Floats) -> tuple[Floats, Floats]:
        gradient, information = derivatives(family, design, sums, predictor)
        return gradient - precision * point, information + np.diag(precision)

    coefficients, log_likelihood, information = _newton(value, slopes, start, tolerance)
    return GlmFit(coefficients, predictor, log_likelihood, information)


def fit_multinomial(design: Floats, classes: Floats, counts: Floats, ridge: Floats) -> Floats:
    """Fit a multinomial logistic model in which each term adds to the log odds of one class.

    `design` is [groups, terms], `classes` is [terms, classes] with a 1 for each term's class, and
    `counts` is [groups, classes]. Returns the coefficients, each shrunk by its own `ridge`.
    """
    sizes = counts.sum(axis=1, keepdims=True)
    if classes.shape[1] == 2:
        # The same model on the log odds of the second class takes a fraction of the work.
        signed, sums = design * (classes @ [-1, 1]), np.array([sizes[:, 0], counts[:, 1]])
        start = np.zeros(len(ridge))
        return _fit(Bernoulli(), signed, sums, ridge, start, 0, _FULL_TOLERANCE).coefficients

    def log_shares(point: Floats) -> Floats:
        predictor = (design * point) @ classes
        return np.asarray(predictor - np.logaddexp.reduce(predictor, axis=1, keepdims=True))

    def value(point: Floats) -> float:
        return float((counts * log_shares(point)).sum() - ridge @ point**2 / 2)

    def slopes(point: Floats) -> tuple[Floats, Floats]:
        expected = design * (np.exp(log_shares(point)) @ classes.T)
        gradient = (design * (counts @ classes.T) - sizes * expected).sum(axis=0)
        information = (sizes * expected).T @ design * (classes @ classes.T)
        information -= (sizes * expected).T @ expected
        return gradient - ridge * point, information + np.diag(ridge)

    return _newton(value, slopes, np.zeros(design.shape[1]), _FULL_TOLERANCE)[0]


def fit_quantile(design: Floats, weights: Floats, values: Floats, level: float) -> Floats:
    """Quantile regression on groups of rows, by Hunter and Lange's reweighted least squares."""
    coefficients = LeastSquares.of(design, weights, weights * values).coefficients
    spread = np.average(np.abs(values - design @ coefficients), weights=weights) or 1.0
    for step in range(_MOST_STEPS):
        # The kink of the loss is rounded off, less at each step.
        closeness = 1 / (np.abs(values - design @ coefficients) + spread * max(0.8**step, 0.01))
        totals = weights * (values * closeness + 2 * level - 1)
        coefficients = LeastSquares.of(design, weights * closeness, totals).coefficients
    return coefficients


def _newton(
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
    roots = np.sqrt(np.maximum(sums[WEIGHT] * family.variance(expected), 0))
    information = np.zeros((len(gradient), len(gradient)))
    for start in range(0, len(design), _GROUPS_IN_CACHE):
        # A matrix times its own transpose takes half the work.
        part = slice(start, start + _GROUPS_IN_CACHE)
        scaled = design[part].T * roots[part]
        information += scaled @ scaled.T
    return gradient / dispersion, information / dispersion
