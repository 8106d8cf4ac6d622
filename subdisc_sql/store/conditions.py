"""The conditions of rules and of drivers' steps as rows of the rule tables, and back."""

from collections.abc import Mapping, Sequence
from datetime import date, datetime, time
from decimal import Decimal
from numbers import Integral
from operator import itemgetter
from typing import Any

from subdisc_sql.columns import Kind, Moment, Value, parse_value, value_text
from subdisc_sql.model.conditions import Condition, Conjunction, Operator, Term, condition_from
from subdisc_sql.store.rows import Row, RunRows, grouped, in_utc, record_of, row_of

_VALUE_KINDS: Mapping[type, Kind] = {
    str: Kind.TEXT,
    bool: Kind.BOOLEAN,
    float: Kind.FLOAT,
    Integral: Kind.INTEGER,
    Decimal: Kind.DECIMAL,
    date: Kind.DATE,
}


def condition_rows(
    by_rank: Mapping[int, Conjunction], terms: Sequence[Condition] = ()
) -> dict[str, list[Row]]:
    """The rows of the three tables. The `terms` are kept whether or not a rule uses them."""
    used = dict.fromkeys(each for conditions in by_rank.values() for each in conditions)
    all_terms = dict.fromkeys([*terms, *(each for each in used if each.term)])
    term_indices = {each: index for index, each in enumerate(all_terms)}
    tests = {each: _condition_row(each, term_indices.get(each)) for each in used}
    placed = [
        ({"rank": rank, "position": position}, each)
        for rank, conditions in by_rank.items()
        for position, each in enumerate(conditions)
    ]
    return {
        "conditions": [place | tests[each] for place, each in placed],
        "condition_values": [
            {**place, "value_index": index, **_value_row(value)}
            for place, each in placed
            if isinstance(each.value, tuple)
            for index, value in enumerate(each.value)
        ],
        "terms": [
            {"term_index": index, **_column_row(each), **row_of(each.term)}
            for each, index in term_indices.items()
        ],
    }


def terms_from(rows: RunRows) -> tuple[Condition, ...]:
    return tuple(
        _condition(row | {"operator": Operator.TERM}, term=record_of(Term, row))
        for row in rows.of("terms", "term_index")
    )


def conditions_from(rows: RunRows) -> dict[int, Conjunction]:
    """The conditions of each rank."""
    terms, by_rank = terms_from(rows), grouped(rows.of("conditions"), "rank")
    values = grouped(rows.of("condition_values", "value_index"), "rank", "position")

    def condition(row: Row) -> Condition:
        if row["term_index"] is not None:
            return terms[row["term_index"]]
        listed = tuple(map(_value, values[row["rank"], row["position"]]))
        return _condition(row, listed or _value(row))

    ranks = (row["rank"] for row in rows.of("rules", "rank"))
    return {rank: tuple(map(condition, by_rank[rank])) for rank in ranks}


def step_condition_rows(conditions: Conjunction) -> list[Row]:
    """A step's rows of `step_conditions`: one for each condition, or for each value in its set."""
    return [
        {"position": position, "operator": each.operator.value, "value_index": index}
        | _value_row(value)
        for position, each in enumerate(conditions)
        for index, value in (
            enumerate(each.value) if isinstance(each.value, tuple) else [(None, each.value)]
        )
    ]


def step_conditions_from(driver: Row, rows: Sequence[Row]) -> Conjunction:
    """The conditions of one step on its driver's column."""

    def condition(own: list[Row]) -> Condition:
        if own[0]["value_index"] is None:
            return _condition(driver | own[0], _value(own[0]))
        in_order = sorted(own, key=itemgetter("value_index"))
        return _condition(driver | own[0], tuple(map(_value, in_order)))

    return tuple(map(condition, grouped(rows, "position").values()))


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


def _condition(row: Row, value: Any = None, term: Term | None = None) -> Condition:
    kind, operator = Kind(row["column_kind"]), Operator(row["operator"])
    return condition_from(row["column_name"], kind, operator, value, term)


def _value(row: Row) -> Value | None:
    text = row["value_text"]
    return None if text is None else parse_value(text, Kind(row["value_kind"]))
