"""Samples of a large population."""

from collections.abc import Collection
from dataclasses import replace

from subdisc_sql.queries.build import Sql, call, column, sql
from subdisc_sql.sources.population import Population
from subdisc_sql.sources.relation import columns_in


def random_rows(population: Population, share: float) -> Population:
    """About this share of the rows in a scratch table, each drawn by itself.

    Which ones hangs on their order and on the engine, so they serve only as a screen.
    """
    draw = call("hash", population.relation.row_id or sql("random()"))
    is_drawn = sql("abs(:draw % :steps) < :end", draw=draw, steps=2**20, end=round(share * 2**20))
    names = [each.name for each in population.relation.columns]
    return _copied(population.restricted(is_drawn, same_mean=True), names)


def target_columns(population: Population) -> set[str]:
    """The columns that the target, the counts and the weights read."""
    target = population.target
    own: list[Sql] = [*population.class_tests, *target.amounts.values()]
    own += [*target.score_amounts.values(), *filter(None, (population.count, population.weight))]
    relation = population.relation
    return set().union(*(columns_in(each, relation) for each in dict.fromkeys(own)))


def _copied(population: Population, names: Collection[str]) -> Population:
    """The rows in a scratch table, with these columns and those that the target and unit read."""
    relation, unit = population.relation, population.unit
    wanted = {
        *names,
        *target_columns(population),
        *(columns_in(unit.key, relation) if unit else ()),
    }
    columns = tuple(each for each in relation.columns if each.name in wanted)
    query = sql(
        "SELECT :fields FROM :source WHERE :condition",
        fields=[column(each.name) for each in columns],
        source=relation.source,
        condition=population.condition,
    )
    source, row_id = population.engine.materialise(query), population.engine.row_id(columns)
    return replace(
        population,
        relation=replace(relation, source=source, columns=columns, row_id=row_id),
        condition=sql("TRUE"),
        features=tuple(each for each in population.features if each.name in names),
    )
