"""JSON Lines, or a JSON array of objects, which may lie inside an object."""

import re
from collections.abc import Collection
from functools import partial

from subdisc_sql.columns import Kind
from subdisc_sql.errors import InputError
from subdisc_sql.model.messages import Message
from subdisc_sql.queries.build import Sql, aliased, call, column, literal, named, sql
from subdisc_sql.sources.readers.cells import TextTable, cell
from subdisc_sql.sources.readers.files import File
from subdisc_sql.sources.readers.plain_text import utf8_copy
from subdisc_sql.sources.readers.request import Request, check_width, chosen_table
from subdisc_sql.sources.readers.structures import MAX_DEPTH, pointer
from subdisc_sql.text import shown

_OBJECTS = """SELECT json AS item
    FROM read_json_objects([:files], format='auto', hive_partitioning=false,
        maximum_object_size=:size)"""
# DuckDB's own limit for a record, and the most that it can take for a whole document.
_LARGEST_RECORD, _LARGEST_DOCUMENT = 1 << 24, 1 << 30
_MEMBERS = """SELECT key, bool_or(json_type(value) = 'OBJECT'),
        bool_or(json_type(value, '$[0]') = 'OBJECT')
    FROM (SELECT unnest(json_keys(item, :path)) AS key,
        unnest(json_extract(json_extract(item, :path), '$.*')) AS value FROM :objects) AS t
    GROUP BY key ORDER BY key"""
_RECORDS = "SELECT unnest(json_extract(json_extract(item, :path), '$[*]')) AS item FROM :objects"
# An API wraps its records in a few objects at most. More are a table that is keyed by rows.
_MOST_WRAPPERS = 20
_KEYS = """SELECT key, list(DISTINCT type) FROM (
        SELECT unnest(keys) AS key, unnest(types) AS type, unnest(range(len(keys))) AS place, size
        FROM (
            SELECT DISTINCT json_keys(item) AS keys, json_type(item, '$.*') AS types,
                len(json_keys(item)) AS size
            FROM :objects
        ) AS shapes
    ) AS fields GROUP BY key ORDER BY max(place), max(size) DESC, key"""
_WITH_COMMA = """CASE WHEN json_type(item, :pointer) = 'DOUBLE'
    THEN replace(:text, '.', ',') ELSE :text END"""
_NESTED = {"OBJECT", "ARRAY"}
_NUMBERS = {"BIGINT", "UBIGINT", "DOUBLE"}


def read(request: Request) -> TextTable:
    files, title, engine, options = request[:4]
    copies = [utf8_copy(file, options.get("encoding"), engine) for file in files]
    size = max(map(_largest_object, copies))
    objects = aliased(sql(_OBJECTS, files=[copy.pattern for copy in copies], size=size))
    count, is_all_nested = _check_objects(objects, copies, request)
    notes, read_options = [], {}
    # A query may take the wrapper apart itself.
    is_wrapped = count == len(files) and not options.get("query")
    if (is_wrapped or options.get("table")) and (path := _path_to_records(objects, request)):
        objects = aliased(sql(_RECORDS, path=pointer(path), objects=objects))
        _check_objects(objects, copies, request)
        notes = [Message(f"Read the objects in {shown('.'.join(path))} as the rows.")]
        read_options = {"table": ".".join(path)} if options.get("table") else {}
    elif is_wrapped and count == 1 and is_all_nested and not request.kinds:
        raise InputError(
            f"{title} must hold one JSON object for each row, not one for the whole table. "
            'In pandas, save it with orient="records".'
        )
    keys = {key: set(types) - {"NULL"} for key, types in engine.rows(sql(_KEYS, objects=objects))}
    check_width(len(keys), title)
    types = dict(enumerate(keys.values()))
    declared = {at: Kind.BOOLEAN for at in types if types[at] == {"BOOLEAN"}}
    declared |= {at: Kind.OTHER for at in types if types[at] and types[at] <= _NESTED}
    strings = {at for at in types if types[at] == {"VARCHAR"}}
    numbers = {at for at in types if types[at] <= _NUMBERS}
    mixed = {at for at in types if types[at] >= {"VARCHAR", "DOUBLE"}}
    cells = partial(_cells, objects, list(keys))
    return TextTable(
        cells(),
        list(keys),
        title,
        declared,
        strings=strings,
        numbers=numbers,
        mixed=mixed,
        with_commas=cells,
        read_options=read_options,
        notes=notes,
    )


def _largest_object(file: File) -> int:
    """An object that has not ended within the size of a record may be the whole file."""
    with file.path.open("rb") as stream:
        start = stream.read(_LARGEST_RECORD)
    if not re.match(rb"\s*\{", start) or b"\n{" in start.lstrip():
        return _LARGEST_RECORD
    if (size := file.path.stat().st_size) > _LARGEST_DOCUMENT:
        raise InputError(f"{file.title} is one JSON object of over 1 GiB. Save it as JSON Lines.")
    return max(size + 1, _LARGEST_RECORD)


def _path_to_records(objects: Sql, request: Request) -> tuple[str, ...] | None:
    """The keys that lead to the outermost array of objects, or to the one that `--table` names."""
    wanted = request.options.get("table")
    arrays: dict[str, tuple[str, ...]] = {}
    level: list[tuple[str, ...]] = [()]
    for _ in range(MAX_DEPTH):
        inner = []
        for path in level:
            members = request.engine.rows(sql(_MEMBERS, path=pointer(path), objects=objects))
            # One row to score is no wrapper, whatever it holds.
            if not (path or wanted) and any(key in request.kinds for key, *_ in members):
                return None
            inner += [(*path, key) for key, is_object, _ in members if is_object]
            arrays |= {".".join([*path, key]): (*path, key) for key, _, holds in members if holds}
        level = inner
        if (arrays and not wanted) or not 0 < len(level) <= _MOST_WRAPPERS:
            break
    return arrays[chosen_table([*arrays], request)] if arrays or wanted else None


def _check_objects(objects: Sql, copies: list[File], request: Request) -> tuple[int, bool]:
    """The number of objects, and whether they hold nothing but other objects and arrays."""
    title, engine = request.title, request.engine
    query = """SELECT bool_or(json_type(item) <> 'OBJECT'), count(*),
        bool_and(list_has_all(['OBJECT', 'ARRAY'], json_type(item, '$.*'))
            AND len(json_keys(item)) > 0)
        FROM :objects"""
    try:
        [(has_bare_values, count, is_all_nested)] = engine.rows(sql(query, objects=objects))
    except InputError as error:
        at_fault = next((copy.title for copy in copies if str(copy.path) in str(error)), title)
        reason = re.sub(r'^.*?file ".*?",? *', "", str(error)).strip()
        raise InputError(f"{at_fault} is not valid JSON: {reason}") from error
    if has_bare_values:
        raise InputError(f"{title} must hold one JSON object for each row, not bare values.")
    return count, is_all_nested


def _cells(objects: Sql, keys: list[str], commas: Collection[int] = ()) -> Sql:
    pointers = [pointer([key]) for key in keys]
    texts = [call("list_extract", column("texts"), literal(at + 1)) for at in range(len(keys))]
    for at in commas:
        texts[at] = sql(_WITH_COMMA, pointer=pointers[at], text=texts[at])
    fields = [named(text, cell(at).name) for at, text in enumerate(texts)]
    query = """SELECT :fields
        FROM (SELECT item, json_extract_string(item, [:pointers]) AS texts FROM :objects) AS t"""
    return aliased(sql(query, fields=fields, pointers=pointers, objects=objects))
