"""Targets that estimate one number from sums, such as a mean or a ratio.

Each row has a score, its pull on the estimate (the influence function). A segment's mean score
says how far its estimate lies from the overall one, so one search serves them all.
"""

import math
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from subdisc_sql.arrays import Flags, Floats
from subdisc_sql.columns import Kind
from subdisc_sql.errors import InputError
from subdisc_sql.model.options import Options
from subdisc_sql.queries.build import Sql, literal, sql
from subdisc_sql.targets.base import (
    Classes,
    Contrast,
    Operand,
    Source,
    Sums,
    Target,
    defined,
)
from subdisc_sql.targets.objective import (
    DISTANCE,
    WEIGHT,
    Aim,
    Objective,
    Spread,
    klosgen_exponent,
    mean_shift,
)
from subdisc_sql.targets.parts import ONE, Means, Part, smooth_part

_DIRECTIONS = {"high": (1,), "low": (-1,), "both": (1, -1)}
# A score of zero must not change sides with the order of summation.
_EDGE = 1e-13
# Times this, no sum of doubles overflows.
_SHRINK = 2.0**-64
_ORIGIN_STEPS = 2**30


@dataclass(frozen=True)
class Scaled:
    """A number that is `unit` times (`offset` + `value`), where `value` lies within 4 of zero.

    Sums of `value` and its powers keep their digits, however large the number or small its
    spread. `unit` is a power of two, so dividing by it rounds nothing. It `is_signed` if some
    row is negative.
    """

    value: Sql
    offset: float
    unit: float
    is_signed: bool = True

    @classmethod
    def of(cls, source: Source, operand: Operand, *, centred: bool = True) -> Self:
        """Measure the operand on the rows that have a target."""
        name, kind = operand.column.name, operand.column.kind
        if not kind.is_number:
            raise InputError(f"The target {name!r} holds {kind}, not numbers.")
        number = as_double(operand)
        low, high, total, count = source.aggregates(
            sql("min(:y)", y=operand.value),
            sql("max(:y)", y=operand.value),
            sql("sum(:y * :shrink)", y=number, shrink=_SHRINK),
            sql("count(*)"),
        )
        is_signed = low < 0
        start, mean = 0.0, min(max(total / count / _SHRINK, float(low)), float(high))
        if centred and kind is not Kind.FLOAT and abs(low) > _ORIGIN_STEPS * (high - low):
            # A double would round off the very digits that vary.
            number = sql("CAST(:y - :low AS DOUBLE)", y=operand.value, low=literal(low))
            start, mean, low, high = float(low), float(high - low) / 2, 0, high - low
        reach = float(high) / 2 - float(low) / 2 if centred else float(max(-low, high))
        unit = 2.0 ** max(math.frexp(reach)[1] - 1, -1000) if reach else 1.0
        if not centred:
            return cls(sql(":y * :factor", y=number, factor=1 / unit), 0.0, unit, is_signed)
        # Rounded, so that it does not hang on the order of summation.
        offset = mean / unit - math.remainder(mean / unit, 1 / _ORIGIN_STEPS)
        value = sql(":y * :factor - :offset", y=number, factor=1 / unit, offset=offset)
        return cls(value, start / unit + offset, unit, is_signed)


