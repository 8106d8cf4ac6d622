"""k-anonymity, l-diversity, p-sensitivity and t-closeness."""

import math
from collections.abc import Sequence

from subdisc_sql.disclosure.findings import Anonymity
from subdisc_sql.engines.base import Engine
from subdisc_sql.errors import InputError
from subdisc_sql.queries import anonymity as statements
from subdisc_sql.queries.build import Sql, column, literal
from subdisc_sql.rules.columns import Kind
from subdisc_sql.rules.values import Value
from subdisc_sql.sources.population import Population

# Two equally frequent values have an entropy l of 2, which floating point puts just below it.
_ROUNDING = 1e-9


def measure_anonymity(
    released: Population,
    quasi: Sequence[str],
    value: Sql,
    block_cuts: Sequence[Value] | None,
    min_cell: int,
) -> Anonymity:
    """Group all released rows by `quasi`. `value` is the sensitive value, or NULL.

    With `block_cuts`, values are ordered and t is the earth mover's distance over their ranks.
    The cuts only spread the sorting: any will do.
    """
    engine = released.engine
    for name in quasi:
        if (found := released.relation.column(name)).kind is Kind.OTHER:
            raise InputError(f"--quasi cannot group by {name!r}, which holds {found.type_name}.")
    keys = [released.field(name) for name in quasi]
    rows = released.rows(quasi, extra={"secret": value})
    with engine.scratch_scope():
        cells = engine.materialise(statements.cells(rows, keys, column("secret")))
        [(k, distinct, entropy, groups, small)] = engine.rows(
            statements.diversity(cells, keys, min_cell)
        )
        if block_cuts is None:
            [(known,)] = engine.rows(statements.known_rows(cells))
            [(t,)] = engine.rows(statements.categorical_distance(cells, keys, int(known)))
        else:
            t = _ordered_distance(engine, rows, cells, keys, block_cuts)
    return Anonymity(
        quasi=tuple(quasi),
        k=int(k),
        l=int(distinct),
        entropy_l=math.floor(entropy + _ROUNDING),
        p=int(distinct),
        t=max(0.0, round(float(t), 12)),
        groups=int(groups),
        small_group_rows=int(small),
    )


def _ordered_distance(
    engine: Engine, rows: Sql, cells: Sql, keys: Sequence[Sql], block_cuts: Sequence[Value]
) -> float:
    counted = engine.materialise(statements.value_counts(cells, list(map(literal, block_cuts))))
    ranked = engine.materialise(statements.ranked_values(counted))
    values = engine.materialise(statements.summed_values(ranked))
    distinct, known, last_sum = map(float, engine.rows(statements.last_value(values))[0])
    if distinct == 1:
        return 0.0
    positions = statements.positions(rows, column("secret"), values)
    query = statements.ordered_distance(cells, keys, values, positions, (distinct, known, last_sum))
    return float(engine.rows(query)[0][0]) / (known * (distinct - 1))
