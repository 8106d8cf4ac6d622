"""What crosses the wire on each engine, and mining inside a database against exporting from it.

Both run the exact top 10 at depth 4 on census-cat. PostgreSQL is a throwaway server, as in the
tests, and ClickHouse is chDB. The bytes are those of the results: 8 for a number, and the UTF-8
of a text.
"""

import argparse
import json
import logging
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from harness.environments import BENCHMARKS, PEERS, peer_python
from harness.tables import Table
from pyarrow import parquet

from subdisc_sql.engines.base import statement_log
from subdisc_sql.methods.learners.registry import resolve_options
from subdisc_sql.methods.mining import mine_population
from subdisc_sql.sources.opening import open_source
from subdisc_sql.sources.targets import select_population

sys.path.append(str(BENCHMARKS.parent / "tests"))
from support.databases import Postgres
from support.servers import postgres_server

ENGINES = ("duckdb", "postgres", "clickhouse", "spark")
RACED = ("postgres", "clickhouse")
OPTIONS = {"method": "top-k", "top": 10, "depth": 4, "target_class": "yes", "raw": True}
FLAGS = ["--method=top-k", "--top=10", "--depth=4", "--target-class=yes", "--raw"]


@contextmanager
def table_in(engine: str, path: Path) -> Iterator[tuple[str, str | None]]:
    """The source and the table name under which an engine has a Parquet file's rows."""
    if engine == "clickhouse":
        with tempfile.TemporaryDirectory(prefix="subdisc-chdb-") as folder:
            load_into_clickhouse(f"chdb://{folder}", path)
            yield f"chdb://{folder}", "census"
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


def traffic(source: str, table: str | None) -> Counter[str]:
    """Statements and bytes from the moment that the source is open."""
    counted: Counter[str] = Counter()

    class Listener(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            counted["statements"] += 1

    with open_source(source, {"table": table}) as relation:
        engine: Any = relation.engine
        rows, matrix = engine.rows, engine.matrix

        def counting_rows(query: Any) -> Any:
            found = rows(query)
            values = [value for row in found for value in row]
            counted["bytes"] += sum(len(v.encode()) if isinstance(v, str) else 8 for v in values)
            return found

        def counting_matrix(query: Any) -> Any:
            # Some engines build the matrix from `rows`, which must not count it again.
            before = counted["bytes"]
            found = matrix(query)
            counted["bytes"] = before + found.nbytes
            return found

        engine.rows, engine.matrix = counting_rows, counting_matrix
        statement_log.setLevel(logging.DEBUG)
        statement_log.addHandler(listener := Listener())
        options = resolve_options(OPTIONS)
        mine_population(select_population(relation, options), options)
        statement_log.removeHandler(listener)
    return counted


def inside(url: str, table: str) -> list[float]:
    mine = [sys.executable, "-m", "subdisc_cli", "mine", url, f"--table={table}"]
    printed = subprocess.check_output([*mine, *FLAGS, "--no-store", "--format=json"])
    return [rule["quality"] for rule in json.loads(printed)["rules"]]


def export(url: str, table: str, file: IO[bytes]) -> None:
    if url.startswith("chdb:"):
        import clickhouse_connect

        with clickhouse_connect.get_client(dsn=url) as client:
            file.write(client.raw_query(f"SELECT * FROM {table}", fmt="CSVWithNames"))
        return
    import psycopg

    copying = f"COPY {table} TO STDOUT (FORMAT csv, HEADER)"
    with psycopg.connect(url) as connection, connection.cursor().copy(copying) as rows:
        file.writelines(rows)


def exported(url: str, table: str) -> list[float]:
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        export(url, table, file)
        file.flush()
        peer = [peer_python("pysubgroup"), PEERS / "run_pysubgroup.py"]
        printed = subprocess.check_output([*peer, file.name, "4"])
    return list(json.loads(printed)["qualities"])


def race(engine: str, path: Path, repeats: int) -> None:
    peer_python("pysubgroup")
    seconds: dict[str, list[float]] = {"inside": [], "exported": []}
    with table_in(engine, path) as (url, table):
        for _ in range(repeats):
            answers = []
            for way in (inside, exported):
                start = time.perf_counter()
                answers.append(way(url, str(table)))
                seconds[way.__name__].append(time.perf_counter() - start)
            np.testing.assert_allclose(*answers, rtol=1e-6)
    ours, theirs = map(statistics.median, seconds.values())
    print(f"Inside {engine} {ours:.1f} s; exported to pysubgroup {theirs:.1f} s")
    print(f"{theirs / ours:.1f} times as fast, at a load average of {os.getloadavg()[0]:.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=["traffic", "race"])
    parser.add_argument("--engine", action="append", choices=ENGINES, help="repeatable")
    parser.add_argument("--rows", type=int, nargs="+", default=[250_000, 1_000_000])
    parser.add_argument("--repeats", type=int, default=3, help="of the race, on the most rows")
    given = parser.parse_args()
    paths = {rows: Table("census-cat", rows).path(scale=1) for rows in given.rows}
    if given.study == "race":
        for engine in given.engine or RACED:
            race(engine, paths[max(paths)], given.repeats)
        return
    print("| Engine | Rows | Statements | Bytes returned |\n|---|---:|---:|---:|")
    for engine in given.engine or ENGINES:
        for rows, path in paths.items():
            with table_in(engine, path) as source:
                counted = traffic(*source)
            figures = f"{rows:,} | {counted['statements']:,} | {counted['bytes']:,}"
            print(f"| {engine} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
