"""Everything besides mining, on every engine."""

import json
from datetime import UTC, datetime, timedelta

import pandas as pd
import pyarrow as pa
import pytest
from support.databases import fresh_name, on_servers, thorough
from support.orders import awkward_orders, plain_orders

import subdisc_sql as sd
from subdisc_sql.sources.databases import open_engine

CLASSES = {"target": "late", "ignore": ["copies", "cost"], "depth": 2, "top": 2}
SCORES = ["predicted", "p_no", "p_yes", "fired_rules"]


@pytest.fixture(scope="module")
def result():
    return sd.mine(plain_orders(), **CLASSES)


@pytest.fixture(scope="module")
def awkward_result():
    return sd.mine(awkward_orders(), method="top-k", depth=1, top=30, raw=True)


def assert_same_scores(rows, frame):
    def in_order(scores):
        return sorted((*row[::3], round(row[1], 9), round(row[2], 9)) for row in scores)

    assert in_order(rows) == in_order(frame[SCORES].to_numpy().tolist())


@pytest.mark.parametrize("counted", [{}, *thorough({"count": "copies"})], ids=["rows", "count"])
def test_evaluate(database, counted):
    table = database.load(plain_orders())
    found = sd.evaluate(table, connection=database.connection, folds=2, **CLASSES, **counted)
    [figures] = found.to_dict()["results"]
    # The planted rule explains all but 4% of the rows.
    assert figures["auc"] > 0.85


def test_holdout(database):
    table = database.load(plain_orders())
    found = sd.mine(table, connection=database.connection, holdout=0.3, **CLASSES)
    assert {each.column for each in found.rules[0].conditions} == {"region", "size"}


@on_servers
def test_audit(database):
    rows = plain_orders().select(["region", "size", "late"])
    options = {"sensitive": "late", "folds": 2, "method": "apriori-sd", "quasi": ["region", "size"]}
    found = sd.audit(database.load(rows), connection=database.connection, **options).to_dict()
    assert found["leak"]
    assert found["anonymity"] == sd.audit(rows, **options).to_dict()["anonymity"]


@pytest.mark.parametrize("by", [*thorough("n"), "instant"])
@on_servers
def test_check(database, awkward_result, by):
    rows = awkward_orders(seed=3)
    found = sd.check(database.load(rows), connection=database.connection, run=awkward_result, by=by)
    expected = sd.check(rows, run=awkward_result, by=by)
    pd.testing.assert_frame_equal(found.to_pandas(), expected.to_pandas())


def test_check_takes_months_in_utc_whatever_the_sessions_zone(database, result):
    rows = plain_orders()
    new_year = datetime(2025, 1, 1, tzinfo=UTC)
    moments = [new_year - timedelta(microseconds=1)] * 100 + [new_year] * 139 + [None]
    table = database.load(rows.append_column("at", [moments]))
    groups = sd.check(table, connection=database.connection, run=result, by="at").groups
    sizes = {month: group.rows for month, group in groups.items()}
    assert sizes == {"2024-12": 100, "2025-01": 139, None: 1}


def test_predict_keeps_the_source_columns(database, awkward_result):
    rows = awkward_orders(seed=3)
    rows = rows.add_column(0, "id", [list(range(len(rows)))])
    found = awkward_result.predict(database.load(rows), connection=database.connection)
    found = found.sort_values("id", ignore_index=True)
    pd.testing.assert_frame_equal(found, awkward_result.predict(rows), check_dtype=False)


def test_predict_into_a_table(database, result):
    rows, into = plain_orders(seed=3), fresh_name()
    table, connection = database.load(rows), database.connection
    assert result.predict(table, connection=connection, into=into).rows == len(rows)
    with pytest.raises(sd.InputError, match="--replace"):
        result.predict(table, connection=connection, into=into)
    same = f"default.{table}" if database.dialect == "clickhouse" else table.upper()
    with pytest.raises(sd.InputError, match="not marked"):
        result.predict(table, connection=connection, into=same, replace=True)
    result.predict(table, connection=connection, into=into, replace=True)
    assert_same_scores(
        database.run(f"SELECT {', '.join(SCORES)} FROM {into}"), result.predict(rows)
    )


