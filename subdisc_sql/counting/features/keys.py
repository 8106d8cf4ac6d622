"""Numbers that name things, such as `household_id`. Their order means nothing, so none is cut."""

from collections.abc import Iterable
from typing import NamedTuple

from subdisc_sql.columns import Column
from subdisc_sql.queries.build import sql
from subdisc_sql.sources.key_names import names_key
from subdisc_sql.sources.population import Population

# A column with more values than this share of its rows identifies them.
NEARLY_UNIQUE = 0.9


class NumericKeys(NamedTuple):
    """The names of the keys whose values are `repeated`, and of those that are nearly `unique`."""

    repeated: frozenset[str]
    unique: frozenset[str]


def numeric_keys(population: Population, columns: Iterable[Column]) -> NumericKeys:
    """Those of the columns that are marked as keys, or hold whole numbers under a key's name."""
    repeated, unique = set[str](), set[str]()
    for each in columns:
        if each.is_key:
            repeated.add(each.name)
        elif each.kind.is_number and names_key(each.name):
            query = sql(
                "SELECT count(DISTINCT :x), sum(n), count(CASE WHEN :x > floor(:x) THEN 1 END)"
                " FROM :rows WHERE :x IS NOT NULL",
                x=population.field(each.name),
                rows=population.rows([each.name]),
            )
            [(distinct, present, fractions)] = population.engine.rows(query)
            if present and not fractions:
                (unique if distinct > NEARLY_UNIQUE * int(present) else repeated).add(each.name)
    return NumericKeys(frozenset(repeated), frozenset(unique))
