"""A metric's series and the moves in it: in sentences, as a sparkline and as charts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import groupby

import numpy as np

from subdisc_sql.report import charts
from subdisc_sql.report.formats import NumberFormat
from subdisc_sql.report.view import Figure, Section
from subdisc_sql.results.comparison import History, MovedSegment, Point, SeriesMove, Shape
from subdisc_sql.text import counted, joined_with_and

_BLOCKS = "▁▂▃▄▅▆▇█"
_LONGEST_SPARKLINE = 72
_MOST_RUNS_NAMED = 2


@dataclass(frozen=True)
class SeriesView:
    history: History
    metric: str
    figure: NumberFormat

    def sentences(self) -> list[str]:
        history, labels = self.history, self._labels
        if history.moves:
            return [self._told(history.moves[0]), *self._unfinished()]
        periods = counted(len(labels), history.every or "period")
        return [
            f"{self.metric} did not move beyond its usual variation, in the {periods} from "
            f"{self._stretch(labels[0], labels[-1])}.",
            *self._unfinished(),
        ]

    def other_moves(self) -> list[str]:
        """A line for each, in the order of time."""
        ordered = sorted(self.history.moves[1:], key=lambda x: self._labels.index(x.first_period))
        return [*map(self._told, ordered)]

    def periods(self) -> tuple[str, str]:
        """The periods that were compared, before and after."""
        return self._spans(self.history.periods_before), self._spans(self.history.periods_after)

    def legend(self) -> list[str]:
        return ["A move stands out from the series' rhythm, its trend and how far it wanders."]

    def sparkline(self) -> list[str]:
        """The series, a mark under the move, and the first and last period."""
        points, history = [x for x in self.history.series if x.is_complete], self.history
        each = -(-len(points) // _LONGEST_SPARKLINE)
        # Whole weeks, or their rhythm would come and go.
        each = -(-each // 7) * 7 if history.every == "day" and each > 1 else each
        parts = [points[at : at + each] for at in range(0, len(points), each)]
        known = ([x.value for x in part if x.value is not None] for part in parts)
        means = np.array([np.mean(values) if values else np.nan for values in known])
        heights = (means - np.nanmin(means)) / (np.nanmax(means) - np.nanmin(means) or 1)
        line = "".join(" " if np.isnan(x) else _BLOCKS[round(x * 7)] for x in heights.tolist())
        is_marked = (any(x.period == history.changed_at for x in part) for part in parts)
        marks = "".join("^" if mark else " " for mark in is_marked).rstrip()
        span = self._stretch(points[0].period, points[-1].period)
        grain = history.every or "period"
        return [line, *filter(None, [marks]), f"{span}, {counted(each, grain)} to a bar"]

    def sections(self) -> list[Section]:
        return [
            Section(
                "When it moved" if self.history.moves else "The series",
                "An orange line marks each move, and the one that is explained is solid. A period "
                "that the data cuts short is left out.",
                charts="series",
                bullets=self.other_moves(),
            ),
            Section("Each segment's own series", "The line marks the same move.", charts="own"),
        ]

    def figures(self, segments: Sequence[MovedSegment]) -> Iterator[Figure]:
        history = self.history
        title = f"{self.metric} by {history.every or history.over}"
        yield Figure("series", title, self._chart(history.series, history.moves))
        for each in segments:
            spec = self._chart(each.series, history.moves[:1])
            yield Figure(f"own-{each.rank}", f"{each.rank}. {each.brief}", spec)

    @property
    def _labels(self) -> list[str]:
        return [each.period for each in self.history.series]

    def _chart(self, points: Sequence[Point], moves: Sequence[SeriesMove]) -> charts.Spec:
        def place(period: str) -> str:
            """A time without a zone would be shifted into the reader's."""
            if not self.history.every:
                return charts.label(period)
            return f"{period}Z" if "T" in period else period

        x: charts.Spec = {"field": "x", "title": None, "type": "temporal", "scale": {"type": "utc"}}
        if not self.history.every:
            axis = {"labelOverlap": True, "labelAngle": 0}
            domain = [place(each.period) for each in points]
            x |= {"type": "ordinal", "scale": {"domain": domain}, "axis": axis}
        rows = [{"x": place(p.period), "y": p.value} for p in points if p.is_complete]
        y = charts.amount("y", "Metric", scale={"zero": False}, **charts.axis_for(self.figure))
        layers = [
            charts.layer(rows, "line", {"color": charts.ACCENT, "strokeWidth": 1.5}, x=x, y=y)
        ]
        for some, style in ((moves[:1], {"strokeWidth": 2}), (moves[1:], charts.DASHED)):
            if marks := [{"x": place(each.first_period)} for each in some]:
                layers.insert(0, charts.layer(marks, "rule", style | {"color": charts.WARM}, x=x))
        return charts.chart(*layers, height=220)

    def _told(self, move: SeriesMove) -> str:
        subject = f"Where {move.segment}, {self.metric}" if move.segment else self.metric
        is_up = (move.value or 0) > (move.baseline or 0)
        first, last = self._named(move.first_period), self._named(move.last_period or "")
        when = f"{'on' if self.history.every == 'day' else 'in'} {first}"
        if move.shape is Shape.STEP:
            event = f"stepped {'up' if is_up else 'down'} {when}"
        else:
            when = when if first == last else f"from {first} to {last}"
            event = f"{'spiked' if is_up else 'dipped'} {when}"
        figures = ""
        if move.value is not None and move.baseline is not None:
            grain = self.history.every or "period"
            value, baseline = map(self.figure, (move.value, move.baseline))
            figures = f": {value} in a typical {grain}, against {baseline}"
        return f"{subject} {event}{figures}.{' The total hides it.' * bool(move.segment)}"

    def _unfinished(self) -> Iterator[str]:
        if not (last := self.history.series[-1]).is_complete:
            so_far = "" if last.value is None else f" ({self.figure(last.value)} so far)"
            period = self._named(last.period)
            yield f"The data seems to end within {period}{so_far}, so that is left out."

    def _named(self, period: str) -> str:
        return {
            None: f"{self.history.over} {period}",
            "week": f"the week of {period}",
            "month": period[:7],
        }.get(self.history.every, period.replace("T", " "))

    def _stretch(self, first: str, last: str) -> str:
        """From the start of one period to the end of another."""
        if self.history.every == "week":
            return f"{first} to {date.fromisoformat(last) + timedelta(days=6)}"
        return f"{self._named(first)} to {self._named(last)}"

    def _spans(self, periods: Sequence[str]) -> str:
        places = enumerate(map(self._labels.index, periods))
        runs = [[at for _, at in run] for _, run in groupby(places, lambda x: x[1] - x[0])]
        if len(runs) > _MOST_RUNS_NAMED or len(runs) == 1 < len(periods):
            like = counted(len(periods), self.history.every or "period")
            return f"the {like} from {self._stretch(periods[0], periods[-1])}"
        ends = (dict.fromkeys(self._named(self._labels[run[at]]) for at in (0, -1)) for run in runs)
        return joined_with_and([" to ".join(each) for each in ends])
