"""A check as tables."""

from subdisc_sql.report.figures import p_value, times, whole
from subdisc_sql.report.subjects import Record
from subdisc_sql.report.tables import (
    Column,
    Table,
    rate_columns,
    rate_format,
    weighted_first,
    with_gauges,
)
from subdisc_sql.text import counted

_RANKS_LISTED = 10


def is_numeric(check: Record) -> bool:
    return bool(check["target_type"] == "numeric")


def check_sentences(check: Record) -> list[str]:
    rules = check["rules"]
    if not rules:
        return ["The run has no rules to check."]
    holding = sum(rule["holds"] for rule in rules)
    headline = (
        f"{holding:,} of {counted(len(rules), 'rule')} for {check['target']} "
        f"{'holds' if holding == 1 else 'hold'} on {counted(check['rows'], 'row')}."
    )
    return [headline, *_group_failures(check)]


def _group_failures(check: Record) -> list[str]:
    """A rule can hold over all rows and yet have stopped working in the latest months."""
    failing = {rule["rank"] for rule in group_records(check) if rule["verdict"] == "fails"}
    if not failing:
        return [f"None fails within a group of {check['by']}."] if check["groups"] else []
    ranks = [str(rank) for rank in sorted(failing)]
    listed = ", ".join(ranks[:_RANKS_LISTED] + ["…"] * (len(ranks) > _RANKS_LISTED))
    subject = f"Rule {listed} fails" if len(ranks) == 1 else f"Rules {listed} fail"
    return [f"{subject} within at least one group of {check['by']}."]


def check_table(check: Record) -> Table:
    records = checked_records(check)
    return Table.of(_columns(check), with_gauges(records, is_numeric(check)))


def group_table(check: Record) -> Table:
    """Each rule within each group of `--by`."""
    records = sorted(group_records(check), key=lambda record: record["rank"])
    rank, rule, *figures = _columns(check)
    columns = [rank, rule, Column("group", check["by"], style="text"), *figures]
    return Table.of(columns, with_gauges(records, is_numeric(check)))


def checked_records(check: Record) -> list[Record]:
    return [_record(rule, check) for rule in check["rules"]]


def group_records(check: Record) -> list[Record]:
    return [
        {**_record(rule, check), "group": "(missing)" if each["group"] is None else each["group"]}
        for each in check["groups"]
        for rule in each["rules"]
    ]


def _record(rule: Record, check: Record) -> Record:
    record = weighted_first(rule)
    rate, base = ("mean", "base_mean") if is_numeric(check) else ("confidence", "base_rate")
    return record | {"rate": record[rate], "base": record[base], "was": record[f"mined_{rate}"]}


def _columns(check: Record) -> list[Column]:
    has_classes = len({rule.get("target_class") for rule in check["rules"]}) > 1
    return [
        Column("rank", "#", style="rank"),
        Column("text", "Rule", style="rule"),
        *([Column("target_class", "Outcome", style="text")] if has_classes else []),
        Column("size", "Rows", whole, "the new rows that meet every condition of the rule"),
        Column("was", "Was", rate_format(is_numeric(check)), "the figure when the rule was mined"),
        *rate_columns(is_numeric(check)),
        Column("lift", "Lift", times, "the rule's rate over that of all rows"),
        Column("p_adjusted", "Adj. p", p_value, "how often luck would make it stand out so far"),
        Column("verdict", "Verdict", style="verdict"),
    ]
