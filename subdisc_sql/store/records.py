"""A mined run as rows of the rule tables, and those rows as a run."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from subdisc_sql.columns import Kind
from subdisc_sql.model.estimates import CurvePoint, SurvivalCurve
from subdisc_sql.results.keys import estimate_from
from subdisc_sql.results.rule_set import (
    Bin,
    Combine,
    Contribution,
    Rule,
    RuleSet,
    Run,
    Spelling,
    TargetClass,
    TNorm,
)
from subdisc_sql.results.run_keys import overall_keys, rule_figures_from, rule_record
from subdisc_sql.store.conditions import condition_rows, conditions_from, terms_from
from subdisc_sql.store.drivers import driver_rows, drivers_from
from subdisc_sql.store.provenance import (
    derived_from,
    derived_rows,
    provenance_from,
    provenance_rows,
)
from subdisc_sql.store.rows import (
    Row,
    RunRows,
    figure_rows,
    figures_from,
    grouped,
    numbered,
    record_of,
    row_of,
)
from subdisc_sql.store.schema import table_columns
from subdisc_sql.targets.registry import target_named
from subdisc_sql.targets.wording import Wording

# Attributes that are columns of `runs` under the same name.
_RULE_SET_COLUMNS = (
    *("target", "target_type", "default_mean", "intercept"),
    *("uncovered_rows", "uncovered_estimate"),
)
# Tables whose rows are the records in one attribute of a rule.
_RULE_PARTS: Mapping[str, tuple[str, type[Any]]] = {
    "contributions": ("contributions", Contribution),
    "spellings": ("spellings", Spelling),
    "rule_bins": ("breakdown", Bin),
}


def run_rows(run: Run) -> RunRows:
    rule_set, rules = run.rule_set, run.rule_set.rules
    records = {rule.rank: rule_record(rule, rule_set) for rule in rules}
    figures: dict[int | None, Row] = {None: _without_columns("runs", overall_keys(rule_set))}
    figures |= {rank: _without_columns("rules", record) for rank, record in records.items()}
    return provenance_rows(run).adding(
        {
            "mean": rule_set.mean,
            **{name: getattr(rule_set, name) for name in _RULE_SET_COLUMNS},
            "row_count": rule_set.rows,
            "target_kind": rule_set.target_kind.value,
            "n_rules": len(rules),
            "n_drivers": len(rule_set.drivers),
            "combine": rule_set.combine.value,
            "t_norm": rule_set.t_norm.value,
        },
        classes=[{"class_index": at, **vars(each)} for at, each in enumerate(rule_set.classes)],
        rules=[_rule_row(rule, records[rule.rank]) for rule in rules],
        figures=figure_rows(figures),
        rule_classes=_rule_class_rows(rule_set),
        rule_overlaps=[
            {"rank": rule.rank, "earlier_rank": earlier.rank, "shared_rows": shared}
            for rule in rules
            for earlier, shared in zip(rules, rule.shared_rows, strict=False)
        ],
        categories=numbered(
            {"column_name": name, "value_text": value}
            for name, values in run.categories.items()
            for value in values
        ),
        survival_curves=[
            {"rank": rank, **row}
            for rank, curve in [(None, rule_set.curve), *((x.rank, x.curve) for x in rules)]
            for row in numbered(map(row_of, curve))
        ],
        **derived_rows(rule_set.derived),
        **driver_rows(rule_set.drivers),
        **condition_rows({rule.rank: rule.conditions for rule in rules}, rule_set.terms),
        **{
            table: [
                {"rank": rule.rank, **row}
                for rule in rules
                for row in numbered(map(row_of, getattr(rule, attribute)))
            ]
            for table, (attribute, _) in _RULE_PARTS.items()
        },
    )


def _without_columns(table: str, keys: Row) -> Row:
    """The keys that a table has no column for, which become rows of `figures`."""
    return {name: value for name, value in keys.items() if name not in table_columns()[table]}


def _rule_row(rule: Rule, record: Row) -> Row:
    row = {name: record.get(name) for name in table_columns()["rules"] if name != "run_id"}
    vote = rule.votes[0] if rule.votes and rule.target_class is None else None
    return row | {"mean": rule.mean, "vote": vote}


def _rule_class_rows(rule_set: RuleSet) -> list[Row]:
    return [
        {
            "rank": rule.rank,
            "class_index": index,
            "label": label,
            "count": rule.class_counts[index] if rule.class_counts else None,
            "vote": rule.votes[index],
        }
        for rule in rule_set.rules
        for index, label in enumerate(rule_set.labels)
    ]


def run_from(rows: RunRows) -> Run:
    run, figures, curves = rows.run, figures_from(rows), _curves(rows)
    wording = target_named(run["target_type"]).wording
    classes = tuple(record_of(TargetClass, row) for row in rows.of("classes", "class_index"))
    rule_set = RuleSet(
        **{name: run[name] for name in _RULE_SET_COLUMNS},
        rows=run["row_count"],
        rules=_rules(rows, figures, curves, wording),
        drivers=drivers_from(rows),
        combine=Combine(run["combine"]),
        classes=classes,
        t_norm=TNorm(run["t_norm"]),
        terms=terms_from(rows),
        target_kind=Kind(run["target_kind"]),
        derived=derived_from(rows),
        curve=curves[None],
        is_rate=bool(figures[None].get("is_rate")),
        overall=None
        if classes
        else estimate_from({wording.key: run["mean"], **figures[None]}, wording),
    )
    categories = {
        name: tuple(row["value_text"] for row in own)
        for name, own in grouped(rows.of("categories"), "column_name").items()
    }
    return Run(rule_set, categories=categories, **provenance_from(rows))


def _curves(rows: RunRows) -> defaultdict[int | None, SurvivalCurve]:
    points = grouped(rows.of("survival_curves"), "rank")
    curves = {rank: tuple(record_of(CurvePoint, x) for x in own) for rank, own in points.items()}
    return defaultdict(tuple, curves)


def _rules(
    rows: RunRows,
    figures: Mapping[int | None, Row],
    curves: Mapping[int | None, SurvivalCurve],
    wording: Wording,
) -> tuple[Rule, ...]:
    conditions = conditions_from(rows)
    classes = grouped(rows.of("rule_classes", "class_index"), "rank")
    overlaps = grouped(rows.of("rule_overlaps", "earlier_rank"), "rank")
    parts = {table: grouped(rows.of(table), "rank") for table in _RULE_PARTS}

    def rule(row: Row) -> Rule:
        rank = row["rank"]
        own = rule_figures_from(row | figures[rank], wording)
        for table, (attribute, record_type) in _RULE_PARTS.items():
            own[attribute] = tuple(record_of(record_type, each) for each in parts[table][rank])
        return Rule(
            **own,
            conditions=conditions[rank],
            curve=curves[rank],
            votes=tuple(
                each["vote"] for each in classes[rank] or [row] if each["vote"] is not None
            ),
            class_counts=tuple(
                each["count"] for each in classes[rank] if each["count"] is not None
            ),
            shared_rows=tuple(each["shared_rows"] for each in overlaps[rank]),
        )

    return tuple(map(rule, rows.of("rules", "rank")))
