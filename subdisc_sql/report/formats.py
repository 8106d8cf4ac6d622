"""How a figure is written: alone in a sentence, or in a column with others."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

_SMALLEST_P = 0.001
# Outside these sizes, a number without an exponent is too long to read.
_PLAIN_SIZES = (1e-12, 1e15)
# A column grows by at most so many decimals for the sake of its smallest figure.
_EXTRA_DECIMALS = 2
_MOST_DIGITS = 12


@dataclass(frozen=True)
class NumberFormat:
    """Writes `scale` times a value, and then its `unit`.

    A figure alone gets `digits` significant digits, within `fewest` and `most` decimals, and
    without its trailing zeros if the format `trims` them. The digits of a share count from the
    nearer of none and all. A format that was `fitted` to a column has that column's `decimals`.
    """

    digits: int
    fewest: int = 0
    most: int = 15
    scale: int = 1
    unit: str = ""
    is_signed: bool = False
    trims: bool = False
    decimals: int | None = None

    def __call__(self, value: float) -> str:
        if self.decimals is None:
            is_tiny = self.trims and 0 < abs(value) < _PLAIN_SIZES[0]
            return self._digits(value) if is_tiny else self.fitted([value])(value)
        if self.is_share and 0 < value < 1 and not round(self._size(value), self.decimals):
            # Only none reads 0%, and only all 100%.
            least = 10.0**-self.decimals / self.scale
            return f"<{self(least)}" if value < 0.5 else f">{self(1 - least)}"
        return self._digits(value) + self.unit

    def span(self, low: float, high: float) -> str:
        """A range, with its unit once."""
        own = self.fitted([low, high]) if self.decimals is None else self
        link = "-" if self.is_share and low >= 0 else " to "
        return f"{own._digits(low)}{link}{own._digits(high)}{self.unit}"

    def fitted(self, values: Iterable[float | None]) -> Self:
        """The format that gives all these figures one number of decimals.

        The largest keeps its digits, and the smallest half of them. A difference may lie near zero
        by chance, so among those only the largest counts.
        """
        known = [each for each in values if each is not None and math.isfinite(each)]
        sizes = [size for size in map(self._size, known) if size]
        decimals = self._needed(max(sizes), self.digits) if sizes else self.fewest
        if sizes and not self.is_signed:
            for_smallest = self._needed(min(sizes), math.ceil(self.digits / 2))
            decimals = min(max(decimals, for_smallest), decimals + _EXTRA_DECIMALS)
        while self.trims and decimals and all(self._fixed(x, decimals)[-1] == "0" for x in known):
            decimals -= 1
        return replace(self, decimals=decimals)

    def telling_apart(self, first: float, second: float) -> Self:
        """The format with as many more digits as it takes to show that two figures differ."""
        longer = (replace(self, digits=each) for each in range(self.digits, _MOST_DIGITS))
        return next((each for each in longer if each(first) != each(second)), self)

    @property
    def rough(self) -> Self:
        """The format for figures that are only skimmed."""
        if self.is_share:
            return replace(self, fewest=0)
        return replace(self, digits=self.digits - 1) if self.trims else self

    @property
    def is_share(self) -> bool:
        return self.unit == "%"

    def _size(self, value: float) -> float:
        size = min(abs(value), abs(1 - value)) if self.is_share else abs(value)
        # What a sum's rounding leaves of none or all is not a figure.
        return 0.0 if self.scale > 1 and size < _PLAIN_SIZES[0] else self.scale * size

    def _needed(self, size: float, digits: int) -> int:
        exponent = int(f"{size:.{digits - 1}e}".partition("e")[2])
        return min(max(digits - 1 - exponent, self.fewest), self.most)

    def _fixed(self, value: float, decimals: int) -> str:
        return f"{self.scale * value:z,.{decimals}f}"

    def _digits(self, value: float) -> str:
        if self.decimals is None or abs(value) >= _PLAIN_SIZES[1]:
            text = f"{self.scale * value:.{self.digits}g}"
        else:
            text = self._fixed(value, self.decimals)
        return f"+{text}" if self.is_signed and value > 0 and text.strip("0.") else text


number = NumberFormat(4, trims=True)
signed = replace(number, is_signed=True)
ratio = NumberFormat(2, fewest=2)
times = NumberFormat(3, most=2, unit="x")
percent = NumberFormat(2, fewest=1, scale=100, unit="%")
# A difference between two shares.
points = NumberFormat(2, fewest=1, most=6, scale=100, unit=" pts", is_signed=True)
whole, tenths, hundredths, thousandths = (NumberFormat(4, each, each) for each in range(4))

BY_NAME = {
    **{"number": number, "signed": signed, "ratio": ratio, "times": times},
    **{"percent": percent, "points": points, "whole": whole, "tenths": tenths},
}


def p_value(value: float) -> str:
    return f"<{_SMALLEST_P}" if value < _SMALLEST_P else thousandths(value)
