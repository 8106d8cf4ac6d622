"""What each engine is sent, and mining inside a database against exporting from it.

`traffic` counts the statements and the scans of the source in a default run, and the bytes of the
results: 8 for a number, and the UTF-8 of a text. `race` times the exact top 10 at depth 4. Both
use census-cat. PostgreSQL and Trino are throwaway servers, as in the tests, and ClickHouse is chDB.
"""

import argparse
import csv
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from harness.environments import BENCHMARKS, PEERS, peer_python
from harness.tables import Table
from pyarrow import parquet

import subdisc_sql as sd
from subdisc_sql.engines.base import Engine
from subdisc_sql.engines.duckdb import DuckDBEngine

sys.path.append(str(BENCHMARKS.parent / "tests"))
from support.databases import Postgres
from support.servers import postgres_server
from support.traffic import traffic_to
from support.trino_server import trino_server

ENGINES = ("duckdb", "postgres", "clickhouse", "spark", "trino")
RACED = ("postgres", "clickhouse", "trino")
TRINO_SCRATCH = "memory.default"
FLAGS = ["--method=top-k", "--top=10", "--depth=4", "--target-class=yes", "--raw"]


@contextmanager
def table_in(engine: str, path: Path) -> Iterator[tuple[str, str | None]]:
    """The source and the table name under which an engine has a Parquet file's rows."""
    if engine == "clickhouse":
        with tempfile.TemporaryDirectory(prefix="subdisc-chdb-") as folder:
            load_into_clickhouse(f"chdb://{folder}", path)
            yield f"chdb://{folder}", "census"
        return
    if engine == "trino":
        with tempfile.TemporaryDirectory() as folder, trino_server(is_tiny=False) as server:
            load_into_iceberg(server.connect(), path, folder)
            yield server.url("iceberg/lake"), "census"
        return
    if engine != "postgres":
        yield (str(path), None) if engine == "duckdb" else ("local[*]", f"parquet.`{path}`")
        return
    import psycopg

    with postgres_server() as url:
        with psycopg.connect(url, autocommit=True) as connection:
            name = Postgres(connection).load(parquet.read_table(path))
            connection.execute(f"VACUUM ANALYZE {name}")
        yield url, name


def load_into_clickhouse(url: str, path: Path) -> None:
    """As its manual advises: text as LowCardinality, and Nullable only where it must be."""
    import clickhouse_connect

    rows = parquet.read_table(path)
    fields = ", ".join(
        f"`{name}` LowCardinality({'Nullable(String)' if rows[name].null_count else 'String'})"
        for name in rows.column_names
    )
    with clickhouse_connect.get_client(dsn=url) as client:
        client.command(f"CREATE TABLE census ({fields}) ENGINE = MergeTree ORDER BY tuple()")
        client.insert_arrow("census", rows)
        client.command("OPTIMIZE TABLE census FINAL")


def load_into_iceberg(connection: Any, path: Path, folder: str) -> None:
    from pyiceberg.catalog.sql import SqlCatalog

    rows = parquet.read_table(path)
    catalog = SqlCatalog("own", uri=f"sqlite:///{folder}/catalog", warehouse=f"file://{folder}")
    catalog.create_namespace("lake")
    table = catalog.create_table("lake.census", rows.schema)
    table.append(rows)
    for statement in (
        "CREATE SCHEMA iceberg.lake",
        f"CALL iceberg.system.register_table('lake', 'census', '{table.location()}')",
    ):
        connection.cursor().execute(statement).fetchall()


def traffic(engine: str, source: str, table: str | None, **options: str) -> str:
    """A default run's statements, scans and bytes returned, as cells of a table."""
    returned = 0

    def counting_rows(self: Engine, query: Any) -> Any:
        nonlocal returned
        found = rows(self, query)
        values = [value for row in found for value in row]
        returned += sum(len(v.encode()) if isinstance(v, str) else 8 for v in values)
        return found

    # Spark knows a file as parquet.`its path`.
    name = table.removeprefix("parquet.").strip("`") if table else Path(source).name
    rows = Engine.rows
    with (
        patch.object(Engine, "rows", counting_rows),
        # DuckDB's own way to a matrix goes round `rows`.
        patch.object(DuckDBEngine, "matrix", Engine.matrix),
        traffic_to(name, engine) as sent,
    ):
        sd.mine(source, table=table, **options)
    return f"{sent.statements:,} | {sent.scans:,} | {returned:,}"


