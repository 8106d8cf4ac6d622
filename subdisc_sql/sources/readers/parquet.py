"""Parquet files and folders, which are read where they lie."""

import base64
import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from sqlglot import exp

from subdisc_sql.columns import Column
from subdisc_sql.engines.duckdb import DuckDBEngine
from subdisc_sql.errors import EngineError, InputError
from subdisc_sql.model.messages import Message
from subdisc_sql.queries.build import Sql, aliased, column, literal, sql
from subdisc_sql.sources.readers.files import File
from subdisc_sql.sources.readers.request import Request
from subdisc_sql.sources.relation import Relation, renaming_notes
from subdisc_sql.sources.stored_values import with_periods_read
from subdisc_sql.text import listed

_MISSING_PARTITION = {"NULL", "__HIVE_DEFAULT_PARTITION__"}
_PARTITION_TYPES = {"BIGINT": r"0|-?[1-9][0-9]{0,17}", "DATE": r"[0-9]{4}-[01][0-9]-[0-3][0-9]"}
_SCHEMAS = """SELECT min(file_name), min(untyped) FROM (
        SELECT file_name, list(CASE WHEN logical_type = 'NullType()' THEN name END) AS untyped,
            list_sort(list(concat_ws(' ', name, type, converted_type, logical_type))) AS fields
        FROM parquet_schema([:files]) GROUP BY file_name
    ) AS files GROUP BY fields ORDER BY 1"""
# Writers give this type to a column that is empty in one file. It joins any other.
_UNTYPED = "null"
_ARROW_DURATION = 18
# By Arrow's number for the unit: seconds, milliseconds, microseconds, nanoseconds.
_MICROSECONDS = (":x * 1000000", ":x * 1000", ":x", ":x // 1000")


def read(request: Request) -> Relation:
    files, title, engine = request[:3]
    schemas, partitions = _layout(request)
    if len(files) == 1 and not partitions:
        source, [columns] = scan(files[0].pattern), schemas.values()
        is_shadowed = any(each.name.lower() == "file_row_number" for each in columns)
        row_id = None if is_shadowed else sql("file_row_number")
    else:
        source, row_id = _scan_all(files, partitions, is_uniform=len(schemas) == 1), None
        columns = engine.columns(source)
        own = {each.name for schema in schemas.values() for each in schema}
        if outer := _outer_keys(title) - own:
            columns = tuple(each for each in columns if each.name not in outer)
            fields = [column(each.name) for each in columns]
            source = aliased(sql("SELECT :fields FROM :source", fields=fields, source=source))
    notes = _compare(schemas)
    if _may_be_renamed(columns):
        query = sql("SELECT name FROM parquet_schema([:all])", all=[x.pattern for x in files])
        notes += renaming_notes([name for (name,) in engine.rows(query)], columns)
    columns = _with_orders(columns, files[0].path)
    relation = Relation(engine, source, columns, title, row_id, notes=notes, may_hide_nan=True)
    # Parquet has neither durations nor periods: Arrow writes integers, and a schema of its own.
    integers = {each.name for each in columns if each.type_name == "BIGINT"}
    integers -= {name for name, kind in request.kinds.items() if kind.is_number}
    arrow_schemas = {_arrow_schema(file.path) for file in files if integers and request.tidies}
    relation = _with_durations(relation, _units(arrow_schemas, _duration_units, integers))
    return with_periods_read(relation, _units(arrow_schemas, _period_units, integers))


def footers(request: Request) -> tuple[tuple[str, ...], int]:
    """The names of the columns and the number of rows, without reading any."""
    schemas, partitions = _layout(request)
    names = [each.name for schema in schemas.values() for each in schema]
    names += (key for key in partitions if key not in _outer_keys(request.title))
    query = "SELECT sum(num_rows) FROM parquet_file_metadata([:files])"
    [(rows,)] = request.engine.rows(sql(query, files=[each.pattern for each in request.files]))
    return tuple(dict.fromkeys(names)), int(rows)


def _layout(request: Request) -> tuple[dict[str, tuple[Column, ...]], dict[str, str]]:
    """The distinct schemas, and the types of the keys in the folders' names."""
    files, title, engine = request[:3]
    try:
        schemas = _schemas(files, engine)
    except (InputError, EngineError) as error:
        reason = str(error).partition("Error: ")[2] or error
        raise InputError(f"{title} cannot be read as Parquet: {reason}") from error
    is_named_alone = len(files) == 1 and files[0].title == title
    return schemas, {} if is_named_alone else _partition_types(files, title)


