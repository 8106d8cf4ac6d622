"""A metric's move and the segments that account for it, in sentences, a table and a waterfall."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import accumulate
from typing import Any

from subdisc_sql.report import charts
from subdisc_sql.report.estimates import rows_of_units, rule_text, units_field
from subdisc_sql.report.formats import number, percent, points, signed, whole
from subdisc_sql.report.series import SeriesView
from subdisc_sql.report.tables import RANK, Cells, Field, Record, Table, by_luck
from subdisc_sql.report.view import (
    Block,
    Figure,
    Page,
    Paragraph,
    Section,
    Tile,
    View,
    counted_rows,
)
from subdisc_sql.results.comparison import (
    RECORD_KEYS,
    Comparison,
    MovedSegment,
    Noise,
    Pattern,
    Reason,
    Sharing,
)
from subdisc_sql.text import counted

_REST = "All other rows"
_NOISE = {
    Noise.ROWS: "Each row was taken as one independent observation.",
    Noise.UNITS: "The rows of a unit, in both periods, were taken as one independent observation.",
    Noise.CELLS: "Both periods hold the same combinations of values, as pre-aggregated rows do, so "
    "chance was judged by how those combinations scatter.",
}
_SHARING = {
    Sharing.SUMS: "",
    Sharing.DISTINCT: " For the contributions, each distinct value is shared equally among its "
    "rows in a period. Before and After count it whole wherever it has a row.",
    Sharing.PERCENTILE: " They are approximate: each is the segment's part in the change of the "
    "share of rows above the overall percentile. Before and After are exact.",
}
_CONTRIBUTION = "the part of the metric's change that falls to the segment"
_EFFECTS = (
    "Rate: from the change of the segment's own figure. "
    "Mix: from its becoming a larger or smaller part."
)
_CAUTION = "A segment says where the move happened, not what caused it."
# Where segments cancel out, their parts of the tiny change that is left say nothing.
_LARGEST_PART = 10


@dataclass(frozen=True, kw_only=True)
class _Line:
    """A line of the table: a `segment`, or without one the rows that are in none."""

    segment: MovedSegment | None
    predicate: str
    size: int
    before: float | None
    after: float | None
    contribution: float
    rate_effect: float | None
    mix_effect: float | None

    @property
    def text(self) -> str:
        return self.segment.brief if self.segment else _REST

    @property
    def label(self) -> str:
        return f"{self.segment.rank}. {self.text}" if self.segment else self.text

    def unlisted(self) -> Record:
        """What a page and a terminal need beside the cells."""
        text = rule_text(self.segment.conditions) if self.segment else {"parts": [_REST]}
        return {**text, "predicate": self.predicate}


class CompareView(View):
    """The view of a comparison."""

    csv_keys = RECORD_KEYS

    def __init__(self, comparison: Comparison) -> None:
        self.comparison, self.move, self.segments = comparison, comparison.move, comparison.segments
        self.notes, self.skipped = comparison.notes, comparison.skipped
        self.is_empty = not self.segments
        level, self._change = (percent, points) if self.move.is_rate else (number, signed)
        self.series = comparison.history and SeriesView(comparison.history, self.move.metric, level)
        is_moved = self._tidy(self.move.change)
        self._level = level.telling_apart(self.move.before, self.move.after) if is_moved else level

    def sentences(self) -> list[str]:
        return [*(self.series.sentences() if self.series else ()), *self._compared()]

    def _compared(self) -> list[str]:
        """What the comparison of the two periods says."""
        finding = self._finding() if self._is_searched else ()
        return [self._headline(), *self.comparison.on_history, *self._chance(), *finding]

    @property
    def _is_searched(self) -> bool:
        return not self.series or bool(self.series.history.moves)

    def table(self) -> Table:
        cells = self._cells(details=True) | {
            Field("remark", "Note"): lambda x: x.segment and _remark(x.segment)
        }
        return Table.of(self._lines, cells, unlisted=_Line.unlisted).filled()

    def blocks(self, details: bool = False) -> Iterator[Block]:
        if self.series:
            yield Paragraph(self.series.sentences(), "bold")
            yield Paragraph(self.series.sparkline(), is_verbatim=True)
        yield Paragraph(self._compared(), "bold")
        legend = [_NOISE[self.move.noise]] if self._is_searched else []
        if self._lines:
            table = Table.of(self._lines, self._cells(details), unlisted=_Line.unlisted).filled()
            records: list[Record] = []
            for line, record in zip(self._lines, table.records, strict=True):
                records.append({**record, "heading": ""})
                if line.segment and (remark := _remark(line.segment)):
                    records.append({"parts": [remark], "text": remark, "heading": ""})
            yield Table(table.fields, records, group="heading")
            legend = [self._sharing(), *[_EFFECTS] * self.move.is_ratio, *legend]
        if self.series and (others := self.series.other_moves()):
            yield Paragraph(["Other moves:", *others])
        yield Paragraph([*legend, *(self.series.legend() if self.series else ())], "dim")

    def figures(self) -> Iterator[Figure]:
        move = self.move
        if self.series:
            yield from self.series.figures(self.segments)
        steps = [(x.label, self._tidy(x.contribution)) for x in self._lines]
        steps = steps or [("All rows", move.change)]
        levels = list(accumulate((step for _, step in steps), initial=move.before))
        low, high = min(levels), max(levels)
        # A move is often small beside the level, so the axis starts near it and not at zero.
        margin = (high - low) / 3 or abs(high) or 1
        floor = max(low - margin, 0) if low >= 0 else low - margin

        def total(label: str, value: float) -> Record:
            bar = {"start": floor, "value": value, "is_muted": True}
            return bar | {"label": label, "figure": self._level(value)}

        change = self._change.fitted(step for _, step in steps)
        bars = [
            {
                "label": label,
                "start": start,
                "value": end,
                "figure": change(step),
                "colour": charts.BAR if end >= start else charts.WARM,
            }
            for (label, step), start, end in zip(steps, levels, levels[1:], strict=False)
        ]
        scale = {"domain": [floor, high + margin / 10], "nice": False, "zero": False}
        all_bars = [total("Before", move.before), *bars, total("After", move.after)]
        spec = charts.labelled_bars(all_bars, "Metric", scale=scale, **charts.axis_for(self._level))
        yield Figure("waterfall", f"{move.metric}, from before to after", spec)

    def page(self) -> Page:
        comparison, move = self.comparison, self.move
        headline, *lead = self.sentences()
        tiles = [
            Tile(f"What was it {period}?", self._level(value), f"over {counted(rows, 'row')}")
            for period, value, rows in (
                ("before", move.before, move.rows_before),
                ("after", move.after, move.rows_after),
            )
        ]
        tiles.append(Tile("How far did it move?", self._change(move.change), self._growth()))
        caution = f"{_NOISE[move.noise]} {_CAUTION}"
        sections = [
            *(self.series.sections() if self.series else ()),
            Section(
                "From before to after",
                "Each bar starts where the one above it ends. Blue raises the metric, and orange "
                "lowers it. The axis need not start at zero.",
                charts="waterfall",
            ),
            Section("The segments", self._sharing(), self.table(), "rules"),
            counted_rows("segment", comparison.population, caution),
        ]
        before, after = self.series.periods() if self.series else comparison.asked[:2]
        facts = {
            "Metric": move.metric,
            "Before": before,
            "After": after,
            "Where": comparison.asked.where,
            "Run": comparison.name,
            "Compared": f"{comparison.created_at:%Y-%m-%d %H:%M %Z}",
        }
        title = f"Why {move.metric} moved in {{source}}"
        return Page(title, headline, sections, move.sources, facts, lead, tiles)

    @cached_property
    def _lines(self) -> list[_Line]:
        """The segments, and then the other rows."""
        move, segments = self.move, self.segments
        lines = [
            _Line(
                segment=each,
                predicate=each.predicate,
                size=each.size,
                before=each.before,
                after=each.after,
                contribution=each.contribution,
                rate_effect=each.rate_effect,
                mix_effect=each.mix_effect,
            )
            for each in segments
        ]
        if not segments or not move.rest_rows:
            return lines
        any_segment = " OR ".join(f"({each.predicate})" for each in segments)
        rest = _Line(
            segment=None,
            predicate=f"({any_segment}) IS NOT TRUE",
            size=move.rest_rows,
            before=move.rest_before,
            after=move.rest_after,
            contribution=move.unexplained,
            rate_effect=_left(move.rate_effect, [each.rate_effect for each in segments]),
            mix_effect=_left(move.mix_effect, [each.mix_effect for each in segments]),
        )
        return [*lines, rest]

    def _cells(self, details: bool) -> dict[Field, Callable[[_Line], Any]]:
        volume = "the denominator" if self.move.is_ratio else "the rows"
        rows = Field("size", "Rows", whole, "the segment's rows in both periods")
        units = units_field(self.comparison.unit_noun)
        shares = Field("shares", "Share", str, f"its part of {volume}, before and after")
        luck = by_luck("single out a segment so clearly, among all those tried")
        level = partial(Field, figure=self._level, quantity="metric")
        change = partial(Field, figure=self._change, quantity="change")
        before = level("before", "Before", meaning="the metric over the segment's earlier rows")
        after = level("after", "After", meaning="the metric over its later rows")
        contribution = change("contribution", "Contribution", meaning=_CONTRIBUTION)
        part = Field("part", "Of change", "{:.0%}".format, "the contribution over the whole change")
        rate = change(
            "rate_effect", "Rate", meaning="from its own figure's change", plain="By rate"
        )
        mix = change("mix_effect", "Mix", meaning="from the change of its share", plain="By mix")
        cells: Cells[_Line] = {
            RANK: lambda x: x.segment.rank if x.segment else "",
            Field("text", "Segment", style="rule"): lambda x: x.text,
            rows: lambda x: x.size,
            **dict.fromkeys(units, lambda x: x.segment and x.segment.units),
            before: lambda x: x.before,
            after: lambda x: x.after,
            shares: lambda x: x.segment and _shares(x.segment),
            contribution: lambda x: self._tidy(x.contribution),
            part: lambda x: self._part(x.contribution),
            rate: lambda x: x.rate_effect and self._tidy(x.rate_effect),
            mix: lambda x: x.mix_effect and self._tidy(x.mix_effect),
            luck: lambda x: x.segment and x.segment.p_adjusted,
        }
        hidden = () if details else (rows, shares, luck)
        return {field: cell for field, cell in cells.items() if field not in hidden}

    def _part(self, contribution: float) -> float | None:
        """A contribution over the whole change, where that tells something."""
        change = self._tidy(self.move.change)
        is_telling = abs(contribution) < _LARGEST_PART * abs(change)
        return round(contribution / change, 2) + 0.0 if is_telling else None

    def _tidy(self, figure: float) -> float:
        """Zero, in place of what rounding leaves of it."""
        level = max(abs(self.move.before), abs(self.move.after))
        return 0.0 if abs(figure) < 1e-12 * level else figure

    def _growth(self) -> str:
        before, after = self.move.before, self.move.after
        return f"{after / before - 1:+.1%}" if before > 0 and after >= 0 else ""

    def _headline(self) -> str:
        move, units, noun = self.move, self.comparison.units, self.comparison.unit_noun
        before, after = self._level(move.before), self._level(move.after)
        subject, asked = move.metric, self.comparison.asked
        if self.series:
            subject = "In {1}, against {0}, ".format(*self.series.periods()) + subject
        elif asked.before and asked.after:
            subject = f"From {asked.before} to {asked.after}, {subject}"
        rows = f"over {whole(move.rows_before)} and {counted(move.rows_after, 'row')}"
        if units is not None:
            rows = f"over {rows_of_units(move.rows, units, noun)}"
        if not self._tidy(move.change):
            return f"{subject} stayed at {before}, {rows}{self._lengths()}."
        way = "rose" if move.change > 0 else "fell"
        size = ", ".join(filter(None, [self._change(move.change), self._growth()]))
        return f"{subject} {way} from {before} to {after} ({size}), {rows}{self._lengths()}."

    def _lengths(self) -> str:
        """The end of the headline, where periods of unequal length would mislead."""
        if (lengths := self.move.lengths) is None:
            return ""
        move, unit = self.move, lengths.unit
        unequal = f", but in {number(lengths.before)} and {number(lengths.after)} {unit}s"
        if move.sharing is Sharing.DISTINCT:
            return f"{unequal}, and a longer period sees more distinct values"
        before, after = move.before / lengths.before, move.after / lengths.after
        growth = f" ({after / before - 1:+.1%})" if before > 0 and after >= 0 else ""
        return f"{unequal}: per {unit}, that is {number(before)} and {number(after)}{growth}"

    def _chance(self) -> Iterator[str]:
        margin, change = self.move.change_margin, self._tidy(self.move.change)
        if margin and change and abs(change) < margin:
            reach = self._change(margin).removeprefix("+")
            yield f"That is within chance: sampling error alone could move it by {reach}."

    def _finding(self) -> Iterator[str]:
        move, count = self.move, len(self.segments)
        if not count:
            yield "No segment moved unlike the rest: as far as the rows tell, all moved alike."
            return
        if move.verdict is Pattern.SIMPSON:
            way = "fell" if move.change > 0 else "rose"
            yield (
                f"This is Simpson's paradox: it {way} in each segment and in the other rows. "
                "Only the mix of segments moved the total."
            )
        elif move.verdict is Pattern.MIX:
            yield "The move is only mix: segments changed in size, but hardly in themselves."
        yield from self._main_segments()

    def _main_segments(self) -> Iterator[str]:
        """The segments that made the move, apart from those that held it back."""
        change = self._tidy(self.move.change)
        along = [each for each in self.segments if each.contribution * change >= 0]
        against = [each for each in self.segments if each.contribution * change < 0]
        if along:
            main = max(along, key=lambda each: abs(each.contribution))
            way = "rise" if change > 0 else "fall"
            part = self._part(main.contribution)
            amount = (
                f"contributes {self._change(self._tidy(main.contribution))}"
                if not part
                else f"alone accounts for more than the whole {way}"
                if part > 1
                else f"accounts for {part:.0%} of the {way}"
            )
            yield f"{main.brief} {amount}{self._own_move(main)}."
            if others := [each for each in along if each is not main]:
                total = sum(each.contribution for each in others)
                part, s = self._part(total), "s" * (len(others) == 1)
                added = f"{part:.0%}" if part else self._change(self._tidy(total))
                yield f"{counted(len(others), 'more segment')} add{s} {added}."
        if against:
            main = max(against, key=lambda each: abs(each.contribution))
            more = f" and {counted(len(against) - 1, 'more segment')}" * (len(against) > 1)
            total = sum(each.contribution for each in against)
            alone = "" if along or more else self._own_move(main)
            yield f"{main.brief}{more} pulled the other way, by {self._change(total)}{alone}."

    def _own_move(self, segment: MovedSegment) -> str:
        if abs(segment.mix_effect or 0) > abs(segment.rate_effect or 0):
            return f": its share went from {_shares(segment)}"
        if segment.before is None or segment.after is None:
            return ""
        return f": there it went from {self._level(segment.before)} to {self._level(segment.after)}"

    def _sharing(self) -> str:
        overlap = " Rows in several segments are shared among them."
        added = "The contributions add up to the change." + overlap * (len(self._lines) > 2)
        return added + _SHARING[self.move.sharing]


def _left(whole_effect: float | None, parts: list[float | None]) -> float | None:
    return None if whole_effect is None else whole_effect - sum(each or 0 for each in parts)


def _shares(segment: MovedSegment) -> str:
    return f"{percent(segment.share_before)} to {percent(segment.share_after)}"


def _remark(segment: MovedSegment) -> str | None:
    remarks = []
    if segment.reason in (Reason.APPEARED, Reason.VANISHED):
        remarks.append(segment.reason.value)
    elif abs(segment.mix_effect or 0) > abs(segment.rate_effect or 0):
        remarks.append(f"its share went from {_shares(segment)}")
    if segment.against:
        remarks.append("moved against the total")
    return "; ".join(remarks) or None
