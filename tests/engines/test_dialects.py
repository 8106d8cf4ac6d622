"""Scoring SQL for the dialects that have no engine. Only SQLite's is executed."""

import math
import re
import sqlite3
from contextlib import closing
from dataclasses import replace
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
import sqlglot
from support.orders import awkward_orders, plain_orders

import subdisc_sql as sd
from subdisc_sql.engines.dialects.registry import DIALECTS, parse_condition, render, traits_of
from subdisc_sql.queries.build import literal, sql

INSTANT = datetime(1960, 1, 2, 3, 4, 5, 678, UTC)


@pytest.fixture(scope="module")
def result():
    return sd.mine(awkward_orders(), method="top-k", depth=1, top=30, raw=True)


def scored_by_sqlite(result, rows):
    def stored(value):
        if isinstance(value, date):
            return value.isoformat()
        return float(value) if isinstance(value, Decimal) else value

    names = ", ".join(f"[{name}]" for name in rows.column_names)
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute(f"CREATE TABLE t ({names})")
        connection.executemany(
            f"INSERT INTO t VALUES ({', '.join('?' * rows.num_columns)})",
            [[*map(stored, row.values())] for row in rows.to_pylist()],
        )
        return [row[-4:] for row in connection.execute(result.to_sql("sqlite", "t"))]


def assert_sqlite_agrees(result, rows):
    expected = result.predict(rows).iloc[:, -4:].to_numpy().tolist()
    assert scored_by_sqlite(result, rows) == [pytest.approx(tuple(row)) for row in expected]


def test_sqlite_with_every_kind_of_column(result):
    assert_sqlite_agrees(result, awkward_orders(seed=3))


@pytest.mark.parametrize("method", ["fit", "cn2", "farni"])
def test_sqlite_with_each_way_of_voting(method):
    assert_sqlite_agrees(sd.mine(plain_orders(), method=method, depth=2), plain_orders(seed=3))


def test_sqlite_refuses_a_table_that_lacks_a_column(result):
    with pytest.raises(sqlite3.OperationalError, match="no such column"):
        scored_by_sqlite(result, awkward_orders().drop_columns("price"))


@pytest.mark.parametrize("dialect", DIALECTS)
def test_names_and_strings_survive_being_read_back(result, dialect):
    def texts(tree):
        names = {name.name for name in tree.find_all(sqlglot.exp.Identifier)}
        return names | {text.name for text in tree.find_all(sqlglot.exp.Literal)}

    found = texts(sqlglot.parse_one(result.to_sql(dialect, "t"), read=dialect))
    conditions = [each for rule in result.rules for each in rule.conditions]
    names = {traits_of(dialect).fitted(each.column) for each in conditions}
    assert {
        name.upper() if dialect == "snowflake" and name.isalpha() else name for name in names
    } <= found
    # Spark's own escape for ${ is executed in test_commands.py.
    values = {each.value for each in conditions if isinstance(each.value, str)}
    assert {value for value in values if "${" not in value} <= found


@pytest.mark.parametrize(
    ("dialect", "tree", "text"),
    [
        ("snowflake", sql("NOT isnan(x)"), "NOT (CAST(x AS DOUBLE) = 'NaN')"),
        ("snowflake", sql("x * :v", v=0.1), "x * CAST(0.1e0 AS DOUBLE)"),
        ("snowflake", literal(-math.inf), "CAST('-inf' AS DOUBLE)"),
        ("bigquery", sql("isnan(x)"), "IS_NAN(x)"),
        ("bigquery", literal("it's\n"), r"'it\'s\n'"),
        ("bigquery", literal(datetime(2020, 1, 2)), "CAST('2020-01-02 00:00:00' AS DATETIME)"),
        ("clickhouse", sql("isnan(x)"), "isNaN(x)"),
        (
            "clickhouse",
            literal(datetime(2020, 1, 2)),
            "toDateTime64('2020-01-02 00:00:00', 6, 'UTC')",
        ),
        (
            "spark",
            sql("SELECT x + 1 AS y, 2 AS z GROUP BY 1, 2"),
            "SELECT x + 1 AS y, 2 AS z GROUP BY x + 1, CAST(2 AS INT)",
        ),
        ("clickhouse", literal(date(1960, 1, 2)), "toDate32('1960-01-02')"),
        ("clickhouse", literal(INSTANT), "toDateTime64('1960-01-02 03:04:05.000678', 6, 'UTC')"),
        ("clickhouse", sql("x = :v", v=literal(Decimal("1.10"))), "x = toDecimal128('1.10', 2)"),
        ("trino", sql("isnan(x)"), "IS_NAN(x)"),
        ("trino", literal(INSTANT), "TIMESTAMP '1960-01-02 03:04:05.000678+00:00'"),
        ("sqlite", literal(math.inf), "9e999"),
        ("PostgreSQL", sql("x > :v", v=0.1), "x > 0.1e0"),
    ],
)
def test_spellings(dialect, tree, text):
    assert render(tree, dialect) == text


def test_the_users_own_sql_is_not_rewritten():
    assert render(parse_condition("hash(x) > 0", "spark", "--where"), "spark") == "HASH(x) > 0"


def names_in(query, dialect):
    tree = sqlglot.parse_one(query, read=dialect)
    return {name.name for name in tree.find_all(sqlglot.exp.Identifier)}


@pytest.fixture(scope="module")
def income():
    rows = {"job": ["a", "b"] * 20, "hours.per.week": [1, 2] * 20, "y": ["<=50K.", "<=50K!"] * 20}
    return sd.mine(pa.table(rows), method="top-k", depth=1, top=4, raw=True)


def test_snowflake_gets_the_names_of_an_ordinary_table(income):
    assert {"SALES", "PEOPLE", "JOB", "hours.per.week"} <= names_in(
        income.to_sql("snowflake", "sales.people"), "snowflake"
    )
    assert {"people", "job"} <= names_in(income.to_sql("snowflake", '"people"'), "snowflake")


def test_bigquery_gets_names_that_it_allows(income):
    names = names_in(income.to_sql("bigquery", "people"), "bigquery")
    assert {"hours_per_week", "p_<=50K_", "p_<=50K__"} <= names
    assert all(re.fullmatch(r"[\w<=]+", name) for name in names)


@pytest.mark.parametrize(
    ("source", "query"),
    [
        ("a query in shop.duckdb", 'SELECT "job" FROM people WHERE len(job) > 1'),
        (
            "a query in postgresql://db:5432/shop",
            'SELECT "job" FROM people WHERE char_length(job) > 1',
        ),
        ("a query in the Spark session", "SELECT `job` FROM people WHERE length(job) > 1"),
    ],
)
def test_the_query_of_a_run_is_translated(income, source, query):
    run = sd.Result(replace(income.run, source=source, read_options={"query": query}))
    for dialect, name in (("bigquery", "`job`"), ("trino", '"job"')):
        exported = " ".join(run.to_sql(dialect).split())
        assert f"SELECT {name} FROM people WHERE LENGTH(job) > 1" in exported


def test_an_unknown_dialect_gets_a_suggestion(result):
    with pytest.raises(sd.InputError, match="Did you mean 'snowflake'"):
        result.to_sql("snowflak")


def test_sqlite_keeps_a_line_break_in_a_name():
    rows = plain_orders()
    rows = rows.rename_columns([name.replace("i", "i\n") for name in rows.column_names])
    result = sd.mine(rows, target="late", method="top-k", depth=2)
    assert any("\n" in each.column for rule in result.rules for each in rule.conditions)
    assert_sqlite_agrees(result, rows)
