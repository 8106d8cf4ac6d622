"""Why a rule stands: the target along each of its columns, where its other conditions hold."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import numpy as np
from sqlglot import exp

from subdisc_sql.arrays import Floats
from subdisc_sql.columns import Value
from subdisc_sql.counting.bins import Bins, RangeBins, ValueBins
from subdisc_sql.counting.features.cuts import find_cuts, typed_value
from subdisc_sql.counting.features.profile import Categories, Histogram, Profile, profile_columns
from subdisc_sql.counting.patterns import sums_by_each
from subdisc_sql.model.conditions import (
    Condition,
    Conjunction,
    Operator,
    between,
    columns_read,
    one_of,
)
from subdisc_sql.model.options import Options
from subdisc_sql.model.tally import Tally
from subdisc_sql.queries.build import folded, sql
from subdisc_sql.results.rule_set import Bin, RuleSet
from subdisc_sql.sources.population import Population, one_spelling_each
from subdisc_sql.targets.base import Sums, defined

# A bin of fewer rows joins a neighbour or is left out, so that none describes a single row.
FEWEST_ROWS = 5
MOST_RULES = 20
# Rules are taken in turn until their columns, times the rows, pass this. The first always is.
MOST_WORK = 20_000_000
_RANGES, _FINER_RANGES = 8, 40
_COMMON_VALUES = 12
_MOST_VALUES = 200
_VALUES_A_SIDE = 6
_RANGE_OPERATORS = (Operator.ABOVE, Operator.AT_MOST, Operator.OUTSIDE, Operator.MISSING)
_SET_OPERATORS = (
    *(Operator.EQUALS, Operator.DIFFERS, Operator.IN, Operator.NOT_IN, Operator.MISSING),
    *(Operator.UP_TO, Operator.FROM, Operator.FROM_TO, Operator.IN_OR_MISSING),
)

# A bar of a breakdown: its label, whether the rule takes it in, and the bins that it joins.
_Bar = tuple[str, bool, list[int]]


@dataclass(frozen=True)
class _Panel:
    """A column of the rule at `place`: the rule's `own` conditions on it, and the `others`.

    An ordered column is shown between the panel's `cuts`.
    """

    place: int
    own: Conjunction
    others: Conjunction
    cuts: frozenset[Any] = frozenset()

    @property
    def values(self) -> list[Value]:
        """The values that the rule names on this column."""
        return [value for each in self.own for value in getattr(each, "values", ())]

    def takes(self, part: Condition) -> bool:
        return all(map(part.implies, self.own))


def with_breakdowns(
    rule_set: RuleSet, population: Population, options: Options, profile: Profile | None = None
) -> RuleSet:
    """Give the first rules their `breakdown`, by one scan.

    A raw search goes without, and so does a percentile.
    `profile` is that of the population, if it is at hand.
    """
    if options.raw or not rule_set.rules or population.target.percentile:
        return rule_set
    if profile is None:
        population = population.with_derived(rule_set.derived)
        features = tuple(map(population.relation.column, rule_set.columns))
        population = one_spelling_each(replace(population, features=features))
        profile = profile_columns(population, options)
    columns = list(_columns(rule_set, population.size, profile))
    if not columns:
        return rule_set
    classes = rule_set.classes_under(population.target)
    shown: dict[tuple[int, str], list[Bin]] = {}
    for (bins, panels), groups in zip(columns, _grouped(population, columns), strict=True):
        holding, groups[:, 0] = np.divmod(groups[:, 0].astype(np.int64), bins.count)
        for bit, panel in enumerate(panels):
            own = groups[holding >> bit & 1 == 1]
            counted = _counted_bars(population, bins, panel, own, classes[panel.place])
            shown[panel.place, bins.column.name] = counted
    rules = []
    for place, rule in enumerate(rule_set.rules[:MOST_RULES]):
        names = dict.fromkeys(each.column for each in rule.conditions)
        own_bins = (each for name in names for each in shown.get((place, name), ()))
        rules.append(replace(rule, breakdown=tuple(own_bins)))
    return replace(rule_set, rules=(*rules, *rule_set.rules[MOST_RULES:]))


def _columns(rule_set: RuleSet, rows: int, profile: Profile) -> Iterator[tuple[Bins, list[_Panel]]]:
    """Each column's bins, and the panels whose conditions those bins can tell apart."""
    every = [each for each in _panels(rule_set, rows) if len(each.values) <= _MOST_VALUES]
    for counts in profile.columns:
        allowed = _SET_OPERATORS if isinstance(counts, Categories) else _RANGE_OPERATORS
        panels = [
            panel
            for panel in (_with_ranges(each, counts) for each in every)
            if all(x.column == counts.column.name and x.operator in allowed for x in panel.own)
        ]
        if panels and isinstance(counts, Categories):
            yield _category_bins(counts, panels)
        elif panels and isinstance(counts, Histogram):
            panels = list(_with_cuts(panels, counts))
            if cuts := sorted({cut for panel in panels for cut in panel.cuts}):
                yield RangeBins(counts.column, tuple(cuts)), panels


