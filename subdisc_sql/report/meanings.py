"""What a check's verdicts and an evaluation's measures are called, and what they mean."""

from collections.abc import Callable, Mapping
from typing import Any

from subdisc_sql.report.figures import number, percent

_LEVEL = 0.05

tenths, thousandths = "{:,.1f}".format, "{:.3f}".format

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
MEASURES: dict[str, tuple[str, Callable[[Any], str]]] = {
    "auc": ("AUC", thousandths),
    "accuracy": ("Accuracy", percent),
    "baseline": ("Accuracy without rules", percent),
    "r2": ("R²", thousandths),
    "rmse": ("RMSE", number),
    "baseline_rmse": ("RMSE without rules", number),
    "n_rules": ("Rules", tenths),
    "n_rules_with_default": ("Rules, with the default", tenths),
    "conditions": ("Conditions in a rule", tenths),
    "coverage": ("Coverage", percent),
    "coverage_with_default": ("Coverage, with the default", percent),
    "support": ("Support", percent),
    "significance": ("Significance", tenths),
    "wracc": ("WRAcc", thousandths),
    "auc_hull": ("AUC of the rules' hull", thousandths),
    "mean_shift": ("Shift of a rule's mean", number),
}


def how_tested(evaluation: Mapping[str, Any]) -> str:
    if not evaluation["folds"]:
        return "Tested on a separate table."
    times = f", {evaluation['repeats']} times over" if evaluation["repeats"] > 1 else ""
    return f"{evaluation['folds']}-fold cross-validation{times}."


def best_method(evaluation: Mapping[str, Any]) -> list[str]:
    """The winner, and any doubt about it. Nothing where no measure applies to every method."""
    summary = evaluation["summary"]
    keys = [key for key in ("auc", "r2") if all(each[key] is not None for each in summary)]
    if not keys:
        return []
    key, (title, figure) = keys[0], MEASURES[keys[0]]
    best = max(summary, key=lambda each: (each[key], -each["n_rules"]))
    reaches = f"has the best {title}," if len(summary) > 1 else f"has an {title} of"
    found = f"{best['method']} {reaches} {figure(best[key])}, with {tenths(best['n_rules'])} rules."
    doubts = [
        f"Its lead over {each['against']} may be chance."
        for each in evaluation["comparisons"]
        if (each["method"], each["measure"]) == (best["method"], key)
        and (each["p_value"] or 0) > _LEVEL
    ]
    return [found, *doubts]
