"""The methods by name. Each one's module defines `LEARNER`, and is imported on use."""

import importlib
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from subdisc_sql.errors import unknown
from subdisc_sql.options import Options, checked

if TYPE_CHECKING:
    from subdisc_sql.learners.base import Learner

METHODS = (
    *("apriori-sd", "top-k", "beam"),
    *("apriori-c", "cn2", "cn2-sd", "ripper"),
    *("arni", "farni", "fid3", "fprism"),
)


def learner_named(method: str) -> "Learner":
    if method not in METHODS:
        raise unknown("method", method, METHODS)
    module = importlib.import_module(f"subdisc_sql.learners.{method.replace('-', '_')}")
    learner: Learner = module.LEARNER
    return learner


def resolve_options(given: Mapping[str, Any]) -> Options:
    """What the caller set, then the preset, then the method's defaults, then the general ones."""
    explicit = checked(given)
    learner = learner_named(explicit.get("method", Options.method))
    preset = learner.paper if explicit.get("preset") == "paper" else {}
    listing = {"top": 0} if explicit.get("select") == "all" else {}
    tuned = {} if preset or listing or explicit.get("raw") else learner.tuned
    return Options(**{**learner.defaults, **tuned, **preset, **listing, **explicit})
