"""A related row's time against the as-of, as SQL."""

from dataclasses import dataclass
from datetime import date
from typing import Any

from subdisc_sql.columns import Kind, moment_at, seconds_of
from subdisc_sql.model.related import AsOf
from subdisc_sql.queries.build import Sql, literal, sql

SECONDS_IN = {"days": 86_400, "hours": 3600}


@dataclass(frozen=True)
class Clock:
    """Compares times with the as-of. Where that differs by row, `varying` is its expression.

    A date stands for its whole day, so it is before the as-of only once that day has ended.
    Times with no zone are taken to be in UTC, whatever the session's zone.
    """

    as_of: AsOf
    varying: Sql | None = None

    def is_before(self, time: Sql, kind: Kind) -> Sql:
        if self.varying is None or kind.is_number or kind is self.as_of.kind:
            return sql(":time < :now", time=time, now=self._now(kind))
        template = ":seconds >= 86400" if kind is Kind.DATE else ":seconds > 0"
        return sql(template, seconds=self._seconds_since(time, kind))

    def is_within(self, time: Sql, kind: Kind, window: int, unit: str) -> Sql:
        """Whether an earlier time is at most so many units before the as-of."""
        if self.varying is not None:
            return sql(":since <= :window", since=self.since(time, kind, unit), window=window)
        moment = self.as_of.moment
        if kind.is_number:
            return sql(":time >= :start", time=time, start=literal(moment - window))
        start = moment_at(seconds_of(moment) - window * SECONDS_IN[unit], kind)
        return sql(":time >= :start", time=time, start=literal(start))

    def since(self, time: Sql, kind: Kind, unit: str) -> Sql:
        """The units from a time to the as-of. One that has begun counts as whole."""
        if kind.is_number:
            return sql(":now - :time", now=self._now(kind), time=time)
        if kind is not Kind.DATE:
            template = "CAST(ceil(:seconds / :unit) AS BIGINT)"
        elif self.varying is None or self.as_of.kind is Kind.DATE:
            days = sql("date_diff('day', :time, :now)", time=time, now=self._now(kind))
            return days if unit == "days" else sql(":days * 24", days=days)
        else:
            template = "CAST(floor(:seconds / :unit) AS BIGINT)"
        return sql(template, seconds=self._seconds_since(time, kind), unit=SECONDS_IN[unit])

    def _seconds_since(self, time: Sql, kind: Kind) -> Sql:
        return sql("epoch(:now) - epoch(:time)", now=self._now(kind), time=time)

    def _now(self, kind: Kind) -> Sql:
        if self.varying is not None:
            return self.varying.copy()
        return literal(as_kind(self.as_of.moment, kind))


def as_kind(moment: Any, kind: Kind) -> Any:
    """A moment as a value of a column of this kind. A number stays as it is."""
    return moment_at(seconds_of(moment), kind) if isinstance(moment, date) else moment
