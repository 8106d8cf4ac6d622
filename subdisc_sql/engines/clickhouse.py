"""ClickHouse, on a server or embedded as chDB, through clickhouse-connect."""

import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, Literal

from clickhouse_connect.driver import Client
from clickhouse_connect.driver.exceptions import ClickHouseError, OperationalError
from sqlglot import exp

from subdisc_sql.arrays import Ints
from subdisc_sql.columns import Column, Kind
from subdisc_sql.engines.base import (
    STORE_SCHEMA,
    Access,
    Engine,
    enum_order,
    kind_named,
    unique_name,
)
from subdisc_sql.engines.clickhouse_session import Session, error_name, location, open_url, reason
from subdisc_sql.engines.dialects.clickhouse import STORED, decoded
from subdisc_sql.engines.dialects.registry import render
from subdisc_sql.errors import EngineError, InputError, SubdiscError
from subdisc_sql.model.messages import Message, announce
from subdisc_sql.queries.build import Sql, aliased, call, column, literal, named, sql, table
from subdisc_sql.text import QUOTED, unquoted

if TYPE_CHECKING:
    import pyarrow as pa

_KINDS = {
    Kind.TEXT: r"String|UUID|IPv[46]|(FixedString|Enum\d*)\(.*\)",
    Kind.BOOLEAN: r"Bool",
    Kind.INTEGER: r"U?Int\d+",
    Kind.FLOAT: r"Float(32|64)",
    Kind.DECIMAL: r"Decimal.*",
    Kind.DATE: r"Date(32)?",
    Kind.TIMESTAMP: r"DateTime|DateTime64\(\d\)",
    Kind.TIMESTAMPTZ: r"DateTime(64)?\(.*'\)",
}
_WRAPPER = re.compile(r"(?:Nullable\(|LowCardinality\(|SimpleAggregateFunction\(\w+, )(.*)\)", re.S)
_CATALOG = """SELECT database, name, engine, database IN ('', currentDatabase()) AS is_on_path,
  comment
FROM system.tables WHERE lower(database) NOT IN ('system', 'information_schema') AND """
# A table of the File engine is as good as a view of its files.
_DEFINITIONS = """SELECT name, database, as_select FROM system.tables
WHERE as_select <> '' AND engine = 'View' AND lower(database) <> 'information_schema'
UNION ALL
SELECT name, database, concat('SELECT * FROM file(', toString(data_paths), ')') FROM system.tables
WHERE engine = 'File'"""
# Any other engine, such as View, URL or Kafka, may give other rows each time.
_STORING_ENGINES = r".*(MergeTree|Log)|Memory|Distributed"
_MERGING_ENGINES = r".*(Replacing|Collapsing|Summing|Aggregating|Coalescing)MergeTree"
_FAULTS_OF_INPUT = (
    r"UNKNOWN_(?!EXCEPTION).*|ILLEGAL_.*|CANNOT_(PARSE|CONVERT).*|SYNTAX_ERROR|TYPE_MISMATCH"
    r"|BAD_ARGUMENTS|NO_COMMON_TYPE|NUMBER_OF_ARGUMENTS.*|ACCESS_DENIED|READONLY"
)
_SCRATCH_ADVICE = "GRANT CREATE TEMPORARY TABLE ON *.* TO the user, or give --scratch-schema"


