"""Settling the as-of: the one that was asked for, the outcome's own time, or the end of history."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, date, datetime
from typing import Any

from subdisc_sql.columns import Column, Kind, moment_at
from subdisc_sql.errors import InputError, unknown
from subdisc_sql.model.related import AsOf, Relationships, Spelling
from subdisc_sql.queries.build import column, sql, without_nan
from subdisc_sql.sources.related.clock import as_kind
from subdisc_sql.sources.related.joins import Member
from subdisc_sql.sources.related.names import is_named_after, names_observation
from subdisc_sql.sources.related.written_times import as_time, number_spelling
from subdisc_sql.sources.relation import Relation

# Values of `--as-of` that are no date: all of history, and the day on which a query runs.
NO_CUT, TODAY = "none", "today"
_NEVER = int(datetime(2900, 1, 1, tzinfo=UTC).timestamp())
# When a customer became one is no time at which anything was seen.
_START = re.compile(r"(?i)since|start|first|creat|birth|join|sign|regist")


def fixed_as_of(given: Any) -> AsOf | None:
    """A date, a timestamp or a day number, as a value or as text. None if it is none of them."""
    text = str(given).strip()
    if text.lower() == TODAY:
        return AsOf(Kind.DATE, datetime.now(UTC).date())
    if re.fullmatch(r"-?\d+(\.\d+)?", text):
        number = int(float(text)) if float(text).is_integer() else float(text)
        if (spelling := number_spelling(number)) is None:
            return AsOf(Kind.INTEGER if isinstance(number, int) else Kind.FLOAT, number)
        if spelling is not Spelling.DIGITS:
            seconds = number / (1000 if spelling is Spelling.MILLISECONDS else 1)
            return AsOf(Kind.TIMESTAMP, moment_at(seconds, Kind.TIMESTAMP))
    with suppress(ValueError):
        moment = as_kind(datetime.fromisoformat(text), Kind.TIMESTAMP)
        if moment.time() == datetime.min.time():
            return AsOf(Kind.DATE, moment.date())
        return AsOf(Kind.TIMESTAMP, moment)
    return None


def asked_as_of(given: Any, main: Member, outcome: str | None = None) -> AsOf:
    """What `--as-of` names: a column of the source, or else a fixed moment."""
    source = main.relation
    names = {each.name.casefold(): each for each in source.columns}
    held = (
        source.column(given) if source.has_column(str(given)) else names.get(str(given).casefold())
    )
    if held is None:
        if fixed := fixed_as_of(given):
            return fixed
        problem = unknown("column", str(given), (each.name for each in source.columns))
        raise InputError(
            f"--as-of takes a date such as 2025-10-01, a number or a column. {problem}"
        )
    if not (held.kind.is_temporal or held.kind.is_number):
        raise InputError(
            f"--as-of needs dates or day numbers, but {held.name!r} holds {held.kind}."
        )
    return _by_column(held, main, outcome)


def outcome_time(main: Member, outcome: str | None) -> AsOf | None:
    """The source's column that says when each row's outcome was seen, if its name shows it.

    It is named after the outcome, as `churn_date`; or it is the row's own time, as `snapshot_date`
    or the `ordered_at` of a table called `orders`.
    """
    times, name = [each for each in main.relation.columns if each.kind.is_temporal], main.name
    for found in (
        [each for each in times if outcome and is_named_after(each.name, outcome)],
        [each for each in times if names_observation(each.name) or is_named_after(each.name, name)],
    ):
        if len(found) == 1 and found[0].name != outcome:
            as_of = _by_column(found[0], main, outcome)
            if not _START.search(found[0].name) and (as_of.ends_history or not as_of.has_gaps):
                return as_of
    return None


def _by_column(held: Column, main: Member, outcome: str | None) -> AsOf:
    """Rows that lack the time of an outcome have not had it, so all their history is before it."""
    spelling = main.spellings.get(held.name)
    time = without_nan(as_time(column(held.name), spelling, held.kind), held.kind)
    has_gaps = bool(main.relation.count_where([sql(":x IS NULL", x=time)])[0])
    is_outcomes = bool(outcome and is_named_after(held.name, outcome))
    return AsOf(held.kind, None, held.name, has_gaps and is_outcomes, has_gaps, spelling)


def with_end_of_history(
    relationships: Relationships, tables: Mapping[str, Relation]
) -> Relationships:
    """Where all of history counts, put the as-of at the start of the day after the last row."""
    as_of = relationships.as_of
    times = [each.time for each in relationships.tables if each.time]
    if as_of and not as_of.ends_history:
        return relationships
    ends = []
    for time in times:
        relation, spelling = (
            tables[time.table],
            relationships.table(time.table).spelling(time.column),
        )
        value = without_nan(as_time(column(time.column), spelling, time.kind), time.kind)
        if time.kind.is_temporal:
            # Later dates stand for "never".
            value = sql("CASE WHEN epoch(:x) < :never THEN epoch(:x) END", x=value, never=_NEVER)
        query = sql("SELECT max(:x) FROM :source", x=value, source=relation.source)
        ends += [float(end) for (end,) in relation.engine.rows(query) if end is not None]
    if not ends:
        return replace(relationships, as_of=as_of if as_of and as_of.column else None)
    moment: int | date | Any = math.floor(max(ends)) + 1
    kind = as_of.kind if as_of else Kind.DATE if times[0].kind.is_temporal else Kind.INTEGER
    if kind.is_temporal:
        moment = as_kind(moment_at(max(ends) + 86_400, Kind.DATE), kind)
    ended = replace(as_of or AsOf(kind), moment=moment, ends_history=True)
    return replace(relationships, as_of=ended)
