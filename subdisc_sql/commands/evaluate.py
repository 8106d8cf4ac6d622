"""How good each method's rules are on rows that it has not seen, side by side."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, Unpack

import numpy as np

from subdisc_sql.commands.keywords import EvaluateKeywords
from subdisc_sql.errors import InputError
from subdisc_sql.inference.tests import paired_p_value
from subdisc_sql.methods.evaluation.measures import MEASURES, deviation_of, mean_curve, mean_of
from subdisc_sql.methods.evaluation.trials import Dataset, Plan, Trial, run_in_workers, run_trials
from subdisc_sql.methods.learners.registry import resolve_options
from subdisc_sql.model.declarations import checked, takes
from subdisc_sql.model.options import EVALUATING, TESTING, Testing
from subdisc_sql.report.viewable import Viewable
from subdisc_sql.results.rule_set import plain
from subdisc_sql.sources.options import READING, SourceOptions, split_options
from subdisc_sql.store import DEFAULT_STORE, Store
from subdisc_sql.store.runs import Metric, save_metrics

if TYPE_CHECKING:
    import pandas as pd


# The measures that are compared, with 1 where more is better and -1 where less is.
BETTER = {
    "n_rules": -1,
    "coverage": 1,
    "support": 1,
    "significance": 1,
    "wracc": 1,
    "accuracy": 1,
    "auc": 1,
    "auc_hull": 1,
    "r2": 1,
}
_DRAW = 1e-9


@dataclass(frozen=True)
class Comparison:
    """Two methods on one measure.

    `method` wins where it does better than `against`. `over` is "datasets" or "folds".
    """

    method: str
    against: str
    measure: str
    over: str
    difference: float
    wins: int
    losses: int
    draws: int
    p_value: float | None


def compare(trials: Sequence[Trial], folds: int | None) -> list[Comparison]:
    """Pair the means of several data sets, or the folds of a single one."""
    first, *others = by_method(trials).values()
    over = "datasets" if len(first) > 1 else "folds"
    # Training sets overlap, so folds tell less than independent samples would.
    overlap = 1 / (folds - 1) if folds and over == "folds" else 0.0
    comparisons = []
    for own in others:
        for measure, better in BETTER.items():
            pairs = zip(_values(own, measure), _values(first, measure), strict=True)
            differences = [a - b for a, b in pairs if a is not None and b is not None]
            if differences:
                gains = better * np.array(differences)
                comparisons.append(
                    Comparison(
                        own[0].method,
                        first[0].method,
                        measure,
                        over,
                        difference=float(np.mean(differences)),
                        wins=int((gains > _DRAW).sum()),
                        losses=int((gains < -_DRAW).sum()),
                        draws=int((abs(gains) <= _DRAW).sum()),
                        p_value=paired_p_value(differences, overlap),
                    )
                )
    return comparisons


def by_method(trials: Sequence[Trial]) -> dict[str, list[Trial]]:
    grouped: dict[str, list[Trial]] = {}
    for trial in trials:
        grouped.setdefault(trial.method, []).append(trial)
    return grouped


def _values(trials: Sequence[Trial], measure: str) -> list[float | None]:
    if len(trials) == 1:
        return trials[0].values(measure)
    return [trial.mean(measure) for trial in trials]


Record = dict[str, Any]
# Figures in the target's own units cannot be averaged over sources.
_WITHOUT_UNITS = [name for name in MEASURES if name not in ("mean_shift", "rmse", "baseline_rmse")]


class Evaluation(Viewable, kind="evaluate"):
    """How each method did on each source. `folds` is None where a test table was used."""

    def __init__(
        self, trials: Sequence[Trial], folds: int | None, repeats: int, name: str | None = None
    ) -> None:
        self.trials = tuple(trials)
        self.folds = folds
        self.repeats = repeats
        self.name = name

    @cached_property
    def comparisons(self) -> list[Comparison]:
        """Each later method against the first."""
        return compare(self.trials, self.folds)

    @property
    def datasets(self) -> list[str]:
        """The names of the sources, in the order given."""
        return list(dict.fromkeys(trial.dataset for trial in self.trials))

    @property
    def notes(self) -> list[str]:
        """Sentences on how the sources were read, and on figures that need care."""
        is_one = len(self.datasets) == 1
        return list(
            dict.fromkeys(
                note if is_one else f"{trial.dataset}: {note}"
                for trial in self.trials
                for note in _notes(trial)
            )
        )

    def to_records(self) -> list[Record]:
        """For each source and method, each measure's mean over folds, and its `_std`."""
        return [
            {"dataset": trial.dataset, "method": trial.method, "target": trial.target}
            | {"rows": trial.rows}
            | _spread({name: trial.values(name) for name in MEASURES})
            for trial in self.trials
        ]

    def summary(self) -> list[Record]:
        """For each method, each measure's mean over sources, and its `_std`."""
        return [
            {"method": method, "datasets": len(trials)}
            | _spread({name: [trial.mean(name) for trial in trials] for name in _WITHOUT_UNITS})
            for method, trials in by_method(self.trials).items()
        ]

    def to_dict(self) -> Record:
        """The object that `subdisc evaluate --format json` prints."""
        records = zip(self.to_records(), self.trials, strict=True)
        described: Record = plain(
            {
                "run": self.name,
                "folds": self.folds,
                "repeats": self.repeats,
                "results": [record | _details(trial) for record, trial in records],
                "summary": self.summary(),
                "comparisons": [asdict(each) for each in self.comparisons],
                "notes": self.notes,
            }
        )
        return described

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

    def _metrics(self) -> Iterator[Metric]:
        for trial in self.trials:
            place: Record = {"dataset": trial.dataset, "method": trial.method}
            yield from _defined(_spread({name: trial.values(name) for name in MEASURES}), place)
            for (repeat, fold), measured in trial.folds.items():
                yield from _defined(measured.figures, place | {"repeat": repeat, "fold": fold})
        for each in self.comparisons:
            counts = {key: getattr(each, key) for key in ("wins", "losses", "draws", "p_value")}
            figures = {f"{each.measure}_{key}": value for key, value in counts.items()}
            yield from _defined(figures, {"method": each.method})


