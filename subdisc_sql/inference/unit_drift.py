"""Shorter blocks of time, for a table whose outcome drifts too slowly to leave many long ones.

A handful of blocks can show next to nothing, not even that large rooms cost more. But they need to
be so long only for columns that drift too, and may do so alongside the outcome by chance. Within a
short block that chance is gone: even two random walks take unrelated steps. So a column that drifts
is kept only if it goes with the outcome within short blocks, and then those are the units.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from subdisc_sql.arrays import Floats, batched
from subdisc_sql.counting.bins import Bins, RangeBins, ValueBins
from subdisc_sql.counting.features.cuts import thresholds
from subdisc_sql.counting.features.derived_columns import profile_with_derived
from subdisc_sql.counting.features.profile import Categories, Histogram
from subdisc_sql.inference.unit_blocks import OUTCOME_CLIP, follows_neighbours
from subdisc_sql.inference.unit_census import Census
from subdisc_sql.model.options import Options
from subdisc_sql.model.units import Unit
from subdisc_sql.queries.build import Sql, aliased, case, column, literal, sql, without_nan

# The chance that any unrelated column seems to go with the outcome. It would then give a finding.
_LEVEL = 0.01
_RANGES, _MOST_VALUES = 48, 20
_COLUMNS_AT_ONCE = 50


class _Movement(NamedTuple):
    """Whether a column drifts, and how far it goes with the outcomes, in standard errors."""

    name: str
    drifts: bool
    z: Floats


def short_blocks(census: Census, blocks: Unit, options: Options) -> Unit | None:
    """These blocks, with the columns that they cannot test. None if no column gains by them."""
    population, profile = profile_with_derived(census.population, options)
    census = census.over(population)
    found = [
        movement
        for batch in batched([*map(_bins, profile.columns)], _COLUMNS_AT_ONCE)
        for movement in _movements(census, blocks.key, batch)
    ]
    tests = sum(each.z.size for each in found)
    least = -NormalDist().inv_cdf(_LEVEL / 2 / max(tests, 1))
    related = {each.name for each in found if (np.abs(each.z).round(6) > least).any()}
    drifting = {each.name for each in found if each.drifts}
    return replace(blocks, untested=frozenset(drifting - related)) if related else None


def _bins(counted: Categories | Histogram) -> Bins:
    if isinstance(counted, Histogram):
        return RangeBins(counted.column, tuple(thresholds(counted, _RANGES)))
    commonest = np.argsort(-counted.counts.sum(axis=1).round(6), kind="stable")[:_MOST_VALUES]
    return ValueBins(counted.column, tuple(counted.values[at] for at in commonest))


def _movements(census: Census, block: Sql, columns: Sequence[Bins]) -> Iterator[_Movement]:
    found = census.population.engine.matrix(_sums_by_bin(census, block, columns))
    _, places = np.unique(found[:, 1], return_inverse=True)
    for at, bins in enumerate(columns):
        own = found[:, 0] == at
        # [rows and each outcome's total, blocks, bins]
        sums = np.zeros((found.shape[1] - 3, places.max() + 1, bins.count))
        sums[:, places[own], found[own, 2].astype(int)] = found[own, 3:].T
        rows, totals = sums[0], sums[1:]
        sizes, contrasts = rows.sum(axis=1, keepdims=True), _contrasts(bins, rows.sum(axis=0))
        imbalance = (rows - sizes * rows.sum(axis=0) / sizes.sum()) @ contrasts / np.sqrt(sizes)
        within = (totals - rows * totals.sum(axis=2, keepdims=True) / sizes) @ contrasts
        # Scaled by its own squares, a sum cannot be large unless many blocks agree.
        z = within.sum(axis=1) / np.sqrt((within**2).sum(axis=1) + 1e-9)
        yield _Movement(bins.column.name, follows_neighbours(imbalance), z)


def _contrasts(bins: Bins, sizes: Floats) -> Floats:
    """[bins, contrasts]: each value, or else a number's rank, its two ends and being missing."""
    if not bins.is_ordered:
        return np.eye(bins.count)[:, sizes > 0]
    rank = (sizes.cumsum() - sizes / 2) / max(sizes[:-1].sum(), 1) - 0.5
    rank[bins.missing] = 0
    is_missing = np.arange(bins.count) == bins.missing
    return np.column_stack([rank * math.sqrt(3), np.abs(rank), *[is_missing] * bool(sizes[-1])])


def _sums_by_bin(census: Census, block: Sql, columns: Sequence[Bins]) -> Sql:
    """For each column's position, block and bin: the rows, and each outcome's total."""
    relation = census.population.relation

    def read(name: str) -> Sql:
        return without_nan(column(name), relation.column(name).kind)

    codes = {f"code{at}": each.code(read) for at, each in enumerate(columns)}
    positions = census.population.engine.inline_table({"k": np.arange(len(columns))})
    outcomes = [column(f"y{at}") for at in range(len(census.outcomes))]
    return sql(
        "SELECT k, block, code, count(*), :totals FROM (SELECT k, block, :code AS code, :outcomes"
        " FROM :rows CROSS JOIN :positions WHERE block IS NOT NULL) AS coded"
        " GROUP BY k, block, code",
        totals=[sql("sum(:y)", y=each) for each in outcomes],
        code=case([(literal(k), column(x)) for k, x in enumerate(codes)], subject=sql("k")),
        outcomes=outcomes,
        rows=census.rows({"block": block, **codes}, OUTCOME_CLIP),
        positions=aliased(positions, "positions"),
    )
