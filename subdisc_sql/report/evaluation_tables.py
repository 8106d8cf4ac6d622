"""An evaluation as tables."""

from collections.abc import Sequence

from subdisc_sql.report.figures import p_value, whole
from subdisc_sql.report.meanings import MEASURES
from subdisc_sql.report.subjects import Record
from subdisc_sql.report.tables import Column, Table

_AT_A_GLANCE = {
    "auc": "how well the rules rank rows, from 0.5 (chance) to 1 (perfect)",
    "accuracy": "the share of rows whose class is predicted correctly",
    "baseline": "the accuracy of always predicting the commonest class",
    "r2": "the share of the mean's squared error that the rules remove",
    "rmse": "the typical error of a prediction, in the target's units",
    "baseline_rmse": "the error of always predicting the mean",
    "n_rules": "the number of rules, on average",
    "conditions": "the length of a rule, on average",
    "coverage": "the share of rows under an average rule",
}
_METHOD = Column("method", "Method", style="text")


def by_dataset(evaluation: Record) -> dict[str, list[Record]]:
    grouped: dict[str, list[Record]] = {}
    for result in evaluation["results"]:
        grouped.setdefault(result["dataset"], []).append(result)
    return grouped


def results_table(evaluation: Record) -> Table:
    has_several = len(by_dataset(evaluation)) > 1
    first = [Column("dataset", "Data", style="text")] if has_several else []
    return Table.of([*first, *_glance()], evaluation["results"])


def summary_table(evaluation: Record) -> Table:
    return Table.of(_glance(), evaluation["summary"])


def measure_table(results: Sequence[Record]) -> Table:
    """Every measure of one source's methods, with its standard deviation over the folds."""
    records = [
        {"measure": title} | {each["method"]: _with_spread(each, key) for each in results}
        for key, (title, _) in MEASURES.items()
        if any(each.get(key) is not None for each in results)
    ]
    methods = [Column(each["method"], each["method"]) for each in results]
    return Table.of([Column("measure", "Measure", style="text"), *methods], records)


def comparison_table(evaluation: Record) -> Table:
    columns = [
        _METHOD,
        Column("measure", "Measure", lambda key: MEASURES[key][0], style="text"),
        Column("wins", "Won", whole, "where it did better; fewer rules count as a win"),
        Column("losses", "Lost", whole),
        Column("draws", "Drawn", whole),
        Column("p_value", "p", p_value, "how often luck alone would give so large a difference"),
    ]
    shown = [each for each in evaluation["comparisons"] if each["measure"] in _AT_A_GLANCE]
    return Table.of(columns, shown)


def _glance() -> list[Column]:
    return [_METHOD, *(Column(key, *MEASURES[key], text) for key, text in _AT_A_GLANCE.items())]


def _with_spread(result: Record, key: str) -> str | None:
    figures = (result.get(key), result.get(f"{key}_std"))
    return " ± ".join(MEASURES[key][1](each) for each in figures if each is not None) or None
