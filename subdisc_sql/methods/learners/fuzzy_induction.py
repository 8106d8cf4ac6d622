"""What fid3, fprism, farni and arni share: measuring rules, pruning them, and making a draft."""

from collections import Counter
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from typing import Self

import numpy as np

from subdisc_sql.arrays import Flags, Floats
from subdisc_sql.counting.fuzzy.counter import Contest, FuzzyCounter, SigmaCounts
from subdisc_sql.counting.fuzzy.partitions import FuzzyPartition, fuzzy_partitions, omission_notes
from subdisc_sql.counting.fuzzy.positions import CellRun, FuzzyGrid, Premise
from subdisc_sql.inference.intervals import wilson_interval
from subdisc_sql.methods import limits
from subdisc_sql.methods.search.task import Candidate, Draft, Task, cover
from subdisc_sql.model.conditions import Condition
from subdisc_sql.results.rule_set import Combine, TNorm

_Z_95 = 1.96
# Scores that agree to this many digits tie, whatever the order in which rows were summed.
_DIGITS = 7


def impurity_levels(rules: SigmaCounts, everything: SigmaCounts) -> Floats:
    """The Impurity Level of each rule for each class: lower is better.

    It is how far the class's confidence interval reaches into the rule's, in percent of the
    latter's width. A negative level means that they do not overlap.
    """
    sizes = rules.size[..., None]
    trials = np.where(sizes > 0, sizes, 1)
    low, high = wilson_interval(rules.truths * trials, trials, _Z_95)
    _, class_high = wilson_interval(everything.truths * everything.size, everything.size, _Z_95)
    return np.where(sizes > 0, 100 * (class_high - low) / (high - low), np.inf).round(_DIGITS)


def ambiguity(evidence: SigmaCounts) -> Floats:
    """Yuan and Shaw's classification ambiguity: 0 where one class alone is possible."""
    descending = -np.sort(-evidence.truths, axis=-1)
    possibilities = descending / np.where(descending[..., :1] > 0, descending[..., :1], 1)
    drops = -np.diff(possibilities, axis=-1, append=0)
    return np.round(drops @ np.log(np.arange(1, drops.shape[-1] + 1)), _DIGITS + 2)


def mean_by_size(scores: Floats, branches: SigmaCounts) -> Floats:
    """The mean score of the branches along the last axis. With no branch it is infinite."""
    total = branches.size.sum(axis=-1)
    weighted = (np.where(branches.size > 0, scores, 0) * branches.size).sum(axis=-1)
    return np.where(total > 0, weighted / np.where(total > 0, total, 1), np.inf).round(_DIGITS)


def beyond_chance(tables: Floats, odds: float) -> Flags:
    """Whether noise gives such a [branches, classes] table less than once in `odds` times.

    The statistic is the likelihood ratio; the tail of its chi-square distribution is bounded as
    Laurent and Massart do.
    """
    branches, classes = tables.sum(axis=-1, keepdims=True), tables.sum(axis=-2, keepdims=True)
    total = tables.sum(axis=(-1, -2), keepdims=True)
    ratios = np.divide(
        tables * total, branches * classes, out=np.ones_like(tables), where=tables > 0
    )
    statistic = 2 * (tables * np.log(ratios)).sum(axis=(-1, -2))
    freedom = np.maximum((branches > 0).sum(axis=(-1, -2)) - 1, 0) * np.maximum(
        (classes > 0).sum(axis=(-1, -2)) - 1, 0
    )
    log_odds = np.log(odds)
    bound = freedom + 2 * np.sqrt(freedom * log_odds) + 2 * log_odds
    return np.asarray((freedom > 0) & (statistic > bound))


# From the counts of some rules, their cost as a rule for each class. Lower is better.
Cost = Callable[[SigmaCounts], Floats]


# A rule of a grid's cells. Its quality is its truth: the subsethood of its premise in its class.
FuzzyCandidate = Candidate[CellRun, SigmaCounts]


def fuzzy_rule(premise: Premise, class_index: int, counts: SigmaCounts) -> FuzzyCandidate:
    return Candidate(premise, class_index, float(counts.truths[class_index]), covered=counts)


