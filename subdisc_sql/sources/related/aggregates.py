"""One aggregate as a SQL expression on a related table's rows, and the kind of its values."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from sqlglot import exp

from subdisc_sql.columns import Kind, parse_value
from subdisc_sql.model.related import (
    Aggregate,
    Function,
    Relationships,
    TableColumn,
)
from subdisc_sql.queries.build import (
    Sql,
    all_of,
    case,
    cast,
    literal,
    sql,
    without_nan,
)
from subdisc_sql.sources.related.clock import Clock

_TEMPLATES = {
    Function.ANY: "count(:x)",
    Function.COUNT: "count(:x)",
    Function.DISTINCT: "count(DISTINCT :x)",
    Function.SUM: "sum(:x)",
    Function.MEAN: "avg(:x)",
    Function.MIN: "min(:x)",
    Function.MAX: "max(:x)",
    Function.SINCE_FIRST: "max(:x)",
    Function.SINCE_LAST: "min(:x)",
}


@dataclass(frozen=True)
class AggregateWriter:
    """Writes aggregates of rows whose columns are `reference`, and whose own time is `time`."""

    reference: Callable[[TableColumn], Sql]
    clock: Clock | None
    time: TableColumn | None

    def of(self, held: TableColumn) -> Sql:
        return without_nan(self.reference(held), held.kind)

    def aggregate(self, wanted: Aggregate) -> Sql:
        function, tests = wanted.function, self._in_window(wanted)
        in_window = case([(all_of(tests), literal(1))]) if tests else exp.Star()
        tests = [*self._with_label(wanted), *tests, *self._is_past(wanted)]
        value = self._argument(wanted)
        if tests:
            value = case([(all_of(tests), value or literal(1))])
        if function is Function.SHARE:
            share = "CAST(count(:x) AS DOUBLE) / NULLIF(count(:all), 0)"
            return sql(share, x=value or exp.Star(), all=in_window)
        if function in (Function.VALUE, Function.SINCE) and value:
            return value
        found = sql(_TEMPLATES[function], x=value or exp.Star())
        if wanted.digits is None:
            return found
        return cast(sql("round(:x, :digits)", x=found, digits=wanted.digits), "DOUBLE")

    def filtered(self, wanted: Aggregate, selected: Callable[[Sql, Sequence[Sql]], Sql]) -> Sql:
        """The aggregate by a subquery, in which a value is `selected` from rows that pass tests.

        The as-of stays out of that value, as Spark allows no outer column in an aggregate.
        """
        tests = [*self._in_window(wanted), *self._is_past(wanted)]
        time = wanted.argument or self.time
        timeless = replace(wanted, window=None)
        if not (wanted.function.is_since and time and self.clock):
            return selected(replace(self, clock=None).aggregate(timeless), tests)
        end = "min(:x)" if wanted.function is Function.SINCE_FIRST else "max(:x)"
        moment = selected(sql(end, x=self.of(time)), [*tests, *self._with_label(wanted)])
        return self.clock.since(moment, time.kind, wanted.unit)

    def since(self, time: TableColumn, unit: str) -> Sql:
        assert self.clock
        return self.clock.since(self.of(time), time.kind, unit)

    def _in_window(self, wanted: Aggregate) -> list[Sql]:
        if not (wanted.window and self.clock and self.time):
            return []
        time = self.reference(self.time)
        return [self.clock.is_within(time, self.time.kind, wanted.window, wanted.unit)]

    def _with_label(self, wanted: Aggregate) -> list[Sql]:
        if not (labelled := wanted.label_column) or wanted.label is None:
            return []
        label = literal(parse_value(wanted.label, labelled.kind))
        return [sql(":x = :label", x=self.reference(labelled), label=label)]

    def _is_past(self, wanted: Aggregate) -> list[Sql]:
        """Another time than the row's own may be yet to come."""
        argument, function = wanted.argument, wanted.function
        if argument and self.clock and (function.is_since or function is Function.COUNT):
            return [self.clock.is_before(self.reference(argument), argument.kind)]
        return []

    def _argument(self, wanted: Aggregate) -> Sql | None:
        """What is aggregated, if not the rows."""
        argument, function = wanted.argument, wanted.function
        if function.is_since and (time := argument or self.time):
            return self.since(time, wanted.unit)
        if argument is None:
            return None
        is_added = function in (Function.SUM, Function.MEAN)
        return cast(self.of(argument), "DOUBLE") if is_added else self.of(argument)


def kind_of(wanted: Aggregate, relationships: Relationships) -> Kind:
    function, argument = wanted.function, wanted.argument
    if function is Function.ANY:
        return Kind.HAS
    if function in (Function.VALUE, Function.MIN, Function.MAX) and argument:
        return argument.kind
    if function.is_since and relationships.as_of:
        time = argument or relationships.time_of(wanted.table)
        kinds = (relationships.as_of.kind, time.kind if time else Kind.INTEGER)
        return next((each for each in (Kind.FLOAT, Kind.DECIMAL) if each in kinds), Kind.INTEGER)
    return Kind.INTEGER if function in (Function.COUNT, Function.DISTINCT) else Kind.FLOAT
