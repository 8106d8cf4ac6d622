import logging
import os
import re
import shutil
import signal
import threading
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec

import duckdb
import pytest
from support.databases import SERVERS, ClickHouse, DuckDB, Postgres, Spark, Trino, require
from support.servers import free_port, postgres_programs, postgres_server, spark_session
from support.trino_server import trino_home, trino_server

from subdisc_sql.engines.base import statement_log


@pytest.fixture(scope="session")
def postgres_url():
    require(find_spec("psycopg"), "psycopg")
    require(postgres_programs(), "PostgreSQL")
    with postgres_server() as url:
        yield url


@pytest.fixture(scope="session")
def postgres(postgres_url):
    import psycopg

    with psycopg.connect(postgres_url, autocommit=True) as connection:
        yield Postgres(connection)


@pytest.fixture(scope="session")
def chdb_url(tmp_path_factory):
    require(find_spec("clickhouse_connect") and find_spec("chdb"), "chDB")
    return f"chdb://{tmp_path_factory.mktemp('chdb')}"


@pytest.fixture(scope="session")
def clickhouse(chdb_url):
    import clickhouse_connect

    with clickhouse_connect.get_client(dsn=chdb_url) as client:
        yield ClickHouse(client)


@pytest.fixture(scope="session")
def has_spark():
    require(find_spec("pyspark"), "pyspark")
    require(shutil.which("java"), "Java")


@pytest.fixture(scope="session")
def spark(has_spark):
    """A local session, which also serves Spark Connect."""
    connect = {
        "spark.plugins": "org.apache.spark.sql.connect.SparkConnectPlugin",
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": str(free_port()),
    }
    with spark_session("local[2]", connect) as session:
        yield Spark(session)


@pytest.fixture(scope="session")
def has_trino():
    require(find_spec("trino"), "trino")
    require(trino_home(), "Trino")


@pytest.fixture(scope="session")
def trino(has_trino):
    with trino_server(int(os.environ.get("TRINO_WORKERS", "0"))) as server:
        yield Trino(server)


@pytest.fixture(scope="session")
def duck():
    with duckdb.connect() as connection:
        yield DuckDB(connection)


@pytest.fixture(params=["duck", *SERVERS])
def database(request):
    """Each engine in turn. No test may leave a scratch table on it."""
    database = request.getfixturevalue(request.param)
    yield database
    assert database.scratch_tables() == []


@pytest.fixture
def on_statement():
    """Calls a function with the text of each statement, just before it runs."""

    @contextmanager
    def listening(listener):
        handler = logging.Handler()
        handler.emit = lambda record: listener(record.getMessage())
        level = statement_log.level
        statement_log.setLevel(logging.DEBUG)
        statement_log.addHandler(handler)
        try:
            yield
        finally:
            statement_log.removeHandler(handler)
            statement_log.setLevel(level)

    return listening


@pytest.fixture
def interrupt_at(on_statement):
    def interrupt(pattern, text):
        if re.search(pattern, text):
            raise KeyboardInterrupt

    return lambda pattern: on_statement(partial(interrupt, pattern))


@pytest.fixture
def press_ctrl_c():
    @contextmanager
    def pressed(after):
        # A shell starts background jobs with the signal ignored.
        earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
        main = threading.main_thread().ident
        timer = threading.Timer(after, signal.pthread_kill, (main, signal.SIGINT))
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            signal.signal(signal.SIGINT, earlier)

    return pressed
