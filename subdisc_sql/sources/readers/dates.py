"""Whether a column of text holds dates, and in which format."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from subdisc_sql.columns import Kind
from subdisc_sql.errors import InputError
from subdisc_sql.queries.build import column as column_named
from subdisc_sql.queries.build import sql
from subdisc_sql.sources.notations import Notation
from subdisc_sql.sources.readers.cells import WEEKDAY, Group, Shape, stacked
from subdisc_sql.sources.readers.numbers import null_advice
from subdisc_sql.sources.readers.request import Request
from subdisc_sql.sources.readers.text_columns import (
    ABSENT,
    Objection,
    TextColumn,
    having,
    lacking,
    shapes,
    size,
)
from subdisc_sql.text import shown

DATE_SHAPES = {Shape.DATE, Shape.TIMESTAMP, Shape.TIMESTAMPTZ, Shape.OTHER_DATE}
_LONG = (
    *("%d/%m/%Y", "%d.%m.%Y", "%d-%m-%Y", "%m/%d/%Y", "%m.%d.%Y", "%m-%d-%Y"),
    *("%Y/%m/%d", "%Y.%m.%d", "%Y-%m-%d"),
    *("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%B %d %Y"),
)
_SHORT = (
    *(pattern.replace("%Y", "%y") for pattern in _LONG if pattern != "%m.%d.%Y"),
    *("%d%b%Y", "%d%b%y", "%d/%b/%Y", "%d/%b/%y", "%d-%B-%Y", "%b-%y", "%b-%Y", "%b %Y", "%B %Y"),
)
_FIELDS = {"d": r"\d\d?", "m": r"\d\d?", "y": r"\d\d", "Y": r"\d{4}", "b": r"\w{3}t?", "B": r"\w+"}
_ZONE = r":\d\d.*(Z|UTC|GMT|[-+]\d\d:?(\d\d)?)"
# Versions and bank codes, such as 3.10.12 and 20-10-53, would fall on fewer days of the month.
_CODE_LIKE, _FEWEST_DAYS = r"%[dmy][-.]%[dm][-.]%[dy]", 10
# A year of two digits lies in the hundred years from one of these.
_FIRST_YEARS = range(1940, 1899, -1)
# %Y also takes two digits, which would put 01/02/24 in the first century.
_FITS = """SELECT place, k, sum(n), bool_or(tidy LIKE '%:%'), list(DISTINCT year(x) % 100),
        count(DISTINCT day(x))
    FROM (SELECT *, unnest(range(:count)) AS k, unnest([:moments]) AS x FROM :cells) AS parsed
    WHERE year(x) >= 100 GROUP BY place, k ORDER BY place, k"""


class Fit(NamedTuple):
    """A notation that reads all of a column, and the years, without a century, that it finds."""

    notation: Notation
    years: list[int]
    days: int

    @property
    def pattern(self) -> str:
        return self.notation.date_format or ""

    @property
    def order(self) -> str:
        return self.pattern.replace("%y", "%Y").replace("%B", "%b")


def fitting_formats(columns: Sequence[TextColumn], request: Request) -> dict[TextColumn, list[Fit]]:
    """The formats that read every value of a column, for the columns that have any."""
    fits: dict[TextColumn, list[Fit]] = {}
    candidates = {each: found for each in columns if (found := _candidates(each, request))}
    for _, of_table in groupby(candidates, lambda each: id(each.table)):
        by_position = {each.position: each for each in of_table}
        tried = [*dict.fromkeys(x for each in by_position.values() for x in candidates[each])]
        notations = [Notation(type_name, date_format=pattern) for type_name, pattern in tried]
        query = sql(
            _FITS,
            count=len(tried),
            moments=[each.moment(column_named("tidy")) for each in notations],
            cells=stacked(by_position[min(by_position)].table, by_position),
        )
        for at, k, count, has_time, years, days in request.engine.rows(query):
            each, found = by_position[at], notations[k]
            if count >= size(_values(each, request)) and tried[k] in candidates[each]:
                is_day = not has_time and not re.search("%-?[HIXcT]", tried[k][1])
                found = replace(found, type_name="DATE") if is_day else found
                fits.setdefault(each, []).append(Fit(found, years, days))
    return {each: _likeliest(found) for each, found in fits.items()}


def _values(column: TextColumn, request: Request) -> list[Group]:
    return lacking(column.groups, {*ABSENT, Shape.WITHHELD} if request.tidies else ABSENT)


def _candidates(column: TextColumn, request: Request) -> list[tuple[str, str]]:
    """The types and patterns that have the form of one of the column's values."""
    values, given = _values(column, request), request.options.get("date_format")
    if not values or (column.wanted and not column.wanted.is_temporal):
        return []
    if given and "%" not in given:
        raise InputError(f"--date-format takes a pattern such as %d/%m/%Y, not {given!r}.")
    first = (having(values, {Shape.OTHER_DATE}) or values)[0].example
    has_zone = re.search(_ZONE, first) or "%z" in (given or "").lower()
    type_name = "TIMESTAMPTZ" if has_zone else "TIMESTAMP"
    if given or not {Shape.OTHER_DATE} <= shapes(values) <= DATE_SHAPES:
        return [(type_name, given)] if given else []
    return [
        (type_name, pattern)
        for pattern in ((*_LONG, *_SHORT) if request.tidies else _LONG)
        if re.match(f"({WEEKDAY})?{_form(pattern)}(?!\\d)", first)
    ]


