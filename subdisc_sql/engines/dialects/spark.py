"""Spark SQL."""

from sqlglot import exp

from subdisc_sql.engines.dialects.registry import Dialect, Rewrites, bytewise_as
from subdisc_sql.queries.build import Sql, call, sql


def _without_variables(text: exp.Literal) -> Sql | None:
    """Spark would replace ${name} with a setting, even inside a string."""
    if not text.is_string or "${" not in text.name:
        return None
    return exp.Var(this=text.sql("spark").replace("${", r"$\{"))


def _without_constraints(definition: exp.ColumnDef) -> None:
    definition.set("constraints", None)


def _comment(comment: exp.Comment) -> Sql | None:
    """COMMENT ON is for tables alone."""
    *owner, last = (part.sql("spark") for part in comment.this.parts)
    path, text = ".".join(owner), comment.expression.sql("spark")
    spelled = {
        "COLUMN": f"ALTER TABLE {path} ALTER COLUMN {last} COMMENT {text}",
        "VIEW": f"ALTER VIEW {path}.{last} SET TBLPROPERTIES ('comment' = {text})",
    }.get(comment.args["kind"])
    return exp.Var(this=spelled) if spelled else None


def _without_ordinals(select: exp.Select) -> None:
    """GROUP BY 1 means a constant where spark.sql.groupByOrdinal is off, and so does ORDER BY 1."""
    keys = [key for clause in ("group", "order") for key in _keys(select.args.get(clause))]
    for key in (each for each in keys if each.is_int):
        field = select.expressions[int(key.name) - 1].unalias().copy()
        is_constant = isinstance(field, exp.Literal | exp.Var) and field.name.isdigit()
        key.replace(sql("CAST(:x AS INT)", x=field) if is_constant else field)


def _keys(clause: Sql | None) -> list[Sql]:
    keys = clause.expressions if clause else []
    return [key.this if isinstance(key, exp.Ordered) else key for key in keys]


def _epoch(epoch: exp.TimeToUnix) -> Sql:
    """Seconds with their fraction. A date or a local time must not take the session's zone."""
    start = sql("CAST('1970-01-01' AS TIMESTAMP)")
    local = sql("CAST(:x AS TIMESTAMP)", x=epoch.this)
    return sql(
        "CASE WHEN :type = 'timestamp' THEN :of_instant ELSE :of_local END / 1e6",
        type=call("TYPEOF", epoch.this),
        of_instant=call("UNIX_MICROS", sql("CAST(:x AS TIMESTAMPTZ)", x=epoch.this)),
        of_local=call("TIMESTAMPDIFF", exp.Var(this="MICROSECOND"), start, local),
    )


def _whole(rounding: exp.Ceil | exp.Floor) -> Sql:
    """They return a BIGINT, which infinity would overflow. A large double is whole already."""
    query = "CASE WHEN abs(:x) < 1e18 THEN :rounded ELSE :x END"
    return sql(query, x=rounding.this, rounded=rounding)


def _element(extract: exp.Anonymous) -> Sql:
    values, position = extract.expressions
    return call("TRY_ELEMENT_AT", values, sql("CAST(:i AS INT)", i=position))


def _row_hash(row: exp.Anonymous) -> Sql:
    # XXHASH64 skips a NULL, so (1, NULL) and (NULL, 1) would collide.
    flags = [sql(":x IS NULL", x=value) for value in row.expressions]
    return call("XXHASH64", *row.expressions, *flags)


_REWRITES: Rewrites = {
    exp.Literal: _without_variables,
    exp.ColumnDef: _without_constraints,
    exp.Comment: _comment,
    exp.Select: _without_ordinals,
    exp.Collate: bytewise_as("UTF8_BINARY"),
    exp.Ceil: _whole,
    exp.Floor: _whole,
    exp.TimeToUnix: _epoch,
    "list_extract": _element,
    "hash": _row_hash,
}


DIALECTS = {"spark": Dialect(_REWRITES)}
