"""Trino. Nothing here depends on the session's time zone."""

import re
from functools import partial

from sqlglot import exp

from subdisc_sql.arrays import batched
from subdisc_sql.engines.dialects.registry import (
    TIMESTAMPS,
    Dialect,
    Rewrites,
    Traits,
    typed_text,
)
from subdisc_sql.queries.build import Sql, call, column, literal, name, sql

# A function takes at most 127 arguments, and so do ARRAY, GREATEST and LEAST.
_MOST_ARGUMENTS = 120
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def _cast(cast: exp.Cast) -> Sql | None:
    if typed_text(cast, *TIMESTAMPS) is not None:
        # A cast rounds to milliseconds, where a literal keeps every digit.
        return exp.Var(this=f"TIMESTAMP {cast.this.sql('trino')}")
    if cast.is_type(exp.DType.TEXT) and isinstance(cast.this, exp.Column):
        # The spaces that pad a CHAR are no part of its value.
        is_padded = call("STARTS_WITH", call("TYPEOF", cast.this), literal("char"))
        return call("IF", is_padded, call("RTRIM", cast.copy()), cast.copy())
    return None


def _uuid_as_text(test: exp.EQ | exp.NEQ | exp.In | exp.Case) -> None:
    """A UUID column counts as text, but cannot be compared with any."""
    branches = [each.this for each in test.args.get("ifs", ())]
    values = (test.args.get("expression"), *test.expressions, *branches)
    if test.this and any(x and x.is_string and _UUID.fullmatch(x.name) for x in values):
        test.set("this", sql("CAST(:x AS TEXT)", x=test.this))


def _microseconds(data_type: exp.DataType) -> None:
    if data_type.this in TIMESTAMPS and not data_type.expressions:
        data_type.set("expressions", [exp.DataTypeParam(this=literal(6))])


def _epoch(epoch: exp.TimeToUnix) -> Sql:
    """A date or a local time must not take the session's zone."""
    local = exp.Cast(this=epoch.this.copy(), to=exp.DataType.build("TIMESTAMP(6)"))
    return sql(
        "CASE WHEN :type LIKE '%zone' THEN :of_instant ELSE :of_local END",
        type=call("TYPEOF", epoch.this),
        of_instant=call("TO_UNIXTIME", epoch.this),
        of_local=call("TO_UNIXTIME", call("WITH_TIMEZONE", local, literal("UTC"))),
    )


def _days_later(total: exp.Add) -> Sql | None:
    if isinstance(total.this, exp.Cast) and typed_text(total.this, exp.DType.DATE):
        return call("DATE_ADD", literal("day"), total.expression, total.this)
    return None


def _nested(function: str, arguments: list[Sql]) -> Sql:
    """A call of an associative function, however many arguments it has."""
    if len(arguments) == 1:
        return arguments[0]
    if len(arguments) <= _MOST_ARGUMENTS:
        return call(function, *arguments)
    parts = batched(arguments, _MOST_ARGUMENTS)
    return _nested(function, [_nested(function, list(part)) for part in parts])


def _long_array(array: exp.Array) -> Sql | None:
    if len(array.expressions) <= _MOST_ARGUMENTS:
        return None
    parts = batched(array.expressions, _MOST_ARGUMENTS)
    return _nested("CONCAT", [exp.Array(expressions=list(part)) for part in parts])


def _row_hash(row: exp.Anonymous) -> Sql:
    # ASCII's separators end a value and stand for NULL, since a comma may be part of a text.
    texts = [sql("COALESCE(CAST(:x AS TEXT) || chr(31), chr(30))", x=x) for x in row.expressions]
    return call("FROM_BIG_ENDIAN_64", call("XXHASH64", call("TO_UTF8", _nested("CONCAT", texts))))


def _select(select: exp.Select) -> None:
    _group_by_expressions(select)
    _unnest_in_from(select)
    _fields_of_rows(select)


