"""How good each method's rules are on rows that it has not seen, side by side."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, Unpack

from subdisc_sql.commands.dry_run import plannable
from subdisc_sql.commands.keywords import EvaluateKeywords
from subdisc_sql.errors import InputError
from subdisc_sql.methods.evaluation.summary import by_method, sum_up
from subdisc_sql.methods.evaluation.trials import Dataset, Plan, Trial, run_in_workers, run_trials
from subdisc_sql.methods.learners.registry import resolve_options
from subdisc_sql.model.declarations import checked, takes
from subdisc_sql.model.messages import Message
from subdisc_sql.model.options import EVALUATING, TESTING, Testing
from subdisc_sql.report.evaluation import EvaluationView
from subdisc_sql.report.view import View
from subdisc_sql.report.viewable import Viewable
from subdisc_sql.results.evaluation import MethodComparison
from subdisc_sql.results.serialise import json_object
from subdisc_sql.sources.options import READING, SourceOptions, locate_test, split_options
from subdisc_sql.store import DEFAULT_STORE, Store
from subdisc_sql.store.metrics import StoredMetric, save_metrics

if TYPE_CHECKING:
    import pandas as pd

Record = dict[str, Any]


class Evaluation(Viewable):
    """How each method did on each source. `folds` is None where a test table was used."""

    def __init__(
        self, trials: Sequence[Trial], folds: int | None, repeats: int, name: str | None = None
    ) -> None:
        self.trials = tuple(trials)
        self.folds = folds
        self.repeats = repeats
        self.name = name
        self.result = sum_up(trials, folds, repeats)

    @property
    def comparisons(self) -> list[MethodComparison]:
        """Each later method against the first."""
        return list(self.result.comparisons)

    @property
    def datasets(self) -> list[str]:
        """The names of the sources, in the order given."""
        return list(dict.fromkeys(trial.dataset for trial in self.trials))

    @property
    def notes(self) -> list[Message]:
        """Sentences on how the sources were read, and on figures that need care."""
        return list(self.result.notes)

    def view(self) -> View:
        return EvaluationView(self.result)

    def to_records(self) -> list[Record]:
        """For each source and method, each measure's mean over folds, and its `_std`."""
        return [
            {"dataset": each.dataset, "method": each.method, "target": each.target}
            | {"rows": each.rows}
            | each.figures.json_value()
            for each in self.result.results
        ]

    def summary(self) -> list[Record]:
        """For each method, each measure's mean over sources, and its `_std`."""
        return list(map(json_object, self.result.summary))

    def to_dict(self) -> Record:
        """The object that `subdisc evaluate --format json` prints."""
        return json_object(replace(self.result, run=self.name))

    def to_pandas(self) -> "pd.DataFrame":
        """One row for each source and method, without the measures that do not apply."""
        import pandas as pd

        return pd.DataFrame(self.to_records()).dropna(axis="columns", how="all")

    def save(self, store: Store = DEFAULT_STORE, *, name: str | None = None) -> Self:
        """Add every figure to the store's `metrics` table."""
        first = self.trials[0]
        methods = {method: trials[0].options for method, trials in by_method(self.trials).items()}
        has_one_target = all(trial.target == first.target for trial in self.trials)
        self.name = save_metrics(
            store,
            "evaluate",
            self._metrics(),
            source=", ".join(dict.fromkeys(trial.source for trial in self.trials)),
            target=first.target if has_one_target else None,
            method=", ".join(methods),
            rows=first.rows if len(self.datasets) == 1 else None,
            options={"folds": self.folds, "repeats": self.repeats, "methods": methods},
            notes=self.notes,
            document=self.to_dict(),
            name=name or self.name,
        )
        return self

    def __repr__(self) -> str:
        shown = ["dataset", "method", "n_rules", "coverage", "accuracy", "auc", "rmse", "r2"]
        return self.to_pandas().filter(shown).to_string(index=False, float_format="{:.3f}".format)

    def _metrics(self) -> Iterator[StoredMetric]:
        for result in self.result.results:
            place: Record = {"dataset": result.dataset, "method": result.method}
            yield from _defined(result.figures.json_value(), place)
            for each in result.by_fold:
                fold = {"repeat": each.repeat, "fold": each.fold}
                yield from _defined(each.figures.json_value(), place | fold)
        for pair in self.comparisons:
            counts = {"wins": pair.wins, "losses": pair.losses, "draws": pair.draws}
            figures = {f"{pair.measure}_{key}": value for key, value in counts.items()}
            p_value = {f"{pair.measure}_p_value": pair.p_value}
            yield from _defined(figures | p_value, {"method": pair.method})


