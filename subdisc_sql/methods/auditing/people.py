"""People who have several rows. Disclosure happens to them, so they are what an audit counts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from subdisc_sql.arrays import batched
from subdisc_sql.columns import Column, Kind
from subdisc_sql.errors import InputError
from subdisc_sql.methods.auditing import limits
from subdisc_sql.model.units import NO_UNIT
from subdisc_sql.queries.build import Sql, aliased, all_of, call, column, literal, named, sql
from subdisc_sql.sources.key_names import names_person
from subdisc_sql.sources.population import Population


@dataclass(frozen=True)
class People:
    """Rows that share a value of `key` are one person's. A row without one stands alone."""

    rows: Population
    key: Column | None = None

    @classmethod
    def of(cls, rows: Population, unit: str | None) -> "People":
        """By `--unit`, or else by the column whose name says that it is a person's key."""
        relation = rows.relation
        if unit is not None:
            if unit == NO_UNIT and not relation.has_column(unit):
                return cls(rows)
            if (key := relation.column(unit)).kind is Kind.OTHER:
                raise InputError(f"--unit cannot group by {unit!r}, which holds {key.type_name}.")
            return cls(rows, key)
        keys = [x for x in relation.columns if x.kind is not Kind.OTHER and names_person(x.name)]
        # An `id` beside a `patient_id` numbers the rows, and a few repeats in it are mistakes.
        found = [
            each
            for each in (cls(rows, key) for key in keys)
            if limits.FEWEST_PEOPLE <= each.count <= limits.NEARLY_UNIQUE * rows.size
        ]
        return max(found, key=lambda each: each.count, default=cls(rows))

    @cached_property
    def count(self) -> int:
        return self.counts([sql("TRUE")])[0] if self.key else self.rows.size

    @property
    def person(self) -> Sql:
        """The key, on the source's columns."""
        return column(self.key.name) if self.key else sql("CAST(NULL AS INTEGER)")

    def counts(self, tests: Sequence[Sql]) -> list[int]:
        """How many people have a row that passes each test."""
        found: list[int] = []
        for batch in batched(tests, self.rows.engine.batch_width // 2):
            query = sql(
                "SELECT :counts FROM :source WHERE :wanted",
                counts=[counting_people(self.person, test) for test in batch],
                source=self.rows.relation.source,
                wanted=self.rows.condition,
            )
            found += map(int, self.rows.engine.rows(query)[0])
        return found

    def rows_of_enough(self, people: int) -> int:
        """The number of rows from which they surely belong to so many people."""
        if not self.key or people < 2:
            return people
        query = sql(
            "SELECT count(*) AS size FROM :rows WHERE person IS NOT NULL GROUP BY person"
            " ORDER BY size DESC LIMIT :most",
            rows=self.rows.rows(extra={"person": self.person}),
            most=people - 1,
        )
        return max(people, 1 + sum(int(size) for (size,) in self.rows.engine.rows(query)))

    def have_own_class(self, classed: Population) -> bool:
        """Whether two rows of one person agree in class clearly more often than any two rows."""
        if not self.key:
            return False
        query = sql(
            """SELECT sum(agreeing / (size - 1)), sum(size) FROM (
                 SELECT sum(n * (n - 1)) AS agreeing, sum(n) AS size FROM (
                   SELECT person, CAST(count(*) AS DOUBLE) AS n FROM :rows
                   WHERE person IS NOT NULL GROUP BY person, cls) AS cells
                 GROUP BY person HAVING sum(n) > 1) AS people""",
            rows=classed.rows(extra={"person": self.person}),
        )
        [(agreeing, size)] = classed.engine.rows(query)
        chance = float(((classed.totals.rows / classed.size) ** 2).sum())
        kappa = (agreeing / size - chance) / (1 - chance) if size else 0.0
        return bool(kappa > limits.LEAST_AGREEMENT)

    def one_row_each(self, seed: int) -> Population:
        """A row drawn for each person, in a scratch table."""
        relation = self.rows.relation
        content = [
            sql("CAST(:x AS TEXT)", x=column(each.name))
            for each in relation.columns
            if each.kind is not Kind.OTHER
        ]
        place = relation.unused_name("subdisc_place")
        drawn = sql(
            "row_number() OVER (PARTITION BY :person ORDER BY :draw)",
            person=self.person,
            draw=call("hash", call("hash", *content, literal(seed))),
        )
        fields = [column(each.name) for each in relation.columns]
        numbered = sql(
            "SELECT :fields, :place FROM :source WHERE :wanted",
            fields=fields,
            place=named(drawn, place),
            source=relation.source,
            wanted=self.rows.condition,
        )
        query = sql(
            "SELECT :fields FROM :rows WHERE :place = 1 OR :person IS NULL",
            fields=fields,
            rows=aliased(numbered),
            place=column(place),
            person=self.person,
        )
        copy = replace(relation, source=relation.engine.materialise(query), row_id=None)
        others = tuple(each for each in self.rows.features if each != self.key)
        return replace(self.rows, relation=copy, condition=sql("TRUE"), features=others)


def counting_people(person: Sql, test: Sql | None = None) -> Sql:
    """An aggregate: the people among the rows, or among those that pass a test."""
    tests = [test] if test else []
    return sql(
        "count(DISTINCT CASE WHEN :test THEN :x END) + count(CASE WHEN :is_alone THEN 1 END)",
        test=all_of(tests),
        x=person,
        is_alone=all_of([*tests, sql(":x IS NULL", x=person)]),
    )
