"""Sums up the trials of an evaluation: means over folds and sources, and paired comparisons."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

import numpy as np

from subdisc_sql.arrays import Floats
from subdisc_sql.inference.tests import paired_p_value
from subdisc_sql.methods.evaluation.measures import deviation_of, mean_curve, mean_of
from subdisc_sql.methods.evaluation.trials import Trial
from subdisc_sql.model.messages import Message
from subdisc_sql.results.evaluation import (
    EvaluationResult,
    FoldResult,
    Measure,
    MeasureValues,
    MethodComparison,
    MethodResult,
    MethodSummary,
)

# The measures that are compared, with 1 where more is better and -1 where less is.
_BETTER = {
    Measure.N_RULES: -1,
    Measure.COVERAGE: 1,
    Measure.SUPPORT: 1,
    Measure.SIGNIFICANCE: 1,
    Measure.WRACC: 1,
    Measure.ACCURACY: 1,
    Measure.AUC: 1,
    Measure.AUC_HULL: 1,
    Measure.R2: 1,
    Measure.CONCORDANCE: 1,
    Measure.PINBALL_SKILL: 1,
}
_DRAW = 1e-9
# Figures in the target's own units cannot be averaged over sources.
_IN_UNITS = (Measure.MEAN_SHIFT, Measure.RMSE, Measure.BASELINE_RMSE)


def sum_up(trials: Sequence[Trial], folds: int | None, repeats: int) -> EvaluationResult:
    is_one_source = len({trial.dataset for trial in trials}) == 1
    notes = (
        note if is_one_source else note.about(trial.dataset)
        for trial in trials
        for note in _notes(trial)
    )
    return EvaluationResult(
        run=None,
        folds=folds,
        repeats=repeats,
        results=tuple(map(_method_result, trials)),
        summary=tuple(map(_method_summary, by_method(trials).values())),
        comparisons=tuple(_comparisons(trials, folds)),
        notes=tuple(dict.fromkeys(notes)),
        leads=tuple(_leads(trials, folds)),
    )


def by_method(trials: Sequence[Trial]) -> dict[str, list[Trial]]:
    grouped: dict[str, list[Trial]] = {}
    for trial in trials:
        grouped.setdefault(trial.method, []).append(trial)
    return grouped


def _method_result(trial: Trial) -> MethodResult:
    folds = list(trial.folds.values())
    labels = folds[0].labels
    matrices = [fold.confusion for fold in folds if fold.confusion is not None]
    repeats = max(repeat for repeat, _ in trial.folds)
    curves = {label: [f.curves[label] for f in folds if label in f.curves] for label in labels}
    return MethodResult(
        trial.dataset,
        trial.method,
        trial.target,
        trial.rows,
        figures=_means({each: trial.values(each) for each in Measure}),
        source=trial.source,
        target_type=trial.target_type,
        weight=trial.options["weight"],
        timed_out=trial.timed_out,
        skipped=trial.skipped,
        classes=labels,
        confusion=_rows(np.sum(matrices, axis=0) / repeats) if matrices else None,
        roc={label: _rows(mean_curve(own).round(4)) for label, own in curves.items() if own},
        by_fold=tuple(
            FoldResult(*place, MeasureValues({each: fold.figures[each] for each in Measure}))
            for place, fold in trial.folds.items()
        ),
    )


def _method_summary(trials: Sequence[Trial]) -> MethodSummary:
    measures = (each for each in Measure if each not in _IN_UNITS)
    figures = _means({each: [trial.mean(each) for trial in trials] for each in measures})
    return MethodSummary(trials[0].method, len(trials), figures)


def _means(samples: Mapping[Measure, Sequence[float | None]]) -> MeasureValues:
    return MeasureValues(
        {measure: mean_of(values) for measure, values in samples.items()},
        {measure: deviation_of(values) for measure, values in samples.items()},
    )


def _rows(matrix: Floats) -> tuple[tuple[float, ...], ...]:
    return tuple(map(tuple, matrix.tolist()))


def _comparisons(trials: Sequence[Trial], folds: int | None) -> Iterator[MethodComparison]:
    first, *others = by_method(trials).values()
    for own in others:
        for measure in _BETTER:
            yield from _compared(own, first, measure, folds)


def _leads(trials: Sequence[Trial], folds: int | None) -> Iterator[MethodComparison]:
    methods = list(by_method(trials).values())
    figures = [_method_summary(each).figures for each in methods]
    for measure, better in _BETTER.items():
        scored = [
            (-better * value, each.n_rules, at)
            for at, each in enumerate(figures)
            if (value := each[measure]) is not None
        ]
        if len(scored) > 1:
            best, second = (methods[at] for *_, at in sorted(scored)[:2])
            yield from _compared(best, second, measure, folds)


def _compared(
    own: Sequence[Trial], other: Sequence[Trial], measure: Measure, folds: int | None
) -> Iterator[MethodComparison]:
    """Pair two methods over several data sets, or over the folds of one."""
    over: Literal["datasets", "folds"] = "datasets" if len(other) > 1 else "folds"
    # Training sets overlap, so folds tell less than independent samples would.
    overlap = 1 / (folds - 1) if folds and over == "folds" else 0.0
    pairs = zip(_values(own, measure), _values(other, measure), strict=True)
    if differences := [a - b for a, b in pairs if a is not None and b is not None]:
        gains = _BETTER[measure] * np.array(differences)
        yield MethodComparison(
            own[0].method,
            other[0].method,
            measure,
            over,
            difference=float(np.mean(differences)),
            wins=int((gains > _DRAW).sum()),
            losses=int((gains < -_DRAW).sum()),
            draws=int((abs(gains) <= _DRAW).sum()),
            p_value=paired_p_value(differences, overlap),
        )


def _values(trials: Sequence[Trial], measure: Measure) -> list[float | None]:
    if len(trials) == 1:
        return trials[0].values(measure)
    return [trial.mean(measure) for trial in trials]


def _notes(trial: Trial) -> Iterator[Message]:
    yield from trial.notes
    method = trial.method
    if trial.timed_out:
        yield Message(f"The time limit cut {method} short, so its figures may vary between runs.")
    if not any([*trial.values(Measure.N_RULES), *trial.values(Measure.N_DRIVERS)]):
        yield Message(f"{method} found no rules, so its figures are those of the default rule.")
    undefined = trial.values(Measure.AUC).count(None)
    if undefined and any(fold.labels for fold in trial.folds.values()):
        if len(trial.folds) == 1:
            yield Message("The test table lacks a class, so it has no AUC.")
        else:
            yield Message(
                f"{undefined} of {len(trial.folds)} folds lack a class, and so have no AUC.",
                "Lower --folds to give each one some rows of the rarest.",
            )
