"""What the description of a source says."""

from collections.abc import Iterator, Sequence
from typing import Any

from subdisc_sql.columns import Kind
from subdisc_sql.report.formats import percent
from subdisc_sql.report.tables import Field, Table
from subdisc_sql.report.view import Block, Page, Paragraph, Section, View
from subdisc_sql.results.description import DescribedColumn, DescribedSource
from subdisc_sql.results.serialise import to_json
from subdisc_sql.text import and_more, counted

_LISTED = 4
_LONGEST_VALUE = 24


class DescriptionView(View):
    def __init__(self, described: DescribedSource) -> None:
        self.described, self.notes = described, described.notes

    def sentences(self) -> Sequence[str]:
        columns, rows = self.described.columns, counted(self.described.rows, "row")
        skipped = sum(each.skipped is not None for each in columns)
        first = f"{self.described.source} has {rows} and {counted(len(columns), 'column')}."
        return [first, *([f"No rule can use {skipped:,} of them."] if skipped else [])]

    def table(self) -> Table:
        return Table.of(
            self.described.columns,
            {
                Field("name", "Column"): lambda column: column.name,
                Field("type", "Type"): _type,
                Field("missing", "Missing", percent): lambda column: column.missing or None,
                Field("holds", "Values"): _holds,
                Field("use", "In rules"): _use,
            },
        ).filled()

    def blocks(self, details: bool = False) -> Iterator[Block]:
        yield Paragraph(self.sentences(), "bold")
        yield self.table()
        if self.described.related:
            yield self._related()

    def _related(self) -> Table:
        return Table.of(
            [each for table in self.described.related for each in table.offers.items()],
            {
                Field("name", "Related"): lambda offer: offer[0],
                Field("gives", "Gives"): lambda offer: and_more(offer[1], _LISTED),
            },
        )

    def page(self) -> Page:
        sections = [Section("Columns", table=self.table(), id="columns")]
        if self.described.related:
            sections.append(Section("Related tables", table=self._related(), id="related"))
        sources = [self.described.source]
        return Page("Columns of {source}", " ".join(self.sentences()), sections, sources, {})


def _type(column: DescribedColumn) -> str:
    return _short(column.type.lower()) if column.kind is Kind.OTHER else column.kind.value


def _holds(column: DescribedColumn) -> str | None:
    if column.distinct is not None:
        values = [f"{_short(value)} ({rows:,})" for value, rows in column.values.items()]
        return and_more(values, _LISTED, column.distinct) or counted(column.distinct, "value")
    return None if column.low is None else f"{_plain(column.low)} to {_plain(column.high)}"


def _use(column: DescribedColumn) -> str | None:
    if column.skipped:
        return f"skipped: {column.skipped}"
    if column.order:
        return f"in order, from {_short(column.order[0])} to {_short(column.order[-1])}"
    start = f"{column.name} has "
    offers = [each.removeprefix(start) for each in column.offers]
    if not offers:
        return None
    verb = "has" if column.offers[0].startswith(start) else "offers"
    return f"{verb} {and_more(offers, _LISTED)}"


def _plain(value: Any) -> str:
    value = to_json(value)
    return f"{value:.7g}" if isinstance(value, float) else str(value)


def _short(text: str) -> str:
    return text if len(text) <= _LONGEST_VALUE else f"{text[: _LONGEST_VALUE - 3]}..."
