"""What goes into the rule tables comes out the same, and plain SQL can read it."""

import json
import logging
import math
from dataclasses import replace
from datetime import UTC, date, datetime

import duckdb
import numpy as np
import pytest
from support.made_runs import made_run

import subdisc_sql as sd
from subdisc_sql.columns import DerivedColumn, Kind
from subdisc_sql.model.conditions import (
    Above,
    AtMost,
    Equals,
    between,
    one_of,
)
from subdisc_sql.model.estimates import Estimate, Interval, RatioFigures
from subdisc_sql.model.messages import Message
from subdisc_sql.results.rule_set import Bin, Combine
from subdisc_sql.store.metrics import StoredMetric, save_metrics


@pytest.fixture
def store():
    with duckdb.connect() as connection:
        yield connection


@pytest.mark.parametrize("combine", list(Combine))
def test_a_run_comes_back_whole(store, combine):
    for rules, fuzzy in [(0, False)] * (combine in (Combine.SUM, Combine.ADD)) + [
        (15, False),
        (5, True),
    ]:
        saved = sd.Result(made_run(rules, combine, rules=rules, fuzzy=fuzzy)).save(store)
        loaded = sd.load(store)
        assert loaded.run == saved.run
        assert json.dumps(loaded.to_dict(), allow_nan=False) == json.dumps(saved.to_dict())


def test_values_keep_their_own_type_and_get_typed_columns(store):
    conditions = (
        Above("n", Kind.INTEGER, 2.5),
        Equals("big", Kind.INTEGER, 2**70 + 1),
        Equals("zip", Kind.TEXT, "007\0"),
        AtMost("day", Kind.DATE, date(2024, 2, 29)),
        Above("at", Kind.TIMESTAMPTZ, datetime(2024, 1, 1, 5, tzinfo=UTC)),
    )
    run = made_run(0, rules=1)
    rule = replace(run.rule_set.rules[0], conditions=conditions)
    sd.Result(replace(run, rule_set=replace(run.rule_set, rules=(rule,)))).save(store)
    assert sd.load(store).rules[0].conditions == conditions
    query = "SELECT value_number, value_time FROM subdisc.conditions ORDER BY position"
    assert store.execute(query).fetchall() == [
        (2.5, None),
        (2.0**70, None),
        (None, None),
        (None, datetime(2024, 2, 29)),
        (None, datetime(2024, 1, 1, 5)),
    ]


def test_sets_ranges_derived_columns_and_any_targets_figures_come_back(store):
    conditions = (
        one_of("dest", Kind.TEXT, ["ATL", "O'Hare", ""]),
        one_of("day", Kind.DATE, [date(2024, 2, 29), date(2024, 3, 1)], negated=True),
        between("hour(at)", Kind.HOUR, 21, 5),
    )
    hour = DerivedColumn(
        "hour(at)", Kind.HOUR, "hour", {"at": Kind.TIMESTAMPTZ}, None, "hour(x)", "spark", "UTC"
    )
    run = made_run(0, Combine.AVERAGE, rules=1)
    rule = replace(
        run.rule_set.rules[0],
        conditions=conditions,
        votes=(),
        estimate=Estimate(-2.5, None, RatioFigures(-5.0, 2.0)),
        holdout=None,
        breakdown=(Bin("dest", "ATL", 12, 0.5, True), Bin("dest", "other", 0, None, False)),
    )
    overall = Estimate(3.0, Interval(1.0, 7.0), RatioFigures(9.0, 3.0))
    rule_set = replace(
        run.rule_set, rules=(rule,), derived=(hour,), target_type="ratio", overall=overall
    )
    run = replace(run, rule_set=rule_set, source_version="12")
    saved = sd.Result(run).save(store).run
    assert sd.load(store).run == saved
    query = "SELECT rank, value FROM subdisc.run_figures WHERE figure = 'ratio' ORDER BY 2 DESC"
    assert store.execute(query).fetchall() == [(None, 3.0), (1, -2.5)]
    assert store.execute("SELECT run FROM subdisc.latest_rules").fetchall() == [(saved.name,)]
    query = "SELECT value_text FROM subdisc.condition_values WHERE position = 0 ORDER BY 1"
    assert store.execute(query).fetchall() == [("",), ("ATL",), ("O'Hare",)]


def test_the_json_keys_are_columns_of_latest_rules(store):
    sd.Result(made_run(1)).save(store)
    result = sd.Result(made_run(2)).save(store)
    keys = ["rank", "text", "predicate", "target_class", "size", "positives", "coverage"]
    keys += ["support", "confidence", "lift", "wracc", "p_adjusted"]
    rows = store.execute(f"SELECT {', '.join(keys)} FROM subdisc.latest_rules").fetchall()
    assert rows == [tuple(rule[key] for key in keys) for rule in result.to_dict()["rules"]]


