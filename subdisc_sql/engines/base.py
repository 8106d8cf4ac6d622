"""What every database must do for subdisc."""

import logging
import re
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, Self, TypeVar

import numpy as np
from sqlglot import exp

from subdisc_sql.arrays import Floats, Ints
from subdisc_sql.columns import Column, Kind
from subdisc_sql.engines import input_guard, lineage
from subdisc_sql.engines.dialects.registry import render
from subdisc_sql.engines.recomputed import RecomputedTables, checksums
from subdisc_sql.errors import InputError, SubdiscError
from subdisc_sql.model.messages import Message, announce
from subdisc_sql.queries.build import Sql, case, column, literal, name, sql, table

if TYPE_CHECKING:
    import pyarrow as pa

# Every statement is logged here at DEBUG level; `--show-sql` listens.
statement_log = logging.getLogger("subdisc_sql.statements")

_T = TypeVar("_T")
_Job = TypeVar("_Job")

# The schema of the rule tables.
STORE_SCHEMA = "subdisc"
# The `location` of a session that the caller started.
SPARK_SESSION = "the Spark session"


@dataclass(frozen=True)
class Access:
    """How to open a database. Each engine takes what applies to it."""

    write: bool = False
    # A source must exist, and every statement should see its tables as the first one did.
    is_source: bool = False
    threads: int | None = None
    memory_limit: str | None = None
    scratch_schema: str | None = None

    @property
    def memory_bytes(self) -> int | None:
        """The limit as DuckDB reads it: 1GB is 1000³ bytes, and 1GiB is 1024³."""
        if self.memory_limit is None:
            return None
        size = re.fullmatch(r"(\d+\.?\d*) *(?:([kmgt])(i?))?b?", str(self.memory_limit).lower())
        if size is None or not (size[2] or size[0].endswith("b")):
            raise InputError(f"--memory-limit takes a size such as 2GB, not {self.memory_limit!r}.")
        power = " kmgt".index(size[2] or " ")
        return int(float(size[1]) * (1024 if size[3] else 1000) ** power)


class ForeignKey(NamedTuple):
    """Some `columns` that are declared to refer to the `referred_columns` of another `table`."""

    columns: Sequence[str]
    table: str
    referred_columns: Sequence[str]


