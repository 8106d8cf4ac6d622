"""A table whose cells are all text, and a census of what they look like."""

import csv
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from datetime import datetime
from enum import StrEnum, auto
from typing import Any, NamedTuple, Self

from sqlglot import exp

from subdisc_sql.columns import Kind, value_text
from subdisc_sql.engines.dialects.registry import render
from subdisc_sql.engines.duckdb import DuckDBEngine
from subdisc_sql.model.messages import Message
from subdisc_sql.queries.build import Sql, aliased, literal, name, sql
from subdisc_sql.sources.notations import MARKER, TIDIED
from subdisc_sql.sources.readers.files import File, scratch_file
from subdisc_sql.sources.readers.plain_text import plain_text
from subdisc_sql.sources.readers.request import Request, tidy_text

LONGEST_LINE = 2_000_000
SAMPLE_SIZE = 100


@dataclass(frozen=True)
class TextTable:
    """A table before it has types. `cells` has one VARCHAR column for each of `names`.

    `declared` holds the kinds that the format states, by position. It stores the columns in
    `strings` as text, and those in `numbers` as numbers, in which a point is the decimal mark.
    Those in `mixed` may hold both, and `with_commas` gives cells in which the stored numbers
    of some of them have a decimal comma. `orders` holds the orders of categories that it states.
    `usual_decimal` is the mark to assume in 1.234 when nothing else tells, if that is safe.
    A table that `is_sheet` may have been laid out for people, with totals among its rows.
    The rows that pass a test in `left_out` are no records. `explain` puts a fault that DuckDB
    finds in the cells in the user's terms.
    """

    cells: Sql
    names: Sequence[str]
    title: str
    declared: Mapping[int, Kind] = field(default_factory=dict)
    _: KW_ONLY
    strings: Collection[int] = ()
    orders: Mapping[int, tuple[str, ...]] = field(default_factory=dict)
    numbers: Collection[int] = ()
    mixed: Collection[int] = ()
    with_commas: Callable[[Collection[int]], Sql] | None = None
    usual_decimal: str | None = "."
    is_sheet: bool = False
    read_options: Mapping[str, Any] = field(default_factory=dict)
    notes: Sequence[Message] = ()
    left_out: tuple[Sql, ...] = ()
    explain: Callable[[Exception], Exception | None] = lambda _: None

    def without(self, test: Sql) -> Self:
        return replace(self, left_out=(*self.left_out, test))

    def noting(self, note: Message) -> Self:
        """The table with a note on rows that a plain reader of the file would keep."""
        read_options = {**self.read_options, "tidy": True}
        return replace(self, notes=(*self.notes, note), read_options=read_options)

    @property
    def source(self) -> Sql:
        rows = self.cells
        for test in self.left_out:
            query = "SELECT * FROM :rows WHERE NOT COALESCE(:test, FALSE)"
            rows = aliased(sql(query, rows=rows, test=test))
        return rows


class Shape(StrEnum):
    BLANK = auto()
    NULL = auto()  # named by --null
    MARKER = auto()  # missing among numbers and dates, a label among words
    WITHHELD = auto()  # a publisher's sign for a figure that it does not give: .., [c]
    LETTER = auto()  # the same, or a label: x
    WORD = auto()
    TOTAL = auto()
    BOOLEAN = auto()
    CODE = auto()  # digits that a number would not give back: 007, +4930123456
    INTEGER = auto()
    HUGE = auto()
    WHOLE = auto()  # 12.0
    FLOAT = auto()  # the same with either decimal mark: 1e-5, inf
    POWER = auto()  # a number or a code: 12E3
    POINT = auto()  # 12.5
    COMMA = auto()  # 12,5
    GROUPED_POINT = auto()  # 1,234.5
    GROUPED_COMMA = auto()  # 1.234,5
    THOUSANDS_COMMAS = auto()  # 1,234,567
    THOUSANDS_POINTS = auto()  # 1.234.567
    QUAD = auto()  # a number or an address: 192.168.100.101
    SPACED = auto()  # 1 234
    EITHER_POINT = auto()  # 1.234
    EITHER_COMMA = auto()  # 1,234
    DATE = auto()
    TIMESTAMP = auto()
    TIMESTAMPTZ = auto()
    OTHER_DATE = auto()
    TIME = auto()  # 17:45
    AM_PM = auto()  # 5:45 PM
    DURATION = auto()  # 25:30:00, 2 days 03:00:00, PT1H30M
    LIST = auto()
    OBJECT = auto()


