"""How each cell differs between the periods, in volume or in rate, and how noisy that is.

A contrast gives every cell a `gap`, after less before, and the weights that the gap would be
proportional to if everything had moved alike: `mass` if by one percentage, and `size` if by one
amount. The fit looks for rules in gap / weight, as it does in any score.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from subdisc_sql.arrays import Flags, Floats
from subdisc_sql.counting.features.grid import Box
from subdisc_sql.counting.residuals import CodedRows, marks, sums_by_pattern
from subdisc_sql.inference.families import OBSERVED, WEIGHT, Gaussian
from subdisc_sql.inference.regression import LeastSquares
from subdisc_sql.methods.comparing.cells import Cells
from subdisc_sql.queries.build import Sql, aliased, named, sql

# Trial variances of the drift of any cell, over the sampling variance of an average cell.
_DRIFTS = (0, 1 / 64, 1 / 16, 1 / 4, 1, 4, 16, 64)
# A drift whose deviance is this near the best one's is about as likely.
_AS_LIKELY = 1
# Too few cells do not show their noise, so two imagined ones join them, each off by about 2%.
_IMAGINED_CELLS, _IMAGINED_SHIFT = 2, 0.01
# No gap is known better than this part of its weight: beyond lies the rounding of sums.
_PRECISION = 1e-7
# So much of the standardised shifts' scatter may come from their rounding to steps.
_ROUNDING = 1e-4
# A stratum is given at least this part of the usual variance, or a constant one would outweigh all.
_LEAST_VARIANCE = 0.1
_RESIDUAL_SQUARES = [f"GREATEST(aa{t} - 2 * r{t} * ab{t} + r{t} * r{t} * bb{t}, 0)" for t in (0, 1)]
_SQUARES = "COALESCE(gap * gap / NULLIF(mass, 0), 0)"


class Groups(NamedTuple):
    """Sums over groups of cells. `noise` holds those from which their variance follows."""

    fires: Flags
    gap: Floats
    mass: Floats
    size: Floats
    volume: Floats
    noise: Floats


@dataclass(frozen=True)
class PooledGaussian(Gaussian):
    """The cells' scatter, pooled with a `variance` that is known from so many further `units`."""

    variance_known: float
    units: float

    def log_likelihood(self, sums: Floats, predictor: Floats) -> Floats:
        units = sums[WEIGHT].sum(axis=-1) + self.units
        return np.asarray(-units / 2 * np.log(self.dispersion(sums, predictor)))

    def dispersion(self, sums: Floats, predictor: Floats) -> Floats:
        cells, scatter = sums[WEIGHT].sum(axis=-1), super().dispersion(sums, predictor)
        pooled = (cells * scatter + self.units * self.variance_known) / (cells + self.units)
        return np.asarray(np.maximum(pooled, _ROUNDING))

    def evidence(self, sums: Floats, totals: Floats) -> Floats:
        """By the known variance alone, since a cell is not a row. The test proper comes later."""
        weight, total = sums[WEIGHT], np.maximum(totals[WEIGHT], 1e-12)
        excess = sums[OBSERVED] - weight * totals[OBSERVED] / total
        spread = 2 * self.variance_known * weight * (1 - weight / total)
        return np.asarray(excess**2 / np.maximum(spread, 1e-12))


@dataclass(frozen=True)
class Contrast(ABC):
    """`table` has a row for each cell: its codes, its rows `n`, `gap`, `mass` and `size`."""

    # The column that the fit weighs cells by, and the amounts whose sums `variances` reads.
    weight: ClassVar[str]
    noise: ClassVar[tuple[str, ...]]

    cells: Cells
    table: Sql

    def groups(self, boxes: Sequence[Box]) -> Groups:
        """The sums of each combination of boxes that carries any weight."""
        fires, sums = self._by_pattern(boxes, ["gap", "mass", "size", "volume", *self.noise])
        gap, mass, size, volume, *noise = sums.T
        return Groups(fires, gap, mass, size, volume, np.array(noise))

    def for_fitting(self) -> tuple[CodedRows, PooledGaussian] | None:
        """The standardised shifts and their distribution, unless all cells shifted the same."""
        count, weight, mean = self._moments
        if count < 2:
            return None
        [squares] = self._sums(f"power(gap / {self.weight} - :mean, 2) * {self.weight}", mean=mean)
        if (spread := math.sqrt(squares / weight)) < _PRECISION:
            return None
        rows = CodedRows.of_scores(
            self.cells.engine,
            self.cells.grid,
            self._weighed,
            score=sql(f"(gap / {self.weight} - :mean) / :spread", mean=mean, spread=spread),
            share=sql(f"{self.weight} / :total", total=weight),
        )
        variance, units = self.known_noise()
        return rows, PooledGaussian(float(f"{variance * count / squares:.9g}"), units)

    @abstractmethod
    def known_noise(self) -> tuple[float, float]:
        """A gap's variance for each unit of weight, and how many observations say so."""

    @abstractmethod
    def variances(self, groups: Groups, design: Floats) -> tuple[Floats, float]:
        """The variance of each group's gap under a model, and its degrees of freedom."""

    def misfit(self, groups: Groups, design: Floats) -> float:
        """The scatter about a model that may be more than noise, as a sum of squares."""
        return 0

    def reweighted(self, boxes: Sequence[Box]) -> "Contrast":
        """The contrast with weights that suit what these boxes leave unexplained."""
        return self

    def _by_pattern(self, boxes: Sequence[Box], amounts: Sequence[str]) -> tuple[Flags, Floats]:
        return sums_by_pattern(self.cells.engine, self.cells.grid, self.table, boxes, amounts)

    @cached_property
    def _moments(self) -> tuple[float, float, float]:
        """The cells that have weight, their weight, and their mean shift."""
        count, weight, gap = self._sums("1", self.weight, "gap")
        return count, weight, gap / (weight or 1)

    @property
    def _weighed(self) -> Sql:
        return aliased(sql(f"SELECT * FROM :table WHERE {self.weight} > 0", table=self.table))

    def _sums(self, *amounts: str, **parts: float) -> list[float]:
        sums = [sql(f"COALESCE(sum({each}), 0)", **parts) for each in amounts]
        query = sql("SELECT :sums FROM :cells", sums=sums, cells=self._weighed)
        return [float(each) for each in self.cells.engine.matrix(query)[0]]


