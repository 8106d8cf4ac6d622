"""`--over`: from a metric's series to the move that stands out, and the segments behind it."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from subdisc_sql.arrays import Flags, Floats
from subdisc_sql.counting.features.derived_columns import profile_with_derived
from subdisc_sql.counting.percentiles import RowSet
from subdisc_sql.errors import InputError, unknown
from subdisc_sql.methods.comparing import limits
from subdisc_sql.methods.comparing.explaining import Suspect, explain_move
from subdisc_sql.methods.comparing.lengths import weekday_columns
from subdisc_sql.methods.comparing.levels import count_levels
from subdisc_sql.methods.comparing.metric import Metric
from subdisc_sql.methods.comparing.periods import Period, Periods
from subdisc_sql.methods.comparing.series import SeriesSums
from subdisc_sql.methods.comparing.shifts import Shift, ShiftSearch, Windows
from subdisc_sql.methods.comparing.timeline import Timeline, timeline_of
from subdisc_sql.model.conditions import describe
from subdisc_sql.model.options import Comparing, Options
from subdisc_sql.model.units import NO_UNIT
from subdisc_sql.progress import progress_log
from subdisc_sql.queries.build import sql
from subdisc_sql.results.comparison import Comparison, History, Point, SeriesMove, Shape
from subdisc_sql.sources.derived import with_named
from subdisc_sql.sources.population import Population, one_spelling_each
from subdisc_sql.sources.relation import Relation
from subdisc_sql.sources.targets import labelled_rows
from subdisc_sql.targets.base import Source, defined
from subdisc_sql.targets.classes import ClassTarget


def explain_history(relation: Relation, options: Options, asked: Comparing) -> Comparison:
    """Find when the metric moved, and compare the periods after that with like ones before."""
    over = asked.over or ""
    if (named := with_named(relation, over)) is None:
        raise unknown("column", over, [each.name for each in relation.columns])
    population, metric = _all_rows(named, over, options)
    progress_log.info("Counting the series")
    timeline = timeline_of(population, named.column(over), asked.every)
    _check_length(timeline, timeline.is_complete)
    counted = population.restricted(timeline.test(range(len(timeline.starts))))
    counted, profile = profile_with_derived(one_spelling_each(counted), options)
    sums = SeriesSums.count(counted, metric, timeline, profile, asked.aggregated)
    search = _search(sums, metric, timeline, options.significance)
    if cut := search.cut_ends():
        is_complete = timeline.is_complete & ~np.isin(range(len(timeline.starts)), cut)
        timeline = replace(timeline, is_complete=is_complete, has_blind_ends=False)
        search = _search(sums, metric, timeline, options.significance)
    shifts = search.shifts()[: limits.MOST_MOVES]
    before, after = _compared(shifts[0].windows if shifts else search.latest(), metric)
    before, after = _with_rows(before, after, sums.n[0])
    earlier, later = (Period(x, named.source_sql(x)) for x in map(timeline.test, (before, after)))
    periods = Periods(named, earlier, later, (named.description,))
    if shifts:
        suspect = Suspect(sums.segments[shifts[0].segment], shifts[0].log_p)
        if shifts[0].is_step:
            # A few of each weekday would differ by the luck of those days alone.
            options = replace(options, ignore=(*options.ignore, *weekday_columns(named)))
        comparison = explain_move(periods, options, asked.aggregated, suspect)
    else:
        comparison = _unexplained(periods, over, options)

    progress_log.info("Counting each segment's series")
    sets = [
        (),
        *(x.conditions for x in comparison.segments),
        *(sums.segments[x.segment] for x in shifts),
    ]
    sets = [*dict.fromkeys(sets)]
    counted = counted.with_derived(comparison.derived)
    levels = count_levels(
        counted, metric, [*map(RowSet, sets)], timeline.number, len(timeline.starts)
    )
    series = {
        x: _points(timeline, *own) for x, *own in zip(sets, *(x.T for x in levels), strict=True)
    }
    moves = []
    for shift in shifts:
        conditions = sums.segments[shift.segment] if shift.is_hidden else ()
        segment = describe(conditions) if conditions else None
        moves.append(_move(shift, timeline, series[conditions], segment))
    labels = ([timeline.labels[at] for at in each] for each in (before, after))
    return replace(
        comparison,
        history=History(over, timeline.grain, series[()], tuple(moves), *map(tuple, labels)),
        segments=tuple(replace(x, series=series[x.conditions]) for x in comparison.segments),
        options={"before": earlier.name, "after": later.name},
        notes=(*comparison.notes, *timeline.notes),
    )


def _unexplained(periods: Periods, over: str, options: Options) -> Comparison:
    """The two periods' figures alone. The series has said all there is to say of chance."""
    bare = periods._replace(relation=replace(periods.relation, only=(over,)))
    found = explain_move(bare, replace(options, derive=False, unit=options.unit or NO_UNIT), False)
    return replace(found, move=replace(found.move, change_margin=None))


