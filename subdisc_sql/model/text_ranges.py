"""Ranges that are written as text, such as `15-24K`, `under 5` or `(10, 20]`, and their numbers."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import NamedTuple

_MAGNITUDES = {
    **dict.fromkeys(("k", "thousand"), 1e3),
    **dict.fromkeys(("m", "mn", "million"), 1e6),
    **dict.fromkeys(("b", "bn", "billion"), 1e9),
}
_SECONDS = {
    **dict.fromkeys(("sec", "second"), 1.0),
    **dict.fromkeys(("min", "minute"), 60.0),
    **dict.fromkeys(("h", "hr", "hour"), 3600.0),
    **dict.fromkeys(("d", "day"), 86_400.0),
    **dict.fromkeys(("w", "wk", "week"), 7 * 86_400.0),
    **dict.fromkeys(("m", "mo", "month"), 30 * 86_400.0),
    **dict.fromkeys(("y", "yr", "year"), 360 * 86_400.0),
}
_BELOW = re.compile(r"[<≤]|\b(under|below|before|less|fewer|younger|lower|up to|at most|lt|le)\b")
_ABOVE = re.compile(
    r"[>≥+]|\b(over|above|after|later|more|older|greater|higher|and up|at least|plus|gt|ge)\b"
)
_BETWEEN = re.compile(r"[-,;<≤]|\.\.|^ *$|\b(to|through|and|but)\b")
_FILLERS = {"to", "through", "and", "but", "or", "than", "from", "between", "old", "x"}
_FILLERS |= {"st", "nd", "rd", "th"}
_THOUSANDS = re.compile(r"(?<![\d.,])[1-9]\d{0,2}([,. '])\d{3}(\1\d{3})*(?!\d)")
_CLOCK = re.compile(r"(\d\d?):([0-5]\d)")
# A dash is a minus only where no number can have ended.
_NUMBER = re.compile(
    r"((?:(?:^|(?<=[(\[,<>=])|(?<=[,<>=] )|(?<=to )|(?<=from )|(?<=under )|(?<=least ))-)?"
    r"(?:\d*\.)?\d+|-?\binf\b)"
)
_LONGEST = 60


class TextRange(NamedTuple):
    """The two ends of a range. An open end is infinite, and a lone number is both."""

    low: float
    high: float


class _Reading(NamedTuple):
    """One or two `numbers`, each with the word for its unit, and the `nouns` that are left over."""

    numbers: tuple[float, ...]
    units: tuple[str, ...]
    nouns: frozenset[str]
    side: int


def text_ranges(texts: Iterable[str], *, may_overlap: bool = False) -> dict[str, TextRange]:
    """Read those of a column's values that are ranges, the lowest first.

    There are none unless the values make one scale: no two overlap, and all count the same thing.
    Bare numbers alone are taken for codes. Mixed units of time are given in the smallest.
    """
    readings = {text: found for text in texts if (found := _read(text))}
    nouns = Counter(each.nouns for each in readings.values() if each.nouns)
    units = {unit for each in readings.values() for unit in each.units if unit}
    if len(nouns) > 1 or (scales := _scales(units)) is None:
        return {}
    ranges = {text: _range(each, scales) for text, each in readings.items()}
    ordered = dict(sorted(ranges.items(), key=lambda pair: (pair[1], pair[0])))
    is_scale = units - _MAGNITUDES.keys() or any(low < high for low, high in ranges.values())
    are_apart = all(a == b or a.high <= b.low for a, b in pairwise(ordered.values()))
    are_upright = all(low <= high for low, high in ranges.values())
    return ordered if is_scale and (are_apart or may_overlap) and are_upright else {}


def _read(text: str) -> _Reading | None:
    if len(text) > _LONGEST:
        return None
    text = re.sub("[\N{EN DASH}\N{EM DASH}~]", "-", text.strip().lower()).replace("_", " ")
    if not text.startswith(("(", "[")):
        text = _THOUSANDS.sub(lambda found: re.sub(r"\D", "", found[0]), text)
    text = _CLOCK.sub(lambda found: f"{int(found[1]) + int(found[2]) / 60:.4f}", text)
    pieces = _NUMBER.split(text)
    numbers, gaps = tuple(map(float, pieces[1::2])), pieces[::2]
    if len(numbers) not in (1, 2) or (len(numbers) == 2 and not _BETWEEN.search(gaps[1])):
        return None
    rest = " ".join(gaps)
    side = bool(_ABOVE.search(rest)) - bool(_BELOW.search(rest))
    if len(numbers) == 1 and re.search(r"[<≤]", gaps[1]):
        # As in `100 <= x`.
        side = 1
    words = [_words(gap) for gap in gaps]
    units = tuple(next(filter(_is_unit, after), "") for after in words[1:])
    nouns = frozenset(word for each in words for word in each if word not in units)
    return _Reading(numbers, units, nouns, side)


def _words(text: str) -> list[str]:
    found = re.findall(r"[^\W\d]+", _ABOVE.sub(" ", _BELOW.sub(" ", text)))
    return [word.removesuffix("s") or word for word in found if word not in _FILLERS]


def _is_unit(word: str) -> bool:
    return word in _MAGNITUDES or word in _SECONDS


def _scales(units: set[str]) -> Mapping[str, float] | None:
    """What each unit stands for, if they are all magnitudes or all spans of time."""
    if units <= _MAGNITUDES.keys():
        return _MAGNITUDES
    if not units <= _SECONDS.keys():
        return None
    smallest = min(map(_SECONDS.__getitem__, units))
    return {unit: _SECONDS[unit] / smallest for unit in units}


def _range(reading: _Reading, scales: Mapping[str, float]) -> TextRange:
    first, last = reading.numbers[0], reading.numbers[-1]
    # The K of 15-24K serves both ends, but not that of 500-1K.
    unit = reading.units[0] or (reading.units[-1] if first <= last else "")
    low, high = first * scales.get(unit, 1), last * scales.get(reading.units[-1], 1)
    if len(reading.numbers) == 2 or not reading.side:
        return TextRange(low, high)
    return TextRange(low, math.inf) if reading.side > 0 else TextRange(-math.inf, high)
