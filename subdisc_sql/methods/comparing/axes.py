"""Which columns describe segments: not the period's twins, nor further measures, nor noise."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from subdisc_sql.arrays import Floats
from subdisc_sql.columns import Kind, Skipped, with_inputs
from subdisc_sql.counting.bins import RangeBins
from subdisc_sql.counting.features.profile import Categories, Histogram, Profile
from subdisc_sql.counting.residuals.grid import Axis, Grid
from subdisc_sql.errors import InputError
from subdisc_sql.methods.comparing import limits
from subdisc_sql.methods.comparing.cells import (
    Cells,
    layout_over,
    marginal_sums,
    most_cells,
)
from subdisc_sql.methods.comparing.margin import whole_design_effects
from subdisc_sql.methods.comparing.metric import Metric
from subdisc_sql.model.messages import Message
from subdisc_sql.sources.population import Population
from subdisc_sql.sources.relation import Relation
from subdisc_sql.text import listed


def describing_cells(
    population: Population, metric: Metric, profile: Profile, keep: Collection[str]
) -> tuple[Cells, list[Skipped], list[Message]]:
    """The cells of the columns that describe rows, the columns that were skipped, and notes."""
    columns, reasons = _without_restatements(profile, population.relation, keep)
    if len(columns) > limits.MOST_COLUMNS:
        raise InputError(
            f"compare takes at most {limits.MOST_COLUMNS} columns to describe segments, and this "
            f"table has {len(columns):,}. Choose among them with --only or --ignore."
        )
    grid, notes = Grid.of(columns, limits.BINS, len(columns) + profile.screened), []
    measures = _further_measures(population, metric, grid.axes, keep)
    reasons |= dict.fromkeys(measures, "another measure of pre-aggregated rows")
    axes = [axis for axis in grid.axes if axis.bins.column.name not in measures]
    grid = Grid(axes, grid.column_count - len(measures))
    if _needs_screening(population, metric, axes):
        grid, quiet = _screened(population, metric, grid, keep)
        because = "On so large a table, the search left out what shows no move by itself"
        notes += [Message(f"{because}: {listed(quiet)}.", "Use one with --keep.")] * bool(quiet)
    cells = Cells.of(population, metric, grid)
    if cells.share < 1:
        notes.append(
            Message(
                f"Segments were found and tested on about {cells.share:.0%} of the rows, as few "
                "rows are alike. All other figures count every row."
            )
        )
    skipped = [Skipped.unless_kept(name, reason) for name, reason in reasons.items()]
    return cells, [*profile.skipped, *skipped], notes


def _without_restatements(
    profile: Profile, relation: Relation, keep: Collection[str]
) -> tuple[list[Categories | Histogram], dict[str, str]]:
    """Skip the columns that tell the periods apart by themselves, and what derives from them.

    Any of their values would seem a segment that appeared or vanished. Returns the others, and the
    reason for each skipped column that derives from no such one.
    """
    # A word or an item may be new, as any value may.
    reasons = {
        each.column.name: reason
        for each in profile.columns
        if each.column.name not in keep
        and each.column.kind is not Kind.HAS
        and (reason := _restates(each))
    }

    def causes(name: str) -> set[str]:
        return set() if name in keep else with_inputs(relation.derived, [name]) & reasons.keys()

    kept = [each for each in profile.columns if not causes(each.column.name)]
    return kept, {name: reason for name, reason in reasons.items() if causes(name) == {name}}


def _restates(profile: Categories | Histogram) -> str | None:
    present = profile.counts.sum(axis=0)
    if not present.all():
        return "empty in one period" if present.any() else None
    shares = profile.counts / present
    if isinstance(profile, Histogram):
        leads = np.cumsum(shares[:, 0] - shares[:, 1])
        # A number such as the day of the year may hold one period between the ends of the other.
        overlap = 1 - (np.abs(leads).max() if profile.column.kind.is_temporal else np.ptp(leads))
    else:
        overlap = shares.min(axis=1).sum()
    least = (
        limits.LEAST_OVERLAP_OF_DATES if profile.column.kind.is_temporal else limits.LEAST_OVERLAP
    )
    return "its values restate the period" if overlap < least else None


def _further_measures(
    population: Population, metric: Metric, axes: Sequence[Axis], keep: Collection[str]
) -> list[str]:
    """The numbers that are further measures of pre-aggregated rows.

    A measure differs between the periods, so it parts rows that the categories pair. The unit may
    be one of those categories, as in a table with a row for each shop and week.
    """
    categories = [axis for axis in axes if not _is_amount(axis)]
    ordered = [axis for axis in axes if _is_amount(axis) and axis.bins.column.name not in keep]
    ways = [False] * bool(categories) + [True] * bool(population.unit)
    for by_unit in ways if ordered else ():
        over = partial(layout_over, population, metric, by_unit=by_unit)
        if (plain := over(categories)).is_cube:
            most = plain.imbalance + limits.MEASURE_IMBALANCE
            return [x.bins.column.name for x in ordered if over([*categories, x]).imbalance > most]
    return []


def _is_amount(axis: Axis) -> bool:
    """Whether it is cut into ranges. Categories are not, even if they have an order."""
    return isinstance(axis.bins, RangeBins)


def _needs_screening(population: Population, metric: Metric, axes: Sequence[Axis]) -> bool:
    """Whether the cells are too many. Paired ones are exempt, as only they show their noise."""
    if most_cells(population, axes) * len(axes) <= limits.SCREENED_CODES:
        return False
    has_categories = not all(map(_is_amount, axes))
    may_be_paired = has_categories and not population.unit
    return not (may_be_paired and layout_over(population, metric, axes).is_paired)


def _screened(
    population: Population, metric: Metric, grid: Grid, keep: Collection[str]
) -> tuple[Grid, list[str]]:
    """The grid without the axes on which nothing moved, and their columns' names.

    Each such axis would multiply the cells. Those nearest to a move stay while the cells are few.
    """
    gaps, variances = _gaps(marginal_sums(population, metric, grid))
    if population.unit:
        # A screen must not miss a move, so it heeds only units that make a move clearer.
        variances *= np.minimum(whole_design_effects(population, metric), 1)[:, None]
    statistics = [
        _screening_statistic(axis, *(each[:, grid.binning.codes(at)] for each in (gaps, variances)))
        for at, axis in enumerate(grid.axes)
    ]
    kept = {at for at, axis in enumerate(grid.axes) if axis.bins.column.name in keep}
    for at in np.argsort(np.negative(statistics), kind="stable").tolist():
        codes = most_cells(population, [grid.axes[each] for each in {*kept, at}]) * (len(kept) + 1)
        if statistics[at] > math.log(len(grid.axes)) or codes <= limits.SPARED_CODES:
            kept.add(at)
    quiet = [axis.bins.column.name for at, axis in enumerate(grid.axes) if at not in kept]
    return replace(grid, axes=[grid.axes[at] for at in sorted(kept)]), quiet


def _gaps(sums: Mapping[str, Floats]) -> tuple[Floats, Floats]:
    """How far each code moved unlike all rows, and the variance: [volume or rate, codes]."""
    a, b, aa, ab, bb = (sums[name] for name in ("a", "b", "aa", "ab", "bb"))
    whole = np.where(b.sum(axis=0) == 0, 1, b.sum(axis=0))
    rate = a.sum(axis=0) / whole
    amounts, squares = (
        np.array([b, a - rate * b]),
        np.array([bb, aa - 2 * rate * ab + rate**2 * bb]),
    )
    return amounts @ (np.array([-1, 1]) / whole), np.maximum(squares, 0) @ whole**-2.0


def _screening_statistic(axis: Axis, gaps: Floats, variances: Floats) -> float:
    """The log-likelihood ratio of the value or bound that moved most, less its choice's cost."""
    total = variances.sum(axis=1, keepdims=True) + 1e-200
    if axis.bins.is_ordered:
        gaps, variances = (np.hstack([x, x.cumsum(axis=1)]) for x in (gaps, variances))
    # A cell with no rows, or with all, has neither a gap nor a variance.
    spread = variances * (1 - variances / total) + 1e-9 * total
    return round(float((gaps**2 / spread).max()) / 2 - math.log(len(axis.sizes)), 3)
