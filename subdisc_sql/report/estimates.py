"""What the views of rules share: their text, and a target's figures as fields and bars.

All that differs between targets is in their `Wording`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from subdisc_sql.columns import Kind
from subdisc_sql.model.conditions import Equals, joined
from subdisc_sql.report import charts
from subdisc_sql.report.tables import (
    Field,
    Record,
    number,
    percent,
    points,
    signed,
    times,
    whole,
    with_gauges,
)
from subdisc_sql.report.view import View
from subdisc_sql.results.rule_set import Rule, Run, figure_names
from subdisc_sql.targets.base import Wording
from subdisc_sql.text import counted

_FORMATS = {each.__name__: each for each in (number, signed, whole, times, percent, points)}


class RunView(View):
    """The view of a result that has rules."""

    def __init__(self, run: Run) -> None:
        self.run, self.notes, self.is_empty = run, run.notes, not run.rule_set.rules
        self.csv_keys = figure_names(run.rule_set)
        self.skipped = run.skipped


def rule_text(rule: Rule) -> dict[str, Any]:
    """A rule's `text`, its `conditions`, and the `parts` between which a line may break."""
    first, *others = conditions = [each.brief for each in joined(rule.conditions)] or [rule.brief]
    parts = [first, *(f"AND {each}" for each in others)]
    return {"text": rule.brief, "conditions": conditions, "parts": parts}


def rows_of_units(rows: int, units: int | None, noun: str | None) -> str:
    """Such as "41,200 rows of 8,100 customer_id", or the rows alone where there is no unit."""
    return counted(rows, "row") + ("" if units is None else f" of {units:,} {noun}")


def units_field(noun: str | None) -> list[Field]:
    """The column of a rule's units, if there is a unit."""
    meaning = f"how many {noun} those rows belong to; the tests and ranges rest on this number"
    return [Field("units", "Units", whole, meaning)] if noun else []


def without_each(record: Record) -> list[dict[str, Any]]:
    """The figure of a whole rule, and then without each condition, if it has several."""
    if len(record["contributions"]) < 2:
        return []
    whole_rule = {"label": "The whole rule", "size": record["size"], "estimate": record["estimate"]}
    return [whole_rule | {"is_rule": True}] + [
        {"label": f"Without {each.text}", "size": each.size_without, "estimate": each.rate_without}
        for each in record["contributions"]
    ]


def outcome_text(target: str, label: str | None) -> str:
    """A class as a condition, or without one the target. A SQL condition stands in brackets."""
    if label is None:
        return target
    is_condition = label in ("true", "false") and " " in target
    return Equals(f"({target})" if is_condition else target, Kind.TEXT, label).text


@dataclass(frozen=True)
class Estimates:
    """Shows records that have an `estimate`, and its `base` over all rows."""

    wording: Wording

    @property
    def figure(self) -> Callable[[float], str]:
        return percent if self.wording.is_share else _FORMATS[self.wording.format]

    @property
    def noun(self) -> str:
        return self.wording.noun

    def record(self, figures: Record, base: float | None) -> dict[str, Any]:
        """A rule's figures by their JSON keys, with `estimate`, `base` and `difference` added.

        Survey-weighted figures replace the plain ones, as the base is weighted too.
        """
        record = {**figures, **prefixed(figures, "weighted_"), "size": figures.get("size")}
        estimate = record.get(self.wording.key)
        difference = None if estimate is None or base is None else estimate - base
        return record | {"estimate": estimate, "base": base, "difference": difference}

    def fields(self) -> list[Field]:
        """The estimate, its gauge and its interval, then the target's further columns."""
        formats = {"estimate": self.figure, **_FORMATS}
        drawn = f"the bar ends at the rule's {self.noun}; the upright line is that of all rows"
        return [
            Field("estimate", self.noun.capitalize(), self.figure, self.wording.meaning),
            Field("gauge", "Against all rows", meaning=drawn, style="gauge"),
            Field(
                "interval",
                "95% range",
                self._interval,
                "the margin of sampling error (a 95% interval), drawn as the thin line",
                plain="Likely range",
            ),
            *(
                Field(each.key, each.heading, formats[each.format], each.meaning, plain=each.plain)
                for each in self.wording.columns
            ),
        ]

    def gauged(self, records: Sequence[Record]) -> list[Record]:
        return with_gauges(records, self.wording.is_share)

    def bars(
        self, records: Sequence[Record], mark: str, marked: str, *, as_points: bool = False
    ) -> charts.Spec:
        """A bar for each record's `label`. The figure under the key `mark` is called `marked`."""
        is_share = self.wording.is_share
        rows = [
            {**each, "value": each["estimate"], "figure": self.figure(each["estimate"])}
            | {"mark": each[mark], "start": 0 if is_share else each["base"]}
            for each in records
            if each["estimate"] is not None
        ]
        title = f"{self.noun.capitalize()} (orange: {marked})"
        scale = {"zero": is_share or as_points}
        axis = charts.share_axis(is_share or self.figure is points)
        return charts.labelled_bars(rows, title, as_points=as_points, scale=scale, **axis)

    def _interval(self, bounds: Sequence[float]) -> str:
        if self.wording.is_share:
            return f"{percent(bounds[0]).removesuffix('%')}-{percent(bounds[1])}"
        low, high = map(self.figure, bounds)
        return f"{low.removesuffix(' pts')} to {high}"


def prefixed(figures: Record, prefix: str) -> dict[str, Any]:
    """The figures whose keys start with a prefix, without it."""
    return {k.removeprefix(prefix): value for k, value in figures.items() if k.startswith(prefix)}
