"""Whether rules and drivers hold on rows that played no part in finding them."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from subdisc_sql.counting.patterns import Patterns, count_firings
from subdisc_sql.inference.segments import Counted, Inference, infer_by_group
from subdisc_sql.inference.tests import FEWEST_UNITS, holm
from subdisc_sql.methods.figures.drivers import step_classes
from subdisc_sql.methods.figures.segments import segments_of
from subdisc_sql.model.estimates import Significance
from subdisc_sql.queries.build import Sql, literal
from subdisc_sql.results.drivers import Driver, Step
from subdisc_sql.results.rule_set import RuleSet
from subdisc_sql.results.segment import Segment, Verdict
from subdisc_sql.sources.population import Population
from subdisc_sql.targets.base import Sums, Target

_USUAL_LEVEL = 0.05


class Retest(NamedTuple):
    """A rule's rows among the new ones, with their test, what follows from it, and the `base`."""

    segment: Segment
    verdict: Verdict
    base: float


class DriverRetest(NamedTuple):
    """Each step's rows among the new ones, and the test and verdict of the driver."""

    steps: Sequence[Segment]
    test: Significance
    verdict: Verdict


class _Claim(NamedTuple):
    """That some rows lie above the others, or below if the `sign` is -1, as they did when mined.

    `segment` and `log_p` are those of the new rows.
    """

    class_index: int
    sign: int
    mined: float
    mined_base: float
    segment: Segment
    log_p: float


def retest(
    rule_set: RuleSet,
    population: Population,
    groups: Sequence[Patterns],
    significance: float,
    group: Sql | None = None,
) -> list[list[Retest]]:
    """Test each rule by the test that mining used, with Holm's correction for their number.

    `rule_set` has the figures that were mined, at the level `significance`. `groups` has the
    patterns of each `group` of new rows, or else of them all.
    """
    inferences = infer_by_group(
        population.with_derived(rule_set.derived),
        [rule.conditions for rule in rule_set.rules],
        classes := np.array(rule_set.classes_under(population.target), dtype=np.int64),
        counts := [Counted(each.by_rule, each.everything) for each in groups],
        group or literal(0),
    )
    target = population.target

    def retests(counted: Counted, inference: Inference) -> list[Retest]:
        segments = segments_of(population, counted, classes, inference)
        figures = zip(classes.tolist(), segments, inference.log_p, strict=True)
        claims = [
            _Claim(at, target.sign(at), rule.estimate.value or 0, rule_set.base(rule), now, log_p)
            for rule, (at, now, log_p) in zip(rule_set.rules, figures, strict=True)
        ]
        return _judged(claims, target, inference.completed(counted).everything, significance)

    return [retests(*each) for each in zip(counts, inferences, strict=True)]


def retest_drivers(
    rule_set: RuleSet,
    population: Population,
    significance: float,
    group: Sql | None = None,
    groups: int = 1,
) -> list[list[DriverRetest]]:
    """Recount each driver in each `group`, and test the step that stood out most when mined.

    That step is tested as a rule is, with Holm's correction for the number of drivers.
    """
    if not (drivers := rule_set.drivers):
        return [[] for _ in range(groups)]
    population = population.with_derived(rule_set.derived)
    target = population.target
    conditions, classes = [x.conditions for x in rule_set.steps], step_classes(drivers, target)
    parts = map(count_firings(conditions, population, group).of_group, range(groups))
    counts = [Counted(each.by_rule, each.everything) for each in parts]
    inferences = infer_by_group(population, conditions, classes, counts, group or literal(0))
    ends = [0, *accumulate(len(each.steps) for each in drivers)]
    places = [range(*each) for each in pairwise(ends)]

    def retests(counted: Counted, inference: Inference) -> list[DriverRetest]:
        segments = segments_of(population, counted, classes, inference)
        steps = [[segments[at] for at in own] for own in places]
        claims = [
            _claim_of(driver, rule_set.base(driver), target, now, inference.of_rules(own))
            for driver, now, own in zip(drivers, steps, places, strict=True)
        ]
        judged = _judged(claims, target, inference.completed(counted).everything, significance)
        return [
            DriverRetest(own, each.segment.test, each.verdict)
            for own, each in zip(steps, judged, strict=True)
        ]

    return [retests(*each) for each in zip(counts, inferences, strict=True)]


def _claim_of(
    driver: Driver, base: float, target: Target, now: Sequence[Segment], inference: Inference
) -> _Claim:
    """The claim of the step whose gap to all the other rows was the most times its margin."""
    rows = sum(step.size for step in driver.steps)

    def clearness(step: Step) -> float:
        value, interval = step.estimate.value, step.estimate.interval
        if value is None or interval is None:
            return 0.0
        # The other rows' share of the gap and of its margin follows from their number.
        margin = (interval.high - interval.low) * math.sqrt(1 - step.size / rows)
        return float(f"{abs(value - base) / margin:.9g}") if margin else math.inf

    at = int(np.argmax([*map(clearness, driver.steps)]))
    mined, index = driver.steps[at].estimate.value or 0, int(step_classes([driver], target)[0])
    sign = 1 if mined > base else -1
    log_p = inference.log_p if sign == target.sign(index) else inference.log_p_opposite
    return _Claim(index, sign, mined, base, now[at], log_p[at])


def _judged(
    claims: Sequence[_Claim], target: Target, everything: Sums, significance: float
) -> list[Retest]:
    level = significance if 0 < significance < 1 else _USUAL_LEVEL
    obstacles = [target.untestable_reason(everything, each.class_index) for each in claims]
    p_values = np.exp([each.log_p for each in claims])
    p_values[[bool(each) for each in obstacles]] = np.nan
    adjusted = holm(np.fmin(p_values, 1))
    retests = []
    for at, (index, sign, mined, mined_base, segment, _) in enumerate(claims):
        interval, base = segment.estimate.interval, float(target.estimate(everything, index))
        if interval is None or np.isnan(p_values[at]):
            retests.append(Retest(segment, Verdict(obstacles[at] or Verdict.TOO_FEW_ROWS), base))
            continue
        expected = target.expected(mined, mined_base, base)
        halfway = base / 2 + expected / 2
        has_shrunk = sign * ((interval.high if sign > 0 else interval.low) - halfway) < 0
        if adjusted[at] <= level:
            verdict = Verdict.WEAKER if has_shrunk else Verdict.HOLDS
        elif sign * (halfway - base) <= 1e-15 * abs(base):
            # A late rule of a decision list may only make sense after the rules above it.
            verdict = Verdict.NEVER_STOOD_OUT
        else:
            has_failed = has_shrunk and segment.size >= FEWEST_UNITS
            verdict = Verdict.FAILS if has_failed else Verdict.TOO_FEW_ROWS
        test = Significance(float(p_values[at]), float(adjusted[at]))
        retests.append(Retest(replace(segment, test=test), verdict, base))
    return retests
