"""How far sampling error alone could move the whole metric."""

from dataclasses import replace

import numpy as np

from subdisc_sql.arrays import Floats
from subdisc_sql.inference.intervals import t_quantile
from subdisc_sql.inference.unit_sums import Split, UnitSums, count_unit_sums
from subdisc_sql.inference.variance import Sandwich
from subdisc_sql.methods.comparing import limits
from subdisc_sql.methods.comparing.cells import Cells
from subdisc_sql.methods.comparing.metric import Metric
from subdisc_sql.queries.build import sql
from subdisc_sql.sources.population import Population
from subdisc_sql.targets.parts import Means, Part, ratio_part

# The numerator and the denominator, before and after.
_AMOUNTS = ("a0", "b0", "a1", "b1")


def change_margin(population: Population, metric: Metric, cells: Cells) -> float | None:
    """Half the 95% interval of a ratio's change, unless a period rests on a single unit."""
    sums = _unit_sums(population, metric) if population.unit else _row_sums(cells)
    sandwich = Sandwich.of(sums, _AMOUNTS, _change)
    by_period, units = sandwich.variances[0, :2], sandwich.inside.observations[0]
    if not units.min() > 1 + 1e-9:
        return None
    shares = by_period / max(by_period.sum(), 1e-300)
    welch = 1 / max((shares**2 / (units - 1)).sum(), 1e-300)
    # A unit that is in both periods counts once.
    freedom = min(welch, sums.units[0] - 1)
    return float(t_quantile(freedom) * np.sqrt(sandwich.variance[0]))


def whole_design_effects(population: Population, metric: Metric) -> Floats:
    """By what factors the units change the variance of the volume's change, and of the rate's."""

    def variances(rows: Population) -> Floats:
        sums = _unit_sums(rows, metric)
        volume = Sandwich.of(sums, _AMOUNTS, lambda means: [ratio_part(means, "b1", "b0")])
        return np.append(volume.variance, Sandwich.of(sums, _AMOUNTS, _change).variance)

    with np.errstate(all="ignore"):
        effects = variances(population) / variances(replace(population, unit=None))
    return np.asarray(np.nan_to_num(effects, nan=1).clip(limits.LEAST_DESIGN_EFFECT))


def _unit_sums(population: Population, metric: Metric) -> UnitSums:
    amounts = [
        sql("CASE WHEN :period THEN :x ELSE 0 END", period=period, x=amount)
        for period in population.class_tests
        for amount in (metric.a, metric.b)
    ]
    return count_unit_sums(population, amounts, [Split(())])


def _row_sums(cells: Cells) -> UnitSums:
    """Where each row is a unit, the cells already hold the sums, which saves a scan."""
    _, [by_period] = cells.by_pattern([], ("n", "a", "b", "aa", "ab", "bb"))
    sums = UnitSums.zeros((1,), 1 + len(_AMOUNTS))
    for period, (n, a, b, aa, ab, bb) in enumerate(by_period.T):
        places = [0, 1 + 2 * period, 2 + 2 * period]
        sums.first[0, places] += n, a, b
        sums.second[0][np.ix_(places, places)] += [[n, a, b], [a, aa, ab], [b, ab, bb]]
        sums.units[0] += n
    return sums


def _change(means: Means) -> list[Part]:
    return [replace(ratio_part(means, "a0", "b0"), sign=-1), ratio_part(means, "a1", "b1")]
