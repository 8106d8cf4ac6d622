"""Spark SQL 4, in the caller's session, on a master or through Spark Connect."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from functools import cached_property, reduce
from typing import TYPE_CHECKING, Any, Literal
from urllib.parse import unquote

from pyspark import StorageLevel
from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.catalog import Table as CatalogTable
from sqlglot import exp

from subdisc_sql.arrays import Ints
from subdisc_sql.columns import Column, Kind
from subdisc_sql.engines import spark_session
from subdisc_sql.engines.base import (
    SPARK_SESSION,
    STORE_SCHEMA,
    Access,
    Engine,
    kind_named,
    unique_name,
)
from subdisc_sql.engines.dialects.registry import render
from subdisc_sql.engines.spark_session import (
    explained,
    is_lost,
    setting,
    unless_refused,
    worker_for,
)
from subdisc_sql.errors import EngineError, SubdiscError
from subdisc_sql.model.messages import Message, announce
from subdisc_sql.queries.build import Sql, call, literal, named, sql, table

if TYPE_CHECKING:
    import pyarrow as pa


_NUMBERS_ROWS = "numbers_rows"
_PARTITION_BITS = 33


def _numbered_subqueries(query: Sql) -> list[exp.Select]:
    """The subqueries that use `row_ordinal`, innermost first. They must be saved before use.

    A partition that is computed again may hold its rows in another order. Had a later stage
    read part of the first attempt, some rows would be counted twice.
    """
    numbers = [node for node in query.bfs() if node.meta.get(_NUMBERS_ROWS)]
    selects = {id(node.parent_select): node.parent_select for node in reversed(numbers)}
    return [select for select in selects.values() if select is not None and select is not query]


_KINDS = {
    Kind.TEXT: r"(string|char|varchar)\b.*",
    Kind.BOOLEAN: r"boolean",
    Kind.INTEGER: r"(tiny|small|big)?int",
    Kind.FLOAT: r"float|double",
    Kind.DECIMAL: r"decimal.*",
    Kind.DATE: r"date",
    Kind.TIMESTAMP: r"timestamp_ntz",
    Kind.TIMESTAMPTZ: r"timestamp",
}


class SparkEngine(Engine):
    """Scratch tables are checkpoints on the executors, or else tables in a schema.

    Neither has a lineage, so what they hold is never computed a second time.
    """

    dialect = "spark"
    has_transactions = False
    max_items = 2_000
    # Above 100 fields, Spark generates no code for a whole stage.
    batch_width = 90

    def __init__(
        self,
        session: SparkSession,
        access: Access,
        *,
        frame: DataFrame | None = None,
        location: str = SPARK_SESSION,
    ) -> None:
        super().__init__()
        self.session = session
        self.location = location
        self._scratch_schema = access.scratch_schema
        self._checkpoints: dict[str, list[DataFrame]] = {}
        self._jobs = worker_for(session)
        self.resources.callback(self._jobs.close)
        self._lost: EngineError | None = None
        self._frame = frame
        with self.statement("-- Configure the session"):
            self.resources.enter_context(spark_session.configured(session, self))
            self._is_case_sensitive = setting(session, "spark.sql.caseSensitive") == "true"

    @contextmanager
    def statement(self, statement: Sql | str) -> Iterator[str]:
        if self._lost:
            raise self._lost
        with super().statement(statement) as text:
            yield text

    def materialise(self, query: Sql) -> exp.Table:
        with self._numbers_fixed(query) as fixed:
            return super().materialise(fixed)

    def _insert(self, scratch: exp.Table, query: Sql) -> None:
        with self._numbers_fixed(query) as fixed:
            if self._uses_checkpoints:
                self._create(scratch, fixed)
            else:
                super()._insert(scratch, fixed)

    def create(self, kind: Literal["TABLE", "VIEW"], name: exp.Table, query: Sql) -> None:
        if kind == "VIEW":
            super().create(kind, name, query)
        else:
            self._create_by_renaming(name, query)

    def _any_ordinal(self, strata: list[Sql]) -> Sql:
        """Each partition numbers its own rows, in a range of its own."""
        ordinal = call("MONOTONICALLY_INCREASING_ID")
        if strata:
            window = "OVER (PARTITION BY spark_partition_id(), :strata ORDER BY 0)"
            ordinal = sql(
                f"(CAST(min(spark_partition_id()) {window} AS BIGINT) << :bits)"
                f" + row_number() {window} - 1",
                strata=strata,
                bits=_PARTITION_BITS,
            )
        ordinal.meta[_NUMBERS_ROWS] = True
        return ordinal

    def find_table(self, parts: Sequence[str]) -> exp.Table | None:
        # Resolving the name also finds files, such as parquet.`/data/orders`.
        with self.statement(sql("SELECT * FROM :table LIMIT 0", table=table(*parts))) as text:
            try:
                self._types(text)
            except AnalysisException as error:
                if not re.search("NOT_FOUND|DIRECT_QUERY", error.getCondition() or ""):
                    raise
                return None
        listed = self._listed(table(*parts))
        if listed is None:
            return table(*parts)
        # One table must have one name, however it was typed.
        path = [*filter(None, [listed.catalog, *(listed.namespace or [])]), listed.name]
        return table(*(path if self._is_case_sensitive else map(str.lower, path)))

    def table_names(self) -> list[str]:
        listed = self.rows("SHOW TABLES")
        return [self.typed_name([name]) for schema, name, _ in listed if schema != STORE_SCHEMA]

    def given_rows(self) -> Sql | None:
        if self._frame is None:
            return None
        view = unique_name()
        with self.statement(f"-- The DataFrame becomes the view {view}"):
            self._frame.createTempView(view)
        self.resources.callback(self._drop_view, view)
        return table(view)

    def is_view(self, found: exp.Table) -> bool:
        listed = self._listed(found)
        return listed is not None and listed.tableType in ("VIEW", "TEMPORARY")

    def comment(self, found: exp.Table) -> str | None:
        listed = self._listed(found)
        return listed.description if listed else None

    def reads(self, source: Sql, found: exp.Table) -> bool:
        query = self.text(sql("SELECT * FROM :source", source=source))
        [(plan,)] = self.rows(f"EXPLAIN EXTENDED {query}")
        full_name = r"`?\.`?".join(re.escape(part.name) for part in found.parts)
        return bool(re.search(rf"(?i)\b{full_name}(?!\w)", plan)) or super().reads(source, found)

    def columns(self, source: Sql) -> tuple[Column, ...]:
        with self.statement(sql("SELECT * FROM :source LIMIT 0", source=source)) as text:
            types = self._types(text)
        return tuple(
            Column(name, kind_named(type_name, _KINDS), type_name) for name, type_name in types
        )

    def collated(self, source: Sql, columns: Sequence[Column]) -> set[str]:
        return {each.name for each in columns if " collate " in each.type_name}

    def arrow_batches(self, query: Sql) -> "pa.RecordBatchReader":
        with self.statement(query) as text:
            return self._arrow(text).to_reader()

    def inline_table(self, columns: Mapping[str, Ints]) -> Sql:
        rows = zip(*(values.tolist() for values in columns.values()), strict=True)
        text = literal(",".join(" ".join(map(str, row)) for row in rows))
        part = "CAST(split_part(line, ' ', :position) AS INT)"
        return sql(
            "SELECT :fields FROM (SELECT :lines AS line) AS lines",
            fields=[named(sql(part, position=at), alias) for at, alias in enumerate(columns, 1)],
            lines=call("EXPLODE", call("SPLIT", text, literal(","))),
        )

    @contextmanager
    def _numbers_fixed(self, query: Sql) -> Iterator[Sql]:
        """The query, reading its numbered subqueries from scratch tables."""
        query, fixed = query.copy(), []
        try:
            for select in _numbered_subqueries(query):
                fixed.append(super().materialise(select.copy()))
                select.replace(sql("SELECT * FROM :rows", rows=fixed[-1].copy()))
            yield query
        finally:
            for scratch in fixed:
                with suppress(SubdiscError):
                    self.drop(scratch)

    def _files_behind(self, source: exp.Table) -> Iterator[str | None]:
        alone = {key: part.copy() for key in exp.TABLE_PARTS if (part := source.args.get(key))}
        text = f"SELECT * FROM {render(exp.Table(**alone), self.dialect)}"
        # A name may be that of a CTE, or of a table that is about to be made.
        with self.statement(f"-- List the files of {text}"), suppress(AnalysisException):
            files = self._jobs.run(lambda: self.session.sql(text).inputFiles())
            return map(unquote, files)
        return iter(())

    def _rename(self, old: exp.Table, new: exp.Table) -> None:
        super()._rename(old, table(*filter(None, [new.db, new.name])))

    def _listed(self, found: exp.Table) -> CatalogTable | None:
        """The catalog's entry, unless the name stands for files."""
        full_name = render(found, self.dialect)
        with self.statement(f"-- Look up {full_name}"), suppress(AnalysisException):
            return self.session.catalog.getTable(full_name)
        return None

    @cached_property
    def _uses_checkpoints(self) -> bool:
        if self._scratch_schema:
            return False
        with self.statement("-- Try a checkpoint"), unless_refused():
            self._checkpoint("SELECT 1")
            return True
        announce(
            Message(
                "This Spark session caches nothing, so working tables go into the current schema "
                "until the run ends.",
                "Name another with --scratch-schema.",
            )
        )
        return False

    def _checkpoint(self, text: str) -> DataFrame:
        # A second copy lets the run outlive an executor.
        level = StorageLevel.MEMORY_AND_DISK_2
        return self._jobs.run(lambda: self.session.sql(text).localCheckpoint(True, level))

    def _scratch_name(self, own_name: str) -> exp.Table:
        return table(*filter(None, (self._scratch_schema or "").split(".")), own_name)

    def _create(self, scratch: exp.Table, query: Sql) -> None:
        if not self._uses_checkpoints:
            # In the catalog's own format: Databricks allows no managed Parquet table.
            self.execute(exp.Create(this=scratch, kind="TABLE", expression=query))
            return
        with self.statement(query) as text:
            piece = self._checkpoint(text)
            pieces = self._checkpoints.setdefault(scratch.name, [])
            pieces.append(piece)
            whole = reduce(lambda left, right: left.union(right), pieces)
            whole.createOrReplaceTempView(scratch.name)

    def _drop(self, scratch: exp.Table) -> None:
        if not self._uses_checkpoints:
            super()._drop(scratch)
        else:
            # Spark frees a checkpoint once nothing refers to it.
            self._checkpoints.pop(scratch.name, None)
            self._drop_view(scratch.name)

    def _drop_view(self, view: str) -> None:
        with suppress(SubdiscError):
            self.execute(f"DROP VIEW IF EXISTS {view}")

    def _types(self, text: str) -> list[tuple[str, str]]:
        return self._jobs.run(lambda: self.session.sql(text).dtypes)

    def _arrow(self, text: str) -> "pa.Table":
        return self._jobs.run(lambda: self.session.sql(text).toArrow())

    def _fetch(self, text: str) -> list[tuple[Any, ...]]:
        # Unlike collect, Arrow does not move times into this machine's zone.
        columns = [values.to_pylist() for values in self._arrow(text).columns]
        return [tuple(map(_in_utc, row)) for row in zip(*columns, strict=True)]

    def _execute(self, text: str) -> None:
        self._jobs.run(lambda: self.session.sql(text))

    def _explain(self, error: Exception, text: str) -> BaseException | None:
        if is_lost(error):
            # Each further statement would wait for the server all over again.
            self._lost = EngineError(f"Cannot reach {self.location}, or lost the connection.", text)
            return self._lost
        return explained(error, text)


def connect(target: Any, access: Access) -> SparkEngine:
    if isinstance(target, DataFrame):
        return SparkEngine(target.sparkSession, access, frame=target)
    if not isinstance(target, str):
        return SparkEngine(target, access)
    with ExitStack() as resources:
        session = resources.enter_context(spark_session.open_address(target, access))
        engine = SparkEngine(session, access, location=spark_session.location(target))
        return engine.owning(resources)


def _in_utc(value: Any) -> Any:
    return value.astimezone(UTC) if isinstance(value, datetime) and value.tzinfo else value
