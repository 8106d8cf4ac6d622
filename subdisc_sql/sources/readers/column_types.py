"""What type a column of text gets, and what the user must be told about it."""

import json
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date
from typing import Any

from subdisc_sql.columns import Kind
from subdisc_sql.errors import InputError
from subdisc_sql.queries.build import TYPE_NAMES, Sql, call, cast, literal, sql
from subdisc_sql.sources.readers import notations
from subdisc_sql.sources.readers.cells import Census, Shape, TextTable, matches, stacked, tidied
from subdisc_sql.sources.readers.files import Request
from subdisc_sql.sources.readers.notations import NUMBER_SHAPES, DateFormat
from subdisc_sql.text import counted, listed, shown

_LOCAL_TIMES = {Shape.DATE, Shape.TIMESTAMP}
DATE_SHAPES = {*_LOCAL_TIMES, Shape.TIMESTAMPTZ, Shape.OTHER_DATE}
_CLOCKS = {"TIME": {Shape.TIME, Shape.AM_PM}, "INTERVAL": {Shape.TIME, Shape.DURATION}}
CLOCK_SHAPES = _CLOCKS["TIME"] | _CLOCKS["INTERVAL"]
# A text column with this share of numbers or dates was probably meant to hold nothing else.
_NEARLY_ALL = 0.8
# So few different times or lists serve better as labels, which can also be a target's classes.
_FEW_LABELS = 12
# An object with more keys than this is a map from data to data, not a record.
_MOST_FIELDS = 200

_TIME = """COALESCE(TRY_CAST(try_strptime(replace(:text, ' ', ''), ['%I:%M%p', '%I:%M:%S%p'])
    AS TIME), CAST(:text AS TIME))"""
_DURATION = "CAST(regexp_replace(:text, '[,+PT]', '', 'g') AS INTERVAL)"
_STRUCTURES = """SELECT place, json_group_structure(TRY_CAST(tidy AS JSON)),
        bool_and(json_valid(tidy)), bool_and(TRY_CAST(tidy AS VARCHAR[]) IS NOT NULL)
    FROM :cells WHERE tidy LIKE '[%' OR tidy LIKE '{%' GROUP BY place"""


