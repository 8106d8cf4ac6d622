"""APRIORI-C (Jovanoski and Lavrač, 2001): a decision list chosen from the frequent class rules."""

from copy import copy
from dataclasses import replace

import numpy as np

from subdisc_sql.errors import InputError
from subdisc_sql.learners.apriori_sd import PAPER
from subdisc_sql.learners.base import Draft, DraftRule, Learner, Task
from subdisc_sql.rules.rule_set import Combine
from subdisc_sql.search.by_support import ClassRule, SupportRanking
from subdisc_sql.search.goal import Aim
from subdisc_sql.search.lattice import Lattice
from subdisc_sql.search.listing import list_rules
from subdisc_sql.search.selection import select_rules
from subdisc_sql.search.space import SearchSpace

# Without `--min-confidence`, a rule must multiply its class's odds by this much. For two even
# classes that is the paper's 0.8, and it still means something for a rare or a dominant one.
_DEFAULT_ODDS_RATIO = 4


def learn(task: Task) -> Draft:
    options = task.options
    if options.discretize == "fuzzy":
        raise InputError("apriori-c has crisp thresholds: leave out --discretize fuzzy.")
    if options.select == "all":
        return select_rules(task, Aim.LIST, Lattice, is_exact=True)
    space = SearchSpace.of(task)
    weights = space.cover_weights if options.select == "weighted" else np.array([1.0, 0.0])
    ranking = SupportRanking(
        space.counter,
        [rule for index in task.classes for rule in _class_rules(space, index)],
        weights,
        options.min_new_coverage,
    )
    rules: list[DraftRule] = []
    while chosen := ranking.take_best():
        class_index = chosen.rule.class_index
        conditions = space.counter.conditions(chosen.rule.itemset)
        votes = tuple((chosen.reached / chosen.reached.sum()).tolist())
        rules.append(DraftRule(conditions, class_index, chosen.support, votes))
        if options.select == "best" and len(rules) == options.top:
            break
        if sum(rule.class_index == class_index for rule in rules) == options.top:
            ranking.close(class_index)
    return Draft(rules, combine=Combine.FIRST, counter=space.counter)


def _class_rules(space: SearchSpace, class_index: int) -> list[ClassRule]:
    task = space.task
    if not task.options.min_confidence:
        positives, negatives = task.population.totals.against_rest(class_index).weight.tolist()
        raised = _DEFAULT_ODDS_RATIO * positives
        options = replace(task.options, min_confidence=raised / (raised + negatives))
        # The copy shares the encoded items.
        space = copy(space)
        space.task = replace(task, options=options)
    found = list_rules(space.task, space, class_index)
    return [ClassRule(each.itemset, class_index) for each in found]


LEARNER = Learner(
    learn,
    defaults={"select": "per-class", "specialise": False},
    paper={**PAPER, "select": "weighted"},
)
