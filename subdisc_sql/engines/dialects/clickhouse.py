"""ClickHouse. Scoring SQL holds under any settings; mining also needs the engine's own."""

import re

from sqlglot import exp

from subdisc_sql.engines.dialects.registry import (
    TIMESTAMPS,
    Dialect,
    Rewrites,
    typed_text,
)
from subdisc_sql.queries.build import Sql, call, is_compared, literal, named, sql

_MICROSECONDS = 6
# Unlike CAST, these give a Nullable, which is slower, only for a Nullable.
_CONVERSIONS = {
    exp.DType.DOUBLE: "toFloat64",
    exp.DType.BIGINT: "toInt64",
    exp.DType.INT: "toInt32",
    exp.DType.TEXT: "toString",
    exp.DType.VARCHAR: "toString",
    exp.DType.BOOLEAN: "toBool",
    # Date starts at 1970.
    exp.DType.DATE: "toDate32",
}
STORED = "ENGINE = MergeTree ORDER BY tuple()"

# A String holds any bytes. Each that is no UTF-8 becomes a private character, which can be
# printed and stored, and is the byte again in a statement. The range is that of OPTU-8.
_FIRST_STAND_IN = 0xEF00
_STAND_INS = re.compile("[\uef80-\uefff]")
_UNDECODED = re.compile("[\udc80-\udcff\uef80-\uefff]")


def decoded(raw: bytes) -> str:
    """A String as text that differs for different bytes."""

    def stand_ins(found: re.Match[str]) -> str:
        own = found[0].encode(errors="surrogateescape")
        return "".join(chr(_FIRST_STAND_IN + byte) for byte in own)

    return _UNDECODED.sub(stand_ins, raw.decode(errors="surrogateescape"))


def _with_raw_bytes(text: exp.Literal) -> Sql | None:
    if not _STAND_INS.search(text.name):
        return None
    raw = b"".join(
        bytes([ord(each) - _FIRST_STAND_IN]) if _STAND_INS.match(each) else each.encode()
        for each in text.name
    )
    # An escape would put the bytes in the name of a result's column, where they stop the driver.
    return call("unhex", literal(raw.hex()))


def _in_utc(time: Sql) -> Sql:
    """Every time is an instant. Without a zone, its text would be read in the server's."""
    return call("toDateTime64", time, literal(_MICROSECONDS), literal("UTC"))


def _conversion(cast: exp.Cast) -> Sql | None:
    if isinstance(cast.this, exp.Null):
        return None
    if cast.to.this in TIMESTAMPS:
        text = typed_text(cast, *TIMESTAMPS)
        return _in_utc(literal(text.removesuffix("+00:00")) if text else cast.this)
    function = _CONVERSIONS.get(cast.to.this)
    return call(function, cast.this) if function else None


def _number(number: exp.Literal) -> Sql | None:
    """A bare 1.10 is a double, and a column of bare zeros has room for 255 at most."""
    if number.is_int and isinstance(number.parent, exp.Alias):
        return call("toInt64", number)
    fraction = number.name.partition(".")[2]
    if not fraction.isdigit() or not is_compared(number):
        return None
    return call("toDecimal128", literal(number.name), literal(len(fraction)))


def _is_double(value: Sql) -> bool:
    """Whether it is sure to be one, whatever the types of its columns."""
    value = value.unnest()
    if isinstance(value, exp.Literal):
        return value.is_number and not value.is_int
    if isinstance(value, exp.Add | exp.Sub | exp.Mul | exp.Neg | exp.Sum | exp.Floor | exp.Abs):
        return any(map(_is_double, value.iter_expressions()))
    is_converted = isinstance(value, exp.Anonymous) and value.name == "toFloat64"
    return is_converted or isinstance(value, exp.Div | exp.Sqrt | exp.Ln | exp.Exp | exp.Avg)


def _alike(values: list[Sql]) -> None:
    """A double has no type in common with a 64-bit integer or a decimal, so all become one."""
    if any(map(_is_double, values)):
        for value in values:
            if not _is_double(value) and not isinstance(value, exp.Literal | exp.Null):
                double = exp.Anonymous(this="toFloat64")
                value.replace(double)
                double.append("expressions", value)


def _branches_alike(choice: exp.Case) -> None:
    results = [branch.args["true"] for branch in choice.args["ifs"]]
    _alike([*results, *filter(None, [choice.args.get("default")])])


def _arguments_alike(function: exp.Func) -> None:
    _alike(list(function.iter_expressions()))


def _quotient(division: exp.Div) -> None:
    """A decimal's quotient would be cut to its own digits."""
    if not _is_double(division.this) and not _is_double(division.expression):
        division.set("this", call("toFloat64", division.this))


