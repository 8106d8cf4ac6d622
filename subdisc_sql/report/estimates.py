"""What the views of rules share: their text, and a target's figures as fields and bars.

All that differs between targets is in their `Wording`.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from subdisc_sql.columns import Kind, parse_value, value_text
from subdisc_sql.model.conditions import Conjunction, Equals, describe, joined
from subdisc_sql.model.estimates import Estimate
from subdisc_sql.report import charts
from subdisc_sql.report.formats import (
    BY_NAME,
    NumberFormat,
    percent,
    points,
    whole,
)
from subdisc_sql.report.tables import Field, Record, with_gauges
from subdisc_sql.results.rule_set import Rule
from subdisc_sql.targets.wording import Shown, Wording
from subdisc_sql.text import counted

_COMPARES = re.compile(r"[<>=]")


class Line(NamedTuple):
    """The `estimate` on some rows, beside its `base` over all rows."""

    estimate: Estimate
    base: float | None
    size: float | None = None
    units: int | None = None


class Bar(NamedTuple):
    """A line in a chart or a panel. `mark` is a figure to compare it with."""

    label: str
    line: Line
    mark: float | None
    is_muted: bool = False


@dataclass(frozen=True)
class ListedRule:
    """A rule in a list, under the `heading` of those that point to the same `outcome`."""

    rule: Rule
    base: float
    outcome: str
    heading: str

    @property
    def line(self) -> Line:
        return Line(self.rule.estimate, self.base, self.rule.size, self.rule.units)

    def without_each(self) -> list[Bar]:
        """The whole rule, and then the rule without each condition, if it has several."""
        rule, base = self.rule, self.base
        if len(rule.contributions) < 2:
            return []
        bars = [Bar("The whole rule", Line(Estimate(rule.estimate.value), base, rule.size), base)]
        for each in rule.contributions:
            line = Line(Estimate(each.rate_without), base, each.size_without)
            bars.append(Bar(f"Without {each.text}", line, base, is_muted=True))
        return bars


def clause_texts(conditions: Conjunction) -> list[str]:
    return [each.brief for each in joined(conditions)] or [describe(conditions)]


def text_parts(conditions: Conjunction) -> list[str]:
    """A rule's text in the pieces between which a line may break."""
    first, *others = clause_texts(conditions)
    return [first, *(f"AND {each}" for each in others)]


def rule_text(conditions: Conjunction) -> dict[str, Any]:
    """What the record of a rule in a `Table` holds of its text."""
    parts = {"conditions": clause_texts(conditions), "parts": text_parts(conditions)}
    return {"text": describe(conditions), **parts}


def stored_rule_text(text: str) -> dict[str, Any]:
    """`rule_text` for a rule of which only the text was kept. An audit's ends in its guess."""
    condition, arrow, guess = text.partition(" -> ")
    return {"text": text, "conditions": condition.split(" AND "), "guess": arrow.lstrip() + guess}


def surely_opposes(estimate: Estimate, usual: float) -> bool:
    """Whether all of an estimate's interval lies across zero from the usual figure."""
    return estimate.interval is not None and all(end * usual < 0 for end in estimate.interval)


def rows_of_units(rows: int, units: int | None, noun: str | None) -> str:
    """Such as "41,200 rows of 8,100 customer_id", or the rows alone where there is no unit."""
    return counted(rows, "row") + ("" if units is None else f" of {units:,} {noun}")


def units_field(noun: str | None) -> list[Field]:
    """The column of a rule's units, if there is a unit."""
    meaning = f"how many {noun} those rows belong to; the tests and ranges rest on this number"
    return [Field("units", "Units", whole, meaning)] if noun else []


def outcome_text(target: str, kind: Kind, label: str | None) -> str:
    """A class as a condition, or without one the target. A comparison speaks for itself."""
    if label is None:
        return target
    is_boolean = kind is Kind.BOOLEAN
    value = parse_value(label, kind) if is_boolean or kind.is_number else label
    if is_boolean and _COMPARES.search(target) and target.isprintable():
        return target if value else f"NOT ({target})"
    if is_boolean and " " in target and target.isprintable():
        return f"({target}) = {value_text(value)}"
    return Equals(target, kind, value).text


