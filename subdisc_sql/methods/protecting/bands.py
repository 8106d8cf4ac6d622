"""Round bands for a number, with bottom and top codes, and periods for a date."""

import math
from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import pairwise, product

import numpy as np

from subdisc_sql.arrays import Floats
from subdisc_sql.columns import Column, Kind
from subdisc_sql.counting.features.profile import histograms
from subdisc_sql.methods.auditing.contingency import DAY
from subdisc_sql.methods.protecting import limits
from subdisc_sql.methods.protecting.cells import Candidate, Cells
from subdisc_sql.methods.protecting.recoding import PERIODS, Form, Recoding, banded
from subdisc_sql.queries.build import literal
from subdisc_sql.sources.population import Population

_YEAR = 365.2425 * DAY
_DAYS_IN = {Form.DAY: 1, Form.MONTH: 30, Form.QUARTER: 91, Form.YEAR: 365}
_ROUND = (1, 2, 5)

_Cuts = tuple[float, ...]


def in_bands(
    source: Column, populations: Sequence[Population], finest: Form = Form.DAY
) -> Iterator[Candidate]:
    """Every sensible way to band a column. A date also goes by periods, from the `finest` on."""
    [histogram] = histograms(populations[0], [source])
    values, sizes = np.array(histogram.lows, dtype=float), histogram.sizes
    is_finite = np.abs(values) < 1e100
    values, sizes = values[is_finite], sizes[is_finite]
    if not len(values):
        return
    if source.kind.is_temporal:
        days = (values[-1] - values[0]) / DAY
        for form in PERIODS[PERIODS.index(finest) :]:
            if days / _DAYS_IN[form] <= limits.MOST_PERIODS or form is Form.YEAR:
                recoding = Recoding(source.name, form)
                yield Candidate(recoding, Cells.of(recoding.value(source), populations))
        values = np.floor(1970 + values / _YEAR)
    is_whole = source.kind is Kind.INTEGER or source.kind.is_temporal
    choices = sorted({*_choices(values, sizes, is_whole)})
    every = sorted({cut for cuts in choices for cut in cuts})
    if not every:
        return
    cells = Cells.of(banded(source, every, list(map(literal, range(len(every) + 1)))), populations)
    starts = [[-math.inf, *every][code] for code in cells.codes[1:]]
    for cuts in choices:
        edges = pairwise((-math.inf, *cuts, math.inf))
        labels = tuple(band_label(*each, is_whole, source.kind.is_temporal) for each in edges)
        recoding = Recoding(source.name, Form.BANDS, cuts, labels=labels)
        yield Candidate(recoding, cells.merged(np.searchsorted(cuts, starts, "right").tolist()))


def _choices(values: Floats, sizes: Floats, is_whole: bool) -> Iterator[_Cuts]:
    """Each grid with ever more of its ends in the bottom and top codes, and its cuts alone."""
    below = np.concatenate([[0], np.cumsum(sizes)]) / sizes.sum()
    for grid in _grids(values, below[1:], sizes.sum(), is_whole):
        shares = below[np.searchsorted(values, grid)]
        for bottom, top in product(limits.END_SHARES, repeat=2):
            is_kept = (shares >= bottom) & (shares <= 1 - top)
            if (count := int(is_kept.sum())) < 2:
                continue
            # Fine bands between two huge ones, such as `under 30`, `30`, `31`, serve nobody.
            if max(bottom, top) <= limits.WIDEST_END * np.ptp(shares[is_kept]) / (count - 1):
                yield tuple(grid[is_kept].tolist())
        if len(grid) <= limits.FEW_BANDS:
            is_inside = np.minimum(shares, 1 - shares) >= limits.END_SHARES[0]
            yield from ((cut,) for cut in grid[is_inside].tolist())


def _grids(values: Floats, shares: Floats, rows: float, is_whole: bool) -> Iterator[Floats]:
    """Cuts at the multiples of a round width, and for skewed amounts at 1, 2, 5, 10, 20..."""
    end = limits.END_SHARES[0]
    low, high = values[np.searchsorted(shares, [end, 1 - end])]
    most = min(max(rows / limits.ROWS_PER_FINEST_BAND, limits.FEW_BANDS), limits.MOST_BANDS)
    if high - low <= 1e-9 * abs(high) or high - low < 1e-100:
        return
    for width in _round_numbers((high - low) / most, high - low, _ROUND):
        is_fine = width < 5 and (high - low) / width > limits.FEW_BANDS
        if not (is_whole and (width < 1 or is_fine)):
            steps = range(math.floor(low / width) + 1, math.floor(high / width) + 1)
            yield np.array([float(f"{step * width:.12g}") for step in steps])
    least = max(values[values > 0].min(initial=math.inf), low, high / 1e4)
    if low >= 0 and high > 10 * least:
        for digits in (_ROUND, (1,)):
            yield np.array(_round_numbers(least / 2 if not low else least, high, digits, is_whole))


def _round_numbers(
    low: float, high: float, digits: Sequence[int], only_whole: bool = False
) -> list[float]:
    powers = range(math.floor(math.log10(low)), math.floor(math.log10(high)) + 1)
    found = (float(f"{digit}e{power}") for power in powers for digit in digits)
    return [each for each in found if low <= each <= high and (each >= 1 or not only_whole)]


def band_label(low: float, high: float, is_whole: bool, of_years: bool = False) -> str:
    """Name the values from `low` to below `high`. A spreadsheet would run a leading minus sign."""
    if math.isinf(low):
        return f"{'before' if of_years else 'under'} {number_text(high)}"
    start = number_text(low)
    if math.isinf(high):
        return f"at least {start}" if low < 0 else f"{start} and {'later' if of_years else 'over'}"
    if is_whole and high == low + 1:
        return start
    end = number_text(high - 1) if is_whole else f"under {number_text(high)}"
    return f"{'from ' * (low < 0)}{start} to {end}"


def number_text(value: float) -> str:
    return f"{Decimal(repr(value + 0.0)).normalize():f}"
