"""The target of `--slope-on`: where does y depend on x more, or less, than elsewhere?"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from subdisc_sql.arrays import Floats
from subdisc_sql.errors import InputError
from subdisc_sql.model.options import Options
from subdisc_sql.queries.build import Sql, literal, sql
from subdisc_sql.targets.base import Source, Sums, Target
from subdisc_sql.targets.mean import MeanTarget
from subdisc_sql.targets.parts import ONE, Means, Part
from subdisc_sql.targets.scored import (
    Scaled,
    ScoredTarget,
    directions_of,
    product,
    refuse_classes,
)
from subdisc_sql.targets.wording import SLOPE

# A variance this small beside the mean square is what rounding leaves of zero.
_ZERO = 1e-12
# A slope is clearly not zero beyond so many standard errors.
_CLEAR_T = 2


@dataclass(frozen=True, kw_only=True)
class RegressionTarget(ScoredTarget):
    """The least-squares coefficient of `y` on `x`.

    Where a segment merely has a high x or y, a plain score would be noisy or misleading. So the
    score is made of what rules on their levels leave over, the `residuals` (Robinson's method).
    """

    usual_direction = "both"

    x: Scaled
    y: Scaled
    residuals: tuple[Sql, Sql] | None = None

    @property
    def values(self) -> Sequence[Sql]:
        return self.x.value, self.y.value

    @property
    def nuisances(self) -> Sequence[Target]:
        return [MeanTarget.of_value(self.name, each) for each in self.values]

    def adjusted(self, predictions: Sequence[Sql]) -> Self:
        x, y = (sql(":a - :b", a=a, b=b) for a, b in zip(self.values, predictions, strict=True))
        return replace(self, residuals=(x, y))

    @property
    def score_amounts(self) -> Mapping[str, Sql]:
        x, y = self.residuals or self.values
        return {"x": x, "y": y, "xx": product(x, x), "xy": product(x, y), "yy": product(y, y)}

    def score(self, means: Mapping[str, float]) -> Sql:
        x, y = self.residuals or self.values
        factor = precision_of_x(means)
        slope = (means["xy"] - means["x"] * means["y"]) * factor
        return sql(
            "(:x - :x_mean) * (:y - :slope * :x - :intercept) * :factor",
            x=x,
            y=y,
            x_mean=means["x"],
            slope=slope,
            intercept=means["y"] - slope * means["x"],
            factor=factor,
        )

    def exposure(self, means: Mapping[str, float]) -> Sql:
        x = sql(":x - :mean", x=(self.residuals or self.values)[0], mean=means["x"])
        return product(x, x, literal(precision_of_x(means)))


@dataclass(frozen=True, kw_only=True)
class SlopeTarget(RegressionTarget):
    """Exceptional model mining, with a straight line as the model."""

    type_name = "slope"
    wording = SLOPE
    fewest_units = 5
    estimated = ("x", "y", "xx", "xy")

    @classmethod
    def read(cls, source: Source) -> Self | None:
        if (along := source.options.slope_on) is None:
            return None
        refuse_classes(source.text, source.options)
        operands = source.operand(along, "--slope-on"), source.operand(source.text).as_number()
        if along == source.text or not operands[0].column.kind.is_number:
            raise InputError(f"--slope-on takes a number other than the target, not {along!r}.")
        for each in operands:
            source.require(each.is_present)
        x, y = (Scaled.of(source, each) for each in operands)
        directions = directions_of(source.options, cls.usual_direction)
        return cls(name=source.text, directions=directions, unit=y.unit / x.unit, x=x, y=y)

    @cached_property
    def amounts(self) -> Mapping[str, Sql]:
        letters = {"x": self.x.value, "y": self.y.value}
        names = (*self.estimated, "xxx", "xxxx")
        return {name: product(*(letters[letter] for letter in name)) for name in names}

    def check_minable(self, everything: Sums, options: Options) -> None:
        if np.isnan(self.estimate(everything)):
            raise InputError(f"{options.slope_on!r} never varies, so it has no slope.")
        if not everything.tally.rows.all():
            raise InputError(f"{self.name!r} lies on one straight line in every row.")

    def effective_share(self, everything: Sums) -> float:
        """Kish's effective share of the rows, each counted by its part in the spread of x."""
        means = self.means(everything)
        x = means["x"]
        fourth = means["xxxx"] - 4 * x * means["xxx"] + 6 * x**2 * means["xx"] - 3 * x**4
        return float(_spread(means) ** 2 / fourth)

    def slope_within_groups(self, means: Mapping[str, float], rows: float) -> float | None:
        """The slope of the `residuals`, from their means, if it is clearly not zero."""
        covariance = means["xy"] - means["x"] * means["y"]
        slope = covariance * precision_of_x(means)
        noise = means["yy"] - means["y"] ** 2 - slope * covariance
        return slope * self.unit if rows * slope * covariance > _CLEAR_T**2 * noise else None

    def shift(self, means: Means) -> Floats:
        spread = _spread(means)
        covariance = means["xy"] - means["x"] * means["y"]
        return np.where(spread > _ZERO * means["xx"], covariance / spread, np.nan)

    def parts(self, means: Means) -> Sequence[Part]:
        slope, centre, spread = self.shift(means), means["x"], _spread(means)
        intercept = means["y"] - slope * centre
        # (x - centre) times the residual, as a polynomial in x and y.
        pull: dict[str, Floats | float] = {
            "xy": 1.0,
            "y": -centre,
            "xx": -slope,
            "x": slope * centre - intercept,
            ONE: intercept * centre,
        }
        score = {name: coefficient / spread for name, coefficient in pull.items()}
        return [Part(slope, score, {"xx": 1.0, "x": -2 * centre, ONE: centre**2}, ONE, spread)]


def precision_of_x(means: Mapping[str, float]) -> float:
    """One over the variance of x, or 0 if it has none."""
    spread = means["xx"] - means["x"] ** 2
    return 1 / spread if spread > _ZERO * means["xx"] else 0.0


def _spread(means: Means) -> Floats:
    return means["xx"] - means["x"] ** 2
