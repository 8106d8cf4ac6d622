"""A dry run of any question: what it would read, and about how often."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from subdisc_sql.commands.result import Result
from subdisc_sql.errors import InputError
from subdisc_sql.methods.learners.registry import resolve_options
from subdisc_sql.methods.planning import JOINED, TESTED, Step, planned, steps_of
from subdisc_sql.model.declarations import checked
from subdisc_sql.model.options import EVALUATING, MINING, TESTING, Testing
from subdisc_sql.report.plan import PlanView
from subdisc_sql.report.tables import Record
from subdisc_sql.report.text import plain_text
from subdisc_sql.report.view import View
from subdisc_sql.report.viewable import Viewable
from subdisc_sql.results.plan import PlannedRun, PlannedTable
from subdisc_sql.results.serialise import to_json
from subdisc_sql.sources.options import SourceOptions, as_list, locate_test, split_options
from subdisc_sql.sources.outline import outlines
from subdisc_sql.sources.related.opening import named_tables
from subdisc_sql.store import DEFAULT_STORE
from subdisc_sql.store.runs import load_run


class Plan(Viewable):
    """What a question returns for `dry_run=True`."""

    def __init__(self, run: PlannedRun) -> None:
        self.run = run

    @property
    def tables(self) -> list[PlannedTable]:
        """Each table that would be read, with its `rows`, `bytes`, `columns` and `scans`."""
        return list(self.run.tables)

    def view(self) -> View:
        return PlanView(self.run)

    def to_dict(self) -> Record:
        """The object that `--dry-run --format json` prints."""
        return {"dry_run": True, **to_json(asdict(self.run))}

    def to_records(self) -> list[Record]:
        """One for each table, with the number of its columns."""
        return [
            {key: value for key, value in vars(each).items() if key != "steps"}
            | {"columns": each.columns and len(each.columns)}
            for each in self.run.tables
        ]

    def __repr__(self) -> str:
        return plain_text(self.view())


def plan(question: str, arguments: Mapping[str, Any]) -> Plan:
    """Plan a question that was called with these arguments, all by name."""
    reading, given = split_options({k: v for k, v in arguments.items() if v is not None})
    steps, found = _steps(question, given), []
    sources, beside = _listed(given.get("sources", given.get("source"))), []
    if question == "audit":
        beside = [(each, "source", steps) for each in sources[1:]]
        beside += [(given[x], x, steps) for x in ("original", "control") if x in given]
        sources = sources[:1]
    beside += [(each, "related", JOINED) for each in _related(question, reading, given)]
    for source in sources:
        main, *others = outlines(source, reading, [each for each, *_ in beside])
        found += [(main, "source", steps)]
        found += [(x, role, own) for x, (_, role, own) in zip(others, beside, strict=True)]
    for source, options, role, own in _further(sources[0], reading, given, steps):
        found += [(outlines(source, options)[0], role, own)]
    has_scratch_tables = all(outline.has_scratch_tables for outline, *_ in found)
    return Plan(PlannedRun(question, has_scratch_tables, tuple(planned(*x) for x in found)))


def _listed(sources: Any) -> list[Any]:
    if isinstance(sources, Mapping):
        sources = [*sources.values()]
    if not (listed := list(sources) if isinstance(sources, list | tuple) else [sources]):
        raise InputError("There is no source to read.")
    return listed


def _steps(question: str, given: Mapping[str, Any]) -> Sequence[Step]:
    methods, folds = [], 0
    if question == "mine":
        methods = [resolve_options({x: given[x] for x in MINING if x in given}).method]
    elif question == "evaluate":
        mining = checked(EVALUATING, {x: given[x] for x in EVALUATING if x in given})
        testing = Testing(**{key: mining.pop(key) for key in TESTING if key in mining})
        methods = [resolve_options(mining | {"method": x}).method for x in testing.method or [None]]
        folds = 0 if given.keys() & {"test", "test_table"} else testing.folds * testing.repeats
    return steps_of(question, methods, folds, len(as_list(given.get("sensitive"))) or 1)


def _related(question: str, reading: SourceOptions, given: Mapping[str, Any]) -> list[Any]:
    """The related tables that are named, and any others of a run that is built on."""
    named = named_tables(reading.get("related"), "duckdb")
    if question == "check" or "within" in given:
        run, store = given.get("run"), given.get("store", DEFAULT_STORE)
        joined = (run.run if isinstance(run, Result) else load_run(store, run)).relationships
        own = {name.casefold() for name in named}
        for each in joined.tables if joined else ():
            if each.name.casefold() not in own:
                named[each.name] = each.read_options.get("table", each.source)
    return [*named.values()]


def _further(
    source: Any, reading: SourceOptions, given: Mapping[str, Any], steps: Sequence[Step]
) -> Iterator[tuple[Any, SourceOptions, str, Sequence[Step]]]:
    """The tables that are opened by themselves, with their options, roles and steps."""
    if "after_source" in given:
        yield given["after_source"], reading, "after", steps
    if given.keys() & {"test", "test_table"}:
        test, options = locate_test(source, reading, given.get("test"), given.get("test_table"))
        yield test, options, "test", TESTED
