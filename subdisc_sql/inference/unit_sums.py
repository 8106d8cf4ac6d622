"""Sums of amounts over each unit, and of their products over all units, inside and outside sets.

A score is a weighted sum of amounts, so these give the variance of any score. Rows without a unit
are each their own, and their products simply add up.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from itertools import combinations_with_replacement, permutations
from typing import NamedTuple, Self

import numpy as np
from sqlglot import exp

from subdisc_sql.arrays import Floats, Ints, batched
from subdisc_sql.counting.patterns import Moments
from subdisc_sql.model.conditions import Conjunction
from subdisc_sql.model.tally import Tally
from subdisc_sql.progress import in_turn
from subdisc_sql.queries.build import Sql, aliased, case, column, folded, literal, named, sql
from subdisc_sql.sources.population import Population

_BITS = 50
_SPLITS_AT_ONCE = 200
# A statement holds a group for each unit and split, so a long table takes fewer splits at once.
_ROWS_TIMES_SPLITS = 40_000_000
# PostgreSQL refuses a product that underflows.
_LEAST_WEIGHT = 1e-60


class Split(NamedTuple):
    """The rows that meet some conditions, against the other rows `among` a wider set.

    Rows that meet one of the conjunctions in `unless` are on neither side.
    """

    inside: Conjunction
    among: Conjunction = ()
    unless: tuple[Conjunction, ...] = ()


@dataclass(frozen=True)
class UnitSums:
    """For each split, sums over the units of powers of their weighted totals of some amounts.

    The first amount is 1. A unit's totals are those inside the split, then those outside it:
    `first` is [splits, 2 * amounts], and `second` has that axis twice. `third` is [splits, amounts,
    amounts, amounts], of the inside alone. `units` counts those that have a row inside.
    """

    first: Floats
    second: Floats
    third: Floats
    units: Floats

    @classmethod
    def zeros(cls, shape: tuple[int, ...], width: int) -> Self:
        tails = (2 * width,), (2 * width,) * 2, (width,) * 3, ()
        return cls(*(np.zeros(shape + tail) for tail in tails))

    @classmethod
    def of_classes(cls, inside: Tally, outside: Tally) -> Self:
        """From independent rows that are [splits, (in a class, not in it)], with no statement.

        The second amount marks the class. `third` stays zero, as a rate's interval has no use
        for it.
        """
        sums = cls.zeros(inside.rows.shape[:1], 2)
        for at, side in ((0, inside), (2, outside)):
            weight, squares = (np.where(side.rows > 0.5, x, 0) for x in (side.weight, side.squares))
            sums.first[:, at], sums.first[:, at + 1] = weight.sum(axis=1), weight[:, 0]
            sums.second[:, at : at + 2, at : at + 2] = squares[:, 0, None, None]
            sums.second[:, at, at] = squares.sum(axis=1)
        sums.units[:] = inside.rows.sum(axis=1)
        return sums

    @property
    def width(self) -> int:
        return int(self.third.shape[-1])

    def __getitem__(self, index: int | slice | tuple[slice, slice]) -> "UnitSums":
        return UnitSums(*(getattr(self, each.name)[index] for each in fields(self)))


def count_unit_sums(
    population: Population, amounts: Sequence[Sql], splits: Sequence[Split]
) -> UnitSums:
    """Count the sums of 1 and of these `amounts`, which are expressions on the source's columns."""
    return count_unit_sums_by_group(population, amounts, splits, literal(0), 1)[0]


