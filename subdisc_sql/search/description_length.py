"""RIPPER's description length: the bits that it takes to send some rules and their errors."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from subdisc_sql.arrays import Floats

_EDGE = 1e-12


class Claim(NamedTuple):
    """A rule's length, and the weight of the rows that it is the first to cover."""

    length: int
    negatives: float
    positives: float

    @property
    def is_mostly_wrong(self) -> bool:
        return self.negatives >= self.positives * (1 - 1e-12)


@dataclass(frozen=True)
class Coding:
    """For the rules of one class. `total` is the weight of the negatives, then the positives.

    `error_share` is the part of all errors that is expected to be false positives.
    """

    possible_conditions: int
    error_share: float
    total: Floats

    def theory_bits(self, length: int) -> float:
        if not length:
            return 0.0
        bits = math.log2(length) + (2 * math.log2(math.log2(length)) if length > 1 else 0)
        choices = self.possible_conditions
        return (bits + _subset_bits(choices, length, length / choices)) / 2

    def data_bits(self, claims: Sequence[Claim]) -> float:
        return self._data_bits(*_covered(claims))

    def bits(self, claims: Sequence[Claim]) -> float:
        return sum(self.theory_bits(claim.length) for claim in claims) + self.data_bits(claims)

    def deletions(self, claims: Sequence[Claim], order: Sequence[int]) -> dict[int, float]:
        """The rules, tried in this order, that are not worth their bits, with the bits saved."""
        negatives, positives = _covered(claims)
        savings = {}
        for position in order:
            claim = claims[position]
            without = negatives - claim.negatives, positives - claim.positives
            cost = self._data_bits(negatives, positives) + self.theory_bits(claim.length)
            saving = cost - self._data_bits(*without)
            if saving >= 0 or claim.is_mostly_wrong:
                savings[position] = saving
                negatives, positives = without
        return savings

    def variant_bits(self, claims: Sequence[Claim], position: int) -> float:
        """The relative length of one rule, up to a term that all its variants share."""
        savings = self.deletions(claims, range(position + 1, len(claims)))
        kept = [claim for place, claim in enumerate(claims) if place not in savings]
        theory = self.theory_bits(claims[position].length)
        return theory + self.data_bits(kept) - sum(savings.values())

    def _data_bits(self, false_positives: float, true_positives: float) -> float:
        everything = float(self.total.sum())
        covered = false_positives + true_positives
        uncovered = everything - covered
        false_negatives = float(self.total[1]) - true_positives
        errors = false_positives + false_negatives
        if covered > uncovered + _EDGE * everything:
            expected = self.error_share * errors, false_negatives
        else:
            expected = false_positives, (1 - self.error_share) * errors
        sides = zip((covered, uncovered), (false_positives, false_negatives), expected, strict=True)
        return math.log2(everything + 1) + sum(
            _subset_bits(size, wrong, mean / size)
            for size, wrong, mean in sides
            if size > _EDGE * everything
        )


def _covered(claims: Sequence[Claim]) -> tuple[float, float]:
    return sum(claim.negatives for claim in claims), sum(claim.positives for claim in claims)


def _subset_bits(size: float, chosen: float, rate: float) -> float:
    rate = min(max(rate, _EDGE), 1 - _EDGE)
    return -chosen * math.log2(rate) - (size - chosen) * math.log2(1 - rate)
