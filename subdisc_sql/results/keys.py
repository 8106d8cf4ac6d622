"""A segment's typed figures under their documented keys, and those keys as typed figures.

The keys are flat, and their names depend on the target. JSON, CSV, data frames and the rule tables
are all made from them.
"""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any, TypeVar

from subdisc_sql.model.estimates import Estimate, Interval, Significance
from subdisc_sql.results.segment import FuzzyCounts, Holdout, Segment, Verdict, Weights
from subdisc_sql.results.serialise import Json
from subdisc_sql.targets.wording import Wording

Keys = Mapping[str, Any]
_Figures = TypeVar("_Figures")
_NOT_HELD_OUT = ("target_class", "coverage", "support", "wracc")


def estimate_keys(estimate: Estimate, wording: Wording) -> Json:
    """Those of the target's `figure_names` that an estimate holds, in their order."""
    low, high = estimate.interval or (None, None)
    key = wording.key
    known = {key: estimate.value, f"{key}_low": low, f"{key}_high": high, **vars(estimate.figures)}
    return {name: known[name] for name in wording.figure_names if name in known}


def estimate_from(keys: Keys, wording: Wording) -> Estimate:
    bounds = keys.get("interval")
    interval = Interval(*bounds) if bounds and None not in bounds else None
    return Estimate(keys.get(wording.key), interval, _fields_from(wording.figures, keys))


def segment_keys(segment: Segment, wording: Wording) -> Json:
    """The figures that count rows, the test, and the interval."""
    counted = segment.counted
    sizes = {"size": segment.size, "coverage": segment.coverage, "units": segment.units}
    test = vars(segment.test)
    return {**sizes, **estimate_keys(counted, wording), **test, "interval": counted.interval}


def weighted_keys(segment: Segment, wording: Wording) -> Json:
    """What survey weights add to the `segment_keys`."""
    if (weights := segment.weights) is None:
        return {}
    weighted: Json = {"size": weights.size}
    if segment.unweighted:
        known = {**vars(weights), **estimate_keys(segment.estimate, wording)}
        weighted = {name: known[name] for name in wording.figure_names if name in known}
        weighted["interval"] = segment.estimate.interval
    return prefixed("weighted_", weighted) | {"effective_size": weights.effective_size}


def segment_from(keys: Keys, wording: Wording) -> Segment:
    weighted, counted = unprefixed("weighted_", keys), estimate_from(keys, wording)
    has_both = wording.key in weighted
    weights = None
    if "size" in weighted:
        weights = Weights(weighted["size"], weighted.get("coverage"), keys["effective_size"])
    return Segment(
        size=keys["size"],
        coverage=keys["coverage"],
        units=keys.get("units"),
        estimate=estimate_from(weighted, wording) if has_both else counted,
        unweighted=counted if has_both else None,
        weights=weights,
        test=_fields_from(Significance, keys),
    )


def holdout_keys(holdout: Holdout | None, wording: Wording) -> Json:
    if holdout is None:
        return {}
    figures = estimate_keys(holdout.estimate, wording)
    keys = {
        "size": holdout.size,
        **{name: figures[name] for name in figures if name not in _NOT_HELD_OUT},
        "interval": holdout.estimate.interval,
        **vars(holdout.test),
        **verdict_keys(holdout.verdict),
        **({} if holdout.units is None else {"units": holdout.units}),
    }
    return prefixed("holdout_", keys)


def holdout_from(keys: Keys, wording: Wording) -> Holdout | None:
    if not (own := unprefixed("holdout_", keys)):
        return None
    return Holdout(
        size=own["size"],
        units=own.get("units"),
        estimate=estimate_from(own, wording),
        test=_fields_from(Significance, own),
        verdict=Verdict(own["verdict"]),
    )


def verdict_keys(verdict: Verdict) -> Json:
    return {"holds": verdict.holds, "verdict": verdict.value}


def fuzzy_keys(counts: FuzzyCounts | None) -> Json:
    known = {name: x for name, x in vars(counts).items() if x is not None} if counts else {}
    return prefixed("fuzzy_", known)


def fuzzy_from(keys: Keys) -> FuzzyCounts | None:
    own = unprefixed("fuzzy_", keys)
    return _fields_from(FuzzyCounts, own) if own else None


def with_interval_ends(keys: Keys) -> Json:
    """For a table, which has the two ends of `interval` in its place."""
    low, high = keys["interval"] or (None, None)
    ends = {"interval_low": low, "interval_high": high}
    flat: Json = {}
    for name, value in keys.items():
        cell = list(value) if isinstance(value, Interval) else value
        flat |= ends if name == "interval" else {name: cell}
    return flat


def prefixed(prefix: str, keys: Keys) -> Json:
    return {prefix + name: value for name, value in keys.items()}


def unprefixed(prefix: str, keys: Keys) -> Json:
    """The keys that start with a prefix, without it."""
    return {key.removeprefix(prefix): keys[key] for key in keys if key.startswith(prefix)}


def _fields_from(cls: type[_Figures], keys: Keys) -> _Figures:
    return cls(*(keys.get(each.name) for each in fields(cls)))  # type: ignore[arg-type]
