"""Derived columns are found with no flags, and every command writes them out as the same SQL."""

import json
import logging
import random
import sqlite3
from contextlib import closing
from datetime import date, datetime, timedelta
from functools import cache
from pathlib import Path

import duckdb
import pyarrow as pa
import pytest
import sqlglot
from support.cli import subdisc
from support.deliveries import PLANTED, deliveries, planted_options
from support.reading import load

import subdisc_sql as sd
from subdisc_sql.columns import Kind, from_words, in_words
from subdisc_sql.engines.dialects.registry import DIALECTS
from subdisc_sql.model.conditions import Equals, between, one_of
from subdisc_sql.sklearn import RuleTransformer


@pytest.fixture(scope="module")
def shop():
    with duckdb.connect(config={"threads": 1}) as connection:
        connection.execute("SET TimeZone = 'America/St_Johns'")
        connection.from_arrow(deliveries()).create("old")
        connection.from_arrow(deliveries(seed=1, rows=120)).create("new")
        yield connection


@cache
def mined(shop, text):
    return sd.mine("old", connection=shop, **planted_options(text))


def fired_in_sqlite(result, rows):
    def cell(value):
        is_plain = value is None or isinstance(value, int | str)
        return (
            json.dumps(value)
            if isinstance(value, list | dict)
            else value
            if is_plain
            else str(value)
        )

    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute(f"CREATE TABLE t ({', '.join(f'`{name}`' for name in rows[0])})")
        insert = f"INSERT INTO t VALUES ({', '.join('?' * len(rows[0]))})"
        connection.executemany(insert, [[*map(cell, row.values())] for row in rows])
        return [row[-1] == "1" for row in connection.execute(result.to_sql("sqlite", "t"))]


@pytest.mark.parametrize("text", PLANTED)
def test_a_planted_rule_is_found_stored_and_applied(shop, text):
    options = planted_options(text)
    mined(shop, text).save(shop)
    result = sd.load(shop)
    [rule] = result.rules
    assert (rule.text, rule.confidence) == (text, 1)
    counted = f"SELECT count(*), count_if({options['target']}) FROM old WHERE {rule.predicate}"
    assert shop.execute(counted).fetchone() == (rule.size, rule.size)

    rows = deliveries(seed=1, rows=120).to_pylist()
    expected = [PLANTED[text](row) for row in rows]
    assert list(result.predict("new", connection=shop).fired_rules == "1") == expected
    assert list(shop.execute(result.to_sql(table="new")).df().fired_rules == "1") == expected
    [checked] = sd.check("new", connection=shop, run=result).to_dict()["rules"]
    assert (checked["size"], checked["positives"]) == (sum(expected), sum(expected))
    lacking = {
        "wait": ("sqlite", "snowflake", "clickhouse"),
        "sent": ("sqlite",),
    }
    for dialect in DIALECTS:
        if dialect in lacking.get(options["only"][0], ()):
            with pytest.raises(sd.InputError, match=f"Cannot write .* {dialect} dialect"):
                result.to_sql(dialect, "new")
        elif dialect == "sqlite":
            assert fired_in_sqlite(result, rows) == expected
        else:
            sqlglot.parse_one(result.to_sql(dialect, "new"), read=dialect)


@pytest.mark.parametrize(
    "options", [{"method": "cn2"}, {"method": "ripper"}, {"method": "farni"}, {"holdout": 0.3}]
)
def test_other_methods_and_holdouts_use_them(shop, options):
    result = sd.mine(
        "old", connection=shop, target="y6", only=["remark", "wait", "at"], depth=1, **options
    )
    assert any('"torn"' in rule.text for rule in result.rules)
    for rule in result.rules:
        counted = shop.execute(f"SELECT count(*) FROM old WHERE {rule.predicate}").fetchone()
        assert counted == (rule.size,)


def test_ranges_wrap_round_midnight_and_the_year():
    draw = random.Random(0)
    times = [datetime(2020, 1, 1) + timedelta(hours=draw.randrange(35_000)) for _ in range(1000)]
    planted = {
        "(hour(at) >= 22 OR hour(at) <= 4)": lambda at: at.hour >= 22 or at.hour <= 4,
        "(month(at) >= Nov OR month(at) <= Feb)": lambda at: at.month in (11, 12, 1, 2),
        "weekday(at) IN (Sat, Sun)": lambda at: at.weekday() >= 5,
    }
    for text, meets in planted.items():
        outcome = [draw.random() < (0.8 if meets(at) else 0.1) for at in times]
        result = sd.mine(pa.table({"at": times, "y": outcome}), target_class=True)
        assert [(rule.text, rule.size) for rule in result.rules] == [(text, sum(map(meets, times)))]


