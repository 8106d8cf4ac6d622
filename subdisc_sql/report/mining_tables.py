"""A mined run's rules as a table."""

from subdisc_sql.report.figures import p_value, percent, times, whole
from subdisc_sql.report.findings import is_fuzzy, outcome, rules_by_class
from subdisc_sql.report.subjects import Record
from subdisc_sql.report.tables import (
    Column,
    Table,
    rate_columns,
    rate_format,
    weighted_first,
    with_gauges,
)
from subdisc_sql.rules.conditions import clauses, describe
from subdisc_sql.rules.rule import Rule
from subdisc_sql.rules.rule_set import Combine, RuleSet
from subdisc_sql.rules.run import Run

_LIST_COLUMNS = (
    Column("new_rows", "Decides", whole, "the rows that reach the rule and match it"),
    Column("chance", "Chance", percent, "how sure the list is of the outcome for those rows"),
)
_SET_COLUMNS = (
    Column("new_rows", "New rows", whole, "the rows that no rule of an earlier rank covers"),
    Column("p_adjusted", "Adj. p", p_value, "how often luck would give so strong a rule"),
)


def rule_table(run: Run) -> Table:
    rule_set = run.rule_set
    is_list, is_numeric = rule_set.combine is Combine.FIRST, rule_set.is_numeric
    needs_outcome = is_list or len(rules_by_class(rule_set)) > 1
    columns = [
        Column("rank", "#", style="rank"),
        Column("text", "Rule", style="rule"),
        *([Column("target_class", "Outcome", style="text")] if needs_outcome else []),
        *(_LIST_COLUMNS if is_list else ()),
        Column("size", "Rows", whole, "all rows that meet every condition of the rule"),
        *rate_columns(is_numeric),
        Column("lift", "Lift", times, "the rule's rate over that of all rows"),
        *(() if is_list else _SET_COLUMNS),
        Column("by_degree", "By degree", percent, "the rate when rows count as far as they fit"),
        Column(
            "held_out",
            "Held out",
            rate_format(is_numeric),
            "the same figure on rows that mining never saw, which is the one to quote",
        ),
        Column("holdout_verdict", "Verdict", style="verdict"),
    ]
    return Table.of(columns, rule_records(rule_set))


def rule_records(rule_set: RuleSet) -> list[Record]:
    """A decision list keeps its order. Otherwise the rarest class comes first."""
    rules = list(rule_set.rules)
    if rule_set.combine is not Combine.FIRST:
        rules = [rule for _, own in rules_by_class(rule_set) for rule in own]
    return with_gauges([_record(rule, rule_set) for rule in rules], rule_set.is_numeric)


def _record(rule: Rule, rule_set: RuleSet) -> Record:
    record = weighted_first({**vars(rule), **rule.extras})
    rate = "mean" if rule_set.is_numeric else "confidence"
    record |= {
        "text": rule.text,
        "parts": [describe(clause) for clause in clauses(rule.conditions)],
        "rate": record[rate],
        "held_out": record.get(f"holdout_{rate}"),
        "by_degree": record.get("fuzzy_confidence") if is_fuzzy(rule) else None,
    }
    if rule.target_class is None:
        return record | {"base": rule_set.mean}
    at = rule_set.labels.index(rule.target_class)
    return record | {
        "base": rule_set.classes[at].share,
        "outcome": outcome(rule_set, rule.target_class),
        "chance": rule.votes[at] / (sum(rule.votes) or 1),
    }