def _fields_of_rows(select: exp.Select) -> None:
    """`x.*` is for a table. The fields of a column need its table's name too."""
    for star in (x for x in select.expressions if isinstance(x, exp.Column) and x.is_star):
        clauses = filter(None, (select.args.get("from_"), *select.args.get("joins", ())))
        tables = [each.this.alias_or_name for each in clauses]
        if len(tables) == 1 and star.table not in tables:
            star.set("db", name(tables[0]))


def _group_by_expressions(select: exp.Select) -> None:
    """GROUP BY cannot name a field of its own SELECT."""
    fields = {x.alias: x.this for x in select.expressions if isinstance(x, exp.Alias)}
    group = select.args.get("group")
    for key in list(group.expressions if group else ()):
        own = fields.get(key.name) if isinstance(key, exp.Column) and not key.table else None
        if own and not any(each.name == key.name for each in own.find_all(exp.Column)):
            key.replace(literal(select.named_selects.index(key.name) + 1))


def _unnest_in_from(select: exp.Select) -> None:
    """A field cannot give several rows. A series has at most 10,000 numbers, so two are joined."""
    for field in select.expressions:
        if isinstance(series := field.unalias(), exp.ExplodingGenerateSeries):
            first, last = (series.args[key].sql("trino") for key in ("start", "end"))
            blocks = f"IF({last} >= {first}, SEQUENCE({first}, {last}, 10000))"
            numbers = f"SEQUENCE(block_start, LEAST(block_start + 9999, {last}))"
            joins = [f"({blocks}) AS blocks (block_start)", f"({numbers}) AS series (number)"]
            series.replace(column("number"))
        elif isinstance(items := field.unalias().unnest(), exp.Explode):
            joins = [f"({items.this.sql('trino')}) AS unnested (each_item)"]
            items.replace(column("each_item"))
        else:
            continue
        for each in joins:
            select.append("joins", exp.Join(this=exp.Var(this=f"UNNEST{each}"), kind="CROSS"))


def _shift(function: str, shift: exp.Binary) -> Sql:
    word = sql("CAST(:x AS BIGINT)", x=shift.this)
    return call(function, word, sql("CAST(:n AS INT)", n=shift.expression))


_REWRITES: Rewrites = {
    exp.Cast: _cast,
    **dict.fromkeys((exp.EQ, exp.NEQ, exp.In, exp.Case), _uuid_as_text),
    exp.DataType: _microseconds,
    exp.Add: _days_later,
    exp.Select: _select,
    exp.Array: _long_array,
    exp.ColumnDef: lambda node: node.set("constraints", None),
    exp.Collate: lambda node: node.this,
    exp.TimeToUnix: _epoch,
    exp.IntDiv: lambda node: exp.Div(this=node.this, expression=node.expression, typed=True),
    exp.Avg: lambda node: sql("avg(CAST(:x AS DOUBLE))", x=node.this),
    exp.BitwiseLeftShift: partial(_shift, "BITWISE_LEFT_SHIFT"),
    exp.BitwiseRightShift: partial(_shift, "BITWISE_RIGHT_SHIFT_ARITHMETIC"),
    exp.BitwiseOrAgg: lambda node: call("BITWISE_OR_AGG", node.this),
    "bit_or": lambda node: call("BITWISE_OR_AGG", *node.expressions),
    "bit_count": lambda node: call("BIT_COUNT", *node.expressions, literal(64)),
    "list_extract": lambda node: call(
        "ELEMENT_AT", node.expressions[0], sql("CAST(:i AS BIGINT)", i=node.expressions[1])
    ),
    "greatest": lambda node: _nested("GREATEST", node.expressions),
    "least": lambda node: _nested("LEAST", node.expressions),
    "hash": _row_hash,
}

DIALECTS = {
    "trino": Dialect(
        _REWRITES, Traits(excludes_columns=False, hides_in_lateral_joins=True, lowers_names=True)
    )
}
