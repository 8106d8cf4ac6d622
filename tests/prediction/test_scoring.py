"""SQL scoring and the Python votes against a row-by-row oracle."""

import sqlite3
from dataclasses import replace

import duckdb
import numpy as np
import pytest
import sqlglot
from support.made_runs import (
    LENGTH,
    assert_scored,
    expected_scores,
    firing_degrees,
    made_run,
    made_table,
)

from subdisc_sql import InputError, Result
from subdisc_sql.engines.dialects.registry import DIALECTS
from subdisc_sql.methods.prediction.scoring import MAX_RULES, added_names
from subdisc_sql.results.rule_set import Combine, TargetClass, combine_votes, predicted_classes

every_vote = pytest.mark.parametrize("combine", list(Combine))
crisp_and_fuzzy = pytest.mark.parametrize("fuzzy", [False, True])


def exported(run, table, **options):
    with duckdb.connect() as connection:
        connection.register("new rows", table)
        query = Result(run).to_sql(table="new rows", **options)
        return connection.sql(query).to_arrow_table()


@every_vote
@crisp_and_fuzzy
@pytest.mark.parametrize("seed", range(3))
def test_predict_the_exported_query_and_the_votes_agree_with_the_oracle(seed, combine, fuzzy):
    run = made_run(f"{seed}{combine}", combine, rules=[1, 5, 12][seed], fuzzy=fuzzy)
    rule_set, table = run.rule_set, made_table(seed, rows=63 + seed)

    frame = Result(run).predict(table)
    assert_scored(rule_set, table, frame.to_dict("records"))
    scored = exported(run, table)
    assert_scored(rule_set, table, scored.to_pylist())
    added = ["predicted", *(f"p_{label}" for label in rule_set.labels), "fired_rules"]
    assert scored.column_names == list(frame.columns) == [*table.column_names, *added]

    rows = table.to_pylist()
    votes = combine_votes(rule_set, np.array([firing_degrees(rule_set, row) for row in rows]))
    np.testing.assert_allclose(votes, [expected_scores(rule_set, row) for row in rows], atol=1e-12)
    if not rule_set.is_numeric:
        assert [rule_set.labels[at] for at in predicted_classes(votes)] == list(frame.predicted)


@every_vote
@crisp_and_fuzzy
def test_the_sqlite_query_agrees_with_the_oracle(combine, fuzzy):
    columns = ('say "a.b"', "select", "rule_1", LENGTH, "Sky_Sunny")
    run = made_run(5, combine, rules=9, fuzzy=fuzzy, columns=columns)
    table = made_table(5, columns=columns)
    connection = sqlite3.connect(":memory:")
    connection.row_factory = sqlite3.Row
    names = ", ".join('"{}"'.format(name.replace('"', '""')) for name in table.column_names)
    connection.execute(f"CREATE TABLE t ({names})")
    rows = [tuple(row.values()) for row in table.to_pylist()]
    connection.executemany("INSERT INTO t VALUES (?, ?, ?, ?, ?, ?)", rows)
    scored = connection.execute(Result(run).to_sql("sqlite", "t")).fetchall()
    connection.close()
    assert_scored(run.rule_set, table, scored)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_every_dialect_reads_back_as_one_query_on_the_table(dialect):
    text = Result(made_run(1, Combine.SOFTMAX, fuzzy=True)).to_sql(dialect, "sales.orders")
    [tree] = sqlglot.parse(text, read=dialect)
    tables = {(t.db.lower(), t.name.lower()) for t in tree.find_all(sqlglot.exp.Table)}
    assert ("sales", "orders") in tables
    assert "predicted" in map(str.lower, tree.named_selects)


@every_vote
def test_with_no_rules_the_default_rule_predicts(combine):
    run, table = made_run(2, combine, rules=0), made_table(2, rows=3)
    assert_scored(run.rule_set, table, exported(run, table).to_pylist())
    expected = [expected_scores(run.rule_set, {})] * 2
    np.testing.assert_allclose(combine_votes(run.rule_set, np.zeros((2, 0))), expected)