def _signed(count: exp.Count | exp.Window) -> Sql | None:
    """An unsigned count has no type in common with a signed number."""
    is_count = isinstance(count, exp.Count) and not isinstance(
        count.parent, exp.Window | exp.Filter
    )
    is_window = isinstance(count, exp.Window) and isinstance(count.this, exp.Count | exp.RowNumber)
    return call("toInt64", count) if is_count or is_window else None


def _truth(holder: exp.Alias | exp.If) -> None:
    """A test gives 0 or 1, where a value should be true or false."""
    slot = "true" if isinstance(holder, exp.If) else "this"
    if isinstance(holder.args[slot].unnest(), exp.Predicate | exp.Connector | exp.Not):
        holder.set(slot, call("toBool", holder.args[slot]))


def _bare_name(field: exp.Column) -> Sql | None:
    """In a join, `t.x` would keep `t.` in its name."""
    is_field = isinstance(field.parent, exp.Select) and field.arg_key == "expressions"
    return named(field, field.name) if is_field and field.table and not field.is_star else None


def _series(series: exp.ExplodingGenerateSeries) -> Sql:
    end = sql(":end + 1", end=series.args["end"])
    return call("arrayJoin", call("range", series.args["start"], end))


def _column_definition(definition: exp.ColumnDef) -> None:
    """A column takes NULL only if it says so."""
    data_type = definition.args["kind"]
    text = "DateTime64(6, 'UTC')" if data_type.this in TIMESTAMPS else data_type.sql("clickhouse")
    text = text.removeprefix("Nullable(").removesuffix(")") if "Nullable" in text else text
    definition.set("kind", exp.Var(this=text if definition.constraints else f"Nullable({text})"))
    definition.set("constraints", None)


def _creation(create: exp.Create) -> None:
    """A table needs an engine. A view's outer join must not depend on its reader's settings."""
    if create.kind == "TABLE" and isinstance(create.this, exp.Schema):
        create.set("expression", None)
        create.set("this", exp.Var(this=f"{create.this.sql('clickhouse')} {STORED}"))
    elif create.kind == "VIEW" and any(join.side for join in create.find_all(exp.Join)):
        create.expression.set("settings", [sql("join_use_nulls = 1")])


def _comment(comment: exp.Comment) -> Sql:
    *owner, last = (part.sql("clickhouse") for part in comment.this.parts)
    path, text = ".".join(owner), comment.expression.sql("clickhouse")
    if comment.args["kind"] == "COLUMN":
        return exp.Var(this=f"ALTER TABLE {path} COMMENT COLUMN {last} {text}")
    return exp.Var(this=f"ALTER TABLE {path}.{last} MODIFY COMMENT {text}")


_REWRITES: Rewrites = {
    exp.Cast: _conversion,
    exp.Literal: lambda node: _with_raw_bytes(node) if node.is_string else _number(node),
    exp.Case: _branches_alike,
    **dict.fromkeys(
        (exp.Coalesce, exp.Greatest, exp.Least, "coalesce", "greatest", "least"), _arguments_alike
    ),
    exp.Div: _quotient,
    exp.Count: _signed,
    exp.Window: _signed,
    exp.Alias: _truth,
    exp.If: _truth,
    exp.Column: _bare_name,
    exp.ColumnDef: _column_definition,
    exp.Create: _creation,
    exp.Comment: _comment,
    exp.ExplodingGenerateSeries: _series,
    exp.Collate: lambda node: node.this,
    exp.TimeToUnix: lambda node: sql(
        ":x / 1e6", x=call("toUnixTimestamp64Micro", _in_utc(node.this))
    ),
    exp.BitwiseAnd: lambda node: call("bitAnd", node.this, node.expression),
    exp.BitwiseOr: lambda node: call("bitOr", node.this, node.expression),
    exp.BitwiseNot: lambda node: call("bitNot", node.this),
    exp.BitwiseLeftShift: lambda node: call("bitShiftLeft", node.this, node.expression),
    exp.BitwiseRightShift: lambda node: call("bitShiftRight", node.this, node.expression),
    exp.BitwiseOrAgg: lambda node: call("groupBitOr", node.this),
    exp.IntDiv: lambda node: call("intDiv", node.this, node.expression),
    exp.Translate: lambda node: call("translate", node.this, node.args["from_"], node.args["to"]),
    "bit_or": lambda node: call("groupBitOr", *node.expressions),
    "bit_count": lambda node: call("bitCount", *node.expressions),
    "list_extract": lambda node: call("arrayElement", *node.expressions),
    # Outside a tuple, one NULL would make the hash NULL.
    "hash": lambda node: call("sipHash64", call("tuple", *node.expressions)),
}


DIALECTS = {"clickhouse": Dialect(_REWRITES)}
