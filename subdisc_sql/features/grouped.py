"""Reading the rows (position, value, class, weight, ...) of the statements that profile."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from subdisc_sql.sources.population import Population

Row = tuple[Any, ...]


def by_position(rows: Iterable[Row]) -> dict[int, list[Row]]:
    grouped: dict[int, list[Row]] = defaultdict(list)
    for row in rows:
        grouped[row[0]].append(row[1:])
    return grouped


def by_class(population: Population, rows: list[Row]) -> dict[Any, Any]:
    """Each value's weight in each class, scaled so that the weights add up to the rows."""
    scale, classes = population.weight_scale, population.class_count
    counts: dict[Any, Any] = defaultdict(lambda: [0.0] * classes)
    for value, cls, weight, *_ in rows:
        counts[value][cls] += float(weight) * scale
    if None in counts:
        counts[None] = np.array(counts[None])
    return counts
