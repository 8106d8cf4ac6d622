"""Finding rows that are alike because they are close in time, and blocks that are nearly not.

A weekday, an hour, a month, a trend, or a step or two in the outcome are what rules on a date are
for. Only what they leave unexplained counts as alikeness.
"""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from subdisc_sql.arrays import Floats, Ints
from subdisc_sql.columns import Column, Kind
from subdisc_sql.counting.features.profile_sql import as_number
from subdisc_sql.inference.regression import LeastSquares
from subdisc_sql.inference.unit_census import LEAST_DESIGN_EFFECT, Census
from subdisc_sql.model.units import Unit
from subdisc_sql.queries.build import Sql, column, sql

_SECONDS = {"day": 86_400, "hour": 3600, "minute": 60, "second": 1}
_NOUN = re.compile(rf"([1-9]\d{{0,8}})-({'|'.join(_SECONDS)}) blocks of (.+)", re.DOTALL)
# Time is read in the longest of those ticks that gives so many with rows.
_ENOUGH_TICKS = 256
_FEWEST_TICKS, _MOST_TICKS = 20, 200_000
# A random walk never forgets, so its blocks are as long as they can be. These are the fewest
# that leave a test some power.
_FEWEST_BLOCKS = 8
# Blocks are so many times as long as the longest that follow their neighbours.
_MARGIN = 4
# Steps that were fitted to a series hide its slowest swings, down to about this part of it.
_SLOW = 1 / 80
# Standard errors: of alikeness within blocks, of its breadth, and of neighbours' correlation.
_ALIKE_Z, _BREADTH_Z, _NEIGHBOUR_Z = 3.0, 2.0, 2.33
# Steps take up most of a short series' drift, so where a series clearly moves, this share of the
# usual evidence shows that they were not all of it.
_STRICTNESS_AFTER_STEPS = 0.6
# With fewer blocks a test has little power, so this many shorter ones are tried, if each
# still has so many rows.
_AMPLE_BLOCKS, _SHORT_BLOCKS, _SHORT_BLOCK_ROWS = 32, 64, 3
OUTCOME_CLIP = 3.0


class Blocks(NamedTuple):
    """Blocks that are nearly independent and, if those are few, `shorter` ones."""

    unit: Unit
    design_effect: float
    shorter: Unit | None


def blocks_named(noun: str) -> tuple[str, int, str] | None:
    """The column, length and tick of a noun such as "14-day blocks of sold_at"."""
    found = _NOUN.fullmatch(noun)
    return (found[3], int(found[1]), found[2]) if found else None


def blocks_of(held: Column, length: int, tick: str) -> Unit:
    key = _ticks(held, length * _SECONDS[tick])
    return Unit(key, f"{length}-{tick} blocks of {held.name}", held.name)


def _ticks(held: Column, seconds: int) -> Sql:
    """How many whole spans of so many seconds lie between 1970 and a moment, if it is finite."""
    return sql(
        "CASE WHEN abs(:x) < 1e15 THEN CAST(floor(:x / :seconds) AS BIGINT) END",
        x=as_number(column(held.name), held.kind),
        seconds=float(seconds),
    )


