"""The target of `compare`: a metric in two periods, which are its two classes of rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from sqlglot import exp

from subdisc_sql.columns import Kind
from subdisc_sql.errors import InputError
from subdisc_sql.queries.build import Sql, literal, sql
from subdisc_sql.targets.base import Source, Wording
from subdisc_sql.targets.classes import ClassTarget
from subdisc_sql.targets.ratio import ratio_terms, summand, summands
from subdisc_sql.targets.scored import as_double
from subdisc_sql.text import counted

PERIODS = ("before", "after")


class Period(NamedTuple):
    """A condition for some rows, and what to call it in a message."""

    test: Sql
    name: str


@dataclass(frozen=True, kw_only=True)
class MoveTarget(ClassTarget):
    """The metric is sum(`a`) / sum(`b`) if it `is_ratio`, or else sum(`a`), and then `b` is 1."""

    type_name = "move"
    wording = Wording(
        key="contribution",
        base_key="change",
        noun="contribution",
        meaning="the part of the metric's change that falls to the segment",
        heading="{outcome}: change {base}",
        finding=" and contributes {estimate} to a change of {base}.",
        legend="Contribution: the part of the change that falls to the segment.",
        figure_names=(
            *("size", "coverage", "before", "after", "contribution", "rate_effect", "mix_effect"),
            *("share_before", "share_after", "rows_before", "rows_after", "reason", "against"),
        ),
    )
    why_not_applicable = (
        "it compares two periods, and so predicts nothing for a row. For other periods, run "
        "subdisc compare again; subdisc rows lists a segment's rows, and --format json has its SQL"
    )

    a: Sql
    b: Sql
    is_ratio: bool

    @classmethod
    def read(cls, source: Source) -> None:
        """No option of `mine` asks for a move."""

    @classmethod
    def between(cls, periods: Sequence[Period], source: Source) -> Self:
        """Read the metric, which is the source's text, and a condition for each period."""
        tests = _period_tests(source, periods)
        terms = _terms(source)
        operands = summands(source, terms, "--metric")
        for each in operands:
            if not each.column.kind.is_number:
                raise InputError(
                    f"--metric adds up numbers or conditions, but {each.column.name!r} holds "
                    f"{each.column.kind}. To count a value, use a condition: avg(plan = 'pro')."
                )
        a, b, *_ = *map(as_double, operands), literal(1.0)
        return cls(source.text, PERIODS, tests, a=a, b=b, is_ratio=len(terms) > 1)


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
