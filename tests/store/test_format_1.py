"""Stores of format 1, which every release must open. Never regenerate the files.

Beside the rule tables each holds generated data, and for each mined run a table
`expected_<run>` of what the first release predicted for those rows. `format_1_commands` has a
run of every command, and in `printed` the JSON that the release gave for each.
"""

import gzip
import json
from pathlib import Path

import duckdb
import pandas as pd
import pytest
from support.cli import subdisc
from support.differences import differences
from support.made_runs import made_run

import subdisc_sql as sd
from subdisc_sql.engines.duckdb import DuckDBEngine

CATALOGS = {
    "tables": "table_name, comment, has_primary_key",
    "views": "view_name, comment",
    "columns": "table_name, column_index, column_name, data_type, is_nullable, comment",
}


MINED = ("classes", "holdout", "numeric", "fuzzy")


def unpacked(name, folder):
    path = folder / "old.duckdb"
    path.write_bytes(gzip.decompress(Path(__file__).with_name(f"{name}.duckdb.gz").read_bytes()))
    return path


@pytest.fixture
def store(tmp_path):
    with duckdb.connect(unpacked("format_1", tmp_path)) as connection:
        yield connection


@pytest.fixture
def commands(tmp_path):
    with duckdb.connect(unpacked("format_1_commands", tmp_path)) as connection:
        yield connection


def all_rows(connection):
    query = "SELECT DISTINCT table_name FROM duckdb_columns() WHERE schema_name = 'subdisc'"
    return {
        name: connection.execute(f"FROM subdisc.{name} ORDER BY ALL").fetchall()
        for (name,) in connection.execute(query).fetchall()
    }


def printed(connection, name):
    query = "SELECT document FROM printed WHERE name = ?"
    return json.loads(connection.execute(query, [name]).fetchone()[0])


@pytest.mark.parametrize("run", ["classes", "list", "softmax", "fuzzy", "numeric"])
def test_its_runs_predict_as_they_did(store, run):
    expected = store.table(f"expected_{run}").df()
    scored = sd.predict("customers", connection=store, store=store, run=run)
    assert expected.predicted.nunique() > 1
    pd.testing.assert_frame_equal(scored[expected.columns], expected)


def test_its_predicates_count_its_sizes(store):
    for rule in sd.load(store, "classes").rules:
        query = f"SELECT count(*) FROM customers WHERE {rule.predicate}"
        assert store.execute(query).fetchone() == (rule.size,)


def test_it_takes_a_new_run(store):
    saved = sd.Result(made_run(1, fuzzy=True)).save(store)
    assert sd.load(store).run == saved.run
    assert [run.kind for run in sd.runs(store)] == ["mine", "check", *["mine"] * 5]


def test_a_new_store_has_all_its_tables_views_columns_and_comments(store, tmp_path):
    sd.Result(made_run(1)).save(tmp_path / "new.duckdb")
    with duckdb.connect(tmp_path / "new.duckdb") as new:
        for catalog, fields in CATALOGS.items():
            query = f"SELECT {fields} FROM duckdb_{catalog}() WHERE schema_name = 'subdisc'"
            assert set(store.execute(query).fetchall()) <= set(new.execute(query).fetchall())


@pytest.mark.parametrize("upgraded", [False, True])
def test_every_mined_run_comes_back_as_it_was_printed(commands, upgraded):
    if upgraded:
        sd.Result(made_run(1)).save(commands)
    for name in MINED:
        assert not list(differences(printed(commands, name), sd.load(commands, name).to_dict()))
        expected = commands.table(f"expected_{name}").df()
        scored = sd.predict("orders", connection=commands, store=commands, run=name)
        pd.testing.assert_frame_equal(scored[expected.columns], expected)


@pytest.mark.parametrize(
    ("run", "shown"), [("check", "slot = 18:00"), ("evaluate", "cn2"), ("audit", "late")]
)
def test_runs_without_rules_are_still_reported(tmp_path, run, shown):
    path, page = unpacked("format_1_commands", tmp_path), tmp_path / "page.html"
    before = path.read_bytes()
    outcome = subdisc("report", "-o", page, "--run", run, "--store", path)
    assert outcome.code == 0, outcome.err
    assert shown in page.read_text(encoding="utf-8")
    assert path.read_bytes() == before


def test_its_runs_are_checked_as_they_were(commands):
    checked = sd.check("orders", connection=commands, store=commands, run="classes", by="plan")
    assert not list(differences(printed(commands, "check")["rules"], checked.to_dict()["rules"]))


def test_reading_leaves_the_file_as_it_is(tmp_path):
    path = unpacked("format_1_commands", tmp_path)
    before = path.read_bytes()
    assert len(sd.runs(path)) == 7
    assert sd.load(path).name == "fuzzy"
    assert path.read_bytes() == before


def test_an_upgrade_keeps_every_row_and_gives_the_schema_of_a_new_store(commands):
    before = all_rows(commands)
    assert all(before.values())
    sd.Result(made_run(1)).save(commands)
    after = all_rows(commands)
    assert after["meta"] == [(2,)]
    for name in before.keys() - {"meta", "latest_run", "latest_rules"}:
        assert set(before[name]) <= set(after[name])
    with duckdb.connect() as new:
        sd.Result(made_run(1)).save(new)
        for catalog, fields in CATALOGS.items():
            query = f"SELECT {fields} FROM duckdb_{catalog}() WHERE schema_name = 'subdisc'"
            assert set(commands.execute(query).fetchall()) == set(new.execute(query).fetchall())


@pytest.mark.parametrize("step", ["CREATE", "DELETE", '"runs" ('])
def test_an_interrupted_upgrade_changes_nothing(commands, monkeypatch, step):
    before, execute = all_rows(commands), DuckDBEngine._execute

    def interrupted(engine, text):
        execute(engine, text)
        if step in text:
            raise KeyboardInterrupt

    monkeypatch.setattr(DuckDBEngine, "_execute", interrupted)
    with pytest.raises(KeyboardInterrupt):
        sd.Result(made_run(1)).save(commands)
    assert all_rows(commands) == before
