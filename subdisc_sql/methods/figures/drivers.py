"""The plain figures of each driver's steps, counted over all the rows."""

from collections.abc import Callable, Sequence

import numpy as np

from subdisc_sql.counting.patterns import count_firings
from subdisc_sql.inference.segments import Counted, infer
from subdisc_sql.methods.figures.segments import segments_of
from subdisc_sql.methods.search.task import DraftDriver
from subdisc_sql.model.conditions import Conjunction
from subdisc_sql.results.drivers import Driver, Step
from subdisc_sql.sources.population import Population


def drivers_of(
    population: Population, drafts: Sequence[DraftDriver], as_sql: Callable[[Conjunction], str]
) -> tuple[Driver, ...]:
    """Count the steps of a learner's drivers."""
    if not drafts:
        return ()
    labels = population.target.labels
    steps = [step.parts for draft in drafts for step in draft.steps]
    classes = np.array([draft.class_index for draft in drafts for _ in draft.steps])
    counted = Counted(count_firings(steps, population).by_rule, population.everything)
    segments = segments_of(population, counted, classes, infer(population, steps, classes, counted))
    class_counts = counted.own.tally.rows[:, : len(labels)].tolist()
    figures = iter(zip(segments, class_counts, strict=True))
    return tuple(
        Driver(
            column=draft.steps[0].column,
            kind=draft.steps[0].kind,
            importance=float(draft.importance),
            steps=tuple(
                Step(
                    **vars(segment),
                    conditions=step.parts,
                    predicate=as_sql(step.parts),
                    votes=tuple(map(float, draft.votes[at])) if draft.votes else (),
                    class_counts=tuple(map(round, counts)),
                )
                for (at, step), (segment, counts) in zip(
                    enumerate(draft.steps), figures, strict=False
                )
            ),
            target_class=labels[draft.class_index] if labels else None,
            twins=draft.twins,
            is_reversed=draft.is_reversed,
            test=draft.test,
        )
        for draft in drafts
    )