class Group(NamedTuple):
    """The cells of one column that have one shape, inside one `dress` such as "($#)" or "# kg".

    Some change under `tidied` if it is `untidy`, and one is the column's own if it `has_name`.
    `sample` has the first `SAMPLE_SIZE` of their `distinct` spellings, without the dress, in an
    order that puts yes beside YES, and 3.1 beside 3.10. `total` and `largest` take them as
    numbers, with a decimal point if either mark would do.
    """

    shape: Shape
    dress: str
    size: int
    untidy: bool
    has_name: bool
    distinct: int
    sample: list[str]
    total: float
    largest: float

    @property
    def example(self) -> str:
        return (self.dress or "#").replace("#", self.sample[0])


_SIGN = "[-+]?"
_DIGITS = r"(0|[1-9]\d*)"
_LEAD = r"[1-9]\d{0,2}"
_EXPONENT = r"([eE][-+]?\d{1,3})"
_SPACED = rf"{_LEAD}([\pZ'’]\d{{3}}){{1,5}}"
_DAY = r"\d{4}-\d\d-\d\d"
_TIME = r"[T ]\d\d?:\d\d(:\d\d(\.\d+)?)?"
_SIXTY = r":[0-5]\d"
_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]*"
WEEKDAY = "(?i:mon|tue|wed|thu|fri|sat|sun)[a-zA-Z]*,? "
_ANY_DAY = (
    r"\d\d?[-/.]\d\d?[-/.]\d\d(\d\d)?|\d{4}[-/.]\d\d?[-/.]\d\d?"
    rf"|({WEEKDAY})?((\d\d?[- /]?)?{_MONTH}[- /]?\d\d(\d\d)?|{_MONTH} \d\d?,? \d\d(\d\d)?)"
)

CURRENCY = (
    r"[A-Z]{0,3}[$€£¥₹₩₽₺₪₫₴₦₱฿¢]|USD|EUR|GBP|CHF|JPY|CNY|INR|[AC][UA]D|[SND][EOK]K|PLN|CZK|BRL"
    r"|[Kk]r\.?|Rs\.?|Fr\.|zł|Kč|Ft"
)
MEASURE = "[%‰]|°[CF]?|[km]?g|[kcm]m|m[²³l]|km/h|mph|lbs?|kWh?"
BOUND = r"[<>]=?|[≤≥]|(?i:under|over|(?:less|fewer|more) than)"
FLAG = r"\*{1,3}|[†‡EF]| [bdepru]{1,2}| ?[(\[][a-zA-Z][)\]]"
# What may stand before and after the digits of a number. A plain sign is no dress.
_DRESSED = (
    rf"^((?:{BOUND})? ?[-−+(]*(?:(?:{CURRENCY}) *[-−(]*)?)([.,]?\d(?:[\d.,'’\pZ]*\d)?)"
    rf"(\)?\pZ?(?:{CURRENCY}|{MEASURE})\)?|[-+)]|{FLAG})?$"
)
_NO_AMOUNT = rf"^(({CURRENCY}) *-|- *({CURRENCY}))$"

