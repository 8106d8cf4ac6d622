"""The user's own rules, of every kind of condition, select the same rows on every engine."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pytest
from support.databases import on_servers
from support.orders import awkward_orders

import subdisc_sql as sd
from subdisc_sql.columns import Kind
from subdisc_sql.model.conditions import one_of

RULES = [
    "select IN (1152921504606846977, 1152921504606846979) AND n = true",
    "price NOT IN (19.10, 19.20) AND 1969-12-30 < day <= 1970-01-02",
    "day IN (1969-12-30, 1970-01-01) AND price >= 19.2",
    "Ratio NOT IN (0.1, 0.2)",
    "(Ratio > 0.25 OR Ratio <= 0.1)",
    "Ratio >= 0.2 AND (price + 1 > 20.2 OR n)",
    "hour(instant) >= 4 AND weekday(local) = Sun",
]


@pytest.fixture(scope="module")
def expected():
    return sd.measure(awkward_orders(), RULES, where="Ratio > 0 OR Ratio IS NULL")


@on_servers
def test_measure_rows_check_and_within(database, expected):
    table, on = database.load(awkward_orders()), {"connection": database.connection}
    found = sd.measure(table, RULES, where="Ratio > 0 OR Ratio IS NULL", **on)
    sizes = [rule.size for rule in expected.rules]
    assert all(sizes)
    assert [rule.class_counts for rule in found.rules] == [r.class_counts for r in expected.rules]
    assert [rule.now.size for rule in sd.check(table, run=expected, **on).overall.rules] == sizes
    assert len(sd.rows(table, 6, run=found, **on)) == sizes[5]
    inside = sd.mine(table, within=6, run=found, depth=1, top=1, **on)
    assert inside.run.rule_set.rows == sizes[5]


def test_a_dotted_label_and_a_mistyped_word(database):
    rows = pa.table({"site": ["a.com", "b.org"], "remark": ["a torn box", "fine"], "y": [1, 0]})
    table, on = database.load(rows), {"connection": database.connection}
    found = sd.measure(table, ["site = a.com", 'remark has "tornn"'], target="y", **on)
    assert [rule.size for rule in found.rules] == [1, 0]
    assert any("Did you mean 'torn'" in note for note in found.notes)


def test_a_bare_number_beside_text_is_sql_only_where_the_engine_runs_it(database):
    rows = pa.table({"zip": ["7", "007", "8", "7"], "age": ["18-25", "26-30"] * 2, "y": [1, 0] * 2})
    table, on = database.load(rows), {"connection": database.connection}
    found = sd.measure(table, ["zip = 7", "age = 18-25"], target="y", **on)
    casts_text = database.dialect in ("duckdb", "spark")
    assert [rule.size for rule in found.rules] == [3 if casts_text else 2, 2]
    assert any("read as SQL" in note for note in found.run.notes) == casts_text


def test_a_printed_set_of_any_kind_selects_its_rows(database):
    steps = range(4)
    start = datetime(2024, 3, 1, 0, 0, 0, 500_001)
    rows = pa.table(
        {
            "double": [0.1 * at for at in steps],
            "single": pa.array([0.7 * at for at in steps], pa.float32()),
            "decimal": [Decimal(f"{at}.10") for at in steps],
            "day": [date(2024, 3, 1 + at) for at in steps],
            "at": [start + timedelta(microseconds=at) for at in steps],
            "instant": [start.replace(tzinfo=UTC) + timedelta(hours=at) for at in steps],
            "code": ["007", "7", "true", "7.0"],
            "y": [False, True, True, False],
        }
    )
    kinds = ["float", "float", "decimal", "date", "timestamp", "timestamptz", "text"]
    rules = [
        one_of(name, Kind(kind), rows[name].to_pylist()[1:3]).text
        for name, kind in zip(rows.column_names, kinds, strict=False)
    ]
    result = sd.measure(
        database.load(rows), rules, target_class=True, connection=database.connection
    )
    assert [(rule.size, rule.positives) for rule in result.rules] == [(2, 2)] * len(rules)
