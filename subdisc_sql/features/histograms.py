"""What is known of one column: its values, or ranges of them, counted by class."""

from dataclasses import dataclass, replace

import numpy as np

from subdisc_sql.arrays import Floats
from subdisc_sql.rules.columns import Column
from subdisc_sql.rules.values import Value


@dataclass(frozen=True)
class Categories:
    """`counts` is [values, classes] and `missing` is [classes], in survey-weighted rows.

    `values` is sorted. Of a column with very many, it keeps those that are frequent in some
    class: `distinct` counts them all, and `rare_share` is the most of a class that one of the
    others may hold.
    """

    column: Column
    values: list[Value]
    counts: Floats
    missing: Floats
    distinct: int
    rare_share: float = 0.0


@dataclass(frozen=True)
class Histogram:
    """Buckets in ascending order, each with the lowest and highest value that fell in it.

    Dates and timestamps are seconds since 1970. On a small table each bucket is one value.
    `counts` is [buckets, classes] and `missing` is [classes], in survey-weighted rows.
    """

    column: Column
    lows: list[float]
    highs: list[float]
    counts: Floats
    missing: Floats

    @property
    def sizes(self) -> Floats:
        return np.asarray(self.counts.sum(axis=1))

    def with_bucket_split(self, at: int, finer: "Histogram") -> "Histogram":
        return replace(
            self,
            lows=[*self.lows[:at], *finer.lows, *self.lows[at + 1 :]],
            highs=[*self.highs[:at], *finer.highs, *self.highs[at + 1 :]],
            counts=np.concatenate([self.counts[:at], finer.counts, self.counts[at + 1 :]]),
        )
