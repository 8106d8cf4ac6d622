"""Which moves stand out in a metric's series or its segments', and what to set each against."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from subdisc_sql.arrays import Flags, Floats
from subdisc_sql.inference.changes import Change, SeriesModel, clearest_cycle
from subdisc_sql.inference.tests import FEWEST_UNITS, t_log_p
from subdisc_sql.methods.comparing import limits
from subdisc_sql.methods.comparing.metric import Metric
from subdisc_sql.methods.comparing.series import SeriesSums
from subdisc_sql.methods.comparing.timeline import Timeline


class Windows(NamedTuple):
    """Some periods `after` a move, and several sets of like ones, the nearest first."""

    after: list[int]
    like: list[list[int]]

    @property
    def pooled(self) -> list[int]:
        return [at for each in self.like for at in each]


@dataclass(frozen=True)
class Shift:
    """A change in the series of one `segment`, from the period `first` to `last`.

    Its `weight` ranks it: all that it adds to the total, times how clearly it stands out.
    If the total did not move with it, it `is_hidden`.
    """

    segment: int
    first: int
    last: int
    is_step: bool
    log_p: float
    windows: Windows
    weight: float
    is_hidden: bool

    def coincides(self, other: "Shift") -> bool:
        ends = [(x.first,) if x.is_step else (x.first, x.last + 1) for x in (self, other)]
        is_near = min(abs(a - b) for a in ends[0] for b in ends[1]) <= limits.SAME_MOVE
        overlaps = self.first <= other.last and other.first <= self.last
        return is_near or (overlaps and not (self.is_step or other.is_step))


class _Factor(NamedTuple):
    """The metric, or one of its factors, with the sums that give it."""

    sums: SeriesSums
    metric: Metric

    def log_p_by_rows(self, segment: int, windows: Windows) -> float:
        """Test a move by its rows alone, so that one huge order or a few rare events make none."""
        sums, metric = self
        both = windows.after, windows.pooled
        (now, own), (was, usual) = (sums.level(metric, segment, each) for each in both)
        variance = max(own, usual * len(windows.pooled) / len(windows.after)) + usual
        rows = (min if metric.is_ratio else max)(sums.n[segment, each].sum() for each in both)
        if sums.is_aggregated or (rows >= FEWEST_UNITS and not variance):
            return -math.inf
        if rows < FEWEST_UNITS:
            return 0.0
        log_p = float(t_log_p(abs(now - was) / math.sqrt(variance), rows - 1)) + math.log(2)
        return 0.0 if math.isnan(log_p) else log_p


@dataclass(frozen=True)
class ShiftSearch:
    """Looks at the periods that are `usable`. Its p-values keep the `significance` together."""

    sums: SeriesSums
    metric: Metric
    timeline: Timeline
    usable: Flags
    significance: float

    @cached_property
    def model(self) -> SeriesModel:
        times, timeline = np.flatnonzero(self.usable), self.timeline
        cycle = timeline.known_cycle or clearest_cycle(times, self._total, timeline.possible_cycles)
        return SeriesModel(times, cycle)

    def cut_ends(self) -> list[int]:
        """The first or last period, if it alone has far too little, as one in part would."""
        if not self.timeline.has_blind_ends or self.metric.is_ratio:
            return []
        times, ends = self.model.times, (0, len(self.model.times) - 1)
        dips = (x for x in self._of_total if x.size < 0 and x.stop == x.start + 1)
        return [int(times[each.start]) for each in dips if each.start in ends]

    def shifts(self) -> list[Shift]:
        """The moves, the one that stands out most first. What moves together counts once."""
        found = [*self._confirmed(self._whole, 0, self._of_total, math.log(2))]
        series = [
            (factor, at, values)
            for factor in self._factors()
            for at, values in enumerate(self._on_scale(factor))
            if at or factor is not self._whole
        ]
        cost = math.log(2 * len(series) or 1)
        first = self.model.likeliest(np.array([x for *_, x in series])) if series else []
        passing = [at for at, each in enumerate(first) if each.log_p + cost <= self._log_level]
        for place in sorted(passing, key=lambda at: first[at].log_p)[: limits.MOST_SERIES_FITTED]:
            factor, at, values = series[place]
            found += self._confirmed(
                factor, at, self.model.changes(values, self._log_level - cost), cost
            )
        merged: list[Shift] = []
        for shift in sorted(found, key=lambda each: -each.weight):
            if not any(map(shift.coincides, merged)):
                together = [*filter(shift.coincides, found)]
                merged.append(replace(shift, is_hidden=all(each.segment for each in together)))
        return merged

    def latest(self) -> Windows:
        """The last whole cycle, to set against the one before where nothing moved."""
        times = self.model.times
        start = int(np.searchsorted(times, times[-1] - self.model.cycle, side="right"))
        after, like = self._windows(Change(start, len(times), False, 0, 0, 0, 0), [])
        return Windows(after, like[:1])

    @cached_property
    def _whole(self) -> _Factor:
        return _Factor(self.sums, self.metric)

    def _factors(self) -> list[_Factor]:
        """A sum of cases is their number times their mean. Each shows a move free of the other."""
        sums, metric = self.sums, self.metric
        if metric.is_ratio or metric.is_count or sums.is_aggregated:
            return [self._whole]
        rows = replace(sums, a=sums.n, aa=sums.n, ab=sums.n)
        return [
            _Factor(rows, replace(metric, is_count=True)),
            _Factor(sums, replace(metric, is_ratio=True)),
        ]

    def _on_scale(self, factor: _Factor) -> Floats:
        return factor.sums.on_scale(factor.metric, self.timeline.lengths, self.usable, self._lag)

    @cached_property
    def _total(self) -> Floats:
        return np.asarray(self._on_scale(self._whole)[0])

    @property
    def _lag(self) -> int:
        """So many usable periods lie between like ones."""
        return len(np.unique(np.flatnonzero(self.usable) % (self.timeline.known_cycle or 1)))

    @cached_property
    def _swing(self) -> float:
        """How far the total typically differs between like periods."""
        a, b = (each[0, self.usable] for each in (self.sums.a, self.sums.b))
        values = a / b if self.metric.is_ratio else a
        return float(np.median(np.abs(values[self._lag :] - values[: -self._lag])))

    @cached_property
    def _of_total(self) -> list[Change]:
        """The total has half of the level, and the segments share the other."""
        return self.model.changes(self._total, self._log_level - math.log(2))

    @property
    def _log_level(self) -> float:
        return math.log(max(self.significance, 1e-300))

    def _confirmed(
        self, factor: _Factor, segment: int, changes: Sequence[Change], cost: float
    ) -> Iterator[Shift]:
        """The changes that the rows bear out, and that move the metric itself the same way."""
        sums, metric, times = self.sums, self.metric, self.model.times
        for change in changes:
            windows = self._windows(change, [*changes, *self._of_total])
            now, was = (sums.level(metric, segment, x)[0] for x in (windows.after, windows.pooled))
            gap, is_total = (now - was) * np.sign(change.size), changes is self._of_total
            if not gap > limits.LEAST_HIDDEN_MOVE * abs(was) * (not is_total):
                continue
            log_p = max(change.log_p, factor.log_p_by_rows(segment, windows) + change.cost) + cost
            if round(log_p - self._log_level, 6) > 0:
                continue
            volumes = sums.b[[segment, 0]][:, windows.pooled].sum(axis=1)
            impact = gap * (volumes[0] / volumes[1] if metric.is_ratio else 1)
            # Rows that only passed from one segment to another moved nothing.
            totals = [sums.level(metric, 0, each)[0] for each in (windows.after, windows.pooled)]
            impact = min(abs(impact), abs(totals[0] - totals[1]) + self._swing)
            later = (x.start for x in changes if x.is_step and x.start > change.start)
            duration = min([change.stop, *later]) - change.start
            weight = impact * duration * change.statistic**2
            first, last = int(times[change.start]), int(times[change.stop - 1])
            yield Shift(
                *(segment, first, last, change.is_step, log_p, windows),
                weight=float(f"{weight:.6g}"),
                is_hidden=bool(segment),
            )

    def _windows(self, change: Change, changes: Sequence[Change]) -> Windows:
        """The periods of a change, and those whole cycles earlier that no other change disturbs.

        Failing those it takes later ones, then disturbed ones, and last its plain neighbours.
        """
        times, cycle = self.model.times, self.model.cycle
        first, others = int(times[change.start]), [x for x in changes if not _same(x, change)]
        steps = [int(times[each.start]) for each in others if each.is_step]
        low = max((each for each in steps if each < first), default=int(times[0]))
        high = min((each for each in steps if each > first), default=int(times[-1]) + 1)
        length = int(times[change.stop - 1]) + 1 - first
        if change.is_step:
            longest = limits.WINDOW_CYCLES * cycle if cycle <= 7 else min(cycle, 28)
            length = min(length, longest, high - first, max(first - low, 1))
            length -= length % cycle * (length > cycle)
        after = [at for at in range(first, first + length) if self.usable[at]]
        spikes = (times[x.start : x.stop].tolist() for x in others if not x.is_step)
        calm = {at for at in times.tolist() if low <= at < high}.difference(*spikes)
        usable, whole_cycles = set(times.tolist()), -(-length // cycle) * cycle
        for allowed, lag in ((calm, whole_cycles), (usable, whole_cycles), (usable, length)):
            lags = [-lag * each for each in range(1, 1 + (1 if change.is_step else 8))]
            for offsets in (lags, [-each for each in lags])[: 2 - change.is_step]:
                like = [[at + x for at in after] for x in offsets]
                if like := [each for each in like if allowed.issuperset(each)][
                    : limits.WINDOW_CYCLES
                ]:
                    return Windows(after, like)
            # Of a long window, the pairs of periods that are both calm will do.
            pairs = [at for at in after if {at, at - lag} <= allowed]
            if 2 * len(pairs) >= len(after):
                return Windows(pairs, [[at - lag for at in pairs]])
        return Windows(after, [sorted(usable.difference(after), key=lambda x: abs(x - first))[:1]])


def _same(one: Change, other: Change) -> bool:
    """Whether a change in the total may be the very one of a segment."""
    is_near = abs(one.start - other.start) <= limits.SAME_MOVE
    overlaps = one.start < other.stop and other.start < one.stop
    return is_near or (overlaps and not (one.is_step or other.is_step))
