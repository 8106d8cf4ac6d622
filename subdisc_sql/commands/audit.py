"""`audit`: what would let a reader of a release infer a private column?"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import fields, replace
from functools import partial
from os import PathLike
from typing import TYPE_CHECKING, Any, Self, Unpack

from subdisc_sql.columns import Skipped
from subdisc_sql.commands.dry_run import plannable
from subdisc_sql.commands.keywords import AuditKeywords
from subdisc_sql.engines.input_guard import guarding_inputs
from subdisc_sql.errors import InputError
from subdisc_sql.methods.auditing import limits
from subdisc_sql.methods.auditing.anonymity import (
    failed_gates,
    measure_anonymity,
    measure_reidentification,
)
from subdisc_sql.methods.auditing.assessment import (
    Assessment,
    AuditPlan,
    rank_columns,
    suggest,
)
from subdisc_sql.methods.auditing.evidence import Evidence, write_exposed
from subdisc_sql.methods.auditing.identifiers import direct_identifiers, with_nearly_unique
from subdisc_sql.methods.auditing.options import AUDITING, AuditOptions, for_each_sensitive
from subdisc_sql.methods.auditing.release import (
    Release,
    open_releases,
    releases_to_audit,
    with_positions,
)
from subdisc_sql.methods.auditing.surface import AttackSurface
from subdisc_sql.methods.auditing.synthetic import audit_against_control
from subdisc_sql.methods.auditing.uniqueness import measure_uniqueness
from subdisc_sql.methods.prediction.outputs import check_output
from subdisc_sql.model.declarations import flag, takes
from subdisc_sql.model.messages import Message
from subdisc_sql.report.audit import AuditView
from subdisc_sql.report.verdict import word_verdict
from subdisc_sql.report.view import View
from subdisc_sql.report.viewable import Viewable
from subdisc_sql.results.audit import (
    POSITION,
    AuditedModel,
    Findings,
    IdentifierKind,
    Status,
    worst_status,
)
from subdisc_sql.results.serialise import json_object, to_json
from subdisc_sql.sources.object_stores import Destination
from subdisc_sql.sources.options import READING_ALONE, split_options
from subdisc_sql.store import DEFAULT_STORE, Store
from subdisc_sql.store.runs import StoredMetric, save_metrics

if TYPE_CHECKING:
    import pandas as pd


class Audit(Findings, Viewable):
    """What a release gives away about its sensitive column. It holds no source rows."""

    @property
    def verdict(self) -> tuple[Message, ...]:
        """A few plain sentences, the headline first."""
        return word_verdict(self)

    def view(self) -> View:
        return AuditView(self)

    def json_value(self) -> dict[str, Any]:
        """The fields, led by the verdict."""
        return {"leak": self.leak, "status": self.status, "verdict": self.verdict} | json_object(
            self
        )

    def to_dict(self) -> dict[str, Any]:
        """The object that `subdisc audit --format json` prints."""
        return dict(to_json(self))

    def to_pandas(self) -> "pd.DataFrame":
        """The grid: one row per model."""
        import pandas as pd

        names = [field.name for field in fields(AuditedModel)]
        return pd.DataFrame(self.to_dict()["models"], columns=names)

    def save(self, store: Store = DEFAULT_STORE, *, name: str | None = None) -> Self:
        """Add the figures to the store's `metrics` table, and the verdict to its `notes`."""
        self.name = save_metrics(
            store,
            "audit",
            audit_metrics(self),
            source=self.source,
            target=self.sensitive,
            method=", ".join(self.settings.method),
            rows=self.rows,
            options=self.options,
            notes=(*self.verdict, *(Message(rule.text) for rule in self.rules), *self.notes),
            document=self.to_dict(),
            name=name or self.name,
        )
        return self

    def __repr__(self) -> str:
        return "\n".join(self.verdict)


