"""The attack surface: each released column, in every form in which a reader could use it."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from subdisc_sql.columns import Column, Kind, Skipped, with_inputs
from subdisc_sql.counting.bins import RangeBins
from subdisc_sql.counting.features.cuts import find_cuts, typed_value
from subdisc_sql.counting.features.derived_columns import profile_with_derived
from subdisc_sql.counting.features.keys import numeric_keys
from subdisc_sql.counting.features.profile import Histogram, histograms
from subdisc_sql.methods.auditing import limits
from subdisc_sql.methods.auditing.contingency import (
    Contingency,
    Factor,
    quantity,
)
from subdisc_sql.methods.auditing.range_labels import RangeLabels
from subdisc_sql.methods.auditing.survey import Survey, ValueCounts
from subdisc_sql.model.options import Options
from subdisc_sql.progress import progress_log
from subdisc_sql.queries.build import Sql, named, sql
from subdisc_sql.results.audit import Identifier
from subdisc_sql.sources.population import Population
from subdisc_sql.sources.relation import Relation
from subdisc_sql.targets.base import Target

_FEW_VALUED = (Kind.HOUR, Kind.MONTH)


@dataclass(frozen=True)
class AttackSurface:
    """The released columns, in each form that some attack reads.

    `features` are for the learners. `factors` are tabulated alone and `coarse` in pairs.
    `numbers` are the columns that formulas may use, as doubles. `screened` more parts of columns
    were looked at than have factors.
    """

    features: tuple[Column, ...] = ()
    factors: tuple[Factor, ...] = ()
    coarse: tuple[Factor, ...] = ()
    skipped: tuple[Skipped, ...] = ()
    identifiers: tuple[Identifier, ...] = ()
    numbers: Mapping[str, Sql] = field(default_factory=dict)
    screened: int = 0

    def without(self, names: Collection[str]) -> "AttackSurface":
        return replace(
            self,
            features=tuple(each for each in self.features if each.name not in names),
            factors=tuple(each for each in self.factors if each.released not in names),
            coarse=tuple(each for each in self.coarse if each.released not in names),
            numbers={name: value for name, value in self.numbers.items() if name not in names},
        )


def attack_surface(
    population: Population,
    categorical: Collection[str] = (),
    known: dict[str, AttackSurface] | None = None,
    survey: Survey | None = None,
) -> AttackSurface:
    """Choose the ways to tabulate each column. `known` keeps them, for a later call to reuse."""
    known, survey = {} if known is None else known, survey or Survey(population)
    new = [each for each in population.features if each.name not in known]
    progress_log.info("Surveying %d columns", len(new))
    labels = {*categorical, *numeric_keys(population, new).repeated}
    ordered = [
        each
        for each in new
        if each.kind.is_temporal
        or (each.kind.is_ordered and each.kind not in _FEW_VALUED and each.name not in labels)
    ]
    found = {each.column.name: each for each in histograms(population, ordered)}
    counts = survey.counts(new)
    texts = [
        x for x in new if x.kind is Kind.TEXT and counts[x].distinct <= limits.MOST_RANGE_LABELS
    ]
    values = survey.commonest(texts)
    for each in new:
        known[each.name] = _column_surface(each, counts[each], population, found.get(each.name))
        if ranges := RangeLabels.of(each, values.get(each.name, {})):
            known[each.name] = _labels_surface(ranges, counts[each].distinct + 1, population.size)
    parts = [known[each.name] for each in population.features]
    return AttackSurface(
        features=tuple(each for part in parts for each in part.features),
        factors=tuple(each for part in parts for each in part.factors),
        coarse=tuple(each for part in parts for each in part.coarse),
        skipped=tuple(each for part in parts for each in part.skipped),
        identifiers=tuple(each for part in parts for each in part.identifiers),
        numbers={name: value for part in parts for name, value in part.numbers.items()},
    )


def with_parts(population: Population, surface: AttackSurface) -> tuple[Relation, AttackSurface]:
    """Also tabulate what `mine` would derive: calendar parts, fields, items of lists, and words."""
    before = population.relation
    rich = [
        each
        for each in population.features
        if each.kind.is_temporal or not (each.kind.is_number or each.name in surface.numbers)
        if each.kind is not Kind.BOOLEAN
    ]
    if not (rich or population.skipped):
        return before, surface
    population = population.with_columns(features=rich)
    extended, profile = profile_with_derived(population, Options(derive=True))
    parts = tuple(each for each in extended.features if not before.has_column(each.name))
    if not parts:
        return before, surface
    found = attack_surface(population.with_columns(features=parts, relation=extended.relation))

    def of_wholes(factors: Iterable[Factor]) -> Iterator[Factor]:
        for each in factors:
            inputs = with_inputs(extended.relation.derived, [each.column.name])
            whole = [x.name for x in before.columns if x.name in inputs][-1]
            yield replace(each, whole=whole)

    paired = (each for each in found.coarse if each.column.kind is not Kind.HAS)
    return extended.relation, replace(
        surface,
        factors=(*surface.factors, *of_wholes(found.factors)),
        coarse=(*surface.coarse, *of_wholes(paired)),
        screened=profile.screened,
    )


def with_order(
    population: Population, surface: AttackSurface, position: Column
) -> tuple[Relation, AttackSurface]:
    """Also tabulate each row's position, by ranges and by blocks of neighbours.

    The learners do not see it, so that their rules are about the columns.
    """
    relation, size = population.relation, population.size
    [histogram] = histograms(population, [position])
    coarse, fine = (_ranges(histogram, each, population.target) for each in _range_counts(size))
    span = histogram.highs[-1] - histogram.lows[0] + 1
    block = Column(relation.unused_name("its neighbouring rows"), Kind.FLOAT, "DOUBLE")
    width = float(limits.NEIGHBOURING_ROWS * span / size)
    value = sql("floor(:x / :width)", x=quantity(position), width=width)
    relation = replace(
        relation.selecting([named(value, block.name)]), columns=(*relation.columns, block)
    )
    blocks = Factor(
        block, size // limits.NEIGHBOURING_ROWS + 1, least_rows=size + 1, whole=position.name
    )
    coarse, fine, blocks = (replace(each, is_position=True) for each in (coarse, fine, blocks))
    return relation, replace(
        surface, factors=(*surface.factors, coarse, fine, blocks), coarse=(*surface.coarse, coarse)
    )


def _labels_surface(ranges: RangeLabels, levels: int, rows: int) -> AttackSurface:
    """Ranges that are written as text count as labels, as stretches of those, and as numbers."""
    source, by_value = ranges.column, Factor(ranges.column, levels)
    counts = [each for each in _range_counts(rows) if each < len(ranges.middles)]
    stretches = [Factor.of(ranges.stretches(each)) for each in counts]
    return AttackSurface(
        (source,),
        (*stretches, by_value),
        (*stretches[:1], by_value),
        numbers={source.name: ranges.number},
    )


def _column_surface(
    column: Column, counts: ValueCounts, population: Population, histogram: Histogram | None
) -> AttackSurface:
    distinct, present, is_unique = counts.distinct, counts.present, counts.is_nearly_unique
    rows, has_missing = population.size, present < population.size
    if distinct + has_missing < 2:
        return AttackSurface(skipped=(Skipped(column.name, "constant" if present else "empty"),))
    identifiers = (Identifier(column.name, distinct / present),) if is_unique else ()
    by_value = Factor(column, distinct + has_missing)
    # Among values that seldom repeat, one stock phrase or the members of a household may tell all.
    repeats = present - distinct >= limits.FEWEST_REPEATS
    rare_values = replace(
        by_value, least_rows=max(limits.FEWEST_REPEATS + 1, rows // limits.MOST_CELLS)
    )
    if histogram:
        is_code = by_value.levels <= min(limits.MOST_NUMBER_CODES, rows / 2)
        exact = (by_value,) if is_code else (rare_values,) * repeats
        surface = _ordered_surface(histogram, by_value, population, exact)
        return replace(surface, identifiers=identifiers, numbers={column.name: quantity(column)})
    # The start of a postcode or a record's number says where it is from.
    lengths = limits.PREFIX_LENGTHS if distinct > limits.MOST_PLAIN_CATEGORIES else ()
    prefixes = tuple(replace(by_value, least_rows=rows + 1, prefix=each) for each in lengths)
    if distinct > limits.MOST_CELLS and repeats:
        return AttackSurface(factors=(rare_values, *prefixes), identifiers=identifiers)
    if repeats or not is_unique:
        return AttackSurface((column,), (by_value, *prefixes), (by_value,), identifiers=identifiers)
    # A clinic's record number says who went there, whatever the number is.
    factors = (*prefixes, *[Factor.of(RangeBins(column, ()))] * has_missing)
    audited = "how it starts" if prefixes else "whether it is missing"
    reason = f"identifier or free text, apart from {audited}"
    return AttackSurface(
        factors=factors, skipped=(Skipped(column.name, reason),), identifiers=identifiers
    )


def _ordered_surface(
    histogram: Histogram, by_value: Factor, population: Population, exact: tuple[Factor, ...]
) -> AttackSurface:
    """Coarse and fine ranges, and the `exact` values."""
    column, rows = histogram.column, population.size
    if column.kind.is_number and by_value.levels <= limits.MOST_PAIRED_RANGES:
        return AttackSurface((column,), (by_value,), (by_value,))
    coarse, fine = (_ranges(histogram, each, population.target) for each in _range_counts(rows))
    may_be_code = column.kind is Kind.INTEGER and by_value.levels <= min(
        limits.MOST_PAIRED_CODES, rows / limits.ROWS_PER_RANGE
    )
    return AttackSurface((column,), (coarse, fine, *exact), (coarse, *[by_value] * may_be_code))


def _range_counts(rows: int) -> tuple[int, int]:
    """How many ranges a number has in a pair, and alone."""
    # An even number of ranges has a cut at the median, and a pair's cells stay well filled.
    count = min(
        2 * max(round(math.sqrt(rows / limits.ROWS_PER_RANGE) / 2), 1), limits.MOST_PAIRED_RANGES
    )
    return count, max(min(rows // limits.ROWS_PER_RANGE, limits.MOST_FINE_RANGES), 2 * count)


def _ranges(histogram: Histogram, count: int, target: Target) -> Factor:
    column, cuts = histogram.column, find_cuts(histogram, "quantile", count)
    counts = np.vstack([np.add.reduceat(histogram.counts, [0, *cuts]), histogram.missing])
    counts = counts[counts.any(axis=1)]
    bins = RangeBins(column, tuple(typed_value(cut, column.kind) for cut in cuts.values()))
    table = Contingency(counts, np.ones(len(counts)))
    return replace(Factor.of(bins), table=table, target=target)
