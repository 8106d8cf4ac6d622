"""The metric itself in sets of rows, exactly as the engine would give it, group by group."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from subdisc_sql.arrays import Floats
from subdisc_sql.counting.percentiles import RowSet, distributions_of, rows_and_tests
from subdisc_sql.methods.comparing.metric import Metric
from subdisc_sql.queries.build import Sql, sql
from subdisc_sql.sources.distributions import members
from subdisc_sql.sources.population import Population


class Levels(NamedTuple):
    """The rows and the metric, each as [groups, sets]. Without rows, only a sum has a value."""

    sizes: Floats
    values: Floats


def count_levels(
    population: Population, metric: Metric, sets: Sequence[RowSet], group: Sql, groups: int
) -> Levels:
    """`group` numbers the rows from 0."""
    rows, tests = rows_and_tests(population, sets, {"grp": group, **metric.fields})
    query = sql(
        "SELECT grp, q, sum(n), :totals FROM :members GROUP BY grp, q",
        totals=[*map(sql, metric.totals)],
        members=members(population.engine, rows, tests),
    )
    found, sums = population.engine.matrix(query), np.zeros((groups, len(sets), 3))
    sums[found[:, 0].astype(int), found[:, 1].astype(int)] = found[:, 2:]
    sizes, top, bottom = np.moveaxis(sums, -1, 0)
    if asked := metric.percentile:
        values = distributions_of(population, asked, sets, group, groups)
        return Levels(sizes, values.percentiles(asked.level)[..., 0])
    return Levels(sizes, top / np.where(bottom == 0, np.nan, bottom) if metric.is_ratio else top)
