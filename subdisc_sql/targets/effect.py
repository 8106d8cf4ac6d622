"""The target of `--treatment`: for whom did the change work better, or worse?"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from subdisc_sql.arrays import Floats, Ints
from subdisc_sql.columns import Kind, Value, value_text
from subdisc_sql.errors import InputError, unknown
from subdisc_sql.model.estimates import EffectFigures
from subdisc_sql.model.messages import Message
from subdisc_sql.model.options import Options
from subdisc_sql.queries.build import Sql, literal, sql
from subdisc_sql.targets.arms import AFFIRMATIVES, read_arms
from subdisc_sql.targets.base import Operand, Source, Sums, Target, defined
from subdisc_sql.targets.classes import MAX_CLASSES
from subdisc_sql.targets.mean import MeanTarget
from subdisc_sql.targets.parts import Means, Part, ratio_part
from subdisc_sql.targets.ratio import RatioTarget
from subdisc_sql.targets.scored import (
    Scaled,
    directions_of,
    product,
)
from subdisc_sql.targets.slope import RegressionTarget, precision_of_x
from subdisc_sql.targets.wording import EFFECT, RATE_EFFECT, RATIO_EFFECT
from subdisc_sql.text import in_case_of


@dataclass(frozen=True, kw_only=True)
class EffectTarget(RegressionTarget):
    """The treated arm's mean less the control arm's. `x` is 1 in the first and 0 in the second.

    `weight` is a row's survey weight. `event` is the class whose rate is the outcome, if any.
    """

    type_name = "effect"
    wording = EFFECT
    fewest_units = 10
    estimated: ClassVar[tuple[str, ...]] = ("t", "ty", "c", "cy")
    # What follows an arm's letter in the name of the amount that its outcome is divided by.
    divisor: ClassVar[str] = ""

    weight: Sql | None
    event: str | None

    @classmethod
    def read(cls, source: Source) -> "EffectTarget | None":
        options = source.options
        if options.treatment is None:
            if options.control is not None:
                raise InputError("--control names the other arm of --treatment, so give that too.")
            return None
        if options.slope_on is not None:
            raise InputError("Give --treatment or --slope-on, not both.")
        if ratio := RatioTarget.read(source):
            return RatioEffectTarget.of(ratio, source, read_arms(source, options.treatment))
        outcome = source.operand(source.text)
        source.require(outcome.is_present)
        x = Scaled(read_arms(source, options.treatment), 0.0, 1.0)
        event, y = _outcome(source, outcome)
        return (EffectTarget if event is None else RateEffectTarget)(
            name=source.text,
            directions=directions_of(options, cls.usual_direction),
            kind=outcome.column.kind,
            unit=y.unit,
            x=x,
            y=y,
            weight=source.weight,
            event=event,
        )

    def settings(self, options: Options) -> Mapping[str, Any]:
        return {**super().settings(options), "target_class": self.event}

    @property
    def arm(self) -> Sql:
        return self.x.value

    @cached_property
    def amounts(self) -> Mapping[str, Sql]:
        y = self.y.value
        found: dict[str, Sql] = {}
        for arm, share in (("t", self.x.value), ("c", sql("1 - :x", x=self.x.value))):
            found |= {arm: share, f"{arm}y": product(share, y)}
            if self.weight:
                # Amounts are weighted, so this gives the arm's rows.
                found[f"{arm}/w"] = sql(":share / :w", share=share, w=self.weight)
        return found

    def check_minable(self, everything: Sums, options: Options) -> None:
        [arms] = self.figures(everything[None], everything, np.zeros(1, dtype=np.int64), None)
        for arm, rows in (("meets", arms.treated_size), ("fails", arms.control_size)):
            if not rows:
                raise InputError(
                    f"No row {arm} --treatment {options.treatment!r}, so there is no second arm."
                )
        if not everything.tally.rows.all():
            raise InputError(f"The target {self.name!r} has one value throughout each arm.")

    def shift(self, means: Means) -> Floats:
        treated, control = self.parts(means)
        return treated.estimate - control.estimate

    def parts(self, means: Means) -> Sequence[Part]:
        arms = []
        for arm, sign in (("t", 1), ("c", -1)):
            bottom = arm + self.divisor
            # Less than this is what rounding leaves of an arm without rows.
            present = {**means, bottom: np.where(np.abs(means[bottom]) > 1e-12, means[bottom], 0)}
            part = ratio_part(present, f"{arm}y", bottom, rows=arm)
            rate = np.nan if self.event is None else part.estimate
            arms.append(replace(part, sign=sign, rate=rate))
        return arms

    @np.errstate(all="ignore")
    def figures(
        self, own: Sums, everything: Sums, classes: Ints, weight_unit: float | None
    ) -> list[EffectFigures]:
        means = self.means(own)
        sizes = [np.nan_to_num(means.get(f"{arm}/w", means[arm]) * own.weight) for arm in "tc"]
        outcomes = [(self.y.offset + arm.estimate) * self.y.unit for arm in self.parts(means)]
        rows = zip(*sizes, *outcomes, self.estimate(everything - own), strict=True)
        return [
            EffectFigures(
                round(treated_size),
                defined(treated),
                round(control_size),
                defined(control),
                defined(elsewhere),
            )
            for treated_size, control_size, treated, control, elsewhere in rows
        ]


class RateEffectTarget(EffectTarget):
    """The same on the rate of a class, which reads in percent."""

    type_name = "rate effect"
    wording = RATE_EFFECT

    @classmethod
    def kind_to_read(cls, mined: Kind) -> Kind:
        return mined


@dataclass(frozen=True, kw_only=True)
class RatioEffectTarget(EffectTarget):
    """The same on a ratio of sums. `y` is the numerator less the overall ratio times `b`.

    The score is that of a regression of each row's ratio on the arm, weighted by the denominator.
    """

    type_name = "ratio effect"
    wording = RATIO_EFFECT
    estimated = ("t", "ty", "tb", "c", "cy", "cb")
    divisor = "b"

    b: Scaled

    @classmethod
    def of(cls, ratio: RatioTarget, source: Source, arm: Sql) -> Self:
        return cls(
            name=source.text,
            directions=directions_of(source.options, cls.usual_direction),
            unit=ratio.unit,
            is_rate=ratio.is_rate,
            x=Scaled(arm, 0.0, 1.0),
            y=Scaled(ratio.amounts["d"], ratio.offset, ratio.unit),
            b=ratio.b,
            weight=source.weight,
            event=None,
        )

    @property
    def values(self) -> Sequence[Sql]:
        return self.x.value, self.y.value, self.b.value

    @cached_property
    def amounts(self) -> Mapping[str, Sql]:
        plain = super().amounts
        return {**plain, **{f"{arm}b": product(plain[arm], self.b.value) for arm in "tc"}}

    @property
    def nuisances(self) -> Sequence[Target]:
        level = RatioTarget(name=self.name, directions=(1, -1), a=self.y, b=self.b)
        return [MeanTarget.of_value(self.name, self.x.value), level]

    def adjusted(self, predictions: Sequence[Sql]) -> Self:
        share, level = predictions
        x = sql(":x - :share", x=self.x.value, share=share)
        y = sql(":y - :level * :b", y=self.y.value, level=level, b=self.b.value)
        return replace(self, residuals=(x, y))

    @property
    def score_amounts(self) -> Mapping[str, Sql]:
        (x, y), b = self.residuals or self.values[:2], self.b.value
        return {"b": b, "x": product(b, x), "y": y, "xx": product(b, x, x), "xy": product(x, y)}

    def score(self, means: Mapping[str, float]) -> Sql:
        (x, y), per_b = self.residuals or self.values[:2], _per_denominator(means)
        slope = (per_b["xy"] - per_b["x"] * per_b["y"]) * precision_of_x(per_b)
        return sql(
            "(:x - :x_mean) * (:y - :b * (:slope * :x + :intercept)) * :factor",
            x=x,
            y=y,
            b=self.b.value,
            x_mean=per_b["x"],
            slope=slope,
            intercept=per_b["y"] - slope * per_b["x"],
            factor=precision_of_x(per_b) / (means["b"] or 1.0),
        )

    def exposure(self, means: Mapping[str, float]) -> Sql:
        per_row = super().exposure(_per_denominator(means))
        return product(per_row, self.b.value, literal(1 / (means["b"] or 1.0)))


def _per_denominator(means: Mapping[str, float]) -> dict[str, float]:
    return {name: mean / (means["b"] or 1.0) for name, mean in means.items()}


def _outcome(source: Source, outcome: Operand) -> tuple[str | None, Scaled]:
    """The class whose rate is the outcome, if it is not a number, and the outcome."""
    options, name = source.options, outcome.column.name
    is_number = outcome.column.kind.is_number and options.target_type != "class"
    values = source.values(outcome, 2 if is_number and not options.target_class else MAX_CLASSES)
    if is_number and not options.target_class and not set(values or [2]) <= {0, 1}:
        return None, Scaled.of(source, outcome)
    by_label = {value_text(value): value for value in values or ()}
    events = [label for label in by_label if label.casefold() in AFFIRMATIVES]
    if (event := options.target_class and in_case_of(by_label, options.target_class)) is None:
        if not 0 < len(by_label) <= 2:
            raise InputError(f"Say with --target-class which class of {name!r} the effect is on.")
        event = events[0] if events else _rarer(source, outcome, by_label)
        if not events:
            source.note(
                Message(f"The effect is on the rate of {event!r}.", "Choose with --target-class.")
            )
    if event not in by_label:
        raise unknown(f"{name!r} class", event, by_label)
    hit = "CAST(CASE WHEN :y = :event THEN 1 ELSE 0 END AS DOUBLE)"
    return event, Scaled(sql(hit, y=outcome.value, event=literal(by_label[event])), 0.0, 1.0)


def _rarer(source: Source, outcome: Operand, by_label: Mapping[str, Value]) -> str:
    counts = source.aggregates(
        *(
            sql(
                "sum(CASE WHEN :y = :value THEN :n ELSE 0 END)",
                y=outcome.value,
                value=literal(value),
                n=source.count,
            )
            for value in by_label.values()
        )
    )
    return min(zip(counts, by_label, strict=True))[1]
