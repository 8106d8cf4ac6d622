"""Fitted formulas on unseen rows: how often each gives the value, and how well the class."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from subdisc_sql.columns import Column, Kind
from subdisc_sql.counting.bins import RangeBins
from subdisc_sql.inference.intervals import lower_bound
from subdisc_sql.methods.auditing import limits
from subdisc_sql.methods.auditing.attacks import look_up
from subdisc_sql.methods.auditing.contingency import Factor
from subdisc_sql.methods.auditing.formula_fitting import LinearFit, moderate
from subdisc_sql.methods.auditing.leak_test import AttackResult, AttackRule, LeakTest
from subdisc_sql.methods.auditing.sensitive import Secret
from subdisc_sql.model.conditions import predicate
from subdisc_sql.queries.build import Sql, all_of, any_of, column, named, sql, union_all
from subdisc_sql.results.audit import Formula
from subdisc_sql.sources.population import Population
from subdisc_sql.sources.relation import Relation
from subdisc_sql.text import and_more

_COLUMNS_NAMED = 8


@dataclass(frozen=True)
class FittedFormula:
    """A formula for the secret's number called `name`, as `text` and as its `value` in SQL."""

    name: str
    text: str
    value: Sql
    columns: tuple[str, ...]
    fit: LinearFit
    is_product: bool


@dataclass(frozen=True)
class FormulaAttack:
    """A formula, and the `result` of guessing the class from its value."""

    formula: Formula
    result: AttackResult


def try_formulas(
    secret: Secret,
    unseen: Population,
    formulas: Sequence[FittedFormula],
    leak_test: LeakTest,
    tries: int,
) -> list[FormulaAttack]:
    """Work each formula out once, and test them all in the same statements."""
    if not formulas:
        return []
    relation, engine = unseen.relation, unseen.engine
    sensitive = relation.column(leak_test.options.sensitive)
    trials = [
        _Trial(secret, each, Column(relation.unused_name(f"formula{at}"), Kind.FLOAT), leak_test)
        for at, each in enumerate(formulas)
    ]
    values = sql(
        "SELECT :secret, :values FROM :source WHERE :wanted",
        secret=column(sensitive.name),
        values=[named(each.formula.value, each.stored.name) for each in trials],
        source=relation.source,
        wanted=unseen.condition,
    )
    with engine.scratch_scope():
        columns = (sensitive, *(each.stored for each in trials))
        stored = Relation(engine, engine.materialise(values), columns, relation.description)
        rows = Population(stored, unseen.target, sql("TRUE"), features=())
        queries = [x.hits(rows, at) for at, x in enumerate(trials) if x.may_be_exact]
        found = engine.rows(union_all(queries)) if queries else []
        hits = {at: [int(each or 0) for each in counts] for at, *counts in found}
        factors = [factor for each in trials for factor in each.factors]
        tables = [(at,) for at in range(len(factors))]
        lookups = list(look_up(rows, factors, tables, leak_test, 2 * tries))
        return [
            each.attack(hits.get(at, [rows.size, 0, 0]), lookups[2 * at : 2 * at + 2], tries)
            for at, each in enumerate(trials)
        ]


@dataclass(frozen=True)
class _Trial:
    """The test of one `formula`, whose values are in the column `stored`."""

    secret: Secret
    formula: FittedFormula
    stored: Column
    leak_test: LeakTest

    @property
    def may_be_exact(self) -> bool:
        """Of scorecards, only a close one is worth checking."""
        fit = self.formula.fit
        return bool(fit.weights) or (self._is_quantity and 1 - fit.unexplained > limits.CLOSE_FIT)

    @property
    def factors(self) -> list[Factor]:
        """Ranges of the value, and its tails, which may stand out though no range does."""
        fit, scores = self.formula.fit, np.array(limits.FORMULA_SCORES)
        marks = fit.mean + fit.spread * math.sqrt(1 - fit.unexplained) * scores
        marks = np.exp(marks) if self.formula.is_product else marks
        cuts = {*(self.secret.cuts if self._is_quantity else [0.5]), *marks.tolist()}
        tails = {*marks[np.abs(scores) == limits.TAIL_SCORE].tolist()}
        return [Factor.of(RangeBins(self.stored, tuple(sorted(each)))) for each in (cuts, tails)]

    def hits(self, rows: Population, item: int) -> Sql:
        """A query for the rows with a value, those that are right, and the commonest secret's."""
        is_right = self._is_right(column(self.stored.name))
        return sql(
            """SELECT :item AS item, sum(size) AS size, sum(hits) AS hits, max(size) AS commonest
               FROM (SELECT count(is_right) AS size, count(CASE WHEN is_right THEN 1 END) AS hits
                     FROM :rows GROUP BY secret) AS by_value""",
            item=item,
            rows=rows.rows(extra={"secret": self._number, "is_right": is_right}),
        )

    def attack(
        self, hits: Sequence[int], lookups: Sequence[AttackResult], tries: int
    ) -> FormulaAttack:
        """Judge it by what the query of `hits` gave, and by the lookups in its `factors`."""
        fitted, leak_test, is_quantity = self.formula, self.leak_test, self._is_quantity
        rows, right, commonest = hits
        # Any constant gets the commonest value right.
        beyond_chance = lower_bound(max(right - commonest, 0), rows - commonest, tries)
        is_exact = is_quantity and right >= limits.EXACT_FORMULA_SHARE * rows > 0
        formula = Formula(
            text=f"{fitted.name} {'=' if is_exact else '≈'} {fitted.text}",
            sql=self.secret.population.relation.source_sql(fitted.value),
            columns=fitted.columns,
            rows=rows,
            exact=right / rows if rows and is_quantity else 0.0,
            explained=1 - fitted.fit.unexplained,
            leak=is_quantity and bool(beyond_chance > leak_test.options.max_advantage),
        )
        best = max(lookups, key=lambda x: (leak_test.leaks(x), bool(leak_test.suspects(x))))
        exposes = partial(self._is_right, fitted.value)
        if not formula.leak:
            classes = [None] if leak_test.accuracy(best).leak else leak_test.singles_out(best)
            exposes = partial(self._is_guessed, [x for each in classes for x in best.rules(each)])
        result = replace(
            best,
            method=f"a formula in {and_more([*fitted.columns], _COLUMNS_NAMED)}",
            columns=fitted.columns,
            rules=lambda _: (),
            exposes=exposes,
        )
        return FormulaAttack(formula, result)

    @property
    def _is_quantity(self) -> bool:
        """Whether it gives the secret's own value, and not a rank or a chance."""
        return self.secret.is_quantity and self.formula.name in self.secret.numbers

    @property
    def _number(self) -> Sql:
        return self.secret.scores[self.formula.name]

    def _is_right(self, value: Sql) -> Sql:
        fit = self.formula.fit
        spread = fit.spread * (math.exp(fit.mean) if self.formula.is_product else 1)
        return sql(
            "abs(:y - :x) <= :tolerance * LEAST(abs(:y), :spread) + :slack",
            y=moderate(self._number),
            x=value,
            tolerance=limits.FORMULA_TOLERANCE,
            spread=spread,
            slack=1e-6 * spread,
        )

    def _is_guessed(self, rules: Sequence[AttackRule]) -> Sql:
        holds = partial(predicate, field=lambda _: self.formula.value.copy())
        tests = self.secret.population.class_tests
        return any_of([all_of([holds(x.conditions), tests[x.class_index]]) for x in rules])
