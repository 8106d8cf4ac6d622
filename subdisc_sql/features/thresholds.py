"""The thresholds that a learner may choose from when it cuts a column inside a subgroup."""

import numpy as np

from subdisc_sql.features.histograms import Histogram
from subdisc_sql.features.short_numbers import cut_between
from subdisc_sql.rules.values import Value

# A bucket that would fill this many ranges, such as the zeros of an amount, keeps its own edges.
_SPIKE = 3


def thresholds(histogram: Histogram, ranges: int) -> list[Value]:
    """Ascending short cut points: one in every gap, or enough to make this many ranges."""
    gaps = len(histogram.lows) - 1
    stretches = [(gap, gap) for gap in range(gaps)]
    if gaps >= ranges:
        stretches = _stretches(histogram, ranges)
    cuts = (
        cut_between(histogram.highs[first], histogram.lows[last + 1], histogram.column.kind)
        for first, last in stretches
    )
    return list(dict.fromkeys(cuts))


def _stretches(histogram: Histogram, ranges: int) -> list[tuple[int, int]]:
    """Runs of gaps, as (first, last), that each get one cut point."""
    # Every class weighs the same, so that a rare one is cut as finely as a common one.
    class_sizes = histogram.counts.sum(axis=0)
    shares = (histogram.counts[:, class_sizes > 0] / class_sizes[class_sizes > 0]).mean(axis=1)
    is_spike = shares.round(9) > _SPIKE / ranges
    if not is_spike.all():
        shares[is_spike] = _SPIKE * shares[~is_spike].sum() / ranges
    below = shares.cumsum()[:-1] / shares.sum()
    slots = np.minimum((below * (ranges - 1)).round(9).astype(int), ranges - 2)
    firsts = np.unique(slots, return_index=True)[1].tolist()
    stretches = []
    for first, end in zip(firsts, [*firsts[1:], len(slots)], strict=True):
        edges = [gap for gap in range(first, end) if is_spike[gap] or is_spike[gap + 1]]
        stretches.append((edges[0], edges[0]) if edges else (first, end - 1))
    return stretches