def audit_metrics(audit: Findings) -> Iterator[StoredMetric]:
    strongest = audit.strongest
    yield StoredMetric("leak", audit.leak)
    yield StoredMetric("clear", audit.status is Status.CLEAR)
    yield StoredMetric("people_at_risk", audit.people_at_risk)
    if audit.uniqueness:
        yield StoredMetric("unique_people", audit.uniqueness.unique)
    for each in audit.audits:
        about_each: dict[str, Any] = {"dataset": each.source, "column": each.sensitive}
        yield StoredMetric("part_leak", each.leak, **about_each)
        yield StoredMetric("part_clear", each.status is Status.CLEAR, **about_each)
    risks = {"inference": audit.inference, "membership": audit.membership, "copies": audit.copies}
    for name, excess in risks.items():
        if excess:
            yield from _figures(excess, "members control risk", f"{name}_")
    if audit.reidentification:
        yield from _figures(
            audit.reidentification, "expected mean_risk max_risk", "reidentification_"
        )
    yield StoredMetric("advantage", strongest.advantage, method=strongest.method)
    for model in audit.models:
        variant = f"classes={model.classes}" + (f", terms={model.terms}" if model.terms else "")
        names = "baseline accuracy accuracy_best nor trl arl nauck withheld_rules"
        yield from _figures(model, names, method=model.method, model=variant)
    for rank, column in enumerate(audit.columns, 1):
        yield StoredMetric("importance", column.importance, rank=rank, column=column.column)
    for risk in audit.classes:
        about = {
            "method": risk.found_by,
            "model": f"classes={risk.classes}",
            "target_class": risk.label,
        }
        yield from _figures(risk, "leak share confidence lift lift_low recall", "class_", **about)
    if audit.anonymity:
        yield from _figures(audit.anonymity, "k l entropy_l p t")
    for name in audit.suggestion.withhold if audit.suggestion else ():
        yield StoredMetric("withhold", True, column=name)


def _figures(finding: object, names: str, prefix: str = "", **about: Any) -> Iterator[StoredMetric]:
    return (StoredMetric(prefix + name, getattr(finding, name), **about) for name in names.split())


@plannable
@takes(AUDITING, READING_ALONE)
@guarding_inputs()
def audit(
    source: Any,
    sensitive: str | Sequence[str],
    *,
    original: Any = None,
    control: Any = None,
    exposed: str | PathLike[str] | None = None,
    name: str | None = None,
    **options: Unpack[AuditKeywords],
) -> Audit:
    """Test how well each `sensitive` column can be inferred from the others, on unseen rows.

    `source` is anything that `mine` takes, or a list of releases of the same people. If a release
    lacks the column or masks it, its true values come from `original`, matched on `key`. With
    `control` in place of `key`, a synthetic release is compared with its `original` and with those
    other people. `exposed` is a file for the rows that are inferred correctly. The other options
    are the flags of `subdisc audit`; a repeatable one takes one value or a list.
    """
    reading, given = split_options(options, READING_ALONE)
    subjects = for_each_sensitive(sensitive, given)
    first, *others = sources = (
        list(source) if isinstance(source, list | tuple) and source else [source]
    )
    _check_call(
        subjects, len(sources), original is not None, control is not None, exposed is not None
    )
    path = None if exposed is None else check_output(exposed)
    roles = {"--original": original, "--control": control}
    beside = [(each, "A further release") for each in others]
    beside += [(each, role) for role, each in roles.items() if each is not None]
    with open_releases(first, beside, reading) as opened:
        relation, *_ = relations = opened[: len(sources)]
        truth = None if original is None else opened[len(sources)]
        strangers = None if control is None else opened[-1]
        audits = []
        for subject in subjects:
            with relation.engine.scratch_scope():
                for release in releases_to_audit(relations, None if strangers else truth, subject):
                    attack = partial(_attack, release, path)
                    if truth and strangers:
                        tables = release.relation, truth, strangers
                        attack = partial(audit_against_control, *tables, release.options)
                    audits.append(_audited(release, attack))
    return replace(worst_of(audits), name=name)


def audit_releases(releases: Sequence[Release]) -> Audit:
    """Audit a table that is open already, once for each sensitive column."""
    audits = []
    for each in releases:
        with each.relation.engine.scratch_scope():
            release = replace(each, relation=with_positions(each.relation))
            audits.append(_audited(release, partial(_attack, release, None)))
    return worst_of(audits)


