"""Finding rows that are copies of others, and so add no evidence.

Rows are also equal by chance where the columns have few values, and those do add evidence. Chance
makes many more rows that differ in just one column, which tells the two apart.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from sqlglot import exp

from subdisc_sql.arrays import Floats
from subdisc_sql.columns import Column, Kind
from subdisc_sql.inference.unit_census import (
    LEAST_DESIGN_EFFECT,
    Census,
    content_columns,
    selected,
    source_columns,
)
from subdisc_sql.model.units import Unit
from subdisc_sql.queries.build import Sql, aliased, call, case, column, folded, literal, named, sql
from subdisc_sql.sources.population import Population
from subdisc_sql.sources.relation import Relation
from subdisc_sql.sources.scratch_rows import merged_rows

ORIGINAL_ROWS = "original rows"
_FEWEST_COPIED = 10
# A table is there k times if each of its distinct rows is, and they are so many times k. A few
# cells with round counts are more likely a summary that was written out.
_DISTINCT_PER_REPEAT = 10
_COLUMNS_COMPARED = 48
# The pairs of a sample are counted among about so many of its rows.
_ROWS_PAIRED = 20_000
# So many distinct rows share no factor by chance.
_FEWEST_DRAWN = 1000
# A factor may be false, so the share of the rows that is drawn grows only up to this one.
_LARGEST_FACTOR_DRAWN = 100
# A prime. Rows drawn by their hash's last bits would crowd into one part of DuckDB's hash table.
_STEPS = 1_000_003


@dataclass(frozen=True)
class Copies:
    """Rows that are equal in some `columns` are one unit, or else each `repeats` of them are.

    If a large table `is_repeated_whole`, keys and all, its rows need no numbers to be tested.
    """

    whole: Population
    columns: Sequence[Column]
    repeats: int | None
    design_effect: float
    is_repeated_whole: bool = False

    def as_units(self, needs_keys: bool) -> Population:
        """The population with each original and its copies as a unit."""
        if self.repeats and self.is_repeated_whole and not needs_keys:
            unit = Unit(sql("CAST(NULL AS BIGINT)"), ORIGINAL_ROWS, copies=self.repeats)
            return replace(self.whole, unit=unit)
        key = column(self._numbered.columns[-2].name)
        return replace(self.whole, relation=self._numbered, unit=Unit(key, ORIGINAL_ROWS))

    @cached_property
    def originals(self) -> Population:
        """One row of each unit, with the source's own columns."""
        relation = replace(self._numbered, columns=self.whole.relation.columns)
        is_first = sql(":place = 0", place=column(self._numbered.columns[-1].name))
        return replace(self.whole, relation=relation).restricted(is_first, same_mean=True)

    @cached_property
    def _numbered(self) -> Relation:
        return _numbered(self.whole, self.columns, self.repeats)


def find_copies(screen: Census, whole: Population) -> Copies | None:
    """The copies among the rows, if they are enough to matter."""
    # A row that stands for several is no copy of them.
    if whole.count or not (columns := content_columns(whole)):
        return None
    if screen.repeats < screen.size * screen.share * (LEAST_DESIGN_EFFECT - 1) / 4:
        return None
    is_large, factor = screen.share < 1, _common_factor(screen, whole, columns)
    if is_large and factor > 1:
        factor, copies = _among_some_originals(screen, whole, columns, factor)
        if copies:
            return copies
    found = _multiplicities(whole, columns) if factor > 1 else {}
    # Only a table that is there several times as a whole may hide its copies from a sample.
    if is_large and math.gcd(*found) < 2:
        sampled = _multiplicities(screen.population, columns)
        if not _are_beyond_chance(screen.population, columns, sampled, 1, is_rough=True):
            return None
    found = found or _multiplicities(whole, columns)
    repeats = math.gcd(*found)
    if sum(found.values()) < _DISTINCT_PER_REPEAT * repeats:
        repeats = 1
    if _design_effect(found) >= LEAST_DESIGN_EFFECT * repeats and _are_beyond_chance(
        whole, columns, found, repeats
    ):
        return Copies(whole, columns, None, _design_effect(found))
    is_whole = is_large and columns == source_columns(whole)
    return Copies(whole, columns, repeats, repeats, is_whole) if repeats > 1 else None


def _common_factor(screen: Census, whole: Population, columns: Sequence[Column]) -> int:
    """If a table is there k times, k divides the rows of every class and of every value."""
    factor = int(np.gcd.reduce(whole.totals.rows.round().astype(np.int64)))
    if factor == 1 or screen.share == 1:
        return factor
    buckets = selected(whole, {"h": sql(":h % 1024", h=_content(columns[:2]))})
    sizes = whole.engine.rows(sql("SELECT count(*) FROM :rows GROUP BY h", rows=buckets))
    return math.gcd(factor, *(int(size) for (size,) in sizes))


