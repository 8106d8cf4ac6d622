"""Tests of each term of a weighted regression whose rows are independent, or share units."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from sqlglot import exp

from subdisc_sql.arrays import Floats
from subdisc_sql.engines.base import Engine
from subdisc_sql.inference.regression import LeastSquares
from subdisc_sql.inference.tests import FEWEST_UNITS, t_log_p
from subdisc_sql.queries.build import Sql, aliased, column, folded, literal, named, sql, union_all


class TermTests(NamedTuple):
    """Each term's coefficient and its variance, which has so many degrees of `freedom`."""

    coefficients: Floats
    variances: Floats
    freedom: Floats

    def log_p(self, sign: int) -> Floats:
        """Test that each coefficient has this sign. Too few units show nothing."""
        t = sign * self.coefficients / np.sqrt(np.maximum(self.variances, 1e-300))
        return np.where(self.freedom > 0, t_log_p(t, np.maximum(self.freedom, 1e-9)), 0.0)


@dataclass(frozen=True)
class GroupedRegression:
    """The regression of `totals` / `weights` on a `design`, which is [groups, terms].

    The last term is the intercept.
    """

    design: Floats
    weights: Floats
    totals: Floats

    @cached_property
    def fit(self) -> LeastSquares:
        plain = LeastSquares.of(self.design, self.weights, self.totals)
        return replace(plain, ridge=self._ridge)

    def variances(self, of_totals: Floats) -> Floats:
        """Each coefficient's variance, if the groups' totals are independent and have these."""
        influence = self.fit.inverse @ self.design.T
        unknown = self.fit.inverse**2 @ self._ridge * of_totals.sum() / self.weights.sum()
        return np.asarray(influence**2 @ of_totals + unknown)

    def tests(self, of_totals: Floats, freedom: float) -> TermTests:
        variances = self.variances(of_totals)
        return TermTests(self.fit.coefficients, variances, np.full(len(variances), freedom))

    @cached_property
    def _ridge(self) -> Floats:
        """So small that it changes no term, but leaves none to one that others restate."""
        return np.asarray(1e-10 * (self.weights @ self.design**2 + 1e-12 * self.weights.sum()))


class UnitSquares(NamedTuple):
    """Sums over the units, for each of some estimates that are weighted sums of rows' residuals.

    `sandwich` is the estimate's variance by units, and `independent` that by rows. `unit_volumes`
    and `row_volumes` are the same two sums with each row's volume in place of its residual: their
    ratio is how many of a unit's rows pull the estimate one way. `leverage` is the variance if each
    unit of volume had a variance of 1, and `leverage_squares` sums the square of each unit's part.
    """

    sandwich: Floats
    independent: Floats
    unit_volumes: Floats
    row_volumes: Floats
    leverage: Floats
    leverage_squares: Floats


@dataclass(frozen=True)
class UnitRows:
    """A `table` of rows that are merged by their `unit_key` and by a regression's `terms`.

    Each row of it has the sums `total` and `volume`, the `variance` that the total would have among
    independent rows, and the sum of the rows' `volume_squares`. Rows without a unit are each their
    own. `scale` is the whole volume, by which sums are divided lest their powers overflow.
    """

    engine: Engine
    table: Sql
    terms: Sequence[str]
    scale: float

    def tests(self, regression: GroupedRegression, weight: str) -> TermTests:
        """Test each term of a regression of `total` that is weighted by the column `weight`.

        The variance is the sandwich estimator's. A few units may agree by chance, so it is at least
        what all the units imply for that term: their variance by rows, times Moulton's factor. The
        degrees of freedom follow from the effective number of units (Carter and others, 2017).
        """
        fit = regression.fit
        everything = np.eye(len(fit.cross))[-1:]
        sums = self._squares(np.vstack([fit.inverse * self.scale, everything]), fit, weight)
        own, whole = (UnitSquares(*np.array(sums)[:, at]) for at in (slice(-1), slice(-1, None)))
        units = own.leverage**2 / np.maximum(own.leverage_squares, 1e-300)
        implied = whole.independent / whole.leverage * own.leverage * _moulton_factor(own, whole)
        measured = own.sandwich * units / np.maximum(units - 1, 1e-9)
        freedom = np.where(units.round(6) >= FEWEST_UNITS, units - 1, 0)
        return TermTests(fit.coefficients, np.maximum(measured, implied), freedom)

    def design_effects(self, regression: GroupedRegression, weight: str) -> Floats:
        """By what factor the units change the variance of each term, were it the only one."""
        weights, design = regression.weights, regression.design
        influence = np.eye(design.shape[1])[:-1]
        influence[:, -1] = -(weights @ design[:, :-1]) / weights.sum()
        sums = self._squares(influence, regression.fit, weight)
        return np.asarray(sums.sandwich / np.where(sums.independent > 0, sums.independent, np.nan))

    def _squares(self, influence: Floats, fit: LeastSquares, weight: str) -> UnitSquares:
        """Count the sums about a `fit`.

        `influence` is [estimates, terms]: a row's residual counts by the sum over its terms.
        """
        terms = [*map(column, self.terms), literal(1)]

        def combined(factors: Sequence[Sql]) -> Sql:
            pairs = zip(factors, terms, strict=True)
            return folded(exp.Add, [sql(":factor * :x", factor=each, x=x) for each, x in pairs])

        asked = [
            sql(
                "SELECT :q AS q, :factors",
                q=q,
                factors=[named(literal(each), f"c{at}") for at, each in enumerate(factors)],
            )
            for q, factors in enumerate(influence.tolist())
        ]
        rows = sql(
            "SELECT q, unit_key, :pull AS pull, (total - :weight * :fitted) / :scale AS residual,"
            " volume / :scale AS v, variance / :square AS rr, volume_squares / :square AS vv"
            " FROM :table CROSS JOIN :asked",
            pull=combined([column(f"c{at}") for at in range(len(terms))]),
            fitted=combined([literal(each) for each in fit.coefficients.tolist()]),
            weight=column(weight),
            scale=self.scale,
            square=self.scale**2,
            table=self.table,
            asked=aliased(union_all(asked), "asked"),
        )
        by_unit = sql(
            "SELECT q, unit_key, sum(pull * residual) AS s, sum(pull * pull * rr) AS ss,"
            " sum(pull * v) AS l, sum(pull * pull * vv) AS ll,"
            " sum(pull * pull * v) AS h, sum(power(pull, 4) * vv) AS hh"
            " FROM :rows GROUP BY q, unit_key",
            rows=aliased(rows),
        )
        s, v, h = (f"sum(CASE WHEN unit_key IS NULL THEN {x}{x} ELSE {x} * {x} END)" for x in "slh")
        query = f"SELECT {s}, sum(ss), {v}, sum(ll), sum(h), {h} FROM :units GROUP BY q ORDER BY q"
        return UnitSquares(*self.engine.matrix(sql(query, units=aliased(by_unit))).T)


def _moulton_factor(own: UnitSquares, whole: UnitSquares) -> Floats:
    """Each estimate's design effect, if any two rows of a unit are as alike as they are overall.

    Where a unit's rows cancel, as when it is in both periods, all estimates gain alike.
    """
    effect = whole.sandwich / np.maximum(whole.independent, 1e-300)
    rows, usual_rows = (x.unit_volumes / np.maximum(x.row_volumes, 1e-300) for x in (own, whole))
    correlation = np.minimum((effect - 1) / np.maximum(usual_rows - 1, 1e-9), 1)
    return np.where(effect > 1, 1 + correlation * (rows - 1), effect)