class Induction:
    """One run of a learner over the cells of some partitions."""

    def __init__(self, task: Task, partitions: Sequence[FuzzyPartition]) -> None:
        self.task, self.options = task, task.options
        self.cells = FuzzyGrid(partitions)
        self.counter = FuzzyCounter.of(task.population, self.cells, TNorm(task.options.t_norm))
        self.everything = self.counter.everything
        least_rows = task.options.min_size or min(limits.FEWEST_ROWS, task.population.size / 100)
        self.min_size = least_rows / self.counter.rows_per_count - 1e-9

    @classmethod
    def over_terms(cls, task: Task) -> Self:
        return cls(task, fuzzy_partitions(task.population, task.profile, task.options))

    def confined_to(self, rules: Sequence[FuzzyCandidate]) -> Self:
        """The same run, made quicker by counting nothing but conditions of these rules."""
        confined = copy(self)
        confined.counter = self.counter.confined_to([rule.conditions for rule in rules])
        return confined

    def candidate(self, premise: Premise, counts: SigmaCounts) -> FuzzyCandidate:
        """A rule for the truest class among those that the premise makes more likely."""
        truths = counts.truths
        return fuzzy_rule(
            premise, int((truths + (truths > self.everything.truths)).argmax()), counts
        )

    def impurities(self, counts: SigmaCounts) -> Floats:
        return impurity_levels(counts, self.everything)

    def costs(self, rules: Sequence[FuzzyCandidate], cost: Cost) -> list[float]:
        """Each rule's cost for its own class."""
        counts = SigmaCounts.stacked(
            [rule.covered for rule in rules], len(self.everything.by_class)
        )
        found = cost(counts)[range(len(rules)), [rule.class_index for rule in rules]]
        return [float(each) for each in found]

    def votes(self, rule: FuzzyCandidate) -> Floats:
        """The rule's truth for each class, drawn toward the base rates by one imaginary row."""
        return np.round(
            (rule.covered.by_class + self.everything.truths) / (rule.covered.size + 1), 9
        )

    def draft(self, found: Sequence[FuzzyCandidate], *, by_impurity: bool = False) -> Draft:
        """The wanted rules, rarest class first and then best first."""
        places = {index: place for place, index in enumerate(self.task.classes)}
        rules = [rule for rule in found if rule.class_index in places and self._qualifies(rule)]
        overlooked = [index for index in places if all(r.class_index != index for r in rules)]
        rules += filter(self._qualifies, self._rescued(overlooked))
        ranked = sorted(
            zip(rules, self.costs(rules, self.impurities), strict=True),
            key=lambda pair: (places[pair[0].class_index], pair[1], pair[0].conditions),
        )
        drafts, listed = [], Counter[int]()
        for rule, impurity in ranked:
            listed[rule.class_index] += 1
            if not self.options.top or listed[rule.class_index] <= self.options.top:
                drafts.append(self._drafted(rule, -impurity if by_impurity else rule.quality))
        notes = omission_notes(self.task.profile)
        return Draft(drafts, combine=Combine.STRONGEST, terms=self.cells.terms, notes=notes)

    def _qualifies(self, rule: FuzzyCandidate) -> bool:
        support = rule.covered.by_class[rule.class_index] / self.everything.size
        return bool(
            rule.conditions
            and rule.covered.size >= self.min_size
            and rule.quality > self.everything.truths[rule.class_index]
            and rule.quality >= self.options.min_confidence
            and support >= (self.options.min_support or 0) - 1e-12
        )

    def _rescued(self, classes: list[int]) -> list[FuzzyCandidate]:
        """A rule for each class that is concentrated somewhere, even if it is a minority there.

        Methods that aim at accuracy ignore such a class. Conditions are added greedily, as long
        as they lower the Impurity Level and beat chance.
        """
        growing = [fuzzy_rule((), index, self.everything) for index in classes]
        rules: dict[int, FuzzyCandidate] = {}
        for _ in range(self.options.depth):
            if not growing or not len(self.cells) or self.task.deadline.passed():
                break
            extended, _ = self.counter.extend([rule.conditions for rule in growing])
            narrowed = (self._narrowed(rule, extended[at]) for at, rule in enumerate(growing))
            growing = [rule for rule in narrowed if rule]
            rules |= {rule.class_index: rule for rule in growing}
        return list(rules.values())

    def _narrowed(self, rule: FuzzyCandidate, by_cell: SigmaCounts) -> FuzzyCandidate | None:
        selectors, counts = self.cells.selectors, by_cell.joined(self.cells.selectors)
        inside = _against_rest(counts, rule.class_index)
        outside = np.maximum(_against_rest(rule.covered, rule.class_index) - inside, 0)
        is_allowed = (
            beyond_chance(np.stack([inside, outside], axis=-2), limits.RESCUE_ODDS * len(selectors))
            & (counts.size >= self.min_size)
            & (counts.truths[:, rule.class_index] > rule.quality)
            & ~np.isin(
                self.cells.partition_of[selectors[:, 0]], self.cells.used_by(rule.conditions)
            )
        )
        levels = self.impurities(counts)[:, rule.class_index]
        best = int(np.where(is_allowed, levels, np.inf).argmin())
        if not is_allowed[best] or levels[best] >= self.impurities(rule.covered)[rule.class_index]:
            return None
        premise = (*rule.conditions, CellRun(*selectors[best].tolist()))
        return fuzzy_rule(premise, rule.class_index, counts[best])

    def _drafted(self, rule: FuzzyCandidate, quality: float) -> Candidate[Condition, None]:
        conditions = self.cells.conditions(tuple(sorted(rule.conditions)))
        counter = self.counter
        fuzzy = None if counter.is_crisp else counter.figures(rule.covered, rule.class_index)
        votes = tuple(self.votes(rule).tolist())
        return Candidate(conditions, rule.class_index, quality, votes, fuzzy=fuzzy)


