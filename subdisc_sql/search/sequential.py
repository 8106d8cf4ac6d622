"""The covering loop: find a rule, set its rows aside, and search again."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from subdisc_sql.counting.cell_sums import Sums
from subdisc_sql.features.codebook import CodedRule
from subdisc_sql.progress import Deadline, progress_log


@dataclass(frozen=True)
class Found:
    """`covered` is by group, of the rows that were in play when the rule was found."""

    rule: CodedRule
    covered: Sums
    quality: float


def cover(
    next_rule: Callable[[Sequence[Found]], Found | None],
    set_aside: Callable[[CodedRule], None],
    limit: int,
    deadline: Deadline,
    start: Sequence[Found] = (),
) -> list[Found]:
    """`next_rule` is given the rules so far. A `limit` of 0 sets none."""
    rules = list(start)
    while not (limit and len(rules) >= limit) and not deadline.passed():
        progress_log.info("Searching for rule %d", len(rules) + 1)
        if (found := next_rule(rules)) is None:
            break
        rules.append(found)
        set_aside(found.rule)
    return rules
