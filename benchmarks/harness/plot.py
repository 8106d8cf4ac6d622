"""How time grows, with one panel for each axis."""

from collections.abc import Sequence
from pathlib import Path

import altair as alt

from .cases import Growth
from .report import Results, growth_points


def draw(growths: Sequence[Growth], results: Results, scale: float, path: Path) -> None:
    panels = [_panel(growth, growth_points(growth, results, scale)) for growth in growths]
    chart = alt.hconcat(*panels, title="The exact top 10: time of the whole process")
    path.parent.mkdir(parents=True, exist_ok=True)
    chart.save(path, scale_factor=1.5)


def _panel(growth: Growth, points: Sequence[tuple[int, float]]) -> alt.Chart:
    scale = "log" if growth.axis == "rows" else "linear"
    ticks = alt.Axis(values=[at for at, _ in points], format="~s")
    values = [{"at": at, "seconds": seconds} for at, seconds in points]
    return (
        alt.Chart(alt.Data(values=values), title=growth.work, width=190, height=170)
        .mark_line(point=True)
        .encode(
            alt.X("at:Q", title=growth.axis, axis=ticks).scale(type=scale, zero=False),
            alt.Y("seconds:Q").scale(type=scale),
        )
    )
