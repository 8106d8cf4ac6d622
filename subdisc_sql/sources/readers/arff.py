"""WEKA's ARFF, dense or sparse."""

import operator
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache

from subdisc_sql.columns import Kind
from subdisc_sql.errors import InputError
from subdisc_sql.model.messages import Message
from subdisc_sql.queries.build import Sql
from subdisc_sql.sources.readers.cells import TextTable, cell_text, written_cells
from subdisc_sql.sources.readers.files import File
from subdisc_sql.sources.readers.plain_text import open_text, plain_text
from subdisc_sql.sources.readers.request import Request, check_width
from subdisc_sql.text import QUOTED, shown

# WEKA separates values by commas or white space. Other writers leave spaces in bare values.
_WORD = re.compile(rf"{QUOTED}|%.*|[{{}}]|[^\s,{{}}%]+")
_FIELD = re.compile(rf"""(?:^|,)\s*({QUOTED}|[^,]*?)\s*(?=,|$)""")
_ATTRIBUTE = re.compile(rf"@attribute\s+({QUOTED}|[^\s{{]+)\s*(.*)", re.IGNORECASE)
_WEIGHTED = re.compile(r"(.*[^\s,])[\s,]*\{\s*([\d.eE+-]+)\s*\}")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
# These are the narrowest kinds: a fraction or a time of day widens them.
_ARFF_KINDS = dict.fromkeys(("numeric", "real", "integer"), Kind.INTEGER)
_ARFF_KINDS |= {"date": Kind.DATE, "string": Kind.TEXT}
_JAVA_DATE_FIELDS = {
    **{"yyyy": "%Y", "MMMM": "%B", "MMM": "%b", "MM": "%m", "M": "%m", "dd": "%d", "d": "%d"},
    **{"HH": "%H", "H": "%H", "hh": "%I", "h": "%I", "mm": "%M", "ss": "%S", "SSS": "%f"},
    **{"yy": "%y", "a": "%p", "EEE": "%a", "Z": "%z", "XXX": "%z"},
}
_MOST_REMEMBERED = 256
_WEIGHT = "instance_weight"


@dataclass(frozen=True)
class _Attribute:
    """An ARFF column. `omitted` is its value where a sparse row has none."""

    name: str
    kind: Kind
    omitted: str = "0"
    labels: frozenset[str] | None = None
    date_pattern: str | None = None

    def is_label(self, text: str) -> bool:
        return self.kind is Kind.TEXT and (self.labels is None or text in self.labels)

    def cell(self, token: str) -> str | None:
        if token in ("?", ""):
            return None
        text = _unquoted(token)
        if self.kind is Kind.TEXT and not self.is_label(text):
            raise ValueError(f"{shown(text)} is not among the values of {self.name!r}")
        if self.date_pattern:
            # Writers often declare one pattern and use another, which typing may still read.
            with suppress(ValueError):
                moment = datetime.strptime(text, self.date_pattern)
                has_time = re.search("%[HI]", self.date_pattern)
                return cell_text(moment if has_time else moment.date())
        return text


def read(request: Request) -> TextTable:
    title, engine = request.title, request.engine
    file = plain_text(request.files[0], request.options.get("encoding"), engine)
    attributes, rows, weights = _parse_arff(file)
    check_width(len(attributes), title)
    notes = []
    if weights:
        # It comes first, as the last column is the default target.
        attributes.insert(0, _Attribute(_WEIGHT, Kind.INTEGER))
        rows = [[weights.get(at, "1"), *row] for at, row in enumerate(rows)]
        notes.append(
            Message("The rows' weights are in a column.", f"To use them, give --weight {_WEIGHT}.")
        )

    def cells(commas: Collection[int] = ()) -> Sql:
        marked = ([_with_comma(x) if at in commas else x for at, x in enumerate(r)] for r in rows)
        return written_cells(marked if commas else rows, len(attributes), engine)

    declared = {at: each.kind for at, each in enumerate(attributes)}
    numbers = {at for at, kind in declared.items() if kind.is_number}
    names = [each.name for each in attributes]
    return TextTable(
        cells(),
        names,
        title,
        declared,
        numbers=numbers,
        mixed=numbers,
        with_commas=cells,
        notes=notes,
    )


def _with_comma(text: str | None) -> str | None:
    return text.replace(".", ",") if text and "," not in text else text


