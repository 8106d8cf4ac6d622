"""The target `sum(a) / sum(b)`: where is a ratio of sums high, or low?"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from sqlglot import exp

from subdisc_sql.arrays import Floats, Ints
from subdisc_sql.errors import InputError
from subdisc_sql.model.estimates import RatioFigures
from subdisc_sql.model.messages import Message
from subdisc_sql.queries.build import Sql, any_of, case, literal, sql
from subdisc_sql.targets.base import Classes, Operand, Source, Sums, defined
from subdisc_sql.targets.parts import Means, Part, ratio_part
from subdisc_sql.targets.scored import (
    Scaled,
    ScoredTarget,
    as_double,
    directions_of,
    product,
    refuse_classes,
)
from subdisc_sql.targets.wording import RATIO
from subdisc_sql.text import counted

# A sum this small beside its terms is what rounding leaves of zero.
_ZERO = 1e-12


@dataclass(frozen=True, kw_only=True)
class RatioTarget(ScoredTarget):
    """A ratio of two sums.

    `a` and `b` are the scaled numerator and denominator of a row.
    `offset` is about their overall ratio. The residual `d` is a - offset * b,
    which keeps its digits where the ratio hardly varies.
    """

    type_name = "ratio"
    wording = RATIO

    estimated = ("d", "b")

    a: Scaled
    b: Scaled

    @classmethod
    def read(cls, source: Source) -> Self | None:
        if (terms := ratio_terms(source.expression(source.text))) is None:
            return None
        refuse_classes(source.text, source.options)
        operands = summands(source, terms)
        a, b = (Scaled.of(source, each, centred=False) for each in operands)
        top, bottom, size, others = source.aggregates(
            sql("sum(:a)", a=a.value),
            sql("sum(:b)", b=b.value),
            sql("sum(abs(:b))", b=b.value),
            rows_unlike_a_rate(*map(as_double, operands)),
        )
        if abs(bottom) <= _ZERO * size:
            raise InputError(
                f"The denominator of {source.text!r} adds up to zero, so it has no ratio."
            )
        return cls(
            name=source.text,
            directions=directions_of(source.options),
            # Rounded, so that it does not hang on the order of summation.
            offset=float(f"{top / bottom:.12g}"),
            unit=a.unit / b.unit,
            lowest=-math.inf if a.is_signed or b.is_signed else 0.0,
            is_rate=not others,
            a=a,
            b=b,
        )

    @property
    def values(self) -> Sequence[Sql]:
        return self.a.value, self.b.value

    @cached_property
    def amounts(self) -> Mapping[str, Sql]:
        a, b = self.a.value, self.b.value
        d = sql(":a - :ratio * :b", a=a, b=b, ratio=self.offset)
        squares = {"dd": product(d, d), "db": product(d, b), "bb": product(b, b)}
        return {"a": a, "b": b, "d": d, **squares}

    def shift(self, means: Means) -> Floats:
        has_ratio = np.abs(means["b"]) > _ZERO * np.sqrt(means["bb"])
        return np.where(has_ratio, means["a"] / means["b"] - self.offset, np.nan)

    def parts(self, means: Means) -> Sequence[Part]:
        return [ratio_part(means, "d", "b")]

    def score(self, means: Mapping[str, float]) -> Sql:
        ratio = means["a"] / means["b"] if means["b"] else self.offset
        template = "(:a - :ratio * :b) * :factor"
        factor = 1 / (means["b"] or 1.0)
        return sql(template, a=self.a.value, b=self.b.value, ratio=ratio, factor=factor)

    def total(self, sums: Sums, classes: Classes = 0) -> Floats:
        return super().total(sums, classes) if self.a.is_signed else sums.moments[..., 0]

    def exposure(self, means: Mapping[str, float]) -> Sql:
        return sql(":b * :factor", b=self.b.value, factor=1 / (means["b"] or 1.0))

    def figures(
        self, own: Sums, everything: Sums, classes: Ints, weight_unit: float | None
    ) -> list[RatioFigures]:
        sums = own.moments[:, :2] * (weight_unit or 1) * [self.a.unit, self.b.unit]
        return [RatioFigures(*map(defined, each)) for each in sums]

    def rms_error(self, sums: Sums, predicted: Floats) -> float:
        """The error of the numerator, when it is predicted as the ratio times the denominator."""
        residual = _squared_residual(self.means(sums), predicted / self.unit - self.offset)
        return float(np.sqrt(max(residual @ sums.weight, 0) / sums.weight.sum())) * self.a.unit


def rows_unlike_a_rate(a: Sql, b: Sql) -> Sql:
    """Counts the rows that are not "so many out of so many", as clicks out of views are."""
    unlike = ":a < 0 OR :a > :b OR :a <> floor(:a) OR :b <> floor(:b)"
    return sql(f"count(CASE WHEN {unlike} THEN 1 END)", a=a, b=b)


def ratio_terms(tree: Sql | None) -> tuple[Sql, Sql] | None:
    """What each row adds to the top and the bottom, if this is a ratio of two sums."""
    while isinstance(tree, exp.Paren):
        tree = tree.this
    if isinstance(tree, exp.Avg) and not isinstance(tree.this, exp.Distinct):
        return tree.this, _one_if_present(tree.this)
    if isinstance(tree, exp.Div):
        top, bottom = summand(tree.this), summand(tree.expression)
        return None if top is None or bottom is None else (top, bottom)
    return None


def summand(tree: Sql) -> Sql | None:
    """What each row adds to a sum or count, seen through what people wrap round one."""
    match tree:
        case exp.Paren():
            return summand(tree.this)
        case exp.Cast() if tree.to.is_type(*exp.DataType.REAL_TYPES):
            return summand(tree.this)
        case exp.Nullif() if tree.expression.is_number and not float(tree.expression.name):
            return summand(tree.this)
        case exp.Mul() if tree.this.is_number or tree.expression.is_number:
            factor, rest = sorted([tree.this, tree.expression], key=lambda x: not x.is_number)
            term = summand(rest)
            return term and sql(":factor * :term", factor=float(factor.to_py()), term=term)
        case exp.Sum() | exp.Count() if isinstance(tree.this, exp.Distinct):
            return None
        case exp.Sum():
            term = tree.this
            return term if isinstance(term, exp.Expr) else None
        case exp.Count():
            return literal(1) if isinstance(tree.this, exp.Star) else _one_if_present(tree.this)
        case exp.CountIf():
            return case([(tree.this, literal(1))], literal(0))
    return None


def summands(source: Source, terms: Sequence[Sql], flag: str = "--target") -> list[Operand]:
    """The terms of some sums. As in SQL, a missing term adds nothing, and its row still counts
    in the other sums."""
    operands = [source.operand(term, flag).as_number() for term in terms]
    # A mean leaves out NaN and infinity, which its count would take in as zeros.
    is_mean = list(terms[1:]) == [_one_if_present(terms[0].copy())]
    source.require(any_of([each.is_present for each in (operands[:1] if is_mean else operands)]))
    gaps = "count(*) - count(CASE WHEN :is_present THEN 1 END)"
    missing = source.aggregates(*(sql(gaps, is_present=each.is_present) for each in operands))
    for operand, rows in zip(operands, missing, strict=True):
        if rows:
            source.note(
                Message(
                    f"{operand.column.name!r} is missing in {counted(rows, 'row')}. As in SQL, "
                    "they add nothing to its sum and still count in the other.",
                    "--where can leave them out.",
                )
            )
    return [each.or_zero() if rows else each for each, rows in zip(operands, missing, strict=True)]


def _one_if_present(value: Sql) -> Sql:
    return sql("CASE WHEN :x IS NOT NULL THEN 1 END", x=value)


def _squared_residual(means: Means, shift: Floats) -> Floats:
    return means["dd"] - 2 * shift * means["db"] + shift**2 * means["bb"]
