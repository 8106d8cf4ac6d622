"""What type each column of text gets. Peers get one type, though each has its own notation."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import groupby

from subdisc_sql.columns import Kind
from subdisc_sql.errors import InputError
from subdisc_sql.model.messages import Message
from subdisc_sql.queries.build import TYPE_NAMES
from subdisc_sql.sources.notations import Notation
from subdisc_sql.sources.readers import numbers
from subdisc_sql.sources.readers.cells import Group, Shape
from subdisc_sql.sources.readers.dates import DATE_SHAPES, date_notation, fitting_formats
from subdisc_sql.sources.readers.labels import join_spellings
from subdisc_sql.sources.readers.numbers import NUMBER_SHAPES
from subdisc_sql.sources.readers.request import Request
from subdisc_sql.sources.readers.structures import structure_notations
from subdisc_sql.sources.readers.text_columns import (
    ABSENT,
    NEARLY_ALL,
    Objection,
    TextColumn,
    lacking,
    shapes,
    share,
    spellings,
)
from subdisc_sql.text import counted, shown

_LOOKS = {"numbers": NUMBER_SHAPES, "dates": DATE_SHAPES}
_FIGURES = {*NUMBER_SHAPES, *DATE_SHAPES, Shape.CODE}
_CLOCKS = {"TIME": {Shape.TIME, Shape.AM_PM}, "INTERVAL": {Shape.TIME, Shape.DURATION}}
# So few different times or lists serve better as labels, which can also be a target's classes.
_FEW_LABELS = 12

Readings = Mapping[TextColumn, Notation | Objection]


def choose_types(columns: Sequence[TextColumn], request: Request) -> dict[TextColumn, Message]:
    """Set every column's notation. Returns why some that nearly have a type are text."""
    _find_peers(columns)
    readings = {
        "numbers": _as_numbers(columns, request),
        "dates": _as_dates(columns, request),
        "true or false": {x: _as_booleans(x) for x in columns if x.wanted is Kind.BOOLEAN},
        "times or lists": _as_compounds(columns, request),
    }
    doubts = {}
    for each in columns:
        notation = Notation(TYPE_NAMES[each.wanted or Kind.TEXT])
        for what, found in readings.items():
            objection = next(
                (x for x in map(found.get, each.peers) if isinstance(x, Objection)), None
            )
            if not objection:
                notation = own if isinstance(own := found.get(each), Notation) else notation
                continue
            group, advice = objection
            fact = f"it has {counted(group.size, 'value')} like {shown(group.example)}."
            if each.wanted:
                raise InputError(f"Column {each.name!r} should hold {what}: {fact} {advice}")
            if share(each.pooled, _LOOKS[what]) >= NEARLY_ALL:
                fact = f"Column {each.name!r} is read as text, not {what}: {fact}"
                doubts[each] = Message(fact, advice)
        is_text = notation.type_name == "JSON" and not notation.structure and _values(each.groups)
        if is_text and each.table.declared.get(each.position) is not Kind.OTHER:
            notation = Notation()
        each.notation = each.typed(notation)
    join_spellings(columns, request)
    return {each: doubt for each, doubt in doubts.items() if each.notation.type_name == "VARCHAR"}


def choose_number_types(columns: Sequence[TextColumn], request: Request) -> None:
    """Set the notation of those columns that hold numbers and nothing else."""
    _find_peers(columns)
    for each, found in _as_numbers(columns, request).items():
        if isinstance(found, Notation):
            each.notation = each.typed(found)


def _values(groups: list[Group]) -> list[Group]:
    return lacking(groups, ABSENT)


def _find_peers(columns: Sequence[TextColumn]) -> None:
    """Namesakes are peers, unless one has figures where another has words, as in a masked copy."""
    namesakes: dict[str, list[TextColumn]] = {}
    for each in columns:
        namesakes.setdefault(each.name.casefold(), []).append(each)
    for alike in namesakes.values():
        sorts = {share(x.groups, _FIGURES) >= 0.5 for x in alike if _values(x.groups)}
        for each in alike:
            each.peers = alike if len(sorts) < 2 else [each]


