"""What fid3, fprism, farni and arni all start from, and how their rules become a draft."""

from collections import Counter
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Self

import numpy as np

from subdisc_sql.arrays import Floats
from subdisc_sql.counting.fuzzy import FuzzyCounter, Masses
from subdisc_sql.counting.fuzzy_cells import Cells, Premise, Selector
from subdisc_sql.features.partitions import Partition, fuzzy_partitions, omission_notes
from subdisc_sql.learners.fuzzy_measures import beyond_chance, impurity_levels
from subdisc_sql.rules.rule_set import Combine, TNorm
from subdisc_sql.search.task import Draft, DraftRule, Task

# A rule for a class that the method overlooked must be this unlikely by chance.
_RESCUE_ODDS = 20
# Without --min-size, a rule covers this many rows, or 1% of a smaller table.
_LEAST_ROWS = 5

# From the masses of some rules, their cost as a rule for each class. Lower is better.
Cost = Callable[[Masses], Floats]


@dataclass(frozen=True)
class Candidate:
    premise: Premise
    class_index: int
    masses: Masses

    @property
    def truth(self) -> float:
        return float(self.masses.truths[self.class_index])


class Induction:
    """One run of a learner over the cells of some partitions."""

    def __init__(self, task: Task, partitions: Sequence[Partition]) -> None:
        self.task, self.options = task, task.options
        self.cells = Cells(partitions)
        self.counter = FuzzyCounter.of(task.population, self.cells, TNorm(task.options.t_norm))
        self.everything = self.counter.everything
        least_rows = task.options.min_size or min(_LEAST_ROWS, task.population.size / 100)
        self.min_size = least_rows / self.counter.rows_per_mass - 1e-9

    @classmethod
    def over_terms(cls, task: Task) -> Self:
        return cls(task, fuzzy_partitions(task.population, task.profile, task.options))

    def confined_to(self, rules: Sequence[Candidate]) -> Self:
        """The same run, made quicker by counting nothing but conditions of these rules."""
        confined = copy(self)
        confined.counter = self.counter.confined_to([rule.premise for rule in rules])
        return confined

    def candidate(self, premise: Premise, masses: Masses) -> Candidate:
        """A rule for the truest class among those that the premise makes more likely."""
        truths = masses.truths
        return Candidate(
            premise, int((truths + (truths > self.everything.truths)).argmax()), masses
        )

    def impurities(self, masses: Masses) -> Floats:
        return impurity_levels(masses, self.everything)

    def costs(self, rules: Sequence[Candidate], cost: Cost) -> list[float]:
        """Each rule's cost for its own class."""
        masses = Masses.stacked([rule.masses for rule in rules], len(self.everything.by_class))
        found = cost(masses)[range(len(rules)), [rule.class_index for rule in rules]]
        return [float(each) for each in found]

    def votes(self, rule: Candidate) -> Floats:
        """The rule's truth for each class, drawn toward the base rates by one imaginary row."""
        return np.round((rule.masses.by_class + self.everything.truths) / (rule.masses.size + 1), 9)

    def draft(self, found: Sequence[Candidate], *, by_impurity: bool = False) -> Draft:
        """The wanted rules, rarest class first and then best first."""
        places = {index: place for place, index in enumerate(self.task.classes)}
        rules = [rule for rule in found if rule.class_index in places and self._qualifies(rule)]
        overlooked = [index for index in places if all(r.class_index != index for r in rules)]
        rules += filter(self._qualifies, self._rescued(overlooked))
        ranked = sorted(
            zip(rules, self.costs(rules, self.impurities), strict=True),
            key=lambda pair: (places[pair[0].class_index], pair[1], pair[0].premise),
        )
        drafts, listed = [], Counter[int]()
        for rule, impurity in ranked:
            listed[rule.class_index] += 1
            if not self.options.top or listed[rule.class_index] <= self.options.top:
                drafts.append(self._drafted(rule, -impurity if by_impurity else rule.truth))
        notes = omission_notes(self.task.profile)
        return Draft(drafts, combine=Combine.STRONGEST, terms=self.cells.terms, notes=notes)

    def _qualifies(self, rule: Candidate) -> bool:
        support = rule.masses.by_class[rule.class_index] / self.everything.size
        return bool(
            rule.premise
            and rule.masses.size >= self.min_size
            and rule.truth > self.everything.truths[rule.class_index]
            and rule.truth >= self.options.min_confidence
            and support >= (self.options.min_support or 0) - 1e-12
        )

    def _rescued(self, classes: list[int]) -> list[Candidate]:
        """A rule for each class that is concentrated somewhere, even if it is a minority there.

        Methods that aim at accuracy ignore such a class. Conditions are added greedily, as long
        as they lower the Impurity Level and beat chance.
        """
        growing = [Candidate((), index, self.everything) for index in classes]
        rules: dict[int, Candidate] = {}
        for _ in range(self.options.depth):
            if not growing or not len(self.cells) or self.task.deadline.passed():
                break
            extended, _ = self.counter.extend([rule.premise for rule in growing])
            narrowed = (self._narrowed(rule, extended[at]) for at, rule in enumerate(growing))
            growing = [rule for rule in narrowed if rule]
            rules |= {rule.class_index: rule for rule in growing}
        return list(rules.values())

    def _narrowed(self, rule: Candidate, by_cell: Masses) -> Candidate | None:
        selectors, masses = self.cells.selectors, by_cell.joined(self.cells.selectors)
        inside = _against_rest(masses, rule.class_index)
        outside = np.maximum(_against_rest(rule.masses, rule.class_index) - inside, 0)
        is_allowed = (
            beyond_chance(np.stack([inside, outside], axis=-2), _RESCUE_ODDS * len(selectors))
            & (masses.size >= self.min_size)
            & (masses.truths[:, rule.class_index] > rule.truth)
            & ~np.isin(self.cells.partition_of[selectors[:, 0]], self.cells.used_by(rule.premise))
        )
        levels = self.impurities(masses)[:, rule.class_index]
        best = int(np.where(is_allowed, levels, np.inf).argmin())
        if not is_allowed[best] or levels[best] >= self.impurities(rule.masses)[rule.class_index]:
            return None
        premise = (*rule.premise, Selector(*selectors[best].tolist()))
        return Candidate(premise, rule.class_index, masses[best])

    def _drafted(self, rule: Candidate, quality: float) -> DraftRule:
        conditions = self.cells.conditions(tuple(sorted(rule.premise)))
        is_fuzzy = self.task.population.target.degrees or self.cells.terms
        extras = self.counter.figures(rule.masses, rule.class_index) if is_fuzzy else {}
        votes = tuple(self.votes(rule).tolist())
        return DraftRule(conditions, rule.class_index, quality, votes, extras=extras)


def _against_rest(masses: Masses, class_index: int) -> Floats:
    positives = masses.by_class[..., class_index]
    return np.stack([positives, np.maximum(masses.size - positives, 0)], axis=-1)
