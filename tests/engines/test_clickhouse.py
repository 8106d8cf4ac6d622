import re
import traceback
from datetime import datetime, timedelta

import numpy as np
import pyarrow as pa
import pytest
from support.cli import subdisc
from support.databases import fresh_name
from support.orders import plain_orders
from support.servers import PASSWORD, clickhouse_front, free_port

import subdisc_sql as sd
from subdisc_sql.queries.build import aliased, sql
from subdisc_sql.sources.databases import open_engine

pytestmark = pytest.mark.engines

CLASSES = {"target": "late", "ignore": ["copies", "cost"], "depth": 2, "top": 2}
EVERY_ITEM = {"method": "top-k", "depth": 1, "top": 80, "raw": True}
STORED = "ENGINE = MergeTree ORDER BY tuple()"


@pytest.fixture(scope="module")
def table(clickhouse):
    return clickhouse.load(plain_orders())


@pytest.fixture(scope="module")
def expected():
    return sizes(sd.mine(plain_orders(), **CLASSES))


@pytest.fixture
def client(clickhouse, chdb_url):
    """A caller's client, with a session of its own."""
    import clickhouse_connect

    with clickhouse_connect.get_client(dsn=chdb_url, query_limit=3) as client:
        yield client


@pytest.fixture(scope="module")
def http_url(clickhouse, chdb_url):
    with clickhouse_front(chdb_url) as url:
        yield url


def sizes(result):
    return [(rule.text, rule.size, rule.positives) for rule in result.rules]


def test_types_of_its_own(clickhouse):
    table, connection = fresh_name(), clickhouse.connection
    clickhouse.run(
        f"""CREATE TABLE {table} {STORED} AS SELECT
            CAST(number % 2 + 1 AS Enum('up' = 1, 'it''s down' = 2)) AS mood,
            toLowCardinality(if(number % 4 = 1, NULL, toString(number % 4))) AS city,
            toFixedString(['a', 'bb'][number % 2 + 1], 4) AS padded,
            reinterpretAsUUID(MD5(toString(number % 4))) AS key,
            toIPv4(toUInt32(number % 4)) AS address,
            toUInt64(18446744073709551612 + number % 4) AS huge,
            toInt64(number % 4) - 2 AS signed,
            toUInt8(254 + number % 2) AS byte,
            toDate('2020-01-01') + number % 4 AS day,
            toDateTime('2020-01-01 00:00:00') + number % 4 AS second,
            map('a', 1) AS nested,
            CAST(number % 2 + 1 AS Enum('no' = 1, 'yes' = 2)) AS y
        FROM numbers(80)"""
    )
    result = sd.mine(table, connection=connection, **EVERY_ITEM)
    assert len({rule.conditions[0].column for rule in result.rules}) == 10
    for rule in result.rules:
        counts = f"count(*), countIf(y = '{rule.target_class}')"
        counted = clickhouse.run(f"SELECT {counts} FROM {table} WHERE {rule.predicate}")
        assert counted == [(rule.size, rule.positives)], rule.text
    scored = result.predict(table, connection=connection)
    assert (scored["predicted"] == scored["y"]).all()
    assert set(scored["padded"]) == {"a", "bb"}
    assert set(scored["address"]) == {f"0.0.0.{at}" for at in range(4)}


@pytest.mark.parametrize(
    "options", [{"target": "huge"}, {"target": "small - 200", "count": "byte"}]
)
def test_unsigned_numbers_do_not_overflow(clickhouse, options):
    group = np.arange(120) % 3
    huge = np.uint64(2**63) + np.where(group == 1, 2**62, 0).astype(np.uint64)
    huge += np.arange(120, dtype=np.uint64) * np.uint64(2**50)
    numbers = {"huge": huge, "small": (group * 7 + np.arange(120) % 2).astype(np.uint8)}
    rows = pa.table({"group": group.astype(str), "byte": np.full(120, 255, np.uint8), **numbers})
    table = fresh_name()
    fields = "group String, byte UInt8, huge UInt64, small UInt8"
    clickhouse.run(f"CREATE TABLE {table} ({fields}) {STORED}")
    clickhouse.connection.insert_arrow(table, rows)
    found = sd.mine(
        table, connection=clickhouse.connection, only=["group"], **options, **EVERY_ITEM
    )
    best = found.rules[0]
    inside = group == int(best.conditions[0].value)
    values = huge.astype(float) if options["target"] == "huge" else numbers["small"] - 200.0
    assert best.mean == pytest.approx(values[inside].mean())
    assert best.size == 40 * (255 if "count" in options else 1)


