"""The learners over fuzzy terms or crisp ranges: the trees of fuzzy ID3, FArni and ARNI; PRISM."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from subdisc_sql.arrays import Floats, Ints
from subdisc_sql.counting.fuzzy.counter import FuzzyCounter, SigmaCounts
from subdisc_sql.counting.fuzzy.partitions import PartitionKind, crisp_partitions
from subdisc_sql.counting.fuzzy.positions import CellRun, FuzzyGrid, Premise
from subdisc_sql.methods import limits
from subdisc_sql.methods.learners.fuzzy_induction import (
    FuzzyCandidate,
    Induction,
    ambiguity,
    beyond_chance,
    fuzzy_rule,
    impurity_levels,
    mean_by_size,
    selected,
    shortened,
)
from subdisc_sql.methods.search.task import Draft, Task, cover
from subdisc_sql.progress import progress_log


class Criterion(Protocol):
    """How a method judges nodes."""

    @property
    def alpha(self) -> float:
        """The degree below which evidence is ignored when splits are scored."""

    @property
    def patience(self) -> int:
        """How many splits in a row may fail to beat chance."""

    def scores(self, evidence: SigmaCounts) -> Floats:
        """Score nodes; lower is better. A split scores its branches' mean, weighted by size."""

    def is_settled(self, node: FuzzyCandidate) -> bool:
        """Whether a node is good enough as a leaf."""

    def to_beat(self, node: FuzzyCandidate, evidence: SigmaCounts) -> float:
        """The score that a split of the node must undercut."""


@dataclass(frozen=True)
class Tree:
    leaves: list[FuzzyCandidate]
    forks: list[FuzzyCandidate]


@dataclass(frozen=True)
class _Node:
    """A node of a growing tree. `doubts` counts the latest splits that did not beat chance."""

    rule: FuzzyCandidate
    evidence: SigmaCounts
    doubts: int = 0
    parent: FuzzyCandidate | None = None


@dataclass(frozen=True)
class _Splits:
    """Splits of one shape, to be scored together: [splits, branches, first and last cell].

    `are_cuts` part a column in two, and only such a column may be tested again further down.
    """

    runs: Ints
    partitions: Ints
    are_cuts: bool


def grow(induction: Induction, criterion: Criterion) -> Tree:
    """Grow a tree, with one statement a level. It is empty if no split stands out from noise."""
    tree, is_noise = Tree([], []), _is_tested(induction)
    level = [_Node(induction.candidate((), induction.everything), induction.everything)]
    splits = _splits(induction.cells)
    for depth in range(induction.options.depth if len(induction.cells) else 0):
        level.sort(
            key=lambda node: (criterion.is_settled(node.rule), -node.rule.covered.size.round(6))
        )
        unsettled = sum(not criterion.is_settled(node.rule) for node in level)
        count = min(unsettled, limits.MOST_SPLITS_PER_LEVEL)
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
) -> list[tuple[SigmaCounts, SigmaCounts]]:
    """Each node's counts in each cell, whole and cut. The nodes run from the largest.

    Where siblings share out their parent's rows, the largest is the parent less the others.
    """
    counter, families = induction.counter, defaultdict(list)
    for node in nodes if counter.counts_whole_rows else []:
        if node.parent:
            families[node.parent.conditions, float(node.parent.covered.size)].append(node.rule)
    derived = {
        largest.conditions: (parent, [each.conditions for each in others])
        for (parent, size), (largest, *others) in families.items()
        if others and sum(each.covered.size for each in (largest, *others)) == size
    }
    counted = [node.rule.conditions for node in nodes if node.rule.conditions not in derived]
    whole, cut = counter.extend(counted, criterion.alpha)
    found = {premise: (whole[at], cut[at]) for at, premise in enumerate(counted)}
    for premise, (parent, others) in derived.items():
        counts = counter.extend_by_difference(premise, parent, others)
        found[premise] = counts, counts
    return [found[node.rule.conditions] for node in nodes]


def _children(
    induction: Induction,
    criterion: Criterion,
    splits: list[_Splits],
    node: _Node,
    whole: SigmaCounts,
    cut: SigmaCounts,
) -> list[_Node]:
    """The branches of the best split, from the node's counts in each cell."""
    odds = len(induction.cells.partitions)
    used = induction.cells.used_by(node.rule.conditions)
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
    counts, evidence = whole.joined(best), cut.joined(best)
    doubts = 0 if beyond_chance(evidence.by_class, odds) else node.doubts + 1
    return [
        _Node(
            induction.candidate(_narrowed(node.rule.conditions, run), counts[at]),
            evidence[at],
            doubts,
            node.rule,
        )
        for at, run in enumerate(best)
        if evidence.size[at] > 0 and counts.size[at] >= induction.min_size
    ]


def _is_tested(induction: Induction) -> bool:
    return bool(induction.everything.size >= limits.FEWEST_ROWS_TO_TEST)


def _splits(cells: FuzzyGrid) -> list[_Splits]:
    by_shape = defaultdict(list)
    for at, (partition, span) in enumerate(zip(cells.partitions, cells.spans, strict=True)):
        if partition.kind is PartitionKind.RANGES and len(partition.values) > 2:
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
    """Add a run of cells to a premise. One that overlaps an earlier run narrows that one."""
    new = CellRun(*run.tolist())
    for at, old in enumerate(premise):
        shared = CellRun(max(old.first, new.first), min(old.last, new.last))
        if shared.first <= shared.last:
            return (*premise[:at], shared, *premise[at + 1 :])
    return (*premise, new)


