"""Where a line of text may break: between conditions, and never within one."""

import re
import textwrap
from collections.abc import Iterable, Iterator
from typing import Self

from subdisc_sql.report.tables import Table

_TERM = r"""(?:[^\s'"]|'[^']*'|"[^"]*")+"""
_COMPARISON = rf"{_TERM}(?: (?:[<>!]=|<>|[<>=]) {_TERM})+|{_TERM} is (?:not )?missing"
# No printable text has this character, so it can stand for a space that must not break.
_BOUND_SPACE = "\0"


class LineBreaks:
    """Finds the conditions in a text: those that it was given, and any plain comparison."""

    def __init__(self, conditions: Iterable[str] = ()) -> None:
        known = sorted({each for each in conditions if " " in each}, key=len, reverse=True)
        self._pattern = re.compile(
            rf"(?<!\S)((?:{'|'.join([*map(re.escape, known), _COMPARISON])})\S*)"
        )

    @classmethod
    def of(cls, tables: Iterable[Table]) -> Self:
        """Know the conditions of the rules in these tables."""
        of_rules = (table for table in tables if any(x.style == "rule" for x in table.fields))
        records = (record for table in of_rules for record in table.records)
        return cls(each for record in records for each in record.get("conditions", ()))

    def pieces(self, text: str) -> Iterator[tuple[str, bool]]:
        """The text in pieces, each with whether it is a condition."""
        pieces = enumerate(self._pattern.split(text))
        return ((piece, at % 2 == 1) for at, piece in pieces if piece)

    def wrapped(self, text: str, width: int) -> list[str]:
        """Printable text in lines. Only a condition that is wider than a line is broken."""
        bound = self._bound(text, width)
        lines = textwrap.wrap(bound, width, break_on_hyphens=False)
        return [each.replace(_BOUND_SPACE, " ") for each in lines]

    def _bound(self, text: str, width: int) -> str:
        """Of a condition that is too wide, the comparison at least stays together."""

        def bind(found: re.Match[str]) -> str:
            return found[0].replace(" ", _BOUND_SPACE) if len(found[0]) <= width else found[0]

        return re.sub(rf"(?<!\S)(?:{_COMPARISON})", bind, self._pattern.sub(bind, text))
