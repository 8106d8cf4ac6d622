"""The target of `--slope-on`: where does y depend on x more, or less, than elsewhere?"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from subdisc_sql.arrays import Floats
from subdisc_sql.errors import InputError
from subdisc_sql.model.messages import Message
from subdisc_sql.model.options import Options
from subdisc_sql.queries.build import Sql, literal, sql
from subdisc_sql.targets.base import Outline, Source, Sums, Target, Wording
from subdisc_sql.targets.mean import MeanTarget
from subdisc_sql.targets.parts import ONE, Means, Part
from subdisc_sql.targets.scored import (
    Scaled,
    ScoredTarget,
    directions_of,
    product,
    refuse_classes,
)

# A variance this small beside the mean square is what rounding leaves of zero.
_ZERO = 1e-12
# A slope is clearly not zero beyond so many standard errors.
_CLEAR_T = 2
# A slope rests on too few rows if they are in effect fewer than this, and than this share of all.
_FEW_OBSERVATIONS, _SMALL_SHARE = 30, 0.05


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
        factor = _precision(means)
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
        return product(x, x, literal(_precision(means)))


@dataclass(frozen=True, kw_only=True)
class SlopeTarget(RegressionTarget):
    """Exceptional model mining, with a straight line as the model."""

    type_name = "slope"
    wording = Wording(
        key="slope",
        base_key="base_slope",
        noun="slope",
        meaning="how far the target rises, in the rule's rows, for each unit of the other column",
        heading="Slope of {outcome} on {slope_on}: {base} overall",
        overall="Overall, {outcome} moves by {estimate} ({interval}) for each unit of {slope_on}.",
        headline="{outcome} moves by {estimate} a unit of {slope_on}, against {base} overall.",
        format="signed",
        charts=("forest",),
        finding=" with a slope of {estimate}, against {base} overall.",
        legend="Vs all: the slope within the rule's rows less the overall slope.",
        figure_names=("size", "coverage", "slope"),
    )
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

    def remarks(self, options: Options, outline: Outline) -> Iterator[Message]:
        yield from self._few_extremes(options, outline.everything)
        yield from self._paradox(outline)

    def _few_extremes(self, options: Options, everything: Sums) -> Iterator[Message]:
        rows = everything.effective_rows
        observations = _share_that_counts(self.means(everything)) * float(rows)
        if observations < min(_FEW_OBSERVATIONS, _SMALL_SHARE * float(rows)):
            yield Message.warning(
                f"the slope hangs on a few rows with extreme values of "
                f"{options.slope_on!r}, so its ranges are wide and little can be found.",
                "Leave those out with --where, or take the logarithm.",
            )

    def _paradox(self, outline: Outline) -> Iterator[Message]:
        """Warn of Simpson's paradox: a slope that turns once the rules on levels are taken out."""
        means, rows = outline.means, float(outline.everything.effective_rows)
        covariance = means["xy"] - means["x"] * means["y"]
        within, overall = covariance * _precision(means), float(self.estimate(outline.everything))
        noise = means["yy"] - means["y"] ** 2 - within * covariance
        is_clear = rows * within * covariance > _CLEAR_T**2 * noise
        found = next(filter(None, outline.nuisances), None)
        if found and is_clear and within * overall < 0:
            yield Message.warning(
                "the overall slope comes from differences between groups, such as "
                f"{found.text}. Inside the groups it is {within * self.unit:+.3g} "
                "(Simpson's paradox).",
                "Use --where to look at one.",
            )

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


def _share_that_counts(means: Means) -> float:
    """Kish's effective share of the rows, each counted by its part in the spread of x."""
    x = means["x"]
    fourth = means["xxxx"] - 4 * x * means["xxx"] + 6 * x**2 * means["xx"] - 3 * x**4
    return float(_spread(means) ** 2 / fourth)


def _precision(means: Mapping[str, float]) -> float:
    spread = means["xx"] - means["x"] ** 2
    return 1 / spread if spread > _ZERO * means["xx"] else 0.0


def _spread(means: Means) -> Floats:
    return means["xx"] - means["x"] ** 2
