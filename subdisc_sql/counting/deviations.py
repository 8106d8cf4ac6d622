"""A numeric target as each row's distance from the mean."""

import math
from dataclasses import dataclass
from typing import Self

from subdisc_sql.queries.build import Sql, sql
from subdisc_sql.sources.population import Population


@dataclass(frozen=True)
class Deviations:
    """`distance` and `band` are expressions on the source's columns.

    The rows of a word share a band, a narrow range of distances, so popcounts bound a sum of
    distances closely from both sides. `typical` is the mean distance.
    """

    distance: Sql
    band: Sql
    bands: int
    typical: float
    largest: float

    @classmethod
    def of(cls, population: Population) -> Self:
        distance = sql("abs(:y - :mean)", y=population.target.value or [], mean=population.mean)
        query = sql(
            "SELECT sum(w * d) / sum(w), max(d) FROM :rows",
            rows=population.rows(extra={"d": distance}),
        )
        typical, largest = (float(each or 1) for each in population.engine.rows(query)[0])
        # The slack of the bounds must shrink as chance effects do, with the root of the rows.
        fineness = max(math.sqrt(population.size) / 2, 8.0)
        band = sql(
            "CAST(floor(:fineness * ln(1 + :distance / :unit)) AS INTEGER)",
            fineness=fineness,
            distance=distance,
            unit=typical / 4,
        )
        bands = int(fineness * math.log1p(4 * largest / typical)) + 2
        return cls(distance, band, bands, typical, largest)
