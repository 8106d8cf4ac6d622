"""RIPPER (Cohen, 1995): a decision list, grown and pruned rule by rule, then optimised.

In every sum here, group 0 holds the negatives and group 1 the positives.
"""

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from subdisc_sql.arrays import Flags, Floats
from subdisc_sql.counting.histograms.codebook import CodedRule
from subdisc_sql.counting.histograms.counter import (
    MANY_ROWS,
    TESTS_AT_ONCE,
    GroupCounts,
    HistogramCounter,
)
from subdisc_sql.inference.pruning_split import PruningSplit
from subdisc_sql.methods import limits
from subdisc_sql.methods.learners.refinement import (
    CodedCandidate,
    Minimums,
    Refinements,
    draft_from,
)
from subdisc_sql.methods.search.task import (
    TOLERANCE,
    Candidate,
    Draft,
    Task,
    best_first,
    cover,
)
from subdisc_sql.model.messages import Message
from subdisc_sql.progress import Deadline

_EDGE = 1e-12


@dataclass(frozen=True)
class DescriptionLength:
    """Gives the description length of one class's rules: the bits to send them and their errors.

    A rule counts the rows that it is the first to cover. `total` is the weight of the negatives,
    then the positives. `error_share` is the part of all errors expected to be false positives.
    """

    possible_conditions: int
    error_share: float
    total: Floats

    def theory_bits(self, length: int) -> float:
        if not length:
            return 0.0
        bits = math.log2(length) + (2 * math.log2(math.log2(length)) if length > 1 else 0)
        choices = self.possible_conditions
        return (bits + _subset_bits(choices, length, length / choices)) / 2

    def data_bits(self, rules: Sequence[CodedCandidate]) -> float:
        return self._data_bits(*_covered(rules))

    def bits(self, rules: Sequence[CodedCandidate]) -> float:
        return sum(self.theory_bits(len(rule.conditions)) for rule in rules) + self.data_bits(rules)

    def deletions(self, rules: Sequence[CodedCandidate], order: Sequence[int]) -> dict[int, float]:
        """The rules, tried in this order, that are not worth their bits, with the bits saved."""
        negatives, positives = _covered(rules)
        savings = {}
        for position in order:
            rule = rules[position]
            wrong, right = rule.covered.weight.tolist()
            without = negatives - wrong, positives - right
            cost = self._data_bits(negatives, positives) + self.theory_bits(len(rule.conditions))
            saving = cost - self._data_bits(*without)
            if saving >= 0 or _is_mostly_wrong(rule):
                savings[position] = saving
                negatives, positives = without
        return savings

    def variant_bits(self, rules: Sequence[CodedCandidate], position: int) -> float:
        """The relative length of one rule, up to a term that all its variants share."""
        savings = self.deletions(rules, range(position + 1, len(rules)))
        kept = [rule for place, rule in enumerate(rules) if place not in savings]
        theory = self.theory_bits(len(rules[position].conditions))
        return theory + self.data_bits(kept) - sum(savings.values())

    def _data_bits(self, false_positives: float, true_positives: float) -> float:
        everything = float(self.total.sum())
        covered = false_positives + true_positives
        uncovered = everything - covered
        false_negatives = float(self.total[1]) - true_positives
        errors = false_positives + false_negatives
        if covered > uncovered + _EDGE * everything:
            expected = self.error_share * errors, false_negatives
        else:
            expected = false_positives, (1 - self.error_share) * errors
        sides = zip((covered, uncovered), (false_positives, false_negatives), expected, strict=True)
        return math.log2(everything + 1) + sum(
            _subset_bits(size, wrong, mean / size)
            for size, wrong, mean in sides
            if size > _EDGE * everything
        )


def _covered(rules: Sequence[CodedCandidate]) -> tuple[float, float]:
    """The weight of the negatives and of the positives that the rules cover."""
    weights = [rule.covered.weight.tolist() for rule in rules]
    return sum(each[0] for each in weights), sum(each[1] for each in weights)


