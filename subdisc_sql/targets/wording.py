"""How each kind of target is named and worded, in JSON keys, tables and sentences."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

from subdisc_sql.model.estimates import (
    EffectFigures,
    Estimate,
    RateFigures,
    RatioFigures,
    SurvivalFigures,
    TargetFigures,
)

_Figures = TypeVar("_Figures", bound=TargetFigures)
# Takes a segment's estimate, and that of all rows.
Reader = Callable[[Estimate, float | None], float | None]


class Shown(NamedTuple):
    """A further column of the rule table: the figure that `read` gives, which templates call `key`.

    `format` is estimate, or a name in `report.formats.BY_NAME`. A report uses the `plain`
    heading, and gives the first rule's figure a tile if it answers a `question`. In a narrow
    terminal, the columns with the highest `spare` give way first, and those with none stay. Its
    `legend` is printed under the table where the column is.
    """

    key: str
    read: Reader
    heading: str
    format: str
    meaning: str
    plain: str | None = None
    question: str | None = None
    spare: int = 0
    legend: str = ""
    # What a sentence says in the place of a figure that some rows do not have.
    absent: str = "undefined"
    # Columns of one quantity have one number of decimals.
    quantity: str = ""


def figure(kind: type[_Figures], read: Callable[[_Figures], float | None]) -> Reader:
    """Read one of a target's figures, from those estimates that come with them."""
    return lambda own, _: read(own.figures) if isinstance(own.figures, kind) else None


def _difference(own: Estimate, base: float | None) -> float | None:
    return None if own.value is None or base is None else own.value - base


# Any rule has this figure, though no JSON key holds it.
DIFFERENCE = Shown(
    "difference",
    _difference,
    "Vs all",
    "signed",
    "the rule's figure less that of all rows, in the same unit",
    "Difference from all rows",
    "How far does it differ from all rows?",
    spare=1,
    legend="Vs all: the rule's {noun} less the overall one.",
)


@dataclass(frozen=True)
class Wording:
    """How a target's figures are named and read.

    `key` is the estimate's JSON key, and `base_key` that of all rows in a check. `figure_names`
    are a rule's figures, in the order of a CSV file, and `figures` is the class of those that the
    target adds to its estimate.

    The sentences are templates: `heading` takes {outcome}, {base} and {rows}, and `finding` follows
    "Rule 1 picks 20 rows", with {estimate}, {outcome}, {base} and the keys of the `columns`. So
    does a report's `headline`, which follows "Where plan = basic,". So does `overall`, a sentence
    on all the rows. Each may also name an option. `format` is that of an estimate which is no
    share, as in `Shown`. `charts` are keys of `report.mining_charts.DRAWERS`.
    """

    key: str
    base_key: str
    noun: str
    meaning: str
    heading: str
    finding: str
    figure_names: tuple[str, ...]
    legend: str = ""
    figures: type[TargetFigures] = TargetFigures
    is_share: bool = False
    format: str = "number"
    overall: str | None = None
    # Follows "Where plan = basic," for a rule of the other sign, where zero means no effect.
    reversal: str | None = None
    columns: tuple[Shown, ...] = (DIFFERENCE,)
    charts: tuple[str, ...] = ("rules", "means")
    headline: str = "the {noun} of {outcome} is {estimate}, against {base} overall."
    purpose: str = (
        "Each rule describes rows where the {noun} of {outcome} is unusually {direction}."
    )
    base_question: str | None = "What is the {noun} over all rows?"
    base_noun: str | None = None
    # Joins the noun to the outcome, as in "the rate of churn".
    preposition: str = "of"
    # What the rules catch a share of, and what the drivers drive.
    caught: str = "of the outcome"
    driven: str = "the {noun} {preposition} {outcome}"
    # The wording of a ratio that is a rate, which reads in percent.
    of_rate: "Wording | None" = None


RATE = Wording(
    key="confidence",
    base_key="base_rate",
    noun="rate",
    meaning="the share of the rule's rows that have the outcome",
    heading="{outcome}: base rate {base} ({rows})",
    finding="; {estimate} have {outcome}, against {base} overall.",
    legend="Rate: the share in the class.",
    figure_names=(
        *("target_class", "size", "positives", "coverage", "support", "confidence"),
        *("lift", "wracc"),
    ),
    figures=RateFigures,
    is_share=True,
    columns=(
        Shown(
            "lift",
            figure(RateFigures, lambda each: each.lift),
            "Lift",
            "times",
            "the rule's rate over that of all rows (the lift)",
            "Times as common",
            "How much more common is it there?",
            spare=1,
            legend="Lift: rate over base rate.",
        ),
    ),
    charts=("rules", "roc"),
    headline="{estimate} have {outcome}, against {base} overall.",
    purpose="Each rule describes rows in which {outcome} is unusually common.",
    base_question="How common is {outcome} overall?",
    base_noun="base rate",
)

MEAN = Wording(
    key="mean",
    base_key="base_mean",
    noun="mean",
    meaning="the target's mean over the rule's rows",
    heading="{outcome}: overall mean {base}",
    finding=" with a mean of {estimate}, against {base} overall.",
    figure_names=("size", "coverage", "mean"),
    headline="{outcome} averages {estimate}, against {base} overall.",
)

