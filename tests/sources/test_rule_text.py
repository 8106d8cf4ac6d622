"""Conditions as the user types them: SQL, or the text that rules print."""

import random
from datetime import date

import duckdb
import pyarrow as pa
import pytest
from support.deliveries import PLANTED, deliveries
from support.made_runs import VALUES, made_table

import subdisc_sql as sd
from subdisc_sql import InputError
from subdisc_sql.columns import Kind, as_single
from subdisc_sql.model.conditions import IsMissing, between, describe, one_of, predicate
from subdisc_sql.queries.build import sql
from subdisc_sql.sources.opening import open_source
from subdisc_sql.sources.relation import on_source
from subdisc_sql.sources.rule_text import RuleReader

TABLE = pa.table(
    {
        "id": [0, 1, 2, 3, 4],
        "carrier": ["EV", "UA", "origin", "O'Hare", None],
        "origin": ["EV", "x", "y", "Trinidad and Tobago", "a AND b"],
        "zip": ["007", "7", "18-25", "true", "<5"],
        "hours-per-week": [10, 20, 30, 40, 50],
        "fee": [0.5, 1.5, float("nan"), 3.5, None],
        "paid": [True, False, True, None, False],
        "Petal.Length": [1, 2, 3, 4, 5],
        "home": [{"floor": floor} for floor in range(5)],
    }
)


@pytest.fixture(scope="module")
def relation():
    with open_source(TABLE, {}) as opened:
        yield opened


def ids(relation, test):
    query = sql("SELECT id FROM :source WHERE :test", source=relation.source, test=test)
    return sorted(each for (each,) in relation.engine.rows(query))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("carrier = EV", [0]),
        ("CARRIER = 'EV'", [0]),
        ("carrier = O'Hare", [3]),
        ("carrier = origin", [2]),
        ("carrier = (origin)", [0]),
        ("carrier != EV AND 10 < hours-per-week <= 30", [1, 2]),
        ("20 <= hours-per-week < 40", [1, 2]),
        ("carrier IN (EV, O'Hare) and hours-per-week >= 40", [3]),
        ("carrier NOT IN (EV, UA)", [2, 3]),
        ("origin = Trinidad and Tobago and id > 0", [3]),
        ("origin = 'a AND b' AND zip = <5", [4]),
        ("zip = 007", [0]),
        ("zip = 18-25", [2]),
        ("zip = true", [3]),
        ("fee is missing", [2, 4]),
        ("fee IS NULL", [2, 4]),
        ("fee IS NOT NULL", [0, 1, 3]),
        ("fee >= 1.5", [1, 3]),
        ("id = 0 OR id = 1 AND fee > 1", [0, 1]),
        ("carrier != EV AND (id = 0 OR id = 1 AND fee > 1)", [1]),
        ("carrier != EV AND id BETWEEN 0 AND 2", [1, 2]),
        ("paid AND id * 2 > 1", [2]),
        ("NOT paid", [1, 4]),
        ("home.floor > 2", [3, 4]),
        ("Petal.Length > 3", [3, 4]),
        ("id IN (SELECT range FROM range(2))", [0, 1]),
    ],
)
def test_a_rule_and_a_filter_select_the_rows_that_the_text_means(relation, text, expected):
    reader = RuleReader(relation, "--rule")
    conditions = reader.rule(text)
    assert ids(reader.relation, predicate(conditions, nan_columns={"fee"})) == expected
    assert (
        ids(relation, on_source(RuleReader(relation, "--where").filter(text), relation)) == expected
    )
    assert reader.rule(describe(conditions)) == conditions


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("carier = EV", "No column 'carier'. Did you mean 'carrier'"),
        ("id > 1 AND hours-per-wek > 3", "Did you mean 'hours-per-week'"),
        ("carrier = O'Hara", 'Did you mean "O\'Hare"'),
        ("carrier = 'ev'", "Did you mean 'EV'"),
        ("id > fe", "Did you mean 'fee'"),
        ("id > 3 days", "holds integer values"),
        ("carrier != EV OR carrier = UA", "write SQL"),
        ("carrier = EV AND id = 1 OR id = 2", "parentheses"),
        ("carrier IN (a, b, ... 12 more)", "predicate"),
        ("fee is high", "predicate"),
        ("1 = 1", "must test a column"),
        ("fee", "not a condition"),
        ("max(id) > 1", "aggregate"),
        ("id > 1; DROP TABLE t", "holds integer values"),
    ],
)
def test_a_slip_is_named(relation, text, message):
    with pytest.raises(InputError, match=message):
        RuleReader(relation, "--rule").rule(text)


