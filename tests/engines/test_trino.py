import time
import traceback
from datetime import timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from support.cli import subdisc
from support.databases import fresh_name
from support.orders import plain_orders
from support.servers import PASSWORD, free_port

import subdisc_sql as sd
from subdisc_sql.queries.build import aliased, call, sql, union_all
from subdisc_sql.sources.databases import open_engine

pytestmark = pytest.mark.engines

CLASSES = {"target": "late", "ignore": ["copies", "cost"], "depth": 2, "top": 2}
ONE_RULE = {**CLASSES, "method": "top-k", "top": 1, "target_class": "yes", "unit": "none"}


def sizes(result):
    return [(rule.text, rule.size, rule.positives) for rule in result.rules]


@pytest.fixture(scope="module")
def lake(trino):
    trino.run("CREATE SCHEMA IF NOT EXISTS iceberg.lake")
    return "iceberg.lake"


def test_a_read_only_catalog_needs_no_flags(trino, caplog):
    url = trino.server.url("tpch/tiny")
    query = "SELECT size, mfgr, retailprice, size > 30 AND retailprice > 1500 AS dear FROM part"
    rows = trino.run(query.replace("part", "tpch.tiny.part"))
    expected = sd.mine(pd.DataFrame(rows, columns=["size", "mfgr", "retailprice", "dear"]))
    assert sizes(sd.mine(url, query=query)) == sizes(expected) != []
    assert "--scratch-schema" in caplog.text
    with pytest.raises(sd.InputError, match=r"8 tables .* customer, lineitem"):
        sd.mine(url)
    with pytest.raises(sd.InputError, match="does not support creating tables"):
        sd.mine(url, query=query, scratch_schema="tiny")


def test_a_scratch_schema_gives_the_same_rules_and_is_left_empty(trino, lake, caplog, interrupt_at):
    table, url = trino.load(plain_orders()), trino.server.url()
    covering = {**CLASSES, "refine": False, "top": 1}
    for schema, options in (("default", CLASSES), (lake, covering)):
        found = sd.mine(url, table=table, scratch_schema=schema, **options)
        assert sizes(found) == sizes(sd.mine(plain_orders(), **options))
    with interrupt_at("BIT_COUNT"), pytest.raises(KeyboardInterrupt):
        sd.mine(url, table=table, scratch_schema=lake, **ONE_RULE)
    assert trino.scratch_tables() == trino.run(f"SHOW TABLES FROM {lake} LIKE 'subdisc%'") == []
    assert "--scratch-schema" not in caplog.text


def test_an_iceberg_table_is_read_as_it_was_at_the_start(trino, lake, on_statement):
    table, deleted = trino.load(plain_orders(), lake), []
    [(snapshot,)] = trino.run(f'SELECT snapshot_id FROM {lake}."{table.split(".")[-1]}$refs"')

    def delete_rows(text):
        if "GROUP BY" in text and not deleted:
            deleted.extend(trino.run(f"DELETE FROM {table} WHERE size > 6"))

    with on_statement(delete_rows):
        found = sd.mine(trino.server.url(), table=table, **ONE_RULE)
    assert deleted[0][0] > 50
    assert sizes(found) == sizes(sd.mine(plain_orders(), **ONE_RULE))
    assert found.run.source_version == str(snapshot)
    trino.run(f"ALTER TABLE {table} RENAME COLUMN region TO zone")
    assert "zone = north" in sd.mine(trino.server.url(), table=table, **ONE_RULE).rules[0].text


def test_predictions_replace_earlier_ones_in_iceberg(trino, lake):
    result, into = sd.mine(plain_orders(), **ONE_RULE), f"{lake}.{fresh_name()}"
    for count in (30, 20):
        table = trino.load(plain_orders(count))
        result.predict(trino.server.url(), table=table, into=into.upper(), replace=True)
        assert trino.run(f"SELECT count(predicted) FROM {into}") == [(count,)]


def test_types_of_its_own(trino):
    table = fresh_name()
    trino.run(
        f"""CREATE TABLE {table} AS SELECT
            CAST(IF(i % 2 = 0, 'a', 'bb') AS char(4)) AS padded,
            CAST('00000000-0000-0000-0000-00000000000' || CAST(i % 2 AS varchar) AS uuid) AS key,
            CAST(i % 2 * 100 AS tinyint) AS tiny,
            IF(i % 2 = 0, TIMESTAMP '2024-01-01 00:00:00.123456789',
                TIMESTAMP '2024-01-01 00:00:01.123456789') AS fine,
            MAP(ARRAY['k'], ARRAY[i]) AS pairs, ARRAY[i] AS list,
            CAST(ROW(i) AS ROW(number bigint)) AS record, INTERVAL '2' DAY AS wait,
            CAST(IF(i % 2 = 0, 'no', 'yes') AS char(5)) AS y
        FROM UNNEST(sequence(1, 40)) AS t (i)"""
    )
    given = {"table": table, "method": "top-k", "depth": 1, "raw": True}
    result = sd.mine(trino.server.url(), top=20, target_class="yes", unit="none", **given)
    assert {"padded", "key", "tiny", "fine"} <= {x.conditions[0].column for x in result.rules}
    assert "padded = bb" in [rule.text for rule in result.rules]
    counts = ", ".join(f"count_if({rule.predicate})" for rule in result.rules)
    assert trino.run(f"SELECT {counts} FROM {table}") == [tuple(x.size for x in result.rules)]
    [row, *_] = result.predict(trino.server.url(), table=table).to_dict("records")
    assert row["pairs"] == {"k": row["list"][0]} == {"k": row["record"]["number"]}
    assert row["fine"].endswith(".123456789")
    assert row["wait"] == timedelta(days=2)