@dataclass
class TextColumn:
    """A column of a `TextTable`, on its way to a type.

    `wanted` is the kind that the file declares or a stored run expects, if any. A column that
    `is_verbatim` holds labels by the word of the file or the user. Cells of a `missing` shape are
    no values, unless the column ends up as text. `structure` describes its JSON, if it has any.
    """

    name: str
    census: Census
    wanted: Kind | None
    is_verbatim: bool = False
    was_string: bool = False
    missing: set[Shape] = field(default_factory=lambda: {Shape.MARKER})
    mark: str | None = None
    is_mark_assumed: bool = False
    date_format: DateFormat | None = None
    structure: str | None = None
    type_name: str = "VARCHAR"

    @property
    def values(self) -> Census:
        if not (absent := self.census.keys() & {Shape.BLANK, Shape.NULL, *self.missing}):
            return self.census
        return {shape: group for shape, group in self.census.items() if shape not in absent}

    @property
    def size(self) -> int:
        return sum(group.count for group in self.census.values())

    @property
    def distinct(self) -> int:
        return sum(group.distinct for group in self.values.values())

    @property
    def may_be_number(self) -> bool:
        return self.wanted is None or self.wanted.is_number

    @property
    def may_be_date(self) -> bool:
        return self.wanted is None or self.wanted.is_temporal

    @property
    def is_number(self) -> bool:
        return self.type_name in ("BIGINT", "HUGEINT", "DOUBLE")

    @property
    def keeps_markers(self) -> bool:
        """Whether NA is a label here, although neither the user nor a run asked for labels."""
        return self.type_name == "VARCHAR" and not self.wanted

    @property
    def is_beyond_plain_text(self) -> bool:
        """Whether reading it as it stands would not give this type."""
        has_marks = self._marks() not in ([], [Shape.MARKER])
        is_short = self.date_format and self.date_format.years
        is_compound = self.structure or self.type_name in (*_CLOCKS, "VARCHAR[]")
        return bool(has_marks or is_short or is_compound)

    def choose_type(self, *, tidies: bool) -> None:
        found = self._natural_type(tidies)
        if found is None and self.wanted not in (None, Kind.TEXT, Kind.OTHER):
            raise InputError(self._misfit())
        self.type_name = found or "VARCHAR"

    def typed(self, text: Sql, nulls: list[str]) -> Sql:
        """The column's value from its text, by no more steps than its cells need."""
        if any(group.untidy for group in self.census.values()):
            text = tidied(text)
        if Shape.BLANK in self.census and "" in self.census[Shape.BLANK].sample:
            text = sql("NULLIF(:text, '')", text=text)
        if Shape.NULL in self.census:
            kept = "CASE WHEN :text NOT IN (:nulls) THEN :text END"
            text = sql(kept, text=text, nulls=[literal(each) for each in nulls])
        for shape in self._marks():
            is_mark = matches(text, shape)
            text = sql("CASE WHEN NOT :is_mark THEN :text END", is_mark=is_mark, text=text)
        if self.structure:
            return call("json_transform", text, literal(self.structure))
        if self.type_name == "INTERVAL" or (
            self.type_name == "TIME" and Shape.AM_PM in self.census
        ):
            return sql(_TIME if self.type_name == "TIME" else _DURATION, text=text)
        if self.date_format:
            text = self.date_format.parsed(text)
        elif self.is_number:
            text = notations.plain_number(text, self.values, self.mark or ".")
        return text if self.type_name == "VARCHAR" else cast(text, self.type_name)

    def changes(self) -> Iterator[tuple[str, str]]:
        """What typing does to the cells, and the flag for doing otherwise."""
        if any(group.untidy for group in self.census.values()):
            yield "Tidied the spaces or accents of values", ""
        if marks := [self.census[shape] for shape in self._marks()]:
            examples = sorted({text for group in marks for text in (group.first, group.last)})
            others = " and the like" if any(group.first != group.last for group in marks) else ""
            yield f"Read {listed(examples)}{others} as missing", ""
        if self.date_format:
            yield f"Read dates as {self.date_format.pattern}", ""
        if self.date_format and (years := self.date_format.years):
            ahead = ", which reaches into the future," if years[-1] > date.today().year else ""
            advice = " --first-year sets the earliest."
            yield f"Read years of two digits as {years[0]} to {years[-1]}{ahead}", advice
        if self.type_name in _CLOCKS and self.wanted is None:
            what = "times of day" if self.type_name == "TIME" else "durations"
            yield f"Read values with colons as {what}", ""
        if self.wanted is None and (self.structure or self.type_name == "VARCHAR[]"):
            yield "Read lists or objects from text (--text keeps them so)", ""
        if self.is_number:
            yield from ((change, "") for change in self._number_changes())

    def doubt(self) -> str | None:
        """A warning, if the cells may have been meant as another type or other numbers."""
        if self.is_mark_assumed:
            return (
                f"In column {self.name!r}, {shown(self.values[Shape.EITHER_POINT].first)} is read "
                "with a decimal point. If points separate thousands, give --decimal ,"
            )
        if self.type_name != "VARCHAR" or self.wanted or not self.values:
            return None
        if self.is_nearly_all({*NUMBER_SHAPES, Shape.DECORATED}):
            return f"Column {self.name!r} is read as text, not numbers: {self._odd_numbers()}"
        if self.is_nearly_all(DATE_SHAPES):
            return f"Column {self.name!r} is read as text, not dates: {self._odd_dates()}"
        return None

    def is_nearly_all(self, shapes: set[Shape]) -> bool:
        sizes = {shape: group.count for shape, group in self.values.items()}
        return sum(sizes.get(shape, 0) for shape in shapes) >= _NEARLY_ALL * sum(sizes.values()) > 0

    def _marks(self) -> list[Shape]:
        """The shapes of the cells that say in words or signs that there is no value."""
        is_text = self.type_name in ("VARCHAR", "JSON") and not self.structure
        return [] if is_text else sorted(self.missing & self.census.keys())

    def _number_changes(self) -> Iterator[str]:
        if self.was_string:
            yield "Read numbers that are stored as text (--text keeps them so)"
        if notations.has_decimal_comma(self.values, self.mark or "."):
            yield "Read a comma as the decimal mark"
        if notations.is_grouped(self.values, self.mark or "."):
            yield "Removed thousands separators"
        if self.type_name == "DOUBLE" and Shape.HUGE in self.values:
            yield "Rounded very large integers that stand among fractions"

    def _natural_type(self, tidies: bool) -> str | None:
        shapes = self.values.keys()
        if not shapes:
            return TYPE_NAMES[self.wanted or Kind.TEXT]
        if self.type_name in ("JSON", "VARCHAR[]"):
            return self.type_name
        if self.wanted is Kind.BOOLEAN:
            return None if self._odd_booleans() else "BOOLEAN"
        if self.date_format:
            return self.date_format.type_name
        if self.may_be_number and shapes <= notations.shapes_with(self.mark or "."):
            found = notations.number_type(self.values, self.mark or ".")
            return "DOUBLE" if self.wanted is Kind.FLOAT else found
        if self.may_be_date and shapes <= _LOCAL_TIMES:
            is_day = shapes == {Shape.DATE} and self.wanted in (None, Kind.DATE)
            return "DATE" if is_day else "TIMESTAMP"
        if tidies and _may_be_compound(self):
            clocks = (name for name, fitting in _CLOCKS.items() if shapes <= fitting)
            if clock := next(clocks, None):
                return clock
        return "TIMESTAMPTZ" if self.may_be_date and shapes == {Shape.TIMESTAMPTZ} else None

    def _misfit(self) -> str:
        if self.wanted is Kind.BOOLEAN:
            return f"Column {self.name!r} should hold true or false: {self._odd_booleans()}"
        if self.may_be_number:
            return f"Column {self.name!r} should hold numbers: {self._odd_numbers()}"
        return f"Column {self.name!r} should hold dates: {self._odd_dates()}"

    def _odd_booleans(self) -> str:
        digits = self.values.get(Shape.INTEGER)
        are_bits = digits and {digits.first, digits.last} <= {"0", "1"}
        return self._odd({Shape.BOOLEAN, Shape.INTEGER} if are_bits else {Shape.BOOLEAN})

    def _odd_numbers(self) -> str:
        fitting = notations.shapes_with(self.mark or ".")
        odd = self.values.keys() - fitting
        if odd <= NUMBER_SHAPES:
            return self._odd(fitting, f"The decimal mark is {self.mark or '.'!r}; see --decimal.")
        if odd <= {Shape.DECORATED, Shape.CODE}:
            return self._odd(fitting, "Numbers take one unit at most, and no leading zeros.")
        return self._odd(fitting)

    def _odd_dates(self) -> str:
        shapes = self.values.keys()
        if not shapes <= DATE_SHAPES:
            return self._odd(DATE_SHAPES)
        if Shape.OTHER_DATE in shapes:
            advice = "Name one format that fits every value with --date-format, such as %d/%m/%y."
            return self._odd(DATE_SHAPES - {Shape.OTHER_DATE}, advice)
        return self._odd({Shape.TIMESTAMPTZ}, "Give every value a time zone, or none.")

    def _odd(self, fitting: set[Shape], advice: str | None = None) -> str:
        odd = [group for shape, group in self.values.items() if shape not in fitting]
        if not odd:
            return ""
        example = odd[0].first
        if advice is None:
            is_typable = example.isprintable() and len(example) <= 60
            value = shlex.quote(example) if is_typable else "VALUE"
            advice = f"If that means missing, add --null {value}"
        size = counted(sum(group.count for group in odd), "value")
        return f"it has {size} like {shown(example)}. {advice}"


