"""From the rows of two periods to a comparison: find the segments, then share out the change."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from subdisc_sql.arrays import Floats
from subdisc_sql.columns import needed
from subdisc_sql.counting.features.derived_columns import profile_with_derived
from subdisc_sql.counting.features.related_columns import with_related_features
from subdisc_sql.counting.percentiles import RowSet
from subdisc_sql.counting.residuals.grid import Grid
from subdisc_sql.errors import InputError
from subdisc_sql.inference.units import recording_unit, with_unit
from subdisc_sql.methods.comparing import limits
from subdisc_sql.methods.comparing.axes import (
    describing_cells,
    restating_dates,
    with_recurring_parts,
)
from subdisc_sql.methods.comparing.cells import Cells
from subdisc_sql.methods.comparing.decomposition import DENOMINATOR, ROWS, Decomposition
from subdisc_sql.methods.comparing.lengths import Calendar, calendar_of
from subdisc_sql.methods.comparing.levels import count_levels
from subdisc_sql.methods.comparing.margin import change_margin
from subdisc_sql.methods.comparing.metric import Metric, period_rows
from subdisc_sql.methods.comparing.periods import Periods
from subdisc_sql.methods.comparing.segments import TestedBox, find_segments
from subdisc_sql.model.conditions import Conjunction, columns_read, predicate, simplified
from subdisc_sql.model.messages import Message
from subdisc_sql.model.options import Options
from subdisc_sql.model.units import NO_UNIT
from subdisc_sql.progress import Deadline, progress_log
from subdisc_sql.queries.build import Sql, all_of, sql
from subdisc_sql.results.comparison import (
    PERIODS,
    Comparison,
    Lengths,
    Move,
    MovedSegment,
    Noise,
    Pattern,
    Reason,
    Sharing,
)
from subdisc_sql.sources.population import Population, one_spelling_each
from subdisc_sql.targets.base import defined

# A sum this small beside another is what rounding leaves of zero.
_ZERO = 1e-12
_LARGEST = 1e60
_CUT_SHORT = Message("The time limit cut the search short: these are the best segments so far.")


class Suspect(NamedTuple):
    """The rows whose series moved, which may be all, with the log of the adjusted p-value."""

    conditions: Conjunction
    log_p: float


def explain_move(
    periods: Periods, options: Options, aggregated: bool | None, suspect: Suspect | None = None
) -> Comparison:
    """Compare two periods. A `suspect` that a series found is listed if no other segment is."""
    population, metric = period_rows(periods, options)
    deadline = Deadline(options.time_limit)
    for period, rows in zip(PERIODS, population.totals.rows, strict=True):
        if not rows:
            raise InputError(f"{metric.name!r} has no value {period}: it is missing in every row.")
    unit = options.unit or (NO_UNIT if aggregated else metric.unit)
    counted = with_unit(
        population,
        replace(options, unit=unit),
        metric.deviation(population),
        seeks_blocks=not suspect,
    )
    if counted.relation.related:
        counted = with_related_features(counted, options, metric.responses(counted))
    progress_log.info("Profiling %d columns", len(counted.features))
    counted = with_recurring_parts(one_spelling_each(counted), periods.defining, options)
    counted, profile = profile_with_derived(counted, options)
    relation, calendar = counted.relation, Calendar()
    if not metric.is_ratio or any(metric.distinct):
        calendar = calendar_of(counted, periods.defining, restating_dates(profile))
    cells, skipped, notes = describing_cells(counted, metric, profile, options.keep, aggregated)
    _check_sums(metric, cells.totals)
    found = find_segments(cells, metric, options, deadline) if cells.grid.axes else []
    if not metric.is_ratio:
        found = [each for each in found if not _is_calendar(each, cells.grid, calendar)]
    if suspect and not found and (box := cells.grid.box_near(suspect.conditions)):
        found = [TestedBox(box, not metric.is_ratio, suspect.log_p, 0.0)]
    listed, shared = _listed(cells, found, metric, options.top)
    boxes = [each.box for each in listed]
    units = cells.count_units(boxes).tolist() if counted.unit and boxes else [None] * len(boxes)
    segments = []
    for at, tested in enumerate(listed):
        conditions = simplified(cells.grid.conditions(tested.box))
        test = relation.source_sql(predicate(conditions, nan_columns=profile.nan_columns))
        segments.append(_segment(shared, at, tested, conditions, test, units[at]))
    noise = Noise.UNITS if counted.unit else Noise.CELLS if cells.is_paired else Noise.ROWS
    # A sum's noise hangs on whether its number of rows is itself chance, which no table says.
    has_margin = metric.is_ratio and noise is not Noise.CELLS
    margin = change_margin(counted, metric, cells) if has_margin else None
    move = _move(shared, metric, periods.sources, margin, noise, calendar.lengths)
    if not metric.adds_up:
        move, segments = _recounted(counted, metric, move, segments)
    tested_columns = columns_read(each for segment in segments for each in segment.conditions)
    wanted = [*tested_columns, *(each.name for each in population.relation.derived)]
    comparison = Comparison(
        move=move,
        segments=tuple(segments),
        derived=needed(relation.derived, wanted),
        kind="compare",
        method="compare",
        source=relation.description,
        population=population.relation.source_sql(_counted_rows(population, periods)),
        options={},
        read_options=relation.read_options,
        source_version=relation.version,
        exact=False,
        timed_out=deadline.was_hit,
        skipped=(*counted.skipped, *skipped),
        rows_without_target=population.rows_without_target,
        notes=(*relation.notes, *counted.notes, *notes, *[_CUT_SHORT] * deadline.was_hit),
    )
    return recording_unit(comparison, counted)


def _counted_rows(population: Population, periods: Periods) -> Sql:
    """The condition names the periods even if they hold every row, as the table may grow."""
    either = sql(":x OR :y", x=population.class_tests[0], y=population.class_tests[1])
    is_implied = len(periods.sources) > 1 or either in population.condition.walk()
    return population.condition if is_implied else all_of([population.condition, either])


def _is_calendar(found: TestedBox, grid: Grid, calendar: Calendar) -> bool:
    """Whether a segment's rows may have moved only for a period having more of its days."""
    columns = (grid.axes[span.axis].bins.column for span in found.box)
    return found.is_volume and any(map(calendar.explains, columns))