def test_folds_and_estimators_derive_their_own(shop):
    options = {"target": "y4", "only": "items", "depth": 1}
    for testing in ({"folds": 2}, {"test_table": "new"}):
        [figures] = sd.evaluate("old", connection=shop, **options, **testing).to_records()
        assert figures["accuracy"] == 1
    frame = shop.table("old").df()
    made = RuleTransformer(target_class=True, top=1).fit_transform(frame[["remark"]], frame.y6)
    assert made[:, 0].tolist() == frame.y6.tolist()


def test_the_time_zone_is_stated_and_stored(shop):
    result = sd.mine("old", connection=shop, target="y1", only="sent", unit="none", refine=False)
    assert any("'sent' are in UTC" in note for note in result.notes)
    assert {each["time_zone"] for each in result.to_dict()["derived_columns"]} == {"UTC"}
    with pytest.raises(sd.InputError, match="Did you mean 'Europe/Paris'"):
        sd.mine("old", connection=shop, time_zone="Europe/Pariss")


def test_a_column_that_is_ignored_or_used_by_the_target_offers_nothing(shop):
    def columns(**options):
        result = sd.mine("old", connection=shop, only=["at", "codes"], depth=2, **options)
        return {each.column for rule in result.rules for each in rule.conditions}

    assert columns(target='hour("at") > 12') == set()
    assert columns(target="y0", ignore="at") == set()
    assert "weekday(at)" not in columns(target="y0", ignore="weekday(at)")
    assert columns(target="y0", raw=True) == {"at"}
    with pytest.raises(sd.InputError, match=r"No column 'hour\(codes\)'"):
        columns(target="y0", ignore="hour(codes)")


def test_a_field_can_be_the_target_and_a_check_can_group_by_a_part():
    rows = [
        {
            "order": {"late": n % 3 == 0, "via": {"hub": "abc"[n % 3]}},
            "day": date(2024, 1, 1 + n % 2),
            "ids": [n],
        }
        for n in range(90)
    ]
    table = pa.Table.from_pylist(rows)
    result = sd.mine(table, target="order.late", target_class=True)
    assert [(rule.text, rule.size) for rule in result.rules] == [("order.via.hub = a", 30)]
    assert result.to_dict()["skipped"] == [
        {"column": "ids", "reason": "a list with no frequent item"}
    ]
    assert list(sd.check(table, run=result, by="weekday(day)").groups) == ["Mon", "Tue"]


def test_every_word_that_was_looked_at_is_paid_for():
    draw = random.Random(0)
    words = [f"w{number}" for number in range(300)]
    texts = [" ".join(draw.sample(words, 12)) for _ in range(600)]
    planted = ["w123" in text.split() or draw.random() < 0.1 for text in texts]
    result = sd.mine(pa.table({"text": texts, "y": planted}), target_class=True, depth=1)
    [rule] = result.rules
    assert rule.text == 'text has "w123"'
    assert rule.p_adjusted / rule.p_value >= 2 * 300 * 0.999
    draw.shuffle(planted)
    assert not sd.mine(pa.table({"text": texts, "y": planted})).rules


def test_an_empty_column_meets_no_rule_and_a_changed_one_is_refused(shop):
    for text in ("wait > 6 h", "items has milk"):
        options = planted_options(text)
        result, [name] = mined(shop, text), options["only"]
        empty = pa.table({name: pa.nulls(4, pa.string()), options["target"]: [True, False] * 2})
        assert set(result.predict(empty).fired_rules) == {""}
        assert sd.check(empty, run=result).to_dict()["rules"][0]["size"] == 0
        with pytest.raises(sd.InputError, match=f"{name!r} held list, struct, time or duration"):
            result.predict(pa.table({name: ["soon"]}))


@pytest.mark.parametrize(
    ("condition", "text"),
    [
        (between("hour(at)", Kind.HOUR, 8, 17), "9 <= hour(at) <= 17"),
        (between("hour(at)", Kind.HOUR, 21, 5), "(hour(at) >= 22 OR hour(at) <= 5)"),
        (between("month(at)", Kind.MONTH, 6, 7), "month(at) = Jul"),
        (between("month(at)", Kind.MONTH, 10, 2), "(month(at) >= Nov OR month(at) <= Feb)"),
        (between("seconds(t)", Kind.TIME, 32_399, 63_004), "09:00 <= t < 17:30:05"),
        (between("seconds(d)", Kind.DURATION, -0.5, 91_800.0), "-0.5 s < d <= 1 d 1 h 30 min"),
        (one_of("weekday(at)", Kind.WEEKDAY, [7, 6]), "weekday(at) IN (Sat, Sun)"),
        (Equals("owner has has milk", Kind.HAS, False), "owner has lacks milk"),
        (Equals("who has what has 'a has b'", Kind.HAS, False), "who has what lacks 'a has b'"),
    ],
)
def test_wording(condition, text):
    assert condition.text == text
    for value in condition.values if condition.kind not in (Kind.HOUR, Kind.HAS) else ():
        assert from_words(in_words(value, condition.kind), condition.kind) == value