class Sampled(Contrast):
    """Rows are drawn independently, so a gap's variance is a sum over its rows.

    `pooled` is that variance if the rows could have fallen in either period, and `own` as they
    did. The larger is used, so that a few extreme rows never make a finding.
    """

    weight, noise = "volume", ("pooled", "own")

    def known_noise(self) -> tuple[float, float]:
        variance, rows = self._sums("pooled", "n")
        return variance / self._moments[1], rows

    def variances(self, groups: Groups, design: Floats) -> tuple[Floats, float]:
        least = (_PRECISION * groups.size) ** 2
        return np.maximum(groups.noise.max(axis=0), least), float(self.cells.totals[0].sum())


class Paired(Contrast):
    """Rows are totals, so noise shows only in how the cells scatter about the model."""

    weight = "mass"
    noise = ("CASE WHEN mass > 0 THEN 1 ELSE 0 END", _SQUARES)

    def known_noise(self) -> tuple[float, float]:
        count, weight, _ = self._moments
        return _IMAGINED_SHIFT**2 * weight / count, _IMAGINED_CELLS

    def variances(self, groups: Groups, design: Floats) -> tuple[Floats, float]:
        """A group whose own cells scatter more than all do is given its own scatter."""
        counts, squares = groups.noise
        residual = self.misfit(groups, design) + math.prod(self.known_noise())
        freedom = max(counts.sum() - design.shape[1], _IMAGINED_CELLS)
        own = _scatter(groups.gap, groups.mass, squares) / np.maximum(counts - 1, 1)
        return np.maximum(residual / freedom, own) * groups.mass, freedom

    def misfit(self, groups: Groups, design: Floats) -> float:
        explained = LeastSquares.of(design, groups.mass, groups.gap).explained
        return float(max(groups.noise[1].sum() - explained, 0))

    def reweighted(self, boxes: Sequence[Box]) -> Contrast:
        """Damp the large cells if they scatter more than their size explains.

        In this random-effects model, a shift's variance is a part that falls with the cell's mass
        plus a constant drift. Their ratio is the largest of a few that the restricted likelihood
        allows, since too small a one would make a finding of every large cell.
        """
        count, weight, _ = self._moments
        dampings = [f"(1 + mass * {drift * count / weight:.6e})" for drift in _DRIFTS]
        amounts = ("gap / {}", "mass / {}", _SQUARES + " / {}", "LN{}")
        trials = [amount.format(each) for amount in amounts for each in dampings]
        gap, mass, squares, logs = np.split(self._by_pattern(boxes, trials)[1], len(amounts), 1)
        imagined = _IMAGINED_SHIFT**2 * mass.sum(axis=0) / count
        scatter = _scatter(gap, mass, squares).sum(axis=0) + imagined
        mass = mass[mass[:, 0] > 0]
        deviance = (
            (count - len(mass)) * np.log(scatter) + logs.sum(axis=0) + np.log(mass).sum(axis=0)
        )
        if not (best := np.flatnonzero((deviance - deviance.min()).round(3) <= _AS_LIKELY)[-1]):
            return self
        damped = {name: f"{name} / {dampings[best]}" for name in ("gap", "mass", "size")}
        fields = {"n": "n", "volume": "volume", **damped}
        return Paired(self.cells, _selected(self.cells, self.table, fields))


