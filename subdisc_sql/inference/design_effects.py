"""How far a search must discount the evidence for a rule, since a unit's rows are alike.

A design effect is a variance that allows for units, over one that takes the rows as independent.
A search cannot count one for each candidate. So it is counted for one condition on each column, and
Moulton's formula gives the rest: a rule's effect grows with how far it keeps units together.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from subdisc_sql.arrays import Floats
from subdisc_sql.counting.bitmap.items import Item
from subdisc_sql.inference.segments import split_sandwich
from subdisc_sql.inference.unit_sums import Split
from subdisc_sql.sources.population import Population


@dataclass(frozen=True)
class DesignEffects:
    """`largest` is the design effect of a condition that never parts a unit's rows.

    `cohesion` says for each column how nearly its conditions do that, from 0 to 1.
    """

    largest: float = 1.0
    cohesion: Mapping[str, float] = field(default_factory=dict)

    @classmethod
    def of_columns(cls, effects: Mapping[str, float]) -> Self:
        """From the design effect of a condition on each column. NaN stands for the largest."""
        # Rounded, so that no rule hangs on the order of summation.
        known = {name: max(round(x, 3), 1) for name, x in effects.items() if np.isfinite(x)}
        largest = max(known.values(), default=1.0)
        return cls(largest, {name: (x - 1) / (largest - 1 or 1) for name, x in known.items()})

    @classmethod
    def count(
        cls, population: Population, items: Sequence[Item], class_index: int, size: int
    ) -> Self:
        """Count those of the item on each column that splits its `size` rows most evenly."""
        if population.unit is None or not items:
            return cls()
        sizes = np.array([item.counts.sum() for item in items]).round(6)
        unevenness = np.abs(sizes - size / 2)
        evenest = {
            items[at].column: items[at] for at in np.argsort(unevenness, kind="stable")[::-1]
        }
        splits = [Split(item.conditions) for item in evenest.values()]
        clustered, independent = (
            split_sandwich(each, splits, class_index).gap_variance
            for each in (population, replace(population, unit=None))
        )
        with np.errstate(all="ignore"):
            effects = (clustered / independent).tolist()
        return cls.of_columns(dict(zip(evenest, effects, strict=True)))

    def thinned(self, share: float) -> Self:
        """On this share of each unit's rows."""
        return replace(self, largest=1 + (self.largest - 1) * share)

    def of_column(self, name: str) -> float:
        return self.cohesion.get(name, 1.0)

    def of_rule(self, share: ArrayLike, agreement: ArrayLike) -> Floats:
        """Of a rule on this `share` of the rows, given the product of its `agreement`s."""
        cohesion = np.subtract(agreement, share) / np.maximum(np.subtract(1, share), 1e-9)
        return np.asarray(1 + (self.largest - 1) * np.clip(cohesion, 0, 1))


def agreement(share: ArrayLike, cohesion: ArrayLike) -> Floats:
    """The chance that a row meets a condition on this `share`, if another of its unit does."""
    return np.asarray(np.add(share, np.multiply(cohesion, np.subtract(1, share))))
