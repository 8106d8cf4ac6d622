"""The files of SPSS, Stata and SAS, with their value labels and dates."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import Any

from subdisc_sql.columns import Kind, short_text
from subdisc_sql.errors import InputError, MissingExtraError
from subdisc_sql.model.messages import Message
from subdisc_sql.model.orders import gives_answer
from subdisc_sql.sources.readers.cells import TextTable, cell_text, written_cells
from subdisc_sql.sources.readers.files import SUFFIXES, File
from subdisc_sql.sources.readers.plain_text import decompressed
from subdisc_sql.sources.readers.request import Request, check_width, tidy_text
from subdisc_sql.sources.readers.sas_transport import chosen_member
from subdisc_sql.text import listed

try:
    import pyreadstat
except ImportError as error:
    raise MissingExtraError("Reading SPSS, Stata and SAS files", "stat") from error
# An older one may have come without the extra, and would count the deleted rows of a SAS file.
if [*map(int, re.findall(r"\d+", pyreadstat.__version__))] < [1, 3, 6]:
    raise MissingExtraError("Reading these files with pyreadstat 1.3.6 or later", "stat")

_READERS: dict[str, Callable[..., Any]] = {
    ".sav": pyreadstat.read_sav,
    ".zsav": pyreadstat.read_sav,
    ".por": pyreadstat.read_por,
    ".dta": pyreadstat.read_dta,
    ".sas7bdat": pyreadstat.read_sas7bdat,
    ".xpt": pyreadstat.read_xport,
}
_FAULTS = (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, ValueError)
_1582, _1960 = datetime(1582, 10, 14), datetime(1960, 1, 1)


def _period(count: float, per_year: int) -> date:
    """The first day of Stata's numbered week, month, quarter or half-year."""
    years, part = divmod(int(count), per_year)
    if per_year == 52:
        return date(1960 + years, 1, 1) + timedelta(weeks=part)
    return date(1960 + years, 1 + part * 12 // per_year, 1)


# Only its display format makes a number a date. pyreadstat knows few of these, and would cut
# a duration of more than a day down to a time of day.
_CALENDARS: dict[str, dict[str, Callable[[float], object]]] = {
    "spss": {
        r"[AEJS]?DATE|(Q|MO|WK)YR": lambda x: (_1582 + timedelta(seconds=x)).date(),
        r"DATETIME|YMDHMS": lambda x: _1582 + timedelta(seconds=x),
        r"[DM]?TIME": lambda x: timedelta(seconds=x),
    },
    "stata": {
        r"%-?t[cC][Hh][HhMmSsAa:._]*": lambda x: timedelta(milliseconds=x % 86_400_000),
        r"%-?t[cC].*": lambda x: _1960 + timedelta(milliseconds=x),
        r"%-?t?d.*": lambda x: _1960.date() + timedelta(days=x),
        r"%-?tw.*": lambda x: _period(x, 52),
        r"%-?tm.*": lambda x: _period(x, 12),
        r"%-?tq.*": lambda x: _period(x, 4),
        r"%-?th.*": lambda x: _period(x, 2),
    },
    "sas": {
        r"(NL)?DATE|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|MONYY|YYMON|(WEEK|WORD)DAT[EX]"
        r"|(WEEK|JUL)?DAY|(DOW|MON)NAME|MONTH|QTRR?|YEAR|JULIAN|MINGUO|NENGO|EURDF(D[DE]|MY|W[DK]X)"
        r"|(B|E|IS)8601DA": lambda x: _1960.date() + timedelta(days=x),
        r"DATETIME|NLDATM|EURDFDT|(DATE|MDY)AMPM|DT(DATE|MONYY|WKDATX|YEAR|YYQC)"
        r"|(B|E|IS)8601D[NTXZ]": lambda x: _1960 + timedelta(seconds=x),
        r"TIME(AMPM)?|TOD|HHMM|MMSS|(B|E|IS)8601TM": lambda x: timedelta(seconds=x),
    },
}
# The usual ones of SAS's own formats for numbers and text. The user's are defined in a catalog.
_BUILT_IN = r"\$(CHAR|UPCASE|F)?|[DEFZ]?|BESTD?|(COMMA|DOLLAR|EURO|NUM)X?|PERCENTN?|NL.*|PVALUE|SSN"


def read(request: Request) -> TextTable:
    """Value labels take the place of their codes."""
    package = request.format
    data, about, member = _read_file(request.files[0], request)
    check_width(len(data), request.title)
    # Without their widths: DATE9. is DATE.
    formats = {
        name: (text or "").rstrip("0123456789.") if package != "stata" else text or ""
        for name, text in about.original_variable_types.items()
    }
    calendars = {name: _calendar(package, text) for name, text in formats.items()}
    labels, notes = about.variable_value_labels, list[Message]()
    if package == "sas":
        undated = {name: text.upper() for name, text in formats.items() if not calendars[name]}
        labels, notes = _catalog_labels(undated, request)
    nulls, columns, labelled, partial = set(request.nulls), [], [], []
    declared, numbers, orders = {}, set(), {}
    for at, (name, values) in enumerate(data.items()):
        own, expected = labels.get(name, {}), request.kinds.get(name)
        codes = {x for x in values if x is not None and x == x and cell_text(x) not in nulls} - {""}
        telling = _telling_codes(own)
        # Labels for a few values, such as the ends of a scale, do not make a number a category.
        is_labelled = 2 * len(codes - telling) < len(codes)
        if own and (expected is Kind.TEXT if expected else is_labelled):
            labelled.append(name)
            texts = {x: own[x] if x in telling else _with_code(own.get(x), x) for x in codes}
            if about.variable_measure.get(name) == "ordinal":
                orders[at] = tuple(texts[x] for x in sorted(codes) if gives_answer(texts[x]))
        else:
            partial += [name] if codes & own.keys() and not expected else []
            is_single = about.readstat_variable_types[name] == "float"
            texts = {x: _text(x, calendars[name], is_single=is_single) for x in codes}
        if name in labelled[-1:] or any(isinstance(x, str) for x in codes):
            declared[at] = Kind.TEXT
        else:
            numbers.add(at)
        columns.append([texts.get(x, "") for x in values])
    if labelled:
        notes.append(Message(f"Read the value labels of {listed(labelled)}."))
    if partial:
        fact = f"Kept the codes of {listed(partial)}, as most have no label of their own."
        notes.append(Message(fact, "If some mean missing, name them with --null."))
    cells = written_cells(zip(*columns, strict=True), len(columns), request.engine)
    table = TextTable(cells, list(data), request.title, declared, numbers=numbers, notes=notes)
    return replace(table, orders=orders, read_options={"table": member} if member else {})


def _telling_codes(labels: Mapping[Any, str]) -> set[Any]:
    """The codes whose label sets them apart: no other has it, and it is not just the code."""
    texts = {code: tidy_text(label).casefold() for code, label in labels.items()}
    uses = Counter(texts.values())
    return {
        code
        for code, text in texts.items()
        if text and uses[text] == 1 and text != cell_text(code).casefold()
    }


def _with_code(label: str | None, code: Any) -> str:
    text = cell_text(code)
    return f"{label.strip()} ({text})" if label and label.strip() not in ("", text) else text


def _read_file(file: File, request: Request) -> tuple[dict[str, Sequence[Any]], Any, str | None]:
    """The columns, what the file says about them, and the member that was chosen."""
    file, member = decompressed(file, request.engine), None
    named = ("." + (request.options.get("file_format") or "").lstrip("."), file.path.suffix)
    own = SUFFIXES[request.format]
    suffix = next((each.lower() for each in named if each.lower() in own), own[0])
    if suffix == ".xpt":
        file, member = chosen_member(file, request)
    elif request.options.get("table"):
        raise InputError(f"{file.title} holds one table, so leave out --table.")
    # A portable file has no encoding but its own.
    options = {} if suffix == ".por" else {"encoding": request.options.get("encoding")}
    try:
        data, about = _READERS[suffix](
            str(file.path), output_format="dict", disable_datetime_conversion=True, **options
        )
    except _FAULTS as error:
        advice = " Name its encoding with --encoding." if "encod" in str(error).lower() else ""
        raise InputError(f"{file.title} cannot be read as {suffix}: {error}.{advice}") from error
    return data, about, member


def _calendar(package: str, display_format: str) -> Callable[[float], object] | None:
    text = display_format if package == "stata" else display_format.upper()
    return next((x for form, x in _CALENDARS[package].items() if re.fullmatch(form, text)), None)


def _text(value: Any, calendar: Callable[[float], object] | None, *, is_single: bool) -> str:
    if calendar and not isinstance(value, str):
        # A number beyond the calendar stays one, and typing warns of it.
        with suppress(OverflowError, ValueError):
            return cell_text(calendar(value))
    return short_text(value) if is_single else cell_text(value)


def _catalog_labels(
    formats: Mapping[str, str], request: Request
) -> tuple[dict[str, Mapping[Any, str]], list[Message]]:
    """The labels of each SAS variable, from the catalogs beside the file, and notes on any gap."""
    wanted = {name: text for name, text in formats.items() if not re.fullmatch(_BUILT_IN, text)}
    path = request.files[0].path
    stem = (Path(path.stem) if request.files[0].compression else path).stem
    beside = {each.name.lower(): each for each in path.parent.glob("*.[sS]*") if wanted}
    defined, notes = dict[str, Mapping[Any, str]](), []
    for catalog in filter(None, map(beside.get, ("formats.sas7bcat", f"{stem.lower()}.sas7bcat"))):
        try:
            _, about = pyreadstat.read_sas7bcat(
                str(catalog), encoding=request.options.get("encoding"), output_format="dict"
            )
            defined |= {text.upper().rstrip("."): x for text, x in about.value_labels.items()}
        except _FAULTS as error:
            notes.append(Message(f"The catalog {catalog.name} cannot be read: {error}."))
    if lacking := [name for name, text in wanted.items() if text not in defined]:
        advice = (
            "If there are any, put their catalog beside the file, as formats.sas7bcat, "
            "outside any archive."
        )
        notes.append(Message(f"Found no value labels for {listed(lacking)}.", advice))
    return {name: defined.get(text, {}) for name, text in wanted.items()}, notes
