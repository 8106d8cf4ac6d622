"""Counting many itemsets on the bitmap index, by whichever shape of statement is cheaper.

The index packs 64 source rows into each of its own. It has one 64-bit column per item (`i0`, `i1`,
...) and `live`, the bits in use. The rows in a word share their class and weights. A conjunction's
count is `sum(bit_count(i3 & i17))`.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sqlglot import exp

from subdisc_sql.arrays import Flags, Floats, Ints, batched
from subdisc_sql.engines.base import Engine
from subdisc_sql.queries.build import (
    Sql,
    aliased,
    call,
    column,
    folded,
    named,
    sql,
    union_all,
    word_column,
)

LIVE = -1
# In a list of items, this stands for the stored list of them all, which starts with `live`.
STORED_LIST = -2
_LAYERED = ":table JOIN :layers ON cls = layer_cls AND word = layer_word"


@dataclass(frozen=True)
class WordSelection:
    """Which words to count, and how.

    The sums are split by `stratum`, which runs from 0 to below `strata`. There is one sum per
    factor, or without factors one of the rows. `words` estimates how many are selected.
    `unions` are further items, each with the rows that any of some others has.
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
    unions: Mapping[int, Sequence[int]] = field(default_factory=dict)

    @property
    def width(self) -> int:
        return max(len(self.factors), 1)

    def list_for(self, itemsets: Ints) -> Ints:
        """The items, in order, of the list from which these itemsets pick theirs."""
        if self.has_stored_list and not self.unions:
            return np.array([STORED_LIST])
        return distinct_items(np.append(itemsets, LIVE))

    def source(self, items: Sequence[int] = (), listed: Sequence[int] = ()) -> Sql:
        """The words to count: (word, s, live, f0, f1, ...), `items`, and `listed` as one list.

        With `layers`, each word appears once per layer, and only that layer's bits are live.
        """
        unions = self.unions

        def word(item: int) -> Sql:
            return folded(exp.BitwiseOr, [stored(each) for each in unions.get(item, [item])])

        fields = [named(factor, f"f{index}") for index, factor in enumerate(self.factors)]
        fields += [stored(item) for item in items if item != LIVE and item not in unions]
        fields += [named(word(item), _item(item).name) for item in items if item in unions]
        if STORED_LIST in listed:
            fields.append(column("items"))
        elif listed:
            fields.append(named(exp.Array(expressions=[word(item) for item in listed]), "items"))
        parts: dict[str, Any] = {"s": self.stratum, "table": self.table, "where": self.where}
        query = "SELECT word, :s AS s, live, :fields FROM :table WHERE :where"
        if self.layers is not None:
            parts["layers"] = self.layers
            query = f"SELECT word, :s AS s, bits AS live, :fields FROM {_LAYERED} WHERE :where"
        return aliased(sql(query, fields=fields, **parts), "words")

    @property
    def factor_columns(self) -> list[Sql]:
        return [column(f"f{index}") for index in range(len(self.factors))]

    def sums(self, bits: Sql) -> list[Sql]:
        """Aggregates over `source` of the set bits, or of the set bits times each factor."""
        return [
            exp.Sum(this=exp.Mul(this=factor, expression=call("bit_count", bits)))
            for factor in self.factor_columns
        ] or [exp.Sum(this=call("bit_count", bits))]


def distinct_items(items: Ints) -> Ints:
    """List the items that occur, as `np.unique` does but without a sort."""
    return np.flatnonzero(np.bincount(items - LIVE)) + LIVE


# Candidates times their numbers in one statement, whose length some engines limit.
_MOST_LISTED = 200_000


def count(selection: WordSelection, itemsets: Ints) -> Floats:
    """Count itemsets by the cheapest statements.

    The result is [itemsets, strata, factors]. Itemsets that differ only in the last item should
    adjoin.
    """
    found = np.zeros((len(itemsets), selection.strata, selection.width))
    is_done = np.zeros(len(itemsets), dtype=bool)
    if len(itemsets) and itemsets.shape[1]:
        for block in blocks(selection, itemsets):
            chosen = block[suits_grid(selection, itemsets[block])]
            if len(chosen):
                found[chosen] = _count_grid(selection, itemsets[chosen])
                is_done[chosen] = True
    if len(rest := np.flatnonzero(~is_done)):
        found[rest] = _count_scattered(selection, itemsets[rest])
    return found


