"""The last word on a fit's rules: they are counted, tested and ordered on all rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import NamedTuple, Self

import numpy as np

from subdisc_sql.arrays import Flags, Floats, Ints
from subdisc_sql.counting.patterns import Patterns, count_firings
from subdisc_sql.counting.residuals.grid import Box
from subdisc_sql.inference.segments import Counted, Inference, infer
from subdisc_sql.methods.fitting.answer import Answer
from subdisc_sql.methods.fitting.listing import in_working_order
from subdisc_sql.methods.fitting.problem import Problem
from subdisc_sql.methods.search.task import Candidate, Task
from subdisc_sql.model.conditions import Condition
from subdisc_sql.model.methods import FIT, METHODS
from subdisc_sql.targets.base import Sums


class Chosen(NamedTuple):
    """A rule, the class that it points to, and the log of its Bonferroni factor."""

    box: Box
    class_index: int
    correction: float


@dataclass(frozen=True)
class Tested:
    """Some rules of a `problem`, with their firings and tests on all rows."""

    problem: Problem
    rules: Sequence[Chosen]
    patterns: Patterns
    inference: Inference

    @classmethod
    def count(cls, task: Task, problem: Problem, rules: Sequence[Chosen]) -> Self:
        population = task.population
        conjunctions = [problem.grid.conditions(each.box) for each in rules]
        patterns = count_firings(conjunctions, population)
        counted = Counted(patterns.by_rule, population.everything)
        inference = infer(population, conjunctions, _classes(rules), counted)
        return cls(problem, rules, patterns, inference)

    def failures(self, task: Task) -> Flags:
        """Whether each fails its test or a limit, or is the twin of an earlier one."""
        population, problem = task.population, self.problem
        own, classes = self.patterns.by_rule, _classes(self.rules)
        log_p = np.fmin(self.inference.log_p, 0)
        adjusted = np.exp(np.minimum(log_p + [each.correction for each in self.rules], 0))
        fails = (adjusted > problem.significance) | (log_p >= 0)
        fails |= ~self.inference.has_enough_units | ~population.target.can_be_rule(own)
        # A sample only estimates what the limits are on.
        weights = own.tally.weight * population.weight_scale
        fails |= ~problem.keeps_limits(weights[range(len(classes)), classes], weights.sum(axis=1))
        is_twin = (self.patterns.overlaps() >= problem.max_overlap) & (classes == classes[:, None])
        return np.asarray(fails | np.tril(is_twin, -1)[:, ~fails].any(axis=1))

    def ordered(self, task: Task) -> Self:
        """Keep the rules whose new rows lie beyond the average, class by class, the furthest first.

        A `--quality` other than the default orders them instead. Rows that a rule above covers
        are not new, unless it is for another of more than two classes.
        """
        population, target = task.population, task.population.target
        fired, sums = self.patterns.by_pattern()
        classes, order = _classes(self.rules), list[int]()
        qualities = np.array([float(f"{each.quality:.9g}") for each in self.candidates(task)])
        is_usual = task.options.quality == METHODS[FIT].defaults["quality"]
        for index in task.classes:
            places = np.flatnonzero(classes == index)
            ranks = 1 + np.argsort(np.argsort(qualities[places], kind="stable"))

            def rate(added: Flags, index: int = index, ranks: Ints = ranks) -> Floats:
                own = Sums(sums.tally.map(added.__matmul__), added @ sums.moments)
                excess = target.excess(own, population.everything, index) * target.sign(index)
                excess = np.nan_to_num(excess).round(10)
                return excess if is_usual else np.where(excess > 0, ranks, 0.0)

            above = order if population.class_count == 2 else []
            is_open = np.asarray(~fired[:, above].any(axis=1))
            order += places[in_working_order(fired[:, places].T, rate, is_open)].tolist()
        return replace(
            self,
            rules=[self.rules[at] for at in order],
            patterns=self.patterns.of_rules(order),
            inference=self.inference.of_rules(order),
        )

    def candidates(self, task: Task) -> list[Candidate[Condition, None]]:
        return [
            Candidate(
                self.problem.grid.conditions(box),
                index,
                _quality(task, self.patterns.by_rule[[at]], index),
                correction=correction,
            )
            for at, (box, index, correction) in enumerate(self.rules)
        ]


def verified(task: Task, answers: Sequence[Answer]) -> tuple[Tested | None, list[Box]]:
    """Test the answers' rules, and let them choose again until each passes or none is left.

    Also gives the rules that turned out to have no estimate to test.
    """
    blanks: list[Box] = []
    while terms := [(answer, term) for answer in answers for term in answer.listed]:
        problem = answers[0].problem
        rules = [Chosen(t.box, x.classes[t.sign], problem.correction(t.box)) for x, t in terms]
        tested = Tested.count(task, problem, rules)
        if not (fails := tested.failures(task)).any():
            return tested.ordered(task), blanks
        has_estimate = task.population.target.has_estimate(tested.patterns.by_rule)
        blanks += [term.box for _, term in compress(terms, ~has_estimate)]
        for answer in answers:
            if failed := [term for owner, term in compress(terms, fails) if owner is answer]:
                answer.forbid(failed)
    return None, blanks


def _classes(rules: Sequence[Chosen]) -> Ints:
    return np.array([each.class_index for each in rules], dtype=np.int64)


def _quality(task: Task, own: Sums, class_index: int) -> float:
    """A rule's `--quality`, as the exact search would give it before any covering."""
    population, target = task.population, task.population.target
    scores = target.excess(own, population.everything, class_index) * own.weight
    return float(population.qualities(task.options, own, scores, class_index)[0])