def test_exported_times_hold_in_any_zone(clickhouse, client):
    hours = np.arange(96)
    times = [datetime(2024, 3, 9) + timedelta(hours=int(hour)) for hour in hours]
    rows = pa.table({"at": times, "y": hours > 40})
    result = sd.mine(rows, method="top-k", depth=1, top=1, raw=True)
    client.command("SET session_timezone = 'America/New_York'")
    scored = result.to_sql("clickhouse", clickhouse.load(rows))
    [(found,)] = client.query(f"SELECT countIf(predicted) FROM ({scored})").result_rows
    assert found == result.predict(rows)["predicted"].sum() > 0


def test_a_statement_longer_than_the_usual_limit(clickhouse):
    with open_engine(clickhouse.connection, write=False) as engine:
        numbers = aliased(
            engine.inline_table({"a": np.arange(100_000), "b": np.ones(100_000, int)})
        )
        totals = engine.rows(sql("SELECT sum(a), sum(b) FROM :numbers", numbers=numbers))
    assert totals == [(99_999 * 50_000, 100_000)]


def test_the_client_is_left_as_found(client, table, expected):
    client.command("SET max_threads = 3, max_result_rows = 1e6, result_overflow_mode = 'break'")
    listing = "SELECT groupArray((name, value)) FROM system.settings"
    before = client.command(listing)
    assert sizes(sd.mine(table, connection=client, threads=1, **CLASSES)) == expected
    assert (client.command(listing), client.query_limit) == (before, 3)


def test_no_limit_cuts_a_count_short(client):
    listing = "SELECT groupArray(name) FROM system.settings WHERE name LIKE '%overflow_mode%'"
    [(modes,)] = client.query(listing).result_rows
    assert len(modes) >= 11
    client.command("SET max_rows_in_set = 1, " + ", ".join(f"{x} = 'break'" for x in modes))
    with open_engine(client, write=False) as engine:
        values = engine.rows(f"SELECT {', '.join(f'getSetting({x!r})' for x in modes)}")
        assert values == [("throw",) * len(modes)]
        with pytest.raises(sd.EngineError, match="exceeded"):
            engine.rows("SELECT count() FROM numbers(9) WHERE number IN (SELECT * FROM numbers(5))")


def test_a_limit_that_is_fixed_to_cut_counts_is_refused(client, table, monkeypatch):
    # chDB has no settings profiles, so its catalog is made to report the constraint.
    client.command("SET sort_overflow_mode = 'break'")
    query, fixed = client.query, "toString(name = 'sort_overflow_mode')"
    monkeypatch.setattr(
        client,
        "query",
        lambda text, **rest: query(text.replace("toString(readonly)", fixed), **rest),
    )
    with pytest.raises(sd.InputError, match="sort_overflow_mode fixed at break"):
        sd.mine(table, connection=client, **CLASSES)


def test_strings_that_are_not_utf8_keep_their_rules_and_bytes(clickhouse, tmp_path):
    table, given = fresh_name(), {"connection": clickhouse.connection}
    towns = [b"caf\xe9", b"caf\xe8", "café".encode(), "caf\uefe9".encode(), b"it's\\\xff"]
    listed = [f"unhex('{each.hex()}')" for each in towns]
    clickhouse.run(
        f"CREATE TABLE {table} {STORED} AS SELECT [{', '.join(listed)}][number % 5 + 1] AS town,"
        " if(number % 5 IN (0, 4), 'yes', 'no') AS y FROM numbers(200)"
    )
    sd.mine(table, **given, **EVERY_ITEM).save(tmp_path / "rules.duckdb")
    result = sd.load(tmp_path / "rules.duckdb")
    assert len({rule.text for rule in result.rules if rule.size == 40}) == len(towns)
    for rule in result.rules:
        counted = clickhouse.run(f"SELECT count() FROM {table} WHERE {rule.predicate}")
        assert counted == [(rule.size,)], rule.text
    typed_back = sd.measure(table, [rule.text for rule in result.rules], **given)
    assert [rule.size for rule in typed_back.rules] == [rule.size for rule in result.rules]
    scored = result.predict(table, **given)
    assert (scored["predicted"] == scored["y"]).all()
    assert set(map(bytes, scored["town"])) == set(towns)


