"""Quality measures for one class against the rest.

Each takes a subgroup's positives and negatives, the table's size and the class's prior. Where
the class is over-represented, each rises with the positives and falls with the negatives. So
dropping all negatives gives the tight optimistic estimate for any refinement.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from subdisc_sql.arrays import Floats
from subdisc_sql.options import Options

_TINY = 1e-300


@dataclass(frozen=True)
class Quality:
    """`neutral` is the quality of a subgroup at the base rate.

    The Klösgen family has an `exponent`, and applies to numeric targets too.
    """

    measure: Callable[[Floats, Floats, float, float], Floats]
    neutral: float = 0.0
    exponent: float | None = None


def klosgen(p: Floats, n: Floats, total: float, prior: float, exponent: float) -> Floats:
    return mean_shift(p * (1 - prior) - n * prior, p + n, total, exponent)


def mean_shift(excess: Floats, size: Floats, total: float, exponent: float) -> Floats:
    """(size / total)^exponent times the mean excess."""
    if exponent == 1:
        return excess / total
    size = np.maximum(size, _TINY)
    return np.asarray((size / total) ** exponent * (excess / size))


def lift(p: Floats, n: Floats, total: float, prior: float) -> Floats:
    return p / np.maximum(p + n, _TINY) / max(prior, _TINY)


def chi_square(p: Floats, n: Floats, total: float, prior: float) -> Floats:
    """Negative where the class is under-represented."""
    excess = p * (1 - prior) - n * prior
    variance = (p + n) * (total - p - n) / total * prior * (1 - prior)
    return np.where(variance > 1e-12, excess * np.abs(excess) / np.maximum(variance, 1e-12), 0)


def likelihood_ratio(p: Floats, n: Floats, total: float, prior: float) -> Floats:
    """CN2's statistic; negative where the class is under-represented."""
    statistic = sum(
        2 * count * (np.log(np.maximum(count, _TINY)) - np.log(np.maximum((p + n) * share, _TINY)))
        for count, share in ((p, prior), (n, 1 - prior))
    )
    return np.asarray(np.sign(p * (1 - prior) - n * prior) * np.abs(statistic))


def _klosgen_quality(exponent: float) -> Quality:
    return Quality(partial(klosgen, exponent=exponent), exponent=exponent)


QUALITIES: Mapping[str, Callable[[Options], Quality]] = {
    "wracc": lambda _: _klosgen_quality(1),
    "binomial": lambda _: _klosgen_quality(0.5),
    "klosgen": lambda options: _klosgen_quality(options.exponent),
    "lift": lambda _: Quality(lift, neutral=1),
    "chi-square": lambda _: Quality(chi_square),
    "likelihood-ratio": lambda _: Quality(likelihood_ratio),
}