def choose_types(table: TextTable, columns: dict[int, TextColumn], request: Request) -> None:
    """Settle each column's notation, for which the other columns may speak, and then its type."""
    dated = {at: (each.name, each.values) for at, each in columns.items() if each.may_be_date}
    for position, found in notations.date_formats(table, dated, request).items():
        columns[position].date_format = found
    _choose_marks(table, columns, request)
    _choose_structures(table, columns, request)
    for each in columns.values():
        each.choose_type(tidies=request.tidies)


def _choose_marks(table: TextTable, columns: dict[int, TextColumn], request: Request) -> None:
    numeric = {at: x for at, x in columns.items() if x.may_be_number and not x.date_format}
    shared = notations.shared_mark([each.values for each in numeric.values()])
    for at, each in numeric.items():
        values = each.values
        if at in table.numbers and not any("," in group.first for group in values.values()):
            each.mark = "."
        elif mark := request.options.get("decimal") or notations.shown_mark(values) or each.mark:
            each.mark = mark
        elif not request.tidies or each.wanted is Kind.FLOAT:
            each.mark = notations.assumed_mark(each.name, values, shared, table.usual_decimal)
        else:
            _weigh_thousands(each, shared, table.usual_decimal)


def _weigh_thousands(each: TextColumn, shared: str | None, usual: str | None) -> None:
    """Take 1,250 beside 936 for thousands, and ask if that goes against the file's usual mark."""
    separator = notations.thousands_separator(each.values)
    if separator and not shared:
        shared, usual = (
            (None, None) if separator == usual else ({".": ",", ",": "."}[separator], None)
        )
    each.mark = notations.assumed_mark(each.name, each.values, shared, usual)
    is_pointed = each.mark == "." and each.values.keys() - {Shape.INTEGER} == {Shape.EITHER_POINT}
    each.is_mark_assumed = is_pointed and bool(
        separator or (not shared and each.distinct > _FEW_LABELS)
    )


