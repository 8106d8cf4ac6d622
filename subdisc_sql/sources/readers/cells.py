"""A table whose cells are all text, and a census of what they look like."""

import csv
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from enum import StrEnum, auto
from typing import Any, NamedTuple, Self

from sqlglot import exp

from subdisc_sql.columns import Kind, value_text
from subdisc_sql.engines.duckdb import DuckDBEngine
from subdisc_sql.queries.build import Sql, aliased, case, literal, name, named, sql
from subdisc_sql.sources.readers.files import File, Request, plain_text, scratch_file

LONGEST_LINE = 2_000_000
SAMPLE_SIZE = 100


class Edit(NamedTuple):
    """New text for the cells of some columns, and a test for the rows to leave out."""

    changed: Mapping[int, Sql]
    dropped: Sql | None = None


@dataclass(frozen=True)
class TextTable:
    """A table before it has types. `cells` has one VARCHAR column for each of `names`.

    `declared` holds the kinds that the format states, by position. It stores the columns in
    `strings` as text, and those in `numbers` as numbers, in which a point is the decimal mark.
    Those in `mixed` may hold both, and `with_commas` gives cells in which the stored numbers
    of some of them have a decimal comma.
    `usual_decimal` is the mark to assume in 1.234 when nothing else tells, if that is safe.
    A table that `is_sheet` may have been laid out for people, with totals among its rows.
    """

    cells: Sql
    names: Sequence[str]
    title: str
    declared: Mapping[int, Kind] = field(default_factory=dict)
    strings: Collection[int] = ()
    numbers: Collection[int] = ()
    mixed: Collection[int] = ()
    with_commas: Callable[[Collection[int]], Sql] | None = None
    usual_decimal: str | None = "."
    is_sheet: bool = False
    read_options: Mapping[str, Any] = field(default_factory=dict)
    notes: Sequence[str] = ()
    edits: tuple[Edit, ...] = ()

    def edited(self, changed: Mapping[int, Sql], dropped: Sql | None = None) -> Self:
        return replace(self, edits=(*self.edits, Edit(changed, dropped)))

    @property
    def source(self) -> Sql:
        """The cells after every edit."""
        rows = self.cells
        for changed, dropped in self.edits:
            query = sql(
                "SELECT :fields FROM :rows WHERE NOT COALESCE(:dropped, FALSE)",
                fields=exp.Star(replace=[named(new, cell(at).name) for at, new in changed.items()]),
                rows=rows,
                dropped=dropped or literal(False),
            )
            rows = aliased(query)
        return rows


class Shape(StrEnum):
    BLANK = auto()
    NULL = auto()  # named by --null
    MARKER = auto()  # missing among numbers and dates, a label among words
    WITHHELD = auto()  # a publisher's sign for a figure that it does not give: .., [c]
    LETTER = auto()  # the same, or a label: x
    BOUND = auto()  # the same, or a label: <5
    WORD = auto()
    TOTAL = auto()
    BOOLEAN = auto()
    CODE = auto()  # digits that a number would not give back: 007, +4930123456
    INTEGER = auto()
    HUGE = auto()
    WHOLE = auto()  # 12.0
    FLOAT = auto()  # the same with either decimal mark: 1e-5, inf
    POINT = auto()  # 12.5
    COMMA = auto()  # 12,5
    GROUPED_POINT = auto()  # 1,234.5
    GROUPED_COMMA = auto()  # 1.234,5
    THOUSANDS_COMMAS = auto()  # 1,234,567
    THOUSANDS_POINTS = auto()  # 1.234.567
    SPACED = auto()  # 1 234
    EITHER_POINT = auto()  # 1.234
    EITHER_COMMA = auto()  # 1,234
    DECORATED = auto()  # $12, 12%, (12), 12 kg
    FLAGGED = auto()  # 12*, 12 p
    DATE = auto()
    TIMESTAMP = auto()
    TIMESTAMPTZ = auto()
    OTHER_DATE = auto()
    TIME = auto()  # 17:45
    AM_PM = auto()  # 5:45 PM
    DURATION = auto()  # 25:30:00, 2 days 03:00:00, PT1H30M
    LIST = auto()
    OBJECT = auto()


@dataclass(frozen=True)
class Group:
    """The cells of one shape in one column. `untidy` of them change under `tidied`.

    `sample` has the first `SAMPLE_SIZE` of their `distinct` spellings, in an order that puts
    yes beside YES, and 3.1 beside 3.10. `total` and `largest` take them as numbers, without commas.
    """

    count: int
    first: str
    last: str
    untidy: int
    distinct: int
    sample: list[str]
    total: float
    largest: float


