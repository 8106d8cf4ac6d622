"""Why a rule stands: the target along each of its columns, where its other conditions hold."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import numpy as np
from sqlglot import exp

from subdisc_sql.arrays import Floats
from subdisc_sql.columns import Value
from subdisc_sql.counting.features.cuts import find_cuts, typed_value
from subdisc_sql.counting.features.profile import Categories, Histogram, Profile, profile_columns
from subdisc_sql.model.conditions import (
    Condition,
    Conjunction,
    IsMissing,
    Operator,
    between,
    columns_read,
    one_of,
)
from subdisc_sql.model.options import Options
from subdisc_sql.model.significance import Tally
from subdisc_sql.queries.build import (
    Sql,
    case,
    first_passed,
    folded,
    literal,
    sql,
    union_all,
)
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


@dataclass(frozen=True)
class _Panel:
    """A column of the rule at `place`: the rule's `own` conditions on it, and the `others`."""

    place: int
    own: Conjunction
    others: Conjunction

    @property
    def values(self) -> list[Value]:
        """The values that the rule names on this column."""
        return [value for each in self.own for value in getattr(each, "values", ())]

    def takes(self, part: Condition) -> bool:
        return all(map(part.implies, self.own))


class _Ranges:
    """An ordered column's cells: between round quantiles and the rules' cuts, and then missing."""

    operators = (Operator.ABOVE, Operator.AT_MOST, Operator.OUTSIDE, Operator.MISSING)

    def __init__(self, histogram: Histogram, panels: Sequence[_Panel]) -> None:
        self.column = histogram.column
        name, kind = self.column.name, self.column.kind
        usual, finer = (
            [typed_value(cut, kind) for cut in find_cuts(histogram, "quantile", parts).values()]
            for parts in (_RANGES, _FINER_RANGES)
        )
        self._edges_of: dict[_Panel, set[Any]] = {}
        for panel in panels:
            # A rule on a tail is cut in three, to show whether the target steps or slopes there.
            inside = [cut for cut in finer if panel.takes(one_of(name, kind, [cut]))]
            is_narrow = 0 < len(inside) < 2 * _FINER_RANGES / _RANGES
            more = [inside[len(inside) * third // 3] for third in (1, 2)] if is_narrow else []
            self._edges_of[panel] = {*usual, *more, *panel.values}
        self._edges = sorted(set().union(*self._edges_of.values()))
        self.count = len(self._edges) + 2

    def code(self, value: Sql) -> Sql:
        def is_up_to(at: int) -> Sql:
            return sql(":x <= :edge", x=value, edge=literal(self._edges[at]))

        return first_passed(is_up_to, 0, len(self._edges))

    def bins(self, panel: _Panel, rows: Floats) -> Iterator[tuple[str, bool, list[int]]]:
        """Each bin's label, whether the rule takes it in, and its cells."""
        ends, kept = [None, *self._edges, None], self._edges_of[panel]

        def span(cells: Sequence[int]) -> Condition:
            low, high, kind = ends[cells[0]], ends[cells[-1] + 1], self.column.kind
            if kind.is_whole and isinstance(low, int) and high == low + 1:
                return one_of(self.column.name, kind, [high])
            return between(self.column.name, kind, low, high)

        for inside, side in groupby(range(self.count - 1), lambda at: panel.takes(span([at]))):
            merged: list[list[int]] = []
            for at in side:
                if merged and (ends[at] not in kept or rows[merged[-1]].sum() < FEWEST_ROWS):
                    merged[-1].append(at)
                else:
                    merged.append([at])
            if len(merged) > 1 and rows[merged[-1]].sum() < FEWEST_ROWS:
                merged[-2:] = [merged[-2] + merged[-1]]
            for cells in merged:
                is_all = len(cells) == self.count - 1
                yield "any value" if is_all else span(cells).brief, inside, cells


class _Values:
    """A category column's cells: the commonest values and the rules', all others, and missing."""

    operators = (Operator.EQUALS, Operator.DIFFERS, Operator.IN, Operator.NOT_IN, Operator.MISSING)

    def __init__(self, categories: Categories, panels: Sequence[_Panel]) -> None:
        self.column = categories.column
        commonest = np.argsort(-categories.counts.sum(axis=1).round(6), kind="stable")
        named = [value for each in panels for value in each.values]
        self._values = list(
            dict.fromkeys([*named, *(categories.values[at] for at in commonest[:_COMMON_VALUES])])
        )
        self.count = len(self._values) + 2

    def code(self, value: Sql) -> Sql:
        branches = [(literal(each), literal(at)) for at, each in enumerate(self._values)]
        return case(branches, literal(len(branches)), subject=value)

    def bins(self, panel: _Panel, rows: Floats) -> Iterator[tuple[str, bool, list[int]]]:
        """The rule's side first. On each, the largest values and then the others together."""
        name, kind = self.column.name, self.column.kind
        parts = [one_of(name, kind, [value]) for value in self._values]
        parts.append(one_of(name, kind, self._values, negated=True))
        by_size = np.argsort(-rows[: len(parts)], kind="stable").tolist()
        for inside in (True, False):
            side = [at for at in by_size if panel.takes(parts[at]) == inside]
            named = [at for at in side if at < len(self._values) and rows[at] >= FEWEST_ROWS]
            yield from ((parts[at].brief, inside, [at]) for at in named[:_VALUES_A_SIDE])
            yield "other values", inside, [at for at in side if at not in named[:_VALUES_A_SIDE]]


_Cells = _Ranges | _Values


def with_breakdowns(
    rule_set: RuleSet, population: Population, options: Options, profile: Profile | None = None
) -> RuleSet:
    """Give the first rules their `breakdown`, by one statement that scans once for each column.

    A raw search goes without. `profile` is that of the population, if it is at hand.
    """
    if options.raw or not rule_set.rules:
        return rule_set
    if profile is None:
        population = population.with_derived(rule_set.derived)
        features = tuple(map(population.relation.column, rule_set.columns))
        population = one_spelling_each(replace(population, features=features))
        profile = profile_columns(population, options)
    columns = list(_columns(rule_set, population.size, profile))
    if not columns:
        return rule_set
    found = population.engine.matrix(
        union_all([_grouped(population, at, *each) for at, each in enumerate(columns)])
    )
    classes = rule_set.classes_under(population.target)
    bins: dict[tuple[int, str], list[Bin]] = {}
    for at, (axis, panels) in enumerate(columns):
        groups = found[found[:, 0] == at, 1:]
        for bit, panel in enumerate(panels):
            own = groups[groups[:, 0].astype(np.int64) >> bit & 1 == 1, 1:]
            counted = _bins(population, axis, panel, own, classes[panel.place])
            bins[panel.place, axis.column.name] = counted
    rules = []
    for place, rule in enumerate(rule_set.rules[:MOST_RULES]):
        names = dict.fromkeys(each.column for each in rule.conditions)
        own_bins = (each for name in names for each in bins.get((place, name), ()))
        rules.append(replace(rule, breakdown=tuple(own_bins)))
    return replace(rule_set, rules=(*rules, *rule_set.rules[MOST_RULES:]))


def _columns(
    rule_set: RuleSet, rows: int, profile: Profile
) -> Iterator[tuple[_Cells, list[_Panel]]]:
    """Each column's cells, and the panels whose conditions those cells can tell apart."""
    every = [each for each in _panels(rule_set, rows) if len(each.values) <= _MOST_VALUES]
    for counts in profile.columns:
        allowed = (_Values if isinstance(counts, Categories) else _Ranges).operators
        panels = [
            panel
            for panel in (_with_ranges(each, counts) for each in every)
            if all(x.column == counts.column.name and x.operator in allowed for x in panel.own)
        ]
        if panels and isinstance(counts, Categories):
            yield _Values(counts, panels), panels
        elif panels and isinstance(counts, Histogram):
            ranges = _Ranges(counts, panels)
            if ranges.count > 2:
                yield ranges, panels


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


def _grouped(population: Population, number: int, axis: _Cells, panels: Sequence[_Panel]) -> Sql:
    """The sums by cell, class, and the panels whose other conditions hold, as bits."""
    value = population.field(axis.column.name)
    bit_if = "CASE WHEN :test THEN :bit ELSE 0 END"
    bits = [
        sql(bit_if, test=population.test(each.others), bit=1 << at)
        for at, each in enumerate(panels)
    ]
    names = [axis.column.name, *columns_read(x for each in panels for x in each.others)]
    return sql(
        "SELECT :number, panels, cell, cls, :sums FROM (SELECT *, :bits AS panels,"
        " CASE WHEN :x IS NULL THEN :missing ELSE :code END AS cell FROM :rows) AS coded"
        " WHERE panels > 0 GROUP BY panels, cell, cls",
        number=number,
        sums=[*population.sums(), *population.moments()],
        bits=folded(exp.Add, bits),
        x=value,
        missing=axis.count - 1,
        code=axis.code(value),
        rows=population.rows(names, extra=population.amounts),
    )


def _bins(
    population: Population, axis: _Cells, panel: _Panel, groups: Floats, class_index: int
) -> list[Bin]:
    """`groups` has a row's cell, its class and its sums."""
    sums = np.zeros((axis.count, population.class_count, groups.shape[1] - 2))
    np.add.at(sums, tuple(groups[:, :2].astype(np.int64).T), groups[:, 2:])
    rows, missing = sums[..., 0].sum(axis=1), IsMissing(axis.column.name, axis.column.kind)
    parts = [*axis.bins(panel, rows), (missing.brief, panel.takes(missing), [axis.count - 1])]
    if not (parts := [each for each in parts if rows[each[2]].sum() >= FEWEST_ROWS]):
        return []
    merged = np.array([sums[cells].sum(axis=0) for *_, cells in parts])
    counts, moments = np.split(merged, [merged.shape[-1] - len(population.amounts)], axis=-1)
    totals = Sums(Tally.of(counts), moments.sum(axis=1))
    estimates = population.target.estimate(totals, np.full(len(parts), class_index))
    return [
        Bin(axis.column.name, label, round(size), defined(estimate), inside)
        for (label, inside, _), size, estimate in zip(
            parts, totals.rows.tolist(), estimates, strict=True
        )
    ]