def _recounted(
    population: Population, metric: Metric, move: Move, segments: Sequence[MovedSegment]
) -> tuple[Move, list[MovedSegment]]:
    """Give a metric that no sums make its own figures, in place of those of the sums.

    A percentile's change is shared out as that of the share of rows above the overall one is.
    """
    rules = [each.conditions for each in segments]
    sets = [RowSet(()), RowSet((), rules), *map(RowSet, rules)]
    period = sql("CASE WHEN :is_before THEN 0 ELSE 1 END", is_before=population.class_tests[0])
    (before, after), rest, *own = count_levels(population, metric, sets, period, 2).values.T
    change = float(after - before)
    factor = max(change / (move.change or math.inf), 0.0) if metric.percentile else 1.0

    def scaled(part: Move | MovedSegment, *names: str) -> dict[str, Any]:
        figures = {name: getattr(part, name) for name in ("rate_effect", "mix_effect", *names)}
        return {name: each and each * factor for name, each in figures.items()}

    segments = [
        replace(x, before=defined(was), after=defined(now), **scaled(x, "contribution", "quality"))
        for x, (was, now) in zip(segments, own, strict=True)
    ]
    move = replace(
        move,
        **scaled(move, "change_margin"),
        before=float(before),
        after=float(after),
        change=change,
        unexplained=change - math.fsum(each.contribution for each in segments),
        rest_before=defined(rest[0]),
        rest_after=defined(rest[1]),
        sharing=Sharing.PERCENTILE if metric.percentile else Sharing.DISTINCT,
    )
    return move, segments


def _check_sums(metric: Metric, totals: Floats) -> None:
    if ((totals != 0) & ~((abs(totals) > 1 / _LARGEST) & (abs(totals) < _LARGEST))).any():
        raise InputError(
            f"The sums of {metric.name!r} are too large or too small to square. "
            "Rescale the metric, as in sum(x / 1e100)."
        )
    bottoms = np.abs(totals[DENOMINATOR])
    for period, bottom in zip(PERIODS, bottoms, strict=True):
        if bottom <= _ZERO * bottoms.max():
            raise InputError(
                f"The denominator of {metric.name!r} adds up to zero {period}, so it has no ratio "
                "to compare. Compare its sums one at a time."
            )