Census = dict[Shape, Group]

_SIGN = "[-+−]?"
_DIGITS = r"(0|[1-9]\d*)"
_LEAD = r"[1-9]\d{0,2}"
_EXPONENT = r"([eE][-+]?\d{1,3})"
_SPACED = rf"{_LEAD}([\pZ'’]\d{{3}}){{1,5}}"
_AMOUNT = "[.,]?\\d[\\d.,'’ \N{NARROW NO-BREAK SPACE}\N{THIN SPACE}]*"
_CURRENCY = (
    r"[A-Z]{0,3}[$€£¥₹₩₽₺₪₫₴₦₱฿¢]|USD|EUR|GBP|CHF|JPY|CNY|INR|[AC][UA]D|[SND][EOK]K|PLN|CZK|BRL"
    r"|[Kk]r\.?|Rs\.?|Fr\.|zł|Kč|Ft"
)
MEASURE = "[%‰]|°[CF]?|[km]?g|[kcm]m|m[²³2l]|km/h|mph|lbs?|kWh?"
FLAG = r"\*{1,3}|[†‡EF]| [bdepru]{1,2}| ?[(\[][a-zA-Z][)\]]|\[\d\d?\]"
_DAY = r"\d{4}-\d\d-\d\d"
_TIME = r"[T ]\d\d?:\d\d(:\d\d(\.\d+)?)?"
_SIXTY = r":[0-5]\d"
_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]*"
_ANY_DAY = (
    r"\d\d?[-/.]\d\d?[-/.]\d\d(\d\d)?|\d{4}[-/.]\d\d?[-/.]\d\d?"
    rf"|(\d\d?[- /]?)?{_MONTH}[- /]?\d\d(\d\d)?|{_MONTH} \d\d?,? \d\d(\d\d)?"
)

