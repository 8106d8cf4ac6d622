"""What each column holds, from a few grouped passes, and which columns no rule should use."""

from dataclasses import dataclass

from subdisc_sql.features.buckets import histograms
from subdisc_sql.features.categories import categories
from subdisc_sql.features.histograms import Categories, Histogram
from subdisc_sql.features.skipping import reason_to_skip
from subdisc_sql.options import Options
from subdisc_sql.rules.columns import Column, Skipped
from subdisc_sql.sources.population import Population


@dataclass(frozen=True)
class Profile:
    """The usable `columns`, in table order. `nan_columns` are those that hold NaN."""

    columns: tuple[Categories | Histogram, ...]
    skipped: tuple[Skipped, ...]
    nan_columns: frozenset[str]


def profile_columns(population: Population, options: Options) -> Profile:
    categorical: list[Column] = []
    ordered: list[Column] = []
    for column in population.features:
        is_ordered = column.kind.is_ordered and column.name not in options.categorical
        (ordered if is_ordered else categorical).append(column)
    found: list[Categories | Histogram] = [
        *categories(population, categorical),
        *histograms(population, ordered),
    ]
    found.sort(key=lambda each: population.relation.position(each.column.name))
    usable, skipped = [], []
    for each in found:
        if reason := reason_to_skip(each, population, options):
            skipped.append(Skipped(each.column.name, reason))
        else:
            usable.append(each)
    gappy = [each.column for each in usable if each.missing.any()]
    return Profile(tuple(usable), tuple(skipped), population.relation.nan_columns(gappy))
