"""k-anonymity, l-diversity, t-closeness, and the risk of re-identification in a population.

Statements read `cells`: one row per group and sensitive value `y`, with its `keys` and a row
count `n`. Groups are told apart by GROUP BY and PARTITION BY alone, where NULL equals NULL.
"""

import math
from collections.abc import Sequence

from subdisc_sql.columns import Kind
from subdisc_sql.engines.base import Engine
from subdisc_sql.errors import InputError
from subdisc_sql.methods.auditing.contingency import quantity
from subdisc_sql.methods.auditing.options import AuditOptions
from subdisc_sql.methods.auditing.people import People, counting_people
from subdisc_sql.methods.auditing.sensitive import is_ordered, nothing_to_infer
from subdisc_sql.model.messages import Message
from subdisc_sql.queries.build import Sql, aliased, column, finite_value, sql
from subdisc_sql.results.audit import Anonymity, Reidentification
from subdisc_sql.sources.population import Population
from subdisc_sql.text import counted

# Two equally frequent values have an entropy l of 2, which floating point puts just below it.
_ROUNDING = 1e-9


def measure_anonymity(people: People, options: AuditOptions) -> Anonymity:
    """Group all released rows by `--quasi`. The figures are of sensitive values, not classes.

    For an ordered column, t is the earth mover's distance over the ranks of its values.
    """
    released = people.rows
    engine, quasi = released.engine, options.quasi
    sensitive = released.relation.column(options.sensitive)
    for name in quasi:
        if (found := released.relation.column(name)).kind is Kind.OTHER:
            raise InputError(f"--quasi cannot group by {name!r}, which holds {found.type_name}.")
    # Without any quasi-identifier, all rows are one group, as they are of one class.
    keys = [released.field(name) for name in quasi] or [column("cls")]
    rows = released.rows(quasi, extra={"y": finite_value(sensitive), "person": people.person})
    with engine.scratch_scope():
        query = "SELECT :keys, y, count(*) AS n FROM :rows GROUP BY :keys, y"
        cells = engine.materialise(sql(query, keys=keys, rows=rows))
        [(k, distinct, groups, small, failing)] = engine.rows(_sizes(rows, keys, options))
        [(entropy, known)] = engine.rows(_least_entropy(cells, keys))
        if not known:
            raise nothing_to_infer(sensitive, "no value in any row")
        if is_ordered(sensitive, options):
            t = _ordered_distance(engine, rows, cells, keys)
        else:
            [(t,)] = engine.rows(_categorical_distance(cells, keys, int(known)))
    return Anonymity(
        quasi=tuple(quasi),
        k=int(k),
        l=int(distinct),
        entropy_l=min(math.floor(entropy + _ROUNDING), int(distinct)),
        p=int(distinct),
        t=max(0.0, round(float(t), 12)),
        groups=int(groups),
        small_group_rows=int(small),
        failing_rows=int(failing),
    )


def failed_gates(found: Anonymity, options: AuditOptions) -> tuple[Message, ...]:
    """Word each of `--min-k`, `--min-l` and `--max-t` that is not met."""
    group = f"A group that agrees on {', '.join(found.quasi)}" if found.quasi else "The table"
    failed = []
    if found.k < (options.min_k or 0):
        people = counted(found.k, "person")
        failed.append(f"{group} has only {people}, but k must be {options.min_k}.")
    if found.l < (options.min_l or 0):
        values = f"{counted(found.l, 'value')} of {options.sensitive}"
        failed.append(f"{group} has only {values}, but l must be {options.min_l}.")
    if options.max_t is not None and found.t > options.max_t:
        failed.append(f"{group} has a t of {found.t:.3g}, over the limit of {options.max_t:g}.")
    return tuple(map(Message, failed))


