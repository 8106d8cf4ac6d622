"""Counting many itemsets on the word table, by whichever statement shape is cheaper."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from subdisc_sql.arrays import Flags, Floats, Ints
from subdisc_sql.engines.base import Engine
from subdisc_sql.queries import words as queries
from subdisc_sql.queries.build import Sql

# Measured on DuckDB, in seconds. Only their ratios matter.
_PLAN_AN_AGGREGATE = 5e-4
_GRID_CELL = 5e-9
_GRID_RESULT = 2e-7
_LISTED_WORD = 33e-9
_LISTED_CANDIDATE = 1e-6
_WORTH_SPLITTING = 0.03
_MOST_LISTED = 50_000


@dataclass(frozen=True)
class Selection:
    """Which words to count, and how.

    The sums are split by `stratum`, which runs from 0 to below `strata`. There is one sum per
    factor, or without factors one of the rows. `words` estimates how many are selected.
    """

    engine: Engine
    table: Sql
    where: Sql
    stratum: Sql
    strata: int
    factors: Sequence[Sql]
    words: float
    layers: Sql | None = None
    has_stored_list: bool = False

    @property
    def width(self) -> int:
        return max(len(self.factors), 1)

    @property
    def seconds_each(self) -> float:
        """Roughly what a candidate costs among many."""
        return _LISTED_CANDIDATE + self.words * self.width * _GRID_CELL

    def list_for(self, itemsets: Ints) -> Ints:
        """The items, in order, of the list from which these itemsets pick theirs."""
        if self.has_stored_list:
            return np.array([queries.STORED_LIST])
        return np.unique(np.append(itemsets, queries.LIVE))

    def source(self, items: Sequence[int]) -> Sql:
        return queries.selected_words(
            self.table,
            items,
            where=self.where,
            stratum=self.stratum,
            factors=self.factors,
            layers=self.layers,
        )


def count(selection: Selection, itemsets: Ints) -> Floats:
    """[itemsets, strata, factors]. Itemsets that differ only in the last item should adjoin."""
    found = np.zeros((len(itemsets), selection.strata, selection.width))
    is_done = np.zeros(len(itemsets), dtype=bool)
    if len(itemsets) and itemsets.shape[1]:
        for block in _blocks(selection, itemsets):
            chosen = block[_suits_grid(selection, itemsets[block])]
            if len(chosen):
                found[chosen] = _count_grid(selection, itemsets[chosen])
                is_done[chosen] = True
    rest = np.flatnonzero(~is_done)
    for start in range(0, len(rest), _MOST_LISTED):
        chosen = rest[start : start + _MOST_LISTED]
        found[chosen] = _count_listed(selection, itemsets[chosen])
    return found


def candidate_table(engine: Engine, itemsets: Ints, items: Ints, first: int = 0) -> Sql:
    """Itemsets as positions in the sorted `items`, counted from 1."""
    is_stored = items[0] == queries.STORED_LIST
    positions = 1 + (itemsets - queries.LIVE if is_stored else np.searchsorted(items, itemsets))
    columns = {f"k{at}": positions[:, at] for at in range(itemsets.shape[1])}
    return engine.inline_table({"k": first + np.arange(len(itemsets)), **columns})


def _starts_parent(itemsets: Ints) -> Flags:
    return np.concatenate([[True], (itemsets[1:, :-1] != itemsets[:-1, :-1]).any(axis=1)])


def _blocks(selection: Selection, itemsets: Ints) -> list[Ints]:
    """Groups of parents whose children are alike, each large enough to repay its planning."""
    is_first = _starts_parent(itemsets)
    parent_of = is_first.cumsum() - 1
    per_block = int(np.clip(5 * _PLAN_AN_AGGREGATE / _cell_cost(selection), 48, 4096))
    if parent_of[-1] < per_block:
        return [np.arange(len(itemsets))]
    by_family_size = np.argsort(np.bincount(parent_of), kind="stable")
    block_of = (np.argsort(by_family_size) // per_block)[parent_of]
    order = np.argsort(block_of, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(block_of[order])) + 1)


def _cell_cost(selection: Selection) -> float:
    return selection.words * _GRID_CELL + selection.strata * _GRID_RESULT


def _suits_grid(selection: Selection, itemsets: Ints) -> Flags:
    """The itemsets whose last item is shared by enough parents to deserve an aggregate."""
    parents = _starts_parent(itemsets).sum()
    listed = _LISTED_CANDIDATE + selection.words * _LISTED_WORD
    aggregate = selection.width * (_PLAN_AN_AGGREGATE + parents * _cell_cost(selection))
    savings = np.bincount(itemsets[:, -1] + 1) * listed - aggregate
    if savings[savings > 0].sum() <= parents * listed + 10 * _PLAN_AN_AGGREGATE:
        return np.zeros(len(itemsets), dtype=bool)
    return np.asarray(savings[itemsets[:, -1] + 1] > 0)


def _branches(selection: Selection, seconds: float, parts: int) -> int:
    # A word table is too short for an engine to split between threads by itself.
    return min(selection.engine.parallel_branches, parts) if seconds > _WORTH_SPLITTING else 1


def _count_grid(selection: Selection, itemsets: Ints) -> Floats:
    engine, is_first = selection.engine, _starts_parent(itemsets)
    parents, parent_of = itemsets[is_first, :-1], is_first.cumsum() - 1
    children, child_of = np.unique(itemsets[:, -1], return_inverse=True)
    items = selection.list_for(parents)
    grid = np.zeros((len(parents), selection.strata, len(children), selection.width))
    step = max(engine.batch_width // selection.width, 1)
    for start in range(0, len(children), step):
        places = np.arange(start, min(start + step, len(children)))
        seconds = len(parents) * len(places) * selection.words * _GRID_CELL
        branches = _branches(selection, seconds, len(places))
        parts = np.resize(places, (branches, -(-len(places) // branches)))
        query = queries.grid_counts(
            selection.source(np.union1d(items, children[places]).tolist()),
            items.tolist(),
            candidate_table(engine, parents, items),
            parents.shape[1],
            len(selection.factors),
            children[parts].tolist(),
        )
        rows = engine.matrix(query)
        parent, stratum, branch = rows[:, :3].astype(np.int64).T
        sums = rows[:, 3:].reshape(len(rows), parts.shape[1], selection.width)
        grid[parent[:, None], stratum[:, None], parts[branch]] = sums
    return grid[parent_of, :, child_of]


def _count_listed(selection: Selection, itemsets: Ints) -> Floats:
    items = selection.list_for(itemsets)
    seconds = len(itemsets) * (_LISTED_CANDIDATE + selection.words * _LISTED_WORD)
    parts = np.array_split(np.arange(len(itemsets)), _branches(selection, seconds, len(itemsets)))
    query = queries.listed_counts(
        selection.source(items.tolist()),
        items.tolist(),
        [candidate_table(selection.engine, itemsets[part], items, part[0]) for part in parts],
        itemsets.shape[1],
        len(selection.factors),
    )
    rows = selection.engine.matrix(query)
    found = np.zeros((len(itemsets), selection.strata, selection.width))
    found[rows[:, 0].astype(np.int64), rows[:, 1].astype(np.int64)] = rows[:, 2:]
    return found
