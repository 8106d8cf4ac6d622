"""The charts of a check."""

from collections.abc import Iterator, Sequence

import altair as alt

from subdisc_sql.report import drawing
from subdisc_sql.report.check_tables import checked_records, group_records, is_numeric
from subdisc_sql.report.drawing import ACCENT, GREY, WARM, Figure, chart_of, label, layered, tooltip
from subdisc_sql.report.figures import whole
from subdisc_sql.report.tables import Record, rate_format

_FAILURE = "#b42318"
# So many names fit under a chart on a phone. Of more, some are left out.
_GROUPS_NAMED = 13


def check_figures(check: Record) -> Iterator[Figure]:
    counted = [each for each in checked_records(check) if each["rate"] is not None]
    shown = counted[: drawing.MOST_BARS]
    if shown:
        yield Figure("rules", "The first rules, now and when mined", _now_and_then(shown, check))
    grouped = group_records(check)
    for rule in shown if grouped else ():
        own = [each for each in grouped if each["rank"] == rule["rank"]]
        caption = f"Rule {drawing.rule_caption(rule, check['rules'])}"
        yield Figure(f"drift-{rule['rank']}", caption, _drift(own, check))


def _now_and_then(rules: Sequence[Record], check: Record) -> alt.LayerChart:
    rows = [
        {
            "label": drawing.rule_caption(each, check["rules"]),
            "value": each["rate"],
            "figure": rate_format(is_numeric(check))(each["rate"]),
            "interval": each["interval"],
            "mark": each["was"],
            "is_muted": not each["holds"],
        }
        for each in rules
    ]
    axis = drawing.rate_axis(is_numeric(check))
    return drawing.labelled_bars(rows, **axis | {"title": f"{axis['title']} (orange: when mined)"})


def _drift(groups: Sequence[Record], check: Record) -> alt.LayerChart:
    figure = rate_format(is_numeric(check))
    colours = {"holds": ACCENT, "weaker": ACCENT, "fails": _FAILURE}
    names = [label(each["group"]) for each in groups]
    data = chart_of(
        {key: each[key] for key in ("rate", "base", "verdict")}
        | dict(zip(("low", "high"), each["interval"] or (None, None), strict=True))
        | {"at": at, "group": names[at], "rows": whole(each["size"] or 0)}
        | {"figure": "" if each["rate"] is None else figure(each["rate"])}
        | {"colour": colours.get(each["verdict"], GREY)}
        for at, each in enumerate(groups)
    )
    across = alt.X(
        "group:O",
        title=None,
        sort=alt.EncodingSortField("at", op="min"),
        axis=alt.Axis(labelAngle=-45, labelOverlap=len(groups) > _GROUPS_NAMED, labelLimit=110),
    )
    up = drawing.rate_axis(is_numeric(check))
    up["scale"] = alt.Scale(zero=not is_numeric(check))
    colour = alt.Color("colour:N", scale=None)
    mined = chart_of([{"was": groups[0]["was"]}]).mark_rule(color=GREY, strokeDash=[4, 4])
    return layered(
        data.mark_tick(color=WARM, thickness=2, opacity=1).encode(across, alt.Y("base:Q", **up)),
        mined.encode(alt.Y("was:Q", **up)),
        data.mark_rule(strokeWidth=1.5).encode(across, alt.Y("low:Q", **up), colour, y2="high:Q"),
        data.mark_circle(size=80, opacity=1).encode(
            across,
            alt.Y("rate:Q", **up),
            colour,
            tooltip=tooltip("group", "rows", "figure", "verdict"),
        ),
        height=200,
    )
