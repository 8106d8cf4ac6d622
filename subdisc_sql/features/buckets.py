"""Histograms of ordered columns, with finer buckets where the rows are."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from subdisc_sql.features import statements as queries
from subdisc_sql.features.grouped import Row, batches, by_class, by_position
from subdisc_sql.features.histograms import Histogram
from subdisc_sql.features.statements import Grid
from subdisc_sql.rules.columns import Column, Kind
from subdisc_sql.sources.population import Population

# Up to this many rows, every distinct number is its own bucket.
EXACT_ROWS = 10_000
MOST_BUCKETS = 4096
_CROWDED_SHARE = 0.02
_ZOOMS = 4
_CALENDAR_STEPS = (1, 60, 3600, 86_400, 10 * 86_400, 100 * 86_400)


def histograms(population: Population, columns: Sequence[Column]) -> list[Histogram]:
    """Of ordered columns, in no particular order."""
    alike = batches(columns, lambda each: each.kind is Kind.INTEGER)
    return [each for batch in alike for each in _of_one_type(population, batch)]


def _of_one_type(population: Population, columns: Sequence[Column]) -> list[Histogram]:
    if population.size <= EXACT_ROWS:
        rows = population.engine.rows(queries.value_counts(population, columns, numbers=True))
        found = by_position((k, v, cls, weight, v, v) for k, v, cls, weight in rows)
        return [_histogram(population, each, found[k]) for k, each in enumerate(columns)]
    [extremes] = population.engine.rows(queries.finite_ranges(population, columns))
    grids = [
        Grid(each, _step(each.kind, low or 0, high or 0, MOST_BUCKETS))
        for each, low, high in zip(columns, extremes[::2], extremes[1::2], strict=True)
    ]
    coarse = _bucketed(population, grids)
    return [_zoomed(population, each) for each in coarse]


def _bucketed(population: Population, grids: Sequence[Grid]) -> list[Histogram]:
    found = by_position(population.engine.rows(queries.bucket_counts(population, grids)))
    for k, grid in enumerate(grids):
        if grid.step is None:
            # The bucket comes back as a double, which cannot tell very large integers apart.
            found[k] = [(low, cls, weight, low, low) for _, cls, weight, low, _ in found[k]]
    return [_histogram(population, grid.column, found[k]) for k, grid in enumerate(grids)]


def _zoomed(population: Population, histogram: Histogram) -> Histogram:
    """Split the buckets that hold many rows, as a skewed column's do."""
    column = histogram.column
    for _ in range(_ZOOMS):
        lows, highs, sizes = histogram.lows, histogram.highs, histogram.sizes
        crowded = np.flatnonzero(sizes > _CROWDED_SHARE * sizes.sum()).tolist()
        spans = {at: (lows[at], highs[at]) for at in crowded if 0 < highs[at] - lows[at] < math.inf}
        if not spans:
            break
        buckets = MOST_BUCKETS // max(len(spans), 4)
        grids = [Grid(column, _step(column.kind, *span, buckets), span) for span in spans.values()]
        for at, finer in reversed(list(zip(spans, _bucketed(population, grids), strict=True))):
            histogram = histogram.with_bucket_split(at, finer)
    return histogram


def _step(kind: Kind, low: float, high: float, buckets: int) -> float | None:
    """A round bucket width that gives at most so many buckets."""
    narrowest = high / buckets - low / buckets
    if kind is Kind.INTEGER and high - low <= buckets:
        return None
    if kind.is_temporal and 0.1 < narrowest <= _CALENDAR_STEPS[-1]:
        return next(step for step in _CALENDAR_STEPS if step >= narrowest)
    return 10.0 ** math.ceil(math.log10(narrowest)) if narrowest > 1e-300 else None


def _histogram(population: Population, column: Column, rows: list[Row]) -> Histogram:
    counts = by_class(population, rows)
    missing = counts.pop(None, np.zeros(population.class_count))
    lows: dict[Any, Any] = {}
    highs: dict[Any, Any] = {}
    for bucket, _, _, low, high in rows:
        if bucket is not None:
            lows[bucket] = min(low, lows.setdefault(bucket, low))
            highs[bucket] = max(high, highs.setdefault(bucket, high))
    order = sorted(counts)
    number = int if column.kind is Kind.INTEGER else float
    return Histogram(
        column,
        [number(lows[bucket]) for bucket in order],
        [number(highs[bucket]) for bucket in order],
        np.array([counts[bucket] for bucket in order]).reshape(-1, population.class_count),
        missing,
    )
