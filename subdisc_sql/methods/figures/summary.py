"""Every figure of every rule, counted from the very conditions that are printed."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from sqlglot import exp

from subdisc_sql.arrays import Floats, Ints
from subdisc_sql.counting.bitmap.index import BitmapIndex, Itemset, padded
from subdisc_sql.counting.patterns import Moments, count_with_firings
from subdisc_sql.counting.percentiles import RowSet, distributions_of
from subdisc_sql.inference.segments import Counted, Inference, infer
from subdisc_sql.methods.figures.curves import with_curves
from subdisc_sql.methods.figures.drivers import uncounted_driver, with_step_figures
from subdisc_sql.methods.figures.segments import overall_estimate, segments_of
from subdisc_sql.methods.figures.voting import with_votes
from subdisc_sql.methods.search.state import Multiplicity
from subdisc_sql.methods.search.task import Candidate, Draft, Task
from subdisc_sql.model.conditions import (
    Condition,
    Conjunction,
    clauses,
    describe,
    predicate,
    simplified,
)
from subdisc_sql.model.estimates import Significance
from subdisc_sql.model.tally import Tally
from subdisc_sql.results.drivers import Driver
from subdisc_sql.results.rule_set import (
    Combine,
    Contribution,
    Rule,
    RuleSet,
    Spelling,
    TargetClass,
    TNorm,
)
from subdisc_sql.results.segment import Segment
from subdisc_sql.sources.population import Population
from subdisc_sql.targets.base import Sums, defined

# Figures that relate rules to each other grow with the square of their number.
RULES_COMPARED = 40
RULES_WITH_NEW_ROWS = 120
RULES_EXPLAINED = 200
# More rules fire in too many patterns to group the rows by, and are counted on bitmaps.
_RULES_GROUPED_BY = 20


@dataclass(frozen=True)
class Omission:
    """A rule, given by its position, without one clause."""

    rule: int
    clause: Conjunction
    rest: Conjunction


@dataclass(frozen=True)
class RuleCounts:
    """The target's sums for each rule, for the rows under none, and for each omission and step.

    `added` has the sums over the `new_rows` of the first rules.
    """

    classes: Ints
    own: Sums
    uncovered: Sums
    omissions: Sequence[Omission]
    without: Sums
    steps: Sums
    added: Sums
    new_rows: Sequence[int] = ()
    shared_rows: Sequence[tuple[int, ...]] = ()


def count_rules(
    population: Population,
    rules: Sequence[Conjunction],
    classes: Sequence[int],
    counter: BitmapIndex | None,
    is_ordered: bool,
    *,
    explain: bool = True,
    drivers: Sequence[Driver] = (),
) -> RuleCounts:
    """Count the rules, which point to these classes, and in the same scans the drivers' steps.

    A `counter` must hold the rules' conditions.
    """
    everything, indices = population.everything, np.array(classes, dtype=np.int64)
    if not (rules or drivers):
        nothing = everything[None][:0]
        return RuleCounts(indices, nothing, everything, (), nothing, nothing, nothing)
    # Of many classes each has a list of its own. Two are the two sides of one outcome.
    groups = indices * (population.class_count > 2 and not is_ordered)
    steps = [[step.conditions for step in driver.steps] for driver in drivers]
    request = _Request(rules, indices, groups, steps, explain)
    if counter and not drivers:
        counted = _on_bitmaps(counter, population, request)
    elif len(rules) <= _RULES_GROUPED_BY:
        counted = _in_one_scan(population, request)
    else:
        distinct = dict.fromkeys((each,) for rule in chain(rules, *steps) for each in rule)
        counted = _on_bitmaps(BitmapIndex(population, list(distinct)), population, request)
    return _with_percentiles(counted, population, rules)


class _Request(NamedTuple):
    """A rule's new rows are those under no earlier rule of its group. `steps` are by driver."""

    rules: Sequence[Conjunction]
    classes: Ints
    groups: Ints
    steps: Sequence[Sequence[Conjunction]]
    explain: bool

    @property
    def omissions(self) -> list[Omission]:
        return _omissions(self.rules[:RULES_EXPLAINED]) if self.explain else []


