"""A run as rows of the rule tables, and those rows as a run."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import fields
from datetime import UTC, date, datetime, time
from decimal import Decimal
from numbers import Integral
from operator import itemgetter
from typing import Any

from subdisc_sql.columns import DerivedColumn, Kind, Moment, Skipped, Value, parse_value, value_text
from subdisc_sql.model.conditions import Condition, Operator, Term, condition_from
from subdisc_sql.results.rule_set import (
    Bin,
    Combine,
    Contribution,
    Rule,
    RuleSet,
    Run,
    Spelling,
    TNorm,
    plain,
)
from subdisc_sql.store.tables import Row, RuleTables
from subdisc_sql.targets.outcomes import TargetClass
from subdisc_sql.text import without_passwords

# Attributes that are columns of `runs` or `rules` under the same name.
_RUN_COLUMNS = (
    *("run_id", "kind", "version", "source", "method", "population", "rows_without_target"),
)
_RULE_SET_COLUMNS = ("target", "target_type", "uncovered_rows", "mean", "default_mean")
_RULE_COLUMNS = (
    *("rank", "predicate", "target_class", "size", "positives", "coverage", "support"),
    *("confidence", "lift", "wracc", "mean", "quality", "p_value", "p_adjusted", "new_rows"),
)
# Tables whose rows are the records in one attribute of a rule.
_RULE_PARTS: Mapping[str, tuple[str, type[Any]]] = {
    "contributions": ("contributions", Contribution),
    "spellings": ("spellings", Spelling),
    "rule_bins": ("breakdown", Bin),
}
# A record's fields are columns of the same name, but for these.
_COLUMN_NAMES = {
    **dict.fromkeys(("column", "name"), "column_name"),
    "kind": "column_kind",
    "left": "left_corner",
    "right": "right_corner",
}
_VALUE_KINDS: Mapping[type, Kind] = {
    str: Kind.TEXT,
    bool: Kind.BOOLEAN,
    float: Kind.FLOAT,
    Integral: Kind.INTEGER,
    Decimal: Kind.DECIMAL,
    date: Kind.DATE,
}


def json_text(value: Any) -> str:
    return json.dumps(plain(value), ensure_ascii=False)


def in_utc(moment: datetime) -> datetime:
    return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment


def note_rows(notes: Sequence[str]) -> list[Row]:
    return _numbered({"note": note} for note in notes)


def run_row(run: Run) -> Row:
    """The row of `runs`, but for the number and name that the store gives it."""
    rule_set, read_options = run.rule_set, dict(run.read_options)
    if "query" in read_options:
        # A query that reaches another server may spell out its credentials.
        read_options["query"] = without_passwords(read_options["query"])
    return {
        **{name: getattr(run, name) for name in _RUN_COLUMNS},
        **{name: getattr(rule_set, name) for name in _RULE_SET_COLUMNS},
        "created_at": in_utc(run.created_at),
        "row_count": rule_set.rows,
        "options": json_text(run.options),
        "read_options": json_text(read_options),
        "target_kind": rule_set.target_kind.value,
        "n_rules": len(rule_set.rules),
        "exact": bool(run.exact),
        "timed_out": bool(run.timed_out),
        "combine": rule_set.combine.value,
        "t_norm": rule_set.t_norm.value,
    }


def detail_rows(run: Run) -> dict[str, list[Row]]:
    """The rows of every other table, without their `run_id`."""
    rule_set, rules = run.rule_set, run.rule_set.rules
    used = dict.fromkeys(each for rule in rules for each in rule.conditions)
    terms = dict.fromkeys([*rule_set.terms, *(each for each in used if each.term)])
    term_indices = {each: index for index, each in enumerate(terms)}
    tests = {each: _condition_row(each, term_indices.get(each)) for each in used}
    placed = [
        ({"rank": rule.rank, "position": position}, each)
        for rule in rules
        for position, each in enumerate(rule.conditions)
    ]
    return {
        "classes": [
            {"class_index": index, **vars(each)} for index, each in enumerate(rule_set.classes)
        ],
        "rules": [_rule_row(rule, rule_set) for rule in rules],
        "conditions": [place | tests[each] for place, each in placed],
        "condition_values": [
            {**place, "value_index": index, **_value_row(value)}
            for place, each in placed
            if isinstance(each.value, tuple)
            for index, value in enumerate(each.value)
        ],
        "rule_classes": _rule_class_rows(rule_set),
        "terms": [
            {"term_index": index, **_column_row(each), **_row_of(each.term)}
            for each, index in term_indices.items()
        ],
        **{
            table: [
                {"rank": rule.rank, **row}
                for rule in rules
                for row in _numbered(map(_row_of, getattr(rule, attribute)))
            ]
            for table, (attribute, _) in _RULE_PARTS.items()
        },
        "rule_overlaps": [
            {"rank": rule.rank, "earlier_rank": earlier.rank, "shared_rows": shared}
            for rule in rules
            for earlier, shared in zip(rules, rule.shared_rows, strict=False)
        ],
        "categories": _numbered(
            {"column_name": name, "value_text": value}
            for name, values in run.categories.items()
            for value in values
        ),
        "derived_columns": _numbered(
            _row_of(each) | {"column_kind": each.kind.value, "inputs": json_text(each.inputs)}
            for each in rule_set.derived
        ),
        "figures": _numbered(_figure_rows(rule_set)),
        "source_versions": [{"version": run.source_version}] if run.source_version else [],
        "skipped": _numbered(map(_row_of, run.skipped)),
        "notes": note_rows(run.notes),
    }


def _numbered(rows: Iterable[Row]) -> list[Row]:
    return [{"position": position, **row} for position, row in enumerate(rows)]


def _row_of(record: Any) -> Row:
    return {_COLUMN_NAMES.get(name, name): value for name, value in vars(record).items()}


def _record_of(record_type: type[Any], row: Row) -> Any:
    names = (each.name for each in fields(record_type))
    return record_type(*(row[_COLUMN_NAMES.get(name, name)] for name in names))


def _rule_row(rule: Rule, rule_set: RuleSet) -> Row:
    low, high = rule.interval or (None, None)
    return {
        **{name: getattr(rule, name) for name in _RULE_COLUMNS},
        "text": rule.text,
        "interval_low": low,
        "interval_high": high,
        "vote": rule_set.outcome.single_vote(rule.votes),
        "extras": json_text(rule.extras) if rule.extras else None,
    }


def _figure_rows(rule_set: RuleSet) -> Iterator[Row]:
    owners = [(None, rule_set.figures), *((rule.rank, rule.extras) for rule in rule_set.rules)]
    for rank, figures in owners:
        for name, value in plain(figures).items():
            number = float(value) if isinstance(value, int | float) else None
            yield {"rank": rank, "figure": name, "value": number, "value_json": json_text(value)}


def _rule_class_rows(rule_set: RuleSet) -> list[Row]:
    labels = list(enumerate(rule_set.labels))
    return [
        {
            "rank": rule.rank,
            "class_index": index,
            "label": label,
            "count": rule.class_counts[index] if rule.class_counts else None,
            "vote": rule.votes[index],
        }
        for rule in rule_set.rules
        for index, label in labels
    ]


def _column_row(condition: Condition) -> Row:
    return {"column_name": condition.column, "column_kind": condition.kind.value}


def _condition_row(condition: Condition, term_index: int | None) -> Row:
    return {
        **_column_row(condition),
        "operator": condition.operator.value,
        **_value_row(None if isinstance(condition.value, tuple) else condition.value),
        "term_index": term_index,
    }


def _value_row(value: Value | None) -> Row:
    kind = None if value is None else _kind_of(value)
    text = None if value is None else value_text(value)
    if isinstance(value, date) and not isinstance(value, datetime):
        value = datetime.combine(value, time())
    return {
        "value_kind": kind and kind.value,
        "value_text": text,
        "value_number": float(text) if text and kind and kind.is_number else None,
        "value_time": in_utc(value) if isinstance(value, datetime) else None,
    }


def _kind_of(value: Value) -> Kind:
    """The value's own type, which need not be its column's: a cut may lie between integers."""
    if isinstance(value, Moment):
        return value.kind
    if isinstance(value, datetime):
        return Kind.TIMESTAMPTZ if value.tzinfo else Kind.TIMESTAMP
    matches = (kind for type_, kind in _VALUE_KINDS.items() if isinstance(value, type_))
    return next(matches, Kind.TEXT)


def decoded_run(tables: RuleTables, run: Row) -> Run:
    """Rebuild a run from its row of `runs` and its rows in the other tables."""

    def read(table: str, order: str = "position") -> list[Row]:
        return sorted(tables.select(table, run_id=run["run_id"]), key=itemgetter(order))

    terms = {
        row["term_index"]: _condition(row | {"operator": Operator.TERM}, term=_record_of(Term, row))
        for row in read("terms", "term_index")
    }
    rule_set = RuleSet(
        **{name: run[name] for name in _RULE_SET_COLUMNS},
        rows=run["row_count"],
        rules=_rules(read, terms),
        combine=Combine(run["combine"]),
        classes=tuple(_record_of(TargetClass, row) for row in read("classes", "class_index")),
        t_norm=TNorm(run["t_norm"]),
        terms=tuple(terms.values()),
        target_kind=Kind(run["target_kind"]),
        derived=tuple(map(_derived_column, read("derived_columns"))),
        figures={
            row["figure"]: json.loads(row["value_json"])
            for row in read("figures")
            if row["rank"] is None
        },
    )
    return Run(
        rule_set,
        **{name: run[name] for name in (*_RUN_COLUMNS, "name", "exact", "timed_out")},
        options=json.loads(run["options"]),
        read_options=json.loads(run["read_options"]),
        skipped=tuple(_record_of(Skipped, row) for row in read("skipped")),
        categories={
            name: tuple(row["value_text"] for row in rows)
            for name, rows in _grouped(read("categories"), "column_name").items()
        },
        notes=tuple(row["note"] for row in read("notes")),
        source_version=next((row["version"] for row in read("source_versions", "version")), None),
        created_at=run["created_at"].replace(tzinfo=UTC),
    )


def _rules(
    read: Callable[[str, str], list[Row]], terms: Mapping[int, Condition]
) -> tuple[Rule, ...]:
    conditions = _grouped(read("conditions", "position"), "rank")
    values = _grouped(read("condition_values", "value_index"), "rank", "position")
    classes = _grouped(read("rule_classes", "class_index"), "rank")
    overlaps = _grouped(read("rule_overlaps", "earlier_rank"), "rank")
    parts = {table: _grouped(read(table, "position"), "rank") for table in _RULE_PARTS}

    def condition(row: Row) -> Condition:
        if row["term_index"] is not None:
            return terms[row["term_index"]]
        listed = tuple(map(_value, values[row["rank"], row["position"]]))
        return _condition(row, listed or _value(row))

    def rule(row: Row) -> Rule:
        rank, interval = row["rank"], (row["interval_low"], row["interval_high"])
        own = {name: row[name] for name in _RULE_COLUMNS}
        for table, (attribute, record_type) in _RULE_PARTS.items():
            own[attribute] = tuple(_record_of(record_type, each) for each in parts[table][rank])
        return Rule(
            **own,
            conditions=tuple(map(condition, conditions[rank])),
            votes=tuple(
                each["vote"] for each in classes[rank] or [row] if each["vote"] is not None
            ),
            class_counts=tuple(
                each["count"] for each in classes[rank] if each["count"] is not None
            ),
            interval=None if None in interval else interval,
            shared_rows=tuple(each["shared_rows"] for each in overlaps[rank]),
            extras=json.loads(row["extras"]) if row["extras"] else {},
        )

    return tuple(map(rule, read("rules", "rank")))


def _grouped(rows: list[Row], *keys: str) -> Mapping[Any, list[Row]]:
    grouped = defaultdict(list)
    for row in rows:
        grouped[itemgetter(*keys)(row)].append(row)
    return grouped


def _condition(row: Row, value: Any = None, term: Term | None = None) -> Condition:
    kind, operator = Kind(row["column_kind"]), Operator(row["operator"])
    return condition_from(row["column_name"], kind, operator, value, term)


def _value(row: Row) -> Value | None:
    text = row["value_text"]
    return None if text is None else parse_value(text, Kind(row["value_kind"]))


def _derived_column(row: Row) -> Any:
    inputs = {name: Kind(kind) for name, kind in json.loads(row["inputs"]).items()}
    typed = {"column_kind": Kind(row["column_kind"]), "inputs": inputs}
    return _record_of(DerivedColumn, row | typed)
