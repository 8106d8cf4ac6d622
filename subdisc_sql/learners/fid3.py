"""Yuan and Shaw's fuzzy decision tree, which splits to lower classification ambiguity."""

import math
from dataclasses import dataclass

from subdisc_sql.arrays import Floats
from subdisc_sql.counting.fuzzy import Masses
from subdisc_sql.learners.base import Learner
from subdisc_sql.learners.fuzzy_induction import Candidate, Induction
from subdisc_sql.learners.fuzzy_measures import ambiguity
from subdisc_sql.learners.fuzzy_pruning import shortened
from subdisc_sql.learners.fuzzy_trees import grow
from subdisc_sql.search.task import Draft, Task


@dataclass(frozen=True)
class Ambiguity:
    alpha: float
    beta: float
    patience: int = 0

    def scores(self, evidence: Masses) -> Floats:
        return ambiguity(evidence)

    def is_settled(self, node: Candidate) -> bool:
        return bool(node.premise) and node.truth > self.beta

    def to_beat(self, node: Candidate, evidence: Masses) -> float:
        return float(ambiguity(evidence)) - 1e-7 if node.premise else math.inf


def learn(task: Task) -> Draft:
    induction = Induction.over_terms(task)
    tree = grow(induction, Ambiguity(task.options.evidence, task.options.truth))
    return induction.draft(shortened(induction, tree.leaves, lambda masses: -masses.truths))


LEARNER = Learner(learn, defaults={"top": 0, "depth": 4})
