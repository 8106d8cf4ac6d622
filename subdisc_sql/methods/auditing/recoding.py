"""Ways to coarsen a column, the SQL that applies them, and the information that they cost.

A column's hierarchy runs from the column as it is, through ever fewer groups of values, to no
column. Each merge removes the most information about the secrets for each bit that it costs: the
greedy privacy funnel of Makhdoumi, Salamatian, Fawaz and Médard (2014).
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.special import xlogy

from subdisc_sql.arrays import Floats
from subdisc_sql.columns import Column, Kind, Value, value_text
from subdisc_sql.counting.bins import Bins, RangeBins, ValueBins
from subdisc_sql.counting.features.cuts import find_cuts, typed_value
from subdisc_sql.counting.features.keys import numeric_keys
from subdisc_sql.counting.features.profile import histograms
from subdisc_sql.engines.base import Engine
from subdisc_sql.methods.auditing import limits
from subdisc_sql.methods.auditing.attacks import score_lookup, stands_out
from subdisc_sql.methods.auditing.contingency import (
    DAY,
    Contingency,
    Factor,
    count_by_bin,
    count_values,
    named_cells,
)
from subdisc_sql.methods.auditing.leak_test import LeakTest
from subdisc_sql.queries.build import (
    Sql,
    aliased,
    case,
    column,
    literal,
    named,
    sql,
    union_all,
    without_nan,
)
from subdisc_sql.sources.population import Population

_OTHER = "(other)"
_VALUES_NAMED = 4


@dataclass(frozen=True)
class Recoding:
    """A column as it is released: as it is, in `groups`, or with no groups not at all.

    A group is a condition on the source and its label, which is None for a blank. The first to
    hold counts. `middles` are the means of labelled ranges. `entropy` is about the share of the
    column's that is kept, and `leakage` what it tells about the secrets, in nats.
    """

    column: Column
    groups: tuple[tuple[Sql, Sql | None], ...] | None = None
    middles: Mapping[str, float] | None = None
    entropy: float = 1.0
    leakage: float = 0.0
    kind: Kind = Kind.TEXT

    @property
    def is_dropped(self) -> bool:
        return self.groups == ()

    @property
    def released(self) -> Column:
        return self.column if self.groups is None else Column(self.column.name, self.kind)

    @property
    def value(self) -> Sql:
        if self.groups is None:
            return column(self.column.name)
        return case(
            [(test.copy(), label.copy() if label else literal(None)) for test, label in self.groups]
        )

    def as_numbers(self) -> "Recoding":
        """Ranges as their means, which is how a reader would order them and reckon with them."""
        if self.middles is None or self.groups is None:
            return self
        groups = tuple(
            (test, label and literal(self.middles[label.name])) for test, label in self.groups
        )
        return replace(self, groups=groups, kind=Kind.FLOAT)


# Groups of a column's finest bins. Here the missing values are at place 0, and bin i at i + 1.
# The first group holds the blanks, and may have no rows.
_Grouping = tuple[tuple[int, ...], ...]


def generalisation_hierarchy(
    source: Column, rows: Population, secrets: Sequence[tuple[Population, LeakTest]], is_label: bool
) -> list[Recoding]:
    """List the recodings of a column, finest first. No group of theirs leaks by itself."""
    dropped = Recoding(source, (), entropy=0.0)
    if source.kind is Kind.OTHER:
        return [Recoding(source), dropped]
    is_label = is_label or any(numeric_keys(rows, [source]))
    if count_values(rows, [source.name])[0][0] > limits.MOST_CELLS and (
        is_label or not source.kind.is_ordered
    ):
        return [Recoding(source), dropped]
    is_ordered = source.kind.is_temporal or (source.kind.is_number and not is_label)
    bins: Bins
    if is_ordered:
        bins, means = _ranges(source, rows)
        recode = partial(_widened, bins, means)
    else:
        bins = _categories(source, rows, secrets[0][1].options.min_cell)
        recode = partial(_pooled, bins)
    sizes = _counts(rows, bins)[:, 0]
    tries = limits.TRIES_PER_COLUMN * len(rows.relation.columns)
    counted = [(_counts(population, bins), leak_test) for population, leak_test in secrets]
    # The extremes guide the merges only of a column that gives them away.
    tables, leak_tests = zip(
        *(each for each in counted if not each[1].of_extremes or _may_fail(*each, tries)),
        strict=True,
    )
    [(whole, _, _)] = information(
        rows.engine, rows.rows([source.name]), [(rows.field(source.name),) * 2]
    )
    candidates = [
        (_entropy(_merged(sizes, each)) * limits.WORTH_OF_BLANKING ** (len(each[0]) > 1), each)
        for may_blank in (False, True)
        for each in _funnel(sizes, tables, is_ordered, may_blank)
    ]
    levels = [Recoding(source, leakage=_leakage(tables))]
    for entropy, grouping in sorted(set(candidates), reverse=True):
        merged = [_merged(table, grouping) for table in tables]
        leakage, share, last = _leakage(merged), entropy / (whole or 1), levels[-1]
        is_next = (
            len(levels) == 1 or leakage < last.leakage or share < limits.ENTROPY_STEP * last.entropy
        )
        if not (is_next and 1e-9 < share < 1 - 1e-9):
            continue
        if not any(
            _may_fail(table, leak_test, tries, is_suspect=_leakage([finest]) > 0)
            for table, finest, leak_test in zip(merged, tables, leak_tests, strict=True)
        ):
            levels.append(replace(recode(grouping, sizes), entropy=share, leakage=leakage))
    return [*levels, dropped]


def _counts(population: Population, bins: Bins) -> Floats:
    """Count the rows as [places, classes], with the missing values first."""
    return np.roll(count_by_bin(population, bins), 1, axis=0)


def _ranges(source: Column, rows: Population) -> tuple[RangeBins, list[float]]:
    """Cut a column into narrow ranges, and find the mean of each."""
    [histogram] = histograms(rows, [source])
    count = min(
        max(rows.size // limits.ROWS_PER_FINEST_RANGE, limits.FEWEST_FINEST_RANGES),
        limits.MOST_FINEST_RANGES,
    )
    cuts = find_cuts(histogram, "quantile", count)
    values = np.clip(np.array(histogram.lows, dtype=float), -1e100, 1e100) / (
        DAY if source.kind.is_temporal else 1
    )
    means = [
        float(np.average(values[start:end], weights=histogram.sizes[start:end]))
        for start, end in pairwise([0, *cuts, len(values)])
    ]
    return RangeBins(source, tuple(typed_value(x, source.kind) for x in cuts.values())), means


def _categories(source: Column, rows: Population, least: int) -> ValueBins:
    """Give each common value a bin. A rare one is never named, in the release or its SQL."""
    codes, counts = named_cells(rows, Factor(source, limits.MOST_RELEASED_CATEGORIES))
    sizes = {code: size for (code,), size in zip(codes, counts[:, 0], strict=True)}
    common = [code for code, size in sizes.items() if code is not None and size >= least]
    values = sorted(common, key=lambda code: -sizes[code])[: limits.MOST_RELEASED_CATEGORIES]
    return ValueBins(source, tuple(values))


def _funnel(
    sizes: Floats, tables: Sequence[Floats], is_ordered: bool, may_blank: bool
) -> Iterator[_Grouping]:
    """Merge two groups at a time. Ranges merge with their neighbours, or into the blanks."""
    grouping: _Grouping = ((0,), *((at,) for at in range(1, len(sizes)) if sizes[at]))
    freedom = sum(table.shape[1] - 1 for table in tables)
    while len(grouping) > 1:
        yield grouping
        first, second = np.triu_indices(len(grouping), 1)
        own = _merged(sizes, grouping)
        costs = _mixing(own[first], own[second])
        removed = sum(_leakage_removed(_merged(table, grouping), first, second) for table in tables)
        gains = np.maximum(2 * removed - freedom - 2 * math.sqrt(2 * freedom), 0)
        starts, ends = (np.array([group[at] for group in grouping]) for at in (0, -1))
        is_plain = (first > 0) & ((starts[second] == ends[first] + 1) | (not is_ordered))
        # While there are no blanks, two ranges that lie apart can become them.
        may_go_blank = (first == 0) == bool(own[0])
        blanked = own[first] + own[second] - sizes[0]
        may_go_blank &= blanked <= limits.MOST_BLANKED * sizes.sum()
        is_allowed = is_plain | (may_blank & may_go_blank & (gains > 2 * math.log(len(gains))))
        if not is_allowed.any():
            return
        best = int(
            np.argmax(
                np.where(is_allowed, np.round((gains + 1e-3) / np.maximum(costs, 1e-9), 12), -1)
            )
        )
        pair = (int(first[best]), int(second[best]))
        joined = {*pair} if is_plain[best] else {0, *pair}
        union = tuple(sorted(place for at in joined for place in grouping[at]))
        grouping = tuple(
            union if at == min(joined) else group
            for at, group in enumerate(grouping)
            if at == min(joined) or at not in joined
        )


def _merged(counts: Floats, grouping: _Grouping) -> Floats:
    return np.array([counts[list(group)].sum(axis=0) for group in grouping])


def _mixing(first: Floats, second: Floats) -> Floats:
    """The nats that are lost when groups of these sizes can no longer be told apart."""
    return np.asarray(
        xlogy(first + second, first + second) - xlogy(first, first) - xlogy(second, second)
    )


def _leakage_removed(table: Floats, first: Any, second: Any) -> Floats:
    """The nats about the class that are lost when these rows of a table merge."""
    sizes = table.sum(axis=1)
    return np.asarray(
        _mixing(sizes[first], sizes[second]) - _mixing(table[first], table[second]).sum(axis=1)
    )


def _entropy(counts: Floats) -> float:
    shares = counts / counts.sum()
    return -float(xlogy(shares, shares).sum())


def _leakage(tables: Sequence[Floats]) -> float:
    """The mutual information with each secret, less what chance would give, added up."""
    total = 0.0
    for table in tables:
        freedom = (np.count_nonzero(table.sum(axis=1)) - 1) * (table.shape[1] - 1)
        chance = (freedom + 2 * math.sqrt(2 * freedom)) / 2 / table.sum()
        total += max(
            _entropy(table.sum(axis=0)) + _entropy(table.sum(axis=1)) - _entropy(table) - chance, 0
        )
    return total


def _may_fail(counts: Floats, leak_test: LeakTest, tries: int, is_suspect: bool = False) -> bool:
    """Whether a lookup in these counts may fail an audit.

    In a column that `is_suspect`, a small group gets no benefit of the doubt.
    """
    counts = counts[counts.any(axis=1)]
    if is_suspect and stands_out(counts, counts.sum(axis=1, keepdims=True), 1, leak_test).any():
        return True
    table = Contingency(counts, np.ones(len(counts)))
    return leak_test.may_fail(score_lookup(table, leak_test, tries))


def _widened(
    bins: RangeBins, means: Sequence[float], grouping: _Grouping, sizes: Floats
) -> Recoding:
    source = bins.column
    value = without_nan(column(source.name), source.kind)
    spans = sorted([*grouping[1:], *((place,) for place in grouping[0][1:])])
    groups: list[tuple[Sql, Sql | None]] = []
    middles = {}
    for span in spans:
        low, high = bins.ends(span[0] - 1, span[-1])
        test = (
            sql(":x IS NOT NULL", x=value)
            if high is None
            else sql(":x <= :high", x=column(source.name), high=literal(high))
        )
        if span[0] in grouping[0]:
            if groups and groups[-1][1] is None:
                groups.pop()
            groups.append((test, None))
        else:
            label = _range_label(low, high)
            groups.append((test, literal(label)))
            own = [means[place - 1] for place in span]
            middles[label] = float(np.average(own, weights=sizes[list(span)]))
    return Recoding(source, tuple(groups), middles)


def _range_label(low: Value | None, high: Value | None) -> str:
    """Name a range. No name starts with a minus sign, which a spreadsheet would run."""
    start, end = (
        "" if each is None else value_text(each).removesuffix(" 00:00:00") for each in (low, high)
    )
    if low is None:
        return "any" if high is None else f"up to {end}"
    if high is None:
        return f"over {start}"
    if isinstance(low, int) and low >= -1:
        return end if high == low + 1 else f"{low + 1} to {end}"
    return f"over {start} up to {end}"


def _pooled(bins: ValueBins, grouping: _Grouping, sizes: Floats) -> Recoding:
    source, rare = bins.column, bins.rest + 1
    value = column(source.name)
    text = sql("CAST(:x AS TEXT)", x=column(source.name))
    groups: list[tuple[Sql, Sql | None]] = []
    alone, others = [], None
    for at, group in enumerate(grouping):
        values = [bins.values[place - 1] for place in group if 0 < place < rare]
        label = literal(_pool_label(values, has_rare=rare in group)) if at else None
        if rare in group:
            others = label
        elif at and len(values) == 1:
            alone.append(literal(values[0]))
        elif values:
            groups.append(
                (sql(":x IN (:values)", x=value, values=list(map(literal, values))), label)
            )
    if alone:
        groups.append((sql(":x IN (:values)", x=value, values=alone), text))
    if others or not sizes[rare]:
        groups.append((sql(":x IS NOT NULL", x=value), others or literal(_OTHER)))
    return Recoding(source, tuple(groups))


def _pool_label(values: Sequence[Value], has_rare: bool) -> str:
    names = [value_text(each) for each in values]
    if len(names) > _VALUES_NAMED:
        names[_VALUES_NAMED - 1 :] = [f"{len(names) - _VALUES_NAMED + 1} more"]
    return " | ".join([*names, *[_OTHER] * has_rare])


def with_small_groups_blanked(
    query: Sql, names: Sequence[str], quasi: Sequence[str], blanked: Sequence[str], k: int
) -> Sql:
    """Blank one quasi-identifier after another in the rows whose group has fewer than `k`.

    If too few rows end up with all of them blank, the next smallest group joins those.
    """
    keys = list(map(column, quasi))
    size = sql("count(*) OVER (PARTITION BY :keys)", keys=keys)

    def blanking(rows: Sql, is_safe: Sql, own: Sequence[str]) -> Sql:
        fields = [
            named(case([(is_safe, column(name))]), name) if name in own else column(name)
            for name in names
        ]
        return sql("SELECT :fields FROM :rows", fields=fields, rows=aliased(rows))

    for name in blanked:
        query = blanking(query, sql(":size >= :k", size=size, k=k), [name])
    fixed = [column(name) for name in quasi if name not in blanked]
    window = "PARTITION BY :fixed" if fixed else ""
    is_safe = sql(
        f"min(subdisc_size) OVER ({window}) >= :k"
        f" OR dense_rank() OVER ({window} ORDER BY subdisc_size, :keys) > 2",
        k=k,
        fixed=fixed,
        keys=keys,
    )
    sized = sql("SELECT *, :size AS subdisc_size FROM :rows", size=size, rows=aliased(query))
    return blanking(sized, is_safe, blanked)


def information(
    engine: Engine, rows: Sql, pairs: Sequence[tuple[Sql, Sql]]
) -> list[tuple[float, int, int]]:
    """For each (before, after): the mutual information in nats, values left, and new blanks."""
    query = """SELECT :at AS item, sum(n * ln(n * total / (of_before * of_after))) / max(total),
                      count(DISTINCT y),
                      sum(CASE WHEN y IS NULL AND x IS NOT NULL THEN n ELSE 0 END)
               FROM (SELECT *, sum(n) OVER (PARTITION BY x) AS of_before,
                            sum(n) OVER (PARTITION BY y) AS of_after, sum(n) OVER () AS total
                     FROM (SELECT :x AS x, :y AS y, CAST(count(*) AS DOUBLE) AS n
                           FROM :rows GROUP BY 1, 2) AS cells) AS margins"""
    parts = [sql(query, at=at, x=x, y=y, rows=rows) for at, (x, y) in enumerate(pairs)]
    found = sorted(engine.rows(union_all(parts))) if parts else []
    return [(max(float(nats), 0.0), int(values), int(blanks)) for _, nats, values, blanks in found]
