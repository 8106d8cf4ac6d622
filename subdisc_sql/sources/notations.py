"""How a column of a file writes its values, and the SQL that reads them.

One expression serves to load a file, to print a predicate on it, and to score it in exported SQL.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from sqlglot import exp

from subdisc_sql.queries.build import Sql, call, case, cast, literal, sql

NUMBER_TYPES = ("BIGINT", "HUGEINT", "DOUBLE")
ABOVE, BELOW = r"(?i)^(>[^=]|over|more)", r"(?i)^(<[^=]|under|less|fewer)"
# These are missing among numbers and dates, and labels among words.
MARKER = r"(?i)#?n/?a|n\.a\.|<na>|-?nan|nat|null|none|\\N|[?.–—-]|--|#[a-z/0]+[!?]"
TIDIED = "nfc_normalize(trim(replace({}, chr(160), ' ')))"

_CLOCKS = (" %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M%p", " %I:%M:%S%p", " %I:%M:%S.%f%p")
_CLOCK_CODES = ("%H", "%-H", "%I", "%-I", "%X", "%c", "%T")
# These bring the many ways to write a time after a date to those of `_CLOCKS`.
_CLOCK_EDITS = {
    r"(:\d\d),(\d)": r"\1.\2",
    r"(?i)(?:,? at |,? +|T)(\d\d?:[\d:.]+)\pZ*(?:([ap])\.?(m)\.?\pZ*)?": r" \1\2\3",
}
_ZONE_EDITS = {r"(UTC|GMT|Z)$": "+00", r"((?:UTC|GMT)[-+])(\d\b)": r"\10\2", "UTC|GMT": ""}
_MONTH_EDITS = {r"(?i)^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? ": "", r"(?i)(sep)t\b": r"\1"}
_TIME = """COALESCE(CAST(try_strptime(regexp_replace(:x, '\\pZ', ''), ['%I:%M%p', '%I:%M:%S%p'])
    AS TIME), TRY_CAST(:x AS TIME))"""
_DURATION = "TRY_CAST(regexp_replace(:x, '[,+PT]', '', 'g') AS INTERVAL)"
_CENTURY = ":x + to_years(CAST(100 * ceil((:first - year(:x)) / 100) AS INTEGER))"


@dataclass(frozen=True)
class Notation:
    """The steps from a column's cells to values of the DuckDB type `type_name`.

    Cells that are `untidy` are `tidied` first. Those in `missing` are no values, and neither are
    the `missing_numbers`, however they are spelled. A cell in `spellings` is read as another, and
    those are all the variants of its words if the column `joins_case`.
    A number has the `decimal` mark, and thousands separators if it `is_grouped`. It may carry
    a `unit`, and have the characters of `affixes` at its ends: signs, brackets, flags and bounds.
    A strict bound such as >90 becomes the nearest number beyond it that has `bound_digits`.
    A date follows `date_format`, and a year of two digits is `first_year` or later.
    `structure` describes JSON.
    """

    type_name: str = "VARCHAR"
    untidy: bool = False
    missing: Sequence[str] = ()
    missing_numbers: Sequence[float] = ()
    spellings: Mapping[str, str] = field(default_factory=dict)
    joins_case: bool = False
    decimal: str | None = None
    is_grouped: bool = False
    unit: str = ""
    affixes: str = ""
    bound_digits: int | None = None
    date_format: str | None = None
    first_year: int | None = None
    structure: str | None = None

    @property
    def is_number(self) -> bool:
        return self.type_name in NUMBER_TYPES

    @property
    def rewrites(self) -> bool:
        """Whether a cast alone would fail on some cell that has a value, or give another."""
        is_dressed = self.unit or self.affixes or self.is_grouped or self.decimal == ","
        is_compound = self.structure or self.type_name in ("TIME", "INTERVAL", "VARCHAR[]")
        return bool(self.untidy or self.spellings or is_dressed or self.date_format or is_compound)

    @property
    def is_plain(self) -> bool:
        """Whether any reader of the file would find the same values."""
        return not (self.rewrites or self.missing or self.missing_numbers)

    def to_dict(self) -> dict[str, Any]:
        """The fields that are set, for a run to keep. It keeps none of a column's labels."""
        values = {each.name: getattr(self, each.name) for each in fields(self)}
        if self.type_name == "VARCHAR":
            del values["spellings"]
        return {
            name: list(value) if isinstance(value, tuple) else value
            for name, value in values.items()
            if value or (name == "bound_digits" and value is not None)
        }

    def value(self, cell: Sql) -> Sql:
        """The value of a cell of text."""
        text = sql("NULLIF(:x, '')", x=tidied(cell)) if self.untidy else cell
        return self._present(text, self._converted(text))

    def as_given(self, cell: Sql) -> Sql:
        """The cell for a format with types: a plain number or date as such, and others as text."""
        is_plain = all(re.fullmatch(f"{MARKER}|[-\\d.]+", text) for text in self.missing)
        return cast(cell, self.type_name, or_null=True) if is_plain and not self.rewrites else cell

    def value_in_source(self, given: Sql) -> Sql:
        """The value in a column that another reader has loaded, as text or with its type."""
        text = cast(given, "VARCHAR")
        if self.type_name == "VARCHAR":
            is_bare = not (self.untidy or self.missing or self.spellings)
            return given if is_bare else self.value(text)
        if self.structure:
            return call(
                "json_transform", cast(given, "JSON", or_null=True), literal(self.structure)
            )
        value = cast(given, self.type_name, or_null=True)
        if self.untidy:
            text = tidied(text)
        if self.rewrites:
            is_text = sql("typeof(:x) = 'VARCHAR'", x=given)
            value = case([(is_text, self._converted(text))], value)
        return self._present(text, value)

    def _present(self, text: Sql, value: Sql) -> Sql:
        for number in self.missing_numbers:
            value = sql("NULLIF(:x, :number)", x=value, number=number)
        if not self.missing:
            return value
        template = "CASE WHEN :text NOT IN (:missing) THEN :value END"
        return sql(template, text=text, missing=[literal(x) for x in self.missing], value=value)

    def _converted(self, text: Sql) -> Sql:
        if self.spellings:
            text = sql(
                "COALESCE(list_extract([:new], list_position([:old], :x)), :x)",
                new=[literal(each) for each in self.spellings.values()],
                old=[literal(each) for each in self.spellings],
                x=text,
            )
        if self.structure:
            return call("json_transform", text, literal(self.structure))
        if self.type_name in ("TIME", "INTERVAL"):
            return sql(_TIME if self.type_name == "TIME" else _DURATION, x=text)
        if self.is_number:
            return self._number(text)
        if self.date_format:
            return cast(self.moment(text), self.type_name)
        return text if self.type_name == "VARCHAR" else cast(text, self.type_name, or_null=True)

    def _number(self, text: Sql) -> Sql:
        digits = text
        if self.unit:
            digits = sql("replace(:x, :unit, '')", x=digits, unit=literal(self.unit))
        if self.affixes:
            digits = sql("trim(:x, :affixes)", x=digits, affixes=literal(self.affixes))
        if self.is_grouped:
            separators = literal(r"[\pZ'’.]" if self.decimal == "," else r"[\pZ'’,]")
            digits = sql(
                "regexp_replace(:x, :separators, '', 'g')", x=digits, separators=separators
            )
        if self.decimal == ",":
            digits = sql("replace(:x, ',', '.')", x=digits)
        value = cast(digits, self.type_name, or_null=True)
        if "-" in self.affixes:
            template = (
                r"CASE WHEN regexp_matches(:text, '^\D*[-−(].*\d|\d-$') THEN -1 ELSE 1 END * :x"
            )
            value = sql(template, text=text, x=value)
        if self.bound_digits is None:
            return value
        beyond = (
            "CASE WHEN regexp_matches(:text, :side) THEN round(:x + :step, :digits) ELSE :y END"
        )
        step, exact = 10**-self.bound_digits, value.copy()
        for sign, side, shift in ((">", ABOVE, step), ("<", BELOW, -step)):
            if sign in self.affixes:
                parts = {"side": literal(side), "step": literal(shift), "x": exact, "y": value}
                value = sql(beyond, text=text, digits=self.bound_digits, **parts)
        return value

    def moment(self, text: Sql) -> Sql:
        """The timestamp that a cell spells in `date_format`, which a time of day may follow."""
        pattern = self.date_format or ""
        edits = dict(_MONTH_EDITS) if re.fullmatch(r"[^aA]*%[bB][^aA]*", pattern) else {}
        clocks: Sequence[str] = ("",)
        if self.type_name != "DATE" and not any(code in pattern for code in _CLOCK_CODES):
            edits, clocks = edits | _CLOCK_EDITS, ("", *_CLOCKS)
            if self.type_name == "TIMESTAMPTZ":
                edits, clocks = edits | _ZONE_EDITS, [f"{clock}%z" for clock in _CLOCKS]
        for old, new in edits.items():
            text = sql("regexp_replace(:x, :old, :new)", x=text, old=literal(old), new=literal(new))
        patterns = [literal(pattern + clock) for clock in clocks]
        moment = sql("try_strptime(:x, [:patterns])", x=text, patterns=patterns)
        return sql(_CENTURY, x=moment, first=self.first_year) if self.first_year else moment


