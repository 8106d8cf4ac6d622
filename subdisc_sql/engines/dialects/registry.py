"""Between SQL text and trees: what a dialect is, parsing what the user typed, writing a tree."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import sqlglot
from sqlglot import ErrorLevel, UnsupportedError, exp
from sqlglot.generator import Generator

from subdisc_sql.errors import InputError, unknown
from subdisc_sql.queries.build import Sql, is_compared, sql


@dataclass(frozen=True)
class Traits:
    """What a dialect allows in a query's shape. The defaults are DuckDB's."""

    # Whether SELECT * can leave out some columns.
    excludes_columns: bool = True
    # Whether a lateral join should hold working columns instead.
    hides_in_lateral_joins: bool = False
    # Whether a subquery's expressions are copied into every use, unless it has an OFFSET.
    inlines_subqueries: bool = False
    # Whether a query under WITH can be marked to be computed once, however often it is read.
    materialises_common_tables: bool = False
    # Whether every name is stored in lower case, and found in any case.
    lowers_names: bool = False
    # In bytes.
    longest_name: int | None = None
    # A pattern for the characters that no column's name may have, even in quotes.
    forbidden_in_names: str | None = None

    def fitted(self, stem: str, ending: str = "") -> str:
        """A name with as much of the stem as is allowed, and as there is room for."""
        if self.forbidden_in_names:
            stem = re.sub(self.forbidden_in_names, "_", stem)
        room = None if self.longest_name is None else self.longest_name - len(ending)
        return stem.encode()[:room].decode(errors="ignore") + ending


# Keyed by a node's class, or by the lower-case name of a function that sqlglot does not know.
# A rewrite returns what takes the node's place, or None to keep it.
Rewrites = Mapping[type[Sql] | str, Callable[[Any], Sql | None]]

# Marks a table whose name the user put in quotes.
QUOTED = "quoted"
TIMESTAMPS = (exp.DType.TIMESTAMP, exp.DType.TIMESTAMPNTZ, exp.DType.TIMESTAMPTZ)
_AS_TYPED = "as_typed"


def as_typed(tree: Sql) -> Sql:
    """Mark SQL that the user wrote in the engine's own dialect, which no rewrite may touch."""
    tree.meta[_AS_TYPED] = True
    return tree


@dataclass(frozen=True)
class Dialect:
    """A SQL dialect, by what sqlglot does not translate into it from DuckDB's.

    `fit_names` sees a whole tree first, as whether a name must change depends on the others.
    """

    rewrites: Rewrites
    traits: Traits = Traits()
    fit_names: Callable[[Sql], None] = lambda _: None

    def rewrite(self, tree: Sql) -> Sql:
        """Rewrite a tree in place, from the leaves up."""
        self.fit_names(tree)
        for node in reversed(list(tree.dfs(prune=_is_as_typed))):
            key = node.name.lower() if isinstance(node, exp.Anonymous) else type(node)
            if key not in self.rewrites or _is_as_typed(node):
                continue
            # The replacement may adopt the node, so its place is noted first.
            parent, slot, index = node.parent, node.arg_key, node.index
            if (replacement := self.rewrites[key](node)) is None:
                continue
            if parent is None or slot is None:
                return replacement
            if isinstance(replacement, exp.Binary) and isinstance(parent, exp.Binary | exp.Unary):
                replacement = exp.Paren(this=replacement)
            parent.set(slot, replacement, index)
        return tree


def typed_text(cast: exp.Cast, *types: exp.DType) -> str | None:
    """The text of a literal of one of these types."""
    return cast.name if cast.this.is_string and cast.to.this in types else None


def cast_double(number: exp.Literal) -> Sql | None:
    """Cast a number with an exponent to a double.

    For dialects that read 0.1e0 as a decimal. Beside a double, it converts exactly.
    """
    if number.is_string or "e" not in number.name or is_compared(number):
        return None
    return sql("CAST(:x AS DOUBLE)", x=number)


def bytewise_as(collation: str) -> Callable[[exp.Collate], None]:
    """Renames DuckDB's collation "binary", the only one that statements use."""
    return lambda collate: collate.set("expression", exp.Var(this=collation))


def equals_nan(test: exp.IsNan) -> Sql:
    """Write `isnan` as a comparison, for dialects in which NaN equals itself."""
    return sql("CAST(:x AS DOUBLE) = 'NaN'", x=test.this)


def _is_as_typed(node: Sql) -> bool:
    return bool(node.meta.get(_AS_TYPED))


# Each dialect's module in this package, which lists it in its own `DIALECTS`.
_MODULES = {
    "postgres": "postgres",
    "spark": "spark",
    "snowflake": "export_only",
    "bigquery": "export_only",
    "clickhouse": "clickhouse",
    "trino": "trino",
    "sqlite": "export_only",
}
DIALECTS = ("duckdb", *_MODULES)
_OTHER_NAMES = {"postgresql": "postgres", "databricks": "spark"}


def dialect_named(text: str) -> str:
    dialect = _OTHER_NAMES.get(text.lower(), text.lower())
    if dialect not in DIALECTS:
        raise unknown("dialect", text, DIALECTS)
    return dialect


def render(tree: Sql, dialect: str = "duckdb", *, pretty: bool = False) -> str:
    dialect = dialect_named(dialect)
    # Trees are built in DuckDB's dialect, so writing that one changes nothing and needs no copy.
    if dialect != "duckdb":
        tree = _loaded(dialect).rewrite(tree.copy())
    if pretty:
        tree = tree.transform(_with_line_breaks_kept)
    try:
        return tree.sql(dialect, copy=False, pretty=pretty, unsupported_level=ErrorLevel.RAISE)
    except UnsupportedError as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"This cannot be written in the {dialect} dialect: {reason}") from error


def _with_line_breaks_kept(node: Sql) -> Sql:
    """Indenting SQL that was written out already would put spaces into its names and strings."""
    if isinstance(node, exp.Var) and re.search(r"[`'\"]", node.name):
        return exp.Var(this=node.name.replace("\n", Generator.SENTINEL_LINE_BREAK))
    return node


def traits_of(dialect: str) -> Traits:
    return Traits() if dialect == "duckdb" else _loaded(dialect).traits


def _loaded(name: str) -> Dialect:
    dialect: Dialect = import_module(f"{__package__}.{_MODULES[name]}").DIALECTS[name]
    return dialect


_WRITES = (exp.DML, exp.DDL, exp.Into, exp.Command)


def parse_condition(text: str, dialect: str, flag: str) -> Sql:
    tree = _parse(text, dialect, flag)
    if not isinstance(tree, exp.Condition):
        raise InputError(f'{flag} takes a SQL condition such as "age > 30", not {text!r}.')
    return tree


def parse_query(text: str, dialect: str, flag: str) -> Sql:
    tree = _parse(text, dialect, flag)
    if not isinstance(tree, exp.Query):
        raise InputError(f"{flag} takes a SELECT statement, not {text!r}.")
    return tree


def _parse(text: str, dialect: str, flag: str) -> Sql:
    """Parse the user's SQL, which may only read."""
    try:
        trees = [tree for tree in sqlglot.parse(text, read=dialect) if tree]
    except sqlglot.errors.SqlglotError as error:
        found = getattr(error, "errors", None)
        where = f" near {found[0]['highlight']!r}" if found else ""
        raise InputError(f"{flag} is not valid SQL{where}: {text!r}") from error
    if len(trees) != 1 or trees[0].find(*_WRITES):
        raise InputError(f"{flag} must be one piece of SQL that only reads, not {text!r}.")
    return as_typed(trees[0])
