"""Printing an evaluation."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from subdisc_sql.report.figures import number, p_value, percent, whole
from subdisc_sql.report.meanings import MEASURES, best_method, how_tested, tenths
from subdisc_sql.text import counted

from .messages import note_skipped
from .output import Field, Format, Record, print_csv, print_json, print_table, print_text

if TYPE_CHECKING:
    from subdisc_sql import Evaluation

_AT_A_GLANCE = ("auc", "accuracy", "r2", "rmse", "n_rules", "coverage")
_MOST_CLASSES_SHOWN = 12


def print_evaluation(evaluation: "Evaluation", output_format: Format, details: bool) -> None:
    document = evaluation.to_dict()
    results = document["results"]
    if output_format is Format.JSON:
        print_json(document)
    elif output_format is Format.CSV:
        records = evaluation.to_records()
        print_csv(list(records[0]), records)
    else:
        _print_for_reading(evaluation, document, output_format, details)
    note_skipped({each["column"]: each for one in results for each in one["skipped"]}.values())


def _print_for_reading(
    evaluation: "Evaluation", document: Record, output_format: Format, details: bool
) -> None:
    best = best_method(document) if len(document["summary"]) > 1 else []
    print_text(" ".join([how_tested(document), *best]), output_format, "bold")
    is_one = len(evaluation.datasets) == 1
    for dataset in evaluation.datasets:
        results = [each for each in document["results"] if each["dataset"] == dataset]
        print_text(_scope(results[0]), output_format)
        (_print_in_full if details else _print_at_a_glance)(results, output_format)
        if details or len(document["results"]) == 1:
            for result in results:
                _print_confusion(result, output_format)
    if not is_one:
        print_text(f"Means over the {len(evaluation.datasets)} data sets", output_format, "bold")
        (_print_in_full if details else _print_at_a_glance)(document["summary"], output_format)
    shown = [c for c in document["comparisons"] if details or c["measure"] in _AT_A_GLANCE]
    if shown:
        _print_comparisons(shown, output_format)
    print_text(_legend(document, details), output_format, "dim")


def _scope(result: Record) -> str:
    scope = f"{result['dataset']}: {result['target']} in {counted(result['rows'], 'row')}."
    if result["target_type"] == "numeric":
        return f"{scope} Always predicting the mean has RMSE {number(result['baseline_rmse'])}."
    return f"{scope} Always predicting the commonest class gets {percent(result['baseline'])}."


def _cell(result: Record, key: str) -> str | None:
    figure, deviation = MEASURES[key][1], result[f"{key}_std"]
    if result[key] is None:
        return None
    if deviation is None:
        return figure(result[key])
    if figure is number and abs(result[key]) >= 1000:
        figure = whole
    spread = tenths(100 * deviation) if figure is percent else figure(deviation)
    return f"{figure(result[key])} ±{spread}"


def _defined(keys: Sequence[str], results: Sequence[Record]) -> list[str]:
    return [key for key in keys if any(each.get(key) is not None for each in results)]


def _print_at_a_glance(results: Sequence[Record], output_format: Format) -> None:
    keys = _defined(_AT_A_GLANCE, results)
    fields = [Field("method", "Method"), *(Field(key, MEASURES[key][0], str) for key in keys)]
    records = [{"method": each["method"]} | {k: _cell(each, k) for k in keys} for each in results]
    print_table(fields, records, output_format)


def _print_in_full(results: Sequence[Record], output_format: Format) -> None:
    fields = [Field("measure", "Measure"), *(Field(r["method"], r["method"], str) for r in results)]
    records = [
        {"measure": MEASURES[key][0]} | {each["method"]: _cell(each, key) for each in results}
        for key in _defined(list(MEASURES), results)
    ]
    print_table(fields, records, output_format)


def _print_confusion(result: Record, output_format: Format) -> None:
    labels = result["classes"]
    if not 0 < len(labels) <= _MOST_CLASSES_SHOWN:
        return
    rows = "weighted rows" if result["weight"] else "rows"
    print_text(f"What {result['method']} predicted for the {rows} of each class", output_format)
    fields = [Field(str(at), label, whole) for at, label in enumerate(labels)]
    records = [
        {"actual": label} | {str(at): cell for at, cell in enumerate(predicted)}
        for label, predicted in zip(labels, result["confusion"], strict=True)
    ]
    print_table([Field("actual", "Actual"), *fields], records, output_format)


def _print_comparisons(comparisons: Sequence[Record], output_format: Format) -> None:
    over = "data sets" if comparisons[0]["over"] == "datasets" else "folds"
    if all(each["p_value"] is None for each in comparisons):
        return
    heading = f"Against {comparisons[0]['against']}: {over} won-lost-drawn, and the paired p-value"
    print_text(heading, output_format, "bold")
    cells: dict[str, dict[str, str]] = {}
    for each in comparisons:
        cell = "{wins}-{losses}-{draws}".format(**each)
        if each["p_value"] is not None:
            cell += f" {p_value(each['p_value']):>6}"
        cells.setdefault(each["measure"], {})[each["method"]] = cell
    methods = dict.fromkeys(each["method"] for each in comparisons)
    fields = [Field("measure", "Measure"), *(Field(method, method, str) for method in methods)]
    records = [{"measure": MEASURES[key][0], **cells[key]} for key in MEASURES if key in cells]
    print_table(fields, records, output_format)


def _legend(document: Record, details: bool) -> str:
    types = {each["target_type"] for each in document["results"]}
    meanings = [
        "Figures are from unseen rows"
        + ("; ± is the standard deviation." if document["folds"] else ".")
    ]
    if "class" in types:
        meanings.append("AUC: how well the rules rank rows, from 0.5 (chance) to 1.")
    if "numeric" in types:
        meanings.append("R²: the share of the mean's squared error that the rules remove.")
    meanings.append("Coverage: the share of rows under an average rule.")
    if document["comparisons"] and document["folds"]:
        meanings.append("Fewer rules count as a win.")
    return " ".join(meanings + ([] if details else ["--details shows every measure."]))