def test_materialized_and_alias_columns_are_columns(clickhouse):
    table, view, given = fresh_name(), fresh_name(), {"connection": clickhouse.connection}
    clickhouse.run(
        f"CREATE TABLE {table} (n Int64, y Bool, a String MATERIALIZED toString(n % 2),"
        f" b Int64 ALIAS n % 3) {STORED}"
    )
    clickhouse.run(f"INSERT INTO {table} SELECT number, number % 6 = 0 FROM numbers(300)")
    result = sd.mine(table, target="y", ignore=["n"], depth=2, **given)
    assert (result.rules[0].size, result.rules[0].positives) == (50, 50)
    assert {"a", "b"} < set(result.predict(table, **given).columns)
    result.install(clickhouse.connection, view, table=table)
    for rows in (view, f"({result.to_sql('clickhouse')})"):
        assert clickhouse.run(f"SELECT countIf(predicted = y) FROM {rows}") == [(300,)]


def test_a_query_keeps_its_meaning_in_clickhouse(client, table):
    # There, an alias hides the column that has its name.
    query = f"SELECT size + 100 AS size, late FROM {table} WHERE size > 104"
    expected = sum(size > 4 for size in plain_orders()["size"].to_pylist())
    assert sd.mine(None, connection=client, query=query, top=1).to_dict()["rows"] == expected


def test_an_old_server_is_refused(client, table):
    client.server_version = "24.8.4.1"
    with pytest.raises(sd.InputError, match=r"needs ClickHouse 25\.8 or later, not 24\.8"):
        sd.mine(table, connection=client, **CLASSES)


def test_a_read_only_user(client, table, expected):
    client.command("SET readonly = 2")
    assert sizes(sd.mine(table, connection=client, **CLASSES)) == expected


def test_a_user_who_may_change_no_setting_is_told_what_to_ask_for(client, table):
    client.command("SET readonly = 1")
    with pytest.raises(sd.InputError, match="Ask for readonly = 2"):
        sd.mine(table, connection=client, **CLASSES)


def test_a_scratch_schema(clickhouse, chdb_url, table, expected, on_statement):
    schema, seen = fresh_name(), set()
    clickhouse.run(f"CREATE DATABASE {schema}")
    with on_statement(lambda _: seen.update(clickhouse.scratch_tables())):
        assert sizes(sd.mine(chdb_url, table=table, scratch_schema=schema, **CLASSES)) == expected
    assert seen
    assert clickhouse.scratch_tables() == []


def test_unmerged_and_arriving_rows_get_a_warning(
    clickhouse, chdb_url, table, on_statement, caplog
):
    live = fresh_name()
    engine = "ENGINE = ReplacingMergeTree ORDER BY id"
    clickhouse.run(
        f"CREATE TABLE {live} {engine} AS SELECT rowNumberInAllBlocks() id, * FROM {table}"
    )

    def insert(text):
        if text.startswith("DROP"):
            clickhouse.run(f"INSERT INTO {live} (id) VALUES (rand64())")

    with on_statement(insert):
        sd.mine(chdb_url, table=live, **CLASSES)
    assert f"{live} FINAL" in caplog.text
    assert "changed while it was read" in caplog.text


def test_the_views_of_the_store_have_plain_names(clickhouse):
    sd.mine(plain_orders(), **CLASSES).save(clickhouse.connection)
    for view in ("latest_rules", "run_metrics", "run_figures", "column_use"):
        names = [name for name, *_ in clickhouse.run(f"DESCRIBE subdisc.{view}")]
        assert not [name for name in names if "." in name], view


