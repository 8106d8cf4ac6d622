"""A target's percentile in sets of a population's rows."""

from collections.abc import Mapping, Sequence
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


def rows_and_tests(
    population: Population, sets: Sequence[RowSet], extra: Mapping[str, Sql]
) -> tuple[Sql, list[Sql]]:
    """The population's rows with these `extra` fields, and each set as a test on them."""
    tested = (x for each in sets for rule in (each.conditions, *each.unless) for x in rule)
    tests = [
        sql(
            ":own AND NOT COALESCE(:other, FALSE)",
            own=population.test(each.conditions),
            other=any_of([*map(population.test, each.unless)]),
        )
        for each in sets
    ]
    return population.rows(columns_read(tested), extra=extra), tests


def distributions_of(
    population: Population,
    asked: Percentile,
    sets: Sequence[RowSet],
    group: Sql | None = None,
    groups: int = 1,
) -> Distributions:
    """The distribution of the number in each set, within each `group` of rows."""
    rows, tests = rows_and_tests(population, sets, {"v": asked.number, "grp": group or literal(0)})
    return Distributions(population.engine, rows, tests, groups, bool(population.weight))
