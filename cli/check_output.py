"""A check as tables for people to read."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from subdisc_sql.report.check_tables import check_fields, checked_records, group_records
from subdisc_sql.report.figures import number, percent
from subdisc_sql.report.findings import check_sentences, outcome
from subdisc_sql.report.meanings import MEASURES, VERDICTS
from subdisc_sql.report.tables import Field, Record, Table
from subdisc_sql.rules.rule_set import RuleSet

from .output import Format, print_sentences, print_table, print_text

if TYPE_CHECKING:
    from subdisc_sql import Check

_OVERALL = ("rank", "text", "size", "was", "rate", "lift", "verdict")
_IN_A_GROUP = ("size", "rate", "lift", "p_adjusted", "verdict")


def print_check(checked: "Check", output_format: Format) -> None:
    check = checked.to_dict()
    print_sentences(check_sentences(check), output_format, "bold")
    rules, grouped = checked_records(check), group_records(check)
    if not rules:
        return
    print_text(_summary(check), output_format)

    def section(title: str, fields: Sequence[Field], records: Sequence[Record]) -> None:
        print_text(title, output_format, "bold")
        print_table(Table.of(fields, records).fields, records, output_format)

    overall = [each for each in check_fields(check) if each.key in _OVERALL]
    for label in dict.fromkeys(rule.get("target_class") for rule in rules):
        own = [rule for rule in rules if rule.get("target_class") == label]
        section(_heading(checked.run.rule_set, label, own), overall, own)
    in_a_group = [each for each in check_fields(check) if each.key in _IN_A_GROUP]
    for rule in rules:
        if rule["size"] and (own := [each for each in grouped if each["rank"] == rule["rank"]]):
            title = f"Rule {rule['rank']}: {rule['text']}"
            section(title, [Field("group", check["by"]), *in_a_group], own)
    seen = {rule["verdict"] for rule in (*rules, *grouped)}
    legend = [f"{key.capitalize()}: {text}." for key, text in VERDICTS.items() if key in seen]
    print_sentences(["Was: the figure when mined.", *legend], output_format, "dim")


def _summary(check: Record) -> str:
    verdicts = Counter(rule["verdict"] for rule in check["rules"])
    tally = ", ".join(f"{verdict}: {count:,}" for verdict, count in verdicts.items())
    together = [
        f"Together the rules have {each.heading} {each.text(check['performance'])}."
        for each in (MEASURES["auc"], MEASURES["r2"])
        if each.key in check["performance"]
    ]
    return " ".join([f"Run {check['run']!r} on {check['source']} ({tally}).", *together])


def _heading(rule_set: RuleSet, label: str | None, rules: Sequence[Record]) -> str:
    """The outcome, with its figure over all rows, now and when mined."""
    title = rule_set.target if label is None else outcome(rule_set, label)
    now = next((rule["base"] for rule in rules if rule["base"] is not None), None)
    if now is None:
        return title
    if label is None:
        return f"{title}: mean {number(now)}, was {number(rule_set.mean or 0)}"
    was = rule_set.class_named(label).share
    return f"{title}: base rate {percent(now)}, was {percent(was)}"
