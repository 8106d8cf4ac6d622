"""Tables, views and macros in the user's database. Only those that subdisc wrote are replaced."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from sqlglot import exp

from subdisc_sql.engines.base import Engine
from subdisc_sql.engines.dialects.registry import render
from subdisc_sql.engines.duckdb import DuckDBEngine
from subdisc_sql.errors import EngineError, InputError
from subdisc_sql.queries.build import Sql, literal, table
from subdisc_sql.sources.databases import table_parts


class FreeName(NamedTuple):
    """A name that may be written to, and the comment that will mark it as subdisc's."""

    kind: Literal["TABLE", "VIEW"]
    table: exp.Table
    mark: str


def free_name(
    engine: Engine, kind: Literal["TABLE", "VIEW"], name: str, replace: bool, source: Sql | None
) -> FreeName:
    """Check that a name is new, or that of an earlier output which `source` does not read."""
    parts = table_parts(name, engine.dialect)
    mark, existing = _mark(kind, parts), engine.find_table(parts)
    if existing is None:
        return FreeName(kind, table(*parts), mark)
    _check_replaceable(engine, kind, name, engine.comment(existing) == mark, replace)
    if source is not None and engine.reads(source, existing):
        raise InputError(
            f"{name!r} is the source or a part of it, which is never changed. Choose another name."
        )
    return FreeName(kind, existing, mark)


def write_table(engine: Engine, target: FreeName, query: Sql) -> exp.Table:
    """Create and mark a table or view, and return its full name. A failure keeps the old one."""
    with engine.transaction():
        engine.create(target.kind, target.table, query)
        written = engine.find_table([part.name for part in target.table.parts])
        if written is None:
            raise EngineError(f"{engine.location} does not list the new {target.table.name!r}.")
        engine.set_comment(target.kind, written, target.mark)
    return written


def write_macro(engine: DuckDBEngine, name: str, parameter: str, query: Sql, replace: bool) -> None:
    parts = table_parts(name, engine.dialect)
    mark, macro = _mark("MACRO", parts), render(table(*parts))
    if comments := engine.macro_comments(parts):
        _check_replaceable(engine, "MACRO", name, set(comments) == {mark}, replace)
    create = "CREATE OR REPLACE" if comments else "CREATE"
    with engine.transaction():
        engine.execute(f"{create} MACRO {macro}({parameter}) AS TABLE {render(query)}")
        engine.execute(f"COMMENT ON MACRO TABLE {macro} IS {render(literal(mark))}")


def _mark(kind: str, parts: Sequence[str]) -> str:
    """It holds the name, so that a copy or a renamed table is the user's own."""
    return f"Written by subdisc as the {kind.lower()} {parts[-1].lower()}"


def _check_replaceable(engine: Engine, kind: str, name: str, is_own: bool, replace: bool) -> None:
    exists = f"{name!r} exists in {engine.location}"
    if not is_own:
        raise InputError(
            f"{exists}, and is not marked as a {kind.lower()} that subdisc wrote, so --replace "
            "leaves it alone. Choose another name, or drop it yourself."
        )
    if not replace:
        raise InputError(f"{exists}. Add --replace to overwrite it.")
