"""Whether a column of text holds numbers, and how it writes them.

A cell that could be a number or something else, such as 2-, 12E3 or 1,2, is a number only if the
rest of its column bears that out.
"""

import re
import shlex
from collections.abc import Iterator, Sequence

from subdisc_sql.columns import Kind
from subdisc_sql.errors import InputError
from subdisc_sql.sources.notations import ABOVE, BELOW, Notation
from subdisc_sql.sources.readers.cells import BOUND, CURRENCY, FLAG, MEASURE, Group, Shape
from subdisc_sql.sources.readers.request import Request
from subdisc_sql.sources.readers.text_columns import (
    ABSENT,
    Objection,
    TextColumn,
    having,
    lacking,
    shapes,
    size,
    spellings,
)
from subdisc_sql.text import shown

_NEEDS = {
    ".": {Shape.POINT, Shape.WHOLE, Shape.GROUPED_POINT, Shape.THOUSANDS_COMMAS},
    ",": {Shape.COMMA, Shape.GROUPED_COMMA, Shape.THOUSANDS_POINTS, Shape.QUAD},
}
# The shape that is a fraction with each decimal mark, and whole thousands with the other.
_EITHER = {".": Shape.EITHER_POINT, ",": Shape.EITHER_COMMA}
_OTHER = {".": ",", ",": "."}
_GROUPED = {Shape.SPACED, *_NEEDS["."], *_NEEDS[","]} - {Shape.POINT, Shape.WHOLE, Shape.COMMA}
_FRACTIONS = {Shape.FLOAT, Shape.POWER, Shape.POINT, Shape.COMMA}
_FRACTIONS |= {Shape.GROUPED_POINT, Shape.GROUPED_COMMA}
_WHOLE = {Shape.INTEGER, Shape.HUGE}
NUMBER_SHAPES = {*_WHOLE, *_FRACTIONS, *_GROUPED, *_EITHER.values(), Shape.WHOLE}
# Among fewer different numbers than these, >3 and x are more likely classes of their own.
_SEVERAL, _MANY = 6, 26
_MANY_TICKS = 50
_NO_LIST = "If it is no list, give --decimal ,"
_CODE_NAMES = r"(?i)(version|release|build|code|section|chapter|clause|icd\d*|(^|[\W_])(ver|id))$"


def objection(column: TextColumn, request: Request) -> Objection | None:
    """Why the column and its peers hold no numbers, whatever their decimal marks."""
    values = lacking(column.pooled, ABSENT)
    plain = [x for x in having(values, NUMBER_SHAPES) if not _is_doubtful(x.dress)]
    variety = _MANY if column.wanted else len(spellings(plain))
    if request.tidies and (plain or column.wanted):
        values = lacking(values, {Shape.WITHHELD, *([Shape.LETTER] if variety >= _MANY else [])})
    for group in values:
        if group.shape is Shape.CODE:
            return Objection(group, "A number has no leading zeros.")
        if group.shape not in NUMBER_SHAPES or (group.dress.strip("−#") and not request.tidies):
            return Objection(group, null_advice(group.example))
    units = {
        _unit(x.dress): x
        for x in values
        if x.sample != ["0"] and not re.fullmatch(rf"({BOUND}) ?#", x.dress)
    }
    # A bare amount is in the column's currency, but 1500 beside 5km may be metres.
    if len(units) > 1 + ("" in units and bool(re.fullmatch(CURRENCY, max(units)))):
        return Objection(min(units.values(), key=lambda x: x.size), "All must have one unit.")
    return None if column.wanted else next(_codes(column, values, plain, request), None)


def null_advice(text: str) -> str:
    value = shlex.quote(text) if text.isprintable() and len(text) <= 60 else "VALUE"
    return f"If that means missing, add --null {value}"


def _unit(dress: str) -> str:
    found = re.search(f"(?:{CURRENCY}|{MEASURE})(?![a-z])", re.sub(BOUND, "", dress))
    return found[0] if found else ""


def _flag(dress: str) -> str:
    found = re.search(f"#({FLAG})$", dress)
    return found[1] if found else ""


def _is_doubtful(dress: str) -> bool:
    """Whether a label may be dressed so too: the grade 2-, the option (1), the class >3."""
    return bool(_flag(dress) or re.search(rf"^({BOUND})|^#-$|\+$|^\(#\)$", dress))


