"""Spreadsheets: xlsx, xls and ods."""

import re
from collections.abc import Collection, Sequence
from datetime import timedelta
from typing import Any

from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    MergedCellsNotSupported,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from subdisc_sql.columns import Kind
from subdisc_sql.errors import InputError, unknown
from subdisc_sql.queries.build import Sql
from subdisc_sql.sources.readers.cells import TextTable, cell_text, written_cells
from subdisc_sql.sources.readers.files import File
from subdisc_sql.sources.readers.layout import SAMPLE_LINES, Layout, find_layout
from subdisc_sql.sources.readers.records import Record
from subdisc_sql.sources.readers.request import Request, check_width
from subdisc_sql.text import counted, listed

# The row and column of a range's first and last cell.
_Range = tuple[tuple[int, int], tuple[int, int]]


def read(request: Request) -> TextTable:
    title, options = request.title, request.options
    sheet, rows, merged = _read_sheet(request.files[0], options.get("sheet"))
    start, mark = options.get("skip_rows") or 0, options.get("decimal") or "."

    is_long = len(rows) - start > 2 * SAMPLE_LINES
    sampled = rows[start : start + SAMPLE_LINES] + rows[-SAMPLE_LINES:] if is_long else rows[start:]
    sample = [
        Record(line, line + 1, [re.sub("\r\n?", "\n", cell_text(x)) for x in row])
        for line, row in enumerate(sampled, start)
    ]
    cut = SAMPLE_LINES if is_long else len(sample)
    layout = find_layout(sample[:cut], sample[cut:], title, request)
    width, lines = len(layout.names), range(layout.start, len(rows) - layout.footer)
    check_width(width, title)
    if request.tidies:
        _fill_merged(rows, merged, lines, layout)
    body = rows[lines.start : lines.stop]
    types = [{type(row[at]) for row in body if row[at] != ""} for at in range(width)]
    if request.tidies:
        _spell_out_days(body, [at for at, found in enumerate(types) if timedelta in found])

    def cells(commas: Collection[int] = ()) -> Sql:
        marks = ["," if at in commas else mark for at in range(width)]
        return written_cells((map(cell_text, row, marks) for row in body), width, request.engine)

    return TextTable(
        cells(),
        layout.names,
        title,
        declared={at: Kind.BOOLEAN for at, found in enumerate(types) if found == {bool}},
        strings={at for at, found in enumerate(types) if found == {str}},
        numbers={at for at, found in enumerate(types) if found <= {int, float}},
        mixed={at for at, found in enumerate(types) if found >= {str, float}},
        with_commas=cells,
        is_sheet=True,
        read_options={"sheet": sheet, **layout.read_options},
        notes=layout.notes,
    )


def _fill_merged(
    rows: list[list[Any]], merged: Sequence[_Range], lines: range, layout: Layout
) -> None:
    """Give a merged range's value to each of its rows, in the columns that hold such values."""
    filled, positions = 0, set[int]()
    for (top, left), (bottom, right) in merged:
        if top not in lines or left >= len(layout.names) or rows[top][left] == "":
            continue
        value, across = rows[top][left], range(left + 1, min(right + 1, len(layout.names)))
        is_heading = len(across) == len(layout.names) - 1
        alike = (at for at in across if layout.profile.holds_figures(at) != isinstance(value, str))
        columns = [left] if is_heading else [left, *alike]
        for row in rows[top : min(bottom + 1, lines.stop)]:
            for at in columns:
                row[at] = value
        if bottom > top or columns[1:]:
            filled, positions = filled + 1, positions.union(columns)
    if filled:
        names = listed(layout.names[at] for at in sorted(positions))
        layout.note(f"Gave every row of {counted(filled, 'merged range')} its value in {names}.")


def _spell_out_days(rows: list[list[Any]], positions: list[int]) -> None:
    """A duration of less than a day would pass for a time of day."""
    for at in positions:
        for row in rows:
            if isinstance(row[at], timedelta) and not row[at].days:
                row[at] = f"0 days, {row[at]}"


def _read_sheet(file: File, wanted: str | None) -> tuple[str, list[list[Any]], Sequence[_Range]]:
    try:
        with file.path.open("rb") as stream, CalamineWorkbook.from_filelike(stream) as book:
            name = _lone_sheet(book, file) if wanted is None else _sheet_named(book, str(wanted))
            try:
                sheet = book.get_sheet_by_name(name, load_merged_cells=True)
                merged = sheet.merged_cell_ranges
            except MergedCellsNotSupported:  # as in an .ods file
                sheet, merged = book.get_sheet_by_name(name, load_merged_cells=False), []
            return name, sheet.to_python(skip_empty_area=False), merged
    except CalamineError as error:
        raise InputError(
            f"{file.title} is not a workbook that can be read: {str(error).rstrip('.')}. "
            "If it is text under that name, give --file-format csv."
        ) from error


def _sheet_named(book: CalamineWorkbook, wanted: str) -> str:
    if wanted in book.sheet_names:
        return wanted
    if wanted.isdecimal() and 1 <= int(wanted) <= len(book.sheet_names):
        return book.sheet_names[int(wanted) - 1]
    raise unknown("sheet", wanted, book.sheet_names)


def _lone_sheet(book: CalamineWorkbook, file: File) -> str:
    names = [
        sheet.name
        for sheet in book.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
    ]
    if len(names) > 1:
        widths = {x: book.get_sheet_by_name(x, load_merged_cells=False).width for x in names}
        # Beside a table, a sheet of one column is a cover or a page of notes.
        names = [x for x in names if widths[x] > 1] or [x for x in names if widths[x]]
    if not names:
        raise InputError(f"{file.title} is empty.")
    if len(names) > 1:
        raise InputError(f"{file.title} has the sheets {listed(names)}. Choose one with --sheet.")
    return names[0]
