"""The methods on the bitmap index: APRIORI-SD, exact top-k, beam search and APRIORI-C."""

from collections import Counter
from collections.abc import Sequence
from copy import copy
from dataclasses import replace

import numpy as np

from subdisc_sql.arrays import Flags, Floats, Ints
from subdisc_sql.counting.bitmap.index import BitmapIndex, Covers, padded
from subdisc_sql.errors import InputError
from subdisc_sql.methods import limits
from subdisc_sql.methods.search.lattice import Beam, Lattice, list_rules
from subdisc_sql.methods.search.selection import select_rules
from subdisc_sql.methods.search.space import SearchSpace
from subdisc_sql.methods.search.task import (
    TOLERANCE,
    Candidate,
    Draft,
    Task,
    best_first,
    cover,
)
from subdisc_sql.model.conditions import Condition
from subdisc_sql.results.rule_set import Combine
from subdisc_sql.targets.objective import Aim


def apriori_sd(task: Task) -> Draft:
    """Choose class rules by weighted covering (Kavšek, Lavrač and Jovanoski, 2003).

    The paper lists every frequent rule and then sorts the list in each round. Branch and bound
    finds the same best rule of each round without listing the others.
    """
    return select_rules(task, Aim.COVER, Lattice, is_exact=True)


def top_k(task: Task) -> Draft:
    """Find the best subgroups by one quality measure, exactly, by branch and bound."""
    return select_rules(task, Aim.RANK, Lattice, is_exact=True)


def beam(task: Task) -> Draft:
    """Find good subgroups in tables too wide or deep for the exact search."""
    return select_rules(task, Aim.RANK, Beam, is_exact=False)


_FIRST_BATCH = 256


# `covered` is the weight, by class, of the rule's rows that no earlier rule covers.
_Rule = Candidate[int, Floats]


class SupportRanking:
    """Picks, again and again, the rule of highest support among the rows that are left.

    `weights` is what a row counts for by the times it has been covered, ending with 0.
    Support only falls, so an old count is a bound, and a round recounts only what might win.
    """

    def __init__(
        self, counter: BitmapIndex, rules: Sequence[_Rule], weights: Floats, new_share: float
    ) -> None:
        self._rules = sorted(
            rules, key=lambda rule: (len(rule.conditions), rule.conditions, rule.class_index)
        )
        self._itemsets = padded([rule.conditions for rule in self._rules])
        self._classes = np.array([rule.class_index for rule in self._rules], dtype=np.int64)
        self._covers = Covers(counter, len(weights) - 2)
        self._weights = weights
        self._totals = counter.population.totals.weight
        self._least_new = new_share * self._totals * (1 - TOLERANCE)
        self._bounds = np.ones(len(rules))
        self._reached = np.zeros((len(rules), len(self._totals)))

    def best(self) -> _Rule | None:
        """The rule to add next, with its support as its quality."""
        supports = np.zeros(len(self._rules))
        waiting, batch = np.argsort(-self._bounds, kind="stable"), _FIRST_BATCH
        while len(waiting := waiting[self._might_win(waiting, supports)]):
            supports[waiting[:batch]] = self._recount(waiting[:batch])
            waiting, batch = waiting[batch:], 4 * batch
        best = next(best_first(supports, supports > 0), None)
        if best is None:
            return None
        reached = self._reached[best].copy()
        return replace(self._rules[best], quality=float(supports[best]), covered=reached)

    def set_aside(self, rule: _Rule) -> None:
        self._covers.add(rule.conditions)

    def close(self, class_index: int) -> None:
        """Take no more rules of this class."""
        self._bounds[self._classes == class_index] = 0

    def _might_win(self, positions: Ints, supports: Floats) -> Flags:
        bounds = self._bounds[positions]
        return np.asarray((bounds > 0) & (bounds >= supports.max(initial=0) - TOLERANCE))

    def _recount(self, positions: Ints) -> Floats:
        """Count the support of some rules, which is 0 for one that would not help at this place."""
        by_level = self._covers.count_by_level(self._itemsets[positions]).weight
        classes, total = self._classes[positions], self._totals.sum()
        positives = by_level[np.arange(len(positions)), :, classes]
        new, reached = positives[:, 0], by_level[:, 0]
        support = (positives * self._weights[: self._covers.levels]).sum(axis=1) / total
        self._bounds[positions] = np.where(
            (new > 0) & (new >= self._least_new[classes]), support, 0
        )
        self._reached[positions] = reached
        base_rates = self._totals[classes] / total
        is_over_represented = new > (base_rates + TOLERANCE) * reached.sum(axis=1)
        return np.where(is_over_represented, self._bounds[positions], 0)


def apriori_c(task: Task) -> Draft:
    """Choose a decision list from the frequent class rules (Jovanoski and Lavrač, 2001)."""
    options = task.options
    if options.discretize == "fuzzy":
        raise InputError("apriori-c has crisp thresholds: leave out --discretize fuzzy.")
    if options.select == "all":
        return select_rules(task, Aim.LIST, Lattice, is_exact=True)
    space = SearchSpace.of(task)
    weights = np.array(options.cover_weights if options.select == "weighted" else [1.0, 0.0])
    ranking = SupportRanking(
        space.counter,
        [rule for index in task.classes for rule in _class_rules(space, index)],
        weights,
        options.min_new_coverage,
    )

    def next_rule(earlier: Sequence[_Rule]) -> _Rule | None:
        for class_index, count in Counter(rule.class_index for rule in earlier).items():
            if count == options.top:
                ranking.close(class_index)
        return ranking.best()

    limit = options.top if options.select == "best" else 0
    rules: list[Candidate[Condition, None]] = [
        Candidate(
            space.counter.conditions(rule.conditions),
            rule.class_index,
            rule.quality,
            votes=tuple((rule.covered / rule.covered.sum()).tolist()),
        )
        for rule in cover(next_rule, ranking.set_aside, limit=limit)
    ]
    return Draft(rules, combine=Combine.FIRST, counter=space.counter)


def _class_rules(space: SearchSpace, class_index: int) -> list[_Rule]:
    """List the frequent and confident rules of one class."""
    task, options = space.task, space.task.options
    weights = task.population.totals.weight
    share = float(weights[class_index] / weights.sum())
    # A rule below the minimum new coverage can never be chosen, so it need not be listed.
    least_support = space.objective(class_index).least_support / task.population.size
    support = max(least_support, options.min_new_coverage * share)
    # The copy shares the encoded items.
    narrowed = copy(space)
    for confidence in [options.min_confidence] if options.min_confidence else _confidences(share):
        thresholds = replace(options, min_support=support, min_confidence=confidence)
        narrowed.task = replace(task, options=thresholds)
        if found := list_rules(narrowed, class_index):
            return [Candidate(each.conditions, class_index) for each in found]
    return []


def _confidences(share: float) -> list[float]:
    """The thresholds to try in turn: a rare class may have no rule as sure as the paper's."""
    by_odds = limits.LEAST_ODDS_RATIO * share / (limits.LEAST_ODDS_RATIO * share + 1 - share)
    return [limits.PAPER_CONFIDENCE, by_odds] if by_odds < limits.PAPER_CONFIDENCE else [by_odds]