ODD_WORDS = [
    *("null", "NULL", "unknown", "None", "current_date", "interval", "all", "user", "case"),
    *("?", "*", "$1", ":a", "@home", "-", "1,000", "5--7", "[1]", "{a}", "(1)", "f(1)", "1e5"),
    *("10%", "5 years", "3rd", "0x1F", "12:30", ">50K", "<=50K", "a = b", "f or m", "R&D", "1;"),
    *("x is y", "in (1)", "/* a */ 1", "a has b", "1 and 2", "it's 'so'", "a) OR (b", "... 3 more"),
]


def test_values_and_names_that_look_like_sql_are_read_as_printed():
    names = ["default", "order", "a b", "petal length (cm)", "2020", "rate %", "x > y", "is", "end"]
    table = pa.table({"id": range(len(ODD_WORDS)), **dict.fromkeys(names, ODD_WORDS)})
    with open_source(table, {}) as relation:
        reader = RuleReader(relation, "--rule")
        for at, word in enumerate(ODD_WORDS):
            name = names[at % len(names)]
            for values in ([word], [word, "all"]):
                for column in ("order", name):
                    condition = one_of(column, Kind.TEXT, values)
                    assert reader.rule(condition.text) == (condition,), condition.text


CODES = pa.table(
    {
        "id": range(8),
        "zip": ["7", "007", "7.0", "8", "8", "-7", "10", None],
        "doors": ["2", "02", "5more", "18-25", "null", "true", "other", "f(1)"],
        "other": ["2", "x", "x", "18-25", "x", "x", "x", "x"],
        "flag": ["true", "t", "1", "false", "0", "true", None, "f"],
        "day": [date(2024, 1, day) for day in range(1, 9)],
        "2020": range(8),
        "id-2020": range(8),
    }
)
SQL_PARTS = [
    *(f"zip {test}" for test in ("= 7", "= 007", "!= 7", "= 10-3", "= -7", "= 7.0", "= 8", "= 9")),
    *("zip IN (7, 10)", "zip NOT IN (8, 007)", "zip = '7'", "zip = id", "flag = true", "flag != 0"),
    *("doors = (other)", "doors = 2", "doors = '2'", "doors != null", "day > '2024-01-02'"),
    *("day < current_date", "month(day) = 1", "weekday(day) = 5", "2020 > 5", "id - 2020 < 3"),
    *("id < 2", "id >= 1", "(id < 3) < true", "id = 0 OR zip = 8", "NOT zip = 7"),
]


def test_whatever_runs_as_sql_and_selects_a_row_means_what_duckdb_says():
    rng, compared = random.Random(0), 0
    texts = [*SQL_PARTS, *(" AND ".join(rng.sample(SQL_PARTS, 2)) for _ in range(25))]
    with open_source(CODES, {}) as relation, duckdb.connect() as connection:
        connection.register("given", CODES).execute("CREATE TABLE t AS FROM given")
        for text in texts:
            try:
                found = connection.execute(f"SELECT id FROM t WHERE {text} ORDER BY 1").fetchall()
            except duckdb.Error:
                continue
            if found:
                test = RuleReader(relation, "--where").filter(text)
                assert ids(relation, test) == [each for (each,) in found], text
                compared += 1
    assert compared > 35


def test_what_sql_would_take_for_a_constant_or_a_sum_is_printed_in_quotes():
    texts = [one_of("c", Kind.TEXT, [each]).text for each in ("7", "007", "true", "18-25", "7a")]
    assert texts == ["c = '7'", "c = '007'", "c = 'true'", "c = 18-25", "c = 7a"]
    names = ("n-1", "2020", "hours-per-week", "hour(n-1)")
    subjects = [between(each, Kind.INTEGER, 3, None).subject for each in names]
    assert subjects == ['"n-1"', '"2020"', "hours-per-week", "hour(n-1)"]


