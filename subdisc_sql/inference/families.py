"""The outcome distributions of a generalised linear model, on sums over groups of rows.

Sums over rows lie along an array's first axis: the rows' weight, their observed total, the
total that a model expects, and a spread, which each family defines.
"""

from abc import ABC, abstractmethod

import numpy as np

from subdisc_sql.arrays import Floats

WEIGHT, OBSERVED, EXPECTED, SPREAD = range(4)
_TINY = 1e-9


class Family(ABC):
    """How an outcome is distributed, given the linear `predictor`: the sum of a model's terms."""

    @abstractmethod
    def expected(self, predictor: Floats) -> Floats:
        """The mean outcome at each value of the linear predictor."""

    @abstractmethod
    def link(self, expected: Floats) -> Floats:
        """The linear predictor at which the mean outcome is this."""

    @abstractmethod
    def variance(self, expected: Floats) -> Floats:
        """The variance of one row's outcome, in units of the `dispersion`."""

    @abstractmethod
    def log_likelihood(self, sums: Floats, predictor: Floats) -> Floats:
        """The log-likelihood of groups of rows along the last axis, up to a constant."""

    @abstractmethod
    def dispersion(self, sums: Floats, predictor: Floats) -> Floats:
        """What the variance is a multiple of."""

    def deviance(self, sums: Floats, predictor: Floats) -> Floats:
        """What a model leaves unexplained, in a measure whose shares may be compared."""
        return -2 * self.log_likelihood(sums, predictor)

    def totals(self, sums: Floats, predictor: Floats) -> Floats:
        """The sums over all the groups, each at its linear predictor."""
        totals: Floats = sums.sum(axis=1)
        totals[EXPECTED] = sums[WEIGHT] @ self.expected(predictor)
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

    def expected(self, predictor: Floats) -> Floats:
        return np.asarray((1 + np.tanh(predictor / 2)) / 2)

    def link(self, expected: Floats) -> Floats:
        rates = np.clip(expected, _TINY, 1 - _TINY)
        return np.asarray(np.log(rates / (1 - rates)))

    def variance(self, expected: Floats) -> Floats:
        return expected * (1 - expected)

    def log_likelihood(self, sums: Floats, predictor: Floats) -> Floats:
        # Much quicker than `logaddexp`.
        softplus = np.maximum(predictor, 0) + np.log1p(np.exp(-np.abs(predictor)))
        return np.asarray((sums[OBSERVED] * predictor - sums[WEIGHT] * softplus).sum(axis=-1))

    def dispersion(self, sums: Floats, predictor: Floats) -> Floats:
        return np.ones(())

    def totals(self, sums: Floats, predictor: Floats) -> Floats:
        spread = sums[WEIGHT] @ self.variance(self.expected(predictor))
        return np.append(super().totals(sums, predictor)[:SPREAD], spread)

    def information(self, sums: Floats) -> Floats:
        return np.asarray(sums[SPREAD])

    def gain(self, sums: Floats) -> Floats:
        """Exact where the rows share a linear predictor, and the score test's for a small shift."""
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

    def expected(self, predictor: Floats) -> Floats:
        return predictor

    def link(self, expected: Floats) -> Floats:
        return expected

    def variance(self, expected: Floats) -> Floats:
        return np.ones_like(expected)

    def log_likelihood(self, sums: Floats, predictor: Floats) -> Floats:
        return np.asarray(-sums[WEIGHT].sum(axis=-1) / 2 * np.log(self.dispersion(sums, predictor)))

    def dispersion(self, sums: Floats, predictor: Floats) -> Floats:
        squares = sums[SPREAD].sum(axis=-1)
        residual = squares - (predictor * (2 * sums[OBSERVED] - sums[WEIGHT] * predictor)).sum(
            axis=-1
        )
        # Once a model is all but perfect, what is left is rounding, and no finding.
        least = np.maximum(1e-4 * squares, _TINY)
        return np.asarray(np.maximum(residual, least) / sums[WEIGHT].sum(axis=-1))

    def deviance(self, sums: Floats, predictor: Floats) -> Floats:
        return np.asarray(self.dispersion(sums, predictor) * sums[WEIGHT].sum(axis=-1))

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


class Poisson(Family):
    """Events in an exposure, which is the weight, on a log scale. The spread is the expected total.

    It also fits any other amount whose variance follows its mean.
    """

    def expected(self, predictor: Floats) -> Floats:
        return np.exp(np.minimum(predictor, 100))

    def link(self, expected: Floats) -> Floats:
        return np.asarray(np.log(np.maximum(expected, _TINY)))

    def variance(self, expected: Floats) -> Floats:
        return expected

    def log_likelihood(self, sums: Floats, predictor: Floats) -> Floats:
        expected = sums[WEIGHT] * self.expected(predictor)
        return np.asarray((sums[OBSERVED] * predictor - expected).sum(axis=-1))

    def dispersion(self, sums: Floats, predictor: Floats) -> Floats:
        return np.ones(())

    def deviance(self, sums: Floats, predictor: Floats) -> Floats:
        """What is left of the events' randomness, as O'Quigley, Xu and Stare measure it."""
        exposure, events = (np.maximum(each.sum(axis=-1), _TINY) for each in sums[:EXPECTED])
        gained = self.log_likelihood(sums, predictor) - events * (np.log(events / exposure) - 1)
        return np.asarray(events * np.exp(-2 * gained / events))

    def totals(self, sums: Floats, predictor: Floats) -> Floats:
        totals = super().totals(sums, predictor)
        return np.append(totals[:SPREAD], totals[EXPECTED])

    def information(self, sums: Floats) -> Floats:
        return np.asarray(sums[SPREAD])

    def gain(self, sums: Floats) -> Floats:
        return np.asarray(_log_ratio(*sums[OBSERVED:SPREAD]) - sums[OBSERVED] + sums[EXPECTED])

    def evidence(self, sums: Floats, totals: Floats) -> Floats:
        share = sums[WEIGHT] / (totals[WEIGHT] + _TINY)
        return _divergence(totals[OBSERVED], sums[OBSERVED], totals[OBSERVED] * share)


def _log_ratio(count: Floats, mean: Floats) -> Floats:
    return np.asarray(count * np.log(np.maximum(count, _TINY) / np.maximum(mean, 1e-3)))


def _divergence(weight: Floats, observed: Floats, expected: Floats) -> Floats:
    """The binomial log-likelihood ratio of an observed total against an expected one."""
    return _log_ratio(observed, expected) + _log_ratio(weight - observed, weight - expected)
