"""A numeric target as each row's distance from the mean, and exact sums of it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from subdisc_sql.arrays import Floats
from subdisc_sql.queries.build import Sql, any_of, column, named, sql
from subdisc_sql.rules.conditions import Conjunction
from subdisc_sql.sources.population import Population


@dataclass(frozen=True)
class Deviations:
    """`distance` and `band` are expressions on the source's columns.

    The rows of a word share a band, a narrow range of distances, so popcounts bound a sum of
    distances closely from both sides. `typical` is the mean distance.
    """

    distance: Sql
    band: Sql
    bands: int
    typical: float
    largest: float

    @classmethod
    def of(cls, population: Population) -> Self:
        distance = sql("abs(:y - :mean)", y=population.target.value or [], mean=population.mean)
        query = sql(
            "SELECT sum(w * d) / sum(w), max(d) FROM :rows",
            rows=population.rows(extra={"d": distance}),
        )
        typical, largest = (float(each or 1) for each in population.engine.rows(query)[0])
        # The slack of the bounds must shrink as chance effects do, with the root of the rows.
        fineness = max(math.sqrt(population.size) / 2, 8.0)
        band = sql(
            "CAST(floor(:fineness * ln(1 + :distance / :unit)) AS INTEGER)",
            fineness=fineness,
            distance=distance,
            unit=typical / 4,
        )
        bands = int(fineness * math.log1p(4 * largest / typical)) + 2
        return cls(distance, band, bands, typical, largest)


def deviation_sums(
    population: Population,
    tests: Sequence[Sql],
    conjunctions: Sequence[Conjunction],
    factors: Sequence[Sql],
) -> Floats:
    """[tests, factors]: the sum of weight x (y - mean) x factor over the rows of each test.

    `conjunctions` must name every column that the tests and factors read. A factor may use
    `d`, the deviation itself.
    """
    names = [
        part.column for each in conjunctions for condition in each for part in condition.crisp()
    ]
    deviation = sql(":y - :mean", y=population.target.value or [], mean=population.mean)
    sums = [
        sql("sum(CASE WHEN :test THEN :amount ELSE 0 END)", test=test, amount=column(f"a{at}"))
        for test in tests
        for at in range(len(factors))
    ]
    amounts = [named(sql("w * d * :f", f=factor), f"a{at}") for at, factor in enumerate(factors)]
    rows = population.rows(names, extra={"d": deviation})
    query = "SELECT :sums FROM (SELECT *, :amounts FROM :rows) AS amounts"
    width = population.engine.batch_width
    found = [
        total or 0
        for start in range(0, len(sums), width)
        for total in population.engine.rows(
            sql(query, sums=sums[start : start + width], amounts=amounts, rows=rows)
        )[0]
    ]
    return np.array(found, dtype=np.float64).reshape(len(tests), len(factors))


def moment_sums(population: Population, conjunctions: Sequence[Conjunction], powers: int) -> Floats:
    """[conjunctions, powers]: the weighted sums of the deviations, and then of their squares."""
    distinct = list(dict.fromkeys(conjunctions))
    tests = [population.test(each) for each in distinct]
    sums = deviation_sums(population, tests, distinct, [sql("1"), sql("d")][:powers])
    place = {each: at for at, each in enumerate(distinct)}
    return sums[[place[each] for each in conjunctions]]


def uncovered_deviation(population: Population, conjunctions: Sequence[Conjunction]) -> float:
    covered = any_of([population.test(each) for each in conjunctions])
    uncovered = sql("NOT COALESCE(:covered, FALSE)", covered=covered)
    return float(deviation_sums(population, [uncovered], conjunctions, [sql("1")])[0, 0])
