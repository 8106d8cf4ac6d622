"""The target of a number, or of any numeric expression: where is its mean high, or low?"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from subdisc_sql.arrays import Floats
from subdisc_sql.queries.build import Sql, sql
from subdisc_sql.targets.base import Classes, Source, Sums
from subdisc_sql.targets.objective import Spread
from subdisc_sql.targets.parts import Means, Part, ratio_part
from subdisc_sql.targets.scored import (
    Scaled,
    ScoredTarget,
    as_double,
    directions_of,
    product,
    refuse_classes,
)
from subdisc_sql.targets.wording import MEAN


@dataclass(frozen=True, kw_only=True)
class MeanTarget(ScoredTarget):
    """The mean of a `number`. `y` is the same, centred and scaled."""

    type_name = "numeric"
    wording = MEAN
    is_linear = True
    estimated = ("y",)

    number: Sql
    y: Sql

    @classmethod
    def read(cls, source: Source) -> Self:
        operand = source.operand(source.text)
        source.require(operand.is_present)
        scaled = Scaled.of(source, operand)
        refuse_classes(source.text, source.options)
        return cls(
            name=source.text,
            directions=directions_of(source.options),
            kind=operand.column.kind,
            offset=scaled.offset,
            unit=scaled.unit,
            lowest=-math.inf if scaled.is_signed else 0.0,
            number=as_double(operand),
            y=scaled.value,
        )

    @classmethod
    def of_value(cls, name: str, value: Sql) -> Self:
        """High and low means of a value that is already scaled."""
        return cls(name=name, directions=(1, -1), number=value, y=value)

    @property
    def values(self) -> Sequence[Sql]:
        return (self.number,)

    @cached_property
    def amounts(self) -> Mapping[str, Sql]:
        return {"y": self.y, "yy": product(self.y, self.y)}

    def suggests_leakage(
        self, estimate: float, base: float, coverage: float, spread: Spread
    ) -> bool:
        return coverage * abs(estimate - base) / self.unit >= spread.typical / 10

    def total(self, sums: Sums, classes: Classes = 0) -> Floats:
        if self.lowest < 0:
            return super().total(sums, classes)
        return np.asarray(self.offset * sums.weight + sums.moments[..., 0])

    def shift(self, means: Means) -> Floats:
        return means["y"]

    def parts(self, means: Means) -> Sequence[Part]:
        return [ratio_part(means, "y")]

    def score(self, means: Mapping[str, float]) -> Sql:
        return sql(":y - :mean", y=self.y, mean=means["y"])

    def rms_error(self, sums: Sums, predicted: Floats) -> float:
        guess, (total, squares) = predicted / self.unit - self.offset, sums.moments.T
        error = (squares - 2 * guess * total + guess**2 * sums.weight).sum()
        return float(np.sqrt(max(error, 0) / sums.weight.sum())) * self.unit
