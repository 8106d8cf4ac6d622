"""How RIPPER grows a rule and prunes it back. Group 0 holds the negatives, and 1 the positives."""

from collections.abc import Callable, Sequence

import numpy as np

from subdisc_sql.arrays import Flags, Floats
from subdisc_sql.counting.cells import Sums
from subdisc_sql.counting.pruning_split import PruningSplit
from subdisc_sql.features.codebook import CodedRule
from subdisc_sql.progress import Deadline
from subdisc_sql.search.refinement import TOLERANCE, Refinements, best_first

_LEAST_POSITIVES = 2


def grow(
    split: PruningSplit,
    seeds: Sequence[CodedRule],
    depth: int,
    is_large: Callable[[Sums], Flags],
    deadline: Deadline,
) -> list[CodedRule]:
    """Keep adding to each seed the condition of highest gain that leaves the rule large enough."""
    rules = list(seeds)
    growing = [place for place, rule in enumerate(rules) if len(rule) < depth]
    while growing and not deadline.passed():
        parents = [rules[place] for place in growing]
        found = Refinements.of(split.counter.codebook, parents, split.growing_by_cell(parents))
        gains = information_gain(found.parent_sums[found.parent_of].weight, found.sums.weight)
        is_eligible = (gains > TOLERANCE) & is_large(found.sums)
        unfinished = []
        for parent, place in enumerate(growing):
            best = next(best_first(gains, is_eligible & (found.parent_of == parent)), None)
            if best is None or found.sums.weight[best, 1] < _LEAST_POSITIVES - TOLERANCE:
                continue
            rules[place] = found.rule(best)
            if found.sums.rows[best, 0] and len(rules[place]) < depth:
                unfinished.append(place)
        growing = unfinished
    return rules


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
