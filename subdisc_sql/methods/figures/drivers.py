"""The plain figures of each driver's steps, counted over all the rows."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from subdisc_sql.arrays import Ints
from subdisc_sql.inference.segments import Counted, infer
from subdisc_sql.methods.figures.segments import segments_of
from subdisc_sql.methods.search.task import DraftDriver
from subdisc_sql.model.conditions import Conjunction
from subdisc_sql.model.estimates import Estimate, SurvivalFigures
from subdisc_sql.results.drivers import Driver, Step
from subdisc_sql.sources.population import Population
from subdisc_sql.targets.base import Sums, Target


def uncounted_driver(draft: DraftDriver, target: Target) -> Driver:
    """A learner's driver, whose steps have their conditions and votes but no figures yet."""
    votes = draft.votes or [()] * len(draft.steps)
    blank = Step(conditions=(), predicate="", size=0, estimate=Estimate(None), votes=())
    return Driver(
        column=draft.steps[0].column,
        kind=draft.steps[0].kind,
        importance=float(draft.importance),
        steps=tuple(
            replace(blank, conditions=step.parts, votes=tuple(map(float, own)))
            for step, own in zip(draft.steps, votes, strict=True)
        ),
        target_class=target.labels[draft.class_index] if target.labels else None,
        twins=draft.twins,
        is_reversed=draft.is_reversed,
        test=draft.test,
    )


def step_classes(drivers: Sequence[Driver], target: Target) -> Ints:
    """The class whose estimate each of the drivers' steps shows."""
    shown = (driver.target_class for driver in drivers for _ in driver.steps)
    return np.array([0 if x is None else target.labels.index(x) for x in shown], dtype=np.int64)


def with_step_figures(
    drivers: Sequence[Driver],
    population: Population,
    sums: Sums,
    as_sql: Callable[[Conjunction], str],
) -> tuple[Driver, ...]:
    """Give the steps their figures, from the `sums` of each in turn."""
    if not drivers:
        return ()
    steps = [step.conditions for driver in drivers for step in driver.steps]
    classes = step_classes(drivers, population.target)
    counted = Counted(sums, population.everything)
    segments = segments_of(population, counted, classes, infer(population, steps, classes, counted))
    class_counts = sums.tally.rows[:, : len(population.target.labels)].tolist()
    figures = zip(segments, class_counts, strict=True)

    def with_figures(step: Step) -> Step:
        segment, counts = next(figures)
        return replace(
            step,
            predicate=as_sql(step.conditions),
            size=segment.size,
            units=segment.units,
            estimate=_of_a_step(segment.estimate),
            class_counts=tuple(map(round, counts)),
        )

    return tuple(replace(each, steps=tuple(map(with_figures, each.steps))) for each in drivers)


def _of_a_step(estimate: Estimate) -> Estimate:
    """A hazard ratio says little without its events. Other targets' figures are left to rules."""
    has_events = isinstance(estimate.figures, SurvivalFigures)
    return estimate if has_events else Estimate(estimate.value, estimate.interval)
