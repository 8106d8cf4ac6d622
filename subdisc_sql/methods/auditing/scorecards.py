"""Scorecards: points for each value or range of many columns, whose sum follows the secret.

Many answers that each say little can say much together, which no short rule or pair shows. The
points are those of a ridge regression on the values' indicators, which needs only the counts of
each pair of values.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from sqlglot import exp

from subdisc_sql.arrays import Floats, Ints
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


@dataclass(frozen=True)
class PairCounts:
    """What a regression of a secret on the cells of some `factors` needs.

    A cell is a factor's position and a code. `pairs` has the rows that each two `cells` share,
    `totals` each cell's sum of the secret, and `squares` is the sum of its squares.
    """

    factors: Sequence[Factor]
    cells: Sequence[tuple[int, str]]
    pairs: Floats
    totals: Floats
    squares: float

    @property
    def owners(self) -> Ints:
        """The position of each cell's factor."""
        return np.array([at for at, _ in self.cells], dtype=np.int64)

    def __add__(self, other: "PairCounts") -> "PairCounts":
        """Those of the rows of both, which were counted together."""
        return replace(
            self,
            pairs=self.pairs + other.pairs,
            totals=self.totals + other.totals,
            squares=self.squares + other.squares,
        )


def fit_scorecard(counts: PairCounts, min_cell: int = 1) -> Scorecard | None:
    """A column may have several of the factors.

    A value of fewer than `min_cell` rows gets no points, and so is never shown.
    """
    factors, cells, pairs, totals = counts.factors, counts.cells, counts.pairs, counts.totals
    owners, sizes, squares = counts.owners, np.diag(pairs), counts.squares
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
        points.append(_points(factor, {cells[cell][1]: float(weights[cell]) for cell in own}))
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


def _points(factor: Factor, by_code: Mapping[str, float]) -> Sql:
    """Ranges give their points directly: an engine would find the range again for each code."""
    if by_code and (bins := factor.bins):
        codes = [*map(str, range(bins.missing)), ""]
        return bins.code(column, [by_code.get(code, 0.0) for code in codes])
    branches = [(literal(code), literal(points)) for code, points in by_code.items()]
    return case(branches, literal(0.0), subject=_code(factor))


def count_pairs(
    rows: Population, factors: Sequence[Factor], secrets: Sequence[Sql]
) -> list[PairCounts]:
    """Count for each secret, on the rows that have it, in one statement."""
    return [each for [each] in count_pairs_by_group(rows, factors, secrets, literal(0), 1)]


def count_pairs_by_group(
    rows: Population, factors: Sequence[Factor], secrets: Sequence[Sql], group: Sql, groups: int
) -> list[list[PairCounts]]:
    """The same for each secret and each of some groups of rows, which are numbered from 0."""
    first, second = np.triu_indices(len(factors))
    values = {f"y{at}": secret for at, secret in enumerate(secrets)}
    aggregates = ("count(:y)", "COALESCE(sum(:y), 0)", "COALESCE(sum(:y * :y), 0)")
    query = sql(
        "SELECT grp, i - 1, a, j - 1, b, :sums FROM (SELECT grp, i, j, :values, :a AS a, :b AS b"
        " FROM :rows CROSS JOIN :pairs) AS paired GROUP BY grp, i, a, j, b",
        sums=[sql(each, y=column(name)) for name in values for each in aggregates],
        values=list(map(column, values)),
        a=call("list_extract", column("v"), column("i")),
        b=call("list_extract", column("v"), column("j")),
        rows=rows.rows(
            extra={"grp": group, "v": exp.Array(expressions=[*map(_code, factors)]), **values}
        ),
        pairs=aliased(rows.engine.inline_table({"i": first + 1, "j": second + 1}), "pairs"),
    )
    found = rows.engine.rows(query)
    cells = sorted({(i, a) for _, i, a, *_ in found})
    places = {cell: at for at, cell in enumerate(cells)}
    keys = [(each[0], places[each[1:3]], places[each[3:5]]) for each in found]
    own, left, right = np.array(keys, dtype=np.int64).reshape(-1, 3).T
    sums = np.array([each[5:] for each in found], dtype=np.float64).reshape(-1, len(secrets), 3)
    in_first = np.array([at == 0 for at, _ in cells], dtype=bool)

    def counts(secret: int, group: int) -> PairCounts:
        table, is_own = np.zeros((len(cells), len(cells), 3)), own == group
        a, b = left[is_own], right[is_own]
        table[a, b] = table[b, a] = sums[is_own, secret]
        _, totals, squares = table.diagonal().copy()
        return PairCounts(factors, cells, table[..., 0].copy(), totals, squares[in_first].sum())

    return [[counts(secret, at) for at in range(groups)] for secret in range(len(secrets))]


def _ridge(gram: Floats, cross: Floats, scatter: float, size: float) -> Floats:
    """The weights under the ridge with the least generalised cross-validation error."""
    weights = (
        LeastSquares(gram, cross).with_best_ridge(limits.RIDGES, scatter, size - 1).coefficients
    )
    # What is only rounding must not differ between engines.
    return np.where(weights**2 > _ZERO * scatter / size, weights, 0)
