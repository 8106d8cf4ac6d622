"""The last word on a fit's rules: they are counted and tested on all rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import NamedTuple, Self

import numpy as np

from subdisc_sql.arrays import Flags, Ints
from subdisc_sql.counting.patterns import Patterns, count_firings
from subdisc_sql.counting.residuals.grid import Box, Span
from subdisc_sql.inference.segments import Counted, Inference, infer
from subdisc_sql.methods.fitting.pool import Model
from subdisc_sql.methods.fitting.problem import Problem
from subdisc_sql.methods.fitting.selection import best_model
from subdisc_sql.methods.search.task import Candidate, Task
from subdisc_sql.model.conditions import Condition
from subdisc_sql.targets.base import Sums

# The other side of a smaller segment is nearly everyone, and so no segment.
_LEAST_SPLIT = 0.25


@dataclass
class Stage:
    """The model of one stage of a contrast. `classes` maps the stage's signs to their classes.

    `blanks` collects the rules that turned out to have no estimate to test.
    """

    model: Model
    classes: Mapping[int, int]
    blanks: list[Box] = field(default_factory=list)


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


def verified(task: Task, stages: Sequence[Stage]) -> Tested | None:
    """Test the stages' rules, and choose again until each passes or none is left."""
    while terms := [(x, term) for x in stages for term in x.model.terms if term.sign in x.classes]:
        problem = stages[0].model.pool.problem
        rules = [Chosen(t.box, x.classes[t.sign], problem.correction(t.box)) for x, t in terms]
        tested = Tested.count(task, problem, rules)
        if not (fails := tested.failures(task)).any():
            return tested
        estimates = task.population.target.estimate(tested.patterns.by_rule, _classes(rules))
        for stage, term in compress(terms, np.isnan(estimates)):
            stage.blanks.append(term.box)
        for stage in stages:
            if failed := [term for owner, term in compress(terms, fails) if owner is stage]:
                stage.model.pool.forbid(failed)
                stage.model = best_model(stage.model.pool, stage.model.terms)
    return None


def with_other_sides(task: Task, tested: Tested) -> Tested:
    """Add the opposite of each rule of one condition, unless a rule says it already.

    A model needs only one side of a split, but a reader may want to act on the other.
    """
    problem, rules = tested.problem, tested.rules
    shares = tested.patterns.by_rule.rows / task.population.size
    said = {(box[0].axis, index) for box, index, _ in rules if len(box) == 1}
    others = [
        Chosen((Span(axis, opposite),), 1 - index, correction)
        for ((axis, mask), *further), index, correction in compress(rules, shares >= _LEAST_SPLIT)
        if not further and 1 - index in task.classes and (axis, 1 - index) not in said
        if (opposite := problem.grid.axes[axis].opposite(mask))
    ]
    if not others:
        return tested
    both = Tested.count(task, problem, [*rules, *others])
    classes = _classes(both.rules)
    places = np.tril(classes == classes[:, None]).sum(axis=1)
    kept = np.flatnonzero(~both.failures(task) & (places <= problem.top)).tolist()
    return Tested(
        problem,
        [both.rules[at] for at in kept],
        both.patterns.of_rules(kept),
        both.inference.of_rules(kept),
    )


def _classes(rules: Sequence[Chosen]) -> Ints:
    return np.array([each.class_index for each in rules], dtype=np.int64)


def _quality(task: Task, own: Sums, class_index: int) -> float:
    """A rule's `--quality`, as the exact search would give it before any covering."""
    population, target = task.population, task.population.target
    inside, overall = (target.estimate(x, class_index) for x in (own, population.everything))
    scores = (inside / target.unit - overall / target.unit) * own.weight
    return float(population.qualities(task.options, own, scores, class_index)[0])
