"""From the options that a caller set to a method's function and its resolved options."""

import importlib
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, cast

from subdisc_sql.model.declarations import checked, flag
from subdisc_sql.model.messages import Message
from subdisc_sql.model.methods import COVERING, FIT, METHODS, Values, method_reads, why_idle
from subdisc_sql.model.options import MINING, Options

if TYPE_CHECKING:
    from subdisc_sql.methods.search.task import Draft, Task

_GENERAL_DEFAULTS = {name: each.default for name, each in MINING.items()}


def learner_named(method: str) -> "Callable[[Task], Draft]":
    """Import the function of a method. A run pays only for the one that it uses."""
    module, function = METHODS[method].learner.split(".")
    learner = getattr(importlib.import_module(f"{__package__}.{module}"), function)
    return cast("Callable[[Task], Draft]", learner)


def resolve_options(given: Mapping[str, Any]) -> Options:
    """Take what the caller set, then the preset, the method's defaults and the general ones."""
    explicit = checked(MINING, given)
    return Options(**_values(_chosen_method(explicit), explicit), given=frozenset(explicit))


def _chosen_method(explicit: Values) -> str:
    """Choose the fit, unless the caller names a method or asks for what only covering does."""
    if "method" in explicit:
        return str(explicit["method"])
    if "refine" in explicit:
        return FIT if explicit["refine"] else COVERING
    values = _values(COVERING, explicit)
    asks_for_covering = any(
        value != _GENERAL_DEFAULTS[name] and not why_idle(name, values)
        for name, value in explicit.items()
        if not method_reads(FIT, name)
    )
    return COVERING if asks_for_covering else FIT


def _values(name: str, explicit: Values) -> dict[str, Any]:
    method = METHODS[name]
    read = {option: value for option, value in explicit.items() if method_reads(name, option)}
    preset = method.paper if read.get("preset") else {}
    listing = {"top": 0} if read.get("select") == "all" else {}
    tuned: Values = {}
    if not (preset or listing or read.get("raw")):
        tuned = {**method.tuned, "derive": read.get("discretize", "auto") == "auto"}
    values = _GENERAL_DEFAULTS | {**method.defaults, **tuned, **preset, **listing, **explicit}
    return values | {"method": name}


def without_idle(options: Options) -> tuple[Options, list[Message]]:
    """Resolve the options as if those without effect had not been given, with notes that say so.

    An option that was given its default gets no note.
    """
    typed = {name: getattr(options, name) for name in MINING if name in options.given}
    # An option that the target does not read must not choose the method.
    read = resolve_options({name: typed[name] for name in typed.keys() - options.unread.keys()})
    reasons = {name: options.unread.get(name) or why_idle(name, vars(read)) for name in typed}
    usual = resolve_options({name: typed[name] for name in typed if not reasons[name]})
    kept = resolve_options(
        {name: typed[name] for name in typed if not reasons[name] or MINING[name].option.still}
    )
    asked = vars(resolve_options(typed))
    changed = {name: value for name, value in vars(kept).items() if value != asked[name]}
    unusual = {name: reasons[name] for name in typed if typed[name] != getattr(usual, name)}
    return replace(options, **changed), _idle_notes(unusual)


def _idle_notes(reasons: Mapping[str, str | None]) -> list[Message]:
    flags: dict[tuple[str, str | None], list[str]] = {}
    for name, reason in reasons.items():
        if reason:
            flags.setdefault((reason, MINING[name].option.still), []).append(flag(name))
    return [
        Message.hint(
            f"{', '.join(names)} {'has' if len(names) == 1 else 'have'} no effect "
            + (f"on the rules {reason}. {still}" if still else f"{reason}.")
        )
        for (reason, still), names in flags.items()
    ]