def _listed(
    cells: Cells, found: Sequence[TestedBox], metric: Metric, top: int
) -> tuple[list[TestedBox], Decomposition]:
    """The segments that are worth listing, in rank order, and the change shared among them."""
    is_mix = np.array([each.is_volume and metric.is_ratio for each in found], dtype=bool)
    shared = Decomposition(*cells.by_pattern([x.box for x in found]), metric.is_ratio, is_mix)
    # The cells may be a sample, whose sums do not cancel as those of all rows do.
    _check_sums(metric, shared.total)
    strongest = sorted(range(len(found)), key=lambda at: round(found[at].log_p, 6))
    listed = shared.worth_listing(strongest, top)
    return [found[at] for at in listed], shared.of(listed)


def _segment(
    shared: Decomposition,
    at: int,
    tested: TestedBox,
    conditions: Conjunction,
    test: str,
    units: int | None,
) -> MovedSegment:
    sums, contribution = shared.own[at], float(shared.contributions[at])
    (before, after), (rows_before, rows_after) = shared.metric(sums), _rows(sums)
    share_before, share_after = shared.shares(sums).tolist()
    rate, mix = shared.effects[:, at].tolist()
    reason = Reason.VOLUME if tested.is_volume else Reason.RATE
    if shared.is_ratio:
        reason = Reason.MIX if abs(mix) > abs(rate) and tested.is_volume else Reason.RATE
    if not (rows_before and rows_after):
        reason = Reason.VANISHED if rows_before else Reason.APPEARED
    return MovedSegment(
        rank=at + 1,
        conditions=conditions,
        predicate=test,
        size=rows_before + rows_after,
        units=units,
        coverage=(rows_before + rows_after) / float(shared.total[ROWS].sum()),
        quality=float(shared.importance[at]),
        p_value=math.exp(tested.log_p),
        p_adjusted=math.exp(min(tested.log_p + tested.correction, 0)),
        before=defined(before),
        rows_before=rows_before,
        after=defined(after),
        rows_after=rows_after,
        contribution=contribution,
        rate_effect=rate if shared.is_ratio else None,
        mix_effect=mix if shared.is_ratio else None,
        share_before=share_before,
        share_after=share_after,
        reason=reason,
        against=contribution * shared.change < 0,
    )


def _move(
    shared: Decomposition,
    metric: Metric,
    sources: tuple[str, ...],
    margin: float | None,
    noise: Noise,
    lengths: Lengths | None,
) -> Move:
    before, after = shared.metric(shared.total).tolist()
    rest_before, rest_after = map(defined, shared.metric(shared.rest))
    rows, rest_rows = _rows(shared.total), _rows(shared.rest)
    return Move(
        metric=metric.name,
        sources=sources,
        before=before,
        rows_before=rows[0],
        after=after,
        rows_after=rows[1],
        change=shared.change,
        change_margin=margin,
        unexplained=shared.change - math.fsum(shared.contributions.tolist()),
        rate_effect=float(shared.rate_effects.sum()) if metric.is_ratio else None,
        mix_effect=float(shared.mix_effects.sum()) if metric.is_ratio else None,
        rest_before=rest_before,
        rest_rows_before=rest_rows[0],
        rest_after=rest_after,
        rest_rows_after=rest_rows[1],
        verdict=_pattern(shared),
        noise=noise,
        lengths=lengths,
        is_rate=metric.is_rate,
    )


def _rows(sums: Floats) -> list[int]:
    return [round(each) for each in sums[ROWS].tolist()]


def _pattern(shared: Decomposition) -> Pattern:
    if not shared.fires.size:
        return Pattern.ALIKE
    if not shared.is_ratio or not shared.change:
        return Pattern.SEGMENTS
    moves = np.diff(shared.metric(np.array([*shared.own, shared.rest])))[:, 0] / shared.change
    rate_part = shared.rate_effects.sum() / shared.change
    moves = moves[~np.isnan(moves)]
    if len(moves) > 1 and moves.max() < -_ZERO and rate_part < 0:
        return Pattern.SIMPSON
    return Pattern.MIX if abs(rate_part) < limits.ONLY_MIX else Pattern.SEGMENTS
