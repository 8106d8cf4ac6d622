"""How a column writes its numbers or dates, and the SQL that reads them."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from subdisc_sql.errors import InputError
from subdisc_sql.queries.build import Sql, column, literal, sql
from subdisc_sql.sources.readers.cells import Census, Shape, TextTable, stacked
from subdisc_sql.sources.readers.files import Request
from subdisc_sql.text import shown

_NEEDS = {
    ".": {Shape.POINT, Shape.WHOLE, Shape.GROUPED_POINT, Shape.THOUSANDS_COMMAS},
    ",": {Shape.COMMA, Shape.GROUPED_COMMA, Shape.THOUSANDS_POINTS},
}
_AMBIGUOUS = {Shape.EITHER_POINT, Shape.EITHER_COMMA}
_GROUPED = {
    ".": {Shape.SPACED, Shape.GROUPED_POINT, Shape.THOUSANDS_COMMAS, Shape.EITHER_COMMA},
    ",": {Shape.SPACED, Shape.GROUPED_COMMA, Shape.THOUSANDS_POINTS, Shape.EITHER_POINT},
}
_FRACTIONS = {
    ".": {Shape.FLOAT, Shape.POINT, Shape.GROUPED_POINT, Shape.EITHER_POINT},
    ",": {Shape.FLOAT, Shape.COMMA, Shape.GROUPED_COMMA, Shape.EITHER_COMMA},
}
_NEUTRAL = {Shape.INTEGER, Shape.HUGE, Shape.FLOAT, Shape.SPACED}
NUMBER_SHAPES = _NEUTRAL | _AMBIGUOUS | _NEEDS["."] | _NEEDS[","]

_DAY_FIRST = ("%d/%m/%Y", "%d.%m.%Y", "%d-%m-%Y")
_MONTH_FIRST = ("%m/%d/%Y", "%m.%d.%Y", "%m-%d-%Y")
_CLEAR = (
    *("%Y/%m/%d", "%Y.%m.%d", "%Y-%m-%d"),
    *("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%B %d %Y"),
)
_LONG = (*_DAY_FIRST, *_MONTH_FIRST, *_CLEAR)
_SHORT = (
    *(pattern.replace("%Y", "%y") for pattern in _LONG if pattern != "%m.%d.%Y"),
    *("%d%b%Y", "%d%b%y", "%d/%b/%Y", "%d/%b/%y", "%d-%B-%Y", "%b-%y", "%b-%Y", "%b %Y", "%B %Y"),
)
_FIELDS = {"d": r"\d\d?", "m": r"\d\d?", "y": r"\d\d", "Y": r"\d{4}", "b": r"\w{3}t?", "B": r"\w+"}
_TIMES = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p", "T%H:%M:%S")
_TIME_CODES = ("%H", "%-H", "%I", "%-I", "%X", "%c", "%T")
# %Y also takes two digits, which would put 01/02/24 in the first century.
_EARLIEST_YEAR = 100
# A year of two digits lies in the hundred years from one of these.
_FIRST_YEARS = range(1940, 1899, -1)
_DAYS_IN_A_MONTH = 28


def shapes_with(mark: str) -> set[Shape]:
    """The shapes that are numbers when `mark` is the decimal mark."""
    return _NEUTRAL | _AMBIGUOUS | _NEEDS[mark]


def shown_mark(values: Census) -> str | None:
    """The decimal mark that most of a column's telling values have."""
    counts = {
        mark: sum(values[shape].count for shape in shapes & values.keys())
        for mark, shapes in _NEEDS.items()
    }
    return max(counts, key=counts.__getitem__) if any(counts.values()) else None


def shared_mark(columns: Collection[Census]) -> str | None:
    """The one decimal mark of those columns of numbers that show theirs."""
    marks = {
        mark
        for values in columns
        if (mark := shown_mark(values)) and values.keys() <= shapes_with(mark)
    }
    return marks.pop() if len(marks) == 1 else None


def assumed_mark(name: str, values: Census, shared: str | None, usual: str | None) -> str:
    """The mark of a column that does not show its own: the other columns', or the format's."""
    unclear = sorted(values.keys() & _AMBIGUOUS)
    if not unclear or not values.keys() <= NUMBER_SHAPES:
        return "."
    # Where a point is usual, a comma elsewhere proves little: it may be a list, such as "1,2".
    is_usual = usual and Shape.EITHER_POINT in unclear
    if shared and not (is_usual and shared != usual):
        return shared
    if usual and not shared and unclear == [Shape.EITHER_POINT]:
        return usual
    raise InputError(
        f"In column {name!r}, {shown(values[unclear[0]].first)} may have a decimal mark or a "
        "thousands separator. Name the decimal mark with --decimal . or --decimal ,"
    )