def test_text_that_is_not_as_printed_gets_a_note_if_sql_reads_it_otherwise():
    with open_source(CODES, {}) as relation:
        reader = RuleReader(relation, "--rule")
        assert ids(relation, predicate(reader.rule("zip = 7"))) == [0, 1, 2]
        assert ids(relation, predicate(reader.rule(reader.notes[0].split("write ")[1]))) == [0]
        # As a whole this is no SQL, so no part of it is read as such.
        rule = RuleReader(relation, "--rule").rule("zip = 7 AND 0 <= id <= 5 AND 2020 <= 3")
        assert ids(relation, predicate(rule)) == [0]


PIECES = [
    *("n", "m", "1", "7", "007", "2.5", "true", "null", "user", "é", "missing"),
    *(" ", "-", "+", "*", "/", ".", ",", "(", ")", "'", '"', "\\", "\n", "--", "=", "<", ">"),
    *(" = ", " < ", " and ", " AND ", " or ", " OR ", " is ", " in ", " has ", "not "),
]


@pytest.mark.parametrize("seed", range(2))
def test_printed_text_selects_its_own_rows_whatever_the_names_and_values(seed):
    rng = random.Random(seed)

    def text():
        return "".join(rng.choices(PIECES, k=rng.randint(1, 3)))

    names = {each.lower(): each for each in ("n", "m", "n-1", "n-m", *(text() for _ in range(8)))}
    names = [*names.values()]
    pools = [
        (Kind.INTEGER, range(-2, 4)),
        (Kind.FLOAT, [0.25, 0.3, as_single(0.1), as_single(0.7)]),
        (Kind.TEXT, ["7", "007", "7.0", "1", "1e0"]),
        (Kind.TEXT, ["true", "t", "1", "false"]),
        *((Kind.TEXT, [*rng.sample(names, 2), *(text() for _ in range(4))]) for _ in range(4)),
    ]
    chosen = {name: rng.choice(pools) for name in names} | dict.fromkeys("nm", pools[0])
    rows = {name: rng.choices([None, *pool], k=60) for name, (_, pool) in chosen.items()}

    def condition():
        kind, _ = chosen[name := rng.choice(names)]
        some = rng.sample(sorted(set(rows[name]) - {None}), 2)
        if rng.random() < 0.1:
            return IsMissing(name, kind)
        if kind.is_ordered and rng.random() < 0.6:
            return between(name, kind, *rng.sample([None, *some], 2))
        return one_of(name, kind, some[: rng.randint(1, 2)], negated=rng.random() < 0.4)

    def meets(test, value):
        if isinstance(test, IsMissing):
            return value is None
        return value is not None and test.admits(value)

    with open_source(pa.table({"id": range(60), **rows}), {}) as relation:
        for _ in range(25):
            rule = list({x.column: x for x in (condition() for _ in range(2))}.values())
            rule = rule[: rng.randint(1, 2)]
            expected = [at for at in range(60) if all(meets(x, rows[x.column][at]) for x in rule)]
            printed = describe(rule, whole=True)
            reader = RuleReader(relation, "--rule")
            assert ids(relation, reader.filter(printed)) == expected, printed
            assert ids(relation, predicate(reader.rule(printed))) == expected, printed


def test_a_long_list_of_absent_values_costs_no_more_statements_or_notes(relation, caplog):
    def effort(length):
        caplog.clear()
        reader, absent = RuleReader(relation, "--rule"), ", ".join(f"v{x}" for x in range(length))
        with caplog.at_level("DEBUG", "subdisc_sql.statements"):
            rule = reader.rule(f"carrier IN (EV, {absent})")
        assert f"{length - 5:,} more" in reader.notes[-1]
        assert ids(relation, predicate(rule)) == [0]
        return len(caplog.messages), len(reader.notes)

    assert effort(300) == effort(1200)


def test_plain_sql_costs_no_statement(caplog):
    text = "id >= 1.50 AND day >= '2024-01-02' AND zip IN ('7', '8') AND lower(doors) <> 'x'"
    with open_source(CODES, {}) as relation, caplog.at_level("DEBUG", "subdisc_sql.statements"):
        RuleReader(relation, "--where").filter(text)
        assert not caplog.messages


def test_trying_the_sql_leaves_the_callers_transaction_alive():
    with duckdb.connect() as connection:
        connection.register("given", CODES).execute("BEGIN; CREATE TABLE t AS FROM given")
        with open_source("t", {"connection": connection}) as relation:
            for text, expected in [
                ("doors = 2", [0]),
                ("zip = 7", [0, 1, 2]),
                ("doors = f(1)", [7]),
                ("day <= 2024-01-02", [0, 1]),
            ]:
                assert ids(relation, RuleReader(relation, "--where").filter(text)) == expected
        assert connection.execute("SELECT count(*) FROM t").fetchall() == [(8,)]


