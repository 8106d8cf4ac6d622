"""A rule set's predictions on a population, against the classes that its rows really have."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from sqlglot import exp

from subdisc_sql.arrays import Floats, Ints
from subdisc_sql.evaluation.patterns import Patterns, count_patterns
from subdisc_sql.evaluation.roc import area_under, roc_curve
from subdisc_sql.rules.rule_set import RuleSet
from subdisc_sql.rules.tally import Tally
from subdisc_sql.rules.votes import combine_votes, predicted_classes
from subdisc_sql.sources.population import Population


@dataclass(frozen=True)
class Scores:
    """Groups of rows that share an `actual` class and a prediction.

    `labels` are the rule set's classes, then any that only the population has. `probabilities`
    is [groups, labels]. Figures are survey-weighted where the population is.
    """

    labels: tuple[str, ...]
    actual: Ints
    predicted: Ints
    probabilities: Floats
    tally: Tally
    patterns: Patterns

    @cached_property
    def confusion_tally(self) -> Tally:
        """[actual, predicted], in rows, weights and squared weights."""
        size = len(self.labels)
        cells = self.actual * size + self.predicted
        return self.tally.map(lambda sums: np.bincount(cells, sums, size**2).reshape(size, size))

    @property
    def confusion(self) -> Floats:
        """[actual, predicted]"""
        return self.confusion_tally.weight

    @property
    def accuracy(self) -> float:
        return float(np.trace(self.confusion) / self.confusion.sum())

    @cached_property
    def curves(self) -> dict[str, Floats]:
        """The ROC curve of each class against the rest, where both have rows."""
        weight = self.tally.weight
        return {
            label: roc_curve(self.probabilities[:, at], weight * is_own, weight * ~is_own)
            for at, label in enumerate(self.labels)
            if (is_own := self.actual == at).any() and not is_own.all()
        }

    def auc(self, label: str | None = None) -> float | None:
        """One class's area, or the plain mean over classes. None if no class has a curve."""
        areas = [area_under(curve) for own, curve in self.curves.items() if label in (None, own)]
        return float(np.mean(areas)) if areas else None


def score(rule_set: RuleSet, population: Population) -> Scores:
    """Predict a class target. The population's classes may differ from the rule set's."""
    population = with_classes_of(rule_set, population)
    labels = population.target.labels
    patterns = count_patterns(rule_set, population)
    probabilities = predictions(rule_set, patterns)
    actual, predicted, tally = patterns.classes, predicted_classes(probabilities), patterns.tally
    unlearned = len(labels) - len(rule_set.labels)
    probabilities = np.pad(probabilities, ((0, 0), (0, unlearned)))
    return Scores(labels, actual, predicted, probabilities, tally, patterns)


def predictions(rule_set: RuleSet, patterns: Patterns) -> Floats:
    """What crisp rules predict for each entry: probabilities, or one column of values."""
    parts = [combine_votes(rule_set, fires.astype(np.float64)) for _, fires in patterns.firing()]
    return np.vstack([np.empty((0, len(rule_set.classes) or 1)), *parts])


def with_classes_of(rule_set: RuleSet, population: Population) -> Population:
    """The same rows, with the rule set's classes first, present or not."""
    target = population.target
    if target.is_numeric or target.labels == rule_set.labels:
        return population
    tests = dict(zip(target.labels, target.tests, strict=True))
    labels = tuple(dict.fromkeys((*rule_set.labels, *target.labels)))
    aligned = tuple(tests.get(label) or exp.false() for label in labels)
    return replace(population, target=replace(target, labels=labels, tests=aligned))