def measure_reidentification(released: Population, options: AuditOptions) -> Reidentification:
    """Benedetti and Franconi's individual risk, in the approximation that sdcMicro defaults to.

    A group of f rows whose weights add up to F has a sampling rate p = f / F. With no `--quasi`,
    rows are grouped by every released column.
    """
    weight = released.relation.column(str(options.weight))
    quasi = options.quasi or tuple(each.name for each in released.features if each != weight)
    if not (weight.kind.is_number and quasi):
        raise InputError(
            f"--weight needs a column of numbers beside others to group by, not {weight.name!r}."
        )
    groups = sql(
        """SELECT count(*) AS f, sum(weight) AS total,
                  count(CASE WHEN weight > 0 AND weight < 1e18 THEN 1 END) AS valid
           FROM :rows GROUP BY :keys""",
        rows=released.rows(quasi, extra={"weight": quantity(weight)}),
        keys=[released.field(name) for name in quasi],
    )
    # Near p = 1 the formulas lose their digits, and tend to 1 / f.
    query = """SELECT sum(f - valid), sum(total), sum(f), sum(f * risk), max(risk) FROM (
        SELECT *, CASE WHEN p > 0.999999 THEN 1e0 / f
                       WHEN f = 1 THEN -p / (1 - p) * ln(p)
                       WHEN f = 2 THEN p / (1 - p) + power(p / (1 - p), 2) * ln(p)
                       ELSE p / (f - 1 + p) END AS risk
        FROM (SELECT *, CASE WHEN valid = f THEN f / total END AS p FROM :groups) AS rates
    ) AS risks"""
    [(invalid, population, rows, expected, highest)] = released.engine.rows(
        sql(query, groups=aliased(groups))
    )
    if invalid:
        raise InputError(
            f"--weight needs a number above 0 in every row, but {weight.name!r} has none in "
            f"{counted(int(invalid), 'row')}."
        )
    if population < 0.99 * int(rows):
        raise InputError(
            f"--weight must say how many people each row stands for, but {weight.name!r} adds up "
            "to less than the number of rows."
        )
    return Reidentification(quasi, population, expected, expected / int(rows), highest)


def _ordered_distance(engine: Engine, rows: Sql, cells: Sql, keys: Sequence[Sql]) -> float:
    # `i` is a value's rank from 1, `c` the rows up to and with it, and `s` the running sum of `c`.
    ranked = """SELECT *, sum(c) OVER (ORDER BY y) AS s FROM (
        SELECT y, n, sum(1e0) OVER (ORDER BY y) AS i, sum(n) OVER (ORDER BY y) AS c FROM (
            SELECT y, CAST(sum(n) AS DOUBLE) AS n FROM :cells WHERE y IS NOT NULL GROUP BY y
        ) AS sized
    ) AS ranked"""
    values = engine.materialise(sql(ranked, cells=cells))
    [ends] = engine.rows(sql("SELECT max(i), max(c), max(s) FROM :values", values=values))
    distinct, known, last_sum = map(float, ends)
    if distinct == 1:
        return 0.0
    query = _earth_movers_distance(
        cells, keys, values, _positions(rows, values), (distinct, known, last_sum)
    )
    return float(engine.rows(query)[0][0]) / (known * (distinct - 1))


def _sizes(rows: Sql, keys: Sequence[Sql], options: AuditOptions) -> Sql:
    """k, distinct l, the groups, and the rows in small groups and in those that fail a gate.

    One person's changing values hide nothing about them, so l is at most the number of people.
    """
    groups = sql(
        """SELECT count(*) AS size, :people AS people, LEAST(count(DISTINCT y), :known) AS kinds
           FROM :rows GROUP BY :keys""",
        people=counting_people(column("person")),
        known=counting_people(column("person"), sql("y IS NOT NULL")),
        rows=rows,
        keys=keys,
    )
    return sql(
        """SELECT min(people), min(kinds), count(*),
                  sum(CASE WHEN people < :min_cell THEN size ELSE 0 END),
                  sum(CASE WHEN people < :k OR kinds < :l THEN size ELSE 0 END)
           FROM :groups""",
        groups=aliased(groups),
        min_cell=options.min_cell,
        k=options.min_k or 0,
        l=options.min_l or 0,
    )


