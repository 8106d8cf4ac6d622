"""Each column as the sets that a fuzzy learner chooses from: fuzzy terms, or else crisp bins."""

import json
import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from enum import Enum, auto
from fractions import Fraction
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from subdisc_sql.columns import Column, Kind, Value
from subdisc_sql.counting.bins import Bins, RangeBins, ValueBins
from subdisc_sql.counting.features.cuts import cut_between
from subdisc_sql.counting.features.profile import Categories, Histogram, Profile
from subdisc_sql.errors import InputError
from subdisc_sql.model.conditions import (
    Conjunction,
    FuzzyTerm,
    IsMissing,
    Term,
)
from subdisc_sql.model.messages import Message
from subdisc_sql.model.options import MOST_TERMS, Options
from subdisc_sql.sources.population import Population
from subdisc_sql.sources.relation import Relation
from subdisc_sql.sources.targets import membership_terms

# An extreme value that this many rows share, such as 0, tells nothing about any one of them.
_CROWD = 10
_LABELS = {
    2: ("low", "high"),
    3: ("low", "medium", "high"),
    4: ("very low", "low", "high", "very high"),
    5: ("very low", "low", "medium", "high", "very high"),
    6: ("very low", "low", "fairly low", "fairly high", "high", "very high"),
    7: ("very low", "low", "fairly low", "medium", "fairly high", "high", "very high"),
}


def term_labels(count: int) -> tuple[str, ...]:
    """Name so many terms, from the lowest to the highest."""
    return _LABELS.get(count) or tuple(f"level {at + 1} of {count}" for at in range(count))


def triangles(labels: tuple[str, ...], peaks: list[float]) -> list[Term]:
    """Make a strong partition, in which each term falls to 0 at its neighbours' peaks."""
    corners = [None, *peaks, None]
    return [Term(label, corners[at], peaks[at], corners[at + 2]) for at, label in enumerate(labels)]


def private_extremes(histogram: Histogram, *, weighted: bool) -> set[float]:
    """Find the lowest and highest value, unless a crowd is known to share them."""
    lows, highs, sizes = histogram.lows, histogram.highs, histogram.sizes
    return {
        value
        for end, value in ((0, lows[0]), (-1, highs[-1]))
        if weighted or lows[end] != highs[end] or sizes[end] < _CROWD
    }


def uniform_peaks(histogram: Histogram, count: int, avoid: set[float]) -> list[float]:
    """Choose evenly spaced short numbers that span the column's range, rounded outward."""
    low, high = Decimal(str(histogram.lows[0])), Decimal(str(histogram.highs[-1]))
    unit = _second_digit((high - low) / (count - 1))
    start = _floor(low, unit)
    if float(start) in avoid:
        start -= unit
    step = -_floor((start - high) / (count - 1), unit)
    if float(start + step * (count - 1)) in avoid:
        step += unit
    return sorted({float(start + step * at) for at in range(count)})


def quantile_peaks(histogram: Histogram, count: int, avoid: set[float]) -> list[float]:
    """Choose short numbers near the middle of each of `count` equal shares of the rows."""
    sizes = histogram.sizes
    # A very common value gets one term, and leaves the others to the rest of the column.
    for _ in range(4 * count):
        sizes = np.minimum(sizes, sizes.sum() / count)
    middles = (np.arange(count) + 0.5) / count * sizes.sum()
    buckets = np.unique(np.searchsorted(np.cumsum(sizes), middles * (1 - 1e-9)))
    values = [Decimal(str(histogram.lows[bucket])) for bucket in buckets]
    if len(values) < 2:
        return uniform_peaks(histogram, count, avoid)
    gaps = [above - below for below, above in pairwise(values)]
    peaks = set()
    for at, value in enumerate(values):
        unit = _second_digit(min(gaps[max(at - 1, 0) : at + 1]))
        peak = _floor(value + unit / 2, unit)
        peaks.add(float(peak - unit if float(peak) in avoid else peak))
    return sorted(peaks)


def _second_digit(number: Decimal) -> Decimal:
    """The power of ten that a number's second significant digit counts."""
    return Decimal(1).scaleb(number.adjusted() - 1)


def _floor(number: Decimal, unit: Decimal) -> Decimal:
    return (number / unit).to_integral_value("ROUND_FLOOR") * unit + 0


