"""What a dry run says."""

from collections.abc import Iterator, Sequence

from subdisc_sql.report.formats import whole
from subdisc_sql.report.tables import Field, Table
from subdisc_sql.report.view import Block, Page, Paragraph, Section, View
from subdisc_sql.results.plan import PlannedRun, PlannedTable
from subdisc_sql.text import and_more, counted

_COLUMNS_LISTED = 50


class PlanView(View):
    def __init__(self, plan: PlannedRun) -> None:
        self.plan = plan

    def sentences(self) -> Sequence[str]:
        first, *others = self.plan.tables
        further = f", and {counted(len(others), 'further table')}" if others else ""
        return [
            f"{self.plan.command} would read {first.table} {_how_often(first)}{further}.",
            "This was a dry run: no row was read, and nothing was written.",
        ]

    def table(self) -> Table:
        return Table.of(
            self.plan.tables,
            {
                Field("table", "Table"): lambda each: each.table,
                Field("role", "Role"): lambda each: each.role,
                Field("rows", "Rows", whole): lambda each: each.rows,
                Field("size", "Size"): _size,
                Field("columns", "Columns", whole): lambda each: each.columns and len(each.columns),
                Field("scans", "Scans", whole): lambda each: each.scans,
            },
        ).filled()

    def blocks(self, details: bool = False) -> Iterator[Block]:
        yield Paragraph(self.sentences(), "bold")
        yield self.table()
        for each in self.plan.tables:
            yield Paragraph([_on_columns(each)])
            yield _steps(each)
        if remarks := self._remarks():
            yield Paragraph(remarks, "dim")

    def page(self) -> Page:
        sections = [Section("Tables", table=self.table(), id="tables", bullets=self._remarks())]
        sections += [
            Section(each.table, _on_columns(each), _steps(each), f"steps-{at}")
            for at, each in enumerate(self.plan.tables)
        ]
        sources = [each.table for each in self.plan.tables]
        return Page("A dry run on {source}", " ".join(self.sentences()), sections, sources, {})

    def _remarks(self) -> list[str]:
        remarks = []
        if not self.plan.scratch_tables:
            remarks.append("With no scratch tables, every statement reads the source again.")
        if any(each.scans > 1 for each in self.plan.tables):
            remarks.append(
                "The scans are estimates, and most read only some columns. Keys, dates, free "
                "text and a unit add more."
            )
        return remarks


def _how_often(table: PlannedTable) -> str:
    return "once" if table.scans == 1 else f"about {table.scans:,} times"


def _on_columns(table: PlannedTable) -> str:
    if table.columns is None:
        return f"The columns of {table.table} are known only once it is read."
    return f"{table.table} has the columns {and_more(table.columns, _COLUMNS_LISTED)}."


def _steps(table: PlannedTable) -> Table:
    return Table.of(
        table.steps,
        {
            Field("step", "Step"): lambda x: x.step,
            Field("scans", "Scans", whole): lambda x: x.scans,
        },
    )


def _size(table: PlannedTable) -> str | None:
    if table.bytes is None:
        return None
    power = min((len(str(table.bytes)) - 1) // 3, 4)
    return f"{table.bytes / 1000**power:,.{min(power, 1)}f} {('B', 'kB', 'MB', 'GB', 'TB')[power]}"
