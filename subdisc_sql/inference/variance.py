"""The variance of any estimate, from each row's score summed by unit: the sandwich estimator.

It holds whatever the weights follow, however the noise varies, and however alike a unit's rows are.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from subdisc_sql.arrays import Floats
from subdisc_sql.inference.unit_sums import UnitSums
from subdisc_sql.targets.parts import ONE, Combination, Means, Part

# A sum this small beside its terms is what rounding leaves of zero.
_ROUNDING = 1e-12


@dataclass(frozen=True)
class Side:
    """An estimate on one side of some splits. The arrays are [splits, parts].

    `scores` is [splits, parts, amounts]: what a unit's totals add to the estimate's error.
    `leverages` gives in the same way a unit's share of all that is known about the estimate.
    `observations` is Kish's effective number of units, each counted by that share.
    A part's variance would be inversely proportional to its `information`, were all units alike.
    """

    parts: Sequence[Part]
    scores: Floats
    leverages: Floats
    observations: Floats
    information: Floats

    @property
    def estimate(self) -> Floats:
        return np.asarray(sum(part.sign * part.estimate for part in self.parts))


@dataclass(frozen=True)
class Sandwich:
    """An estimate inside and outside each split, with the covariance of all their parts.

    `covariance` is [splits, parts, parts], with the inside's parts first. `skewness` is that of the
    sampling distribution of each of the inside's parts. Both allow for the parts' signs.
    `jackknife` is about how many times as large each of those parts' variances would be, were each
    unit's score taken against the estimate without it.
    """

    inside: Side
    outside: Side
    covariance: Floats
    skewness: Floats
    jackknife: Floats

    @classmethod
    @np.errstate(all="ignore")
    def of(
        cls, sums: UnitSums, names: Sequence[str], parts: Callable[[Means], Sequence[Part]]
    ) -> Self:
        """`names` are those of the amounts after the first, and `parts` makes the estimate."""
        inside, outside = (_side(sums, [ONE, *names], parts, at) for at in (0, sums.width))
        scores = np.concatenate([inside.scores, outside.scores], axis=1)
        observations = np.concatenate([inside.observations, outside.observations], axis=1)
        # Each part's own estimate uses up one observation.
        scaled = scores * np.sqrt(observations / (observations - 1))[..., None]
        covariance = scaled @ sums.second @ scaled.transpose(0, 2, 1)
        return cls(inside, outside, covariance, _skewness(inside, sums), _jackknife(inside, sums))

    @property
    def variances(self) -> Floats:
        return np.maximum(np.diagonal(self.covariance, axis1=1, axis2=2), 0)

    @property
    def variance(self) -> Floats:
        """Of the estimate inside."""
        count = len(self.inside.parts)
        return np.asarray(np.maximum(self.covariance[:, :count, :count].sum(axis=(1, 2)), 0))

    @property
    def gap_variance(self) -> Floats:
        """Of the estimate inside less that outside. A unit may have rows on both sides."""
        signs = np.repeat([1.0, -1.0], len(self.inside.parts))
        return np.asarray(np.maximum(self.covariance @ signs @ signs, 0))


def _side(
    sums: UnitSums, names: Sequence[str], make: Callable[[Means], Sequence[Part]], start: int
) -> Side:
    weight = np.where(sums.first[:, start] > 0, sums.first[:, start], np.nan)
    parts = make({name: sums.first[:, start + at] / weight for at, name in enumerate(names)})

    def stacked(combinations: Sequence[Combination]) -> Floats:
        coefficients = np.zeros((len(weight), len(parts), 2 * sums.width))
        for at, combination in enumerate(combinations):
            for name, coefficient in combination.items():
                coefficients[:, at, start + names.index(name)] = coefficient
        return coefficients

    signs = np.array([part.sign for part in parts])
    information = np.column_stack([part.information * np.ones(len(weight)) for part in parts])
    leverages = stacked([part.leverage for part in parts])
    leverages /= (leverages * sums.first[:, None]).sum(axis=-1, keepdims=True)
    return Side(
        parts,
        stacked([part.score for part in parts]) * (signs / weight[:, None])[..., None],
        leverages,
        _effective_units(leverages, sums),
        _effective_units(stacked([{part.rows: 1.0} for part in parts]), sums) * information,
    )


def _effective_units(shares: Floats, sums: UnitSums) -> Floats:
    """Kish's number: the square of the units' total, over the total of their squares."""
    squares, size = _squares(shares, sums.second), _squares(np.abs(shares), np.abs(sums.second))
    total = (shares * sums.first[:, None]).sum(axis=-1)
    return np.where(squares > _ROUNDING * size, total**2 / squares, 0.0)


def _squares(coefficients: Floats, second: Floats) -> Floats:
    return np.asarray(((coefficients @ second) * coefficients).sum(axis=-1))


def _skewness(side: Side, sums: UnitSums) -> Floats:
    cubes = _squares_times(side.scores, side.scores, sums)
    return np.asarray(np.nan_to_num(cubes / _squares(side.scores, sums.second) ** 1.5).clip(-1, 1))


def _jackknife(side: Side, sums: UnitSums) -> Floats:
    """A unit with much leverage draws the estimate to itself, and so hides its own error."""
    typical = _squares_times(side.scores, side.leverages, sums) / _squares(side.scores, sums.second)
    even = 1 / side.observations
    # No unit's share can exceed the root of the sum of their squares.
    leverage = np.clip(np.nan_to_num(typical), even, np.sqrt(even))
    return np.asarray(((1 - even) / (1 - leverage)) ** 2)


def _squares_times(scores: Floats, factors: Floats, sums: UnitSums) -> Floats:
    """The sum over the units inside of a squared score times a factor, unless rounding hides it."""
    terms = [each[..., : sums.width] for each in (scores, scores, factors)] + [sums.third]
    total, size = (np.einsum("spi,spj,spk,sijk->sp", *x) for x in (terms, map(np.abs, terms)))
    return np.where(np.abs(total) > _ROUNDING**0.5 * size, total, 0.0)
