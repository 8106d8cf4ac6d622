"""Paragraphs and tables as text: for a terminal, Markdown or CSV. Users' text stays text."""

import csv
import io
import json
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

from subdisc_sql.columns import skipped_sentences
from subdisc_sql.report.line_breaks import LineBreaks
from subdisc_sql.report.tables import Field, Record, Table
from subdisc_sql.report.view import Block, Paragraph, View
from subdisc_sql.text import spreadsheet_text

# A line of printable text, and its style.
Line = tuple[str, str | None]

# The width of a pipe or a file.
UNLIMITED_WIDTH = 100_000
SCREEN_WIDTH = 100

_GAP = "  "
# Fields that can be spared give way until a rule's text has this much room. The range goes too
# if the figures alone would overflow.
_ROOM_FOR_A_RULE = 30
# A rule's text that takes more lines than this in its column runs on over the figures' columns.
_MOST_LINES_IN_A_COLUMN = 2
# An underscore inside a word, or a bracket that opens no tag, means nothing to Markdown.
_MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|<(?![ =])|&(?=#?\w+;)")


def printable(text: str) -> str:
    """Spell out control characters, so that the text is one line that cannot steer a terminal."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def csv_text(table: Table, *, for_terminal: bool = False) -> str:
    """Write CSV with the keys as headings and unrounded values. No cell runs as a formula."""

    def cell(value: Any) -> Any:
        if isinstance(value, bool | list | tuple | dict):
            return json.dumps(value)
        if not isinstance(value, str):
            return value
        return spreadsheet_text(printable(value) if for_terminal else value)

    keys, text = [field.key for field in table.fields], io.StringIO()
    rows: list[list[Any]] = [keys, *([record.get(key) for key in keys] for record in table.records)]
    csv.writer(text, lineterminator="\n").writerows(map(cell, row) for row in rows)
    return text.getvalue()


def markdown_text(blocks: Iterable[Block]) -> str:
    return "".join(f"{paragraph}\n\n" for block in blocks for paragraph in _markdown(block))


def _markdown(block: Block) -> Iterator[str]:
    def escaped(text: str) -> str:
        return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", printable(text))

    if isinstance(block, Paragraph) and block.is_verbatim:
        yield "\n".join(f"    {printable(line)}" for line in block.sentences)
        return
    if isinstance(block, Paragraph):
        text = escaped(" ".join(block.sentences))
        yield f"**{text}**" if block.style == "bold" else text
        return
    for heading, records in block.groups().items():
        if heading:
            yield f"**{escaped(heading)}**"
        rows = [
            [escaped(field.heading) for field in block.fields],
            ["---:" if field.figure else "---" for field in block.fields],
            *([escaped(field.text(record)) for field in block.fields] for record in records),
        ]
        yield "\n".join(f"| {' | '.join(cells)} |" for cells in rows)
    if legend := block.legend_for(block.fields):
        yield escaped(" ".join(legend))


def terminal_lines(blocks: Iterable[Block], width: int) -> Iterator[Line]:
    blocks = list(blocks)
    breaks = LineBreaks.of(each for each in blocks if isinstance(each, Table))
    for block in blocks:
        if isinstance(block, Paragraph):
            for sentence in block.sentences:
                lines = breaks.wrapped(printable(sentence), width)
                lines = [printable(sentence)] if block.is_verbatim else lines
                yield from ((line, block.style) for line in lines)
            yield "", None
        elif block.group:
            yield from _RuleList(block, width).lines(breaks)
        elif block.records:
            if block.title:
                yield from ((x, "bold") for x in breaks.wrapped(printable(block.title), width))
                yield "", None
            yield from _aligned(block, width, breaks)


def plain_text(view: View) -> str:
    """All that a command prints of a result, for a screen."""
    remarks = Paragraph([*skipped_sentences(view.skipped), *view.notes])
    lines = terminal_lines([*view.blocks(), remarks], SCREEN_WIDTH)
    return "\n".join(text for text, _ in lines).rstrip()


def narrowed(table: Table, width: int, first: Collection[str]) -> Table:
    """Keep only the fields that fit side by side, preferring those named in `first`."""
    kept: set[str] = set()
    left = width + len(_GAP)
    for field in sorted(table.fields, key=lambda field: field.key not in first):
        if _room(field, table) <= left or not kept:
            kept.add(field.key)
            left -= _room(field, table)
    return table.only(*(field.key for field in table.fields if field.key in kept))


def _room(field: Field, table: Table) -> int:
    """The width of a column, with the gap after it."""
    from rich.cells import cell_len

    texts = [field.heading, *map(field.text, table.records)]
    return max(cell_len(printable(each)) for each in texts) + len(_GAP)


def _aligned(table: Table, width: int, breaks: LineBreaks) -> Iterator[Line]:
    import rich.box
    import rich.console
    import rich.table

    grid = rich.table.Table(
        box=rich.box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0)
    )
    for field in table.fields:
        side = "right" if field.figure else "left"
        grid.add_column(printable(field.heading), justify=side, overflow="fold")  # type: ignore[arg-type]
    left = width - sum(_room(each, table) for each in table.fields if each.style != "rule")

    def cell(field: Field, record: Record) -> str:
        text = printable(field.text(record))
        is_wrapped = field.style == "rule" and left > 0
        return "\n".join(breaks.wrapped(text, left)) if is_wrapped else text

    for record in table.records:
        grid.add_row(*(cell(field, record) for field in table.fields))
    console = rich.console.Console(width=width, markup=False, emoji=False, highlight=False)
    for line in console.render_lines(grid, pad=False):
        is_heading = any(each.style and each.style.bold for each in line)
        yield "".join(each.text for each in line), "bold" if is_heading else None
    yield "", None


class _RuleList:
    """Lays out rules for a terminal: rank, text and figures, in columns that all groups share.

    A rule's text is broken up between its parts, and within one only if that is wider than a line.
    If it is too long for its column it takes whole lines, and its figures go beside its end or
    beneath it. A record without a rank is a remark on the rule above. Where the width is unlimited,
    the columns still fit a screen, and only a text that has figures is kept from being broken.
    """

    def __init__(self, table: Table, width: int) -> None:
        from rich.cells import cell_len

        self._cells = cell_len
        self._table, self._width = table, width
        self._rank, self._rule, *figures = table.fields
        self._rank_width, *figure_widths = (
            max(len(field.heading), *(len(field.text(record)) for record in table.records))
            for field in (self._rank, *figures)
        )
        screen = SCREEN_WIDTH if width >= UNLIMITED_WIDTH else width
        self._screen, self._full_width = screen, screen - self._rank_width - len(_GAP)
        widths = {x.key: own for x, own in zip(figures, figure_widths, strict=True)}
        with_figures = [x for x in table.records if any(each.text(x) for each in figures)]
        last_rows = (self._wrapped(each, width)[-1] for each in with_figures)
        wanted = max(map(cell_len, last_rows), default=0)

        def room() -> int:
            return self._full_width - sum(len(_GAP) + each for each in widths.values())

        for key in table.spare:
            if room() < min(wanted, _ROOM_FOR_A_RULE):
                widths.pop(key, None)
        if table.spare and room() < len(self._rule.heading):
            widths.pop("interval", None)
        self._figures = [each for each in figures if each.key in widths]
        self._figure_widths = [*widths.values()]
        self._text_width = max(len(self._rule.heading), min(wanted, room()))

    def lines(self, breaks: LineBreaks) -> Iterator[Line]:
        headings = [field.heading for field in self._figures]
        for at, (heading, records) in enumerate(self._table.groups().items()):
            yield from [("", None)] * (at > 0)
            yield from ((row, "bold") for row in breaks.wrapped(printable(heading), self._width))
            yield self._row(self._rank.heading, self._rule.heading, headings), "bold"
            for record in records:
                style = "dim" if record.get("rank") is None else None
                yield from ((row, style) for row in self._rows(record))
        legend = self._table.legend_for([self._rank, self._rule, *self._figures])
        yield from ((row, "dim") for row in self._packed(legend, self._screen))
        yield "", None

    def _texts(self, record: Record) -> list[str]:
        """A record's figures, or an empty list if it has none."""
        texts = [field.text(record) for field in self._figures]
        return texts if any(texts) else []

    def _rows(self, record: Record) -> Iterator[str]:
        figures = self._texts(record)
        is_whole = bool(self._figures) and self._width >= UNLIMITED_WIDTH
        widest = self._width if is_whole else self._full_width
        rows = self._wrapped(record, self._text_width if figures and not is_whole else widest)
        is_too_wide = max(map(self._cells, rows)) > self._text_width
        if figures and (is_too_wide or len(rows) > _MOST_LINES_IN_A_COLUMN):
            rows = self._wrapped(record, widest)
            rows += [""] * (self._cells(rows[-1]) > self._text_width)
        for at, row in enumerate(rows, 1):
            rank = self._rank.text(record) if at == 1 else ""
            yield self._row(rank, row, figures if at == len(rows) else [])

    def _row(self, rank: str, text: str, figures: Sequence[str]) -> str:
        padded = text + " " * (self._text_width - self._cells(text))
        aligned = map(str.rjust, figures, self._figure_widths)
        return _GAP.join([rank.rjust(self._rank_width), padded, *aligned]).rstrip()

    def _wrapped(self, record: Record, width: int) -> list[str]:
        """The text in rows of at most `width` cells, but for a part that is wider on its own."""
        indent = _GAP if record.get("rank") is None else ""
        return self._packed(record["parts"], width, indent, indent + _GAP)

    def _packed(
        self, parts: Iterable[str], width: int, indent: str = "", hanging: str = ""
    ) -> list[str]:
        rows: list[str] = []
        room = max(width, self._full_width) - len(hanging)
        for part in (each for x in parts for each in self._pieces(printable(x), room)):
            if rows and self._cells(f"{rows[-1]} {part}") <= width:
                rows[-1] += f" {part}"
            else:
                rows.append((hanging if rows else indent) + part)
        return rows

    def _pieces(self, part: str, room: int) -> Iterator[str]:
        """Break a part that no line has room for: after its commas, or else between its words."""
        if self._cells(part) <= room:
            yield part
            return
        for piece in re.split(r"(?<=,) ", part):
            yield from [piece] if self._cells(piece) <= room else piece.split(" ")
