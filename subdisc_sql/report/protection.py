"""A protected release, in sentences, tables and charts."""

from collections.abc import Iterator, Sequence

from subdisc_sql.model.messages import Message
from subdisc_sql.report import charts
from subdisc_sql.report.formats import hundredths, number, percent, signed, whole
from subdisc_sql.report.tables import Cells, Field, Table
from subdisc_sql.report.verdict import coverage, exposure, leak_standard, people_at_risk
from subdisc_sql.report.view import Block, Figure, Page, Paragraph, Section, Tile, View
from subdisc_sql.results.audit import Findings
from subdisc_sql.results.protection import Association, Change, Distribution, ProtectionResult
from subdisc_sql.text import counted, joined_with_and

# A mean that blanks move by this part of a standard deviation is worth a sentence.
_NOTABLE_BIAS = 0.05


def _figure(of: Distribution, value: float | None) -> str | None:
    return None if value is None else (percent if "share" in of.figure else number)(value)


# fmt: off
_CHANGES: Cells[Change] = {
    Field("column", "Column"): lambda change: change.column,
    Field("action", "Change"): lambda change: change.action,
    Field("identifier", "Identifier", meaning="the kind of identifier that it was taken for"):
        lambda change: change.identifier,
    Field("values_before", "Values", whole, "how many different values it had"):
        lambda change: change.values_before,
    Field("values_after", "Now", whole, "how many it has now"): lambda change: change.values_after,
    Field("blanked_cells", "Blanked", whole, "the cells that were emptied"):
        lambda change: None if change.action == "dropped" else change.blanked_cells,
    Field("information_kept", "Kept", percent, "the part of its information that is left"):
        lambda change: change.information_kept,
}
_DISTRIBUTIONS: Cells[Distribution] = {
    Field("column", "Column"): lambda each: each.column,
    Field("figure", "Figure"): lambda each: each.figure,
    Field("before", "Before", str): lambda each: _figure(each, each.before),
    Field("after", "After", str, "the figure from the release, with a band taken as its middle"):
        lambda each: _figure(each, each.after),
    Field("bias_of_blanks", "Bias of blanks", signed, "how far the blanks alone move the mean"):
        lambda each: each.bias_of_blanks or None,
}
_ASSOCIATIONS: Cells[Association] = {
    Field("columns", "Columns"): lambda each: f"{each.first} and {each.second}",
    Field("before", "Before", hundredths, "the strength, from 0 to 1, like a correlation"):
        lambda each: each.before,
    Field("after", "After", hundredths): lambda each: each.after,
}
_RISKS: Cells[tuple[str, Findings]] = {
    Field("file", "File"): lambda each: each[0],
    Field("status", "Verdict"): lambda each: str(each[1].status),
    Field("people_at_risk", "People at risk", whole, "those whom the widest leak exposes"):
        lambda each: each[1].people_at_risk,
    Field("accuracy", "Best guess", percent, "how often the best way of guessing is right"):
        lambda each: each[1].strongest.accuracy,
    Field("baseline", "Blind guess", percent, "how often the commonest answer is right"):
        lambda each: each[1].strongest.baseline,
    Field("unique", "Unique", whole, "the people who are alone on a few ordinary columns"):
        lambda each: each[1].uniqueness and each[1].uniqueness.unique,
}
# fmt: on


