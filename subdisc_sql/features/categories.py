"""The values of categorical columns, counted by class."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from subdisc_sql.features import statements as queries
from subdisc_sql.features.grouped import Row, batches, by_class, by_position
from subdisc_sql.features.histograms import Categories
from subdisc_sql.features.short_numbers import typed_value
from subdisc_sql.queries.build import aliased, sql
from subdisc_sql.rules.columns import Column
from subdisc_sql.sources.population import Population

# Of a column with more categories, those below 1 in this many rows of every class are left out.
MOST_CATEGORIES = 1000
# Up to here, planning a cleverer statement costs more than reading each column by itself.
_SMALL_TABLE = 50_000
_GLANCED_ROWS = 1000
_GROUPS_IN_A_BUNDLE = 1000


def categories(population: Population, columns: Sequence[Column]) -> list[Categories]:
    """In no particular order."""
    alike = batches(columns, lambda each: each.kind)
    return [each for batch in alike for each in _of_one_kind(population, batch)]


def _of_one_kind(population: Population, columns: Sequence[Column]) -> list[Categories]:
    if population.size > _SMALL_TABLE:
        counts = queries.bundled_value_counts(population, columns, _bundles(population, columns))
    else:
        counts = queries.value_counts(population, columns, numbers=False)
    limit = len(columns) * (MOST_CATEGORIES + 1) * population.class_count + 1
    limited = sql("SELECT * FROM :counts LIMIT :limit", counts=aliased(counts), limit=limit)
    rows = population.engine.rows(limited)
    if len(rows) < limit:
        found = by_position(rows)
        whole = [_tabulated(population, each, found[k]) for k, each in enumerate(columns)]
        few = [each for each in whole if each.distinct <= MOST_CATEGORIES]
        distinct = {k: each.distinct for k, each in enumerate(whole)}
    else:
        distinct = dict(population.engine.rows(queries.distinct_counts(counts)))
        small = [each for k, each in enumerate(columns) if distinct[k] <= MOST_CATEGORIES]
        few = _of_one_kind(population, small) if small else []
    return few + [
        _frequent_categories(population, each, distinct[k])
        for k, each in enumerate(columns)
        if distinct[k] > MOST_CATEGORIES
    ]


def _bundles(population: Population, columns: Sequence[Column]) -> list[list[int]]:
    """Columns that make few groups together, going by the first rows. Only speed hangs on it."""
    if len(columns) == 1:
        return [[0]]
    glance = queries.value_counts(population, columns, numbers=False, most_rows=_GLANCED_ROWS)
    distinct = dict(population.engine.rows(queries.distinct_counts(glance)))
    bundles: list[list[int]] = [[]]
    for k in sorted(distinct, key=lambda k: (distinct[k], k)):
        # A column that looks constant may only be sorted.
        groups = math.prod(max(distinct[each], 4) for each in (*bundles[-1], k))
        if bundles[-1] and groups * population.class_count > _GROUPS_IN_A_BUNDLE:
            bundles.append([])
        bundles[-1].append(k)
    return bundles


def _frequent_categories(population: Population, column: Column, distinct: int) -> Categories:
    least = (population.totals.weight / MOST_CATEGORIES).tolist()
    rows = population.engine.rows(queries.frequent_value_counts(population, column, least))
    frequent = _tabulated(population, column, by_position(rows)[0])
    return replace(frequent, distinct=distinct, rare_share=1 / MOST_CATEGORIES)


def _tabulated(population: Population, column: Column, rows: list[Row]) -> Categories:
    counts = by_class(population, rows)
    missing = counts.pop(None, np.zeros(population.class_count))
    order = sorted(counts)
    return Categories(
        column,
        [typed_value(value, column.kind) for value in order] if column.kind.is_temporal else order,
        np.array([counts[value] for value in order]).reshape(-1, population.class_count),
        missing,
        distinct=len(order),
    )