def _codes(
    column: TextColumn, values: list[Group], plain: list[Group], request: Request
) -> Iterator[Objection]:
    """The cells that look like numbers, in a column that does not show them to be any."""
    variety, has_gaps = len(spellings(plain)), Shape.WITHHELD in shapes(column.pooled)
    are_amounts = bool(shapes(values) - _WHOLE - {Shape.POWER, Shape.QUAD})
    has_commas = request.options.get("decimal") == ","
    for group in values:
        if flag := _flag(group.dress).strip():
            is_number = variety >= _MANY and (are_amounts or has_gaps or not flag.isalpha())
        elif re.match(BOUND, group.dress):
            is_number = variety >= _SEVERAL
        elif group.dress.endswith("+"):
            is_number = variety >= _SEVERAL and group.largest >= max(x.largest for x in plain)
        elif _is_doubtful(group.dress):
            is_number = variety >= _MANY or are_amounts
        else:
            is_code = group.shape is Shape.POWER or (group.shape is Shape.QUAD and not has_commas)
            is_number = are_amounts or not is_code
        if not is_number:
            yield Objection(group, "Beside the other values, that may be a label.")
    if _are_ticks(values) and not has_commas:
        yield Objection(having(values, {Shape.COMMA})[0], _NO_LIST)
    if request.tidies and column.position not in column.table.numbers:
        yield from _versions(column.name, values)


def _are_ticks(values: list[Group]) -> bool:
    """Whether cells such as 1,3 list answers: none twice, and those that others also give."""
    if not {Shape.COMMA} <= shapes(values) <= {Shape.COMMA, Shape.INTEGER}:
        return False
    texts = spellings(values)
    if any(x.dress for x in values) or not all(
        re.fullmatch(r"\d\d?(,[1-9]\d?)?", x) for x in texts
    ):
        return False
    lists = [[*map(int, text.split(","))] for text in texts]
    firsts, seconds = {x[0] for x in lists}, {x[1] for x in lists if x[1:]}
    pairs = [x for x in lists if x[1:]]
    if seconds == {5} or any(a == b for a, b in pairs):
        return False
    # Some forms keep the order of ticking. Among so many fractions, one would be like 2,2.
    if size(having(values, {Shape.COMMA})) >= _MANY_TICKS and seconds <= firsts:
        return True
    return all(a < b for a, b in pairs) and bool(seconds & firsts) and len(seconds - firsts) <= 1


def lists_of_integers(groups: list[Group]) -> Objection | None:
    """In a table of decimal points, 4,6 and 14,15 among integers are lists if all of them rise."""
    values = lacking(groups, ABSENT)
    if shapes(values) != {Shape.COMMA, Shape.INTEGER} or any(x.dress for x in values):
        return None
    lists = having(values, {Shape.COMMA})
    pairs = [re.fullmatch(r"(\d+),([1-9]\d*)", text) for text in spellings(lists)]
    are_rising = all(pair and 0 < int(pair[1]) < int(pair[2]) for pair in pairs)
    return Objection(lists[0], _NO_LIST) if are_rising else None


def _versions(name: str, values: list[Group]) -> Iterator[Objection]:
    """As numbers, the versions 3.1 and 3.10 would be one, and less than 3.9."""
    if not (padded := padded_fractions(values)) or any(x.dress for x in values):
        return
    texts = spellings(values)
    parts = (text.split(".") for text in padded)
    count_up = all({f"{a}.{int(b) - 1}", f"{a}.{int(b) + 1}"} & texts for a, b in parts)
    are_amounts = any(re.search(r"^-|\.0\d|\.[5-9]\d", text) for text in texts)
    has_twins = any(text.rstrip("0") in texts for text in padded)
    is_named = re.search(_CODE_NAMES, name) and (has_twins or len(texts) < _MANY)
    if is_named or (
        count_up and not are_amounts and all(x.distinct == len(x.sample) for x in values)
    ):
        example = values[0]._replace(sample=padded, size=len(padded))
        yield Objection(example, f"As a number, that would be {padded[0].rstrip('0')}.")


def padded_fractions(values: list[Group]) -> list[str]:
    """The cells such as 3.10 that end in a zero, in a column whose fractions differ in length."""
    if not shapes(values) <= {Shape.INTEGER, Shape.WHOLE, Shape.POINT, Shape.EITHER_POINT}:
        return []
    texts = spellings(values)
    padded = sorted(x for x in texts if x[-1] == "0" and re.fullmatch(r"\d+\.0*[1-9]\d*0", x))
    return padded if padded and len({len(x.partition(".")[2]) for x in texts} - {0}) > 1 else []


def shown_mark(groups: Sequence[Group]) -> str | None:
    """The decimal mark that most of the telling cells have."""
    counts = {mark: size(having(groups, needing)) for mark, needing in _NEEDS.items()}
    return max(counts, key=counts.__getitem__) if any(counts.values()) else None


def possible_marks(groups: Sequence[Group]) -> str:
    return shown_mark(groups) or (".," if having(groups, _EITHER.values()) else ".")


