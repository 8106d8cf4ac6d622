"""The SQL of fuzzy sums, on rows that hold their position among each column's terms.

A row's memberships in all the terms of a column are one number, its position: 2.25 is 0.75 in
cell 2 and 0.25 in cell 3.
"""

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise, product
from typing import NamedTuple

from sqlglot import exp

from subdisc_sql.queries.build import (
    Sql,
    aliased,
    all_of,
    call,
    case,
    column,
    folded,
    literal,
    named,
    sql,
    union_all,
)
from subdisc_sql.results.rule_set import TNorm

# The position of a value that is in no cell.
NOWHERE = -2
# Every row is in cell 0 of this axis.
NO_AXIS = -1
_LONGEST_CASE = 8


def among_triangles(name: str, peaks: Sequence[float], if_missing: int) -> Sql:
    """Write a value's position among the triangles that have these peaks."""

    def number() -> Sql:
        return exp.Cast(this=column(name), to=exp.DataType(this=exp.DataType.Type.DOUBLE))

    ramps = [
        (
            exp.LT(this=number(), expression=literal(right)),
            sql(":at + (:x - :left) / :width", at=at, x=number(), left=left, width=right - left),
        )
        for at, (left, right) in enumerate(pairwise(peaks))
    ]
    missing = (sql(":x IS NULL", x=column(name)), literal(if_missing))
    below = (exp.LTE(this=number(), expression=literal(peaks[0])), literal(0))
    return case([missing, below, *ramps], literal(len(peaks) - 1))


def from_degree(value: Sql) -> Sql:
    """A ready-made membership, as the position beside a lone cell 0."""
    return sql("1 - COALESCE(CAST(:x AS DOUBLE), 0)", x=value)


def position_on(axes: Sequence[int], chooser: str) -> Sql:
    """The row's position on whichever of the sorted `axes` the column `chooser` names."""
    if len(axes) <= _LONGEST_CASE:
        positions = [
            (literal(axis), literal(0) if axis == NO_AXIS else column(f"p{axis}")) for axis in axes
        ]
        return case(positions[:-1], positions[-1][1], subject=column(chooser))
    middle = len(axes) // 2
    is_early = exp.LT(this=column(chooser), expression=literal(axes[middle]))
    early, late = (position_on(half, chooser) for half in (axes[:middle], axes[middle:]))
    return case([(is_early, early)], late)


# Positions hold memberships to about 15 digits, so comparisons leave this much room.
SLACK = 1e-12


class CellRange(NamedTuple):
    """The cells from `low` to `high` of an axis. If the axis is fuzzy, they are one cell."""

    axis: int
    low: int
    high: int
    is_crisp: bool


def t_norm_of(t_norm: TNorm, *degrees: Sql) -> Sql:
    if t_norm is TNorm.MINIMUM and len(degrees) > 1:
        return call("LEAST", *degrees)
    return folded(exp.Mul, degrees)


def fired_by_list(
    rows: Sql,
    carried: Sequence[str],
    ranges: Sequence[CellRange],
    picks: Sql,
    length: int,
    t_norm: TNorm,
) -> Sql:
    """Select each row with each premise that it meets, and its degree `m`. Quick to plan.

    A premise is a row of `picks`. Its `length` columns `pick0`, `pick1`, ... are places in a list
    of degrees: 1 stands for no condition, and the `ranges` follow.
    """
    degrees = [_certain(), *map(_degree, ranges)]
    if t_norm is TNorm.PRODUCT:
        degrees = [call("GREATEST", literal(0), degree) for degree in degrees]
    names = [f"pick{at}" for at in range(length)]
    every = sql(
        "SELECT :carried, picks.*, :m AS m"
        " FROM (SELECT :carried, :degrees AS degrees FROM :rows) AS t CROSS JOIN :picks",
        carried=[column(name) for name in carried],
        m=t_norm_of(
            t_norm, *(call("list_extract", column("degrees"), column(name)) for name in names)
        ),
        degrees=exp.Array(expressions=degrees),
        rows=rows,
        picks=aliased(picks, "picks"),
    )
    return above(every, 0.0)


def fired_by_branch(
    rows: Sql,
    carried: Sequence[str],
    premises: Sequence[Sequence[CellRange]],
    labels: Mapping[str, Sequence[int]],
    t_norm: TNorm,
) -> Sql:
    """Select each row with the `labels` and degree `m` of each premise it meets. Quick to run.

    Every premise gets a scan of its own, and the engine runs those side by side.
    """

    def branch(at: int, premise: Sequence[CellRange]) -> Sql:
        return sql(
            "SELECT :fields, :m AS m FROM :rows WHERE :is_met",
            fields=[
                *map(column, carried),
                *(named(literal(values[at]), name) for name, values in labels.items()),
            ],
            m=_degree_if_met(premise, t_norm),
            rows=rows,
            is_met=_is_met(premise),
        )

    return union_all([branch(at, premise) for at, premise in enumerate(premises)])


def above(fired: Sql, degree: float) -> Sql:
    """Keep the firings that pass a degree."""
    return sql("SELECT * FROM :fired WHERE m > :degree", fired=aliased(fired), degree=degree)


