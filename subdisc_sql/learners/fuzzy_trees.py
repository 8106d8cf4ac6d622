"""Growing a tree, with one statement for each level."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from subdisc_sql.arrays import Floats, Ints
from subdisc_sql.counting.fuzzy import Masses
from subdisc_sql.counting.fuzzy_cells import Cells, Premise, Selector
from subdisc_sql.features.partitions import Shape
from subdisc_sql.learners.fuzzy_induction import Candidate, Induction
from subdisc_sql.learners.fuzzy_measures import beyond_chance, mean_by_size
from subdisc_sql.progress import progress_log

# Only the largest nodes of a level are split.
_MOST_SPLITS_PER_LEVEL = 48
# In a smaller table few splits could beat chance, so none is asked to.
_FEWEST_ROWS_TO_TEST = 100


class Criterion(Protocol):
    """How a method judges nodes."""

    @property
    def alpha(self) -> float:
        """The degree below which evidence is ignored when splits are scored."""

    @property
    def patience(self) -> int:
        """How many splits in a row may fail to beat chance."""

    def scores(self, evidence: Masses) -> Floats:
        """Lower is better. A split scores the mean of its branches, weighted by their size."""

    def is_settled(self, node: Candidate) -> bool:
        """Whether a node is good enough as a leaf."""

    def to_beat(self, node: Candidate, evidence: Masses) -> float:
        """A node is split only for a lower score than this."""


@dataclass(frozen=True)
class Tree:
    leaves: list[Candidate]
    forks: list[Candidate]


@dataclass(frozen=True)
class _Node:
    """`doubts` counts the latest splits above the node that did not beat chance."""

    rule: Candidate
    evidence: Masses
    doubts: int = 0
    parent: Candidate | None = None


@dataclass(frozen=True)
class _Splits:
    """Splits of one shape, to be scored together: [splits, branches, first and last cell].

    `are_cuts` part a column in two, and only such a column may be tested again further down.
    """

    runs: Ints
    partitions: Ints
    are_cuts: bool


def grow(induction: Induction, criterion: Criterion) -> Tree:
    """If no split at all stands out from noise, the tree is empty."""
    tree, is_noise = Tree([], []), _is_tested(induction)
    level = [_Node(induction.candidate((), induction.everything), induction.everything)]
    splits = _splits(induction.cells)
    for depth in range(induction.options.depth if len(induction.cells) else 0):
        level.sort(
            key=lambda node: (criterion.is_settled(node.rule), -node.rule.masses.size.round(6))
        )
        unsettled = sum(not criterion.is_settled(node.rule) for node in level)
        count = min(unsettled, _MOST_SPLITS_PER_LEVEL)
        if not count or induction.task.deadline.passed():
            break
        progress_log.info("Splitting %d nodes at depth %d", count, depth)
        tree.leaves.extend(node.rule for node in level[count:])
        parents, level = level[:count], []
        for node, (whole, cut) in zip(
            parents, _by_cell(induction, criterion, parents), strict=True
        ):
            children = _children(induction, criterion, splits, node, whole, cut)
            (tree.forks if children else tree.leaves).append(node.rule)
            level += children
            if children and is_noise:
                table = np.array([child.evidence.by_class for child in children])
                is_noise = not beyond_chance(table, count * len(induction.cells))
    tree.leaves.extend(node.rule for node in level)
    return Tree([], []) if is_noise else tree


def _by_cell(
    induction: Induction, criterion: Criterion, nodes: list[_Node]
) -> list[tuple[Masses, Masses]]:
    """Each node's masses in each cell, whole and cut. The nodes run from the largest.

    Where siblings share out their parent's rows, the largest is the parent less the others.
    """
    counter, families = induction.counter, defaultdict(list)
    for node in nodes if counter.counts_whole_rows else []:
        if node.parent:
            families[node.parent.premise, float(node.parent.masses.size)].append(node.rule)
    derived = {
        largest.premise: (parent, [each.premise for each in others])
        for (parent, size), (largest, *others) in families.items()
        if others and sum(each.masses.size for each in (largest, *others)) == size
    }
    counted = [node.rule.premise for node in nodes if node.rule.premise not in derived]
    whole, cut = counter.extend(counted, criterion.alpha)
    found = {premise: (whole[at], cut[at]) for at, premise in enumerate(counted)}
    for premise, (parent, others) in derived.items():
        masses = counter.extend_by_difference(premise, parent, others)
        found[premise] = masses, masses
    return [found[node.rule.premise] for node in nodes]


def _children(
    induction: Induction,
    criterion: Criterion,
    splits: list[_Splits],
    node: _Node,
    whole: Masses,
    cut: Masses,
) -> list[_Node]:
    """The branches of the best split, from the node's masses in each cell."""
    odds = len(induction.cells.partitions)
    used = induction.cells.used_by(node.rule.premise)
    # Of equal scores, the first column wins.
    best, lowest = None, (criterion.to_beat(node.rule, node.evidence), -1)
    for group in splits:
        branches = cut.joined(group.runs)
        is_allowed = (branches.size >= induction.min_size).sum(axis=-1) >= 2
        if not group.are_cuts:
            is_allowed &= ~np.isin(group.partitions, used)
        if _is_tested(induction) and node.doubts >= criterion.patience:
            is_allowed &= beyond_chance(branches.by_class, odds)
        scores = np.where(is_allowed, mean_by_size(criterion.scores(branches), branches), np.inf)
        at = scores.argmin()
        if (scores[at], group.partitions[at]) < lowest:
            best, lowest = group.runs[at], (scores[at], group.partitions[at])
    if best is None:
        return []
    masses, evidence = whole.joined(best), cut.joined(best)
    doubts = 0 if beyond_chance(evidence.by_class, odds) else node.doubts + 1
    return [
        _Node(
            induction.candidate(_narrowed(node.rule.premise, run), masses[at]),
            evidence[at],
            doubts,
            node.rule,
        )
        for at, run in enumerate(best)
        if evidence.size[at] > 0 and masses.size[at] >= induction.min_size
    ]


def _is_tested(induction: Induction) -> bool:
    return bool(induction.everything.size >= _FEWEST_ROWS_TO_TEST)


def _splits(cells: Cells) -> list[_Splits]:
    by_shape = defaultdict(list)
    for at, (partition, span) in enumerate(zip(cells.partitions, cells.spans, strict=True)):
        if partition.shape is Shape.RANGES and len(partition.values) > 2:
            last = span.start + len(partition.values) - 1
            missing = [(span[-1], span[-1])] if partition.has_missing else []
            for end in range(span.start, last):
                runs = [(span.start, end), (end + 1, last), *missing]
                by_shape[len(runs), True].append((runs, at))
        else:
            by_shape[len(span), False].append(([(cell, cell) for cell in span], at))
    return [
        _Splits(np.array([runs for runs, _ in found]), np.array([at for _, at in found]), are_cuts)
        for (_, are_cuts), found in by_shape.items()
    ]


def _narrowed(premise: Premise, run: Ints) -> Premise:
    """A run of cells that overlaps an earlier one takes its place, as their intersection."""
    new = Selector(*run.tolist())
    for at, old in enumerate(premise):
        shared = Selector(max(old.first, new.first), min(old.last, new.last))
        if shared.first <= shared.last:
            return (*premise[:at], shared, *premise[at + 1 :])
    return (*premise, new)
