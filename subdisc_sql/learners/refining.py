"""What CN2, CN2-SD and RIPPER share: coded rows going in, and a draft coming out."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from subdisc_sql.counting.beam_counts import BeamCounter
from subdisc_sql.counting.cells import CellCounter
from subdisc_sql.errors import InputError
from subdisc_sql.features.codebook import Codebook
from subdisc_sql.progress import progress_log
from subdisc_sql.rules.rule_set import Combine
from subdisc_sql.search.heuristics import ClassGoal
from subdisc_sql.search.rule_tests import LikelihoodRatioTest, Limits
from subdisc_sql.search.sequential import Found
from subdisc_sql.search.task import Draft, DraftRule, Task

# Rules in rank order, each after the index of its class.
ClassRules = Sequence[tuple[int, Found]]

DEFAULTS = {"bins": 64, "top": 0}


def draft_from(
    task: Task, find_rules: Callable[[Task, CellCounter], ClassRules], *, ordered: bool
) -> Draft:
    """`find_rules` must change only branches of the counter."""
    if task.options.select is not None:
        raise InputError(f"--select does not apply to {task.options.method}.")
    codebook = Codebook.of(task.profile, task.options)
    if not codebook.selectors:
        return Draft([])
    progress_log.info("Encoding %s rows", f"{task.population.size:,}")
    with task.population.engine.scratch_scope():
        counter = CellCounter.of(task.population, codebook)
        found = find_rules(task, counter)
        rules = [
            DraftRule(codebook.conditions(each.rule), class_index, each.quality)
            for class_index, each in found
        ]
        if not ordered:
            return Draft(rules, notes=codebook.notes)
        decided = counter.by_first_rule([each.rule for _, each in found]).weight[:-1]
    shares = decided / decided.sum(axis=1, keepdims=True)
    listed = [
        replace(rule, votes=tuple(votes))
        for rule, votes in zip(rules, shares.tolist(), strict=True)
    ]
    return Draft(listed, combine=Combine.FIRST, notes=codebook.notes)


def class_by_class(
    class_rules: Callable[[Task, BeamCounter, int], list[Found]], task: Task, counter: CellCounter
) -> ClassRules:
    """Search for each class on all the rows, with that class as the positives."""
    listed = []
    for index in task.classes:
        with counter.branch(positive=index) as rows:
            listed += [(index, found) for found in class_rules(task, BeamCounter(rows), index)]
    return listed


def limits_of(task: Task) -> Limits:
    return Limits.of(task.options, task.population.totals.effective())


def goal_for(task: Task, class_index: int) -> ClassGoal:
    sizes = task.population.totals.weight
    against_rest = np.array([sizes.sum() - sizes[class_index], sizes[class_index]])
    test = LikelihoodRatioTest.at_level(task.options.significance, against_rest)
    return ClassGoal(class_index, limits_of(task), test)
