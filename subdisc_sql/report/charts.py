"""Charts: their kinds, as Vega-Lite that stays legible on a phone, and each as an image.

Users' text reaches a chart only as a value in its data, or as its title. Vega-Lite pastes field
names and axis titles into expressions, so those are always our own words.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from subdisc_sql.errors import InputError, unknown
from subdisc_sql.report.formats import NumberFormat, percent
from subdisc_sql.report.line_breaks import LineBreaks
from subdisc_sql.report.tables import Record
from subdisc_sql.report.view import Figure, HasView, View, require_report_extra, view_of
from subdisc_sql.results.audit import HistogramBar, TermShape
from subdisc_sql.results.serialise import to_json
from subdisc_sql.sources.object_stores import destination, whole_file

if TYPE_CHECKING:
    import altair as alt

Spec = dict[str, Any]

ACCENT, WARM, INK, GREY, PALE = "#1f63b8", "#c2570c", "#1c2430", "#66707e", "#e6e9ee"
BAR, MUTED, BAD = "#6fa1e0", "#c3ccd9", "#b42318"
MOST_BARS = 12
DASHED = {"color": GREY, "strokeDash": [4, 4], "strokeWidth": 1}

_WIDTH = 560
_PNG_SCALE = 2
_TITLE_WIDTH = 80
PALETTE = [ACCENT, WARM, "#1a8a6a", "#8a4fbf", "#c23d6b", "#8a7a12", "#1596b3", GREY]
_TEXT = {"labelColor": GREY, "titleColor": GREY, "labelFontSize": 12, "titleFontSize": 12}
_CONFIG: Spec = {
    "font": "system-ui, -apple-system, 'Segoe UI', Roboto, Helvetica, Arial, sans-serif",
    "view": {"stroke": None},
    "text": {"fontSize": 12, "color": INK},
    "axis": {**_TEXT, "titleFontWeight": "normal", "titlePadding": 8, "tickCount": 5}
    | {"labelSeparation": 8, "gridColor": PALE, "domainColor": PALE, "tickColor": PALE},
    "legend": {**_TEXT, "orient": "top", "columns": 3, "titleFontWeight": "normal"},
    "range": {"category": [*PALETTE, "#6d3f1f", "#7fae1b", INK]},
}
# A label over a bar has lines that fit on a phone, beside its figure.
_LABEL_WIDTH = 36
_MOST_LINES = 6
_LINE, _BAR_ROOM = 15, 27  # pixels
# The numbers beside points keep clear of each other on plots as wide as any of these.
_PLOT_WIDTHS = (220, 260, 320, 400, 500, 700, 1050)
_POINTS_NUMBERED = 15
_OFFSETS = [
    (reach * 1.15 * across, reach * up)
    for reach in (13, 25)
    for across, up in ((0.8, 0.8), (1, 0), (0, -1), (-1, 0), (0, 1), (1, -1), (-1, -1), (-1, 1))
]


def chart(*layers: Spec, height: float = 320) -> Spec:
    return {"layer": list(layers), "width": _WIDTH, "height": height, "config": _CONFIG}


def layer(rows: Iterable[Record], mark: str, style: Record | None = None, **channels: Any) -> Spec:
    """One kind of mark for each row. A channel is a field's definition, as `amount` gives."""
    data = {"values": to_json(list(rows))}
    return {"data": data, "mark": {"type": mark, **(style or {})}, "encoding": channels}


def amount(field: str, title: str | None = None, **more: Any) -> Spec:
    return {"field": field, "type": "quantitative", "title": title, **more}


def name(field: str, **more: Any) -> Spec:
    return {"field": field, "type": "nominal", **more}


def tooltip(*fields: str) -> list[Spec]:
    return [name(field) for field in fields]


def axis_for(figure: NumberFormat) -> Spec:
    """An axis in the unit that the figures beside it have."""
    if figure.scale == 1:
        return {}
    digits = f"format({figure.scale} * datum.value, '~f')"
    return {"axis": {"labelExpr": f"{digits} + '%'" if figure.is_share else digits}}


OWN_COLOUR = name("colour", scale=None)


def label(text: str) -> str:
    """Users' text as a value to draw or to group by.

    SVG cannot hold control characters, and Vega keeps groups in objects, where a key such as
    "constructor" is already taken.
    """
    return (text if text.isprintable() else repr(text)[1:-1]) + " "


