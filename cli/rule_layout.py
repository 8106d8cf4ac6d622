"""The rule table in a terminal of any width. A rule's text is broken up, but never cut."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence

from rich.cells import cell_len

from .rule_lines import Line, Section, figure_headings
from .text import printable

_GAP = "  "
_RULE = "Rule"


class RuleLayout:
    """Rank, text and figures, in columns that all sections share.

    Text that is too wide for its column takes whole lines, and its figures go beneath it.
    """

    def __init__(self, sections: Sequence[Section], width: int) -> None:
        lines = [line for section in sections for line in section.lines]
        self._figure_widths = {
            heading: max(len(heading), *(len(line.figures.get(heading, "")) for line in lines))
            for heading in figure_headings(sections)
        }
        self._width = width
        self._rank_width = max(len(line.rank or "#") for line in lines)
        self._full_width = width - self._rank_width - len(_GAP)
        room = self._full_width - len(self._figures({}))
        longest = max(cell_len(_wrapped(line, width)[-1]) for line in lines if line.figures)
        self._text_width = max(len(_RULE), min(longest, room))

    def render(self, section: Section) -> Iterator[tuple[str, str | None]]:
        """Each row of the section, with its style."""
        for row in textwrap.wrap(printable(section.heading), self._width):
            yield row, "bold"
        headings = {heading: heading for heading in self._figure_widths}
        yield self._row("#", _RULE, headings), "bold"
        for line in section.lines:
            for row in self._rows(line):
                yield row, "dim" if line.rank is None else None

    def _rows(self, line: Line) -> Iterator[str]:
        texts = _wrapped(line, self._text_width if line.figures else self._full_width)
        if line.figures and max(map(cell_len, texts)) > self._text_width:
            texts = _wrapped(line, self._full_width)
            texts += [""] * (cell_len(texts[-1]) > self._text_width)
        for index, text in enumerate(texts):
            rank = line.rank if index == 0 else None
            yield self._row(rank or "", text, line.figures if index == len(texts) - 1 else {})

    def _row(self, rank: str, text: str, figures: Mapping[str, str]) -> str:
        padding = " " * (self._text_width - cell_len(text))
        return f"{rank:>{self._rank_width}}{_GAP}{text}{padding}{self._figures(figures)}".rstrip()

    def _figures(self, figures: Mapping[str, str]) -> str:
        widths = self._figure_widths.items()
        return "".join(_GAP + figures.get(heading, "").rjust(width) for heading, width in widths)


def _wrapped(line: Line, width: int) -> list[str]:
    """The text in rows of at most `width` cells, but for a part that is wider on its own."""
    indent = _GAP if line.rank is None else ""
    first, *others = map(printable, line.parts)
    rows = [indent + first]
    for part in others:
        if cell_len(f"{rows[-1]} {part}") <= width:
            rows[-1] += f" {part}"
        else:
            rows.append(indent + _GAP + part)
    return rows
