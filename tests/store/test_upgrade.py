"""Stores of the older formats, which every release must open. Never regenerate the files.

Beside the rule tables each holds generated data, and for each mined run a table `expected_<run>` of
what its release predicted for those rows. `format_1_commands` and `format_2` have a run of every
kind that their release had, and in `printed` the JSON that it gave for each.
"""

import gzip
import json
from dataclasses import replace
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest
from support.differences import differences
from support.made_runs import made_run

import subdisc_sql as sd
from subdisc_sql.commands.mine import load_view
from subdisc_sql.engines.duckdb import DuckDBEngine
from subdisc_sql.model.messages import Severity
from subdisc_sql.report.html import report_html
from subdisc_sql.store.runs import load_rows

CATALOGS = {
    "tables": "table_name, comment, has_primary_key",
    "views": "view_name, comment",
    "columns": "table_name, column_name, data_type, is_nullable, comment",
}
MINED = {
    "format_1_commands": ("classes", "holdout", "numeric", "fuzzy"),
    "format_2": (
        *("classes", "covering", "holdout", "weighted", "list", "fuzzy", "numeric", "ratio"),
        *("effect", "slope", "measured", "within"),
    ),
}
every_format = pytest.mark.parametrize("old", MINED, indirect=True)


def unpacked(name, folder):
    path = folder / f"{name}.duckdb"
    path.write_bytes(gzip.decompress(Path(__file__).with_name(f"{name}.duckdb.gz").read_bytes()))
    return path


@pytest.fixture
def old(request, tmp_path):
    with duckdb.connect(unpacked(request.param, tmp_path)) as connection:
        yield connection


def only(name):
    return pytest.mark.parametrize("old", [name], indirect=True)


def mined_in(connection):
    [(name,)] = connection.execute("SELECT current_database()").fetchall()
    return MINED[name]


def columns_of(connection):
    query = "SELECT table_name, list(column_name) FROM duckdb_columns()"
    return dict(connection.execute(f"{query} WHERE schema_name = 'subdisc' GROUP BY 1").fetchall())


def rows_in(connection, columns):
    return {
        table: set(connection.table(f"subdisc.{table}").select(*names).fetchall())
        for table, names in columns.items()
    }


def printed(connection, name):
    """The JSON of a run, but for what an upgrade renames."""
    query = "SELECT document FROM printed WHERE name = ?"
    document = json.loads(connection.execute(query, [name]).fetchall()[0][0])
    document.pop("method", None)
    document.get("options", {}).pop("method", None)
    return document


@only("format_1")
@pytest.mark.parametrize("run", ["classes", "list", "softmax", "fuzzy", "numeric"])
def test_the_first_releases_runs_predict_as_they_did(old, run):
    expected = old.table(f"expected_{run}").df()
    scored = sd.predict("customers", connection=old, store=old, run=run)
    assert expected.predicted.nunique() > 1
    pd.testing.assert_frame_equal(scored[expected.columns], expected)


@only("format_1")
def test_its_predicates_count_its_sizes(old):
    for rule in sd.load(old, "classes").rules:
        query = f"SELECT count(*) FROM customers WHERE {rule.predicate}"
        assert old.execute(query).fetchall() == [(rule.size,)]


@every_format
def test_every_mined_run_comes_back_as_it_was_printed_and_predicts_as_it_did(old):
    before = {name: sd.load(old, name) for name in mined_in(old)}
    for name, result in before.items():
        was = printed(old, name)
        for rule in (each for each in was["rules"] if "holdout_effect_low" in each):
            # A held-out effect had two ranges. That of its test is the one that remains.
            rule["holdout_effect_low"], rule["holdout_effect_high"] = rule["holdout_interval"]
        assert not list(differences(was, result.to_dict()))
        expected = old.table(f"expected_{name}").df()
        scored = result.predict("orders", connection=old)
        pd.testing.assert_frame_equal(scored[expected.columns], expected)
    saved = sd.Result(made_run(1, fuzzy=True)).save(old)
    assert sd.load(old).run == saved.run
    for name, result in before.items():
        assert sd.load(old, name).run == result.run


@every_format
def test_an_older_run_can_be_saved_in_todays_format(old):
    with duckdb.connect() as new:
        result = sd.load(old, "holdout")
        assert sd.load(result.save(new) and new).run == result.run
        held_out = "SELECT count(*) FROM subdisc.run_figures WHERE figure = 'holdout_size'"
        assert new.execute(held_out).fetchall() == [(len(result.rules),)]


