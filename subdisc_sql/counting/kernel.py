"""Counting many itemsets on the word table, by whichever statement shape is cheaper."""

import numpy as np

from subdisc_sql.arrays import Floats, Ints
from subdisc_sql.counting import costs
from subdisc_sql.counting.selection import Selection, distinct_items
from subdisc_sql.engines.base import Engine
from subdisc_sql.queries import words as queries
from subdisc_sql.queries.build import Sql, union_all

_MOST_LISTED = 50_000


def count(selection: Selection, itemsets: Ints) -> Floats:
    """[itemsets, strata, factors]. Itemsets that differ only in the last item should adjoin."""
    found = np.zeros((len(itemsets), selection.strata, selection.width))
    is_done = np.zeros(len(itemsets), dtype=bool)
    if len(itemsets) and itemsets.shape[1]:
        for block in costs.blocks(selection, itemsets):
            chosen = block[costs.suits_grid(selection, itemsets[block])]
            if len(chosen):
                found[chosen] = _count_grid(selection, itemsets[chosen])
                is_done[chosen] = True
    if len(rest := np.flatnonzero(~is_done)):
        found[rest] = _count_scattered(selection, itemsets[rest])
    return found


def count_crossed(selection: Selection, parents: Ints, children: Ints) -> Floats:
    """[parents, children, strata, factors]: each of some itemsets with each of some others."""
    engine, items = selection.engine, selection.list_for(parents)
    grid = np.zeros((len(parents), len(children), selection.strata, selection.width))
    step = max(engine.batch_width // selection.width, 1)
    for start in range(0, len(children), step):
        places = np.arange(start, min(start + step, len(children)))
        branches = costs.grid_branches(selection, parents, len(places))
        parts = np.resize(places, (branches, -(-len(places) // branches)))
        statements = [
            queries.grid_counts(
                selection.source(sorted(set(part.flat)), items.tolist()),
                candidate_table(engine, parents, items),
                parents.shape[1],
                len(selection.factors),
                [[item for item in child if item != queries.LIVE] for child in part.tolist()],
                branch,
            )
            for branch, part in enumerate(children[parts])
        ]
        rows = engine.matrix(union_all(statements))
        parent, stratum, branch = rows[:, :3].astype(np.int64).T
        sums = rows[:, 3:].reshape(len(rows), parts.shape[1], selection.width)
        grid[parent[:, None], parts[branch], stratum[:, None]] = sums
    return grid


def candidate_table(engine: Engine, itemsets: Ints, items: Ints, first: int = 0) -> Sql:
    """Itemsets as positions in the sorted `items`, counted from 1."""
    is_stored = items[0] == queries.STORED_LIST
    positions = 1 + (itemsets - queries.LIVE if is_stored else np.searchsorted(items, itemsets))
    columns = {f"k{at}": positions[:, at] for at in range(itemsets.shape[1])}
    return engine.inline_table({"k": first + np.arange(len(itemsets)), **columns})


def _count_grid(selection: Selection, itemsets: Ints) -> Floats:
    is_first, children = costs.starts_parent(itemsets), distinct_items(itemsets[:, -1])
    grid = count_crossed(selection, itemsets[is_first, :-1], children[:, None])
    return np.asarray(grid[is_first.cumsum() - 1, np.searchsorted(children, itemsets[:, -1])])


def _count_scattered(selection: Selection, itemsets: Ints) -> Floats:
    length = itemsets.shape[1]
    if costs.lone_cost(selection, length) < costs.listed_cost(selection, length):
        return np.asarray(count_crossed(selection, itemsets[:1, :0], itemsets)[0])
    starts = range(0, len(itemsets), _MOST_LISTED)
    return np.vstack([_count_listed(selection, itemsets[at : at + _MOST_LISTED]) for at in starts])


def _count_listed(selection: Selection, itemsets: Ints) -> Floats:
    engine, items, length = selection.engine, selection.list_for(itemsets), itemsets.shape[1]
    seconds = len(itemsets) * costs.listed_cost(selection, length)
    branches = costs.branches(selection, seconds, len(itemsets))
    statements = [
        queries.listed_counts(
            selection.source(listed=items.tolist()),
            candidate_table(engine, itemsets[part], items, part[0]),
            length,
            len(selection.factors),
        )
        for part in np.array_split(np.arange(len(itemsets)), branches)
    ]
    rows = engine.matrix(union_all(statements))
    found = np.zeros((len(itemsets), selection.strata, selection.width))
    found[rows[:, 0].astype(np.int64), rows[:, 1].astype(np.int64)] = rows[:, 2:]
    return found