def count_crossed(selection: WordSelection, parents: Ints, children: Ints) -> Floats:
    """Count each parent with each child, as [parents, children, strata, factors]."""
    engine = selection.engine
    grid = np.zeros((len(parents), len(children), selection.strata, selection.width))
    step = max(engine.batch_width // selection.width, 1)
    for places in batched(np.arange(len(children)), step):
        branches = grid_branches(selection, parents, len(places))
        parts = np.resize(places, (branches, -(-len(places) // branches)))
        statements = [
            _grid_counts(selection, parents, part, branch)
            for branch, part in enumerate(children[parts])
        ]
        rows = engine.matrix(union_all(statements))
        parent, stratum, branch = rows[:, :3].astype(np.int64).T
        sums = rows[:, 3:].reshape(len(rows), parts.shape[1], selection.width)
        grid[parent[:, None], parts[branch], stratum[:, None]] = sums
    return grid


def count_unions(
    selection: WordSelection, itemsets: Sequence[Sequence[int]], unions: Sequence[Sequence[int]]
) -> Floats:
    """Count the rows in any itemset at each list of positions, as [unions, strata, factors]."""
    masks = [named(_all_of(each or [LIVE]), f"m{at}") for at, each in enumerate(itemsets)]
    in_any = (folded(exp.BitwiseOr, [column(f"m{at}") for at in union]) for union in unions)
    query = sql(
        "SELECT s, :sums FROM (SELECT s, :fields FROM :words) AS masks GROUP BY s",
        sums=[total for bits in in_any for total in selection.sums(bits)],
        fields=selection.factor_columns + masks,
        words=selection.source(sorted({item for each in itemsets for item in each})),
    )
    return _by_stratum(selection, query, len(unions))


def count_covered(selection: WordSelection, itemsets: Ints) -> Floats:
    """Count the rows in any of very many itemsets, as [strata, factors]."""
    query = sql(
        "SELECT s, :sums FROM (SELECT s, :keys, bit_or(m) AS m FROM :masks GROUP BY s, :keys) AS u"
        " GROUP BY s",
        sums=selection.sums(column("m")),
        keys=[column("word"), *selection.factor_columns],
        masks=_masks(selection, itemsets),
    )
    return np.asarray(_by_stratum(selection, query, 1)[0])


def _by_stratum(selection: WordSelection, query: Sql, sets: int) -> Floats:
    rows = selection.engine.matrix(query)
    found = np.zeros((selection.strata, sets, selection.width))
    found[rows[:, 0].astype(int)] = rows[:, 1:].reshape(len(rows), sets, selection.width)
    return found.transpose(1, 0, 2)


def _grid_counts(selection: WordSelection, parents: Ints, children: Ints, branch: int) -> Sql:
    """Select (parent, stratum, branch, sums...), computing each parent's mask once."""
    tested = ([item for item in child if item != LIVE] for child in children.tolist())
    both = [folded(exp.BitwiseAnd, [column("m"), *map(_item, child)]) for child in tested]
    return sql(
        "SELECT k, s, :branch AS branch, :sums FROM :masks GROUP BY k, s",
        branch=branch,
        sums=[total for bits in both for total in selection.sums(bits)],
        masks=_masks(selection, parents, np.unique(children).tolist()),
    )


def _candidate_table(engine: Engine, itemsets: Ints, items: Ints, first: int = 0) -> Sql:
    """Itemsets as a table (k, k0, k1, ...) of positions in the sorted `items`, counted from 1."""
    is_stored = items[0] == STORED_LIST
    positions = 1 + (itemsets - LIVE if is_stored else np.searchsorted(items, itemsets))
    columns = {f"k{at}": positions[:, at] for at in range(itemsets.shape[1])}
    return aliased(engine.inline_table({"k": first + np.arange(len(itemsets)), **columns}), "c")


def _count_grid(selection: WordSelection, itemsets: Ints) -> Floats:
    is_first, children = starts_parent(itemsets), distinct_items(itemsets[:, -1])
    grid = count_crossed(selection, itemsets[is_first, :-1], children[:, None])
    return np.asarray(grid[is_first.cumsum() - 1, np.searchsorted(children, itemsets[:, -1])])


def _count_scattered(selection: WordSelection, itemsets: Ints) -> Floats:
    length = itemsets.shape[1]
    if lone_cost(selection, length) < listed_cost(selection, length):
        return np.asarray(count_crossed(selection, itemsets[:1, :0], itemsets)[0])
    batches = batched(itemsets, _MOST_LISTED // (length + 1))
    return np.vstack([_count_listed(selection, each) for each in batches])


def _count_listed(selection: WordSelection, itemsets: Ints) -> Floats:
    """Count scattered candidates, which pick their words from a list and so are quick to plan."""
    engine, items, length = selection.engine, selection.list_for(itemsets), itemsets.shape[1]
    seconds = len(itemsets) * listed_cost(selection, length)
    branches = _branches(selection, seconds, len(itemsets))
    statements = [
        sql(
            "SELECT k, s, :sums FROM :words CROSS JOIN :candidates GROUP BY k, s",
            sums=selection.sums(_picked(length)),
            words=selection.source(listed=items.tolist()),
            candidates=_candidate_table(engine, itemsets[part], items, part[0]),
        )
        for part in np.array_split(np.arange(len(itemsets)), branches)
    ]
    rows = engine.matrix(union_all(statements))
    found = np.zeros((len(itemsets), selection.strata, selection.width))
    found[rows[:, 0].astype(np.int64), rows[:, 1].astype(np.int64)] = rows[:, 2:]
    return found


def next_layers(table: Sql, layers: Sql | None, itemset: Sequence[int], top_level: int) -> Sql:
    """Select the rows by how often they have been covered: (layer_cls, layer_word, covers, bits).

    The rows of `itemset` move up one layer, as far as `top_level`.
    """
    query = "SELECT cls, word, 0 AS covers, live AS bits, :mask AS hit FROM :table"
    if layers is not None:
        query = f"SELECT cls, word, covers, bits, :mask AS hit FROM {_LAYERED}"
    hit = folded(exp.BitwiseAnd, [stored(item) for item in itemset or [LIVE]])
    return sql(
        "SELECT cls AS layer_cls, word AS layer_word, covers, bit_or(bits) AS bits FROM ("
        " SELECT cls, word, LEAST(covers + step, :top) AS covers,"
        " CASE WHEN step = 1 THEN bits & hit ELSE bits & ~hit END AS bits"
        " FROM :before CROSS JOIN (SELECT 0 AS step UNION ALL SELECT 1) AS steps"
        ") AS moved WHERE bits <> 0 GROUP BY cls, word, covers",
        before=aliased(sql(query, mask=hit, table=table, layers=layers or []), "held"),
        top=top_level,
    )


def _all_of(itemset: Sequence[int]) -> Sql:
    return folded(exp.BitwiseAnd, [_item(item) for item in itemset])


def _masks(selection: WordSelection, itemsets: Ints, further: Sequence[int] = ()) -> Sql:
    """Each word with each itemset `k` and its mask `m`, and with some `further` items."""
    items = selection.list_for(itemsets)
    query = sql(
        "SELECT *, :mask AS m FROM :words CROSS JOIN :candidates",
        mask=_picked(itemsets.shape[1]),
        words=selection.source(further, items.tolist()),
        candidates=_candidate_table(selection.engine, itemsets, items),
    )
    return aliased(query, "masks")


def _picked(length: int) -> Sql:
    picks = [call("list_extract", column("items"), column(f"k{at}")) for at in range(length)]
    return folded(exp.BitwiseAnd, [column("live"), *picks])


def stored(item: int) -> Sql:
    """An item's column in the index."""
    return column("live") if item == LIVE else word_column("i", item)


def _item(item: int) -> Sql:
    """An item's column in `WordSelection.source`."""
    return column("live" if item == LIVE else f"i{item}")


# Measured on DuckDB, in seconds. Only their ratios matter.
_PLAN_AN_AGGREGATE = 3.5e-4
_PLAN_A_STATEMENT = 8e-3
_GRID_CELL = 3.5e-9
_GRID_RESULT = 1e-7
_LISTED_ITEM = 20e-9
_LISTED_CANDIDATE = 1e-6
_LISTED_RESULT = 2e-7
_WORTH_SPLITTING = 0.02
_VECTOR = 2048


def seconds_each(selection: WordSelection) -> float:
    """Roughly what a candidate costs among many."""
    return _LISTED_CANDIDATE + selection.words * selection.width * _GRID_CELL


def is_trifling(selection: WordSelection, itemsets: Ints) -> bool:
    """Whether counting them takes less than planning the two statements that it may save."""
    each = listed_cost(selection, itemsets.shape[1]) + selection.strata * _LISTED_RESULT
    return len(itemsets) * each < 2 * _PLAN_A_STATEMENT


def starts_parent(itemsets: Ints) -> Flags:
    """Mark the itemsets whose parent differs from that of the one before."""
    return np.concatenate([[True], (itemsets[1:, :-1] != itemsets[:-1, :-1]).any(axis=1)])


def blocks(selection: WordSelection, itemsets: Ints) -> list[Ints]:
    """Group the parents whose children are alike, in groups that repay their planning."""
    is_first = starts_parent(itemsets)
    parent_of = is_first.cumsum() - 1
    family_sizes = np.bincount(parent_of)
    parents, children = len(family_sizes), int(family_sizes.max())
    # With n blocks the cells that no itemset needs shrink to an n-th, and planning grows n-fold.
    unneeded = (parents * children - len(itemsets)) * _cell_cost(selection)
    planning = 2 * _PLAN_A_STATEMENT + children * _PLAN_AN_AGGREGATE
    # DuckDB works along the longer side of a cross join, and is quicker along the words.
    most = min(selection.words, _VECTOR) - 1 if selection.words > _VECTOR / 8 else 2 * _VECTOR
    count = max(round(math.sqrt(unneeded / planning)), math.ceil(parents / most))
    if count == 1:
        return [np.arange(len(itemsets))]
    by_family_size = np.argsort(family_sizes, kind="stable")
    block_of = (np.argsort(by_family_size) * count // parents)[parent_of]
    order = np.argsort(block_of, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(block_of[order])) + 1)


def _cell_cost(selection: WordSelection) -> float:
    return selection.words * _GRID_CELL + selection.strata * _GRID_RESULT


def listed_cost(selection: WordSelection, length: int) -> float:
    """Estimate the cost of an itemset that picks its words from a list."""
    return _LISTED_CANDIDATE + selection.words * length * _LISTED_ITEM


def lone_cost(selection: WordSelection, length: int) -> float:
    """The cost of an itemset that has an aggregate of its own."""
    return (1 + length / 4) * selection.width * (_PLAN_AN_AGGREGATE + _cell_cost(selection))


def suits_grid(selection: WordSelection, itemsets: Ints) -> Flags:
    """Mark the itemsets whose last item is shared by enough parents to deserve an aggregate."""
    parents, length = starts_parent(itemsets).sum(), itemsets.shape[1]
    scattered = min(listed_cost(selection, length), lone_cost(selection, length))
    aggregate = selection.width * (_PLAN_AN_AGGREGATE + parents * _cell_cost(selection))
    uses = np.bincount(itemsets[:, -1] + 1)
    savings = np.where(uses, uses * scattered - aggregate, 0)
    masks = parents * listed_cost(selection, length - 1)
    if savings.sum() + _PLAN_A_STATEMENT > savings[savings > 0].sum():
        return np.full(len(itemsets), savings.sum() > masks)
    if savings[savings > 0].sum() <= masks + _PLAN_A_STATEMENT:
        return np.zeros(len(itemsets), dtype=bool)
    return np.asarray(savings[itemsets[:, -1] + 1] > 0)


def _branches(selection: WordSelection, seconds: float, parts: int) -> int:
    # A bitmap index is too short for an engine to split between threads by itself.
    return min(selection.engine.parallel_branches, parts) if seconds > _WORTH_SPLITTING else 1


def grid_branches(selection: WordSelection, parents: Ints, children: int) -> int:
    """Choose how many branches of a statement should share a grid of parents and children."""
    cells = len(parents) * children * selection.words * _GRID_CELL
    # Each branch computes the parents' masks anew.
    masks = len(parents) * listed_cost(selection, parents.shape[1])
    return _branches(selection, cells - masks, children)
