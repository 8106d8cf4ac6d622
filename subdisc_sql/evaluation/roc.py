"""ROC curves, as [points, 2] arrays of false and true positive rates from (0, 0) to (1, 1)."""

import numpy as np

from subdisc_sql.arrays import Floats

# Scores that agree to this many decimals tie, so that the order of summation decides nothing.
_SCORE_DECIMALS = 9


def roc_curve(scores: Floats, positives: Floats, negatives: Floats) -> Floats:
    """The curve of scored groups of rows. Tied scores make one diagonal step."""
    _, ranks = np.unique(-scores.round(_SCORE_DECIMALS), return_inverse=True)
    steps = np.column_stack([np.bincount(ranks, negatives), np.bincount(ranks, positives)])
    points = np.vstack([np.zeros(2), steps.cumsum(axis=0)])
    return np.asarray(points / points[-1])


def upper_hull(points: Floats) -> Floats:
    """The upper convex hull of the points together with (0, 0) and (1, 1)."""
    hull: list[tuple[float, float]] = []
    for x, y in sorted({(0.0, 0.0), (1.0, 1.0), *map(tuple, points.clip(0, 1).tolist())}):
        while len(hull) > 1:
            (x0, y0), (x1, y1) = hull[-2:]
            if (y1 - y0) * (x - x0) > (y - y0) * (x1 - x0):
                break
            hull.pop()
        hull.append((x, y))
    return np.array(hull)


def area_under(curve: Floats) -> float:
    return float(np.diff(curve[:, 0]) @ (curve[1:, 1] + curve[:-1, 1]) / 2)


def mean_curve(curves: list[Floats], steps: int = 100) -> Floats:
    """The curves' mean true positive rate at even steps of the false positive rate."""
    grid = np.linspace(0, 1, steps + 1)
    heights = np.mean([np.interp(grid, curve[:, 0], curve[:, 1]) for curve in curves], axis=0)
    return np.vstack([np.zeros(2), np.column_stack([grid, heights])])
