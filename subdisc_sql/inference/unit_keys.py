"""Finding the column that names individuals, such as customers, whose rows are alike.

A job or an age also has rows that are alike, but that is what rules are for. So a column must
show both that the outcome is alike within its values, and that those name individuals.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from subdisc_sql.arrays import Floats, batched
from subdisc_sql.columns import Column, Kind
from subdisc_sql.inference.unit_census import (
    LEAST_DESIGN_EFFECT,
    Census,
    key_of,
    selected,
    source_columns,
)
from subdisc_sql.inference.unit_copies import Copies
from subdisc_sql.queries.build import (
    Sql,
    aliased,
    call,
    case,
    column,
    finite_value,
    literal,
    named,
    sql,
)
from subdisc_sql.sources.key_names import names_category, names_individual, names_key
from subdisc_sql.sources.population import Population

# A rule needs five units on each side.
_FEWEST_VALUES = 10
# Individuals are seldom fewer than the first number, and categories seldom more than the second.
_FEW_VALUES, _MANY_VALUES = 20, 30
# Outcomes are clipped at so many standard deviations, so that a long tail does not decide.
_CLIP = 1.0
# Signs of naming individuals add up to points. A key needs so many, and is clear with one more.
_KEY_POINTS = 2
# Any column that a key determines has rows that are alike too. To be the unit in place of a key
# with two more points than are needed, it must inflate a variance so many times as much.
_CLEAR_KEY_LEAD = 2
# How many standard errors of alikeness it takes: of a key that is clear, or that other columns
# bear out, and of any other. About the square of that many values must have a part in it.
_CLEAR_Z, _DOUBTFUL_Z = 2.0, 3.0
# The least correlation within a column that is no key by its name. A sample is sure to show it.
_LEAST_CORRELATION = 0.02
# Where most rows are alone in their value, the others must matter this much.
_SPARSE_DESIGN_EFFECT = 1.5
# A number is a measurement if neighbouring values are at least this much as alike as equal ones.
# Codes are often handed out by region, so it takes more of one that is a clear key otherwise.
_SMOOTH, _SMOOTH_OF_A_CLEAR_KEY = 0.5, 0.8
# Amounts and counts crowd at one end of their range, where numbers that are handed out do not.
# Their mean lies further than this from its middle, in ranges.
_LOPSIDED = 0.15
# A column is constant within a key if no more of its variance than this lies there.
_CONSTANT = 0.03
# Groups are even in size below this `unevenness`. A sample's estimate of their size is off by a
# few percent at most, and so by far less than the factor.
_EVEN, _ROOM_FOR_CHANCE = 0.25, 1.15
_COLUMNS_AT_ONCE, _MOST_ATTRIBUTES, _MOST_PERIODS, _MOST_EXAMINED = 50, 40, 6, 8


class Key(NamedTuple):
    """A column that names individuals, how much it inflates a variance, and its `points`."""

    column: Column
    design_effect: float
    points: int

    @property
    def claim(self) -> float:
        """Its claim to be the unit, where several columns could be."""
        return self.design_effect * (_CLEAR_KEY_LEAD if self.points > _KEY_POINTS + 1 else 1)


@dataclass(frozen=True)
class _Grouping:
    """The rows grouped by a column's values. Sizes are those of the whole table.

    `values` is Kish's number of them, and `size` how many rows share a row's value. `repeated` is
    the share of rows that are not alone. `unevenness` is the sizes' variance over their mean.
    So many values were `seen`, which in a sample are not all.
    A number `is_numbering` if it counts up evenly from 0 or 1 with few gaps, and `is_amount` if
    it is lopsided and leaves most of its range empty.

    The others are by outcome. `z` tests that rows of one value are alike, and `breadth` is the
    root of how many values make them so. `smoothness` is how alike the rows of neighbouring
    numbers are, as a share of that.
    """

    column: Column
    rows: float
    values: float
    seen: float
    size: float
    repeated: float
    unevenness: float
    is_amount: bool
    is_numbering: bool
    design_effect: Floats
    correlation: Floats
    z: Floats
    breadth: Floats
    smoothness: Floats

    def inflation(self, least_z: float, *, is_screen: bool = False) -> float:
        """The largest design effect of an outcome that is alike, or 0. A screen is lenient."""
        name, z = self.column.name, self.z
        slack = 0.5 if is_screen else 1
        passes = self.breadth >= slack * min(least_z, math.sqrt(self.values) / 4)
        least = LEAST_DESIGN_EFFECT
        if not names_key(name):
            passes &= self.correlation >= slack * _LEAST_CORRELATION
            if self.repeated < 0.5 and not is_screen:
                least = _SPARSE_DESIGN_EFFECT
            if self.column.kind.is_number:
                smooth = _SMOOTH_OF_A_CLEAR_KEY if self.points > _KEY_POINTS else _SMOOTH
                passes &= self.smoothness < 1 - slack * (1 - smooth)
                z = z * (1 - np.maximum(self.smoothness, 0))
        passes &= (z >= least_z) & (self.design_effect >= 1 + slack * (least - 1))
        return float(self.design_effect[passes].max(initial=0))

    @property
    def is_balanced(self) -> bool:
        """Whether each value has about the same number of rows, as only a design gives."""
        return self.unevenness < _EVEN and self.repeated > 0.9

    @property
    def may_be_balanced(self) -> bool:
        """Groups that are all about this `size` could not be many more than their rows allow."""
        return self.seen * (self.size - _EVEN) <= _ROOM_FOR_CHANCE * self.rows

    @property
    def points(self) -> int:
        """The signs in its name and in the sizes of its groups."""
        name = self.column.name
        signs = (
            (2, names_individual(name)),
            (-3, names_category(name)),
            # Individuals are many, and each has few of the rows.
            (-2, self.values < _FEW_VALUES),
            (1, self.values >= max(_MANY_VALUES, math.sqrt(self.rows) / 2)),
            (1, self.values >= max(100, math.sqrt(self.rows) / 2)),
            (1, self.is_balanced),
            # Numbers that are handed out have no gaps, and say nothing of their neighbours.
            (1, self.is_numbering and bool((self.smoothness < _SMOOTH).any())),
            (-1, self.is_amount and not names_key(name)),
        )
        return sum(points for points, holds in signs if holds)


def find_keys(
    screen: Census, whole: Population, columns: Sequence[Column], copies: Copies | None
) -> list[Key]:
    """Those of the columns that could be the unit, the one that matters most first.

    Where rows are copied, any column with many values has rows that are alike. It must then be a
    key by its name, or by how it is laid out among the originals.
    """
    groupings = _groupings(screen, [each for each in columns if _may_be_key(screen, each)])
    if screen.share < 1:
        hopeful = [each.column for each in groupings if _is_hopeful(screen, each, columns)]
        groupings = _groupings(screen.over(whole), hopeful)
    if not groupings:
        return []
    laid_out = screen.over(copies.originals if copies else whole)
    many = (each for each in groupings if each.values >= 0.95 * _FEWEST_VALUES)
    within = (_within_periods(laid_out, each, columns) for each in many)
    alike = [each for each in within if each.inflation(_CLEAR_Z)]
    keys = []
    for each in _most_promising(alike):
        layout = _layout_points(laid_out, each, columns, screen if screen.share < 1 else None)
        points = each.points + layout
        inflation = each.inflation(_CLEAR_Z if layout or points > _KEY_POINTS else _DOUBTFUL_Z)
        is_own = copies is None or layout or names_key(each.column.name)
        if points >= _KEY_POINTS and inflation and is_own:
            keys.append(Key(each.column, round(inflation, 6), points))
    # A column that only mirrors the key, such as a household's income, inflates about as much.
    most = max((each.claim for each in keys), default=0)
    return sorted(keys, key=lambda x: (x.claim < 0.8 * most, -x.points, -x.claim))


def _within_periods(census: Census, key: _Grouping, columns: Sequence[Column]) -> _Grouping:
    """The grouping, or else that of each row's difference from the mean of its period.

    Piglets all grow, which hides that each stays heavier or lighter than the others of its age.
    """
    if key.points < _KEY_POINTS or key.size < 2 or key.inflation(_CLEAR_Z):
        return key
    if (period := _period(census, key, columns)) is None:
        return key
    differences = (
        sql(":y - avg(:y) OVER (PARTITION BY :period)", y=each, period=finite_value(period))
        for each in census.outcomes
    )
    return _groupings(replace(census, outcomes=tuple(differences)), [key.column])[0]


def parent_keys(census: Census, key: Column, columns: Sequence[Column]) -> Iterator[Column]:
    """The numbers that name groups of a key's values, as districts do those of their schools.

    Such groups are numbered from 0 or 1, in step with the key, and their neighbours are not alike.
    """
    if (own := census.spans.get(key.name)) is None:
        return
    spans = ((each, census.spans.get(each.name)) for each in columns if each.name != key.name)
    numbered = [x for x, span in spans if span and span.low in (0, 1) and span.high >= _MANY_VALUES]
    for each in _groupings(census, numbered):
        query = sql(
            "SELECT sum(width) FROM (SELECT CAST(max(k) AS DOUBLE) - CAST(min(k) AS DOUBLE)"
            " AS width FROM :rows WHERE v IS NOT NULL GROUP BY v) AS groups",
            rows=selected(
                census.population, {"k": finite_value(key), "v": finite_value(each.column)}
            ),
        )
        is_rough = (each.smoothness < _SMOOTH).all()
        if is_rough and (census.population.engine.rows(query)[0][0] or 0) <= own.high - own.low:
            yield each.column


def _may_be_key(census: Census, held: Column) -> bool:
    span = census.spans.get(held.name)
    return held.kind is Kind.TEXT or bool(span and span.high - span.low >= _FEWEST_VALUES - 1)


def _is_hopeful(sample: Census, grouping: _Grouping, columns: Sequence[Column]) -> bool:
    """Whether a sample leaves room for the column to be a key. Only speed hangs on a yes."""
    if grouping.values < 0.8 * _FEWEST_VALUES or grouping.size < 1.05:
        return False
    if not names_key(grouping.column.name) and not grouping.inflation(_CLEAR_Z, is_screen=True):
        return False
    # A sample cannot show that the sizes are even, which would be one more point.
    points = grouping.points + grouping.may_be_balanced
    return points + _layout_points(sample, grouping, columns) >= _KEY_POINTS


def _most_promising(groupings: Sequence[_Grouping]) -> list[_Grouping]:
    return sorted(groupings, key=lambda x: (-x.points, -round(x.values, 6)))[:_MOST_EXAMINED]


def _layout_points(
    census: Census, key: _Grouping, columns: Sequence[Column], sample: Census | None = None
) -> int:
    """The signs in the other columns: each value comes once a period, or has attributes.

    What varies within the key in a `sample` does so in all rows, which spares a scan.
    """
    # A panel may well have few members.
    worth = 3 if key.values < _FEW_VALUES else 2
    if key.points + worth + 1 < _KEY_POINTS - (census.share < 1):
        return 0
    points = worth if _period(census, key, columns) else 0
    if key.points + points + 1 >= _KEY_POINTS - (census.share < 1):
        points += all(_has_attributes(x.population, key.column) for x in (sample, census) if x)
    return points


def _period(census: Census, key: _Grouping, columns: Sequence[Column]) -> Column | None:
    """A date or a count that tells each value's rows apart, and is well filled with them.

    In a balanced panel it may be of any type, such as the text `Q4 2010`.
    """

    def periods_in(held: Column) -> float:
        span = census.spans.get(held.name)
        return 0 if held.kind.is_temporal else span.high - span.low + 1 if span else -1

    # A value cannot have more rows than there are periods.
    fitting = (x for x in columns if x.kind.is_temporal or periods_in(x) >= 0.9 * key.size)
    periods = sorted((x for x in fitting if x != key.column), key=periods_in)[:_MOST_PERIODS]
    if key.is_balanced:
        periods += [x for x in columns if periods_in(x) < 0 and x != key.column][:_MOST_ATTRIBUTES]
    if not periods:
        return None
    fields = {"v": finite_value(key.column)} | {
        f"t{at}": finite_value(x) for at, x in enumerate(periods)
    }
    counts = [
        sql("count(DISTINCT :x)", x=each)
        for period in map(column, list(fields)[1:])
        for each in (period, call("hash", column("v"), period))
    ]
    query = sql(
        "SELECT count(*), :counts FROM :rows WHERE v IS NOT NULL",
        counts=counts,
        rows=selected(census.population, fields),
    )
    rows, *found = census.population.engine.matrix(query)[0]
    for period, times, cells in zip(periods, found[::2], found[1::2], strict=True):
        # So many rows would meet an earlier one of their value and period by chance.
        by_chance = rows * min(census.share * (key.size - 1) / max(times, 1) / 2, 1)
        if 2 <= times <= 5 * key.size and by_chance >= 10 and rows - cells <= by_chance / 30:
            return period
    return None


def _has_attributes(population: Population, key: Column) -> bool:
    """Whether some other column is constant within the key, as a customer's sex is."""
    others = [each for each in source_columns(population) if each != key][:_MOST_ATTRIBUTES]
    # A hash turns a value of any type into a number that has a variance.
    fields = {
        f"a{at}": sql("CAST(abs(:h % 1000003) AS DOUBLE)", h=call("hash", column(each.name)))
        for at, each in enumerate(others)
    }
    groups = sql(
        "SELECT count(*) AS n, :sums FROM :rows WHERE v IS NOT NULL GROUP BY v HAVING count(*) > 1",
        sums=[
            named(sql(f"{aggregate}(:a)", a=column(name)), f"{aggregate}_{name}")
            for name in fields
            for aggregate in ("avg", "var_pop")
        ],
        rows=selected(population, {"v": finite_value(key), **fields}),
    )
    figures = ["count(*)"]
    for name in fields:
        figures += [f"sum(var_pop_{name} * n) / sum(n - 1)", f"var_pop(avg_{name})"]
    query = sql(
        "SELECT :figures FROM :groups",
        figures=[sql(f"COALESCE({each}, 0)") for each in figures],
        groups=aliased(groups),
    )
    repeated, *found = population.engine.matrix(query)[0]
    within, between = np.reshape(found, (-1, 2)).T
    return bool(repeated >= _FEWEST_VALUES and (within < _CONSTANT * (between - 1e-3)).any())