def _may_be_compound(each: TextColumn) -> bool:
    return each.wanted is Kind.OTHER or (each.wanted is None and each.distinct > _FEW_LABELS)


def _choose_structures(table: TextTable, columns: dict[int, TextColumn], request: Request) -> None:
    """Find the type of the lists and objects that a format stores, or that cells spell out."""
    stored = {at for at in columns if table.declared.get(at) is columns[at].wanted is Kind.OTHER}
    for at in stored:
        columns[at].type_name = "JSON"
    spelled = {
        at
        for at, each in columns.items()
        if each.values.keys() in ({Shape.LIST}, {Shape.OBJECT})
        and _may_be_compound(each)
        and not _are_bracketed_labels(next(iter(each.values.values())).sample)
    }
    if not (request.tidies and (stored or spelled)):
        return
    query = sql(_STRUCTURES, cells=stacked(table, sorted(stored | spelled)))
    for at, structure, are_json, are_lists in request.engine.rows(query):
        found = _usable(json.loads(structure)) if are_json else None
        if isinstance(found, list | dict):
            columns[at].type_name, columns[at].structure = "JSON", json.dumps(found)
        elif are_lists and at not in stored:
            columns[at].type_name = "VARCHAR[]"


def _are_bracketed_labels(texts: list[str]) -> bool:
    """Whether they are all like [unknown], or all like the interval [0, 5]."""
    is_quoted = any("'" in text or '"' in text for text in texts)
    return not is_quoted and {text.count(",") for text in texts} in ({0}, {1})


def _usable(structure: Any) -> Any:
    """DuckDB's description of some JSON, with text in place of whatever has no type of its own."""
    if isinstance(structure, list):
        return [_usable(structure[0])]
    if not isinstance(structure, dict):
        return "VARCHAR" if structure in ("NULL", "JSON") else structure
    names = {key.lower() for key in structure if key}
    if not 0 < len(names) == len(structure) <= _MOST_FIELDS:
        return "VARCHAR"
    return {key: _usable(structure[key]) for key in sorted(structure)}
