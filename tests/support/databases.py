"""One way for a test to load, query and inspect each engine, with no help from subdisc."""

import io
import json
import os
import uuid

import pyarrow as pa
import pytest
from pyarrow import csv

# West of UTC by a fraction of an hour, with summer time: a mistake about zones changes counts.
TIME_ZONE = "America/St_Johns"

SERVERS = [
    pytest.param(name, marks=pytest.mark.engines)
    for name in ("postgres", "clickhouse", "spark", "trino")
]
# For tests whose expected answer is DuckDB's own.
on_servers = pytest.mark.parametrize("database", SERVERS, indirect=True)


def thorough(*values):
    """Cases that vary a question which another case asks. CI spares Spark and Trino these."""
    return [pytest.param(each, marks=pytest.mark.thorough) for each in values]


def require(is_present, what):
    if not is_present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed")


def fresh_name():
    return f"t{uuid.uuid4().hex[:12]}"


def as_named_in(database, rows):
    """The rows with the names that their columns get there. Trino's are in lower case."""
    if database.dialect != "trino":
        return rows
    return rows.rename_columns([each.lower() for each in rows.column_names])


class DuckDB:
    dialect = "duckdb"
    caseless_text = "VARCHAR COLLATE NOCASE"
    endless = "SELECT sum(hash(range)) FROM range(1000000000000000)"
    random = "random()"

    def __init__(self, connection):
        self.connection = connection
        self.run(f"SET TimeZone = '{TIME_ZONE}'")

    def load(self, rows):
        name = fresh_name()
        self.connection.from_arrow(rows).create(name)
        return name

    def run(self, statement):
        return self.connection.execute(statement).fetchall()

    def scratch_tables(self):
        return self.run("FROM duckdb_tables() WHERE starts_with(table_name, 'subdisc_')")


class Postgres:
    dialect = "postgres"
    caseless_text = "text COLLATE caseless"
    endless = "SELECT pg_sleep(1e6)"
    random = "random()"

    def __init__(self, connection):
        self.connection = connection
        self.run(f"SET TimeZone = '{TIME_ZONE}'")
        self.run(
            "CREATE COLLATION IF NOT EXISTS caseless"
            " (provider = icu, locale = 'und-u-ks-level2', deterministic = false)"
        )

    def load(self, rows):
        name = fresh_name()
        fields = ", ".join(
            f'"{field.name.replace(chr(34), chr(34) * 2)}" {_postgres_type(field.type)}'
            for field in rows.schema
        )
        self.run(f"CREATE TABLE {name} ({fields})")
        text = io.BytesIO()
        csv.write_csv(rows, text)
        with self.connection.cursor().copy(f"COPY {name} FROM STDIN (FORMAT csv, HEADER)") as copy:
            copy.write(text.getvalue())
        return name

    def run(self, statement):
        cursor = self.connection.execute(statement)
        return cursor.fetchall() if cursor.description else []

    def scratch_tables(self):
        return self.run("SELECT relname FROM pg_class WHERE starts_with(relname, 'subdisc_')")


class ClickHouse:
    dialect = "clickhouse"
    caseless_text = None
    endless = "SELECT sum(cityHash64(number)) FROM system.numbers"
    random = "randCanonical()"

    def __init__(self, client):
        self.connection = client
        self.run(f"SET session_timezone = '{TIME_ZONE}'")

    def load(self, rows):
        name = fresh_name()
        fields = ", ".join(
            f"`{field.name.replace('`', '``')}` {_clickhouse_type(field.type)}"
            for field in rows.schema
        )
        self.run(f"CREATE TABLE {name} ({fields}) ENGINE = MergeTree ORDER BY tuple()")
        # A time without a zone goes in as it is, and not as the session's local time.
        in_utc = [
            (field.name, pa.timestamp("us", "UTC")) if pa.types.is_timestamp(field.type) else field
            for field in rows.schema
        ]
        self.connection.insert_arrow(name, rows.cast(pa.schema(in_utc)))
        return name

    def run(self, statement):
        return [tuple(row) for row in self.connection.query(statement).result_rows]

    def scratch_tables(self):
        return self.run("SELECT name FROM system.tables WHERE startsWith(name, 'subdisc_')")


