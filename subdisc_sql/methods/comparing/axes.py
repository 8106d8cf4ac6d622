"""Which columns describe segments: not the period's twins, nor further measures, nor noise."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np

from subdisc_sql.arrays import Floats
from subdisc_sql.columns import Kind, Skipped, with_inputs
from subdisc_sql.counting.bins import RangeBins
from subdisc_sql.counting.features.profile import Categories, Histogram, Profile
from subdisc_sql.counting.residuals.grid import Axis, Grid
from subdisc_sql.errors import InputError
from subdisc_sql.inference.tests import FEWEST_UNITS
from subdisc_sql.methods.comparing import limits
from subdisc_sql.methods.comparing.cells import (
    Cells,
    layout_over,
    marginal_sums,
    most_cells,
)
from subdisc_sql.methods.comparing.margin import whole_design_effects
from subdisc_sql.methods.comparing.metric import Metric
from subdisc_sql.methods.figures.stand_ins import share_between
from subdisc_sql.methods.fitting.limits import FEWEST_CUTS_OF_AN_AMOUNT
from subdisc_sql.model.messages import Message
from subdisc_sql.model.options import Options
from subdisc_sql.sources.derived import parts_of
from subdisc_sql.sources.key_names import words_of
from subdisc_sql.sources.population import Population
from subdisc_sql.sources.relation import Relation
from subdisc_sql.text import listed

# The parts of a date that come round again within any period of some length.
_RECURRING = (Kind.HOUR, Kind.WEEKDAY)

_Marginals = Mapping[str, Floats]


def with_recurring_parts(
    population: Population, defining: Collection[str], options: Options
) -> Population:
    """Add the weekday and hour of the dates that define the periods, which are no features."""
    relation = population.relation
    dates = [x for x in relation.columns if x.name in defining and x.name not in options.ignore]
    parts = [
        part
        for each in dates
        if options.derive and each.kind.is_temporal and each.name in (relation.only or defining)
        for part in parts_of(relation, each)
        if part.kind in _RECURRING and part.name not in (*defining, *options.ignore)
    ]
    extended = population.with_derived(parts)
    added = extended.relation.columns[len(relation.columns) :]
    return replace(extended, features=population.features + added)


def restating_dates(profile: Profile) -> list[str]:
    """The dates that tell the periods apart, the one that does so best first."""
    dates = [x for x in profile.columns if x.column.kind.is_temporal and x.counts.sum(axis=0).all()]
    return [each.column.name for each in sorted(dates, key=_overlap) if _restates(each)]


def describing_cells(
    population: Population,
    metric: Metric,
    profile: Profile,
    keep: Collection[str],
    aggregated: bool | None,
) -> tuple[Cells, list[Skipped], list[Message]]:
    """The cells of the columns that describe rows, the columns that were skipped, and notes."""
    columns, reasons = _without_restatements(profile, population.relation, keep)
    if aggregated is None and (metric.is_yes_or_no or any(metric.distinct)):
        aggregated = False
    if len(columns) > limits.MOST_COLUMNS:
        raise InputError(
            f"compare takes at most {limits.MOST_COLUMNS} columns to describe segments, and this "
            f"table has {len(columns):,}. Choose among them with --only or --ignore."
        )
    grid, notes = Grid.of(columns, limits.BINS, len(columns) + profile.screened), []
    measures = [] if aggregated is False else _further_measures(population, metric, grid.axes, keep)
    reasons |= dict.fromkeys(measures, "another measure of pre-aggregated rows")
    grid = _without(grid, measures)
    marginals: Callable[[], _Marginals] = cache(partial(marginal_sums, population, metric, grid))
    twins = [name for name in _twins(metric, grid, marginals) if name not in keep]
    reasons |= dict.fromkeys(twins, "it all but restates the metric")
    if twins:
        grid = _without(grid, twins)
        marginals = partial(marginal_sums, population, metric, grid)
    if _needs_screening(population, metric, grid.axes, aggregated):
        grid, quiet = _screened(population, metric, grid, marginals(), keep)
        because = "On so large a table, the search left out what shows no move by itself"
        notes += [Message(f"{because}: {listed(quiet)}.", "Use one with --keep.")] * bool(quiet)
    cells = Cells.of(population, metric, grid, aggregated)
    if cells.share < 1:
        notes.append(
            Message(
                f"Segments were found and tested on about {cells.share:.0%} of the rows, as few "
                "rows are alike. All other figures count every row."
            )
        )
    skipped = [Skipped.unless_kept(name, reason) for name, reason in reasons.items()]
    # Nobody misses a part of a date that is constant.
    parts = {each.name for each in population.relation.derived if each.kind in _RECURRING}
    return cells, [*(x for x in profile.skipped if x.column not in parts), *skipped], notes


def _without(grid: Grid, names: Collection[str]) -> Grid:
    axes = [axis for axis in grid.axes if axis.bins.column.name not in names]
    return Grid(axes, grid.column_count - len(names))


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
        inputs = {name} if name in recurring else with_inputs(relation.derived, [name])
        return set() if name in keep else inputs & reasons.keys()

    recurring = {each.name for each in relation.derived if each.kind in _RECURRING}
    kept = [each for each in profile.columns if not causes(each.column.name)]
    said = (name for name in reasons if causes(name) == {name} and name not in recurring)
    return kept, {name: reasons[name] for name in said}


def _restates(profile: Categories | Histogram) -> str | None:
    present = profile.counts.sum(axis=0)
    if not present.all():
        return "empty in one period" if present.any() else None
    is_date = profile.column.kind.is_temporal
    least = limits.LEAST_OVERLAP_OF_DATES if is_date else limits.LEAST_OVERLAP
    follows = _overlap(profile) < least or _own_shares(profile).min() > limits.OWN_VALUES
    return "its values restate the period" if follows else None


def _overlap(profile: Categories | Histogram) -> float:
    """How much of its distribution the periods have in common."""
    shares = profile.counts / profile.counts.sum(axis=0)
    if isinstance(profile, Categories):
        return float(shares.min(axis=1).sum())
    leads = np.cumsum(shares[:, 0] - shares[:, 1])
    # A number such as the day of the year may hold one period between the ends of the other.
    return float(1 - (np.abs(leads).max() if profile.column.kind.is_temporal else np.ptp(leads)))


def _own_shares(profile: Categories | Histogram) -> Floats:
    """The share of each period's rows whose values the other's rows do not have, or span."""
    counts = profile.counts
    is_seen = counts > 0
    if isinstance(profile, Histogram):
        is_seen = np.logical_or.accumulate(is_seen) & np.logical_or.accumulate(is_seen[::-1])[::-1]
    else:
        # A rare value may well be absent by chance.
        is_seen |= counts.sum(axis=1, keepdims=True) < limits.MANY_ROWS
    return np.asarray((counts * ~is_seen[:, ::-1]).sum(axis=0) / counts.sum(axis=0))


def _twins(metric: Metric, grid: Grid, marginals: Callable[[], _Marginals]) -> Iterator[str]:
    """The columns that are the metric under another name, and so would seem its cause."""
    words = set(words_of(metric.name)) - {"sum", "avg", "count", "median", "p"}
    for at, axis in enumerate(grid.axes if not metric.is_count else ()):
        name, codes = axis.bins.column.name, grid.binning.codes(at)
        if metric.is_yes_or_no and _marks_an_answer(*(marginals()[x][codes] for x in "na")):
            yield name
        elif _is_amount(axis) and axis.bins.rest >= FEWEST_CUTS_OF_AN_AMOUNT:
            sums = np.array([marginals()[x][codes].sum(axis=1) for x in ("n", "a", "aa")])
            is_namesake = words.intersection(words_of(name))
            least = limits.NAMESAKE_SHARE if is_namesake else limits.TWIN_SHARE
            yield from [name] * (round(share_between(sums), 6) >= least)


def _marks_an_answer(rows: Floats, yes: Floats) -> bool:
    """Whether a value goes with the rarer answer in both periods. Counts are [codes, periods].

    It may hold nearly all of that answer, as a missing delay does of cancellations. Being missing
    may also be just one sure sign of it.
    """
    hits = yes if 2 * yes.sum() <= rows.sum() else rows - yes
    # Being present is a value too.
    hits, rows = (np.vstack([each[:-1].sum(axis=0), each]) for each in (hits, rows))
    holds_most = hits >= limits.TWIN_RECALL * hits[1:].sum(axis=0)
    is_narrow = rows < limits.TWIN_RECALL * rows[1:].sum(axis=0)
    is_twin = holds_most & is_narrow & (hits >= limits.TWIN_PRECISION * rows) & (hits > 0)
    is_sure_sign = hits[-1].sum() == rows[-1].sum() >= FEWEST_UNITS
    return bool(is_twin.all(axis=1).any() or is_sure_sign)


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


def _needs_screening(
    population: Population, metric: Metric, axes: Sequence[Axis], aggregated: bool | None
) -> bool:
    """Whether the cells are too many. Paired ones are exempt, as only they show their noise."""
    if most_cells(population, axes) * len(axes) <= limits.SCREENED_CODES or aggregated:
        return False
    has_categories = not all(map(_is_amount, axes))
    may_be_paired = has_categories and aggregated is None and not population.unit
    return not (may_be_paired and layout_over(population, metric, axes).is_paired)


def _screened(
    population: Population, metric: Metric, grid: Grid, sums: _Marginals, keep: Collection[str]
) -> tuple[Grid, list[str]]:
    """The grid without the axes on which nothing moved, and their columns' names.

    Each such axis would multiply the cells. Those nearest to a move stay while the cells are few.
    """
    gaps, variances = _gaps(sums)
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


def _gaps(sums: _Marginals) -> tuple[Floats, Floats]:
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
