"""Whether rules still hold on rows that played no part in finding them: a holdout, or new data."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from subdisc_sql.counting.patterns import Patterns
from subdisc_sql.inference.segments import Counted, Inference, infer_by_group
from subdisc_sql.inference.tests import FEWEST_UNITS, holm
from subdisc_sql.methods.figures.segments import segments_of
from subdisc_sql.model.estimates import Significance
from subdisc_sql.queries.build import Sql, literal
from subdisc_sql.results.rule_set import RuleSet
from subdisc_sql.results.segment import Segment, Verdict
from subdisc_sql.sources.population import Population

_USUAL_LEVEL = 0.05


class Retest(NamedTuple):
    """A rule's rows among the new ones, with their test, and what follows from it."""

    segment: Segment
    verdict: Verdict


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
        np.array(rule_set.classes_under(population.target), dtype=np.int64),
        counts := [Counted(each.by_rule, each.everything) for each in groups],
        group or literal(0),
    )
    level = significance if 0 < significance < 1 else _USUAL_LEVEL
    return [
        _retests(rule_set, population, counted, inference, level)
        for counted, inference in zip(counts, inferences, strict=True)
    ]


def _retests(
    rule_set: RuleSet, population: Population, counted: Counted, inference: Inference, level: float
) -> list[Retest]:
    target, everything = population.target, counted.everything
    classes = rule_set.classes_under(target)
    segments = segments_of(population, counted, np.array(classes, dtype=np.int64), inference)
    obstacles = [target.untestable_reason(everything, index) for index in classes]
    p_values = np.exp(inference.log_p)
    p_values[[bool(each) for each in obstacles]] = np.nan
    adjusted = holm(np.fmin(p_values, 1))
    retests = []
    for at, (rule, segment) in enumerate(zip(rule_set.rules, segments, strict=True)):
        interval = segment.estimate.interval
        if interval is None or np.isnan(p_values[at]):
            retests.append(Retest(segment, Verdict(obstacles[at] or Verdict.TOO_FEW_ROWS)))
            continue
        base, sign = float(target.estimate(everything, classes[at])), target.sign(classes[at])
        expected = target.expected(rule.estimate.value or 0, rule_set.base(rule), base)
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
        retests.append(Retest(replace(segment, test=test), verdict))
    return retests
