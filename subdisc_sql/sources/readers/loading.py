"""Tables of text become typed scratch tables, with a note on every liberty taken."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from subdisc_sql.columns import Kind
from subdisc_sql.errors import InputError, unknown
from subdisc_sql.model.messages import Message
from subdisc_sql.queries.build import aliased, any_of, column, literal, named, sql
from subdisc_sql.sources.notations import Notation
from subdisc_sql.sources.options import as_list
from subdisc_sql.sources.readers.cells import Shape, TextTable, cell, take_census
from subdisc_sql.sources.readers.column_types import choose_number_types, choose_types
from subdisc_sql.sources.readers.numbers import number_notation
from subdisc_sql.sources.readers.reading_notes import changes, doubts, how_to_load
from subdisc_sql.sources.readers.request import Request, distinct_names, tidy_text
from subdisc_sql.sources.readers.text_columns import TextColumn, having, shapes, size
from subdisc_sql.sources.readers.totals import only_records
from subdisc_sql.sources.relation import Relation
from subdisc_sql.text import counted, listed

_KEPT_OPTIONS = (
    *("encoding", "decimal", "date_format", "first_year"),
    *("sheet", "skip_rows", "header_rows", "tidy"),
)


def load_together(tables: Sequence[tuple[TextTable, Request]]) -> list[Relation]:
    """Type the columns of some tables by all of their cells, and load the records of each.

    Columns of one name get one type, and their labels one spelling.
    """
    parts = [_columns(table, request) for table, request in tables]
    objections = choose_types([each for columns in parts for each in columns], tables[0][1])
    return [
        _loaded(columns, [objections[x] for x in columns if x in objections], request)
        for columns, (_, request) in zip(parts, tables, strict=True)
    ]


def with_numbers_read(relation: Relation, names: Sequence[str], request: Request) -> Relation:
    """The relation with numbers in those of the named text columns that hold nothing else."""
    if not names:
        return relation
    fields = [named(column(name), cell(at).name) for at, name in enumerate(names)]
    cells = aliased(sql("SELECT :fields FROM :source", fields=fields, source=relation.source))
    table = TextTable(cells, names, relation.description, strings=range(len(names)))
    census = take_census(table, request)
    columns = [
        TextColumn(name, table, at, census[at], earlier=_earlier(name, request))
        for at, name in enumerate(names)
    ]
    choose_number_types(columns, request)
    if not (numbers := [each for each in columns if each.notation.is_number]):
        return relation
    typed = relation.with_types_of({x.name: x.notation.value(column(x.name)) for x in numbers})
    notations = {**relation.notations, **{x.name: x.notation for x in numbers}}
    return replace(typed, notes=(*relation.notes, *changes(numbers)), notations=notations)


def _columns(table: TextTable, request: Request) -> list[TextColumn]:
    """The columns of a table's records, without those that have neither a name nor a value."""
    try:
        census = take_census(table, request)
    except InputError as error:
        raise table.explain(error) or error from error.__cause__
    table, census = only_records(table, census, request)
    given = {
        at: tidy_text(name)
        for at, name in enumerate(table.names)
        if name.strip() or shapes(census[at]) - {Shape.BLANK}
    }
    if not given:
        raise InputError(f"{table.title} is empty.")
    names, notes = distinct_names(list(given.values()))
    if empty := len(table.names) - len(given):
        notes.append(Message(f"Skipped {counted(empty, 'column')} with no name and no values."))
    if padded := [name for name in table.names if name.strip() and name != name.strip()]:
        notes.append(Message(f"Removed the spaces around the column names {listed(padded)}."))
    table = replace(table, notes=(*table.notes, *notes))
    as_text = as_list(request.options.get("text"))
    for name in as_text:
        if name not in names:
            raise unknown("column", name, names)
    return [
        TextColumn(
            name,
            table,
            at,
            census[at],
            Kind.TEXT if name in as_text else request.kinds.get(name, table.declared.get(at)),
            is_verbatim=name in as_text or table.declared.get(at) is Kind.TEXT,
            earlier=_earlier(name, request),
        )
        for at, name in zip(given, names, strict=True)
    ]


def _earlier(name: str, request: Request) -> Notation | None:
    stored = (request.options.get("notations") or {}).get(name)
    return Notation(**stored) if stored else None


def _loaded(columns: list[TextColumn], objections: list[Message], request: Request) -> Relation:
    table, engine = _with_stored_fractions(columns, request), request.engine
    fields = [named(each.notation.value(cell(each.position)), each.name) for each in columns]
    # The cells as they came stand beside the values, under names that no column has.
    prefix = "cell_" + "_" * max(len(each.name) for each in columns)
    changed = [x for x in columns if request.keeps_cells and x.notation != Notation()]
    cells = {each.name: f"{prefix}{each.position}" for each in changed}
    fields += [named(cell(each.position), cells[each.name]) for each in changed]
    may_be_blank = all(having(each.groups, {Shape.BLANK}) for each in columns)
    is_filled = [sql("trim(:x) <> ''", x=cell(each.position)) for each in columns if may_be_blank]
    rows = engine.materialise(
        sql(
            "SELECT :fields FROM :source WHERE :is_filled",
            fields=fields,
            source=table.source,
            is_filled=any_of(is_filled) if may_be_blank else literal(True),
        )
    )
    if may_be_blank:
        [(loaded,)] = engine.rows(sql("SELECT count(*) FROM :rows", rows=rows))
        if blank := size(columns[0].groups) - loaded:
            table = replace(
                table, notes=(*table.notes, Message(f"Skipped {counted(blank, 'blank row')}."))
            )
    described = tuple(
        replace(typed, order=table.orders.get(each.position, ()))
        for typed, each in zip(engine.columns(rows), columns, strict=False)
    )
    return Relation(
        engine,
        rows,
        described,
        table.title,
        engine.row_id(described),
        _read_options(table, columns, request),
        (
            *table.notes,
            *changes(columns),
            *doubts(columns, objections, request),
            *how_to_load(columns),
        ),
        notations={each.name: each.notation for each in columns if not each.notation.is_plain},
        cells=cells,
    )


def _with_stored_fractions(columns: list[TextColumn], request: Request) -> TextTable:
    """Among text with decimal commas, the point of a stored 1.234 would mark thousands."""
    table = columns[0].table
    at_risk = [x for x in columns if x.position in table.mixed and x.notation.decimal == ","]
    if not (at_risk and table.with_commas):
        return table
    table = replace(table, cells=table.with_commas({each.position for each in at_risk}))
    census = take_census(table, request)
    for each in at_risk:
        each.notation = each.typed(number_notation(census[each.position], ",", each.wanted))
    return table


def _read_options(
    table: TextTable, columns: Collection[TextColumn], request: Request
) -> dict[str, Any]:
    options = request.options
    given = {key: options.get(key) for key in _KEPT_OPTIONS}
    given |= {"null": request.nulls or None, "text": as_list(options.get("text")) or None}
    notations = {
        x.name: x.notation.to_dict()
        for x in columns
        if not x.notation.is_plain or x.notation.decimal
    }
    given |= {**table.read_options, "notations": notations or None}
    return {key: value for key, value in given.items() if value is not None}
