"""CN2: a beam search for one accurate rule at a time, as a rule set or a decision list."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from subdisc_sql.counting.beam_counts import BeamCounter
from subdisc_sql.counting.cells import CellCounter
from subdisc_sql.learners.base import Learner
from subdisc_sql.learners.refining import (
    DEFAULTS,
    ClassRules,
    class_by_class,
    draft_from,
    goal_for,
    limits_of,
)
from subdisc_sql.search.best_rule import best_rule
from subdisc_sql.search.heuristics import Laplace, Purity, majority
from subdisc_sql.search.rule_tests import LikelihoodRatioTest, entropy
from subdisc_sql.search.sequential import Found, cover
from subdisc_sql.search.task import Draft, Task


def learn(task: Task) -> Draft:
    options = task.options
    # Entropy would pass over a rare target class, whose first condition seldom makes it a majority.
    by_entropy = options.ordered and options.target_class is None
    find_rules = _by_entropy if by_entropy else partial(class_by_class, _class_rules)
    return draft_from(task, find_rules, ordered=options.ordered)


def _class_rules(task: Task, left: BeamCounter, class_index: int) -> list[Found]:
    options, deadline = task.options, task.deadline
    laplace = Laplace(goal_for(task, class_index), task.population.class_count)
    return cover(
        lambda _: best_rule(left, lambda _: laplace, options, deadline),
        partial(left.remove, only_positives=not options.ordered),
        options.top,
        deadline,
    )


def _by_entropy(task: Task, counter: CellCounter) -> ClassRules:
    options, limits = task.options, limits_of(task)
    test = LikelihoodRatioTest.at_level(options.significance, task.population.totals.weight)

    def next_rule(earlier: Sequence[Found]) -> Found | None:
        classes = np.array([majority(each.covered) for each in earlier], dtype=np.intp)
        is_open = np.bincount(classes, minlength=counter.groups) < (options.top or math.inf)
        return best_rule(left, partial(Purity, limits, test, is_open), options, task.deadline)

    with counter.branch() as rows:
        left = BeamCounter(rows)
        rules = cover(next_rule, left.remove, 0, task.deadline)
    return [
        (int(majority(each.covered)), replace(each, quality=_minus_bits(each))) for each in rules
    ]


def _minus_bits(found: Found) -> float:
    return 0.0 - float(entropy(found.covered.weight)) / math.log(2)


LEARNER = Learner(
    learn,
    defaults={**DEFAULTS, "depth": 5, "beam_width": 5, "significance": 0.01, "vote": "counts"},
    paper={"min_support": 0.0, "negations": True},
)
