"""A contrast between the periods, under each model of its noise: by rows, by units or by cells.

A contrast gives every cell a `gap`, after less before, and the weights that the gap would be
proportional to if everything had moved alike: `mass` if by one percentage, and `size` if by one
amount. A cell's shift is its gap over its weight, and the fit looks for rules in that score.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from subdisc_sql.arrays import Flags, Floats, batched
from subdisc_sql.counting.residuals.counter import ResidualCounter, marks, sums_by_pattern
from subdisc_sql.counting.residuals.grid import Axis, Box, Span
from subdisc_sql.inference.design_effects import DesignEffects
from subdisc_sql.inference.families import OBSERVED, WEIGHT, Gaussian
from subdisc_sql.inference.regression import LeastSquares
from subdisc_sql.inference.term_tests import GroupedRegression, TermTests, UnitRows
from subdisc_sql.inference.tests import FEWEST_UNITS, two_sided, unanimous_log_p
from subdisc_sql.methods.comparing import limits
from subdisc_sql.methods.comparing.cells import Cells
from subdisc_sql.queries.build import Sql, aliased, column, named, sql

# No gap is known better than this part of its weight: beyond lies the rounding of sums.
_PRECISION = 1e-7
# So much of the standardised shifts' scatter may come from their rounding to steps.
_ROUNDING = 1e-4
# Degrees of freedom that leave the scatter of cells, which are not independent, no say.
_CERTAIN = 1e8
# The work of a statement grows with the square of this.
_AXES_AT_ONCE = 6
LEAST_LOG_P = math.log(1e-300)
_SQUARES = "COALESCE(gap * gap / NULLIF(mass, 0), 0)"


class PatternSums(NamedTuple):
    """Sums over groups of cells. `noise` holds those from which their variance follows."""

    fires: Flags
    gap: Floats
    mass: Floats
    size: Floats
    volume: Floats
    noise: Floats

    @property
    def design(self) -> Floats:
        """A term for each box, and then the intercept."""
        return np.column_stack([self.fires, np.ones(len(self.gap))])

    @property
    def regressions(self) -> dict[str, GroupedRegression]:
        """Of the shifts on the boxes, in percent and in amount, by the name of their weight."""
        weights = {"mass": self.mass, "size": self.size}
        return {name: GroupedRegression(self.design, x, self.gap) for name, x in weights.items()}


@dataclass(frozen=True)
class PooledGaussian(Gaussian):
    """The cells' scatter, pooled with a prior variance that has so many degrees of freedom.

    Where `cells_are_rows`, or nearly, the number of cells says how much a rule rests on.
    """

    prior_variance: float
    prior_freedom: float
    cells_are_rows: bool

    def log_likelihood(self, sums: Floats, predictor: Floats) -> Floats:
        freedom = sums[WEIGHT].sum(axis=-1) + self.prior_freedom
        return np.asarray(-freedom / 2 * np.log(self.dispersion(sums, predictor)))

    def dispersion(self, sums: Floats, predictor: Floats) -> Floats:
        cells, scatter = sums[WEIGHT].sum(axis=-1), super().dispersion(sums, predictor)
        pooled = (cells * scatter + self.prior_freedom * self.prior_variance) / (
            cells + self.prior_freedom
        )
        return np.asarray(np.maximum(pooled, _ROUNDING))

    def evidence(self, sums: Floats, totals: Floats) -> Floats:
        """Screen by the prior variance, and if it can, by a t-test. The real test comes later.

        Otherwise single rows with a rare event would fill the list of rules.
        """
        weight, total = sums[WEIGHT], np.maximum(totals[WEIGHT], 1e-12)
        excess = sums[OBSERVED] - weight * totals[OBSERVED] / total
        spread = 2 * self.prior_variance * weight * (1 - weight / total)
        evidence = np.asarray(excess**2 / np.maximum(spread, 1e-12))
        return (
            np.minimum(evidence, super().evidence(sums, totals))
            if self.cells_are_rows
            else evidence
        )


@dataclass(frozen=True)
class PeriodContrast(ABC):
    """How each cell moved. `table` has its codes, its rows `n`, `gap`, `mass` and `size`.

    Its `volume` is its size before any reweighting.
    """

    # The column that the fit weighs cells by, and the amounts whose sums give the noise.
    weight: ClassVar[str]
    noise: ClassVar[tuple[str, ...]]

    cells: Cells
    table: Sql

    def groups(self, boxes: Sequence[Box]) -> PatternSums:
        """The sums of each combination of boxes that carries any weight."""
        fires, sums = self._by_pattern(boxes, ["gap", "mass", "size", "volume", *self.noise])
        gap, mass, size, volume, *noise = sums.T
        return PatternSums(fires, gap, mass, size, volume, np.array(noise))

    def for_fitting(self) -> tuple[ResidualCounter, PooledGaussian] | None:
        """The standardised shifts and their distribution, unless all cells shifted the same."""
        count, weight, mean = self._moments
        if count < 2:
            return None
        cells, shift = self._weighed(self._scored_cells()), f"(gap / {self.weight} - :mean)"
        [squares] = self._sums(f"power({shift}, 2) * {self.weight}", table=cells, mean=mean)
        if (spread := math.sqrt(squares / weight)) < _PRECISION:
            return None
        rows = ResidualCounter.of_scores(
            self.cells.engine,
            self.cells.grid,
            cells,
            score=sql(f"{shift} / :spread", mean=mean, spread=spread),
            share=sql(f"{self.weight} / :total", total=weight),
        )
        variance, freedom = self.prior_noise()
        is_sparse = (
            self.cells.totals[0].sum() < limits.FEW_ROWS * count and not self.cells.is_paired
        )
        return rows, PooledGaussian(float(f"{variance * count / squares:.9g}"), freedom, is_sparse)

    @abstractmethod
    def prior_noise(self) -> tuple[float, float]:
        """A gap's variance for each unit of weight, and how many observations say so."""

    def design_effects(self) -> DesignEffects:
        """How far the noise of a rule exceeds the `prior_noise`, by the columns that it tests."""
        return DesignEffects()

    def log_p(self, boxes: Sequence[Box]) -> Floats:
        """Test each box's term in a weighted regression of the shifts on all the boxes.

        A box must differ from the rest both in percent and in amount, or all may have moved alike.
        """
        tests = self.term_tests(boxes)
        higher, lower = (np.max([each.log_p(sign) for each in tests], axis=0) for sign in (1, -1))
        return np.asarray(np.maximum(two_sided(higher, lower)[:-1], LEAST_LOG_P))

    def lead_tests(self, box: Box) -> list[TermTests]:
        """The `term_tests` of one box against all the other cells."""
        return self.term_tests([box])

    @abstractmethod
    def term_tests(self, boxes: Sequence[Box]) -> list[TermTests]:
        """The tests of the boxes and the intercept, in each of the groups' `regressions`."""

    def testable(self, boxes: Sequence[Box]) -> list[Box]:
        """Those of the boxes that hold enough observations to be a segment."""
        return list(boxes)

    def least_log_p(self, boxes: Sequence[Box]) -> Floats:
        """The most that a change in each box's volume can show, however alike its rows are."""
        return np.full(len(boxes), LEAST_LOG_P)

    def residual_squares(self, groups: PatternSums, design: Floats) -> float:
        """The scatter about a model that may be more than noise, as a sum of squares."""
        return 0

    def reweighted(self, boxes: Sequence[Box]) -> "PeriodContrast":
        """The contrast with weights that suit what these boxes leave unexplained."""
        return self

    def _by_pattern(self, boxes: Sequence[Box], amounts: Sequence[str]) -> tuple[Flags, Floats]:
        return sums_by_pattern(self.cells.engine, self.cells.grid, self.table, boxes, amounts)

    @cached_property
    def _moments(self) -> tuple[float, float, float]:
        """The cells that have weight, their weight, and their mean shift."""
        count, weight, gap = self._sums("1", self.weight, "gap", table=self._scored_cells())
        return count, weight, gap / (weight or 1)

    def _scored_cells(self) -> Sql:
        """The table that the fit reads, with one row for each combination of codes."""
        return self.table

    def _weighed(self, table: Sql) -> Sql:
        return aliased(sql(f"SELECT * FROM :table WHERE {self.weight} > 0", table=table))

    def _sums(self, *amounts: str, table: Sql | None = None, **parts: float) -> list[float]:
        sums = [sql(f"COALESCE(sum({each}), 0)", **parts) for each in amounts]
        query = sql("SELECT :sums FROM :cells", sums=sums, cells=self._weighed(table or self.table))
        return [float(each) for each in self.cells.engine.matrix(query)[0]]


