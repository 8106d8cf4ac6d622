"""The measures of how well rules predict: how each is headed, written and explained."""

from collections.abc import Mapping

from subdisc_sql.report.formats import number, percent, tenths, thousandths
from subdisc_sql.report.tables import Field
from subdisc_sql.results.evaluation import Measure

# fmt: off
_FIELDS = (
    Field(Measure.AUC, "AUC", thousandths,
          "how well the rules rank rows, from 0.5 (chance) to 1 (perfect)",
          plain="Ranking score (AUC)"),
    Field(Measure.ACCURACY, "Accuracy", percent,
          "the share of rows whose class is predicted correctly"),
    Field(Measure.BASELINE, "Accuracy without rules", percent,
          "that of always naming the commonest class"),
    Field(Measure.R2, "R²", thousandths,
          "the share of the mean's squared error that the rules remove",
          plain="Variation explained (R²)"),
    Field(Measure.RMSE, "RMSE", number, "the typical error of a prediction, in the target's units",
          plain="Typical error (RMSE)"),
    Field(Measure.BASELINE_RMSE, "RMSE without rules", number, "that of always predicting the mean",
          plain="Typical error without rules"),
    Field(Measure.CONCORDANCE, "Concordance", thousandths,
          "how often, of two rows, the one with the higher hazard has the event first"),
    Field(Measure.PINBALL_SKILL, "Skill", thousandths,
          "the share of the overall percentile's error (its pinball loss) that the rules remove",
          plain="Error removed (skill)"),
    Field(Measure.N_RULES, "Rules", tenths, "the number of rules, on average"),
    Field(Measure.N_RULES_WITH_DEFAULT, "Rules, with the default", tenths,
          "one more, for uncovered rows"),
    Field(Measure.N_DRIVERS, "Drivers", tenths, "the number of drivers, on average"),
    Field(Measure.CONDITIONS, "Conditions in a rule", tenths, "the length of a rule, on average"),
    Field(Measure.COVERAGE, "Coverage", percent, "the share of rows under an average rule",
          plain="Rows under a rule"),
    Field(Measure.COVERAGE_WITH_DEFAULT, "Coverage, with the default", percent,
          "counting that rule too", plain="Rows under a rule, with the default"),
    Field(Measure.SUPPORT, "Support", percent,
          "the share of rows under some rule of their own class", plain="Rows explained (support)"),
    Field(Measure.SIGNIFICANCE, "Significance", tenths,
          "an average rule's likelihood ratio against chance", plain="Strength of evidence"),
    Field(Measure.WRACC, "WRAcc", thousandths,
          "an average rule's coverage times its gain over the base rate",
          plain="How far a rule stands out (WRAcc)"),
    Field(Measure.AUC_HULL, "AUC of the rules' hull", thousandths,
          "the area under the best single rules", plain="Ranking score of the best single rules"),
    Field(Measure.MEAN_SHIFT, "Shift of a rule's mean", number,
          "how far it lies above that of all rows"),
)
# fmt: on
MEASURES = {each.key: each for each in _FIELDS}
# The measures that sum up a rule set, and how to read each.
SCALES: Mapping[str, str] = {
    Measure.AUC: "0.5 is guessing and 1 is perfect",
    Measure.R2: "0 is no better than the average and 1 is perfect",
    Measure.CONCORDANCE: "0.5 is guessing and 1 is perfect",
    Measure.PINBALL_SKILL: "0 is no better than the overall percentile and 1 is perfect",
}
