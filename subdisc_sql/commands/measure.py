"""Working with single segments: measuring the user's own, fetching their rows, mining inside."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack, overload

import numpy as np

from subdisc_sql.columns import Kind
from subdisc_sql.commands.dry_run import plannable
from subdisc_sql.commands.keywords import MeasureKeywords, SourceKeywords
from subdisc_sql.commands.predict import Written
from subdisc_sql.commands.result import Result
from subdisc_sql.counting.features.related_columns import with_related_features
from subdisc_sql.counting.patterns import Moments
from subdisc_sql.engines.dialects.registry import render
from subdisc_sql.engines.input_guard import guarding_inputs
from subdisc_sql.errors import InputError, StoreError
from subdisc_sql.inference.segments import Counted, infer
from subdisc_sql.inference.units import recording_unit, with_unit
from subdisc_sql.methods.figures.summary import count_rules
from subdisc_sql.methods.learners.registry import resolve_options
from subdisc_sql.methods.mining import mine_population
from subdisc_sql.methods.prediction.new_rows import (
    counted_rows,
    expected_kinds,
    filter_options,
    open_for,
    rows_to_test,
)
from subdisc_sql.methods.prediction.outputs import check_output, fetch_frame, holds_text, write_file
from subdisc_sql.methods.prediction.scoring import Selection
from subdisc_sql.methods.search.task import Candidate, Draft, Task
from subdisc_sql.model.conditions import Condition, Conjunction, columns_read, predicate
from subdisc_sql.model.declarations import Whole, checked, takes
from subdisc_sql.model.messages import Message, announce
from subdisc_sql.model.options import MEASURING, MINING, QUESTION, Options
from subdisc_sql.model.related import related_columns
from subdisc_sql.queries.build import Sql, aliased, all_of, column, sql
from subdisc_sql.results.comparison import Comparison, MovedSegment
from subdisc_sql.results.rule_set import Rule, Run
from subdisc_sql.sources.opening import open_source
from subdisc_sql.sources.options import (
    READING,
    SourceOptions,
    refuse_unknown_options,
    split_options,
)
from subdisc_sql.sources.relation import Relation
from subdisc_sql.sources.rule_text import RuleReader
from subdisc_sql.sources.targets import row_filters, select_population
from subdisc_sql.sources.text_files import read_text
from subdisc_sql.store import DEFAULT_STORE, Store
from subdisc_sql.store.runs import list_runs, load_run
from subdisc_sql.targets.registry import target_named
from subdisc_sql.text import counted

if TYPE_CHECKING:
    import pandas as pd

MAX_MEASURED = 500
# With another target, these still say which rows and columns count.
_OF_THE_ROWS = ("where", "count", "weight", "unit", "ignore", "keep", "categorical")


@plannable
@takes(MEASURING, READING)
def measure(
    source: Any,
    rule: str | Sequence[str] | None = None,
    *,
    rules: str | PathLike[str] | Sequence[str] | None = None,
    name: str | None = None,
    store: Store = DEFAULT_STORE,
    **options: Unpack[MeasureKeywords],
) -> Result:
    """Give your own rules the figures that mined ones get, ranked in the order given.

    `rule` is one rule or several, each in SQL or as rules are printed. `rules` is a file with
    one on each line, or a list. `store` is read only to complete a shortened set or a fuzzy term.
    Nothing is stored until `Result.save`.
    """
    texts = _rule_texts(rule, rules)
    reading, given = split_options(options)
    resolved = resolve_options(checked(MEASURING, given))
    if "direction" not in resolved.given:
        resolved = replace(resolved, direction="both")
    with open_source(source, reading, outcome=resolved.target) as relation:
        reader = RuleReader(
            relation.with_mentioned(*texts), "--rule", partial(_stored_condition, store)
        )
        conjunctions = [reader.rule(text) for text in texts]
        names = columns_read(each for conditions in conjunctions for each in conditions)
        population = with_unit(select_population(reader.relation, resolved), resolved, tested=names)
        used = (each for each in reader.relation.columns if each.name in names)
        # The other columns matter only to a target that is adjusted for them.
        if population.target.nuisances:
            population = with_related_features(population, resolved)
        others = population.features if population.target.nuisances else ()
        features = dict.fromkeys([*others, *(each for each in used if each.kind is not Kind.OTHER)])
        population = replace(population, features=tuple(features))
        learn = partial(_as_given, conjunctions)
        run = mine_population(
            population, replace(resolved, keep=tuple(names), derive=bool(others)), learn=learn
        )
        run = recording_unit(run, population)
    empty = [
        Message(f"No row meets rule {each.rank}, {each.brief}.")
        for each in run.rule_set.rules
        if not each.size
    ]
    return Result(
        replace(
            run,
            kind="measure",
            method="measure",
            options={**run.options, "method": "measure", "keep": list(resolved.keep)},
            skipped=(),
            notes=(*run.notes, *reader.notes, *empty),
            name=name,
        )
    )


def _rule_texts(
    rule: str | Sequence[str] | None, rules: str | PathLike[str] | Sequence[str] | None
) -> list[str]:
    texts = [rule] if isinstance(rule, str) else list(rule or ())
    if isinstance(rules, str | PathLike):
        lines = read_text(Path(rules), "--rules").splitlines()
        rules = [line for line in map(str.strip, lines) if line[:2].strip() not in ("", "#", "--")]
    texts += rules or ()
    if not texts or not all(isinstance(text, str) and text.strip() for text in texts):
        raise InputError('Give a rule with --rule "age > 30", or a file of them with --rules.')
    if len(texts) > MAX_MEASURED:
        raise InputError(f"There are {len(texts):,} rules to measure; the limit is {MAX_MEASURED}.")
    return texts


def _stored_condition(store: Store, text: str) -> Condition | None:
    """The condition that was last printed as this text."""
    with suppress(InputError, StoreError):
        for stored in list_runs(store):
            for rule in load_run(store, stored.run_id).segments if stored.n_rules else ():
                if found := next((each for each in rule.conditions if each.brief == text), None):
                    return found
    return None


def _as_given(rules: Sequence[Conjunction], task: Task) -> Draft:
    """Point each rule to the class that it leans to most, with its quality for that class."""
    population = task.population
    own = count_rules(population, rules, [0] * len(rules), None, False, explain=False).own
    moments, fields = Moments(population, rules), [*map(column, population.score_fields)]
    scores = moments.sums([*map(moments.test, rules)], fields).sum(axis=1)
    choices = []
    for index in task.classes:
        qualities = population.qualities(task.options, own, scores, index)
        classes = np.full(len(rules), index)
        log_p = np.fmin(
            infer(population, rules, classes, Counted(own, population.everything)).log_p, 0
        )
        choices.append(zip(log_p.round(9), -qualities, [index] * len(rules), strict=True))
    best = (min(each, key=lambda choice: choice[:2]) for each in zip(*choices, strict=True))
    # Nothing was searched, but each rule was tried for each class. Two are one test's two sides.
    correction = math.log(len(rules) * (len(task.classes) if len(task.classes) > 2 else 1))
    drafts: list[Candidate[Condition, None]] = [
        Candidate(conditions, index, 0.0 - float(loss), correction=correction)
        for conditions, (_, loss, index) in zip(rules, best, strict=True)
    ]
    return Draft(drafts, exact=True, is_two_sided=True)


@dataclass(frozen=True)
class WrittenRows(Written):
    """The file of a `rule`'s rows. `size` is how many there are, before any limit."""

    run: Run | Comparison
    rule: Rule | MovedSegment
    size: int