def test_long_lists_go_in_and_every_page_comes_back(trino):
    values = np.random.default_rng(0).integers(-5, 1200, (2, 100_000))
    with open_engine(trino.connection, write=False) as engine:
        listed = engine.inline_table({"k": np.arange(100_000), "a": values[0], "b": values[1]})
        found = engine.matrix(sql("SELECT k, a, b FROM :rows ORDER BY k", rows=aliased(listed)))
        last = call("list_extract", engine.inline_list(values[0]), sql("100000"))
        assert engine.rows(sql("SELECT :last", last=last)) == [(values[0, -1],)]
    assert (values == found[:, 1:].T).all()


@pytest.mark.thorough
def test_as_many_conditions_as_are_allowed(trino):
    values = np.random.default_rng(0).integers(0, 30, (10, 300))
    rows = pa.table({f"c{at}": each for at, each in enumerate(values)} | {"y": values[0] < 9})
    options = {"categorical": rows.column_names, "method": "apriori-c", "min_support": 0.001}
    options |= {"depth": 1, "unit": "none"}
    found = sd.mine(trino.load(rows), connection=trino.connection, **options)
    assert sizes(found) == sizes(sd.mine(rows, **options)) != []


@pytest.mark.parametrize(
    ("statement", "limit"),
    [
        (f"SELECT '{'x' * 1_000_000}'", "query.max-length"),
        (
            " UNION ALL ".join(["SELECT count(*) FROM tpch.tiny.region GROUP BY name"] * 80),
            "query.max-stage-count",
        ),
    ],
    ids=["length", "stages"],
)
def test_a_statement_past_a_limit_names_it(trino, statement, limit):
    with (
        open_engine(trino.connection, write=False) as engine,
        pytest.raises(sd.EngineError, match=f"{limit}.*--scratch-schema"),
    ):
        engine.rows(statement)


def test_a_union_with_too_many_stages_is_sent_in_parts(trino):
    branch = "SELECT :at AS k, count(*) FROM tpch.tiny.nation GROUP BY regionkey"
    with open_engine(trino.connection, write=False) as engine:
        found = engine.rows(union_all([sql(branch, at=at) for at in range(80)]))
    assert sorted(found) == [(at, 5) for at in range(80) for _ in range(5)]


def test_ctrl_c_cancels_the_statement_on_the_server(trino, press_ctrl_c):
    mark = fresh_name()
    engine = open_engine(trino.server.url(), write=False)
    with engine, press_ctrl_c(after=2), pytest.raises(KeyboardInterrupt):
        engine.rows(f"{trino.endless} AS {mark}")
    ending = f"SELECT error_code FROM system.runtime.queries WHERE query LIKE '% AS {mark}'"
    for _ in range(50):
        if trino.run(ending) == [("USER_CANCELED",)]:
            return
        time.sleep(0.2)
    pytest.fail("The statement still runs.")


def secure_url(server, login="ana", more=""):
    return (
        f"trino://{login}@127.0.0.1:{server.tls_port}/memory/default"
        f"?verify={server.certificate}{more}"
    )


def test_the_command_line_never_shows_a_password_or_token(trino, monkeypatch):
    server, table = trino.server, trino.load(plain_orders())
    with_password = secure_url(server, f"ana:{PASSWORD}")
    with_token = secure_url(server, more=f"&access_token={server.token}")
    source = ["--table", table, "--target=late", "--rule", "size > 3", "--show-sql"]
    outcomes = [
        subdisc("measure", with_password, *source, "--store", with_token),
        subdisc("predict", with_token, *source[:2], "--into", fresh_name(), "--store", with_token),
        subdisc("show", "--store", with_password, "--format=json"),
    ]
    for variable, secret in (("TRINO_PASSWORD", PASSWORD), ("TRINO_TOKEN", server.token)):
        with monkeypatch.context() as patch:
            patch.setenv(variable, secret)
            outcomes.append(subdisc("runs", "--store", secure_url(server)))
    assert [outcome.code for outcome in outcomes] == [0] * 5, outcomes
    shown = str([outcomes, trino.run("SELECT * FROM subdisc.runs")])
    assert PASSWORD not in shown
    assert server.token not in shown


@pytest.mark.parametrize("ending", ["x", "%zz", "@x", "/x", "?x", "#x", ":1/x", "€"])
def test_a_failed_login_never_shows_the_password(trino, ending):
    url = secure_url(trino.server, f"ana:{PASSWORD}{ending}{PASSWORD}")
    with pytest.raises(sd.InputError, match=r"refused the login|not valid|Latin-1") as failure:
        sd.mine(url, table="t")
    assert PASSWORD not in "".join(traceback.format_exception(failure.value))


def test_a_request_for_tls_is_never_ignored(trino):
    with pytest.raises(sd.InputError, match="true or false"):
        sd.mine(f"{trino.server.url()}?secure=1", table="t")
    with pytest.raises(sd.EngineError, match="TLS"):
        sd.mine(f"{trino.server.url()}?secure=true", table="t")


def test_a_password_goes_only_to_a_trusted_server_over_tls(trino):
    server, login = trino.server, f"trino://ana:{PASSWORD}@127.0.0.1"
    for port, cause in (
        (server.tls_port, "certificate is not trusted"),
        (server.port, "needs TLS"),
        (free_port(), "no answer"),
    ):
        with pytest.raises(sd.EngineError, match=cause):
            sd.mine(f"{login}:{port}/memory/default", table="t")
