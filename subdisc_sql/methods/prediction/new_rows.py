"""Other data, read and labelled as a run's own source was, and how it differs from that."""

from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike, fspath
from pathlib import Path
from typing import Any, TypeVar

from subdisc_sql.columns import Column, Kind, needed, parse_value, value_text
from subdisc_sql.errors import InputError, unknown
from subdisc_sql.methods.prediction.scoring import (
    Input,
    Selection,
    Threshold,
    added_names,
    scored_rows,
    wanted_names,
)
from subdisc_sql.model.conditions import columns_read
from subdisc_sql.model.messages import Message, announce
from subdisc_sql.model.options import QUESTION, WITHIN, Options
from subdisc_sql.model.related import RELATIONSHIPS, related_columns
from subdisc_sql.queries.build import (
    TYPE_NAMES,
    Sql,
    aliased,
    cast,
    column,
    literal,
    sql,
    without_nan,
)
from subdisc_sql.results.check import NewCategories
from subdisc_sql.results.comparison import Comparison
from subdisc_sql.results.provenance import Provenance
from subdisc_sql.results.rule_set import RuleSet, Run
from subdisc_sql.sources.databases import is_database
from subdisc_sql.sources.given_orders import with_earlier_orders
from subdisc_sql.sources.opening import open_source
from subdisc_sql.sources.options import COLUMN_CHOICES, SourceOptions, as_list
from subdisc_sql.sources.population import Population
from subdisc_sql.sources.readers.files import format_by_name
from subdisc_sql.sources.relation import Relation
from subdisc_sql.sources.targets import labelled_rows
from subdisc_sql.targets.registry import target_named
from subdisc_sql.text import counted, listed

# How values are written, unlike the layout of one file, holds for the next export too.
_CONVENTIONS = ("null", "decimal", "date_format", "first_year", "tidy", "notations")
_LABELLING = {*QUESTION, "memberships"} - {"where", "ignore", "keep", "categorical"}
_EXAMPLES = 5


_Rules = TypeVar("_Rules", RuleSet, Selection)


def expected_kinds(rule_set: RuleSet | Selection, *, whole: bool = False) -> dict[str, Kind]:
    """The source columns that the rules read, with the types that they had in training.

    `whole` adds those that only the run's target or filter reads, through a derived column.
    """
    derived = rule_set.derived if whole else needed(rule_set.derived, rule_set.columns)
    kinds = rule_set.columns | {key: kind for each in derived for key, kind in each.inputs.items()}
    names = {each.name for each in derived}
    return {name: kind for name, kind in kinds.items() if name not in names}


def reading_options(run: Run | Comparison, source: Any, given: SourceOptions) -> SourceOptions:
    """The caller's options, then those of the run's that suit this source."""
    reusable: Container[str] = ("null",)
    if isinstance(source, str | PathLike) and not is_database(source, given):
        if fspath(source) == run.source:
            reusable = SourceOptions.__annotations__.keys() - COLUMN_CHOICES
        else:
            reusable = (
                ("null", "tidy") if format_by_name(Path(source)) == "parquet" else _CONVENTIONS
            )
    stored: Any = {key: value for key, value in run.read_options.items() if key in reusable}
    # The run's filter may name an hour or a weekday.
    stored |= {key: value for key, value in run.read_options.items() if key == "time_zone"}
    if joined := run.relationships:
        stored[RELATIONSHIPS] = joined.serving(run.derived).to_dict()
    explicit = {key: value for key, value in given.items() if value is not None}
    options: SourceOptions = stored | explicit
    return options


def values_in_rules(run: Run | Comparison) -> dict[str, set[str]]:
    """The text of the values that the conditions of rules and steps name, by column."""
    rules = run.segments if isinstance(run, Comparison) else run.rule_set.voters
    named: dict[str, set[str]] = {}
    for condition in (each for rule in rules for each in rule.conditions):
        for part in condition.parts:
            values = part.value if isinstance(part.value, tuple) else (part.value,)
            texts = (value_text(value) for value in values if value is not None)
            named.setdefault(part.column, set()).update(texts)
    return named


def _known_values(run: Run | Comparison) -> dict[str, set[str]]:
    """The text of the values that a run has for each column, which new data is spelled like."""
    known = values_in_rules(run)
    if isinstance(run, Comparison):
        return known
    for name, values in (*run.categories.items(), (run.rule_set.target, run.rule_set.labels)):
        known.setdefault(name, set()).update(values)
    return known


@contextmanager
def open_for(
    run: Run | Comparison,
    source: Any,
    given: SourceOptions,
    kinds: Mapping[str, Kind],
    *,
    keeps_cells: bool = False,
) -> Iterator[Relation]:
    """Open a source so that it has these `kinds`, and its values are spelled as the run's were.

    It also has the values of related tables that the run uses.
    """
    options = reading_options(run, source, given)
    known = _known_values(run)
    with open_source(source, options, kinds, known, keeps_cells=keeps_cells) as found:
        found = found.with_names_spelled([*known, *kinds])
        # The run's filter or target may name a stretch of labels.
        ordered = with_earlier_orders(found, as_list(run.read_options.get("order")))
        yield with_related_columns(run, ordered)


