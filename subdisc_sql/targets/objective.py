"""What a search for one class maximises, and the thresholds that a rule must meet."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import NamedTuple, Self

import numpy as np

from subdisc_sql.arrays import Flags, Floats
from subdisc_sql.model.options import Options

# The columns of a candidate's positives. Its negatives have only the first two, as covering
# leaves them alone.
WEIGHT = 0  # rows, weighted by covering
DISTANCE = 1  # the same, times the distance of their score from zero
SUPPORT = 2  # rows
FRESH = 3  # rows that no chosen rule covers; where rows have a score, their distances

# 0.28 * 25 is a little over 7 in floating point, yet 7 rows of 25 meet a support of 0.28.
SLACK = 1 - 1e-12
TINY = 1e-300


class Aim(Enum):
    COVER = auto()  # one rule after another, each adding coverage
    RANK = auto()  # the best rules, each on its own
    LIST = auto()  # every rule that meets the thresholds


class Spread(NamedTuple):
    """The mean and the largest distance of a row's score from zero. Without a score, both are 1."""

    typical: float = 1.0
    largest: float = 1.0


@dataclass(frozen=True)
class Objective(ABC):
    """Judges many candidates at once, from their positives and negatives.

    `ceiling`, `bound` and `is_feasible` hold when the positives are only an upper bound and
    the negatives only a lower one. `class_weight` is what covering has left of `class_size`.
    """

    options: Options
    aim: Aim
    class_size: float
    rest_size: float
    class_weight: float
    spread: Spread

    @property
    @abstractmethod
    def least_support(self) -> float:
        """The fewest positives of a rule."""

    @property
    @abstractmethod
    def least_size(self) -> float:
        """The fewest rows of a rule."""

    @property
    @abstractmethod
    def coverable(self) -> float:
        """FRESH before any rule is chosen."""

    @property
    def neutral(self) -> float:
        """The quality of a subgroup that is like all the rows."""
        return 0.0

    @property
    def is_additive(self) -> bool:
        """Whether quality is a sum over rows, so that keeping every positive is best."""
        return klosgen_exponent(self.options) == 1

    @abstractmethod
    def value(self, positives: Floats, negatives: Floats) -> Floats:
        """The candidates' quality."""

    @abstractmethod
    def ceiling(self, positives: Floats, negatives: Floats) -> Floats:
        """The most that the candidates' own quality can be."""

    def bound(self, positives: Floats) -> Floats:
        """The optimistic estimate: the most that any refinement's quality can be."""
        return self.ceiling(positives, np.zeros((len(positives), 2)))

    def qualities_from_counts(self, support: Floats, against: Floats) -> list[float]:
        """The qualities, best first, of those candidates that counts alone show to be rules."""
        return []

    def best_case(self, support: Floats) -> Floats:
        """An upper bound on the positives of candidates of which only the support is known."""
        distance = support * self.spread.largest
        return np.column_stack([support, distance, support, distance])

    def with_class_weight(self, weight: float) -> Self:
        return replace(self, class_weight=weight)

    @property
    def rows(self) -> float:
        return self.class_size + self.rest_size

    @property
    def total(self) -> float:
        return self.class_weight + self.rest_size

    @property
    def least_fresh(self) -> float:
        share = self.options.min_new_coverage if self.aim is Aim.COVER else 0
        return share * self.coverable * SLACK

    @property
    def floor(self) -> float:
        """A rule's quality must exceed this."""
        return -math.inf if self.aim is Aim.LIST else self.neutral + 1e-12 * self.spread.typical

    def is_feasible(self, positives: Floats) -> Flags:
        """False where neither the candidate nor a refinement can ever be a rule."""
        has_support = positives[:, SUPPORT] >= max(self.least_support * SLACK, 1e-9)
        return has_support & (positives[:, FRESH] >= self.least_fresh)

    def may_qualify(self, positives: Floats, negatives: Floats) -> Flags:
        """False where the candidate cannot be a rule, whatever its quality."""
        return np.ones(len(positives), dtype=bool)

    def is_large_enough(self, positives: Floats, negatives: Floats) -> Flags:
        return positives[:, SUPPORT] + negatives[:, WEIGHT] >= self.least_size * SLACK

    def may_refine(self, positives: Floats, negatives: Floats) -> Flags:
        """Whether to add conditions to candidates that are fully counted."""
        return self.is_large_enough(positives, negatives)


def klosgen_exponent(options: Options) -> float | None:
    """How much size counts, if the quality is of the Klösgen family."""
    return {"wracc": 1, "binomial": 0.5, "klosgen": options.exponent}.get(options.quality)


def mean_shift(excess: Floats, size: Floats, total: float, exponent: float) -> Floats:
    """(size / total)^exponent times the mean excess."""
    if exponent == 1:
        return excess / total
    size = np.maximum(size, TINY)
    return np.asarray((size / total) ** exponent * (excess / size))