@dataclass(frozen=True, kw_only=True)
class ScoredTarget(Target):
    """A subclass gives its `amounts`, and from their means its `shift` and `score`.

    Both are in a scaled unit: the estimate is `unit` times (`offset` + shift). Class 0
    holds the rows whose score lies in the first of the `directions`, and class 1 the rest.
    """

    measures = ("errors",)
    # The `amounts` that the `parts` read, unless they read them all.
    estimated: ClassVar[tuple[str, ...]] = ()

    name: str
    directions: tuple[int, ...]
    kind: Kind = Kind.FLOAT
    offset: float = 0.0
    unit: float = 1.0
    lowest: float = -math.inf
    is_rate: bool = False

    @abstractmethod
    def shift(self, means: Means) -> Floats:
        """The estimate, scaled. It is NaN where there is none."""

    @abstractmethod
    def score(self, means: Mapping[str, float]) -> Sql:
        """Each row's pull on the estimate, given the overall means of the `score_amounts`."""

    def estimate_amounts(self, class_index: int) -> Mapping[str, Sql]:
        amounts = self.amounts
        return {name: amounts[name] for name in self.estimated or amounts}

    def parts(self, means: Means) -> Sequence[Part]:
        return [smooth_part(means, self.shift)]

    def means(self, sums: Sums) -> Means:
        weight = np.where(sums.rows > 0.5, sums.weight, np.nan)
        means = {name: sums.moments[..., at] / weight for at, name in enumerate(self.amounts)}
        return {**means, ONE: weight / weight}

    @classmethod
    def kind_to_read(cls, mined: Kind) -> Kind:
        return Kind.FLOAT

    @property
    def class_count(self) -> int:
        return 2

    def settings(self, options: Options) -> Mapping[str, Any]:
        return {
            "target_type": "numeric",
            "direction": next(way for way in _DIRECTIONS if _DIRECTIONS[way] == self.directions),
            "unread": dict.fromkeys(("prior", "vote"), "on a numeric target"),
        }

    def require_classes(self, method: str) -> None:
        raise InputError(
            f"{method} needs classes, but the target {self.name!r} is numeric. "
            "Use fit, apriori-sd, top-k or beam, or give --target a SQL condition."
        )

    def score_fields(self, means: Mapping[str, float]) -> Mapping[str, Sql]:
        return {"score": self.score(means)}

    @property
    def distance(self) -> Sql:
        return sql("abs(score)")

    def spread(self, aggregates: Callable[..., Sequence[Any]]) -> Spread:
        found = aggregates(
            *(sql(each, d=self.distance) for each in ("sum(w * :d) / sum(w)", "max(:d)"))
        )
        return Spread(*(float(each or 1) for each in found))

    def class_tests(self, means: Mapping[str, float]) -> tuple[Sql, ...]:
        sign = self.directions[0]
        operators = (">", "<=") if sign > 0 else ("<", ">=")
        return tuple(
            sql(f":s {each} :edge", s=self.score(means), edge=sign * _EDGE) for each in operators
        )

    def classes_to_mine(self, sizes: Floats, options: Options) -> list[int]:
        return list(range(len(self.directions)))

    def contrasts(self, classes: Sequence[int], sizes: Floats) -> list[Contrast]:
        """High and low rules, if both are wanted, are terms of one model."""
        signed = {self.sign(index): index for index in classes}
        return [Contrast(signed, (tuple(signed),), None)]

    def sample_shares(self, sizes: Floats, rows: float) -> Floats:
        return np.full(len(sizes), rows / sizes.sum())

    def vote(self, options: Options) -> str:
        return "additive" if options.refine else "estimate"

    def class_of(self, label: str | None, estimate: float, base: float) -> int:
        return int(len(self.directions) > 1 and self.directions[0] * (estimate - base) < 0)

    def sign(self, class_index: int) -> int:
        return self.directions[0] * (1 - 2 * class_index)

    def check_minable(self, everything: Sums, options: Options) -> None:
        if not everything.tally.rows.all():
            raise InputError(f"The target {self.name!r} has the same value in every row.")

    def objective(
        self, options: Options, aim: Aim, sizes: tuple[float, float], spread: Spread
    ) -> Objective:
        if (exponent := klosgen_exponent(options)) is None or options.min_confidence:
            raise InputError(
                "A numeric target takes --quality wracc, binomial or klosgen, "
                "and has no confidence for --min-confidence or --preset paper to bound."
            )
        return ScoreObjective(options, aim, *sizes, sizes[0], spread, exponent)

    @np.errstate(all="ignore")
    def estimate(self, sums: Sums, classes: Classes = 0) -> Floats:
        return np.asarray((self.offset + self.shift(self.means(sums))) * self.unit)

    @np.errstate(all="ignore")
    def excess(self, sums: Sums, everything: Sums, class_index: int) -> Floats:
        # Beside a large offset, the estimates themselves have no digits left for it.
        return np.asarray(self.shift(self.means(sums)) - self.shift(self.means(everything)))

    @np.errstate(all="ignore")
    def can_be_rule(self, sums: Sums) -> Flags:
        means = self.means(sums)
        rows = np.min([means[part.rows] for part in self.parts(means)], axis=0) * sums.rows
        return np.asarray(super().can_be_rule(sums) & (rows >= self.fewest_units - 1e-9))

    def has_expected_sign(self, inside: Sums, everything: Sums, class_index: int) -> Flags:
        return np.asarray(self.sign(class_index) * inside.moments[..., 0] > 0)

    @np.errstate(all="ignore")
    def precision(self, sums: Sums) -> Floats:
        means = self.means(sums)
        spread = sum(1 / (part.information * means[part.rows]) for part in self.parts(means))
        return np.asarray(sums.weight / spread)

    def overall(self, sums: Sums) -> float | None:
        return defined(self.estimate(sums))


@dataclass(frozen=True)
class ScoreObjective(Objective):
    """Coverage to the power of `exponent`, times the mean score."""

    exponent: float

    @property
    def least_support(self) -> float:
        return 0

    @property
    def least_size(self) -> float:
        return max(self.options.min_size or 0, (self.options.min_support or 0) * self.rows)

    @property
    def coverable(self) -> float:
        return self.spread.typical * self.rows / 2

    def value(self, positives: Floats, negatives: Floats) -> Floats:
        size = positives[:, WEIGHT] + negatives[:, WEIGHT]
        return self._quality(positives[:, DISTANCE] - negatives[:, DISTANCE], size)

    def ceiling(self, positives: Floats, negatives: Floats) -> Floats:
        fewest = positives[:, DISTANCE] / self.spread.largest + negatives[:, WEIGHT]
        return self._quality(positives[:, DISTANCE] - negatives[:, DISTANCE], fewest)

    def _quality(self, excess: Floats, size: Floats) -> Floats:
        return mean_shift(excess, size, self.total, self.exponent)


def as_double(operand: Operand) -> Sql:
    return sql("CAST(:y AS DOUBLE)", y=operand.value)


def product(*factors: Sql) -> Sql:
    return (
        factors[0] if len(factors) == 1 else sql(":a * :b", a=factors[0], b=product(*factors[1:]))
    )


def directions_of(options: Options, usual: str | None = None) -> tuple[int, ...]:
    """The signs of the rules that are wanted. A target may have its own `usual` direction."""
    return _DIRECTIONS[usual if usual and "direction" not in options.given else options.direction]


def refuse_classes(name: str, options: Options) -> None:
    if options.target_class is not None:
        raise InputError(
            f"The target {name!r} is numeric, so --target-class does not apply: "
            "use --direction, or --target-type class."
        )