class Spark:
    dialect = "spark"
    caseless_text = "STRING COLLATE UTF8_LCASE"
    endless = "SELECT max(hash(id)) FROM range(1000000000000000)"
    random = "rand()"

    def __init__(self, session):
        self.connection = session
        session.conf.set("spark.sql.session.timeZone", TIME_ZONE)
        session.conf.set("spark.sql.groupByOrdinal", "false")
        session.conf.set("spark.sql.orderByOrdinal", "false")

    def load(self, rows):
        from pyspark.sql.pandas.types import from_arrow_schema

        name = fresh_name()
        schema = from_arrow_schema(rows.schema, prefer_timestamp_ntz=True)
        self.connection.createDataFrame(rows, schema).repartition(2).write.saveAsTable(name)
        return name

    def run(self, statement):
        return [tuple(row) for row in self.connection.sql(statement).collect()]

    def scratch_tables(self):
        return self.run("SHOW TABLES LIKE 'subdisc_*'")


class Trino:
    dialect = "trino"
    caseless_text = None
    endless = "SELECT max(comment) FROM tpch.sf100000.lineitem"
    random = "random()"

    def __init__(self, server):
        self.server = server
        self.connection = server.connect(timezone=TIME_ZONE)

    def load(self, rows, schema="default"):
        name = fresh_name()
        types = [_trino_type(field.type) for field in rows.schema]
        fields = ", ".join(
            f'CAST(c{at} AS {kind}) AS "{field.replace(chr(34), chr(34) * 2)}"'
            for at, (field, kind) in enumerate(zip(rows.column_names, types, strict=True))
        )
        # Planning a long VALUES takes seconds, so the rows go in as one text.
        records = json.dumps([_as_texts([*row.values()]) for row in rows.to_pylist()])
        shapes = ", ".join(_trino_type(field.type, as_text=True) for field in rows.schema)
        quoted = records.replace("'", "''")
        self.run(
            f"CREATE TABLE {schema}.{name} AS SELECT {fields}"
            f" FROM UNNEST(CAST(json_parse('{quoted}') AS ARRAY(ROW({shapes}))))"
            f" AS t ({', '.join(f'c{at}' for at in range(len(types)))})"
        )
        return name if schema == "default" else f"{schema}.{name}"

    def run(self, statement):
        return [tuple(row) for row in self.connection.cursor().execute(statement).fetchall()]

    def scratch_tables(self):
        return self.run("SHOW TABLES LIKE 'subdisc%'")


def _as_texts(value):
    if isinstance(value, list | dict):
        return [_as_texts(each) for each in (value.values() if isinstance(value, dict) else value)]
    if isinstance(value, float):
        return json.dumps(value)
    return None if value is None else str(value)


def _trino_type(arrow_type, as_text=False):
    if pa.types.is_list(arrow_type):
        return f"ARRAY({_trino_type(arrow_type.value_type, as_text)})"
    if pa.types.is_struct(arrow_type):
        return f"ROW({', '.join(f'{x.name} {_trino_type(x.type, as_text)}' for x in arrow_type)})"
    if as_text:
        return "varchar"
    if pa.types.is_timestamp(arrow_type):
        return "timestamp(6) with time zone" if arrow_type.tz else "timestamp(6)"
    others = {"text": "varchar", "float8": "double"}
    name = "time(6)" if pa.types.is_time(arrow_type) else _postgres_type(arrow_type)
    return others.get(name, name.replace("numeric", "decimal"))


def _clickhouse_type(arrow_type):
    if pa.types.is_list(arrow_type):
        return f"Array({_clickhouse_type(arrow_type.value_type)})"
    if pa.types.is_struct(arrow_type):
        return f"Tuple({', '.join(f'{x.name} {_clickhouse_type(x.type)}' for x in arrow_type)})"
    if pa.types.is_decimal(arrow_type):
        name = f"Decimal({arrow_type.precision}, {arrow_type.scale})"
    elif pa.types.is_timestamp(arrow_type):
        name = "DateTime64(6, 'Asia/Tokyo')" if arrow_type.tz else "DateTime64(6)"
    else:
        name = str(arrow_type).removeprefix("large_").capitalize()
    others = {
        "Double": "Float64",
        "Float": "Float32",
        "Date32[day]": "Date32",
        "Time64[us]": "Time64(6)",
    }
    return f"Nullable({others.get(name, name)})"


def _postgres_type(arrow_type):
    if pa.types.is_decimal(arrow_type):
        return f"numeric({arrow_type.precision}, {arrow_type.scale})"
    if pa.types.is_timestamp(arrow_type):
        return "timestamptz" if arrow_type.tz else "timestamp"
    names = {
        "string": "text",
        "large_string": "text",
        "double": "float8",
        "float": "real",
        "date32[day]": "date",
    }
    return (names | {"int64": "bigint", "int32": "int", "bool": "boolean"})[str(arrow_type)]
