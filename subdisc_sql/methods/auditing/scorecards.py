"""Scorecards: points for each value or range of many columns, whose sum follows the secret.

Many answers that each say little can say much together, which no short rule or pair shows. The
points are those of a ridge regression on the values' indicators, which needs only the counts of
each pair of values.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from sqlglot import exp

from subdisc_sql.arrays import Floats
from subdisc_sql.inference.regression import LeastSquares
from subdisc_sql.methods.auditing import limits
from subdisc_sql.methods.auditing.contingency import Factor
from subdisc_sql.queries.build import Sql, aliased, call, case, column, folded, literal, sql
from subdisc_sql.sources.population import Population

# A variance this small beside the mean square is what rounding leaves of zero.
_ZERO = 1e-12


@dataclass(frozen=True)
class Scorecard:
    """An estimate of the secret: `constant` plus the `points` of each factor.

    `mean` and `spread` are the secret's, and `explained` is the share of its variance in the sum.
    """

    points: tuple[Sql, ...]
    constant: float
    blamed: tuple[str, ...]
    explained: float
    mean: float
    spread: float

    @property
    def value(self) -> Sql:
        return folded(exp.Add, [*self.points, literal(self.constant)])


def fit_scorecard(
    rows: Population, factors: Sequence[Factor], secret: Sql, min_cell: int
) -> Scorecard | None:
    """Fit to these rows. A column may have several of the `factors`.

    A value of fewer than `min_cell` rows gets no points, and so is never shown.
    """
    if not factors:
        return None
    cells, pairs, totals, squares = count_pairs(rows, factors, secret)
    owners, sizes = np.array([at for at, _ in cells]), np.diag(pairs)
    size = sizes[owners == 0].sum()
    mean = totals[owners == 0].sum() / max(size, 1)
    scatter = squares - size * mean**2
    if scatter <= _ZERO * squares:
        return None
    is_kept = sizes >= min_cell
    gram = (pairs - np.outer(sizes, sizes) / size)[is_kept][:, is_kept]
    weights = np.zeros(len(cells))
    weights[is_kept] = _ridge(gram, (totals - sizes * mean)[is_kept], scatter, size)
    weights = np.array([float(f"{each:.4g}") for each in weights])
    parts = np.bincount(owners[is_kept], weights[is_kept] * (gram @ weights[is_kept]), len(factors))
    if parts.sum() <= _ZERO * scatter:
        return None
    order = np.argsort(-(parts / scatter).round(9), kind="stable")
    count = int(np.argmax(parts[order].cumsum() >= limits.BLAMED_VARIANCE * parts.sum())) + 1
    points = []
    for at, factor in enumerate(factors):
        own = np.flatnonzero((owners == at) & (weights != 0)).tolist()
        branches = [(literal(cells[cell][1]), literal(float(weights[cell]))) for cell in own]
        points.append(case(branches, literal(0.0), subject=_code(factor)))
    return Scorecard(
        tuple(points),
        constant=float(f"{mean - weights @ sizes / size:.9g}"),
        blamed=tuple(dict.fromkeys(factors[at].released for at in order[:count])),
        explained=float(parts.sum() / scatter),
        mean=float(mean),
        spread=float(np.sqrt(scatter / size)),
    )


def usable_factors(factors: Sequence[Factor]) -> Iterator[Factor]:
    """The first factor of each whole column, for as many as a scorecard has room for."""
    taken: dict[str, int] = {}
    for each in factors:
        is_new = (
            each.whole is None
            and each.released not in taken
            and each.levels <= limits.MOST_SCORECARD_VALUES
        )
        if (
            is_new
            and len(taken) < limits.MOST_SCORECARD_COLUMNS
            and sum(taken.values()) < limits.MOST_SCORECARD_CELLS
        ):
            taken[each.released] = each.levels
            yield each


def _code(factor: Factor) -> Sql:
    """A row's code as text, so that the codes of all columns fit into one list."""
    return sql("COALESCE(CAST(:x AS TEXT), '')", x=factor.code(column))


def count_pairs(
    rows: Population, factors: Sequence[Factor], secret: Sql
) -> tuple[list[tuple[int, str]], Floats, Floats, float]:
    """The cells, the rows that each pair of them shares, their sums of the secret, and its squares.

    A cell is a factor's position and a code.
    """
    first, second = np.triu_indices(len(factors))
    codes = exp.Array(expressions=[*map(_code, factors)])
    query = sql(
        "SELECT i - 1, a, j - 1, b, count(*), sum(y), sum(y * y) FROM (SELECT i, j, y, :a AS a,"
        " :b AS b FROM :rows CROSS JOIN :pairs WHERE y IS NOT NULL) AS paired GROUP BY i, a, j, b",
        a=call("list_extract", column("v"), column("i")),
        b=call("list_extract", column("v"), column("j")),
        rows=rows.rows(extra={"v": codes, "y": secret}),
        pairs=aliased(rows.engine.inline_table({"i": first + 1, "j": second + 1}), "pairs"),
    )
    found = rows.engine.rows(query)
    alone = sorted((i, a, total, square) for i, a, j, _, _, total, square in found if i == j)
    places = {(i, a): at for at, (i, a, *_) in enumerate(alone)}
    pairs = np.zeros((len(places), len(places)))
    for i, a, j, b, count, *_ in found:
        pairs[places[i, a], places[j, b]] = pairs[places[j, b], places[i, a]] = count
    totals = np.array([total for _, _, total, _ in alone], dtype=np.float64)
    return list(places), pairs, totals, float(sum(square for i, *_, square in alone if i == 0))


def _ridge(gram: Floats, cross: Floats, scatter: float, size: float) -> Floats:
    """The weights under the ridge with the least generalised cross-validation error."""
    weights = (
        LeastSquares(gram, cross).with_best_ridge(limits.RIDGES, scatter, size - 1).coefficients
    )
    # What is only rounding must not differ between engines.
    return np.where(weights**2 > _ZERO * scatter / size, weights, 0)
