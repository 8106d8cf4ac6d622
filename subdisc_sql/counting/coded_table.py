"""A population's rows with each column replaced by the code of its bin.

Codes are small whole numbers, so the table is quick to scan again and again, and rows that have
the same codes can be merged into one. A column's codes are in the field `k0`, `k1` and so on.
"""

import random
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

from sqlglot import exp

from subdisc_sql.counting.bins import Binning
from subdisc_sql.engines.base import Engine
from subdisc_sql.queries.build import Sql, aliased, column, folded, named, sql
from subdisc_sql.sources.population import Population

HASH_MODULUS = 2**31 - 1


def key(position: int) -> str:
    """The name of the field that holds a column's codes."""
    return f"k{position}"


@dataclass(frozen=True)
class CodedTable:
    """Rows with codes in the fields `keys`. `source` goes in FROM.

    Each method gives a new table, which is only a query until it is `materialised`.
    """

    engine: Engine
    source: Sql
    keys: tuple[str, ...]

    @classmethod
    def of(
        cls,
        population: Population,
        binning: Binning,
        *,
        also: Iterable[str] = (),
        extra: Mapping[str, Sql] | None = None,
    ) -> Self:
        """Add codes to `Population.rows`, which `also` reads these columns and has the `extra`."""
        codes = {
            at: bins.code(population.field, binning.codes(at))
            for at, bins in enumerate(binning.columns)
        }
        names = [*(bins.column.name for bins in binning.columns), *also]
        return cls.of_codes(population, codes, names, extra)

    @classmethod
    def of_codes(
        cls,
        population: Population,
        codes: Mapping[int, Sql],
        names: Iterable[str],
        extra: Mapping[str, Sql] | None = None,
    ) -> Self:
        """Add codes that the caller has written, by position. They read the columns in `names`."""
        fields = {key(at): code for at, code in codes.items()}
        rows = population.rows(names, extra=extra)
        query = sql("SELECT *, :codes FROM :rows", codes=_named(fields), rows=rows)
        return cls(population.engine, aliased(query), tuple(fields))

    def select(self, fields: Mapping[str, Sql], where: Sql | None = None) -> Self:
        """Keep the codes and these fields, of the rows that pass the test."""
        return self._query(fields, where)

    def merged(self, by: Sequence[str], sums: Mapping[str, Sql], where: Sql | None = None) -> Self:
        """Merge the rows that share their codes and the fields `by`, and give each these `sums`."""
        fields = {name: column(name) for name in by}
        return self._query({**fields, **sums}, where, groups=[*by, *self.keys])

    @property
    def query(self) -> Sql:
        return sql("SELECT * FROM :rows", rows=self.source)

    def materialised(self) -> Self:
        """Write the rows to a scratch table."""
        return replace(self, source=self.engine.materialise(self.query))

    def count(self) -> int:
        return int(self.engine.rows(sql("SELECT count(*) FROM :rows", rows=self.source))[0][0])

    def content_hash(self, *others: Sql) -> Sql:
        """Hash some whole numbers and a row's codes, by arithmetic that is the same everywhere."""
        factors = random.Random(0)
        # Factors over 2^31 make every engine work in 64 bits.
        terms = [
            sql(":x * :a % :p", x=each, a=2**31 + factors.getrandbits(31), p=HASH_MODULUS)
            for each in (*others, *map(column, self.keys))
        ]
        return sql(":total % :p", total=folded(exp.Add, terms), p=HASH_MODULUS)

    def _query(
        self, fields: Mapping[str, Sql], where: Sql | None, groups: Sequence[str] = ()
    ) -> Self:
        query = sql(
            "SELECT :fields FROM :rows WHERE :kept" + " GROUP BY :groups" * bool(groups),
            fields=[*_named(fields), *map(column, self.keys)],
            rows=self.source,
            kept=where or exp.true(),
            groups=[column(each) for each in groups],
        )
        return replace(self, source=aliased(query))


def _named(fields: Mapping[str, Sql]) -> list[Sql]:
    return [
        value if isinstance(value, exp.Column) and value.name == name else named(value, name)
        for name, value in fields.items()
    ]
