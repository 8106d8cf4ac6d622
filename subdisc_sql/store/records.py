"""A mined run as rows of the rule tables, and those rows as a run."""

from collections.abc import Mapping
from typing import Any

from subdisc_sql.columns import Kind
from subdisc_sql.results.rule_set import (
    Bin,
    Combine,
    Contribution,
    Rule,
    RuleSet,
    Run,
    Spelling,
    TNorm,
)
from subdisc_sql.store.conditions import condition_rows, conditions_from, terms_from
from subdisc_sql.store.rows import (
    Row,
    RunRows,
    derived_from,
    derived_rows,
    figure_rows,
    figures_from,
    grouped,
    numbered,
    provenance_from,
    provenance_rows,
    record_of,
    row_of,
)
from subdisc_sql.targets.outcomes import TargetClass

# Attributes that are columns of `runs` or `rules` under the same name.
_RULE_SET_COLUMNS = ("target", "target_type", "uncovered_rows", "mean", "default_mean")
_RULE_COLUMNS = (
    *("rank", "predicate", "target_class", "size", "positives", "coverage", "support", "units"),
    *("confidence", "lift", "wracc", "mean", "quality", "p_value", "p_adjusted", "new_rows"),
)
# Tables whose rows are the records in one attribute of a rule.
_RULE_PARTS: Mapping[str, tuple[str, type[Any]]] = {
    "contributions": ("contributions", Contribution),
    "spellings": ("spellings", Spelling),
    "rule_bins": ("breakdown", Bin),
}


def run_rows(run: Run) -> RunRows:
    rule_set, rules = run.rule_set, run.rule_set.rules
    return provenance_rows(run).adding(
        {
            **{name: getattr(rule_set, name) for name in _RULE_SET_COLUMNS},
            "row_count": rule_set.rows,
            "target_kind": rule_set.target_kind.value,
            "n_rules": len(rules),
            "combine": rule_set.combine.value,
            "t_norm": rule_set.t_norm.value,
        },
        classes=[{"class_index": at, **vars(each)} for at, each in enumerate(rule_set.classes)],
        rules=[_rule_row(rule, rule_set) for rule in rules],
        figures=figure_rows({None: rule_set.figures, **{rule.rank: rule.extras for rule in rules}}),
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
        derived_columns=derived_rows(rule_set.derived),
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


def _rule_row(rule: Rule, rule_set: RuleSet) -> Row:
    low, high = rule.interval or (None, None)
    return {
        **{name: getattr(rule, name) for name in _RULE_COLUMNS},
        "text": rule.text,
        "interval_low": low,
        "interval_high": high,
        "vote": rule_set.outcome.single_vote(rule.votes),
    }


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
    run = rows.run
    rule_set = RuleSet(
        **{name: run[name] for name in _RULE_SET_COLUMNS},
        rows=run["row_count"],
        rules=_rules(rows),
        combine=Combine(run["combine"]),
        classes=tuple(record_of(TargetClass, row) for row in rows.of("classes", "class_index")),
        t_norm=TNorm(run["t_norm"]),
        terms=terms_from(rows),
        target_kind=Kind(run["target_kind"]),
        derived=derived_from(rows),
        figures=figures_from(rows)[None],
    )
    categories = {
        name: tuple(row["value_text"] for row in own)
        for name, own in grouped(rows.of("categories"), "column_name").items()
    }
    return Run(rule_set, categories=categories, **provenance_from(rows))


def _rules(rows: RunRows) -> tuple[Rule, ...]:
    conditions, figures = conditions_from(rows), figures_from(rows)
    classes = grouped(rows.of("rule_classes", "class_index"), "rank")
    overlaps = grouped(rows.of("rule_overlaps", "earlier_rank"), "rank")
    parts = {table: grouped(rows.of(table), "rank") for table in _RULE_PARTS}

    def rule(row: Row) -> Rule:
        rank, interval = row["rank"], (row["interval_low"], row["interval_high"])
        own = {name: row[name] for name in _RULE_COLUMNS}
        for table, (attribute, record_type) in _RULE_PARTS.items():
            own[attribute] = tuple(record_of(record_type, each) for each in parts[table][rank])
        return Rule(
            **own,
            conditions=conditions[rank],
            votes=tuple(
                each["vote"] for each in classes[rank] or [row] if each["vote"] is not None
            ),
            class_counts=tuple(
                each["count"] for each in classes[rank] if each["count"] is not None
            ),
            interval=None if None in interval else interval,
            shared_rows=tuple(each["shared_rows"] for each in overlaps[rank]),
            extras=figures[rank],
        )

    return tuple(map(rule, rows.of("rules", "rank")))