def _defined(figures: Record, place: Record) -> Iterator[StoredMetric]:
    return (
        StoredMetric(name, value, **place) for name, value in figures.items() if value is not None
    )


@plannable
@takes(EVALUATING, READING)
def evaluate(
    sources: Any, *, name: str | None = None, **options: Unpack[EvaluateKeywords]
) -> Evaluation:
    """Cross-validate one or more methods, 10-fold by default, on one or more sources.

    `sources` is anything that `mine` takes, a list of such, or a dictionary that names them.
    With `test` (another source) or `test_table` (a table in it, or else in the source's
    database), the rules are mined once and tested there. The other options are those of `mine`,
    `seed` included, and hold for every method. Nothing is stored until `Evaluation.save`.
    """
    reading, given = split_options(options)
    if given.pop("holdout", None) is not None:
        raise InputError("evaluate holds rows out itself: use --folds or --test, not --holdout.")
    mining = checked(EVALUATING, given)
    own = {key: mining.pop(key) for key in TESTING if key in mining}
    testing = Testing(**own)
    methods = [resolve_options({**mining, "method": each}) for each in testing.method or [None]]
    datasets = _datasets(sources, reading)
    if testing.test is None and testing.test_table is None:
        plan = Plan(testing.folds, testing.repeats)
        # The folds use the seed, whether or not the method does.
        methods = [replace(each, given=each.given - {"seed"}) for each in methods]
    elif own.keys() & {"folds", "repeats"}:
        raise InputError("Give a test table or --folds and --repeats, not both.")
    else:
        plan = _test_plan(datasets, testing.test, testing.test_table)
    workers = testing.jobs
    pairs = [(dataset, each) for dataset in datasets for each in methods]
    if min(workers, len(pairs)) > 1:
        trials = run_in_workers(pairs, plan, min(workers, len(pairs)))
    else:
        trials = [trial for each in datasets for trial in run_trials(each, methods, plan)]
    return Evaluation(trials, plan.folds if plan.test_options is None else None, plan.repeats, name)


def _datasets(sources: Any, reading: SourceOptions) -> list[Dataset]:
    if isinstance(sources, Mapping):
        named = {str(name): source for name, source in sources.items()}
    else:
        listed = list(sources) if isinstance(sources, list | tuple) else [sources]
        names = [_short_name(source, reading) for source in listed]
        uses = Counter(names)
        named = {
            name if uses[name] == 1 else f"{name} #{names[: at + 1].count(name)}": source
            for at, (name, source) in enumerate(zip(names, listed, strict=True))
        }
    if not named:
        raise InputError("There is no source to evaluate.")
    return [Dataset(name, source, reading) for name, source in named.items()]


def _short_name(source: Any, reading: SourceOptions) -> str:
    """Never any part of a URL, which may hold a password."""
    if table := reading.get("table"):
        return table
    if not isinstance(source, str | os.PathLike) or "://" in str(source) or source == "-":
        return "data"
    if "connection" in reading:
        return str(source)
    return Path(Path(source).name.removesuffix(".gz").removesuffix(".zst")).stem or "data"


def _test_plan(datasets: Sequence[Dataset], test: Any, test_table: str | None) -> Plan:
    if len(datasets) > 1:
        raise InputError("A test table goes with one source, not several.")
    test, reading = locate_test(datasets[0].source, datasets[0].options, test, test_table)
    return Plan(folds=1, repeats=1, test=test, test_options=reading)