def worst_of(audits: Sequence[Audit]) -> Audit:
    if len(audits) == 1:
        return audits[0]
    status = worst_status(each.status for each in audits)
    return replace(next(each for each in audits if each.status is status), audits=tuple(audits))


def _check_call(
    subjects: Sequence[AuditOptions], releases: int, original: bool, control: bool, exposed: bool
) -> None:
    options = subjects[0]
    if control and (options.key or not original):
        raise InputError(
            "--control goes with --original and no --key: rows are compared, not matched."
        )
    if control and (releases > 1 or exposed or options.suggest):
        raise InputError("--control takes one release, and neither --suggest nor --exposed.")
    if not control and original != bool(options.key) and (original or releases == 1):
        raise InputError(
            "--original and --key go together: the key matches rows to true values. For a "
            "synthetic release, give --original and --control."
        )
    if exposed and len(subjects) * releases > 1:
        raise InputError("--exposed takes one release and one --sensitive column.")


def _attack(release: Release, exposed: Destination | None) -> Findings:
    options, plan = release.options, AuditPlan.of(release)
    assessments = [x for x in plan.assess() if x.leak or x.doubts or not x.secret.is_probe]
    nan_columns = release.relation.nan_columns(release.rows.features)
    evidence = partial(Evidence, nan_columns=nan_columns, people=plan.people)
    blanks = next((evidence(each) for each in assessments if each.secret.is_presence), None)
    # A column of one value has no secret but its presence.
    of_values = [each for each in assessments if not each.secret.is_presence] or assessments
    main, splits = evidence(max(of_values, key=_concern)), list(map(evidence, of_values))
    shown = [main, blanks] if blanks and of_values is not assessments else [main]
    rules = [rule for each in shown for rule in each.show(each.leaking_rules)]
    surface, known = plan.secrets[0][1], of_values[0].secret.population.size
    leakiest = max(shown, key=lambda each: each.assessment.leak)
    order_leaks = any(each.leaks_by(POSITION) for each in assessments) if release.position else None
    ranked = rank_columns([*of_values, *(each for each in assessments if each.leak)])
    names = [each.name for each in release.relation.columns if each != release.position]
    attacked = plan.people.rows.size if plan.is_drawn else release.rows.size
    return Findings(
        leak=any(each.leak for each in assessments),
        source=release.relation.description,
        sensitive=options.sensitive,
        rows=known,
        strongest=main.assessment.inference,
        classes=tuple(risk for each in splits for risk in each.class_risks()),
        rules=tuple(rules),
        withheld_rules=sum(len(each.leaking_rules) for each in shown) - len(rules),
        columns=tuple(
            each for each in ranked if each.column != POSITION or order_leaks is not False
        ),
        models=tuple(model for each in splits for model in each.models()),
        memberships=main.memberships(),
        skipped=_skipped(release, surface),
        identifiers=surface.identifiers,
        suggestion=suggest(assessments, plan) if options.suggest else None,
        exposed_rows=write_exposed(leakiest, names, exposed) if exposed else None,
        rows_without_value=attacked - known,
        notes=tuple(dict.fromkeys(_notes(release, plan, of_values))),
        doubts=tuple(doubt for each in assessments for doubt in each.doubts),
        formulas=tuple(formula for each in shown for formula in each.formulas()),
        presence=blanks.presence() if blanks else None,
        order_leaks=order_leaks,
        people_at_risk=round(max(map(_share_at_risk, assessments)) * release.people.count),
    )