def tidied(text: Sql) -> Sql:
    """Trimmed, with plain spaces and composed accents: labels that look equal then are equal."""
    return sql(TIDIED.format(":text"), text=text)


def on_cells(tree: Sql, notations: Mapping[str, Notation]) -> Sql:
    """An expression on the columns as they were read, rewritten for the file's own cells."""
    by_name = {name.casefold(): each for name, each in notations.items()}

    def notation_of(node: Sql | None) -> Notation | None:
        is_own = isinstance(node, exp.Column) and not node.table
        return by_name.get(node.name.casefold()) if node and is_own else None

    def rewritten(node: Sql) -> Sql:
        if notation := notation_of(node):
            return notation.value_in_source(node.copy())
        is_match = isinstance(node, exp.EQ | exp.NEQ | exp.In | exp.NullSafeEQ | exp.NullSafeNEQ)
        notation = notation_of(node.this) if is_match or isinstance(node, exp.Is) else None
        if notation and notation.spellings and not notation.is_number:
            return _among_spellings(node, notation)
        return node

    return tree.transform(rewritten) if by_name else tree


def _among_spellings(test: Sql, notation: Notation) -> Sql:
    """A test of a label as a list of its spellings, which also holds if Yes is loaded as true."""
    value = Notation(untidy=notation.untidy, missing=notation.missing).value_in_source(
        test.this.copy()
    )
    if isinstance(test, exp.Is):
        return exp.Is(**{**test.copy().args, "this": value})
    labels = test.expressions or [test.expression]
    if not all(each and each.is_string for each in labels):
        return test
    names = [each.name for each in labels]
    names += [old for old, new in notation.spellings.items() if new in names]
    found = sql(":x IN (:all)", x=value, all=[literal(each) for each in names])
    if isinstance(test, exp.NullSafeEQ | exp.NullSafeNEQ):
        found = sql("COALESCE(:found, FALSE)", found=found)
    return (
        sql("(NOT :found)", found=found) if isinstance(test, exp.NEQ | exp.NullSafeNEQ) else found
    )