@dataclass(frozen=True)
class Ambiguity:
    """Splits to lower the classification ambiguity, until a node's truth passes `beta`."""

    alpha: float
    beta: float
    patience: int = 0

    def scores(self, evidence: SigmaCounts) -> Floats:
        return ambiguity(evidence)

    def is_settled(self, node: FuzzyCandidate) -> bool:
        return bool(node.conditions) and node.quality > self.beta

    def to_beat(self, node: FuzzyCandidate, evidence: SigmaCounts) -> float:
        return float(ambiguity(evidence)) - 1e-7 if node.conditions else math.inf


def fid3(task: Task) -> Draft:
    """Grow Yuan and Shaw's fuzzy decision tree, and shorten the paths to its leaves."""
    induction = Induction.over_terms(task)
    tree = grow(induction, Ambiguity(task.options.evidence, task.options.truth))
    return induction.draft(shortened(induction, tree.leaves, lambda counts: -counts.truths))


@dataclass(frozen=True)
class Impurity:
    """Splits to lower the Impurity Level, until a node holds one class."""

    everything: SigmaCounts
    alpha: float = 0
    patience: int = 2

    def scores(self, evidence: SigmaCounts) -> Floats:
        # The level grows with the root of the size, which would favour lopsided splits.
        levels = impurity_levels(evidence, self.everything).min(axis=-1)
        return np.asarray(levels / np.sqrt(np.where(evidence.size > 0, evidence.size, 1)))

    def is_settled(self, node: FuzzyCandidate) -> bool:
        return bool(node.covered.size - node.covered.by_class.max() < 1)

    def to_beat(self, node: FuzzyCandidate, evidence: SigmaCounts) -> float:
        return math.inf


def _impurity_rules(induction: Induction) -> Draft:
    """Grow a tree, and choose rules among all its nodes, as they stand and shortened."""
    tree = grow(induction, Impurity(induction.everything))
    nodes = tree.leaves + tree.forks
    pruning = induction.confined_to(nodes)
    rules = selected(pruning, nodes + shortened(pruning, nodes, induction.impurities))
    return induction.draft(rules, by_impurity=True)


def farni(task: Task) -> Draft:
    """Learn rules by a reconstruction of FArni: a fuzzy tree, pruned by Impurity Level."""
    return _impurity_rules(Induction.over_terms(task))


def arni(task: Task) -> Draft:
    """Learn rules by a reconstruction of ARNI: FArni's procedure with crisp, binary cuts."""
    return _impurity_rules(Induction(task, crisp_partitions(task.profile)))


def fprism(task: Task) -> Draft:
    """Fuzzy PRISM: for each class, grow a rule term by term, remove its rows, and start again."""
    induction = Induction.over_terms(task)
    found = []
    for class_index in task.classes if len(induction.cells) else []:
        progress_log.info("Covering class %s", task.population.target.labels[class_index])
        with task.population.engine.scratch_scope():
            found += _class_rules(induction, class_index)
    # Rules were grown on the rows that were left, but vote by their truth on all rows.
    counts = induction.counter.count([rule.conditions for rule in found])
    return induction.draft(
        [fuzzy_rule(rule.conditions, rule.class_index, counts[at]) for at, rule in enumerate(found)]
    )


def _class_rules(induction: Induction, class_index: int) -> list[FuzzyCandidate]:
    """Cover one class, and keep the attempts that reach the truth level."""
    options, remaining = induction.options, induction.counter

    def next_rule(earlier: Sequence[FuzzyCandidate]) -> FuzzyCandidate | None:
        rule = _grown(induction, remaining, class_index)
        failures = sum(each.quality < options.truth for each in (*earlier, rule) if each)
        return rule if failures < limits.MOST_FAILURES else None

    def remove(rule: FuzzyCandidate) -> None:
        nonlocal remaining
        earlier, remaining = remaining, remaining.without(rule.conditions, options.evidence)
        if earlier is not induction.counter:
            earlier.rows.drop()

    return [rule for rule in cover(next_rule, remove) if rule.quality >= options.truth]


def _grown(
    induction: Induction, remaining: FuzzyCounter, class_index: int
) -> FuzzyCandidate | None:
    """Add the term of highest gain until the rule is true enough, or no term helps."""
    alpha, cells = induction.options.evidence, induction.cells
    least_positives = limits.LEAST_CLASS_SHARE * induction.everything.by_class[class_index]
    rule = None
    for _ in range(induction.options.depth):
        if (rule and rule.quality >= induction.options.truth) or induction.task.deadline.passed():
            break
        premise = rule.conditions if rule else ()
        whole, cut = (each[0] for each in remaining.extend([premise], alpha, within_cut=True))
        is_allowed = (
            (cut.by_class[:, class_index] > least_positives)
            & (whole.size >= induction.min_size)
            & ~np.isin(cells.partition_of, cells.used_by(premise))
        )
        # The gain is the logarithm of the truth, less a constant.
        truths = np.where(is_allowed, whole.truths[:, class_index], 0)
        best = int(np.lexsort((-whole.by_class[:, class_index].round(6), -truths))[0])
        if truths[best] <= (rule.quality if rule else 0):
            break
        rule = fuzzy_rule((*premise, CellRun(best, best)), class_index, whole[best])
    return rule