def test_a_folder_without_a_database_is_left_empty(clickhouse, tmp_path):
    with pytest.raises(sd.InputError, match="No chDB database"):
        sd.mine(f"chdb://{tmp_path}", table="t")
    assert not any(tmp_path.iterdir())


def test_over_http_the_password_is_never_shown(clickhouse, http_url, table, expected, tmp_path):
    source = [http_url, "--table", table, "--store", http_url]
    flags = ["--target", "late", "--ignore", "copies", "--ignore", "cost", "--depth", 2, "--top", 2]
    outcomes = [
        subdisc("mine", *source, *flags, "--show-sql"),
        subdisc("predict", *source, "--output", tmp_path / "scored.csv"),
        subdisc("predict", *source, "--into", fresh_name()),
        subdisc("mine", *source, "--where", "no_such_function(size)"),
    ]
    assert [outcome.code for outcome in outcomes] == [0, 0, 0, 2]
    assert sizes(sd.load(http_url)) == expected
    assert PASSWORD not in str([outcomes, clickhouse.run("SELECT * FROM subdisc.runs")])


def test_ctrl_c_over_http(clickhouse, http_url, press_ctrl_c):
    engine = open_engine(http_url, write=False)
    with engine, press_ctrl_c(after=1), pytest.raises(KeyboardInterrupt):
        engine.rows(clickhouse.endless)


@pytest.mark.parametrize("ending", ["x", "@x", "/x", "#x", "?x"])
def test_a_failed_login_never_shows_the_password(http_url, ending):
    url = http_url.replace(PASSWORD, PASSWORD + ending + PASSWORD)
    with pytest.raises(sd.InputError, match=r"Wrong password|not valid") as failure:
        sd.mine(url, table="t")
    assert PASSWORD not in "".join(traceback.format_exception(failure.value))


def test_a_server_that_is_not_there(clickhouse):
    with pytest.raises(sd.InputError, match="Cannot connect to ClickHouse: no answer"):
        sd.mine(f"clickhouse://127.0.0.1:{free_port()}/shop", table="t")


def test_a_short_max_session_timeout_is_respected(chdb_url, table, expected):
    with clickhouse_front(chdb_url, max_session_timeout=300) as url:
        assert sizes(sd.mine(url, table=table, **CLASSES)) == expected


def test_a_setting_goes_no_higher_than_its_constraint(client, monkeypatch):
    # chDB has no settings profiles, so its catalog is made to report the constraint.
    query, most = client.query, "if(name = 'max_query_size', '1000000', '')"
    monkeypatch.setattr(
        client, "query", lambda text, **rest: query(text.replace("ifNull(max, '')", most), **rest)
    )
    with open_engine(client, write=False) as engine:
        assert engine.rows("SELECT getSetting('max_query_size')") == [(1_000_000,)]


def test_a_lost_working_table_names_the_way_out(client):
    with open_engine(client, write=False) as engine:
        scratch = engine.materialise(sql("SELECT 1 AS one"))
        client.command(f"DROP TEMPORARY TABLE {scratch.name}")
        with pytest.raises(sd.EngineError, match=r"another replica.*--scratch-schema"):
            engine.rows(sql("SELECT * FROM :scratch", scratch=scratch))


def test_a_distributed_table_is_judged_by_the_table_behind_it(
    client, clickhouse, monkeypatch, caplog
):
    # chDB has no clusters, so its catalog is made to report the table as Distributed.
    shard, front = fresh_name(), clickhouse.load(plain_orders())
    clickhouse.run(f"CREATE TABLE {shard} (id Int32) ENGINE = ReplacingMergeTree ORDER BY id")
    tables = (
        f"(SELECT * REPLACE (if(name = '{front}', 'Distributed', engine) AS engine,"
        f" $$Distributed('all', 'default', '{shard}', rand())$$ AS engine_full) FROM system.tables)"
    )
    query = client.query
    monkeypatch.setattr(
        client,
        "query",
        lambda text, **rest: query(re.sub(r'"?system"?\."?tables"?', tables, text), **rest),
    )
    sd.mine(front, connection=client, **CLASSES)
    assert f"{front} FINAL" in caplog.text
