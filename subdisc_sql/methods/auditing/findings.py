"""All that an audit of one release finds, gathered from its attacks and its groups."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from subdisc_sql.columns import Skipped
from subdisc_sql.methods.auditing import limits
from subdisc_sql.methods.auditing.anonymity import (
    failed_gates,
    measure_anonymity,
    measure_reidentification,
)
from subdisc_sql.methods.auditing.assessment import (
    Assessment,
    AuditPlan,
)
from subdisc_sql.methods.auditing.column_risks import rank_columns
from subdisc_sql.methods.auditing.evidence import Evidence, write_exposed
from subdisc_sql.methods.auditing.identifiers import direct_identifiers, with_nearly_unique
from subdisc_sql.methods.auditing.release import (
    Release,
)
from subdisc_sql.methods.auditing.suggestion import suggest
from subdisc_sql.methods.auditing.surface import AttackSurface
from subdisc_sql.methods.auditing.uniqueness import measure_uniqueness
from subdisc_sql.model.declarations import flag
from subdisc_sql.model.messages import Message
from subdisc_sql.results.audit import (
    Findings,
    IdentifierKind,
    Status,
)
from subdisc_sql.sources.object_stores import Destination


def attack(release: Release, exposed: Destination | None = None) -> Findings:
    """Make every attack. The rows that those get right go to the file `exposed`."""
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
    order_leaks = any(each.order_leaks for each in assessments) if release.position else None
    ranked = rank_columns([*of_values, *(each for each in assessments if each.leak)])
    names = [each.name for each in release.relation.columns if each != release.position]
    without_value = (plan.people.rows.size if plan.is_drawn else release.rows.size) - known
    if release.position and not order_leaks:
        ranked = tuple(each for each in ranked if each.column != release.position.name)
    return Findings(
        leak=any(each.leak for each in assessments),
        source=release.relation.description,
        sensitive=options.sensitive,
        rows=known,
        strongest=main.assessment.inference,
        classes=tuple(risk for each in splits for risk in each.class_risks()),
        rules=tuple(rules),
        withheld_rules=sum(len(each.leaking_rules) for each in shown) - len(rules),
        columns=ranked,
        models=tuple(model for each in splits for model in each.models()),
        memberships=main.memberships(),
        skipped=_skipped(release, surface),
        identifiers=surface.identifiers,
        suggestion=suggest(assessments, plan) if options.suggest else None,
        exposed_rows=write_exposed(leakiest, names, exposed) if exposed else None,
        rows_without_value=without_value,
        notes=tuple(dict.fromkeys(_notes(release, plan, of_values, without_value))),
        doubts=tuple(doubt for each in assessments for doubt in each.doubts),
        formulas=tuple(formula for each in shown for formula in each.formulas()),
        presence=blanks.presence() if blanks else None,
        order_leaks=order_leaks,
        people_at_risk=round(max(map(_share_at_risk, assessments)) * release.people.count),
    )


def audited(release: Release, attacks: Callable[[Release], Findings] = attack) -> Findings:
    """Measure the groups of `--quasi`, attack, and settle the verdict. A failed gate is a leak.

    The groups come first, as they are quick and a mistake in their flags should not cost an audit.
    """
    options, rows, people = release.options, release.rows, release.people
    anonymity = measure_anonymity(people, options) if options.quasi else None
    failed = failed_gates(anonymity, options) if anonymity else ()
    matching = measure_reidentification(rows, options) if options.weight else None
    found = attacks(release)
    leak = found.leak or bool(failed)
    doubts = () if leak else tuple(dict.fromkeys((*release.doubts, *found.doubts)))
    direct = direct_identifiers(release.survey)
    # A birth date names nobody by itself, and is among the first things that an outsider knows.
    naming = [each.column for each in direct if each.kind is not IdentifierKind.BIRTH_DATE]
    is_synthetic = found.membership is not None
    unique = (
        None if is_synthetic else measure_uniqueness(people, release.survey, options.quasi, naming)
    )
    in_failing_groups = anonymity.failing_rows / rows.size if anonymity else 0
    return replace(
        found,
        unit=people.key.name if people.key else None,
        people=people.count,
        people_at_risk=max(
            found.people_at_risk, math.ceil(in_failing_groups * people.count - 1e-9)
        ),
        identifiers=with_nearly_unique(direct, found.identifiers),
        uniqueness=unique,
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
    release: Release, plan: AuditPlan, assessments: Sequence[Assessment], without_value: int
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
    if without_value:
        yield Message(
            f"Rows left out of the audit of its values for having no {name!r}: {without_value:,}."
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
