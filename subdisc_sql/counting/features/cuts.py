"""Cut points for an ordered column, each the shortest number that splits the rows there."""

import heapq
import math
import sys
from bisect import bisect_right
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from decimal import ROUND_CEILING, Context, Decimal
from fractions import Fraction
from itertools import pairwise

import numpy as np

from subdisc_sql.arrays import Floats
from subdisc_sql.columns import CYCLE_SECONDS, Kind, Value, moment_at
from subdisc_sql.counting.features.profile import Histogram

_EPOCH = datetime(1970, 1, 1)
_DAY = 86_400
_SPANS = (100 * _DAY, 10 * _DAY, _DAY, 6 * 3600, 3600, 1800, 900, 300, 60, 10, 1)
_LAST_SECOND = 253_402_214_400
_FIRST_SECOND = -62_135_510_400
_WIDE = Context(prec=60)
# A 32-bit 0.2 is a little above 0.2, so a cut must keep this far below the upper value.
_SINGLE_PRECISION = 2e-7


def cut_between(low: float, high: float, kind: Kind) -> Value:
    """Find the roundest c with low <= c < high; of several, the nearest to the middle.

    Dates and timestamps go in as seconds since 1970.
    """
    return typed_value(roundest(low, high, kind)[0], kind)


def roundest(low: float, high: float, kind: Kind) -> tuple[float, float]:
    """Find `cut_between` as a plain number, and the log10 of the unit that it is a multiple of."""
    if isinstance(low, Fraction) and isinstance(high, Fraction):
        found, power = _roundest_decimal(_as_decimal(low), _as_decimal(high))
        return Fraction(found), power
    if kind.is_temporal:
        return _roundest_moment(low, high, kind)
    if math.isinf(low) or math.isinf(high):
        if math.isinf(low):
            low = 0.0 if math.isinf(high) else max(high - max(abs(high), 1), -sys.float_info.max)
        if math.isinf(high):
            high = min(low + max(abs(low), 1), sys.float_info.max)
    if kind in (Kind.TIME, Kind.DURATION) and (found_span := _roundest_span(low, high, kind)):
        return found_span
    if not kind.is_whole:
        high = max(
            high - abs(high) * _SINGLE_PRECISION, low / 2 + high / 2, math.nextafter(low, high)
        )
    found, power = _roundest_decimal(_as_decimal(low), _as_decimal(high))
    return (int(found) if kind.is_whole else float(found) + 0.0), power


def typed_value(number: float, kind: Kind) -> Value:
    """Turn a histogram's number into a value of the column's kind."""
    if kind.is_temporal:
        return moment_at(number, kind)
    if kind is Kind.DECIMAL:
        return _as_decimal(number).normalize(_WIDE)
    return int(number) if kind.is_whole else float(number)


def _as_decimal(number: float | Fraction) -> Decimal:
    if isinstance(number, Fraction):
        return _WIDE.divide(number.numerator, number.denominator)
    return Decimal(str(number))


def _roundest_decimal(start: Decimal, end: Decimal) -> tuple[Decimal, int]:
    largest = max(start.adjusted() if start else -400, end.adjusted() if end else -400) + 1
    for power in range(largest, largest - 45, -1):
        if (found := _multiple_between(start, end, Decimal(1).scaleb(power))) is not None:
            return found, power
    return start, largest - 45


def _multiple_between(start: Decimal, end: Decimal, unit: Decimal) -> Decimal | None:
    first = _WIDE.divide(start, unit).to_integral_value(ROUND_CEILING)
    beyond = _WIDE.divide(end, unit).to_integral_value(ROUND_CEILING)
    if first >= beyond:
        return None
    middle = _WIDE.divide(_WIDE.add(start, end), _WIDE.multiply(2, unit)).to_integral_value()
    return _WIDE.multiply(min(max(middle, first), _WIDE.subtract(beyond, 1)), unit)


def _roundest_span(low: float, high: float, kind: Kind) -> tuple[float, float] | None:
    """A round number of days, hours, minutes or seconds, if one lies between the two."""
    # A time of day is cut just before the round one, which then reads `start >= 18:00`.
    shift = int(kind is Kind.TIME)
    start, end = Decimal(str(low + shift)), Decimal(str(high + shift))
    for unit in _SPANS:
        if (found := _multiple_between(start, end, Decimal(unit))) is not None:
            return (int(found) - 1 if shift else float(found) + 0.0), math.log10(unit)
    return None


