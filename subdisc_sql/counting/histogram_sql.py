"""The SQL of the histogram counter: a population as a table of cells, and statements on it.

The table has one row for each distinct combination of class and cells. Its columns are `g`, the
class; `n`, how many rows it stands for; `w`, their mean survey weight, if there is one; `h`, a hash
of the combination; and `k0`, `k1` and so on, each column's cell.

A search sends thousands of tests on cells, and as trees they would take as long to build and
render as to run. They are text instead, which is safe: they hold only whole numbers, our own column
names, and SQL that is the same in every dialect.
"""

import random
from collections.abc import Iterable, Mapping, Sequence

from sqlglot import exp

from subdisc_sql.arrays import batched
from subdisc_sql.counting.features.codebook import NO_HOLE, Codebook, CodedColumn, CodedRule
from subdisc_sql.model.conditions import Operator
from subdisc_sql.queries.build import (
    Sql,
    call,
    case,
    column,
    first_passed,
    folded,
    literal,
    named,
    sql,
    union_all,
)
from subdisc_sql.sources.population import Population

HASH_MODULUS = 2**31 - 1


def encoded_rows(population: Population, codebook: Codebook) -> Sql:
    keys = [column(f"k{position}") for position in range(len(codebook.columns))]
    cells = [
        named(cell_of(population, coded), key.name)
        for key, coded in zip(keys, codebook.columns, strict=True)
    ]
    rows = population.rows(coded.column.name for coded in codebook.columns)
    amounts = [named(sql("CAST(sum(n) AS BIGINT)"), "n")]
    if population.weight:
        amounts.append(
            named(sql("sum(w) / sum(n) * :scale", scale=population.effective_scale), "w")
        )
    return sql(
        "SELECT g, :amounts, :hash AS h, :keys"
        " FROM (SELECT cls AS g, n, w, :cells FROM :rows) AS coded GROUP BY g, :keys",
        amounts=amounts,
        hash=cells_hash([column("g"), *keys]),
        keys=keys,
        cells=cells,
        rows=rows,
    )


def cell_of(population: Population, coded: CodedColumn) -> Sql:
    """A row's cell, by the very tests that rules print, so that the two agree on every row."""
    operator = Operator.AT_MOST if coded.is_ordered else Operator.EQUALS

    def test(cell: int) -> Sql:
        return population.test([coded.condition(operator, coded.values[cell - coded.first])])

    is_missing = population.test([coded.condition(Operator.MISSING)])
    if coded.is_ordered:
        present = first_passed(test, coded.first, coded.rest)
    else:
        present = case(
            [(test(each), literal(each)) for each in coded.by_frequency], literal(coded.rest)
        )
    return case([(is_missing, literal(coded.missing))], present)


def cells_hash(keys: Sequence[Sql]) -> Sql:
    """Hash the keys by arithmetic, the same in every engine. Factors over 2^31 make it 64-bit."""
    factors = random.Random(0)
    terms = [
        sql(":key * :a % :p", key=key, a=2**31 + factors.getrandbits(31), p=HASH_MODULUS)
        for key in keys
    ]
    return sql(":total % :p", total=folded(exp.Add, terms), p=HASH_MODULUS)


def meets(codebook: Codebook, rule: CodedRule) -> str:
    """A test for the rule's rows. It is never NULL, as a missing value has its own cell."""
    return conjunction(_selects(codebook, position) for position in rule)


def conditions_met(codebook: Codebook, rule: CodedRule) -> str:
    """The length of the rule's longest prefix that a row meets."""
    return first_true([f"NOT ({_selects(codebook, position)})" for position in rule])


def first_true(tests: Sequence[str]) -> str:
    """The position of the first test that a row passes, or the number of tests."""
    branches = " ".join(f"WHEN {test} THEN {position}" for position, test in enumerate(tests))
    return f"CASE {branches} ELSE {len(tests)} END" if tests else "0"


def flag(test: str, value: int = 1) -> str:
    return f"CASE WHEN {test} THEN {value} ELSE 0 END"


def bits(tests: Sequence[str], lowest: int = 1) -> list[str]:
    """Terms whose sum tells which tests a row passes."""
    return [flag(test, lowest << position) for position, test in enumerate(tests)]