@pytest.fixture
def sales(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    draw, lines = random.Random(0), ["price,cost,placed,lost"]
    for _ in range(300):
        price, cost = draw.randint(10, 90), draw.randint(0, 60)
        placed = datetime(2024, 1, 1) + timedelta(hours=draw.randrange(5000))
        lines.append(f"{price},{cost},{placed},{'yes' if price <= cost else 'no'}")
    (tmp_path / "sales.csv").write_text("\n".join(lines))
    return duckdb.sql("FROM read_csv('sales.csv', types={'lost': 'TEXT'})")


def test_added_columns_serve_rules_filters_and_later_commands(sales):
    added = ("--add", "margin = price - cost", "--add", "share = margin / cost")
    found = subdisc(
        *("mine", "sales.csv", *added, "--where", "share < 3", "--only", "margin"),
        *("--target-class", "yes", "--format", "json"),
    ).json()
    [rule] = found["rules"]
    assert (found["target"], rule["text"]) == ("lost", "margin <= 0")
    population = sales.filter(found["population"])
    assert len(population) == found["rows"] == len(sales.filter("cost > 0 AND price < 4 * cost"))
    assert len(population.filter(rule["predicate"])) == rule["size"]
    checked = subdisc("check", "sales.csv", "--format", "json").json()
    assert checked["rules"][0]["size"] == rule["size"]
    scored = sd.predict("sales.csv")
    assert list(scored.columns[:5]) == ["price", "cost", "placed", "lost", "predicted"]
    assert list(scored.fired_rules == "1") == list(scored.lost == "yes")
    assert list(duckdb.sql(sd.load().to_sql()).df().fired_rules) == list(scored.fired_rules)
    assert list(sd.predict("sales.csv", only="cost").columns[:2]) == ["cost", "predicted"]
    assert fired_in_sqlite(sd.load(), [{"price": 1, "cost": 2}, {"price": 2, "cost": 1}]) == [1, 0]


def test_a_source_may_bring_the_added_column_itself(sales, caplog):
    result = sd.mine("sales.csv", add="margin = price - cost", target_class="yes", top=1)
    with caplog.at_level(logging.WARNING):
        assert list(result.predict(pa.table({"margin": [-1, 1]})).fired_rules) == ["1", ""]
    assert "own column 'margin' is used" in caplog.text


def test_nothing_that_restates_an_added_target_is_a_feature(sales):
    result = sd.mine(
        "sales.csv",
        add=["margin = price - cost", "twice = 2 * price"],
        target="margin",
        ignore="lost",
    )
    assert not result.rules
    assert [each["column"] for each in result.to_dict()["skipped"]] == ["twice"]


@pytest.mark.parametrize(
    ("definition", "message"),
    [
        ("price >= cost", "takes a name and a SQL expression"),
        ("Price = cost", "there is such a column"),
        ("m = prise - cost", "Did you mean 'price'"),
        ("m = avg(price) OVER ()", "each row's own values"),
        ("m = nothing(price)", "--add 'm' does not work"),
        ("m = 1; DROP TABLE t", "only reads"),
    ],
)
def test_a_bad_definition_is_explained(sales, definition, message):
    with pytest.raises(sd.InputError, match=message):
        load(Path("sales.csv"), add=definition)


def test_a_query_reads_a_file_by_any_name(sales):
    for name in ("sales", "data AS d", "'sales.csv'"):
        query = f"WITH up AS (FROM {name} WHERE price > 20) SELECT price - cost AS m, lost FROM up"
        assert len(load(Path("sales.csv"), query=query).rows) == len(sales.filter("price > 20"))
    result = sd.mine("sales.csv", query=query, target_class="yes")
    assert [rule.text for rule in result.rules] == ["m <= 0"]
    assert list(result.predict("sales.csv").columns[:2]) == ["m", "lost"]


def test_a_query_cannot_name_two_unknown_tables(sales):
    with pytest.raises(sd.InputError, match="only one can stand for"):
        sd.mine("sales.csv", query="FROM sales JOIN shops USING (price)")


def test_exported_sql_is_not_misled_by_a_column_named_like_its_own(sales):
    result = sd.mine("sales.csv", add="m = price - cost", target_class="yes", top=1)
    with duckdb.connect() as connection:
        connection.execute(
            "CREATE TABLE t AS SELECT 1 price, 2 AS cost, 0 subdisc_rule_1, 'x' subdisc_fired"
        )
        [row] = connection.execute(result.to_sql(table="t")).fetchall()
    assert (*row[:5], row[-1]) == (1, 2, 0, "x", "yes", "1")
