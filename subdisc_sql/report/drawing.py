"""What all charts share.

Users' text reaches a chart only as a value in its data, or as its title. Vega-Lite pastes field
names and axis titles into expressions, so those are always our own words.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import altair as alt

from subdisc_sql.report.figures import percent
from subdisc_sql.report.tables import Record, has_classes
from subdisc_sql.rules.plain import plain

ACCENT, WARM, INK, GREY, PALE = "#1f63b8", "#c2570c", "#1c2430", "#66707e", "#e6e9ee"
PALETTE = [ACCENT, WARM, "#1a8a6a", "#8a4fbf", "#c23d6b", "#8a7a12", "#1596b3", GREY]
PALETTE += ["#6d3f1f", "#7fae1b", INK]
MOST_BARS = 12

_WIDTH = 560
_BAR_STEP = 44
_FONT = "system-ui, -apple-system, 'Segoe UI', Roboto, Helvetica, Arial, sans-serif"
_TEXT = {"labelColor": GREY, "titleColor": GREY, "labelFontSize": 12, "titleFontSize": 12}
_CONFIG: dict[str, Any] = {
    "font": _FONT,
    "view": {"stroke": None},
    "axis": {**_TEXT, "titleFontWeight": "normal", "titlePadding": 8, "tickCount": 5}
    | {"labelSeparation": 8, "gridColor": PALE, "domainColor": PALE, "tickColor": PALE},
    "legend": {**_TEXT, "orient": "top", "columns": 3, "titleFontWeight": "normal"},
    "range": {"category": PALETTE},
}


@dataclass(frozen=True)
class Figure:
    """A chart. `name` is safe as a file name, and `caption` may hold users' text."""

    name: str
    caption: str
    chart: alt.LayerChart

    @property
    def family(self) -> str:
        return self.name.partition("-")[0]

    def titled(self) -> alt.LayerChart:
        """The chart with its caption, to stand alone. A chart's title is never an expression."""
        title = alt.TitleParams(label(self.caption), anchor="start", color=INK, limit=_WIDTH)
        return self.chart.properties(title=title)


def layered(*layers: Any, height: int = 320) -> alt.LayerChart:
    return alt.LayerChart(
        layer=list(layers), width=_WIDTH, height=height, config=alt.Config(**_CONFIG)
    )


def chart_of(rows: Iterable[Record]) -> alt.Chart:
    return alt.Chart(alt.InlineData(values=plain(list(rows))))


def label(text: str) -> str:
    """Users' text as a value to draw or to group by.

    SVG cannot hold control characters, and Vega keeps groups in objects, where a key such as
    "constructor" is already taken.
    """
    return (text if text.isprintable() else repr(text)[1:-1]) + " "


def rule_caption(rule: Record, among: Iterable[Record]) -> str:
    outcome = f" → {rule['outcome']}" if has_classes(among) else ""
    return f"{rule['rank']}. {rule['text']}{outcome}"


def rate_axis(is_numeric: bool) -> dict[str, Any]:
    return {"title": "Mean"} if is_numeric else {"title": "Rate", "axis": alt.Axis(format="~%")}


def tooltip(*fields: str) -> list[alt.Tooltip]:
    return [alt.Tooltip(f"{field}:N") for field in fields]


