"""A result's charts, for notebooks and image files."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from subdisc_sql.errors import InputError, unknown
from subdisc_sql.report.extra import require_report_extra
from subdisc_sql.report.subjects import Reportable, subject_of

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    import altair as alt

    from subdisc_sql.report.drawing import Figure

_PNG_SCALE = 2


def figures_of(result: Reportable) -> "Iterator[Figure]":
    """Every chart, the main one first. Each is built only when it is reached."""
    require_report_extra("A chart")
    from subdisc_sql.report.audit_charts import audit_figures
    from subdisc_sql.report.check_charts import check_figures
    from subdisc_sql.report.evaluation_charts import evaluation_figures
    from subdisc_sql.report.mining_charts import mining_figures

    drawers: dict[str, Callable[[Any], Iterator[Figure]]] = {
        "mine": mining_figures,
        "evaluate": evaluation_figures,
        "check": check_figures,
        "audit": audit_figures,
    }
    kind, subject = subject_of(result)
    return drawers[kind](subject)


def plot(result: Reportable, name: str | None = None) -> "alt.LayerChart":
    """The result's main chart, or the one of that name."""
    names = []
    for figure in figures_of(result):
        if name in (None, figure.name):
            return figure.titled()
        names.append(figure.name)
    if name is None or not names:
        raise InputError("There is nothing to plot: the result has no rules or figures.")
    raise unknown("chart", name, names)


def save_charts(result: Reportable, folder: str | PathLike[str]) -> list[str]:
    """Write every chart into the folder as NAME.png and NAME.svg, and return the names."""
    figures, place = list(figures_of(result)), Path(folder).expanduser()
    try:
        place.mkdir(parents=True, exist_ok=True)
        for figure in figures:
            chart = figure.titled()
            chart.save(place / f"{figure.name}.png", scale_factor=_PNG_SCALE)
            chart.save(place / f"{figure.name}.svg")
    except OSError as error:
        raise InputError(f"Cannot write charts to {place}: {error.strerror}.") from error
    return [figure.name for figure in figures]
