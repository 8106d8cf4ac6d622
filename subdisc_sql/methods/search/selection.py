"""Choosing each class's rules from a search: by rank, or by weighted covering."""

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from subdisc_sql.counting.bitmap.index import Itemset, padded
from subdisc_sql.methods.search.space import SMALLER_SEARCH, SearchSpace
from subdisc_sql.methods.search.state import SearchState
from subdisc_sql.methods.search.task import TIE_TOLERANCE, Candidate, Draft, Task, cover
from subdisc_sql.model.conditions import Condition, Conjunction
from subdisc_sql.model.messages import Message
from subdisc_sql.model.options import Options
from subdisc_sql.targets.objective import Aim


class Search(Protocol):
    was_cut: bool

    def best(self, top: int) -> list[Candidate[int, None]]:
        """The best rules that the state has not yet accepted."""


def select_rules(
    task: Task, aim: Aim, new_search: Callable[[SearchState], Search], *, is_exact: bool
) -> Draft:
    """Search the task's items for each class in turn, and return the rules that are chosen."""
    options = task.options
    aim = Aim.LIST if options.select == "all" else aim
    kind = _space_type(options)
    guessed = kind.guessed_thresholds(task, aim) if is_exact else {}
    space = kind.of(task, aim, guessed)
    draft, reached = _selected(space, new_search, is_exact)
    if any(reached[index] < quality for index, quality in guessed.items()):
        # An item that was left out may matter after all.
        task.population.engine.drop(space.counter.table)
        draft, _ = _selected(kind.of(task, aim, reached), new_search, is_exact)
    return draft


def _space_type(options: Options) -> type[SearchSpace]:
    if options.discretize != "fuzzy":
        return SearchSpace
    from subdisc_sql.methods.search.fuzzy_space import FuzzySpace

    return FuzzySpace


def _selected(
    space: SearchSpace, new_search: Callable[[SearchState], Search], is_exact: bool
) -> tuple[Draft, dict[int, float]]:
    """Choose the rules, and say for each class what quality a further one would have to reach."""
    task, options = space.task, space.task.options
    rules: list[Candidate[Condition, None]] = []
    reached: dict[int, float] = {}
    was_cut = omits_rare_values = False
    for class_index in task.classes:
        with task.population.engine.scratch_scope():
            state = SearchState(space, class_index)
            search = new_search(state)
            found = _choose(search, state, options.top)
        was_cut |= search.was_cut
        is_full = found and len(found) == options.top
        reached[class_index] = found[-1].quality if is_full else state.objective.floor
        omits_rare_values |= space.omits_rare_values(state.objective, reached[class_index])
        similar = alternatives(state, found) if task.explain else {}
        rules += [
            Candidate(
                space.counter.conditions(each.conditions),
                class_index,
                each.quality * task.population.target.unit,
                alternatives=similar.get(each.conditions, ()),
            )
            for each in found
        ]
    notes = []
    if was_cut:
        notes.append(
            Message(
                "There were too many candidates to try them all, so the search followed the most "
                "promising.",
                f"For another trade-off, use {SMALLER_SEARCH}.",
            )
        )
    if omits_rare_values:
        notes.append(
            Message("In columns with over 1,000 categories, the rarest ones were not tried.")
        )
    exact = is_exact and not notes
    return space.finished(Draft(rules, exact, notes=tuple(notes), counter=space.counter)), reached


def _choose(search: Search, state: SearchState, top: int) -> list[Candidate[int, None]]:
    if state.takes_all_at_once:
        return search.best(top)
    return cover(
        lambda _: next(iter(search.best(1)), None),
        lambda found: state.accept(found.conditions),
        limit=top,
    )


_MOST_LISTED = 5
_RULES_EXPLAINED = 50


def alternatives(
    state: SearchState, found: Sequence[Candidate[int, None]]
) -> dict[Itemset, tuple[tuple[Conjunction, float], ...]]:
    """Find for each rule those on nearly the same rows, with the Jaccard index, closest first.

    They are the rules that differ in one column, and the better candidates merged into it.
    """
    if state.filters is None or not found:
        return {}
    space = state.space
    twins = _with_one_column_swapped(space, [each.conditions for each in found[:_RULES_EXPLAINED]])
    if not state.stats.round:
        # Which weaker candidates were looked at depends on batch sizes; these always are.
        weakest = found[-1].quality * (1 + 2 * TIE_TOLERANCE)
        for twin, (rule, overlap) in state.filters.twins.items():
            if state.qualities[twin] > weakest:
                twins.setdefault(rule, {})[twin] = overlap
    chosen = {each.conditions for each in found}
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
