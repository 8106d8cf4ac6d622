"""Trying methods on one source: by cross-validation, or against a test table."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from subdisc_sql.errors import InputError
from subdisc_sql.evaluation.measures import Measured, deviation_of, mean_of, measure
from subdisc_sql.evaluation.new_rows import missing_columns, new_rows
from subdisc_sql.mining import mine_population
from subdisc_sql.options import Options
from subdisc_sql.progress import progress_log
from subdisc_sql.rules.columns import Skipped
from subdisc_sql.rules.run import Run
from subdisc_sql.sources.opening import open_source
from subdisc_sql.sources.options import SourceOptions
from subdisc_sql.sources.population import Population
from subdisc_sql.sources.splits import folds
from subdisc_sql.sources.targets import select_population

# Past every seed that a user may give, so that no two seeds share a repeat.
_SEED_STEP = 2**31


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
    is_numeric: bool
    notes: tuple[str, ...]
    skipped: tuple[Skipped, ...] = ()
    options: dict[str, Any] = field(default_factory=dict)
    folds: dict[tuple[int, int], Measured] = field(default_factory=dict)
    timed_out: bool = False

    def values(self, name: str) -> list[float | None]:
        return [fold.figures[name] for fold in self.folds.values()]

    def mean(self, name: str) -> float | None:
        return mean_of(self.values(name))

    def deviation(self, name: str) -> float | None:
        return deviation_of(self.values(name))

    def add(self, place: tuple[int, int], run: Run, test: Population) -> None:
        if not self.folds:
            self.options, self.skipped = dict(run.options), run.skipped
        self.folds[place] = measure(run.rule_set, test, run.options["target_class"])
        self.skipped = tuple(each for each in self.skipped if each in run.skipped)
        self.timed_out |= run.timed_out


def run_trials(dataset: Dataset, methods: Sequence[Options], plan: Plan) -> list[Trial]:
    """Every method meets the same folds."""
    with open_source(dataset.source, dataset.options) as relation:
        population = select_population(relation, methods[0])
        target, notes = population.target, (*relation.notes, *population.notes)
        facts = (relation.description, target.name, population.size, target.is_numeric, notes)
        pairs = [(Trial(dataset.name, each.method, *facts), each) for each in methods]
        if plan.test_options is None:
            _cross_validate(population, pairs, plan)
        else:
            for trial, options in pairs:
                _test(population, trial, options, plan.test, plan.test_options)
    return [trial for trial, _ in pairs]


def _cross_validate(
    population: Population, pairs: Sequence[tuple[Trial, Options]], plan: Plan
) -> None:
    for repeat in range(plan.repeats):
        seed = pairs[0][1].seed + repeat * _SEED_STEP
        with population.engine.scratch_scope():
            for fold, (train, test) in enumerate(folds(population, plan.folds, seed)):
                for trial, options in pairs:
                    done, total = repeat * plan.folds + fold, plan.repeats * plan.folds
                    status = "%s, %s: fold %d of %d"
                    progress_log.info(status, trial.dataset, trial.method, done + 1, total)
                    run = mine_population(train, options, explain=False)
                    trial.add((repeat + 1, fold + 1), run, test)


def _test(
    population: Population, trial: Trial, options: Options, test: Any, reading: SourceOptions
) -> None:
    run = mine_population(population, options, explain=False)
    with new_rows(run, test, reading) as unseen:
        if missing := missing_columns(run.rule_set, unseen):
            listed = ", ".join(map(repr, missing))
            raise InputError(f"The test table lacks {listed}, which {run.method}'s rules use.")
        trial.add((1, 1), run, unseen)
        notes = (*unseen.relation.notes, *unseen.notes)
        trial.notes += tuple(f"Test table: {note}" for note in notes)