# The first pattern that matches wins. The commonest shapes come first, for speed.
PATTERNS = {
    Shape.INTEGER: r"-?(0|[1-9]\d{0,17})|\+(0|[1-9]\d{0,6})",
    Shape.EITHER_POINT: rf"{_SIGN}{_LEAD}\.\d{{3}}",
    Shape.WHOLE: r"-?(0|[1-9]\d{0,14})\.0+",
    Shape.POINT: rf"{_SIGN}({_DIGITS}\.\d*|\.\d+){_EXPONENT}?",
    Shape.DATE: _DAY,
    Shape.TIMESTAMP: _DAY + _TIME,
    Shape.TIMESTAMPTZ: _DAY + _TIME + r"(Z| UTC|[-+]\d\d(:?\d\d)?)",
    Shape.FLOAT: rf"{_SIGN}({_DIGITS}[eE][-+]\d{{1,3}}|(?i:inf|infinity))",
    Shape.MARKER: MARKER,
    Shape.BOOLEAN: "(?i)true|false",
    Shape.WITHHELD: (
        r"(?i)\.{2,4}|[…·/†‡~^#]|\*{1,4}|-{3,}|:( [a-z]{1,2})?|[(\[]([a-z]{1,2}|[-*.]|low)[)\]]"
        r"|n\.?[dps]\.?|n\.a|k\. ?a\.|s\.o\.|supp(\.|ressed)?|withheld|redacted|confidential"
        r"|not (available|applicable|published|reported)|no data"
    ),
    Shape.LETTER: "(?i)[cdfsuwxz]",
    Shape.TOTAL: (
        r"(?i)((grand|sub)[ -]?)?total[se]?([ :].*)?|.+ (sub)?totals?|all [a-z ]+"
        r"|(sum|summe|gesamt(summe|ergebnis)?|insgesamt|zusammen|(eind)?totaal|totalt|ensemble"
        r"|all|overall|average|mean):?"
    ),
    Shape.HUGE: r"-?[1-9]\d{18,37}",
    Shape.CODE: r"[-+]?\d+",
    Shape.POWER: rf"{_SIGN}{_DIGITS}[eE]\d{{1,2}}",
    Shape.EITHER_COMMA: rf"{_SIGN}{_LEAD},\d{{3}}",
    Shape.COMMA: rf"{_SIGN}{_DIGITS},\d+{_EXPONENT}?",
    Shape.QUAD: r"[12]?\d?\d(\.[012]\d\d){3}",
    Shape.THOUSANDS_COMMAS: rf"{_SIGN}{_LEAD}(,\d\d){{0,2}}(,\d{{3}}){{1,3}}",
    Shape.THOUSANDS_POINTS: rf"{_SIGN}{_LEAD}(\.\d{{3}}){{2,5}}",
    Shape.GROUPED_POINT: rf"{_SIGN}({_LEAD}(,\d\d)*(,\d{{3}})+(\.\d+)?|{_SPACED}\.\d+)",
    Shape.GROUPED_COMMA: rf"{_SIGN}({_LEAD}(\.\d{{3}})+(,\d+)?|{_SPACED},\d+)",
    Shape.SPACED: _SIGN + _SPACED,
    Shape.OTHER_DATE: rf"({_ANY_DAY})((T|,? +(at )?)\d\d?:\d\d.*)?",
    Shape.TIME: rf"([01]?\d|2[0-3]){_SIXTY}({_SIXTY}(\.\d+)?)?",
    Shape.AM_PM: rf"(0?[1-9]|1[0-2]){_SIXTY}({_SIXTY})?\pZ?[AaPp][Mm]",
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
    Shape.INTEGER: "NOT contains(bare, '.')",
    Shape.EITHER_POINT: "bare LIKE '%.___'",
    Shape.WHOLE: "bare LIKE '%0'",
}
# Most cells are ASCII without a space, and have nothing to tidy.
_COUNTED = f"""place, raw, count(*) AS n, CASE WHEN strlen(raw) = length(raw)
    AND NOT contains(raw, ' ') THEN raw ELSE {TIDIED.format("raw")} END AS tidy"""
# The census is text, which is quicker to render than a tree.
_CENSUS = r"""WITH dressed AS (
    SELECT *, CASE WHEN tidy IS NULL OR tidy IN ({nulls}) THEN ''
        WHEN (tidy BETWEEN '0' AND ':' OR tidy BETWEEN '-0' AND '-:')
            AND tidy[-1] BETWEEN '0' AND '9' THEN ''
        WHEN NOT regexp_matches(tidy, {dressed} || '|' || {zero}) THEN ''
        ELSE regexp_replace(regexp_replace(tidy, {dressed}, '\1#\3'), '^[-+]?#$', '') END AS dress
    FROM {cells}
), undressed AS (
    SELECT *, CASE WHEN dress = '' THEN tidy WHEN dress = tidy THEN '0'
        ELSE regexp_extract(tidy, {dressed}, 2) END AS bare
    FROM dressed
), shaped AS (
    SELECT *, CASE WHEN COALESCE(tidy, '') = '' THEN 'blank' WHEN tidy IN ({nulls}) THEN 'null'
        {shape} ELSE 'word' END AS shape
    FROM undressed
), valued AS (
    SELECT *, CASE WHEN bare < ':' THEN TRY_CAST(CASE
        WHEN shape IN ('comma', 'grouped_comma', 'thousands_points')
            THEN replace(regexp_replace(bare, '[^-\d,eE]', '', 'g'), ',', '.')
        WHEN shape IN ('spaced', 'grouped_point') THEN regexp_replace(bare, '[^-\d.]', '', 'g')
        ELSE replace(bare, ',', '') END AS DOUBLE) END AS number
    FROM shaped
)
SELECT place, shape, dress, sum(n), bool_or(raw <> tidy),
    bool_or(tidy = [{names}][place + 1] OR starts_with(tidy, chr(65279))), count(*),
    COALESCE(arg_min(bare, lower(bare), {size}), []),
    COALESCE(sum(n * number), 0), COALESCE(max(number), 0)
FROM valued GROUP BY 1, 2, 3"""
_READ_CSV = """SELECT * FROM read_csv(
    [:paths], auto_detect=false, header=:header, delim=:delimiter, quote=:quote, escape=:escape,
    hive_partitioning=false, compression='none', columns=:columns, max_line_size=:longest_line,
    buffer_size=:buffer_size)"""


