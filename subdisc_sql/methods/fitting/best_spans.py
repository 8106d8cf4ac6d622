"""The best further condition on each axis, for many rules at once, from their histograms."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from subdisc_sql.arrays import Flags, Floats, Ints
from subdisc_sql.counting.residuals.grid import Axis, Grid, mask_of
from subdisc_sql.inference.families import EXPECTED, OBSERVED, WEIGHT, Family
from subdisc_sql.methods.fitting import limits

# Padding so many bins costs less than a search of their own would.
_FEW_BINS = 1500

# Rates conditions, given their sums [sums, rules, axes, conditions] and their costs.
Score = Callable[[Floats, Floats], Floats]


@dataclass(frozen=True)
class Choices:
    """`scores` is [rules, axes], of the best condition on each of some `axes` for each rule.

    `mask` gives that condition's bins, from the places of the rule and of the axis.
    """

    axes: Sequence[int]
    scores: Floats
    mask: Callable[[int, int], int]


def best_spans(
    grid: Grid,
    family: Family,
    histograms: Floats,
    signs: Floats,
    score_on: Callable[[Sequence[int], Floats, Floats], Floats],
) -> Iterator[Choices]:
    """Search axes of one kind and of about one size together, padded with empty bins.

    `score_on` is a `Score` that is first told the axes.
    """
    alike = defaultdict(list)
    narrow = _FEW_BINS * 4 // (histograms.shape[1] * len(grid.axes))
    for at, axis in enumerate(grid.axes):
        if axis.bins.values:
            alike[axis.bins.is_ordered, max(axis.bins.rest, narrow).bit_length() // 2].append(at)
    firsts = grid.binning.firsts
    padded = np.pad(histograms, ((0, 0), (0, 0), (0, 1)))
    for (is_ordered, _), members in alike.items():
        axes = [grid.axes[at] for at in members]
        codes = _stacked([firsts[at] + np.arange(grid.axes[at].bins.missing) for at in members], -1)
        score = partial(score_on, members)
        if is_ordered:
            yield Choices(members, *_best_ranges(axes, padded[:, :, codes], score))
        else:
            missing = histograms[WEIGHT][:, firsts[1:][members] - 1, None]
            sets = _best_sets(axes, padded[:, :, codes], missing, family, signs, score)
            yield Choices(members, *sets)
    for at, axis in enumerate(grid.axes):
        if axis.may_have_gaps:
            by_bin = histograms[:, :, firsts[at] : firsts[at] + axis.bins.missing]
            yield Choices(
                [at], *_best_with_gaps(axis, by_bin, family, signs, partial(score_on, [at]))
            )
    if gappy := [at for at, axis in enumerate(grid.axes) if axis.sizes[axis.bins.missing]]:
        sums = histograms[:, :, firsts[1:][gappy] - 1, None]
        costs = np.array([[grid.axes[at].shape_cost] for at in gappy])
        yield Choices(
            gappy,
            score_on(gappy, sums, costs)[..., 0],
            lambda _, at: 1 << grid.axes[gappy[at]].bins.missing,
        )


def _best_ranges(
    axes: Sequence[Axis], by_bin: Floats, score: Score
) -> tuple[Floats, Callable[[int, int], int]]:
    below = _running(by_bin)
    end_costs = _stacked([axis.end_costs for axis in axes], np.inf)
    shape_costs = np.array([[axis.shape_cost] for axis in axes])
    lasts = np.array([[axis.bins.missing] for axis in axes])
    is_cyclic = np.array([[axis.bins.is_cyclic] for axis in axes])
    rule, axis = np.ogrid[: by_bin.shape[1], : len(axes), :1][:2]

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

    def best_mask(rule: int, axis: int) -> int:
        at = rule, axis, scores[rule, axis].argmax()
        return axes[axis].mask_between(int(starts[at]), int(stops[at]))

    return scores.max(axis=-1), best_mask


def _best_with_gaps(
    axis: Axis, by_bin: Floats, family: Family, signs: Floats, score: Score
) -> tuple[Floats, Callable[[int, int], int]]:
    """The set of ordered values that add most. Where they are neighbours, a range costs less."""
    excess = signs[:, 0] * (by_bin[OBSERVED] - by_bin[EXPECTED])
    worth = excess / (family.information(by_bin) + limits.VALUE_SHRINKAGE)
    order = np.argsort(-worth.round(6), axis=-1, kind="stable")
    sums = _running(np.take_along_axis(by_bin, order[None], axis=-1))
    scores = score(sums[:, :, None], axis.gap_costs[None])
    return scores.max(axis=-1), lambda rule, _: mask_of(order[rule, : scores[rule, 0].argmax()])


def _best_sets(
    axes: Sequence[Axis],
    by_bin: Floats,
    missing: Floats,
    family: Family,
    signs: Floats,
    score: Score,
) -> tuple[Floats, Callable[[int, int], int]]:
    """The best set lists the values that add most, and a negated one those that add least.

    Where that set skips a value between its own, it only steps round other rules, and would
    mislead. The values are then taken in the order of their plain means.
    """
    present = by_bin.sum(axis=-1, keepdims=True)
    is_value = _stacked([np.arange(axis.bins.missing) < axis.bins.rest for axis in axes], False)
    # The search for plain sets and that for negated ones lie side by side on a further axis.
    is_negated = np.array([[False], [True]])
    costs = np.stack([_stacked([x.set_costs[way] for x in axes], np.inf) for way in (0, 1)], 1)
    excess = (signs * (by_bin[OBSERVED] - by_bin[EXPECTED]))[..., None, :]
    information = family.information(by_bin)[..., None, :]
    rule, axis, way = np.ogrid[: by_bin.shape[1], : len(axes), :2]

    def best(worth: Floats) -> tuple[Floats, Ints, Ints, Floats]:
        keys = np.where(is_value[:, None], np.where(is_negated, worth, -worth), np.inf).round(6)
        order = np.argsort(keys, axis=-1, kind="stable")
        listed = _running(by_bin[:, rule[..., None], axis[..., None], order])[..., :-1]
        sums = np.where(is_negated, present[..., None] - listed, listed)
        scores = score(sums.reshape(*sums.shape[:3], -1), costs.reshape(len(axes), -1))
        # A negation that mostly leaves out missing values would say "is present" in disguise.
        is_plain = (
            listed[WEIGHT] >= missing[..., None] * is_negated * limits.LISTED_ROWS_PER_MISSING
        )
        scores = np.where(is_plain, scores.reshape(order.shape), -np.inf)
        count = scores.argmax(axis=-1)
        return scores.max(axis=-1), order, count, sums[:, rule, axis, way, count, None]

    *_, sums = best(excess / (information + limits.VALUE_SHRINKAGE))
    shift = np.abs(sums[OBSERVED] - sums[EXPECTED]) / (family.information(sums) + 1e-9)
    scores, order, count, _ = best(excess - shift / 2 * information)
    is_inside = (order.argsort(axis=-1) < count[..., None]) != is_negated
    overall = present[OBSERVED] / (present[WEIGHT] + 1e-9)
    weights = (by_bin[WEIGHT] * family.variance(overall))[..., None, :]
    excesses = (signs * (by_bin[OBSERVED] - by_bin[WEIGHT] * overall))[..., None, :]
    if (skips := _skips_a_value(excesses, weights, is_inside)).any():
        plain = best(excesses / (weights + limits.VALUE_SHRINKAGE))
        scores[skips], order[skips], count[skips] = (each[skips] for each in plain[:3])

    def best_mask(rule: int, axis: int) -> int:
        at = rule, axis, scores[rule, axis].argmax()
        listed = mask_of(order[at][: count[at]])
        return listed ^ axes[axis].mask_between(0, axes[axis].bins.missing) if at[2] else listed

    return scores.max(axis=-1), best_mask


def _skips_a_value(excesses: Floats, information: Floats, is_inside: Flags) -> Flags:
    """Whether a value outside a set is clearly above one inside it, and below another."""
    information = information + 1e-9
    means, margins = excesses / information, limits.CLEAR_STANDARD_ERRORS / np.sqrt(information)
    lowest = np.where(is_inside, means + margins, np.inf).min(axis=-1, keepdims=True)
    highest = np.where(is_inside, means - margins, -np.inf).max(axis=-1, keepdims=True)
    is_between = ((means - margins - lowest).round(6) > 0) & ((highest - means).round(6) > 0)
    return np.asarray((is_between & ~is_inside).any(axis=-1))


def _running(by_bin: Floats) -> Floats:
    """The sums of the first 0, 1, 2... bins."""
    return np.concatenate([np.zeros_like(by_bin[..., :1]), by_bin.cumsum(axis=-1)], axis=-1)


def _stacked(rows: Sequence[np.ndarray], filler: float) -> np.ndarray:
    stacked = np.full((len(rows), max(map(len, rows))), filler, dtype=rows[0].dtype)
    for at, row in enumerate(rows):
        stacked[at, : len(row)] = row
    return stacked