def _scatter(gap: Floats, mass: Floats, squares: Floats) -> Floats:
    """The weighted squares of some cells' shifts about their own mean."""
    return np.asarray(np.maximum(squares - gap**2 / np.where(mass > 0, mass, 1), 0))


def volume_contrast(cells: Cells, amount: str) -> Contrast:
    """The change of each cell's sum of `a` or `b`."""
    x0, x1, xx0, xx1 = (f"{amount * power}{at}" for power in (1, 2) for at in (0, 1))
    before, after = np.abs(cells.totals["nab".index(amount)])
    p = float(after / (before + after or 1))
    source = sql("SELECT *, :p AS p FROM :cells", p=p, cells=cells.table)
    size = f"abs({x0}) + abs({x1})"
    return _contrast(cells, source, f"{x1} - {x0}", size, size, (f"4 * {xx0}", f"4 * {xx1}"))


def level_contrast(cells: Cells) -> Contrast:
    """Not a change, but each cell's a / b in both periods together."""
    _, top, bottom = cells.totals.sum(axis=1).tolist()
    rates = "SELECT *, :r AS r0, :r AS r1, 0.5e0 AS p FROM :cells"
    source, size = sql(rates, r=top / (bottom or 1), cells=cells.table), "abs(b0) + abs(b1)"
    return _contrast(cells, source, "(a0 + a1) / 2", size, size, _RESIDUAL_SQUARES)


def rate_contrast(cells: Cells, strata: Sequence[Box]) -> Contrast:
    """The change of each cell's a / b, net of the change in mix.

    Within a stratum the periods are reweighted to the same volume, as Mantel and Haenszel do. A
    paired cell is its own stratum. Otherwise strata are the combinations of the given boxes, and
    each one's gaps are in the unit of its own rows' spread.
    """
    scope = "{}" if cells.layout.is_paired else "sum({}) OVER (PARTITION BY stratum)"
    a0, a1, b0, b1 = (scope.format(each) for each in ("a0", "a1", "b0", "b1"))
    source = sql(
        f"SELECT * FROM (SELECT *, {b1} / NULLIF({b0} + {b1}, 0) AS p,"
        f" {a0} / NULLIF({b0}, 0) AS r0, {a1} / NULLIF({b1}, 0) AS r1"
        " FROM (SELECT *, :stratum AS stratum FROM :cells) AS marked) AS compared"
        " WHERE p > 0 AND p < 1",
        stratum=marks(cells.engine, cells.grid, strata),
        cells=cells.table,
    )
    unit = "1"
    if strata and not cells.layout.is_paired:
        squares, volume = " + ".join(_RESIDUAL_SQUARES), "abs(b0) + abs(b1)"
        own = f"{scope.format(squares)} / {scope.format(volume)}"
        usual = f"NULLIF(sum({squares}) OVER (), 0) / sum({volume}) OVER ()"
        query = f"SELECT *, sqrt(COALESCE(({own}) / ({usual}), 1) + :least) AS spread FROM :rows"
        source, unit = sql(query, least=_LEAST_VARIANCE, rows=aliased(source)), "spread"
    # A typical rate makes a size comparable with a mass, and both shifts half a relative change.
    typical = "SELECT sum(abs(a0) + abs(a1)) / sum(abs(b0) + abs(b1)) FROM :cells"
    rate = float(cells.engine.matrix(sql(typical, cells=cells.table))[0, 0])
    size = f"((1 - p) * abs(b1) + p * abs(b0)) * {rate:.9e}"
    gap = "(1 - p) * a1 - p * a0 - (r0 + r1) / 2 * ((1 - p) * b1 - p * b0)"
    mass = size if cells.is_signed else "(1 - p) * a1 + p * a0"
    return _contrast(cells, source, gap, mass, size, _RESIDUAL_SQUARES, unit)


def _contrast(
    cells: Cells,
    source: Sql,
    gap: str,
    mass: str,
    size: str,
    squares: Sequence[str],
    unit: str = "1",
) -> Contrast:
    """`source` has `p`, the later period's share. `squares` are those of each period's rows."""
    amounts = {"gap": gap, "mass": mass, "size": size}
    fields = {"n": "n0 + n1", "volume": size} | {x: f"({amounts[x]}) / {unit}" for x in amounts}
    if cells.layout.is_paired:
        return Paired(cells, _selected(cells, aliased(source), fields))
    before, after = (f"{each} / ({unit} * {unit})" for each in squares)
    fields["pooled"] = f"p * (1 - p) * ({before} + {after})"
    fields["own"] = f"p * p * {before} + (1 - p) * (1 - p) * {after}"
    return Sampled(cells, _selected(cells, aliased(source), fields))


def _selected(cells: Cells, table: Sql, fields: Mapping[str, str]) -> Sql:
    values = [named(sql(value), name) for name, value in fields.items()]
    query = sql("SELECT :keys, :values FROM :table", keys=cells.keys, values=values, table=table)
    return cells.engine.materialise(query)