def with_related_columns(run: Run | Comparison, relation: Relation) -> Relation:
    """The relation with the run's values of related tables, each computed anew."""
    wanted = related_columns(run.derived)
    own = {each.name for each in relation.columns} - {each.name for each in relation.derived}
    if stale := [each.name for each in wanted if each.name in own]:
        raise InputError(
            f"{relation.description} already has {listed(stale)}, which the run computes from its "
            "related tables. Leave such columns out, with --query."
        )
    return relation.with_derived(wanted)


def rows_to_test(rule_set: _Rules, relation: Relation) -> Input:
    """The relation, once it is known to have the rules' columns, with types that compare."""
    rule_set = _deferring_to(relation, rule_set)
    expected = expected_kinds(rule_set)
    _check_present(expected, relation)
    kinds = {each.name: each.kind for each in relation.columns}
    rows = Input(relation.source, kinds, _stand_ins(expected, relation))
    return rows.with_derived(rule_set, relation.engine.dialect)


def rows_to_score(rule_set: RuleSet, relation: Relation) -> Input:
    """The `rows_to_test`, with a note if a column that scoring adds must be renamed."""
    rows = rows_to_test(rule_set, relation)
    added = added_names(rule_set, rows.kinds, relation.engine.dialect)
    names = zip(wanted_names(rule_set), added, strict=True)
    if renamed := [f"{wanted!r} is called {found!r}" for wanted, found in names if wanted != found]:
        announce(Message(f"To keep names apart, the new column {', '.join(renamed)}."))
    return rows


def comparable(rule_set: RuleSet, relation: Relation) -> Relation:
    """The relation with the run's derived columns, where it has their inputs.

    A column whose type has changed is refused. An empty one gets the type that rules expect.
    """
    rule_set = _deferring_to(relation, rule_set)
    expected = expected_kinds(rule_set, whole=True)
    typed = _stand_ins(
        {key: expected[key] for key in filter(relation.has_column, expected)}, relation
    )
    relation = relation.with_derived(rule_set.derived, typed)
    if not (retyped := {key: value for key, value in typed.items() if key in rule_set.columns}):
        return relation
    columns = tuple(
        replace(each, kind=expected[each.name]) if each.name in retyped else each
        for each in relation.columns
    )
    return replace(relation.with_values(retyped), columns=columns)


def _deferring_to(relation: Relation, rule_set: _Rules) -> _Rules:
    """The rule set without the derived columns that the relation has under the same names."""
    added = {each.name for each in relation.derived}
    for each in rule_set.derived:
        if relation.has_column(each.name) and each.name not in added:
            announce(
                Message(
                    f"The source's own column {each.name!r} is used, in place of {each.expression}."
                )
            )
    derived = tuple(each for each in rule_set.derived if not relation.has_column(each.name))
    return replace(rule_set, derived=derived)


def _stand_ins(expected: Mapping[str, Kind], relation: Relation) -> dict[str, Sql]:
    """Refuse a column whose type has changed. An empty one gets a NULL of the expected type."""
    return {
        name: _stand_in(relation, relation.column(name), kind)
        for name, kind in expected.items()
        if not _compare(relation.column(name).kind, kind)
    }


def warn_of_new_categories(run: Run, relation: Relation) -> None:
    """A renamed category would otherwise pass unnoticed: it just meets no `=` condition."""
    kinds = expected_kinds(run.rule_set)
    names = [
        name
        for name, known in run.categories.items()
        if known and relation.has_column(name) and relation.column(name).kind is kinds.get(name)
    ]
    aggregates = []
    for name in names:
        new = sql(
            "CASE WHEN NOT :x IN (:known) THEN CAST(:x AS VARCHAR) END",
            x=without_nan(column(name), kinds[name]),
            known=[literal(parse_value(text, kinds[name])) for text in run.categories[name]],
        )
        aggregates += [sql("count(:new)", new=new), sql("min(:new)", new=new)]
    if not aggregates:
        return
    query = sql("SELECT :aggregates FROM :source", aggregates=aggregates, source=relation.source)
    [found] = relation.engine.rows(query)
    for name, rows, example in zip(names, found[::2], found[1::2], strict=True):
        if rows:
            announce(
                Message(
                    f"In {counted(rows, 'row')}, {name!r} has a value that mining never saw, "
                    f"such as {example!r}."
                )
            )


def _check_present(names: Iterable[str], relation: Relation) -> None:
    missing = [name for name in names if not relation.has_column(name)]
    if len(missing) == 1:
        problem = unknown("column", missing[0], (each.name for each in relation.columns))
        advice = str(problem).removeprefix(f"No column {missing[0]!r}.")
        hint = advice if advice.endswith("?") else ""
        raise InputError(
            f"The rules need the column {missing[0]!r}, which {relation.description} lacks.{hint}"
        )
    if missing:
        raise InputError(
            f"The rules need {len(missing)} columns that {relation.description} lacks: "
            f"{listed(missing)}."
        )