# The first pattern that matches wins. The commonest shapes come first, for speed.
PATTERNS = {
    Shape.INTEGER: r"[-−]?(0|[1-9]\d{0,17})|\+(0|[1-9]\d{0,6})",
    Shape.EITHER_POINT: rf"{_SIGN}{_LEAD}\.\d{{3}}",
    Shape.WHOLE: r"-?(0|[1-9]\d{0,14})\.0+",
    Shape.POINT: rf"{_SIGN}({_DIGITS}\.\d*|\.\d+){_EXPONENT}?",
    Shape.DATE: _DAY,
    Shape.TIMESTAMP: _DAY + _TIME,
    Shape.TIMESTAMPTZ: _DAY + _TIME + r"(Z| UTC|[-+]\d\d(:?\d\d)?)",
    Shape.FLOAT: rf"{_SIGN}({_DIGITS}{_EXPONENT}|(?i:inf|infinity))",
    Shape.MARKER: r"(?i)#?n/?a|n\.a\.|<na>|-?nan|nat|null|none|\\N|[?.–—-]|--|#[a-z/0]+[!?]",
    Shape.BOOLEAN: "(?i)true|false",
    Shape.WITHHELD: (
        r"(?i)\.{2,4}|[…·/†‡~^#]|\*{1,4}|-{3,}|:( [a-z]{1,2})?|[(\[]([a-z]{1,2}|[-*.]|low)[)\]]"
        r"|n\.?[dps]\.?|n\.a|k\. ?a\.|s\.o\.|supp(\.|ressed)?|withheld|redacted|confidential"
        r"|not (available|applicable|published|reported)|no data"
    ),
    Shape.LETTER: "(?i)[cdfsuwxz]",
    Shape.TOTAL: (
        r"(?i)((grand|sub)[ -]?)?total[se]?( .*|:)?|.+ (sub)?total|all [a-z ]+"
        r"|(sum|summe|gesamt(summe|ergebnis)?|insgesamt|zusammen|(eind)?totaal|totalt|ensemble"
        r"|all|overall|average|mean):?"
    ),
    Shape.HUGE: r"-?[1-9]\d{18,37}",
    Shape.CODE: r"[-+]?\d+",
    Shape.EITHER_COMMA: rf"{_SIGN}{_LEAD},\d{{3}}",
    Shape.COMMA: rf"{_SIGN}{_DIGITS},\d+{_EXPONENT}?",
    Shape.THOUSANDS_COMMAS: rf"{_SIGN}{_LEAD}(,\d\d){{0,2}}(,\d{{3}}){{1,3}}",
    Shape.THOUSANDS_POINTS: rf"{_SIGN}{_LEAD}(\.\d{{3}}){{2,5}}",
    Shape.GROUPED_POINT: rf"{_SIGN}({_LEAD}(,\d\d)*(,\d{{3}})+(\.\d+)?|{_SPACED}\.\d+)",
    Shape.GROUPED_COMMA: rf"{_SIGN}({_LEAD}(\.\d{{3}})+(,\d+)?|{_SPACED},\d+)",
    Shape.SPACED: _SIGN + _SPACED,
    Shape.OTHER_DATE: rf"({_ANY_DAY})([T ]\d\d?:\d\d.*)?",
    Shape.BOUND: rf"([<>]=?|[≤≥]|(?i:under|(less|fewer) than)) ?[$€£]?{_AMOUNT}%?|1[-–][2-9]",
    Shape.DECORATED: (
        rf"[-−+(]*({_CURRENCY}) *[-−(]*({_AMOUNT}|-)[-)]?"
        rf"|[-−+(]*{_AMOUNT}(\)? ?({_CURRENCY}|{MEASURE})\)?|-)|\({_AMOUNT}\)"
        r"|[０-９．]+|0\d+[.,]\d+"
    ),
    Shape.FLAGGED: rf"{_SIGN}{_AMOUNT}({FLAG})",
    Shape.TIME: rf"([01]?\d|2[0-3]){_SIXTY}({_SIXTY}(\.\d+)?)?",
    Shape.AM_PM: rf"(0?[1-9]|1[0-2]){_SIXTY}({_SIXTY})? ?[AaPp][Mm]",
    Shape.DURATION: (
        rf"(-?\d{{1,6}} days?,? \+?|-)?\d{{1,6}}{_SIXTY}{_SIXTY}(\.\d+)?|24:00"
        r"|P(\d{1,6}D)?T(\d{1,6}(\.\d+)?[HMS]){1,3}"
    ),
    Shape.LIST: r"""(?s)\[\s*((['"{].*['"}]|[^\[\]]+)\s*)?\]""",
    Shape.OBJECT: r'(?s)\{\s*(".*)?\}',
}
# The shapes after this one have a digit, or start with no letter, which spares words their tests.
_LAST_WORDED = Shape.TOTAL
_PLAIN_WORD = r"[A-Za-z]\D*[^\d-]"
# Quick tests that spare most numbers a pattern.
_HINTS = {
    Shape.INTEGER: "NOT contains(tidy, '.')",
    Shape.EITHER_POINT: "tidy LIKE '%.___'",
    Shape.WHOLE: "tidy LIKE '%0'",
}
_TIDIED = "nfc_normalize(trim(replace({}, chr(160), ' ')))"
# Most cells are ASCII without a space, and have nothing to tidy.
_COUNTED = f"""place, raw, count(*) AS n, CASE WHEN strlen(raw) = length(raw)
    AND NOT contains(raw, ' ') THEN raw ELSE {_TIDIED.format("raw")} END AS tidy"""
_NUMBER = "TRY_CAST(replace(tidy, ',', '') AS DOUBLE)"
_FIGURES = f"""sum(n), COALESCE(min(tidy), ''), COALESCE(max(tidy), ''),
    sum(CASE WHEN raw <> tidy THEN n ELSE 0 END), count(*),
    COALESCE(arg_min(tidy, lower(tidy), {SAMPLE_SIZE}), []),
    COALESCE(sum(n * {_NUMBER}), 0), COALESCE(max({_NUMBER}), 0)"""
_READ_CSV = """SELECT * FROM read_csv(
    [:paths], auto_detect=false, header=:header, delim=:delimiter, quote='"', escape='"',
    strict_mode=:is_even, parallel=:is_even, null_padding=:is_ragged, hive_partitioning=false,
    compression='none', columns=:columns, max_line_size=:longest_line, buffer_size=:buffer_size)"""


def cell(position: int) -> Sql:
    return exp.Column(this=name(f"c{position}"), table=name("t"))


def tidied(text: Sql) -> Sql:
    """Trimmed, with plain spaces and composed accents: labels that look equal then are equal."""
    return sql(_TIDIED.format(":text"), text=text)


