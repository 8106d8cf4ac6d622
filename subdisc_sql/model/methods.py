"""The mining methods: the options that each one reads, when it reads them, and its defaults."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from subdisc_sql.model.declarations import flag

MAX_DEPTH = 50
Values = Mapping[str, Any]


@dataclass(frozen=True)
class Needs:
    """Another `option` must have this `value`, or any value if none is named."""

    option: str
    value: str | None = None
    wording: str | None = None

    def why_unmet(self, values: Values) -> str | None:
        is_met = values[self.option] == self.value if self.value else values[self.option]
        usual = f"without {flag(self.option)} {self.value or ''}".rstrip()
        return None if is_met else self.wording or usual


@dataclass(frozen=True)
class Unless:
    """Another `option` must have none of these `choices`, or be off if none is named."""

    option: str
    choices: tuple[str, ...] = ()
    wording: str | None = None

    def why_unmet(self, values: Values) -> str | None:
        value = values[self.option]
        if not (value in self.choices if self.choices else value):
            return None
        return self.wording or f"with {flag(self.option)} {value if self.choices else ''}".rstrip()


# The options that a method reads, each with what it requires of the others to have an effect.
Reads = Mapping[str, tuple[Needs | Unless, ...]]


@dataclass(frozen=True)
class Method:
    """A way to find rules. `learner` names its function, in a module of `methods.learners`.

    An option that no method lists in `reads` serves them all. `defaults` replace the general
    ones. `tuned` are further defaults that go with the filters, and that `--raw` leaves out.
    `paper` is what `--preset paper` sets. An `is_exhaustive` search slows with every column.
    """

    learner: str
    reads: Reads
    defaults: Values = field(default_factory=dict)
    tuned: Values = field(default_factory=dict)
    paper: Values = field(default_factory=dict)
    takes_numeric_target: bool = False
    is_exhaustive: bool = False


def _always(*options: str) -> Reads:
    return dict.fromkeys(options, ())


def _only(requirement: Needs | Unless, reads: Reads) -> Reads:
    return {option: (requirement, *others) for option, others in reads.items()}


_NOT_LISTING = Unless("select", ("all",))
_SEED_OF_HOLDOUT: Reads = {"seed": (Needs("holdout"),)}
_QUALITY: Reads = {"quality": (), "exponent": (Needs("quality", "klosgen"),)}
_FILTERS = _always("significance", "max_overlap")
_TERMS = _always("terms", "partition", "terms_file", "t_norm")
_WEIGHTS: Reads = {
    **_always("max_covers", "weighting"),
    "gamma": (Needs("weighting", "multiplicative"),),
}
_FIXED_CUTS: Reads = {
    **_always("preset", "raw", "discretize"),
    "bins": (Unless("discretize", ("mdl", "fayyad", "fuzzy")),),
    "negations": (Unless("discretize", ("fuzzy",)),),
}
_ITEMSETS: Reads = {**_FIXED_CUTS, **_SEED_OF_HOLDOUT, "intervals": _FIXED_CUTS["negations"]}
_SUBGROUPS: Reads = {
    **_ITEMSETS,
    **_QUALITY,
    "vote": (),
    "specialise": (Needs("min_confidence"),),
    "select": (Needs("select", "all", wording="unless it is all"),),
    **_only(Needs("discretize", "fuzzy"), _TERMS),
    **_only(_NOT_LISTING, _only(Unless("raw", wording="on a raw search"), _FILTERS)),
}
_CN2: Reads = {**_FIXED_CUTS, **_SEED_OF_HOLDOUT, **_always("beam_width", "significance", "vote")}
_FUZZY_INDUCTION: Reads = {**_TERMS, **_SEED_OF_HOLDOUT, **_always("evidence", "truth")}

# WRAcc favours broad rules with little lift, and often a planted segment's generalisation.
# Overlapping rules would vote twice in a mean.
_SHARP_RULES = {"quality": "binomial", "vote": "logistic"}
# The experiments of Kavšek, Lavrač and Jovanoski (2003).
_APRIORI_PAPER = {
    "top": 0,
    "min_support": 0.03,
    "min_confidence": 0.8,
    "specialise": False,
    "discretize": "mdl",
    "intervals": True,
    "raw": True,
    "vote": "mean",
}
# A rule that grows one condition at a time can afford fine cuts, and its own test ends the list.
_GREEDY = {"bins": 64, "top": 0}
_CN2_SEARCH = {**_GREEDY, "beam_width": 5, "significance": 0.01}
_CN2_PAPER = {"min_support": 0.0, "negations": True}

FIT, COVERING = "fit", "apriori-sd"
METHODS: Mapping[str, Method] = {
    FIT: Method(
        "fitted.fitted_rules",
        {
            **_QUALITY,
            **_FILTERS,
            **_SEED_OF_HOLDOUT,
            **_always("bins", "budget", "vote"),
            "refine": (Needs("refine", wording=f"with --method {FIT}"),),
        },
        defaults={**_SHARP_RULES, "bins": 128, "refine": True},
        takes_numeric_target=True,
    ),
    COVERING: Method(
        "subgroups.apriori_sd",
        {
            **_SUBGROUPS,
            **_only(_NOT_LISTING, {**_WEIGHTS, **_always("min_new_coverage", "prior")}),
            "refine": (Unless("refine", wording=f"with --method {COVERING}"),),
        },
        tuned=_SHARP_RULES,
        paper=_APRIORI_PAPER,
        takes_numeric_target=True,
        is_exhaustive=True,
    ),
    "top-k": Method(
        "subgroups.top_k",
        _SUBGROUPS,
        paper=_APRIORI_PAPER,
        takes_numeric_target=True,
        is_exhaustive=True,
    ),
    "beam": Method(
        "subgroups.beam",
        {**_SUBGROUPS, "beam_width": ()},
        paper=_APRIORI_PAPER,
        takes_numeric_target=True,
    ),
    "apriori-c": Method(
        "subgroups.apriori_c",
        {
            **_ITEMSETS,
            **_always("select", "specialise"),
            **_only(Needs("select", "all"), {**_QUALITY, "vote": ()}),
            **_only(Needs("select", "weighted"), _WEIGHTS),
            "min_new_coverage": (_NOT_LISTING,),
        },
        defaults={"select": "per-class", "specialise": False, "bins": 5},
        paper={**_APRIORI_PAPER, "select": "weighted", "bins": 8},
        is_exhaustive=True,
    ),
    "cn2": Method(
        "cn2.cn2",
        {**_CN2, "ordered": (), "vote": (Unless("ordered"),)},
        defaults={**_CN2_SEARCH, "depth": 5, "vote": "counts"},
        paper=_CN2_PAPER,
    ),
    "cn2-sd": Method(
        "cn2.cn2_sd",
        {**_CN2, **_WEIGHTS, **_always("min_new_coverage", "prior")},
        defaults={**_CN2_SEARCH, "top": 10},
        paper={**_CN2_PAPER, "top": 0, "depth": 5, "vote": "mean"},
    ),
    "ripper": Method(
        "ripper.ripper",
        {**_FIXED_CUTS, **_always("optimisations", "seed")},
        defaults={**_GREEDY, "depth": MAX_DEPTH},
        paper={"min_support": 0.0},
    ),
    "arni": Method("fuzzy.arni", _SEED_OF_HOLDOUT, defaults={"top": 0, "depth": 6}),
    "farni": Method("fuzzy.farni", {**_TERMS, **_SEED_OF_HOLDOUT}, defaults={"top": 0}),
    "fid3": Method("fuzzy.fid3", _FUZZY_INDUCTION, defaults={"top": 0, "depth": 4}),
    "fprism": Method("fuzzy.fprism", _FUZZY_INDUCTION, defaults={"top": 0}),
}
METHOD_NAMES = tuple(METHODS)
_OF_SOME_METHODS = {option for method in METHODS.values() for option in method.reads}


def method_reads(method: str, option: str) -> bool:
    return option in METHODS[method].reads or option not in _OF_SOME_METHODS


def why_idle(option: str, values: Values) -> str | None:
    """Say what in a run's `values` leaves an option without effect, as in "without --holdout"."""
    method = values["method"]
    if not method_reads(method, option):
        return f"with --method {method}"
    reasons = (each.why_unmet(values) for each in METHODS[method].reads.get(option, ()))
    return next(filter(None, reasons), None)
