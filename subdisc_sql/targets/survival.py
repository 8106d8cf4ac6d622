"""The target of `--event`: where does an event come sooner, or later, than elsewhere?

Each row is expected to have as many events as the hazard of all rows adds up to by its time
(Nelson and Aalen's estimate). A row that was followed for less time is expected to have fewer, so
censoring misleads nothing. Events over expected events is then a ratio of two sums, and their
difference is the numerator of the log-rank test.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from subdisc_sql.arrays import Floats, Ints
from subdisc_sql.errors import InputError
from subdisc_sql.model.estimates import SurvivalFigures
from subdisc_sql.model.messages import Message
from subdisc_sql.model.options import Options
from subdisc_sql.queries.build import Sql, aliased, sql
from subdisc_sql.targets.arms import as_condition
from subdisc_sql.targets.base import Classes, Contrast, FollowUp, Source, Sums, defined
from subdisc_sql.targets.parts import Means, Part, ratio_part
from subdisc_sql.targets.scored import ScoredTarget, as_double, directions_of, refuse_classes
from subdisc_sql.targets.wording import HAZARD
from subdisc_sql.text import counted

# More distinct times than this are rounded, since every scan looks each row's time up.
MOST_TIMES = 50_000
_LAST_DIGIT = "power(10e0, floor(ln(GREATEST(:t, 1e-290)) / ln(10e0) + 1e-9) - 3)"
# Rounded, so that it does not hang on the order of summation.
_HAZARD = (
    "SELECT t AS wanted, floor(sum(events / at_risk) OVER (ORDER BY t) * 1e12 + 0.4999) / 1e12"
    " AS found FROM (SELECT t, events, sum(weight) OVER (ORDER BY t DESC) AS at_risk FROM"
    " (SELECT t, sum(w * event) AS events, sum(w) AS weight FROM :rows GROUP BY t) AS merged)"
    " AS risk_sets"
)


@dataclass(frozen=True, kw_only=True)
class SurvivalTarget(ScoredTarget):
    """The hazard of some rows over that of all rows."""

    type_name = "survival"
    wording = HAZARD
    measures = ("concordance",)

    followed: FollowUp
    cumulative_hazard: Sql

    @classmethod
    def read(cls, source: Source) -> Self | None:
        options = source.options
        if options.event is None:
            return None
        if options.treatment or options.slope_on:
            raise InputError("--event goes with neither --treatment nor --slope-on.")
        refuse_classes(source.text, options)
        duration, ending = source.operand(source.text), source.operand(options.event, "--event")
        if not duration.column.kind.is_number:
            raise InputError(
                f"With --event, the target is how long each row was followed, as a number, but "
                f"{source.text!r} holds {duration.column.kind}. For dates, subtract them."
            )
        source.require(duration.is_present)
        source.require(ending.is_present)
        has_event = as_condition(source, ending, "--event", "rows with the event")
        event = sql("CASE WHEN :test THEN 1e0 ELSE 0e0 END", test=has_event)
        time = _checked_time(source, as_double(duration), event)
        rows = source.rows({"t": time, "event": event})
        return cls(
            name=source.text,
            directions=directions_of(options),
            kind=duration.column.kind,
            lowest=0.0,
            followed=FollowUp(time, event),
            cumulative_hazard=source.looked_up(time, aliased(sql(_HAZARD, rows=rows))),
        )

    @property
    def follow_up(self) -> FollowUp:
        return self.followed

    @property
    def values(self) -> Sequence[Sql]:
        return self.followed

    @cached_property
    def amounts(self) -> Mapping[str, Sql]:
        return {"events": self.followed.event, "expected": self.cumulative_hazard}

    def check_minable(self, everything: Sums, options: Options) -> None:
        if not everything.tally.rows.all():
            raise InputError(f"Every row has the event at the same {self.name!r}.")

    def contrasts(self, classes: Sequence[int], sizes: Floats) -> list[Contrast]:
        return [each._replace(counts_events=True) for each in super().contrasts(classes, sizes)]

    def vote(self, options: Options) -> str:
        return "joint" if options.refine else "estimate"

    def shift(self, means: Means) -> Floats:
        return self.parts(means)[0].estimate

    def parts(self, means: Means) -> Sequence[Part]:
        # Less than this is what rounding leaves of rows that all left before the first event.
        expected = np.where(means["expected"] > 1e-12, means["expected"], 0)
        return [ratio_part({**means, "expected": expected}, "events", "expected")]

    def score(self, means: Mapping[str, float]) -> Sql:
        factor = 1 / (means["expected"] or 1.0)
        return sql(
            "(:event - :ratio * :expected) * :factor",
            event=self.followed.event,
            ratio=means["events"] * factor,
            expected=self.cumulative_hazard,
            factor=factor,
        )

    def exposure(self, means: Mapping[str, float]) -> Sql:
        return sql(":x * :factor", x=self.cumulative_hazard, factor=1 / (means["expected"] or 1.0))

    def total(self, sums: Sums, classes: Classes = 0) -> Floats:
        return sums.moments[..., 0]

    def figures(
        self, own: Sums, everything: Sums, classes: Ints, weight_unit: float | None
    ) -> list[SurvivalFigures]:
        to_rest = self.estimate(own) / self.estimate(everything - own)
        return [
            SurvivalFigures(events, expected, defined(ratio) if ratio < np.inf else None)
            for (events, expected), ratio in zip(
                (own.moments * (weight_unit or 1)).tolist(), to_rest, strict=True
            )
        ]


def _checked_time(source: Source, time: Sql, event: Sql) -> Sql:
    """The time, rounded if it has too many values. Refuse rows that leave nothing to compare."""
    negative, events, times = source.aggregates(
        sql("count(CASE WHEN :t < 0 THEN 1 END)", t=time),
        sql("sum(:event)", event=event),
        sql("count(DISTINCT :t)", t=time),
    )
    if negative:
        raise InputError(
            f"{source.text!r} is negative in {counted(negative, 'row')}, but it is how long a row "
            "was followed. Leave those out with --where."
        )
    if not events:
        raise InputError(f"No row meets --event {source.options.event!r}.")
    if times <= MOST_TIMES:
        return time
    source.note(Message(f"The {times:,} different times were rounded to four significant digits."))
    return sql("floor(:t / :digit + 0.4999) * :digit", t=time, digit=sql(_LAST_DIGIT, t=time))