def count_unit_sums_by_group(
    population: Population, amounts: Sequence[Sql], splits: Sequence[Split], group: Sql, groups: int
) -> UnitSums:
    """The same for each `group` of rows, a number from 0, along a further first axis."""
    amounts = [literal(1.0), *amounts]
    sums = UnitSums.zeros((groups, len(splits)), len(amounts))
    size = _SPLITS_AT_ONCE
    key = population.unit.key if population.unit and population.copies == 1 else None
    if key:
        size = min(size, max(_ROWS_TIMES_SPLITS // max(population.size, 1), 1))
    for at, batch in enumerate(in_turn(batched(splits, size), "the tests")):
        own = sums[:, at * size : (at + 1) * size]
        counter = _SplitStatements(population, amounts, batch, group)
        if not key or counter.add_units(own, key):
            counter.add_single_rows(own)
    return sums


class _SplitStatements:
    """The statements for some splits. Rows are merged first, and then paired with each split."""

    def __init__(
        self, population: Population, amounts: Sequence[Sql], splits: Sequence[Split], group: Sql
    ) -> None:
        self._population = population
        self._amounts = amounts
        self._splits = splits
        self._group = group
        self._keys = Moments(population, (x for s in splits for x in (*s[:2], *s.unless)))

    def add_single_rows(self, sums: UnitSums) -> None:
        """Add the rows that have no key. So many `copies` of one have that many times its total."""
        width, unit, copies = sums.width, self._population.unit, self._population.copies
        products = [each for degree in (1, 2, 3) for each in _products(width, degree)]
        terms = [sql("sum(n)"), *(sql("sum(n * :x)", x=_product("z", x)) for x in products)]
        merged = sql(
            "SELECT grp, :keys, :terms FROM :rows WHERE :is_single GROUP BY grp, :keys",
            keys=self._keys.names,
            terms=_numbered("t", terms),
            rows=self._rows(unit.key if unit else None),
            is_single=sql("unit_key IS NULL" if unit else "TRUE"),
        )
        query = sql(
            "SELECT grp, q, is_inside, :sums FROM :sided GROUP BY grp, q, is_inside",
            sums=[sql("sum(:t)", t=column(f"t{at}")) for at in range(len(terms))],
            sided=self._sided(merged),
        )
        found = self._population.engine.matrix(query)
        for is_inside in (True, False):
            side = found[found[:, 2] == is_inside]
            place = side[:, 0].astype(int), side[:, 1].astype(int)
            sums.units[place] += side[:, 3] * is_inside / copies
            for product, totals in zip(products, side[:, 4:].T, strict=True):
                if is_inside or len(product) < 3:
                    factors = [at + width * (not is_inside) for at in product]
                    _add(sums, place, factors, totals * float(copies) ** (len(product) - 1))

    def add_units(self, sums: UnitSums, key: Sql) -> bool:
        """Add the rows that have a unit, and say whether any has none."""
        width = sums.width
        terms = [sql("sum(n * :z)", z=column(f"z{at}")) for at in range(width)]
        merged = sql(
            "SELECT grp, unit_key, :keys, :terms FROM :rows GROUP BY grp, unit_key, :keys",
            keys=self._keys.names,
            terms=_numbered("t", terms),
            rows=self._rows(key),
        )
        totals = [
            sql("sum(:share * :t)", share=sql(share), t=column(f"t{at}"))
            for share in ("is_inside", "1 - is_inside")
            for at in range(width)
        ]
        by_unit = sql(
            "SELECT grp, q, CASE WHEN unit_key IS NULL THEN 1 ELSE 0 END AS is_single,"
            " max(is_inside) AS has_inside, :totals FROM :sided GROUP BY grp, q, unit_key",
            totals=_numbered("u", totals),
            sided=self._sided(merged),
        )
        products = [*_products(2 * width, 1), *_products(2 * width, 2), *_products(width, 3)]
        query = sql(
            "SELECT grp, q, is_single, sum(has_inside), :sums FROM :units"
            " GROUP BY grp, q, is_single",
            sums=[sql("sum(:x)", x=_product("u", each)) for each in products],
            units=aliased(by_unit),
        )
        found = self._population.engine.matrix(query)
        whole = found[found[:, 2] == 0]
        place = whole[:, 0].astype(int), whole[:, 1].astype(int)
        sums.units[place] += whole[:, 3]
        for product, found_totals in zip(products, whole[:, 4:].T, strict=True):
            _add(sums, place, product, found_totals)
        return len(whole) < len(found)

    def _rows(self, key: Sql | None) -> Sql:
        """The rows with their keys, and each amount times one row's weight as `z0`, `z1`..."""
        population, amounts = self._population, self._amounts
        extra = {f"a{at}": each for at, each in enumerate(amounts)} | {"grp": self._group}
        if key:
            extra["unit_key"] = key
        template = "GREATEST(w / n, :least) * :a" if population.weight else "CAST(:a AS DOUBLE)"
        weighted = [
            sql(template, a=column(f"a{at}"), least=_LEAST_WEIGHT) for at in range(len(amounts))
        ]
        query = sql(
            "SELECT *, :keys, :weighted FROM :rows",
            keys=self._keys.fields,
            weighted=_numbered("z", weighted),
            rows=population.rows(self._keys.columns, extra=extra),
        )
        return aliased(query)

    def _sided(self, merged: Sql) -> Sql:
        """Each merged row once for each split `q` that it is in, with `is_inside` as 1 or 0."""
        sides = [[(side, split.unless) for side in split[:2]] for split in self._splits]
        places = {each: at for at, each in enumerate(dict.fromkeys(x for s in sides for x in s))}
        bit = "CASE WHEN :test THEN CAST(:bit AS BIGINT) ELSE 0 END"
        words = [
            folded(
                exp.Add,
                [sql(bit, test=self._keys.test(*x), bit=1 << at) for at, x in enumerate(batch)],
            )
            for batch in batched([*places], _BITS)
        ]
        word, shift = np.divmod([[places[each] for each in pair] for pair in sides], _BITS)
        asked = {"q": np.arange(len(sides)), "own_word": word[:, 0], "own_bit": shift[:, 0]}
        asked |= {"wide_word": word[:, 1], "wide_bit": shift[:, 1]}

        def marked(side: str) -> Sql:
            branches = [(literal(at), column(f"word{at}")) for at in range(len(words))]
            picked = case(branches, literal(0), subject=column(f"{side}_word"))
            return sql("(:word >> :bit) & 1", word=picked, bit=column(f"{side}_bit"))

        query = sql(
            "SELECT *, CAST(:inside AS INTEGER) AS is_inside FROM (SELECT *, :words FROM :merged)"
            " AS marked CROSS JOIN :asked WHERE :among = 1",
            inside=marked("own"),
            among=marked("wide"),
            words=_numbered("word", words),
            merged=aliased(merged),
            asked=aliased(self._population.engine.inline_table(asked), "asked"),
        )
        return aliased(query)


def _products(width: int, degree: int) -> Iterator[tuple[int, ...]]:
    return combinations_with_replacement(range(width), degree)


def _product(stem: str, factors: Sequence[int]) -> Sql:
    return folded(exp.Mul, [column(f"{stem}{at}") for at in factors])


def _numbered(stem: str, values: Sequence[Sql]) -> list[Sql]:
    return [named(value, f"{stem}{at}") for at, value in enumerate(values)]


def _add(sums: UnitSums, place: tuple[Ints, Ints], factors: Sequence[int], totals: Floats) -> None:
    power = (sums.first, sums.second, sums.third)[len(factors) - 1]
    for order in set(permutations(factors)):
        index: tuple[Ints | int, ...] = (*place, *order)
        power[index] += totals
