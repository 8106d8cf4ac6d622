"""The differences between dialects that decide a query's shape, and that no rewrite can mend."""

from dataclasses import dataclass
from importlib import import_module


@dataclass(frozen=True)
class Traits:
    """The defaults are DuckDB's. A dialect that differs has its own `TRAITS`."""

    # Whether SELECT * can leave out some columns.
    excludes_columns: bool = True
    # Whether a lateral join should hold working columns instead.
    hides_in_lateral_joins: bool = False
    # Whether a subquery's expressions are copied into every use, unless it has an OFFSET.
    inlines_subqueries: bool = False
    # In bytes.
    longest_name: int | None = None

    def fitted(self, stem: str, ending: str = "") -> str:
        """A name with as much of the stem as there is room for."""
        room = None if self.longest_name is None else self.longest_name - len(ending)
        return stem.encode()[:room].decode(errors="ignore") + ending


def traits_of(dialect: str) -> Traits:
    if dialect == "duckdb":
        return Traits()
    return getattr(import_module(f"subdisc_sql.queries.spelling.{dialect}"), "TRAITS", Traits())
