"""What the columns hold: how many values, and which. Each column is asked about once."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from subdisc_sql.arrays import batched
from subdisc_sql.columns import Column
from subdisc_sql.methods.auditing import limits
from subdisc_sql.queries.build import Sql, sql, union_all
from subdisc_sql.sources.population import Population

_COLUMNS_AT_ONCE = 50
# Beyond this, counting the values of several columns at once takes too much memory.
_MOST_ROWS_AT_ONCE = 50_000


class ValueCounts(NamedTuple):
    """A column's `distinct` values, the rows in which one is `present`, and a number's ends."""

    distinct: int
    present: int
    lowest: Any = None
    highest: Any = None

    @property
    def is_nearly_unique(self) -> bool:
        is_enough = self.present >= limits.FEWEST_ROWS_OF_AN_IDENTIFIER
        return is_enough and self.distinct > limits.NEARLY_UNIQUE * self.present


@dataclass(frozen=True)
class Survey:
    """Counts the values of some `rows`, and remembers the answers."""

    rows: Population
    _counts: dict[str, ValueCounts] = field(default_factory=dict)
    _commonest: dict[str, dict[str, int]] = field(default_factory=dict)

    def of_subset(self, rows: Population) -> "Survey":
        """The survey of some of the rows, which is this one if they are all."""
        return self if rows.size == self.rows.size else Survey(rows)

    def counts(self, columns: Sequence[Column]) -> dict[Column, ValueCounts]:
        def aggregates(source: Column) -> list[Sql]:
            ends = ("min(:x)", "max(:x)") * source.kind.is_number
            value = self.rows.field(source.name)
            return [sql(each, x=value) for each in ("count(DISTINCT :x)", "count(:x)", *ends)]

        new = [each for each in columns if each.name not in self._counts]
        for batch in batched(new, _COLUMNS_AT_ONCE if self.rows.size <= _MOST_ROWS_AT_ONCE else 1):
            wanted = {each.name: aggregates(each) for each in batch}
            query = sql(
                "SELECT :wanted FROM :rows",
                wanted=[each for own in wanted.values() for each in own],
                rows=self.rows.rows(wanted),
            )
            found = iter(self.rows.engine.rows(query)[0])
            for name, own in wanted.items():
                distinct, present, *ends = (next(found) for _ in own)
                self._counts[name] = ValueCounts(int(distinct), int(present), *ends)
        return {each: self._counts[each.name] for each in columns}

    def commonest(
        self, columns: Sequence[Column], most: int = limits.MOST_RANGE_LABELS
    ) -> dict[str, dict[str, int]]:
        """The commonest values of each column as text, with their rows. The default is the most."""
        query = """SELECT * FROM (
            SELECT :at AS item, label, count(*) AS n
            FROM (SELECT CAST(:x AS TEXT) AS label FROM :rows) AS labels
            WHERE label IS NOT NULL GROUP BY label ORDER BY n DESC, label LIMIT :most
        ) AS commonest"""
        rows, limit = self.rows, limits.MOST_RANGE_LABELS
        new = [each.name for each in columns if each.name not in self._commonest]
        for batch in batched(new, _COLUMNS_AT_ONCE):
            parts = [
                sql(query, at=at, x=rows.field(name), rows=rows.rows([name]), most=limit)
                for at, name in enumerate(batch)
            ]
            found = rows.engine.rows(union_all(parts))
            self._commonest.update({name: {} for name in batch})
            for at, label, size in sorted(found, key=lambda row: (-row[2], row[1])):
                self._commonest[batch[at]][label] = int(size)
        return {x.name: dict([*self._commonest[x.name].items()][:most]) for x in columns}
