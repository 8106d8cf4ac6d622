"""Steps and spikes in a series, against its rhythm, its trend and how far it usually wanders.

A series is a rhythm and a straight trend, plus noise: a fresh error in each period and a random
walk, in a ratio that is estimated. A change is a term that adds to some periods in a row. Its test
is the likelihood ratio with that ratio estimated anew, so a series that wanders must jump further.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from subdisc_sql.arrays import Floats, Ints
from subdisc_sql.inference.tests import t_log_p

# The trial variances of the walk's steps, over that of the fresh error.
_WALKS = np.array([0, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 1000])
# A walk must fit so much better, in log-likelihood, or it would explain away a short series' step.
_WALK_COST = 1
# A longer change that ends again is found as two steps.
_LONGEST_SPIKE = 14
# A step has so many periods on each side, or it could not be told from a spike.
_SHORTEST_LEVEL = 3
# Real series have more freak days than normal noise would. So a change is referred to Student's t
# with at most so many degrees of freedom for each period that it lasts.
_FREEDOM_PER_PERIOD = 16
# Changes may hide each other, so this share of the periods is tried before giving up (Rosner).
_SHARE_TRIED, _MOST_TRIED = 0.08, 10
_RHYTHM_LEVEL = 0.01


class Change(NamedTuple):
    """The periods from `start` on and before `stop` lie `size` higher. A step never stops.

    `statistic` is its t. `log_p` is two-sided, and corrected by the log of a factor, the `cost`.
    """

    start: int
    stop: int
    is_step: bool
    size: float
    statistic: float
    log_p: float
    cost: float


@dataclass(frozen=True)
class SeriesModel:
    """The model of series that have a value at each of these `times`, and repeat with a `cycle`."""

    times: Ints
    cycle: int

    @property
    def freedom(self) -> int:
        return int(self._basis[0].shape[1])

    def likeliest(self, series: Floats, given: Sequence[Change] = ()) -> list[Change]:
        """The likeliest further change in each of some [series, periods], significant or not."""
        basis, wander = self._basis
        starts, stops, is_step, costs = self._candidates
        values = (series - series.mean(axis=1, keepdims=True)) @ basis
        # What a model leaves of a series that it fits exactly is rounding.
        floor = 1e-12 * (series**2).sum(axis=1) + 1e-200
        terms = np.array([basis[x.start : x.stop].sum(axis=0) for x in given])
        terms, freedom = terms.reshape(len(given), len(wander)), self.freedom - len(given)
        without = np.full(len(series), -np.inf)
        best, places, sizes = without.copy(), np.zeros(len(series), int), np.zeros(len(series))
        for walk, information in zip(_WALKS, self._informations, strict=True):
            root = (1 + walk * wander) ** -0.5
            directions = np.linalg.qr((terms * root).T)[0]
            residuals = values * root - values * root @ directions @ directions.T
            pulls, overlaps = (self._over_candidates(x * root) for x in (residuals, directions.T))
            left = information - (overlaps**2).sum(axis=0)
            left = np.where(left > 1e-8 * information + 1e-12, left, np.inf)
            squares = (residuals**2).sum(axis=1) + floor * root.min() ** 2
            unexplained = np.maximum(1 - pulls**2 / left / squares[:, None], 1e-12)
            plain = np.log(root).sum() - freedom / 2 * np.log(squares)
            plain -= _WALK_COST * (walk > 0)
            scores = (plain[:, None] - freedom / 2 * np.log(unexplained) - costs).round(6)
            own = scores.argmax(axis=1)
            is_better = scores.max(axis=1) > best
            without, best = np.maximum(without, plain), np.maximum(best, scores.max(axis=1))
            places = np.where(is_better, own, places)
            sizes = np.where(is_better, pulls[range(len(own)), own] / left[own], sizes)
        gains = np.maximum(best + costs[places] - without, 0)
        statistics = np.sqrt((freedom - 1) * np.expm1(2 * gains / freedom))
        lengths = np.minimum(stops - starts, np.where(is_step, starts, len(self.times)))[places]
        tails = t_log_p(statistics, np.minimum(freedom - 1, _FREEDOM_PER_PERIOD * lengths))
        log_p = (np.maximum(tails, -690) + math.log(2) + costs[places]).round(6)
        found = (starts[places], stops[places], is_step[places], sizes, statistics, log_p)
        return [
            Change(*x) for x in zip(*(x.tolist() for x in (*found, costs[places])), strict=True)
        ]

    def changes(self, series: Floats, log_level: float) -> list[Change]:
        """The changes of one series whose corrected p-value reaches a level."""
        tried: list[Change] = []
        most = min(1 + int(_SHARE_TRIED * len(series)), _MOST_TRIED, self.freedom - 2)
        while len(tried) < most:
            tried += self.likeliest(series[None], tried)
        passing = [at for at, each in enumerate(tried) if each.log_p <= log_level]
        kept = tried[: passing[-1] + 1] if passing else []
        # Each is placed and tested again beside the others, which may have hidden or shifted it.
        for at in range(len(kept)):
            [kept[at]] = self.likeliest(series[None], kept[:at] + kept[at + 1 :])
        return [each for each in kept if each.log_p <= log_level]

    @cached_property
    def _basis(self) -> tuple[Floats, Floats]:
        """The directions that rhythm and trend leave free, and a walk's variance along each."""
        phases = self.times % self.cycle
        design = np.column_stack([phases[:, None] == np.unique(phases), self.times])
        free = np.linalg.qr(design, mode="complete")[0][:, design.shape[1] :]
        wander, axes = np.linalg.eigh(free.T @ np.minimum.outer(self.times, self.times) @ free)
        return free @ axes, np.maximum(wander, 0)

    @cached_property
    def _candidates(self) -> tuple[Ints, Ints, Ints, Floats]:
        """Each change's start and stop, whether it is a step, and its cost.

        Steps and spikes share the level equally, and so do their starts. Longer spikes get less.
        """
        count = len(self.times)
        first = max(_SHORTEST_LEVEL, int((self.times < self.times[0] + self.cycle).sum()))
        first = min(first, max(count // 4, _SHORTEST_LEVEL))
        rows = [(x, count, 1, 1) for x in range(first, count - _SHORTEST_LEVEL + 1)]
        rows += [
            (start, start + length, 0, length * (length + 1))
            for length in range(1, min(_LONGEST_SPIKE, max(count // 3, 2)) + 1)
            for start in range(count - length + 1)
            if start + length < count or length < _SHORTEST_LEVEL
        ]
        starts, stops, is_step, rarity = np.array(rows).T
        return starts, stops, is_step.astype(bool), np.log(2 * count * rarity)

    @cached_property
    def _informations(self) -> Floats:
        """For each walk and candidate, the precision of the candidate's size."""
        basis, wander = self._basis
        starts, stops, *_ = self._candidates
        up_to = np.vstack([np.zeros(len(wander)), basis.cumsum(axis=0)])
        weights, found = 1 / (1 + np.outer(wander, _WALKS)), []
        for part in np.array_split(np.arange(len(starts)), _LONGEST_SPIKE):
            found.append((up_to[stops[part]] - up_to[starts[part]]) ** 2 @ weights)
        return np.vstack(found).T

    def _over_candidates(self, vectors: Floats) -> Floats:
        """Some vectors in the basis, each summed over the periods of each candidate."""
        starts, stops, *_ = self._candidates
        up_to = np.pad((vectors @ self._basis[0].T).cumsum(axis=1), ((0, 0), (1, 0)))
        return np.asarray(up_to[:, stops] - up_to[:, starts])


def clearest_cycle(times: Ints, series: Floats, cycles: Sequence[int]) -> int:
    """Of some cycles, the one whose rhythm shows most clearly in the series' steps, or else 1."""
    from scipy.special import fdtrc

    steps, found = np.diff(series), {1: _RHYTHM_LEVEL}
    for cycle in (each for each in cycles if len(steps) > 2 * each):
        phases = times[1:] % cycle
        means = np.bincount(phases, steps) / np.maximum(np.bincount(phases), 1)
        within, between = ((steps - means[phases]) ** 2).sum(), means[phases].var() * len(steps)
        left = len(steps) - cycle
        found[cycle] = fdtrc(cycle - 1, left, between / (cycle - 1) / (within / left + 1e-200))
    return min(found, key=found.__getitem__)
