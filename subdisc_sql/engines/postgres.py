"""PostgreSQL 14 and later, through psycopg 3."""

import json
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from typing import TYPE_CHECKING, Any, Literal

import psycopg
from sqlglot import exp

from subdisc_sql.arrays import Ints
from subdisc_sql.columns import Column
from subdisc_sql.engines.base import STORE_SCHEMA, Access, Engine, ForeignKey, first_line
from subdisc_sql.engines.dialects.registry import render
from subdisc_sql.engines.postgres_session import (
    Transaction,
    arrow_reader,
    describe,
    location,
    open_cursor,
    open_url,
)
from subdisc_sql.errors import EngineError, InputError
from subdisc_sql.queries.build import Sql, aliased, call, literal, named, sql, table

if TYPE_CHECKING:
    import pyarrow as pa

_KEY_COLUMNS = """ARRAY(SELECT a.attname::text FROM unnest(k.{}) WITH ORDINALITY AS part(n, place)
JOIN pg_attribute AS a ON a.attrelid = k.{} AND a.attnum = part.n ORDER BY part.place)"""
_FOREIGN_KEYS = f"""SELECT {_KEY_COLUMNS.format("conkey", "conrelid")}, c.relname::text,
{_KEY_COLUMNS.format("confkey", "confrelid")}
FROM pg_constraint AS k JOIN pg_class AS c ON c.oid = k.confrelid
WHERE k.contype = 'f' AND k.conrelid = to_regclass({{holder}}) ORDER BY k.conname"""
_RELATIONS = """SELECT n.nspname, c.relname, pg_table_is_visible(c.oid), c.relkind,
  obj_description(c.oid, 'pg_class')
FROM pg_class AS c JOIN pg_namespace AS n ON n.oid = c.relnamespace
WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND """
# Tables, partitioned tables and materialised views obey a snapshot. Views may call anything.
_STORED_KINDS = ("r", "p", "m")
# Any fixed number serves: the writers to one database queue on it.
_STORE_LOCK = int.from_bytes(b"subdisc")
_OLDEST_VERSION = 14
# Classes of SQLSTATE: bad data, a missing schema, and bad SQL or too few rights.
_FAULTS_OF_INPUT = ("22", "3F", "42")