@only("format_2")
def test_a_comparison_comes_back_as_it_was_printed(old):
    was, now = printed(old, "compare"), sd.load(old, "compare").to_dict()
    for key in ("before", "after", "change", "unexplained", "verdict"):
        assert now[key] == was[key]
    keys = ("text", "predicate", "size", "before", "after", "contribution", "reason")
    assert [[x[key] for key in keys] for x in now["rules"]] == [
        [x[key] for key in keys] for x in was["rules"]
    ]
    sd.Result(made_run(1)).save(old)
    found = old.execute("SELECT text, contribution FROM subdisc.compared_segments").fetchall()
    assert found == [(each["text"], each["contribution"]) for each in was["rules"]] != []


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("format_1_commands", {"check": "slot = 18:00", "evaluate": "cn2", "audit": "late"}),
        (
            "format_2",
            {"check": "south", "check_weighted": "tenure", "check_effect": "region = north"}
            | {"evaluate": "cn2", "audit": "churned", "compare": "region = east"},
        ),
    ],
)
def test_every_kind_of_run_is_reported_from_a_read_only_store(tmp_path, name, shown):
    path = unpacked(name, tmp_path)
    before = path.read_bytes()
    with duckdb.connect(path, read_only=True) as store:
        for run, text in shown.items():
            assert text in " ".join(map(str, load_view(store, run).blocks()))
        assert "Leak" in report_html(load_view(store, "audit"))
    assert len(sd.runs(path)) > len(shown)
    assert sd.load(path, "fuzzy").rules
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("old", "run", "check", "by"),
    [
        ("format_1_commands", "classes", "check", "plan"),
        ("format_2", "classes", "check", "region"),
        ("format_2", "weighted", "check_weighted", None),
        ("format_2", "effect", "check_effect", None),
    ],
    indirect=["old"],
)
def test_its_runs_are_recounted_as_they_were(old, run, check, by):
    now = sd.check("orders", connection=old, store=old, run=run, by=by).to_dict()["rules"]
    # Tests and ranges may improve; counts and estimates may not change.
    inferred = ("interval", "weighted_interval", "effect_low", "effect_high", "p_value")
    was = [
        {key: value for key, value in rule.items() if key not in (*inferred, "p_adjusted")}
        for rule in printed(old, check)["rules"]
    ]
    assert not list(differences(was, now))


@only("format_2")
def test_the_default_method_is_called_fit(old):
    methods = {each.name: each.method for each in sd.runs(old)}
    assert [methods[name] for name in ("classes", "covering", "check", "evaluate")] == [
        *("fit", "apriori-sd", "fit", "fit, cn2")
    ]
    run = sd.load(old, "classes").run
    assert (run.method, run.options["method"]) == ("fit", "fit")
    assert "apriori-sd" not in json.dumps(load_rows(old, "evaluate").document)


@only("format_2")
def test_a_note_gets_its_severity_and_advice(old):
    [note] = sd.load(old, "leaky").notes
    assert note == printed(old, "leaky")["notes"][0]
    assert (note.severity, note.fact) == (Severity.WARNING, "'copy' all but equals the target.")
    assert note.advice.endswith("--ignore.")


@only("format_1_commands")
def test_an_audit_of_the_first_release_gets_a_status(old):
    was = printed(old, "audit")
    assert "status" not in was
    assert load_rows(old, "audit").document["status"] == ("leak" if was["leak"] else "clear")


def as_the_first_release_stored(result, store):
    run = replace(result.run, version="0.1.0", read_options={})
    sd.Result(run).save(store)
    store.execute("UPDATE subdisc.runs SET format_version = NULL")
    store.execute("ALTER TABLE subdisc.rules ADD COLUMN extras TEXT")


def test_a_run_of_the_first_release_is_scored_without_tidying(tmp_path):
    path = tmp_path / "cities.csv"
    path.write_text("city,hit\n" + "Lyon,yes\nLYON,no\n" * 40)
    mined = sd.mine(path, method="apriori-sd", tidy=False, target_class="yes")
    with duckdb.connect() as store:
        as_the_first_release_stored(mined, store)
        scored = sd.predict(path, store=store)
    assert list(scored["predicted"][:2]) == ["yes", "no"]


def test_a_32_bit_class_of_the_first_release_is_found_in_new_rows():
    frame = pd.DataFrame({"x": ["a", "b"] * 40, "y": np.float32([0.7, 0.1] * 40)})
    with duckdb.connect() as store:
        as_the_first_release_stored(sd.mine(frame, target_class=0.7), store)
        for table, label in (("classes", "label"), ("rules", "target_class")):
            widened = f"CAST(CAST(CAST({label} AS REAL) AS DOUBLE) AS TEXT)"
            store.execute(f"UPDATE subdisc.{table} SET {label} = {widened}")
        assert store.execute("SELECT target_class FROM subdisc.rules").fetchall() != [("0.7",)]
        checked = sd.check(frame, store=store).to_dict()
    assert checked["new_classes"] == []
    assert [rule["confidence"] for rule in checked["rules"]] == [1]


@every_format
def test_an_upgrade_keeps_every_row_and_gives_the_schema_of_a_new_store(old):
    columns = columns_of(old)
    before = rows_in(old, columns)
    old.execute("CREATE VIEW own AS SELECT * FROM subdisc.rules")
    sd.Result(made_run(1)).save(old)
    after = rows_in(old, columns)
    assert after["meta"] == {(3,)}
    for name in before.keys() - {"meta", "latest_run", "latest_rules"}:
        assert before[name] <= after[name]
    assert len(old.execute("FROM own").fetchall()) == len(after["rules"])
    with duckdb.connect() as new:
        sd.Result(made_run(1)).save(new)
        for catalog, fields in CATALOGS.items():
            query = f"SELECT {fields} FROM duckdb_{catalog}() WHERE schema_name = 'subdisc'"
            upgraded = {row for row in old.execute(query).fetchall() if row[1] != "extras"}
            assert upgraded == set(new.execute(query).fetchall())


@every_format
@pytest.mark.parametrize("step", ["ALTER", "CREATE", "DELETE", '"runs" ('])
def test_an_interrupted_upgrade_changes_nothing(old, monkeypatch, step):
    columns, execute = columns_of(old), DuckDBEngine._execute
    before = rows_in(old, columns)

    def interrupted(engine, text):
        execute(engine, text)
        if step in text:
            raise KeyboardInterrupt

    monkeypatch.setattr(DuckDBEngine, "_execute", interrupted)
    with pytest.raises(KeyboardInterrupt):
        sd.Result(made_run(1)).save(old)
    assert {t: set(x) for t, x in columns_of(old).items()} == {t: set(columns[t]) for t in columns}
    assert rows_in(old, columns) == before
