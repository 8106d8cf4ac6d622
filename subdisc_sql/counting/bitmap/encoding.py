"""Building the bitmap index, in pieces that keep the engine busy and its memory bounded.

`x > t` is made from `x <= t`. A text column's values are numbered, and each bit of that number
is one test: 15 values take 4. The items are then put together a word at a time.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

from sqlglot import exp

from subdisc_sql.arrays import batched
from subdisc_sql.columns import Kind
from subdisc_sql.counting.bitmap import kernel
from subdisc_sql.model.conditions import AtMost, Conjunction, Operator, columns_read
from subdisc_sql.queries.build import (
    Sql,
    aliased,
    as_word,
    call,
    column,
    folded,
    literal,
    named,
    sql,
    union_all,
    word_column,
)
from subdisc_sql.sources.population import Population


@dataclass(frozen=True)
class Bands:
    """Narrow ranges of a score's distance from zero, which widen as the distance grows.

    The rows of a word share a band, so popcounts bound a sum of scores closely from both sides.
    """

    score: Sql
    fineness: float
    unit: float
    count: int

    @classmethod
    def of(cls, population: Population) -> Self | None:
        if (score := population.score_fields.get("score")) is None:
            return None
        typical, largest = population.spread
        # The slack of the bounds must shrink as chance effects do, with the root of the rows.
        fineness = max(math.sqrt(population.size) / 2, 8.0)
        count = int(fineness * math.log1p(4 * largest / typical)) + 2
        return cls(score, fineness, typical / 4, count)

    @property
    def distance(self) -> Sql:
        """A score's distance from zero, on the source's columns."""
        return sql("abs(:score)", score=self.score)

    @property
    def band(self) -> Sql:
        """The number of a row's band, on the source's columns."""
        template = "CAST(floor(:fineness * ln(1 + :distance / :unit)) AS INTEGER)"
        return sql(template, fineness=self.fineness, distance=self.distance, unit=self.unit)

    @property
    def middle(self) -> Sql:
        """The distance in the middle of a word's band."""
        template = ":unit * (exp((band + 0.5) / :fineness) - 1)"
        return sql(template, unit=self.unit, fineness=self.fineness)


# Testing a code's bit costs about half as much again as comparing a text.
_WORTH_A_CODE = 5


class Recipe:
    """How to make the items' words from the fewest tests of a row.

    `tests` read the source `columns`, as `Population.rows` names them, and the `codes`.
    `words` has an expression for each item, on the words `t0`, `t1`, ... of the tests.
    Where the statement `sorts` the rows, a code is lighter to carry than any text.
    """

    def __init__(self, population: Population, items: Sequence[Conjunction], sorts: bool) -> None:
        self._population = population
        self._items = set(items)
        self._positions: dict[Conjunction | str, int] = {}
        self.tests: list[Sql] = []
        self.codes: dict[str, Sql] = {}
        self.columns: list[str] = []
        coded = self._coded(items, fewest=1 if sorts else _WORTH_A_CODE)
        self.words = [coded[item] if item in coded else self._tested(item) for item in items]

    def _coded(self, items: Sequence[Conjunction], fewest: int) -> dict[Conjunction, Sql]:
        by_column: dict[str, list[Conjunction]] = defaultdict(list)
        for item in dict.fromkeys(items):
            if self._names_a_text(item):
                by_column[item[0].column].append(item)
        words = {}
        for name, own in by_column.items():
            if len(own) < fewest:
                continue
            code, first = f"code{len(self.codes)}", len(self.tests)
            texts = [str(item[0].value) for item in own]
            self.codes[code] = self._population.engine.position_among(
                self._population.relation.column(name), texts
            )
            bits = range(len(own).bit_length())
            self.tests += [
                sql("(:code & :bit) <> 0", code=column(code), bit=1 << bit) for bit in bits
            ]
            for position, item in enumerate(own, 1):
                words[item] = _all([_word(first + bit, bool(position >> bit & 1)) for bit in bits])
        return words

    def _names_a_text(self, item: Conjunction) -> bool:
        """Tell whether a value can be coded. Under a collation, a row could equal two texts."""
        if [(each.operator, type(each.value)) for each in item] != [(Operator.EQUALS, str)]:
            return False
        source = self._population.relation.column(item[0].column)
        return source.kind is Kind.TEXT and not source.is_collated

    def _tested(self, item: Conjunction) -> Sql:
        self.columns += columns_read(item)
        opposite = tuple(AtMost(each.column, each.kind, each.value) for each in item)
        if [each.operator for each in item] == [Operator.ABOVE] and opposite in self._items:
            return _all([_word(self._test(item[0].column)), _word(self._test(opposite), False)])
        return _word(self._test(item))

    def _test(self, key: Conjunction | str) -> int:
        """Give a test its place among the `tests`. A column name stands for having a value."""
        if key not in self._positions:
            self._positions[key] = len(self.tests)
            self.tests.append(
                sql(":x IS NOT NULL", x=self._population.field(key))
                if isinstance(key, str)
                else self._population.test(key)
            )
        return self._positions[key]


