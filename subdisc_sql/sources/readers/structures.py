"""The types of the lists and objects in a column of JSON."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from operator import getitem
from typing import Any

from subdisc_sql.errors import InputError
from subdisc_sql.queries.build import Sql, aliased, call, literal, named, sql
from subdisc_sql.sources.notations import NUMBER_TYPES, Notation
from subdisc_sql.sources.readers.cells import Shape, TextTable, cell, stacked, take_census
from subdisc_sql.sources.readers.request import Request
from subdisc_sql.sources.readers.text_columns import TextColumn, shapes

MAX_DEPTH = 32
# An object with more keys than this is a map from data to data, not a record.
_MOST_FIELDS = 200
_STRUCTURES = """SELECT place, json_group_structure(TRY_CAST(tidy AS JSON)),
        bool_and(json_valid(tidy)), bool_and(TRY_CAST(tidy AS VARCHAR[]) IS NOT NULL)
    FROM :cells WHERE tidy LIKE '[%' OR tidy LIKE '{%' GROUP BY place"""
# A cell's brackets alone. Each pass takes out the innermost, so only a deep cell has some left.
_TOO_DEEP = """SELECT min(place) FROM (
        SELECT place, translate(regexp_replace(tidy, :others, '', 'g'), '{}', '[]') AS brackets
        FROM :cells WHERE strlen(tidy) > 2 * :depth AND json_valid(tidy)
    ) AS t WHERE :rest <> ''"""
_NOT_A_BRACKET = r'"(?:[^"\\]|\\.)*"|[^\[\]{}"]+'
_TYPES_OF_TEXT = (*NUMBER_TYPES, "DATE", "TIMESTAMP", "TIMESTAMPTZ")
_FIGURE = re.compile(r"(?!0\d)[-+.:\de ]+")

# Gives columns their notations, as for those at the top level.
ChooseTypes = Callable[[Sequence[TextColumn], Request], object]
Path = tuple[str, ...]


def structure_notations(
    columns: Sequence[TextColumn], request: Request, choose_types: ChooseTypes
) -> Iterator[tuple[TextColumn, Notation]]:
    """The notation of each of one table's columns that holds lists or objects."""
    by_position, table = {each.position: each for each in columns}, columns[0].table
    _check_depth(stacked(table, by_position), by_position, request)
    query = sql(_STRUCTURES, cells=stacked(table, by_position))
    for at, structure, are_json, are_lists in request.engine.rows(query):
        found = _usable(json.loads(structure)) if are_json else None
        if isinstance(found, list | dict):
            _type_fields_of_text(found, by_position[at], request, choose_types)
            yield by_position[at], Notation("JSON", structure=json.dumps(found))
        elif are_lists and at not in table.declared:
            yield by_position[at], Notation("VARCHAR[]")


def pointer(path: Sequence[str]) -> Sql:
    """The JSON Pointer to a field."""
    return literal("".join("/" + key.replace("~", "~0").replace("/", "~1") for key in path))


def _check_depth(cells: Sql, columns: Mapping[int, TextColumn], request: Request) -> None:
    rest = sql("brackets")
    for _ in range(MAX_DEPTH):
        rest = call("replace", rest, literal("[]"), literal(""))
    query = sql(_TOO_DEEP, others=literal(_NOT_A_BRACKET), cells=cells, depth=MAX_DEPTH, rest=rest)
    [(at,)] = request.engine.rows(query)
    if at is not None:
        raise InputError(
            f"The JSON in column {columns[at].name!r} is nested more than {MAX_DEPTH} levels deep, "
            "which is the limit. To read it as plain text, name it with --text."
        )


def _usable(structure: Any) -> Any:
    """DuckDB's description of some JSON, with text in place of whatever has no type of its own."""
    if isinstance(structure, list):
        return [_usable(structure[0])]
    if not isinstance(structure, dict):
        return "VARCHAR" if structure in ("NULL", "JSON") else structure
    names = {key.lower() for key in structure if key}
    if not 0 < len(names) == len(structure) <= _MOST_FIELDS:
        return "VARCHAR"
    return {key: _usable(structure[key]) for key in sorted(structure)}


def _type_fields_of_text(
    structure: Any, owner: TextColumn, request: Request, choose_types: ChooseTypes
) -> None:
    """Give their types to the fields that hold plain numbers or ISO dates in quotes."""
    paths = {".".join([owner.name, *path]): path for path in _text_fields(structure)}
    # A field in which a stored run knows labels stays text.
    names = [x for x in paths if all(map(_FIGURE.fullmatch, request.known.get(x, ())))]
    if not names:
        return
    texts = [sql("json_extract_string(item, :path)", path=pointer(paths[x])) for x in names]
    cells = sql(
        "SELECT :fields FROM (SELECT TRY_CAST(:x AS JSON) AS item FROM :source) AS t",
        fields=[named(text, cell(at).name) for at, text in enumerate(texts)],
        x=cell(owner.position),
        source=owner.table.source,
    )
    table = TextTable(aliased(cells), names, owner.table.title)
    census = take_census(table, request)
    for at, name in enumerate(names):
        field = TextColumn(name, table, at, census[at])
        if Shape.WORD in shapes(field.groups):
            continue
        try:
            choose_types([field], request)
        except InputError:
            # A field that can be read in two ways stays text.
            continue
        # Inside a structure, a field gets no more than a cast, to which a blank is missing.
        notation = replace(field.notation, untidy=any(each.untidy for each in field.groups))
        is_cast = not (notation.rewrites or notation.missing_numbers)
        if notation.type_name in _TYPES_OF_TEXT and is_cast:
            *above, key = paths[name]
            reduce(getitem, above, structure)[key] = notation.type_name


def _text_fields(structure: Any, path: Path = ()) -> Iterator[Path]:
    if structure == "VARCHAR":
        yield path
    for key, inner in structure.items() if isinstance(structure, dict) else ():
        yield from _text_fields(inner, (*path, key))