def _all_rows(relation: Relation, over: str, options: Options) -> tuple[Population, Metric]:
    """The rows that the metric counts, as a single class, and that metric."""
    metrics = []

    def read(source: Source) -> ClassTarget:
        source.operand(over, "--over")
        metrics.append(Metric.read(source))
        return ClassTarget(source.text, ("all",), (sql("TRUE"),))

    return labelled_rows(relation, options, read), metrics[0]


def _search(
    sums: SeriesSums, metric: Metric, timeline: Timeline, significance: float
) -> ShiftSearch:
    """A ratio needs rows. A sum without any is zero, unless that weekday or hour never has one."""
    usable = sums.b[0] != 0
    if not metric.is_ratio:
        phases = np.arange(len(usable)) % (timeline.known_cycle or 1)
        usable = np.bincount(phases, sums.n[0])[phases] > 0
    usable = usable & timeline.is_complete
    _check_length(timeline, usable)
    return ShiftSearch(sums, metric, timeline, usable, significance)


def _check_length(timeline: Timeline, usable: Flags) -> None:
    least = limits.FEWEST_DAYS if timeline.grain == "day" else limits.FEWEST_PERIODS
    has_enough = timeline.is_complete.sum() >= least
    phases = np.unique(np.flatnonzero(usable) % (timeline.known_cycle or 1))
    if not has_enough or usable.sum() - len(phases) < limits.FEWEST_PERIODS - 2:
        raise InputError(
            f"--over needs {least} whole {timeline.grain or 'period'}s with rows to know what is "
            f"usual, and {timeline.column.name!r} has {usable.sum()}. Compare two periods with "
            "--before and --after."
        )


def _compared(windows: Windows, metric: Metric) -> tuple[list[int], list[int]]:
    """A sum needs as many periods on each side, and a distinct count means one period's."""
    if any(metric.distinct):
        at = min(len(windows.after) - 1, limits.SAME_MOVE) if len(windows.like) == 1 else 0
        return [windows.like[0][at]], [windows.after[at]]
    return sorted(windows.pooled if metric.is_ratio else windows.like[0]), windows.after


def _with_rows(before: list[int], after: list[int], sizes: Floats) -> tuple[list[int], list[int]]:
    """An outage may leave no rows to compare. Both sides then take in a neighbouring period."""
    if sizes[before].any() and sizes[after].any():
        return before, after
    lag, filled = after[0] - before[0], set(np.flatnonzero(sizes).tolist())
    free = filled.difference(before, after)
    pairs = [(at - lag, at) for at in sorted(free) if at - lag in free]
    earlier, later = min(pairs, key=lambda x: abs(x[1] - after[0]), default=(min(free), max(free)))
    return sorted([*before, earlier]), sorted([*after, later])


def _points(timeline: Timeline, sizes: Floats, values: Floats) -> tuple[Point, ...]:
    figures = zip(
        timeline.labels, values, sizes.tolist(), timeline.is_complete.tolist(), strict=True
    )
    return tuple(Point(label, defined(x), round(size), whole) for label, x, size, whole in figures)


def _move(
    shift: Shift, timeline: Timeline, points: Sequence[Point], segment: str | None
) -> SeriesMove:
    def typical(periods: Sequence[int]) -> float | None:
        values = [value for at in periods if (value := points[at].value) is not None]
        return float(np.mean(values)) if values else None

    return SeriesMove(
        Shape.STEP if shift.is_step else Shape.SPIKE,
        first_period=timeline.labels[shift.first],
        last_period=None if shift.is_step else timeline.labels[shift.last],
        baseline=typical(shift.windows.pooled),
        value=typical(shift.windows.after),
        p_adjusted=math.exp(shift.log_p),
        segment=segment,
    )
