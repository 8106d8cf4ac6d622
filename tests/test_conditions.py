"""Each kind of condition: its text, its SQL in every dialect, and what it implies."""

import math
import sqlite3
from contextlib import closing
from datetime import date
from decimal import Decimal
from itertools import product

import duckdb
import pyarrow as pa
import pytest
import sqlglot

from subdisc_sql.columns import Kind
from subdisc_sql.engines.dialects.registry import DIALECTS, render
from subdisc_sql.model.conditions import (
    Above,
    AtMost,
    Equals,
    IsMissing,
    between,
    condition_from,
    describe,
    joined,
    one_of,
    predicate,
    simplified,
)

DAYS = [date(2024, 1, day) for day in range(1, 6)]
ROWS = {
    "id": [0, 1, 2, 3, 4, 5],
    "x": [1.0, 2.5, 6.0, 23.0, math.nan, None],
    "dest": ["ATL", "O'Hare", "a, b", "never seen", "", None],
    "day": [*DAYS, None],
    "fee": [*(Decimal(f"{n}.10") for n in range(5)), None],
}
ROWS_THAT_MEET = [
    (between("x", Kind.FLOAT, 1.0, 6.0), [1, 2]),
    (between("x", Kind.FLOAT, 6.0, 1.0), [0, 3]),
    (between("x", Kind.FLOAT, 2.5, None), [2, 3]),
    (between("day", Kind.DATE, DAYS[3], DAYS[0]), [0, 4]),
    (one_of("dest", Kind.TEXT, ["O'Hare", "a, b", ""]), [1, 2, 4]),
    (one_of("dest", Kind.TEXT, ["O'Hare", "ATL"], negated=True), [2, 3, 4]),
    (one_of("id", Kind.INTEGER, [5, 0, 9]), [0, 5]),
    (one_of("x", Kind.FLOAT, [2.5, 23.0], negated=True), [0, 2]),
    (one_of("day", Kind.DATE, DAYS[1:3]), [1, 2]),
    (one_of("fee", Kind.DECIMAL, ROWS["fee"][:2], negated=True), [2, 3, 4]),
    (IsMissing("x", Kind.FLOAT), [4, 5]),
]


def query(condition, dialect):
    # Beside another condition, a missing pair of parentheses would show.
    tree = predicate([condition, AtMost("id", Kind.INTEGER, 5)], nan_columns={"x"})
    return f"SELECT id FROM t WHERE {render(tree, dialect)}"


def test_ranges_and_sets_leave_out_missing_values_in_duckdb_and_sqlite():
    def stored(value):
        return {date: str, Decimal: float}.get(type(value), lambda same: same)(value)

    with duckdb.connect() as duck, closing(sqlite3.connect(":memory:")) as lite:
        duck.register("t", pa.table(ROWS))
        lite.execute(f"CREATE TABLE t ({', '.join(ROWS)})")
        rows = [[*map(stored, row)] for row in zip(*ROWS.values(), strict=True)]
        lite.executemany("INSERT INTO t VALUES (?, ?, ?, ?, ?)", rows)
        for (condition, ids), (dialect, connection) in product(
            ROWS_THAT_MEET, [("duckdb", duck), ("sqlite", lite)]
        ):
            found = connection.execute(query(condition, dialect)).fetchall()
            assert sorted(each for (each,) in found) == ids, (dialect, condition.text)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_each_dialects_text_selects_the_same_rows_when_read_back(dialect):
    """Dates and decimals call the dialect's own functions, which DuckDB lacks: they only parse."""
    with duckdb.connect() as duck:
        duck.register("t", pa.table(ROWS))
        for condition, ids in ROWS_THAT_MEET:
            tree = sqlglot.parse_one(query(condition, dialect), read=dialect)
            if condition.column in ("id", "dest"):
                assert [each for (each,) in duck.sql(tree.sql("duckdb")).fetchall()] == ids


def test_texts():
    def text(*conditions):
        return describe(conditions)

    assert text(between("age", Kind.INTEGER, 30, 45)) == "30 < age <= 45"
    assert text(between("hour", Kind.INTEGER, 21, 5)) == "(hour > 21 OR hour <= 5)"
    assert text(one_of("dest", Kind.TEXT, ["ORD", "ATL", "a, b"])) == "dest IN (ATL, ORD, 'a, b')"
    assert text(one_of("n", Kind.INTEGER, [10, 9], negated=True)) == "n NOT IN (9, 10)"
    assert text(one_of("n", Kind.INTEGER, [9], negated=True)) == "n != 9"
    long = one_of("n", Kind.INTEGER, range(18))
    assert text(long) == "n IN (0, 1, 2, 3, 4, 5, ... 12 more)"
    assert describe([long], whole=True) == f"n IN ({', '.join(map(str, range(18)))})"
    assert long.to_dict() == {"column": "n", "operator": "in", "value": tuple(range(18))}


def test_a_range_is_one_condition_that_is_kept_as_its_bounds():
    middle, other = between("age", Kind.INTEGER, 30, 45), Equals("sex", Kind.TEXT, "f")
    low, high = Above("age", Kind.INTEGER, 30), AtMost("age", Kind.INTEGER, 45)
    assert simplified([middle, Above("age", Kind.INTEGER, 20)]) == (low, high)
    assert joined([high, other, low]) == (middle, other)


def test_implication_agrees_with_the_rows_that_sql_selects():
    ends = [None, 1.0, 3.0, 5.0]
    sets = [[1.0], [3.0], [1.0, 3.0], [1.0, 3.0, 5.0]]
    conditions = [
        IsMissing("x", Kind.FLOAT),
        *(between("x", Kind.FLOAT, low, high) for low, high in product(ends, ends) if low != high),
        *(one_of("x", Kind.FLOAT, each, negated=no) for each in sets for no in (False, True)),
    ]
    numbers = "(SELECT unnest([NULL, 0, 1, 2, 3, 4, 5, 6]) AS x)"
    with duckdb.connect() as duck:
        rows = {
            each: set(duck.sql(f"FROM {numbers} WHERE {render(each.test())}").fetchall())
            for each in conditions
        }
    for first, second in product(conditions, repeat=2):
        assert first.implies(second) == (rows[first] <= rows[second]), (first.text, second.text)
    assert not Above("y", Kind.FLOAT, 5.0).implies(Above("x", Kind.FLOAT, 1.0))


def test_a_condition_is_rebuilt_from_its_stored_fields():
    for each, _ in ROWS_THAT_MEET:
        assert condition_from(each.column, each.kind, each.operator, each.value) == each