def test_tables_views_and_columns_carry_comments(store):
    sd.Result(made_run(1)).save(store)
    for catalog in ("duckdb_tables()", "duckdb_views()"):
        found = store.execute(f"SELECT comment FROM {catalog} WHERE schema_name = 'subdisc'")
        comments = [comment for (comment,) in found.fetchall()]
        assert comments and all(comments)
    query = "SELECT column_name, comment FROM duckdb_columns() WHERE table_name = 'rules'"
    comments = dict(store.execute(query).fetchall())
    assert comments["confidence"] == "positives over size."
    assert comments["units"].startswith("The units")


def test_saving_to_a_file_takes_one_insert_a_table_and_few_other_statements(tmp_path, caplog):
    caplog.set_level(logging.DEBUG, "subdisc_sql.statements")
    for seed in (1, 2):
        caplog.clear()
        sd.Result(made_run(seed, rules=40)).save(tmp_path / "rules.duckdb")
        inserts = [each.split()[2] for each in caplog.messages if each.startswith("INSERT")]
        assert len(inserts) == len(set(inserts)) > 5
        assert len(caplog.messages) - len(inserts) <= 9
        assert not any("duckdb_tables" in each for each in caplog.messages)


def test_runs_are_found_by_name_or_id_and_default_to_the_latest_mined(store):
    first = sd.Result(made_run(1)).save(store)
    second = sd.Result(made_run(2)).save(store, name="nightly")
    third = sd.Result(made_run(3)).save(store, name="nightly")
    audit = save_metrics(store, "audit", [], source="people.csv", target="income")
    assert [run.name for run in sd.runs(store)] == [audit, "nightly", "nightly", first.name]
    assert (first.name, audit) == ("the-target-top-k-1", "income-audit-4")
    assert sd.load(store).run == sd.load(store, "nightly").run == third.run
    assert sd.load(store, second.run.run_id[:8]).run == second.run
    with pytest.raises(sd.InputError, match="Did you mean 'nightly'"):
        sd.load(store, "nihgtly")
    with pytest.raises(sd.InputError, match="by its name or id, not by 3"):
        sd.load(store, 3)
    with pytest.raises(sd.InputError, match="came from audit"):
        sd.load(store, audit)


def test_a_default_name_is_never_one_that_is_taken(store):
    sd.Result(made_run(1)).save(store, name="the-target-top-k-2")
    assert sd.Result(made_run(2)).save(store).name == "the-target-top-k-3"


def test_saving_twice_stores_once_unless_under_another_name(store):
    result = sd.Result(made_run(1)).save(store).save(store)
    assert len(sd.runs(store)) == 1
    result.save(store, name="copy")
    assert len({run.run_id for run in sd.runs(store)}) == 2


def test_metrics_are_rows(store):
    metrics = [
        StoredMetric("auc", np.float64(0.75), dataset="iris", method="cn2", fold=np.int64(3)),
        StoredMetric("holds", True, rank=1, group="2024-01"),
        StoredMetric("lift", math.nan, column="O'Brien"),
    ]
    name = save_metrics(store, "evaluate", metrics, source="iris.csv", notes=[Message("Few rows.")])
    query = "SELECT run, metric, value, fold, group_value, column_name FROM subdisc.run_metrics"
    assert store.execute(f"{query} ORDER BY metric").fetchall() == [
        (name, "auc", 0.75, 3, None, None),
        (name, "holds", 1.0, None, "2024-01", None),
        (name, "lift", None, None, None, "O'Brien"),
    ]
    with pytest.raises(sd.InputError, match="no mined run"):
        sd.load(store)


def test_saving_joins_the_transaction_of_the_caller(store):
    sd.Result(made_run(1)).save(store)
    store.begin()
    sd.Result(made_run(2)).save(store)
    store.rollback()
    assert len(sd.runs(store)) == 1


def test_a_file_named_like_the_schema_works_also_under_another_name(tmp_path):
    path = tmp_path / "subdisc.duckdb"
    sd.Result(made_run(1)).save(path)
    result = sd.Result(made_run(2, rules=4)).save(path)
    assert sd.load(path).run == result.run
    with duckdb.connect(path.rename(tmp_path / "moved.db")) as connection:
        assert connection.execute("SELECT count(*) FROM subdisc.latest_rules").fetchone() == (4,)


def test_the_store_can_share_a_file_with_data_that_the_caller_has_open(tmp_path):
    path = tmp_path / "data.duckdb"
    with duckdb.connect(path) as connection:
        connection.execute("CREATE TABLE rules AS SELECT 42 AS mine")
        result = sd.Result(made_run(1, rules=4)).save(path)
        assert sd.load(path).run == result.run
        assert connection.execute("FROM rules").fetchall() == [(42,)]
        assert len(connection.execute("FROM subdisc.latest_rules").fetchall()) == 4


def test_a_new_store_is_small_and_open_to_older_duckdb_releases(tmp_path):
    path = tmp_path / "o'k.duckdb"
    sd.Result(made_run(1)).save(path)
    assert [each.name for each in tmp_path.iterdir()] == [path.name]
    assert path.stat().st_size < 1_000_000
    with duckdb.connect(path) as connection:
        query = "SELECT tags['storage_version'] FROM duckdb_databases() WHERE path IS NOT NULL"
        assert connection.execute(query).fetchone() == ("v1.2.0+",)
