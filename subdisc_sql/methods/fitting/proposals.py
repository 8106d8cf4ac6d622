"""Starting points for the fit, from an exhaustive count of coarse conditions on the bitmap index.

Climbing from single conditions would miss a segment that none of them hints at, such as an XOR.
So every pair is counted, and as many triples as the budget allows. Each is rated by the condition
that adds least to the others, which puts a small strong segment above the variants of a broad one.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Self

import numpy as np

from subdisc_sql.arrays import Floats, Ints
from subdisc_sql.counting.bitmap.index import BitmapIndex
from subdisc_sql.counting.bitmap.items import Item, make_items
from subdisc_sql.inference.families import Bernoulli
from subdisc_sql.methods.fitting import limits
from subdisc_sql.methods.search.task import Task
from subdisc_sql.model.conditions import Conjunction
from subdisc_sql.model.options import Options
from subdisc_sql.sources.population import Population


@dataclass(frozen=True)
class Screening:
    """The coarse `items`. Their `statistics` are the log-likelihood ratio of each by itself."""

    items: Sequence[Item]
    statistics: Floats

    @classmethod
    def of(cls, task: Task) -> Self:
        population, bins = task.population, min(task.options.bins, Options.bins)
        coarse = replace(task.options, bins=bins, intervals=False, negations=False)
        items = [
            x
            for x in make_items(task.profile, coarse)
            if x.counts.sum() >= limits.FEWEST_ROWS_TO_PROPOSE
        ]
        totals = population.totals.weight * population.weight_scale
        counts = np.array([item.counts for item in items]).reshape(-1, len(totals))
        return cls(items, _evidence(counts, totals)[:, task.classes].max(axis=1, initial=0))

    @property
    def evidence(self) -> float:
        return float(self.statistics.max(initial=0))

    @property
    def columns(self) -> list[str]:
        """The items' columns, from the most promising."""
        ranked = np.argsort(-self.statistics, kind="stable")
        return list(dict.fromkeys(self.items[at].column for at in ranked))


@dataclass(frozen=True)
class Proposals:
    """The best conjunctions of each class. Up to the length `depth`, every one was counted."""

    by_class: dict[int, list[Conjunction]]
    budget: int
    depth: int
    leaves_out_columns: bool = False


