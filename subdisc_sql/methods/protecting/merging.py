"""Merging categories with their neighbours: in their order, or else by likeness in the data.

Of the merges that make sense, each step takes the one that removes the most information about the
secrets for each bit that it costs. That is the greedy privacy funnel of Makhdoumi, Salamatian,
Fawaz and Médard (2014), which by itself would merge opposites, since they cancel.
"""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import xlogy

from subdisc_sql.arrays import Flags, Floats, Ints
from subdisc_sql.columns import Column
from subdisc_sql.methods.auditing.contingency import Factor
from subdisc_sql.methods.auditing.survey import Survey
from subdisc_sql.methods.protecting import limits
from subdisc_sql.methods.protecting.bands import band_label, number_text
from subdisc_sql.methods.protecting.cells import Candidate, Cells
from subdisc_sql.methods.protecting.recoding import OTHER, Form, Recoding, as_label
from subdisc_sql.model.orders import gives_answer, order_of
from subdisc_sql.model.text_ranges import text_ranges
from subdisc_sql.queries.build import Sql, column, sql, union_all
from subdisc_sql.sources.population import Population

_GRADE = re.compile(r"([A-Z])(\d?)([+-]?)")
_CODE = re.compile(r"(?=.*\d)[\w .-]{3,12}")

# Groups of places among a column's named values.
_Grouping = list[tuple[int, ...]]


def in_groups(
    source: Column, populations: Sequence[Population], others: Sequence[Factor], least: int
) -> Iterator[Candidate]:
    """Ever fewer groups of a column's values. Likeness is judged on the secrets and the `others`.

    A value of fewer than `least` rows is never named, unless it is a step of a scale.
    """
    by_value = Cells.of(as_label(source), populations)
    sizes = dict(zip(by_value.codes[1:], by_value.sizes[1:], strict=True))
    scale = _scale(source, list(sizes))
    common = sorted((x for x in sizes if sizes[x] >= least), key=lambda each: -sizes[each])
    values = tuple(dict.fromkeys([*scale, *common[: limits.MOST_RELEASED_CATEGORIES]]))
    finest = Recoding(source.name, Form.GROUPS, values=values, labels=values)
    places = {code: at for at, code in enumerate(by_value.codes)}
    tables = [each[[places[x] for x in values]] for each in by_value.tables]
    if scale:
        neighbours: _Neighbours = _InOrder(len(scale))
    else:
        context = _tables_with(finest.value(source), values, others, populations[0])
        neighbours = _Alike(tables[1:], context)
    for grouping in _funnel(tables[0][:, 0], tables[1:], neighbours):
        members = ([values[at] for at in group] for group in grouping)
        labels = {x: _label(each, scale) for each in members for x in each}
        yield Candidate(
            Recoding(
                source.name,
                Form.GROUPS,
                values=values,
                labels=tuple(map(labels.__getitem__, values)),
            ),
            by_value.merged([labels.get(each, OTHER) for each in sizes]),
        )


def in_prefixes(
    source: Column, populations: Sequence[Population], survey: Survey
) -> Iterator[Candidate]:
    """Codes that start alike, such as postcodes and diagnoses, are neighbours."""
    labels = survey.commonest([source], limits.MOST_RELEASED_CATEGORIES)[source.name]
    if len(labels) > limits.FEWEST_CODES and all(map(_CODE.fullmatch, labels)):
        for characters in range(1, min(max(map(len, labels)), limits.LONGEST_PREFIX + 1)):
            recoding = Recoding(source.name, Form.PREFIX, characters=characters)
            yield Candidate(recoding, Cells.of(recoding.value(source), populations))


def _scale(source: Column, values: Sequence[str]) -> tuple[str, ...]:
    """The values in their order, if they have one. Grades such as A1 and B+ do."""
    if order := order_of(source, values):
        return order.values
    grades = {each: _GRADE.fullmatch(each) for each in values if gives_answer(each)}
    ranks = {x: (m[1], m[2], "+ -".index(m[3] or " ")) for x, m in grades.items() if m}
    letters = "".join(sorted({letter for letter, *_ in ranks.values()}))
    is_graded = len(ranks) == len(grades) > 2 and "ABCDEFGH".startswith(letters.replace("U", ""))
    return tuple(sorted(ranks, key=ranks.__getitem__)) if is_graded else ()


def _label(members: Sequence[str], scale: Sequence[str]) -> str:
    if len(members) > 1 and (ranges := text_ranges(scale)).keys() >= {*members}:
        low, high = ranges[members[0]].low, ranges[members[-1]].high
        if math.isfinite(high):
            end = number_text(high)
            return (
                f"{'from ' * (low < 0)}{number_text(low)} to {end}"
                if low > -math.inf
                else f"up to {end}"
            )
        return band_label(low, high, is_whole=False) if math.isfinite(low) else "any"
    return f"{members[0]} to {members[-1]}" if scale and len(members) > 2 else " | ".join(members)


def _tables_with(
    value: Sql, labels: Sequence[str], others: Sequence[Factor], rows: Population
) -> list[Floats]:
    """For each other column, the rows as [labels, its codes]."""
    query = "SELECT :at AS item, label, code, count(*) AS n FROM :rows GROUP BY label, code"
    parts = [
        sql(query, at=at, rows=rows.rows(extra={"label": value, "code": code}))
        for at, code in enumerate(sql("CAST(:x AS TEXT)", x=x.code(column)) for x in others)
    ]
    places = {label: at for at, label in enumerate(labels)}
    found: list[dict[str, Floats]] = [{} for _ in others]
    for at, label, code, size in rows.engine.rows(union_all(parts)) if parts else ():
        if label in places:
            found[at].setdefault(code or "", np.zeros(len(labels)))[places[label]] += size
    return [np.column_stack([each[code] for code in sorted(each)]) for each in found if each]


