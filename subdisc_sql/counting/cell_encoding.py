"""A population as a table of cells.

It has one row for each distinct combination of class and cells. Its columns are `g`, the class;
`n`, how many rows it stands for; `w`, their mean survey weight, if there is one; `h`, a hash of
the combination; and `k0`, `k1` and so on, each column's cell.
"""

import random
from collections.abc import Sequence

from sqlglot import exp

from subdisc_sql.features.codebook import Codebook, CodedColumn
from subdisc_sql.queries.build import Sql, case, column, folded, literal, named, sql
from subdisc_sql.rules.conditions import Operator
from subdisc_sql.sources.population import Population

HASH_MODULUS = 2**31 - 1
_BRANCHES = 8


def encoded_rows(population: Population, codebook: Codebook, weight_scale: float) -> Sql:
    keys = [column(f"k{position}") for position in range(len(codebook.columns))]
    cells = [
        named(_cell(population, coded), key.name)
        for key, coded in zip(keys, codebook.columns, strict=True)
    ]
    rows = population.rows(coded.column.name for coded in codebook.columns)
    amounts = [named(sql("CAST(sum(n) AS BIGINT)"), "n")]
    if population.weight:
        amounts.append(named(sql("sum(w) / sum(n) * :scale", scale=weight_scale), "w"))
    return sql(
        "SELECT g, :amounts, :hash AS h, :keys"
        " FROM (SELECT cls AS g, n, w, :cells FROM :rows) AS coded GROUP BY g, :keys",
        amounts=amounts,
        hash=_hash([column("g"), *keys]),
        keys=keys,
        cells=cells,
        rows=rows,
    )


def _cell(population: Population, coded: CodedColumn) -> Sql:
    """Cells come from the very tests that rules print, so the two agree on every row."""
    operator = Operator.AT_MOST if coded.is_ordered else Operator.EQUALS

    def test(cell: int) -> Sql:
        return population.test([coded.condition(operator, coded.values[cell - coded.first])])

    def first_of(cells: Sequence[int], otherwise: int) -> Sql:
        return case([(test(cell), literal(cell)) for cell in cells], literal(otherwise))

    def search(low: int, high: int) -> Sql:
        step = -(-(high - low + 1) // _BRANCHES)
        if step == 1:
            return first_of(range(low, high), high)
        *starts, last = range(low, high + 1, step)
        branches = [(test(start + step - 1), search(start, start + step - 1)) for start in starts]
        return case(branches, search(last, high))

    is_missing = population.test([coded.condition(Operator.MISSING)])
    if coded.is_ordered:
        present = search(coded.first, coded.rest)
    else:
        present = first_of(coded.by_frequency, coded.rest)
    return case([(is_missing, literal(coded.missing))], present)


def _hash(keys: Sequence[Sql]) -> Sql:
    """Plain arithmetic gives every engine the same hash. Factors over 2^31 make it 64-bit."""
    factors = random.Random(0)
    terms = [
        sql(":key * :a % :p", key=key, a=2**31 + factors.getrandbits(31), p=HASH_MODULUS)
        for key in keys
    ]
    return sql(":total % :p", total=folded(exp.Add, terms), p=HASH_MODULUS)