class ClickHouseEngine(Engine):
    """Scratch tables are temporary tables in memory, or MergeTree tables in a scratch schema."""

    dialect = "clickhouse"
    has_transactions = False
    max_items = 10_000
    batch_width = 256

    def __init__(self, client: Client, access: Access) -> None:
        super().__init__()
        self.location = location(client)
        self._scratch_schema = access.scratch_schema
        with self.statement("-- Configure the session"):
            self._session = self.resources.enter_context(Session(client, access))

    def execute(self, statement: Sql | str) -> None:
        if isinstance(statement, exp.Create) and statement.kind == "VIEW":
            statement = self._with_stars_spelled_out(statement)
        super().execute(statement)

    def create(self, kind: Literal["TABLE", "VIEW"], name: exp.Table, query: Sql) -> None:
        if kind == "VIEW":
            super().create(kind, name, query)
        else:
            # With OR REPLACE, the table gets its name only once it is whole.
            self._create_as(f"OR REPLACE TABLE {render(name, self.dialect)} {STORED}", query)

    def _any_ordinal(self, strata: list[Sql]) -> Sql:
        # Unlike a window, this lets the scan run in parallel.
        return (
            super()._any_ordinal(strata)
            if strata
            else sql("CAST(:n AS BIGINT)", n=call("rowNumberInAllBlocks"))
        )

    def position_among(self, source: Column, texts: Sequence[str]) -> Sql:
        # It runs once for each entry of a LowCardinality column's dictionary.
        places = [literal(at) for at, _ in enumerate(texts, 1)]
        found = call(
            "transform",
            call("toString", column(source.name)),
            exp.Array(expressions=[literal(text) for text in texts]),
            exp.Array(expressions=places),
            literal(0),
        )
        return call("nullIf", found, literal(0))

    def find_table(self, parts: Sequence[str]) -> exp.Table | None:
        # Names are case-sensitive.
        for database, found, *_ in self._listed(parts):
            return table(*filter(None, [database, found]))
        return None

    def table_names(self) -> list[str]:
        own = f"database <> '{STORE_SCHEMA}' AND NOT startsWith(name, '.inner') ORDER BY 1, 2"
        listed = self.rows(_CATALOG + own)
        near = [[found] for _, found, _, is_on_path, _ in listed if is_on_path]
        return [self.typed_name(parts) for parts in near or [[*each[:2]] for each in listed]]

    def is_view(self, found: exp.Table) -> bool:
        return not re.fullmatch(_STORING_ENGINES, self._table_engine(found))

    def comment(self, found: exp.Table) -> str | None:
        return next((each[4] for each in self._listed([part.name for part in found.parts])), None)

    def reads(self, source: Sql, found: exp.Table) -> bool:
        # The plan names the tables behind a Merge or Distributed table too.
        query = self.text(sql("SELECT * FROM :source", source=source))
        with self._session.users_own_meaning():
            plan = str(self.rows(f"SELECT * FROM (EXPLAIN {query})"))
        return f"({found.db}.{found.name})" in plan or super().reads(source, found)

    def freeze(self, source: Sql) -> tuple[Sql, Sql | None]:
        if not isinstance(source, exp.Table) or self.is_view(source):
            if not self.has_scratch_tables:
                # Inside our statements it would run under our settings, and might mean other rows.
                raise InputError(
                    "On ClickHouse a view or query must be copied first. Name a table, or "
                    f"{_SCRATCH_ADVICE}."
                )
            with self._session.users_own_meaning():
                source = self._held_still(source)
        else:
            self._watch(source)
        self._warn_of_local_times(source)
        return source, None

    def columns(self, source: Sql) -> tuple[Column, ...]:
        query = self.text(sql("SELECT * FROM :source", source=source))
        return tuple(
            Column(name, _kind(type_name), _bare_type(type_name), order=_order(type_name))
            for name, type_name, *_ in self.rows(f"DESCRIBE ({query})")
        )

    def arrow_batches(self, query: Sql) -> "pa.RecordBatchReader":
        import pyarrow as pa

        rows = aliased(query.copy())
        columns = self.columns(rows)
        fields = [named(_for_arrow(each), each.name) for each in columns]
        file = self.resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        with self.statement(sql("SELECT :fields FROM :rows", fields=fields, rows=rows)) as text:
            self._session.stream(text, "ArrowStream", lambda data: shutil.copyfileobj(data, file))
        file.seek(0)
        reader = pa.ipc.open_stream(file)
        types = dict(zip((each.name for each in columns), reader.schema.types, strict=True))
        types |= {each.name: pa.timestamp("us") for each in columns if each.kind is Kind.TIMESTAMP}
        types |= dict.fromkeys(self._not_utf8(rows, columns), pa.binary())
        return reader.cast(pa.schema(types))

    def inline_table(self, columns: Mapping[str, Ints]) -> Sql:
        # A long list is far quicker to parse as one text.
        lists = {
            f"{alias}_list": f"CAST('{values.tolist()}' AS Array(Int32))"
            for alias, values in columns.items()
        }
        joined = ", ".join(f"{values} AS {alias}" for alias, values in lists.items())
        return sql(
            "SELECT :fields FROM :lists",
            fields=[named(column(f"{alias}_list"), alias) for alias in columns],
            lists=exp.Var(this=f"(SELECT 1) AS one ARRAY JOIN {joined}"),
        )

    def _listed(self, parts: Sequence[str]) -> list[tuple[Any, ...]]:
        *database, wanted = (render(literal(part), self.dialect) for part in parts)
        if len(database) > 1:
            return []
        place = f"database = {database[0]}" if database else "is_on_path"
        return self.rows(f"{_CATALOG}name = {wanted} AND {place} ORDER BY database")

    def _list_definitions(self) -> list[tuple[Any, ...]]:
        return self.rows(_DEFINITIONS)

    def _files_behind(self, source: exp.Table) -> Iterator[str | None]:
        # Its globs also have {a,b} and {1..9}.
        return (x and re.sub(r"\{.*?\}", "*", x) for x in super()._files_behind(source))

    def _not_utf8(self, rows: Sql, columns: Sequence[Column]) -> list[str]:
        """The columns that must leave as bytes, because Arrow's text cannot hold them."""
        names = [
            each.name for each in columns if "String" in each.type_name and each.kind is Kind.TEXT
        ]
        tests = [call("min", call("isValidUTF8", column(name))) for name in names]
        query = sql("SELECT :tests FROM :rows", tests=tests, rows=rows)
        [are_valid] = self.rows(query) if names else [()]
        return [name for name, is_valid in zip(names, are_valid, strict=True) if is_valid == 0]

    def _table_engine(self, found: exp.Table) -> str:
        return next((each[2] for each in self._listed([part.name for part in found.parts])), "")

    def _storing_engines(self, found: exp.Table) -> list[str]:
        """A Distributed table keeps its rows in a table on each shard, which may be this server."""
        if (own := self._table_engine(found)) != "Distributed":
            return [own]
        query = "SELECT :wanted FROM :tables WHERE database = :database AND name = :name"
        here = table("system", "tables")
        parts = {"database": literal(found.db), "name": literal(found.name)}
        [(spelled,)] = self.rows(sql(query, wanted=column("engine_full"), tables=here, **parts))
        cluster, database, name, *_ = map(unquoted, [*re.findall(QUOTED, spelled), *["''"] * 3])
        parts = {"database": literal(database or found.db), "name": literal(name)}
        on_shards = call("cluster", literal(cluster), literal("system"), literal("tables"))
        for tables in (here, on_shards):
            with suppress(SubdiscError):
                if rows := self.rows(sql(query, wanted=column("engine"), tables=tables, **parts)):
                    return [each for (each,) in rows]
        return [own]

    def _watch(self, source: exp.Table) -> None:
        """Warn if the table may hold rows twice, or if it changes before the engine closes."""
        full_name = self.typed_name([part.name for part in source.parts])
        if any(re.fullmatch(_MERGING_ENGINES, each) for each in self._storing_engines(source)):
            announce(
                Message(
                    f"{full_name} may hold rows that ClickHouse has yet to merge, and each is "
                    "counted.",
                    f'To count the merged rows, give --query "SELECT * FROM {full_name} FINAL".',
                )
            )
        counting = sql("SELECT count(*) FROM :source", source=source)
        before = self.rows(counting)

        def compare() -> None:
            with suppress(SubdiscError):
                if self.rows(counting) != before:
                    announce(
                        Message(
                            f"{full_name} changed while it was read, so counts may disagree.",
                            f'To read a copy, give --query "SELECT * FROM {full_name}".',
                        )
                    )

        self.resources.callback(compare)

    def _warn_of_local_times(self, source: Sql) -> None:
        [(zone,)] = self.rows("SELECT timezone()")
        if zone.removeprefix("Etc/") == "UTC":
            return
        if times := [each.name for each in self.columns(source) if each.kind is Kind.TIMESTAMP]:
            announce(Message(f"Rules give {times[0]!r} in UTC; ClickHouse shows it in {zone}."))

    def _with_stars_spelled_out(self, view: exp.Create) -> exp.Create:
        """A star would leave out MATERIALIZED and ALIAS columns, under its reader's settings.

        In a join, `t.*` would also put `t.` before each name that another table has.
        """
        view = view.copy()
        tables = {each.alias: each for each in view.find_all(exp.Table)}
        for star in list(view.find_all(exp.Column)):
            if star.is_star and star.table in tables:
                names = [each.name for each in self.columns(tables[star.table])]
                star.replace([exp.column(each, star.table, quoted=True) for each in names])
        for select in list(view.find_all(exp.Select)):
            stars = [each for each in select.expressions if isinstance(each, exp.Star)]
            source = stars and not select.args.get("joins") and select.args["from_"].this
            if isinstance(source, exp.Table) and source.db and not any(stars[0].args.values()):
                stars[0].replace([column(each.name) for each in self.columns(source)])
        return view

    def _scratch_obstacle(self) -> tuple[str, str] | None:
        if self._scratch_schema:
            return None
        trial = table(unique_name())
        try:
            self._create(trial, sql("SELECT 1 AS x"))
        except InputError as error:
            if "grant CREATE TEMPORARY TABLE" not in str(error):
                raise
            return "Temporary tables are not allowed", _SCRATCH_ADVICE
        self._drop(trial)
        return None

    def _scratch_name(self, own_name: str) -> exp.Table:
        return table(*filter(None, [self._scratch_schema, own_name]))

    def _create(self, scratch: exp.Table, query: Sql) -> None:
        full_name = render(scratch, self.dialect)
        if self._scratch_schema:
            self._create_as(f"TABLE {full_name} {STORED}", query)
        else:
            self._create_as(f"TEMPORARY TABLE {full_name} ENGINE = Memory", query)

    def _create_as(self, subject: str, query: Sql) -> None:
        self.execute(f"CREATE {subject} AS {self.text(query)}")

    def _drop(self, scratch: exp.Table) -> None:
        # Without SYNC, the disk space comes back only minutes later.
        self.execute(f"DROP TABLE IF EXISTS {render(scratch, self.dialect)} SYNC")

    def _fetch(self, text: str) -> list[tuple[Any, ...]]:
        result = self._session.query(text, text_as_bytes=True)
        kinds = [_kind(each.name) for each in result.column_types]
        if all(kind.is_number for kind in kinds):
            return [tuple(row) for row in result.result_rows]
        return [tuple(map(_plain, row, kinds)) for row in result.result_rows]

    def _execute(self, text: str) -> None:
        self._session.command(text)

    def _explain(self, error: Exception, text: str) -> BaseException | None:
        if not isinstance(error, ClickHouseError):
            return None
        name = error_name(error)
        if name is None and isinstance(error, OperationalError):
            return EngineError(f"Cannot reach {self.location}, or lost the connection.", text)
        if name == "MEMORY_LIMIT_EXCEEDED":
            advice = "Raise --memory-limit, or keep working tables on disk with --scratch-schema."
            return EngineError(f"ClickHouse ran out of memory. {advice}", text)
        if name == "UNKNOWN_TABLE" and any(x.name in reason(error) for x in self._scratch_tables):
            advice = (
                "Connect to one replica, or name a database that all share with --scratch-schema."
                if self._scratch_schema
                else "Keep working tables in a database with --scratch-schema."
            )
            cause = "the session ended, or a statement went to another replica"
            return EngineError(f"ClickHouse lost a working table: {cause}. {advice}", text)
        message = f"ClickHouse: {reason(error)}"
        is_input = re.fullmatch(_FAULTS_OF_INPUT, name or "")
        return InputError(message) if is_input else EngineError(message, text)


