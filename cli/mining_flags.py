"""The flags that steer mining: one for each field of `Options`."""

from dataclasses import replace

from subdisc_sql.learners.registry import METHODS
from subdisc_sql.options import CHOICES, Options

from .flags import Flag, FlagSet

_TARGET = {
    "target": Flag(
        str,
        "COL",
        "The column to explain, or a SQL condition such as 'amount > 100'.",
        default="the last column",
    ),
    "target_class": Flag(str, "VALUE", "Find rules for this class only.", default="every class"),
    "target_type": Flag(
        str,
        "TYPE",
        "class or numeric.",
        default="class for text, booleans and integers with at most 20 values",
    ),
    "direction": Flag(str, "WAY", "For a numeric target, look for high or low means."),
    "where": Flag(str, "SQL", "Use only the rows that meet this condition."),
    "count": Flag(str, "COL", "A column that says how many times each row occurs."),
    "weight": Flag(str, "COL", "A column of survey weights."),
    "ignore": Flag(list[str], "COL", "Leave this column out of the rules. Repeatable."),
    "keep": Flag(list[str], "COL", "Use this column though it would be skipped. Repeatable."),
    "categorical": Flag(list[str], "COL", "Treat this column's numbers as labels. Repeatable."),
}
_SEARCH = {
    "method": Flag(str, "NAME", f"How rules are found: {', '.join(METHODS)}.", METHODS),
    "preset": Flag(str, "NAME", "paper: use the settings of the method's publication."),
    "top": Flag(int, "K", "The most rules for each class; 0 sets no limit."),
    "depth": Flag(int, "D", "The most conditions in a rule."),
    "quality": Flag(
        str,
        "NAME",
        "How rules are ranked. From large segments to small, pure ones: wracc, binomial, lift. "
        "Also klosgen, chi-square and likelihood-ratio.",
        default="binomial for apriori-sd, otherwise wracc",
    ),
    "exponent": Flag(float, "F", "How much size counts in klosgen: 1 is wracc, 0.5 binomial."),
    "min_support": Flag(
        float,
        "S",
        "The least fraction of all rows that a rule covers and that are of its class.",
        default="a small share of the class",
    ),
    "min_confidence": Flag(float, "C", "The least rate of the class in a rule, as a fraction."),
    "min_size": Flag(
        int, "N", "The fewest rows that a rule covers; with --weight, in rows of average weight."
    ),
    "specialise": Flag(
        bool, None, "Add conditions to a rule that already meets --min-confidence.", opposite=True
    ),
    "select": Flag(
        str,
        "NAME",
        "all lists every rule that meets the thresholds. For apriori-c, best, per-class and "
        "weighted choose among them.",
    ),
    "beam_width": Flag(int, "N", "How many candidates a beam search keeps at each step."),
    "time_limit": Flag(float, "SECONDS", "Stop searching after this long; keep the best so far."),
}
_CONDITIONS = {
    "discretize": Flag(
        str,
        "NAME",
        "How numbers are cut: auto; mdl or fayyad (where the target changes); quantile (equal "
        "counts); width (equal steps); fuzzy.",
    ),
    "bins": Flag(int, "N", "Into how many parts a numeric column is cut."),
    "intervals": Flag(
        bool, None, "Use the ranges between cut points, not one-sided bounds.", opposite=True
    ),
    "negations": Flag(bool, None, "Allow conditions such as plan != basic.", opposite=True),
}
_TRUST = {
    "holdout": Flag(float, "F", "Keep this fraction of the rows aside, and test the rules on it."),
    "significance": Flag(float, "P", "Drop rules whose adjusted p-value is above this."),
    "max_overlap": Flag(
        float, "F", "Rules whose rows overlap by more than this are spellings of one rule."
    ),
    "raw": Flag(
        bool,
        None,
        "Turn off the significance and redundancy filters and the default support. "
        "apriori-sd then defaults to the paper's quality and vote, wracc and mean.",
    ),
    "seed": Flag(int, "N", "The seed of holdouts, folds and other splits."),
}
_COVERING = {
    "min_new_coverage": Flag(
        float, "F", "The least fraction of its class that a rule covers and no earlier rule did."
    ),
    "max_covers": Flag(int, "N", "A row stops counting once more rules than this cover it."),
    "weighting": Flag(
        str, "NAME", "The weight of a row covered i times: additive, 1/(i+1), or multiplicative."
    ),
    "gamma": Flag(float, "F", "What each cover multiplies a row's weight by, if multiplicative."),
    "prior": Flag(str, "NAME", "The base rate during covering: weighted or unweighted."),
    "ordered": Flag(
        bool, None, "With cn2, learn a decision list: the first match decides.", opposite=True
    ),
    "optimisations": Flag(int, "N", "How many times ripper revises its rules."),
    "vote": Flag(
        str,
        "NAME",
        "How matching rules make a prediction: mean, class-share, counts or logistic.",
        default="logistic for apriori-sd, counts for cn2, otherwise mean",
    ),
}
_FUZZY = {
    "terms": Flag(int, "N", "How many terms, such as low and high, a numeric column gets."),
    "partition": Flag(str, "NAME", "How the terms are spaced: uniform or quantile."),
    "terms_file": Flag(str, "FILE", "A file that defines your own terms."),
    "memberships": Flag(bool, None, "The columns already hold membership degrees, from 0 to 1."),
    "t_norm": Flag(str, "NAME", "How AND joins degrees: minimum or product."),
    "evidence": Flag(float, "F", "A membership below this is no evidence while rules grow."),
    "truth": Flag(float, "F", "A fuzzy rule stops growing once its truth reaches this."),
}


def _completed(name: str, flag: Flag) -> Flag:
    """With the choices and the default that the library has, so that the help cannot drift."""
    default = getattr(Options, name)
    shown = str(default) if default and flag.kind is not bool else None
    return replace(flag, choices=CHOICES.get(name, flag.choices), default=flag.default or shown)


MINING_FLAGS: FlagSet = {
    panel: {name: _completed(name, flag) for name, flag in flags.items()}
    for panel, flags in {
        "What to explain": _TARGET,
        "Search (a method or preset may change the defaults)": _SEARCH,
        "Conditions": _CONDITIONS,
        "Trust": _TRUST,
        "Covering and voting": _COVERING,
        "Fuzzy rules": _FUZZY,
    }.items()
}