class IndependentRows(PeriodContrast):
    """Rows are drawn independently, so a gap's variance is a sum over its rows.

    `pooled` is that variance if the rows could have fallen in either period, and `own` as they
    did. The larger is used, so that a few extreme rows never make a finding.
    """

    weight, noise = "volume", ("pooled", "own")

    def prior_noise(self) -> tuple[float, float]:
        variance, rows = self._sums("pooled", "n")
        return variance / self._moments[1], rows

    def term_tests(self, boxes: Sequence[Box]) -> list[TermTests]:
        groups, rows = self.groups(boxes), float(self.cells.totals[0].sum())
        variances = np.maximum(groups.noise.max(axis=0), (_PRECISION * groups.size) ** 2)
        return [each.tests(variances, rows) for each in groups.regressions.values()]


class ClusteredRows(PeriodContrast):
    """Rows share units, so a gap's variance comes from each unit's sum, over both periods.

    A unit's lasting level cancels if it is in both, and what it does in only one counts once. The
    table has `pooled` and `own` as for independent rows, and the rows' `volume_squares`.
    """

    weight, noise = "volume", ("pooled", "own")

    def prior_noise(self) -> tuple[float, float]:
        [pooled] = self._sums("pooled")
        return pooled * self._least_effect / self._moments[1], _CERTAIN

    def design_effects(self) -> DesignEffects:
        least = self._least_effect
        return DesignEffects.of_columns({x: each / least for x, each in self._effects.items()})

    def term_tests(self, boxes: Sequence[Box]) -> list[TermTests]:
        """Cluster the variances, and raise them as far as `pooled` would those of single rows."""
        groups, tests = self.groups(boxes), []
        least = (_PRECISION * groups.size) ** 2
        with self.cells.engine.scratch_scope():
            rows = self._by_unit(boxes)
            for weight, regression in groups.regressions.items():
                test = rows.tests(regression, weight)
                larger, own, rounding = (
                    regression.variances(np.maximum(each, least))
                    for each in (groups.noise.max(axis=0), groups.noise[1], least)
                )
                tests.append(test._replace(variances=test.variances * larger / own + rounding))
        return tests

    def testable(self, boxes: Sequence[Box]) -> list[Box]:
        units = self.cells.count_units(boxes).tolist() if boxes else []
        return [box for box, count in zip(boxes, units, strict=True) if count >= FEWEST_UNITS]

    def least_log_p(self, boxes: Sequence[Box]) -> Floats:
        """A few units may all fall in one period by chance, which leaves no spread to test by."""
        return unanimous_log_p(self.cells.count_units(boxes))

    def _scored_cells(self) -> Sql:
        query = sql(
            "SELECT :keys, :sums FROM :table GROUP BY :keys",
            keys=self.cells.keys,
            sums=[named(sql(f"sum({each})"), each) for each in ("n", "gap", "volume")],
            table=self.table,
        )
        return aliased(query)

    @cached_property
    def _effects(self) -> dict[str, float]:
        """For each column, the design effect of a condition that halves the rows."""
        axes, effects = self.cells.grid.axes, []
        for batch in batched(range(len(axes)), _AXES_AT_ONCE):
            boxes = [(Span(at, _half_of(axes[at])),) for at in batch]
            regression = self.groups(boxes).regressions["size"]
            with self.cells.engine.scratch_scope():
                effects += self._by_unit(boxes).design_effects(regression, "size").tolist()
        named_effects = zip((axis.bins.column.name for axis in axes), effects, strict=True)
        return {name: effect for name, effect in named_effects if not math.isnan(effect)}

    @property
    def _least_effect(self) -> float:
        """It lies below 1 where a unit's rows in the two periods cancel."""
        return max(min(self._effects.values(), default=1), limits.LEAST_DESIGN_EFFECT)

    def _by_unit(self, boxes: Sequence[Box]) -> UnitRows:
        engine, flags = self.cells.engine, self.cells.flags(boxes)
        sums = {"total": "gap", "variance": "own"}
        sums |= {name: name for name in ("mass", "size", "volume", "volume_squares")}
        query = sql(
            "SELECT :keys, :sums FROM (SELECT *, :flags FROM :table) AS marked GROUP BY :keys",
            keys=[column(each) for each in ("unit_key", *flags)],
            sums=[named(sql(f"sum(marked.{amount})"), name) for name, amount in sums.items()],
            flags=[named(value, name) for name, value in flags.items()],
            table=self.table,
        )
        return UnitRows(engine, engine.materialise(query), list(flags), self._moments[1])


