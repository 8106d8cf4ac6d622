"""Other ways to say what a fitted rule says, with one condition moved to another column."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from subdisc_sql.arrays import Floats
from subdisc_sql.counting.residuals.grid import Axis, Box, Grid, Span, mask_of
from subdisc_sql.inference.families import WEIGHT
from subdisc_sql.methods.fitting import limits
from subdisc_sql.methods.fitting.problem import Counter


def alternatives(
    grid: Grid,
    boxes: Sequence[Box],
    sample: Counter,
    measure: Callable[[list[Box]], Floats],
    least_overlap: float,
) -> list[list[tuple[Box, float]]]:
    """For each box, those on nearly the same rows, with the Jaccard index, closest first.

    They are sought in the `sample`. `measure` gives that index between boxes, on all the rows.
    """
    wider = {box: [box[:at] + box[at + 1 :] for at in range(len(box))] for box in boxes}
    wanted = [*dict.fromkeys(each for box in boxes for each in (box, *wider[box]))]
    weights = sample.histograms([(box, 0) for box in wanted], [], np.zeros((1, 1)))[WEIGHT]
    histograms = dict(zip(wanted, weights, strict=True))
    pairs = [
        (box, tuple(sorted([*rest, span])))
        for box in boxes
        for rest in wider[box]
        for span in _stand_ins(grid, histograms[box], histograms[rest], least_overlap)
        if all(span.axis != each.axis for each in box)
        if grid.value_count((*rest, span)) <= grid.value_count(box) + limits.MOST_EXTRA_VALUES
    ]
    found: dict[Box, list[tuple[Box, float]]] = {box: [] for box in boxes}
    if pairs:
        measured = [*dict.fromkeys(each for pair in pairs for each in pair)]
        places = np.array([[measured.index(each) for each in pair] for pair in pairs])
        overlaps = measure(measured)[*places.T]
        for at in np.argsort(-overlaps, kind="stable").tolist():
            if overlaps[at] >= least_overlap:
                found[pairs[at][0]].append((pairs[at][1], float(overlaps[at])))
    return [found[box][: limits.MOST_ALTERNATIVES] for box in boxes]


def _stand_ins(grid: Grid, inside: Floats, wider: Floats, least_overlap: float) -> Iterator[Span]:
    """The conditions that pick nearly the rows `inside` from the `wider` ones."""
    for at, axis in enumerate(grid.axes):
        own, among = (each[grid.binning.codes(at)] for each in (inside, wider))
        span = Span(at, _closest_mask(axis, (2 * own - among).round(6)))
        shared, size = own[span.places].sum(), own.sum()
        overlap = shared / (size + among[span.places].sum() - shared + 1e-9)
        # Where the old condition hardly mattered, any that covers most rows would pass for it.
        if overlap >= least_overlap and 1 - overlap < (1 - size / among.sum()) / 2:
            yield span


def _closest_mask(axis: Axis, excesses: Floats) -> int:
    """The condition whose bins have the largest sum of `excesses`."""
    if excesses[axis.bins.missing] > np.maximum(excesses[: axis.bins.missing], 0).sum():
        return 1 << axis.bins.missing
    if not axis.bins.is_ordered:
        return mask_of(np.flatnonzero(excesses[: axis.bins.rest] > 0))
    below = np.append(0, excesses[: axis.bins.missing].cumsum())
    costs = axis.end_costs * 1e-7
    sums = np.triu(below - below[:, None] - costs - costs[:, None])
    sums[0, -1] = 0
    start, stop = divmod(int(sums.argmax()), len(below))
    return axis.mask_between(start, stop) if start < stop else 0
