"""A reconstruction of FArni: a fuzzy tree, grown and pruned into rules by Impurity Level."""

import math
from dataclasses import dataclass

import numpy as np

from subdisc_sql.arrays import Floats
from subdisc_sql.counting.fuzzy import Masses
from subdisc_sql.learners.base import Learner
from subdisc_sql.learners.fuzzy_induction import Candidate, Induction
from subdisc_sql.learners.fuzzy_measures import impurity_levels
from subdisc_sql.learners.fuzzy_pruning import selected, shortened
from subdisc_sql.learners.fuzzy_trees import grow
from subdisc_sql.search.task import Draft, Task


@dataclass(frozen=True)
class Impurity:
    everything: Masses
    alpha: float = 0
    patience: int = 2

    def scores(self, evidence: Masses) -> Floats:
        # The level grows with the root of the size, which would favour lopsided splits.
        levels = impurity_levels(evidence, self.everything).min(axis=-1)
        return np.asarray(levels / np.sqrt(np.where(evidence.size > 0, evidence.size, 1)))

    def is_settled(self, node: Candidate) -> bool:
        return bool(node.masses.size - node.masses.by_class.max() < 1)

    def to_beat(self, node: Candidate, evidence: Masses) -> float:
        return math.inf


def impurity_rules(induction: Induction) -> Draft:
    """Every node of the tree is a candidate rule, as it stands and shortened."""
    tree = grow(induction, Impurity(induction.everything))
    nodes = tree.leaves + tree.forks
    pruning = induction.confined_to(nodes)
    rules = selected(pruning, nodes + shortened(pruning, nodes, induction.impurities))
    return induction.draft(rules, by_impurity=True)


def learn(task: Task) -> Draft:
    return impurity_rules(Induction.over_terms(task))


LEARNER = Learner(learn, defaults={"top": 0, "depth": 3})
