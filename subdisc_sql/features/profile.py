"""What each column holds, from a few grouped passes, and which columns no rule should use."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

from subdisc_sql.features.buckets import histograms
from subdisc_sql.features.categories import categories
from subdisc_sql.features.histograms import Categories, Histogram
from subdisc_sql.features.skipping import reason_to_skip
from subdisc_sql.options import Options
from subdisc_sql.rules.columns import Column, Kind, Skipped
from subdisc_sql.sources.population import Population

_COLUMNS_AT_ONCE = 50

_T = TypeVar("_T")


@dataclass(frozen=True)
class Profile:
    """The usable `columns`, in table order. `nan_columns` are those that hold NaN."""

    columns: tuple[Categories | Histogram, ...]
    skipped: tuple[Skipped, ...]
    nan_columns: frozenset[str]


def profile_columns(population: Population, options: Options) -> Profile:
    categorical: dict[Kind, list[Column]] = defaultdict(list)
    ordered: dict[bool, list[Column]] = defaultdict(list)
    for column in population.features:
        if column.kind.is_ordered and column.name not in options.categorical:
            ordered[column.kind is Kind.INTEGER].append(column)
        else:
            categorical[column.kind].append(column)
    found: list[Categories | Histogram] = []
    for batch in _batches(categorical.values()):
        found += categories(population, batch)
    for batch in _batches(ordered.values()):
        found += histograms(population, batch)
    found.sort(key=lambda each: population.relation.position(each.column.name))
    usable, skipped = [], []
    for each in found:
        if reason := reason_to_skip(each, population, options):
            skipped.append(Skipped(each.column.name, reason))
        else:
            usable.append(each)
    gappy = [each.column for each in usable if each.missing.any()]
    return Profile(tuple(usable), tuple(skipped), population.relation.nan_columns(gappy))


def _batches(groups: Iterable[list[_T]]) -> Iterator[list[_T]]:
    for group in groups:
        for start in range(0, len(group), _COLUMNS_AT_ONCE):
            yield group[start : start + _COLUMNS_AT_ONCE]