_EXAMPLE = '{"age": {"young": 20, "middle-aged": 45, "old": 70}}'


def read_terms(path: str, relation: Relation) -> dict[str, list[Term]]:
    """Read the terms of each column that the file names."""
    try:
        given = json.loads(Path(path).read_bytes(), object_pairs_hook=_without_repeats)
    except OSError as error:
        raise InputError(f"Cannot read --terms-file {path}: {error.strerror}.") from error
    except ValueError as error:
        raise InputError(f"--terms-file {path} is not JSON like {_EXAMPLE}: {error}") from error
    if not isinstance(given, dict):
        raise InputError(f"--terms-file {path} must hold an object like {_EXAMPLE}.")
    for name in given:
        if not (kind := relation.column(name).kind).is_number:
            raise InputError(f"--terms-file gives terms to {name!r}, which holds {kind}.")
    return {name: _terms(name, peaks) for name, peaks in given.items()}


def _terms(name: str, peaks: Any) -> list[Term]:
    if not (isinstance(peaks, dict) and len(peaks) > 1 and all(map(_is_finite, peaks.values()))):
        raise InputError(
            f"--terms-file must give {name!r} two or more labels, each with the number at which "
            f"it peaks, as in {_EXAMPLE}."
        )
    if len(peaks) > MOST_TERMS:
        raise InputError(f"--terms-file gives {name!r} more than {MOST_TERMS} terms, the limit.")
    for label in peaks:
        if not (label.strip() and label.isprintable()):
            raise InputError(f"--terms-file gives {name!r} the unreadable label {label!r}.")
    labels = tuple(sorted(peaks, key=peaks.__getitem__))
    for below, above in pairwise(labels):
        if float(peaks[below]) == float(peaks[above]):
            raise InputError(
                f"--terms-file gives {below!r} and {above!r} of {name!r} the same peak."
            )
    return triangles(labels, [float(peaks[label]) for label in labels])


def _is_finite(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) <= sys.float_info.max


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    names = [name for name, _ in pairs]
    for name in names:
        if names.count(name) > 1:
            raise ValueError(f"{name!r} is given twice")
    return dict(pairs)


MOST_CATEGORIES = 64
CRISP_RANGES = 64


class PartitionKind(Enum):
    TRIANGLES = auto()
    DEGREES = auto()  # each cell's memberships are a column of the source
    CATEGORIES = auto()
    RANGES = auto()


@dataclass(frozen=True)
class FuzzyPartition:
    """A column's cells: its fuzzy `terms` in ascending order or, without any, its crisp `bins`."""

    column: Column
    terms: tuple[FuzzyTerm, ...] = ()
    bins: Bins | None = None
    has_missing: bool = False

    @property
    def kind(self) -> PartitionKind:
        if self.bins:
            return PartitionKind.RANGES if self.bins.is_ordered else PartitionKind.CATEGORIES
        return (
            PartitionKind.DEGREES if self.terms[0].term.degree_column else PartitionKind.TRIANGLES
        )

    @property
    def is_crisp(self) -> bool:
        return self.bins is not None

    @cached_property
    def values(self) -> tuple[Conjunction, ...]:
        """The cells of the rows that have a value. The rest of a column's categories has none."""
        if self.bins is None:
            return tuple((term,) for term in self.terms)
        return tuple(map(self.bins.conditions, range(self.bins.rest + self.bins.is_ordered)))

    @property
    def cells(self) -> tuple[Conjunction, ...]:
        """The values' cells, then one for missing values if there are any."""
        missing = (IsMissing(self.column.name, self.column.kind),)
        return (*self.values, missing) if self.has_missing else self.values


def fuzzy_partitions(
    population: Population, profile: Profile, options: Options
) -> list[FuzzyPartition]:
    """Partition each usable column, in table order."""
    relation = population.relation
    given = read_terms(options.terms_file, relation) if options.terms_file else {}
    attributes = membership_terms(population.features) if options.memberships else {}
    ready_made = {term.degree_column for terms in attributes.values() for term in terms}
    partitions = [_of_terms(Column(name, Kind.FLOAT), terms) for name, terms in attributes.items()]
    for summary in profile.columns:
        if summary.column.name in ready_made:
            continue
        if summary.column.name in given:
            partition = _of_terms(summary.column, given[summary.column.name])
        elif isinstance(summary, Categories):
            partition = _categories(summary)
        else:
            partition = _ordered(summary, options, weighted=population.weight is not None)
        partitions.append(replace(partition, has_missing=bool(summary.missing.any())))
    return [partition for partition in partitions if partition.cells]


