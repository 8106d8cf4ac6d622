"""How RIPPER grows a rule and prunes it back. Group 0 holds the negatives, and 1 the positives."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from subdisc_sql.arrays import Flags, Floats
from subdisc_sql.counting.cell_sums import Sums
from subdisc_sql.counting.cells import MANY_ROWS, TESTS_AT_ONCE
from subdisc_sql.counting.pruning_split import PruningSplit
from subdisc_sql.features.codebook import CodedRule
from subdisc_sql.progress import Deadline
from subdisc_sql.search.refinement import TOLERANCE, Refinements, best_first

_LEAST_POSITIVES = 2
# So many of the conditions that followed a rule are guessed when it is met again.
_SEQUELS = 3
# Over many rows, each guess slows the statement by more than a right one is likely to save.
_GUESSES_ON_MANY_ROWS = 3


@dataclass(frozen=True)
class Grower:
    """Grows rules of at most `depth` conditions, whose growing rows must stay `is_large`.

    A statement costs more to plan than to run, so each one also counts the conditions that are
    likely to be added next. A right guess saves a statement, and a wrong one changes nothing.
    """

    depth: int
    is_large: Callable[[Sums], Flags]
    deadline: Deadline
    # For each rule met on an earlier split, the conditions that followed it or nearly did.
    _sequels: dict[frozenset[int], list[int]] = field(default_factory=dict)

    def grow(self, split: PruningSplit, seed: CodedRule) -> CodedRule:
        """Keep adding the condition of highest gain."""
        # Only the order of magnitude of `rows` matters, and a seed has few.
        rule, rows = seed, 0.0 if seed else float(split.counter.size)
        rivals: list[list[int]] = [[]]
        guesses: list[int] = []
        while len(rule) < self.depth and not self.deadline.passed():
            if rule == seed or rule[-1] not in guesses:
                likely = dict.fromkeys([*self._sequels.get(frozenset(rule), ()), *rivals[-1]])
                most = _GUESSES_ON_MANY_ROWS if rows >= MANY_ROWS else TESTS_AT_ONCE
                guesses = [each for each in likely if each not in rule][:most]
                counted, counted_length = split.growing(rule, guesses, rows), len(rule)
            by_cell = counted.passing(map(guesses.index, rule[counted_length:]))
            found = Refinements.of(split.counter.codebook, [rule], by_cell)
            gains = information_gain(found.parent_sums.weight, found.sums.weight)
            is_eligible = (gains > TOLERANCE) & self.is_large(found.sums)
            best = next(best_first(gains, is_eligible), None)
            if best is None or found.sums.weight[best, 1] < _LEAST_POSITIVES - TOLERANCE:
                break
            rule, rows = found.rule(best), float(found.sums.rows[best].sum())
            rivals.append(_rivals(found, np.where(is_eligible, gains, 0), best))
            if not found.sums.rows[best, 0]:
                break
        for length, others in enumerate(rivals[1:], len(seed)):
            self._sequels[frozenset(rule[:length])] = [*rule[length:][:_SEQUELS], *others]
        return rule


def _rivals(found: Refinements, gains: Floats, best: int) -> list[int]:
    """The best conditions on the other columns, one for each."""
    columns = found.codebook.selector_columns[found.selector_of]
    order = np.argsort(-gains, kind="stable")
    order = order[(gains[order] > 0) & (columns[order] != columns[best])]
    firsts = np.sort(np.unique(columns[order], return_index=True)[1])
    return [found.rule(index)[-1] for index in order[firsts[:TESTS_AT_ONCE]]]


def information_gain(before: Floats, after: Floats) -> Floats:
    return np.asarray(after[..., 1] * (np.log2(_accuracy(after)) - np.log2(_accuracy(before))))


def most_precise_prefix(by_conditions_met: Floats) -> int:
    """The length to prune a new rule to, from the pruning rows as [conditions met, groups]."""
    return _first_best(laplace_accuracy(_prefix_covers(by_conditions_met)))


def most_accurate_prefix(by_conditions_met: Floats) -> int:
    """The length to prune a variant to: the one that gets most of the pruning rows right."""
    covers = _prefix_covers(by_conditions_met)
    if not covers[0].any():
        return len(covers) - 1
    worth = (covers[:, 1] + covers[0, 0] - covers[:, 0]) / covers[0].sum()
    worth[0] = laplace_accuracy(covers[0])
    return _first_best(worth)


def _prefix_covers(by_conditions_met: Floats) -> Floats:
    return by_conditions_met[::-1].cumsum(axis=0)[::-1]


def _accuracy(covered: Floats) -> Floats:
    return np.asarray((covered[..., 1] + 1) / (covered.sum(axis=-1) + 1))


def laplace_accuracy(covered: Floats) -> Floats:
    return np.asarray((covered[..., 1] + 1) / (covered.sum(axis=-1) + 2))


def _first_best(worth: Floats) -> int:
    return int(np.argmax(worth >= worth.max() - TOLERANCE))
