"""A table of text becomes a typed scratch table, with a note on every liberty taken."""

import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from subdisc_sql.columns import Kind
from subdisc_sql.errors import InputError, unknown
from subdisc_sql.queries.build import Sql, any_of, literal, named, sql
from subdisc_sql.sources.options import as_list
from subdisc_sql.sources.readers import notations
from subdisc_sql.sources.readers.cells import (
    Census,
    Shape,
    TextTable,
    cell,
    take_census,
)
from subdisc_sql.sources.readers.column_types import (
    TextColumn,
    choose_types,
)
from subdisc_sql.sources.readers.files import Request, distinct_names, tidy_text
from subdisc_sql.sources.readers.layout import is_number, is_year
from subdisc_sql.sources.readers.tidying import Draft, tidy
from subdisc_sql.sources.relation import Relation
from subdisc_sql.text import counted, listed, shown

_KEPT_OPTIONS = (
    *("encoding", "decimal", "date_format", "first_year"),
    *("sheet", "skip_rows", "header_rows", "tidy"),
)
_MOST_DOUBTS = 10
# Among fewer numbers, or with a wider gap, one number may well be the sum of the others by chance.
_FEWEST_SUMMED, _ROUNDING_GAP = 8, 0.002


def load_text(
    table: TextTable, request: Request, census: Mapping[int, Census] | None = None
) -> Relation:
    """Tidy a table, type every column by all of its cells, and load the rows that are not blank."""
    engine, positions = request.engine, range(len(table.names))
    by_position, notes = _named_columns(
        table, census or take_census(table, positions, request), request
    )
    draft = Draft(table, by_position, request)
    tidy(draft)
    choose_types(draft.table, draft.columns, request)
    _keep_stored_fractions(draft)
    rows, blank = _loaded(draft)
    notes += [f"Skipped {counted(blank, 'blank row')}."] if blank else []
    columns = draft.columns.values()
    read_options = _read_options(table, request)
    if draft.changes or any(each.is_beyond_plain_text for each in columns):
        read_options.setdefault("tidy", True)
    for each in columns:
        for change, advice in each.changes():
            draft.note(change, each, advice)
    changes = [
        f"{change}{' in ' if names else ''}{listed(names)}.{advice}"
        for (change, advice), names in draft.changes.items()
    ]
    all_notes = (*table.notes, *notes, *changes, *_doubts(draft))
    described = engine.columns(rows)
    row_id = engine.row_id(described)
    return Relation(engine, rows, described, table.title, row_id, read_options, all_notes)


def _read_options(table: TextTable, request: Request) -> dict[str, Any]:
    options = request.options
    given = {key: options.get(key) for key in _KEPT_OPTIONS}
    given |= {"null": request.nulls or None, "text": as_list(options.get("text")) or None}
    given |= table.read_options
    return {key: value for key, value in given.items() if value is not None}


def _named_columns(
    table: TextTable, census: Mapping[int, Census], request: Request
) -> tuple[dict[int, TextColumn], list[str]]:
    """The columns by position, without those that have neither a name nor a value."""
    given = {
        position: tidy_text(name)
        for position, name in enumerate(table.names)
        if name.strip() or census[position].keys() - {Shape.BLANK}
    }
    if not given:
        raise InputError(f"{table.title} is empty.")
    names, notes = distinct_names(list(given.values()))
    if empty := len(table.names) - len(given):
        notes.append(f"Skipped {counted(empty, 'column')} with no name and no values.")
    if padded := [name for name in table.names if name.strip() and name != name.strip()]:
        notes.append(f"Removed the spaces around the column names {listed(padded)}.")
    as_text = as_list(request.options.get("text"))
    for name in as_text:
        if name not in names:
            raise unknown("column", name, names)
    columns = {}
    for at, name in zip(given, names, strict=True):
        declared = table.declared.get(at)
        columns[at] = TextColumn(
            name,
            census[at],
            Kind.TEXT if name in as_text else request.kinds.get(name, declared),
            is_verbatim=name in as_text or declared is Kind.TEXT,
            was_string=at in table.strings,
        )
    return columns, notes


def _keep_stored_fractions(draft: Draft) -> None:
    """Among text with decimal commas, the point of a stored 1.234 would mark thousands."""
    table, columns = draft.table, draft.columns
    at_risk = {
        at for at, x in columns.items() if at in table.mixed and x.is_number and x.mark == ","
    }
    if at_risk and table.with_commas:
        draft.table = replace(table, cells=table.with_commas(at_risk))
        draft.recount(at_risk)
        for at in at_risk:
            columns[at].choose_type(tidies=draft.request.tidies)


