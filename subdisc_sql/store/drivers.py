"""A run's drivers as rows of the rule tables, and back."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import fields

from subdisc_sql.columns import Kind
from subdisc_sql.model.estimates import (
    Estimate,
    Interval,
    Significance,
    SurvivalFigures,
    TargetFigures,
)
from subdisc_sql.results.drivers import Driver, Step
from subdisc_sql.results.segment import Verdict
from subdisc_sql.store.conditions import step_condition_rows, step_conditions_from
from subdisc_sql.store.rows import Row, RunRows, grouped, numbered, record_of

# Attributes that are columns under the same name.
_DRIVER_COLUMNS = ("importance", "target_class", "is_reversed")
_STEP_COLUMNS = ("predicate", "size", "units", "holdout_size", "holdout_estimate")


def driver_rows(drivers: Sequence[Driver]) -> dict[str, list[Row]]:
    tables: dict[str, list[Row]] = defaultdict(list)
    for number, driver in enumerate(drivers, 1):
        own = {"driver": number}
        twins = numbered({"column_name": name} for name in driver.twins)
        tables["drivers"].append(own | _driver_row(driver))
        tables["driver_twins"] += (own | row for row in twins)
        for at, step in enumerate(driver.steps):
            place = own | {"step": at}
            tables["steps"].append(place | _step_row(step))
            tables["step_conditions"] += (place | x for x in step_condition_rows(step.conditions))
            tables["step_classes"] += (
                place | {"class_index": index, "count": count, "vote": step.votes[index]}
                for index, count in enumerate(step.class_counts)
            )
    return tables


def _driver_row(driver: Driver) -> Row:
    return {
        "column_name": driver.column,
        "column_kind": driver.kind.value,
        **{name: getattr(driver, name) for name in _DRIVER_COLUMNS},
        **vars(driver.test),
        "holdout_verdict": driver.holdout_verdict and driver.holdout_verdict.value,
    }


def _step_row(step: Step) -> Row:
    low, high = step.estimate.interval or (None, None)
    return {
        **{name: getattr(step, name) for name in ("text", "label", *_STEP_COLUMNS)},
        "estimate": step.estimate.value,
        **{
            each.name: getattr(step.estimate.figures, each.name, None)
            for each in fields(SurvivalFigures)
        },
        "interval_low": low,
        "interval_high": high,
        "vote": None if step.class_counts else step.votes[0],
    }


def drivers_from(rows: RunRows) -> tuple[Driver, ...]:
    twins = grouped(rows.of("driver_twins"), "driver")
    steps = grouped(rows.of("steps", "step"), "driver")
    conditions = grouped(rows.of("step_conditions"), "driver", "step")
    classes = grouped(rows.of("step_classes", "class_index"), "driver", "step")

    def step(driver: Row, row: Row) -> Step:
        place, ends = (row["driver"], row["step"]), (row["interval_low"], row["interval_high"])
        figures = TargetFigures() if row["events"] is None else record_of(SurvivalFigures, row)
        return Step(
            **{name: row[name] for name in _STEP_COLUMNS},
            conditions=step_conditions_from(driver, conditions[place]),
            estimate=Estimate(row["estimate"], None if None in ends else Interval(*ends), figures),
            votes=tuple(each["vote"] for each in classes[place] or [row]),
            class_counts=tuple(each["count"] for each in classes[place]),
        )

    return tuple(
        Driver(
            **{name: row[name] for name in _DRIVER_COLUMNS},
            column=row["column_name"],
            kind=Kind(row["column_kind"]),
            steps=tuple(step(row, each) for each in steps[row["driver"]]),
            twins=tuple(each["column_name"] for each in twins[row["driver"]]),
            test=record_of(Significance, row),
            holdout_verdict=row["holdout_verdict"] and Verdict(row["holdout_verdict"]),
        )
        for row in rows.of("drivers", "driver")
    )
