"""A metric's move and the segments that account for it, in sentences, a table and a waterfall."""

import re
from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate

from subdisc_sql.report import charts
from subdisc_sql.report.estimates import RunView, rule_text
from subdisc_sql.report.tables import (
    RANK,
    Field,
    Record,
    Table,
    by_luck,
    number,
    percent,
    signed,
    whole,
)
from subdisc_sql.report.view import Block, Figure, Page, Paragraph, Section, Tile
from subdisc_sql.results.rule_set import Rule, Run
from subdisc_sql.text import counted

_REST = "All other rows"
_TWO_FILES = re.compile(r"(?s)(.*?\.\w+) and (.*)")
_NOISE = {
    "rows": "Each row was taken as one independent observation.",
    "units": "Rows that share a unit were taken together as one observation.",
    "cells": "Both periods hold the same combinations of values, as pre-aggregated rows do, so "
    "chance was judged by how those combinations scatter.",
}
_EFFECTS = (
    "Rate: from the change of the segment's own figure. "
    "Mix: from its becoming a larger or smaller part."
)
_CAUTION = (
    "A segment says where the move happened, not what caused it. To list a segment's rows, put "
    "its SQL after WHERE, together with this condition for the rows that were counted:"
)
# Where segments cancel out, their parts of the tiny change that is left say nothing.
_LARGEST_PART = 10