def _in_one_scan(population: Population, request: _Request) -> RuleCounts:
    (rules, classes, groups, steps, explain), omissions = request, request.omissions
    rests = list(dict.fromkeys(each.rest for each in omissions))
    firings, parts = count_with_firings(rules, [*steps, *([x] for x in rests)], population)
    first_rest, compared = sum(map(len, steps)), len(rules) if explain else 0
    is_new = np.zeros((len(firings.sums), compared), dtype=bool)
    shared_rows = []
    for at in range(compared):
        fires = firings.fires_any([at])
        earlier = np.flatnonzero(groups[:at] == groups[at]).tolist()
        is_new[:, at] = fires & ~firings.fires_any(earlier)
        both = (firings.tally.rows[fires & firings.fires_any([other])] for other in range(at))
        shared_rows.append(tuple(round(each.sum()) for each in both))
    added = firings.over(is_new)
    return RuleCounts(
        classes,
        own=firings.by_rule,
        uncovered=firings.over(~firings.fires_any(range(len(rules)))[:, None])[0],
        omissions=omissions,
        without=parts[[first_rest + rests.index(each.rest) for each in omissions]],
        steps=parts[:first_rest],
        added=added,
        new_rows=_rows(added.tally),
        shared_rows=shared_rows,
    )


def _on_bitmaps(counter: BitmapIndex, population: Population, request: _Request) -> RuleCounts:
    (rules, classes, groups, _, explain), omissions = request, request.omissions
    steps = list(chain(*request.steps))
    conjunctions = [*rules, *steps, *(omission.rest for omission in omissions)]
    itemsets = [counter.itemset(each) for each in conjunctions]
    counts = counter.count(padded(itemsets))
    itemsets = itemsets[: len(rules)]
    added, covered = _coverage(counter, groups.tolist(), itemsets, explain)
    compared = min(len(added.rows), RULES_COMPARED)
    moments, added_moments, uncovered_moments = _moments(population, conjunctions, rules, compared)
    sums, first_omission = Sums(counts, moments), len(rules) + len(steps)
    return RuleCounts(
        classes,
        own=sums[: len(rules)],
        uncovered=Sums(population.totals - covered, uncovered_moments),
        omissions=omissions,
        without=sums[first_omission:],
        steps=sums[len(rules) : first_omission],
        added=Sums(added[:compared], added_moments),
        new_rows=_rows(added),
        shared_rows=_shared_rows(counter, itemsets[:RULES_COMPARED]) if explain else [],
    )


def _with_percentiles(
    counted: RuleCounts, population: Population, rules: Sequence[Conjunction]
) -> RuleCounts:
    """Count a target's percentile in the sets that get no test. The others' comes with theirs."""
    if (asked := population.target.percentile) is None:
        return counted
    added = [RowSet(rules[at], rules[:at]) for at in range(len(counted.added.rows))]
    sets = [RowSet((), rules), *added, *(RowSet(each.rest) for each in counted.omissions)]
    found = distributions_of(population, asked, sets).percentiles(asked.level).ravel()
    return replace(
        counted,
        uncovered=replace(counted.uncovered, percentiles=found[0]),
        added=replace(counted.added, percentiles=found[1 : 1 + len(added)]),
        without=replace(counted.without, percentiles=found[1 + len(added) :]),
    )


def _moments(
    population: Population,
    conjunctions: Sequence[Conjunction],
    rules: Sequence[Conjunction],
    compared: int,
) -> tuple[Floats, Floats, Floats]:
    """Those of each conjunction, of what so many rules each add, and of the rows under none."""
    if not population.amounts:
        return np.zeros((len(conjunctions), 0)), np.zeros((compared, 0)), np.zeros(0)
    places = {each: at for at, each in enumerate(dict.fromkeys(conjunctions))}
    moments = Moments(population, places)
    added = [moments.test(rules[at], unless=rules[:at]) for at in range(compared)]
    found = moments.of_target([*map(moments.test, places), *added, moments.test((), unless=rules)])
    return found[[places[each] for each in conjunctions]], found[len(places) : -1], found[-1]


def _omissions(rules: Sequence[Conjunction]) -> list[Omission]:
    return [
        Omission(at, clause, tuple(each for each in rule if each not in clause))
        for at, rule in enumerate(rules)
        for clause in clauses(rule)
    ]


def _shared_rows(counter: BitmapIndex, itemsets: Sequence[Itemset]) -> list[tuple[int, ...]]:
    """For each rule, the rows that it shares with each earlier one."""
    shared = counter.count_crossed(padded(itemsets), padded(itemsets[:-1]))
    return [tuple(_rows(shared[at, :at])) for at in range(len(itemsets))]


