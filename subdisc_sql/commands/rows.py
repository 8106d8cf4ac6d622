"""One segment of a run: fetching its rows, and confining another run to them."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from os import PathLike
from typing import TYPE_CHECKING, Any, Unpack, overload

from subdisc_sql.columns import Kind
from subdisc_sql.commands.keywords import SourceKeywords
from subdisc_sql.commands.predict import Written
from subdisc_sql.commands.result import Result
from subdisc_sql.engines.dialects.registry import render
from subdisc_sql.engines.input_guard import guarding_inputs
from subdisc_sql.errors import InputError
from subdisc_sql.methods.prediction.new_rows import (
    counted_rows,
    expected_kinds,
    filter_options,
    open_for,
    rows_to_test,
)
from subdisc_sql.methods.prediction.outputs import check_output, fetch_frame, holds_text, write_file
from subdisc_sql.methods.prediction.scoring import Selection
from subdisc_sql.model.conditions import predicate
from subdisc_sql.model.declarations import Whole, checked, takes
from subdisc_sql.model.messages import Message, announce
from subdisc_sql.model.options import MINING, QUESTION, Options
from subdisc_sql.model.related import related_columns
from subdisc_sql.queries.build import Sql, aliased, all_of, column, sql
from subdisc_sql.results.comparison import Comparison, MovedSegment
from subdisc_sql.results.rule_set import Rule, Run
from subdisc_sql.sources.options import (
    READING,
    SourceOptions,
    refuse_unknown_options,
    split_options,
)
from subdisc_sql.sources.relation import Relation
from subdisc_sql.sources.targets import row_filters
from subdisc_sql.store import DEFAULT_STORE, Store
from subdisc_sql.store.runs import load_run
from subdisc_sql.targets.registry import target_named
from subdisc_sql.text import counted

if TYPE_CHECKING:
    import pandas as pd

# With another target, these still say which rows and columns count.
_OF_THE_ROWS = ("where", "count", "weight", "unit", "ignore", "keep", "categorical")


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
