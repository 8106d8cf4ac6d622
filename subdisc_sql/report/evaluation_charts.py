"""The charts of an evaluation."""

from collections.abc import Iterator, Sequence

import altair as alt

from subdisc_sql.report import drawing
from subdisc_sql.report.drawing import Figure, chart_of, layered
from subdisc_sql.report.evaluation_tables import by_dataset
from subdisc_sql.report.figures import tenths
from subdisc_sql.report.meanings import MEASURES
from subdisc_sql.report.tables import Record

_MOST_CURVE_CHARTS = 24


def evaluation_figures(evaluation: Record) -> Iterator[Figure]:
    datasets = by_dataset(evaluation)
    results = evaluation["summary"] if len(datasets) > 1 else evaluation["results"]
    for key in ("auc", "r2", "accuracy"):
        if measured := [each for each in results if each[key] is not None]:
            yield Figure(f"methods-{key}", MEASURES[key].heading, _methods(measured, key))
    curves = [
        (dataset, name, own) for dataset, own in datasets.items() for name in _curve_classes(own[0])
    ]
    for at, (dataset, name, own) in enumerate(curves[:_MOST_CURVE_CHARTS], 1):
        caption = f"{own[0]['target']} = {name}" + (f" in {dataset}" if len(datasets) > 1 else "")
        yield Figure(f"roc-{at}", caption, _curves(own, name))


def _methods(results: Sequence[Record], key: str) -> alt.LayerChart:
    measure = MEASURES[key]
    rows = [
        {
            "label": f"{each['method']} ({tenths(each['n_rules'])} rules)",
            "value": each[key],
            "figure": measure.text(each),
            "interval": (spread := each[f"{key}_std"]) and (each[key] - spread, each[key] + spread),
            "mark": {"auc": 0.5, "r2": 0, "accuracy": each["baseline"]}[key],
        }
        for each in sorted(results, key=lambda each: -each[key])
    ]
    axis = alt.Axis(format="%" if key == "accuracy" else "~f")
    return drawing.labelled_bars(
        rows, title=f"{measure.heading} (orange: without rules)", axis=axis
    )


def _curve_classes(result: Record) -> list[str]:
    """Two classes have mirrored curves, so the rarer one stands for both."""
    names = list(result["roc"])
    if len(result["classes"]) != 2:
        return names
    sizes = dict(zip(result["classes"], map(sum, result["confusion"]), strict=True))
    return sorted(names, key=lambda name: sizes[name])[:1]


def _curves(results: Sequence[Record], name: str) -> alt.LayerChart:
    axes = drawing.roc_axes("Other rows picked", "Rows of the class picked")
    points = chart_of(
        {"method": each["method"], "x": x, "y": y, "at": at}
        for each in results
        for at, (x, y) in enumerate(each["roc"].get(name, ()))
    )
    colour = alt.Color("method:N", sort=None, title=None)
    lines = points.mark_line(strokeWidth=2).encode(**axes, color=colour, order="at:Q")
    return layered(drawing.chance_line(axes), lines, height=360)
