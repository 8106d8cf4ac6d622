"""The target of `--treatment`: for whom did the change work better, or worse?"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import permutations
from typing import Any

import numpy as np

from subdisc_sql.arrays import Floats
from subdisc_sql.columns import Kind, Value, value_text
from subdisc_sql.errors import InputError, unknown
from subdisc_sql.model.messages import Message
from subdisc_sql.model.options import Options
from subdisc_sql.queries.build import Sql, literal, sql
from subdisc_sql.targets.base import Operand, Outline, Shown, Source, Sums, Wording
from subdisc_sql.targets.classes import MAX_CLASSES
from subdisc_sql.targets.parts import Means, Part, ratio_part
from subdisc_sql.targets.ratio import ratio_terms
from subdisc_sql.targets.scored import (
    Scaled,
    directions_of,
    product,
)
from subdisc_sql.targets.slope import RegressionTarget
from subdisc_sql.text import in_case_of

# Of two labels, such a one marks the outcome of interest or the treated arm. Each has its opposite.
_EVENTS = {"true": "false", "yes": "no", "y": "n", "t": "f", "1": "0"}


def _arm_columns(format_name: str) -> tuple[Shown, ...]:
    return (
        Shown("treated", "Treated", format_name, "the outcome in the rule's treated rows"),
        Shown("treated_size", "of", "whole", "how many those are", "Treated rows"),
        Shown("control", "Control", format_name, "the outcome in the rule's control rows"),
        Shown("control_size", "of", "whole", "how many those are", "Control rows"),
    )


@dataclass(frozen=True, kw_only=True)
class EffectTarget(RegressionTarget):
    """The treated arm's mean less the control arm's. `x` is 1 in the first and 0 in the second.

    `weight` is a row's survey weight. `event` is the class whose rate is the outcome, if any.
    """

    type_name = "effect"
    wording = Wording(
        key="effect",
        base_key="base_effect",
        noun="effect",
        meaning="the treated rows' mean less the control rows', among the rule's rows",
        heading="Effect of {treatment} on {outcome}: {base} overall",
        overall="Overall, {treatment} changes {outcome} by {estimate} ({interval}): {treated} in "
        "{treated_size} treated rows, against {control} in {control_size} others.",
        finding=" where the effect is {estimate}: {treated} treated, against {control}.",
        headline="{treatment} changes {outcome} by {estimate}, against {base} overall.",
        purpose="Each rule describes rows where the effect on {outcome} is unusually {direction}.",
        legend="Effect: the treated rows' figure less the control rows', among the rule's rows.",
        format="signed",
        columns=_arm_columns("number"),
        charts=("forest",),
        figure_names=(
            *("size", "coverage", "treated_size", "control_size", "treated", "control"),
            *("effect", "effect_low", "effect_high"),
        ),
    )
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
        figures = self.run_figures(everything, None, np.full(2, np.nan))
        for arm, rows in (("meets", figures["treated_size"]), ("fails", figures["control_size"])):
            if not rows:
                raise InputError(
                    f"No row {arm} --treatment {options.treatment!r}, so there is no second arm."
                )
        if not everything.tally.rows.all():
            raise InputError(f"The target {self.name!r} has one value throughout each arm.")

    def remarks(self, options: Options, outline: Outline) -> Iterator[Message]:
        if outline.nuisances and (found := outline.nuisances[0]):
            yield Message.warning(
                f"other columns predict the arm. Where {found.text}, {found.estimate:.0%} "
                f"are treated, against {found.base:.0%} overall. Unless that is by design, the "
                "arms were not randomised, and a difference between them need not be an effect."
            )
        if outline.has_rules and not options.holdout:
            yield Message(
                "A segment is chosen for its effect, which that choice overstates.",
                "--holdout 0.3, or subdisc check on new rows, gives an unbiased figure.",
            )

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

    def figures(
        self, means: Means, sums: Sums, weight_unit: float, intervals: Floats
    ) -> Mapping[str, Floats]:
        found: dict[str, Any] = {}
        for name, arm in zip(("treated", "control"), self.parts(means), strict=True):
            rows = means.get(f"{name[0]}/w", means[name[0]]) * sums.weight
            found[f"{name}_size"] = np.nan_to_num(rows).round().astype(np.int64)
            found[name] = (self.y.offset + arm.estimate) * self.y.unit
        bounds = {"effect_low": intervals[..., 0], "effect_high": intervals[..., 1]}
        return found | {"effect": self.estimate(sums)} | bounds


class RateEffectTarget(EffectTarget):
    """The same on the rate of a class, which reads in percent."""

    type_name = "rate effect"
    wording = replace(
        EffectTarget.wording,
        meaning="the treated rows' rate less the control rows', among the rule's rows",
        format="points",
        columns=_arm_columns("percent"),
    )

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
