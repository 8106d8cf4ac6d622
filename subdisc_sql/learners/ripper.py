"""RIPPER: a decision list, grown and pruned rule by rule, then optimised by description length."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from subdisc_sql.arrays import Flags, Floats
from subdisc_sql.counting.cell_sums import Sums
from subdisc_sql.counting.cells import CellCounter
from subdisc_sql.counting.pruning_split import PruningSplit
from subdisc_sql.features.codebook import CodedRule
from subdisc_sql.learners.base import Learner
from subdisc_sql.learners.refining import DEFAULTS, ClassRules, draft_from, limits_of
from subdisc_sql.options import MAX_DEPTH
from subdisc_sql.search.description_length import Claim, Coding
from subdisc_sql.search.growing import (
    Grower,
    laplace_accuracy,
    most_accurate_prefix,
    most_precise_prefix,
)
from subdisc_sql.search.rule_tests import Limits
from subdisc_sql.search.sequential import Found, cover
from subdisc_sql.search.task import Draft, Task

# How far the description length may rise above its lowest before no more rules are added.
_SURPLUS_BITS = 64
# The growing rows, two thirds of all, must meet this much of a size limit. The margin is there
# because one rule that falls short on all the rows ends its class's search.
_GROWING_SHARE_OF_LIMITS = 0.75
_TIED_BITS = 1e-6


def learn(task: Task) -> Draft:
    draft = draft_from(task, _decision_list, ordered=True)
    if draft.rules or task.deadline.was_hit:
        return draft
    advice = (
        "RIPPER keeps only rules that are right more often than not. For segments where a class "
        "is unusually common but still a minority, use --method cn2-sd or apriori-sd."
    )
    return replace(draft, notes=(*draft.notes, advice))


def _decision_list(task: Task, counter: CellCounter) -> ClassRules:
    """Classes go from the rarest up, and the commonest is left to the default rule."""
    sizes = task.population.totals.weight
    unfinished = float(sizes.sum())
    chance = random.Random(task.options.seed)
    listed: list[tuple[int, Found]] = []
    with counter.branch() as left:
        for index in task.classes[:-1] if task.options.target_class is None else task.classes:
            with left.branch(positive=index) as rows:
                total = rows.by_first_rule([]).weight[0]
                coding = Coding(len(counter.codebook.selectors), sizes[index] / unfinished, total)
                rules = _ClassSearch(task, index, rows, coding, limits_of(task), chance).run()
            for found in rules:
                left.remove(found.rule)
                listed.append((index, found))
            unfinished -= sizes[index]
    return listed


@dataclass(frozen=True)
class _ClassSearch:
    """The search for one class's rules, among the `rows` that rarer classes' rules left."""

    task: Task
    class_index: int
    rows: CellCounter
    coding: Coding
    limits: Limits
    chance: random.Random

    def run(self) -> list[Found]:
        with self.rows.branch() as left:
            rules = self._extended(left, [])
        for _ in range(self.task.options.optimisations):
            optimised = self._optimised([each.rule for each in rules])
            if self.task.deadline.was_hit:
                break
            rules = self._without_wasteful(optimised)
            if len(rules) < len(optimised):
                rules = self._recounted([each.rule for each in rules])
        return rules

    def _recounted(self, rules: Sequence[CodedRule]) -> list[Found]:
        """The rows of a deleted rule now reach the later ones."""
        reached = self.rows.by_first_rule(rules)
        return [_found(rule, reached[position]) for position, rule in enumerate(rules)]

    def _extended(self, left: CellCounter, start: Sequence[Found]) -> list[Found]:
        """Add rules for the positives that are left."""

        def next_rule(earlier: Sequence[Found]) -> Found | None:
            claims = [_claim(each) for each in earlier]
            if sum(claim.positives for claim in claims) >= self.coding.total[1] * (1 - 1e-12):
                return None
            found = self._new_rule(left)
            if found is None or not self._is_allowed(found) or _claim(found).is_mostly_wrong:
                return None
            lowest = min(
                self.coding.bits(claims[:end]) for end in range(len(start), len(claims) + 1)
            )
            surplus = self.coding.bits([*claims, _claim(found)]) - lowest
            return None if surplus > _SURPLUS_BITS else found

        return cover(next_rule, left.remove, self.task.options.top, self.task.deadline, start)

    def _new_rule(self, left: CellCounter) -> Found | None:
        split = PruningSplit.draw(left, self.chance)
        grown = self._grower.grow(split, ())
        whole, pruning = split.by_prefix([grown])
        length = most_precise_prefix(pruning.weight[:, 0])
        return _found(grown[:length], whole[length:].total(0, 1)) if length else None

    def _optimised(self, rules: Sequence[CodedRule]) -> list[Found]:
        chosen: list[Found] = []
        with self.rows.branch() as left:
            left.mark(rules)
            for position, rule in enumerate(rules):
                if self.task.deadline.passed():
                    break
                chosen.append(self._best_variant(left, chosen, rule, rules[position + 1 :]))
                left.remove(chosen[-1].rule)
            left.mark([])
            return self._extended(left, chosen)

    def _best_variant(
        self,
        left: CellCounter,
        earlier: Sequence[Found],
        original: CodedRule,
        later: Sequence[CodedRule],
    ) -> Found:
        """The original, its revision or its replacement. One statement prunes and costs all."""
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
                missed = sums[: len(rule)].total(0).weight
                costed.append((self._variant_bits(earlier, found, later, missed), found))
        fewest = min(bits for bits, _ in costed)
        return next(found for bits, found in costed if bits <= fewest + _TIED_BITS)

    def _variant_bits(
        self, earlier: Sequence[Found], variant: Found, later: Sequence[CodedRule], missed: Floats
    ) -> float:
        """`missed` holds the rows that the variant leaves, by the first later rule they meet."""
        claims = [_claim(each) for each in (*earlier, variant)]
        claims += [Claim(len(rule), *missed[place]) for place, rule in enumerate(later)]
        return self.coding.variant_bits(claims, len(earlier))

    def _without_wasteful(self, rules: Sequence[Found]) -> list[Found]:
        allowed = [each for each in rules if self._is_allowed(each)]
        claims = [_claim(each) for each in allowed]
        deleted = self.coding.deletions(claims, range(len(claims))[::-1])
        return [each for position, each in enumerate(allowed) if position not in deleted]

    @cached_property
    def _grower(self) -> Grower:
        def is_large(growing: Sums) -> Flags:
            scaled = Sums(growing.measures / _GROWING_SHARE_OF_LIMITS)
            return self.limits.is_large(scaled, self.class_index)

        return Grower(self.task.options.depth, is_large, self.task.deadline)

    def _is_allowed(self, found: Found) -> bool:
        weight = found.covered.weight
        is_confident = self.limits.is_confident(weight[1], weight.sum())
        return bool(is_confident and self.limits.is_large(found.covered, self.class_index))


def _found(rule: CodedRule, covered: Sums) -> Found:
    return Found(rule, covered, float(laplace_accuracy(covered.weight)))


def _claim(found: Found) -> Claim:
    return Claim(len(found.rule), *found.covered.weight.tolist())


LEARNER = Learner(learn, defaults={**DEFAULTS, "depth": MAX_DEPTH}, paper={"min_support": 0.0})
