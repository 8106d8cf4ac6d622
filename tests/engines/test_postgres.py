import signal
import subprocess
import sys
import time
import traceback
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest
from support.cli import subdisc
from support.databases import fresh_name
from support.orders import plain_orders
from support.servers import PASSWORD, free_port

import subdisc_sql as sd
from subdisc_sql.engines.base import Access
from subdisc_sql.sources import databases

pytestmark = pytest.mark.engines

CLASSES = {"target": "late", "ignore": ["copies", "cost"], "depth": 2, "top": 2}
EVERY_ITEM = {"method": "top-k", "depth": 1, "top": 50, "raw": True}


@pytest.fixture
def table(postgres):
    return postgres.load(plain_orders())


@pytest.fixture
def connection(postgres_url):
    """A caller's connection, with habits of its own."""
    import psycopg

    with psycopg.connect(postgres_url, row_factory=psycopg.rows.dict_row) as connection:
        connection.execute("SET jit = on; SET DateStyle = German; SET extra_float_digits = 0")
        connection.commit()
        yield connection


@pytest.fixture
def reader(postgres, postgres_url, table):
    """The name and URL of a role that may read the table and do nothing else."""
    role = fresh_name()
    postgres.run(f"CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}'")
    postgres.run(f"GRANT SELECT ON {table} TO {role}")
    postgres.run("REVOKE TEMPORARY ON DATABASE postgres FROM PUBLIC")
    return role, postgres_url.replace("admin", role)


def sizes(result):
    return [(rule.text, rule.size, rule.positives) for rule in result.rules]


def expected_sizes():
    return sizes(sd.mine(plain_orders(), **CLASSES))


def settings(connection):
    return connection.execute("SELECT name, setting FROM pg_settings").fetchall()


def test_a_role_without_temporary_tables_is_told_the_grant(postgres, reader, table, caplog):
    role, url = reader
    grant = f"GRANT TEMPORARY ON DATABASE postgres TO {role}"
    assert sizes(sd.mine(url, table=table, **CLASSES)) == expected_sizes()
    assert grant in caplog.text
    caplog.clear()
    postgres.run(grant)
    assert sizes(sd.mine(url, table=table, **CLASSES)) == expected_sizes()
    assert grant not in caplog.text


def test_a_scratch_schema_serves_instead(postgres, reader, table):
    role, url = reader
    postgres.run(f"CREATE SCHEMA {role} AUTHORIZATION {role}")
    assert sizes(sd.mine(url, table=table, scratch_schema=role, **CLASSES)) == expected_sizes()
    assert postgres.scratch_tables() == []


def test_a_table_that_may_not_be_read(postgres, reader):
    with pytest.raises(sd.InputError, match="permission denied for table"):
        sd.mine(reader[1], table=postgres.load(plain_orders()))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"method": "cn2"},
        {"method": "farni", "terms": 2},
        {"target": "cost", "ignore": ["copies"]},
        {"holdout": 0.3},
    ],
    ids=["default", "cn2", "farni", "numeric", "holdout"],
)
def test_a_read_only_connection(postgres, connection, table, options):
    connection.read_only = True
    found = sd.mine(table, connection=connection, **CLASSES | options)
    assert found.rules
    assert sizes(found) == sizes(
        sd.mine(table, connection=postgres.connection, **CLASSES | options)
    )


def test_a_read_only_connection_takes_a_query_unless_it_is_random(connection, table):
    connection.read_only = True
    query = f"WITH orders AS (SELECT * FROM {table}) SELECT * FROM orders"
    result = sd.mine(None, connection=connection, query=query, **CLASSES)
    assert sizes(result) == expected_sizes()
    assert len(result.predict(None, connection=connection, query=query)) == 240
    with pytest.raises(sd.InputError, match="other rows each time"):
        sd.mine(None, connection=connection, query=f"{query} WHERE random() < 0.5", **CLASSES)


@pytest.mark.parametrize(
    ("limit", "kilobytes"), [("1GB", 976_562), ("1.5 GiB", 1_572_864), ("512mb", 500_000)]
)
def test_the_memory_limit_is_read_as_duckdb_reads_it(postgres_url, limit, kilobytes):
    with databases.connect(postgres_url, Access(memory_limit=limit)) as engine:
        found = engine.rows("SELECT setting::int FROM pg_settings WHERE name = 'work_mem'")
    assert found == [(kilobytes,)]


def test_an_idle_connection_is_left_idle(connection, table):
    before = settings(connection)
    connection.rollback()
    result = sd.mine(table, connection=connection, **CLASSES).save(connection)
    assert sizes(result) == expected_sizes()
    assert connection.info.transaction_status.name == "IDLE"
    assert settings(connection) == before