@pytest.mark.parametrize("method", ["cn2", "farni"])
def test_scoring_view(database, result, method):
    rows, view = plain_orders(seed=3), fresh_name()
    table = database.load(rows)
    result.install(database.connection, view, table=table)
    other = sd.mine(plain_orders(), method=method, **CLASSES)
    other.install(database.connection, view, table=table, replace=True)
    assert_same_scores(database.run(f"SELECT {', '.join(SCORES)} FROM {view}"), other.predict(rows))


def test_a_code_for_missing_makes_no_rule_and_is_written_back(database):
    ages = [-999 if at % 5 == 0 else at % 50 for at in range(200)]
    rows = pa.table({"age": ages, "town": ["?", "a"] * 100, "y": [0 <= x < 20 for x in ages]})
    table, into, view = database.load(rows), fresh_name(), fresh_name()
    given = {"connection": database.connection}
    options = {"method": "top-k", "depth": 1, "top": 1, "target_class": True}
    result = sd.mine(table, null=["-999", "?"], **options, **given)
    [rule] = result.rules
    assert database.run(f"SELECT count(*) FROM {table} WHERE {rule.predicate}") == [(64,)]
    assert (rule.size, rule.positives) == (64, 64)
    result.predict(table, into=into, **given)
    result.install(database.connection, view, table=table)
    for scored in (into, view, f"({result.to_sql(database.dialect)}) AS t"):
        found = database.run(f"SELECT age, town, predicted FROM {scored}")
        assert sorted(found) == sorted(zip(*rows.to_pydict().values(), strict=True))


def test_exported_sql(database, awkward_result):
    rows = awkward_orders(seed=3)
    query = awkward_result.to_sql(database.dialect, database.load(rows))
    scores = database.run(f"SELECT {', '.join(SCORES)} FROM ({query}) AS scored")
    assert_same_scores(scores, awkward_result.predict(rows))


def test_store_beside_the_data(database, awkward_result):
    name = fresh_name()
    saved = sd.Result(awkward_result.run).save(database.connection, name=name)
    assert sd.load(database.connection).to_dict() == saved.to_dict()
    sizes = database.run("SELECT size FROM subdisc.latest_rules ORDER BY rank")
    assert sizes == [(rule.size,) for rule in saved.rules]


def test_a_stored_check_keeps_its_figures_and_its_document(database, awkward_result):
    name = fresh_name()
    checked = sd.check(awkward_orders(seed=3), run=awkward_result, name=name)
    checked.save(database.connection)
    of_run = f"WHERE run_id IN (SELECT run_id FROM subdisc.runs WHERE name = '{name}')"
    [(document,)] = database.run(f"SELECT document FROM subdisc.documents {of_run}")
    texts = [rule["text"] for rule in json.loads(document)["rules"]]
    assert texts == [rule.text for rule in awkward_result.rules]
    assert database.run(f"SELECT count(*) > 0 FROM subdisc.metrics {of_run}") == [(True,)]


def test_an_interrupted_run_is_not_stored(database, result, interrupt_at):
    sd.Result(result.run).save(database.connection, name=fresh_name())
    before = sd.runs(database.connection)
    with interrupt_at(r"INSERT INTO \S+\Wruns\W"), pytest.raises(KeyboardInterrupt):
        sd.mine(plain_orders(), **CLASSES).save(database.connection)
    assert sd.runs(database.connection) == before
    assert len(database.run("SELECT * FROM subdisc.latest_rules")) == len(result.rules)


def test_an_interrupted_search_leaves_no_scratch_table(database, interrupt_at):
    table = database.load(plain_orders())
    with interrupt_at("(?i)bit_?count"), pytest.raises(KeyboardInterrupt):
        sd.mine(table, connection=database.connection, **CLASSES)
    assert database.scratch_tables() == []


def test_ctrl_c_stops_a_running_statement(database, press_ctrl_c):
    engine = open_engine(database.connection, write=False)
    with engine, press_ctrl_c(after=1.5), pytest.raises(KeyboardInterrupt):
        engine.rows(database.endless)
    # A statement that still ran would keep the connection, or every core of Spark, busy.
    assert database.run(f"SELECT count(*) FROM {database.load(plain_orders())}") == [(240,)]
