"""Derived columns as SQL: how each dialect takes an hour, a list's item, a word or a field."""

from collections.abc import Iterable, Mapping
from functools import cache

import sqlglot
from sqlglot import exp

from subdisc_sql.columns import DerivedColumn, Kind
from subdisc_sql.engines.dialects.registry import parse_condition
from subdisc_sql.errors import InputError
from subdisc_sql.model.related import RELATED
from subdisc_sql.queries.build import Sql, column, literal, name

# What words are made of, as ranges of code points: no name of a class means the same everywhere.
WORD_CHARACTERS = "0-9a-zÀ-ῼぁ-힣"

# Each template is in its own dialect. `x` is the input and `v` the argument.
# fmt: off
_TEMPLATES: Mapping[str, Mapping[str, str]] = {
    "hour": {
        "duckdb spark snowflake trino": "HOUR(x)",
        "postgres": "CAST(EXTRACT(HOUR FROM x) AS INT)",
        "bigquery": "EXTRACT(HOUR FROM x)",
        "clickhouse": "toHour(x)",
        "sqlite": "CAST(SUBSTR(TIME(x), 1, 2) AS INTEGER)",
    },
    "weekday": {
        "duckdb": "ISODOW(x)",
        "postgres": "CAST(EXTRACT(ISODOW FROM x) AS INT)",
        "spark": "WEEKDAY(x) + 1",
        "snowflake": "DAYOFWEEKISO(x)",
        "bigquery": "MOD(EXTRACT(DAYOFWEEK FROM x) + 5, 7) + 1",
        "clickhouse": "toDayOfWeek(x)",
        "trino": "DAY_OF_WEEK(x)",
        "sqlite": "CAST(JULIANDAY(x) + 0.5 AS INTEGER) % 7 + 1",
    },
    "month": {
        "duckdb spark snowflake trino": "MONTH(x)",
        "postgres": "CAST(EXTRACT(MONTH FROM x) AS INT)",
        "bigquery": "EXTRACT(MONTH FROM x)",
        "clickhouse": "toMonth(x)",
        "sqlite": "CAST(SUBSTR(DATE(x), 6, 2) AS INTEGER)",
    },
    "time": {
        "duckdb": "CAST(FLOOR(EPOCH(x)) AS INT)",
        "postgres": "CAST(FLOOR(EXTRACT(EPOCH FROM x)) AS INT)",
        "spark snowflake trino": "HOUR(x) * 3600 + MINUTE(x) * 60 + SECOND(x)",
        "bigquery": "TIME_DIFF(x, TIME(0, 0, 0), SECOND)",
        "clickhouse": "toInt32(floor(toFloat64(x)))",
        "sqlite": "CAST(STRFTIME('%s', '1970-01-01 ' || x) AS INTEGER)",
    },
    "duration": {
        "duckdb": "EPOCH(x)",
        "postgres": "CAST(EXTRACT(EPOCH FROM x) AS DOUBLE PRECISION)",
        "spark": "CAST(CAST(CAST(x AS INTERVAL SECOND) AS DECIMAL(20, 6)) AS DOUBLE)",
        "bigquery": "EXTRACT(DAY FROM x) * 86400 + EXTRACT(HOUR FROM x) * 3600"
        " + EXTRACT(MINUTE FROM x) * 60 + EXTRACT(SECOND FROM x)"
        " + EXTRACT(MICROSECOND FROM x) / 1e6",
        "trino": "TO_MILLISECONDS(x) / 1e3",
    },
    "item": {
        "duckdb spark": "COALESCE(ARRAY_CONTAINS(x, v), FALSE)",
        "postgres": "COALESCE(v = ANY(x), FALSE)",
        "snowflake": "COALESCE(ARRAY_CONTAINS(TO_VARIANT(v), x), FALSE)",
        "bigquery": "COALESCE(v IN UNNEST(x), FALSE)",
        "clickhouse": "has(x, v)",
        "trino": "COALESCE(CONTAINS(x, v), FALSE)",
        "sqlite": "EXISTS(SELECT 1 FROM (SELECT x AS list) AS own, JSON_EACH(own.list) AS item"
        " WHERE item.value = v)",
    },
    # Whether text in lower case has a match of a pattern.
    "matches": {
        "duckdb": "COALESCE(REGEXP_MATCHES(LOWER(x), v), FALSE)",
        "postgres": "COALESCE(LOWER(CAST(x AS TEXT) COLLATE \"C\") ~ v, FALSE)",
        "spark": "COALESCE(REGEXP_LIKE(LOWER(x), v), FALSE)",
        "trino": "COALESCE(REGEXP_LIKE(LOWER(CAST(x AS VARCHAR)), v), FALSE)",
        "snowflake": "COALESCE(REGEXP_COUNT(LOWER(x), v) > 0, FALSE)",
        "bigquery": "COALESCE(REGEXP_CONTAINS(LOWER(x), v), FALSE)",
        "clickhouse": "COALESCE(match(lower(x), v), 0)",
        "sqlite": "COALESCE((' ' || LOWER(x) || ' ') GLOB v, FALSE)",
    },
    "field": {
        "duckdb": "STRUCT_EXTRACT(x, v)",
        "postgres spark bigquery trino": "(x).v",
        "snowflake": "GET(x, v)",
        "clickhouse": "tupleElement(x, v)",
        "sqlite": "x ->> v",
    },
    # An instant as the local time of a zone.
    "local": {
        "duckdb postgres": "TIMEZONE(v, x)",
        "spark": "CONVERT_TIMEZONE('UTC', v, MAKE_TIMESTAMP_NTZ(1970, 1, 1, 0, 0, 0)"
        " + MAKE_DT_INTERVAL(0, 0, UNIX_SECONDS(x) DIV 60, UNIX_SECONDS(x) % 60))",
        "snowflake": "CONVERT_TIMEZONE(v, x)",
        "bigquery": "DATETIME(x, v)",
        "clickhouse": "toTimeZone(x, v)",
        "trino": "AT_TIMEZONE(x, v)",
    },
    # DuckDB's time zones are slow, and SQLite has no other.
    "utc": {"duckdb": "MAKE_TIMESTAMP(EPOCH_US(CAST(x AS TIMESTAMPTZ)))", "sqlite": "x"},
    # The rest serve mining alone: a text's matches of a pattern, and a list's items, each once.
    "all matches": {
        "duckdb": "REGEXP_EXTRACT_ALL(LOWER(x), v)",
        "postgres": "ARRAY(SELECT (REGEXP_MATCHES("
        "LOWER(CAST(x AS TEXT)) COLLATE \"C\", v, 'g'))[1])",
        "spark": "REGEXP_EXTRACT_ALL(LOWER(x), v, 0)",
        "trino": "REGEXP_EXTRACT_ALL(LOWER(CAST(x AS VARCHAR)), v)",
        "clickhouse": "extractAll(lowerUTF8(COALESCE(x, '')), v)",
    },
    "each item": {
        "duckdb": "UNNEST(LIST_DISTINCT(x))",
        "postgres": "UNNEST(ARRAY(SELECT DISTINCT UNNEST(x)))",
        "spark trino": "EXPLODE(ARRAY_DISTINCT(x))",
        "clickhouse": "arrayJoin(arrayDistinct(x))",
    },
}
# fmt: on