class CsvDialect(NamedTuple):
    """An empty `quote` makes quotes plain characters."""

    delimiter: str = ","
    quote: str = '"'
    escape: str = '"'


def cell(position: int) -> Sql:
    return exp.Column(this=name(f"c{position}"), table=name("t"))


def matches(text: Sql, shape: Shape) -> Sql:
    return exp.RegexpFullMatch(this=text.copy(), expression=literal(PATTERNS[shape]))


def cell_text(value: object, mark: str = ".") -> str:
    """A value that a format stores with its type, as the text of a cell."""
    if isinstance(value, float):
        text = str(int(value)) if value.is_integer() and abs(value) < 2**53 else repr(value)
        return text.replace(".", mark)
    return value_text(value) if isinstance(value, bool | datetime) else str(value)


def csv_query(
    files: Sequence[File], width: int, dialect: CsvDialect, *, header: bool = False
) -> Sql:
    """The cells of well-formed CSV files in `plain_text`. Any other fails when it is read."""
    # One node for all the columns, as a tree of thousands is slow to copy and to render.
    columns = ", ".join(f"'c{position}': 'VARCHAR'" for position in range(width))
    return sql(
        _READ_CSV,
        paths=[file.pattern for file in files],
        header=literal(header),
        columns=exp.Var(this=f"{{{columns}}}"),
        longest_line=LONGEST_LINE,
        buffer_size=4 * LONGEST_LINE,
        **{key: literal(text) for key, text in dialect._asdict().items()},
    )


def written_cells(rows: Iterable[Iterable[object]], width: int, engine: DuckDBEngine) -> Sql:
    """Rows that Python has parsed, as the cells of a `TextTable`."""
    return aliased(csv_query([written_rows(rows, "rows", engine)], width, CsvDialect()))


def written_rows(rows: Iterable[Iterable[object]], title: str, engine: DuckDBEngine) -> File:
    file = scratch_file(title, engine)
    with file.path.open("w", encoding="utf-8", newline="") as target:
        csv.writer(target, quoting=csv.QUOTE_ALL, lineterminator="\n").writerows(rows)
    return plain_text(file, None, engine)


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


def take_census(table: TextTable, request: Request) -> list[list[Group]]:
    """The groups of each column's cells."""
    names = ", ".join(_quoted(tidy_text(name)) for name in table.names)
    nulls = ", ".join(map(_quoted, ["", *request.nulls]))
    parts = {"shape": _shape_test(), "dressed": _quoted(_DRESSED), "zero": _quoted(_NO_AMOUNT)}
    cells = render(stacked(table, range(len(table.names))))
    query = _CENSUS.format(names=names, nulls=nulls, cells=cells, size=SAMPLE_SIZE, **parts)
    found: list[list[Group]] = [[] for _ in table.names]
    for position, shape, *figures in sorted(request.engine.rows(query)):
        found[position].append(Group(Shape(shape), *figures))
    return found


def _shape_test() -> str:
    tests = []
    for shape, pattern in PATTERNS.items():
        test = f"regexp_full_match(bare, {_quoted(pattern)})"
        if shape in _HINTS:
            test = f"CASE WHEN {_HINTS[shape]} THEN {test} END"
        if shape in (Shape.DATE, Shape.TIMESTAMP, Shape.TIMESTAMPTZ):
            test = f"CASE WHEN {test} THEN TRY_CAST(bare AS TIMESTAMP) IS NOT NULL END"
        tests.append(f"WHEN {test} THEN '{shape}'")
        if shape is _LAST_WORDED:
            tests.append(f"WHEN regexp_full_match(bare, '{_PLAIN_WORD}') THEN '{Shape.WORD}'")
    return " ".join(tests)


def _quoted(text: str) -> str:
    return render(literal(text))
