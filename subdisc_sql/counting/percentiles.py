"""A target's percentile in sets of a population's rows."""

from collections.abc import Sequence
from typing import NamedTuple

from subdisc_sql.model.conditions import Conjunction, columns_read
from subdisc_sql.queries.build import Sql, any_of, literal, sql
from subdisc_sql.sources.distributions import Distributions
from subdisc_sql.sources.population import Population
from subdisc_sql.targets.base import Percentile


class RowSet(NamedTuple):
    """The rows that meet some conditions, and none of the conjunctions in `unless`."""

    conditions: Conjunction
    unless: Sequence[Conjunction] = ()


def distributions_of(
    population: Population,
    asked: Percentile,
    sets: Sequence[RowSet],
    group: Sql | None = None,
    groups: int = 1,
) -> Distributions:
    """The distribution of the number in each set, within each `group` of rows."""
    tested = (x for each in sets for rule in (each.conditions, *each.unless) for x in rule)
    rows = population.rows(
        columns_read(tested), extra={"v": asked.number, "grp": group or literal(0)}
    )
    tests = [
        sql(
            ":own AND NOT COALESCE(:other, FALSE)",
            own=population.test(each.conditions),
            other=any_of([*map(population.test, each.unless)]),
        )
        for each in sets
    ]
    return Distributions(population.engine, rows, tests, groups, bool(population.weight))
