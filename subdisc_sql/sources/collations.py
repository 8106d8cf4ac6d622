"""Columns whose collation makes different texts equal, such as 'Paris' and 'PARIS'."""

from dataclasses import replace

from subdisc_sql.queries.build import column, named, sql
from subdisc_sql.sources.population import Population

_FIRST_SPELLING = 'min(CAST(:x AS TEXT) COLLATE "binary") OVER (PARTITION BY :x)'


def one_spelling_each(population: Population) -> Population:
    """The population with each collated feature in one spelling per value, compared by bytes.

    A rule on that spelling selects the same rows of the source, under the source's collation.
    Without this, a statement that groups several columns at once would lend one's collation
    to the others, and a value's spelling would depend on the order of the rows.
    """
    collated = {each.name for each in population.features if each.is_collated}
    if not collated:
        return population
    relation = population.relation
    fields = [
        named(sql(_FIRST_SPELLING, x=column(name)), name) if name in collated else column(name)
        for name in (each.name for each in relation.columns)
    ]
    query = "SELECT :fields FROM :source WHERE :condition"
    copy = population.engine.materialise(
        sql(query, fields=fields, source=relation.source, condition=population.condition)
    )
    return replace(
        population, relation=replace(relation, source=copy, row_id=None), condition=sql("TRUE")
    )
