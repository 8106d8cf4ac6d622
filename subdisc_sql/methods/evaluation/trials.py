"""Trying methods on one source: by cross-validation, or against a test table."""

import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from dataclasses import dataclass, field, replace
from typing import Any, Self

from subdisc_sql.columns import Skipped
from subdisc_sql.errors import InputError
from subdisc_sql.inference.cross_validation import Fold, FoldAssignment, cross_validate
from subdisc_sql.inference.units import with_unit
from subdisc_sql.methods.evaluation.measures import Measured, mean_of, measure
from subdisc_sql.methods.mining import mine_population
from subdisc_sql.methods.prediction.new_rows import missing_columns, new_rows
from subdisc_sql.model.messages import Message
from subdisc_sql.model.options import Options
from subdisc_sql.progress import progress_log
from subdisc_sql.results.rule_set import Run
from subdisc_sql.sources.opening import open_source
from subdisc_sql.sources.options import SourceOptions
from subdisc_sql.sources.population import Population
from subdisc_sql.sources.targets import select_population


@dataclass(frozen=True)
class Plan:
    """How rules are tested: on `folds`, or on the `test` table if there are `test_options`."""

    folds: int
    repeats: int
    test: Any = None
    test_options: SourceOptions | None = None


@dataclass(frozen=True)
class Dataset:
    name: str
    source: Any
    options: SourceOptions


@dataclass
class Trial:
    """One method on one source. `folds` is keyed by (repeat, fold), both from 1."""

    dataset: str
    method: str
    source: str
    target: str
    rows: int
    target_type: str
    notes: tuple[Message, ...] = ()
    skipped: tuple[Skipped, ...] = ()
    options: dict[str, Any] = field(default_factory=dict)
    folds: dict[tuple[int, int], Measured] = field(default_factory=dict)
    timed_out: bool = False

    def values(self, name: str) -> list[float | None]:
        return [fold.figures[name] for fold in self.folds.values()]

    def mean(self, name: str) -> float | None:
        return mean_of(self.values(name))

    def add(self, place: tuple[int, int], run: Run, measured: Measured) -> None:
        if not self.folds:
            self.options, self.skipped, self.notes = dict(run.options), run.skipped, run.notes
        self.folds[place] = measured
        self.skipped = tuple(each for each in self.skipped if each in run.skipped)
        self.timed_out |= run.timed_out


def _measured(run: Run, test: Population) -> Measured:
    return measure(
        run.rule_set, test.with_derived(run.rule_set.derived), run.options["target_class"]
    )


def run_trials(dataset: Dataset, methods: Sequence[Options], plan: Plan) -> list[Trial]:
    """Every method meets the same folds."""
    with open_source(dataset.source, dataset.options, outcome=methods[0].target) as relation:
        population = with_unit(select_population(relation, methods[0]), methods[0])
        target = population.target
        facts = (relation.description, target.name, population.size, target.type_name)
        pairs = [(Trial(dataset.name, each.method, *facts), each) for each in methods]
        if plan.test_options is None:
            _cross_validate(population, pairs, plan)
        else:
            runs = [mine_population(population, each, explain=False) for each in methods]
    trials = [trial for trial, _ in pairs]
    # The source is closed first, as the test table may be in the same DuckDB file.
    if plan.test_options is not None:
        _test(trials, runs, plan.test, plan.test_options)
    return trials


class _FoldStatus(logging.Filter):
    """Puts the fold before each status line of mining, and lets its advice through once."""

    def __init__(self) -> None:
        super().__init__()
        self.own = threading.local()
        self._advised: set[object] = set()

    def __enter__(self) -> Self:
        progress_log.addFilter(self)
        return self

    def __exit__(self, *_: object) -> None:
        progress_log.removeFilter(self)

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno < logging.WARNING:
            record.msg, record.args = getattr(self.own, "place", "") + record.getMessage(), None
            return True
        # The figures in a fact differ from fold to fold, but its advice does not.
        advice = isinstance(record.msg, Message) and record.msg.advice
        is_new = (advice or record.msg) not in self._advised
        self._advised.add(advice or record.msg)
        return is_new