def test_a_value_that_a_set_names_in_vain_is_only_remarked_on(relation):
    reader = RuleReader(relation, "--rule")
    assert ids(relation, predicate(reader.rule("carrier IN (EV, UAA)"))) == [0]
    assert reader.notes == ["No 'carrier' value 'UAA'. Did you mean 'UA'?"]


DERIVED = {
    **PLANTED,
    "(hour(at) >= 22 OR hour(at) <= 5)": lambda row: row["at"] and not 5 < row["at"].hour < 22,
    "(month(at) = Dec OR month(at) <= Feb)": lambda row: row["at"] and row["at"].month % 12 < 3,
    "weekday(at) NOT IN (Mon, Sun)": lambda row: row["at"] and row["at"].isoweekday() % 7 > 1,
    "9 <= hour(at) <= 17": lambda row: row["at"] and 9 <= row["at"].hour <= 17,
    "items lacks milk": lambda row: "milk" not in (row["items"] or ()),
}


@pytest.mark.parametrize("label", ["St. Malo", "gmail.com", "a.b.c", "site.x", "#1"])
def test_a_label_that_sql_would_take_for_a_column_is_read_as_printed(label):
    table = pa.table({"site": [label, "b", "c", label], "y": [True, False] * 2})
    rules = [f"site = {label}", f"site IN ({label}, b)"]
    assert [rule.size for rule in sd.measure(table, rules).rules] == [2, 3]


def test_a_slip_in_a_derived_column_gets_the_nearest_match():
    table = pa.table(
        {
            "day": [date(2024, 1, 6), date(2024, 1, 7)],
            "items": [["milk", "tea"], []],
            "remark": ["a torn box", "fine"],
            "y": [True, False],
        }
    )
    found = sd.measure(table, ["items has mlk", 'remark has "tornn"', "weekday(day) >= 6"])
    notes = "\n".join(found.notes)
    assert "Did you mean 'milk'" in notes and "Did you mean 'torn'" in notes
    assert "numbers the days in its own way" in notes
    assert found.view().sentences()[-1] == "Rule 1 picks 0 rows."
    with pytest.raises(InputError, match="Did you mean 'Fri'"):
        sd.measure(table, "weekday(day) = Fry")


def test_derived_columns_are_read_as_they_are_printed():
    table = deliveries().append_column("id", [range(deliveries().num_rows)])
    expected = {
        text: [row["id"] for row in table.to_pylist() if DERIVED[text](row)] for text in DERIVED
    }
    with open_source(table, {"time_zone": "Asia/Tokyo"}) as relation:
        for text in DERIVED:
            test = RuleReader(relation, "--where").filter(text)
            assert ids(relation, on_source(test, relation)) == expected[text], text
    measured = sd.measure(table, list(DERIVED), target="y1", time_zone="Asia/Tokyo")
    assert [(rule.text, rule.size) for rule in measured.rules] == [
        (text, len(found)) for text, found in expected.items()
    ]
    with duckdb.connect() as connection:
        connection.execute("SET TimeZone = 'Asia/Kolkata'")
        for rule in measured.rules:
            found = connection.from_arrow(table).filter(rule.predicate).select("id").fetchall()
            assert [each for (each,) in found] == expected[rule.text]


def test_every_printed_condition_reads_back_as_the_same_rows():
    rng = random.Random(0)

    def condition():
        name = rng.choice(list(VALUES))
        kind, values = VALUES[name]
        if rng.random() < 0.1:
            return IsMissing(name, kind)
        if kind.is_ordered and rng.random() < 0.8:
            return between(name, kind, *rng.sample([None, *values], 2))
        listed = rng.sample(values, rng.randint(1, 2))
        return one_of(name, kind, listed, negated=rng.random() < 0.5)

    with open_source(made_table(0, rows=200), {}) as relation:
        floats = {each.name for each in relation.columns if each.kind is Kind.FLOAT}
        for _ in range(60):
            rule = [condition() for _ in range(rng.randint(1, 2))]
            read = RuleReader(relation, "--rule").rule(describe(rule))
            found, expected = (
                ids(relation, predicate(each, nan_columns=floats)) for each in (read, rule)
            )
            assert found == expected, describe(rule)