def test_an_open_transaction_is_left_to_the_caller(postgres, connection, table):
    connection.execute(f"DELETE FROM {table} WHERE region = 'west'")
    before, into = settings(connection), fresh_name()
    result = sd.mine(table, connection=connection, **CLASSES)
    result.predict(table, connection=connection, into=into)
    with pytest.raises(sd.InputError, match="division by zero"):
        sd.mine(table, connection=connection, where="size / 0 > 1")
    assert settings(connection) == before
    [counted] = connection.execute(f"SELECT count(*) FROM {into}")
    assert counted["count"] == result.to_dict()["rows"] < 240
    connection.rollback()
    assert postgres.run(f"SELECT count(*), to_regclass('{into}') FROM {table}") == [(240, None)]


@pytest.mark.parametrize("in_transaction", [False, True])
def test_a_table_that_changes_during_the_run(
    postgres, connection, table, on_statement, in_transaction
):
    def delete_rows(text):
        if "GROUP BY" in text:
            postgres.run(f"DELETE FROM {table} WHERE size = (SELECT max(size) FROM {table})")

    if in_transaction:
        connection.execute("SELECT 1")
    with on_statement(delete_rows):
        result = sd.mine(table, connection=connection, **CLASSES)
    assert sizes(result) == expected_sizes()
    assert postgres.run(f"SELECT count(*) < 200 FROM {table}") == [(True,)]


def test_types_of_its_own(postgres, postgres_url):
    table = fresh_name()
    postgres.run(
        f"""CREATE EXTENSION IF NOT EXISTS citext; CREATE TYPE {table}_mood AS ENUM ('up', 'down');
        CREATE TABLE {table} AS SELECT
            (ARRAY['up', 'down']::{table}_mood[])[1 + i % 2] AS mood,
            md5((i % 4)::text)::uuid AS key,
            (ARRAY['a', 'bb'])[1 + i % 2]::char(4) AS padded,
            (ARRAY['paris', 'rome', 'PARIS', 'Rome'])[1 + i % 4]::citext AS city,
            (i % 2)::text COLLATE "en-x-icu" AS english,
            (i % 2)::text COLLATE "sv-x-icu" AS swedish,
            (ARRAY[1.5, 2.25, 'NaN', 3]::numeric[])[1 + i % 4] AS amount,
            (ARRAY['2020-01-01', 'infinity']::date[])[1 + i % 2] AS until,
            '{{}}'::json AS nested,
            (ARRAY['no', 'yes'])[1 + i % 2]::char(5) AS y
        FROM generate_series(1, 80) AS i"""
    )
    result = sd.mine(postgres_url, table=table, **EVERY_ITEM)
    assert [each.column for each in result.run.skipped] == ["nested"]
    assert len({rule.conditions[0].column for rule in result.rules}) == 8
    for rule in result.rules:
        counts = f"count(*), count(*) FILTER (WHERE y = '{rule.target_class}')"
        counted = postgres.run(f"SELECT {counts} FROM {table} WHERE {rule.predicate}")
        assert counted == [(rule.size, rule.positives)], rule.text


def test_names_longer_than_63_bytes(postgres, postgres_url):
    feature, labels = "é" * 40, ["x" * 70 + ending for ending in "ab"]
    rows = pa.table({feature: ["u", "v"] * 20, "y": labels * 20})
    table, into = postgres.load(rows), "n" * 70
    result = sd.mine(postgres_url, table=table, **EVERY_ITEM)
    result.predict(postgres_url, table=table, into=into)
    with pytest.raises(sd.InputError, match="--replace"):
        result.predict(postgres_url, table=table, into=into)
    assert postgres.run(f"SELECT count(*) FROM {into} WHERE predicted = y") == [(40,)]
    assert len(postgres.run(f"SELECT * FROM {into}")[0]) == 6


def test_more_conditions_than_a_statement_has_columns(postgres, postgres_url, on_statement):
    values = np.random.default_rng(0).integers(0, 30, (60, 600))
    columns = {f"c{at}": each for at, each in enumerate(values)}
    rows = pa.table(columns | {"y": np.arange(600) % 2 == 0})
    options = {
        "categorical": list(columns),
        "method": "apriori-c",
        "min_support": 0.001,
        "depth": 1,
    }
    statements = []
    with on_statement(statements.append):
        found = sd.mine(postgres_url, table=postgres.load(rows), **options)
    assert any('"i_words7"' in text for text in statements)
    assert sizes(found) == sizes(sd.mine(rows, **options))