def _against_rest(counts: SigmaCounts, class_index: int) -> Floats:
    positives = counts.by_class[..., class_index]
    return np.stack([positives, np.maximum(counts.size - positives, 0)], axis=-1)


def shortened(
    induction: Induction, rules: Sequence[FuzzyCandidate], cost: Cost
) -> list[FuzzyCandidate]:
    """Drop each rule's conditions, cheapest first, while its cost does not rise.

    A rule keeps one condition, and equal rules merge. Each round is one statement.
    """
    finished: list[FuzzyCandidate] = []
    pending = _distinct(rules)
    while (
        any(len(rule.conditions) > 1 for rule in pending) and not induction.task.deadline.passed()
    ):
        premises = sorted({each for rule in pending for each in _one_shorter(rule.conditions)})
        counted = induction.counter.count(premises)
        places, costs = {premise: at for at, premise in enumerate(premises)}, cost(counted)
        improved: list[FuzzyCandidate] = []
        for rule, own_cost in zip(pending, induction.costs(pending, cost), strict=True):
            options = [places[each] for each in _one_shorter(rule.conditions)]
            theirs = costs[options, rule.class_index]
            if options and theirs.min() <= own_cost:
                best = options[theirs.argmin()]
                improved.append(fuzzy_rule(premises[best], rule.class_index, counted[best]))
            else:
                finished.append(rule)
        pending = _distinct(improved)
    return _distinct(finished + pending)


def selected(induction: Induction, candidates: Sequence[FuzzyCandidate]) -> list[FuzzyCandidate]:
    """Add the rule that classifies most further training rows rightly, until none is worth it.

    A row on which no rule fires counts as guessed at random. Each round is one statement.
    """
    distinct = _distinct(candidates)
    ranked = sorted(
        zip(distinct, induction.costs(distinct, induction.impurities), strict=True),
        key=lambda pair: (pair[1], len(pair[0].conditions), pair[0].conditions),
    )
    rules = [rule for rule, _ in ranked[: limits.MOST_CANDIDATES]]
    if not rules or induction.task.deadline.passed():
        return rules
    votes = np.array([induction.votes(rule) for rule in rules])
    classes = votes.shape[1]
    # [true class, prediction]: the chance of being right.
    credit = np.column_stack([np.eye(classes), induction.everything.truths])
    change = credit.T[votes.argmax(axis=1)][:, :, None] - credit

    def next_rule(_: Sequence[int]) -> int | None:
        won = contest.takeovers
        gains = (won * change).sum(axis=(1, 2)).round(6)
        # A gain within one standard error of the rows that change hands may well be luck.
        luck = np.sqrt((won * change**2).sum(axis=(1, 2))).round(6)
        is_worthwhile = gains > np.maximum(luck, limits.LEAST_CORRECTED * induction.everything.size)
        return (
            int(np.where(is_worthwhile, gains, -np.inf).argmax()) if is_worthwhile.any() else None
        )

    with induction.task.population.engine.scratch_scope():
        contest = Contest(induction.counter.rows, [rule.conditions for rule in rules], votes)
        chosen = cover(next_rule, contest.choose, deadline=induction.task.deadline)
    return [rules[at] for at in chosen]


def _one_shorter(premise: Premise) -> list[Premise]:
    return [premise[:at] + premise[at + 1 :] for at in range(len(premise)) if len(premise) > 1]


def _distinct(rules: Sequence[FuzzyCandidate]) -> list[FuzzyCandidate]:
    """The rules that have conditions, each once, with its conditions in column order."""
    ordered = [
        replace(rule, conditions=tuple(sorted(rule.conditions)))
        for rule in rules
        if rule.conditions
    ]
    return list({(rule.conditions, rule.class_index): rule for rule in ordered}.values())
