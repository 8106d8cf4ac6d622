"""`--suggest`: the columns to withhold."""

from collections import Counter
from collections.abc import Sequence

from subdisc_sql.methods.auditing.assessment import Assessment, AuditPlan
from subdisc_sql.methods.auditing.column_risks import rank_columns
from subdisc_sql.methods.auditing.leak_test import AttackResult, LeakTest
from subdisc_sql.progress import progress_log
from subdisc_sql.results.audit import Suggestion


def suggest(first: Sequence[Assessment], plan: AuditPlan) -> Suggestion:
    """Withhold columns until nothing leaks, then release again each that turns out harmless.

    No one column of the answer can be spared, though a smaller set may exist.
    """
    order = [risk.column for risk in rank_columns(first)]
    needed = {
        lookup.columns[0]
        for each in first
        for lookup in each.lookups
        if len(lookup.columns) == 1 and each.leak_test.leaks(lookup)
    }
    withheld: set[str] = set()
    latest = first
    while any(each.leak for each in first) and (unsafe_sets := _unsafe_sets(latest)):
        while unsafe_sets := [names for names in unsafe_sets if withheld.isdisjoint(names)]:
            shortest = min(map(len, unsafe_sets))
            uses = Counter(
                name for names in unsafe_sets if len(names) == shortest for name in names
            )
            withheld.add(max(order, key=uses.__getitem__))
        progress_log.info("Auditing again without %d columns", len(withheld))
        latest = plan.assess(withheld)
    for name in reversed(order):
        if name in withheld - needed and len(withheld) > 1:
            progress_log.info("Checking whether %s can be released", name)
            others = withheld - {name}
            if not _unsafe_sets(plan.assess(others, only_tables_of=[name])) and not _unsafe_sets(
                trial := plan.assess(others)
            ):
                withheld, latest = others, trial
    inferences = (each.inference for each in latest if not each.secret.is_probe)
    strongest = max(inferences, key=lambda each: each.advantage)
    return Suggestion(
        withhold=tuple(name for name in order if name in withheld),
        leak=any(each.leak for each in latest),
        baseline=strongest.baseline,
        accuracy=strongest.accuracy,
        interval=strongest.interval,
    )


def _unsafe_sets(assessments: Sequence[Assessment]) -> list[tuple[str, ...]]:
    return [names for each in assessments for names in each.unsafe_sets(_seems_over)]


def _seems_over(leak_test: LeakTest, attack: AttackResult) -> bool:
    """Whether an attack's figure is over a limit, even if the bound of its interval is not.

    A release that only scrapes through would fail the next audit on other folds.
    """
    is_over = leak_test.accuracy(attack).advantage > leak_test.max_advantage
    is_credible = attack.log_bayes_factor is None or leak_test.beats_guessing(attack)
    return (is_over and is_credible) or bool(leak_test.suspects(attack))
