"""The unit of a table: what its rows are independent observations of."""

from dataclasses import dataclass

from subdisc_sql.columns import Kind
from subdisc_sql.queries.build import Sql, sql

# The value of `--unit` that takes every row as independent.
NO_UNIT = "none"
_MODULUS = 2**31 - 1


@dataclass(frozen=True)
class Unit:
    """Rows with the same `key`, an expression on the source's columns, are one unit.

    A row whose key is NULL is a unit by itself. `noun` is what the units are called after their
    number, as in "8,100 customer_id". Given to `--unit`, it names the same unit again.
    `column` is the source's column that they come from, if one.
    `kind` is the key's. Blocks of time may be too short to test some columns, the `untested`.
    A large table that is there several times over has no keys: each row is one unit with its
    `copies`, which count the row itself.
    """

    key: Sql
    noun: str
    column: str | None = None
    kind: Kind = Kind.INTEGER
    untested: frozenset[str] = frozenset()
    copies: int = 1

    @property
    def hash(self) -> Sql:
        """A whole number below 2^31 - 1 for each key, the same on every engine. NULL stays NULL."""
        if self.kind is Kind.TEXT:
            digits = "translate(substr(md5(CAST(:x AS TEXT)), 1, 9), 'abcdef', '012345')"
            number = sql(f"CAST({digits} AS BIGINT)", x=self.key)
        elif self.kind is Kind.BOOLEAN or self.kind is Kind.HAS:
            number = sql("CASE WHEN :x THEN 1 WHEN NOT :x THEN 0 END", x=self.key)
        else:
            value = sql("epoch(:x)", x=self.key) if self.kind.is_temporal else self.key
            number = sql(
                "CAST(floor(LEAST(:size, 4e18)) AS BIGINT) % :modulus",
                size=sql("abs(CAST(:x AS DOUBLE))", x=value),
                modulus=_MODULUS,
            )
            number = sql("CASE WHEN :x IS NOT NULL THEN :n END", x=self.key, n=number)
        return sql("(:n + 1) * 2654435761 % :modulus", n=number, modulus=_MODULUS)
