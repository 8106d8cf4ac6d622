"""The options of mining, evaluation and comparison. `methods` says which method reads which."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Annotated, Any

from subdisc_sql.columns import value_text
from subdisc_sql.model.declarations import FRACTION, Number, Option, Whole, declared
from subdisc_sql.model.methods import FIT, MAX_DEPTH, METHOD_NAMES

MOST_TERMS = 50


def _label(_: str, value: Any) -> str:
    return value_text(value.item() if hasattr(value, "item") else value)


_target = partial(Option, "What to explain")
_search = partial(Option, "Search (a method or preset may change the defaults)")
_conditions = partial(Option, "Conditions")
_trust = partial(Option, "Trust")
_covering = partial(Option, "Covering and voting")
_fuzzy = partial(Option, "Fuzzy rules")
_testing = partial(Option, "Testing")
_comparing = partial(Option, "What to compare")


# fmt: off
@dataclass(frozen=True)
class Options:
    """Resolved mining options. Each is a keyword argument of `mine`, and a flag of the same name.

    `given` names those that the caller set. `unread` has those that the target does not read,
    each with the reason.
    """

    target: Annotated[str | None, _target(
        "COL", "What to explain: a column, a SQL condition or expression, 'sum(a) / sum(b)', "
        "'median(a)' or a percentile such as 'p95(a)'.",
        shown="the last column",
    )] = None
    target_class: Annotated[Any, _target(
        "VALUE", "Find rules for this class only.", _label, shown="every class",
    )] = None
    target_type: Annotated[str | None, _target(
        "TYPE", "class or numeric.", ("class", "numeric"),
        shown="class for text, booleans and integers with at most 20 values",
    )] = None
    treatment: Annotated[str | None, _target(
        "SQL", "The condition that treated rows meet. Finds where the effect differs.",
    )] = None
    control: Annotated[str | None, _target(
        "CONDITION", "The condition that control rows meet. Rows in neither arm are left out.",
        shown="every row that is not treated",
    )] = None
    slope_on: Annotated[str | None, _target(
        "COL", "Find where the target depends on this number unusually.",
    )] = None
    event: Annotated[str | None, _target(
        "CONDITION", "The target is a time, which ended with an event in the rows that meet this "
        "and was cut short in the others. Finds where the event comes sooner.",
    )] = None
    direction: Annotated[str, _target(
        "WAY", "For any target but classes: high, low or both.", ("high", "low", "both"),
        shown="both for an effect or a slope, otherwise high",
    )] = "high"
    where: Annotated[str | None, _target(
        "CONDITION", "Use only the rows that meet this, in SQL or as rules are printed.",
    )] = None
    count: Annotated[str | None, _target(
        "COL", "A column that says how many times each row occurs.",
    )] = None
    weight: Annotated[str | None, _target("COL", "A column of survey weights.")] = None
    unit: Annotated[str | None, _target(
        "COL", "Rows that share a value of this column, such as a customer's, are tested and "
        "split as one. none takes every row as independent.", shown="found from the data",
    )] = None
    ignore: Annotated[tuple[str, ...], _target("COL", "Leave this column out of the rules.")] = ()
    keep: Annotated[tuple[str, ...], _target(
        "COL", "Use this column though it would be skipped.",
    )] = ()
    categorical: Annotated[tuple[str, ...], _target(
        "COL", "Treat this column's numbers as labels.",
    )] = ()

    method: Annotated[str, _search(
        "NAME", f"How rules are found: {', '.join(METHOD_NAMES)}.", METHOD_NAMES,
        shown="fit, or apriori-sd if a flag that only it reads is given",
    )] = FIT
    preset: Annotated[str | None, _search(
        "NAME", "paper: use the settings of the method's publication.", ("paper",),
    )] = None
    top: Annotated[int, _search(
        "K", "The most rules for each class; 0 sets no limit.", Whole(0),
    )] = 10
    depth: Annotated[int, _search("D", "The most conditions in a rule.", Whole(1, MAX_DEPTH))] = 3
    quality: Annotated[str, _search(
        "NAME", "How rules are ranked. From large segments to small, pure ones: wracc, binomial, "
        "lift. Also klosgen, chi-square and likelihood-ratio.",
        ("wracc", "binomial", "klosgen", "lift", "chi-square", "likelihood-ratio"),
        shown="binomial for fit and apriori-sd, otherwise wracc",
    )] = "wracc"
    exponent: Annotated[float, _search(
        "F", "How much size counts in klosgen: 1 is wracc, 0.5 binomial.", FRACTION,
    )] = 0.5
    min_support: Annotated[float | None, _search(
        "S", "The least fraction of all rows that a rule covers and that are of its class.",
        FRACTION, shown="a small share of the class",
    )] = None
    min_confidence: Annotated[float, _search(
        "C", "The least rate of the class in a rule, as a fraction.", FRACTION,
    )] = 0.0
    min_size: Annotated[int | None, _search(
        "N", "The fewest rows that a rule covers; with --weight, in rows of average weight.",
        Whole(1),
    )] = None
    specialise: Annotated[bool, _search(
        None, "Add conditions to a rule that already meets --min-confidence.",
        negatable=True,
    )] = True
    select: Annotated[str | None, _search(
        "NAME", "all lists every rule that meets the thresholds. For apriori-c, best, per-class "
        "and weighted choose among them.", ("all", "best", "per-class", "weighted"),
    )] = None
    beam_width: Annotated[int, _search(
        "N", "How many candidates a beam search keeps at each step.", Whole(1, 10_000),
    )] = 20
    budget: Annotated[int | None, _search(
        "N", "How many combinations of conditions are counted to start the fit from.",
        Whole(1, 20_000_000), shown="200,000, and fewer on a large table",
    )] = None
    time_limit: Annotated[float | None, _search(
        "SECONDS", "Stop searching after this long; keep the best so far.",
        Number("is a number of seconds above 0", lambda seconds: seconds > 0),
    )] = None

    discretize: Annotated[str, _conditions(
        "NAME", "How numbers are cut: auto; mdl or fayyad (where the target changes); quantile "
        "(equal counts); width (equal steps); fuzzy.",
        ("auto", "mdl", "fayyad", "quantile", "width", "fuzzy"),
    )] = "auto"
    bins: Annotated[int, _conditions(
        "N", "Into how many parts a numeric column is cut.", Whole(2, 256),
        shown="up to 128 for fit, 64 for cn2 and ripper, 5 for apriori-c, otherwise 8",
    )] = 8
    intervals: Annotated[bool, _conditions(
        None, "Use the ranges between cut points, not one-sided bounds.",
        negatable=True,
    )] = False
    negations: Annotated[bool, _conditions(
        None, "Allow conditions such as plan != basic.", negatable=True,
    )] = False
    derive: Annotated[bool, _conditions(
        None, "Also use the hour, weekday and month of timestamps, times of day, durations, "
        "items of lists, words of free text and fields of structs.", negatable=True,
        shown="on, except with --raw, --preset, --select all or a --discretize but auto",
    )] = False
    refine: Annotated[bool, _conditions(
        None, "Short for --method fit; --no-refine is short for --method apriori-sd.",
        negatable=True,
    )] = False

    holdout: Annotated[float | None, _trust(
        "F", "Keep this fraction of the rows aside, and test the rules on it.", FRACTION,
    )] = None
    significance: Annotated[float, _trust(
        "P", "Drop rules whose adjusted p-value is above this.", FRACTION,
        still="It only sets the level of --holdout and of check.",
    )] = 0.05
    max_overlap: Annotated[float, _trust(
        "F", "Rules whose rows overlap by more than this are alternatives to each other.", FRACTION,
    )] = 0.8
    raw: Annotated[bool, _trust(
        None, "Turn off the significance and redundancy filters and the default support. "
        "apriori-sd then defaults to the paper's quality and vote, wracc and mean.",
    )] = False
    seed: Annotated[int, _trust(
        "N", "The seed of holdouts, folds and other splits.", Whole(0, 2**31 - 1),
    )] = 0

    min_new_coverage: Annotated[float, _covering(
        "F", "The least fraction of its class that a rule covers and no earlier rule did.",
        FRACTION,
    )] = 0.05
    max_covers: Annotated[int, _covering(
        "N", "A row stops counting once more rules than this cover it.", Whole(0, 1000),
    )] = 5
    weighting: Annotated[str, _covering(
        "NAME", "The weight of a row covered i times: additive, 1/(i+1), or multiplicative.",
        ("additive", "multiplicative"),
    )] = "additive"
    gamma: Annotated[float, _covering(
        "F", "What each cover multiplies a row's weight by, if multiplicative.", FRACTION,
    )] = 0.7
    prior: Annotated[str, _covering(
        "NAME", "The base rate during covering: weighted or unweighted.",
        ("weighted", "unweighted"),
    )] = "weighted"
    ordered: Annotated[bool, _covering(
        None, "With cn2, learn a decision list: the first match decides.", negatable=True,
    )] = False
    optimisations: Annotated[int, _covering(
        "N", "How many times ripper revises its rules.", Whole(0, 100),
    )] = 2
    vote: Annotated[str, _covering(
        "NAME", "How matching rules make a prediction: mean, class-share, counts or logistic.",
        ("mean", "class-share", "counts", "logistic"),
        shown="logistic for fit and apriori-sd, counts for cn2, otherwise mean",
    )] = "mean"

    terms: Annotated[int, _fuzzy(
        "N", "How many terms, such as low and high, a numeric column gets.", Whole(2, MOST_TERMS),
    )] = 5
    partition: Annotated[str, _fuzzy(
        "NAME", "How the terms are spaced: uniform or quantile.", ("uniform", "quantile"),
    )] = "uniform"
    terms_file: Annotated[str | None, _fuzzy(
        "FILE", "A file that defines your own terms.",
    )] = None
    memberships: Annotated[bool, _fuzzy(
        None, "The columns already hold membership degrees, from 0 to 1.",
    )] = False
    t_norm: Annotated[str, _fuzzy(
        "NAME", "How AND joins degrees: minimum or product.", ("minimum", "product"),
    )] = "minimum"
    evidence: Annotated[float, _fuzzy(
        "F", "A membership below this is no evidence while rules grow.", FRACTION,
    )] = 0.5
    truth: Annotated[float, _fuzzy(
        "F", "A fuzzy rule stops growing once its truth reaches this.", FRACTION,
    )] = 0.7

    # The stored rule that mining is confined to: its rank, its text and its predicate.
    within: int | None = None
    within_text: str | None = None
    within_sql: str | None = None

    given: frozenset[str] = field(default=frozenset(), compare=False, repr=False)
    unread: Mapping[str, str] = field(default_factory=dict, compare=False, repr=False)

    @property
    def cover_weights(self) -> list[float]:
        """The weight of a positive by the times it has been covered, ending with 0."""
        times, is_additive = range(self.max_covers + 1), self.weighting == "additive"
        return [*(1 / (each + 1) if is_additive else self.gamma**each for each in times), 0.0]

    def to_dict(self) -> dict[str, Any]:
        names = (*MINING, *(WITHIN if self.within else ()))
        values = ((name, getattr(self, name)) for name in names)
        return {name: list(value) if isinstance(value, tuple) else value for name, value in values}


@dataclass(frozen=True)
class Testing:
    """The options that `evaluate` adds to those of mining."""

    method: Annotated[tuple[str, ...], _testing(
        "NAME", "A learner to try; any others are compared with the first.", METHOD_NAMES,
        shown="as for mine",
    )] = ()
    folds: Annotated[int, _testing(
        "N", "Into how many parts the rows are split.", Whole(2, 1000),
    )] = 10
    repeats: Annotated[int, _testing(
        "N", "How many times they are split afresh.", Whole(1, 100),
    )] = 1
    test: Annotated[Any, _testing(
        "SOURCE", "Mine once, and test on this source instead of folds.",
    )] = None
    test_table: Annotated[str | None, _testing(
        "NAME", "The table to test on, in --test or else in the source's database.",
    )] = None
    jobs: Annotated[int, _testing(
        "N", "How many processes share the sources and methods.", Whole(1, 256),
    )] = 1


@dataclass(frozen=True)
class Comparing:
    """The options of `compare`, beside those that it shares with mining."""

    metric: Annotated[str | None, _comparing(
        "METRIC", "count(*), count(distinct a), sum(a), one of those over another, avg(a), "
        "median(a) or a percentile such as p95(a), where a is a SQL expression.",
    )] = None
    before: Annotated[str | None, _comparing("SQL", "The condition for the earlier rows.")] = None
    after: Annotated[str | None, _comparing("SQL", "The condition for the later rows.")] = None
    over: Annotated[str | None, _comparing(
        "COL", "A date, or a number of periods. Finds when the metric moved, in place of --before "
        "and --after.",
    )] = None
    every: Annotated[str | None, _comparing(
        "GRAIN", "The periods of --over: minute, hour, day, week or month.",
        ("minute", "hour", "day", "week", "month"), shown="what suits the dates",
    )] = None
    aggregated: Annotated[bool | None, _comparing(
        None, "Each row is a total over a combination of values, and not one case.",
        negatable=True, shown="found from the data",
    )] = None
    top: Annotated[int, Option("Search", "K", "The most segments.", Whole(1, 20))] = 5
# fmt: on


MINING = declared(Options)
WITHIN = ("within", "within_text", "within_sql")
# The options that say what is asked, of which rows and columns.
QUESTION = tuple(name for name in MINING if MINING[name].option.panel == _target.args[0])
_FIGURES = declared(Options, only=("quality", "exponent", "vote"), panel="Figures")
MEASURING = declared(Options, only=QUESTION) | _FIGURES
TESTING = declared(Testing)
EVALUATING = TESTING | declared(Options, omit=("method", "holdout"))
DESCRIBING = declared(Options, only=("where", "ignore", "keep", "categorical"), panel="Columns")
COMPARING = (
    declared(Comparing)
    | declared(
        Options,
        only=("where", "count", "unit", "ignore", "keep", "categorical"),
        panel="What to compare",
    )
    | declared(Options, only=("depth", "significance", "derive", "time_limit"), panel="Search")
)
