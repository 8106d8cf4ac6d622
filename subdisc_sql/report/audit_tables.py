"""An audit as tables."""

from subdisc_sql.report.figures import percent, thousandths, times, whole
from subdisc_sql.report.tables import RULE, Field, Record, Table

_RULES = (
    RULE,
    Field("size", "Rows", whole, "the rows that the rule applies to"),
    Field("confidence", "Right", percent, "how often its guess is right on those rows"),
    Field("lift", "Lift", times, "how many times better that is than chance"),
)
_COLUMNS = (
    Field("column", "Column"),
    Field(
        "importance", "Importance", "{:.1%}".format, "the share of the uncertainty that it removes"
    ),
    Field("accuracy", "Accuracy alone", percent, "how often a guess from it alone is right"),
    Field("partner", "Together with", meaning="a column that it needs for that"),
)
_CLASSES = (
    Field("label", "Class"),
    Field("range", "Values"),
    Field("share", "Share", percent, "the part of all rows that is in the class"),
    Field("confidence", "Right", percent, "how often a row that is pointed at is in the class"),
    Field("lift", "Lift", times, "how many times better that is than chance"),
    Field("recall", "Found", percent, "the part of the class that is pointed at"),
    Field("verdict", "Verdict", style="verdict"),
)
_MODELS = (
    Field("method", "Method"),
    Field("classes", "Classes", whole, "how many classes the sensitive column was cut into"),
    Field("terms", "Terms", whole, "how many words, such as low and high, describe a number"),
    Field("baseline", "Guess", percent, "the accuracy of always naming the commonest class"),
    Field("accuracy", "Right", percent, "the mean accuracy over the folds of unseen rows"),
    Field("accuracy_best", "Best", percent, "the accuracy on the best fold"),
    Field("nor", "Rules", whole),
    Field("trl", "Conditions", whole, "their number in all rules together"),
    Field("arl", "Per rule", "{:.2f}".format),
    Field("nauck", "Nauck", thousandths, "an index of readability, from 0 to 1 (simplest)"),
    Field("withheld_rules", "Withheld", whole, "the rules that rest on too few rows to be shown"),
)
_ANONYMITY = (
    Field("k", "k", whole, "the rows in the smallest group"),
    Field("l", "Distinct l", whole, "the fewest sensitive values in any group"),
    Field("entropy_l", "Entropy l", whole, "the same, counting rare values for less"),
    Field("t", "t", thousandths, "the furthest that a group's values lie from those of all rows"),
    Field("groups", "Groups", whole),
    Field("small_group_rows", "Rows in small groups", whole),
)


def column_table(audit: Record) -> Table:
    return Table.of(_COLUMNS, audit["columns"])


def audit_tables(audit: Record) -> dict[str, Table]:
    split = audit["strongest"]["classes"]
    classes = [
        each | {"verdict": "leak" if each["leak"] else "none found"}
        for each in sorted(audit["classes"], key=lambda each: not each["leak"])
        if each["classes"] == split or each["leak"]
    ]
    models = [each | {"withheld_rules": each["withheld_rules"] or None} for each in audit["models"]]
    return {
        "rules": Table.of(_RULES, audit["rules"]),
        "columns": column_table(audit),
        "classes": Table.of(_CLASSES, classes),
        "models": Table.of(_MODELS, models),
        "anonymity": Table.of(_ANONYMITY, [audit["anonymity"]] if audit["anonymity"] else []),
    }