def _coverage(
    counter: BitmapIndex, groups: Sequence[int], itemsets: Sequence[Itemset], explain: bool
) -> tuple[Tally, Tally]:
    """The rows that each rule adds to the earlier ones of its group, and those under any rule."""
    listed = itemsets[:RULES_WITH_NEW_ROWS]
    compared = len(listed) if explain else 0
    unions = [[i for i in range(at + 1) if groups[i] == groups[at]] for at in range(compared)]
    counts = counter.count_unions(listed, [*unions, list(range(len(listed)))])
    earlier = [union[-2] + 1 if union[:-1] else 0 for union in unions]
    before = counts.map(lambda each: np.pad(each, ((1, 0), (0, 0)))[earlier])
    covered = (
        counts[-1] if len(listed) == len(itemsets) else counter.count_covered(padded(itemsets))
    )
    return counts[:compared] - before, covered


def _rows(tally: Tally) -> list[int]:
    return [round(total) for total in tally.rows.sum(axis=-1).tolist()]


def summarise(task: Task, draft: Draft) -> RuleSet:
    """Count, test and give votes to the rules that a learner chose."""
    population, target = task.population, task.population.target
    conjunctions = [simplified(rule.conditions) for rule in draft.rules]
    drivers = [uncounted_driver(each, target) for each in draft.drivers]
    counted = count_rules(
        population,
        conjunctions,
        [rule.class_index for rule in draft.rules],
        draft.counter,
        is_ordered=draft.combine is Combine.FIRST,
        explain=task.explain,
        drivers=drivers,
    )
    multiplicity = Multiplicity(task)
    inference = draft.inference or _inferred(population, conjunctions, counted)
    log_p = np.fmin(inference.log_p_two_sided if draft.is_two_sided else inference.log_p, 0)

    def correction(rule: Candidate[Condition, None]) -> float:
        given = rule.correction
        return multiplicity.of_rule(simplified(rule.conditions)) if given is None else given

    def as_sql(conditions: Conjunction) -> str:
        return _predicate(population, conditions, task.profile.nan_columns)

    tests = [
        Significance(math.exp(own), math.exp(min(own + correction(rule), 0)))
        for own, rule in zip(log_p.tolist(), draft.rules, strict=True)
    ]
    segments = _segments(population, counted, inference, tests)
    rules = [
        Rule(
            rank=at + 1,
            conditions=conditions,
            predicate=as_sql(conditions),
            **vars(segments[at]),
            quality=float(rule.quality),
            votes=tuple(map(float, rule.votes or ())),
            spellings=tuple(
                Spelling(describe(other), as_sql(other), overlap)
                for other, overlap in rule.alternatives
            ),
            target_class=target.labels[rule.class_index] if target.labels else None,
            fuzzy=rule.fuzzy,
        )
        for at, (rule, conditions) in enumerate(zip(draft.rules, conjunctions, strict=True))
    ]
    outline = RuleSet(
        target.name,
        population.size,
        tuple(rules),
        draft.combine or Combine.SUM,
        target_kind=target.kind,
        t_norm=TNorm(task.options.t_norm),
        terms=draft.terms,
        target_type=target.type_name,
        is_rate=target.is_rate,
        drivers=with_step_figures(drivers, population, counted.steps, as_sql),
    )
    return with_votes(
        _with_counts(outline, population, counted, inference), task, draft, counted.own.tally.weight
    )


def recount(population: Population, rule_set: RuleSet) -> RuleSet:
    """The same rules, p-values, votes and default rule, with the counts of other rows."""
    population = population.with_derived(rule_set.derived)
    conjunctions = [rule.conditions for rule in rule_set.rules]
    with_nan = population.relation.nan_columns(
        map(population.relation.column, sorted(rule_set.columns))
    )
    classes = rule_set.classes_under(population.target)
    is_ordered = rule_set.combine is Combine.FIRST
    as_sql = partial(_predicate, population, with_nan=with_nan)
    with population.engine.scratch_scope():
        counted = count_rules(
            population, conjunctions, classes, None, is_ordered, drivers=rule_set.drivers
        )
        inference = _inferred(population, conjunctions, counted)
        segments = _segments(population, counted, inference, [x.test for x in rule_set.rules])
        rules = (replace(x, **vars(own)) for x, own in zip(rule_set.rules, segments, strict=True))
        drivers = with_step_figures(rule_set.drivers, population, counted.steps, as_sql)
        outline = replace(rule_set, rules=tuple(rules), drivers=drivers)
        recounted = _with_counts(outline, population, counted, inference)
    return replace(
        recounted,
        rules=tuple(replace(rule, predicate=as_sql(rule.conditions)) for rule in recounted.rules),
        classes=tuple(
            replace(new, default_share=old.default_share, intercept=old.intercept)
            for new, old in zip(recounted.classes, rule_set.classes, strict=True)
        ),
        default_mean=rule_set.default_mean,
    )


