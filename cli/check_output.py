"""A check as tables for people to read."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from subdisc_sql.report.figures import number, p_value, percent, times, whole
from subdisc_sql.report.findings import outcome
from subdisc_sql.report.meanings import VERDICTS
from subdisc_sql.text import counted

from .output import Field, Format, Record, print_table, print_text

if TYPE_CHECKING:
    from subdisc_sql import Check


def print_check(checked: "Check", output_format: Format) -> None:
    rule_set, rules = checked.run.rule_set, checked.overall.rules
    print_text(_headline(checked), output_format, "bold")
    if not rules:
        return
    figures = _figures(checked)
    for label in dict.fromkeys(rule.get("target_class") for rule in rules):
        own = [rule for rule in rules if rule.get("target_class") == label]
        title = rule_set.target if label is None else outcome(rule_set, label)
        print_text(f"{title}{_base(own, checked)}", output_format, "bold")
        fields = [Field("rank", "#", str), Field("text", "Rule"), *figures]
        print_table([*fields, Field("verdict", "Verdict")], own, output_format)
    grouped = checked.to_records() if checked.by is not None else []
    for rule in rules:
        own = [each for each in grouped if each["rank"] == rule["rank"] and rule["size"]]
        if own:
            print_text(f"Rule {rule['rank']}: {rule['text']}", output_format, "bold")
            fields = [Field("group", checked.by or ""), *figures[:1], *figures[2:]]
            fields += [Field("p_adjusted", "Adj. p", p_value), Field("verdict", "Verdict")]
            named = [
                each | {"group": "(missing)"} if each["group"] is None else each for each in own
            ]
            print_table(fields, named, output_format)
    seen = {rule["verdict"] for rule in (*rules, *grouped)}
    legend = [f"{key.capitalize()}: {text}." for key, text in VERDICTS.items() if key in seen]
    print_text(" ".join(["Was: the figure when mined.", *legend]), output_format, "dim")


def _weighting(checked: "Check") -> str:
    """The prefix of the class figures that the verdicts rest on."""
    return "weighted_" if checked.run.options["weight"] else ""


def _figures(checked: "Check") -> list[Field]:
    rows = Field("size", "Rows", whole)
    if checked.run.rule_set.is_numeric:
        return [rows, Field("mined_mean", "Was", number), Field("mean", "Mean", number)]
    return [
        rows,
        Field("mined_confidence", "Was", percent),
        Field(f"{_weighting(checked)}confidence", "Rate", percent),
        Field(f"{_weighting(checked)}lift", "Lift", times),
    ]


def _headline(checked: "Check") -> str:
    rules, run = checked.overall.rules, checked.run
    if not rules:
        return f"Run {run.name!r} has no rules to check."
    holding = sum(rule["holds"] for rule in rules)
    others = Counter(rule["verdict"] for rule in rules if rule["verdict"] != "holds")
    verdicts = ", ".join(f"{verdict}: {count:,}" for verdict, count in others.items())
    text = (
        f"{holding:,} of {counted(len(rules), 'rule')} of run {run.name!r} "
        f"{'holds' if holding == 1 else 'hold'} on {counted(checked.overall.rows, 'row')}"
        f"{f' ({verdicts})' if others else ''}."
    )
    figures = checked.performance
    if "auc" in figures:
        text += f" Together they have AUC {figures['auc']:.3f}."
    return text + (f" Together they have R² {figures['r2']:.3f}." if "r2" in figures else "")


def _base(rules: Sequence[Record], checked: "Check") -> str:
    """The figure over all rows, now and when mined."""
    rule_set = checked.run.rule_set
    key = "base_mean" if rule_set.is_numeric else f"{_weighting(checked)}base_rate"
    now = next((rule[key] for rule in rules if rule[key] is not None), None)
    if now is None:
        return ""
    if rule_set.is_numeric:
        return f": mean {number(now)}, was {number(rule_set.mean or 0)}"
    was = rule_set.classes[rule_set.labels.index(rules[0]["target_class"])].share
    return f": base rate {percent(now)}, was {percent(was)}"
