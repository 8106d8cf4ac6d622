"""The metric that `compare` explains, and the rows of its two periods."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple, Self

from sqlglot import exp

from subdisc_sql.columns import Kind
from subdisc_sql.engines.dialects.registry import parse_condition, render
from subdisc_sql.errors import InputError
from subdisc_sql.methods.comparing.periods import Period, Periods
from subdisc_sql.model.options import Options
from subdisc_sql.queries.build import Sql, aliased, case, literal, sql
from subdisc_sql.results.comparison import PERIODS
from subdisc_sql.sources.population import Population
from subdisc_sql.sources.targets import labelled_rows
from subdisc_sql.targets.base import Percentile, Source
from subdisc_sql.targets.classes import ClassTarget
from subdisc_sql.targets.percentile import read_percentile, written_percentile
from subdisc_sql.targets.ratio import ratio_terms, rows_unlike_a_rate, summand, summands
from subdisc_sql.targets.scored import as_double
from subdisc_sql.text import counted


class DistinctCount(NamedTuple):
    """A count of the distinct values of a `key`, times the `factor` of the rows that have one.

    `column` is the key's name, if it is a plain column.
    """

    key: Sql
    factor: Sql
    column: str | None


@dataclass(frozen=True)
class Metric:
    """It is sum(`a`) / sum(`b`) if it `is_ratio`, or else sum(`a`), and then `b` is the volume.

    The volume is 1 in every row, or `a` itself if the metric `is_count`. Either sum may stand for
    a `distinct` count. A `percentile` moves with the share of rows above the overall one, which
    its sums give. If it `is_yes_or_no`, it is a share of rows.
    """

    name: str
    a: Sql
    b: Sql
    is_ratio: bool
    is_count: bool = False
    is_yes_or_no: bool = False
    is_rate: bool = False
    distinct: tuple[DistinctCount | None, ...] = (None, None)
    percentile: Percentile | None = None

    @classmethod
    def read(cls, source: Source) -> Self:
        if written := written_percentile(source):
            asked, is_above = read_percentile(source, written, "--metric")
            above = sql("CASE WHEN :test THEN 1e0 ELSE 0e0 END", test=is_above)
            return cls(source.text, above, literal(1.0), True, is_yes_or_no=True, percentile=asked)
        terms, keys = _terms(source)
        operands = summands(source, terms, "--metric")
        for each in operands:
            if not each.column.kind.is_number:
                raise InputError(
                    f"--metric adds up numbers or conditions, but {each.column.name!r} holds "
                    f"{each.column.kind}. To count a value, use a condition: avg(plan = 'pro')."
                )
        a, b, *_ = *map(as_double, operands), literal(1.0)
        top, bottom, *_ = *(_distinct(source, *x) for x in zip(keys, (a, b), strict=False)), None
        is_mixed = "count(CASE WHEN :b <> 1 OR :a NOT IN (0, 1) THEN 1 END)"
        mixed, least, others = source.aggregates(
            sql(is_mixed, a=a, b=b), sql("min(:a)", a=a), rows_unlike_a_rate(a, b)
        )
        is_count = len(terms) == 1 and bool(top or (not mixed and least == 1))
        return cls(
            source.text,
            a,
            a if is_count else b,
            is_ratio=len(terms) > 1,
            is_count=is_count,
            is_yes_or_no=not (mixed or is_count or top or bottom),
            is_rate=len(terms) > 1 and not (others or top or bottom),
            distinct=(top, top if is_count else bottom),
        )

    def shared_within(self, source: Source, periods: Sequence[Sql]) -> Self:
        """Share each distinct value equally among its rows in a period, so that they add up."""

        @cache
        def share(key: Sql) -> Sql:
            query = (
                "SELECT k AS wanted, 1 / sum(w) AS found FROM :rows"
                " WHERE is_inside = 1 AND k IS NOT NULL GROUP BY k"
            )
            branches = []
            for test in periods:
                is_inside = sql("CASE WHEN :test THEN 1 ELSE 0 END", test=test)
                rows = source.rows({"k": key, "is_inside": is_inside})
                branches.append((test, source.looked_up(key, aliased(sql(query, rows=rows)))))
            return sql("COALESCE(:share, 0e0)", share=case(branches))

        a, b = (
            sql(":x * :share", x=amount, share=share(counted.key)) if counted else amount
            for amount, counted in zip((self.a, self.b), self.distinct, strict=True)
        )
        return replace(self, a=a, b=b)

    @property
    def adds_up(self) -> bool:
        """Whether the sums of `a` and `b` over any rows give their metric."""
        return not (self.percentile or any(self.distinct))

    @property
    def unit(self) -> str | None:
        """The column whose distinct values it counts. Their rows belong together."""
        return next((each.column for each in self.distinct[::-1] if each), None)

    @property
    def fields(self) -> dict[str, Sql]:
        """What the `totals` read of a row."""
        fields: dict[str, Sql] = {}
        for name, amount, own in zip("ab", (self.a, self.b), self.distinct, strict=True):
            fields |= {name: own.factor, f"{name}_key": own.key} if own else {name: amount}
        return fields

    @property
    def totals(self) -> list[str]:
        """The aggregates for its top and its bottom."""
        return [
            f"count(DISTINCT {x}_key) * max({x})" if counted else f"sum(n * {x})"
            for x, counted in zip("ab", self.distinct, strict=True)
        ]

    def responses(self, population: Population) -> list[Sql]:
        """What a column should go with to explain the move: a change of rate, or one of volume."""
        before, after = (population.totals.rows / population.size).tolist()
        template = "CASE WHEN :is_before THEN -:after ELSE :before END"
        period = sql(template, is_before=population.class_tests[0], before=before, after=after)
        return [sql(":x * :period", x=self.deviation(population), period=period), period]

    def deviation(self, population: Population) -> Sql:
        """How far a row lies from its rate, which may be alike within a unit.

        That rate is its own period's, or the move itself would make a period's rows alike.
        """
        rows = population.rows(extra={"a": self.a, "b": self.b})
        query = "SELECT sum(n * a) / NULLIF(sum(n * b), 0) FROM :rows GROUP BY cls ORDER BY cls"
        before, after = (float(x or 0) for (x,) in population.engine.rows(sql(query, rows=rows)))
        return sql(
            ":a - CASE WHEN :is_before THEN :before ELSE :after END * :b",
            a=self.a,
            b=self.b,
            is_before=population.class_tests[0],
            before=before,
            after=after,
        )


def period_rows(periods: Periods, options: Options) -> tuple[Population, Metric]:
    """The rows that the metric counts, with their period as their class, and that metric."""
    metrics, dialect = [], periods.relation.engine.dialect
    # An operand is taken as the user typed it, so it must already be in the engine's dialect.
    typed = [
        Period(parse_condition(render(test, dialect), dialect, name), name)
        for test, name in (periods.before, periods.after)
    ]

    def read(source: Source) -> ClassTarget:
        tests = _period_tests(source, typed)
        metrics.append(Metric.read(source).shared_within(source, tests))
        return ClassTarget(source.text, PERIODS, tests)

    return labelled_rows(periods.relation, options, read), metrics[0]


def _terms(source: Source) -> tuple[Sequence[Sql], list[Sql | None]]:
    """What each row adds to the metric's one or two sums, and the keys of the distinct counts."""
    if tree := source.expression(source.text):
        whole = tree.unnest()
        sides = [whole.this, whole.expression] if isinstance(whole, exp.Div) else [whole]
        keys = [*map(_distinct_key, sides)]
        plain = tree.transform(_as_plain_count)
        if terms := ratio_terms(plain) or [*filter(None, [summand(plain)])]:
            return terms, keys + [None] * (len(terms) - len(keys))
    hint = ""
    if tree is None or isinstance(tree, exp.Column):
        hint = f' For a column, say which you mean, as in "avg({source.text})".'
    raise InputError(
        "--metric takes count(*), count(distinct a), sum(a), one of those over another, avg(a), "
        f"median(a) or a percentile such as p95(a), not {source.text!r}.{hint}"
    )