def _as_numbers(columns: Sequence[TextColumn], request: Request) -> Readings:
    found: dict[TextColumn, Notation | Objection] = {}
    tried = [
        x for x in columns if (x.wanted.is_number if x.wanted else share(x.pooled, NUMBER_SHAPES))
    ]
    for _, of_table in groupby(tried, lambda each: id(each.table)):
        objections = {each: numbers.objection(each, request) for each in of_table}
        telling = [each for each, objection in objections.items() if not objection]
        marks = {mark for each in telling if (mark := numbers.shown_mark(each.groups))}
        for each, objection in objections.items():
            found[each] = objection or _number_notation(each, marks, request)
    return found


def _number_notation(column: TextColumn, marks: set[str], request: Request) -> Notation | Objection:
    mark = numbers.decimal_mark(column, marks, request)
    if objection := numbers.other_mark(column.groups, mark):
        return objection
    is_odd_one_out = mark == "," and "." in marks and not request.options.get("decimal")
    is_open = is_odd_one_out and not (column.wanted or column.position in column.table.mixed)
    if is_open and (objection := numbers.lists_of_integers(column.groups)):
        return objection
    found = numbers.number_notation(column.groups, mark, column.wanted)
    column.is_mark_assumed = not marks and Shape.EITHER_POINT in shapes(column.groups)
    if column.earlier and "" != found.unit != column.earlier.unit != "":
        dressed = next(group for group in column.groups if found.unit in group.dress)
        return Objection(dressed, f"The run's numbers were in {column.earlier.unit}.")
    nulls = {numbers.number_in(text, mark) for text in request.nulls if request.tidies}
    whole = (int(x) if x.is_integer() else x for x in nulls if x is not None)
    # The mark is kept where a later file might not show its own.
    decimal = found.decimal or (
        None if column.table.usual_decimal else numbers.shown_mark(column.groups)
    )
    return replace(found, missing_numbers=tuple(sorted(whole)), decimal=decimal)


def _as_dates(columns: Sequence[TextColumn], request: Request) -> Readings:
    fits = fitting_formats(columns, request)
    settled = {found[0].order for found in fits.values() if len(found) == 1}
    return {
        each: date_notation(each, fits, settled, request)
        for each in columns
        if each in fits
        or (
            each.wanted.is_temporal and _values(each.groups)
            if each.wanted
            else share(each.pooled, DATE_SHAPES)
        )
    }


def _as_booleans(column: TextColumn) -> Notation | Objection:
    for group in lacking(column.groups, {*ABSENT, Shape.BOOLEAN}):
        if group.dress or not {*group.sample} <= {"0", "1"}:
            return Objection(group, numbers.null_advice(group.example))
    return Notation("BOOLEAN")


def _as_compounds(columns: Sequence[TextColumn], request: Request) -> Readings:
    """Times, durations, and the lists and objects that a format stores or cells spell out."""
    found: dict[TextColumn, Notation] = {}
    nested = []
    for each in columns if request.tidies else ():
        values = lacking(each.pooled, {*ABSENT, Shape.WITHHELD})
        has_many = not each.wanted and len(spellings(values)) > _FEW_LABELS
        if not values or not (has_many or each.wanted is Kind.OTHER):
            continue
        if clocks := [name for name, fitting in _CLOCKS.items() if shapes(values) <= fitting]:
            found[each] = Notation(clocks[0])
        elif each.table.declared.get(each.position) is Kind.OTHER or (
            shapes(values) in ({Shape.LIST}, {Shape.OBJECT}) and not _are_labels(spellings(values))
        ):
            nested.append(each)
    for _, of_table in groupby(nested, lambda each: id(each.table)):
        found.update(structure_notations([*of_table], request, choose_types))
    return found


def _are_labels(texts: set[str]) -> bool:
    """Whether they are all like [unknown], or all like the interval [0, 5]."""
    is_quoted = any("'" in text or '"' in text for text in texts)
    return not is_quoted and {text.count(",") for text in texts} in ({0}, {1})
