"""The functions behind the commands `mine`, `show`, `runs` and `predict`."""

import dataclasses
from os import PathLike
from typing import TYPE_CHECKING, Any, Unpack

from subdisc_sql.columns import DerivedColumn
from subdisc_sql.commands.dry_run import plannable
from subdisc_sql.commands.keywords import MineKeywords, SourceKeywords
from subdisc_sql.commands.result import Result, mined_run
from subdisc_sql.errors import InputError
from subdisc_sql.methods.learners.registry import resolve_options
from subdisc_sql.model.declarations import takes
from subdisc_sql.model.options import MINING
from subdisc_sql.model.related import RELATED, RELATIONSHIPS
from subdisc_sql.report.view import View
from subdisc_sql.sources.given_orders import with_earlier_orders
from subdisc_sql.sources.opening import open_source
from subdisc_sql.sources.options import READING, as_list, split_options
from subdisc_sql.sources.targets import select_population
from subdisc_sql.store import DEFAULT_STORE, Store

if TYPE_CHECKING:
    from subdisc_sql.store.runs import StoredRun


@plannable
@takes(MINING, READING)
def mine(
    source: Any,
    *,
    name: str | None = None,
    within: int | None = None,
    run: Result | str | None = None,
    store: Store = DEFAULT_STORE,
    **options: Unpack[MineKeywords],
) -> Result:
    """Find the segments of a table in which the target is unusually common, or high.

    `source` is a file, glob, folder, database URL, DataFrame, Arrow table or DuckDB relation,
    or a table's name together with `connection=`. Each option is a flag of `subdisc mine`.
    `within` mines inside the rule of that rank in `run`, a result or a run of the `store`, and
    for that run's target unless another is given. Nothing is stored until `Result.save`.
    """
    from subdisc_sql.inference.units import recording_unit, with_unit
    from subdisc_sql.methods.mining import mine_population

    source_options, mining_options = split_options(options)
    confinement: dict[str, Any] = {}
    added: list[DerivedColumn] = []
    orders: list[str] = []
    if within is not None:
        from subdisc_sql.commands.rows import within_rule
        from subdisc_sql.methods.prediction.new_rows import reading_options

        outer = mined_run((run if isinstance(run, Result) else load(store, run)).run)
        mining_options, confinement = within_rule(outer, within, mining_options)
        # The new run may use any of the related tables, and not only those of the rules.
        joined = outer.read_options.get(RELATIONSHIPS)
        source_options = reading_options(outer, source, {"relationships": joined, **source_options})
        added = [each for each in outer.rule_set.derived if each.recipe in ("sql", RELATED)]
        orders = as_list(outer.read_options.get("order"))
    elif run is not None:
        raise InputError("--run says whose rule --within means. To name the new run, use --name.")
    resolved = dataclasses.replace(resolve_options(mining_options), **confinement)
    with open_source(source, source_options, outcome=resolved.target) as opened:
        relation = with_earlier_orders(opened.with_derived(added), orders)
        population = select_population(relation, resolved)
        population = with_unit(population, resolved, needs_keys=bool(resolved.holdout))
        if resolved.holdout:
            from subdisc_sql.methods.evaluation.holdout import mine_with_holdout

            mined = mine_with_holdout(population, resolved)
        else:
            mined = mine_population(population, resolved)
        mined = recording_unit(mined, population)
    return Result(dataclasses.replace(mined, name=name))


def load(store: Store = DEFAULT_STORE, run: str | None = None) -> Result:
    """A stored run, by name or id. The default is the run that was mined last."""
    from subdisc_sql.store.runs import load_run

    return Result(load_run(store, run))


def load_view(store: Store, wanted: str | None = None) -> View:
    """The view of a stored run of any kind, by its name or id.

    The default is the run that was mined last or, in a store that holds none, the latest of all.
    """
    from subdisc_sql.report.audit import AuditView
    from subdisc_sql.report.check import CheckView
    from subdisc_sql.report.evaluation import EvaluationView
    from subdisc_sql.results.audit import Findings
    from subdisc_sql.results.check_keys import check_from
    from subdisc_sql.results.evaluation import EvaluationResult
    from subdisc_sql.results.serialise import from_json
    from subdisc_sql.store.provenance import notes_from
    from subdisc_sql.store.runs import has_rules, load_rows, segments_from

    rows = load_rows(store, wanted)
    if has_rules(rows.run):
        return Result(segments_from(rows)).view()
    if (document := rows.document) is None:
        raise InputError(
            f"The store holds only the figures of {rows.run['name']!r}, which are too few for a "
            f"report: run {rows.run['kind']} again with --report."
        )
    kind, messages = rows.run["kind"], notes_from(rows)
    if kind == "check":
        return CheckView(check_from(document, messages))
    if kind == "audit":
        return AuditView(from_json(Findings, document, messages))
    return EvaluationView(from_json(EvaluationResult, document, messages))


def runs(store: Store = DEFAULT_STORE) -> "list[StoredRun]":
    """Everything in a store, newest first. `pandas.DataFrame` takes the list as it is."""
    from subdisc_sql.store.runs import list_runs

    return list_runs(store)


@takes(READING)
def predict(
    source: Any,
    *,
    run: Result | str | None = None,
    store: Store = DEFAULT_STORE,
    output: str | PathLike[str] | None = None,
    into: str | None = None,
    replace: bool = False,
    threshold: float | None = None,
    target_class: Any = None,
    **options: Unpack[SourceKeywords],
) -> Any:
    """Score a table with a result or a stored run, as `Result.predict` does."""
    result = run if isinstance(run, Result) else load(store, run)
    return result.predict(
        source,
        output=output,
        into=into,
        replace=replace,
        threshold=threshold,
        target_class=target_class,
        **options,
    )
