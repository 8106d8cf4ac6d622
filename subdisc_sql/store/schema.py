"""The tables and views that `sql/schema.sql` defines, and creating them on any engine."""

import pkgutil
import re
from collections.abc import Iterator, Sequence
from functools import cache

import sqlglot

from subdisc_sql.engines.base import STORE_SCHEMA, Engine
from subdisc_sql.engines.dialects.registry import render

FORMAT_VERSION = 3

# The script is handled as text, since parsing it takes longer than DuckDB takes to run it.
_STATEMENT = re.compile(r"^(?:-- ([^\n]*)\n)?(CREATE .*?);$", re.MULTILINE | re.DOTALL)
_NAME = re.compile(rf"\b{STORE_SCHEMA}\.(\w+)")
_COLUMN_REMARK = re.compile(r"^ +(\w+) .* -- (.*)", re.MULTILINE)
_COLUMN = re.compile(r"^ +(\w+) ([A-Z ]*[A-Z])", re.MULTILINE)


@cache
def table_columns() -> dict[str, dict[str, str]]:
    """Each table's columns in order, with their types and constraints."""
    texts = (text for _, text in _STATEMENT.findall(_script()) if text.startswith("CREATE TABLE"))
    return {_NAME.findall(text)[0]: dict(_COLUMN.findall(text)) for text in texts}


def create_schema(engine: Engine) -> None:
    """Create the tables that are missing, and replace the views and the comments."""
    run_script(engine, list(_statements(engine)))


def run_script(engine: Engine, statements: Sequence[str]) -> None:
    """Run statements that are written in DuckDB's dialect."""
    script = ";\n".join(statements)
    if engine.dialect == "duckdb":
        engine.execute(script)
        return
    for statement in filter(None, sqlglot.parse(script, read="duckdb")):
        engine.execute(statement)


def _statements(engine: Engine) -> Iterator[str]:
    """The script with its names in full, and its remarks turned into the database's comments."""
    for remark, text in _STATEMENT.findall(_script()):
        statement = re.sub(" -- .*", "", text)
        if not (subject := _NAME.search(statement)):
            yield statement
            continue
        head, body = statement[: subject.start()], statement[subject.end() :]
        full_name = render(engine.qualified(STORE_SCHEMA, subject[1]))
        # Unqualified, the names in a view still hold when the file is renamed.
        yield head + full_name + (_NAME.sub(r"\1", body) if engine.views_see_own_schema else body)
        if remark:
            yield _comment("VIEW" if "VIEW" in head else "TABLE", full_name, remark)
        for field, meaning in _COLUMN_REMARK.findall(text):
            yield _comment("COLUMN", f"{full_name}.{field}", meaning)


@cache
def _script() -> str:
    data = pkgutil.get_data("subdisc_sql.sql", "schema.sql") or b""
    return "\n".join(data.decode().splitlines())


def _comment(kind: str, subject: str, remark: str) -> str:
    escaped = remark.replace("'", "''")
    return f"COMMENT ON {kind} {subject} IS '{escaped}'"
