"""Choosing and ordering a list that one can work down.

The next rule is always the one whose new rows lie furthest beyond the average. A list is worth what
it catches for a reader who works down its rows and may stop at any one.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from subdisc_sql.arrays import Flags, Floats
from subdisc_sql.methods.fitting import limits
from subdisc_sql.methods.fitting.pool import Pool
from subdisc_sql.methods.fitting.problem import ModelTerm, Problem, plain_moments


def in_working_order(fires: Flags, rate: Callable[[Flags], Floats], is_open: Flags) -> list[int]:
    """Order the rules of `fires`, which is [rules, patterns], and leave out those that add nothing.

    `rate` is given the patterns that each rule would add, of those that are open. It is above zero
    where they may be listed, and the highest goes first.
    """
    order: list[int] = []
    while len(order) < len(fires):
        ratings = np.nan_to_num(rate(fires & is_open))
        if ratings[best := int(ratings.argmax())] <= 0:
            break
        order.append(best)
        is_open = is_open & ~fires[best]
    return order


def choose_list(
    pool: Pool, worths: Mapping[ModelTerm, float], most_pockets: Mapping[int, int]
) -> list[ModelTerm]:
    """Choose among the pool's rules, for each sign of `most_pockets` in turn.

    Those with `worths` are exceptions, which explain that share of all that the model does.
    """
    listed: list[ModelTerm] = []
    for sign, most in most_pockets.items():
        places = np.flatnonzero(pool.is_allowed & (pool.signs == sign)).tolist()
        terms = [each for at in places if isinstance(each := pool.terms[at], ModelTerm)]
        is_open = ~pool.design[:, pool.places(listed)].any(axis=1)
        own = np.array([worths.get(each, np.nan) for each in terms])
        patterns = np.column_stack([pool.design[:, places] != 0, is_open])
        chooser = _Chooser(
            pool.problem,
            sign,
            *_merged(patterns, pool.sums),
            own,
            pool.clashes[np.ix_(places, places)],
            most,
        )
        listed += [terms[at] for at in chooser.best()]
    return listed


def _merged(patterns: Flags, sums: Floats) -> tuple[Flags, Flags, Floats]:
    """The rules' distinct firings, whether each is open (the last of the flags), and their sums."""
    distinct, places = np.unique(patterns, axis=0, return_inverse=True)
    merged = np.array([np.bincount(places.ravel(), each) for each in sums], dtype=np.float64)
    return distinct[:, :-1].T, distinct[:, -1], merged


@dataclass(frozen=True)
class _Chooser:
    """Chooses among rules of one sign. `fires` is [rules, patterns]. A pocket's worth is NaN."""

    problem: Problem
    sign: int
    fires: Flags
    is_open: Flags
    sums: Floats
    worths: Floats
    clashes: Flags
    most_pockets: int

    def best(self) -> list[int]:
        """Start from the exceptions, and add, drop or replace a pocket while that gains."""
        pockets = np.flatnonzero(np.isnan(self.worths)).tolist()
        exceptions = np.flatnonzero(~np.isnan(self.worths)).tolist()
        chosen: list[int] = []
        listed = self._listed(exceptions)
        # The scale stays as it is, so that every change gains by one measure and the search ends.
        scale = max(self._catch(x) for x in (listed, *([at] for at in pockets))) + 1e-12
        while pockets:
            rests = [chosen[:at] + chosen[at + 1 :] for at in range(len(chosen))]
            bases = [chosen] * (len(chosen) < self.most_pockets) + rests
            least = self._value(listed, scale) + 1e-6
            for base in bases:
                trials = [base, *([*base, at] for at in pockets if at not in chosen)]
                lists = [self._listed([*each, *exceptions]) for each in trials]
                values = [round(self._value(each, scale), 6) for each in lists]
                if max(values) > least:
                    listed = lists[int(np.argmax(values))]
                    chosen = [at for at in listed if at in pockets]
                    break
            else:
                break
        if listed or not self.most_pockets:
            return listed
        # The other side of a split adds nothing to the catch, but a reader expects to see it.
        apart = [at for at in pockets if self.is_open[self.fires[at]].all()]
        alone = [each for at in apart if (each := self._listed([at]))]
        return max(alone, key=lambda each: round(self._catch(each), 6), default=[])

    def _listed(self, rules: list[int]) -> list[int]:
        """The rules in order, less any twin of an earlier one, and the least exceptions if full."""
        while True:
            order = in_working_order(self.fires[rules], self._rate, self.is_open)
            rules = [rules[at] for at in order]
            is_twin = np.tril(self.clashes[np.ix_(rules, rules)]).any(axis=1)
            if is_twin.any():
                del rules[int(is_twin.argmax())]
            elif len(rules) > self.problem.top:
                del rules[int(np.nanargmin(self.worths[rules]))]
            else:
                return rules

    def _rate(self, added: Flags) -> Floats:
        """How far each set of patterns lies beyond the average, or zero unless that is clear."""
        weights, totals = self.sums[:2] @ added.T
        mean, needed = self._scale
        excesses = self.sign * (totals - mean * weights)
        return np.where(excesses > needed * np.sqrt(weights), excesses / (weights + 1e-9), 0).round(
            9
        )

    @cached_property
    def _scale(self) -> tuple[float, float]:
        """The mean of all rows, and how far beyond it one row would have to lie to be clear."""
        mean, variance = plain_moments(self.problem.family, self.sums)
        errors = limits.CLEAR_STANDARD_ERRORS if self.problem.significance < 1 else 1e-6
        return mean, errors * variance**0.5

    def _value(self, listed: Sequence[int], scale: float) -> float:
        worths = np.nan_to_num(self.worths[listed], nan=-limits.LEAST_CATCH_OF_A_POCKET)
        return self._catch(listed) / scale + float(worths.sum())

    def _catch(self, listed: Sequence[int]) -> float:
        """The mean excess of the rows that a reader gets to, who goes on to the unlisted ones."""
        firsts = np.vstack([self.fires[listed], self.is_open]).argmax(axis=0)
        sizes, totals = self.problem.unthinned(self.sums[:2])
        excesses = self.sign * (totals - sizes * totals.sum() / sizes.sum())
        weights, caught = (np.bincount(firsts, each * self.is_open) for each in (sizes, excesses))
        reached = np.exp(-np.append(0, weights.cumsum()) / sizes.sum() / limits.SHARE_WORKED)
        return float(-np.diff(reached) @ (caught / (weights + 1e-9)))
