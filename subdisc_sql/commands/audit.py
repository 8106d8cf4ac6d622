"""`audit`: what would let a reader of a release infer a private column?"""

from collections.abc import Iterator, Sequence
from dataclasses import fields, replace
from os import PathLike
from typing import TYPE_CHECKING, Any, Self, Unpack

from subdisc_sql.commands.dry_run import plannable
from subdisc_sql.commands.keywords import AuditKeywords
from subdisc_sql.engines.input_guard import guarding_inputs
from subdisc_sql.errors import InputError
from subdisc_sql.methods.auditing.findings import attack, audited
from subdisc_sql.methods.auditing.options import AUDITING, AuditOptions, for_each_sensitive
from subdisc_sql.methods.auditing.release import (
    Release,
    open_releases,
    releases_to_audit,
)
from subdisc_sql.methods.auditing.synthetic import audit_against_control
from subdisc_sql.methods.prediction.outputs import check_output
from subdisc_sql.model.declarations import takes
from subdisc_sql.model.messages import Message
from subdisc_sql.report.audit import AuditView
from subdisc_sql.report.verdict import word_verdict
from subdisc_sql.report.view import View
from subdisc_sql.report.viewable import Viewable
from subdisc_sql.results.audit import (
    AuditedModel,
    Findings,
    Status,
    worst_status,
)
from subdisc_sql.results.serialise import json_object, to_json
from subdisc_sql.sources.options import READING_ALONE, split_options
from subdisc_sql.store import DEFAULT_STORE, Store
from subdisc_sql.store.metrics import StoredMetric, save_metrics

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
        first = {"leak": self.leak, "status": self.status, "verdict": self.verdict}
        return first | json_object(self)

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

        def attacks(release: Release) -> Findings:
            if truth and strangers:
                return audit_against_control(release.relation, truth, strangers, release.options)
            return attack(release, path)

        audits = []
        for subject in subjects:
            with relation.engine.scratch_scope():
                for release in releases_to_audit(relations, None if strangers else truth, subject):
                    audits.append(audited(release, attacks))
    return replace(_worst_of(audits), name=name)


def audit_releases(releases: Sequence[Release]) -> Audit:
    """Audit a table that is open already, once for each sensitive column."""
    audits = []
    for each in releases:
        with each.relation.engine.scratch_scope():
            audits.append(audited(each.with_positions()))
    return _worst_of(audits)


def _worst_of(findings: Sequence[Findings]) -> Audit:
    audits = tuple(Audit(**vars(each)) for each in findings)
    if len(audits) == 1:
        return audits[0]
    status = worst_status(each.status for each in audits)
    return replace(next(each for each in audits if each.status is status), audits=audits)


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
