"""A search for the group in which each class is most concentrated.

A classifier never predicts a diagnosis that is 20% of a group, though it is 1% elsewhere.
Subgroup discovery looks for just that, and each group is judged on rows it was not found in.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np

from subdisc_sql.counting.patterns import count_patterns
from subdisc_sql.disclosure.attempts import Attempt, Judge, clues_of
from subdisc_sql.disclosure.grid import Folds, learn, learner_options
from subdisc_sql.progress import progress_log
from subdisc_sql.sources.population import Population

_SMALLEST_GROUP = 5


def probe_groups(
    population: Population, folds: Folds, judge: Judge, classes: Sequence[int], tries: int
) -> Attempt:
    labels = population.target.labels
    options = learner_options(
        population,
        judge.options,
        # On a harmless release no bound prunes, and an exact search takes several times as long.
        method="beam",
        target_class=labels[classes[0]] if len(classes) == 1 else None,
        # WRAcc would prefer a broad group of little lift.
        quality="likelihood-ratio",
        min_confidence=judge.needed_confidence[list(classes)].min(),
        min_size=_SMALLEST_GROUP,
        top=1,
    )
    pointed, hits = np.zeros((2, population.class_count))
    for fold, (train, test) in enumerate(folds, 1):
        progress_log.info("Looking for groups that give a class away, fold %d", fold)
        rule_set = learn(train, options)
        covered = count_patterns(rule_set, test).by_rule.tally.rows
        for rule, rows in zip(rule_set.rules, covered, strict=True):
            index = labels.index(str(rule.target_class))
            pointed[index] += rows.sum()
            hits[index] += rows[index]
    final = cache(lambda: learn(population, options))
    return Attempt(
        "a subgroup search",
        right=None,
        pointed=pointed,
        hits=hits,
        tries=tries,
        class_tries=tries * len(labels),
        clues=lambda class_index: clues_of(final(), class_index),
    )
