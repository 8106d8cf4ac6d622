"""An evaluation as tables."""

from collections.abc import Iterable, Sequence

from subdisc_sql.report.figures import number, p_value, percent, tenths, whole
from subdisc_sql.report.meanings import MEASURES
from subdisc_sql.report.tables import Field, Record, Table

METHOD = Field("method", "Method")
MEASURE = Field("measure", "Measure")

_MAIN_MEASURES = (
    *("auc", "accuracy", "baseline", "r2", "rmse", "baseline_rmse"),
    *("n_rules", "conditions", "coverage"),
)


def by_dataset(evaluation: Record) -> dict[str, list[Record]]:
    grouped: dict[str, list[Record]] = {}
    for result in evaluation["results"]:
        grouped.setdefault(result["dataset"], []).append(result)
    return grouped


def skipped_columns(evaluation: Record) -> list[Record]:
    skipped = {each["column"]: each for one in evaluation["results"] for each in one["skipped"]}
    return list(skipped.values())


def results_table(evaluation: Record) -> Table:
    first = [Field("dataset", "Data")] if len(by_dataset(evaluation)) > 1 else []
    return Table.of([*first, METHOD, *_main_fields()], evaluation["results"])


def summary_table(evaluation: Record) -> Table:
    return Table.of([METHOD, *_main_fields()], evaluation["summary"])


def measure_table(results: Sequence[Record], extra: Iterable[Field] = ()) -> Table:
    """A row for each measure, and a column for each method. A record also has a `meaning`."""
    records = [
        {"measure": measure.heading, "meaning": measure.meaning}
        | {each["method"]: with_spread(each, key) for each in results}
        for key, measure in MEASURES.items()
        if any(each.get(key) is not None for each in results)
    ]
    methods = [Field(each["method"], each["method"], str) for each in results]
    return Table.of([MEASURE, *methods, *extra], records)


def comparison_table(evaluation: Record) -> Table:
    fields = [
        METHOD,
        MEASURE,
        Field("wins", "Won", whole, "where it did better; fewer rules count as a win"),
        Field("losses", "Lost", whole),
        Field("draws", "Drawn", whole),
        Field("p_value", "p", p_value, "how often luck alone would give so large a difference"),
    ]
    records = [
        each | {"measure": MEASURES[key].heading}
        for key in _MAIN_MEASURES
        for each in evaluation["comparisons"]
        if each["measure"] == key
    ]
    return Table.of(fields, records)


def with_spread(result: Record, key: str) -> str | None:
    """A measure's mean and, where there is one, its standard deviation."""
    mean, deviation, figure = result.get(key), result.get(f"{key}_std"), MEASURES[key].figure or str
    if mean is None:
        return None
    if deviation is None:
        return figure(mean)
    if figure is number and abs(mean) >= 1000:
        figure = whole
    return f"{figure(mean)} ±{tenths(100 * deviation) if figure is percent else figure(deviation)}"


def _main_fields() -> list[Field]:
    return [MEASURES[key] for key in _MAIN_MEASURES]