def can_write(recipe: str, dialect: str) -> bool:
    return _template(recipe, dialect) is not None


def written(recipe: str, dialect: str, value: Sql, argument: str | int | None = None) -> Sql:
    """Apply a recipe to a value, as a tree that only this dialect can render."""
    template = _template(recipe, dialect)
    if template is None:
        raise InputError(f"The {dialect} dialect has no way to write a derived {recipe}.")
    tree = exp.Paren(this=template.copy())
    for place in list(tree.find_all(exp.Identifier)):
        if isinstance(place.parent, exp.Dot) and place.name == "v":
            place.replace(name(str(argument)))
        elif isinstance(place.parent, exp.Column) and place.name in ("x", "v"):
            place.parent.replace(_operand(value) if place.name == "x" else literal(argument))
    inner: Sql = tree.this.pop()
    return inner


def expressions(
    derived: Iterable[DerivedColumn], dialect: str, given: Mapping[str, Sql] | None = None
) -> dict[str, Sql]:
    """Each derived column as SQL on the source's own columns, or on what is `given` for those."""
    values = dict(given or {})
    for each in derived:
        try:
            values[each.name] = _operand(_expression(each, dialect, values))
        except InputError as error:
            raise InputError(f"Cannot write {each.name!r}. {error}") from error
    return values


