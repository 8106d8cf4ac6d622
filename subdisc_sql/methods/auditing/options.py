"""The options of an audit: their names, defaults and allowed values."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from functools import partial
from itertools import pairwise
from typing import Annotated, Any

from subdisc_sql.errors import InputError
from subdisc_sql.model.declarations import FRACTION, Number, Option, Whole, checked, declared
from subdisc_sql.model.methods import METHOD_NAMES, method_reads
from subdisc_sql.model.options import MOST_TERMS, Options

DEFAULT_CLASSES = 3
FUZZY_METHODS = ("farni", "fid3", "fprism")
SUBJECT_PANEL = "What to audit"
AIM_PANEL = "What to release"

_MOST_CLASSES = 50
# The mining options that make sense in an audit. Disclosure is about rows, so none weighs them.
PASSED_ON = (
    *("where", "ignore", "categorical", "seed", "depth"),
    *("partition", "terms_file", "t_norm", "evidence", "truth"),
)

_subject = partial(Option, SUBJECT_PANEL)
_verdict = partial(Option, "Verdict")
_aim = partial(Option, AIM_PANEL)
_models = partial(Option, "Models")


# fmt: off
@dataclass(frozen=True)
class AuditOptions:
    """The options of an audit. Each is a keyword of `audit`, and a flag of the same name.

    With no `classes`, a numeric column gets `DEFAULT_CLASSES`. `mining` goes to every learner.
    """

    sensitive: str
    mining: Mapping[str, Any]
    also_sensitive: tuple[str, ...] = ()
    classes: Annotated[tuple[int, ...], _subject(
        "N", "Into how many classes a numeric sensitive column is split.",
        Whole(2, _MOST_CLASSES), shown=str(DEFAULT_CLASSES),
    )] = ()
    split: Annotated[str, _subject(
        "NAME", "How it is split: frequency (equal counts), width (equal steps) or kmeans.",
        ("frequency", "width", "kmeans"),
    )] = "frequency"
    cuts: Annotated[tuple[float, ...], _subject(
        "NUMBER", "Split it at this number instead.", Number("takes a number"),
    )] = ()
    key: Annotated[tuple[str, ...], _subject(
        "COL", "The column that matches rows to --original, or to another release.",
    )] = ()
    quasi: Annotated[tuple[str, ...], _subject(
        "COL", "A quasi-identifier, for k-anonymity, l-diversity and t-closeness.",
    )] = ()
    unit: Annotated[str | None, _subject(
        "COL", "The column that says whose a row is, where people have several. none takes every "
        "row for a person.", shown="a key such as id or patient",
    )] = None
    weight: Annotated[str | None, _subject(
        "COL", "A column of survey weights, for the risk of re-identification in the population.",
    )] = None
    min_k: Annotated[int | None, _verdict(
        "N", "Every group of --quasi must have this many people.", Whole(1),
    )] = None
    min_l: Annotated[int | None, _verdict(
        "N", "Every group of --quasi must have this many sensitive values.", Whole(1),
    )] = None
    max_t: Annotated[float | None, _verdict(
        "F", "No group of --quasi may have sensitive values further than this from all rows'.",
        FRACTION,
    )] = None
    max_advantage: Annotated[float, _verdict(
        "F", "It is a leak if accuracy surely beats guessing by more than this fraction.", FRACTION,
    )] = 0.1
    max_lift: Annotated[float, _verdict(
        "X", "It is a leak if a class is this many times as common in a group as overall.",
        Number("is a number above 1, such as 2", lambda lift: 1 < lift < float("inf")),
    )] = 2.0
    min_cell: Annotated[int, _verdict(
        "N", "Show and store no rule, class or bar of fewer people.", Whole(1, 10**9),
    )] = 5
    suggest: Annotated[bool, _verdict(
        None, "Find columns to withhold, and audit again without them.",
    )] = False
    method: Annotated[tuple[str, ...], _models(
        "NAME", "A rule learner to try; any method of mine.", METHOD_NAMES,
    )] = ("farni", "arni")
    terms: Annotated[tuple[int, ...], _models(
        "N", "How many terms, such as low and high, a numeric column gets.", Whole(2, MOST_TERMS),
    )] = (Options.terms,)
    folds: Annotated[int, _models("N", "The folds of cross-validation.", Whole(2, 100))] = 5
    repeats: Annotated[int, _models("N", "How many times it is repeated.", Whole(1, 1000))] = 1

    @property
    def seed(self) -> int:
        return int(self.mining.get("seed", Options.seed))

    @property
    def idle(self) -> list[str]:
        """The learners' options that were set, but that none of the methods reads."""
        given = [*self.mining, *["terms"] * (self.terms != AuditOptions.terms)]
        return [x for x in given if not any(method_reads(method, x) for method in self.method)]

    def to_dict(self) -> dict[str, Any]:
        own = {field.name: getattr(self, field.name) for field in fields(self)}
        used = {name: value for name, value in own.pop("mining").items() if name not in self.idle}
        terms = AuditOptions.terms if "terms" in self.idle else self.terms
        return {**used, **own, "terms": terms, "seed": self.seed}


