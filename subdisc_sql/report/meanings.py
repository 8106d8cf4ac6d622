"""What a check's verdicts and an evaluation's measures are called, and what they mean."""

from subdisc_sql.report.figures import number, percent, tenths, thousandths
from subdisc_sql.report.tables import Field

VERDICTS = {
    "holds": "the rule still stands out, by more than chance explains",
    "weaker": "it holds, but has lost over half of its advantage",
    "fails": "it no longer stands out, and there are rows enough to say so",
    "too few rows": "these rows can neither confirm nor refute it",
    "never stood out": "alone, it did not stand out when mined either",
    "one class": "every row is in its class, so there is nothing to compare with",
    "class absent": "no row is in its class",
    "missing column": "it uses a column that the data lacks",
}
_MEASURES = (
    ("auc", "AUC", thousandths, "how well the rules rank rows, from 0.5 (chance) to 1 (perfect)"),
    ("accuracy", "Accuracy", percent, "the share of rows whose class is predicted correctly"),
    ("baseline", "Accuracy without rules", percent, "that of always naming the commonest class"),
    ("r2", "R²", thousandths, "the share of the mean's squared error that the rules remove"),
    ("rmse", "RMSE", number, "the typical error of a prediction, in the target's units"),
    ("baseline_rmse", "RMSE without rules", number, "that of always predicting the mean"),
    ("n_rules", "Rules", tenths, "the number of rules, on average"),
    ("n_rules_with_default", "Rules, with the default", tenths, "one more, for uncovered rows"),
    ("conditions", "Conditions in a rule", tenths, "the length of a rule, on average"),
    ("coverage", "Coverage", percent, "the share of rows under an average rule"),
    ("coverage_with_default", "Coverage, with the default", percent, "counting that rule too"),
    ("support", "Support", percent, "the share of rows under some rule of their own class"),
    ("significance", "Significance", tenths, "an average rule's likelihood ratio against chance"),
    ("wracc", "WRAcc", thousandths, "an average rule's coverage times its gain over the base rate"),
    ("auc_hull", "AUC of the rules' hull", thousandths, "the area under the best single rules"),
    ("mean_shift", "Shift of a rule's mean", number, "how far it lies above that of all rows"),
)
MEASURES = {each[0]: Field(*each) for each in _MEASURES}


def measure_text(key: str, value: float | None) -> str:
    return MEASURES[key].text({key: value})
