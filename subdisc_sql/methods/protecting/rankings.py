"""The margin against stronger models: would the rows that a model rates highest fail the audit?

An audit corrects for all that it tries, and tests a scorecard on half the rows. An outsider's one
model needs neither, and may pass a limit by luck. So the search also ranks every row by a scorecard
that did not learn from it, and keeps each top share `RANKING_MARGIN` standard errors short of a
leak.
"""

from collections.abc import Iterator, Sequence
from functools import reduce
from operator import add

import numpy as np

from subdisc_sql.arrays import Floats
from subdisc_sql.inference.cross_validation import FoldAssignment
from subdisc_sql.inference.intervals import lower_bound
from subdisc_sql.methods.auditing.assessment import AuditPlan
from subdisc_sql.methods.auditing.attacks import assign_folds
from subdisc_sql.methods.auditing.contingency import Factor
from subdisc_sql.methods.auditing.leak_test import AttackResult, LeakTest
from subdisc_sql.methods.auditing.limits import MOST_LEARNED_ROWS, MOST_SCORED_CLASSES
from subdisc_sql.methods.auditing.scorecards import (
    PairCounts,
    Scorecard,
    count_pairs,
    count_pairs_by_group,
    fit_scorecard,
    usable_factors,
)
from subdisc_sql.methods.auditing.surface import AttackSurface
from subdisc_sql.methods.protecting import limits
from subdisc_sql.queries.build import Sql, aliased, case, literal, sql

# One statement counts all folds and classes, unless its result would take too much memory.
_MOST_PAIRS_AT_ONCE = 200_000


def columns_ranking_too_well(plan: AuditPlan) -> Iterator[tuple[str, ...]]:
    """For each class that a ranking may single out, the columns that it rests on most."""
    for secret, surface in plan.secrets:
        if secret.is_probe or not (factors := _at_two_scales(surface)):
            continue
        leak_test = secret.leak_test(plan.options)
        with secret.population.engine.scratch_scope():
            assignment = assign_folds(secret.population, plan.options).sampled(MOST_LEARNED_ROWS)
            commonest = np.argsort(-leak_test.sizes, kind="stable")[:MOST_SCORED_CLASSES].tolist()
            scored = commonest[:1] if len(commonest) == 2 else commonest
            for index, cards in _fold_scorecards(assignment, factors, scored):
                ranked = _ranked_classes(assignment, cards)
                # The lowest rows for one of two classes are the highest for the other.
                ends = [(index, ranked), *[(1 - index, ranked[::-1])] * (len(commonest) == 2)]
                if any(_may_single_out(*each, leak_test) for each in ends):
                    yield cards[0].blamed
                    break


def _at_two_scales(surface: AttackSurface) -> list[Factor]:
    """Coarse ranges give a number's trend, and fine ones its ends."""
    coarse = list(usable_factors(surface.coarse))
    finer = (each for each in surface.factors if each.bins and each not in coarse)
    return [*coarse, *usable_factors(list(finer))]


def _fold_scorecards(
    assignment: FoldAssignment, factors: Sequence[Factor], classes: Sequence[int]
) -> Iterator[tuple[int, list[Scorecard]]]:
    """Each class that has a scorecard for every fold, fitted to the other folds."""
    tests = assignment.rows.class_tests
    numbers = [sql("CASE WHEN :x THEN 1e0 ELSE 0e0 END", x=tests[index]) for index in classes]
    for index, by_fold in zip(classes, _training_counts(assignment, factors, numbers), strict=True):
        cards = list(map(fit_scorecard, by_fold))
        if all(cards):
            yield index, [each for each in cards if each]


def _training_counts(
    assignment: FoldAssignment, factors: Sequence[Factor], numbers: Sequence[Sql]
) -> Iterator[list[PairCounts]]:
    """For each number, the counts of each fold's training rows."""
    folds = assignment.folds
    if folds * sum(each.levels for each in factors) ** 2 / 2 > _MOST_PAIRS_AT_ONCE:
        for number in numbers:
            yield [count_pairs(x.train, factors, [number])[0] for x in assignment.each_fold()]
        return
    for own in count_pairs_by_group(
        assignment.training, factors, numbers, _fold(assignment), folds
    ):
        yield [reduce(add, own[:at] + own[at + 1 :]) for at in range(folds)]


def _fold(assignment: FoldAssignment) -> Sql:
    return sql(":part % :folds", part=assignment.part, folds=assignment.folds)


def _ranked_classes(assignment: FoldAssignment, cards: Sequence[Scorecard]) -> Floats:
    """The rows of each class in each hundredth, from the highest score to the lowest."""
    values = [(literal(at), each.value) for at, each in enumerate(cards)]
    score = case(values, subject=_fold(assignment))
    placed = sql(
        """SELECT cls, floor(100e0 * (rank() OVER (ORDER BY score DESC) - 1) / :size) AS start_at,
                  floor(100e0 * (count(*) OVER (ORDER BY score DESC) - 1) / :size) AS end_at
           FROM :rows""",
        size=assignment.rows.size,
        rows=assignment.rows.rows(extra={"score": score}),
    )
    query = "SELECT start_at, end_at, cls, count(*) FROM :placed GROUP BY start_at, end_at, cls"
    counts = np.zeros((100, assignment.rows.class_count))
    for first, last, index, size in assignment.rows.engine.matrix(
        sql(query, placed=aliased(placed))
    ):
        # Rows with equal scores are spread evenly over the hundredths that they fill.
        counts[int(first) : int(last) + 1, int(index)] += size / (last - first + 1)
    return counts


def _may_single_out(index: int, ranked: Floats, leak_test: LeakTest) -> bool:
    tops, share = np.cumsum(ranked, axis=0), leak_test.shares[index]
    half = tops[len(tops) // 2 - 1]
    if lower_bound(half[index], half.sum(), len(leak_test.sizes)) <= share:
        return False
    for top in tops[np.array(limits.TOP_HUNDREDTHS) - 1]:
        flagged, hits = np.full(len(top), top.sum()), top.copy()
        needed = min(leak_test.needed_confidence[index], 1)
        error = np.sqrt(needed * (1 - needed) * top.sum())
        hits[index] = min(hits[index] + limits.RANKING_MARGIN * error, top.sum())
        if index in leak_test.singles_out(AttackResult("a ranking", None, flagged, hits, 1, 1)):
            return True
    return False
