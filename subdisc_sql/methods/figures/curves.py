"""The survival curves and medians of a run that is about the time to an event."""

from dataclasses import replace
from typing import TypeVar

from subdisc_sql.counting.survival_curves import count_curves, median_of
from subdisc_sql.model.estimates import Estimate, SurvivalCurve, SurvivalFigures
from subdisc_sql.results.drivers import Step
from subdisc_sql.results.rule_set import Rule, RuleSet
from subdisc_sql.sources.population import Population

_Part = TypeVar("_Part", Rule, Step)


def with_curves(rule_set: RuleSet, population: Population) -> RuleSet:
    """Give all rows and each rule a curve, and them and each driver's step a median."""
    if (follow_up := population.target.follow_up) is None or rule_set.overall is None:
        return rule_set
    sets = [*dict.fromkeys([(), *(each.conditions for each in rule_set.voters)])]
    curves = dict(zip(sets, count_curves(population, follow_up, sets), strict=True))

    def with_median(part: _Part) -> _Part:
        return replace(part, estimate=_with_median(part.estimate, curves[part.conditions]))

    return replace(
        rule_set,
        overall=_with_median(rule_set.overall, curves[()]),
        curve=curves[()],
        rules=tuple(replace(with_median(x), curve=curves[x.conditions]) for x in rule_set.rules),
        drivers=tuple(replace(x, steps=tuple(map(with_median, x.steps))) for x in rule_set.drivers),
    )


def _with_median(estimate: Estimate, curve: SurvivalCurve) -> Estimate:
    assert isinstance(estimate.figures, SurvivalFigures)
    return replace(estimate, figures=replace(estimate.figures, median=median_of(curve)))
