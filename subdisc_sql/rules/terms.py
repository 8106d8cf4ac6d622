"""Fuzzy terms."""

from dataclasses import dataclass
from decimal import Decimal


@dataclass(frozen=True)
class Term:
    """A triangle that rises from `left` to `peak` and falls to `right`.

    Without `left` or `right` it stays at 1 on that side. With `degree_column` it has no
    corners: that column of the source already holds the memberships.
    """

    label: str
    left: float | None = None
    peak: float | None = None
    right: float | None = None
    degree_column: str | None = None

    @property
    def crossovers(self) -> tuple[float | None, float | None]:
        """Where the membership passes one half, on each side."""
        return _midpoint(self.left, self.peak), _midpoint(self.peak, self.right)


def _midpoint(low: float | None, high: float | None) -> float | None:
    if low is None or high is None:
        return None
    # In decimal, so that short corners give a short midpoint.
    return float((Decimal(str(low)) + Decimal(str(high))) / 2)