@dataclass(frozen=True)
class _InOrder:
    """The first so many values make a scale. The others, such as "refused", stay alone."""

    placed: int

    def may_merge(self, grouping: _Grouping) -> Flags:
        starts, ends = (np.array([group[at] for group in grouping]) for at in (0, -1))
        return np.asarray((ends[:, None] + 1 == starts) & (starts < self.placed))


class _Alike:
    """A group may join the likest of the more ordinary ones, but none that holds its opposite.

    Likeness is that of the rows, on the `secrets` and on the `others` taken together.
    """

    def __init__(self, secrets: Sequence[Floats], others: Sequence[Floats]) -> None:
        self._sides = [each for each in (secrets, others) if each]
        self._are_opposite = np.logical_or.reduce([_opposites(each) for each in self._sides])

    def may_merge(self, grouping: _Grouping) -> Flags:
        members = _membership(grouping)
        sides = [_profiles([members @ table for table in each]) for each in self._sides]
        profiles = np.hstack([profile for profile, _ in sides])
        # Chance alone puts a small group far from all others.
        squares = (profiles**2).sum(axis=1)
        lengths = squares - sum(noise for _, noise in sides)
        is_barred = members @ self._are_opposite @ members.T > 0
        is_barred |= np.eye(len(grouping), dtype=bool)
        distances = np.where(
            is_barred, np.inf, lengths[:, None] + lengths - 2 * profiles @ profiles.T
        )
        is_nearest = ~is_barred & (distances <= distances.min(axis=1, keepdims=True) + 1e-12)
        joins = is_nearest & (is_nearest.T | (squares[:, None] >= squares))
        return np.asarray(joins | joins.T)


def _opposites(tables: Sequence[Floats]) -> Flags:
    """The pairs of categories that clearly differ from the average, in opposite directions.

    A majority is near the average only because it makes it, so it is opposed to a sizeable minority
    that differs.
    """
    profiles, noise = _profiles(tables)
    lengths, shares = (profiles**2).sum(axis=1), tables[0].sum(axis=1) / max(tables[0].sum(), 1)
    freedom = max(sum(each.shape[1] - 1 for each in tables), 1)
    is_distinct = lengths > np.maximum(
        limits.DISTINCT_PROFILE, noise * (1 + 3 * math.sqrt(2 / freedom))
    )
    vanishes = (is_distinct & (shares >= limits.SIZEABLE_MINORITY))[:, None] & (shares > 0.5)
    are_apart = (is_distinct & is_distinct[:, None]) | vanishes | vanishes.T
    return np.asarray((profiles @ profiles.T < 0) & are_apart)


_Neighbours = _InOrder | _Alike


def _profiles(tables: Sequence[Floats]) -> tuple[Floats, Floats]:
    """How each row's shares differ from the average, in the metric of chi-squared per table.

    Beside that is the squared length that chance would give each row's difference.
    """
    parts, noise = [], np.zeros(len(tables[0]))
    for table in tables:
        average = table.sum(axis=0) / max(table.sum(), 1)
        sizes = table.sum(axis=1, keepdims=True)
        excess = (table - sizes * average) / np.maximum(sizes, 1)
        parts.append(excess / np.sqrt(np.maximum(average, 1e-12) * len(tables)))
        noise += (table.shape[1] - 1) / np.maximum(sizes[:, 0], 1) / len(tables)
    return np.hstack(parts), noise


def _membership(grouping: _Grouping) -> Floats:
    members = np.zeros((len(grouping), sum(map(len, grouping))))
    for at, group in enumerate(grouping):
        members[at, list(group)] = 1
    return members


def _funnel(
    sizes: Floats, tables: Sequence[Floats], neighbours: _Neighbours
) -> Iterator[_Grouping]:
    grouping: _Grouping = [(at,) for at in range(len(sizes))]
    freedom = sum(table.shape[1] - 1 for table in tables)
    while grouping:
        yield grouping
        first, second = np.nonzero(np.triu(neighbours.may_merge(grouping), 1))
        if not len(first):
            return
        members = _membership(grouping)
        own = members @ sizes
        removed = sum(_leakage_removed(members @ table, first, second) for table in tables)
        gains = np.maximum(2 * removed - freedom - 2 * math.sqrt(2 * freedom), 0)
        best = np.argmax(((gains + 1e-3) / _mixing(own[first], own[second])).round(12))
        kept, gone = int(first[best]), int(second[best])
        grouping = [
            tuple(sorted(group + grouping[gone])) if at == kept else group
            for at, group in enumerate(grouping)
            if at != gone
        ]


def _mixing(first: Floats, second: Floats) -> Floats:
    """The nats that are lost when groups of these sizes can no longer be told apart."""
    return np.asarray(
        xlogy(first + second, first + second) - xlogy(first, first) - xlogy(second, second)
    )


def _leakage_removed(table: Floats, first: Ints, second: Ints) -> Floats:
    """The nats about the class that are lost when these rows of a table merge."""
    sizes = table.sum(axis=1)
    return np.asarray(
        _mixing(sizes[first], sizes[second]) - _mixing(table[first], table[second]).sum(axis=1)
    )