def test_the_command_line_never_shows_the_password(postgres, postgres_url, table):
    schema = fresh_name()
    postgres.run(f"CREATE SCHEMA {schema}; ALTER TABLE {table} SET SCHEMA {schema}")
    source = [postgres_url, "--table", f"{schema}.{table}", "--store", postgres_url]
    outcomes = [
        subdisc("mine", *source, "--show-sql"),
        subdisc("predict", *source, "--into", f"{schema}.scored"),
        subdisc("check", *source),
        subdisc("runs", "--store", postgres_url),
    ]
    assert [outcome.code for outcome in outcomes] == [0] * 4
    assert PASSWORD not in str([outcomes, postgres.run("SELECT * FROM subdisc.runs")])


@pytest.mark.parametrize("ending", ["x", "%zz", "@x", "/x"])
def test_a_failed_login_never_shows_the_password(postgres_url, ending):
    url = postgres_url.replace(PASSWORD, PASSWORD + ending + PASSWORD)
    with pytest.raises(sd.InputError, match=r"authentication failed|not valid") as failure:
        sd.mine(url, table="t")
    assert PASSWORD not in "".join(traceback.format_exception(failure.value))


def test_a_server_that_is_not_there(postgres_url):
    with pytest.raises(sd.InputError, match=r"Cannot connect to PostgreSQL.*refused"):
        sd.mine(f"postgresql://127.0.0.1:{free_port()}/shop", table="t")


def test_writers_to_one_store_take_turns(postgres_url):
    results = [sd.mine(plain_orders(), **CLASSES) for _ in range(4)]
    with ThreadPoolExecutor() as pool:
        names = set(pool.map(lambda result: result.save(postgres_url).name, results))
    assert len(names & {run.name for run in sd.runs(postgres_url)}) == 4


@pytest.mark.parametrize(
    ("stop", "message"),
    [(signal.SIGINT, "Interrupted."), (signal.SIGKILL, ""), (None, "Error: Lost the connection")],
    ids=["ctrl-c", "killed client", "dropped connection"],
)
def test_a_stopped_run_leaves_nothing(postgres, postgres_url, stop, message):
    query = "SELECT pg_sleep(600)::text AS x, 1 AS y"
    arguments = [postgres_url, "--query", query, "--scratch-schema", "public", "--no-store"]
    command = [sys.executable, "-m", "subdisc_cli", "mine", *arguments]
    sleeping = "FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        wait_until(lambda: postgres.run(f"SELECT pid {sleeping}"))
        if stop:
            process.send_signal(stop)
        else:
            postgres.run(f"SELECT pg_terminate_backend(pid) {sleeping}")
        printed = process.stderr.read()
    assert process.returncode != 0
    assert printed.startswith(message)
    assert printed.count("\n") == bool(message)
    wait_until(lambda: not postgres.run(f"SELECT pid {sleeping}"))
    assert postgres.scratch_tables() == []


def wait_until(condition):
    for _ in range(600):
        if condition():
            return
        time.sleep(0.1)
    pytest.fail("It did not happen within a minute.")


def test_infinite_and_ancient_dates_and_wide_numbers(postgres):
    name = fresh_name()
    postgres.run(
        f"CREATE TABLE {name} AS SELECT k = 3 AS y, 1000000000000000000.0 + k AS wide,"
        " (ARRAY['-infinity', '0044-03-15 BC', '2020-01-01', 'infinity'])[k + 1]::date AS day,"
        " (ARRAY['0044-03-15 BC', '0043-03-15 BC', '0042-03-15 BC', '0040-03-15 BC'])[k + 1]"
        "::timestamptz AS at FROM generate_series(0, 3) AS k, generate_series(1, 30)"
    )
    given = {"connection": postgres.connection}
    for column in ("wide", "day", "at"):
        for categorical in ([], [column]):
            result = sd.mine(
                name, target="y", target_class=True, only=column, categorical=categorical, **given
            )
            predicate = result.to_dict()["rules"][0]["predicate"]
            query = f"SELECT count(*), bool_and(y) FROM {name} WHERE {predicate}"
            assert postgres.run(query) == [(30, True)]
    assert set(result.predict(name, **given)["day"]) >= {"infinity", "2020-01-01"}
    groups = sd.check(name, run=result, by="day", **given).to_dict()["groups"]
    assert sum(group["rows"] for group in groups) == 120
    by_day = sd.mine(name, target="day", target_type="class", only="y", **given)
    assert by_day.run.rule_set.labels == ("-infinity", "0044-03-15 (BC)", "2020-01-01", "infinity")
