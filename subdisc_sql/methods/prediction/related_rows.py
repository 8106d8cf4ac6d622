"""Exported SQL that computes a run's aggregates of related tables, and no others."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from sqlglot import exp

from subdisc_sql.columns import Column, Kind, needed
from subdisc_sql.engines.base import Engine
from subdisc_sql.errors import InputError, unknown
from subdisc_sql.methods.prediction.scoring import Input, Threshold, scored_rows
from subdisc_sql.model.messages import Message, announce
from subdisc_sql.model.related import AsOf, RelatedColumn, Relationships, related_columns
from subdisc_sql.queries.build import Sql, name, sql, table
from subdisc_sql.results.rule_set import RuleSet, Run
from subdisc_sql.sources.databases import table_parts
from subdisc_sql.sources.options import as_list
from subdisc_sql.sources.related.as_of import NO_CUT, TODAY, fixed_as_of
from subdisc_sql.sources.related.given import given_source
from subdisc_sql.sources.related.statements import Statements, widened
from subdisc_sql.text import listed

_WIDENED = "with_aggregates"


@dataclass(frozen=True)
class RelatedSteps:
    """The `columns` of related tables that some rules test, at the as-of of `relationships`.

    With `is_today`, the query takes the day on which it runs for the as-of. `tables` are to be
    read in place of the run's.
    """

    rule_set: RuleSet
    relationships: Relationships
    columns: tuple[RelatedColumn, ...]
    is_today: bool = False
    tables: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, run: Run, as_of: Any = None, related: Any = None) -> Self:
        """`as_of` replaces the run's: a date, a number, a column of the scored table, or today."""
        mined = run.relationships
        if mined is None and (as_of is not None or related):
            raise InputError("--as-of and --related concern related tables, and the run has none.")
        mined = mined or Relationships(())
        columns = tuple(related_columns(needed(run.derived, run.rule_set.columns)))
        used = mined.serving(columns)
        if as_of is not None and used.as_of:
            used = replace(used, as_of=_in_place_of(used.as_of, as_of))
        return cls(
            run.rule_set, used, columns, str(as_of).lower() == TODAY, _tables(related, mined)
        )

    @property
    def kinds(self) -> dict[str, Kind]:
        """What the scored table must have beside the keys: any column that is the as-of."""
        as_of = self.relationships.as_of
        if not (self.columns and as_of and as_of.column):
            return {}
        return {as_of.column: Kind.OTHER if as_of.spelling else as_of.kind}

    def check(self, engine: Engine, columns: Sequence[Column], scored: str) -> None:
        """Refuse a database that lacks a related table, or a table without a key or the as-of."""
        wanted = {*self.kinds, *(key for each in self.columns for key in each.inputs)}
        if missing := sorted(wanted - {each.name for each in columns}):
            raise InputError(f"The related tables need {listed(missing)}, which {scored} lacks.")
        for own_name, source in self._sources(engine.dialect).items():
            if not (isinstance(source, exp.Table) and isinstance(source.this, exp.Identifier)):
                continue
            if not engine.find_table([each.name for each in source.parts]):
                raise InputError(
                    f"The rules need a table {source.name!r}, which {engine.location} lacks. "
                    f"Name another with --related {own_name}=TABLE."
                )

    def scored(
        self,
        rows: Input,
        dialect: str,
        threshold: Threshold | None,
        kept: Sequence[Sql] | None = None,
    ) -> Sql:
        """The `scored_rows`, after a named step for each related table and one that joins them."""
        rows, steps = self._joined_to(rows, dialect) if self.columns else (rows, [])
        rows = rows.with_derived(self.rule_set, dialect)
        query = scored_rows(self.rule_set, rows, dialect, threshold, kept)
        if steps:
            own = query.args["with_"].expressions if query.args.get("with_") else []
            query.set("with_", exp.With(expressions=[*steps, *own]))
        return query

    def _joined_to(self, rows: Input, dialect: str) -> tuple[Input, list[exp.CTE]]:
        self._announce(dialect)
        today = sql("CURRENT_DATE") if self.is_today else None
        statements = Statements(self.relationships, self._sources(dialect), rows.value, today)
        summaries = statements.summaries({each.name: each.aggregate for each in self.columns})
        by_step = {f"{each.rows.table}_summary": each for each in summaries}
        queries = {step: each.query(rows.source) for step, each in by_step.items()}
        joined = {step: (each, table(step)) for step, each in by_step.items()}
        queries[_WIDENED] = widened(rows.source, joined, [each.name for each in self.columns])
        for query in queries.values():
            if dialect == "clickhouse" and any(each.side for each in query.find_all(exp.Join)):
                # Otherwise a row without a match would get zeros and empty text.
                query.set("settings", [sql("join_use_nulls = 1")])
        steps = [
            exp.CTE(this=x, alias=exp.TableAlias(this=name(key))) for key, x in queries.items()
        ]
        # They hold no NaN, which is all that the kind of a column decides in scoring.
        kinds = {**rows.kinds, **{each.name: Kind.OTHER for each in self.columns}}
        return replace(rows, source=table(_WIDENED), kinds=kinds), steps

    def _sources(self, dialect: str) -> dict[str, Sql]:
        return {
            each.name: table(*table_parts(self.tables[each.name], dialect))
            if each.name in self.tables
            else given_source(each, dialect) or table(each.name)
            for each in self.relationships.tables
        }

    def _announce(self, dialect: str) -> None:
        for each in self.relationships.tables:
            if each.name not in self.tables and given_source(each, dialect) is None:
                fact = (
                    f"The query reads a table called {each.name!r}, for the rows of {each.source}."
                )
                announce(Message(fact, f"Name another with --related {each.name}=TABLE."))
        as_of = self.relationships.as_of
        if as_of and not as_of.column and not self.is_today:
            moving = ", such as today" if as_of.kind.is_temporal else ""
            fact = f"The query counts related rows from before {as_of.text}."
            announce(Message(fact, f"Give another with --as-of{moving}."))


def _in_place_of(mined: AsOf, asked: Any) -> AsOf:
    if str(asked) == mined.column:
        return mined
    if str(asked).lower() == NO_CUT:
        raise InputError("A query needs an as-of to count back from: a date, a column, or today.")
    # No table is at hand, so a column is taken to hold what the run's as-of did, and to have gaps.
    by_column = AsOf(mined.kind, column=str(asked), has_gaps=True, spelling=mined.spelling)
    given = fixed_as_of(asked) or by_column
    if given.kind.is_number != mined.kind.is_number:
        scale = "a day number" if mined.kind.is_number else "a date"
        raise InputError(f"--as-of must be {scale}, as in the run, and not {asked!r}.")
    return given


def _tables(related: Any, mined: Relationships) -> dict[str, str]:
    """The tables that were given, by the names of the run's. One may have that very name."""
    if not isinstance(related, Mapping):
        parts = (each.rpartition("=") for each in as_list(related))
        related = {own.strip() or new.rpartition(".")[2]: new.strip() for own, _, new in parts}
    names = [each.name for each in mined.tables]
    for own in related.keys() - names:
        raise unknown("related table", own, names)
    return {own: str(new) for own, new in related.items()}
