"""Printing an evaluation."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from subdisc_sql.report.evaluation_tables import (
    MEASURE,
    METHOD,
    by_dataset,
    measure_table,
    skipped_columns,
    with_spread,
)
from subdisc_sql.report.figures import p_value, whole
from subdisc_sql.report.findings import dataset_scope, evaluation_sentences
from subdisc_sql.report.meanings import MEASURES
from subdisc_sql.report.tables import Field, Record, Table

from .messages import note_skipped
from .output import Format, print_csv, print_json, print_sentences, print_table, print_text

if TYPE_CHECKING:
    from subdisc_sql import Evaluation

_AT_A_GLANCE = ("auc", "accuracy", "r2", "rmse", "n_rules", "coverage")
_MOST_CLASSES_SHOWN = 12


def print_evaluation(evaluation: "Evaluation", output_format: Format, details: bool) -> None:
    document = evaluation.to_dict()
    if output_format is Format.JSON:
        print_json(document)
    elif output_format is Format.CSV:
        records = evaluation.to_records()
        print_csv(list(records[0]), records)
    else:
        _print_for_reading(document, output_format, details)
    note_skipped(skipped_columns(document))


def _print_for_reading(document: Record, output_format: Format, details: bool) -> None:
    print_sentences(evaluation_sentences(document), output_format, "bold")
    datasets = by_dataset(document)
    for name, results in datasets.items():
        print_text(f"{name}: {dataset_scope(results[0])}", output_format)
        _print_measures(results, output_format, details)
        if details or len(document["results"]) == 1:
            for result in results:
                _print_confusion(result, output_format)
    if len(datasets) > 1:
        print_text(f"Means over the {len(datasets)} data sets", output_format, "bold")
        _print_measures(document["summary"], output_format, details)
    shown = [c for c in document["comparisons"] if details or c["measure"] in _AT_A_GLANCE]
    if any(each["p_value"] is not None for each in shown):
        _print_comparisons(shown, output_format)
    print_sentences(_legend(document, details), output_format, "dim")


def _print_measures(results: Sequence[Record], output_format: Format, details: bool) -> None:
    table = measure_table(results) if details else _at_a_glance(results)
    print_table(table.fields, table.records, output_format)


def _at_a_glance(results: Sequence[Record]) -> Table:
    fields = [Field(key, MEASURES[key].heading, str) for key in _AT_A_GLANCE]
    records = [
        {**each, **{key: with_spread(each, key) for key in _AT_A_GLANCE}} for each in results
    ]
    return Table.of([METHOD, *fields], records)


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
    heading = f"Against {comparisons[0]['against']}: {over} won-lost-drawn, and the paired p-value"
    print_text(heading, output_format, "bold")
    cells: dict[str, dict[str, str]] = {}
    for each in comparisons:
        cell = "{wins}-{losses}-{draws}".format(**each)
        if each["p_value"] is not None:
            cell += f" {p_value(each['p_value']):>6}"
        cells.setdefault(each["measure"], {})[each["method"]] = cell
    methods = dict.fromkeys(each["method"] for each in comparisons)
    fields = [MEASURE, *(Field(method, method, str) for method in methods)]
    records = [{"measure": MEASURES[key].heading, **cells[key]} for key in MEASURES if key in cells]
    print_table(fields, records, output_format)


def _legend(document: Record, details: bool) -> list[str]:
    spread = "; ± is the standard deviation" if document["folds"] else ""
    meanings = [f"Figures are from unseen rows{spread}."]
    meanings += [
        f"{MEASURES[key].heading}: {MEASURES[key].meaning}."
        for key in ("auc", "r2", "coverage")
        if any(each[key] is not None for each in document["results"])
    ]
    if document["comparisons"] and document["folds"]:
        meanings.append("Fewer rules count as a win.")
    return meanings + ([] if details else ["--details shows every measure."])
