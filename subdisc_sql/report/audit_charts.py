"""The charts of an audit."""

from collections.abc import Iterator, Sequence

import altair as alt

from subdisc_sql.report import drawing
from subdisc_sql.report.drawing import Figure, chart_of, layered, tooltip
from subdisc_sql.report.figures import percent
from subdisc_sql.report.tables import Record


def audit_figures(audit: Record) -> Iterator[Figure]:
    if audit["columns"]:
        yield Figure("columns", "The columns that give most away", _columns(audit["columns"]))
    for at, each in enumerate(audit["memberships"][: drawing.MOST_BARS], 1):
        chart = drawing.term_chart(each["terms"], each["histogram"])
        yield Figure(f"terms-{at}", each["column"], chart)
    for classes in dict.fromkeys(model["classes"] for model in audit["models"]):
        models = [model for model in audit["models"] if model["classes"] == classes]
        yield Figure(f"models-{classes}", f"With {classes} classes", _models(models))


def _columns(columns: Sequence[Record]) -> alt.LayerChart:
    rows = [
        {"label": each["column"], "value": each["importance"]}
        | {"figure": f"{each['importance']:.1%}"}
        for each in columns[: drawing.MOST_BARS]
    ]
    # The whole scale, so that harmless columns look harmless.
    scale = alt.Scale(domainMax=1)
    axis = alt.Axis(format="%")
    return drawing.labelled_bars(rows, title="Uncertainty removed", axis=axis, scale=scale)


def _models(models: Sequence[Record]) -> alt.LayerChart:
    data = chart_of(
        {"method": each["method"], "terms": each["terms"] or "none", "rules": each["nor"]}
        | {"conditions": each["trl"], "y": each["accuracy"], "accuracy": percent(each["accuracy"])}
        | {"low": each["interval"][0], "high": each["interval"][1]}
        for each in models
    ).encode(
        alt.X(
            "conditions:Q",
            title="Conditions to read (fewer is simpler)",
            scale=alt.Scale(domainMax=1.1 * max(each["trl"] for each in models) + 1),
            axis=alt.Axis(tickMinStep=1, format="d"),
        ),
        alt.Color("method:N", sort=None, title=None),
    )
    title, scale, axis = "Accuracy on unseen rows", alt.Scale(domain=[0, 1]), alt.Axis(format="%")
    up = alt.Y("y:Q", title=title, scale=scale, axis=axis)
    guessing = chart_of([{"y": models[0]["baseline"]}]).mark_rule(
        color=drawing.GREY, strokeDash=[4, 4]
    )
    return layered(
        guessing.encode(up),
        data.mark_rule(strokeWidth=1.5).encode(alt.Y("low:Q", title=title), y2="high:Q"),
        data.mark_circle(size=110, opacity=1).encode(
            up, tooltip=tooltip("method", "terms", "rules", "conditions", "accuracy")
        ),
        height=280,
    )