class Engine(ABC):
    """Runs statements and owns their scratch tables. Closing it drops them.

    Where it may only read, a scratch table is a query that each statement computes again.
    """

    dialect: ClassVar[str]
    # The most items that one bitmap index holds.
    max_items: ClassVar[int]
    # The most aggregates worth putting in one SELECT.
    batch_width: ClassVar[int]
    # Whether picking from a stored list is as quick as from one built on the spot.
    reads_lists_quickly: ClassVar[bool] = False
    # Without them, rows can be added to a table but not changed.
    has_transactions: ClassVar[bool] = True
    # Whether rows arrive faster as JSON arrays than as VALUES.
    inserts_from_json: ClassVar[bool] = False
    # Whether a view looks for a table in its own schema first.
    views_see_own_schema: ClassVar[bool] = False
    # How many branches of a UNION ALL it takes to keep the engine busy on a small table.
    parallel_branches: int = 1
    # Names the database for people. It holds no password.
    location: str = "the connection"

    def __init__(self) -> None:
        self._scratch_tables: list[exp.Table] = []
        # What must be undone on closing, such as a connection or a temporary file.
        self.resources = ExitStack()
        self._traced: set[str] = set()
        self._recomputed = RecomputedTables(self.dialect)

    @cached_property
    def has_scratch_tables(self) -> bool:
        """Without them, each statement that reads one reads the whole source."""
        if (obstacle := self._scratch_obstacle()) is None:
            return True
        cause, advice = obstacle
        consequence = "so each statement reads the whole source again"
        announce(Message(f"{cause}, {consequence}.", f"For speed, {advice}."))
        return False

    def rows(self, query: Sql | str) -> list[tuple[Any, ...]]:
        with self.statement(query) as text:
            return self._fetch(text)

    def matrix(self, query: Sql) -> Floats:
        """An all-numeric result without NULLs, as [rows, columns]."""
        width = len(query.selects) if isinstance(query, exp.Query) else -1
        return np.array(self.rows(query), dtype=np.float64).reshape(-1, width)

    def execute(self, statement: Sql | str) -> None:
        with self.statement(statement) as text:
            self._execute(text)

    @contextmanager
    def statement(self, statement: Sql | str) -> Iterator[str]:
        """The one way to the database: renders, logs, and explains a failure."""
        if isinstance(statement, Sql):
            self.declare_files(statement)
        text = statement if isinstance(statement, str) else self.text(statement)
        statement_log.debug("%s", text)
        try:
            yield text
        except Exception as error:
            if explained := self._explain(error, text):
                raise explained from error
            raise

    def text(self, statement: Sql) -> str:
        """A statement as it is sent."""
        return render(self._recomputed.defined_in(statement), self.dialect)

    def declare_files(self, query: Sql) -> None:
        """Tell the input guard which files a query reads, also through views."""
        for each in query.find_all(exp.Table) if input_guard.may_overwrite() else ():
            if (key := each.sql(self.dialect)) not in self._traced:
                for path in self._files_behind(each):
                    input_guard.will_read(path)
                self._traced.add(key)

    def reads(self, source: Sql, found: exp.Table) -> bool:
        """Whether a table or aliased query may read something that `find_table` gave."""
        for schema, named in lineage.references(source, self._definitions, self.dialect):
            if named is None:
                return True
            if named.name.lower() == found.name.lower():
                parts = [part.name for part in named.parts]
                beside = self.find_table([schema, *parts]) if schema and not named.db else None
                if (beside or self.find_table(parts)) == found:
                    return True
        return False

    def can_run(self, test: Sql, source: Sql) -> bool:
        """Whether a user's condition runs on all of a source. A failure undoes nothing."""
        with suppress(InputError):
            self.rows(sql("SELECT count(*) FROM :source WHERE :test", source=source, test=test))
            return True
        return False

    def materialise(self, query: Sql) -> exp.Table:
        """Keep a query's rows in a scratch table until the innermost `scratch_scope` ends."""
        self.declare_files(query)
        if not self.has_scratch_tables:
            self._recomputed.add(stand_in := table(unique_name()), query)
            return stand_in
        scratch = self._scratch_name(unique_name())
        self._scratch_tables.append(scratch)
        self._create(scratch.copy(), query)
        return scratch.copy()

    def materialise_shared(self, query: Sql) -> exp.Table:
        """The same for a table that the sessions of `map` will read."""
        return self.materialise(query)

    def map(self, work: Callable[["Engine", _Job], _T], jobs: Sequence[_Job]) -> list[_T]:
        """Do each job on a session that can see the shared tables, if possible several at once."""
        return [work(self, job) for job in jobs]

    def append(self, scratch: exp.Table, query: Sql) -> None:
        if self.has_scratch_tables:
            self._insert(scratch.copy(), query)
        else:
            self._recomputed.add(scratch, query)

    def drop(self, scratch: exp.Table) -> None:
        if self.has_scratch_tables:
            self._scratch_tables.remove(scratch)
            self._drop(scratch.copy())

    def freeze(self, source: Sql) -> tuple[Sql, Sql | None]:
        """A found table or aliased query as rows that stay the same, and their `row_id`."""
        if isinstance(source, exp.Table) and not self.is_view(source):
            return source, None
        return self._held_still(source), None

    def transaction(self) -> AbstractContextManager[None]:
        """What a `with` block writes is kept whole or not at all, if the engine `has_transactions`.

        Inside a transaction of the caller's it becomes part of that one.
        """
        return nullcontext()

    @contextmanager
    def scratch_scope(self) -> Iterator[None]:
        earlier = list(self._scratch_tables)
        try:
            yield
        finally:
            self._drop_all_but(earlier)

    def close(self) -> None:
        with self.resources:
            self._drop_all_but([])

    def owning(self, opened: ExitStack) -> Self:
        """Take over what was opened for the engine, such as its connection, and close it last."""
        opened.enter_context(self.resources)
        self.resources = opened.pop_all()
        return self

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def create(self, kind: Literal["TABLE", "VIEW"], name: exp.Table, query: Sql) -> None:
        """Keep a query as a table or view for good, in place of any that has the name."""
        self.execute(exp.Create(this=name.copy(), kind=kind, expression=query, replace=True))

    def set_comment(self, kind: Literal["TABLE", "VIEW"], found: exp.Table, text: str) -> None:
        self.execute(exp.Comment(this=found.copy(), kind=kind, expression=literal(text)))

    def qualified(self, schema: str, name: str) -> exp.Table:
        """The name of a table in the current database, which need not exist yet."""
        return table(schema, name)

    def typed_name(self, parts: Sequence[str]) -> str:
        """A table's name as a user would type it, quoted only where it must be."""
        return ".".join(
            part if re.fullmatch(r"[a-z_][a-z0-9_]*", part) else render(name(part), self.dialect)
            for part in parts
        )

    def given_rows(self) -> Sql | None:
        """The caller's own frame as a view, if the engine was opened on one."""
        return None

    def row_id(self, columns: Sequence[Column]) -> Sql | None:
        """The `row_id` of a stored table that has these columns, if the engine keeps one."""
        return None

    def foreign_keys(self, found: exp.Table) -> list[ForeignKey]:
        """The keys that are declared on something that `find_table` gave."""
        return []

    def collated(self, source: Sql, columns: Sequence[Column]) -> set[str]:
        """Of these text columns, the names of those that are not compared byte by byte."""
        return set()

    def snapshot(self, frozen: Sql) -> str | None:
        """The version of a table that `freeze` has pinned."""
        return None

    def lock_store(self) -> None:  # noqa: B027 (most engines have nothing to do)
        """Wait for other writers of the rule tables, and keep them out until the engine closes."""

    def row_ordinal(self, strata: list[Sql], content: Sequence[Sql] = ()) -> Sql:
        """A window expression: a number from 0, unique and nearly dense within each stratum.

        In a scratch table, a number always goes with the same `content`, even if it is recomputed.
        """
        if content and not self.has_scratch_tables:
            window = "PARTITION BY :strata " * bool(strata) + "ORDER BY :content"
            return sql(f"row_number() OVER ({window}) - 1", strata=strata, content=content)
        return self._any_ordinal(strata)

    def inline_list(self, values: Ints) -> Sql:
        """A constant list of 64-bit integers, to pick from with `list_extract`."""
        return sql("CAST([:values] AS BIGINT[])", values=[literal(x) for x in values.tolist()])

    def position_among(self, source: Column, texts: Sequence[str]) -> Sql:
        """Which of the texts a column equals, counted from 1. It is NULL for none."""
        branches = [(literal(text), literal(at)) for at, text in enumerate(texts, 1)]
        return case(branches, subject=column(source.name))

    @abstractmethod
    def find_table(self, parts: Sequence[str]) -> exp.Table | None:
        """The full name of a table or view, given its name after any catalog and schema."""

    @abstractmethod
    def table_names(self) -> list[str]:
        """The user's tables and views, as they would type them. The rule tables are left out."""

    @abstractmethod
    def is_view(self, found: exp.Table) -> bool:
        """Whether something that `find_table` gave may read other tables."""

    @abstractmethod
    def comment(self, found: exp.Table) -> str | None:
        """The comment on something that `find_table` gave."""

    @abstractmethod
    def columns(self, source: Sql) -> tuple[Column, ...]:
        """The columns of a table or aliased query."""

    @abstractmethod
    def arrow_batches(self, query: Sql) -> "pa.RecordBatchReader":
        """A query's rows, for `predict` alone. Read them before the engine closes."""

    @abstractmethod
    def inline_table(self, columns: Mapping[str, Ints]) -> Sql:
        """A SELECT that returns these integer columns. They may be 100,000 long."""

    @abstractmethod
    def _fetch(self, text: str) -> list[tuple[Any, ...]]: ...

    @abstractmethod
    def _execute(self, text: str) -> None: ...

    @abstractmethod
    def _explain(self, error: Exception, text: str) -> BaseException | None:
        """The error to raise in place of the driver's, or None if it is not the driver's."""

    @cached_property
    def _definitions(self) -> lineage.Definitions:
        grouped: dict[str, list[lineage.Definition]] = {}
        for own_name, schema, text in self._list_definitions():
            grouped.setdefault(own_name.lower(), []).append(lineage.Definition(schema, text))
        return grouped

    def _list_definitions(self) -> list[tuple[Any, ...]]:
        """The name, schema and SQL of each view or macro that the engine cannot trace itself."""
        return []

    def _files_behind(self, source: exp.Table) -> Iterator[str | None]:
        def evaluate(value: Sql) -> Any:
            return self.rows(f"SELECT {value.sql(self.dialect)}")[0][0]

        for each in lineage.references(source, self._definitions, self.dialect):
            yield from lineage.paths(each.table, evaluate)

    def _for_each_type(self, source: Sql, names: Sequence[str], probe: str) -> dict[str, Any]:
        """The value of a template in `:x` for a NULL of each column's type. It reads no rows."""
        query = (
            "SELECT :probes FROM (SELECT 1) AS one"
            " LEFT JOIN (SELECT * FROM :source LIMIT 0) AS t ON TRUE"
        )
        probes = [sql(probe, x=exp.Column(this=name(each), table=name("t"))) for each in names]
        [values] = self.rows(sql(query, probes=probes, source=source)) if names else [()]
        return dict(zip(names, values, strict=True))

    def _any_ordinal(self, strata: list[Sql]) -> Sql:
        if not strata:
            return sql("row_number() OVER () - 1")
        return sql("row_number() OVER (PARTITION BY :strata) - 1", strata=strata)

    def _held_still(self, source: Sql) -> Sql:
        """A copy of the rows. If there can be none, the source itself, unless it varies."""
        if self.has_scratch_tables:
            return self.materialise(sql("SELECT * FROM :source", source=source))
        sums = checksums(source, self.columns(source))
        if not np.allclose(self.matrix(sums), self.matrix(sums), rtol=1e-11, atol=0):
            raise InputError(
                "The source gives other rows each time it is read, and this connection cannot "
                "make a copy to count on. Take out what varies, such as random(), or give "
                "--scratch-schema."
            )
        return source

    def _create_by_renaming(self, name: exp.Table, query: Sql) -> None:
        """For an engine without OR REPLACE. An old table is kept until the new one is in place."""
        path = [part.name for part in name.parts]
        if self.find_table(path) is None:
            self.execute(exp.Create(this=name.copy(), kind="TABLE", expression=query))
            return
        draft, old = (table(*path[:-1], unique_name()) for _ in range(2))
        with ExitStack() as undo:
            undo.callback(Engine._drop, self, draft)
            self.execute(exp.Create(this=draft.copy(), kind="TABLE", expression=query))
            self._rename(name, old)
            undo.callback(self._rename, old, name)
            self._rename(draft, name)
            undo.pop_all()
        Engine._drop(self, old)

    def _rename(self, old: exp.Table, new: exp.Table) -> None:
        self.execute(f"ALTER TABLE {self.text(old)} RENAME TO {self.text(new)}")

    def _scratch_obstacle(self) -> tuple[str, str] | None:
        """Why no scratch table can be made, and what the user could do about it."""
        return None

    def _scratch_name(self, own_name: str) -> exp.Table:
        return table(own_name)

    def _create(self, scratch: exp.Table, query: Sql) -> None:
        temporary = exp.Properties(expressions=[exp.TemporaryProperty()])
        self.execute(exp.Create(this=scratch, kind="TABLE", expression=query, properties=temporary))

    def _insert(self, scratch: exp.Table, query: Sql) -> None:
        self.execute(exp.Insert(this=scratch, expression=query))

    def _drop(self, scratch: exp.Table) -> None:
        self.execute(f"DROP TABLE IF EXISTS {render(scratch, self.dialect)}")

    def _drop_all_but(self, kept: list[exp.Table]) -> None:
        for scratch in reversed([each for each in self._scratch_tables if each not in kept]):
            # A failed clean-up must not hide the error that led to it.
            with suppress(SubdiscError):
                self.drop(scratch)