def connect(target: Any, access: Access) -> ClickHouseEngine:
    if not isinstance(target, str):
        return ClickHouseEngine(target, access)
    with ExitStack() as resources:
        engine = ClickHouseEngine(resources.enter_context(open_url(target, access)), access)
        return engine.owning(resources)


def _bare_type(type_name: str) -> str:
    while wrapped := _WRAPPER.fullmatch(type_name):
        type_name = wrapped[1]
    return type_name


def _order(type_name: str) -> tuple[str, ...]:
    """An enum's type lists its labels in the order of their numbers."""
    is_enum = _bare_type(type_name).startswith("Enum")
    return enum_order([unquoted(each) for each in re.findall(QUOTED, type_name) if is_enum])


def _kind(type_name: str) -> Kind:
    return kind_named(_bare_type(type_name), _KINDS)


def _plain(value: Any, kind: Kind) -> Any:
    """A value with text in the place of bytes, and times in UTC."""
    if isinstance(value, bytes):
        return decoded(value)
    if isinstance(value, list | tuple):
        return type(value)(_plain(each, kind) for each in value)
    if not isinstance(value, datetime):
        return value
    return value.astimezone(UTC).replace(tzinfo=UTC if kind is Kind.TIMESTAMPTZ else None)


def _for_arrow(source: Column) -> Sql:
    """Left alone, a time, an Enum or a UUID would arrive as the number or bytes that it is."""
    value, type_name = column(source.name), source.type_name
    if source.kind.is_temporal:
        return sql(f"CAST(:x AS {'DATE' if source.kind is Kind.DATE else 'TIMESTAMP'})", x=value)
    is_text = source.kind is Kind.TEXT or re.match(r"U?Int\d{3}|Decimal\((39|[4-7]\d)", type_name)
    is_nested = re.match(r"Array|Map|Tuple", type_name)
    if is_text or (source.kind is Kind.OTHER and not is_nested):
        return sql("CAST(:x AS TEXT)", x=value)
    return value
