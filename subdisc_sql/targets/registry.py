"""The types of target. The first that recognises the options reads the target."""

from subdisc_sql.errors import InputError
from subdisc_sql.targets.base import Source, Target, Wording
from subdisc_sql.targets.classes import ClassTarget
from subdisc_sql.targets.effect import EffectTarget, RateEffectTarget, RatioEffectTarget
from subdisc_sql.targets.mean import MeanTarget
from subdisc_sql.targets.percentile import PercentileTarget
from subdisc_sql.targets.ratio import RatioTarget
from subdisc_sql.targets.slope import SlopeTarget
from subdisc_sql.targets.survival import SurvivalTarget

TARGETS: list[type[Target]] = [
    SurvivalTarget,
    PercentileTarget,
    EffectTarget,
    RateEffectTarget,
    RatioEffectTarget,
    SlopeTarget,
    RatioTarget,
    ClassTarget,
    MeanTarget,
]


def register_target(target: type[Target]) -> type[Target]:
    """Add a type of target from outside the package. It is asked before the built-in ones."""
    TARGETS.insert(0, target)
    return target


def read_target(source: Source) -> Target:
    return next(target for each in TARGETS if (target := each.read(source)))


def wording_of(type_name: str, is_rate: bool) -> Wording:
    wording = target_named(type_name).wording
    return wording.of_rate if is_rate and wording.of_rate else wording


def target_named(type_name: str) -> type[Target]:
    for target in TARGETS:
        if target.type_name == type_name:
            return target
    raise InputError(
        f"The run has a target of the type {type_name!r}, which this release does not have. "
        "Import the module that registers it, or upgrade subdisc."
    )