def _cross_validate(
    population: Population, pairs: Sequence[tuple[Trial, Options]], plan: Plan
) -> None:
    (first, shared), status = pairs[0], _FoldStatus()
    progress_log.info("Splitting %s into folds", first.dataset)

    def tried(fold: Fold) -> list[tuple[Run, Measured]]:
        count = f"fold {(fold.repeat - 1) * folds + fold.number} of {plan.repeats * folds}"
        found = []
        for trial, options in pairs:
            status.own.place = f"{trial.dataset}, {count}, {trial.method}: "
            run = mine_population(fold.train, options, explain=False)
            found.append((run, _measured(run, fold.test)))
        return found

    with population.engine.scratch_scope(), status:
        assignment = FoldAssignment.of(population, plan.folds, shared.seed)
        folds = assignment.folds
        # Folds that shared the cores would each get less of their time limit.
        # Related files are in scratch tables that no other session can see.
        is_alone = shared.time_limit or population.relation.related
        found = cross_validate(assignment, tried, plan.repeats, side_by_side=not is_alone)
    for place, results in found.items():
        for (trial, _), (run, measured) in zip(pairs, results, strict=True):
            trial.add(place, run, measured)
    if folds < plan.folds:
        for trial, _ in pairs:
            trial.notes += (Message(f"There are only {folds} units, so each is one fold."),)


def _test(trials: Sequence[Trial], runs: Sequence[Run], test: Any, reading: SourceOptions) -> None:
    # The test table is read once, with the types that all the methods' rules expect.
    rules = tuple(rule for run in runs for rule in run.rule_set.rules)
    derived = tuple(each for run in runs for each in run.rule_set.derived)
    drivers = tuple(each for run in runs for each in run.rule_set.drivers)
    rule_set = replace(runs[0].rule_set, rules=rules, drivers=drivers, derived=derived)
    together = replace(runs[0], rule_set=rule_set)
    with new_rows(together, test, reading) as unseen:
        if missing := missing_columns(together.rule_set, unseen):
            listed = ", ".join(map(repr, missing))
            raise InputError(f"The test table lacks {listed}, which the rules use.")
        notes = [note.about("Test table") for note in (*unseen.relation.notes, *unseen.notes)]
        for trial, run in zip(trials, runs, strict=True):
            trial.add((1, 1), replace(run, notes=(*run.notes, *notes)), _measured(run, unseen))


Job = tuple[Dataset, Options]


def run_in_workers(jobs: Sequence[Job], plan: Plan, workers: int) -> list[Trial]:
    """The trials, in the order of the jobs. The workers share the cores between them."""
    for dataset, _ in jobs:
        sources = [dataset.source] + ([] if plan.test is None else [plan.test])
        if "connection" in dataset.options or not all(map(_can_reopen, sources)):
            raise InputError("--jobs needs sources that each worker can open: files or URLs.")
    threads = max(1, (os.cpu_count() or 1) // workers)
    earlier = set(multiprocessing.active_children())
    # A forked child would inherit DuckDB's locks without its threads.
    context = multiprocessing.get_context("spawn")
    ignore_ctrl_c = (signal.SIGINT, signal.SIG_IGN)
    with ProcessPoolExecutor(workers, context, signal.signal, ignore_ctrl_c) as pool:
        try:
            futures = [
                pool.submit(run_trials, _with_threads(dataset, threads), [options], plan)
                for dataset, options in jobs
            ]
            for done, future in enumerate(as_completed(futures), start=1):
                [trial] = future.result()
                progress_log.info("%d of %d: %s, %s", done, len(jobs), trial.dataset, trial.method)
        except BaseException:
            # Leaving the pool would otherwise wait for every trial.
            for worker in set(multiprocessing.active_children()) - earlier:
                worker.terminate()
            raise
    return [future.result()[0] for future in futures]


def _can_reopen(source: object) -> bool:
    return isinstance(source, str | os.PathLike) and source != "-"


def _with_threads(dataset: Dataset, threads: int) -> Dataset:
    return replace(dataset, options={"threads": threads, **dataset.options})
