"""Blanking quasi-identifiers until every group has k people and l values of each secret."""

from collections.abc import Sequence
from dataclasses import dataclass

from subdisc_sql.queries.build import Sql, aliased, all_of, case, column, named, sql

_IS_SAFE, _SIZE = "subdisc_is_safe", "subdisc_size"


@dataclass(frozen=True)
class GroupLimits:
    """Each group of the `quasi` columns needs `k` people, and `diversity` values of each secret.

    The `secrets` and the `person` are expressions on the rows. Without one, each row is a person.
    """

    quasi: Sequence[str]
    k: int
    diversity: int
    secrets: Sequence[Sql]
    person: Sql | None

    def blanked(self, query: Sql, names: Sequence[str], order: Sequence[str]) -> Sql:
        """Blank the columns of `order`, one after another, in the rows of groups that fall short.

        If those with all of them blank still do, the next smallest group joins them.
        """

        def blanking(rows: Sql, is_safe: Sql, own: Sequence[str]) -> Sql:
            fields = [
                named(case([(is_safe, column(name))]), name) if name in own else column(name)
                for name in names
            ]
            return sql("SELECT :fields FROM :rows", fields=fields, rows=aliased(rows))

        for name in order:
            query = blanking(*self._judged(query), [name])
        query, is_safe = self._judged(query)
        keys = list(map(column, self.quasi))
        sized = sql(
            "SELECT *, :is_safe, :size FROM :rows",
            is_safe=named(sql("CASE WHEN :x THEN 1 ELSE 0 END", x=is_safe), _IS_SAFE),
            size=named(self._in_group("count(*)"), _SIZE),
            rows=aliased(query),
        )
        fixed = [column(name) for name in self.quasi if name not in order]
        window = "PARTITION BY :fixed" if fixed else ""
        is_spared = sql(
            f"min({_IS_SAFE}) OVER ({window}) = 1"
            f" OR dense_rank() OVER ({window} ORDER BY {_IS_SAFE}, {_SIZE}, :keys) > 2",
            fixed=fixed,
            keys=keys,
        )
        return blanking(sized, is_spared, order)

    def _judged(self, query: Sql) -> tuple[Sql, Sql]:
        """The rows, and the test on them of whether a row's group meets the limits."""
        firsts: list[Sql] = []

        def different(value: Sql, counts: Sql, *apart: Sql) -> Sql:
            """Not every engine has count(DISTINCT) as a window, so one row of each is counted."""
            place = column(f"subdisc_first_{len(firsts)}")
            keys = [*map(column, self.quasi), value, *apart]
            numbering = "row_number() OVER (PARTITION BY :keys ORDER BY :x)"
            firsts.append(named(sql(numbering, keys=keys, x=value), place.name))
            is_counted = sql(
                ":counts AND (:place = 1 OR :x IS NULL)", counts=counts, place=place, x=value
            )
            return self._in_group("sum(CASE WHEN :x THEN 1 ELSE 0 END)", x=is_counted)

        size = different(self.person, sql("TRUE")) if self.person else self._in_group("count(*)")
        tests = [sql(":size >= :k", size=size, k=self.k)]
        for secret in self.secrets if self.diversity else ():
            is_known = sql(":y IS NOT NULL", y=secret)
            counts = [different(secret, is_known)]
            if self.person:
                apart = sql("CASE WHEN :x THEN 1 ELSE 0 END", x=is_known)
                counts.append(different(self.person, is_known, apart))
            tests += [sql(":count >= :least", count=x, least=self.diversity) for x in counts]
        if firsts:
            query = sql("SELECT *, :firsts FROM :rows", firsts=firsts, rows=aliased(query))
        return query, all_of(tests)

    def _in_group(self, aggregate: str, **parts: Sql) -> Sql:
        keys = list(map(column, self.quasi))
        return sql(f"{aggregate} OVER (PARTITION BY :keys)", keys=keys, **parts)
