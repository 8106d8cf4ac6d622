"""The best condition on each column, from the histograms of many rules at once."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from subdisc_sql.arrays import Floats, Ints
from subdisc_sql.features.grid import Axis, Grid, cells_at
from subdisc_sql.fitting.model import EXPECTED, OBSERVED, WEIGHT, Family

# A value's mean residual is shrunk as if it had this much more information, with none to show.
_SHRINKAGE = 5
# Padding so many cells costs less than a search of their own would.
_FEW_CELLS = 1500

# Rates conditions, given their sums [sums, rules, axes, conditions] and their costs.
Score = Callable[[Floats, Floats], Floats]


@dataclass(frozen=True)
class Choices:
    """`scores` is [rules, axes], of the best condition on each of some `axes` for each rule.

    `cells` gives that condition's cells, from the places of the rule and of the axis.
    """

    axes: Sequence[int]
    scores: Floats
    cells: Callable[[int, int], int]


def best_spans(
    grid: Grid, family: Family, histograms: Floats, signs: Floats, score: Score
) -> Iterator[Choices]:
    """Search axes of one kind and of about one size together, padded with empty cells."""
    alike = defaultdict(list)
    narrow = _FEW_CELLS * 4 // (histograms.shape[1] * len(grid.axes))
    for at, axis in enumerate(grid.axes):
        if axis.values:
            alike[axis.is_ordered, max(axis.rest, narrow).bit_length() // 2].append(at)
    padded = np.pad(histograms, ((0, 0), (0, 0), (0, 1)))
    for (is_ordered, _), members in alike.items():
        axes = [grid.axes[at] for at in members]
        cells = _stacked([grid.firsts[at] + np.arange(grid.axes[at].missing) for at in members], -1)
        if is_ordered:
            yield Choices(members, *_best_ranges(axes, padded[:, :, cells], score))
        else:
            missing = histograms[WEIGHT][:, grid.firsts[1:][members] - 1, None]
            sets = _best_sets(axes, padded[:, :, cells], missing, family, signs, score)
            yield Choices(members, *sets)
    if gappy := [at for at, axis in enumerate(grid.axes) if axis.sizes[axis.missing]]:
        sums = histograms[:, :, grid.firsts[1:][gappy] - 1, None]
        costs = np.array([[grid.axes[at].shape_cost] for at in gappy])
        yield Choices(
            gappy, score(sums, costs)[..., 0], lambda _, at: 1 << grid.axes[gappy[at]].missing
        )


def _best_ranges(
    axes: Sequence[Axis], cells: Floats, score: Score
) -> tuple[Floats, Callable[[int, int], int]]:
    below = _running(cells)
    end_costs = _stacked([axis.end_costs for axis in axes], np.inf)
    shape_costs = np.array([[axis.shape_cost] for axis in axes])
    lasts = np.array([[axis.missing] for axis in axes])
    is_cyclic = np.array([[axis.column.kind.is_cyclic] for axis in axes])
    rule, axis = np.ogrid[: cells.shape[1], : len(axes), :1][:2]

    ends = np.arange(below.shape[-1])

    def best(start: Ints, stop: Ints) -> tuple[Floats, Ints, Ints]:
        """The best range that stops here, and the best that starts here, along the last axis."""
        start, stop, free = np.broadcast_arrays(start, stop, ends)
        starts, stops = np.concatenate([free, start], -1), np.concatenate([stop, free], -1)
        sums = below[:, rule, axis, stops] - below[:, rule, axis, starts]
        if is_cyclic.any():
            sums += (starts > stops) * below[..., -1:]
        costs = shape_costs + end_costs[axis, starts] + end_costs[axis, stops]
        wraps = is_cyclic & (stops > 0) & (stops < starts) & (starts < lasts)
        is_range = (starts < stops) & (stops - starts < lasts) | wraps
        scores = score(sums, np.where(is_range, costs, np.inf))
        at = scores.reshape(*scores.shape[:2], 2, -1).argmax(axis=-1) + np.array([0, len(ends)])
        found = [each[rule, axis, at] for each in np.broadcast_arrays(scores, starts, stops)]
        return found[0], found[1], found[2]

    bounds = best(np.zeros_like(lasts)[None], lasts[None])
    ranges = (each[..., ::-1] for each in best(bounds[1][..., :1], bounds[2][..., 1:]))
    scores, starts, stops = (np.concatenate(x, axis=-1) for x in zip(bounds, ranges, strict=True))

    def cells_of(rule: int, axis: int) -> int:
        at = rule, axis, scores[rule, axis].argmax()
        return axes[axis].cells_between(int(starts[at]), int(stops[at]))

    return scores.max(axis=-1), cells_of


def _best_sets(
    axes: Sequence[Axis],
    cells: Floats,
    missing: Floats,
    family: Family,
    signs: Floats,
    score: Score,
) -> tuple[Floats, Callable[[int, int], int]]:
    """The best set lists the values that add most, and a negated one those that add least."""
    present = cells.sum(axis=-1, keepdims=True)
    is_value = _stacked([np.arange(axis.missing) < axis.rest for axis in axes], False)
    # The search for plain sets and that for negated ones lie side by side on a further axis.
    is_negated = np.array([[False], [True]])
    costs = np.stack([_stacked([x.set_costs[way] for x in axes], np.inf) for way in (0, 1)], 1)
    excess = (signs * (cells[OBSERVED] - cells[EXPECTED]))[..., None, :]
    information = family.information(cells)[..., None, :]
    rule, axis, way = np.ogrid[: cells.shape[1], : len(axes), :2]

    def best(worth: Floats) -> tuple[Floats, Ints, Ints, Floats]:
        keys = np.where(is_value[:, None], np.where(is_negated, worth, -worth), np.inf).round(6)
        order = np.argsort(keys, axis=-1, kind="stable")
        listed = _running(cells[:, rule[..., None], axis[..., None], order])[..., :-1]
        sums = np.where(is_negated, present[..., None] - listed, listed)
        scores = score(sums.reshape(*sums.shape[:3], -1), costs.reshape(len(axes), -1))
        # A negation that mostly leaves out missing values would say "is present" in disguise.
        is_plain = listed[WEIGHT] >= missing[..., None] * is_negated
        scores = np.where(is_plain, scores.reshape(order.shape), -np.inf)
        count = scores.argmax(axis=-1)
        return scores.max(axis=-1), order, count, sums[:, rule, axis, way, count, None]

    *_, sums = best(excess / (information + _SHRINKAGE))
    shift = np.abs(sums[OBSERVED] - sums[EXPECTED]) / (family.information(sums) + 1e-9)
    scores, order, count, _ = best(excess - shift / 2 * information)

    def cells_of(rule: int, axis: int) -> int:
        at = rule, axis, scores[rule, axis].argmax()
        listed = cells_at(order[at][: count[at]])
        return listed ^ axes[axis].cells_between(0, axes[axis].missing) if at[2] else listed

    return scores.max(axis=-1), cells_of


def _running(cells: Floats) -> Floats:
    """The sums of the first 0, 1, 2... cells."""
    return np.concatenate([np.zeros_like(cells[..., :1]), cells.cumsum(axis=-1)], axis=-1)


def _stacked(rows: Sequence[np.ndarray], filler: float) -> np.ndarray:
    stacked = np.full((len(rows), max(map(len, rows))), filler, dtype=rows[0].dtype)
    for at, row in enumerate(rows):
        stacked[at, : len(row)] = row
    return stacked