def _category_bins(counts: Categories, panels: list[_Panel]) -> tuple[Bins, list[_Panel]]:
    """Categories stand in their order, unless a rule parts those that have no place in it."""
    if bins := counts.ordered_bins:
        apart = [one_of(counts.column.name, counts.column.kind, [x]) for x in bins.unplaced]
        together = bins.condition([bins.missing])
        if all(panel.takes(x) == panel.takes(together) for panel in panels for x in apart):
            return bins, [replace(each, cuts=frozenset(bins.values)) for each in panels]
    return _value_bins(counts, panels), panels


def _value_bins(categories: Categories, panels: Sequence[_Panel]) -> ValueBins:
    """The values that the rules name, and the commonest."""
    commonest = np.argsort(-categories.counts.sum(axis=1).round(6), kind="stable")
    named = [value for each in panels for value in each.values]
    common = [categories.values[at] for at in commonest[:_COMMON_VALUES]]
    return ValueBins(categories.column, tuple(dict.fromkeys([*named, *common])))


def _with_cuts(panels: Sequence[_Panel], histogram: Histogram) -> Iterator[_Panel]:
    """Give each panel round quantiles and its rule's own cuts."""
    name, kind = histogram.column.name, histogram.column.kind
    usual, finer = (
        [typed_value(cut, kind) for cut in find_cuts(histogram, "quantile", parts).values()]
        for parts in (_RANGES, _FINER_RANGES)
    )
    for panel in panels:
        # A rule on a tail is cut in three, to show whether the target steps or slopes there.
        inside = [cut for cut in finer if panel.takes(one_of(name, kind, [cut]))]
        is_narrow = 0 < len(inside) < 2 * _FINER_RANGES / _RANGES
        more = [inside[len(inside) * third // 3] for third in (1, 2)] if is_narrow else []
        yield replace(panel, cuts=frozenset([*usual, *more, *panel.values]))


def _with_ranges(panel: _Panel, counts: Categories | Histogram) -> _Panel:
    """`x = 3` as `2 < x <= 3` for a whole number, and `x = 0` as `x <= 0` if none is lower."""
    if isinstance(counts, Categories) or [x.operator for x in panel.own] != [Operator.EQUALS]:
        return panel
    [point] = panel.own
    if point.column != counts.column.name:
        return panel
    if counts.lows[:1] == [point.value]:
        return replace(panel, own=between(point.column, point.kind, None, point.value).parts)
    if point.kind.is_whole or counts.is_scale:
        own = between(point.column, point.kind, point.value - 1, point.value).parts
        return replace(panel, own=own)
    return panel


def _panels(rule_set: RuleSet, rows: int) -> Iterator[_Panel]:
    work = 0
    for place, rule in enumerate(rule_set.rules[:MOST_RULES]):
        crisp = [part for each in rule.conditions for part in each.crisp()]
        names = dict.fromkeys(each.column for each in crisp)
        work += rows * len(names)
        if place and work > MOST_WORK:
            return
        for name in names:
            own = tuple(each for each in crisp if each.column == name)
            yield _Panel(place, own, tuple(each for each in crisp if each.column != name))


def _grouped(population: Population, columns: Sequence[tuple[Bins, list[_Panel]]]) -> list[Floats]:
    """For each column, the sums by class, bin, and the panels whose other conditions hold.

    A key has those panels as bits, times the number of bins, plus the bin.
    """
    keys, names = [], []
    for bins, panels in columns:
        bit_if = "CASE WHEN :test THEN :bit ELSE 0 END"
        bits = [
            sql(bit_if, test=population.test(each.others), bit=bins.count << at)
            for at, each in enumerate(panels)
        ]
        keys.append(folded(exp.Add, [bins.code(population.field), *bits]))
        names += [bins.column.name, *columns_read(x for each in panels for x in each.others)]
    return sums_by_each(population, population.rows(names, extra=population.amounts), keys)


def _counted_bars(
    population: Population, bins: Bins, panel: _Panel, groups: Floats, class_index: int
) -> list[Bin]:
    """The panel's bars with their figures. `groups` has a row's bin, its class and its sums."""
    sums = np.zeros((bins.count, population.class_count, groups.shape[1] - 2))
    np.add.at(sums, tuple(groups[:, :2].astype(np.int64).T), groups[:, 2:])
    rows, missing = sums[..., 0].sum(axis=1), [bins.missing]
    parts = [
        *(_range_bars if bins.is_ordered else _value_bars)(bins, panel, rows),
        (bins.label(missing), panel.takes(bins.condition(missing)), missing),
    ]
    if not (parts := [each for each in parts if rows[each[2]].sum() >= FEWEST_ROWS]):
        return []
    merged = np.array([sums[joined].sum(axis=0) for *_, joined in parts])
    counts, moments = np.split(merged, [merged.shape[-1] - len(population.amounts)], axis=-1)
    totals = Sums(Tally.of(counts), moments.sum(axis=1))
    estimates = population.target.estimate(totals, np.full(len(parts), class_index))
    return [
        Bin(bins.column.name, label, round(size), defined(estimate), inside)
        for (label, inside, _), size, estimate in zip(
            parts, totals.rows.tolist(), estimates, strict=True
        )
    ]


def _range_bars(bins: Bins, panel: _Panel, rows: Floats) -> Iterator[_Bar]:
    """Join neighbouring bins, but neither across the rule's bounds nor, needlessly, its cuts."""
    for inside, side in groupby(range(bins.missing), lambda at: panel.takes(bins.condition([at]))):
        bars: list[list[int]] = []
        for at in side:
            if bars and (
                bins.values[at - 1] not in panel.cuts or rows[bars[-1]].sum() < FEWEST_ROWS
            ):
                bars[-1].append(at)
            else:
                bars.append([at])
        if len(bars) > 1 and rows[bars[-1]].sum() < FEWEST_ROWS:
            bars[-2:] = [bars[-2] + bars[-1]]
        yield from ((bins.label(joined), inside, joined) for joined in bars)


def _value_bars(bins: Bins, panel: _Panel, rows: Floats) -> Iterator[_Bar]:
    """The rule's side first. On each, the largest values and then the others together."""
    by_size = np.argsort(-rows[: bins.missing], kind="stable").tolist()
    for inside in (True, False):
        side = [at for at in by_size if panel.takes(bins.condition([at])) == inside]
        named = [at for at in side if at < bins.rest and rows[at] >= FEWEST_ROWS][:_VALUES_A_SIDE]
        yield from ((bins.label([at]), inside, [at]) for at in named)
        yield "other values", inside, [at for at in side if at not in named]