def _is_mostly_wrong(rule: CodedCandidate) -> bool:
    negatives, positives = rule.covered.weight
    return bool(negatives >= positives * (1 - _EDGE))


def _subset_bits(size: float, chosen: float, rate: float) -> float:
    rate = min(max(rate, _EDGE), 1 - _EDGE)
    return -chosen * math.log2(rate) - (size - chosen) * math.log2(1 - rate)


# So many of the conditions that followed a rule are guessed when it is met again.
_SEQUELS = 3
# Over many rows, each guess slows the statement by more than a right one is likely to save.
_GUESSES_ON_MANY_ROWS = 3


@dataclass(frozen=True)
class Grower:
    """Grows rules of at most `depth` conditions, whose growing rows must stay `is_large`.

    A statement costs more to plan than to run, so each one also counts the conditions that are
    likely to be added next. A right guess saves a statement, and a wrong one changes nothing.
    """

    depth: int
    is_large: Callable[[GroupCounts], Flags]
    deadline: Deadline
    # For each rule met on an earlier split, the conditions that followed it or nearly did.
    _sequels: dict[frozenset[int], list[int]] = field(default_factory=dict)

    def grow(self, split: PruningSplit, seed: CodedRule) -> CodedRule:
        """Keep adding the condition of highest gain."""
        # Only the order of magnitude of `rows` matters, and a seed has few.
        rule, rows = seed, 0.0 if seed else float(split.counter.size)
        rivals: list[list[int]] = [[]]
        guesses: list[int] = []
        while len(rule) < self.depth and not self.deadline.passed():
            if rule == seed or rule[-1] not in guesses:
                likely = dict.fromkeys([*self._sequels.get(frozenset(rule), ()), *rivals[-1]])
                most = _GUESSES_ON_MANY_ROWS if rows >= MANY_ROWS else TESTS_AT_ONCE
                guesses = [each for each in likely if each not in rule][:most]
                counted, counted_length = split.growing(rule, guesses, rows), len(rule)
            by_code = counted.passing(map(guesses.index, rule[counted_length:]))
            found = Refinements.of(split.counter.codebook, [rule], by_code)
            gains = information_gain(found.parent_sums.weight, found.sums.weight)
            is_eligible = (gains > TOLERANCE) & self.is_large(found.sums)
            best = next(best_first(gains, is_eligible), None)
            if best is None or found.sums.weight[best, 1] < limits.LEAST_POSITIVES - TOLERANCE:
                break
            rule, rows = found.rule(best), float(found.sums.rows[best].sum())
            rivals.append(_rivals(found, np.where(is_eligible, gains, 0), best))
            if not found.sums.rows[best, 0]:
                break
        for length, others in enumerate(rivals[1:], len(seed)):
            self._sequels[frozenset(rule[:length])] = [*rule[length:][:_SEQUELS], *others]
        return rule


def _rivals(found: Refinements, gains: Floats, best: int) -> list[int]:
    """The best conditions on the other columns, one for each."""
    columns = found.codebook.selector_columns[found.selector_of]
    order = np.argsort(-gains, kind="stable")
    order = order[(gains[order] > 0) & (columns[order] != columns[best])]
    firsts = np.sort(np.unique(columns[order], return_index=True)[1])
    return [found.rule(index)[-1] for index in order[firsts[:TESTS_AT_ONCE]]]


def information_gain(before: Floats, after: Floats) -> Floats:
    return np.asarray(after[..., 1] * (np.log2(_accuracy(after)) - np.log2(_accuracy(before))))


def most_precise_prefix(by_conditions_met: Floats) -> int:
    """The length to prune a new rule to, from the pruning rows as [conditions met, groups]."""
    return _first_best(laplace_accuracy(_prefix_covers(by_conditions_met)))


