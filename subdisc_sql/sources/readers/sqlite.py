"""A table of a SQLite file, or a query on it. Its cells are typed like those of a text file."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from itertools import groupby
from operator import itemgetter
from pathlib import Path

from subdisc_sql.columns import Kind
from subdisc_sql.engines.base import ForeignKey
from subdisc_sql.engines.dialects.registry import parse_query
from subdisc_sql.errors import InputError
from subdisc_sql.queries.build import name
from subdisc_sql.sources.readers.cells import TextTable, cell_text, written_cells
from subdisc_sql.sources.readers.plain_text import decompressed
from subdisc_sql.sources.readers.request import Request, check_width, chosen_table

# Without SQLite's own tables. Those in which a virtual table keeps its index have its name first.
_TABLES = """SELECT name FROM sqlite_master AS listed
WHERE type IN ('table', 'view') AND name NOT LIKE 'sqlite!_%' ESCAPE '!' AND NOT EXISTS (
    SELECT 1 FROM sqlite_master AS owner
    WHERE owner.sql LIKE 'CREATE VIRTUAL TABLE%' AND instr(listed.name, owner.name || '_') = 1
        AND listed.sql LIKE 'CREATE TABLE ''%'
) ORDER BY name"""
# A key that names no columns refers to the primary key.
_KEY_PARTS = """SELECT id, "from", "table", COALESCE("to", (
    SELECT name FROM pragma_table_info(parts."table") WHERE pk = parts.seq + 1
), '') FROM pragma_foreign_key_list(?) AS parts ORDER BY id, seq"""
_SIGNATURE = b"SQLite format 3"


def read(request: Request) -> TextTable:
    path = decompressed(request.files[0], request.engine).path
    encoding = request.options.get("encoding") or "utf-8"
    try:
        with closing(sqlite3.connect(_address(path), uri=True)) as connection:
            query, read_options = _query(connection, request)
            connection.text_factory = lambda raw: raw.decode(encoding)
            return _table(connection.execute(query), read_options, request)
    except sqlite3.Error as error:
        raise InputError(f"Cannot read the SQLite file {request.title}: {error}.") from error
    except (UnicodeError, LookupError) as error:
        raise InputError(
            f"{request.title} holds text that is not {encoding}. Name its encoding with --encoding."
        ) from error


def tables_in(path: Path) -> dict[str, str]:
    """A SQLite file's tables, under their names in lower case. Any other file has none."""
    with path.open("rb") as file:
        if file.read(len(_SIGNATURE)) != _SIGNATURE:
            return {}
    with closing(sqlite3.connect(_address(path), uri=True)) as connection:
        return {each.casefold(): each for (each,) in connection.execute(_TABLES)}


def declared_keys(path: Path, table: str) -> list[ForeignKey]:
    with closing(sqlite3.connect(_address(path), uri=True)) as connection:
        parts = connection.execute(_KEY_PARTS, [table]).fetchall()
    keys = ([*zip(*own, strict=True)] for _, own in groupby(parts, itemgetter(0)))
    return [ForeignKey(own, tables[0], referred) for _, own, tables, referred in keys]


def _address(path: Path) -> str:
    """Even a reader leaves files beside a database, unless it may take it for immutable.

    It may if there is no journal to read, because a change during the reading is an error anyway.
    """
    path = path.resolve()
    has_journal = any(Path(f"{path}-{kind}").exists() for kind in ("wal", "journal"))
    return f"{path.as_uri()}?mode=ro" + ("" if has_journal else "&immutable=1")


def _query(connection: sqlite3.Connection, request: Request) -> tuple[str, dict[str, str]]:
    if query := request.options.get("query"):
        if request.options.get("table"):
            raise InputError("Give --table or --query, not both.")
        parse_query(query, "sqlite", "--query")
        return query, {"query": query}
    table = chosen_table([each for (each,) in connection.execute(_TABLES)], request)
    return f"SELECT * FROM {name(table).sql('sqlite')}", {"table": table}


def _table(cursor: sqlite3.Cursor, read_options: dict[str, str], request: Request) -> TextTable:
    """A column's declared type binds nothing in SQLite, so only that of each value counts."""
    names = [each[0] for each in cursor.description]
    check_width(len(names), request.title)
    mark = request.options.get("decimal") or "."
    layouts: set[tuple[type, ...]] = set()

    def rows() -> Iterator[list[str]]:
        for row in cursor:
            layouts.add(tuple(map(type, row)))
            yield [_text(value, mark) for value in row]

    cells = written_cells(rows(), len(names), request.engine)
    types = {at: {each[at] for each in layouts} - {type(None)} for at in range(len(names))}
    return TextTable(
        cells,
        names,
        request.title,
        declared={at: Kind.TEXT for at in types if bytes in types[at]},
        strings={at for at in types if types[at] == {str}},
        numbers={at for at in types if mark == "." and float in types[at]},
        read_options=read_options,
    )


def _text(value: object, mark: str) -> str:
    if isinstance(value, bytes):
        return f"x'{value.hex()}'"
    return "" if value is None else cell_text(value, mark)
