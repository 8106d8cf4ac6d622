"""Other ways to say what a chosen rule says."""

from collections.abc import Sequence

import numpy as np

from subdisc_sql.counting.words import Itemset, padded
from subdisc_sql.rules.conditions import Conjunction
from subdisc_sql.search.referee import Referee
from subdisc_sql.search.shortlist import TIE_TOLERANCE, Found
from subdisc_sql.search.space import SearchSpace

_MOST_LISTED = 5
_RULES_EXPLAINED = 50


def other_spellings(
    referee: Referee, found: Sequence[Found]
) -> dict[Itemset, tuple[tuple[Conjunction, float], ...]]:
    """For each rule, those on nearly the same rows, with the Jaccard index, closest first.

    They are the rules that differ in one column, and the better candidates merged into it.
    """
    if referee.filters is None or not found:
        return {}
    space = referee.space
    twins = _with_one_column_swapped(space, [each.itemset for each in found[:_RULES_EXPLAINED]])
    if not referee.sides.round:
        # Which weaker candidates were looked at depends on batch sizes; these always are.
        weakest = found[-1].quality * (1 + 2 * TIE_TOLERANCE)
        for twin, (rule, overlap) in referee.filters.twins.items():
            if referee.qualities[twin] > weakest:
                twins.setdefault(rule, {})[twin] = overlap
    chosen = {each.itemset for each in found}
    return {
        rule: tuple(
            (space.counter.conditions(twin), overlaps[twin])
            for twin in sorted(
                overlaps.keys() - chosen, key=lambda twin: (-overlaps[twin], len(twin), twin)
            )[:_MOST_LISTED]
        )
        for rule, overlaps in twins.items()
    }


def _with_one_column_swapped(
    space: SearchSpace, rules: Sequence[Itemset]
) -> dict[Itemset, dict[Itemset, float]]:
    counter, least = space.counter, space.task.options.max_overlap
    items = np.arange(len(space.items))
    with_item = np.column_stack(
        [np.repeat(padded(rules), len(items), axis=0), np.tile(items, len(rules))]
    )
    shared = counter.count(with_item).rows.sum(axis=1).reshape(len(rules), len(items))
    sizes = shared.max(axis=1)
    swaps: list[tuple[int, int, Itemset]] = []
    for at, item in zip(*np.nonzero(shared >= least * sizes[:, None]), strict=True):
        rule = rules[at]
        if space.columns[item] not in {space.columns[each] for each in rule}:
            swaps += [(at, item, (*(i for i in rule if i != old), int(item))) for old in rule]
    # Swaps that keep the same items are counted together.
    swaps.sort(key=lambda swap: swap[2])
    swapped_sizes = counter.count(padded([swapped for *_, swapped in swaps])).rows.sum(axis=1)
    # Where the old item hardly mattered, any item that covers most rows would pass for it.
    kept = list({swapped[:-1] for *_, swapped in swaps})
    kept_sizes = dict(zip(kept, counter.count(padded(kept)).rows.sum(axis=1), strict=True))
    twins: dict[Itemset, dict[Itemset, float]] = {}
    for (at, item, swapped), size in zip(swaps, swapped_sizes, strict=True):
        wider = kept_sizes[swapped[:-1]]
        overlap = shared[at, item] / max(sizes[at] + size - shared[at, item], 1)
        if overlap >= least and 1 - overlap < (1 - sizes[at] / max(wider, 1)) / 2:
            twins.setdefault(rules[at], {})[tuple(sorted(swapped))] = float(overlap)
    return twins
