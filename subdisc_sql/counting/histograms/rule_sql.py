"""The histogram counter's coded table, and rules as tests on its codes.

The table has one row for each distinct combination of class and codes. Beside the codes, it has
`g`, the class; `n`, how many rows it stands for; `w`, their mean survey weight, if there is one;
and `h`, a hash of the combination.

A search sends thousands of tests on codes, and as trees they would take as long to build and
render as to run. They are text instead, which is safe: they hold only whole numbers, our own column
names, and SQL that is the same in every dialect.
"""

from collections.abc import Iterable, Sequence

from subdisc_sql.counting.coded_table import CodedTable, key
from subdisc_sql.counting.histogram_sql import flag
from subdisc_sql.counting.histograms.codebook import NO_HOLE, Codebook, CodedRule
from subdisc_sql.model.units import Unit
from subdisc_sql.queries.build import (
    Sql,
    call,
    case,
    column,
    literal,
    sql,
)
from subdisc_sql.sources.population import Population


def distinct_rows(population: Population, codebook: Codebook, unit: Unit | None) -> CodedTable:
    """Build the table. Given a `unit`, `h` is its hash."""
    rows = CodedTable.of(population, codebook, extra={"u": unit.hash} if unit else None)
    by, digest = {"g": column("cls")}, rows.content_hash(column("g"))
    if unit:
        by["u"], digest = column("u"), sql("COALESCE(u, :content)", content=digest)
    sums = {"n": sql("CAST(sum(n) AS BIGINT)"), "h": digest}
    if population.weight:
        sums["w"] = sql("sum(w) / sum(n) * :scale", scale=population.effective_scale)
    return rows.select({**by, "n": column("n"), "w": column("w")}).merged([*by], sums)


def meets(codebook: Codebook, rule: CodedRule) -> str:
    """Write a test for the rule's rows. It is never NULL, as missing values have a code."""
    return conjunction(_selects(codebook, position) for position in rule)


def conditions_met(codebook: Codebook, rule: CodedRule) -> str:
    """The length of the rule's longest prefix that a row meets."""
    return first_true([f"NOT ({_selects(codebook, position)})" for position in rule])


def first_true(tests: Sequence[str]) -> str:
    """The position of the first test that a row passes, or the number of tests."""
    branches = " ".join(f"WHEN {test} THEN {position}" for position, test in enumerate(tests))
    return f"CASE {branches} ELSE {len(tests)} END" if tests else "0"


def bits(tests: Sequence[str], lowest: int = 1) -> list[str]:
    """Terms whose sum tells which tests a row passes."""
    return [flag(test, lowest << position) for position, test in enumerate(tests)]


def conjunction(tests: Iterable[str]) -> str:
    return " AND ".join(tests) or "TRUE"


def _selects(codebook: Codebook, position: int) -> str:
    _, column, low, high, _, hole = codebook.selectors[position]
    code = key(column)
    if low == high:
        return f"{code} = {low}"
    if low > codebook.firsts[column]:
        return f"{code} BETWEEN {low} AND {high}"
    return f"{code} <= {high}" + ("" if hole == NO_HOLE else f" AND {code} <> {hole}")


# Their sum fits a 32-bit integer.
MARKS_PER_COLUMN = 31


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