def _least_entropy(cells: Sql, keys: Sequence[Sql]) -> Sql:
    """Entropy l, before truncation, and the rows that have a value."""
    groups = sql(
        """SELECT sum(CASE WHEN y IS NOT NULL THEN n END) AS known,
                  sum(CASE WHEN y IS NOT NULL THEN n * ln(n) END) AS spread
           FROM :cells GROUP BY :keys""",
        cells=cells,
        keys=keys,
    )
    entropy = "COALESCE(exp(ln(CAST(known AS DOUBLE)) - spread / known), 0)"
    return sql(f"SELECT min({entropy}), sum(known) FROM :groups", groups=aliased(groups))


def _categorical_distance(cells: Sql, keys: Sequence[Sql], known: int) -> Sql:
    """The largest total variation distance, which is a group's summed excess of shares."""
    shares = sql(
        """SELECT :keys, CAST(n AS DOUBLE) / sum(n) OVER (PARTITION BY :keys)
                         - sum(n) OVER (PARTITION BY y) / :total AS excess
           FROM :cells WHERE y IS NOT NULL""",
        keys=keys,
        cells=cells,
        total=float(known),
    )
    groups = "SELECT sum(GREATEST(excess, 0)) AS distance FROM :shares GROUP BY :keys"
    return _largest(sql(groups, shares=aliased(shares), keys=keys))


def _earth_movers_distance(
    cells: Sql, keys: Sequence[Sql], values: Sql, positions: Sql, ends: tuple[float, float, float]
) -> Sql:
    """The largest earth mover's distance over ranks, times (rows) x (distinct values - 1).

    From one of a group's values to its next, the group's cumulative count `q` stands still while
    the table's `c` climbs past it. Prefix sums of `c` on each side of that crossing give the
    stretch's distance at once, so the work is linear, not groups x values.
    `ends` are the last value's `i`, `c` and `s`.
    """
    last_rank, rows, last_sum = ends
    stretches = sql(
        """SELECT :keys, v.i AS a, v.s - v.c AS sum_a,
                  lead(v.i, 1, :end) OVER (PARTITION BY :keys ORDER BY v.i) AS b,
                  lead(v.s - v.c, 1, :last_sum) OVER (PARTITION BY :keys ORDER BY v.i) AS sum_b,
                  sum(g.n) OVER (PARTITION BY :keys ORDER BY v.i) * :rows
                    / sum(g.n) OVER (PARTITION BY :keys) AS q
           FROM :cells JOIN :values ON g.y = v.y""",
        keys=keys,
        end=last_rank + 1,
        last_sum=last_sum,
        rows=rows,
        cells=aliased(sql("SELECT * FROM :cells", cells=cells), "g"),
        values=aliased(sql("SELECT * FROM :values", values=values), "v"),
    )
    crossings = sql(
        """SELECT :keys, a, b, q, sum_a, sum_b, LEAST(GREATEST(p.i, a), b) AS x,
                  LEAST(GREATEST(p.sum_before, sum_a), sum_b) AS sum_x
           FROM :stretches JOIN :positions ON p.place = LEAST(ceil(q), :rows)""",
        keys=keys,
        rows=rows,
        stretches=aliased(stretches),
        positions=aliased(positions, "p"),
    )
    groups = sql(
        """SELECT min(sum_a) + sum(q * (2 * x - a - b) + sum_a + sum_b - 2 * sum_x) AS distance
           FROM :crossings GROUP BY :keys""",
        crossings=aliased(crossings),
        keys=keys,
    )
    return _largest(groups)


def _positions(rows: Sql, values: Sql) -> Sql:
    """For each `place` in the sorted column, the rank of the value there and the sum before it."""
    return sql(
        """SELECT v.c - v.n + row_number() OVER (PARTITION BY v.y ORDER BY v.y) AS place,
                  v.i, v.s - v.c AS sum_before
           FROM :rows JOIN :values ON t.y = v.y""",
        rows=rows,
        values=aliased(sql("SELECT * FROM :values", values=values), "v"),
    )


def _largest(groups: Sql) -> Sql:
    return sql("SELECT max(distance) FROM :groups", groups=aliased(groups))