def most_accurate_prefix(by_conditions_met: Floats) -> int:
    """The length to prune a variant to: the one that gets most of the pruning rows right."""
    covers = _prefix_covers(by_conditions_met)
    if not covers[0].any():
        return len(covers) - 1
    worth = (covers[:, 1] + covers[0, 0] - covers[:, 0]) / covers[0].sum()
    worth[0] = laplace_accuracy(covers[0])
    return _first_best(worth)


def _prefix_covers(by_conditions_met: Floats) -> Floats:
    return by_conditions_met[::-1].cumsum(axis=0)[::-1]


def _accuracy(covered: Floats) -> Floats:
    return np.asarray((covered[..., 1] + 1) / (covered.sum(axis=-1) + 1))


def laplace_accuracy(covered: Floats) -> Floats:
    return np.asarray((covered[..., 1] + 1) / (covered.sum(axis=-1) + 2))


def _first_best(worth: Floats) -> int:
    return int(np.argmax(worth >= worth.max() - TOLERANCE))


_TIED_BITS = 1e-6


def ripper(task: Task) -> Draft:
    """Learn a decision list, or say why there is none."""
    draft = draft_from(task, _decision_list, ordered=True, by_unit=True)
    if draft.rules or task.deadline.was_hit:
        return draft
    note = Message(
        "RIPPER keeps only rules that are right more often than not.",
        "For segments where a class is unusually common but still a minority, "
        "use --method cn2-sd or apriori-sd.",
    )
    return replace(draft, notes=(*draft.notes, note))


def _decision_list(task: Task, counter: HistogramCounter) -> list[CodedCandidate]:
    """Cover the classes from the rarest up, leaving the commonest to the default rule."""
    sizes = task.population.totals.weight
    unfinished = float(sizes.sum())
    chance = random.Random(task.options.seed)
    listed: list[CodedCandidate] = []
    with counter.branch() as left:
        for index in task.classes[:-1] if task.options.target_class is None else task.classes:
            with left.branch(positive=index) as rows:
                total = rows.by_first_rule([]).weight[0]
                mdl = DescriptionLength(
                    len(counter.codebook.selectors), sizes[index] / unfinished, total
                )
                rules = _ClassSearch(task, index, rows, mdl, Minimums.of(task), chance).run()
            for found in rules:
                left.remove(found.conditions)
                listed.append(replace(found, class_index=index))
            unfinished -= sizes[index]
    return listed