def _distinct_key(tree: Sql) -> Sql | None:
    """The key of the first count of distinct values in a tree, if that has one key."""
    count = tree.find(exp.Count)
    if count and isinstance(count.this, exp.Distinct) and len(count.this.expressions) == 1:
        key: Sql = count.this.expressions[0].unnest()
        return None if isinstance(key, exp.Tuple) else key.copy()
    return None


def _as_plain_count(node: Sql) -> Sql:
    key = _distinct_key(node) if isinstance(node, exp.Count) else None
    return exp.CountIf(this=sql(":x IS NOT NULL", x=key)) if key else node


def _distinct(source: Source, key: Sql | None, factor: Sql) -> DistinctCount | None:
    if key is None:
        return None
    value = source.operand(key, "--metric").value
    is_plain = isinstance(key, exp.Column) and source.has_column(key.name)
    return DistinctCount(value, factor, key.name if is_plain else None)


def _period_tests(source: Source, periods: Sequence[Period]) -> tuple[Sql, ...]:
    """Narrow the source to the two periods, which must both have rows and share none."""
    named = [each.name for each in periods]
    operands = [source.operand(each.test, each.name) for each in periods]
    for name, operand in zip(named, operands, strict=True):
        if operand.column.kind is not Kind.BOOLEAN:
            raise InputError(f'{name} is not a condition, such as "week = 11".')
    before, after = tests = tuple(each.value for each in operands)
    count = "count(CASE WHEN :test THEN 1 END)"
    *sizes, shared, rows = source.aggregates(
        *(sql(count, test=each) for each in (*tests, sql(":x AND :y", x=before, y=after))),
        sql("count(*)"),
    )
    for name, size in zip(named, sizes, strict=True):
        if not size:
            within = " that meet --where" if source.options.where else ""
            raise InputError(f"{name} gives no rows{within}, so that period is empty.")
    if shared:
        raise InputError(
            f"The periods overlap: {' and '.join(named)} share {counted(shared, 'row')}. "
            "A row can be in only one of them."
        )
    if sum(sizes) < rows:
        source.narrow(sql(":x OR :y", x=before, y=after))
    return tests
