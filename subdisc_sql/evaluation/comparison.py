"""Methods side by side: wins, losses, draws and paired tests against the first."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from subdisc_sql.evaluation.trials import Trial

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
    """`method` wins where it does better than `against`. `over` is "datasets" or "folds"."""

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


def paired_p_value(differences: Sequence[float], overlap: float = 0.0) -> float | None:
    """The two-sided paired t-test. `overlap`, test rows per training row, widens the variance
    as in Nadeau and Bengio's corrected resampled test."""
    from scipy.special import stdtr

    count = len(differences)
    if count < 2:
        return None
    mean = abs(float(np.mean(differences)))
    if mean <= _DRAW:
        return 1.0
    error = math.sqrt(np.var(differences, ddof=1) * (1 / count + overlap))
    return float(2 * stdtr(count - 1, -mean / error)) if error else 0.0


def _values(trials: Sequence[Trial], measure: str) -> list[float | None]:
    if len(trials) == 1:
        return trials[0].values(measure)
    return [trial.mean(measure) for trial in trials]