@dataclass(frozen=True)
class _ClassSearch:
    """The search for one class's rules, among the `rows` that rarer classes' rules left."""

    task: Task
    class_index: int
    rows: HistogramCounter
    mdl: DescriptionLength
    minimums: Minimums
    chance: random.Random

    def run(self) -> list[CodedCandidate]:
        with self.rows.branch() as left:
            rules = self._extended(left, [])
        for _ in range(self.task.options.optimisations):
            optimised = self._optimised([each.conditions for each in rules])
            if self.task.deadline.was_hit:
                break
            rules = self._without_wasteful(optimised)
            if len(rules) < len(optimised):
                rules = self._recounted([each.conditions for each in rules])
        return rules

    def _recounted(self, rules: Sequence[CodedRule]) -> list[CodedCandidate]:
        """Count the rules again, as the rows of a deleted rule now reach the later ones."""
        reached = self.rows.by_first_rule(rules)
        return [_found(rule, reached[position]) for position, rule in enumerate(rules)]

    def _extended(
        self, left: HistogramCounter, start: Sequence[CodedCandidate]
    ) -> list[CodedCandidate]:
        """Add rules for the positives that are left."""

        def next_rule(earlier: Sequence[CodedCandidate]) -> CodedCandidate | None:
            if _covered(earlier)[1] >= self.mdl.total[1] * (1 - 1e-12):
                return None
            found = self._new_rule(left)
            if found is None or not self._is_allowed(found) or _is_mostly_wrong(found):
                return None
            lowest = min(
                self.mdl.bits(earlier[:end]) for end in range(len(start), len(earlier) + 1)
            )
            surplus = self.mdl.bits([*earlier, found]) - lowest
            return None if surplus > limits.SURPLUS_BITS else found

        return cover(
            next_rule,
            lambda rule: left.remove(rule.conditions),
            limit=self.task.options.top,
            deadline=self.task.deadline,
            start=start,
        )

    def _new_rule(self, left: HistogramCounter) -> CodedCandidate | None:
        split = PruningSplit.draw(left, self.chance)
        grown = self._grower.grow(split, ())
        whole, pruning = split.by_prefix([grown])
        length = most_precise_prefix(pruning.weight[:, 0])
        return _found(grown[:length], whole[length:].total(0, 1)) if length else None

    def _optimised(self, rules: Sequence[CodedRule]) -> list[CodedCandidate]:
        chosen: list[CodedCandidate] = []
        with self.rows.branch() as left:
            left.mark(rules)
            for position, rule in enumerate(rules):
                if self.task.deadline.passed():
                    break
                chosen.append(self._best_variant(left, chosen, rule, rules[position + 1 :]))
                left.remove(chosen[-1].conditions)
            left.mark([])
            return self._extended(left, chosen)

    def _best_variant(
        self,
        left: HistogramCounter,
        earlier: Sequence[CodedCandidate],
        original: CodedRule,
        later: Sequence[CodedRule],
    ) -> CodedCandidate:
        """Choose among a rule, its revision and its replacement, costed in one statement."""
        split = PruningSplit.draw(left, self.chance)
        revision, replacement = (self._grower.grow(split, seed) for seed in (original, ()))
        after = len(earlier) + 1
        whole, pruning = split.by_prefix([revision, replacement], range(after, after + len(later)))
        unclaimed = pruning.weight[:, :, -1]
        variants = [
            (original, whole.total(1)),
            (revision[: most_accurate_prefix(unclaimed.sum(axis=1))], whole.total(1)),
            (replacement[: most_accurate_prefix(unclaimed.sum(axis=0))], whole.total(0)),
        ]
        costed = []
        for rule, sums in variants:
            found = _found(rule, sums[len(rule) :].total(0, 1))
            if rule == original or (rule and self._is_allowed(found)):
                # The rows that the variant leaves go to the first later rule that they meet.
                missed = sums[: len(rule)].total(0)
                rest = [Candidate(each, covered=missed[at]) for at, each in enumerate(later)]
                bits = self.mdl.variant_bits([*earlier, found, *rest], len(earlier))
                costed.append((bits, found))
        fewest = min(bits for bits, _ in costed)
        return next(found for bits, found in costed if bits <= fewest + _TIED_BITS)

    def _without_wasteful(self, rules: Sequence[CodedCandidate]) -> list[CodedCandidate]:
        allowed = [each for each in rules if self._is_allowed(each)]
        deleted = self.mdl.deletions(allowed, range(len(allowed))[::-1])
        return [each for position, each in enumerate(allowed) if position not in deleted]

    @cached_property
    def _grower(self) -> Grower:
        def is_large(growing: GroupCounts) -> Flags:
            scaled = GroupCounts(growing.measures / limits.GROWING_SHARE_OF_LIMITS)
            return self.minimums.is_large(scaled, self.class_index)

        return Grower(self.task.options.depth, is_large, self.task.deadline)

    def _is_allowed(self, found: CodedCandidate) -> bool:
        weight = found.covered.weight
        is_confident = self.minimums.is_confident(weight[1], weight.sum())
        return bool(is_confident and self.minimums.is_large(found.covered, self.class_index))


def _found(rule: CodedRule, covered: GroupCounts) -> CodedCandidate:
    return Candidate(rule, quality=float(laplace_accuracy(covered.weight)), covered=covered)
