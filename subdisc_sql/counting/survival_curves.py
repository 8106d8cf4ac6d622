"""Kaplan-Meier curves of many sets of rows, worked out in SQL by one scan."""

from collections.abc import Sequence

import numpy as np

from subdisc_sql.model.conditions import Conjunction, columns_read
from subdisc_sql.model.estimates import CurvePoint, SurvivalCurve
from subdisc_sql.queries.build import sql
from subdisc_sql.sources.distributions import members
from subdisc_sql.sources.population import Population
from subdisc_sql.targets.base import FollowUp

# A curve has about so many points, with an equal share of its events between them.
_POINTS = 100
# A half is reached at this, or rounding would decide.
_HALF = 0.5 + 1e-9

_RISK_SETS = (
    "SELECT q, t, events, sum(size) OVER (PARTITION BY q ORDER BY t DESC) AS at_risk,"
    " GREATEST(1 - lost / sum(weight) OVER (PARTITION BY q ORDER BY t DESC), 1e-30) AS stays"
    " FROM (SELECT q, t, CAST(sum(n) AS DOUBLE) AS size, sum(n * event) AS events,"
    " CAST(sum(w) AS DOUBLE) AS weight, sum(w * event) AS lost FROM :rows GROUP BY q, t) AS merged"
)
_CURVES = (
    "SELECT *, exp(sum(ln(stays)) OVER (PARTITION BY q ORDER BY t)) AS survival,"
    " sum(events) OVER (PARTITION BY q ORDER BY t) AS so_far,"
    " sum(events) OVER (PARTITION BY q) + 1 AS whole, max(t) OVER (PARTITION BY q) AS last_time"
    f" FROM ({_RISK_SETS}) AS risk_sets"
)
_SHOWN = (
    f"SELECT q, t, at_risk, so_far, survival FROM ({_CURVES}) AS curves WHERE t = last_time"
    " OR floor(so_far * :points / whole) > floor((so_far - events) * :points / whole)"
    " OR (survival <= :half AND survival > :half * stays)"
)


def count_curves(
    population: Population, follow_up: FollowUp, sets: Sequence[Conjunction]
) -> list[SurvivalCurve]:
    """Each set's curve. Its points are exact, and among them is the one at its median."""
    rows = population.rows(
        columns_read(each for conditions in sets for each in conditions),
        extra={"t": follow_up.time, "event": follow_up.event},
    )
    paired = members(population.engine, rows, [*map(population.test, sets)])
    found = population.engine.matrix(sql(_SHOWN, rows=paired, points=_POINTS, half=_HALF))
    found = found[np.lexsort(found.T[1::-1])]
    curves = []
    for at in range(len(sets)):
        _, times, at_risk, so_far, survival = found[found[:, 0] == at].T
        points = zip(times, at_risk, np.diff(so_far, prepend=0), survival.round(9), strict=True)
        curves.append(
            tuple(CurvePoint(float(t), round(n), round(d), float(s)) for t, n, d, s in points)
        )
    return curves


def median_of(curve: SurvivalCurve) -> float | None:
    """The first time by which half have had the event, if that comes."""
    return next((each.duration for each in curve if each.survival <= _HALF), None)
