"""Which columns describe segments: not the period's twins, nor further measures, nor noise."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from subdisc_sql.arrays import Floats
from subdisc_sql.columns import Kind, Skipped, with_inputs
from subdisc_sql.counting.features.grid import Axis, Grid
from subdisc_sql.counting.features.profile import Categories, Histogram, Profile
from subdisc_sql.errors import InputError
from subdisc_sql.methods.comparing.cells import (
    SAMPLE_CODES,
    Cells,
    layout_over,
    margins,
    most_cells,
)
from subdisc_sql.sources.population import Population
from subdisc_sql.sources.relation import Relation
from subdisc_sql.targets.move import MoveTarget
from subdisc_sql.text import listed

MOST_COLUMNS = 200
_BINS = 64
# A column restates the period if the periods have so little of its distribution in common.
_LEAST_OVERLAP = 0.02
# Dates that trail the period, such as that of shipping, overlap more and say no more.
_LEAST_OVERLAP_OF_DATES = 0.5
# Above so many codes the fit would see too small a part of the rows, so columns are screened.
_SCREENED_CODES = 4_000_000


def describing_cells(
    population: Population, target: MoveTarget, profile: Profile, keep: Collection[str]
) -> tuple[Cells, list[Skipped], list[str]]:
    """The cells of the columns that describe rows, the columns that were skipped, and notes."""
    columns, reasons = _without_restatements(profile, population.relation, keep)
    if len(columns) > MOST_COLUMNS:
        raise InputError(
            f"compare takes at most {MOST_COLUMNS} columns to describe segments, and this table "
            f"has {len(columns):,}. Choose among them with --only or --ignore."
        )
    grid, notes = Grid.of(columns, _BINS, len(columns) + profile.screened), []
    measures, is_screened = _by_layout(population, target, grid.axes, keep)
    reasons |= dict.fromkeys(measures, "another measure of pre-aggregated rows")
    axes = [axis for axis in grid.axes if axis.bins.column.name not in measures]
    grid = Grid(axes, grid.column_count - len(measures))
    if is_screened:
        grid, quiet = _screened(population, grid, margins(population, target, grid), keep)
        because = "On so large a table, the search left out what shows no move by itself"
        notes += [f"{because}: {listed(quiet)}. Use one with --keep."] * bool(quiet)
    cells = Cells.of(population, target, grid)
    if cells.share < 1:
        notes.append(
            f"Segments were found and tested on about {cells.share:.0%} of the rows, as few rows "
            "are alike. All other figures count every row."
        )
    skipped = [Skipped(name, f"{reason}; use it with --keep") for name, reason in reasons.items()]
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
    least = _LEAST_OVERLAP_OF_DATES if profile.column.kind.is_temporal else _LEAST_OVERLAP
    return "its values restate the period" if overlap < least else None


def _by_layout(
    population: Population, target: MoveTarget, axes: Sequence[Axis], keep: Collection[str]
) -> tuple[list[str], bool]:
    """The columns that are further measures of pre-aggregated rows, and whether to screen the rest.

    A measure differs between the periods, so it parts rows that the categories pair. Screening
    takes rows to be independent, and so would miss what stands out only among paired cells.
    """
    over = partial(layout_over, population, target)
    categories = [axis for axis in axes if not axis.bins.is_ordered]
    ordered = [axis for axis in axes if axis.bins.is_ordered and axis.bins.column.name not in keep]
    is_large = most_cells(population, axes) * len(axes) > _SCREENED_CODES
    if not categories or not (ordered or is_large) or not (plain := over(categories)).is_paired:
        return [], is_large
    measures = [
        axis.bins.column.name
        for axis in ordered
        if plain.is_cube and over([*categories, axis]).imbalance > plain.imbalance + 0.2
    ]
    dimensions = [axis for axis in axes if axis.bins.column.name not in measures]
    return measures, is_large and not over(dimensions).is_paired


def _screened(
    population: Population, grid: Grid, sums: Mapping[str, Floats], keep: Collection[str]
) -> tuple[Grid, list[str]]:
    """The grid without the axes on which nothing moved, and their columns' names.

    Each such axis would multiply the cells. Those nearest to a move stay while the cells are few.
    """
    gaps, variances = _gaps(sums)
    statistics = [
        _screening_statistic(axis, *(each[:, grid.binning.codes(at)] for each in (gaps, variances)))
        for at, axis in enumerate(grid.axes)
    ]
    kept = {at for at, axis in enumerate(grid.axes) if axis.bins.column.name in keep}
    for at in np.argsort(np.negative(statistics), kind="stable").tolist():
        codes = most_cells(population, [grid.axes[each] for each in {*kept, at}]) * (len(kept) + 1)
        if statistics[at] > math.log(len(grid.axes)) or codes <= SAMPLE_CODES:
            kept.add(at)
    quiet = [axis.bins.column.name for at, axis in enumerate(grid.axes) if at not in kept]
    return replace(grid, axes=[grid.axes[at] for at in sorted(kept)]), quiet


def _gaps(sums: Mapping[str, Floats]) -> tuple[Floats, Floats]:
    """[volume or rate, cells]: how far each cell moved unlike all rows, and its variance."""
    a, b, aa, ab, bb = (sums[name] for name in ("a", "b", "aa", "ab", "bb"))
    whole = np.where(b.sum(axis=0) == 0, 1, b.sum(axis=0))
    rate = a.sum(axis=0) / whole
    amounts, squares = (
        np.array([b, a - rate * b]),
        np.array([bb, aa - 2 * rate * ab + rate**2 * bb]),
    )
    return amounts @ (np.array([-1, 1]) / whole), np.maximum(squares, 0) @ whole**-2.0


def _screening_statistic(axis: Axis, gaps: Floats, variances: Floats) -> float:
    """The evidence, in nats, of the value or bound that moved most, less the cost of its choice."""
    total = variances.sum(axis=1, keepdims=True) + 1e-200
    if axis.bins.is_ordered:
        gaps, variances = (np.hstack([x, x.cumsum(axis=1)]) for x in (gaps, variances))
    # A cell with no rows, or with all, has neither a gap nor a variance.
    spread = variances * (1 - variances / total) + 1e-9 * total
    return round(float((gaps**2 / spread).max()) / 2 - math.log(len(axis.sizes)), 3)
