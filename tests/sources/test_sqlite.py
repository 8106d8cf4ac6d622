"""SQLite files as a source."""

import sqlite3
from contextlib import closing
from datetime import date

import pytest
from support.reading import load, written

import subdisc_sql as sd


def database(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)
    return path


def test_a_columns_values_give_its_type_whatever_it_declares(tmp_path):
    script = """CREATE TABLE t (n INTEGER, x REAL, imported TEXT, zip TEXT, day DATE, mixed INT, b);
        INSERT INTO t VALUES (9007199254740993, 1.234, '12', '007', '2024-01-02', 1, x'00ff'),
            ('', 0.1 + 0.2, '3.5', '8', NULL, 'two', NULL)"""
    assert load(database(tmp_path / "no suffix?", script)).rows == [
        (9007199254740993, 1.234, 12, "007", date(2024, 1, 2), "1", "x'00ff'"),
        (None, 0.1 + 0.2, 3.5, "8", None, "two", None),
    ]


def test_one_of_several_tables_is_chosen_or_a_query_joins_them(tmp_path):
    script = """CREATE TABLE "a ""b" (k INTEGER PRIMARY KEY AUTOINCREMENT, x);
        CREATE TABLE c (k, y); INSERT INTO "a ""b" VALUES (1, 'u'); INSERT INTO c VALUES (1, 5)"""
    path = database(tmp_path / "shop.db", script)
    with pytest.raises(sd.InputError, match=r"2 tables .* --table"):
        load(path)
    assert load(path, table='a "b').rows == [(1, "u")]
    assert load(path, query='SELECT x, y FROM "a ""b" JOIN c USING (k)').rows == [("u", 5)]
    with pytest.raises(sd.InputError, match="only reads"):
        load(path, query="DELETE FROM c")


def test_the_folder_is_left_as_it_was_and_rows_in_the_log_are_read(tmp_path):
    script = "PRAGMA journal_mode = WAL; CREATE TABLE t (x); INSERT INTO t VALUES (1)"
    before = (path := database(tmp_path / "a.sqlite", script)).read_bytes()
    assert load(path).rows == [(1,)]
    assert ([*tmp_path.iterdir()], path.read_bytes()) == ([path], before)
    with closing(sqlite3.connect(path)) as writer:
        writer.executescript("INSERT INTO t VALUES (2)")
        assert load(path).rows == [(1,), (2,)]
        assert path.read_bytes() == before


def test_rules_hold_in_the_file_itself(tmp_path):
    script = """CREATE TABLE other (x); CREATE TABLE visits AS
        WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < 199)
        SELECT i % 10 AS score, CASE WHEN i % 10 > 6 THEN 'yes' ELSE 'no' END AS hit FROM n"""
    path = database(tmp_path / "a.sqlite", script)
    result = sd.mine(path, table="visits", target_class="yes", method="top-k", top=1)
    assert (result.predict(path)["predicted"] == "yes").sum() == 60
    with closing(sqlite3.connect(path)) as connection:
        for rows in (
            f"visits WHERE {result.rules[0].predicate}",
            f"({result.to_sql('sqlite')}) WHERE predicted = 'yes'",
        ):
            assert connection.execute(f"SELECT count(*) FROM {rows}").fetchall() == [(60,)]


def test_a_fault_is_named(tmp_path):
    with pytest.raises(sd.InputError, match=r"SQLite file .* not a database"):
        load(written(tmp_path, "a,b\n" * 50, "a.sqlite"))
    path = database(tmp_path / "b.sqlite", "CREATE TABLE t AS SELECT CAST(x'e9' AS TEXT) AS x")
    with pytest.raises(sd.InputError, match="--encoding"):
        load(path)
    assert load(path, encoding="latin-1").rows == [("é",)]
