"""What `evaluate` returns."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from subdisc_sql.evaluation.comparison import Comparison, by_method, compare
from subdisc_sql.evaluation.measures import MEASURES, deviation_of, mean_of
from subdisc_sql.evaluation.roc import mean_curve
from subdisc_sql.evaluation.trials import Trial
from subdisc_sql.report.viewable import Viewable
from subdisc_sql.rules.plain import plain
from subdisc_sql.store.location import DEFAULT_STORE, Store
from subdisc_sql.store.metrics import Metric, save_metrics

if TYPE_CHECKING:
    import pandas as pd

Record = dict[str, Any]
# Figures in the target's own units cannot be averaged over sources.
_WITHOUT_UNITS = [name for name in MEASURES if name not in ("mean_shift", "rmse", "baseline_rmse")]


class Evaluation(Viewable):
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
        "target_type": "numeric" if trial.is_numeric else "class",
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
    if undefined and not trial.is_numeric:
        if len(trial.folds) == 1:
            yield "The test table lacks a class, so it has no AUC."
        else:
            yield (
                f"{undefined} of {len(trial.folds)} folds lack a class, and so have no AUC. "
                "Lower --folds to give each one some rows of the rarest."
            )