def _inferred(
    population: Population, rules: Sequence[Conjunction], counted: RuleCounts
) -> Inference:
    return infer(population, rules, counted.classes, Counted(counted.own, population.everything))


def _segments(
    population: Population, counted: RuleCounts, inference: Inference, tests: Sequence[Significance]
) -> list[Segment]:
    sums = Counted(counted.own, population.everything)
    segments = segments_of(population, sums, counted.classes, inference)
    return [replace(each, test=test) for each, test in zip(segments, tests, strict=True)]


def _with_counts(
    rule_set: RuleSet, population: Population, counted: RuleCounts, inference: Inference
) -> RuleSet:
    """Add the figures that relate rules to each other, and those of all the rows."""
    contributions = _contributions(population, counted)
    class_counts = counted.own.tally.rows[:, : len(population.target.labels)].tolist()
    additions = _additions(population, counted)
    rules = tuple(
        replace(
            rule,
            class_counts=tuple(map(round, class_counts[at])),
            new_rows=counted.new_rows[at] if at < len(counted.new_rows) else None,
            shared_rows=counted.shared_rows[at] if at < len(counted.shared_rows) else (),
            contributions=tuple(contributions[at]),
            **(additions[at] if at < len(additions) else {}),
        )
        for at, rule in enumerate(rule_set.rules)
    )
    overall = overall_estimate(population, inference)
    default_mean = population.target.overall(counted.uncovered)
    rule_set = replace(
        rule_set,
        rules=rules,
        rows=population.size,
        uncovered_rows=round(float(counted.uncovered.rows)),
        uncovered_estimate=_uncovered_estimate(population, counted),
        classes=_target_classes(population, counted),
        overall=overall,
        default_mean=overall.value if overall and default_mean is None else default_mean,
    )
    return with_curves(rule_set, population)


def _additions(population: Population, counted: RuleCounts) -> list[dict[str, Any]]:
    """The `new_estimate` of each of the first rules, and what it has `caught` with those above."""
    target, added = population.target, counted.added
    classes = counted.classes[: len(added.rows)]
    with np.errstate(all="ignore"):
        shares = target.total(added, classes) / target.total(population.everything, classes)
    is_counted = np.tri(len(classes), dtype=bool)
    if target.labels:
        is_counted &= classes == classes[:, None]
    caught = np.where(is_counted, shares, 0).sum(axis=1).clip(0, 1)
    estimates = np.where(added.rows > 0.5, target.estimate(added, classes), np.nan)
    return [
        {"new_estimate": defined(estimate), "caught": defined(share)}
        for estimate, share in zip(estimates, caught, strict=True)
    ]


def _uncovered_estimate(population: Population, counted: RuleCounts) -> float | None:
    if not len(counted.classes) or counted.uncovered.rows < 0.5:
        return None
    return defined(population.target.estimate(counted.uncovered, int(counted.classes[0])))


def _target_classes(population: Population, counted: RuleCounts) -> tuple[TargetClass, ...]:
    totals, uncovered = population.totals, counted.uncovered.tally
    default = np.where(uncovered.rows > 0.5, uncovered.weight, 0)
    if not default.any():
        default = totals.weight
    return tuple(
        TargetClass(
            label,
            count=round(totals.rows[at]),
            share=float(totals.weight[at] / totals.weight.sum()),
            default_share=float(default[at] / default.sum()),
        )
        for at, label in enumerate(population.target.labels)
    )


def _contributions(population: Population, counted: RuleCounts) -> dict[int, list[Contribution]]:
    classes = counted.classes[[omission.rule for omission in counted.omissions]]
    estimates = population.target.estimate(counted.without, classes)
    found = defaultdict(list)
    for omission, rows, estimate in zip(
        counted.omissions, counted.without.rows.tolist(), estimates, strict=True
    ):
        text = describe(omission.clause)
        found[omission.rule].append(Contribution(text, round(rows), defined(estimate)))
    return found


def _predicate(population: Population, conditions: Conjunction, with_nan: frozenset[str]) -> str:
    test = predicate(conditions, nan_columns=with_nan)
    # So that it can be joined to another condition with AND.
    return population.relation.source_sql(
        exp.Paren(this=test) if isinstance(test, exp.Or) else test
    )
