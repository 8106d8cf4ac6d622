"""The rows that a run counts, and how much each counts for."""

import dataclasses
import math
from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from subdisc_sql.arrays import Floats
from subdisc_sql.columns import Column, DerivedColumn, Skipped
from subdisc_sql.engines.base import Engine
from subdisc_sql.engines.dialects.registry import render
from subdisc_sql.model.conditions import (
    Condition,
    predicate,
)
from subdisc_sql.model.messages import Message
from subdisc_sql.model.options import Options
from subdisc_sql.model.tally import Tally
from subdisc_sql.model.units import Unit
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
    without_nan,
)
from subdisc_sql.sources.relation import Relation
from subdisc_sql.targets.base import Sums, Target
from subdisc_sql.targets.objective import DISTANCE, WEIGHT, Aim, Objective, Spread


@dataclass(frozen=True)
class Population:
    """The rows of a relation that have a target, and their sums.

    `condition` selects the rows; `features` are the columns that rules may use.
    `count` and `weight` are expressions on the source's columns, where the user gave them. The
    user's weights are `weight_unit` times `weight`. `centre` stands in for `means`.
    Rows that share a `unit` are not independent of each other.
    """

    relation: Relation
    target: Target
    condition: Sql
    features: tuple[Column, ...]
    count: Sql | None = None
    weight: Sql | None = None
    skipped: tuple[Skipped, ...] = ()
    rows_without_target: int = 0
    notes: tuple[Message, ...] = ()
    weight_unit: float | None = None
    centre: Mapping[str, float] | None = None
    unit: Unit | None = None
    # By statement. Populations that are made from this one share it, and mostly ask the same.
    _answers: dict[str, list[tuple[Any, ...]]] = dataclasses.field(
        default_factory=dict, repr=False, compare=False
    )

    @property
    def engine(self) -> Engine:
        return self.relation.engine

    @property
    def class_count(self) -> int:
        return self.target.class_count

    @property
    def size(self) -> int:
        return round(float(self.totals.rows.sum()))

    @property
    def copies(self) -> int:
        """How many times over the table is there, if that makes its units."""
        return self.unit.copies if self.unit else 1

    @property
    def weight_scale(self) -> float:
        """The factor that makes survey weights add up to the number of rows."""
        return float(self.totals.rows.sum() / self.totals.weight.sum())

    @property
    def effective_scale(self) -> float:
        """The factor that makes survey weights add up to Kish's effective sample size."""
        return float(self.totals.weight.sum() / self.totals.squares.sum())

    def restricted(self, condition: Sql, *, same_mean: bool = False) -> "Population":
        """The rows that also meet a condition on the source's columns. The classes stay.

        A score is centred on those rows, unless `same_mean`.
        """
        centre = self.means if same_mean else self.centre
        own = [self.condition] * (self.condition != literal(True))
        return replace(self, condition=all_of([*own, condition]), centre=centre)

    def on(self, session: Engine) -> "Population":
        """The same rows of a shared table on a session of `Engine.map`, for its thread alone."""
        return deepcopy(self, {id(self.engine): session})

    def with_columns(
        self, *, features: Iterable[Column] | None = None, relation: Relation | None = None
    ) -> "Population":
        """The same rows, not to be counted again, with other features or in a wider relation."""
        own = self.features if features is None else tuple(features)
        changed = replace(self, features=own, relation=relation or self.relation)
        vars(changed)["totals"] = self.totals
        return changed

    def with_derived(self, derived: Sequence[DerivedColumn]) -> "Population":
        """The same rows, on which rules that use these columns can be counted."""
        relation = self.relation.with_derived(derived)
        return self if relation is self.relation else replace(self, relation=relation)

    def with_rounded_weights(self) -> "Population":
        """The same rows, with each weight rounded to the mean weight times a power of two."""
        if self.weight is None:
            return self
        rounded = "power(2e0, floor(ln(GREATEST(:w * :scale, 1e-9)) / :step + 0.4999))"
        weight = sql(rounded, w=self.weight, scale=self.weight_scale, step=math.log(2))
        return replace(self, weight=weight, centre=self.means)

    def of_classes(self, classes: Iterable[int]) -> "Population":
        tests = self.class_tests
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
        survey weight; the target's `score_fields`; and the `extra` expressions.
        """
        if only_class is None:
            tests = self.class_tests
            indices = [(test, literal(index)) for index, test in enumerate(tests[:-1])]
            cls, condition = case(indices, literal(len(tests) - 1)), self.condition
        else:
            cls = literal(only_class)
            condition = all_of([self.condition, self.class_tests[only_class]])
        fields = [
            named(without_nan(column(name), self.relation.column(name).kind), self.field(name).name)
            for name in dict.fromkeys(columns)
        ]
        own = {"cls": cls, **self._multiplicity, **self.score_fields, **(extra or {})}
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

    def moments(self) -> list[Sql]:
        """Aggregates over `rows` that have the `amounts`, for the moments of `Sums`."""
        return [sql("sum(w * :m)", m=column(name)) for name in self.amounts]

    @cached_property
    def totals(self) -> Tally:
        """The size of each class."""
        sums = self.sums()
        query = sql("SELECT cls, :sums FROM :rows GROUP BY cls", sums=sums, rows=self.rows())
        found = np.array(self._asked(query), dtype=np.float64).reshape(-1, 1 + len(sums))
        totals = np.zeros((self.class_count, len(sums)))
        totals[found[:, 0].astype(int)] = found[:, 1:]
        return Tally.of(totals)

    @cached_property
    def everything(self) -> Sums:
        """The target's sums over all the rows."""
        moments = [self._sums[each] for each in self.target.amounts.values()]
        return Sums(self.totals, np.array(moments, dtype=np.float64))

    @cached_property
    def means(self) -> Mapping[str, float]:
        """The weighted mean of each amount that the target's score needs."""
        if self.centre is not None:
            return self.centre
        amounts = self.target.score_amounts.items()
        return {name: self._sums[each] / (self._sums[literal(1)] or 1) for name, each in amounts}

    @cached_property
    def score_fields(self) -> Mapping[str, Sql]:
        """Each row's `score`, if it has one, in the target's `unit`. Its mean is zero."""
        return self.target.score_fields(self.means)

    @cached_property
    def spread(self) -> Spread:
        def aggregates(*wanted: Sql) -> tuple[Any, ...]:
            query = sql("SELECT :wanted FROM :rows", wanted=wanted, rows=self.rows())
            return self._asked(query)[0]

        return self.target.spread(aggregates)

    def objective(self, options: Options, aim: Aim, class_index: int) -> Objective:
        """What a search for this class maximises."""
        sizes = self.totals.against_rest(class_index).weight * self.weight_scale
        return self.target.objective(options, aim, tuple(sizes.tolist()), self.spread)

    def qualities(self, options: Options, own: Sums, scores: Floats, class_index: int) -> Floats:
        """The `--quality` of finished rules for one class, given each one's sum of `scores`."""
        sides = np.zeros((2, len(scores), 2))
        sides[..., WEIGHT] = own.tally.against_rest(class_index).weight.T
        sides[0, :, DISTANCE] = self.target.sign(class_index) * scores
        objective = self.objective(options, Aim.RANK, class_index)
        return objective.value(*sides * self.weight_scale) * self.target.unit

    @property
    def amounts(self) -> dict[str, Sql]:
        """The target's amounts, as `extra` columns of `rows`."""
        return {f"m{at}": amount for at, amount in enumerate(self.target.amounts.values())}

    @cached_property
    def _sums(self) -> Mapping[Sql, float]:
        """The weighted sums of 1 and of the target's amounts, in one scan."""
        own = [*self.target.amounts.values(), *self.target.score_amounts.values()]
        amounts = {f"m{at}": each for at, each in enumerate(dict.fromkeys([literal(1), *own]))}
        fields = [named(value, alias) for alias, value in (self._multiplicity | amounts).items()]
        query = sql(
            "SELECT :sums FROM :rows",
            sums=[sql("sum(w * :m)", m=column(name)) for name in amounts],
            rows=self._select([each.copy() for each in fields], self.condition),
        )
        [sums] = self._asked(query)
        return {each: float(total or 0) for each, total in zip(amounts.values(), sums, strict=True)}

    @cached_property
    def class_tests(self) -> tuple[Sql, ...]:
        """A condition on the source's columns for each class."""
        return self.target.class_tests(self.means)

    @property
    def _multiplicity(self) -> dict[str, Sql]:
        count = self.count or literal(1)
        return {
            "n": count,
            "w": sql(":n * :w", n=count, w=self.weight) if self.weight else count,
        }

    def _asked(self, query: Sql) -> list[tuple[Any, ...]]:
        if (text := render(query, self.engine.dialect)) not in self._answers:
            self._answers[text] = self.engine.rows(query)
        return self._answers[text]

    def _select(self, fields: list[Sql], condition: Sql) -> Sql:
        query = "SELECT :fields FROM :source WHERE :condition"
        return aliased(sql(query, fields=fields, source=self.relation.source, condition=condition))


_FIRST_SPELLING = 'min(CAST(:x AS TEXT) COLLATE "binary") OVER (PARTITION BY :x)'


def one_spelling_each(population: Population) -> Population:
    """The population with each collated feature in one spelling per value, compared by bytes.

    A rule on that spelling selects the same rows of the source, under the source's collation.
    Without this, a statement that groups several columns at once would lend one's collation
    to the others, and a value's spelling would depend on the order of the rows.
    """
    collated = {each.name for each in population.features if each.is_collated}
    if not collated:
        return population
    relation = population.relation
    fields = [
        named(sql(_FIRST_SPELLING, x=column(name)), name) if name in collated else column(name)
        for name in (each.name for each in relation.columns)
    ]
    query = "SELECT :fields FROM :source WHERE :condition"
    copy = population.engine.materialise(
        sql(query, fields=fields, source=relation.source, condition=population.condition)
    )
    return replace(
        population, relation=replace(relation, source=copy, row_id=None), condition=sql("TRUE")
    )
