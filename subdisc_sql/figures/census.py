"""The counts behind a rule set's figures."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from subdisc_sql.arrays import Ints
from subdisc_sql.counting.words import Itemset, WordCounter, padded
from subdisc_sql.rules.conditions import Conjunction, clauses
from subdisc_sql.rules.tally import Tally
from subdisc_sql.sources.population import Population

# Figures that relate rules to each other grow with the square of their number.
RULES_COMPARED = 40
RULES_WITH_NEW_ROWS = 120
RULES_EXPLAINED = 200


@dataclass(frozen=True)
class Subject:
    conditions: Conjunction
    class_index: int


@dataclass(frozen=True)
class Omission:
    """A rule, given by its position, without one clause."""

    rule: int
    clause: Conjunction
    rest: Conjunction


@dataclass(frozen=True)
class Census:
    """`counts` is [rules, classes] and `without` is [omissions, classes]."""

    subjects: Sequence[Subject]
    counts: Tally
    uncovered: Tally
    omissions: Sequence[Omission]
    without: Tally
    new_rows: Sequence[int] = ()
    shared_rows: Sequence[tuple[int, ...]] = ()

    @property
    def classes(self) -> Ints:
        return np.array([subject.class_index for subject in self.subjects], dtype=np.int64)

    @property
    def sizes(self) -> list[int]:
        return _rows(self.counts)

    @property
    def for_and_against(self) -> Tally:
        return self.counts.against_rest(self.classes)


def take_census(
    population: Population,
    subjects: Sequence[Subject],
    counter: WordCounter | None,
    is_ordered: bool,
    *,
    explain: bool = True,
) -> Census:
    if not subjects:
        nothing = population.totals.map(lambda values: np.zeros((0, len(values))))
        return Census(subjects, nothing, population.totals, (), nothing)
    if counter is None:
        distinct = dict.fromkeys((each,) for subject in subjects for each in subject.conditions)
        counter = WordCounter(population, list(distinct))
    itemsets = [counter.itemset(subject.conditions) for subject in subjects]
    omissions = _omissions(subjects[:RULES_EXPLAINED]) if explain else []
    wider = [counter.itemset(omission.rest) for omission in omissions]
    counts = counter.count(padded(itemsets + wider))
    new_rows, covered = _coverage(counter, subjects, itemsets, is_ordered, explain)
    return Census(
        subjects,
        counts[: len(itemsets)],
        population.totals - covered,
        omissions,
        counts[len(itemsets) :],
        new_rows,
        _shared_rows(counter, itemsets[:RULES_COMPARED]) if explain else [],
    )


def _omissions(subjects: Sequence[Subject]) -> list[Omission]:
    return [
        Omission(at, clause, tuple(each for each in subject.conditions if each not in clause))
        for at, subject in enumerate(subjects)
        for clause in clauses(subject.conditions)
    ]


def _shared_rows(counter: WordCounter, itemsets: Sequence[Itemset]) -> list[tuple[int, ...]]:
    """For each rule, the rows that it shares with each earlier one."""
    shared = counter.count_crossed(padded(itemsets), padded(itemsets[:-1]))
    return [tuple(_rows(shared[at, :at])) for at in range(len(itemsets))]


def _coverage(
    counter: WordCounter,
    subjects: Sequence[Subject],
    itemsets: Sequence[Itemset],
    is_ordered: bool,
    explain: bool,
) -> tuple[list[int], Tally]:
    """The rows that each rule adds to the earlier ones of its class (in a decision list, of
    any class), and the rows that any rule covers."""
    listed = itemsets[:RULES_WITH_NEW_ROWS]
    compared = len(listed) if explain else 0
    groups = [0 if is_ordered else subject.class_index for subject in subjects[:compared]]
    unions = [[i for i in range(at + 1) if groups[i] == groups[at]] for at in range(compared)]
    counts = counter.count_unions(listed, [*unions, list(range(len(listed)))])
    sizes = _rows(counts)
    new_rows = [
        sizes[at] - (sizes[union[-2]] if union[:-1] else 0) for at, union in enumerate(unions)
    ]
    covered = (
        counts[-1] if len(listed) == len(itemsets) else counter.count_covered(padded(itemsets))
    )
    return new_rows, covered


def _rows(tally: Tally) -> list[int]:
    return [round(total) for total in tally.rows.sum(axis=-1).tolist()]