def propose(task: Task, screening: Screening, sample: Population) -> Proposals:
    """Search the sample, with the most promising of the items on its columns."""
    options, items = task.options, screening.items
    budget = options.budget or _default_budget(task.population, sample)
    most = min((1 + math.isqrt(1 + 8 * budget)) // 2, sample.engine.max_items)
    ranked = np.argsort(-screening.statistics, kind="stable").tolist()
    usable = [at for at in ranked if sample.relation.has_column(items[at].column)]
    kept = [items[at] for at in sorted(usable[:most])]
    if min(options.depth, len({item.column for item in kept})) < 2 or task.deadline.passed():
        return Proposals({}, budget, options.depth)
    # The rows of a word share their weight, so with many weights the index would pack nothing.
    by_class, depth = _search(task, sample.with_rounded_weights(), kept, budget)
    is_partial = len({item.column for item in kept}) < len(screening.columns)
    return Proposals(by_class, budget, depth if len(kept) == len(items) else 1, is_partial)


def _default_budget(population: Population, sample: Population) -> int:
    rows, classes = population.size, population.class_count
    budget = min(
        limits.BUDGET, limits.BUDGET_TIMES_ROWS / rows, limits.BUDGET_TIMES_CLASSES / classes
    )
    fewest = limits.LEAST_BUDGET if sample is population else limits.LEAST_BUDGET_ON_A_SAMPLE
    return max(int(round(budget, -3)), fewest)


def _search(
    task: Task, sample: Population, items: Sequence[Item], budget: int
) -> tuple[dict[int, list[Conjunction]], int]:
    classes, scale = task.classes, sample.weight_scale
    totals = sample.totals.weight * scale
    columns = np.unique([item.column for item in items], return_inverse=True)[1]
    # An item paired with itself gives its own count.
    is_counted = (columns[:, None] != columns) | np.eye(len(items), dtype=bool)
    counted = np.argwhere(np.triu(is_counted))
    pairs = counted[counted[:, 0] != counted[:, 1]]
    square = np.zeros((len(items), len(items), len(totals)))
    with sample.engine.scratch_scope():
        index = BitmapIndex(sample, [item.conditions for item in items])
        square[*counted.T] = square[*counted.T[::-1]] = index.count(counted).weight * scale
        counts = square[*pairs.T]
        ratings = np.minimum(*(_evidence(counts, square[each, each]) for each in pairs.T))
        found = [(pairs, ratings, len(pairs))]
        room = (budget - len(pairs)) // len(items)
        if task.options.depth > 2 and room > 0 and not task.deadline.passed():
            statistics = (ratings + _evidence(counts, totals))[:, classes].max(axis=1)
            parents = pairs[np.sort(np.argsort(-statistics, kind="stable")[:room])]
            grid = index.count_crossed(parents, np.arange(len(items))[:, None])
            found.append(_triples(parents, grid.weight * scale, square))
    by_class = {
        each: [
            index.conditions(itemset)
            for itemsets, ratings, tried in found
            for itemset in _distinct_best(itemsets, ratings[:, each], _chance_level(tried), columns)
        ]
        for each in classes
    }
    return by_class, 3 if room >= len(pairs) else 2


def _triples(parents: Ints, counts: Floats, square: Floats) -> tuple[Ints, Floats, int]:
    """The parents with each item that may beat chance, their ratings, and how many were tried.

    `square` holds the counts of the pairs.
    """
    overlaps = (square.sum(axis=-1) > 0) & ~np.eye(len(square), dtype=bool)
    is_tried = overlaps[parents[:, 0]] & overlaps[parents[:, 1]]
    tried = int(is_tried.sum())
    bound = _chi_square(counts, square[*parents.T][:, None])
    parent, item = np.nonzero(is_tried & (bound > _chance_level(tried)))
    triples, counts = np.column_stack([parents[parent], item]), counts[parent, item]
    ratings = np.full(counts.shape, np.inf)
    for first, second in combinations(range(3), 2):
        wider = square[triples[:, first], triples[:, second]]
        ratings = np.minimum(ratings, _evidence(counts, wider))
        kept = np.flatnonzero(ratings.max(axis=1) > _chance_level(tried))
        triples, counts, ratings = triples[kept], counts[kept], ratings[kept]
    return triples, ratings, tried


def _chi_square(counts: Floats, among: Floats) -> Floats:
    """The largest of any class. It is never below the `_evidence`, and takes no logarithms."""
    inside, whole = (np.einsum("...c->...", each) + 1e-9 for each in (counts, among))
    spread = inside * np.maximum(whole - inside, 1e-9) / whole
    largest = np.zeros(inside.shape)
    for own, every in zip(np.moveaxis(counts, -1, 0), np.moveaxis(among, -1, 0), strict=True):
        rate = every / whole
        largest = np.maximum(largest, (own - inside * rate) ** 2 / (rate * (1 - rate) + 1e-12))
    return np.asarray(largest / spread)


def _chance_level(tried: int) -> float:
    return math.log(max(tried, 1)) / 2


def _distinct_best(
    itemsets: Ints, ratings: Floats, chance: float, columns: Ints
) -> list[list[int]]:
    """The best itemsets that beat chance, only a few on the same columns."""
    good = np.flatnonzero(ratings > chance)
    chosen: dict[frozenset[int], set[tuple[int, ...]]] = {}
    best = []
    for itemset in np.sort(itemsets[good[np.argsort(-ratings[good], kind="stable")]]):
        alike = chosen.setdefault(frozenset(columns[itemset].tolist()), set())
        if len(alike) < limits.PROPOSALS_ON_SAME_COLUMNS and tuple(itemset) not in alike:
            alike.add(tuple(itemset))
            best.append(itemset.tolist())
            if len(best) == limits.PROPOSALS:
                break
    return best


def _evidence(counts: Floats, among: Floats) -> Floats:
    """[sets, classes]: how much commoner each class is in these rows than `among` some more."""
    by_class, wider = (np.ascontiguousarray(each.T) for each in np.broadcast_arrays(counts, among))
    own, whole = (
        np.array(np.broadcast_arrays(each.sum(axis=0) + 1e-9, each)) for each in (by_class, wider)
    )
    is_commoner = own[1] * whole[0] > whole[1] * own[0]
    # Two classes have the same evidence, one for and one against.
    distinct = 1 if len(by_class) == 2 else len(by_class)
    evidence = Bernoulli().evidence(own[:, :distinct], whole[:, :distinct])
    return np.asarray((evidence.round(6) * is_commoner).T)