@pytest.mark.parametrize("combine", [Combine.SUM, Combine.FIRST, Combine.STRONGEST])
def test_hundreds_of_rules_give_a_query_of_linear_size_that_runs(combine):
    run, table = made_run(3, combine, rules=200), made_table(3, rows=10)
    assert_scored(run.rule_set, table, exported(run, table).to_pylist())
    tenth = replace(run, rule_set=replace(run.rule_set, rules=run.rule_set.rules[:20]))
    assert len(Result(run).to_sql()) < 13 * len(Result(tenth).to_sql())


def test_large_logits_do_not_overflow():
    run = made_run(4, Combine.SOFTMAX)
    rules = [replace(r, votes=tuple(1e4 * vote for vote in r.votes)) for r in run.rule_set.rules]
    rule_set, table = replace(run.rule_set, rules=tuple(rules)), made_table(4)
    scored = exported(replace(run, rule_set=rule_set), table).to_pandas()
    degrees = np.array([firing_degrees(rule_set, row) for row in table.to_pylist()])
    found = scored[[f"p_{label}" for label in rule_set.labels]]
    np.testing.assert_allclose(found, combine_votes(rule_set, degrees), atol=1e-9, equal_nan=False)


@pytest.mark.parametrize("threshold", [0, 0.25, 0.5, 1])
def test_a_threshold_decides_its_class_and_the_likeliest_other_takes_the_rest(threshold):
    run, table = made_run(0, rules=8), made_table(0)
    labels = run.rule_set.labels
    assert len(labels) > 2
    scored = exported(run, table, threshold=threshold, target_class="no")
    for row, found in zip(table.to_pylist(), scored["predicted"].to_pylist(), strict=True):
        shares = dict(zip(labels, np.round(expected_scores(run.rule_set, row), 10), strict=True))
        assert found == ("no" if shares.pop("no") >= threshold else max(shares, key=shares.get))


def with_classes(run, *counts):
    classes = [TargetClass(label, count, 0.5, 1 / len(counts)) for label, count in counts]
    return replace(run, rule_set=replace(run.rule_set, classes=tuple(classes)))


def test_a_threshold_is_for_the_mined_class_or_else_the_rarer_one():
    run = with_classes(made_run(0, rules=0), ("common", 90), ("rare", 10))
    table = made_table(0, rows=1)
    assert exported(run, table, threshold=0.4)["predicted"].to_pylist() == ["rare"]
    mined = replace(run, options={"target_class": "common"})
    assert exported(mined, table, threshold=0.4)["predicted"].to_pylist() == ["common"]


@pytest.mark.parametrize(
    ("combine", "options", "message"),
    [
        (Combine.SUM, {"threshold": 50}, "from 0 to 1"),
        (Combine.SUM, {"threshold": float("nan")}, "from 0 to 1"),
        (Combine.SUM, {"threshold": 0.5}, "say with --target-class"),
        (Combine.SUM, {"threshold": 0.5, "target_class": "noo"}, "Did you mean 'no'"),
        (Combine.SUM, {"target_class": "no"}, "goes with --threshold"),
        (Combine.AVERAGE, {"threshold": 0.5}, "is numeric"),
        (Combine.SUM, {"dialect": "postgers"}, "Did you mean 'postgres'"),
    ],
)
def test_bad_options_are_named(combine, options, message):
    with pytest.raises(InputError, match=message):
        Result(made_run(0, combine)).to_sql(**options)


def test_too_many_rules_are_refused():
    run = made_run(0, rules=1)
    rule_set = replace(run.rule_set, rules=run.rule_set.rules * (MAX_RULES + 1))
    with pytest.raises(InputError, match="limit for predicting"):
        Result(replace(run, rule_set=rule_set)).to_sql()


def test_added_names_stay_apart_in_any_case_and_within_postgresql_s_length():
    run = with_classes(made_run(0), ("a", 1), ("A", 1), ("é" * 40 + "1", 1), ("é" * 40 + "2", 1))
    names = added_names(run.rule_set, ["PREDICTED"], "postgres")
    assert names[:3] == ["predicted_", "p_a", "p_A_"]
    assert len(set(names)) == 6
    assert max(len(name.encode()) for name in names) <= 63