@overload
def rows(
    source: Any,
    rank: int,
    *,
    output: None = None,
    run: Result | str | None = None,
    store: Store = DEFAULT_STORE,
    where: str | None = None,
    limit: int | None = None,
    **options: Unpack[SourceKeywords],
) -> "pd.DataFrame": ...


@overload
def rows(
    source: Any,
    rank: int,
    *,
    output: str | PathLike[str],
    run: Result | str | None = None,
    store: Store = DEFAULT_STORE,
    where: str | None = None,
    limit: int | None = None,
    **options: Unpack[SourceKeywords],
) -> WrittenRows: ...


@takes(READING)
@guarding_inputs()
def rows(
    source: Any,
    rank: int,
    *,
    output: str | PathLike[str] | None = None,
    run: Result | str | None = None,
    store: Store = DEFAULT_STORE,
    where: str | None = None,
    limit: int | None = None,
    **options: Unpack[SourceKeywords],
) -> "pd.DataFrame | WrittenRows":
    """Fetch the rows that one rule of a result, or of a stored run, is counted on.

    They come as a DataFrame, unless `output` names a file. `where` replaces the run's filter,
    and `limit` keeps so many rows. The source need not have the target.
    """
    refuse_unknown_options(options, ("rank", "output", "run", "store", "where", "limit"))
    path = None if output is None else check_output(output)
    mined = run.run if isinstance(run, Result) else load_run(store, run)
    rule = _ranked(mined, rank, "--rank")
    reading, as_text = split_options(options)[0], holds_text(path)
    with _rows_of(rule, mined, source, reading, where, as_text=as_text) as (relation, every):
        engine, kept = relation.engine, every
        if limit is not None:
            query = "SELECT * FROM :rows LIMIT :limit"
            kept = sql(query, rows=aliased(every), limit=Whole(1)("limit", limit))
        if path is None:
            return fetch_frame(engine, kept)
        size = written = write_file(engine, kept, path)
        if written == limit:
            [(size,)] = engine.rows(sql("SELECT count(*) FROM :rows", rows=aliased(every)))
        return WrittenRows(written, str(path), mined, rule, size)