def labelled_bars(
    rows: Sequence[Record],
    title: str,
    *,
    as_points: bool = False,
    with_zero: bool = False,
    **scale: Any,
) -> Spec:
    """Bars under their labels, which leaves long rules the whole width of a phone.

    A row has a `label`, a `value` and its `figure` as text. It may have an `interval`, a `mark`
    to compare with, a `start` other than zero, a `colour`, and `is_muted`.
    `as_points` draws a forest plot, and `with_zero` a line at zero.
    """
    bars, lines, top, usual = [], [], 0, ACCENT if as_points else BAR
    for row in rows:
        wrapped = _wrapped(label(row["label"]))
        lines += [{"line": line, "y": top + _LINE * at + 7} for at, line in enumerate(wrapped)]
        top += _LINE * len(wrapped) + _BAR_ROOM
        low, high = row.get("interval") or (None, None)
        bars.append(
            {key: row.get(key) for key in ("value", "figure", "mark")}
            | {"label": label(row["label"]), "start": row.get("start", 0), "low": low, "high": high}
            | {"colour": MUTED if row.get("is_muted") else row.get("colour", usual)}
            | {"y": top - 17, "above": top - 35}
        )
    y, hover = amount("y", scale=None, axis=None), tooltip("label", "figure")
    across = {"title": title, **scale, "axis": {"grid": False, **scale.get("axis", {})}}

    def span(rows: Iterable[Record], start: str, end: str, style: Spec, **more: Any) -> Spec:
        return layer(rows, "rule", style, x=amount(start, **across), x2={"field": end}, y=y, **more)

    square = {"filled": True, "shape": "square", "size": 110, "opacity": 1}
    layers = [
        layer(
            bars, "point", square, x=amount("value", **across), y=y, color=OWN_COLOUR, tooltip=hover
        )
        if as_points
        else span(bars, "start", "value", {"strokeWidth": 12}, color=OWN_COLOUR, tooltip=hover),
        layer(lines, "text", {"align": "left"}, x={"value": 0}, y=y, text=name("line")),
        layer(
            bars,
            "text",
            {"align": "right", "fontWeight": "bold"},
            x={"value": "width"},
            y={**y, "field": "above"},
            text=name("figure"),
        ),
    ]
    if with_zero:
        layers.insert(0, layer([{"zero": 0}], "rule", {"color": GREY}, x=amount("zero", **across)))
    if ranged := [each for each in bars if each["low"] is not None]:
        layers.append(span(ranged, "low", "high", {"color": INK, "strokeWidth": 1.5}))
    if marked := [each for each in bars if each["mark"] is not None]:
        tick = {"color": WARM, "thickness": 2, "size": 17, "opacity": 1, "orient": "vertical"}
        layers.append(layer(marked, "tick", tick, x=amount("mark", **across), y=y))
    return chart(*layers, height=top)


def _wrapped(text: str) -> list[str]:
    """Lines that break before an AND where they can."""
    pieces: list[str] = []
    for part in re.split(r" (?=AND |→ )", text.strip()):
        if pieces and len(pieces[-1]) + len(part) < _LABEL_WIDTH:
            pieces[-1] += f" {part}"
        else:
            pieces += LineBreaks().wrapped(part, _LABEL_WIDTH)
    return pieces if len(pieces) <= _MOST_LINES else [*pieces[: _MOST_LINES - 1], "…"]


def roc_axes(across: str, up: str, ends: Sequence[float] = (1, 1)) -> Spec:
    """The axes of ROC space, for the shares `x` and `y`, from zero to their `ends`."""
    return {
        key: amount(key, title, scale={"domain": [0, end], "nice": False}, **axis_for(percent))
        for key, title, end in zip("xy", (across, up), ends, strict=True)
    }


def chance_line(axes: Record) -> Spec:
    return layer([{"x": 0, "y": 0}, {"x": 1, "y": 1}], "line", {**DASHED, "clip": True}, **axes)


def numbered_points(points: Sequence[Record], axes: Record, height: float) -> list[Spec]:
    """Points with an `x`, `y`, `colour`, `rank`, `rule` and `rows`, on axes with fixed domains."""
    dot = {"size": 80, "opacity": 0.85, "stroke": "white", "strokeWidth": 1}
    beside = {"dx": {"expr": "datum.dx"}, "dy": {"expr": "datum.dy"}, "fontWeight": "bold"}
    hover = tooltip("rank", "rule", "rows")
    numbers = _numbers(points[:_POINTS_NUMBERED], axes, height)
    return [
        layer(points, "circle", dot, **axes, color=OWN_COLOUR, tooltip=hover),
        layer(numbers, "text", beside, **axes, text=name("number")),
    ]


