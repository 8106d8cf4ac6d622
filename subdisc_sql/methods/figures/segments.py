"""From a target's sums and their inference to typed segments. Mining and checks both use this."""

import numpy as np

from subdisc_sql.arrays import Floats, Ints
from subdisc_sql.inference.segments import Counted, Inference
from subdisc_sql.model.estimates import Estimate, Interval
from subdisc_sql.results.segment import Segment, Weights
from subdisc_sql.sources.population import Population
from subdisc_sql.targets.base import Target, defined


def segments_of(
    population: Population, counted: Counted, classes: Ints, inference: Inference
) -> list[Segment]:
    """Each rule's rows, with their estimate for the rule's class. They have no test yet."""
    target, weight_unit = population.target, population.weight_unit
    own, everything = counted = inference.completed(counted)
    estimates = _estimates(target, counted, classes, inference.intervals, weight_unit)
    unweighted = None
    if weight_unit and target.labels:
        plain = Counted(own.unweighted(), everything.unweighted())
        unweighted = _estimates(target, plain, classes, inference.plain_intervals, None)
    sizes, rows = own.rows.round().tolist(), round(float(everything.rows))
    weights = _weights(target, counted, weight_unit) if weight_unit else None
    return [
        Segment(
            size=int(size),
            coverage=size / rows,
            estimate=estimates[at],
            units=None if inference.units is None else int(inference.units[at]),
            weights=weights[at] if weights else None,
            unweighted=unweighted[at] if unweighted else None,
        )
        for at, size in enumerate(sizes)
    ]


def overall_estimate(population: Population, inference: Inference) -> Estimate | None:
    """The estimate over all rows. A class target has none, but a base rate for each class."""
    if population.target.labels:
        return None
    everything = inference.completed(Counted(*[population.everything] * 2)).everything
    counted = Counted(everything[None], everything)
    intervals, classes = inference.overall_interval[None], np.zeros(1, dtype=np.int64)
    return _estimates(population.target, counted, classes, intervals, population.weight_unit)[0]


def _estimates(
    target: Target, counted: Counted, classes: Ints, intervals: Floats, weight_unit: float | None
) -> list[Estimate]:
    values = target.estimate(counted.own, classes)
    with np.errstate(all="ignore"):
        figures = target.figures(*counted, classes, weight_unit)
    return [
        Estimate(defined(value), None if np.isnan(ends).any() else Interval(*ends.tolist()), own)
        for value, ends, own in zip(values, intervals, figures, strict=True)
    ]


def _weights(target: Target, counted: Counted, weight_unit: float) -> list[Weights]:
    own = counted.own
    total = float(counted.everything.weight)
    return [
        Weights(weight * weight_unit, weight / total if target.labels else None, effective)
        for weight, effective in zip(own.weight.tolist(), own.effective_rows.tolist(), strict=True)
    ]