def scan(pattern: Sql, options: str = "hive_partitioning=false", **parts: Sql) -> Sql:
    """The rows of Parquet files, with NaN in view.

    A writer may leave NaN out of a column's range, and DuckDB would settle tests by that range.
    """
    listed_options = ", ".join(filter(None, [options, "can_have_nan=true"]))
    return sql(f"read_parquet(:path, {listed_options})", path=pattern, **parts)


def _may_be_renamed(columns: tuple[Column, ...]) -> bool:
    """Whether a name is what DuckDB makes of a repeated one: age_1 beside Age."""
    names = {each.name.lower() for each in columns}
    stems = (re.fullmatch(r"(.*)_\d+", name, re.DOTALL) for name in names)
    return any(stem[1] in names for stem in stems if stem)


def _units(
    schemas: set[bytes], read_units: Callable[[bytes], Mapping[str, Any]], names: set[str]
) -> dict[str, Any]:
    """The unit of each of the named columns that has one, on which all files must agree."""
    units: dict[str, Any] = {}
    for schema in filter(None, schemas):
        for name, unit in read_units(schema).items():
            if name in names and units.setdefault(name, unit) != unit:
                raise InputError(f"The files give the values of {name!r} in different units.")
    return dict(sorted(units.items()))


def _with_durations(relation: Relation, units: Mapping[str, int]) -> Relation:
    durations = {
        name: sql(f"to_microseconds({_MICROSECONDS[unit]})", x=column(name))
        for name, unit in units.items()
    }
    if not durations:
        return relation
    read_options = {**relation.read_options, "tidy": True}
    note = Message(
        f"Read the integers in {listed(durations)} as the durations that Arrow wrote. "
        "A rule's SQL expects an INTERVAL there."
    )
    typed = relation.with_types_of(durations)
    return replace(typed, read_options=read_options, notes=(*relation.notes, note))


def _with_orders(columns: tuple[Column, ...], path: Path) -> tuple[Column, ...]:
    """Give ordered categoricals and enums their order, which is that of the file's dictionary."""
    texts = {each.name for each in columns if each.type_name == "VARCHAR"}
    schema = _arrow_schema(path) if texts else b""
    names = [x.name for x in _arrow_fields(schema) if x.is_ordered and x.name in texts]
    if not names:
        return columns
    import pyarrow.parquet as pq

    from subdisc_sql.sources.readers.frames import dictionary_order

    with pq.ParquetFile(path) as file:
        if not file.metadata.num_rows:
            return columns
        # Without a stored dictionary, Arrow makes one in the order in which the values turn up.
        chunks = map(file.metadata.row_group(0).column, range(file.metadata.num_columns))
        stored = [x.path_in_schema for x in chunks if x.has_dictionary_page]
        first = next(file.iter_batches(1, columns=[each for each in names if each in stored]))
    orders = dict(zip(first.schema.names, map(dictionary_order, first.columns), strict=True))
    return tuple(replace(each, order=orders.get(each.name, ())) for each in columns)