def _parse_arff(file: File) -> tuple[list[_Attribute], list[list[str | None]], Mapping[int, str]]:
    """The attributes, the rows, and the weights of those rows that have one."""
    attributes: list[_Attribute] = []
    rows: list[list[str | None]] = []
    weights: dict[int, str] = {}
    readers: list[Callable[[str], str | None]] = []
    for number, line in _lines(file):
        try:
            if readers:
                if line[-1] == "}" and (weighted := _WEIGHTED.fullmatch(line)):
                    line, weights[len(rows)] = weighted.groups()
                rows.append(list(map(operator.call, readers, _tokens(line, attributes))))
            elif declaration := _ATTRIBUTE.fullmatch(line):
                attributes.append(_attribute(*declaration.groups()))
            elif line.lower() == "@data" and attributes:
                readers = [lru_cache(_MOST_REMEMBERED)(each.cell) for each in attributes]
            elif not re.match("@(relation|inputs?|outputs?)", line, re.IGNORECASE):
                raise ValueError(f"expected @relation, @attribute or @data, not {shown(line)}")
        except ValueError as error:
            raise InputError(
                f"{file.title} is not valid ARFF: {error}, on line {number:,}."
            ) from error
    if attributes and not readers:
        raise InputError(f"{file.title} is not valid ARFF: it has no @data line.")
    return attributes, rows, weights


def _lines(file: File) -> Iterator[tuple[int, str]]:
    """The lines that say something, without their comments, and their numbers."""
    comment = re.compile(rf"({QUOTED})|(?:^|(?<=[\s,}}'\"]))%.*")
    with open_text(file) as text:
        for number, line in enumerate(text, 1):
            if line := (comment.sub(r"\1", line) if "%" in line else line).strip():
                yield number, line


def _attribute(name: str, declaration: str) -> _Attribute:
    name = _unquoted(name)
    if declaration.startswith("{") and declaration.endswith("}"):
        inner = declaration[1:-1]
        words, fields = _WORD.findall(inner), _FIELD.findall(inner)
        first = (fields if len(fields) > 1 else words or [""])[0]
        return _Attribute(name, Kind.TEXT, first, frozenset(map(_unquoted, words + fields)))
    type_name, *rest = re.split(r"\s+|(?=[\[(])", declaration, maxsplit=1)
    if (kind := _ARFF_KINDS.get(type_name.lower())) is None:
        raise ValueError(f"{name!r} has the type {shown(type_name)}, which no column can hold")
    if kind is not Kind.DATE or not rest:
        return _Attribute(name, kind)
    fields = re.findall(r"'([^']*)'|(([a-zA-Z])\3*|.)", _unquoted(rest[0]))
    pattern = "".join(text or _JAVA_DATE_FIELDS.get(code, code) for text, code, _ in fields)
    return _Attribute(name, kind, date_pattern=pattern)


def _tokens(line: str, attributes: list[_Attribute]) -> list[str]:
    if line[0] == "{" and line[-1] == "}":
        tokens, words = [each.omitted for each in attributes], _WORD.findall(line[1:-1])
        if len(words) % 2 or not all(x.isdecimal() and int(x) < len(tokens) for x in words[::2]):
            raise ValueError("a sparse row must pair positions of attributes with values")
        for at, token in zip(words[::2], words[1::2], strict=True):
            tokens[int(at)] = token
    else:
        is_plain = not re.search(r"""['"\s]""", line)
        tokens = line.split(",") if is_plain else _FIELD.findall(line)
        last = attributes[-1]
        # A percent sign that is no part of a label starts a comment.
        has_comment = "%" in tokens[-1] and not last.is_label(_unquoted(tokens[-1]))
        if len(tokens) != len(attributes) or has_comment:
            tokens = [x for x in _WORD.findall(line) if x[0] != "%"]
        if len(tokens) != len(attributes):
            raise ValueError(f"{len(tokens):,} values for {len(attributes):,} attributes")
    return tokens


def _unquoted(token: str) -> str:
    if len(token) < 2 or token[0] not in "'\"" or token[-1] != token[0]:
        return token
    return re.sub(r"\\(u[0-9a-fA-F]{4}|[0-7]{3}|.)", _unescaped, token[1:-1])


def _unescaped(escape: re.Match[str]) -> str:
    code = escape[1]
    if len(code) > 1:
        return chr(int(code[1:], 16) if code[0] == "u" else int(code, 8))
    return _ESCAPES.get(code, code)