def merged(rows: Sql, ranges: Sequence[CellRange], row_ordinal: Callable[..., Sql]) -> Sql:
    """Merge the rows of a class that the crisp `ranges` cannot tell apart."""
    ends: dict[int, set[int]] = {}
    for each in ranges:
        ends.setdefault(each.axis, set()).update((each.low - 1, each.high))
    positions = []
    for axis, own in ends.items():
        blocks = [
            (exp.LTE(this=column(f"p{axis}"), expression=literal(end)), literal(end))
            for end in sorted(own)
        ]
        positions.append(named(case(blocks, literal(max(own) + 1)), f"p{axis}"))
    keys = [column(f"p{axis}") for axis in ends]
    return sql(
        "SELECT :id AS id, t.* FROM (SELECT cls, sum(w) AS w, :keys"
        " FROM (SELECT cls, w, :positions FROM :rows) AS t GROUP BY cls, :keys) AS t",
        id=row_ordinal([], keys),
        keys=keys,
        positions=positions,
        rows=rows,
    )


def firing_degree(premise: Sequence[CellRange], t_norm: TNorm) -> Sql:
    """The degree to which a row meets a premise, from 0 to 1."""
    return case([(_is_met(premise), _degree_if_met(premise, t_norm))], literal(0.0))


def uncovered(rows: Sql, degree: Sql, at_least: float) -> Sql:
    """Keep the rows whose firing `degree` is 0, or below `at_least`."""
    most = max(at_least - SLACK, 0.0)
    return sql("SELECT * FROM :rows WHERE :degree <= :most", rows=rows, degree=degree, most=most)


def with_covers(rows: Sql, degrees: Sequence[Sql]) -> Sql:
    """Give each row the sum of its firing degrees, `times`, and the largest, `most`."""
    names = [column(f"fired{at}") for at in range(len(degrees))]
    fields = [named(degree, name.name) for degree, name in zip(degrees, names, strict=True)]
    return aliased(
        sql(
            "SELECT t.*, :times AS times, :most AS most FROM :rows",
            rows=aliased(sql("SELECT t.*, :fields FROM :rows", fields=fields, rows=rows)),
            times=folded(exp.Add, [each.copy() for each in names]),
            most=call("GREATEST", literal(0.0), *names),
        )
    )


def sigma_counts(degree: Sql, fuzzy_classes: int, t_norm: TNorm) -> list[Sql]:
    """The weighted sum of a degree, then of its intersection with each fuzzy class."""
    within = [t_norm_of(t_norm, degree.copy(), column(f"d{at}")) for at in range(fuzzy_classes)]
    return [sql("sum(w * :degree)", degree=each) for each in (degree, *within)]


def alpha_cut(degree: Sql, alpha: float) -> Sql:
    """Turn a degree below `alpha` into 0."""
    return sql("CASE WHEN :m >= :alpha THEN :m ELSE 0 END", m=degree, alpha=alpha - SLACK)


class PlacedRows(NamedTuple):
    """A table whose rows are each in one `cell` or between two, with their `degrees` there."""

    rows: Sql
    cell: Sql
    degrees: list[Sql]


def spread(
    rows: Sql, degrees: Sequence[Sql], chooser: str, axes: Sequence[int], t_norm: TNorm | None
) -> PlacedRows:
    """Pair each of the `degrees` with the row's cell on the axis that `chooser` names.

    Only fuzzy axes need a `t_norm`. Each degree then gives two: with that cell and with the next.
    """
    if list(axes) == [NO_AXIS]:
        # Engines differ on grouping by a constant.
        return PlacedRows(rows, sql("cls * 0"), list(degrees))
    name = f"on_{chooser}"
    place = named(position_on(axes, chooser), name)
    placed = aliased(sql("SELECT *, :place FROM :rows", place=place, rows=rows))
    if t_norm is None:
        return PlacedRows(placed, column(name), list(degrees))
    shares = ("1 + floor(:p) - :p", ":p - floor(:p)")
    fields = [
        named(t_norm_of(t_norm, degree.copy(), sql(share, p=column(name))), f"{name}{at}")
        for at, (degree, share) in enumerate(product(degrees, shares))
    ]
    return PlacedRows(
        aliased(sql("SELECT *, :fields FROM :rows", fields=fields, rows=placed)),
        sql("floor(:p)", p=column(name)),
        [column(each.alias) for each in fields],
    )


def paired(fired: Sql, wanted: Sql) -> Sql:
    """Join each premise's rows to its axes. `wanted` is a table of (pair, parent, axis)."""
    query = "SELECT t.*, pair, axis FROM :fired JOIN :wanted ON parent = premise"
    return aliased(sql(query, fired=fired, wanted=aliased(wanted, "wanted")))


def _is_met(premise: Sequence[CellRange]) -> Sql:
    return all_of([_touches(each) for each in premise])


def _degree_if_met(premise: Sequence[CellRange], t_norm: TNorm) -> Sql:
    degrees = [_degree(each) for each in premise if not each.is_crisp]
    return t_norm_of(t_norm, *degrees or [_certain()])


def _certain() -> Sql:
    return sql("CAST(1 AS DOUBLE)")


def _degree(cell_range: CellRange) -> Sql:
    """Below 0 for a row that is far from a fuzzy cell."""
    if cell_range.is_crisp:
        return exp.Cast(this=_touches(cell_range), to=exp.DataType(this=exp.DataType.Type.INT))
    distance = exp.Sub(this=column(f"p{cell_range.axis}"), expression=literal(cell_range.low))
    return exp.Sub(this=literal(1), expression=exp.Abs(this=distance))


def _touches(cell_range: CellRange) -> Sql:
    axis, low, high, is_crisp = cell_range
    if is_crisp:
        return exp.Between(this=column(f"p{axis}"), low=literal(low), high=literal(high))
    return exp.And(
        this=exp.GT(this=column(f"p{axis}"), expression=literal(low - 1)),
        expression=exp.LT(this=column(f"p{axis}"), expression=literal(high + 1)),
    )
