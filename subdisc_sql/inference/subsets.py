"""Best-subset regression: the fewest columns of a correlation matrix that fit its first one."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from subdisc_sql.arrays import Floats
from subdisc_sql.inference.regression import LeastSquares

# The share of the variance below which what a fit leaves is floating-point error.
EXACT = 1e-9
_BEAM_WIDTH = 100
_BEAM_DEPTH = 5
# Columns may be sums of each other, which makes their correlations singular.
_RIDGE = 1e-13


def fit_subset(correlation: Floats, chosen: Sequence[int]) -> tuple[Floats, float]:
    """The standardised weights of some columns for column 0, and the share of variance left."""
    fit = LeastSquares(correlation[np.ix_(chosen, chosen)], correlation[chosen, 0])
    return fit.coefficients, max(1 - fit.explained, EXACT)


def best_subset(correlation: Floats, size: float) -> list[int]:
    """The columns that fit column 0 best, when each must gain more than the luckiest would."""
    penalty = math.log(size) + 2 * math.log(len(correlation))
    subsets = [[], *_grown_subsets(correlation)]
    if len(correlation) < size / 2:
        subsets += _pruned_subsets(correlation)
    return min(
        (each for each in subsets if len(each) < size / 2),
        key=lambda each: size * math.log(fit_subset(correlation, each)[1]) + penalty * len(each),
    )


def _grown_subsets(correlation: Floats) -> Iterator[list[int]]:
    """The best subset of each small size, by a beam search."""
    beam = np.zeros((1, 0), dtype=np.int64)
    for size in range(_BEAM_DEPTH):
        across = correlation[beam]
        within = correlation[beam[:, :, None], beam[:, None, :]]
        solved = LeastSquares(within, across, _RIDGE).coefficients
        # For each subset and column: the variance that the subset leaves, and shares with column 0.
        left = 1 - (across * solved).sum(axis=1)
        towards = correlation[0] - (across[:, :, :1] * solved).sum(axis=1)
        parents, added = np.nonzero((left > EXACT**1.3) & (np.arange(len(correlation)) > 0))
        if not len(parents):
            return
        remaining = left[parents, 0] - towards[parents, added] ** 2 / left[parents, added]
        grown = np.sort(np.column_stack([beam[parents], added]))
        # A subset is reached once from each of its parents, so the best few are among these.
        best = np.lexsort((*grown.T[::-1], np.maximum(remaining, EXACT)))
        grown = grown[best[: _BEAM_WIDTH * (size + 1)]]
        beam = grown[np.sort(np.unique(grown, axis=0, return_index=True)[1])[:_BEAM_WIDTH]]
        yield beam[0].tolist()
        if remaining.min() <= EXACT:
            return


def _pruned_subsets(correlation: Floats) -> Iterator[list[int]]:
    """Drop one column at a time, which finds large terms that cancel only all together."""
    chosen = list(range(1, len(correlation)))
    while chosen:
        yield list(chosen)
        fit = LeastSquares(correlation[np.ix_(chosen, chosen)], correlation[chosen, 0], _RIDGE)
        chosen.pop(int(np.argmin(fit.coefficients**2 / np.diag(fit.inverse))))