def substituted(tree: Sql, values: Mapping[str, Sql]) -> Sql:
    """A copy of a tree in which the columns that have `values` are replaced by them."""
    by_name = {key.casefold(): value for key, value in values.items()}

    def replaced(node: Sql) -> Sql:
        is_plain = isinstance(node, exp.Column) and not node.table
        return (
            by_name[key].copy() if is_plain and (key := node.name.casefold()) in by_name else node
        )

    return tree.transform(replaced) if values else tree


def _expression(derived: DerivedColumn, dialect: str, values: Mapping[str, Sql]) -> Sql:
    recipe, argument = derived.recipe, derived.argument or ""
    if recipe == RELATED:
        # A subquery, which only its own dialect needs: other SQL joins the column in.
        return exp.Var(this=derived.expression)
    if recipe == "sql":
        is_own = dialect == derived.dialect
        typed = (
            parse_condition(argument, dialect, "--add")
            if is_own
            else sqlglot.parse_one(argument, read=derived.dialect)
        )
        return substituted(typed, values)
    [(source, kind)] = derived.inputs.items()
    value = values.get(source) or column(source)
    if isinstance(value, exp.Null):
        # An empty column has no type by which to choose among functions.
        return exp.false() if derived.kind is Kind.HAS else exp.Null()
    if kind is Kind.TIMESTAMPTZ:
        is_utc = derived.time_zone == "UTC" and can_write("utc", dialect)
        value = written("utc" if is_utc else "local", dialect, value, derived.time_zone)
    elif kind is Kind.TIMESTAMP and dialect == "clickhouse":
        # There it is an instant too, which the server would show in its own zone.
        value = written("local", dialect, value, "UTC")
    if recipe == "word":
        return written("matches", dialect, value, _word_pattern(argument, dialect))
    if recipe == "number item":
        return written("item", dialect, value, int(argument))
    if recipe == "field" and dialect == "sqlite":
        argument = f'$."{argument}"'
    return written(recipe, dialect, value, argument)


def _word_pattern(word: str, dialect: str) -> str:
    """Engines agree on the lower case of ASCII alone, so other letters come in both cases."""
    letters = "".join(
        each if each.isascii() or len(each.upper()) > 1 else f"[{each}{each.upper()}]"
        for each in word
    )
    edge = f"[^{WORD_CHARACTERS}]"
    return f"*{edge}{letters}{edge}*" if dialect == "sqlite" else f"(^|{edge}){letters}($|{edge})"


def _operand(value: Sql) -> Sql:
    is_compound = isinstance(value, exp.Binary | exp.Unary | exp.Predicate)
    is_closed = isinstance(value, exp.Paren | exp.Dot | exp.Exists)
    return exp.Paren(this=value.copy()) if is_compound and not is_closed else value.copy()


@cache
def _template(recipe: str, dialect: str) -> Sql | None:
    texts = (text for dialects, text in _TEMPLATES[recipe].items() if dialect in dialects.split())
    return next((sqlglot.parse_one(text, read=dialect) for text in texts), None)
