"""An audit in plain words: what can be inferred, about how many, how surely, and what to do."""

from collections.abc import Iterator, Mapping, Sequence

from subdisc_sql.model.messages import Message
from subdisc_sql.results.audit import (
    GUESSING,
    POSITION,
    AttackAccuracy,
    ClassRisk,
    ExcessRisk,
    Findings,
    Status,
)
from subdisc_sql.text import capitalised, counted, joined_with_and

_CLASSES_DESCRIBED = 3
_COLUMNS_NAMED = 3
_NOTABLE_IMPORTANCE = 0.01
_CLOSE_FIT = 0.5
# Fewer unique people than this share are not worth a warning.
_NOTABLE_UNIQUENESS = 0.01


def word_verdict(audit: Findings) -> tuple[Message, ...]:
    """Word an audit in a few sentences, the headline first."""
    return (
        Message(headline(audit)),
        *findings(audit),
        *what_to_do(audit),
        *map(Message, coverage(audit)),
    )


def findings(audit: Findings) -> Iterator[Message]:
    yield from map(Message, _each_audit(audit))
    if audit.people_at_risk:
        yield Message(f"{capitalised(people_at_risk(audit))} are at risk.")
    yield from audit.failed_gates
    yield from map(Message, _against_control(audit) if audit.membership else _inferences(audit))
    yield from audit.doubts
    yield from exposure(audit)


def headline(audit: Findings) -> str:
    name = audit.sensitive
    if audit.status is Status.CLEAR:
        names = dict.fromkeys(each.sensitive for each in audit.audits or [audit])
        return f"No leak of {' or '.join(names)} was found."
    if audit.status is Status.UNDECIDED:
        return f"Undecided: a leak of {name} was not found, but cannot be ruled out."
    if any(
        each and each.status is Status.LEAK
        for each in (audit.inference, audit.membership, audit.copies)
    ):
        return "Leak: the release tells more about the people it was made from than about others."
    if audit.order_leaks and audit.columns[0].column == POSITION:
        return f"Leak: the order of the rows gives {name} away."
    is_of_values = not audit.presence or audit.presence.strongest != audit.strongest
    if (audit.strongest.leak and is_of_values) or any(each.leak for each in audit.formulas):
        return f"Leak: {name} can be inferred from the released columns."
    if (
        audit.presence
        and audit.presence.status is Status.LEAK
        and not (is_of_values and any(each.leak for each in audit.classes))
    ):
        return f"Leak: the released columns give away whether {name} is missing."
    if audit.failed_gates and not (audit.rules or audit.withheld_rules):
        return "Leak: the release does not meet the limits that were set on its groups."
    return f"Leak: the released columns give {name} away for some rows."


def _each_audit(audit: Findings) -> Iterator[str]:
    for each in audit.audits:
        yield f"{each.sensitive} in {each.source}: {each.status}."
    if audit.audits:
        yield f"What follows is of {audit.sensitive} in {audit.source}."


def _inferences(audit: Findings) -> Iterator[str]:
    name, presence = audit.sensitive, audit.presence
    for formula in audit.formulas[:1]:
        tested = f"{formula.exact:.0%} of those it was tested on"
        is_close = formula.explained > _CLOSE_FIT and not formula.text.startswith("chance(")
        verb = "worked out" if formula.leak or is_close else "estimated"
        yield f"It can be {verb}: {formula.text}." + (
            f" That is within 1% for {tested}." if formula.leak else ""
        )
    limit = audit.settings.max_advantage
    if not presence or presence.strongest != audit.strongest:
        yield from _gains(audit.strongest, audit.classes, name, _question(audit), limit)
    if presence and presence.status is Status.LEAK:
        question = f"whether {name} is missing"
        yield from _gains(presence.strongest, presence.classes, name, question, limit)
    elif presence and presence.status is Status.CLEAR:
        yield f"Nothing was found that tells whether {name} is missing."
    yield from _rules(audit)
    if audit.order_leaks:
        yield f"The rows are sorted or grouped in a way that follows {name}."


def _question(audit: Findings) -> str:
    own = [each for each in audit.classes if each.classes == audit.strongest.classes]
    if own and own[0].range:
        return f"in which of {audit.strongest.classes} ranges {audit.sensitive} lies"
    return f"the value of {audit.sensitive}"


def _gains(
    best: AttackAccuracy,
    risks: Sequence[ClassRisk],
    name: str,
    question: str,
    limit: float,
) -> list[str]:
    """The people who are picked out come first, and are not followed by reassurance."""
    groups = [] if best.leak else list(_groups(risks, name))
    if groups and best.method == GUESSING:
        return groups
    return [*groups, _accuracy(best, question, limit)]