def _word(test: int, is_passed: bool = True) -> Sql:
    word = word_column("t", test)
    return word if is_passed else exp.BitwiseNot(this=word)


def _all(words: Sequence[Sql]) -> Sql:
    return folded(exp.BitwiseAnd, words)


# A class this large earns a scan of its own, which numbers its rows without sorting them.
_LARGE_CLASS = 100_000
_LARGE_TABLE = 200_000
# Words times items in one piece's hash table: about 100 MB.
_CELLS_AT_ONCE = 6_000_000
# Up to here, planning a list for each statement costs more than reading a whole stored one.
_LISTED_BITS = 20_000_000
# Words are signed, as DuckDB widens an unsigned one to 128 bits to count it. It refuses to
# shift a bit into the sign.
_TOP_BIT = "-9223372036854775807 - 1"


@dataclass(frozen=True)
class _Piece:
    """Some rows to encode. `first_id` is a multiple of 64 that no other piece reaches."""

    population: Population
    only_class: int | None = None
    has_own_ids: bool = False
    first_id: int = 0
    covers: Sql | None = None


def encode(population: Population, items: Sequence[Conjunction], bands: Bands | None) -> exp.Table:
    """Write the bitmap index of these items to a scratch table."""
    strata = _strata(population, bands)
    pieces = list(_pieces(population, len(items), bands))
    # A class that is numbered by a window keeps one thread busy, so several go side by side.
    statements = (
        union_all([_statement(piece, items, bands, strata) for piece in batch])
        for batch in batched(pieces, population.engine.parallel_branches)
    )
    if stores_list(population, len(items)):
        statements = (_with_stored_list(each, len(items)) for each in statements)
    table = population.engine.materialise(next(statements))
    for statement in statements:
        population.engine.append(table, statement)
    return table


def encoded_by_covers(
    population: Population, items: Sequence[Conjunction], bands: Bands | None, covers: Sql
) -> exp.Table:
    """The same index, in which the rows of a word also share the number `covers`."""
    strata = [*_strata(population, bands), "covers"]
    query = _statement(_Piece(population, covers=covers), items, bands, strata)
    return population.engine.materialise(query)


def stores_list(population: Population, items: int) -> bool:
    """Whether each word also holds its items as one list, which makes statements short."""
    engine = population.engine
    is_quick = engine.reads_lists_quickly and engine.has_scratch_tables
    return is_quick and population.size * items <= _LISTED_BITS


def _strata(population: Population, bands: Bands | None) -> list[str]:
    """What the rows of one word have in common."""
    amounts = ["n", "w"] if population.count or population.weight else []
    return ["cls", *amounts, *(["band"] if bands else [])]


def _pieces(population: Population, items: int, bands: Bands | None) -> Iterator[_Piece]:
    # Without scratch tables, each piece would be a scan in every statement.
    if population.size < _LARGE_TABLE or not population.engine.has_scratch_tables:
        yield _Piece(population)
        return
    sizes = population.totals.rows
    is_plain = _strata(population, bands) == ["cls"]
    large = [cls for cls, size in enumerate(sizes) if is_plain and size >= _LARGE_CLASS]
    small = [cls for cls, size in enumerate(sizes) if size and cls not in large]
    id_count = _id_count(population)
    for part, first_id in _ranges(population, id_count, items):
        for cls in large:
            # Where a class fills most of the table, the table's own row numbers are dense
            # enough, and unlike a window they let the scan run in parallel.
            yield _Piece(part, cls, 0 < id_count < 2 * sizes[cls], first_id)
        if len(small) == 1 and is_plain:
            yield _Piece(part, small[0], first_id=first_id)
        elif small:
            yield _Piece(part.of_classes(small) if large else part, first_id=first_id)