def _roundest_moment(low: float, high: float, kind: Kind) -> tuple[float, float]:
    """A cut in the years 1 to 9999, if there is one. Python's calendar has no others."""
    if max(low, _FIRST_SECOND) < min(high, _LAST_SECOND):
        return _roundest_time(max(low, _FIRST_SECOND), min(high, _LAST_SECOND), kind)
    if low > 0:
        high = min(high, low + CYCLE_SECONDS)
    else:
        low = max(low, high - CYCLE_SECONDS)
    shift = low // CYCLE_SECONDS * CYCLE_SECONDS
    seconds, unit = _roundest_time(low - shift, high - shift, kind)
    return seconds + shift, unit


def _roundest_time(low: float, high: float, kind: Kind) -> tuple[float, float]:
    # `day <= 2024-03-31` is the round way to say "before April".
    shift = _DAY if kind is Kind.DATE else 0
    for seconds, unit in _round_times(low / 2 + high / 2 + shift):
        if low <= seconds - shift < high:
            return seconds - shift, math.log10(unit)
    return low, -6


def _round_times(near: float) -> Iterator[tuple[float, float]]:
    """The starts of the years, months, days and so on that lie on either side of a time."""
    moment = _EPOCH + timedelta(seconds=min(near, _LAST_SECOND))
    this_month = moment.year * 12 + moment.month - 1
    for months in (12, 1):
        before = this_month // months * months
        starts = [
            (datetime(month // 12, month % 12 + 1, 1) - _EPOCH).total_seconds()
            for month in (before, before + months)
            if datetime.min.year <= month // 12 <= datetime.max.year
        ]
        for start in sorted(starts, key=lambda start: abs(start - near)):
            yield start, months * 30 * _DAY
    for unit in (_DAY, 3600, 60, 1, 0.001):
        yield round(near / unit) * unit, unit
        yield math.floor(near / unit) * unit, unit


MOST_MDL_CUTS = 63
# `auto` gives up this many bits of fit for a cut point that is one digit shorter.
_BITS_PER_DIGIT = 1.5
_SHORTER_CUTS_TRIED = 40
_QUANTILE_SLACK = 0.1
_WIDTH_SLACK = 0.02

Cuts = dict[int, float]
_Test = Callable[[Floats, Floats], bool]


def find_cuts(histogram: Histogram, method: str, bins: int, widest_share: float = 1) -> Cuts:
    """Choose boundaries between buckets by a `method`, and a cut point at each, ascending.

    `auto` halves any interval that holds more than `widest_share` of the rows.
    """
    if len(histogram.lows) < 2:
        return {}
    if method == "width":
        return _equal_width(histogram, bins)
    if method == "quantile":
        boundaries = {_near_share(histogram, part / bins, 1 / bins) for part in range(1, bins)}
    elif method == "auto":
        boundaries = _auto(histogram, bins, widest_share)
    else:
        accepts = kononenko_accepts if method == "mdl" else fayyad_accepts
        boundaries = _split(histogram, accepts, MOST_MDL_CUTS, prefer_short=False)
    return {boundary: _cut_at(histogram, boundary)[0] for boundary in sorted(boundaries)}


def short_mdl_cuts(histogram: Histogram, most: int) -> list[float]:
    """Find the most informative cuts that MDL accepts, and move each to a short number nearby."""
    boundaries = _split(histogram, kononenko_accepts, most, prefer_short=True)
    return [_cut_at(histogram, boundary)[0] for boundary in boundaries]


def kononenko_costs(left: Floats, right: Floats) -> tuple[float, float]:
    """Count the bits that encode the classes without the cut, and with it."""
    whole = left + right
    classes = np.count_nonzero(whole)

    def cost(counts: Floats) -> float:
        arrangements = math.lgamma(counts.sum() + classes) - math.lgamma(classes)
        return (arrangements - sum(math.lgamma(count + 1) for count in counts)) / math.log(2)

    return cost(whole), _cut_cost(whole) + cost(left) + cost(right)


def kononenko_accepts(left: Floats, right: Floats) -> bool:
    """Tell whether a cut between these class counts passes Kononenko's MDL criterion."""
    before, after = kononenko_costs(left, right)
    return before > after


def fayyad_accepts(left: Floats, right: Floats) -> bool:
    """Tell whether a cut between these class counts passes Fayyad and Irani's criterion."""
    whole = left + right
    bits, left_bits, right_bits = (float(_bits(counts)) for counts in (whole, left, right))
    delta = math.log2(3 ** int(np.count_nonzero(whole)) - 2)
    for counts, sign, total in ((whole, -1, bits), (left, 1, left_bits), (right, 1, right_bits)):
        delta += sign * np.count_nonzero(counts) * total / counts.sum()
    return bits - left_bits - right_bits > _cut_cost(whole) + delta


def _cut_cost(counts: Floats) -> float:
    return math.log2(max(counts.sum() - 1, 1))


def _bits(counts: Floats) -> Floats:
    """Rows times class entropy, over the last axis."""
    shares = counts / np.maximum(counts.sum(axis=-1, keepdims=True), 1e-300)
    return np.asarray(-(counts * np.log2(np.maximum(shares, 1e-300))).sum(axis=-1))


def _split(histogram: Histogram, accepts: _Test, most: int, *, prefer_short: bool) -> set[int]:
    """Split by entropy again and again, the most informative split first."""
    waiting: list[tuple[float, int, int, int]] = []

    def consider(start: int, end: int) -> None:
        if end - start < 2:
            return
        counts = histogram.counts[start:end]
        left, right = counts.cumsum(axis=0)[:-1], counts[::-1].cumsum(axis=0)[-2::-1]
        gains = np.round(_bits(counts.sum(axis=0)) - _bits(left) - _bits(right), 7)
        at = int(gains.argmax())
        if gains[at] > 0 and accepts(left[at], right[at]):
            if prefer_short:
                at = _short_and_good(histogram, start, gains)
            heapq.heappush(waiting, (-gains[at], start + at + 1, start, end))

    boundaries: set[int] = set()
    consider(0, len(histogram.lows))
    while waiting and len(boundaries) < most:
        _, boundary, start, end = heapq.heappop(waiting)
        boundaries.add(boundary)
        consider(start, boundary)
        consider(boundary, end)
    return boundaries


def _short_and_good(histogram: Histogram, start: int, gains: Floats) -> int:
    best = np.argsort(-gains, kind="stable")[:_SHORTER_CUTS_TRIED]
    near = best[gains[best] >= gains[best[0]] - 2 * _BITS_PER_DIGIT].tolist()
    return int(
        max(
            near, key=lambda at: gains[at] + _BITS_PER_DIGIT * _cut_at(histogram, start + at + 1)[1]
        )
    )


def _auto(histogram: Histogram, bins: int, widest_share: float) -> set[int]:
    """Take MDL's cuts, and then medians, as a column may matter only together with another."""
    boundaries = _split(histogram, kononenko_accepts, bins - 1, prefer_short=True)
    shares = np.concatenate([[0], histogram.sizes.cumsum()]) / histogram.sizes.sum()
    while len(boundaries) < bins - 1:
        edges = sorted({0, *boundaries, len(histogram.lows)})
        spans = [(start, end) for start, end in pairwise(edges) if end - start > 1]
        if not spans:
            break
        start, end = max(spans, key=lambda span: round(shares[span[1]] - shares[span[0]], 9))
        share = shares[end] - shares[start]
        if share <= widest_share:
            break
        middle = _near_share(histogram, shares[start] + share / 2, share / 2)
        boundaries.add(min(max(middle, start + 1), end - 1))
    return boundaries


def _near_share(histogram: Histogram, share: float, bin_share: float) -> int:
    """The boundary with the roundest cut among those that leave about this share below."""
    below = histogram.sizes.cumsum()[:-1] / histogram.sizes.sum()
    misses = np.round(np.abs(below - share), 9)
    near = np.flatnonzero(misses <= max(misses.min(), _QUANTILE_SLACK * bin_share))
    cut, _ = roundest(histogram.highs[near[0]], histogram.lows[near[-1] + 1], histogram.column.kind)
    return int(min(max(bisect_right(histogram.highs, cut), near[0] + 1), near[-1] + 1))


def _equal_width(histogram: Histogram, bins: int) -> Cuts:
    finite = [value for value in (*histogram.lows, *histogram.highs) if math.isfinite(value)]
    low, high = min(finite, default=0), max(finite, default=0)
    width = high / bins - low / bins
    cuts: Cuts = {}
    for part in range(1, bins):
        ideal, slack = low + part * width, _WIDTH_SLACK * width
        cut = _round_cut(histogram, ideal - slack, ideal + slack) if slack else ideal
        boundary = min(max(bisect_right(histogram.highs, cut), 1), len(histogram.lows) - 1)
        is_in_gap = histogram.highs[boundary - 1] <= cut < histogram.lows[boundary]
        cuts.setdefault(boundary, cut if is_in_gap else _cut_at(histogram, boundary)[0])
    return cuts


def _round_cut(histogram: Histogram, low: float, high: float) -> float:
    if histogram.column.kind.is_whole:
        low, high = math.floor(low), math.floor(high) + 1
    return roundest(low, high, histogram.column.kind)[0]


def _cut_at(histogram: Histogram, boundary: int) -> tuple[float, float]:
    return roundest(histogram.highs[boundary - 1], histogram.lows[boundary], histogram.column.kind)


# A bucket that would fill this many ranges, such as the zeros of an amount, keeps its own edges.
_SPIKE = 3


def thresholds(histogram: Histogram, ranges: int) -> list[Value]:
    """Choose ascending short cut points: one in every gap, or enough for this many ranges."""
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