def mined(source: str, *flags: str) -> list[float]:
    mine = [sys.executable, "-m", "subdisc_cli", "mine", source, *flags]
    printed = subprocess.check_output([*mine, *FLAGS, "--no-store", "--format=json"])
    return [rule["quality"] for rule in json.loads(printed)["rules"]]


def by_pysubgroup(path: str) -> list[float]:
    peer = [peer_python("pysubgroup"), PEERS / "run_pysubgroup.py"]
    return list(json.loads(subprocess.check_output([*peer, path, "4"]))["qualities"])


def export(url: str, table: str, path: Path) -> None:
    """Write the rows as CSV, in each client's quickest way."""
    if url.startswith("chdb:"):
        import clickhouse_connect

        with clickhouse_connect.get_client(dsn=url) as client:
            path.write_bytes(client.raw_query(f"SELECT * FROM {table}", fmt="CSVWithNames"))
    elif url.startswith("trino:"):
        from subdisc_sql.engines.trino_session import open_url

        with closing(open_url(url)) as trino, path.open("w", newline="") as file:
            cursor = trino.cursor(legacy_primitive_types=True).execute(f"SELECT * FROM {table}")
            csv.writer(file).writerow(each.name for each in cursor.description)
            csv.writer(file).writerows(cursor)
    else:
        import psycopg

        copying = f"COPY {table} TO STDOUT (FORMAT csv, HEADER)"
        with (
            psycopg.connect(url) as connection,
            connection.cursor().copy(copying) as rows,
            path.open("wb") as file,
        ):
            file.writelines(rows)


def exported(url: str, table: str, miner: Callable[[str], list[float]]) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        export(url, table, path := Path(folder, "rows.csv"))
        return miner(str(path))


def race(engine: str, path: Path, repeats: int) -> None:
    peer_python("pysubgroup")
    with table_in(engine, path) as (url, table):
        inside = partial(mined, url, f"--table={table}")
        ways = {"inside": inside}
        if engine == "trino":
            # A server has been up for a while, and has compiled its Java code.
            inside()
            ways["inside, with scratch"] = partial(inside, f"--scratch-schema={TRINO_SCRATCH}")
        ways["exported to subdisc"] = partial(exported, url, str(table), mined)
        ways["exported to pysubgroup"] = partial(exported, url, str(table), by_pysubgroup)
        seconds: dict[str, list[float]] = {name: [] for name in ways}
        answers = []
        for name in [*ways] * repeats:
            start = time.perf_counter()
            answers.append(ways[name]())
            seconds[name].append(time.perf_counter() - start)
            np.testing.assert_allclose(answers[-1], answers[0], rtol=1e-6)
    for name, times in seconds.items():
        ratio = statistics.median(times) / statistics.median(seconds["inside"])
        print(f"{engine}, {name}: {statistics.median(times):.1f} s, {ratio:.2f} times as long")
    print(f"The load average was {os.getloadavg()[0]:.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=["traffic", "race"])
    parser.add_argument("--engine", action="append", choices=ENGINES, help="repeatable")
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3, help="of the race")
    given = parser.parse_args()
    path = Table("census-cat", given.rows).path(scale=1)
    if given.study == "race":
        for engine in given.engine or RACED:
            race(engine, path, given.repeats)
        return
    print("| Engine | Statements | Scans | Bytes returned |\n|---|---:|---:|---:|")
    for engine in given.engine or ENGINES:
        with table_in(engine, path) as source:
            print(f"| {engine} | {traffic(engine, *source)} |", flush=True)
            if engine == "trino":
                counts = traffic(engine, *source, scratch_schema=TRINO_SCRATCH)
                print(f"| trino, with scratch | {counts} |", flush=True)


if __name__ == "__main__":
    main()