def thousands_separator(values: Census) -> str | None:
    """The sign in 1.250, if that stands beside 936: as a fraction, it would be 1.25 or 936.000."""
    for sign, shape in ((".", Shape.EITHER_POINT), (",", Shape.EITHER_COMMA)):
        if values.keys() == {Shape.INTEGER, shape}:
            whole, parted = values[Shape.INTEGER], values[shape]
            are_small = all(len(text.lstrip("-−+")) <= 3 for text in whole.sample)
            is_padded = parted.distinct >= 50 or any(text.endswith("0") for text in parted.sample)
            return sign if whole.distinct >= 3 and are_small and is_padded else None
    return None


def number_type(values: Census, mark: str) -> str:
    if values.keys() & _FRACTIONS[mark]:
        return "DOUBLE"
    return "HUGEINT" if Shape.HUGE in values else "BIGINT"


def is_grouped(values: Census, mark: str) -> bool:
    return bool(values.keys() & _GROUPED[mark])


def has_decimal_comma(values: Census, mark: str) -> bool:
    return mark == "," and bool(values.keys() & _FRACTIONS[","] - {Shape.FLOAT})


def plain_number(text: Sql, values: Census, mark: str) -> Sql:
    """The text as DuckDB can cast it."""
    if is_grouped(values, mark):
        separators = literal(r"[\pZ'’,]" if mark == "." else r"[\pZ'’.]")
        text = sql("regexp_replace(:text, :separators, '', 'g')", text=text, separators=separators)
    if has_decimal_comma(values, mark):
        text = sql("replace(:text, ',', '.')", text=text)
    # The typographic minus sorts after every digit, so a group that has one ends with one.
    if any(group.last.startswith("−") for group in values.values()):
        text = sql("replace(:text, '−', '-')", text=text)
    return text


def number_in(text: str, mark: str) -> float | None:
    """The number that a short text spells, if it does."""
    if re.fullmatch(r"[-+]?\d+\.\d+", text) and not re.search(r"\.\d{3}$", text):
        return float(text)
    plain = text.replace("," if mark == "." else ".", "").replace(",", ".").replace("−", "-")
    return float(plain) if re.fullmatch(r"[-+]?\d{1,15}(\.\d*)?([eE][-+]?\d+)?", plain) else None


@dataclass(frozen=True)
class DateFormat:
    """Years of two digits are put in `years`, which spans a hundred at most."""

    pattern: str
    has_time: bool
    years: range | None = None

    @property
    def type_name(self) -> str:
        if "%z" in self.pattern.lower():
            return "TIMESTAMPTZ"
        return "TIMESTAMP" if self.has_time else "DATE"

    def parsed(self, text: Sql) -> Sql:
        is_complete = not self.has_time or any(code in self.pattern for code in _TIME_CODES)
        patterns = [literal(self.pattern + time) for time in (("",) if is_complete else _TIMES)]
        if "%b" in self.pattern:
            # British spreadsheets write Sept.
            text = sql(r"regexp_replace(:text, '(?i)(sep)t\b', '\1')", text=text)
        moment = sql("try_strptime(:text, [:patterns])", text=text, patterns=patterns)
        if not self.years:
            return moment
        shifted = ":x + to_years(CAST(100 * ceil((:first - year(:x)) / 100) AS INTEGER))"
        return sql(shifted, x=moment, first=self.years.start)


class _Fit(NamedTuple):
    """A format that reads all of a column, and the years that it finds, without their century."""

    format: DateFormat
    years: list[int]


def date_formats(
    table: TextTable, columns: Mapping[int, tuple[str, Census]], request: Request
) -> dict[int, DateFormat]:
    """The format of each of these named columns whose values all fit one."""
    given = request.options.get("date_format")
    if given is not None and "%" not in given:
        raise InputError(f"--date-format takes a pattern such as %d/%m/%Y, not {given!r}.")
    candidates = {
        at: [given]
        if given
        else _candidates(values, (*_LONG, *_SHORT) if request.tidies else _LONG)
        for at, (_, values) in columns.items()
    }
    sizes = {at: sum(each.count for each in values.values()) for at, (_, values) in columns.items()}
    fitting = {
        at: _likeliest(fits) for at, fits in _fits(table, candidates, sizes, request).items()
    }
    settled = {_order(fits[0]) for fits in fitting.values() if len(fits) == 1}
    chosen = {}
    for at, fits in fitting.items():
        name, values = columns[at]
        agreeing = [fit for fit in fits if len(fits) == 1 or _order(fit) in settled]
        if len(agreeing) == 1:
            chosen[at] = _with_century(agreeing[0], request.known.get(name, ()), request)
        elif "%Y" in fits[0].format.pattern:
            raise InputError(
                f"In column {name!r}, {shown(values[Shape.OTHER_DATE].first)} may start with the "
                f"day or the month. Settle it with --date-format {fits[0].format.pattern} "
                f"or --date-format {fits[1].format.pattern}"
            )
    return chosen


