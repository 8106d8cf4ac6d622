"""The target `median(x)` or `p95(x)`: where is a percentile high, or low?

A segment's percentile lies above the overall one if more of its rows lie above that than
elsewhere. So rules are found and tested on that share, and their own percentiles are counted last.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from subdisc_sql.arrays import Flags, Floats
from subdisc_sql.errors import InputError
from subdisc_sql.model.options import Options
from subdisc_sql.queries.build import Sql, sql
from subdisc_sql.targets.base import Classes, Contrast, Percentile, Source, Sums
from subdisc_sql.targets.parts import Means, Part, ratio_part
from subdisc_sql.targets.scored import ScoredTarget, as_double, directions_of, refuse_classes
from subdisc_sql.targets.wording import PERCENTILE

_SPELLINGS = (
    r"median\s*\((?P<of>.+)\)",
    r"p(?P<percent>\d+(\.\d+)?)\s*\((?P<of>.+)\)",
    r"(quantile|percentile)(_cont)?\s*\((?P<of>.+),\s*(?P<share>\d*\.?\d+)\s*\)",
    r"percentile_cont\s*\((?P<share>\d*\.?\d+)\)\s*within\s+group\s*\(\s*order\s+by\s(?P<of>.+)\)",
)


class Written(NamedTuple):
    """A percentile as the user wrote it: the text of its number, and the share below it."""

    of: str
    level: float


def written_percentile(source: Source) -> Written | None:
    """The percentile that the source's text names, if it is nothing more than that."""
    text = source.text
    matches = (re.fullmatch(each, text.strip(), re.I | re.S) for each in _SPELLINGS)
    if source.has_column(text) or not (match := next(filter(None, matches), None)):
        return None
    parts = match.groupdict()
    # In "median(a) / median(b)", the brackets at the ends are no pair.
    if not source.has_column(of := parts["of"].strip()) and source.expression(of) is None:
        return None
    level = float(parts.get("share") or f"{parts.get('percent') or 50}e-2")
    if not 0 < level < 1:
        raise InputError(
            f"{text!r} is no percentile. Write one between p0 and p100, such as p95(x) or p99.9(x)."
        )
    return Written(of, level)


def read_percentile(source: Source, written: Written, flag: str) -> tuple[Percentile, Sql]:
    """Keep the source to the rows that have the number. Also gives the test for its upper side.

    That side starts above the overall percentile, or at it if no row lies above.
    """
    given = written.of if source.has_column(written.of) else source.expression(written.of)
    operand = source.operand(given or written.of, flag)
    if not operand.column.kind.is_number:
        raise InputError(
            f"A percentile needs numbers, but {written.of!r} holds {operand.column.kind}."
        )
    source.require(operand.is_present)
    number = as_double(operand)
    lowest, highest = source.aggregates(sql("min(:x)", x=number), sql("max(:x)", x=number))
    overall = source.percentile(number, written.level)
    is_above = sql(":x > :cut" if overall < highest else ":x >= :cut", x=number, cut=overall)
    return Percentile(number, written.level, overall, multiplies=0 < 2 * lowest < highest), is_above


@dataclass(frozen=True, kw_only=True)
class PercentileTarget(ScoredTarget):
    """`is_above` holds in the rows on the upper side of the overall percentile."""

    type_name = "percentile"
    wording = PERCENTILE
    measures = ("pinball",)
    estimated = ("above",)

    asked: Percentile
    is_above: Sql

    @classmethod
    def read(cls, source: Source) -> Self | None:
        if (written := written_percentile(source)) is None:
            return None
        options = source.options
        if options.treatment or options.slope_on:
            raise InputError(
                f"--treatment and --slope-on take no percentile. Give a condition as the target, "
                f'such as "{written.of} > 100".'
            )
        refuse_classes(source.text, options)
        asked, is_above = read_percentile(source, written, "--target")
        return cls(
            name=source.text, directions=directions_of(options), asked=asked, is_above=is_above
        )

    @property
    def percentile(self) -> Percentile:
        return self.asked

    @property
    def values(self) -> Sequence[Sql]:
        return (self.asked.number,)

    @cached_property
    def amounts(self) -> Mapping[str, Sql]:
        number, overall = self.asked.number, self.asked.overall
        tests = {
            "above": self.is_above,
            "over": sql(":x > :cut", x=number, cut=overall),
            "under": sql(":x < :cut", x=number, cut=overall),
        }
        flags = {x: sql("CASE WHEN :test THEN 1e0 ELSE 0e0 END", test=tests[x]) for x in tests}
        return {**flags, "number": number}

    def contrasts(self, classes: Sequence[int], sizes: Floats) -> list[Contrast]:
        """The two sides are classes, whose log odds are fitted."""
        signed = {1 - 2 * index: index for index in classes}
        return [Contrast(signed, (tuple(signed),), 0)]

    def vote(self, options: Options) -> str:
        return "joint" if options.refine else "estimate"

    def shift(self, means: Means) -> Floats:
        return means["above"]

    def parts(self, means: Means) -> Sequence[Part]:
        return [ratio_part(means, "above")]

    def score(self, means: Mapping[str, float]) -> Sql:
        return sql(":y - :mean", y=self.amounts["above"], mean=means["above"])

    def estimate(self, sums: Sums, classes: Classes = 0) -> Floats:
        """No sums give a percentile, so it is NaN unless it was counted."""
        return np.full(sums.rows.shape, np.nan) if sums.percentiles is None else sums.percentiles

    def has_estimate(self, sums: Sums) -> Flags:
        return np.asarray(sums.rows > 0.5)

    def total(self, sums: Sums, classes: Classes = 0) -> Floats:
        """The rows on the upper side."""
        return sums.moments[..., 0]

    @np.errstate(all="ignore")
    def can_be_rule(self, sums: Sums) -> Flags:
        """Where many rows tie, a segment may lean one way and still have the overall percentile."""
        means, level = self.means(sums), self.asked.level
        return np.asarray((means["over"] > 1 - level + 1e-9) | (means["under"] > level + 1e-9))
