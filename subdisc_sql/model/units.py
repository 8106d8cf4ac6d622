"""The unit of a table: what its rows are independent observations of."""

from dataclasses import dataclass

from subdisc_sql.queries.build import Sql

# The value of `--unit` that takes every row as independent.
NO_UNIT = "none"


@dataclass(frozen=True)
class Unit:
    """Rows with the same `key`, an expression on the source's columns, are one unit.

    A row whose key is NULL is a unit by itself. `noun` is what the units are called after their
    number, as in "8,100 customer_id". Given to `--unit`, it names the same unit again.
    `column` is the source's column that they come from, if one.
    """

    key: Sql
    noun: str
    column: str | None = None
