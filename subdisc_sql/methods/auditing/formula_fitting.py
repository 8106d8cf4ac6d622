"""Fit the shortest linear formula for a secret, from sums of products, with round weights."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
from sqlglot import exp

from subdisc_sql.arrays import Floats
from subdisc_sql.engines.base import Engine
from subdisc_sql.inference.subsets import EXACT, best_subset, fit_subset
from subdisc_sql.methods.auditing import limits
from subdisc_sql.queries.build import Sql, aliased, all_of, call, folded, literal, sql


@dataclass(frozen=True)
class LinearFit:
    """The secret as `constant` plus each of the `weights` times its column, on a form's scale.

    `mean` and `spread` are the secret's, and `unexplained` is the share of its variance left.
    """

    weights: Mapping[str, float]
    constant: float
    unexplained: float
    mean: float
    spread: float

    def value(self, terms: Mapping[str, Sql]) -> Sql:
        parts = [sql(":w * :x", w=weight, x=terms[name]) for name, weight in self.weights.items()]
        return folded(exp.Add, [*parts, literal(self.constant)])


@dataclass(frozen=True)
class FittingRows:
    """Rows to fit. `shifts` lie near the means of the `target` and `terms`, to keep digits."""

    engine: Engine
    rows: Sql
    target: Sql
    terms: Mapping[str, Sql]
    shifts: Sequence[float]
    is_product: bool

    def robust_fit(self) -> LinearFit | None:
        """The fit to all rows, unless it becomes exact once the rows that fit worst are dropped."""
        first = fit = self.fit([])
        kept: list[Sql] = []
        for _ in range(limits.TRIMMINGS):
            if fit is None or fit.unexplained <= EXACT:
                break
            limit = fit.spread * math.sqrt(fit.unexplained) / 2
            kept.append(
                sql("abs(:y - :x) <= :limit", y=self.target, x=fit.value(self.terms), limit=limit)
            )
            fit = self.fit(kept)
            if fit and fit.unexplained > 0.5:
                break
        return fit if fit and fit.unexplained <= EXACT else first

    def fit(self, kept: Sequence[Sql]) -> LinearFit | None:
        sums = self._sums_of_products(kept) if self.terms else np.zeros((1, 1))
        if (size := sums[0, 0]) < limits.FEWEST_ROWS_TO_FIT:
            return None
        offsets = sums[0, 1:] / size
        covariance = sums[1:, 1:] / size - np.outer(offsets, offsets)
        varies = np.diag(covariance) > 1e-12 * np.diag(sums)[1:] / size
        if not varies[0]:
            return None
        names = [name for name, used in zip(self.terms, varies[1:], strict=True) if used]
        covariance, means = covariance[np.ix_(varies, varies)], (offsets + self.shifts)[varies]
        spreads = np.sqrt(np.diag(covariance))
        correlation = covariance / np.outer(spreads, spreads)
        chosen = best_subset(correlation, size)
        weights, unexplained = fit_subset(correlation, chosen)
        own = [0, *chosen]
        weights, constant = _rounded(
            weights * spreads[0] / spreads[chosen],
            covariance[np.ix_(own, own)],
            means[own],
            allowed=unexplained * (1 + 4 * (len(own) + 2) / size) * covariance[0, 0],
            is_product=self.is_product,
        )
        by_name = {names[at - 1]: float(w) for at, w in zip(chosen, weights, strict=True) if w}
        return LinearFit(by_name, constant, unexplained, float(means[0]), float(spreads[0]))

    def _sums_of_products(self, kept: Sequence[Sql]) -> Floats:
        """Sum the products of 1, the target and the terms, in pairs.

        The pairs travel as a table, which is quick to plan.
        """
        values = [self.target, *self.terms.values()]
        shifted = [
            sql(":x - :c", x=x, c=float(c)) for x, c in zip(values, self.shifts, strict=True)
        ]
        vectors = sql(
            "SELECT :vector AS v FROM :rows WHERE :kept",
            vector=exp.Array(expressions=[literal(1.0), *shifted]),
            rows=self.rows,
            kept=all_of([*(sql(":x IS NOT NULL", x=x) for x in values), *kept]),
        )
        first, second = np.triu_indices(len(values) + 1)
        query = sql(
            "SELECT i, j, sum(:a * :b) FROM :vectors CROSS JOIN :pairs GROUP BY i, j",
            a=call("list_extract", sql("v"), sql("i")),
            b=call("list_extract", sql("v"), sql("j")),
            vectors=aliased(vectors),
            pairs=aliased(self.engine.inline_table({"i": first + 1, "j": second + 1}), "pairs"),
        )
        sums = np.zeros((len(values) + 1,) * 2)
        for i, j, total in self.engine.rows(query):
            sums[i - 1, j - 1] = sums[j - 1, i - 1] = total
        return sums


def moderate(value: Sql) -> Sql:
    """A number whose square neither overflows nor underflows, or NULL."""
    return sql("CASE WHEN abs(:x) < 1e-100 THEN 0e0 WHEN abs(:x) < 1e100 THEN :x END", x=value)


def _rounded(
    weights: Floats, covariance: Floats, means: Floats, allowed: float, is_product: bool
) -> tuple[Floats, float]:
    """The shortest weights and constant whose mean squared error is `allowed`."""

    def error(tried: Floats) -> float:
        residual = np.concatenate([[1], -tried])
        return float(residual @ covariance @ residual)

    short = [np.round(weights), *(np.array([_digits(w, n) for w in weights]) for n in range(1, 12))]
    # One more digit is shorter than a constant that only makes up for the rounding.
    plain = (each for each in short if error(each) + (means[0] - each @ means[1:]) ** 2 <= allowed)
    weights = next(chain(plain, (each for each in short if error(each) <= allowed)), weights)
    exact = float(means[0] - weights @ means[1:])
    if is_product:
        factor = math.exp(min(max(exact, -200), 200))
        constants = [math.log(_digits(factor, n)) for n in range(1, 12)]
    else:
        constants = [_digits(exact, n) for n in range(1, 15)]
    room = allowed - error(weights)
    return weights, next((c for c in (0.0, *constants) if (c - exact) ** 2 <= room), constants[-1])


def _digits(number: float, count: int) -> float:
    return float(f"{number:.{count}g}")
