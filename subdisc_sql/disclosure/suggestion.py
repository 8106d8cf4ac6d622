"""A small set of columns to withhold, confirmed by auditing again without them."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence

from subdisc_sql.disclosure.assessment import Assessment
from subdisc_sql.disclosure.attempts import Attempt, Judge
from subdisc_sql.disclosure.findings import Suggestion
from subdisc_sql.disclosure.ranking import rank_columns
from subdisc_sql.progress import progress_log

Reassess = Callable[[Collection[str]], Sequence[Assessment]]


def suggest(first: Sequence[Assessment], reassess: Reassess) -> Suggestion:
    """Withhold columns until nothing leaks, then release again each that turns out harmless.

    No one column of the answer can be spared, though a smaller set may exist.
    """
    order = [risk.column for risk in rank_columns(first)]
    needed = {name for names in _leaking_tables(first) if len(names) == 1 for name in names}
    withheld: set[str] = set()
    latest = first
    while any(each.leak for each in first) and _is_unsafe(latest):
        withheld |= _culprits(latest)
        progress_log.info("Auditing again without %d columns", len(withheld))
        latest = reassess(withheld)
    for name in reversed(order):
        if name in withheld - needed and len(withheld) > 1:
            progress_log.info("Checking whether %s can be released", name)
            if not _is_unsafe(trial := reassess(withheld - {name})):
                withheld, latest = withheld - {name}, trial
    strongest = max((each.inference for each in latest), key=lambda each: each.advantage)
    return Suggestion(
        withhold=tuple(name for name in order if name in withheld),
        leak=any(each.leak for each in latest),
        baseline=strongest.baseline,
        accuracy=strongest.accuracy,
        interval=strongest.interval,
    )


def _is_unsafe(assessments: Sequence[Assessment]) -> bool:
    """Stricter than a leak: the advantage itself must be within the limit, not just its bound.

    A release that only scrapes through would fail the next audit on other folds.
    """
    return any(
        each.leak or any(_is_over(attempt, each.judge) for attempt in _main_attempts(each))
        for each in assessments
    )


def _main_attempts(assessment: Assessment) -> list[Attempt]:
    return [assessment.strongest, *assessment.attempts[: len(assessment.trials)]]


def _is_over(attempt: Attempt, judge: Judge) -> bool:
    return judge.inference(attempt).advantage > judge.options.max_advantage


def _leaking_tables(assessments: Sequence[Assessment]) -> list[tuple[str, ...]]:
    return [
        lookup.columns
        for each in assessments
        for lookup in each.lookups
        if each.judge.inference(lookup.attempt).leak or each.judge.singles_out(lookup.attempt)
    ]


def _culprits(assessments: Sequence[Assessment]) -> set[str]:
    """Columns that break every leaking table or, if only rules leak, their most telling column."""
    order = [risk.column for risk in rank_columns(assessments)]
    tables = _leaking_tables(assessments)
    culprits = {names[0] for names in tables if len(names) == 1}
    while tables := [names for names in tables if culprits.isdisjoint(names)]:
        uses = Counter(name for names in tables for name in names)
        culprits.add(max(order, key=uses.__getitem__))
    if culprits:
        return culprits
    clues = [
        clue
        for each in assessments
        for index, attempt in each.singled_out.items() or [(None, each.strongest)]
        for clue in attempt.clues(index)
    ]
    used = {condition.column for clue in clues for condition in clue.conditions}
    return {next((name for name in order if name in used), order[0])}
