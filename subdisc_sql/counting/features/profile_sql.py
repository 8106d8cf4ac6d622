"""Statements that describe columns: their ranges, and their values counted by class."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np
from sqlglot import exp

from subdisc_sql.columns import Column, Kind
from subdisc_sql.queries.build import Sql, aliased, as_exact, case, column, literal, sql
from subdisc_sql.sources.population import Population


@dataclass(frozen=True)
class Buckets:
    """Buckets `step` wide over a column, or over the part `within` two values.

    Without a step, each value is a bucket.
    """

    column: Column
    step: float | None
    within: tuple[float, float] | None = None


def as_number(value: Sql, kind: Kind) -> Sql:
    """An ordered value as an integer or double; a date or timestamp as seconds since 1970."""
    if kind.is_whole:
        return value
    if not kind.is_temporal:
        return sql("CAST(:x AS DOUBLE)", x=value)
    # DuckDB has no epoch for the infinite dates that mark an open-ended period.
    return sql(
        "COALESCE(CAST(epoch(:x) AS DOUBLE), CASE WHEN :x > :day THEN :above"
        " WHEN :x <= :day THEN :below END)",
        x=value,
        day=literal(date(1970, 1, 1)),
        above=math.inf,
        below=-math.inf,
    )


def as_category(value: Sql, kind: Kind) -> Sql:
    """A value to group by, with dates and timestamps as numbers."""
    return (as_number if kind.is_temporal else as_exact)(value, kind)


def in_ticks(feature: Column) -> tuple[Sql, int]:
    """A decimal, or one of DuckDB's timestamps, as an exact number, and that of one unit."""
    if not feature.kind.is_temporal:
        return column(feature.name), 1
    if feature.type_name.endswith("_NS"):
        return sql("epoch_ns(:x)", x=column(feature.name)), 10**9
    return sql("epoch_us(:x)", x=column(feature.name)), 10**6


def value_counts(
    population: Population, columns: Sequence[Column], *, numbers: bool, most_rows: int = 0
) -> Sql:
    """Select (position in `columns`, value, class, weight). The values must share a type.

    It suits a small table, or the first `most_rows` of a large one.
    """
    if len(columns) == 1:
        return _one_column(population, columns[0], numbers)
    rows = population.rows(_names(columns))
    if most_rows:
        rows = aliased(sql("SELECT * FROM :rows LIMIT :most", rows=rows, most=most_rows))
    values = {k: _value(population, each, numbers) for k, each in enumerate(columns)}
    return sql(
        "SELECT k, :v AS v, cls, :weight AS w FROM :rows CROSS JOIN :positions GROUP BY 1, 2, 3",
        v=_picked(values),
        weight=_weight(population),
        rows=rows,
        positions=aliased(population.engine.inline_table({"k": np.array([*values])}), "positions"),
    )


def quantile_counts(population: Population, columns: Sequence[Column], buckets: int) -> Sql:
    """Select as `bucket_counts` does, with about as many rows in each of so many buckets."""
    return sql(
        "SELECT k, bucket, cls, sum(w), min(v), max(v) FROM (SELECT *, CASE WHEN v IS NOT NULL"
        " THEN floor(sum(w) OVER (PARTITION BY k ORDER BY v NULLS LAST) * :scale - 1e-9) END"
        " AS bucket FROM :counts) AS t GROUP BY k, bucket, cls",
        scale=buckets / float(population.totals.weight.sum()),
        counts=aliased(value_counts(population, columns, numbers=True)),
    )


def bundled_value_counts(
    population: Population, columns: Sequence[Column], bundles: Sequence[Sequence[int]]
) -> Sql:
    """Select the `value_counts` of a large table, grouping each of the `bundles` at once.

    The columns of a bundle are grouped together, which costs little more than one of them,
    and their counts are then added up from those few groups.
    """
    if len(columns) == 1:
        return _one_column(population, columns[0], numbers=False)
    return _unbundled(population, columns, bundles)


def distinct_counts(counts: Sql) -> Sql:
    """Select (position, distinct values) from `value_counts`."""
    return sql("SELECT k, count(DISTINCT v) FROM :counts GROUP BY k", counts=aliased(counts))


def distinct_count(population: Population, name: str) -> Sql:
    rows = population.rows([name])
    return sql("SELECT count(DISTINCT :x) FROM :rows", x=population.field(name), rows=rows)


def frequent_value_counts(population: Population, feature: Column, least: Sequence[float]) -> Sql:
    """Select the `value_counts` of NULL and of values with the `least` weight of some class."""
    counts = aliased(value_counts(population, [feature], numbers=False))
    return sql(
        "SELECT k, v, cls, w FROM :counts"
        " WHERE v IS NULL OR v IN (SELECT v FROM :counts WHERE w >= :least)",
        counts=counts,
        least=case(
            [(literal(cls), literal(weight)) for cls, weight in enumerate(least)],
            subject=sql("cls"),
        ),
    )


