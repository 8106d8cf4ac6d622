"""The target of `--treatment`: for whom did the change work better, or worse?"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import permutations
from typing import Any

import numpy as np

from subdisc_sql.arrays import Floats, Ints
from subdisc_sql.columns import Kind, Value, value_text
from subdisc_sql.errors import InputError, unknown
from subdisc_sql.model.estimates import EffectFigures
from subdisc_sql.model.messages import Message
from subdisc_sql.model.options import Options
from subdisc_sql.queries.build import Sql, literal, sql
from subdisc_sql.targets.base import Operand, Source, Sums, defined
from subdisc_sql.targets.classes import MAX_CLASSES
from subdisc_sql.targets.parts import Means, Part, ratio_part
from subdisc_sql.targets.ratio import ratio_terms
from subdisc_sql.targets.scored import (
    Scaled,
    directions_of,
    product,
)
from subdisc_sql.targets.slope import RegressionTarget
from subdisc_sql.targets.wording import EFFECT, RATE_EFFECT
from subdisc_sql.text import in_case_of

# Of two labels, such a one marks the outcome of interest or the treated arm. Each has its opposite.
_EVENTS = {"true": "false", "yes": "no", "y": "n", "t": "f", "1": "0"}


@dataclass(frozen=True, kw_only=True)
class EffectTarget(RegressionTarget):
    """The treated arm's mean less the control arm's. `x` is 1 in the first and 0 in the second.

    `weight` is a row's survey weight. `event` is the class whose rate is the outcome, if any.
    """

    type_name = "effect"
    wording = EFFECT
    fewest_units = 10
    estimated = ("t", "ty", "c", "cy")

    weight: Sql | None
    event: str | None

    @classmethod
    def read(cls, source: Source) -> "EffectTarget | None":
        options = source.options
        if options.treatment is None:
            return None
        if options.slope_on is not None:
            raise InputError("Give --treatment or --slope-on, not both.")
        if ratio_terms(source.expression(source.text)):
            raise InputError("--treatment needs an outcome for each row, not a ratio of sums.")
        arm, outcome = source.operand(options.treatment, "--treatment"), source.operand(source.text)
        source.require(outcome.is_present)
        source.require(arm.is_present)
        x = Scaled(_treated(source, arm), 0.0, 1.0)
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
            present = {**means, arm: np.where(means[arm] > 1e-12, means[arm], 0)}
            part = ratio_part(present, f"{arm}y", arm, rows=arm)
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
        return [
            EffectFigures(
                round(treated_size), defined(treated), round(control_size), defined(control)
            )
            for treated_size, control_size, treated, control in zip(*sizes, *outcomes, strict=True)
        ]


class RateEffectTarget(EffectTarget):
    """The same on the rate of a class, which reads in percent."""

    type_name = "rate effect"
    wording = RATE_EFFECT

    @classmethod
    def kind_to_read(cls, mined: Kind) -> Kind:
        return mined


def _treated(source: Source, arm: Operand) -> Sql:
    """1 in the treated arm and 0 in the control arm."""
    # A text file's True and False, or yes and no, are read as labels.
    labels = source.values(arm, 2) or () if arm.column.kind is Kind.TEXT else ()
    for treated, control in permutations(labels, 2):
        if _EVENTS.get(str(treated).casefold()) == str(control).casefold():
            flag = "CAST(CASE WHEN :x = :label THEN 1 ELSE 0 END AS DOUBLE)"
            return sql(flag, x=arm.value, label=literal(treated))
    is_flag = arm.column.kind.is_number and set(source.values(arm, 2) or [2]) <= {0, 1}
    if not (is_flag or arm.column.kind is Kind.BOOLEAN):
        value = "2" if arm.column.kind.is_number else "'B'"
        raise InputError(
            "--treatment takes the condition that treated rows meet, such as "
            f'"{arm.column.name} = {value}".'
        )
    return sql("CAST(:x AS DOUBLE)", x=arm.as_number().value)


def _outcome(source: Source, outcome: Operand) -> tuple[str | None, Scaled]:
    """The class whose rate is the outcome, if it is not a number, and the outcome."""
    options, name = source.options, outcome.column.name
    is_number = outcome.column.kind.is_number and options.target_type != "class"
    values = source.values(outcome, 2 if is_number and not options.target_class else MAX_CLASSES)
    if is_number and not options.target_class and not set(values or [2]) <= {0, 1}:
        return None, Scaled.of(source, outcome)
    by_label = {value_text(value): value for value in values or ()}
    events = [label for label in by_label if label.casefold() in _EVENTS]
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
