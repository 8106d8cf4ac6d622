"""From the user's options to a population: above all, its target."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from sqlglot import exp

from subdisc_sql.columns import Column, Kind, Skipped, with_inputs
from subdisc_sql.engines.dialects.registry import parse_condition, render
from subdisc_sql.errors import InputError, unknown
from subdisc_sql.model.conditions import Term
from subdisc_sql.model.messages import Message, announce
from subdisc_sql.model.options import Options
from subdisc_sql.queries.build import (
    Sql,
    all_of,
    any_of,
    column,
    folded,
    sql,
    without_nan,
)
from subdisc_sql.sources.derived import check_names, with_field
from subdisc_sql.sources.population import Population
from subdisc_sql.sources.relation import (
    MAX_COLUMNS,
    Relation,
    on_source,
)
from subdisc_sql.sources.rule_text import RuleReader
from subdisc_sql.sources.target_source import TargetSource, select_scope
from subdisc_sql.targets.base import Source, Target
from subdisc_sql.targets.classes import ClassTarget
from subdisc_sql.targets.registry import read_target

# pandas saves a frame's index to Parquet as a last column with this name.
_SAVED_INDEX = "__index_level_"


def select_population(relation: Relation, options: Options) -> Population:
    """The population to mine, which has something to explain."""
    population = labelled_rows(relation, options)
    population.target.check_minable(population.everything, options)
    return population


def labelled_rows(
    relation: Relation, options: Options, read: Callable[[Source], Target] = read_target
) -> Population:
    """The rows that have a target, whatever classes they hold."""
    if options.memberships:
        return _membership_population(relation, options)
    if len(relation.columns) > MAX_COLUMNS:
        raise InputError(
            f"The table has {len(relation.columns):,} columns; the limit is {MAX_COLUMNS:,}."
        )
    check_names(relation, (*options.ignore, *options.keep, *options.categorical))
    text = _last_column(relation, options) if options.target is None else options.target
    relation = with_field(relation.with_mentioned(options.where), text)
    scope = select_scope(relation, row_filters(relation, options), options)
    source = TargetSource(relation, scope, text, options)
    target = read(source)
    relation = source.relation
    # One field of a struct says no more about the others than one column does.
    computed = [each for each in relation.derived if each.recipe != "field"]
    of_target = with_inputs(computed, source.used)
    taken = {*of_target, options.count, options.weight, *options.ignore}
    chosen = [each for each in relation.columns if each.name in (relation.only or [each.name])]
    telling = [
        Skipped.unless_kept(each.name, "derived from the target's columns")
        for each in relation.derived
        if with_inputs(relation.derived, [each.name]) & of_target
        and each.name not in (*taken, *options.keep)
    ]
    taken |= {each.column for each in telling}
    others = [each for each in chosen if each.name not in taken]
    left_out = source.rows_without_target()
    return Population(
        relation,
        target,
        condition=all_of([*source.required, *scope.conditions]),
        features=tuple(each for each in others if each.kind is not Kind.OTHER),
        count=scope.count,
        weight=scope.weight,
        weight_unit=scope.weight_unit,
        skipped=(
            *telling,
            *(Skipped.unsupported(each) for each in others if each.kind is Kind.OTHER),
        ),
        rows_without_target=left_out,
        notes=(*_notes(text, left_out, options), *source.notes),
    )


def row_filters(relation: Relation, options: Options) -> list[Sql]:
    """The conditions that `--within` and `--where` put on the source's rows."""
    tests, reader = [], RuleReader(relation, "--where")
    if options.within_sql:
        tests.append(parse_condition(options.within_sql, relation.engine.dialect, "--within"))
    if options.where is not None:
        tests.append(reader.filter(options.where))
    for note in reader.notes:
        announce(note)
    return [on_source(test, relation) for test in tests]


def _notes(name: str, left_out: int, options: Options) -> Iterator[Message]:
    if options.within:
        yield Message(f"All figures are within {options.within_text}.")
    if options.target is None:
        yield Message(f"The target is the last column, {name!r}.", "Choose another with --target.")
    if left_out:
        rows = "1 row has" if left_out == 1 else f"{left_out:,} rows have"
        yield Message(f"{rows} no target, and {'was' if left_out == 1 else 'were'} left out.")