def _numbers(points: Sequence[Record], axes: Record, height: float) -> Iterator[Record]:
    """Each point's number, at the nearest place where it covers no point and no other number.

    A point in too dense a crowd goes without, and keeps its tooltip.
    """

    def part(point: Record, key: str) -> float:
        low, high = axes[key]["scale"]["domain"]
        return float((point[key] - low) / (high - low or 1))

    # A box is its anchor as a part of the width, then in pixels its shift, middle and half-size.
    boxes = [(part(each, "x"), 0.0, (1 - part(each, "y")) * height, 4.0, 4.0) for each in points]
    for point, (x, _, y, _, _) in zip(points, list(boxes), strict=True):
        half = 4.5 * len(str(point["rank"])) + 1
        for dx, dy in _OFFSETS:
            is_inside = x * _PLOT_WIDTHS[0] + dx > half and y + dy < height - 7
            if is_inside and all(
                abs((x - at) * width + dx - shift) >= half + across or abs(y + dy - mid) >= 7.5 + up
                for (at, shift, mid, across, up), width in product(boxes, _PLOT_WIDTHS)
            ):
                boxes.append((x, dx, y + dy, half, 7.5))
                yield {
                    "x": point["x"],
                    "y": point["y"],
                    "dx": dx,
                    "dy": dy,
                    "number": point["rank"],
                }
                break


def term_chart(terms: Sequence[TermShape], histogram: Sequence[HistogramBar] = ()) -> Spec:
    """A column's fuzzy terms over its histogram, whose tallest bar reaches the top."""
    corners = [each for term in terms for each in (term.left, term.peak, term.right)]
    known = [each for each in corners if each is not None]
    margin = (max(known) - min(known)) / 20 or 1
    start, end = min(known) - margin, max(known) + margin
    points = [
        {"term": label(term.label), "x": x, "y": y}
        for term in terms
        for x, y in (
            (start, 1) if term.left is None else (term.left, 0),
            (term.peak, 1),
            (end, 1) if term.right is None else (term.right, 0),
        )
    ]
    axes = {
        "x": amount("x", "Value", scale={"domain": [start, end], "nice": False, "zero": False}),
        "y": amount("y", "How far the word fits", axis={"format": "%", "grid": False}),
    }
    # Bars differ in width, so their area stands for the rows.
    densities = [bar.rows / (bar.high - bar.low or 1) for bar in histogram]
    total = sum(bar.rows for bar in histogram)
    bars = [
        {"x": bar.low, "high": bar.high, "y": density / max(densities), "floor": 0}
        | {"rows": f"{bar.rows:,} ({percent(bar.rows / total)})"}
        for bar, density in zip(histogram, densities, strict=True)
    ]
    ends = {"x2": {"field": "high"}, "y2": {"field": "floor"}, "tooltip": tooltip("rows")}
    behind = layer(bars, "rect", {"color": "#d5dae2", "stroke": "white"}, **axes, **ends)
    colour = name("term", sort=None, title=None)
    lines = layer(points, "line", {"strokeWidth": 2}, **axes, color=colour)
    return chart(*([behind] if bars else []), lines, height=220)


def plot(result: HasView | View, name: str | None = None) -> "alt.LayerChart":
    """The result's main chart, or the one of that name."""
    require_report_extra("A chart")
    names = []
    for figure in view_of(result).figures():
        if name in (None, figure.name):
            return _titled(figure)
        names.append(figure.name)
    if name is None or not names:
        raise InputError("There is nothing to plot: the result has no rules or figures.")
    raise unknown("chart", name, names)


def save_charts(result: HasView | View, folder: str | PathLike[str]) -> list[str]:
    """Write every chart into the folder as NAME.png and NAME.svg, and return the names."""
    require_report_extra("A chart")
    figures, place = list(view_of(result).figures()), destination(folder)
    try:
        if isinstance(place, Path):
            place.mkdir(parents=True, exist_ok=True)
        for figure in figures:
            chart = _titled(figure)
            for suffix, scale in (("png", _PNG_SCALE), ("svg", 1)):
                file = destination(f"{str(place).rstrip('/')}/{figure.name}.{suffix}")
                with whole_file(file) as draft:
                    chart.save(draft, scale_factor=scale)
    except OSError as error:
        raise InputError(f"Cannot write charts to {place}: {error.strerror}.") from error
    return [figure.name for figure in figures]


def title_of(figure: Figure) -> Spec:
    """A chart's title, which is never an expression."""
    lines = LineBreaks().wrapped(label(figure.title), _TITLE_WIDTH)
    return {"text": lines, "anchor": "start", "color": INK}


def _titled(figure: Figure) -> "alt.LayerChart":
    """The chart with its title, to stand alone."""
    import altair as alt

    return alt.LayerChart.from_dict({**figure.spec, "title": title_of(figure)}, validate=False)
