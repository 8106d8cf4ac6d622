"""How each column of a source was read, and what mining would make of it."""

import math
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from subdisc_sql.arrays import batched
from subdisc_sql.columns import Column, Kind, in_words, value_text
from subdisc_sql.commands.dry_run import plannable
from subdisc_sql.commands.keywords import DescribeKeywords
from subdisc_sql.counting.features.cuts import typed_value
from subdisc_sql.counting.features.derived_columns import profile_with_derived
from subdisc_sql.counting.features.profile import Categories, Histogram
from subdisc_sql.counting.features.related_columns import offered_aggregates
from subdisc_sql.model.declarations import checked, takes
from subdisc_sql.model.options import DESCRIBING, Options
from subdisc_sql.queries.build import sql
from subdisc_sql.report.description import DescriptionView
from subdisc_sql.report.text import terminal_lines
from subdisc_sql.report.view import View
from subdisc_sql.report.viewable import Viewable
from subdisc_sql.results.description import DescribedColumn, DescribedSource, DescribedTable
from subdisc_sql.results.serialise import json_object
from subdisc_sql.sources.opening import open_source
from subdisc_sql.sources.options import READING, split_options
from subdisc_sql.sources.population import Population, one_spelling_each
from subdisc_sql.sources.targets import labelled_rows

if TYPE_CHECKING:
    import pandas as pd

_VALUES_SHOWN = 5


class Description(DescribedSource, Viewable):
    """A source's columns, with the `notes` of reading it."""

    def view(self) -> View:
        return DescriptionView(self)

    def to_dict(self) -> dict[str, Any]:
        """The object that `subdisc describe --format json` prints."""
        return json_object(self)

    def to_records(self) -> list[dict[str, Any]]:
        """One dictionary for each column."""
        return list(self.to_dict()["columns"])

    def to_pandas(self) -> "pd.DataFrame":
        """One row for each column."""
        import pandas as pd

        return pd.DataFrame(self.to_records())

    def __repr__(self) -> str:
        lines = (line for line, _ in terminal_lines(self.view().blocks(), 100))
        return "\n".join([*lines, *self.notes]).rstrip()


@plannable
@takes(DESCRIBING, READING)
def describe(source: Any, **options: Unpack[DescribeKeywords]) -> Description:
    """Show how each column of a source is read, and what it offers to rules, before any mining."""
    reading, given = split_options(options)
    resolved = Options(**{"derive": True, **checked(DESCRIBING, given)}, target="1 = 1")
    with open_source(source, reading) as opened:
        every_row = one_spelling_each(labelled_rows(opened, resolved))
        population, profile = profile_with_derived(every_row, resolved)
        relation = population.relation
        derived = {each.name: each for each in relation.derived}
        shown = [
            each
            for each in relation.columns
            if opened.has_column(each.name) or derived[each.name].recipe == "field"
        ]
        related = _related_tables(every_row, resolved)
        missing, rows = _missing_shares(population, shown), population.size

    profiles = {each.column.name: each for each in profile.columns}
    reasons = {each.column: each.reason for each in (*population.skipped, *profile.skipped)}
    reasons |= {
        each.name: "not in --only"
        for each in opened.columns
        if opened.only and each.name not in opened.only
    }
    reasons |= dict.fromkeys(resolved.ignore, "left out by --ignore")
    offers: dict[str, list[str]] = {}
    members = (each for each in profile.columns if each.column.kind is Kind.HAS)
    # Of a column's two values, true is the last.
    sizes = {each.column.name: each.counts[-1].sum() for each in members}
    for each in sorted(relation.derived, key=lambda each: -sizes.get(each.name, 0)):
        if each.recipe == "field" or (each.recipe != "sql" and each.name in profiles):
            offers.setdefault(next(iter(each.inputs)), []).append(each.name)

    def described(column: Column) -> DescribedColumn:
        name, kind, own = column.name, column.kind, offers.get(column.name, [])
        found = profiles.get(name)
        if own == [f"seconds({name})"]:
            found = profiles[own.pop()]
            kind = found.column.kind
        return DescribedColumn(
            name,
            kind,
            column.type_name,
            missing[name],
            **(_summary(found) if found else {}),
            offers=tuple(own),
            skipped=reasons.get(name),
            expression=derived[name].expression if name in derived else None,
        )

    notes = tuple(dict.fromkeys((*opened.notes, *population.notes)))
    columns = tuple(map(described, shown))
    return Description(opened.description, rows, columns, notes, dict(opened.read_options), related)


def _related_tables(population: Population, options: Options) -> tuple[DescribedTable, ...]:
    if (related := population.relation.related) is None:
        return ()
    joined = related.relationships
    offers: dict[str, dict[str, tuple[str, ...]]] = {each.name: {} for each in joined.tables}
    for each in offered_aggregates(population, options):
        held = each.argument or each.label_column
        own, subject = offers[held.table if held else each.table], held.name if held else each.table
        own[subject] = (*own.get(subject, ()), each.name)
    return tuple(
        DescribedTable(
            each.name,
            each.role.value,
            joined.join_text(each.name, "source"),
            each.matched_share,
            each.time.name if each.time else None,
            offers[each.name],
        )
        for each in joined.tables
    )


def _missing_shares(population: Population, columns: list[Column]) -> dict[str, float]:
    shares = {}
    for names in batched([each.name for each in columns], population.engine.batch_width):
        counts = [sql("count(:x)", x=population.field(name)) for name in names]
        query = sql("SELECT :counts FROM :rows", counts=counts, rows=population.rows(names))
        for name, present in zip(names, population.engine.rows(query)[0], strict=True):
            shares[name] = (population.size - present) / population.size
    return shares


def _summary(profile: Categories | Histogram) -> dict[str, Any]:
    kind = profile.column.kind
    if isinstance(profile, Histogram):
        return {"low": _end(profile.lows[0], kind), "high": _end(profile.highs[-1], kind)}
    sizes = profile.counts.sum(axis=1)
    commonest = np.argsort(-sizes, kind="stable")[:_VALUES_SHOWN]
    values = {value_text(profile.values[at]): round(sizes[at]) for at in commonest}
    order = profile.order.values if profile.order else ()
    return {"distinct": profile.distinct, "values": values, "order": order}


def _end(number: float, kind: Kind) -> Any:
    if math.isinf(number):
        return "infinity" if number > 0 else "-infinity"
    value = typed_value(number, kind)
    return in_words(value, kind) or value