def _groupings(census: Census, columns: Sequence[Column]) -> list[_Grouping]:
    """In the order of the columns. One that has no two rows of one value is left out."""
    found = {
        each.column: each
        for sort in dict.fromkeys(map(_sort_of, columns))
        for batch in batched([x for x in columns if _sort_of(x) == sort], _COLUMNS_AT_ONCE)
        for each in _of_one_kind(census, batch)
    }
    return [found[each] for each in columns if each in found]


def _sort_of(held: Column) -> tuple[Kind, str]:
    """Columns of one sort can meet in one CASE. Two collations cannot, nor UInt64 and Int64."""
    if held.is_collated:
        return held.kind, held.name
    return held.kind, held.type_name if held.kind.is_number else ""


def _of_one_kind(census: Census, columns: Sequence[Column]) -> Iterator[_Grouping]:
    share, found = census.share, census.population.engine.matrix(_pair_sums(census, columns))
    for k, *sums in found:
        distinct, rows, pairs, root_pairs, groups, neighbours, *totals = sums[: len(_SIZE_SUMS)]
        if not pairs:
            continue
        by_outcome = np.reshape(sums[len(_SIZE_SUMS) :], (-1, len(_OUTCOME_SUMS))).T
        squares, products, scaled, scaled_squares, beside = by_outcome
        held, variance = columns[int(k)], np.maximum(squares / rows, 1e-12)
        size, is_amount, is_numbering = 1 + pairs / rows / share, False, False
        if (span := census.spans.get(held.name)) and span.high > span.low:
            means = np.divide(totals, (distinct, rows))
            of_values, of_rows = abs((means - span.low) / (span.high - span.low) - 0.5) > _LOPSIDED
            is_amount = bool(of_values and 2 * distinct < span.high - span.low)
            is_numbering = bool(not of_rows and span.low in (0, 1) and distinct >= 0.8 * span.high)
        yield _Grouping(
            held,
            rows=rows / share,
            values=rows / share / size,
            seen=distinct,
            size=size,
            repeated=1 - (distinct - groups) / rows,
            unevenness=size - rows / distinct if share == 1 else math.inf,
            is_amount=is_amount,
            is_numbering=is_numbering,
            design_effect=1 + products / variance / census.size / share,
            correlation=products / variance / pairs,
            z=scaled / variance / math.sqrt(2 * groups),
            breadth=scaled / np.sqrt(np.maximum(scaled_squares, 1e-300)),
            smoothness=beside / max(neighbours, 1) / np.maximum(scaled / root_pairs, 1e-12),
        )