@dataclass(frozen=True)
class Estimates:
    """Shows lines as a target's wording has it: in tables, sentences and charts.

    An effect that surely has the other sign than the `usual` one is coloured apart.
    """

    wording: Wording
    usual: float = 0.0

    @property
    def is_effect(self) -> bool:
        return self.wording.reversal is not None

    def is_reversed(self, estimate: Estimate) -> bool:
        return self.is_effect and surely_opposes(estimate, self.usual)

    @property
    def figure(self) -> NumberFormat:
        return percent if self.wording.is_share else BY_NAME[self.wording.format]

    @property
    def noun(self) -> str:
        return self.wording.noun

    def record(self, line: Line) -> dict[str, Any]:
        """A line's cells, for a table that has the `fields`."""
        estimate, base = line.estimate, line.base
        further = {each.key: each.read(estimate, base) for each in self.wording.columns}
        own = {"estimate": estimate.value, "interval": estimate.interval, "base": base}
        own["is_reversed"] = self.is_reversed(estimate)
        return {"size": line.size, "units": line.units, **own, **further}

    def words(self, line: Line) -> dict[str, str]:
        """A line's figures as text, for the templates of the wording."""
        record, fields = self.record(line), [*self.fields(), Field("base", "", self.figure)]
        absent = {each.key: each.absent for each in self.wording.columns}
        texts = {
            x.key: x.text(record) or absent.get(x.key, "undefined") for x in fields if x.figure
        }
        return {**texts, "noun": self.noun}

    def text(self, value: float | None) -> str:
        return "undefined" if value is None else self.figure(value)

    def side_by_side(self, values: Sequence[float | None]) -> list[str]:
        """Figures to be read in one line: rounded further, unless two would then look alike."""
        full = [*map(self.text, values)]
        rough = self.figure.rough if self.figure.is_share else self.figure.rough.fitted(values)
        short = [self.text(each) if each is None else rough(each) for each in values]
        return short if len(set(short)) == len(set(full)) else full

    def format_of(self, column: Shown) -> NumberFormat:
        return self.figure if column.format == "estimate" else BY_NAME[column.format]

    def field(self, key: str, heading: str, meaning: str = "", plain: str | None = None) -> Field:
        """A column of estimates."""
        return Field(key, heading, self.figure, meaning, plain=plain, quantity="estimate")

    def fields(self) -> list[Field]:
        """The estimate, its gauge and its interval, then the target's further columns."""
        drawn = f"the bar ends at the rule's {self.noun}; the upright line is that of all rows"
        return [
            self.field("estimate", self.noun.capitalize(), self.wording.meaning),
            Field("gauge", "Against all rows", meaning=drawn, style="gauge"),
            self.field(
                "interval",
                "95% range",
                "the margin of sampling error (a 95% interval), drawn as the thin line",
                plain="Likely range",
            ),
            *(
                Field(x.key, x.heading, self.format_of(x), x.meaning, None, x.plain, x.quantity)
                for x in self.wording.columns
            ),
        ]

    def gauged(self, records: Sequence[Record]) -> list[Record]:
        return with_gauges(records, self.wording.is_share, self.wording.is_share or self.is_effect)

    def bars(
        self,
        bars: Sequence[Bar],
        marked: str,
        *,
        as_points: bool = False,
        reach: Sequence[float] = (),
    ) -> charts.Spec:
        """A chart of the bars that have an estimate. `marked` says what their marks stand for.

        The scale spans the figures in `reach`, if any, so that several charts can share it.
        """
        is_share, is_effect = self.wording.is_share, self.is_effect
        figure = self.figure.fitted(each.line.estimate.value for each in bars)
        rows = [
            {"label": label, "value": value, "figure": figure(value), "mark": mark}
            | {"interval": line.estimate.interval, "is_muted": is_muted}
            | {"start": 0 if is_share or is_effect else line.base}
            | ({"colour": charts.BAD} if self.is_reversed(line.estimate) else {})
            for label, line, mark, is_muted in bars
            if (value := line.estimate.value) is not None
        ]
        key = f"orange: {marked}" + "; red: the other way" * any("colour" in each for each in rows)
        title = f"{self.noun.capitalize()}{' in points' * (self.figure is points)} ({key})"
        scale: charts.Spec = {"zero": is_share or is_effect or as_points}
        reach = [*reach, 0] if is_effect and reach else reach
        if reach:
            scale |= {"domain": [0 if is_share else min(reach), max(reach)], "nice": True}
        axis = charts.axis_for(self.figure)
        return charts.labelled_bars(
            rows, title, as_points=as_points, with_zero=is_effect, scale=scale, **axis
        )