def _id_count(population: Population) -> int:
    relation = population.relation
    if relation.row_id is None:
        return 0
    query = sql("SELECT max(:id) FROM :source", id=relation.row_id, source=relation.source)
    return int(population.engine.rows(query)[0][0]) + 1


def _ranges(population: Population, id_count: int, items: int) -> Iterator[tuple[Population, int]]:
    row_id = population.relation.row_id
    length = 64 * max(_CELLS_AT_ONCE // max(items, 1), 1)
    if row_id is None or population.size <= length or id_count > 100 * population.size:
        yield population, 0
        return
    for start in range(0, id_count, length):
        within = sql(":id >= :start AND :id < :end", id=row_id, start=start, end=start + length)
        yield population.restricted(within, same_mean=True), start


def _statement(
    piece: _Piece, items: Sequence[Conjunction], bands: Bands | None, strata: list[str]
) -> Sql:
    population, engine = piece.population, piece.population.engine
    sorts = piece.only_class is None and population.size >= _LARGE_CLASS
    recipe = Recipe(population, items, sorts)
    fields = [population.field(name).name for name in dict.fromkeys(recipe.columns)]
    fields += recipe.codes
    extra = recipe.codes | ({"covers": piece.covers} if piece.covers else {})
    summaries: dict[str, Sql] = {}
    if bands:
        extra |= {"band": bands.band, "distance": bands.distance}
        summaries = {"nearest": sql("min(distance)"), "farthest": sql("max(distance)")}
        fields.append("distance")
    if piece.has_own_ids:
        extra["own_id"] = population.relation.row_id or literal(None)
        row_id: Sql = column("own_id")
    else:
        groups = [] if piece.only_class is not None else [column(name) for name in strata]
        row_id = _from(piece.first_id, engine.row_ordinal(list(groups)))
    word_id = column("slot") if len(strata) == 1 else _from(piece.first_id, engine.row_ordinal([]))
    bits = [as_word(call("bit_or", _bit_if(test)), "t", at) for at, test in enumerate(recipe.tests)]
    words = [as_word(word, "i", at) for at, word in enumerate(recipe.words)]
    return sql(
        "SELECT word, live, :columns FROM ("
        "SELECT :word_id AS word, :strata, bit_or(flag) AS live, :aggregates FROM ("
        " SELECT :carried, id >> 6 AS slot, CASE WHEN (id & 63) = 63 THEN :top_bit"
        " ELSE CAST(1 AS BIGINT) << (id & 63) END AS flag"
        " FROM (SELECT :carried, :row_id AS id FROM :rows) AS numbered"
        ") AS placed GROUP BY :strata, slot) AS tested",
        columns=[column(name) for name in (*strata, *summaries)] + words,
        word_id=word_id,
        top_bit=sql(_TOP_BIT),
        strata=[column(name) for name in strata],
        aggregates=[named(value, name) for name, value in summaries.items()] + bits,
        carried=[column(name) for name in (*strata, *fields)],
        row_id=row_id,
        rows=population.rows(recipe.columns, only_class=piece.only_class, extra=extra),
    )


def _with_stored_list(words: Sql, items: int) -> Sql:
    every = [kernel.stored(item) for item in range(kernel.LIVE, items)]
    return sql("SELECT *, [:every] AS items FROM :words", every=every, words=aliased(words))


def _bit_if(test: Sql) -> Sql:
    return exp.Case(ifs=[exp.If(this=test, true=column("flag"))], default=literal(0))


def _from(first: int, ordinal: Sql) -> Sql:
    return sql(":first + :ordinal", first=first, ordinal=ordinal) if first else ordinal
