"""CN2-SD: CN2's beam search for subgroups, with covered positives losing weight, not leaving."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from subdisc_sql.counting.beam_counts import BeamCounter
from subdisc_sql.counting.cell_sums import Sums
from subdisc_sql.learners.base import Learner
from subdisc_sql.learners.refining import DEFAULTS, class_by_class, draft_from, goal_for
from subdisc_sql.search.best_rule import best_rule
from subdisc_sql.search.heuristics import WeightedRelativeAccuracy
from subdisc_sql.search.refinement import TOLERANCE
from subdisc_sql.search.sequential import Found, cover
from subdisc_sql.search.task import Draft, Task


def learn(task: Task) -> Draft:
    return draft_from(task, partial(class_by_class, _class_rules), ordered=False)


def _class_rules(task: Task, counter: BeamCounter, class_index: int) -> list[Found]:
    options, goal = task.options, goal_for(task, class_index)
    positives = task.population.totals.effective()[class_index]
    least_new = max(options.min_new_coverage - TOLERANCE, TOLERANCE) * positives

    def heuristic(total: Sums) -> WeightedRelativeAccuracy:
        discounts = np.take(options.cover_weights, range(len(total.rows) - 1), mode="clip")
        return WeightedRelativeAccuracy(
            goal, discounts, total, options.prior == "weighted", least_new
        )

    def next_rule(earlier: Sequence[Found]) -> Found | None:
        if positives - sum(each.covered.weight[1] for each in earlier) <= least_new:
            return None
        return best_rule(counter, heuristic, options, task.deadline)

    return cover(next_rule, counter.promote, options.top, task.deadline)


LEARNER = Learner(
    learn,
    defaults={**DEFAULTS, "top": 10, "beam_width": 5, "significance": 0.01},
    paper={"top": 0, "depth": 5, "min_support": 0.0, "negations": True, "vote": "mean"},
)
