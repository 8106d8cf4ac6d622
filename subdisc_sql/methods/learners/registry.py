"""The methods by name. Each one's module lists it in `LEARNERS`, and is imported on use."""

import importlib
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from subdisc_sql.errors import unknown
from subdisc_sql.model.declarations import checked, flag
from subdisc_sql.model.options import METHODS, MINING, Options, method_reads

if TYPE_CHECKING:
    from subdisc_sql.methods.search.task import Learner


_FITTED_BINS = 128
_MODULES = {
    **dict.fromkeys(("apriori-sd", "top-k", "beam", "apriori-c"), "subgroups"),
    **dict.fromkeys(("cn2", "cn2-sd"), "cn2"),
    **dict.fromkeys(("arni", "farni", "fid3", "fprism"), "fuzzy"),
}


def learner_named(method: str) -> "Learner":
    if method not in METHODS:
        raise unknown("method", method, METHODS)
    module = importlib.import_module(f"{__package__}.{_MODULES.get(method, method)}")
    learner: Learner = module.LEARNERS[method]
    return learner


def resolve_options(given: Mapping[str, Any]) -> Options:
    """What the caller set, then the preset, then the method's defaults, then the general ones."""
    explicit = checked(MINING, given)
    method = explicit.get("method", Options.method)
    learner = learner_named(method)
    preset = learner.paper if explicit.get("preset") == "paper" else {}
    is_listing = explicit.get("select") == "all" and method_reads(method, "select")
    listing = {"top": 0} if is_listing else {}
    is_tuned = not (preset or listing or explicit.get("raw"))
    derive = is_tuned and "discretize" not in explicit
    refine = derive and method_reads(method, "refine")
    tuned = {**learner.tuned, "derive": derive, "refine": refine} if is_tuned else {}
    values = {**learner.defaults, **tuned, **preset, **listing, **explicit}
    if refine and "refine" not in explicit:
        # An option that only weighted covering reads asks for that search.
        fitted, covering = (replace(Options(**values), refine=each) for each in (True, False))
        values["refine"] = not any(
            fitted.why_idle(x) and not covering.why_idle(x) for x in explicit
        )
    if values.get("refine") and "discretize" not in explicit:
        values.setdefault("bins", _FITTED_BINS)
    return Options(**values, given=frozenset(explicit))


def without_idle(options: Options) -> tuple[Options, list[str]]:
    """The options as if those without effect had not been given, and notes that say so."""
    reasons = {name: options.why_idle(name) for name in MINING if name in options.given}
    idle: dict[tuple[str, str | None], list[str]] = {}
    for name, reason in reasons.items():
        if reason:
            idle.setdefault((reason, MINING[name].option.still), []).append(name)
    notes = [
        f"{', '.join(map(flag, names))} {'has' if len(names) == 1 else 'have'} no effect"
        + (f" on the rules {reason}. {still}" if still else f" {reason}.")
        for (reason, still), names in idle.items()
    ]
    dropped = {name for (_, still), names in idle.items() for name in names if not still}
    asked, kept = (
        resolve_options({name: getattr(options, name) for name in names})
        for names in (options.given, options.given - dropped)
    )
    if asked.refine != kept.refine:
        # An option chose the search before the target was known not to read it.
        dropped |= {"refine", "bins"}
    usual = {name: getattr(kept, name) for name in dropped}
    return replace(options, **usual, given=kept.given), notes