def _last_column(relation: Relation, options: Options) -> str:
    named = (options.count, options.weight, options.treatment, options.slope_on, options.event)
    passed_over = (*named, *options.ignore, *(each.name for each in relation.derived))
    for each in reversed(relation.columns):
        if each.name not in passed_over and not each.name.startswith(_SAVED_INDEX):
            return each.name
    raise InputError("The table has no column that could be the target.")


def membership_terms(columns: Iterable[Column]) -> dict[str, list[Term]]:
    """The terms of each attribute, from columns of memberships that are named Attribute_Term."""
    attributes: dict[str, list[Term]] = {}
    for each in columns:
        attribute, _, label = each.name.partition("_")
        if attribute and label and each.kind.is_number:
            attributes.setdefault(attribute, []).append(Term(label, degree_column=each.name))
    return attributes


def _membership_population(relation: Relation, options: Options) -> Population:
    """The target is an attribute, whose terms are fuzzy classes, or any ordinary target."""
    left_out = {*options.ignore, options.count, options.weight}
    columns = [each for each in relation.columns if each.name not in left_out]
    attributes = membership_terms(columns)
    if not attributes:
        raise InputError(
            "--memberships needs numeric columns named Attribute_Term, such as Outlook_Sunny."
        )
    last = columns[-1].name.partition("_")[0]
    name = last if options.target is None else options.target
    ordinary = replace(options, memberships=False)
    if name in attributes and not relation.has_column(name):
        population = _with_fuzzy_classes(relation, name, attributes[name], ordinary)
    elif name.isidentifier() and options.target and not relation.has_column(name):
        raise unknown("attribute or column", name, [*attributes, *(c.name for c in columns)])
    else:
        population = labelled_rows(relation, ordinary)
    _check_degrees(population, [term for terms in attributes.values() for term in terms])
    return population


def _with_fuzzy_classes(
    relation: Relation, name: str, terms: list[Term], options: Options
) -> Population:
    """A row's crisp class is its strongest, the first of equals. With none, it has no target."""
    degrees = tuple(sql("COALESCE(:x, 0)", x=_degree(relation, term)) for term in terms)
    has_class = sql("NULLIF(:total, 0) <> 0", total=folded(exp.Add, degrees))
    as_target = replace(options, target=render(has_class, relation.engine.dialect))
    population = labelled_rows(relation, replace(as_target, target_type=None))
    tests = tuple(
        all_of(
            [sql(":own > :other", own=own, other=other) for other in degrees[:at]]
            + [sql(":own >= :other", own=own, other=other) for other in degrees[at + 1 :]]
        )
        for at, own in enumerate(degrees)
    )
    notes = population.notes
    if options.target is None:
        notes = (
            Message(f"The target is the last attribute, {name!r}.", "Choose with --target."),
            *notes,
        )
    target = ClassTarget(name, tuple(term.label for term in terms), tests, degrees=degrees)
    return replace(population, target=target, notes=notes)


def _degree(relation: Relation, term: Term) -> Sql:
    held = relation.column(term.degree_column or "")
    return sql("CAST(:x AS DOUBLE)", x=without_nan(column(held.name), held.kind))


def _check_degrees(population: Population, terms: list[Term]) -> None:
    relation = population.relation
    degrees = [_degree(relation, term) for term in terms]
    query = sql(
        "SELECT :degrees FROM :source WHERE :condition AND :out_of_range LIMIT 1",
        out_of_range=any_of([sql(":x < 0 OR :x > 1", x=degree) for degree in degrees]),
        degrees=degrees,
        source=relation.source,
        condition=population.condition,
    )
    for row in relation.engine.rows(query):
        for term, degree in zip(terms, row, strict=True):
            if degree is not None and not 0 <= degree <= 1:
                raise InputError(
                    f"Memberships run from 0 to 1, but {term.degree_column!r} holds {degree:g}. "
                    "Rename the column without an underscore, or --ignore it."
                )
