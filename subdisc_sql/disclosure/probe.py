"""A search for small groups in which one class is concentrated.

A classifier never predicts a diagnosis that is 20% of a group, though it is 1% elsewhere.
Subgroup discovery looks for just that, and each group is judged on rows it was not found in.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np

from subdisc_sql.disclosure.attempts import Attempt, Clue, Judge, clues_of
from subdisc_sql.disclosure.grid import Folds, learn, learner_options
from subdisc_sql.evaluation.patterns import count_patterns
from subdisc_sql.progress import progress_log
from subdisc_sql.rules.rule_set import RuleSet
from subdisc_sql.sources.population import Population

METHOD = "apriori-sd"
_RULES_PER_CLASS = 4
_SMALLEST_GROUP = 5


def probe_groups(
    population: Population, folds: Folds, judge: Judge, tries: int
) -> tuple[Attempt, Attempt]:
    """Two attempts: by each class's best rule, and by all its rules of large lift."""
    options = learner_options(
        population, judge.options, method=METHOD, top=_RULES_PER_CLASS, min_size=_SMALLEST_GROUP
    )
    pointed, hits = np.zeros((2, 2, population.class_count))
    for fold, (train, test) in enumerate(folds):
        progress_log.info("Looking for groups that give a class away, fold %d", fold + 1)
        rule_set = learn(train, options)
        patterns = count_patterns(rule_set, test)
        for index in range(population.class_count):
            telling = _telling_rules(rule_set, index, judge)
            for way, rules in enumerate((telling[:1], telling)):
                rows = patterns.tally.rows * patterns.fires_any(rules)
                pointed[way, index] += rows.sum()
                hits[way, index] += rows[patterns.classes == index].sum()

    final = cache(lambda: learn(population, options))

    def clues(class_index: int | None) -> Sequence[Clue]:
        return [clue for clue in clues_of(final(), class_index) if judge.is_telling(clue)]

    best, every = (
        Attempt(METHOD, None, pointed[way], hits[way], tries, 2 * tries * len(hits[way]), clues)
        for way in range(2)
    )
    return best, every


def _telling_rules(rule_set: RuleSet, class_index: int, judge: Judge) -> list[int]:
    needed = judge.needed_confidence[class_index]
    return [
        at
        for at, rule in enumerate(rule_set.rules)
        if rule.target_class == rule_set.labels[class_index] and (rule.confidence or 0) >= needed
    ]
