"""The change of a metric, shared out exactly among some segments and the other rows.

Rows that lie in the same segments form a group. Each group's part of the change is worked out by
itself, and then divided equally among its segments. If some of those were found for their rate and
some for their share, the former take its rate effect and the latter its mix effect.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from subdisc_sql.arrays import Flags, Floats
from subdisc_sql.methods.comparing import limits

ROWS, NUMERATOR, DENOMINATOR = range(3)


@dataclass(frozen=True)
class Decomposition:
    """Shares out the change among segments, from the sums of groups of rows.

    `fires` is [groups, segments], and `sums` is [groups, ROWS to DENOMINATOR, periods].
    `is_mix` says which segments were found for their share of a ratio's denominator.
    """

    fires: Flags
    sums: Floats
    is_ratio: bool
    is_mix: Flags

    def of(self, segments: list[int]) -> Self:
        """The decomposition among only these segments, in this order."""
        fires, groups = np.unique(self.fires[:, segments], axis=0, return_inverse=True)
        sums = np.zeros((len(fires), *self.sums.shape[1:]))
        np.add.at(sums, groups, self.sums)
        return type(self)(fires, sums, self.is_ratio, self.is_mix[segments])

    @cached_property
    def total(self) -> Floats:
        return np.asarray(self.sums.sum(axis=0))

    @cached_property
    def rest(self) -> Floats:
        """The sums of the rows in no segment."""
        return np.asarray(self.sums[~self.fires.any(axis=1)].sum(axis=0))

    @cached_property
    def own(self) -> Floats:
        """The sums of all the rows in each segment."""
        return np.tensordot(self.fires.T, self.sums, 1)

    @property
    def change(self) -> float:
        return float(_change(self.metric(self.total)))

    def metric(self, sums: Floats) -> Floats:
        """The metric as [..., periods]. A ratio is NaN where its denominator is zero."""
        top, bottom = sums[..., NUMERATOR, :], sums[..., DENOMINATOR, :]
        return top / np.where(bottom == 0, np.nan, bottom) if self.is_ratio else top

    def shares(self, sums: Floats) -> Floats:
        """The part of the denominator or, for a sum, of the rows, as [..., periods]."""
        return np.asarray(sums[..., DENOMINATOR, :] / self.total[DENOMINATOR])

    @cached_property
    def contributions(self) -> Floats:
        """Each segment's part of the change."""
        if self.is_ratio:
            return np.asarray(self.effects.sum(axis=0))
        return self._shared_out(_change(self.sums[:, NUMERATOR]), ~self.is_mix)

    @cached_property
    def effects(self) -> Floats:
        """Each segment's rate effect and mix effect, as [2, segments]."""
        parts = (self.rate_effects, ~self.is_mix), (self.mix_effects, self.is_mix)
        return np.array([self._shared_out(*each) for each in parts])

    @cached_property
    def importance(self) -> Floats:
        """How much of each segment's move is unusual, rounded so that summation decides no rank."""
        return np.array([float(f"{abs(each):.9g}") for each in self._unusual.sum(axis=0)])

    def worth_listing(self, strongest: list[int], top: int) -> list[int]:
        """The segments that account for the move, the most important first.

        They are given in the order of their evidence.
        """
        kept = sorted(strongest, key=lambda at: bool(self.is_mix[at]))
        while kept:
            own = self.of(kept)
            if (stays := own._is_material()).all():
                stays = ~own._repeats()
            order = np.lexsort([-own.importance, ~own._leads()]).tolist()
            if stays.all() and len(kept) <= top:
                return [kept[at] for at in order]
            del kept[next((at for at in order[::-1] if not stays[at]), order[-1])]
        return []

    @cached_property
    def rate_effects(self) -> Floats:
        """Each group's change of ratio, times its average share."""
        plain = _change(self.metric(self.sums)) * self.shares(self.sums).mean(axis=-1)
        # Without a denominator in some period, only a numerator that lacks one can have changed.
        stray = self.sums[:, NUMERATOR] * (self.sums[:, DENOMINATOR] == 0) / self.total[DENOMINATOR]
        return np.where(np.isnan(plain), _change(stray), plain)

    @cached_property
    def mix_effects(self) -> Floats:
        """Each group's change of share, times how far its ratio lies from the reference's."""
        above = _middle(self.metric(self.sums)) - _middle(self.metric(self._reference))
        return np.asarray(_change(self.shares(self.sums)) * above)

    def _shared_out(self, parts: Floats, has_claim: Flags) -> Floats:
        claims = self.fires & has_claim
        takers = np.where(claims.any(axis=1, keepdims=True), claims, self.fires)
        return np.asarray(parts / np.maximum(takers.sum(axis=1), 1) @ takers)

    @cached_property
    def _unusual(self) -> Floats:
        """What each group adds beyond moving as the reference did, as [groups, segments]."""
        before, after = self.metric(self._reference)
        if self.is_ratio:
            is_in_both = self.sums[:, DENOMINATOR].all(axis=-1)
            usual = (after - before) * self.shares(self.sums).mean(axis=-1) * is_in_both
            parts = np.where(
                self.is_mix, self.mix_effects[:, None], (self.rate_effects - usual)[:, None]
            )
        else:
            growth = after / before if before * after > 0 else 1
            parts = self.sums[:, NUMERATOR, 1:] - growth * self.sums[:, NUMERATOR, :1]
        return np.asarray(parts * self.fires)

    def _leads(self) -> Flags:
        """Whether each segment holds most of the move, and moved further that way than the rest."""
        unusual = self._unusual.sum(axis=0) * self.change
        shares = (self.contributions / (self.change or 1)).round(6)
        return np.asarray((shares > limits.MOST_OF_THE_MOVE) & (unusual > 0))

    def _is_material(self) -> Flags:
        least = self.is_mix * limits.MIX_OF_THE_CHANGE * abs(self.change)
        is_notable = np.abs(self.shares(self.own)).max(axis=1) >= limits.NOTABLE_SHARE
        is_large = self.importance > np.maximum(
            least, limits.OF_THE_LARGEST * self.importance.max()
        )
        return np.asarray(is_large | is_notable & ~self.own[:, ROWS].all(axis=1))

    def _repeats(self) -> Flags:
        """Whether most of each segment's move lies in earlier ones."""
        repeats = np.zeros_like(self.is_mix)
        for at, parts in enumerate(self._unusual.T):
            earlier = self.fires[:, :at].any(axis=1)
            shared = earlier & self.fires[:, at]
            repeats[at] = (
                parts[shared].sum() * parts.sum() > limits.REPEATED_PART * parts.sum() ** 2
            )
        return repeats

    @property
    def _reference(self) -> Floats:
        """The other rows, or all rows if those are few."""
        return self.rest if self.shares(self.rest).min() >= limits.LEAST_REST else self.total


def _change(figures: Floats) -> Floats:
    return np.asarray(figures[..., 1] - figures[..., 0])


def _middle(figures: Floats) -> Floats:
    """The mean of the periods that have a figure."""
    known = np.maximum((~np.isnan(figures)).sum(axis=-1), 1)
    return np.asarray(np.nansum(figures, axis=-1) / known)