def _arrow_schema(path: Path) -> bytes:
    """The Arrow schema that a Parquet file's footer may hold."""
    with path.open("rb") as file:
        file.seek(-8, os.SEEK_END)
        file.seek(-8 - int.from_bytes(file.read(4), "little"), os.SEEK_END)
        found = re.search(rb"(?s)ARROW:schema.{2,6}?(/////[A-Za-z0-9+/]+=*)", file.read())
    return base64.b64decode(found[1][: len(found[1]) // 4 * 4]) if found else b""


def _period_units(schema: bytes) -> dict[str, str]:
    if b"pandas.period" not in schema:
        return {}
    import pyarrow as pa

    from subdisc_sql.sources.readers.frames import period_frequencies

    return period_frequencies(pa.ipc.read_schema(pa.py_buffer(schema)))


def _duration_units(schema: bytes) -> dict[str, int]:
    return {x.name: x.duration_unit for x in _arrow_fields(schema) if x.duration_unit is not None}


class _ArrowField(NamedTuple):
    name: str
    duration_unit: int | None
    is_ordered: bool


def _arrow_fields(data: bytes) -> Iterator[_ArrowField]:
    """What an Arrow schema says of each column that Parquet's own does not.

    The schema is a FlatBuffer. PyArrow could read it, but takes longer to import than a run.
    """

    def number(at: int, size: int = 4) -> int:
        return int.from_bytes(data[at : at + size], "little", signed=True)

    def place(table: int, field: int) -> int | None:
        fields, entry = table - number(table), 4 + 2 * field
        offset = number(fields + entry, 2) if entry < number(fields, 2) else 0
        return table + offset if offset else None

    def child(table: int, field: int) -> int:
        at = place(table, field) or len(data)
        return at + number(at)

    fields = child(child(8 + number(8), 2), 1)
    for at in range(fields + 4, min(fields + 4 + 4 * number(fields), len(data)), 4):
        field = at + number(at)
        name, duration_unit = child(field, 0), None
        if number(place(field, 2) or len(data), 1) == _ARROW_DURATION:
            unit = place(child(field, 3), 0)
            duration_unit = number(unit, 2) % 4 if unit else 1
        ordered = place(field, 4) and place(child(field, 4), 2)
        text = data[name + 4 : name + 4 + number(name)].decode(errors="replace")
        yield _ArrowField(text, duration_unit, bool(ordered and number(ordered, 1)))


def _scan_all(files: list[File], partitions: Mapping[str, str], *, is_uniform: bool) -> Sql:
    types = [
        exp.PropertyEQ(this=literal(key), expression=literal(type_name))
        for key, type_name in partitions.items()
    ]
    hive = "hive_partitioning=true, hive_types=:types" if types else "hive_partitioning=false"
    return scan(
        exp.Array(expressions=[file.pattern for file in files]),
        f"union_by_name=:by_name, {hive}",
        by_name=literal(not is_uniform),
        types=exp.Struct(expressions=types),
    )


def _schemas(files: list[File], engine: DuckDBEngine) -> dict[str, tuple[Column, ...]]:
    """The columns of one file for each distinct schema."""
    if len(files) == 1:
        return {files[0].title: engine.columns(scan(files[0].pattern))}
    titles = {file.path.absolute(): file.title for file in files}
    schemas = {}
    for path, untyped in engine.rows(sql(_SCHEMAS, files=[file.pattern for file in files])):
        file = File(Path(path), titles[Path(path)])
        schemas[file.title] = tuple(
            replace(each, type_name=_UNTYPED) if each.name in untyped else each
            for each in engine.columns(scan(file.pattern))
        )
    return schemas


def _compare(schemas: Mapping[str, tuple[Column, ...]]) -> tuple[Message, ...]:
    """Refuse files that disagree on a column's kind, and note the columns that some lack."""
    holders: dict[str, list[tuple[str, Column]]] = {}
    for title, columns in schemas.items():
        for each in columns:
            holders.setdefault(each.name.lower(), []).append((title, each))
    for found in holders.values():
        typed = [(title, each) for title, each in found if each.type_name != _UNTYPED]
        for title, each in typed[1:]:
            first_title, first = typed[0]
            if each.kind is not first.kind and not (each.kind.is_number and first.kind.is_number):
                raise InputError(
                    f"Column {first.name!r} is {first.type_name} in {first_title} but "
                    f"{each.type_name} in {title}. Give it one type in every file."
                )
    partial = [found[0][1].name for found in holders.values() if len(found) < len(schemas)]
    note = Message(f"Some files lack {listed(partial)}, read as missing there.")
    return (note,) if partial else ()


def _partition_types(files: list[File], title: str) -> dict[str, str]:
    """The type of each key in folder names such as year=2024. Labels stay as typed."""
    outer = _outer_keys(title)
    partitions = [_partition(file.path.absolute().parent) for file in files]
    for file, partition in zip(files, partitions, strict=True):
        if partition.keys() != partitions[0].keys():
            raise InputError(f"{files[0].title} and {file.title} are partitioned differently.")
    if partitions[0].keys() <= outer:
        return {}
    return {key: _type_of({each[key] for each in partitions}) for key in partitions[0]}


def _outer_keys(title: str) -> set[str]:
    """The keys of folders above the source, which are no part of its table."""
    fixed, *wildcards = re.split(r"[*?[]", title)
    root = Path(fixed).expanduser().absolute()
    return set(_partition(root if wildcards and fixed.endswith("/") else root.parent))


def _partition(folder: Path) -> dict[str, str]:
    pairs = (part.split("=") for part in folder.parts if part.count("=") == 1)
    return {unquote(key): unquote(value) for key, value in pairs if key}


def _type_of(values: set[str]) -> str:
    present = values - _MISSING_PARTITION
    for type_name, pattern in _PARTITION_TYPES.items():
        if present and all(re.fullmatch(pattern, value) for value in present):
            return type_name
    return "VARCHAR"