def _accuracy(best: AttackAccuracy, question: str, limit: float) -> str:
    if best.method == GUESSING:
        return (
            f"Over all people, no way was found to tell {question} surely better than "
            f"by always giving the commonest answer, which is right for {best.baseline:.1%}."
        )
    found = (
        f"A reader can tell {question} for {best.accuracy:.1%} of people "
        f"(very likely {best.interval[0]:.1%} to "
        f"{best.interval[1]:.1%}), where always giving the commonest answer is right for "
        f"{best.baseline:.1%}."
    )
    points = f"the limit of {100 * limit:g} points"
    if best.leak:
        return f"{found} That gain is over {points}."
    return (
        f"{found} That gain is within {points}."
        if best.interval[1] - best.baseline <= limit
        else found
    )


def _groups(risks: Sequence[ClassRisk], name: str) -> Iterator[str]:
    leaking = [risk for risk in risks if risk.leak]
    leaking.sort(key=lambda risk: -(risk.lift or 0))
    for risk in leaking[:_CLASSES_DESCRIBED]:
        fact = risk.range or f"{name} is {risk.label}"
        if risk.confidence is None or risk.recall is None or risk.lift_low is None:
            yield f"A reader can pick out people for whom {fact}, but too few to give figures."
        else:
            yield (
                f"A reader can pick out a group in which {fact} for {risk.confidence:.1%} "
                "(very likely at least "
                f"{risk.lift_low * risk.share:.1%}), against {risk.share:.1%} of everyone."
            )
    if others := leaking[_CLASSES_DESCRIBED:]:
        yield f"The same goes for {joined_with_and(repr(risk.label) for risk in others)}."


def _rules(audit: Findings) -> Iterator[str]:
    rules = audit.rules
    if rules:
        longest = max(len(rule.columns) for rule in rules)
        count = counted(len(rules), "rule")
        length = "one column" if longest == 1 else f"at most {longest} columns"
        example = max(rules, key=lambda rule: rule.positives * (1 - 1 / rule.lift))
        such_as = " each, such as" if len(rules) > 1 else ""
        yield f"It takes {count} on {length}{such_as}: {example.text}."
    if withheld := audit.withheld_rules:
        subject = "1 rule is" if withheld == 1 else f"{withheld:,} rules are"
        yield f"{subject} withheld for resting on fewer than {audit.settings.min_cell} people."
    if audit.leak and (worst := _most_telling(audit)):
        yield f"Most is given away by {joined_with_and(worst)}."


def _against_control(audit: Findings) -> Iterator[str]:
    def rates(risk: ExcessRisk) -> str:
        return (
            f"{risk.members:.1%} of the people in the original, against {risk.control:.1%} of the "
            f"control: a risk of {risk.risk:.2f} (very likely {risk.interval[0]:.2f} to "
            f"{risk.interval[1]:.2f})."
        )

    if audit.inference:
        name = audit.sensitive
        yield f"The most similar released row gives the right {name} for {rates(audit.inference)}"
    else:
        yield f"The release has no {audit.sensitive} to compare, so only membership was tested."
    if audit.membership:
        yield f"A released row is close enough to suggest membership for {rates(audit.membership)}"
    if (copies := audit.copies) and copies.members:
        yield (
            f"{round(copies.members * copies.member_rows):,} of the {copies.member_rows:,} people "
            f"in the original ({copies.members:.1%}) have an exact copy in the release, against "
            f"{copies.control:.1%} of the control."
        )
    yield "A risk of 0 is that of a fresh sample of other people, and 1 that of a copy."


def what_to_do(audit: Findings) -> Iterator[Message]:
    if audit.status is Status.UNDECIDED:
        remedy = "these rows are too few to tell, so audit more of them"
        if audit.membership:
            remedy = "compare more rows, in columns of like types"
        elif any(each.advice for each in audit.doubts):
            remedy = "settle that, and audit again"
        yield Message(f"What to do: {remedy}. Until then, treat it as a leak.")
    elif audit.leak and (after := audit.suggestion) and after.withhold:
        columns = [each for each in after.withhold if each != POSITION]
        steps = _those_that_apply(
            {
                f"withhold {joined_with_and(columns, len(columns))}": columns,
                "shuffle the rows": POSITION in after.withhold,
            }
        )
        yield Message(
            f"{capitalised(', and '.join(steps))}. A second audit then "
            f"finds {'a leak still' if after.leak else 'no leak'}: {after.accuracy:.1%} right, "
            f"against {after.baseline:.1%} by guessing."
        )
    elif audit.leak and audit.membership:
        yield Message(
            "What to do: do not release it. Make it again, further from any one real row."
        )
    elif audit.leak:
        yield Message(
            f"What to do: do not release it as it is. {_remedy(audit)}, then audit it again.",
            "`subdisc protect` writes a coarser file that passes, and --suggest names columns to "
            "withhold.",
        )
    else:
        blur = f"leave out {audit.sensitive}, or coarsen the columns that make people unique"
        remove = f"remove {joined_with_and(_direct(audit))}"
        if steps := _those_that_apply({remove: _direct(audit), blur: _are_many_unique(audit)}):
            yield Message(f"What to do: before you publish it, {', and '.join(steps)}.")


