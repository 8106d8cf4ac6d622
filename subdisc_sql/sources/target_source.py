"""The table as a target sees it while it is read: its rows in scope, their counts and weights."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from sqlglot import exp

from subdisc_sql.columns import Column, Kind, Value, value_text
from subdisc_sql.engines.dialects.registry import as_typed, parse_condition
from subdisc_sql.errors import InputError, unknown
from subdisc_sql.model.messages import Message
from subdisc_sql.model.options import Options
from subdisc_sql.queries.build import (
    Sql,
    aliased,
    all_of,
    as_exact,
    column,
    exact_value,
    literal,
    named,
    sql,
)
from subdisc_sql.sources.distributions import Distributions
from subdisc_sql.sources.relation import (
    Relation,
    as_bit,
    columns_in,
    on_source,
    without_zero_divisors,
)
from subdisc_sql.sources.rule_text import RuleReader
from subdisc_sql.targets.base import Operand

_TESTS = (exp.Predicate, exp.Connector, exp.Not)
_SMALLEST_UNSCALED = 1e-6
_LEAST_WEIGHT = 1e-100


@dataclass(frozen=True)
class Scope:
    """The conditions that a row must meet, and its count and weight."""

    conditions: list[Sql]
    count: Sql | None
    weight: Sql | None
    weight_unit: float | None


@dataclass
class TargetSource:
    """The `Source` that a target reads itself from. It keeps what the target used and required."""

    relation: Relation
    scope: Scope
    text: str
    options: Options
    used: set[str] = field(default_factory=set)
    required: list[Sql] = field(default_factory=list)
    notes: list[Message] = field(default_factory=list)
    _left_out: int | None = None

    @property
    def count(self) -> Sql:
        return self.scope.count or literal(1)

    @property
    def weight(self) -> Sql | None:
        return self.scope.weight

    def has_column(self, name: str) -> bool:
        return self.relation.has_column(name)

    def expression(self, text: str) -> Sql | None:
        if self.relation.has_column(text):
            return None
        try:
            tree = parse_condition(text, self.relation.engine.dialect, "--target")
        except InputError:
            return None
        for total in tree.find_all(exp.Avg, exp.Sum):
            if isinstance(total.this, exp.Column) and (bit := as_bit(total.this, self.relation)):
                total.set("this", bit)
        return tree

    def operand(self, given: str | Sql, flag: str = "--target") -> Operand:
        relation = self.relation
        if isinstance(given, str) and relation.has_column(given):
            self.used.add(given)
            return _operand(column(given), relation.column(given), is_expression=False)
        tree = self._typed(given, flag) if isinstance(given, str) else as_typed(given.copy())
        name = given if isinstance(given, str) else given.sql(relation.engine.dialect)
        for part in tree.find_all(exp.AggFunc, exp.Window):
            if not part.find_ancestor(exp.Select):
                raise InputError(
                    f"{flag} takes a column, an expression on one row, a percentile, or a ratio of "
                    f'two sums such as "sum(a) / sum(b)", not {name!r}.'
                )
        self.used |= columns_in(tree, relation)
        if isinstance(tree.unnest(), _TESTS):
            return _operand(on_source(tree, relation), Column(name, Kind.BOOLEAN))
        value = on_source(without_zero_divisors(tree), relation)
        query = sql("SELECT :value AS y FROM :source", value=value, source=relation.source)
        [typed] = relation.engine.columns(aliased(query))
        return _operand(value, replace(typed, name=name))

    def require(self, condition: Sql) -> None:
        if condition not in self.required:
            self.required.append(condition)
            self._left_out = None

    def narrow(self, condition: Sql) -> None:
        self.scope.conditions.append(condition)
        self._left_out = None

    def values(self, operand: Operand, most: int) -> list[Value] | None:
        kind = operand.column.kind
        query = sql(
            "SELECT y, sum(n) FROM (SELECT CASE WHEN :has_target THEN :y END AS y, :n AS n"
            " FROM :source WHERE :scope) AS t GROUP BY y LIMIT :limit",
            has_target=all_of(self.required),
            # A cast to text could change what counts as equal.
            y=operand.value if kind is Kind.TEXT else as_exact(operand.value, kind),
            n=self.count,
            source=self.relation.source,
            scope=all_of(self.scope.conditions),
            limit=most + 2,
        )
        sizes = dict(self.relation.engine.rows(query))
        left_out = int(sizes.pop(None, 0))
        if len(sizes) > most:
            return None
        self._counted(len(sizes), left_out)
        return sorted(exact_value(each, kind) for each in sizes)

    def aggregates(self, *aggregates: Sql) -> tuple[Any, ...]:
        self.rows_without_target()
        query = sql(
            "SELECT :aggregates FROM :source WHERE :condition",
            aggregates=aggregates,
            source=self.relation.source,
            condition=all_of([*self.required, *self.scope.conditions]),
        )
        return self.relation.engine.rows(query)[0]

    def percentile(self, number: Sql, level: float) -> float:
        rows = self.rows({"v": number, "grp": literal(0)})
        values = Distributions(self.relation.engine, rows, [sql("TRUE")], 1, bool(self.weight))
        return float(values.percentiles(level).item())

    def rows(self, fields: Mapping[str, Sql]) -> Sql:
        weight = sql("CAST(:n AS DOUBLE) * :w", n=self.count, w=self.weight or literal(1))
        query = sql(
            "SELECT :fields FROM :source WHERE :condition",
            fields=[named(value, alias) for alias, value in {**fields, "w": weight}.items()],
            source=self.relation.source,
            condition=all_of([*self.required, *self.scope.conditions]),
        )
        return aliased(query)

    def looked_up(self, key: Sql, table: Sql) -> Sql:
        name = self.relation.unused_name("subdisc_found")
        self.relation = self.relation.with_looked_up(name, key, table)
        self.used.add(name)
        return column(name)

    def note(self, message: Message) -> None:
        self.notes.append(message)

    def rows_without_target(self) -> int:
        if self._left_out is None:
            query = sql(
                "SELECT count(CASE WHEN :has_target THEN 1 END),"
                " sum(CASE WHEN :has_target THEN 0 ELSE :n END) FROM :source WHERE :scope",
                has_target=all_of(self.required),
                n=self.count,
                source=self.relation.source,
                scope=all_of(self.scope.conditions),
            )
            [(present, left_out)] = self.relation.engine.rows(query)
            self._counted(present, int(left_out or 0))
        return self._left_out or 0

    def _counted(self, present: int, left_out: int) -> None:
        self._left_out, description = left_out, self.relation.description
        if present:
            return
        if left_out:
            raise InputError(f"The target {self.text!r} is missing in every row.")
        if self.options.where:
            where = self.options.where
            hints = RuleReader(self.relation, "--where").remarks(where)
            raise InputError(
                " ".join([f"No row of {description} meets --where {where!r}.", *hints])
            )
        if self.options.within:
            raise InputError(f"No row of {description} is within {self.options.within_text}.")
        raise InputError(f"{description} has no rows.")

    def _typed(self, text: str, flag: str) -> Sql:
        """The text as SQL or as rules are printed, unless it is more likely a mistyped name."""
        tree, names = self.expression(text), [each.name for each in self.relation.columns]
        if tree is None and "=" in text:
            return RuleReader(self.relation, flag).filter(text)
        if tree is None or isinstance(tree.unnest(), exp.Column | exp.Literal):
            raise unknown("column", text, names)
        known = {name.casefold() for name in names}
        uses_none = not any(each.name.casefold() in known for each in tree.find_all(exp.Column))
        if uses_none and not isinstance(tree.unnest(), _TESTS) and "(" not in text:
            raise unknown("column", text, names)
        words = {each.parts[0].name.casefold() for each in tree.find_all(exp.Column)}
        if isinstance(tree.unnest(), _TESTS) and not uses_none and words - known:
            return RuleReader(self.relation, flag).filter(text)
        return tree


def _operand(value: Sql, held: Column, *, is_expression: bool = True) -> Operand:
    is_present = sql(":y IS NOT NULL", y=value)
    if held.kind is Kind.FLOAT:
        is_present = sql("abs(:y) < :infinity", y=value, infinity=float("inf"))
    return Operand(value, held, is_expression, is_present)


def select_scope(relation: Relation, filters: Iterable[Sql], options: Options) -> Scope:
    conditions = list(filters)
    count = weight = weight_unit = None
    if options.count is not None:
        _check_amounts(relation, relation.column(options.count), "count", conditions)
        conditions.append(sql(":x > 0", x=column(options.count)))
        count = sql("CAST(:x AS BIGINT)", x=column(options.count))
    if options.weight is not None:
        _check_amounts(relation, relation.column(options.weight), "weight", conditions)
        conditions.append(sql(":x > 0", x=column(options.weight)))
        weight, weight_unit = _scaled_weight(relation, options.weight, conditions)
    return Scope(conditions, count, weight, weight_unit)


def _scaled_weight(relation: Relation, name: str, scope: list[Sql]) -> tuple[Sql, float]:
    """Weights whose squares do not underflow, and the unit that they are in."""
    weight, unit = sql("CAST(:x AS DOUBLE)", x=column(name)), 1.0
    query = "SELECT min(:w), max(:w) FROM :source WHERE :scope"
    [(low, high)] = relation.engine.rows(
        sql(query, w=weight, source=relation.source, scope=all_of(scope))
    )
    if high and high < _SMALLEST_UNSCALED:
        unit = 2.0 ** max(math.frexp(high)[1], -1000)
        weight = sql(":w * :factor", w=weight, factor=1 / unit)
    if low and low / unit < _LEAST_WEIGHT:
        weight = sql("GREATEST(:w, :least)", w=weight, least=_LEAST_WEIGHT)
    return weight, unit


def _check_amounts(relation: Relation, amounts: Column, option: str, scope: list[Sql]) -> None:
    wanted = "whole numbers from 0" if option == "count" else "finite numbers from 0"
    if not amounts.kind.is_number:
        raise InputError(f"--{option} needs {wanted}, but {amounts.name!r} holds {amounts.kind}.")
    is_good = ":x >= 0 AND :x < 1e18" + (" AND :x = floor(:x)" if option == "count" else "")
    query = sql(
        "SELECT :x FROM :source WHERE :scope AND NOT COALESCE(:is_good, FALSE) LIMIT 1",
        x=column(amounts.name),
        source=relation.source,
        scope=all_of(scope),
        is_good=sql(is_good, x=column(amounts.name)),
    )
    for (bad,) in relation.engine.rows(query):
        held = "a missing value" if bad is None else value_text(bad)
        limit = " They must be below 1e18." * (bad is not None and 1e18 <= bad < math.inf)
        raise InputError(f"--{option} needs {wanted}, but {amounts.name!r} holds {held}.{limit}")
