"""Subgroup discovery over fuzzy terms: qualities are sigma-counts, tests use the crisp cores."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Self

import numpy as np

from subdisc_sql.counting.bitmap.index import Covers
from subdisc_sql.counting.bitmap.items import Item
from subdisc_sql.counting.bitmap.subgroup_stats import SubgroupStats
from subdisc_sql.counting.fuzzy.counter import FuzzyCounter, FuzzyStats
from subdisc_sql.counting.fuzzy.partitions import fuzzy_partitions, omission_notes
from subdisc_sql.counting.fuzzy.positions import FuzzyGrid, FuzzyRows
from subdisc_sql.methods.search.space import SearchSpace
from subdisc_sql.methods.search.task import Candidate, Draft, Task
from subdisc_sql.model.conditions import Condition
from subdisc_sql.results.rule_set import TNorm
from subdisc_sql.results.segment import FuzzyCounts
from subdisc_sql.targets.objective import Aim


class FuzzySpace(SearchSpace):
    """A search space whose items are the cells of the partitions, in their order.

    Of fuzzy classes, a row counts in its strongest.
    """

    _rows: FuzzyRows

    @classmethod
    def of(
        cls, task: Task, aim: Aim = Aim.LIST, least_qualities: Mapping[int, float] | None = None
    ) -> Self:
        population = task.population
        cells = FuzzyGrid(fuzzy_partitions(population, task.profile, task.options))
        space = cls(
            task, aim, [Item(cell, np.zeros(population.class_count)) for cell in cells.each]
        )
        t_norm = TNorm(task.options.t_norm)
        space._rows = FuzzyRows.of(population, cells, t_norm, population.weight_scale)
        return space

    @staticmethod
    def guessed_thresholds(task: Task, aim: Aim) -> dict[int, float]:
        """The profile has not counted the terms, so it gives nothing to guess from."""
        return {}

    def stats(self, covers: Covers, class_index: int) -> SubgroupStats:
        return FuzzyStats(self._rows, covers, class_index, self.task.options)

    def finished(self, draft: Draft) -> Draft:
        """Adds the terms, and each rule's fuzzy figures and vote."""
        cells = self._rows.cells
        counter = FuzzyCounter(self._rows, self.task.population, self.task.population.weight_scale)
        counts = counter.count([cells.premise_with(rule.conditions) for rule in draft.rules])
        rules: list[Candidate[Condition, None]] = []
        for at, rule in enumerate(draft.rules):
            figures = counter.figures(counts[at], rule.class_index)
            fuzzy = figures if self.task.population.target.labels else FuzzyCounts(figures.size)
            votes = tuple(counts[at].truths.tolist()) if self.task.options.vote == "mean" else None
            rules.append(replace(rule, fuzzy=fuzzy, votes=votes))
        notes = omission_notes(self.task.profile)
        return replace(
            draft,
            rules=rules,
            terms=cells.terms,
            exact=draft.exact and not notes,
            notes=draft.notes + notes,
        )
