"""The rows that the search for a unit reads, and what one scan of them shows."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from subdisc_sql.arrays import batched
from subdisc_sql.columns import Column, Kind
from subdisc_sql.inference.sampling import random_rows
from subdisc_sql.queries.build import Sql, aliased, call, column, finite_value, literal, named, sql
from subdisc_sql.sources.key_names import names_key
from subdisc_sql.sources.population import Population

# A unit matters if it makes a mean's variance so many times that of independent rows.
LEAST_DESIGN_EFFECT = 1.1
# A large table is screened on this many rows times the root of its own. If each row has one
# other in its unit, they hold 5,000 such pairs up to the size at which memory caps them.
_ROWS_PER_ROOT, _MOST_ROWS = 100, 1_000_000
_LARGEST_SHARE = 1 / 3
_COLUMNS_HASHED = 32
# A larger outcome's square would overflow.
_LARGEST = 1e100
# A key's value stands for nobody if it looks so, and has so many times the rows of any other.
_PLACEHOLDER = re.compile(
    r"(0+|-\d+|9{3,})(\.0*)?|\W*|anonymous|guest|missing|n/?a|none|null|unknown", re.IGNORECASE
)
_PLACEHOLDER_ROWS = 10


class ValueRange(NamedTuple):
    low: float
    high: float


@dataclass(frozen=True)
class Census:
    """A `share` of a population's rows, which are `size` in the source whatever they count for.

    `outcomes` have mean 0 and variance 1, and the last `periods` of them only say in which period
    a row lies. `spans` has the ends of each column of whole numbers.
    `repeats` counts the rows that are equal to an earlier one, going by their first columns.
    """

    population: Population
    share: float
    size: int
    outcomes: tuple[Sql, ...]
    periods: int
    spans: Mapping[str, ValueRange]
    repeats: int

    @classmethod
    def of(cls, population: Population, measured: Sequence[Sql], periods: Sequence[Sql]) -> Self:
        """Of all rows, or of a sample in a scratch table if they are many."""
        outcomes = [*measured, *periods]
        [total] = (
            _aggregates(population, [sql("count(*)")]) if population.count else [population.size]
        )
        if (share := _ROWS_PER_ROOT / math.sqrt(total)) > _LARGEST_SHARE:
            share = 1
        else:
            share = min(share, _MOST_ROWS / total)
            population = random_rows(population, share)
        content = [column(each.name) for each in content_columns(population)[:_COLUMNS_HASHED]]
        figures = [sql("count(*)"), sql("count(DISTINCT :h)", h=call("hash", *content or outcomes))]
        doubles = [_within(sql("CAST(:y AS DOUBLE)", y=each), _LARGEST) for each in outcomes]
        figures += [sql(f"{f}(:y)", y=y) for y in doubles for f in ("avg", "stddev_pop")]
        numbers = [each for each in source_columns(population) if each.kind.is_number]
        found = _aggregates(population, [*figures, *(x for n in numbers for x in _span_of(n))])
        (size, distinct, *moments), spans = found[: len(figures)], found[len(figures) :]
        pairs = enumerate(zip(moments[::2], moments[1::2], strict=True))
        varying = {
            at: sql("(:y - :mean) * :factor", y=doubles[at], mean=mean, factor=1 / deviation)
            for at, (mean, deviation) in pairs
            if 1e-150 < deviation < math.inf
        }
        return cls(
            population,
            share,
            int(size),
            outcomes=tuple(varying.values()),
            periods=sum(at >= len(measured) for at in varying),
            spans={
                each.name: ValueRange(low, high)
                for each, (low, high, has_fraction) in zip(numbers, batched(spans, 3), strict=True)
                if not has_fraction
            },
            repeats=int(size - distinct),
        )

    def without_periods(self) -> Self:
        """A customer's rows may share a period by chance, but those of a day always do."""
        return replace(self, outcomes=self.outcomes[: len(self.outcomes) - self.periods], periods=0)

    def over(self, population: Population) -> Self:
        """The same for all the rows that it was drawn from."""
        if self.share == 1:
            return replace(self, population=population)
        return replace(self, population=population, share=1, size=round(self.size / self.share))

    def rows(self, fields: Mapping[str, Sql], clip: float) -> Sql:
        """A table of these fields, and of the outcomes as `y0`, `y1`..., kept within `clip`."""
        clipped = {f"y{at}": _within(y, clip) for at, y in enumerate(self.outcomes)}
        return selected(self.population, {**fields, **clipped})


def selected(population: Population, fields: Mapping[str, Sql]) -> Sql:
    """A table of these expressions, with one row for each of the source's that is counted."""
    query = sql(
        "SELECT :fields FROM :source WHERE :condition",
        fields=[named(value, name) for name, value in fields.items()],
        source=population.relation.source,
        condition=population.condition,
    )
    return aliased(query)


def source_columns(population: Population) -> list[Column]:
    """The plain columns that the table came with, whether or not rules may use them."""
    relation = population.relation
    derived = {each.name for each in relation.derived}
    return [x for x in relation.columns if x.kind is not Kind.OTHER and x.name not in derived]


def content_columns(population: Population) -> list[Column]:
    """The columns in which a copy equals its original. It may have been given a new key."""
    return [each for each in source_columns(population) if not names_key(each.name)]


def _within(value: Sql, limit: float) -> Sql:
    return sql("GREATEST(LEAST(:x, :high), :low)", x=value, high=limit, low=-limit)


def _aggregates(population: Population, figures: Iterable[Sql]) -> list[float]:
    engine, found = population.engine, list[float]()
    for batch in batched(list(figures), engine.batch_width):
        query = sql(
            "SELECT :figures FROM :source WHERE :condition",
            figures=batch,
            source=population.relation.source,
            condition=population.condition,
        )
        found += [float(each or 0) for each in engine.rows(query)[0]]
    return found


def _span_of(number: Column) -> list[Sql]:
    """Its ends, and whether it has a fraction. Whole numbers with a gap are floats in a frame."""
    fraction = (
        "max(0)" if number.kind is Kind.INTEGER else "max(CASE WHEN :x > floor(:x) THEN 1 END)"
    )
    ends = [sql(f"{end}(:x)", x=finite_value(number)) for end in ("min", "max")]
    return [*ends, sql(fraction, x=column(number.name))]


def key_of(population: Population, held: Column) -> Sql:
    """A key's value. It is also missing where a placeholder stands, as 0 may for every guest."""
    if not names_key(held.name) or not (held.kind.is_number or held.kind is Kind.TEXT):
        return finite_value(held)
    value = (
        sql("CAST(:x AS TEXT)", x=column(held.name))
        if held.kind is Kind.TEXT
        else finite_value(held)
    )
    query = sql(
        "SELECT v, count(*) AS size FROM :rows WHERE v IS NOT NULL GROUP BY v"
        " ORDER BY size DESC LIMIT 2",
        rows=selected(population, {"v": value}),
    )
    match population.engine.rows(query):
        case [(commonest, most), (_, second)] if most >= _PLACEHOLDER_ROWS * second:
            if _PLACEHOLDER.fullmatch(str(commonest)):
                return sql("NULLIF(:x, :nobody)", x=value, nobody=literal(commonest))
    return finite_value(held)
