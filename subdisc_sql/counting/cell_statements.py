"""Rows as cell numbers, and coded rules as tests of those numbers.

A table of cells has one row for each distinct combination of class and cells. Its columns are
`g`, the class; `n`, how many rows it stands for; `w`, their mean survey weight, if there is one;
`h`, a hash of the combination; `k0`, `k1` and so on, each column's cell; and `cells`, the same
as a list, from which one narrow GROUP BY counts all the columns.
"""

import random
from collections.abc import Sequence

from sqlglot import exp

from subdisc_sql.features.codebook import NO_HOLE, Codebook, CodedColumn, CodedRule, Selector
from subdisc_sql.queries.build import (
    Sql,
    aliased,
    all_of,
    case,
    column,
    folded,
    literal,
    named,
    sql,
)
from subdisc_sql.rules.conditions import Operator
from subdisc_sql.sources.population import Population

HASH_MODULUS = 2**31 - 1
_BRANCHES = 8


def encoded_rows(population: Population, codebook: Codebook, weight_scale: float) -> Sql:
    cells = [
        named(_cell(population, coded), f"k{position}")
        for position, coded in enumerate(codebook.columns)
    ]
    rows = population.rows(coded.column.name for coded in codebook.columns)
    amounts = [named(sql("CAST(sum(n) AS BIGINT)"), "n")]
    if population.weight:
        amounts.append(named(sql("sum(w) / sum(n) * :scale", scale=weight_scale), "w"))
    return sql(
        "SELECT g, :amounts, :hash AS h, :keys, [:keys] AS cells"
        " FROM (SELECT cls AS g, n, w, :cells FROM :rows) AS coded GROUP BY g, :keys",
        amounts=amounts,
        hash=_hash([column("g"), *_keys(codebook)]),
        keys=_keys(codebook),
        cells=cells,
        rows=rows,
    )


def kept_rows(source: Sql, kept: Sql, group: Sql, codebook: Codebook, weighted: bool) -> Sql:
    """A table of cells with fewer rows, and `group` as its `g`."""
    return sql(
        "SELECT :group AS g, :amounts, h, :keys, cells FROM :source WHERE :kept",
        group=group,
        amounts=[column("n"), column("w")] if weighted else [column("n")],
        keys=_keys(codebook),
        source=source,
        kept=kept,
    )


def sums_by_cell(source: Sql, kept: Sql, key: Sql, amounts: Sequence[Sql]) -> Sql:
    """The sum of each amount by key and cell, for the keys from 0."""
    names = [f"a{position}" for position in range(len(amounts))]
    # Keys and amounts get a SELECT of their own, to be computed before the rows multiply.
    keyed = sql(
        "SELECT :key AS k, :amounts, cells FROM :source WHERE :kept",
        key=key,
        amounts=[named(amount, alias) for amount, alias in zip(amounts, names, strict=True)],
        source=source,
        kept=kept,
    )
    return sql(
        "SELECT k, cell, :sums FROM (SELECT k, :amounts, unnest(cells) AS cell FROM :keyed"
        " WHERE k >= 0 AND a0 > 0) AS spread GROUP BY k, cell",
        sums=[exp.Sum(this=column(alias)) for alias in names],
        amounts=[column(alias) for alias in names],
        keyed=aliased(keyed),
    )


def sums_by_keys(source: Sql, kept: Sql, keys: Sequence[Sql], amounts: Sequence[Sql]) -> Sql:
    return sql(
        "SELECT :keys, :sums FROM :source WHERE :kept GROUP BY :positions",
        keys=keys,
        sums=[exp.Sum(this=amount) for amount in amounts],
        source=source,
        kept=kept,
        positions=[literal(position + 1) for position in range(len(keys))],
    )


def meets(codebook: Codebook, rule: CodedRule) -> Sql:
    """Never NULL, as a missing value has a cell of its own."""
    return all_of([_selects(codebook.selectors[position]) for position in rule])


def conditions_met(codebook: Codebook, rule: CodedRule) -> Sql:
    """The length of the rule's longest prefix that a row meets."""
    failures = [
        (negated(meets(codebook, (position,))), literal(met)) for met, position in enumerate(rule)
    ]
    return case(failures, literal(len(rule)))


def first_met(codebook: Codebook, rules: Sequence[CodedRule]) -> Sql:
    """The position of the first rule that a row meets, or the number of rules."""
    branches = [(meets(codebook, rule), literal(position)) for position, rule in enumerate(rules)]
    return case(branches, literal(len(rules)))


def negated(test: Sql) -> Sql:
    return exp.Not(this=exp.Paren(this=test))


def either(test: Sql, if_true: int, if_false: int = 0) -> Sql:
    return case([(test, literal(if_true))], literal(if_false))


def _selects(selector: Selector) -> Sql:
    key = f"k{selector.column}"
    if selector.low == selector.high:
        return exp.EQ(this=column(key), expression=literal(selector.low))
    within = exp.Between(this=column(key), low=literal(selector.low), high=literal(selector.high))
    if selector.hole == NO_HOLE:
        return within
    return all_of([within, exp.NEQ(this=column(key), expression=literal(selector.hole))])


def _keys(codebook: Codebook) -> list[Sql]:
    return [column(f"k{position}") for position in range(len(codebook.columns))]


def _cell(population: Population, coded: CodedColumn) -> Sql:
    """Cells come from the very tests that rules print, so the two agree on every row."""
    operator = Operator.AT_MOST if coded.is_ordered else Operator.EQUALS

    def test(cell: int) -> Sql:
        return population.test([coded.condition(operator, coded.values[cell - coded.first])])

    def search(low: int, high: int) -> Sql:
        step = -(-(high - low + 1) // _BRANCHES) if coded.is_ordered else 1
        if step == 1:
            return case([(test(cell), literal(cell)) for cell in range(low, high)], literal(high))
        *starts, last = range(low, high + 1, step)
        branches = [(test(start + step - 1), search(start, start + step - 1)) for start in starts]
        return case(branches, search(last, high))

    is_missing = population.test([coded.condition(Operator.MISSING)])
    return case([(is_missing, literal(coded.missing))], search(coded.first, coded.rest))


def _hash(keys: Sequence[Sql]) -> Sql:
    """Plain arithmetic gives every engine the same hash. Factors over 2^31 make it 64-bit."""
    factors = random.Random(0)
    terms = [
        sql(":key * :a % :p", key=key, a=2**31 + factors.getrandbits(31), p=HASH_MODULUS)
        for key in keys
    ]
    return sql(":total % :p", total=folded(exp.Add, terms), p=HASH_MODULUS)
