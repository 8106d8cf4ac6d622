"""Finding rows that are copies of others, and so add no evidence.

Rows are also equal by chance where the columns have few values, and those do add evidence. Chance
makes many more rows that differ in just one column, which tells the two apart.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from sqlglot import exp

from subdisc_sql.arrays import Floats
from subdisc_sql.columns import Column, Kind
from subdisc_sql.inference.unit_census import (
    LEAST_DESIGN_EFFECT,
    Census,
    content_columns,
    selected,
)
from subdisc_sql.model.units import Unit
from subdisc_sql.queries.build import Sql, aliased, call, case, column, folded, literal, named, sql
from subdisc_sql.sources.population import Population

ORIGINAL_ROWS = "original rows"
_FEWEST_COPIED = 10
# A table is there k times if each of its distinct rows is, and they are so many times k. A few
# cells with round counts are more likely a summary that was written out.
_DISTINCT_PER_REPEAT = 10
_COLUMNS_COMPARED = 48


class Copies(NamedTuple):
    """The `population` with each original and its copies as a unit, and the `originals` alone."""

    population: Population
    originals: Population
    design_effect: float


def find_copies(screen: Census, whole: Population) -> Copies | None:
    """The rows in a scratch table that numbers their originals, if enough of them are copies."""
    # A row that stands for several is no copy of them.
    if whole.count or not (columns := content_columns(whole)):
        return None
    if screen.repeats < screen.size * screen.share * (LEAST_DESIGN_EFFECT - 1) / 4:
        return None
    found = _multiplicities(whole, columns) if _may_be_repeated(screen, whole, columns) else {}
    # Only a table that is there several times as a whole may hide its copies from a sample.
    if screen.share < 1 and math.gcd(*found) < 2:
        sampled = _multiplicities(screen.population, columns)
        if not _are_beyond_chance(screen.population, columns, sampled, 1):
            return None
    found = found or _multiplicities(whole, columns)
    repeats = math.gcd(*found)
    if sum(found.values()) < _DISTINCT_PER_REPEAT * repeats:
        repeats = 1
    design_effect = sum(times * times * rows for times, rows in found.items()) / whole.size
    if design_effect >= LEAST_DESIGN_EFFECT * repeats and _are_beyond_chance(
        whole, columns, found, repeats
    ):
        return _numbered(whole, columns, None, design_effect)
    return _numbered(whole, columns, repeats, repeats) if repeats > 1 else None


def _may_be_repeated(screen: Census, whole: Population, columns: Sequence[Column]) -> bool:
    """If a table is there k times, k divides the rows of every class and of every value."""
    if np.gcd.reduce(whole.totals.rows.round().astype(np.int64)) == 1:
        return False
    if screen.share == 1:
        return True
    buckets = selected(whole, {"h": sql(":h % 1024", h=_content(columns[:2]))})
    sizes = whole.engine.rows(sql("SELECT count(*) FROM :rows GROUP BY h", rows=buckets))
    return math.gcd(*(int(size) for (size,) in sizes)) > 1


def _content(columns: Sequence[Column]) -> Sql:
    return call("hash", *(column(each.name) for each in columns))


def _multiplicities(population: Population, columns: Sequence[Column]) -> dict[int, int]:
    """How many distinct rows are there once, twice and so on."""
    query = sql(
        "SELECT times, count(*) FROM (SELECT count(*) AS times FROM :rows GROUP BY h) AS distinct_"
        " GROUP BY times",
        rows=selected(population, {"h": _content(columns)}),
    )
    return {int(times): int(rows) for times, rows in population.engine.rows(query)}


def _are_beyond_chance(
    population: Population, columns: Sequence[Column], found: dict[int, int], repeats: int
) -> bool:
    """Whether more rows recur than chance explains, in a table that is there `repeats` times."""
    recurring = sum(rows for times, rows in found.items() if times > repeats)
    if recurring < _FEWEST_COPIED:
        return False
    distinct, size = sum(found.values()), sum(times * rows for times, rows in found.items())
    agreeing, near = _pairs_by_column(population, columns)
    agreement = np.maximum((agreeing + distinct / 2) / (distinct**2 / 2), 1 / distinct)
    has_room = -np.log(agreement).sum() >= 1 + math.log(size / repeats)
    # For each pair that differs in one column alone, about so many agree in that one too.
    odds = np.minimum(agreement / np.maximum(1 - agreement, 1e-9), 1)
    return bool(has_room and recurring > 2 * (near * odds).sum())


def _pairs_by_column(population: Population, columns: Sequence[Column]) -> Floats:
    """[2, columns]: the pairs of distinct rows that agree in a column, and in all but that one.

    The last columns of a wide table count as one.
    """
    parts = [[each] for each in columns[: _COLUMNS_COMPARED - 1]]
    parts += filter(None, [list(columns[_COLUMNS_COMPARED - 1 :])])
    fields = {
        f"h{at}": sql(
            "CAST(:h % :modulus AS BIGINT)",
            h=call("hash", _content(part), literal(at)),
            modulus=2**50,
        )
        for at, part in enumerate(parts)
    }
    distinct = sql("SELECT DISTINCT * FROM :rows", rows=selected(population, fields))
    places = np.arange(2 * len(parts))
    asked = population.engine.inline_table({"k": places % len(parts), "rest": places // len(parts)})
    query = sql(
        "SELECT rest, k, sum(n * (n - 1)) FROM (SELECT rest, k, CAST(count(*) AS DOUBLE) AS n"
        " FROM (SELECT rest, k, rest * :total - :own AS v FROM :distinct CROSS JOIN :asked)"
        " AS picked GROUP BY rest, k, v) AS groups GROUP BY rest, k",
        total=folded(exp.Add, [*map(column, fields)]),
        own=case([(literal(k), column(x)) for k, x in enumerate(fields)], subject=sql("k")),
        distinct=aliased(distinct),
        asked=aliased(asked, "asked"),
    )
    rest, k, ordered_pairs = population.engine.matrix(query).T
    pairs = np.zeros((2, len(parts)))
    pairs[rest.astype(int), k.astype(int)] = ordered_pairs / 2
    return pairs


def _numbered(
    population: Population, columns: Sequence[Column], repeats: int | None, design_effect: float
) -> Copies:
    """Equal rows are one unit, or else each `repeats` of them are."""
    relation, engine = population.relation, population.engine
    key, place = (relation.unused_name(f"subdisc_{name}") for name in ("original", "copy"))
    # By the values and not their hash, so that every engine gives the same numbers.
    content = [
        sql('CAST(:x AS TEXT) COLLATE "binary"', x=column(each.name))
        if each.kind is Kind.TEXT
        else column(each.name)
        for each in columns
    ]
    order = "OVER (ORDER BY :content)"
    number, copy = f"dense_rank() {order}", f"row_number() {order} - rank() {order}"
    if repeats:
        number = f"floor((row_number() {order} - 1) / :repeats)"
        copy = f"(row_number() {order} - 1) % :repeats"
    added = [
        named(sql(f"CAST({value} AS BIGINT)", content=content, repeats=repeats or 1), x)
        for x, value in ((key, number), (place, copy))
    ]
    query = sql(
        "SELECT :fields FROM :source WHERE :condition",
        fields=[*(column(each.name) for each in relation.columns), *added],
        source=relation.source,
        condition=population.condition,
    )
    held = (*relation.columns, Column(key, Kind.INTEGER), Column(place, Kind.INTEGER))
    numbered = replace(
        relation, source=engine.materialise(query), columns=held, row_id=engine.row_id(held)
    )
    copied = replace(population, relation=numbered, unit=Unit(column(key), ORIGINAL_ROWS))
    # The search goes on among the source's own columns.
    originals = replace(population, relation=replace(numbered, columns=relation.columns))
    is_first = sql(":place = 0", place=column(place))
    return Copies(copied, originals.restricted(is_first, same_mean=True), design_effect)
