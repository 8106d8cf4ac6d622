"""Drivers and ordered categories, on every engine."""

import pandas as pd
import pyarrow as pa
import pytest
from support.databases import fresh_name, on_servers, thorough
from support.drivers import customers

import subdisc_sql as sd

QUESTIONS = {
    "class": ({"target": "left", "target_class": "yes", "ignore": "spend"}, "p_yes"),
    "mean": ({"target": "spend", "ignore": "left"}, "predicted"),
}
# As text, these sort in another order.
TIERS = ["guest", "member", "friend", "patron", "founder"]
ENUMS = {
    "duckdb": "CREATE TABLE {new} AS SELECT CAST(x AS ENUM({labels})) AS x, y FROM {old}",
    "postgres": "CREATE TYPE {new}_tier AS ENUM ({labels});"
    " CREATE TABLE {new} AS SELECT CAST(x AS {new}_tier) AS x, y FROM {old}",
    "clickhouse": "CREATE TABLE {new} ENGINE = Memory"
    " AS SELECT CAST(assumeNotNull(x) AS Enum({labels})) AS x, y FROM {old}",
}


def arrow(frame):
    return pa.Table.from_pandas(frame, preserve_index=False)


def assert_text_and_predicates_count(database, table, result, **question):
    parts = result.run.rule_set.voters
    counts = ", ".join(f"count(CASE WHEN {each.predicate} THEN 1 END)" for each in parts)
    assert list(*database.run(f"SELECT {counts} FROM {table}")) == [each.size for each in parts]
    sizes = {each.text: each.size for each in parts}
    typed = sd.measure(table, list(sizes), connection=database.connection, **question)
    assert {each.text: each.size for each in typed.rules} == sizes


@pytest.mark.parametrize("question", ["class", *thorough("mean")])
@on_servers
def test_drivers_are_found_stored_scored_and_checked_as_in_duckdb(database, question):
    (options, output), connection = QUESTIONS[question], database.connection
    rows, later = arrow(customers()), arrow(customers(seed=1, tenure_matters=False))
    table, later_table, view = database.load(rows), database.load(later), fresh_name()
    found, expected = sd.mine(table, connection=connection, **options), sd.mine(rows, **options)
    assert {"tenure", "income"} <= {each.column for each in found.drivers}
    steps = (each.to_pandas("drivers").drop(columns="predicate") for each in (found, expected))
    pd.testing.assert_frame_equal(*steps)
    assert_text_and_predicates_count(database, table, found, target=options["target"])

    stored = sd.load(connection, found.save(connection, name=fresh_name()).name)
    assert stored.drivers == found.drivers
    stored.install(connection, view, table=later_table)
    scores = sorted(score for (score,) in database.run(f"SELECT {output} FROM {view}"))
    assert scores == pytest.approx(sorted(expected.predict(later)[output]))

    checks = sd.check(later_table, connection=connection, run=stored), sd.check(later, run=expected)
    pd.testing.assert_frame_equal(
        *(x.to_pandas("drivers").drop(columns="predicate") for x in checks)
    )
    assert checks[0].broken_drivers == ["tenure"]


@pytest.mark.parametrize("declared_by", ["enum", "order"])
def test_a_declared_order_is_kept(database, declared_by):
    places = [at % len(TIERS) for at in range(500)]
    outcomes = [(at % 7 == 0) != (place >= 3) for at, place in enumerate(places)]
    table = database.load(pa.table({"x": [TIERS[each] for each in places], "y": outcomes}))
    question = {"target": "y", "target_class": True}
    if declared_by == "order":
        question["order"] = f"x: {', '.join(TIERS)}"
    elif database.dialect not in ENUMS:
        pytest.skip("This engine has no enums.")
    else:
        old, table, labels = table, fresh_name(), ", ".join(map(repr, TIERS))
        database.run(ENUMS[database.dialect].format(new=table, old=old, labels=labels))
    result = sd.mine(table, connection=database.connection, **question)
    assert "x >= patron" in [each.text for each in result.run.rule_set.voters]
    assert_text_and_predicates_count(database, table, result, **question)
