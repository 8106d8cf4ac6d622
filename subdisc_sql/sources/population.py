"""The rows that a run counts, and what it is trying to explain."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from subdisc_sql.engines.base import Engine
from subdisc_sql.queries.build import (
    Sql,
    aliased,
    all_of,
    any_of,
    case,
    column,
    literal,
    named,
    sql,
)
from subdisc_sql.queries.conditions import predicate, without_nan
from subdisc_sql.rules.columns import Column, Kind, Skipped
from subdisc_sql.rules.conditions import Condition
from subdisc_sql.rules.tally import Tally
from subdisc_sql.sources.relation import Relation


@dataclass(frozen=True)
class Target:
    """`tests` holds one condition on the source's columns for each of the `labels`.

    A numeric target has a `value`. Its two classes are then the rows beyond the mean in the
    wanted `direction` (1 or -1), and the rest. Fuzzy classes also have `degrees`, each row's
    membership of each class.
    """

    name: str
    labels: tuple[str, ...] = ()
    tests: tuple[Sql, ...] = ()
    value: Sql | None = None
    direction: int = 1
    degrees: tuple[Sql, ...] = ()
    kind: Kind = Kind.TEXT

    @property
    def is_numeric(self) -> bool:
        return self.value is not None


@dataclass(frozen=True)
class Population:
    """`condition` selects the rows; `features` are the columns that rules may use.

    `count` and `weight` are expressions on the source's columns, where the user gave them.
    """

    relation: Relation
    target: Target
    condition: Sql
    features: tuple[Column, ...]
    count: Sql | None = None
    weight: Sql | None = None
    skipped: tuple[Skipped, ...] = ()
    rows_without_target: int = 0
    notes: tuple[str, ...] = ()
    centre: float | None = None

    @property
    def engine(self) -> Engine:
        return self.relation.engine

    @property
    def class_count(self) -> int:
        return 2 if self.target.is_numeric else len(self.target.labels)

    @property
    def size(self) -> int:
        return round(float(self.totals.rows.sum()))

    @property
    def weight_scale(self) -> float:
        """The factor that makes survey weights add up to the number of rows."""
        return float(self.totals.rows.sum() / self.totals.weight.sum())

    def restricted(self, condition: Sql, *, same_mean: bool = False) -> "Population":
        """The rows that also meet a condition on the source's columns. The classes stay.

        A numeric target is centred on the mean of those rows, unless `same_mean`.
        """
        centre = self.mean if same_mean and self.target.is_numeric else self.centre
        return replace(self, condition=all_of([self.condition, condition]), centre=centre)

    def of_classes(self, classes: Iterable[int]) -> "Population":
        tests = self._class_tests
        return self.restricted(any_of([tests[index] for index in classes]), same_mean=True)

    def rows(
        self,
        columns: Iterable[str] = (),
        *,
        only_class: int | None = None,
        extra: Mapping[str, Sql] | None = None,
    ) -> Sql:
        """The population as a table for FROM, under names that cannot clash with the user's.

        It has each of `columns` under the name that `field` gives, with NaN turned to NULL;
        `cls`, the class's index; `n`, how many rows this one stands for; `w`, their total
        survey weight; `y`, a numeric target; and the `extra` expressions.
        """
        if only_class is None:
            tests = self._class_tests
            indices = [(test, literal(index)) for index, test in enumerate(tests[:-1])]
            cls, condition = case(indices, literal(len(tests) - 1)), self.condition
        else:
            cls = literal(only_class)
            condition = all_of([self.condition, self._class_tests[only_class]])
        fields = [
            named(without_nan(column(name), self.relation.column(name).kind), self.field(name).name)
            for name in dict.fromkeys(columns)
        ]
        own = {"cls": cls, **self._amounts, **(extra or {})}
        return self._select(fields + [named(own[alias], alias) for alias in own], condition)

    def field(self, name: str) -> Sql:
        """A source column as `rows` names it."""
        return column(f"c{self.relation.position(name)}")

    def test(self, conditions: Sequence[Condition]) -> Sql:
        """A conjunction as a condition on `rows`."""
        return predicate(conditions, self.field)

    def sums(self) -> list[Sql]:
        """Aggregates over `rows` that `Tally.of` takes."""
        rows = sql("sum(n)" if self.count else "count(*)")
        return [rows, sql("sum(w)"), sql("sum(w * w / n)")] if self.weight else [rows]

    @cached_property
    def totals(self) -> Tally:
        """The size of each class."""
        sums = self.sums()
        query = sql("SELECT cls, :sums FROM :rows GROUP BY cls", sums=sums, rows=self.rows())
        found = self.engine.matrix(query)
        totals = np.zeros((self.class_count, len(sums)))
        totals[found[:, 0].astype(int)] = found[:, 1:]
        return Tally.of(totals)

    @cached_property
    def mean(self) -> float:
        """A numeric target's weighted mean, unless `centre` stands in for it."""
        if self.centre is not None:
            return self.centre
        amounts = [named(value, alias) for alias, value in self._amounts.items()]
        query = sql(
            "SELECT COALESCE(sum(w * y) / sum(w), 0) FROM :rows",
            rows=self._select(amounts, self.condition),
        )
        return float(self.engine.rows(query)[0][0])

    @property
    def _class_tests(self) -> tuple[Sql, ...]:
        if self.target.value is None:
            return self.target.tests
        # A value that equals the mean must not change sides with the order of summation.
        edge = self.mean + self.target.direction * abs(self.mean) * 1e-13
        templates = (":y > :edge", ":y <= :edge")
        if self.target.direction < 0:
            templates = (":y < :edge", ":y >= :edge")
        return tuple(sql(template, y=self.target.value, edge=edge) for template in templates)

    @property
    def _amounts(self) -> dict[str, Sql]:
        count = self.count or literal(1)
        amounts = {
            "n": count,
            "w": sql(":n * :w", n=count, w=self.weight) if self.weight else count,
        }
        return amounts | ({"y": self.target.value} if self.target.value else {})

    def _select(self, fields: list[Sql], condition: Sql) -> Sql:
        query = "SELECT :fields FROM :source WHERE :condition"
        return aliased(sql(query, fields=fields, source=self.relation.source, condition=condition))