class ProtectionView(View):
    def __init__(self, protection: ProtectionResult) -> None:
        self.protection, self.notes = protection, protection.notes
        audits = [("The source", protection.audit_before), ("The release", protection.audit)]
        self.risks = Table.of(audits, _RISKS, "The risk, before and after").filled()
        self.distributions = Table.of(
            protection.distributions, _DISTRIBUTIONS, "The columns that changed, before and after"
        ).filled()
        self.associations = Table.of(
            protection.associations, _ASSOCIATIONS, "The main associations, before and after"
        )

    def sentences(self) -> Sequence[Message]:
        return (self._headline(), *self._risk(), *self._loss(), *self._coverage())

    def _headline(self) -> Message:
        done = self.protection
        names = " or ".join(done.sensitive)
        return Message(f"{done.output} passes: a fresh audit of it finds no leak of {names}.")

    def _risk(self) -> Iterator[Message]:
        done, before = self.protection, self.protection.audit_before
        if before.people_at_risk:
            yield Message(f"The source put {people_at_risk(before)} at risk.")
        if removed := [each for each in done.changes if each.identifier]:
            fates = (
                f"{each.column} ({'dropped' if each.action == 'dropped' else 'coarsened'})"
                for each in removed
            )
            yield Message(
                f"Identifiers: {joined_with_and(fates, len(removed))}.",
                "--keep releases one as it is.",
            )
        if groups := done.audit.anonymity:
            people = counted(groups.k, "person")
            yield Message(f"Every group of {joined_with_and(groups.quasi)} has at least {people}.")
        names = joined_with_and(done.sensitive)
        if done.holds_sensitive:
            yield Message(
                f"The file holds {names}, so whoever recognises a row can read it there.",
                "--drop-sensitive writes the file without it.",
            )
        else:
            yield Message(f"The file does not hold {names}.")
        yield from exposure(done.audit, done.holds_sensitive)

    def _loss(self) -> Iterator[Message]:
        done = self.protection
        ordinary = [each for each in done.changes if not each.identifier]
        changed = sum(each.action != "unchanged" for each in ordinary)
        dropped = sum(each.action == "dropped" for each in ordinary)
        how = "dropped" if dropped == changed > 0 else "changed"
        how += f" ({dropped} of them dropped)" if 0 < dropped < changed else ""
        other = "other " * (len(ordinary) < len(done.changes))
        yield Message(
            f"It has {done.rows:,} rows, in a random order, with {changed} of {len(ordinary)} "
            f"{other}columns {how} and {done.information_kept:.0%} of their information kept."
        )
        for fit in done.explained:
            if fit.before - fit.after >= 0.01:
                yield Message(
                    f"A regression of {fit.column} on the other columns had an R² of "
                    f"{fit.before:.2f}, and now has {fit.after:.2f}: do not use this file to study "
                    f"what {fit.column} depends on."
                    if 2 * fit.after < fit.before
                    else f"A regression of {fit.column} on the other columns had an R² of "
                    f"{fit.before:.2f}, and now has {fit.after:.2f}."
                )
        spreads = {x.column: x.before for x in done.distributions if x.bias_of_blanks is None}
        for each in done.distributions:
            if abs(bias := each.bias_of_blanks or 0) > _NOTABLE_BIAS * spreads[each.column]:
                yield Message(
                    f"The blanks in {each.column} are not random: they move its mean of "
                    f"{number(each.before)} by {signed(bias)}."
                )

    def _coverage(self) -> Iterator[Message]:
        return map(Message, coverage(self.protection.audit))

    def table(self) -> Table:
        return Table.of(
            self.protection.changes, _CHANGES, "What changed, and what it cost"
        ).filled()

    def blocks(self, details: bool = False) -> Iterator[Block]:
        yield Paragraph([self._headline()], "bold")
        yield from (Paragraph([*each]) for each in (self._risk(), self._loss(), self._coverage()))
        yield from (self.risks, self.table(), self.distributions, self.associations)

    def page(self) -> Page:
        done, table, before = self.protection, self.table(), self.protection.audit_before

        def bullets(messages: Iterator[Message]) -> list[str]:
            return [each.for_readers for each in messages]

        sections = [
            Section("The risk", bullets=bullets(self._risk())),
            Section("Before and after", table=self.risks, id="risks"),
            Section("What was checked", bullets=bullets(self._coverage())),
            Section("What an analyst loses", bullets=bullets(self._loss())),
            Section(table.title, table=table, id="changes", charts="kept"),
            Section(self.distributions.title, table=self.distributions, id="distributions"),
            Section(self.associations.title, table=self.associations, id="associations"),
            Section("The same change as SQL", sql=done.sql),
        ]
        tiles = [
            Tile("Who was at risk?", whole(before.people_at_risk), f"of {before.people:,} people"),
            Tile("Who is now?", whole(done.audit.people_at_risk), "by the same audit"),
            Tile("What is kept?", percent.rough(done.information_kept), "of the information"),
        ]
        facts = {"Sensitive columns": ", ".join(done.sensitive), **leak_standard(done.audit)}
        sources = [done.source, done.output]
        return Page(
            "A source and its protected release: {source}",
            self._headline(),
            sections,
            sources,
            facts,
            (),
            tiles,
        )

    def figures(self) -> Iterator[Figure]:
        least_kept = sorted(self.protection.changes, key=lambda each: each.information_kept)
        rows = [
            {"label": x.column, "value": x.information_kept, "figure": percent(x.information_kept)}
            for x in least_kept[: charts.MOST_BARS]
        ]
        spec = charts.labelled_bars(
            rows, "Information kept", scale={"domainMax": 1}, **charts.axis_for(percent)
        )
        yield Figure("kept", "What is left of each column", spec)