def conjunction(tests: Iterable[str]) -> str:
    return " AND ".join(tests) or "TRUE"


def _selects(codebook: Codebook, position: int) -> str:
    _, column, low, high, _, hole = codebook.selectors[position]
    if low == high:
        return f"k{column} = {low}"
    if low > codebook.columns[column].first:
        return f"k{column} BETWEEN {low} AND {high}"
    return f"k{column} <= {high}" + ("" if hole == NO_HOLE else f" AND k{column} <> {hole}")


# Their sum fits a 32-bit integer.
MARKS_PER_COLUMN = 31
# Spark groups by at most 64 columns at once.
_MOST_SETS = 63


def kept_rows(source: Sql, kept: str, fields: Mapping[str, str]) -> Sql:
    query = "SELECT :fields FROM :source WHERE :kept"
    return sql(query, fields=_named(fields), source=source, kept=_text(kept))


def sums_by_unnesting(
    source: Sql, kept: str, key: str, amounts: Sequence[str], cells: Sequence[str]
) -> Sql:
    """The sum of each amount by key and cell, in the form that is quicker to plan."""
    named = _aliased(amounts)
    return sql(
        "SELECT k, cell, :sums FROM (SELECT k, :amounts, unnest(cells) AS cell FROM"
        " (SELECT :fields, [:cells] AS cells FROM :source WHERE :kept) AS keyed"
        ") AS spread GROUP BY k, cell",
        sums=_sums(named),
        amounts=_text(*named),
        fields=_named({"k": key, **named}),
        cells=_text(*cells),
        source=source,
        kept=_text(kept),
    )


def sums_by_grouping_sets(
    source: Sql, kept: str, key: str, amounts: Sequence[str], cells: Sequence[str]
) -> Sql:
    """The same sums, in the form that is quicker to run."""
    named = _aliased(amounts)
    return union_all(
        [
            sql(
                "SELECT k, :cell, :sums FROM (SELECT *, :fields FROM :source WHERE :kept)"
                " AS keyed GROUP BY GROUPING SETS (:sets)",
                cell=call("COALESCE", _text(*part)),
                sums=_sums(named),
                fields=_named({"k": key, **named}),
                source=source,
                kept=_text(kept),
                sets=_text(*(f"(k, {cell})" for cell in part)),
            )
            for part in batched(cells, _MOST_SETS)
        ]
    )


def sums_by_keys(source: Sql, kept: str, keys: Sequence[str], amounts: Sequence[str]) -> Sql:
    return sql(
        "SELECT :keys, :sums FROM :source WHERE :kept GROUP BY :positions",
        keys=[_text(key) for key in keys],
        sums=_sums(amounts),
        source=source,
        kept=_text(kept),
        positions=[literal(position + 1) for position in range(len(keys))],
    )


def first_marked(rules: range) -> Sql:
    """The place in `rules`, the last of those marked, of a row's first mark, or else their number.

    The columns `m0`, `m1` and so on hold a bit for each marked rule.
    """
    branches = []
    for place in sorted({position // MARKS_PER_COLUMN for position in rules}):
        offset = place * MARKS_PER_COLUMN - rules.start
        bits = sql(":word >> :skipped", word=column(f"m{place}"), skipped=max(-offset, 0))
        zeros = call("bit_count", sql("(:bits - 1) & ~:bits", bits=bits))
        first = sql("CAST(:zeros AS INTEGER) + :offset", zeros=zeros, offset=max(offset, 0))
        branches.append((sql(":bits > 0", bits=bits), first))
    return case(branches, literal(len(rules)))


def _aliased(amounts: Sequence[str]) -> dict[str, str]:
    """Name the amounts for a SELECT of their own, or they would be computed for every column."""
    return {f"a{position}": amount for position, amount in enumerate(amounts)}


def _named(fields: Mapping[str, str]) -> Sql:
    return _text(
        *(name if name == value else f"{value} AS {name}" for name, value in fields.items())
    )


def _sums(amounts: Iterable[str]) -> list[Sql]:
    return [_text(f"SUM({amount})") for amount in amounts]


def _text(*expressions: str) -> Sql:
    return exp.Var(this=", ".join(expressions))
