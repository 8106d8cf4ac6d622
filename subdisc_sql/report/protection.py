"""A protected release, in sentences, tables and charts."""

from collections.abc import Iterator, Sequence

from subdisc_sql.model.messages import Message
from subdisc_sql.report import charts
from subdisc_sql.report.tables import Cells, Field, Table, percent, whole
from subdisc_sql.report.verdict import CAVEAT, gaps, headline
from subdisc_sql.report.view import Block, Figure, Page, Paragraph, Section, View
from subdisc_sql.results.protection import Change, ProtectionResult
from subdisc_sql.text import joined_with_and

# fmt: off
_CHANGES: Cells[Change] = {
    Field("column", "Column"): lambda change: change.column,
    Field("action", "Change"): lambda change: change.action,
    Field("values_before", "Values", whole, "how many different values it had"):
        lambda change: change.values_before,
    Field("values_after", "Now", whole, "how many it has now"): lambda change: change.values_after,
    Field("blanked_cells", "Blanked", whole, "the cells that were emptied"):
        lambda change: change.blanked_cells,
    Field("information_kept", "Kept", percent, "the part of its information that is left"):
        lambda change: change.information_kept,
}
# fmt: on


class ProtectionView(View):
    def __init__(self, protection: ProtectionResult) -> None:
        self.protection, self.notes = protection, protection.notes

    def sentences(self) -> Sequence[Message]:
        done, anonymity = self.protection, self.protection.audit.anonymity
        changed = sum(each.action != "unchanged" for each in done.changes)
        groups = (
            f" Every group of {joined_with_and(anonymity.quasi)} has at least {anonymity.k:,} rows."
            if anonymity
            else ""
        )
        facts = (
            f"Wrote {done.output}: {done.rows:,} rows, with {changed} of {len(done.changes)} "
            f"columns changed and {done.information_kept:.0%} of their information kept.",
            f"A fresh audit of the file: {headline(done.audit)}{groups}",
            f"The file still holds {joined_with_and(done.sensitive)}, so that it can be audited. "
            "Leave that out of what you publish, unless it is meant to be read.",
            *gaps(done.audit),
            CAVEAT,
        )
        return tuple(map(Message, facts))

    def table(self) -> Table:
        return Table.of(self.protection.changes, _CHANGES, "What changed, and what it cost")

    def blocks(self, details: bool = False) -> Iterator[Block]:
        first, *others = self.sentences()
        yield from (Paragraph([first], "bold"), Paragraph(others), self.table())

    def page(self) -> Page:
        done, table = self.protection, self.table()
        first, *others = (each.for_readers for each in self.sentences())
        sections = [
            Section("The release", bullets=others),
            Section(table.title, table=table, id="changes", charts="kept"),
            Section("The same change as SQL", sql=done.sql),
        ]
        facts = {"Sensitive columns": ", ".join(done.sensitive)}
        return Page("A release of {source}", first, sections, [done.source, done.output], facts)

    def figures(self) -> Iterator[Figure]:
        least_kept = sorted(self.protection.changes, key=lambda each: each.information_kept)
        rows = [
            {"label": x.column, "value": x.information_kept, "figure": percent(x.information_kept)}
            for x in least_kept[: charts.MOST_BARS]
        ]
        spec = charts.labelled_bars(
            rows, "Information kept", scale={"domainMax": 1}, **charts.share_axis()
        )
        yield Figure("kept", "What is left of each column", spec)