def labelled_bars(rows: Sequence[Record], **axis: Any) -> alt.LayerChart:
    """Bars under their labels, which leaves long rules the whole width of a phone.

    A row has a `label`, a `value` and its `figure` as text. It may have an `interval`, a `mark`
    to compare with, and `is_muted`.
    """
    data = chart_of(
        {"at": at, "label": label(row["label"]), "value": row["value"], "figure": row["figure"]}
        | dict(zip(("low", "high"), row.get("interval") or (None, None), strict=True))
        | {"mark": row.get("mark"), "colour": "#c3ccd9" if row.get("is_muted") else "#6fa1e0"}
        for at, row in enumerate(rows)
    ).encode(y=alt.Y("at:O", axis=None), tooltip=tooltip("label", "figure"))
    words: dict[str, Any] = {"dy": -11, "fontSize": 12, "color": INK}
    layers = [
        data.mark_bar(size=12, yOffset=7, cornerRadius=2).encode(
            x=alt.X("value:Q", **axis), color=alt.Color("colour:N", scale=None)
        ),
        data.mark_text(align="left", limit=alt.ExprRef("width - 64"), **words).encode(
            x=alt.value(0), text="label:N"
        ),
        data.mark_text(align="right", fontWeight="bold", **words).encode(
            x=alt.value("width"), text="figure:N"
        ),
    ]
    if any(row.get("interval") for row in rows):
        whisker = data.mark_rule(color=INK, strokeWidth=1.5, yOffset=7)
        layers.append(whisker.encode(x=alt.X("low:Q", **axis), x2="high:Q"))
    if any(row.get("mark") is not None for row in rows):
        tick = data.mark_tick(color=WARM, thickness=2, size=17, yOffset=7, opacity=1)
        layers.append(tick.encode(x=alt.X("mark:Q", **axis)))
    chart = layered(*layers, height=_BAR_STEP * len(rows))
    chart.config = alt.Config(**_CONFIG, axisX={"grid": False})
    return chart


def roc_axes(across: str, up: str) -> dict[str, Any]:
    """For fields `x` and `y`, both shares."""
    scale, axis = alt.Scale(domain=[0, 1]), alt.Axis(format="%", values=[0, 0.25, 0.5, 0.75, 1])
    return {
        "x": alt.X("x:Q", title=across, scale=scale, axis=axis),
        "y": alt.Y("y:Q", title=up, scale=scale, axis=axis),
    }


def chance_line(axes: Record) -> Any:
    ends = chart_of([{"x": 0, "y": 0}, {"x": 1, "y": 1}])
    return ends.mark_line(color=GREY, strokeDash=[4, 4], strokeWidth=1).encode(**axes)


def term_chart(terms: Sequence[Record], histogram: Sequence[Record] = ()) -> alt.LayerChart:
    """A column's fuzzy terms over its histogram, whose tallest bar reaches the top."""
    corners = [term[key] for term in terms for key in ("left", "peak", "right")]
    known = [each for each in corners if each is not None]
    margin = (max(known) - min(known)) / 20 or 1
    start, end = min(known) - margin, max(known) + margin
    points = [
        {"term": label(term["label"]), "x": x, "y": y}
        for term in terms
        for x, y in (
            (start, 1) if term["left"] is None else (term["left"], 0),
            (term["peak"], 1),
            (end, 1) if term["right"] is None else (term["right"], 0),
        )
    ]
    scale = alt.Scale(domain=[start, end], nice=False, zero=False)
    axes = {
        "x": alt.X("x:Q", title=None, scale=scale),
        "y": alt.Y("y:Q", title="How far the word fits", axis=alt.Axis(format="%", grid=False)),
    }
    # Bars differ in width, so their area stands for the rows.
    densities = [bar["rows"] / (bar["high"] - bar["low"] or 1) for bar in histogram]
    total = sum(bar["rows"] for bar in histogram)
    bars = chart_of(
        {"x": bar["low"], "high": bar["high"], "y": density / max(densities), "floor": 0}
        | {"rows": f"{bar['rows']:,} ({percent(bar['rows'] / total)})"}
        for bar, density in zip(histogram, densities, strict=True)
    ).mark_rect(color="#d5dae2", stroke="white")
    lines = chart_of(points).mark_line(strokeWidth=2)
    return layered(
        *([bars.encode(**axes, x2="high:Q", y2="floor:Q", tooltip="rows:N")] if histogram else []),
        lines.encode(**axes, color=alt.Color("term:N", sort=None, title=None)),
        height=220,
    )