def total_and_largest(groups: Sequence[Group], mark: str) -> tuple[float, float]:
    """The sum of the cells that are numbers, and the greatest of them, under a decimal mark."""
    scales = {Shape.EITHER_POINT: 1000, Shape.EITHER_COMMA: 0.001} if mark == "," else {}
    total = largest = 0.0
    for group in having(groups, NUMBER_SHAPES):
        scale = scales.get(group.shape, 1)
        if re.search("[-−(].*#|#-$", group.dress):
            total -= scale * group.total
        else:
            total, largest = total + scale * group.total, max(largest, scale * group.largest)
    return total, largest


def decimal_mark(column: TextColumn, in_table: set[str], request: Request) -> str:
    """The mark that is given, or that the column shows, or else its peers or its table do."""
    table, found = column.table, shapes(column.groups)
    if column.position in table.numbers and not found & {Shape.EITHER_COMMA, *_NEEDS[","]}:
        return "."
    if mark := request.options.get("decimal") or shown_mark(column.groups):
        return mark
    if not (unclear := having(column.groups, _EITHER.values())):
        return "."
    usual = table.usual_decimal
    alike = [x for peer in column.peers if peer.table.usual_decimal == usual for x in peer.groups]
    if mark := (column.earlier and column.earlier.decimal) or shown_mark(alike):
        return mark
    # Money has no three decimals.
    if (
        usual == "."
        and Shape.EITHER_COMMA in found
        and any(re.search("[$£€¥₹]", x.dress) for x in unclear)
    ):
        return usual
    weighs = request.tidies and column.wanted is not Kind.FLOAT
    hints = in_table or (_mark_of_thousands(alike) if weighs else set())
    # Where a point is usual, a hint that 1.234 is no fraction is a reason to ask.
    if usual and Shape.EITHER_POINT in found:
        hints = hints | {usual} if Shape.EITHER_COMMA not in found or hints else set()
    if len(hints) == 1:
        return min(hints)
    raise InputError(
        f"In column {column.name!r}, {shown(unclear[0].example)} may have a decimal mark or a "
        "thousands separator. Name the decimal mark with --decimal . or --decimal ,"
    )


def _mark_of_thousands(groups: list[Group]) -> set[str]:
    """1.250 beside 936 is thousands: a writer of fractions would give 1.25 or 936.000."""
    numbers = having(groups, NUMBER_SHAPES)
    whole, parted = spellings(having(numbers, _WHOLE)), spellings(lacking(numbers, _WHOLE))
    are_small = len(whole) >= 3 and all(len(text.lstrip("-+")) <= 3 for text in whole)
    is_padded = len(parted) >= 50 or any(text.endswith("0") for text in parted)
    signs = {sign for sign, shape in _EITHER.items() if shapes(numbers) == {Shape.INTEGER, shape}}
    return {_OTHER[sign] for sign in signs if are_small and is_padded}


def other_mark(groups: list[Group], mark: str) -> Objection | None:
    odd = having(groups, _NEEDS[_OTHER[mark]])
    return Objection(odd[0], f"The decimal mark is {mark!r}; see --decimal.") if odd else None


def number_notation(groups: list[Group], mark: str, wanted: Kind | None = None) -> Notation:
    """How to read those of the cells that are numbers."""
    values = having(groups, NUMBER_SHAPES)
    found, dresses = shapes(values), {x.dress for x in values if x.dress}
    is_fraction = bool(found & {*_FRACTIONS, _EITHER[mark]})
    is_grouped = bool(found & {*_GROUPED, _EITHER[_OTHER[mark]]})
    unit = max(map(_unit, dresses), default="")
    affixes = {sign for x in dresses if "#" in x for sign in x.replace(unit, "") if sign != "#"}
    # These signs also switch on the steps that read them.
    sides = {
        sign for sign, side in ((">", ABOVE), ("<", BELOW)) for x in dresses if re.match(side, x)
    }
    affixes |= sides | {"-" for x in dresses if re.search("[−(].*#", x)}
    digits = max((len(x.partition(mark)[2]) for x in spellings(values)), default=0) if sides else 0
    whole_type = "HUGEINT" if Shape.HUGE in found else "BIGINT"
    return Notation(
        "DOUBLE" if is_fraction or wanted is Kind.FLOAT else whole_type,
        spellings={x: "0" for x in sorted(dresses) if "#" not in x},
        decimal=mark if is_grouped or (mark == "," and is_fraction) else None,
        is_grouped=is_grouped,
        unit=unit,
        affixes="".join(sorted(affixes)),
        bound_digits=(digits + 1 if is_fraction else 0) if sides else None,
    )


def number_in(text: str, mark: str) -> float | None:
    """The number that a short text spells, if it does."""
    if re.fullmatch(r"[-+]?\d+\.\d+", text) and not re.search(r"\.\d{3}$", text):
        return float(text)
    plain = text.replace(_OTHER[mark], "").replace(",", ".").replace("−", "-")
    return float(plain) if re.fullmatch(r"[-+]?\d{1,15}(\.\d*)?([eE][-+]?\d+)?", plain) else None
