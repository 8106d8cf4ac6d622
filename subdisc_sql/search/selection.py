"""Choosing each class's rules from a search: by rank, or by weighted covering."""

from collections.abc import Callable
from typing import Protocol

from subdisc_sql.errors import InputError
from subdisc_sql.search.first_level import hoped_qualities
from subdisc_sql.search.goal import Aim
from subdisc_sql.search.referee import Referee
from subdisc_sql.search.shortlist import Found
from subdisc_sql.search.space import SMALLER_SEARCH, SearchSpace
from subdisc_sql.search.spellings import other_spellings
from subdisc_sql.search.task import Draft, DraftRule, Task


class Search(Protocol):
    was_cut: bool

    def best(self, top: int) -> list[Found]:
        """The best rules that the referee has not yet accepted."""


def select_rules(
    task: Task, aim: Aim, new_search: Callable[[Referee], Search], *, is_exact: bool
) -> Draft:
    options = task.options
    if options.select not in (None, "all"):
        raise InputError(f"--select {options.select} belongs to --method apriori-c.")
    aim = Aim.LIST if options.select == "all" else aim
    hoped = hoped_qualities(task, aim) if is_exact else {}
    space = SearchSpace.of(task, aim, hoped)
    draft, reached = _selected(space, new_search, is_exact)
    if any(reached[index] < quality for index, quality in hoped.items()):
        # An item that was left out may matter after all.
        task.population.engine.drop(space.counter.table)
        draft, _ = _selected(SearchSpace.of(task, aim, reached), new_search, is_exact)
    return draft


def _selected(
    space: SearchSpace, new_search: Callable[[Referee], Search], is_exact: bool
) -> tuple[Draft, dict[int, float]]:
    """The rules, and for each class the quality that a further one would have to reach."""
    task, options = space.task, space.task.options
    rules: list[DraftRule] = []
    reached: dict[int, float] = {}
    was_cut = omits_rare_values = False
    for class_index in task.classes:
        with task.population.engine.scratch_scope():
            referee = Referee(space, class_index)
            search = new_search(referee)
            found = _choose(search, referee, options.top)
        was_cut |= search.was_cut
        is_full = found and len(found) == options.top
        reached[class_index] = found[-1].quality if is_full else referee.goal.floor
        omits_rare_values |= space.omits_rare_values(referee.goal, reached[class_index])
        spellings = other_spellings(referee, found) if task.explain else {}
        rules += [
            DraftRule(
                space.counter.conditions(each.itemset),
                class_index,
                each.quality,
                spellings=spellings.get(each.itemset, ()),
            )
            for each in found
        ]
    notes = []
    if was_cut:
        notes.append(
            "There were too many candidates to try them all, so the search followed the most "
            f"promising. For another trade-off, use {SMALLER_SEARCH}."
        )
    if omits_rare_values:
        notes.append("In columns with over 1,000 categories, the rarest ones were not tried.")
    exact = is_exact and not notes
    return space.finished(Draft(rules, exact, notes=tuple(notes), counter=space.counter)), reached


def _choose(search: Search, referee: Referee, top: int) -> list[Found]:
    if referee.takes_all_at_once:
        return search.best(top)
    chosen: list[Found] = []
    while (not top or len(chosen) < top) and (found := search.best(1)):
        chosen += found
        referee.accept(found[0].itemset)
    return chosen
