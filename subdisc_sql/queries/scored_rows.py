"""A table's rows with their predictions, as one query."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from sqlglot import exp

from subdisc_sql.errors import InputError
from subdisc_sql.queries.build import Sql, aliased, column, name, named, sql, table
from subdisc_sql.queries.scoring import Steps, Threshold, score
from subdisc_sql.queries.spelling.traits import Traits, traits_of
from subdisc_sql.rules.columns import Kind
from subdisc_sql.rules.rule_set import RuleSet

MAX_RULES = 5_000


@dataclass(frozen=True)
class Input:
    """The rows to score. `source` stands after FROM, and `kinds` holds its known columns.

    `stand_ins` take the place of columns in the rules' conditions.
    """

    source: Sql
    kinds: Mapping[str, Kind]
    stand_ins: Mapping[str, Sql] = field(default_factory=dict)

    def value(self, name: str) -> Sql:
        return self.stand_ins[name].copy() if name in self.stand_ins else column(name)


def wanted_names(rule_set: RuleSet) -> list[str]:
    return ["predicted", *(f"p_{label}" for label in rule_set.labels), "fired_rules"]


def added_names(rule_set: RuleSet, taken: Iterable[str], dialect: str) -> list[str]:
    """The names of the added columns. One that is taken, in any case, gains an underscore."""
    traits = traits_of(dialect)
    used = {each.casefold() for each in taken}
    names = []
    for wanted in wanted_names(rule_set):
        suffix = ""
        while (found := traits.fitted(wanted, suffix)).casefold() in used:
            suffix += "_"
        used.add(found.casefold())
        names.append(found)
    return names


def scored_rows(
    rule_set: RuleSet,
    rows: Input,
    dialect: str,
    threshold: Threshold | None = None,
    kept: Sequence[str] | None = None,
) -> Sql:
    """The `kept` columns, or else all that the source has, followed by the `added_names`."""
    if len(rule_set.rules) > MAX_RULES:
        raise InputError(
            f"The run has {len(rule_set.rules):,} rules; the limit for predicting is "
            f"{MAX_RULES:,}. Mine again with --top, or a higher --min-support."
        )
    prefix = "subdisc_"
    while any(each.casefold().startswith(prefix) for each in rows.kinds):
        prefix += "_"
    steps = Steps(prefix)
    floats = {each for each, kind in rows.kinds.items() if kind is Kind.FLOAT}
    values = score(steps, rule_set, rows.value, floats - set(rows.stand_ins), threshold)
    names = added_names(rule_set, rows.kinds, dialect)
    added = [named(value, alias) for value, alias in zip(values, names, strict=True)]
    traits = traits_of(dialect)
    arranged = _with_lateral_joins if traits.hides_in_lateral_joins else _with_named_steps
    return arranged(rows.source, steps, traits, kept, added)


def _with_named_steps(
    source: Sql, steps: Steps, traits: Traits, kept: Sequence[str] | None, added: list[Sql]
) -> Sql:
    definitions = []
    for number, step in enumerate(steps.steps, 1):
        query = sql("SELECT *, :fields FROM :source", fields=_fields(step), source=source)
        source = table(f"subdisc_step_{number}")
        alias = exp.TableAlias(this=name(source.name))
        definitions.append(exp.CTE(this=_fenced(query, traits), alias=alias))
    working = [column(key) for step in steps.steps for key in step]
    hidden = working if traits.excludes_columns else []
    own = [exp.Star(except_=hidden)] if kept is None else [column(each) for each in kept]
    query = sql("SELECT :fields FROM :source", fields=[*own, *added], source=source)
    query.set("with_", exp.With(expressions=definitions))
    return query


def _with_lateral_joins(
    source: Sql, steps: Steps, traits: Traits, kept: Sequence[str] | None, added: list[Sql]
) -> Sql:
    rows = aliased(sql("SELECT * FROM :source", source=source), "source")
    everything = exp.Column(this=exp.Star(), table=name("source"))
    own = [everything] if kept is None else [column(each) for each in kept]
    query = sql("SELECT :fields FROM :rows", fields=[*own, *added], rows=rows)
    for number, step in enumerate(steps.steps, 1):
        values = exp.Subquery(this=_fenced(exp.Select(expressions=_fields(step)), traits))
        lateral = exp.Lateral(this=values, alias=exp.TableAlias(this=name(f"step_{number}")))
        query.append("joins", exp.Join(this=lateral, kind="CROSS"))
    return query


def _fields(step: Mapping[str, Sql]) -> list[Sql]:
    return [named(value, alias) for alias, value in step.items()]


def _fenced(query: Sql, traits: Traits) -> Sql:
    if traits.inlines_subqueries:
        query.set("offset", exp.Offset(expression=exp.Literal.number(0)))
    return query
