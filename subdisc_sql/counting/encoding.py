"""Building the word table, in pieces that keep the engine busy and its memory bounded."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sqlglot import exp

from subdisc_sql.counting.deviations import Deviations
from subdisc_sql.counting.recipe import Recipe
from subdisc_sql.queries import words as queries
from subdisc_sql.queries.build import Sql, column, literal, sql, union_all
from subdisc_sql.rules.conditions import Conjunction
from subdisc_sql.sources.population import Population

# A class this large earns a scan of its own, which numbers its rows without sorting them.
_LARGE_CLASS = 100_000
_LARGE_TABLE = 200_000
# Words times items in one piece's hash table: about 100 MB.
_CELLS_AT_ONCE = 6_000_000
# Up to here, planning a list for each statement costs more than reading a whole stored one.
_LISTED_BITS = 20_000_000


@dataclass(frozen=True)
class _Piece:
    """Some rows to encode. `first_id` is a multiple of 64 that no other piece reaches."""

    population: Population
    only_class: int | None = None
    has_own_ids: bool = False
    first_id: int = 0


def encode(
    population: Population, items: Sequence[Conjunction], deviations: Deviations | None
) -> exp.Table:
    strata = _strata(population, deviations)
    pieces = list(_pieces(population, len(items), deviations))
    # A class that is numbered by a window keeps one thread busy, so several go side by side.
    step = population.engine.parallel_branches
    statements = (
        union_all(
            [_statement(piece, items, deviations, strata) for piece in pieces[at : at + step]]
        )
        for at in range(0, len(pieces), step)
    )
    if stores_list(population, len(items)):
        statements = (queries.with_stored_list(each, len(items)) for each in statements)
    table = population.engine.materialise(next(statements))
    for statement in statements:
        population.engine.append(table, statement)
    return table


def stores_list(population: Population, items: int) -> bool:
    """Whether each word also holds its items as one list, which makes statements short."""
    return population.engine.reads_lists_quickly and population.size * items <= _LISTED_BITS


def _strata(population: Population, deviations: Deviations | None) -> list[str]:
    """What the rows of one word have in common."""
    amounts = ["n", "w"] if population.count or population.weight else []
    return ["cls", *amounts, *(["band"] if deviations else [])]


def _pieces(population: Population, items: int, deviations: Deviations | None) -> Iterator[_Piece]:
    if population.size < _LARGE_TABLE:
        yield _Piece(population)
        return
    sizes = population.totals.rows
    is_plain = _strata(population, deviations) == ["cls"]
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
    piece: _Piece, items: Sequence[Conjunction], deviations: Deviations | None, strata: list[str]
) -> Sql:
    population, engine = piece.population, piece.population.engine
    sorts = piece.only_class is None and population.size >= _LARGE_CLASS
    recipe = Recipe(population, items, sorts)
    fields = [population.field(name).name for name in dict.fromkeys(recipe.columns)]
    fields += recipe.codes
    extra = dict(recipe.codes)
    summaries: dict[str, Sql] = {}
    if deviations:
        extra |= {"band": deviations.band, "distance": deviations.distance}
        summaries = {"nearest": sql("min(distance)"), "farthest": sql("max(distance)")}
        fields.append("distance")
    if piece.has_own_ids:
        extra["own_id"] = population.relation.row_id or literal(None)
        row_id: Sql = column("own_id")
    else:
        groups = [] if piece.only_class is not None else [column(name) for name in strata]
        row_id = _from(piece.first_id, engine.row_ordinal(list(groups)))
    return queries.encode(
        population.rows(recipe.columns, only_class=piece.only_class, extra=extra),
        fields,
        row_id=row_id,
        word_id=column("slot")
        if len(strata) == 1
        else _from(piece.first_id, engine.row_ordinal([])),
        strata=strata,
        tests=recipe.tests,
        items=recipe.words,
        summaries=summaries,
    )


def _from(first: int, ordinal: Sql) -> Sql:
    return sql(":first + :ordinal", first=first, ordinal=ordinal) if first else ordinal
