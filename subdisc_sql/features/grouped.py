"""Profiling several columns in one statement, whose rows are (position, value, class, ...)."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any

import numpy as np

from subdisc_sql.rules.columns import Column
from subdisc_sql.sources.population import Population

_COLUMNS_AT_ONCE = 50

Row = tuple[Any, ...]


def batches(
    columns: Iterable[Column], value_type: Callable[[Column], Hashable]
) -> Iterator[list[Column]]:
    """Columns can share a statement if their values share a type."""
    by_type: dict[Hashable, list[Column]] = defaultdict(list)
    for column in columns:
        by_type[value_type(column)].append(column)
    for alike in by_type.values():
        for start in range(0, len(alike), _COLUMNS_AT_ONCE):
            yield alike[start : start + _COLUMNS_AT_ONCE]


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
