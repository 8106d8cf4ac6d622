"""What dialects share: rewrites of a tree, and the traits that decide a query's shape."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from sqlglot import exp

from subdisc_sql.queries.build import Sql, sql


@dataclass(frozen=True)
class Traits:
    """What a dialect allows in a query's shape. The defaults are DuckDB's."""

    # Whether SELECT * can leave out some columns.
    excludes_columns: bool = True
    # Whether a lateral join should hold working columns instead.
    hides_in_lateral_joins: bool = False
    # Whether a subquery's expressions are copied into every use, unless it has an OFFSET.
    inlines_subqueries: bool = False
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
_COMPARISONS = (exp.EQ, exp.NEQ, exp.GT, exp.GTE, exp.LT, exp.LTE, exp.In, exp.Between)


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


def is_compared(node: Sql) -> bool:
    while isinstance(node.parent, exp.Paren):
        node = node.parent
    return isinstance(node.parent, _COMPARISONS)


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
