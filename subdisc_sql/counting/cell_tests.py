"""Coded rules as expressions on a table of cells.

A search sends thousands, and as trees they would take as long to build and render as to run. They
are text instead, which is safe: they hold only whole numbers, our own column names, and SQL that
is the same in every dialect.
"""

from collections.abc import Iterable, Sequence

from subdisc_sql.features.codebook import NO_HOLE, Codebook, CodedRule


def meets(codebook: Codebook, rule: CodedRule) -> str:
    """Never NULL, as a missing value has a cell of its own."""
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
