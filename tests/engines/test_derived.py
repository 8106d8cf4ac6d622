"""Every engine gives a derived column the same values."""

import pytest
from support.databases import fresh_name, on_servers
from support.deliveries import PLANTED, deliveries

import subdisc_sql as sd
from subdisc_sql.model.conditions import Above, Equals, predicate
from subdisc_sql.sources.derived import with_named
from subdisc_sql.sources.opening import open_source

TESTS = {
    "hour(at) >= 17 AND weekday(at) = Fri": [("hour(at)", Above, 16), ("weekday(at)", Equals, 5)],
    "month(sent) = Dec": [("month(sent)", Equals, 12)],
    "start >= 18:00": [("seconds(start)", Above, 64_799)],
    "wait > 6 h": [("seconds(wait)", Above, 21_600.0)],
    "to.city = Nice": [("to.city", Equals, "Nice")],
    **{text: [(text, Equals, True)] for text in PLANTED if " has " in text},
}
ROWS = deliveries(rows=200)
LACKING = {"postgres": "to", "spark": "start", "clickhouse": "wait", "trino": "wait"}


def loaded(database):
    rows = ROWS.drop_columns(LACKING.get(database.dialect, []))
    if database.dialect != "postgres":
        return database.load(rows)
    name, outcomes = fresh_name(), ", ".join(f"y{at} boolean" for at in range(len(PLANTED)))
    database.run(
        f"CREATE TABLE {name} (at timestamp, sent timestamptz, start time, wait interval,"
        f" items varchar[], codes int[], remark text, {outcomes})"
    )
    with database.connection.cursor().copy(f"COPY {name} FROM STDIN") as copy:
        for row in rows.to_pylist():
            copy.write_row([*row.values()])
    return name


def test_predicates_count_the_right_rows(database):
    table, counts, expected = loaded(database), [], []
    options = {"connection": database.connection, "time_zone": "Asia/Tokyo"}
    with open_source(table, options) as relation:
        for text, tests in TESTS.items():
            if not text.startswith(LACKING.get(database.dialect, "?")):
                for name, _, _ in tests:
                    relation = with_named(relation, name)
                conditions = [
                    kind(name, relation.column(name).kind, to) for name, kind, to in tests
                ]
                counts.append(
                    f"count(CASE WHEN {relation.source_sql(predicate(conditions))} THEN 1 END)"
                )
                expected.append(sum(map(PLANTED[text], ROWS.to_pylist())))
    assert database.run(f"SELECT {', '.join(counts)} FROM {table}") == [tuple(expected)]


@on_servers
def test_the_same_words_and_items_are_found(database):
    table, options = loaded(database), {"target": "y7", "depth": 1, "method": "top-k", "top": 4}
    options["only"] = ["remark", "items", "codes", "sent", "wait"]
    options["only"] = [each for each in options["only"] if each != LACKING.get(database.dialect)]
    result, local = (
        sd.mine(table, connection=database.connection, **options),
        sd.mine(ROWS, **options),
    )
    assert 'remark has "écrasé"' in [rule.text for rule in result.rules]
    for rule, same in zip(result.rules, local.rules, strict=True):
        assert (rule.text, rule.size) == (same.text, same.size)
        assert rule.p_adjusted == pytest.approx(same.p_adjusted)
    scored = database.run(
        f"SELECT count(*) FROM ({local.to_sql(database.dialect, table)}) t WHERE predicted"
    )
    assert scored == [(sum(ROWS["y7"].to_pylist()),)]