def _audited(release: Release, attack: Callable[[], Findings]) -> Audit:
    """Measure the groups of `--quasi`, attack, and settle the verdict. A failed gate is a leak.

    The groups come first, as they are quick and a mistake in their flags should not cost an audit.
    """
    options, rows, people = release.options, release.rows, release.people
    anonymity = measure_anonymity(people, options) if options.quasi else None
    failed = failed_gates(anonymity, options) if anonymity else ()
    matching = measure_reidentification(rows, options) if options.weight else None
    found = attack()
    leak = found.leak or bool(failed)
    doubts = () if leak else tuple(dict.fromkeys((*release.doubts, *found.doubts)))
    direct = direct_identifiers(rows)
    # A birth date names nobody by itself, and is among the first things that an outsider knows.
    naming = [each.column for each in direct if each.kind is not IdentifierKind.BIRTH_DATE]
    in_failing_groups = anonymity.failing_rows / rows.size if anonymity else 0
    return replace(
        Audit(**vars(found)),
        unit=people.key.name if people.key else None,
        people=people.count,
        people_at_risk=max(
            found.people_at_risk, math.ceil(in_failing_groups * people.count - 1e-9)
        ),
        identifiers=with_nearly_unique(direct, found.identifiers),
        uniqueness=None if found.membership else measure_uniqueness(people, options.quasi, naming),
        leak=leak,
        status=Status.of(leak, doubts),
        doubts=doubts,
        anonymity=anonymity,
        failed_gates=failed,
        reidentification=matching,
        options=options.to_dict(),
    )


def _skipped(release: Release, surface: AttackSurface) -> tuple[Skipped, ...]:
    """A nested column counts as audited if its parts were, and free text as audited in part."""
    wholes = {each.whole for each in surface.factors}
    in_part = (
        replace(each, reason=f"{each.reason} and its common words")
        if each.column in wholes
        else each
        for each in surface.skipped
    )
    return (*(each for each in release.rows.skipped if each.column not in wholes), *in_part)


def _share_at_risk(assessment: Assessment) -> float:
    """The largest share of the rows about which some leaking attack is right."""
    size = float(assessment.leak_test.sizes.sum())
    shares = [each.formula.exact for each in assessment.formulas if each.formula.leak]
    shares += [assessment.inference.accuracy] * assessment.inference.leak
    picked = (x.hits[index] / (x.rows or size) for index, x in assessment.singled_out.items())
    return float(max([*shares, sum(picked)]))


def _concern(assessment: Assessment) -> tuple[bool, bool, float]:
    inference = assessment.inference
    return inference.leak, assessment.leak, inference.interval[0] - inference.baseline


def _notes(
    release: Release, plan: AuditPlan, assessments: Sequence[Assessment]
) -> Iterator[Message]:
    yield from release.relation.notes
    for option in release.options.idle:
        yield Message.hint(f"Ignored {flag(option)}: no method of this audit reads it.")
    name, least = release.options.sensitive, release.options.min_cell
    if key := release.people.key:
        drawn = f" Their {name!r} is much the same in all, so one row of each was attacked."
        yield Message(
            f"The {release.rows.size:,} rows are of {release.people.count:,} people, by "
            f"{key.name!r}.{drawn * plan.is_drawn}",
            "--unit names another column, or none.",
        )
    attacked = plan.people.rows.size if plan.is_drawn else release.rows.size
    if unknown := attacked - assessments[0].secret.population.size:
        yield Message(
            f"Rows left out of the audit of its values for having no {name!r}: {unknown:,}."
        )
    for each in assessments:
        yield from each.secret.notes
        if small := int((each.leak_test.sizes < least).sum()):
            yield Message(
                f"Classes audited but not listed, for having fewer than {least} rows: {small}."
            )
        if each.trials and each.secret.population.size > limits.MOST_LEARNED_ROWS:
            yield Message(
                f"The models learned from a sample of about {limits.MOST_LEARNED_ROWS:,} rows. "
                "They were tested on every row, as were the other attacks."
            )
    for _, surface in plan.secrets:
        if len({each.column for each in surface.coarse}) > limits.MOST_PAIRED_COLUMNS:
            yield Message(
                f"Only the {limits.MOST_PAIRED_COLUMNS} most telling columns were tabulated in "
                "pairs."
            )
        if len(surface.numbers) > limits.MOST_NUMBERS:
            yield Message(
                f"Only the first {limits.MOST_NUMBERS} columns of numbers were tried in formulas."
            )