_SECONDS_BETWEEN_CANCELS = 0.5


class Worker:
    """Makes a driver's calls in a thread of its own, so that Ctrl-C can `cancel` them."""

    def __init__(
        self, cancel: Callable[[], object], start: Callable[[], object] | None = None
    ) -> None:
        self._cancel = cancel
        self._thread = ThreadPoolExecutor(1, initializer=start)

    def run(self, action: Callable[[], _T]) -> _T:
        future = self._thread.submit(action)
        try:
            return future.result()
        except KeyboardInterrupt:
            # A statement that is still being planned cannot be cancelled yet.
            while not future.done():
                self._cancel()
                wait([future], _SECONDS_BETWEEN_CANCELS)
            raise

    def close(self) -> None:
        self._thread.shutdown(wait=False)


def unique_name() -> str:
    return f"subdisc_{uuid.uuid4().hex}"


def kind_named(type_name: str, patterns: Mapping[Kind, str]) -> Kind:
    matches = (kind for kind, names in patterns.items() if re.fullmatch(names, type_name, re.S))
    return next(matches, Kind.OTHER)


def enum_order(labels: Sequence[str]) -> tuple[str, ...]:
    """The order that an enum declares. That of the alphabet is only what tools make by default."""
    is_default = [*labels] in (sorted(labels), sorted(labels, key=str.casefold))
    return () if is_default else tuple(labels)


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