def _compare(found: Kind, expected: Kind) -> bool:
    """Whether a cut point of one kind means the same on a column of the other."""
    is_local_time = {found, expected} <= {Kind.DATE, Kind.TIMESTAMP}
    return found is expected or is_local_time or (found.is_number and expected.is_number)


def _stand_in(relation: Relation, found: Column, expected: Kind) -> Sql:
    """NULL for a column that holds nothing, and so has no type of its own to go by."""
    query = sql(
        "SELECT 1 FROM :source WHERE :value IS NOT NULL LIMIT 1",
        source=relation.source,
        value=without_nan(column(found.name), found.kind),
    )
    if relation.engine.rows(query):
        held = "list, struct, time or duration" if expected is Kind.OTHER else expected
        raise InputError(
            f"The column {found.name!r} held {held} values when the rules were mined, but "
            f"holds {found.type_name} in {relation.description}: convert it first."
        )
    return literal(None) if expected is Kind.OTHER else cast(literal(None), TYPE_NAMES[expected])


@contextmanager
def new_rows(
    run: Run, source: Any, given: SourceOptions, where: str | None = None
) -> Iterator[Population]:
    """Open a source, and give its `counted_rows`."""
    rule_set = run.rule_set
    target_kind = target_named(rule_set.target_type).kind_to_read(rule_set.target_kind)
    kinds = {**expected_kinds(rule_set, whole=True), rule_set.target: target_kind}
    with open_for(run, source, given, kinds) as found:
        yield counted_rows(run, comparable(rule_set, found), where)


def counted_rows(run: Run, relation: Relation, where: str | None = None) -> Population:
    """The relation's rows, selected and labelled as the run's own were."""
    labelling = {name: run.options[name] for name in _LABELLING if name in run.options}
    ignored = tuple(filter(relation.has_column, run.options["ignore"]))
    options = replace(
        filter_options(run, where), **labelling, ignore=ignored, given=frozenset(labelling)
    )
    try:
        return labelled_rows(relation, options)
    except InputError as error:
        is_kept = where is None and "--where" in str(error)
        raise InputError(
            f"Cannot count {relation.description} for the target {run.rule_set.target!r}, "
            f"as the run was counted: {error}"
            + (" That filter is the run's: replace it with --where." if is_kept else "")
        ) from error


def filter_options(run: Provenance, where: str | None) -> Options:
    """Options that select the run's rows. `where` replaces its filter; an empty one lifts it."""
    kept: dict[str, Any] = {name: run.options.get(name) for name in WITHIN}
    return Options(where=run.options["where"] if where is None else where.strip() or None, **kept)


def with_countable_rules(rule_set: RuleSet, relation: Relation) -> RuleSet:
    """Drop the rules and drivers that use a column which the relation lacks."""
    rules = (
        rule
        for rule in rule_set.rules
        if all(map(relation.has_column, columns_read(rule.conditions)))
    )
    drivers = (each for each in rule_set.drivers if relation.has_column(each.column))
    return replace(rule_set, rules=tuple(rules), drivers=tuple(drivers))


def missing_columns(rule_set: RuleSet, population: Population) -> list[str]:
    return [name for name in rule_set.columns if not population.relation.has_column(name)]


def new_categories(run: Run, population: Population) -> Iterator[NewCategories]:
    kinds, engine = expected_kinds(run.rule_set), population.engine
    for name, known in run.categories.items():
        if not (known and population.relation.has_column(name)):
            continue
        sizes = sql(
            "SELECT :x AS x, sum(n) AS n FROM :rows WHERE NOT :x IN (:known) GROUP BY :x",
            x=population.field(name),
            rows=population.rows([name]),
            known=[literal(parse_value(text, kinds[name])) for text in known],
        )
        [(count, rows)] = engine.rows(sql("SELECT count(*), sum(n) FROM :t", t=aliased(sizes)))
        if count:
            query = "SELECT x FROM :sizes ORDER BY n DESC, x LIMIT :limit"
            commonest = engine.rows(sql(query, sizes=aliased(sizes), limit=_EXAMPLES))
            yield NewCategories(name, count, int(rows), tuple(value_text(x) for (x,) in commonest))


def scored_relation(
    rule_set: RuleSet,
    relation: Relation,
    threshold: Threshold | None = None,
    *,
    as_text: bool = False,
) -> Sql:
    """A SELECT of the relation's columns `as_given`, or those in its `only`, and the scores."""
    rows = rows_to_score(rule_set, relation)
    kept = relation.as_given(relation.only or rows.kinds, as_text=as_text)
    return scored_rows(rule_set, rows, relation.engine.dialect, threshold, kept)