def crisp_partitions(profile: Profile) -> list[FuzzyPartition]:
    """Keep categories as they are, and cut ordered columns into ranges that a learner may join."""
    partitions = [
        replace(
            _categories(each) if isinstance(each, Categories) else _ranges(each, CRISP_RANGES),
            has_missing=bool(each.missing.any()),
        )
        for each in profile.columns
    ]
    return [partition for partition in partitions if partition.cells]


def omission_notes(profile: Profile) -> tuple[Message, ...]:
    """Say which columns had more categories than were tried."""
    return tuple(
        Message(
            f"Of the {each.distinct:,} categories of {each.column.name!r}, only the "
            f"{MOST_CATEGORIES} that hold the most of some class were tried."
        )
        for each in profile.columns
        if isinstance(each, Categories) and each.distinct > MOST_CATEGORIES
    )


def _ordered(histogram: Histogram, options: Options, *, weighted: bool) -> FuzzyPartition:
    """Partition into triangles or, for dates and numbers with few values, into crisp cells."""
    column, has_few = histogram.column, len(histogram.lows) <= options.terms
    if has_few and column.kind.is_whole and histogram.lows == histogram.highs:
        return _of_values(column, histogram.lows)
    # The corners of a triangle are doubles.
    if has_few or not column.kind.is_number or isinstance(histogram.lows[0], Fraction):
        return _ranges(histogram, options.terms)
    # Infinities belong to the end terms, like any value beyond the peaks.
    finite = [
        bucket
        for bucket, ends in enumerate(zip(histogram.lows, histogram.highs, strict=True))
        if all(map(math.isfinite, ends))
    ]
    if len(finite) < 2:
        return _ranges(histogram, options.terms)
    kept = slice(finite[0], finite[-1] + 1)
    histogram = replace(
        histogram,
        lows=histogram.lows[kept],
        highs=histogram.highs[kept],
        counts=histogram.counts[kept],
    )
    find_peaks = quantile_peaks if options.partition == "quantile" else uniform_peaks
    peaks = find_peaks(histogram, options.terms, private_extremes(histogram, weighted=weighted))
    if len(peaks) < 2 or not math.isfinite(peaks[-1] - peaks[0]):
        return _ranges(histogram, options.terms)
    return _of_terms(column, triangles(term_labels(len(peaks)), peaks))


def _of_terms(column: Column, terms: list[Term]) -> FuzzyPartition:
    return FuzzyPartition(column, tuple(FuzzyTerm(column.name, column.kind, term=x) for x in terms))


def _categories(categories: Categories) -> FuzzyPartition:
    """A cell for each value or, of very many, for those that hold most of some class."""
    class_sizes = categories.counts.sum(axis=0) + categories.missing
    shares = (categories.counts / np.where(class_sizes > 0, class_sizes, 1)).max(axis=1)
    kept = np.sort(np.argsort(-shares.round(12), kind="stable")[:MOST_CATEGORIES])
    return _of_values(categories.column, [categories.values[at] for at in kept])


def _of_values(column: Column, values: Sequence[Value]) -> FuzzyPartition:
    return FuzzyPartition(column, bins=ValueBins(column, tuple(values)))


def _ranges(histogram: Histogram, count: int) -> FuzzyPartition:
    """At most `count` ranges of about equal size, between short cut points."""
    column, ends = histogram.column, np.arange(len(histogram.lows) - 1)
    if len(ends) >= count:
        below = np.cumsum(histogram.sizes)
        wanted = np.arange(1, count) / count * below[-1] * (1 - 1e-9)
        ends = np.unique(np.minimum(np.searchsorted(below, wanted), ends[-1]))
    cuts = [cut_between(histogram.highs[at], histogram.lows[at + 1], column.kind) for at in ends]
    return (
        FuzzyPartition(column, bins=RangeBins(column, tuple(cuts)))
        if cuts
        else _of_values(column, ())
    )
