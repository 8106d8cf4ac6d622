"""The metric that `compare` explains, and the rows of its two periods."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from sqlglot import exp

from subdisc_sql.columns import Kind
from subdisc_sql.errors import InputError
from subdisc_sql.methods.comparing.periods import Period, Periods
from subdisc_sql.model.options import Options
from subdisc_sql.queries.build import Sql, literal, sql
from subdisc_sql.results.comparison import PERIODS
from subdisc_sql.sources.population import Population
from subdisc_sql.sources.targets import labelled_rows
from subdisc_sql.targets.base import Source
from subdisc_sql.targets.classes import ClassTarget
from subdisc_sql.targets.ratio import ratio_terms, summand, summands
from subdisc_sql.targets.scored import as_double
from subdisc_sql.text import counted


@dataclass(frozen=True)
class Metric:
    """It is sum(`a`) / sum(`b`) if it `is_ratio`, or else sum(`a`), and then `b` is 1."""

    name: str
    a: Sql
    b: Sql
    is_ratio: bool

    @classmethod
    def read(cls, source: Source) -> Self:
        terms = _terms(source)
        operands = summands(source, terms, "--metric")
        for each in operands:
            if not each.column.kind.is_number:
                raise InputError(
                    f"--metric adds up numbers or conditions, but {each.column.name!r} holds "
                    f"{each.column.kind}. To count a value, use a condition: avg(plan = 'pro')."
                )
        a, b, *_ = *map(as_double, operands), literal(1.0)
        return cls(source.text, a, b, is_ratio=len(terms) > 1)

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
    metrics = []

    def read(source: Source) -> ClassTarget:
        tests = _period_tests(source, (periods.before, periods.after))
        metrics.append(Metric.read(source))
        return ClassTarget(source.text, PERIODS, tests)

    return labelled_rows(periods.relation, options, read), metrics[0]


def _terms(source: Source) -> Sequence[Sql]:
    """What each row adds to the metric's one or two sums."""
    tree = source.expression(source.text)
    if terms := ratio_terms(tree):
        return terms
    if term := tree and summand(tree):
        return [term]
    hint = ""
    if tree is None or isinstance(tree, exp.Column):
        hint = f' For a column, say which you mean, as in "avg({source.text})".'
    elif tree.find(exp.Distinct):
        hint = " A distinct count does not add up over segments."
    raise InputError(
        f"--metric takes count(*), sum(a), avg(a) or sum(a) / sum(b), not {source.text!r}.{hint}"
    )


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
