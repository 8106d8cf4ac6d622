"""Fuzzy sums in SQL.

A row's memberships in all the terms of a column are one number, its position: 2.25 is 0.75 in
cell 2 and 0.25 in cell 3. Premises are rows of small inline tables, not expressions, so that a
statement's size does not grow with their number.
"""

from collections.abc import Sequence
from itertools import pairwise

from sqlglot import exp

from subdisc_sql.queries.build import Sql, aliased, case, column, literal, named, sql
from subdisc_sql.rules.rule_set import TNorm
from subdisc_sql.rules.values import Value

# The position of a value that is in no cell.
NOWHERE = -2
# Positions hold memberships to about 15 digits, so comparisons leave this much room.
SLACK = 1e-12
_LONGEST_CASE = 8


def among_triangles(value: Sql, peaks: Sequence[float], if_missing: int) -> Sql:
    number = sql("CAST(:x AS DOUBLE)", x=value)
    ramps = [
        (
            sql(":x < :right", x=number, right=right),
            sql(":at + (:x - :left) / :width", at=at, x=number, left=left, width=right - left),
        )
        for at, (left, right) in enumerate(pairwise(peaks))
    ]
    missing = (sql(":x IS NULL", x=value), literal(if_missing))
    below = (sql(":x <= :peak", x=number, peak=peaks[0]), literal(0))
    return case([missing, below, *ramps], literal(len(peaks) - 1))


def among_ranges(name: str, cuts: Sequence[Value | None], if_missing: int) -> Sql:
    """A CASE within a CASE, which is quick both to plan and to run."""

    def at_most(cell: int) -> Sql:
        return exp.LTE(this=column(name), expression=literal(cuts[cell]))

    def within(cells: range) -> Sql:
        return case([(at_most(cell), literal(cell)) for cell in cells[:-1]], literal(cells[-1]))

    cells = range(len(cuts) + 1)
    *blocks, last = (cells[start : start + _LONGEST_CASE] for start in cells[::_LONGEST_CASE])
    missing = (sql(":x IS NULL", x=column(name)), literal(if_missing))
    return case([missing, *((at_most(each[-1]), within(each)) for each in blocks)], within(last))


def among_categories(value: Sql, categories: Sequence[Sql], if_missing: int) -> Sql:
    found = [(category, literal(at)) for at, category in enumerate(categories)]
    present = case(found, literal(NOWHERE), subject=value.copy())
    return case([(sql(":x IS NULL", x=value), literal(if_missing))], present)


def from_degree(value: Sql) -> Sql:
    """A ready-made membership, as the position beside a lone cell 0."""
    return sql("1 - COALESCE(CAST(:x AS DOUBLE), 0)", x=value)


def position_on(axes: Sequence[int]) -> Sql:
    """The row's position on whichever of the sorted `axes` the column `axis` names."""
    if len(axes) <= _LONGEST_CASE:
        positions = [(literal(axis), column(f"p{axis}")) for axis in axes]
        return case(positions[:-1], positions[-1][1], subject=column("axis"))
    middle = len(axes) // 2
    is_early = exp.LT(this=column("axis"), expression=literal(axes[middle]))
    return case([(is_early, position_on(axes[:middle]))], position_on(axes[middle:]))


def both(t_norm: TNorm, first: Sql, second: Sql) -> Sql:
    template = "LEAST(:a, :b)" if t_norm is TNorm.MINIMUM else ":a * :b"
    return sql(template, a=first, b=second)


def firing(
    rows: Sql, steps: Sequence[tuple[Sql, Sequence[int]]], t_norm: TNorm, at_least: float
) -> Sql:
    """Each of the `rows` once for every `premise` that it meets, to a degree `m` above 0.

    The premises are the paths of a trie. Each step is a table of its edges (parent, child,
    axis, low, high) with the axes that they use; an edge holds from cell `low` to `high`.
    """
    node, degree = literal(0), sql("CAST(1 AS DOUBLE)")
    for level, (edges, axes) in enumerate(steps):
        in_cells = sql(
            "LEAST(1, 1 + (high - low) / 2e0 - abs(:p - (high + low) / 2e0))", p=position_on(axes)
        )
        step = sql(
            "SELECT t.*, :fields FROM :rows JOIN :edges ON parent = :node",
            fields=[
                named(column("child"), f"node{level}"),
                named(both(t_norm, degree, in_cells), f"m{level}"),
            ],
            rows=rows,
            edges=aliased(edges, "edges"),
            node=node,
        )
        node, degree = column(f"node{level}"), column(f"m{level}")
        query = "SELECT * FROM :step WHERE :m > :floor"
        floor = max(at_least - SLACK, 0.0)
        rows = aliased(sql(query, step=aliased(step), m=degree, floor=floor))
    fields = [named(node, "premise"), named(degree, "m")]
    return aliased(sql("SELECT t.*, :fields FROM :rows", fields=fields, rows=rows))


def uncovered(rows: Sql, fired: Sql) -> Sql:
    return sql(
        "SELECT * FROM :rows WHERE NOT EXISTS (SELECT 1 FROM :covered WHERE covered.id = t.id)",
        rows=rows,
        covered=aliased(sql("SELECT id FROM :fired", fired=fired), "covered"),
    )


def with_covers(rows: Sql, fired: Sql) -> Sql:
    """The rows with the sum of their firing degrees, `times`, and the largest, `most`."""
    covers = sql("SELECT id, sum(m) AS total, max(m) AS top FROM :fired GROUP BY id", fired=fired)
    return aliased(
        sql(
            "SELECT t.*, COALESCE(total, 0) AS times, COALESCE(top, 0) AS most"
            " FROM :rows LEFT JOIN :covers ON covers.id = t.id",
            rows=rows,
            covers=aliased(covers, "covers"),
        )
    )


def sigma_counts(degree: Sql, fuzzy_classes: int, t_norm: TNorm) -> list[Sql]:
    """The weighted sum of a degree, then of its intersection with each fuzzy class."""
    within = [both(t_norm, degree.copy(), column(f"d{at}")) for at in range(fuzzy_classes)]
    return [sql("sum(w * :degree)", degree=each) for each in (degree, *within)]


def alpha_cut(degree: Sql, alpha: float) -> Sql:
    return sql("CASE WHEN :m >= :alpha THEN :m ELSE 0 END", m=degree, alpha=alpha - SLACK)


def by_cell(
    fired: Sql, wanted: Sql, axes: Sequence[int], t_norm: TNorm, sums: Sequence[Sql]
) -> Sql:
    """`sums` of `here` and `beyond`, the premise's degree with the two cells that a row touches.

    `wanted` is a table of (pair, parent, axis): which premise to extend along which axis.
    """
    placed = sql(
        "SELECT t.*, pair, :p AS p FROM :fired JOIN :wanted ON parent = premise",
        p=position_on(axes),
        fired=fired,
        wanted=aliased(wanted, "wanted"),
    )
    split = sql(
        "SELECT t.*, CAST(floor(p) AS INTEGER) AS cell, :here AS here, :beyond AS beyond"
        " FROM :placed",
        here=both(t_norm, column("m"), sql("1 + floor(p) - p")),
        beyond=both(t_norm, column("m"), sql("p - floor(p)")),
        placed=aliased(placed),
    )
    return sql(
        "SELECT pair, cls, cell, :sums FROM :split GROUP BY pair, cls, cell",
        sums=sums,
        split=aliased(split),
    )