@contextmanager
def _rows_of(
    rule: Rule | MovedSegment,
    run: Run | Comparison,
    source: Any,
    given: SourceOptions,
    where: str | None,
    *,
    as_text: bool,
) -> Iterator[tuple[Relation, Sql]]:
    alone = Selection(rule.conditions, run.derived)
    with open_for(run, source, given, expected_kinds(alone), keeps_cells=True) as relation:
        scored = rows_to_test(alone, relation)
        relation = relation.with_derived(alone.derived, scored.stand_ins)
        scope = _scope(run, relation, where)
        if where is None and run.options["where"]:
            announce(Message(f"Only rows where {run.options['where']}, as in the run."))
        floats = {name for name, kind in scored.kinds.items() if kind is Kind.FLOAT}
        test = predicate(rule.conditions, scored.value, floats - set(scored.stand_ins))
        query = sql(
            "SELECT :fields FROM :source WHERE :test",
            fields=relation.as_given(relation.only or scored.kinds, as_text=as_text),
            source=relation.source,
            test=all_of([*scope, test]),
        )
        yield relation, query


def _scope(run: Run | Comparison, relation: Relation, where: str | None) -> list[Sql]:
    """The conditions for the rows that a run counts."""
    filters = filter_options(run, where)
    if isinstance(run, Comparison):
        return row_filters(relation, replace(filters, within_sql=run.population))
    try:
        return [counted_rows(run, relation, where).condition]
    except InputError:
        # New rows have no outcome yet. A fault in the filter shows again here.
        return row_filters(relation, filters)


def within_rule(
    run: Run, rank: int, given: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The options for mining inside one of a run's rules, and the `Options` fields that confine it.

    The run's question is asked again, as far as the caller does not change it.
    """
    rule, stored = _ranked(run, rank, "--within"), run.options
    explicit = {name: value for name, value in given.items() if value is not None}
    usual = Options(direction=target_named(run.rule_set.target_type).usual_direction)
    inherited = {
        name: stored[name]
        for name in (_OF_THE_ROWS if "target" in explicit else (*QUESTION, "memberships"))
        if stored.get(name) not in (None, [], getattr(usual, name))
    }
    if run.unit_noun:
        inherited["unit"] = run.unit_noun
    if run.kind == "measure" and inherited.get("direction") == "both":
        del inherited["direction"]
    ignored = checked(MINING, explicit).get("ignore", ())
    if "ignore" in inherited:
        explicit["ignore"] = (*inherited["ignore"], *ignored)
    text, test = rule.brief, f"({rule.predicate})"
    for each in related_columns(run.derived):
        # These are joined in, where the predicate has a subquery.
        test = test.replace(each.expression, render(column(each.name), each.dialect))
    if stored.get("within"):
        text, test = f"{stored['within_text']} AND {text}", f"{stored['within_sql']} AND {test}"
    return inherited | explicit, {"within": rank, "within_text": text, "within_sql": test}


def _ranked(run: Run | Comparison, rank: int, flag: str) -> Rule | MovedSegment:
    rules: Sequence[Rule | MovedSegment] = run.segments
    if found := next((rule for rule in rules if rule.rank == rank), None):
        return found
    named = f"The run {run.name!r}" if run.name else "The run"
    raise InputError(f"{named} has {counted(len(rules), 'rule')}, so {flag} cannot be {rank!r}.")