RATIO = Wording(
    key="ratio",
    base_key="base_ratio",
    noun="ratio",
    meaning="the ratio of the two sums over the rule's rows",
    heading="{outcome}: overall ratio {base}",
    finding=" with a ratio of {estimate}, against {base} overall.",
    figure_names=("size", "coverage", "numerator", "denominator", "ratio"),
    figures=RatioFigures,
    columns=(
        DIFFERENCE,
        Shown(
            "denominator",
            figure(RatioFigures, lambda sums: sums.denominator),
            "Denominator",
            "number",
            "the sum by which the rule's ratio is divided",
            legend="Denominator: the sum that the ratio rests on.",
        ),
    ),
    headline="{outcome} is {estimate}, against {base} overall.",
    purpose="Each rule describes rows where {outcome} is unusually {direction}.",
)
RATIO = replace(
    RATIO,
    of_rate=replace(
        RATIO, is_share=True, columns=(DIFFERENCE._replace(format="points"), *RATIO.columns[1:])
    ),
)

SLOPE = Wording(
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
    figure_names=("size", "coverage", "slope"),
)


PERCENTILE = Wording(
    key="percentile",
    base_key="base_percentile",
    noun="percentile",
    meaning="the percentile over the rule's rows",
    heading="{outcome}: {base} overall",
    finding=" where {outcome} is {estimate}, against {base} overall.",
    figure_names=("size", "coverage", "percentile"),
    headline="{outcome} is {estimate}, against {base} overall.",
    purpose="Each rule describes rows where {outcome} is unusually {direction}.",
    base_question="What is {outcome} over all rows?",
    caught="of the rows above the overall percentile",
    driven="{outcome}",
)

HAZARD = Wording(
    key="hazard_ratio",
    base_key="base_hazard_ratio",
    noun="hazard ratio",
    meaning="the rule's events over those expected at the pace of all rows",
    heading="The hazard of {event}, over {outcome}",
    overall="Overall there are {events} events, and the median {outcome} is {median}.",
    finding=" with {events} events where {expected} were expected: a hazard ratio of {estimate}.",
    headline="the event ({event}) comes at {estimate} times the pace of all rows.",
    purpose="Each rule describes rows where the hazard of {event} is unusually {direction}.",
    legend="Hazard ratio: events over those expected at the pace of all rows.",
    base_question=None,
    caught="of the events",
    driven="the hazard ratio",
    format="ratio",
    figures=SurvivalFigures,
    figure_names=(
        *("size", "coverage", "events", "expected", "hazard_ratio", "hazard_ratio_to_rest"),
        "median",
    ),
    charts=("survival", "forest"),
    columns=(
        Shown(
            "events",
            figure(SurvivalFigures, lambda each: each.events),
            "Events",
            "whole",
            "the rule's rows that had the event",
        ),
        Shown(
            "expected",
            figure(SurvivalFigures, lambda each: each.expected),
            "Expected",
            "tenths",
            "the events that the hazard of all rows would give in the same time",
            spare=1,
        ),
        Shown(
            "hazard_ratio_to_rest",
            figure(SurvivalFigures, lambda each: each.hazard_ratio_to_rest),
            "Vs rest",
            "times",
            "the rule's hazard over that of the other rows",
            "Against the other rows",
            spare=2,
            legend="Vs rest: the hazard over that of the other rows.",
        ),
        Shown(
            "median",
            figure(SurvivalFigures, lambda each: each.median),
            "Median",
            "number",
            "the time by which half have had the event, if that is reached",
            "Median time",
            legend="Median: the time by which half have had the event, if that is reached.",
            absent="not reached",
        ),
    ),
)


def _arm_columns(format_name: str) -> tuple[Shown, ...]:
    return (
        Shown(
            "effect_elsewhere",
            figure(EffectFigures, lambda arms: arms.effect_elsewhere),
            "Elsewhere",
            "estimate",
            "the effect in all the other rows",
            "Effect in the other rows",
            quantity="estimate",
            spare=1,
        ),
        Shown(
            "treated",
            figure(EffectFigures, lambda arms: arms.treated),
            "Treated",
            format_name,
            "the outcome in the rule's treated rows",
            quantity="arm",
        ),
        Shown(
            "treated_size",
            figure(EffectFigures, lambda arms: arms.treated_size),
            "of",
            "whole",
            "how many those are",
            "Treated rows",
            spare=2,
        ),
        Shown(
            "control",
            figure(EffectFigures, lambda arms: arms.control),
            "Control",
            format_name,
            "the outcome in the rule's control rows",
            quantity="arm",
        ),
        Shown(
            "control_size",
            figure(EffectFigures, lambda arms: arms.control_size),
            "of",
            "whole",
            "how many those are",
            "Control rows",
            spare=2,
        ),
    )


EFFECT = Wording(
    key="effect",
    base_key="base_effect",
    noun="effect",
    preposition="on",
    meaning="the treated rows' mean less the control rows', among the rule's rows",
    heading="Effect of {treatment} on {outcome}: {base} overall",
    overall="Overall, {treatment} changes {outcome} by {estimate} ({interval}): {treated} in "
    "{treated_size} treated rows, against {control} in {control_size} others.",
    finding=" where the effect is {estimate}: {treated} treated, against {control}.",
    headline="{treatment} changes {outcome} by {estimate}, against {base} overall.",
    reversal="it works the other way: {estimate}, with {treated} treated against {control}.",
    purpose="Each rule describes rows where the effect on {outcome} is unusually {direction}.",
    legend="Effect: the treated rows' figure less the control rows', among the rule's rows.",
    format="signed",
    figures=EffectFigures,
    columns=_arm_columns("number"),
    charts=("forest",),
    figure_names=(
        *("size", "coverage", "treated_size", "control_size", "treated", "control"),
        *("effect", "effect_low", "effect_high", "effect_elsewhere"),
    ),
)

RATE_EFFECT = replace(
    EFFECT,
    meaning="the treated rows' rate less the control rows', among the rule's rows",
    format="points",
    columns=_arm_columns("percent"),
)

RATIO_EFFECT = replace(
    EFFECT,
    meaning="the treated rows' ratio less the control rows', among the rule's rows",
    of_rate=RATE_EFFECT,
)
