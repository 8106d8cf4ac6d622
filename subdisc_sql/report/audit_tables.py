"""An audit as tables."""

from subdisc_sql.report.figures import percent, times, whole
from subdisc_sql.report.meanings import thousandths
from subdisc_sql.report.subjects import Record
from subdisc_sql.report.tables import Column, Table

_RULES = (
    Column("text", "Rule", style="rule"),
    Column("size", "Rows", whole, "the rows that the rule applies to"),
    Column("confidence", "Right", percent, "how often its guess is right on those rows"),
    Column("lift", "Lift", times, "how many times better that is than chance"),
)
_COLUMNS = (
    Column("column", "Column", style="text"),
    Column(
        "importance", "Importance", "{:.1%}".format, "the share of the uncertainty that it removes"
    ),
    Column("accuracy", "Accuracy alone", percent, "how often a guess from it alone is right"),
    Column("partner", "Together with", meaning="a column that it needs for that", style="text"),
)
_CLASSES = (
    Column("label", "Class", style="text"),
    Column("range", "Values", style="text"),
    Column("share", "Share", percent, "of all rows"),
    Column("confidence", "Right", percent, "how often a row that is pointed at is in the class"),
    Column("lift", "Lift", times, "how many times better that is than chance"),
    Column("recall", "Found", percent, "the part of the class that is pointed at"),
    Column("leak", "Verdict", lambda leaks: "leak" if leaks else "none found", style="verdict"),
)
_MODELS = (
    Column("method", "Method", style="text"),
    Column("classes", "Classes", whole, "how many classes the sensitive column was cut into"),
    Column("terms", "Terms", whole, "how many words, such as low and high, describe a number"),
    Column("baseline", "Guessing", percent, "the accuracy of always naming the commonest class"),
    Column("accuracy", "Accuracy", percent, "the mean over the folds of unseen rows"),
    Column("accuracy_best", "Best fold", percent),
    Column("nor", "Rules", whole),
    Column("trl", "Conditions", whole, "in all rules together"),
    Column("arl", "Per rule", "{:.2f}".format),
    Column("nauck", "Nauck", thousandths, "an index of readability, from 0 to 1 (simplest)"),
)
_ANONYMITY = (
    Column("k", "k", whole, "the rows in the smallest group"),
    Column("l", "Distinct l", whole, "the fewest sensitive values in any group"),
    Column("entropy_l", "Entropy l", whole, "the same, counting rare values for less"),
    Column("t", "t", thousandths, "the furthest that a group's values lie from those of all rows"),
    Column("groups", "Groups", whole),
    Column("small_group_rows", "Rows in small groups", whole),
)


def column_table(audit: Record) -> Table:
    return Table.of(_COLUMNS, audit["columns"])


def audit_tables(audit: Record) -> dict[str, Table]:
    split = audit["strongest"]["classes"]
    classes = [each for each in audit["classes"] if each["classes"] == split or each["leak"]]
    return {
        "rules": Table.of(_RULES, audit["rules"]),
        "columns": column_table(audit),
        "classes": Table.of(_CLASSES, classes),
        "models": Table.of(_MODELS, audit["models"]),
        "anonymity": Table.of(_ANONYMITY, [audit["anonymity"]] if audit["anonymity"] else []),
    }