@dataclass(frozen=True)
class ProtectOptions:
    """The options of `protect` that an audit lacks, or that mean more here."""

    quasi: Annotated[tuple[str, ...], _aim(
        "COL", "A column that an outsider may know. Rows that agree on all such form a group.",
    )] = ()
    min_k: Annotated[int | None, _aim(
        "N", "Give every group of --quasi this many people.", Whole(1), shown="--min-cell",
    )] = None
    min_l: Annotated[int | None, _aim(
        "N", "Give every group of --quasi this many sensitive values.", Whole(1),
    )] = None
    max_t: Annotated[float | None, _aim(
        "F", "Keep the sensitive values of each group of --quasi this near to all rows'.", FRACTION,
    )] = None
    keep: Annotated[tuple[str, ...], _aim(
        "COL", "Release this column as it is, even if it is an identifier.",
    )] = ()
    drop_sensitive: Annotated[bool, _aim(
        None, "Write the file without the sensitive columns.",
    )] = False
    hierarchy: Annotated[tuple[str, ...], _aim(
        "COL=FILE", "Coarsen a column only by this CSV file: a line for each value, followed by "
        "its ever coarser labels.",
    )] = ()
    save_recipe: Annotated[str | None, _aim(
        "FILE", "Save the recoding and the options as JSON, for --recipe.",
    )] = None
    recipe: Annotated[str | None, _aim(
        "FILE", "Apply a saved recoding in place of a search, and audit the result.",
    )] = None
    ignore: Annotated[tuple[str, ...], _aim("COL", "Leave this column out of the release.")] = ()
    where: Annotated[str | None, _aim(
        "SQL", "Release only the rows that meet this condition.",
    )] = None
# fmt: on


AUDITING = declared(AuditOptions) | declared(Options, only=PASSED_ON, panel="Models")
PROTECTING = (
    declared(ProtectOptions)
    | declared(
        AuditOptions,
        omit=("key", "quasi", "weight", "min_k", "min_l", "max_t", "suggest"),
        panel="The audit to pass",
    )
    | declared(Options, only=("categorical", "seed", "depth"), panel="The audit to pass")
)


def audit_options(sensitive: str, given: Mapping[str, Any]) -> AuditOptions:
    """The options that the caller set, validated. None and empty lists stand for the default."""
    values = checked(AUDITING, given, "audit option")
    mining = {name: values.pop(name) for name in PASSED_ON if name in values}
    options = AuditOptions(
        str(sensitive), mining, **{name: value for name, value in values.items() if value != ()}
    )
    _check_together(options)
    return options


def for_each_sensitive(
    sensitive: str | Iterable[str], given: Mapping[str, Any]
) -> list[AuditOptions]:
    """The options for each sensitive column, which know of the others."""
    is_list = isinstance(sensitive, Iterable) and not isinstance(sensitive, str)
    names = list(dict.fromkeys(map(str, sensitive if is_list else [sensitive])))
    if not names:
        raise InputError("Name the private column with --sensitive.")
    return [
        replace(audit_options(name, given), also_sensitive=tuple(x for x in names if x != name))
        for name in names
    ]


def _check_together(options: AuditOptions) -> None:
    if not options.quasi and any(
        gate is not None for gate in (options.min_k, options.min_l, options.max_t)
    ):
        raise InputError(
            "--min-k, --min-l and --max-t need --quasi: the columns that an outsider may know."
        )
    if options.cuts and options.classes:
        raise InputError("--cuts already sets the number of classes: leave out --classes.")
    if len(options.cuts) >= _MOST_CLASSES or any(a > b for a, b in pairwise(options.cuts)):
        raise InputError(f"--cuts takes fewer than {_MOST_CLASSES} numbers, in ascending order.")
    if options.sensitive in options.quasi:
        raise InputError(f"{options.sensitive!r} cannot be both --sensitive and --quasi.")
    if options.sensitive in options.key:
        raise InputError(f"{options.sensitive!r} cannot be both --sensitive and --key.")