# Sums over a column's groups of `n` rows. A group's outcomes, less their mean over the column,
# add up to `s` and their squares to `q`, so s * s - q adds up the products of its pairs of rows.
_SIZE_SUMS = (
    *("1", "n", "n * (n - 1)", "sqrt(n * (n - 1))", "CASE WHEN n > 1 THEN 1 ELSE 0 END"),
    *("sqrt(n * n_before)", "number", "n * number"),
)
_SCALED = "(s{at} * s{at} - q{at}) / sqrt(GREATEST(n * (n - 1), 1))"
_OUTCOME_SUMS = (
    *("q{at}", "s{at} * s{at} - q{at}", _SCALED, f"power({_SCALED}, 2)"),
    "s{at} * s_before{at} / sqrt(n * GREATEST(n_before, 1))",
)


def _pair_sums(census: Census, columns: Sequence[Column]) -> Sql:
    """For each column, its position, the `_SIZE_SUMS`, and each outcome's `_OUTCOME_SUMS`."""

    def by_outcome(*templates: str) -> list[str]:
        return [each.format(at=at) for at in range(len(census.outcomes)) for each in templates]

    is_number = columns[0].kind.is_number
    keys = (key_of(census.population, each) for each in columns)
    values = [each if is_number else sql("CAST(:x AS TEXT)", x=each) for each in keys]
    positions = census.population.engine.inline_table({"k": np.arange(len(columns))})
    groups = sql(
        "SELECT k, v, CAST(count(*) AS DOUBLE) AS n, "
        + ", ".join(by_outcome("sum(y{at}) AS total{at}", "sum(y{at} * y{at}) AS squares{at}"))
        + f" FROM (SELECT k, :v AS v, {', '.join(by_outcome('y{at}'))}"
        " FROM :rows CROSS JOIN :positions) AS picked WHERE v IS NOT NULL GROUP BY k, v",
        v=case([(literal(k), column(f"v{k}")) for k in range(len(columns))], subject=sql("k")),
        rows=census.rows({f"v{k}": each for k, each in enumerate(values)}, _CLIP),
        positions=aliased(positions, "positions"),
    )
    whole, ordered = "OVER (PARTITION BY k)", "OVER (PARTITION BY k ORDER BY v)"
    means = by_outcome(f"sum(total{{at}}) {whole} / sum(n) {whole} AS m{{at}}")
    centred = by_outcome(
        "total{at} - n * m{at} AS s{at}",
        "squares{at} - m{at} * (2 * total{at} - n * m{at}) AS q{at}",
    )
    # Text has no neighbours.
    before = f"sum({{}}) {ordered[:-1]} ROWS BETWEEN 1 PRECEDING AND 1 PRECEDING)"
    if is_number:
        means += [f"{before.format('n')} AS n_before"]
        means += by_outcome(before.format("total{at}") + " AS total_before{at}")
        means += ["CAST(v AS DOUBLE) AS number"]
        centred += by_outcome("total_before{at} - n_before * m{at} AS s_before{at}")
    else:
        centred += ["1e0 AS n_before", "0e0 AS number", *by_outcome("0e0 AS s_before{at}")]
    sums = [f"COALESCE(sum({each}), 0)" for each in (*_SIZE_SUMS, *by_outcome(*_OUTCOME_SUMS))]
    return sql(
        f"SELECT k, {', '.join(sums)} FROM (SELECT *, {', '.join(centred)}"
        f" FROM (SELECT *, {', '.join(means)} FROM :groups) AS with_means) AS centred GROUP BY k",
        groups=aliased(groups, "groups"),
    )
