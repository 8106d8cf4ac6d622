"""A check as tables."""

from subdisc_sql.report.figures import p_value, whole
from subdisc_sql.report.findings import class_text
from subdisc_sql.report.tables import (
    LIFT,
    OUTCOME,
    RANK,
    RULE,
    Field,
    Record,
    Table,
    has_classes,
    rate_fields,
    rate_format,
    weighted_first,
    with_gauges,
)


def is_numeric(check: Record) -> bool:
    return bool(check["target_type"] == "numeric")


def check_table(check: Record) -> Table:
    records = checked_records(check)
    return Table.of(check_fields(check), with_gauges(records, is_numeric(check)))


def group_table(check: Record) -> Table:
    """Each rule within each group of `--by`."""
    records = sorted(group_records(check), key=lambda record: record["rank"])
    rank, rule, *figures = check_fields(check)
    fields = [rank, rule, Field("group", check["by"]), *figures]
    return Table.of(fields, with_gauges(records, is_numeric(check)))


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
    if not is_numeric(check):
        record["outcome"] = class_text(check["target"], rule["target_class"])
    rate, base = ("mean", "base_mean") if is_numeric(check) else ("confidence", "base_rate")
    return record | {"rate": record[rate], "base": record[base], "was": record[f"mined_{rate}"]}


def check_fields(check: Record) -> list[Field]:
    return [
        RANK,
        RULE,
        *([OUTCOME] if has_classes(check["rules"]) else []),
        Field("size", "Rows", whole, "the new rows that meet every condition of the rule"),
        Field("was", "Was", rate_format(is_numeric(check)), "the figure when the rule was mined"),
        *rate_fields(is_numeric(check)),
        LIFT,
        Field("p_adjusted", "Adj. p", p_value, "how often luck would make it stand out so far"),
        Field("verdict", "Verdict", style="verdict"),
    ]