class CompareView(RunView):
    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.totals = run.rule_set.figures
        self.is_ratio = self.totals["rate_effect"] is not None

    @cached_property
    def records(self) -> list[Record]:
        """The segments, and then the other rows."""
        rule_set, totals = self.run.rule_set, self.totals
        records = [self._record(rule) for rule in rule_set.rules]
        if records and rule_set.uncovered_rows:
            rest = {key: totals[f"rest_{key}"] for key in ("before", "after")}
            for key in ("rate_effect", "mix_effect") if self.is_ratio else ():
                rest[key] = self._tidy(totals[key] - sum(each[key] for each in records))
            rest |= {"rank": "", "text": _REST, "parts": [_REST], "size": rule_set.uncovered_rows}
            any_segment = " OR ".join(f"({rule.predicate})" for rule in rule_set.rules)
            rest["predicate"] = f"({any_segment}) IS NOT TRUE"
            records.append(rest | self._contributing(totals["unexplained"]))
        return records

    def sentences(self) -> list[str]:
        return [self._move(), *self._chance(), *self._finding()]

    def table(self) -> Table:
        volume = "the denominator" if self.is_ratio else "the rows"
        fields = [
            RANK,
            Field("text", "Segment", style="rule"),
            Field("size", "Rows", whole, "the segment's rows in both periods"),
            Field("before", "Before", self._level, "the metric over the segment's earlier rows"),
            Field("after", "After", self._level, "the metric over its later rows"),
            Field("shares", "Share", str, f"its part of {volume}, before and after"),
            Field("contribution", "Contribution", signed, self.run.rule_set.wording.meaning),
            Field("part", "Of change", "{:.0%}".format, "the contribution over the whole change"),
            Field("rate_effect", "Rate", signed, "from its own figure's change", plain="By rate"),
            Field("mix_effect", "Mix", signed, "from the change of its share", plain="By mix"),
            by_luck("single out a segment so clearly, among all those tried"),
            Field("remark", "Note"),
        ]
        return Table(fields, self.records).filled()

    def blocks(self, details: bool = False) -> Iterator[Block]:
        yield Paragraph(self.sentences(), "bold")
        legend = [_NOISE[self.totals["noise"]]]
        if self.records:
            hidden = {"remark"} if details else {"remark", "size", "shares", "p_adjusted"}
            fields = [each for each in self.table().fields if each.key not in hidden]
            lines = [{**line, "heading": ""} for each in self.records for line in _lines(each)]
            yield Table(fields, lines, group="heading")
            legend = [self._sharing(), *[_EFFECTS] * self.is_ratio, *legend]
        yield Paragraph(legend, "dim")

    def figures(self) -> Iterator[Figure]:
        totals = self.totals
        steps = self.records or [{"rank": "", "text": "All rows", "contribution": totals["change"]}]
        levels = list(accumulate((x["contribution"] for x in steps), initial=totals["before"]))
        low, high = min(levels), max(levels)
        # A move is often small beside the level, so the axis starts near it and not at zero.
        margin = (high - low) / 3 or abs(high) or 1
        floor = max(low - margin, 0) if low >= 0 else low - margin

        def total(period: str) -> Record:
            bar = {"start": floor, "value": totals[period], "is_muted": True}
            return bar | {"label": period.capitalize(), "figure": self._level(totals[period])}

        bars = [
            {
                "label": f"{step['rank']}. {step['text']}" if step["rank"] else step["text"],
                "start": start,
                "value": end,
                "figure": signed(step["contribution"]),
                "colour": charts.BAR if end >= start else charts.WARM,
            }
            for step, start, end in zip(steps, levels, levels[1:], strict=False)
        ]
        scale = {"domain": [floor, high + margin / 10], "nice": False, "zero": False}
        spec = charts.labelled_bars([total("before"), *bars, total("after")], "Metric", scale=scale)
        yield Figure("waterfall", f"{totals['metric']}, from before to after", spec)

    def page(self) -> Page:
        run, totals = self.run, self.totals
        headline, *lead = self.sentences()
        tiles = [
            Tile(
                f"What was it {period}?",
                self._level(totals[period]),
                f"over {counted(totals[f'rows_{period}'], 'row')}",
            )
            for period in ("before", "after")
        ]
        tiles.append(Tile("How far did it move?", signed(totals["change"]), self._growth()))
        sections = [
            Section(
                "From before to after",
                "Each bar starts where the one above it ends. Blue raises the metric, and orange "
                "lowers it. The axis need not start at zero.",
                charts="waterfall",
            ),
            Section("The segments", self._sharing(), self.table(), "rules"),
            Section(
                "Before you act on it", f"{_NOISE[totals['noise']]} {_CAUTION}", sql=run.population
            ),
        ]
        facts = {
            "Metric": totals["metric"],
            "Before": run.options["before"],
            "After": run.options["after"],
            "Where": run.options["where"],
            "Run": run.name,
            "Compared": f"{run.created_at:%Y-%m-%d %H:%M %Z}",
        }
        title = f"Why {totals['metric']} moved in {{source}}"
        files = None if run.options["before"] else _TWO_FILES.fullmatch(run.source)
        sources = files.groups() if files else [run.source]
        return Page(title, headline, sections, sources, facts, lead, tiles)

    def _record(self, rule: Rule) -> Record:
        shares = f"{percent(rule.extras['share_before'])} to {percent(rule.extras['share_after'])}"
        reason = rule.extras["reason"]
        remarks = [reason] if reason in ("appeared", "vanished") else []
        is_mostly_mix = abs(rule.extras["mix_effect"] or 0) > abs(rule.extras["rate_effect"] or 0)
        remarks = remarks or [f"its share went from {shares}"] * is_mostly_mix
        remarks += ["moved against the total"] * rule.extras["against"]
        effects = {key: self._tidy(rule.extras[key]) for key in ("rate_effect", "mix_effect")}
        return {
            **rule.figures,
            **effects,
            **self._contributing(rule.extras["contribution"]),
            **rule_text(rule),
            "shares": shares,
            "remark": "; ".join(remarks) or None,
        }

    def _contributing(self, contribution: float) -> dict[str, float | None]:
        change = self._tidy(self.totals["change"])
        is_telling = change and abs(contribution) < _LARGEST_PART * abs(change)
        part = round(contribution / change, 2) + 0.0 if change and is_telling else None
        return {"contribution": self._tidy(contribution), "part": part}

    def _tidy(self, figure: float | None) -> float | None:
        """Zero, in place of what rounding leaves of it."""
        level = max(abs(self.totals["before"]), abs(self.totals["after"]))
        return 0.0 if figure and abs(figure) < 1e-12 * level else figure

    def _level(self, value: float) -> str:
        """With the digits that it takes to tell before from after."""
        before, after = self.totals["before"], self.totals["after"]
        is_blurred = number(before) == number(after) and self._tidy(after - before)
        return f"{value:,.8g}" if is_blurred else number(value)

    def _growth(self) -> str:
        before, after = self.totals["before"], self.totals["after"]
        return f"{after / before - 1:+.1%}" if before > 0 and after >= 0 else ""

    def _move(self) -> str:
        totals = self.totals
        before, after = self._level(totals["before"]), self._level(totals["after"])
        rows = f"over {whole(totals['rows_before'])} and {counted(totals['rows_after'], 'row')}"
        if not self._tidy(totals["change"]):
            return f"{totals['metric']} stayed at {before}, {rows}."
        way = "rose" if totals["change"] > 0 else "fell"
        size = ", ".join(filter(None, [signed(totals["change"]), self._growth()]))
        return f"{totals['metric']} {way} from {before} to {after} ({size}), {rows}."

    def _chance(self) -> Iterator[str]:
        margin, change = self.totals["change_margin"], self._tidy(self.totals["change"])
        if margin and change and abs(change) < margin:
            yield f"That is within chance: sampling error alone could move it by {number(margin)}."

    def _finding(self) -> Iterator[str]:
        totals, rules = self.totals, self.run.rule_set.rules
        if not rules:
            yield "No segment moved unlike the rest: as far as the rows tell, all moved alike."
            return
        if totals["verdict"] == "simpson":
            way = "fell" if totals["change"] > 0 else "rose"
            yield (
                f"This is Simpson's paradox: it {way} in each segment and in the other rows. "
                "Only the mix of segments moved the total."
            )
        elif totals["verdict"] == "mix":
            yield "The move is only mix: segments changed in size, but hardly in themselves."
        explained = self._contributing(totals["change"] - totals["unexplained"])
        s = "s" * (len(rules) == 1)
        amount = f"contribute{s} {signed(explained['contribution'] or 0)}"
        if (part := explained["part"]) and part > 0:
            amount = f"account{s} for {part:.0%} of the change"
        yield f"{counted(len(rules), 'segment')} moved unlike the rest, and {amount}."

    def _sharing(self) -> str:
        overlap = " Rows in several segments are shared among them."
        return "The contributions add up to the change." + overlap * (len(self.records) > 2)


def _lines(record: Record) -> Iterator[Record]:
    yield record
    if remark := record.get("remark"):
        yield {"parts": [remark], "text": remark}
