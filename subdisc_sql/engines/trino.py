"""Trino, through its own client. It only reads, unless it is given a scratch schema."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from sqlglot import exp
from trino.dbapi import Connection

from subdisc_sql.arrays import Ints
from subdisc_sql.columns import Column, Kind
from subdisc_sql.engines import trino_session
from subdisc_sql.engines.base import STORE_SCHEMA, Access, Engine, kind_named
from subdisc_sql.errors import InputError
from subdisc_sql.queries.build import Sql, aliased, call, column, literal, named, sql, table

if TYPE_CHECKING:
    import pyarrow as pa

_KINDS = {
    Kind.TEXT: r"(var)?char(\(\d+\))?|uuid",
    Kind.BOOLEAN: r"boolean",
    Kind.INTEGER: r"(tiny|small|big)int|integer",
    Kind.FLOAT: r"real|double",
    Kind.DECIMAL: r"decimal.*",
    Kind.DATE: r"date",
    Kind.TIMESTAMP: r"timestamp(\(\d+\))?",
    Kind.TIMESTAMPTZ: r"timestamp(\(\d+\))? with time zone",
}
_ROWS_PER_BATCH = 20_000
# A statement may have 150 stages, and a branch that recomputes its tables takes several.
_MOST_BRANCHES = 16


class TrinoEngine(Engine):
    dialect = "trino"
    has_transactions = False
    # Each expression becomes a Java method, whose size is limited.
    max_items = 2_000
    batch_width = 128

    def __init__(self, connection: Connection, access: Access) -> None:
        super().__init__()
        self._connection = connection
        self.location = trino_session.location(connection)
        self._scratch_schema = access.scratch_schema
        self._catalog, self._schema = trino_session.current_schema(connection)

    def rows(self, query: Sql | str) -> list[tuple[Any, ...]]:
        """Each branch of a UNION ALL adds stages, so a long one is sent in parts."""
        if not isinstance(query, exp.Union) or query.args.get("distinct"):
            return super().rows(query)
        if sum(1 for _ in query.find_all(exp.Union)) < _MOST_BRANCHES:
            with suppress(trino_session.TooLargeError):
                return super().rows(query)
        return self.rows(query.left) + self.rows(query.right)

    def create(self, kind: Literal["TABLE", "VIEW"], name: exp.Table, query: Sql) -> None:
        name = self._in_full([part.name for part in name.parts])
        if kind == "VIEW":
            super().create(kind, name, query)
        else:
            self._create_by_renaming(name, query)

    def find_table(self, parts: Sequence[str]) -> exp.Table | None:
        if len(parts) > 3 or not all([self._catalog, self._schema][: 3 - len(parts)]):
            return None
        found = self._in_full(parts)
        return found if self._table_type(found) else None

    def table_names(self) -> list[str]:
        if not self._catalog:
            raise InputError("Name the table in full, as in --table catalog.schema.orders.")
        tests = f"table_schem NOT IN ('information_schema', '{STORE_SCHEMA}')"
        listed = self.rows(
            sql(
                "SELECT table_schem, table_name FROM system.jdbc.tables WHERE table_cat = :catalog"
                f" AND {'table_schem = :schema' if self._schema else tests} ORDER BY 1, 2",
                catalog=literal(self._catalog),
                schema=literal(self._schema),
            )
        )
        return [self.typed_name(parts[bool(self._schema) :]) for parts in listed]

    def is_view(self, found: exp.Table) -> bool:
        return self._table_type(found) == "VIEW"

    def comment(self, found: exp.Table) -> str | None:
        query = (
            "SELECT comment FROM system.metadata.table_comments"
            " WHERE catalog_name = :catalog AND schema_name = :schema AND table_name = :table"
        )
        return next((text for (text,) in self.rows(sql(query, **_as_texts(found)))), None)

    def reads(self, source: Sql, found: exp.Table) -> bool:
        # Unlike the optimiser, this lists a table even if a filter leaves no row of it.
        query = self.text(sql("SELECT * FROM :source", source=source))
        [(plan,)] = self.rows(f"EXPLAIN (TYPE IO, FORMAT JSON) {query}")
        wanted = tuple(part.name for part in found.parts)
        return wanted in trino_session.tables_read(plan) or super().reads(source, found)

    def freeze(self, source: Sql) -> tuple[Sql, Sql | None]:
        rows, _ = super().freeze(source)
        if rows is source and isinstance(source, exp.Table) and (pinned := self._pinned(source)):
            return pinned, None
        return rows, None

    def snapshot(self, frozen: Sql) -> str | None:
        version = frozen.args.get("version")
        return version.expression.name if version else None

    def columns(self, source: Sql) -> tuple[Column, ...]:
        with self._cursor(sql("SELECT * FROM :source LIMIT 0", source=source)) as cursor:
            cursor.fetchall()
            types = [(each.name, each.type_code) for each in cursor.description]
        return tuple(Column(name, kind_named(type_, _KINDS), type_) for name, type_ in types)

    def arrow_batches(self, query: Sql) -> "pa.RecordBatchReader":
        import pyarrow as pa

        rows = aliased(query.copy())
        types = {each.name: trino_session.arrow_type(each) for each in self.columns(rows)}
        schema = pa.schema({name: each or pa.string() for name, each in types.items()})
        fields = [
            column(name) if each else named(call("FORMAT", literal("%s"), column(name)), name)
            for name, each in types.items()
        ]
        file = self.resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        with (
            self._cursor(sql("SELECT :fields FROM :rows", fields=fields, rows=rows)) as cursor,
            pa.ipc.new_stream(file, schema) as writer,
        ):
            while page := cursor.fetchmany(_ROWS_PER_BATCH):
                writer.write_batch(pa.record_batch([*map(list, zip(*page, strict=True))], schema))
        file.seek(0)
        return pa.ipc.open_stream(file)

    def inline_list(self, values: Ints) -> Sql:
        texts = call("SPLIT", literal(",".join(map(str, values.tolist()))), literal(","))
        return sql("CAST(:texts AS BIGINT[])", texts=texts)

    def inline_table(self, columns: Mapping[str, Ints]) -> Sql:
        # A statement may have a million characters, so each row is a few digits of base 36.
        digits, fields, start = [], [], 1
        for alias, values in columns.items():
            least = int(values.min(initial=0))
            width = len(np.base_repr(int(values.max(initial=0)) - least, 36))
            digits.append((values[:, None] - least) // 36 ** np.arange(width)[::-1] % 36)
            part = call("SUBSTR", column("line"), literal(start), literal(width))
            number = call("FROM_BASE", part, literal(36))
            fields.append(named(sql(":number + :least", number=number, least=least), alias))
            start += width
        text = "".join(
            np.array(list("0123456789abcdefghijklmnopqrstuvwxyz"))[np.hstack(digits)].flat
        )
        lines = f"UNNEST(REGEXP_EXTRACT_ALL('{text}', '.{{{start - 1}}}')) AS lines (line)"
        return sql("SELECT :fields FROM :lines", fields=fields, lines=exp.Var(this=lines))

    def _in_full(self, parts: Sequence[str]) -> exp.Table:
        """Trino keeps every name in lower case, even one in quotes."""
        path = [*[self._catalog, self._schema][: 3 - len(parts)], *parts]
        if not all(path):
            raise InputError(
                f"{self.location} names no {'schema' if self._catalog else 'catalog'} for "
                f"{'.'.join(parts)!r}. Write it in full, or end the URL with /catalog/schema."
            )
        return table(*(part.lower() for part in path))

    def _table_type(self, found: exp.Table) -> str | None:
        query = (
            "SELECT table_type FROM system.jdbc.tables"
            " WHERE table_cat = :catalog AND table_schem = :schema AND table_name = :table"
        )
        return next((value for (value,) in self.rows(sql(query, **_as_texts(found)))), None)

    @cached_property
    def _iceberg_catalogs(self) -> set[str]:
        query = "SELECT catalog_name FROM system.metadata.catalogs WHERE connector_name = 'iceberg'"
        return {name for (name,) in self.rows(query)}

    def _pinned(self, source: exp.Table) -> exp.Table | None:
        """An Iceberg table as it is now, whatever is written to it later."""
        if source.catalog not in self._iceberg_catalogs:
            return None
        refs = table(source.catalog, source.db, f"{source.name}$refs")
        # A view has no snapshots, and access rules may hide a table's.
        with suppress(InputError):
            query = sql("SELECT snapshot_id FROM :refs WHERE name = 'main'", refs=refs)
            for (snapshot,) in self.rows(query):
                pinned = source.copy()
                version = exp.Version(this="VERSION", kind="AS OF", expression=literal(snapshot))
                pinned.set("version", version)
                # A snapshot has the columns of its day, and some may have been renamed since.
                return pinned if self.columns(pinned) == self.columns(source) else None
        return None

    def _scratch_obstacle(self) -> tuple[str, str] | None:
        advice = "name a schema that you may write to with --scratch-schema"
        return None if self._scratch_schema else ("Trino has no temporary tables", advice)

    def _scratch_name(self, own_name: str) -> exp.Table:
        return self._in_full([*(self._scratch_schema or "").split("."), own_name])

    def _create(self, scratch: exp.Table, query: Sql) -> None:
        self.execute(exp.Create(this=scratch, kind="TABLE", expression=query))

    @contextmanager
    def _cursor(self, query: Sql) -> Iterator[Any]:
        with self.statement(query) as text, trino_session.running(self._connection, text) as cursor:
            yield cursor

    def _fetch(self, text: str) -> list[tuple[Any, ...]]:
        with trino_session.running(self._connection, text) as cursor:
            return trino_session.plain_rows(cursor)

    def _execute(self, text: str) -> None:
        self._fetch(text)

    def _explain(self, error: Exception, text: str) -> BaseException | None:
        return trino_session.explained(error, text, self.location)


def connect(target: Any, access: Access) -> TrinoEngine:
    if not isinstance(target, str):
        return TrinoEngine(target, access)
    with ExitStack() as resources:
        connection = resources.enter_context(closing(trino_session.open_url(target)))
        return TrinoEngine(connection, access).owning(resources)


def _as_texts(found: exp.Table) -> dict[str, Sql]:
    names = (literal(part.name) for part in found.parts)
    return dict(zip(("catalog", "schema", "table"), names, strict=True))