class PostgresEngine(Engine):
    """No scratch table is ever committed, so none outlives a killed client."""

    dialect = "postgres"
    # Each array of words leaves a pointer in its row, which must fit in a page.
    max_items = 10_000
    batch_width = 256

    def __init__(self, connection: psycopg.Connection[Any], access: Access) -> None:
        super().__init__()
        if (version := connection.info.server_version // 10_000) < _OLDEST_VERSION:
            raise InputError(f"subdisc needs PostgreSQL {_OLDEST_VERSION} or later, not {version}.")
        self.connection = connection
        self.location = location(connection)
        self._cursor = open_cursor(connection)
        self._scratch_schema = access.scratch_schema
        self._transaction = Transaction(self, connection)
        self.resources.enter_context(self._transaction.begun(access))

    def transaction(self) -> AbstractContextManager[None]:
        return self._transaction.writing()

    def can_run(self, test: Sql, source: Sql) -> bool:
        with self._transaction.trying():
            return super().can_run(test, source)

    def create(self, kind: Literal["TABLE", "VIEW"], name: exp.Table, query: Sql) -> None:
        # OR REPLACE is only for a view, and only one that keeps its columns.
        with self.transaction():
            if earlier := self.find_table([part.name for part in name.parts]):
                self.execute(f"DROP {kind} {render(earlier, self.dialect)}")
            self.execute(exp.Create(this=earlier or name.copy(), kind=kind, expression=query))

    def lock_store(self) -> None:
        self.rows(sql("SELECT pg_advisory_xact_lock(:key)", key=_STORE_LOCK))

    def find_table(self, parts: Sequence[str]) -> exp.Table | None:
        if list(parts[:-2]) not in ([], [self.connection.info.dbname]):
            return None
        # Unquoted names fold to lower case, but one typed as the catalog has it comes first.
        for spelled in (parts[-2:], [part.lower() for part in parts[-2:]]):
            for schema, found, *_ in self._relations_named(table(*spelled)):
                return table(schema, found)
        return None

    def table_names(self) -> list[str]:
        own = f"n.nspname !~ '^(pg_|information_schema$|{STORE_SCHEMA}$)' AND NOT c.relispartition"
        return [
            self.typed_name([found] if is_on_path else [schema, found])
            for schema, found, is_on_path, *_ in self.rows(f"{_RELATIONS}{own} ORDER BY 1, 2")
        ]

    def is_view(self, found: exp.Table) -> bool:
        return not any(kind in _STORED_KINDS for *_, kind, _ in self._relations_named(found))

    def foreign_keys(self, found: exp.Table) -> list[ForeignKey]:
        holder = render(literal(render(found, self.dialect)), self.dialect)
        return [ForeignKey(*each) for each in self.rows(_FOREIGN_KEYS.format(holder=holder))]

    def comment(self, found: exp.Table) -> str | None:
        return next((each[-1] for each in self._relations_named(found)), None)

    def reads(self, source: Sql, found: exp.Table) -> bool:
        # The plan names the partitions too. A view that reads the table makes DROP fail.
        query = self.text(sql("SELECT * FROM :source", source=source))
        [(plan,)] = self.rows(f"EXPLAIN (VERBOSE, FORMAT JSON) {query}")
        scan = json.dumps({"Relation Name": found.name, "Schema": found.db}).strip("{}")
        return scan in json.dumps(plan) or super().reads(source, found)

    def freeze(self, source: Sql) -> tuple[Sql, Sql | None]:
        [(isolation,)] = self.rows("SHOW transaction_isolation")
        has_snapshot = isolation in ("repeatable read", "serializable")
        return super().freeze(source) if has_snapshot else (self._held_still(source), None)

    def columns(self, source: Sql) -> tuple[Column, ...]:
        self.rows(sql("SELECT * FROM :source LIMIT 0", source=source))
        return describe(self, source, self._cursor.description or [])

    def collated(self, source: Sql, columns: Sequence[Column]) -> set[str]:
        # Two collations cannot meet in one expression, even if both compare bytes.
        probe = """pg_collation_for(CAST(:x AS TEXT)) NOT IN ('"default"', '"C"')"""
        found = self._for_each_type(source, [each.name for each in columns], probe)
        return {each.name for each in columns if found[each.name] or "citext" in each.type_name}

    def arrow_batches(self, query: Sql) -> "pa.RecordBatchReader":
        source = aliased(query.copy())
        return arrow_reader(self, self.connection, source, self.columns(source))

    def inline_table(self, columns: Mapping[str, Ints]) -> Sql:
        fields = []
        for alias, values in columns.items():
            text = literal("{" + ",".join(map(str, values.tolist())) + "}")
            fields.append(named(call("UNNEST", sql("CAST(:text AS INT[])", text=text)), alias))
        return sql("SELECT :fields", fields=fields)

    def _scratch_obstacle(self) -> tuple[str, str] | None:
        [(is_read_only, may_create)] = self.rows(
            "SELECT current_setting('transaction_read_only') = 'on',"
            " has_database_privilege(current_database(), 'TEMPORARY')"
        )
        if is_read_only:
            return "The connection is read-only", "connect to a server that you may write to"
        if may_create or self._scratch_schema:
            return None
        info = self.connection.info
        database, user = self.typed_name([info.dbname]), self.typed_name([info.user])
        advice = f"GRANT TEMPORARY ON DATABASE {database} TO {user}, or give --scratch-schema"
        return "Temporary tables are not allowed", advice

    def _relations_named(self, wanted: exp.Table) -> list[tuple[Any, ...]]:
        # Unlike to_regclass, this needs no right to the schema. The cast cuts a long name.
        *schema, relation = (
            f"{render(literal(part.name), self.dialect)}::name" for part in wanted.parts
        )
        place = f"n.nspname = {schema[0]}" if schema else "pg_table_is_visible(c.oid)"
        return self.rows(f"{_RELATIONS}c.relname = {relation} AND {place}")

    def _analyse(self, scratch: exp.Table) -> None:
        self.execute(f"ANALYZE {render(scratch, self.dialect)}")

    def _scratch_name(self, own_name: str) -> exp.Table:
        return table(self._scratch_schema or "pg_temp", own_name)

    def _create(self, scratch: exp.Table, query: Sql) -> None:
        kind = exp.UnloggedProperty() if self._scratch_schema else exp.TemporaryProperty()
        properties = exp.Properties(expressions=[kind])
        self.execute(
            exp.Create(this=scratch, kind="TABLE", expression=query, properties=properties)
        )
        self._analyse(scratch)

    def _insert(self, scratch: exp.Table, query: Sql) -> None:
        super()._insert(scratch, query)
        self._analyse(scratch)

    def _drop(self, scratch: exp.Table) -> None:
        # DROP alone would hold the disk space until the transaction ends.
        if self._transaction.is_usable:
            full_name = render(scratch, self.dialect)
            self.execute(f"TRUNCATE {full_name}; DROP TABLE {full_name}")

    def _fetch(self, text: str) -> list[tuple[Any, ...]]:
        self._execute(text)
        return self._cursor.fetchall()

    def _execute(self, text: str) -> None:
        # On Ctrl-C, psycopg cancels the statement and waits for the server to stop.
        self._cursor.execute(text.encode(self.connection.info.encoding), prepare=False)

    def _explain(self, error: Exception, text: str) -> BaseException | None:
        if not isinstance(error, psycopg.Error):
            return None
        reason = error.diag.message_primary or first_line(error)
        if self.connection.closed:
            return EngineError(f"Lost the connection to {self.location}: {reason}", text)
        hint = f". {error.diag.message_hint}" if error.diag.message_hint else ""
        message = f"PostgreSQL: {reason}{hint}"
        is_input = (error.sqlstate or "").startswith(_FAULTS_OF_INPUT)
        return InputError(message) if is_input else EngineError(message, text)


def connect(target: Any, access: Access) -> PostgresEngine:
    if isinstance(target, psycopg.Connection):
        if target.closed:
            raise InputError("The PostgreSQL connection is closed.")
        return PostgresEngine(target, access)
    with ExitStack() as resources:
        connection = open_url(target)
        resources.callback(connection.close)
        return PostgresEngine(connection, access).owning(resources)
