"""The rows that the search for a unit reads, and what one scan of them shows."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from subdisc_sql.arrays import batched
from subdisc_sql.columns import Column, Kind
from subdisc_sql.inference.sampling import random_rows
from subdisc_sql.queries.build import Sql, aliased, call, column, named, sql
from subdisc_sql.sources.key_names import names_key
from subdisc_sql.sources.population import Population

# A unit matters if it makes a mean's variance so many times that of independent rows.
LEAST_DESIGN_EFFECT = 1.1
# A large table is screened on this many rows times the root of its own. If each row has one
# other in its unit, they hold 5,000 such pairs whatever the table's size.
_ROWS_PER_ROOT = 100
_LARGEST_SHARE = 1 / 3
_COLUMNS_HASHED = 32


class Span(NamedTuple):
    low: float
    high: float


@dataclass(frozen=True)
class Census:
    """A `share` of a population's rows, which are `size` in the source whatever they count for.

    `outcomes` have mean 0 and variance 1. `spans` has the ends of each column of whole numbers.
    `repeats` counts the rows that are equal to an earlier one, going by their first columns.
    """

    population: Population
    share: float
    size: int
    outcomes: tuple[Sql, ...]
    spans: Mapping[str, Span]
    repeats: int

    @classmethod
    def of(cls, population: Population, outcomes: Sequence[Sql]) -> Self:
        """Of all rows, or of a sample in a scratch table if they are many."""
        share = _ROWS_PER_ROOT / math.sqrt(population.size)
        if share > _LARGEST_SHARE or population.count:
            share = 1
        else:
            population = random_rows(population, share)
        content = [column(each.name) for each in content_columns(population)[:_COLUMNS_HASHED]]
        figures = [sql("count(*)"), sql("count(DISTINCT :h)", h=call("hash", *content or outcomes))]
        doubles = [sql("CAST(:y AS DOUBLE)", y=each) for each in outcomes]
        figures += [sql(f"{f}(:y)", y=y) for y in doubles for f in ("avg", "stddev_pop")]
        size, distinct, *moments = _aggregates(population, figures)
        standardised = tuple(
            sql("(:y - :mean) * :factor", y=y, mean=mean, factor=1 / deviation)
            for y, mean, deviation in zip(doubles, moments[::2], moments[1::2], strict=True)
            if 1e-150 < deviation < math.inf
        )
        spans = _whole_spans(population)
        return cls(population, share, int(size), standardised, spans, int(size - distinct))

    def over(self, population: Population) -> Self:
        """The same for all the rows that it was drawn from."""
        if self.share == 1:
            return replace(self, population=population)
        return replace(self, population=population, share=1, size=population.size)

    def rows(self, fields: Mapping[str, Sql], clip: float) -> Sql:
        """A table of these fields, and of the outcomes as `y0`, `y1`..., kept within `clip`."""
        clipped = {
            f"y{at}": sql("GREATEST(LEAST(:y, :high), :low)", y=y, high=clip, low=-clip)
            for at, y in enumerate(self.outcomes)
        }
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


def _whole_spans(population: Population) -> dict[str, Span]:
    """A frame holds whole numbers as floats as soon as one is missing, so those count too."""
    numbers = [each for each in source_columns(population) if each.kind.is_number]
    inexact = [each for each in numbers if each.kind is not Kind.INTEGER]
    fractions = _aggregates(
        population,
        (sql("max(CASE WHEN :x > floor(:x) THEN 1 END)", x=column(x.name)) for x in inexact),
    )
    broken = {each.name for each, has in zip(inexact, fractions, strict=True) if has}
    whole = [each for each in numbers if each.name not in broken]
    ends = _aggregates(
        population, (sql(f"{end}(:x)", x=value_of(x)) for x in whole for end in ("min", "max"))
    )
    return {x.name: Span(*pair) for x, *pair in zip(whole, ends[::2], ends[1::2], strict=True)}


def value_of(held: Column) -> Sql:
    """A column's value, which is missing where it is NaN or infinite."""
    if held.kind is not Kind.FLOAT:
        return column(held.name)
    return sql("CASE WHEN abs(:x) < :infinity THEN :x END", x=column(held.name), infinity=math.inf)