def _form(pattern: str) -> str:
    return re.sub("%(.)", lambda code: _FIELDS[code[1]], re.escape(pattern))


def _likeliest(fits: list[Fit]) -> list[Fit]:
    """One for each order of the fields. In 16.11.21, days take more values than years."""
    fits = list({fit.order: fit for fit in reversed(fits)}.values())[::-1]
    year_first = [fit for fit in fits if fit.pattern.startswith("%y")]
    others = [fit for fit in fits if fit not in year_first]
    if not (year_first and others):
        return fits
    if len(year_first[0].years) >= len(others[0].years):
        return others if len(year_first[0].years) > 1 else fits
    return year_first if year_first[0].days >= 28 > 2 * len(year_first[0].years) else fits


def date_notation(
    column: TextColumn, fits: Mapping[TextColumn, list[Fit]], settled: set[str], request: Request
) -> Notation | Objection:
    """The one format that fits, or else that of a run, the peers or the `settled` columns."""
    values, own = _values(column, request), fits.get(column, [])
    found = shapes(values)
    if not own:
        if found <= {Shape.DATE, Shape.TIMESTAMP}:
            is_day = Shape.TIMESTAMP not in found and column.wanted in (None, Kind.DATE)
            return Notation("DATE" if is_day else "TIMESTAMP")
        if found == {Shape.TIMESTAMPTZ}:
            return Notation("TIMESTAMPTZ")
        if odd := lacking(values, DATE_SHAPES):
            return Objection(odd[0], null_advice(odd[0].example))
        if Shape.OTHER_DATE not in found:
            return Objection(values[0], "Give every value a time zone, or none.")
    of_peers = [fits[peer] for peer in column.peers if peer in fits]
    earlier = {Fit(column.earlier, [], 0).order} if column.earlier else set()
    for orders in (earlier, {x[0].order for x in of_peers if len(x) == 1}, settled):
        own = [fit for fit in own if fit.order in orders] or own
    example = (having(values, {Shape.OTHER_DATE}) or values)[0]
    if len(own) > 1 and "%Y" in own[0].pattern:
        raise InputError(
            f"In column {column.name!r}, {shown(example.example)} may start with the day or the "
            f"month. Settle it with --date-format {own[0].pattern} "
            f"or --date-format {own[1].pattern}"
        )
    alike = [fit for each in of_peers for fit in each if own and fit.order == own[0].order]
    is_asked_for = column.wanted or request.options.get("date_format")
    if len(own) != 1 or (
        re.fullmatch(_CODE_LIKE, own[0].pattern)
        and max(fit.days for fit in alike) < _FEWEST_DAYS
        and not is_asked_for
    ):
        advice = "Name one format that fits every value with --date-format, such as %d/%m/%y."
        return Objection(example, advice)
    return _with_century(own[0], [year for fit in alike for year in fit.years], column, request)


def _with_century(fit: Fit, years: list[int], column: TextColumn, request: Request) -> Notation:
    """Put years of two digits closest together, and to the dates that a run has seen."""
    given = request.options.get("first_year")
    if "%y" not in fit.pattern or not (request.tidies or given):
        return fit.notation
    if first_year := given or (column.earlier and column.earlier.first_year):
        return replace(fit.notation, first_year=first_year)
    anchors = [int(x[:4]) for x in request.known.get(column.name, ()) if re.match(r"\d{4}-", x)]
    placings = ([first + (x - first) % 100 for x in years] + anchors for first in _FIRST_YEARS)
    found = min(placings, key=lambda each: max(each) - min(each))
    # The century is centred on these years, so that it also holds those of later files.
    return replace(fit.notation, first_year=(min(found) + max(found) - 98) // 2)