def _defined(figures: Record, place: Record) -> Iterator[Metric]:
    return (Metric(name, value, **place) for name, value in figures.items() if value is not None)


def _spread(samples: dict[str, list[float | None]]) -> Record:
    figures: Record = {}
    for name, values in samples.items():
        figures |= {name: mean_of(values), f"{name}_std": deviation_of(values)}
    return figures


def _details(trial: Trial) -> Record:
    folds = list(trial.folds.values())
    labels = folds[0].labels
    matrices = [fold.confusion for fold in folds if fold.confusion is not None]
    repeats = max(repeat for repeat, _ in trial.folds)
    curves = {label: [f.curves[label] for f in folds if label in f.curves] for label in labels}
    return {
        "source": trial.source,
        "target_type": trial.target_type,
        "weight": trial.options["weight"],
        "timed_out": trial.timed_out,
        "skipped": [asdict(each) for each in trial.skipped],
        "classes": labels,
        "confusion": np.sum(matrices, axis=0) / repeats if matrices else None,
        "roc": {label: mean_curve(own).round(4) for label, own in curves.items() if own},
        "by_fold": [
            {"repeat": repeat, "fold": fold, **measured.figures}
            for (repeat, fold), measured in trial.folds.items()
        ],
    }


def _notes(trial: Trial) -> Iterator[str]:
    yield from trial.notes
    if trial.timed_out:
        yield f"The time limit cut {trial.method} short, so its figures may vary between runs."
    if not any(trial.values("n_rules")):
        yield f"{trial.method} found no rules, so its figures are those of the default rule."
    undefined = trial.values("auc").count(None)
    if undefined and any(fold.labels for fold in trial.folds.values()):
        if len(trial.folds) == 1:
            yield "The test table lacks a class, so it has no AUC."
        else:
            yield (
                f"{undefined} of {len(trial.folds)} folds lack a class, and so have no AUC. "
                "Lower --folds to give each one some rows of the rarest."
            )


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
    reading = datasets[0].options.copy()
    if test is None and "connection" not in reading:
        test = datasets[0].source
    reading.pop("table", None)
    reading.pop("query", None)
    if not isinstance(test, str | None):
        reading.pop("connection", None)
    if test_table is not None:
        reading["table"] = test_table
    return Plan(folds=1, repeats=1, test=test, test_options=reading)
