"""The groups of `check --by`, mostly periods: their order, their names and their chart."""

import math
import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from subdisc_sql.model.estimates import Estimate
from subdisc_sql.report import charts
from subdisc_sql.report.charts import ACCENT, BAD, GREY, WARM, amount, layer, name
from subdisc_sql.report.estimates import Estimates, Line
from subdisc_sql.report.formats import whole
from subdisc_sql.report.tables import Record
from subdisc_sql.results.check import CheckedRule
from subdisc_sql.results.segment import Verdict

# So many names fit under a chart on a phone. Of more, some are left out.
_GROUPS_NAMED = 13
_CYCLES = (
    "january february march april may june july august september october november december",
    "monday tuesday wednesday thursday friday saturday sunday",
)
_NAME_AND_YEAR = re.compile(r"(\d*)[ ./'-]*([a-z]{3,})[ ,./'-]*(\d*)")
_MONTH = re.compile(r"\d{4}-\d\d")
_NUMBER = re.compile(r"-?[\d.]+")


class InGroup(NamedTuple):
    """A rule on the rows of one group."""

    label: str
    rule: CheckedRule

    @property
    def fails(self) -> bool:
        return self.rule.verdict is Verdict.FAILS


def named_groups(by: str, labels: Collection[str | None]) -> dict[str | None, str]:
    """Each group's name, in order. A bare number says nothing, so it is "week 11"."""

    def named(label: str | None) -> str:
        if label is None:
            return "(missing)"
        return f"{by} {label}" if _NUMBER.fullmatch(label) else label

    return {each: named(each) for each in in_calendar_order(list(labels))}


def group_noun(labels: Collection[str | None]) -> str:
    return "month" if all(_MONTH.fullmatch(each) for each in labels if each) else "group"


def in_calendar_order(labels: list[str | None]) -> list[str | None]:
    """Sort the names of months, with or without a year, or of weekdays. Leave any others."""
    found = {each: _NAME_AND_YEAR.fullmatch(each.strip().lower()) for each in labels if each}
    for cycle in map(str.split, _CYCLES):
        places = {
            label: (int(match[3] or match[1] or 0), at)
            for label, match in found.items()
            for at, full in enumerate(cycle)
            if match and full.startswith(match[2])
        }
        if len(places) == len(found):
            return sorted(labels, key=lambda label: (not label, places.get(label or "", (0, 0))))
    return labels


def line_now(rule: CheckedRule) -> Line:
    if rule.now is None:
        return Line(Estimate(None), rule.base)
    return Line(rule.now.estimate, rule.base, rule.now.size, rule.now.units)


def drift_chart(rule: CheckedRule, groups: Sequence[InGroup], estimates: Estimates) -> charts.Spec:
    figure, is_share = estimates.figure, estimates.wording.is_share
    colours = {Verdict.HOLDS: ACCENT, Verdict.WEAKER: ACCENT, Verdict.FAILS: BAD}
    rows = []
    for at, (label, there) in enumerate(groups):
        estimate, base, size, _ = line_now(there)
        low, high = estimate.interval or (None, None)
        rows.append(
            {"estimate": estimate.value, "base": base, "low": low, "high": high}
            | {"at": at, "group": charts.label(label), "rows": whole(size or 0)}
            | {"figure": "" if estimate.value is None else figure(estimate.value)}
            | {"verdict": there.verdict.value, "colour": colours.get(there.verdict, GREY)}
        )
    # The latest period is the one that a reader looks for, so the names count back from it.
    last, step = len(rows) - 1, math.ceil(len(rows) / _GROUPS_NAMED)
    named = f"round((1 - datum.index) * {last}) % {step} ? '' : datum.label"
    axis = {"labelAngle": -45, "labelOverlap": False, "labelLimit": 110, "labelExpr": named}
    x = name("group", type="ordinal", title=None, sort={"field": "at", "op": "min"}, axis=axis)

    def up(field: str) -> charts.Spec:
        title, scale = estimates.noun.capitalize(), {"zero": is_share}
        return amount(field, title, scale=scale, **charts.axis_for(figure))

    def failing(then: object, otherwise: object) -> Record:
        return {
            "condition": {"test": "datum.verdict == 'fails'", "value": then},
            "value": otherwise,
        }

    own = {"x": x, "color": charts.OWN_COLOUR}
    dash = {"color": WARM, "thickness": 2, "opacity": 1, "size": min(16, 200 / len(rows))}
    return charts.chart(
        layer(rows, "rect", {"color": BAD}, x=x, opacity=failing(0.13, 0)),
        layer(rows, "tick", dash, x=x, y=up("base")),
        layer([{"was": rule.mined.estimate}], "rule", charts.DASHED, y=up("was")),
        layer(rows, "rule", {"strokeWidth": 1.5}, **own, y=up("low"), y2={"field": "high"}),
        layer(
            rows,
            "point",
            {"filled": True, "opacity": 1, "angle": 45},
            **own,
            y=up("estimate"),
            shape=failing("cross", "circle"),
            size=failing(150, 70),
            tooltip=charts.tooltip("group", "rows", "figure", "verdict"),
        ),
        height=200,
    )
