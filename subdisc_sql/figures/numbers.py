"""The figures of rules for a numeric target."""

import math
from collections.abc import Sequence
from dataclasses import replace

from subdisc_sql.counting.deviations import moment_sums, uncovered_deviation
from subdisc_sql.figures.census import Census
from subdisc_sql.rules.conditions import describe
from subdisc_sql.rules.rule import Contribution, Rule
from subdisc_sql.search.significance import Z_95
from subdisc_sql.sources.population import Population


class NumericFigures:
    """With survey weights, `mean` and its interval are weighted, like the overall mean."""

    def __init__(self, population: Population, census: Census) -> None:
        self._population = population
        self._census = census

    def of(self, rules: Sequence[Rule]) -> tuple[Rule, ...]:
        population, census = self._population, self._census
        moments = moment_sums(population, [rule.conditions for rule in rules], powers=2)
        sizes = census.counts.effective().sum(axis=1).tolist()
        weights = census.counts.weight.sum(axis=1).tolist()
        contributions = self._contributions()
        counted = []
        for at, rule in enumerate(rules):
            shift, square = (moments[at] / max(weights[at], 1e-300)).tolist()
            mean = population.mean + shift
            margin = Z_95 * math.sqrt(max(square - shift * shift, 0) / max(sizes[at] - 1, 1))
            weighted = {"weighted_size": weights[at], "effective_size": sizes[at]}
            counted.append(
                replace(
                    rule,
                    mean=mean,
                    interval=(mean - margin, mean + margin) if sizes[at] > 1 else None,
                    contributions=tuple(contributions.get(at, ())),
                    extras={**rule.extras, **(weighted if population.weight else {})},
                )
            )
        return tuple(counted)

    def default_mean(self) -> float:
        population, census = self._population, self._census
        if not census.subjects or census.uncovered.rows.sum() < 0.5:
            return population.mean
        excess = uncovered_deviation(population, [each.conditions for each in census.subjects])
        return population.mean + excess / float(census.uncovered.weight.sum())

    def _contributions(self) -> dict[int, list[Contribution]]:
        population, census = self._population, self._census
        shifts = moment_sums(population, [each.rest for each in census.omissions], powers=1)
        found: dict[int, list[Contribution]] = {}
        for at, omission in enumerate(census.omissions):
            size, weight = census.without.rows[at].sum(), census.without.weight[at].sum()
            mean = population.mean + float(shifts[at, 0] / max(weight, 1e-300))
            contribution = Contribution(describe(omission.clause), round(size), mean)
            found.setdefault(omission.rule, []).append(contribution)
        return found