@dataclass(frozen=True)
class _Series:
    """For each of the `ticks` in order: its rows, and the sums of an outcome and of its square."""

    ticks: Ints
    rows: Floats
    totals: Floats
    squares: Floats

    def less(self, fitted: Floats) -> Self:
        squares = self.squares - fitted * (2 * self.totals - self.rows * fitted)
        return replace(self, totals=self.totals - self.rows * fitted, squares=squares)

    def means_by(self, groups: Ints) -> Floats:
        """For each tick, the mean of its group."""
        _, places = np.unique(groups, return_inverse=True)
        return (np.bincount(places, self.totals) / np.bincount(places, self.rows))[places]

    def in_blocks(self, length: int) -> "_Series":
        ticks, places = np.unique(self.ticks // length, return_inverse=True)
        sums = [np.bincount(places, each) for each in (self.rows, self.totals, self.squares)]
        return _Series(ticks, *np.array(sums, dtype=np.float64))

    def scales(self) -> Iterator[tuple[int, "_Series"]]:
        """In blocks of 1, 2, 4... ticks, for as long as there are enough."""
        length = 1
        while (blocks := self.in_blocks(length)).count >= _FEWEST_BLOCKS:
            yield length, blocks
            length *= 2

    @property
    def count(self) -> float:
        """Kish's number of ticks."""
        return float(self.rows.sum() ** 2 / (self.rows**2).sum())

    @property
    def design_effect(self) -> float:
        return float((self.totals**2).sum() / self.squares.sum())

    def is_alike(self, strictness: float = 1.0) -> bool:
        """Whether the rows of one tick are alike, and not just those of a few ticks."""
        several = self.rows > 1.5
        if not several.any() or self.design_effect < LEAST_DESIGN_EFFECT:
            return False
        pairs = (self.totals**2 - self.squares)[several] / np.sqrt(
            (self.rows * (self.rows - 1))[several]
        )
        error = self.squares.sum() / self.rows.sum() * math.sqrt(2 * len(pairs))
        needed = max(_ALIKE_Z * error, _BREADTH_Z * np.sqrt((pairs**2).sum()))
        return bool(pairs.sum() >= strictness * needed)

    @property
    def memory(self) -> tuple[int, float]:
        """The length and number of the longest blocks that follow their neighbours, if any do."""
        found = [
            (length, each.count)
            for length, each in self.scales()
            if follows_neighbours(each.totals / np.sqrt(each.rows))
        ]
        return found[-1] if found else (0, math.inf)


def follows_neighbours(deviations: Floats) -> bool:
    """Whether the blocks along the first axis clearly lean the way that the one before does."""
    products, count = (deviations[1:] * deviations[:-1]).sum(), len(deviations)
    correlation = products / max((deviations**2).sum(), 1e-300)
    return bool(correlation + 1 / count > _NEIGHBOUR_Z / math.sqrt(count))


def find_blocks(census: Census, held: Column) -> Blocks | None:
    """Blocks of a date or timestamp column, if its neighbouring rows are alike."""
    if not census.outcomes:
        return None
    tick, found = _tick_sums(census, held)
    if not _FEWEST_TICKS <= len(found) < _MOST_TICKS:
        return None
    ticks, rows, *sums = found[np.argsort(found[:, 0])].T
    outcomes = [
        _Series(ticks.astype(np.int64), rows, totals, squares)
        for totals, squares in zip(sums[::2], sums[1::2], strict=True)
    ]
    needed = [each for x in outcomes if (each := _blocks_needed(x, _SECONDS[tick]))]
    if not needed:
        return None
    lengths, design_effects = zip(*needed, strict=True)
    length, shorter = max(lengths), None
    if (count := outcomes[0].in_blocks(length).count) < _AMPLE_BLOCKS:
        wanted = min(_SHORT_BLOCKS, rows.sum() / _SHORT_BLOCK_ROWS)
        if (short := math.ceil(length * count / wanted)) < length:
            shorter = blocks_of(held, short, tick)
    return Blocks(blocks_of(held, length, tick), round(max(design_effects), 6), shorter)


def _tick_sums(census: Census, held: Column) -> tuple[str, Floats]:
    """A tick, and for each that has rows: its number, its rows, and each outcome's two sums."""
    outcomes = [column(f"y{at}") for at in range(len(census.outcomes))]
    best = ("day", np.zeros((0, 0)))
    for tick, seconds in _SECONDS.items():
        query = sql(
            "SELECT tick, count(*), :sums FROM :rows WHERE tick IS NOT NULL GROUP BY tick"
            " LIMIT :most",
            sums=[sql(each, y=y) for y in outcomes for each in ("sum(:y)", "sum(:y * :y)")],
            rows=census.rows({"tick": _ticks(held, seconds)}, OUTCOME_CLIP),
            most=_MOST_TICKS,
        )
        found = census.population.engine.matrix(query)
        if len(found) > len(best[1]):
            best = tick, found
        elif len(found) >= _FEWEST_TICKS:
            break
        if len(found) >= _ENOUGH_TICKS or held.kind is Kind.DATE:
            break
    return best


def _blocks_needed(series: _Series, seconds: int) -> tuple[int, float] | None:
    """The length in ticks of nearly independent blocks, and their design effect, if needed."""
    whole = series.squares.sum()
    series = series.less(series.means_by(0 * series.ticks))
    cycles = _cycles(series.ticks * seconds, seconds)
    # Steps and cycles are fitted in turn, as each would otherwise take a part of the other.
    rest, drift = series, np.zeros(len(series.ticks))
    for _ in range(3):
        for cycle in cycles:
            rest = rest.less(rest.means_by(cycle))
        series = rest.less(-drift)
        drift = min(_steps(series), _trend(series), key=lambda x: series.less(x).squares.sum())
        rest = series.less(drift)
    if rest.squares.sum() <= 1e-9 * whole:
        return None
    moves = any(blocks.is_alike() for _, blocks in series.scales())
    strictness = _STRICTNESS_AFTER_STEPS if moves else 1
    alike = [length for length, blocks in rest.scales() if blocks.is_alike(strictness)]
    if not alike:
        return None
    memory, count = rest.memory
    if count < 1 / _SLOW:
        memory = max(memory, series.memory[0])
    length = max(alike[0], _MARGIN * memory)
    while series.in_blocks(length).count < _FEWEST_BLOCKS:
        length = min(length - 1, round(0.95 * length))
    return length, max(rest.in_blocks(each).design_effect for each in alike)


def _cycles(moments: Ints, tick: int) -> list[Ints]:
    """Each moment's hour, weekday and month, of those that come round about twice or more."""
    hours, days = moments // 3600, moments // 86_400
    months = days.astype("datetime64[D]").astype("datetime64[M]").astype(np.int64)
    span = np.ptp(days) + 1
    # An hour may matter on some days of the week alone.
    hour = hours % (7 * 24) if span >= 14 else hours % 24
    cycles = [(hour, 2 if tick < 86_400 else math.inf), (days % 7, 14), (months % 12, 700)]
    # A cycle with about as many places as there are moments would explain anything.
    return [x for x, least in cycles if span >= least and 2 * len(np.unique(x)) <= len(moments)]


def _trend(series: _Series) -> Floats:
    """The parabola that fits best."""
    times = (series.ticks - series.ticks[0]) / np.ptp(series.ticks)
    design = np.vander(times, 3)
    return np.asarray(design @ LeastSquares.of(design, series.rows, series.totals).coefficients)


def _steps(series: _Series) -> Floats:
    """Three levels that fit well. Each of the two cuts moves in turn to its best place."""
    rows, totals = (np.append(0, each.cumsum()) for each in (series.rows, series.totals))
    end = len(series.rows)

    def best_beside(other: int) -> int:
        places = np.arange(1, end)
        edges = [0 * places, np.minimum(places, other), np.maximum(places, other), 0 * places + end]
        sizes, sums = np.diff(rows[edges], axis=0), np.diff(totals[edges], axis=0)
        return 1 + int(np.argmax((sums**2 / np.maximum(sizes, 1)).sum(axis=0).round(9)))

    cuts = [0, 0]
    for at in (0, 1, 0, 1):
        cuts[at] = best_beside(cuts[1 - at])
    return series.means_by(np.searchsorted(sorted(cuts), np.arange(end), side="right"))
