"""What a search for one class maximises, and the thresholds that a rule must meet."""

import math
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Self

import numpy as np

from subdisc_sql.arrays import Flags, Floats
from subdisc_sql.counting.deviations import Deviations
from subdisc_sql.counting.sides import DISTANCE, FRESH, SUPPORT, WEIGHT
from subdisc_sql.errors import InputError
from subdisc_sql.search.qualities import QUALITIES, Quality, mean_shift
from subdisc_sql.search.task import Task

# The share of its class that a rule must cover when no minimum support is given.
DEFAULT_CLASS_SHARE = 0.01
# Lift alone prefers single rows, so without a threshold it needs this share of the table.
DEFAULT_LIFT_SHARE = 0.01
# 0.28 * 25 is a little over 7 in floating point, yet 7 rows of 25 meet a support of 0.28.
_SLACK = 1 - 1e-12


class Aim(Enum):
    COVER = auto()  # one rule after another, each adding coverage
    RANK = auto()  # the best rules, each on its own
    LIST = auto()  # every rule that meets the thresholds


@dataclass(frozen=True)
class Goal:
    """Its methods take the two sides of many candidates, as `counting.sides` lays them out.

    `ceiling`, `bound` and `is_feasible` hold when the positives are only an upper bound and
    the negatives only a lower one. `class_weight` is what covering has left of `class_size`.
    """

    quality: Quality
    aim: Aim
    class_size: float
    rest_size: float
    class_weight: float
    least_support: float
    least_fresh: float
    least_size: float
    least_confidence: float
    specialise: bool
    weighted_prior: bool
    deviations: Deviations | None

    @classmethod
    def of(cls, task: Task, class_index: int, aim: Aim, deviations: Deviations | None) -> Self:
        options, population = task.options, task.population
        quality = QUALITIES[options.quality](options)
        if deviations and (quality.exponent is None or options.min_confidence):
            raise InputError(
                "A numeric target takes --quality wracc, binomial or klosgen, "
                "and has no confidence for --min-confidence or --preset paper to bound."
            )
        sizes = population.totals.against_rest(class_index).weight * population.weight_scale
        class_size, rest_size = sizes.tolist()
        least_support = (options.min_support or 0) * population.size
        least_size = float(options.min_size or 0)
        if deviations:
            least_support, least_size = 0, max(least_size, least_support)
        if options.min_support is None and options.min_size is None:
            least_support = 0 if options.raw else DEFAULT_CLASS_SHARE * class_size
            least_size = DEFAULT_LIFT_SHARE * population.size if options.quality == "lift" else 0
        whole = deviations.typical * population.size / 2 if deviations else class_size
        return cls(
            quality,
            aim,
            class_size,
            rest_size,
            class_weight=class_size,
            least_support=max(least_support * _SLACK, 1e-9),
            least_fresh=options.min_new_coverage * whole * _SLACK if aim is Aim.COVER else 0,
            least_size=least_size * _SLACK,
            least_confidence=options.min_confidence * _SLACK,
            specialise=options.specialise or not options.min_confidence,
            weighted_prior=options.prior == "weighted",
            deviations=deviations,
        )

    def with_class_weight(self, weight: float) -> Self:
        return replace(self, class_weight=weight)

    @property
    def total(self) -> float:
        return self.class_weight + self.rest_size

    @property
    def floor(self) -> float:
        """A rule's quality must exceed this."""
        if self.aim is Aim.LIST:
            return -math.inf
        return self.quality.neutral + 1e-12 * (self.deviations.typical if self.deviations else 1)

    def value(self, positives: Floats, negatives: Floats) -> Floats:
        if self.deviations:
            excess = positives[:, DISTANCE] - negatives[:, DISTANCE]
            return self.shift(excess, positives[:, WEIGHT] + negatives[:, WEIGHT])
        return self._measure(positives[:, WEIGHT], negatives[:, WEIGHT])

    def ceiling(self, positives: Floats, negatives: Floats) -> Floats:
        """The most that the candidates' own quality can be."""
        if self.deviations:
            fewest = positives[:, DISTANCE] / self.deviations.largest + negatives[:, WEIGHT]
            return self.shift(positives[:, DISTANCE] - negatives[:, DISTANCE], fewest)
        fewest = np.maximum(negatives[:, WEIGHT], self.least_size - positives[:, SUPPORT])
        return self._measure(positives[:, WEIGHT], fewest)

    def bound(self, positives: Floats) -> Floats:
        """The most that any refinement's quality can be."""
        return self.ceiling(positives, np.zeros((len(positives), 2)))

    def shift(self, excess: Floats, size: Floats) -> Floats:
        return mean_shift(excess, size, self.total, self.quality.exponent or 0)

    def is_feasible(self, positives: Floats) -> Flags:
        """False where neither the candidate nor a refinement can ever be a rule."""
        has_support = positives[:, SUPPORT] >= self.least_support
        return has_support & (positives[:, FRESH] >= self.least_fresh)

    def may_qualify(self, positives: Floats, negatives: Floats) -> Flags:
        """Whether the confidence can be high enough, and the class over-represented."""
        support, against = positives[:, SUPPORT], negatives[:, WEIGHT]
        is_confident = support >= self.least_confidence * (support + against)
        if self.aim is Aim.LIST or self.deviations:
            return is_confident
        return is_confident & (support * self.rest_size * _SLACK > against * self.class_size)

    def is_large_enough(self, positives: Floats, negatives: Floats) -> Flags:
        return positives[:, SUPPORT] + negatives[:, WEIGHT] >= self.least_size

    def may_refine(self, positives: Floats, negatives: Floats) -> Flags:
        """Of candidates that are fully counted."""
        allowed = self.is_large_enough(positives, negatives)
        if self.specialise:
            return allowed
        support = positives[:, SUPPORT]
        return allowed & (support < self.least_confidence * (support + negatives[:, WEIGHT]))

    def _measure(self, p: Floats, n: Floats) -> Floats:
        prior = self.class_size / (self.class_size + self.rest_size)
        if self.weighted_prior:
            prior = self.class_weight / self.total
        return self.quality.measure(p, n, self.total, prior)