def _those_that_apply(phrases: Mapping[str, object]) -> list[str]:
    return [phrase for phrase, applies in phrases.items() if applies]


def _remedy(audit: Findings) -> str:
    if audit.failed_gates and audit.anonymity and not (audit.rules or audit.formulas):
        return f"Coarsen {joined_with_and(audit.anonymity.quasi)}"
    worst = [each for each in _most_telling(audit) if each != POSITION]
    worst = list(audit.formulas[0].columns) if audit.formulas and audit.formulas[0].leak else worst
    steps = ["shuffle the rows"] if audit.order_leaks else []
    if worst or not steps:
        steps.append(f"coarsen or remove {joined_with_and(worst or ['the columns named above'])}")
    return capitalised(" and ".join(steps))


def _most_telling(audit: Findings) -> list[str]:
    return [
        risk.column
        for risk in audit.columns[:_COLUMNS_NAMED]
        if risk.importance > max(_NOTABLE_IMPORTANCE, audit.columns[0].importance / 4)
    ]


def exposure(audit: Findings, holds_sensitive: bool = True) -> Iterator[Message]:
    """Say who could be recognised, and so have the secret read from their row."""
    if direct := [f"{x.column} ({x.kind})" for x in audit.identifiers if x.is_direct]:
        yield Message(f"These identify people directly: {joined_with_and(direct)}.")
    if (alone := audit.uniqueness) and _are_many_unique(audit):
        follows = (
            f"If {audit.sensitive} is published beside them, it is disclosed to all who know those."
            if holds_sensitive
            else "Whoever knows those can find their rows."
        )
        yield Message(
            f"{alone.unique:,} people ({alone.unique / alone.people:.0%}) are unique on "
            f"{joined_with_and(alone.columns)}. {follows}",
            "--quasi and --min-k set a limit on that.",
        )
    if risk := audit.reidentification:
        yield Message(
            f"The rows stand for {risk.population:,.0f} people. Matching on "
            f"{joined_with_and(risk.quasi)} would find the right person for about "
            f"{risk.expected:,.1f} rows ({risk.mean_risk:.2%}). The highest chance for one row "
            f"is {risk.max_risk:.1%}."
        )
    if others := [each.column for each in audit.identifiers if not each.is_direct]:
        yield Message(
            "Nearly unique, and so usable as an identifier to link rows to other data: "
            f"{joined_with_and(others)}."
        )


def _direct(audit: Findings) -> list[str]:
    return [each.column for each in audit.identifiers if each.is_direct]


def _are_many_unique(audit: Findings) -> bool:
    alone = audit.uniqueness
    return alone is not None and alone.unique >= _NOTABLE_UNIQUENESS * alone.people


def people_at_risk(audit: Findings) -> str:
    if audit.people_at_risk >= audit.people:
        return f"all {audit.people:,} people"
    return f"about {audit.people_at_risk:,} of the {audit.people:,} people"


def leak_standard(audit: Findings) -> dict[str, str]:
    """How the verdict was reached, as the facts of a report."""
    options = audit.settings
    return {
        "Test": f"on unseen rows, in {options.folds} folds",
        "A leak is": f"over {100 * options.max_advantage:g} points better than guessing, or "
        f"a class singled out over {options.max_lift:g} times as often as by chance, or "
        "almost with certainty",
    }


def coverage(audit: Findings) -> Iterator[str]:
    """Say what was checked, and what was not."""
    has_order = audit.order_leaks is not None
    searches = [
        "each column and pair of columns",
        "short rules",
        "formulas",
        "scores that add up many columns",
    ]
    checked = ["copies of real rows", "near copies"] if audit.membership else searches
    checked += _those_that_apply(
        {
            "the order of the rows": has_order and not audit.membership,
            "the size of the groups": audit.anonymity,
            "identifiers": True,
            "unique people": audit.uniqueness,
        }
    )
    yield f"Checked: {joined_with_and(checked)}."
    left = [f"{each.column} ({each.fact})" for each in audit.skipped]
    if POSITION in audit.options.get("ignore", ()):
        left.append("the order of the rows")
    elif not (has_order or audit.membership):
        left.append("the order of the rows, which this source does not have")
    left.append("what a reader knows from elsewhere")
    yield f"Not checked: {joined_with_and(left)}. Finding no leak is not proof of safety."