def finite_ranges(population: Population, columns: Sequence[Column]) -> Sql:
    """Select one row with the lowest and the highest finite value of each column in turn."""
    extremes = []
    for each in columns:
        value = _value(population, each, numbers=True)
        if each.kind is Kind.FLOAT or each.kind.is_temporal:
            value = sql("CASE WHEN abs(:x) < :limit THEN :x END", x=value, limit=math.inf)
        extremes += [sql("min(:x)", x=value), sql("max(:x)", x=value)]
    rows = population.rows(_names(columns))
    return sql("SELECT :extremes FROM :rows", extremes=extremes, rows=rows)


def bucket_counts(population: Population, grids: Sequence[Buckets]) -> Sql:
    """Select (position in `grids`, bucket, class, weight, lowest value, highest value)."""
    x, by_position = column("x"), dict(enumerate(grids))
    ends = {k: grid.within for k, grid in by_position.items() if grid.within}
    within = {
        k: sql("x >= :low AND x <= :high", low=low, high=high) for k, (low, high) in ends.items()
    }
    picked = sql(
        "SELECT k, :x AS x, cls, n, w FROM :rows CROSS JOIN :positions",
        x=_picked({k: _value(population, g.column, numbers=True) for k, g in by_position.items()}),
        rows=population.rows(_names([grid.column for grid in grids])),
        positions=aliased(
            population.engine.inline_table({"k": np.arange(len(grids))}), "positions"
        ),
    )
    return sql(
        "SELECT k, bucket, cls, :weight, min(x), max(x) FROM (SELECT *, :bucket AS bucket"
        " FROM :picked WHERE :within) AS t GROUP BY k, bucket, cls",
        weight=_weight(population),
        bucket=_picked({k: _bucket(grid, x) for k, grid in by_position.items()}),
        picked=aliased(picked),
        within=case([(literal(k), test) for k, test in within.items()], sql("TRUE"), sql("k")),
    )


def _one_column(population: Population, feature: Column, numbers: bool) -> Sql:
    return sql(
        "SELECT 0 AS k, :v AS v, cls, :weight AS w FROM :rows GROUP BY 2, 3",
        v=_value(population, feature, numbers),
        weight=_weight(population),
        rows=population.rows([feature.name]),
    )


def _unbundled(
    population: Population, columns: Sequence[Column], bundles: Sequence[Sequence[int]]
) -> Sql:
    members = {k: columns[k] for bundle in bundles for k in bundle}
    fields = {k: population.field(each.name) for k, each in members.items()}
    sets = [
        exp.Tuple(expressions=[column("cls"), *(fields[k].copy() for k in bundle)])
        for bundle in bundles
    ]
    which = [
        (sql("GROUPING(:x) = 0", x=fields[bundle[0]]), literal(at))
        for at, bundle in enumerate(bundles)
    ]
    groups = sql(
        "SELECT :which AS bundle, cls, :fields, :weight AS w FROM :rows"
        " GROUP BY GROUPING SETS (:sets)",
        which=case(which),
        fields=list(fields.values()),
        weight=_weight(population),
        rows=population.rows(_names(list(members.values()))),
        sets=sets,
    )
    homes = np.repeat(np.arange(len(bundles)), [len(bundle) for bundle in bundles])
    positions = population.engine.inline_table({"k": np.array([*members]), "home": homes})
    return sql(
        "SELECT k, :v AS v, cls, sum(w) AS w FROM :groups JOIN :positions ON home = bundle"
        " GROUP BY 1, 2, 3",
        v=_picked({k: _value(population, each, numbers=False) for k, each in members.items()}),
        groups=aliased(groups, "bundles"),
        positions=aliased(positions, "positions"),
    )


def _picked(values: Mapping[int, Sql]) -> Sql:
    return case([(literal(k), value) for k, value in values.items()], subject=sql("k"))


def _bucket(grid: Buckets, value: Sql) -> Sql:
    if grid.step is None:
        # A double cannot tell very large integers apart, but these are few and close together.
        return (
            sql("CAST(:x % 1073741824 AS DOUBLE)", x=value) if grid.column.kind.is_whole else value
        )
    # The nudge keeps a value on a grid line below it, so that the line can be a cut point.
    return sql("ceil(CAST(:x AS DOUBLE) / :step - 1e-9)", x=value, step=float(grid.step))


def _value(population: Population, feature: Column, numbers: bool) -> Sql:
    field = population.field(feature.name)
    return (as_number if numbers else as_exact)(field, feature.kind)


def _weight(population: Population) -> Sql:
    return sql("CAST(sum(w) AS DOUBLE)" if population.count or population.weight else "count(*)")


def _names(columns: Sequence[Column]) -> list[str]:
    return [each.name for each in columns]
