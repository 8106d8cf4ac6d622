"""From the rows of two periods to a comparison: find the segments, then share out the change."""

import math
from collections.abc import Sequence

import numpy as np

from subdisc_sql.arrays import Floats
from subdisc_sql.columns import needed
from subdisc_sql.counting.features.derived_columns import profile_with_derived
from subdisc_sql.counting.features.related_columns import with_related_features
from subdisc_sql.errors import InputError
from subdisc_sql.inference.units import recording_unit, with_unit
from subdisc_sql.methods.comparing import limits
from subdisc_sql.methods.comparing.axes import describing_cells
from subdisc_sql.methods.comparing.cells import Cells
from subdisc_sql.methods.comparing.decomposition import DENOMINATOR, ROWS, Decomposition
from subdisc_sql.methods.comparing.margin import change_margin
from subdisc_sql.methods.comparing.metric import Metric
from subdisc_sql.methods.comparing.segments import TestedBox, find_segments
from subdisc_sql.model.conditions import Conjunction, columns_read, predicate, simplified
from subdisc_sql.model.messages import Message
from subdisc_sql.model.options import Options
from subdisc_sql.progress import Deadline, progress_log
from subdisc_sql.results.comparison import (
    PERIODS,
    Comparison,
    Move,
    MovedSegment,
    Noise,
    Pattern,
    Reason,
)
from subdisc_sql.sources.population import Population, one_spelling_each
from subdisc_sql.targets.base import defined

# A sum this small beside another is what rounding leaves of zero.
_ZERO = 1e-12
_LARGEST = 1e60
_CUT_SHORT = Message("The time limit cut the search short: these are the best segments so far.")


def explain_move(
    population: Population, metric: Metric, sources: tuple[str, ...], options: Options
) -> Comparison:
    """Compare the population's two classes of rows, which are the periods."""
    deadline = Deadline(options.time_limit)
    for period, rows in zip(PERIODS, population.totals.rows, strict=True):
        if not rows:
            raise InputError(f"{metric.name!r} has no value {period}: it is missing in every row.")
    counted = with_unit(population, options, metric.deviation(population))
    if counted.relation.related:
        counted = with_related_features(counted, options, metric.responses(counted))
    progress_log.info("Profiling %d columns", len(counted.features))
    counted, profile = profile_with_derived(one_spelling_each(counted), options)
    relation = counted.relation
    cells, skipped, notes = describing_cells(counted, metric, profile, options.keep)
    _check_sums(metric, cells.totals)
    found = find_segments(cells, metric.is_ratio, options, deadline) if cells.grid.axes else []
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
    tested_columns = columns_read(each for segment in segments for each in segment.conditions)
    wanted = [*tested_columns, *(each.name for each in population.relation.derived)]
    comparison = Comparison(
        move=_move(shared, metric, sources, margin, noise),
        segments=tuple(segments),
        derived=needed(relation.derived, wanted),
        kind="compare",
        method="compare",
        source=relation.description,
        population=population.relation.source_sql(population.condition),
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
