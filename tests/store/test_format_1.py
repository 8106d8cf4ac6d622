"""A store of format 1, which every release must open. Never regenerate the file.

Beside the rule tables it holds `customers`, which is generated data, and for each mined run a
table `expected_<run>` of what the first release predicted for those rows.
"""

import gzip
from pathlib import Path

import duckdb
import pandas as pd
import pytest
from support.made_runs import made_run

import subdisc_sql as sd

CATALOGS = {
    "tables": "table_name, comment, has_primary_key",
    "views": "view_name, comment",
    "columns": "table_name, column_index, column_name, data_type, is_nullable, comment",
}


@pytest.fixture
def store(tmp_path):
    packed = Path(__file__).with_name("format_1.duckdb.gz").read_bytes()
    (tmp_path / "old.duckdb").write_bytes(gzip.decompress(packed))
    with duckdb.connect(tmp_path / "old.duckdb") as connection:
        yield connection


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