def _loaded(draft: Draft) -> tuple[Sql, int]:
    """The scratch table, and the number of blank rows left out of it."""
    engine, columns = draft.request.engine, draft.columns
    fields = [
        named(
            _without_null_numbers(each.typed(cell(at), draft.request.nulls), each, draft), each.name
        )
        for at, each in columns.items()
    ]
    may_have_blank_rows = all(Shape.BLANK in each.census for each in columns.values())
    is_filled = [sql("trim(:cell) <> ''", cell=cell(at)) for at in columns if may_have_blank_rows]
    rows = engine.materialise(
        sql(
            "SELECT :fields FROM :source WHERE :is_filled",
            fields=fields,
            source=draft.table.source,
            is_filled=any_of(is_filled) if is_filled else literal(True),
        )
    )
    if not may_have_blank_rows:
        return rows, 0
    [(loaded,)] = engine.rows(sql("SELECT count(*) FROM :rows", rows=rows))
    return rows, next(iter(columns.values())).size - loaded


def _without_null_numbers(value: Sql, column: TextColumn, draft: Draft) -> Sql:
    """Among numbers, `--null -200` means the number, however it is spelled."""
    if not (draft.request.nulls and draft.request.tidies and column.is_number):
        return value
    mark = column.mark or "."
    numbers = [
        x for text in draft.request.nulls if (x := notations.number_in(text, mark)) is not None
    ]
    seen = (text for group in column.values.values() for text in (*group.sample, group.last))
    if spelled := [x for x in seen if numbers and notations.number_in(x, mark) in numbers]:
        draft.note(f"Read {listed(dict.fromkeys(spelled))} as missing, like --null,", column)
    kept = "CASE WHEN :x NOT IN (:numbers) THEN :x END"
    return sql(kept, x=value, numbers=[literal(each) for each in numbers]) if numbers else value


def _doubts(draft: Draft) -> Iterator[str]:
    """What was left as it is, but looks like a mistake."""
    columns = list(draft.columns.values())
    doubts = {each.name: doubt for each in columns if (doubt := each.doubt())}
    yield from list(doubts.values())[:_MOST_DOUBTS]
    if others := list(doubts)[_MOST_DOUBTS:]:
        yield f"The like holds for {listed(others)}."
    yield from draft.doubts[:_MOST_DOUBTS]
    yield from _markers_kept(columns)
    names = [each.name for each in columns if each.is_number]
    numbers = [name for name in names if is_number(name) and not is_year(name)]
    if 2 * len(numbers) > len(names) and draft.request.options.get("header_rows") is None:
        yield (
            f"The first row is taken as the header, though it holds numbers such as "
            f"{shown(numbers[0])}. If it is data, give --header-rows 0."
        )
    for each in columns:
        total = each.census.get(Shape.TOTAL)
        if total and total.count == 1 and re.fullmatch(r"(?i)(\w* ?totals?|sum):?", total.first):
            yield (
                f"One row has {shown(total.first)} in column {each.name!r}, and is counted like "
                "any other. If it holds totals, remove it or leave it out with --where."
            )
    if draft.request.tidies and (summed := [x.name for x in columns if _holds_total(x)]):
        yield (
            f"Warning: the largest number in {listed(summed)} is the sum of the others. If its "
            "row holds totals, remove it or leave it out with --where."
        )
    words, blank = (columns[0].census.get(shape) for shape in (Shape.WORD, Shape.BLANK))
    is_outline = words and blank and 1 < words.distinct == words.count < blank.count / 3
    if is_outline and draft.table.is_sheet and len(columns) > 1:
        yield (
            f"Column {columns[0].name!r} has each value once, and is otherwise read as missing. "
            "If the blanks were merged cells, read the workbook itself, or fill them in."
        )


def _holds_total(column: TextColumn) -> bool:
    """A row of totals may go by any name, such as that of the country below its regions."""
    groups = [group for shape, group in column.values.items() if shape in notations.NUMBER_SHAPES]
    if not column.is_number or sum(each.distinct for each in groups) <= _FEWEST_SUMMED:
        return False
    total, largest = sum(each.total for each in groups), max(each.largest for each in groups)
    return abs(total - 2 * largest) < _ROUNDING_GAP * largest


def _markers_kept(columns: list[TextColumn]) -> Iterator[str]:
    """R writes NA in every column, but among words it may also be Namibia."""
    markers = [(each, each.census[Shape.MARKER]) for each in columns if Shape.MARKER in each.census]
    missing = {text for each, group in markers if each.is_number for text in group.sample}
    for text in sorted(missing):
        if names := [x.name for x, group in markers if x.keeps_markers and text in group.sample]:
            yield (
                f"{shown(text)} is missing among numbers, but a label in {listed(names)}. "
                f"If it means missing there too, add --null {shlex.quote(text)}"
            )