class PairedCells(PeriodContrast):
    """Rows are totals, so noise shows only in how the cells scatter about the model."""

    weight = "mass"
    noise = ("CASE WHEN mass > 0 THEN 1 ELSE 0 END", _SQUARES)

    def prior_noise(self) -> tuple[float, float]:
        count, weight, _ = self._moments
        return limits.PRIOR_SHIFT**2 * weight / count, limits.PRIOR_FREEDOM

    def term_tests(self, boxes: Sequence[Box]) -> list[TermTests]:
        """Use the scatter of all cells, or that of a group's own if it is larger."""
        groups = self.groups(boxes)
        (counts, squares), design = groups.noise, groups.design
        residual = self.residual_squares(groups, design) + math.prod(self.prior_noise())
        freedom = max(counts.sum() - design.shape[1], limits.PRIOR_FREEDOM)
        own = _scatter(groups.gap, groups.mass, squares) / np.maximum(counts - 1, 1)
        variances = np.maximum(residual / freedom, own) * groups.mass
        return [each.tests(variances, freedom) for each in groups.regressions.values()]

    def lead_tests(self, box: Box) -> list[TermTests]:
        """Take the noise from the other cells alone, as an outlier's test does.

        An incident hits some of a segment's cells harder than others, and that is no noise.
        """
        outside = sql(":marks = 0", marks=marks(self.cells.engine, self.cells.grid, [box]))
        others = aliased(
            sql("SELECT * FROM :table WHERE :outside", table=self.table, outside=outside)
        )
        rest = PairedCells(self.cells, others)
        if rest._moments[0] < 2:
            return self.term_tests([box])
        damping = rest._damping([])
        groups, prior = self._damped(damping).groups([box]), rest._damped(damping).prior_noise()
        is_other = ~groups.fires[:, 0]
        counts, squares = groups.noise[:, is_other]
        scatter = _scatter(groups.gap[is_other], groups.mass[is_other], squares).sum()
        freedom = counts.sum() - 1 + prior[1]
        variances = (scatter + math.prod(prior)) / freedom * groups.mass
        return [each.tests(variances, freedom) for each in groups.regressions.values()]

    def residual_squares(self, groups: PatternSums, design: Floats) -> float:
        explained = LeastSquares.of(design, groups.mass, groups.gap).explained
        return float(max(groups.noise[1].sum() - explained, 0))

    def reweighted(self, boxes: Sequence[Box]) -> PeriodContrast:
        return self._damped(self._damping(boxes))

    def _damped(self, damping: str | None) -> "PairedCells":
        if damping is None:
            return self
        damped = {name: f"{name} / {damping}" for name in ("gap", "mass", "size")}
        fields = {"n": "n", "volume": "volume", **damped}
        return PairedCells(self.cells, materialised_fields(self.cells, self.table, fields))

    def _damping(self, boxes: Sequence[Box]) -> str | None:
        """What to divide a cell by, if the large ones scatter more than their size explains.

        In this random-effects model, a shift's variance is a part that falls with the cell's mass
        plus a constant drift. Their ratio is the largest of a few that the restricted likelihood
        allows.
        """
        count, weight, _ = self._moments
        dampings = [f"(1 + mass * {drift * count / weight:.6e})" for drift in limits.DRIFTS]
        amounts = ("gap / {}", "mass / {}", _SQUARES + " / {}", "LN{}")
        trials = [amount.format(each) for amount in amounts for each in dampings]
        gap, mass, squares, logs = np.split(self._by_pattern(boxes, trials)[1], len(amounts), 1)
        prior = limits.PRIOR_SHIFT**2 * mass.sum(axis=0) / count
        scatter = _scatter(gap, mass, squares).sum(axis=0) + prior
        mass = mass[mass[:, 0] > 0]
        deviance = (
            (count - len(mass)) * np.log(scatter) + logs.sum(axis=0) + np.log(mass).sum(axis=0)
        )
        is_allowed = (deviance - deviance.min()).round(3) <= limits.DRIFT_DEVIANCE
        return dampings[best] if (best := np.flatnonzero(is_allowed)[-1]) else None


def _half_of(axis: Axis) -> int:
    """The mask of the first bins, as many as come nearest to half of the rows."""
    below = axis.sizes.cumsum()
    return (2 << int(np.abs(below - below[-1] / 2).round(6).argmin())) - 1


def _scatter(gap: Floats, mass: Floats, squares: Floats) -> Floats:
    """The weighted squares of some cells' shifts about their own mean."""
    return np.asarray(np.maximum(squares - gap**2 / np.where(mass > 0, mass, 1), 0))


def materialised_fields(cells: Cells, table: Sql, fields: Mapping[str, str]) -> Sql:
    """A scratch table of each cell's codes and these fields."""
    values = [named(sql(value), name) for name, value in fields.items()]
    query = sql("SELECT :keys, :values FROM :table", keys=cells.keys, values=values, table=table)
    return cells.engine.materialise(query)