def _candidates(values: Census, patterns: Collection[str]) -> list[str]:
    """The patterns that have the form of the column's first value."""
    dates = values.get(Shape.OTHER_DATE)
    if not dates or not values.keys() <= {Shape.OTHER_DATE, Shape.DATE, Shape.TIMESTAMP}:
        return []
    # Versions and the codes of classifications have this form too, but fewer first parts.
    is_dotted = all(re.fullmatch(r"\d\d?\.\d\d?\.\d\d", text) for text in dates.sample)
    is_padded = all(len(text) == len("01.02.24") for text in dates.sample)
    first_parts = {text.partition(".")[0] for text in (*dates.sample, dates.last)}
    if is_dotted and len(first_parts) < (2 if is_padded else 7):
        return []
    forms = {x: re.sub("%(.)", lambda code: _FIELDS[code[1]], re.escape(x)) for x in patterns}
    return [pattern for pattern in patterns if re.match(forms[pattern] + r"(?!\d)", dates.first)]


def _fits(
    table: TextTable,
    candidates: Mapping[int, list[str]],
    sizes: Mapping[int, int],
    request: Request,
) -> dict[int, list[_Fit]]:
    patterns = list(dict.fromkeys(each for found in candidates.values() for each in found))
    if not patterns:
        return {}
    moments = [DateFormat(pattern, has_time=True).parsed(column("tidy")) for pattern in patterns]
    query = sql(
        """SELECT place, pattern, bool_or(tidy LIKE '%:%'), sum(n), list(DISTINCT year % 100)
        FROM (
            SELECT place, tidy, n, unnest([:patterns]) AS pattern, year(unnest([:moments])) AS year
            FROM :cells
        ) AS parsed WHERE year >= :earliest GROUP BY place, pattern""",
        patterns=[literal(pattern) for pattern in patterns],
        moments=moments,
        cells=stacked(table, [at for at, found in candidates.items() if found]),
        earliest=_EARLIEST_YEAR,
    )
    fits: dict[int, list[_Fit]] = {}
    found = sorted(request.engine.rows(query), key=lambda row: (row[0], patterns.index(row[1])))
    for at, pattern, has_colon, count, years in found:
        if count >= sizes[at] > 0 and pattern in candidates[at]:
            has_time = has_colon or any(code in pattern for code in _TIME_CODES)
            fits.setdefault(at, []).append(_Fit(DateFormat(pattern, has_time), years))
    return fits


def _order(fit: _Fit) -> str:
    return fit.format.pattern.replace("%y", "%Y").replace("%B", "%b")


def _likeliest(fits: list[_Fit]) -> list[_Fit]:
    """One for each order of the fields. In 16.11.21, days take more values than years."""
    fits = [fit for at, fit in enumerate(fits) if _order(fit) not in map(_order, fits[:at])]
    *others, last = fits
    if not others or not last.format.pattern.startswith("%y"):
        return fits
    if len(last.years) >= len(others[0].years):
        return others if len(last.years) > 1 else fits
    return [last] if len(others[0].years) >= _DAYS_IN_A_MONTH > 2 * len(last.years) else fits


def _with_century(fit: _Fit, known: Collection[str], request: Request) -> DateFormat:
    """Put years of two digits closest together, and to the dates that a run's rules name."""
    given = request.options.get("first_year")
    if "%y" not in fit.format.pattern or not (request.tidies or given):
        return fit.format
    anchors = [int(text[:4]) for text in known if re.match(r"\d{4}-", text)]

    def years(first: int) -> list[int]:
        return [first + (year - first) % 100 for year in fit.years]

    def spread(first: int) -> int:
        return max(years(first) + anchors) - min(years(first) + anchors)

    found = years(given or min(_FIRST_YEARS, key=spread))
    return replace(fit.format, years=range(min(found), max(found) + 1))