def _among_some_originals(
    screen: Census, whole: Population, columns: Sequence[Column], factor: int
) -> tuple[int, Copies | None]:
    """What is left of a common `factor` in some distinct rows, drawn with all their copies.

    They settle that a table is there so many times and has no other copies, in little memory.
    """
    share = min(screen.share * math.sqrt(min(factor, _LARGEST_FACTOR_DRAWN)), 1)
    is_drawn = sql(
        "abs(:h % :steps) < :end", h=_content(columns), steps=_STEPS, end=round(share * _STEPS)
    )
    names = [each.name for each in source_columns(whole)]
    with whole.engine.scratch_scope():
        some = merged_rows(whole.restricted(is_drawn, same_mean=True), names)
        found = _multiplicities(some, columns)
        repeats = math.gcd(factor, *found)
        if repeats == 1 or sum(found.values()) < max(_FEWEST_DRAWN, _DISTINCT_PER_REPEAT * repeats):
            return repeats, None
        if _design_effect(found) >= LEAST_DESIGN_EFFECT * repeats and _are_beyond_chance(
            some, columns, found, repeats, share=share, is_rough=True
        ):
            return repeats, None
        with_keys = _multiplicities(some, source_columns(whole))
    return repeats, Copies(whole, columns, repeats, repeats, math.gcd(*with_keys) % repeats == 0)


def _design_effect(found: dict[int, int]) -> float:
    sizes = [(times * rows, times) for times, rows in found.items()]
    return sum(size * times for size, times in sizes) / sum(size for size, _ in sizes)


def _content(columns: Sequence[Column]) -> Sql:
    return call("hash", *(column(each.name) for each in columns))


def _multiplicities(population: Population, columns: Sequence[Column]) -> dict[int, int]:
    """How many distinct rows are there once, twice and so on."""
    query = sql(
        "SELECT times, count(*) FROM (SELECT sum(n) AS times FROM :rows GROUP BY h) AS distinct_"
        " GROUP BY times",
        rows=selected(population, {"h": _content(columns), "n": population.count or literal(1)}),
    )
    return {int(times): int(rows) for times, rows in population.engine.rows(query)}


def _are_beyond_chance(
    population: Population,
    columns: Sequence[Column],
    found: dict[int, int],
    repeats: int,
    *,
    share: float = 1,
    is_rough: bool = False,
) -> bool:
    """Whether more rows recur than chance explains, in a table that is there `repeats` times.

    The population has this `share` of its distinct rows. If it is a sample, and so `is_rough`
    anyway, only some of its pairs are counted.
    """
    recurring = sum(rows for times, rows in found.items() if times > repeats)
    if recurring < _FEWEST_COPIED:
        return False
    distinct, size = sum(found.values()), sum(times * rows for times, rows in found.items())
    agreeing, near = _pairs_by_column(
        population, columns, max(distinct // _ROWS_PAIRED, 1) if is_rough else 1
    )
    agreement = np.maximum((agreeing + distinct / 2) / (distinct**2 / 2), 1 / distinct)
    has_room = -np.log(agreement).sum() >= 1 + math.log(size / share / repeats)
    # For each pair that differs in one column alone, about so many agree in that one too.
    odds = np.minimum(agreement / np.maximum(1 - agreement, 1e-9), 1)
    return bool(has_room and recurring > 2 * (near * odds).sum() / share)


def _pairs_by_column(population: Population, columns: Sequence[Column], one_in: int) -> Floats:
    """[2, columns]: the pairs of distinct rows that agree in a column, and in all but that one.

    The last columns of a wide table count as one. They are estimated from `one_in` so many rows
    or, for the few pairs that all but agree, of their groups.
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
    summed = sql(
        "SELECT *, :total AS total FROM :distinct",
        total=folded(exp.Add, [*map(column, fields)]),
        distinct=aliased(distinct),
    )
    places = np.arange(2 * len(parts))
    asked = population.engine.inline_table({"k": places % len(parts), "rest": places // len(parts)})
    query = sql(
        "SELECT rest, k, sum(n * (n - 1)) FROM (SELECT rest, k, CAST(count(*) AS DOUBLE) AS n"
        " FROM (SELECT rest, k, total, rest * total - :own AS v FROM :summed CROSS JOIN :asked)"
        " AS picked WHERE (total + rest * (v - total)) % :one_in = 0 GROUP BY rest, k, v)"
        " AS groups GROUP BY rest, k",
        one_in=one_in,
        own=case([(literal(k), column(x)) for k, x in enumerate(fields)], subject=sql("k")),
        summed=aliased(summed),
        asked=aliased(asked, "asked"),
    )
    rest, k, ordered_pairs = population.engine.matrix(query).T
    pairs = np.zeros((2, len(parts)))
    pairs[rest.astype(int), k.astype(int)] = ordered_pairs / 2 * one_in ** (2 - rest)
    return pairs


def _numbered(population: Population, columns: Sequence[Column], repeats: int | None) -> Relation:
    """The rows in a scratch table, and last each one's unit and its place there. It sorts them."""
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
    return replace(
        relation, source=engine.materialise(query), columns=held, row_id=engine.row_id(held)
    )
