"""A run's related tables, joins and aggregates as rows of the rule tables."""

import json
from collections.abc import Iterable

from subdisc_sql.columns import DerivedColumn, Kind, value_text
from subdisc_sql.model.related import (
    Aggregate,
    AsOf,
    Function,
    KeyPair,
    RelatedTable,
    Relationships,
    Role,
    TableColumn,
    related_columns,
)
from subdisc_sql.store.rows import Row, RunRows, json_text


def relationship_rows(relationships: Relationships | None) -> dict[str, list[Row]]:
    """The rows of `related_tables`, `joins` and `as_of`."""
    if relationships is None:
        return {}
    tables = [
        {
            "position": position,
            "table_name": each.name,
            "source": each.source,
            "read_options": json_text(each.read_options),
            "joined_to": each.joined_to,
            "role": each.role.value,
            "matched_share": each.matched_share,
            **_column_fields("time", each.time),
        }
        for position, each in enumerate(relationships.tables)
    ]
    joins = [
        {
            "table_name": each.name,
            "position": position,
            "column_name": pair.column,
            "joined_table": pair.joined_table,
            "joined_column": pair.joined_column,
            "as_text": pair.as_text,
        }
        for each in relationships.tables
        for position, pair in enumerate(each.keys)
    ]
    as_of = [
        {
            "value_kind": each.kind.value,
            "value_text": None if each.moment is None else value_text(each.moment),
            "column_name": each.column,
            "ends_history": each.ends_history,
            "has_gaps": each.has_gaps,
            "spelling": each.spelling,
        }
        for each in filter(None, [relationships.as_of])
    ]
    return {"related_tables": tables, "joins": joins, "as_of": as_of}


def relationships_from(rows: RunRows) -> Relationships | None:
    def keys(name: str) -> tuple[KeyPair, ...]:
        return tuple(
            KeyPair(row["column_name"], row["joined_table"], row["joined_column"], row["as_text"])
            for row in rows.of("joins")
            if row["table_name"] == name
        )

    related = tuple(
        RelatedTable(
            row["table_name"],
            row["source"],
            Role(row["role"]),
            row["joined_to"],
            keys(row["table_name"]),
            _column_from("time", row),
            row["matched_share"],
            json.loads(row["read_options"]),
        )
        for row in rows.of("related_tables")
    )
    as_of = (
        AsOf.from_text(
            x["value_kind"],
            x["value_text"],
            column=x["column_name"],
            ends_history=x["ends_history"],
            has_gaps=x["has_gaps"],
            spelling=x["spelling"],
        )
        for x in rows.tables.get("as_of", ())
    )
    return Relationships(related, next(as_of, None)) if related else None


def aggregate_rows(derived: Iterable[DerivedColumn]) -> list[Row]:
    return [
        {
            "position": position,
            "column_name": each.name,
            "table_name": each.aggregate.table,
            "aggregate": each.aggregate.function.value,
            **_column_fields("argument", each.aggregate.argument),
            **_column_fields("label", each.aggregate.label_column),
            "label": each.aggregate.label,
            "window_length": each.aggregate.window,
            "time_unit": each.aggregate.unit,
            "digits": each.aggregate.digits,
        }
        for position, each in enumerate(related_columns(derived))
    ]


def aggregate_from(row: Row) -> Aggregate:
    return Aggregate(
        row["table_name"],
        Function(row["aggregate"]),
        _column_from("argument", row),
        _column_from("label", row),
        row["label"],
        row["window_length"],
        row["time_unit"],
        row["digits"],
    )


def _column_fields(use: str, held: TableColumn | None) -> Row:
    parts = (held.table, held.column, held.kind.value) if held else (None, None, None)
    return dict(zip((f"{use}_table", f"{use}_column", f"{use}_kind"), parts, strict=True))


def _column_from(use: str, row: Row) -> TableColumn | None:
    if row[f"{use}_table"] is None:
        return None
    return TableColumn(row[f"{use}_table"], row[f"{use}_column"], Kind(row[f"{use}_kind"]))
