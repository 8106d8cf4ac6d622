"""Searching the lattice of conjunctions level by level: by branch and bound, or by a beam.

The exact search keeps its counts between calls. Negatives never change and covering only lowers
the positives, so an old count is still a bound, and a later round recounts only what might win.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from subdisc_sql.arrays import Floats, Ints, batched
from subdisc_sql.counting.bitmap.index import padded
from subdisc_sql.methods.search.nodes import (
    UNKNOWN,
    Families,
    Indices,
    NewCoverageBound,
    Nodes,
    SearchPass,
    SubsetFinder,
    count_some_negatives,
    pass_union_bound,
    tighten,
)
from subdisc_sql.methods.search.space import SearchSpace
from subdisc_sql.methods.search.state import SearchState
from subdisc_sql.methods.search.task import Candidate, TopK
from subdisc_sql.progress import progress_log
from subdisc_sql.targets.objective import SUPPORT, WEIGHT

# The most candidates of one length that are kept: about 200 MB.
MOST_NODES = 2_000_000
_FIRST_BATCH_SECONDS = 0.03
# Most of a level is recounted whatever the threshold, so small batches would only add statements.
_FIRST_RECOUNT_SECONDS = 0.25
_LONGEST_BATCH_SECONDS = 1.0
_LARGEST_BATCH = 250_000
_PROBE = 64
_SLOW_SECONDS = 60


class Lattice:
    """The exact search. Where the state takes all rules at once, it keeps only what that needs."""

    def __init__(self, state: SearchState) -> None:
        self._state = state
        self._stats = state.stats
        self._space = state.space
        self._deadline = state.space.task.deadline
        self._depth = state.space.task.options.depth
        self._once = state.takes_all_at_once
        self.was_cut = False
        self._ids, self._levels = self._first_levels()

    def best(self, top: int) -> list[Candidate[int, None]]:
        """The best rules under the current weights."""
        root, singles = self._levels[:2]
        # Nearly all single items will be wanted, and on a small table the root comes with them.
        self._count_positives(singles, self._living(singles))
        self._count_positives(root, np.arange(1))
        self._state.reweigh(root.positives[0, WEIGHT])
        self._top_k = TopK(top, self._state.objective.floor, self._space.columns)
        self._pass = SearchPass(self._state, self._top_k, self._levels, self._ids)
        self._new_coverage = NewCoverageBound(self._pass)
        self._sweep(singles)
        for length in range(2, self._depth + 1):
            parents = self._levels[length - 1]
            if not self._top_k.admits(parents.optimistic, length).any() or self._deadline.passed():
                break
            if length == len(self._levels):
                self._levels.append(Nodes.empty(length))
            finder = SubsetFinder(parents)
            finder.link(self._levels[length].items, self._levels[length].subsets)
            self._sweep(self._levels[length])
            self._grow(parents, finder)
        return self._top_k.ranked()

    def _first_levels(self) -> tuple[Ints, list[Nodes]]:
        """Count the root and the single items, the best first so that they get most children."""
        nothing = np.zeros((1, 0), dtype=np.int32)
        root = Nodes.fresh(nothing, nothing)
        self._ids = np.arange(len(self._space.items))
        singles = Nodes.fresh(
            self._ids[:, None].astype(np.int32), np.zeros((len(self._ids), 1), dtype=np.int32)
        )
        for nodes in (singles, root):
            self._count_positives(nodes, np.arange(len(nodes)))
            self._count_negatives(nodes, np.arange(len(nodes)))
        root.optimistic[:] = np.inf
        qualities = self._state.objective.value(singles.positives, singles.negatives)
        order = np.argsort(-qualities, kind="stable")
        singles = singles.subset(order)
        singles.items[:, 0] = np.arange(len(order))
        return order, [root, singles]

    def _sweep(self, nodes: Nodes) -> None:
        """Settle the candidates that earlier calls made, the most promising first."""
        nodes.optimistic[:] = -np.inf
        waiting = self._within_bounds(nodes, self._wanted(nodes, self._living(nodes)))
        batches = self._batch_sizes(_FIRST_RECOUNT_SECONDS)
        if nodes.length > 1 and len(waiting) > next(self._batch_sizes(_FIRST_RECOUNT_SECONDS)):
            ceilings = self._state.objective.ceiling(
                nodes.positives[waiting], nodes.negatives[waiting]
            )
            probe = np.sort(np.argpartition(-ceilings, _PROBE)[:_PROBE])
            self._settle(nodes, waiting[probe])
            waiting = self._wanted(nodes, np.delete(waiting, probe))
        while len(waiting) and (nodes.length == 1 or not self._deadline.passed()):
            size = next(batches)
            self._settle(nodes, waiting[:size])
            waiting = waiting[size:]

    def _grow(self, parents: Nodes, finder: SubsetFinder) -> None:
        """Make and settle the children of the parents that can still matter, best first."""
        length, top_k = parents.length + 1, self._top_k
        is_open = top_k.admits(parents.optimistic, length)
        families = Families(parents, is_open if self._once else parents.may_refine)
        waiting = np.flatnonzero(is_open & ~parents.is_expanded)
        qualities = self._state.objective.value(
            parents.positives[waiting], parents.negatives[waiting]
        )
        waiting = waiting[np.argsort(-qualities, kind="stable")]
        kept, batches = [self._levels[length]], self._batch_sizes(_FIRST_BATCH_SECONDS)
        if len(waiting) and length == self._depth:
            kept = [kept[0].subset(self._living(kept[0]))]
        while len(waiting := waiting[top_k.admits(parents.optimistic[waiting], length)]):
            counts = families.child_counts(waiting).cumsum()
            if not counts[-1] or self._deadline.passed():
                break
            if sum(map(len, kept)) > MOST_NODES:
                self.was_cut = True
                break
            self._report(length, int(counts[-1]), has_threshold=len(kept) > 1)
            taken = np.searchsorted(counts, next(batches)) + 1
            chosen, waiting = waiting[:taken], waiting[taken:]
            parents.is_expanded[chosen] = True
            kept.append(self._children(parents, families, finder, chosen))
        self._levels[length] = Nodes.joined(kept) if len(kept) > 1 else kept[0]

    def _children(
        self, parents: Nodes, families: Families, finder: SubsetFinder, chosen: Ints
    ) -> Nodes:
        items, subsets = families.children(chosen)
        if self._once:
            remain = pass_union_bound(self._pass, parents, subsets[:, -1], items[:, -1])
            items, subsets = items[remain], subsets[remain]
        finder.link(items, subsets)
        is_viable = self._space.are_compatible(self._ids[items[:, -2]], self._ids[items[:, -1]])
        is_viable &= np.append(parents.may_refine, not self._once)[subsets].all(axis=1)
        nodes = Nodes.fresh(items[is_viable], subsets[is_viable])
        self._settle(nodes, self._within_bounds(nodes, np.arange(len(nodes))))
        if self._once:
            return nodes.subset(
                np.flatnonzero(self._top_k.admits(nodes.optimistic, nodes.length + 1))
            )
        return nodes.subset(self._living(nodes))

    def _within_bounds(self, nodes: Nodes, chosen: Ints) -> Ints:
        """Keep those whose every subset can still matter, with the bounds that the subsets give."""
        is_open = self._top_k.admits(self._levels[nodes.length - 1].optimistic, nodes.length)
        # An UNKNOWN subset reads the extra last entry.
        chosen = chosen[np.append(is_open, False)[nodes.subsets[chosen]].all(axis=1)]
        tighten(self._levels, nodes, chosen, self._stats.round)
        chosen = self._wanted(nodes, chosen)
        return self._new_coverage.rule_out(nodes, chosen) if nodes.length == self._depth else chosen

    def _settle(self, nodes: Nodes, chosen: Ints) -> None:
        """Count what is unknown, the cheaper side first, until each is ruled out or considered."""
        unseen = chosen[(nodes.counted_in[chosen] == UNKNOWN) & nodes.may_be_rule[chosen]]
        nodes.may_be_rule[unseen] = self._state.prescreen(self._ids[nodes.items[unseen]])
        positives_cost, negatives_cost = self._stats.seconds_each
        steps: list[Callable[[Nodes, Ints], None]] = [self._count_positives, self._count_negatives]
        if positives_cost > negatives_cost:
            steps.reverse()
        elif nodes.length == self._depth:
            steps.insert(1, partial(count_some_negatives, self._pass))
        for step in steps:
            chosen = self._wanted(nodes, chosen)
            step(nodes, chosen)
        chosen = self._wanted(nodes, chosen)
        objective, positives, negatives = (
            self._state.objective,
            nodes.positives[chosen],
            nodes.negatives[chosen],
        )
        nodes.may_be_rule[chosen] &= objective.is_large_enough(positives, negatives)
        self._consider(nodes, chosen[nodes.may_be_rule[chosen]])
        if nodes.length < self._depth:
            nodes.may_refine[chosen] &= objective.may_refine(positives, negatives)
            chosen = chosen[nodes.may_refine[chosen]]
            nodes.optimistic[chosen] = self._state.optimistic_estimates(
                self._ids[nodes.items[chosen]], nodes.positives[chosen], self._top_k
            )

    def _wanted(self, nodes: Nodes, chosen: Ints) -> Ints:
        """Keep those that could make the top k, or lead to one that does."""
        objective, admits = self._state.objective, self._top_k.admits
        positives = nodes.positives.take(chosen, axis=0)
        negatives = nodes.negatives.take(chosen, axis=0)
        is_feasible = objective.is_feasible(positives)
        nodes.may_refine[chosen[~is_feasible]] = False
        nodes.may_be_rule[chosen[~(is_feasible & objective.may_qualify(positives, negatives))]] = (
            False
        )
        is_wanted = nodes.may_be_rule[chosen]
        is_wanted &= admits(objective.ceiling(positives, negatives), nodes.length)
        if nodes.length < self._depth:
            is_wanted |= nodes.may_refine[chosen] & admits(
                objective.bound(positives), nodes.length + 1
            )
        return chosen[is_wanted]

    def _living(self, nodes: Nodes) -> Ints:
        return np.flatnonzero(nodes.may_be_rule | (nodes.may_refine & (nodes.length < self._depth)))

    def _consider(self, nodes: Nodes, chosen: Ints) -> None:
        qualities = self._state.objective.value(nodes.positives[chosen], nodes.negatives[chosen])
        is_admitted = self._top_k.admits(qualities, nodes.length)
        chosen = chosen[is_admitted]
        below, subsets = self._levels[nodes.length - 1], nodes.subsets[chosen]
        holds = self._state.screen(
            self._ids[nodes.items[chosen]], _row_counts(nodes, chosen), _row_counts(below, subsets)
        )
        nodes.may_be_rule[chosen[~holds]] = False
        chosen = chosen[holds]
        self._state.consider(
            self._ids[nodes.items[chosen]],
            nodes.positives[chosen],
            nodes.negatives[chosen],
            self._top_k,
        )

    def _count_positives(self, nodes: Nodes, chosen: Ints) -> None:
        if len(stale := chosen[nodes.counted_in[chosen] != self._stats.round]):
            nodes.positives[stale] = self._stats.positives(self._ids[nodes.items[stale]])
            nodes.counted_in[stale] = self._stats.round

    def _count_negatives(self, nodes: Nodes, chosen: Ints) -> None:
        if len(unknown := chosen[~nodes.has_negatives[chosen]]):
            nodes.negatives[unknown] = self._stats.negatives(self._ids[nodes.items[unknown]])
            nodes.has_negatives[unknown] = True

    def _batch_sizes(self, seconds: float) -> Iterator[int]:
        """Yield sizes that start small, to raise the threshold early, and never miss a deadline."""
        each = min(self._stats.seconds_each)
        while True:
            yield int(np.clip(seconds / each, 4 * _PROBE, _LARGEST_BATCH))
            seconds = min(4 * seconds, _LONGEST_BATCH_SECONDS)

    def _report(self, length: int, candidates: int, *, has_threshold: bool) -> None:
        progress_log.info(
            "%s: %s candidates of %d conditions to go",
            self._state.title,
            f"{candidates:,}",
            length,
        )
        if has_threshold and candidates * min(self._stats.seconds_each) > _SLOW_SECONDS:
            self._space.warn_of_size(length, candidates)


def _row_counts(nodes: Nodes, chosen: Ints | Indices) -> Floats:
    return np.stack([nodes.positives[chosen, SUPPORT], nodes.negatives[chosen, WEIGHT]], axis=-1)


def list_rules(space: SearchSpace, class_index: int) -> list[Candidate[int, None]]:
    """List every rule of one class that keeps the limits, the best first."""
    return Lattice(SearchState(space, class_index)).best(0)


_BATCH_SECONDS = 1.0


class Beam:
    """A beam search. Any candidate that it counted can be a result, so `top` may pass the width."""

    was_cut = False

    def __init__(self, state: SearchState) -> None:
        self._state = state
        self._space = state.space
        self._counted: list[tuple[Ints, Floats, Floats]] = []
        task = state.space.task
        parents = np.zeros((1, 0), dtype=np.int64)
        for length in range(1, task.options.depth + 1):
            progress_log.info("%s: trying %d conditions", state.title, length)
            beam = TopK(task.options.beam_width, -np.inf, self._space.columns)
            candidates = self._refinements(parents)
            step = max(
                int(_BATCH_SECONDS / sum(state.stats.seconds_each)), len(self._space.items), 1
            )
            for batch in batched(candidates, step):
                if length == 1 or not task.deadline.passed():
                    self._count(batch, beam)
            if not (best := beam.ranked()):
                break
            parents = padded([each.conditions for each in best])

    def best(self, top: int) -> list[Candidate[int, None]]:
        top_k = TopK(top, self._state.objective.floor, self._space.columns)
        for itemsets, positives, negatives in self._counted:
            self._state.consider(itemsets, positives, negatives, top_k, are_screened=False)
        return top_k.ranked()

    def _refinements(self, parents: Ints) -> Ints:
        count = len(self._space.items)
        items = np.tile(np.arange(count), len(parents))
        candidates = np.column_stack([np.repeat(parents, count, axis=0), items])
        fit = self._space.are_compatible(candidates[:, :-1], items[:, None]).all(axis=1)
        _, firsts = np.unique(np.sort(candidates[fit], axis=1), axis=0, return_index=True)
        return np.asarray(candidates[fit][np.sort(firsts)])

    def _count(self, candidates: Ints, beam: TopK) -> None:
        objective, stats, filters = self._state.objective, self._state.stats, self._state.filters
        positives = stats.positives(candidates)
        is_feasible = objective.is_feasible(positives)
        candidates, positives = candidates[is_feasible], positives[is_feasible]
        negatives = stats.negatives(candidates)
        are_rules = objective.may_qualify(positives, negatives)
        are_rules &= objective.is_large_enough(positives, negatives)
        self._counted.append((candidates[are_rules], positives[are_rules], negatives[are_rules]))

        fertile = np.flatnonzero(objective.may_refine(positives, negatives))
        qualities = objective.value(positives[fertile], negatives[fertile])

        def vet(chosen: Ints) -> Floats:
            # A beam full of one rule with idle conditions added would find nothing else.
            if filters is None or candidates.shape[1] == 1:
                return qualities[chosen]
            holds = filters.stand_out(candidates[fertile[chosen]])
            return np.where(holds, qualities[chosen], -np.inf)

        beam.consider(candidates[fertile], qualities, vet, self._space.task.options.beam_width)