def matches(text: Sql, shape: Shape) -> Sql:
    return exp.RegexpFullMatch(this=text.copy(), expression=literal(PATTERNS[shape]))


def cell_text(value: object, mark: str = ".") -> str:
    """A value that a format stores with its type, as the text of a cell."""
    if isinstance(value, float):
        text = str(int(value)) if value.is_integer() and abs(value) < 2**53 else repr(value)
        return text.replace(".", mark)
    return value_text(value) if isinstance(value, bool | datetime) else str(value)


def csv_query(
    files: Sequence[File],
    width: int,
    delimiter: str = ",",
    *,
    header: bool = False,
    is_ragged: bool = False,
) -> Sql:
    """The cells of well-formed CSV files in `plain_text`. Any other fails when it is read.

    If the files are said to be ragged, their rows are padded or cut to the width unchecked.
    """
    # One node for all the columns, as a tree of thousands is slow to copy and to render.
    columns = ", ".join(f"'c{position}': 'VARCHAR'" for position in range(width))
    return sql(
        _READ_CSV,
        paths=[file.pattern for file in files],
        header=literal(header),
        delimiter=literal(delimiter),
        is_even=literal(not is_ragged),
        is_ragged=literal(is_ragged),
        columns=exp.Var(this=f"{{{columns}}}"),
        longest_line=LONGEST_LINE,
        buffer_size=4 * LONGEST_LINE,
    )


def written_cells(rows: Iterable[Iterable[object]], width: int, engine: DuckDBEngine) -> Sql:
    """Rows that Python has parsed, as the cells of a `TextTable`."""
    file = scratch_file("rows", engine)
    with file.path.open("w", encoding="utf-8", newline="") as target:
        csv.writer(target, quoting=csv.QUOTE_ALL, lineterminator="\n").writerows(rows)
    return aliased(csv_query([plain_text(file, None, engine)], width))


def stacked(table: TextTable, positions: Collection[int]) -> Sql:
    """The distinct cells of some columns, as rows of `place`, `raw`, `tidy` and their count `n`.

    One expression then serves every column, and a value is examined once however often it occurs.
    """
    places = ", ".join(map(str, positions))
    cells = ", ".join(f"t.c{position}" for position in positions)
    return aliased(
        sql(
            "SELECT :counted FROM (SELECT :cells FROM :source) AS cells GROUP BY place, raw",
            counted=exp.Var(this=_COUNTED),
            cells=exp.Var(this=f"unnest([{places}]) AS place, unnest([{cells}]) AS raw"),
            source=table.source,
        )
    )


def take_census(
    table: TextTable, positions: Collection[int], request: Request
) -> dict[int, Census]:
    """The shapes of all the cells of some columns."""
    if not positions:
        return {}
    query = sql(
        "SELECT place, :shape AS shape, :figures FROM :cells GROUP BY 1, 2",
        shape=_shape(request.nulls),
        figures=exp.Var(this=_FIGURES),
        cells=stacked(table, positions),
    )
    found: dict[int, Census] = {position: {} for position in positions}
    for position, shape, *figures in sorted(request.engine.rows(query)):
        found[position][Shape(shape)] = Group(*figures)
    return found


def _shape(nulls: Sequence[str]) -> Sql:
    """The shape of `tidy`. The fixed tests are text, which is quicker to render than a tree."""
    tests = []
    for shape, pattern in PATTERNS.items():
        test = "regexp_full_match(tidy, '{}')".format(pattern.replace("'", "''"))
        if shape in _HINTS:
            test = f"CASE WHEN {_HINTS[shape]} THEN {test} END"
        if shape in (Shape.DATE, Shape.TIMESTAMP, Shape.TIMESTAMPTZ):
            test = f"CASE WHEN {test} THEN TRY_CAST(tidy AS TIMESTAMP) IS NOT NULL END"
        tests.append(f"WHEN {test} THEN '{shape}'")
        if shape is _LAST_WORDED:
            tests.append(f"WHEN regexp_full_match(tidy, '{_PLAIN_WORD}') THEN '{Shape.WORD}'")
    absent = [(sql("COALESCE(tidy, '') = ''"), literal(Shape.BLANK.value))]
    if nulls:
        is_null = sql("tidy IN (:values)", values=[literal(each) for each in nulls])
        absent.append((is_null, literal(Shape.NULL.value)))
    return case(absent, exp.Var(this=f"CASE {' '.join(tests)} ELSE '{Shape.WORD}' END"))
