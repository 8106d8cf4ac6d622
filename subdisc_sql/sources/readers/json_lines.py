"""JSON Lines, or one JSON array of objects."""

import re
from collections.abc import Collection
from functools import partial

from subdisc_sql.columns import Kind
from subdisc_sql.errors import InputError
from subdisc_sql.queries.build import Sql, aliased, call, column, literal, named, sql
from subdisc_sql.sources.readers.cells import TextTable, cell
from subdisc_sql.sources.readers.files import File, Request, check_width, utf8_copy

_OBJECTS = """SELECT json AS item
    FROM read_json_objects([:files], format='auto', hive_partitioning=false)"""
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
    objects = aliased(sql(_OBJECTS, files=[copy.pattern for copy in copies]))
    _check_objects(objects, copies, request)
    keys = {key: set(types) - {"NULL"} for key, types in engine.rows(sql(_KEYS, objects=objects))}
    check_width(len(keys), title)
    types = dict(enumerate(keys.values()))
    declared = {at: Kind.BOOLEAN for at in types if types[at] == {"BOOLEAN"}}
    declared |= {at: Kind.OTHER for at in types if types[at] and types[at] <= _NESTED}
    strings = {at for at in types if types[at] == {"VARCHAR"}}
    numbers = {at for at in types if types[at] <= _NUMBERS}
    mixed = {at for at in types if types[at] >= {"VARCHAR", "DOUBLE"}}
    cells = partial(_cells, objects, list(keys))
    return TextTable(cells(), list(keys), title, declared, strings, numbers, mixed, cells)


def _check_objects(objects: Sql, copies: list[File], request: Request) -> None:
    title, engine = request.title, request.engine
    query = """SELECT bool_or(json_type(item) <> 'OBJECT'),
        count(*) = 1 AND bool_and(list_has_all(['OBJECT', 'ARRAY'], json_type(item, '$.*'))
            AND len(json_keys(item)) > 0)
        FROM :objects"""
    try:
        [(has_bare_values, is_one_wrapper)] = engine.rows(sql(query, objects=objects))
    except InputError as error:
        at_fault = next((copy.title for copy in copies if str(copy.path) in str(error)), title)
        reason = re.sub(r'^.*?file ".*?",? *', "", str(error)).strip()
        raise InputError(f"{at_fault} is not valid JSON: {reason}") from error
    if has_bare_values:
        raise InputError(f"{title} must hold one JSON object for each row, not bare values.")
    # A stored run may score one row, and a query may take the wrapper apart.
    if is_one_wrapper and not (request.kinds or request.options.get("query")):
        raise InputError(
            f"{title} must hold one JSON object for each row, not one for the whole table. "
            'In pandas, save it with orient="records".'
        )


def _cells(objects: Sql, keys: list[str], commas: Collection[int] = ()) -> Sql:
    pointers = [literal("/" + key.replace("~", "~0").replace("/", "~1")) for key in keys]
    texts = [call("list_extract", column("texts"), literal(at + 1)) for at in range(len(keys))]
    for at in commas:
        texts[at] = sql(_WITH_COMMA, pointer=pointers[at], text=texts[at])
    fields = [named(text, cell(at).name) for at, text in enumerate(texts)]
    query = """SELECT :fields
        FROM (SELECT item, json_extract_string(item, [:pointers]) AS texts FROM :objects) AS t"""
    return aliased(sql(query, fields=fields, pointers=pointers, objects=objects))
