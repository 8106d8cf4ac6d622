"""An estimate as a signed sum of parts, each with the score that its variance is made from."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from subdisc_sql.arrays import Floats

# The weighted mean of each of a target's amounts, in each of some sets of rows.
Means = Mapping[str, Floats]
# A weighted sum of amounts: the coefficient of each, in each set of rows.
Combination = Mapping[str, Floats | float]
# The amount that is 1 in every row.
ONE = "1"

_STEP, _LEAST_SCALE = 1e-5, 1e-4


@dataclass(frozen=True)
class Part:
    """One term of an estimate: a mean, a ratio, a slope, or one arm's share of an effect.

    `score` is each row's pull on the `estimate` (its influence function), with a mean of zero.
    `leverage` is how much each row says about it, as a ratio's row does by its denominator.
    `rows` names the amount that marks the rows it is made of, each of which holds so much
    `information` on average. `rate` is the estimate where it is a share of yes-or-no outcomes.
    """

    estimate: Floats
    score: Combination
    leverage: Combination = field(default_factory=lambda: {ONE: 1.0})
    rows: str = ONE
    information: Floats | float = 1.0
    sign: int = 1
    rate: Floats | float = np.nan


def ratio_part(means: Means, top: str, bottom: str = ONE, *, rows: str = ONE) -> Part:
    """The ratio of two amounts' sums. A mean is a ratio to the rows."""
    divisor = np.where(means[bottom] == 0, np.nan, means[bottom])
    ratio = means[top] / divisor
    score = {top: 1 / divisor, bottom: -ratio / divisor}
    return Part(ratio, score, {bottom: 1.0}, rows, np.abs(divisor) / means[rows])


def smooth_part(means: Means, function: Callable[[Means], Floats]) -> Part:
    """Any smooth function of the means. Its score follows from its slope in each."""
    score: dict[str, Floats] = {}
    for name in (each for each in means if each != ONE):
        step = _STEP * np.maximum(np.abs(means[name]), _LEAST_SCALE)
        above, below = (function({**means, name: means[name] + x}) for x in (step, -step))
        score[name] = (above - below) / (2 * step)
    centre = np.asarray(sum(slope * means[name] for name, slope in score.items()))
    return Part(function(means), {**score, ONE: -centre})
