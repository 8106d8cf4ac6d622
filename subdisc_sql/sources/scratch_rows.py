"""Some columns of a population's rows, put into a scratch table as they are or merged."""

from collections.abc import Collection
from dataclasses import replace

from subdisc_sql.columns import Column, Kind
from subdisc_sql.queries.build import Sql, column, named, sql
from subdisc_sql.sources.population import Population
from subdisc_sql.sources.relation import columns_in


def target_columns(population: Population) -> set[str]:
    """The columns that the target, the counts and the weights read."""
    target = population.target
    own: list[Sql] = [*population.class_tests, *target.amounts.values()]
    own += [*target.score_amounts.values(), *filter(None, (population.count, population.weight))]
    relation = population.relation
    return set().union(*(columns_in(each, relation) for each in dict.fromkeys(own)))


def merged_rows(population: Population, names: Collection[str], copies: int = 1) -> Population:
    """The distinct rows in a scratch table, each with its count, in which so many `copies` are one.

    The population has no count of its own.
    """
    times = Column(population.relation.unused_name("subdisc_times"), Kind.INTEGER)
    columns = _needed(population, names)
    count = sql("CAST(ceil(count(*) / :copies) AS BIGINT)", copies=float(copies))
    query = sql(
        "SELECT :fields, :count FROM :source WHERE :condition GROUP BY :fields",
        fields=[column(each.name) for each in columns],
        count=named(count, times.name),
        source=population.relation.source,
        condition=population.condition,
    )
    return replace(_kept(population, query, (*columns, times), names), count=column(times.name))


def copied_rows(population: Population, names: Collection[str]) -> Population:
    """The rows in a scratch table."""
    columns = _needed(population, names)
    query = sql(
        "SELECT :fields FROM :source WHERE :condition",
        fields=[column(each.name) for each in columns],
        source=population.relation.source,
        condition=population.condition,
    )
    return _kept(population, query, columns, names)


def _needed(population: Population, names: Collection[str]) -> tuple[Column, ...]:
    """These columns, and those that the target and unit read."""
    relation, unit = population.relation, population.unit
    wanted = {
        *names,
        *target_columns(population),
        *(columns_in(unit.key, relation) if unit else ()),
    }
    return tuple(each for each in relation.columns if each.name in wanted)


def _kept(
    population: Population, query: Sql, columns: tuple[Column, ...], names: Collection[str]
) -> Population:
    source, row_id = population.engine.materialise(query), population.engine.row_id(columns)
    return replace(
        population,
        relation=replace(population.relation, source=source, columns=columns, row_id=row_id),
        condition=sql("TRUE"),
        features=tuple(each for each in population.features if each.name in names),
    )
