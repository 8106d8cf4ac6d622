"""Columns that say who a row is about: names, addresses, numbers of people, and birth dates.

A column is known by its name or, whatever it is called, by the look of some of its values.
"""

import re
from collections.abc import Mapping, Sequence

from subdisc_sql.columns import Column, Kind
from subdisc_sql.methods.auditing import limits
from subdisc_sql.methods.auditing.survey import Survey, ValueCounts
from subdisc_sql.results.audit import Identifier, IdentifierKind
from subdisc_sql.sources.key_names import names_key, names_person, words_of

_VALUES_LOOKED_AT = 200
# Fewer different values, such as yes and no under `telephone`, tell nobody apart.
_FEWEST_VALUES = 10
_LAST_YEAR = 9999
_SERIAL = re.compile("row(names?)?|index|unnamed|column|no|num|number|serial|seqn?|case|record|ref")

# These match a column's name, with its words joined by spaces.
_WHOSE = (
    "first|last|given|family|full|middle|maiden|sur|fore|nick|user|display|legal|preferred|f|l"
    "|christian|contact|customer|client|patient|employee|student|pupil|member|person|respondent"
    "|staff|mother|father|parent|spouse|child|owner|holder|passenger|applicant|manager|doctor|s"
)
_BY_NAME = {
    IdentifierKind.NAME: (
        rf"(({_WHOSE}) ?)*names?|.*\b((first|last|sur|fore|full|given|family) ?name)\b.*"
        "|first|last|(vor|nach|familien)name|(voor|achter)?naam|(pr[eé])?nom|(cog|sobre)?nome"
        "|nombre|apellidos?"
    ),
    IdentifierKind.EMAIL: r".*\b(e ?mail|mail)( address)?",
    IdentifierKind.PHONE: r".*\b((tele|cell)?phone|mobile|tel|fax|telefon|msisdn)( (no|number))?",
    IdentifierKind.NATIONAL_ID: (
        r".*\b(ssn|nino|bsn|cpf|pesel|aadhaa?r|iban|mrn|passport|social security|national id"
        r"|national insurance|(nhs|ni|tax|card|account|licen[cs]e|id) (id|no|number))\b.*"
    ),
    IdentifierKind.ADDRESS: r".*\b(address|addr|street)( line)?",
    IdentifierKind.BIRTH_DATE: (
        r".*\b(dob|birth ?(date|day|dt)|date ?(of )?birth|geburtsdatum)\b.*|born( on)?|birth"
    ),
}
_BY_VALUE = {
    IdentifierKind.EMAIL: r"[^@\s]+@[^@\s]+\.\w+",
    IdentifierKind.NATIONAL_ID: (
        r"\d{3}-\d\d-\d{4}|[A-Z]{2}( ?\d\d){3} ?[A-D]|[A-Z]{2}\d\d( ?[A-Z\d]){11,30}"
    ),
    IdentifierKind.PHONE: r"(\+\d|0|\(\d{2,5}\)|\d{3}[-. ]\d{3}[-. ])([-. ()]*\d){4,13}(?<=\d{3})",
    IdentifierKind.ADDRESS: (
        r"(\d{1,3}\.){3}\d{1,3}"
        r"|(?i:\d+\w?,? .+ (street|st|road|rd|avenue|ave|lane|ln|drive|dr|way|close)\b.*)"
    ),
}
_COMMON_NAMES = frozenset(
    """james john robert michael william david richard joseph thomas daniel paul mark peter mary
    patricia jennifer linda elizabeth barbara susan jessica sarah karen emma olivia anna maria laura
    mohammed ahmed ali fatima wei priya jose juan carlos smith johnson williams brown jones garcia
    miller davis rodriguez martinez wilson taylor anderson lee wang chen zhang kim nguyen singh
    patel khan müller""".split()  # noqa: SIM905
)
# Of a column's commonest values, so many are well-known names. Towns have a few too.
_SHARE_OF_COMMON_NAMES = 0.2


def direct_identifiers(survey: Survey) -> tuple[Identifier, ...]:
    """Find those of the features by which a reader could look a person up."""
    counts = survey.counts([x for x in survey.rows.features if x.kind is not Kind.BOOLEAN])
    varied = [each for each, own in counts.items() if own.distinct >= _FEWEST_VALUES]
    values = survey.commonest([x for x in varied if x.kind is Kind.TEXT], _VALUES_LOOKED_AT)
    found = []
    for each in varied:
        distinct, present = counts[each].distinct, counts[each].present
        kind = _by_value(own := values.get(each.name, {}))
        # The codes of districts start with a zero too, but many people share each.
        if kind is IdentifierKind.PHONE and distinct < limits.KEY_SHARE / 2 * present:
            kind = None
        kind = kind or _by_name(each, distinct / present)
        if kind is IdentifierKind.BIRTH_DATE and _are_years(each, own, counts[each]):
            continue
        if kind or (kind := _as_key(each, counts[each])):
            found.append(Identifier(each.name, distinct / present, kind))
    return tuple(found)


def _by_value(values: Mapping[str, int]) -> IdentifierKind | None:
    texts = [each.strip() for each in values]
    for kind, pattern in _BY_VALUE.items():
        # Short codes such as 02134 have the shape of a phone number, but not its length.
        if 2 * sum(len(x) > 6 and bool(re.fullmatch(pattern, x)) for x in texts) > len(texts):
            return kind
    commonest = texts[: _VALUES_LOOKED_AT // 4]
    known = sum(not _COMMON_NAMES.isdisjoint(re.findall(r"\w+", x.lower())) for x in commonest)
    return IdentifierKind.NAME if known > _SHARE_OF_COMMON_NAMES * len(commonest) else None


def _by_name(source: Column, distinct_share: float) -> IdentifierKind | None:
    words = " ".join(words_of(source.name))
    kind = next((x for x, pattern in _BY_NAME.items() if re.fullmatch(pattern, words)), None)
    if source.kind is Kind.TEXT:
        return kind
    if kind is IdentifierKind.BIRTH_DATE and source.kind.is_temporal:
        return kind
    is_number_of_someone = kind not in (IdentifierKind.NAME, IdentifierKind.ADDRESS)
    return kind if is_number_of_someone and distinct_share > limits.KEY_SHARE else None


def _are_years(source: Column, values: Mapping[str, int], counts: ValueCounts) -> bool:
    """Whether a column of births holds no days, but years, ranges of them or places."""
    if source.kind.is_number:
        return bool(counts.highest <= _LAST_YEAR)
    has_day = (
        re.search(r"\d\d?[-./ ]+\w+[-./, ]+\d\d|\d{8}", x) and " to " not in x for x in values
    )
    return source.kind is Kind.TEXT and not any(has_day)


def _as_key(source: Column, counts: ValueCounts) -> IdentifierKind | None:
    (distinct, present, low, high), is_unique = counts, counts.is_nearly_unique
    if source.kind is Kind.TEXT and is_unique:
        return IdentifierKind.KEY
    if source.kind is not Kind.TEXT and not source.kind.is_number:
        return None
    if names_person(source.name) or (
        (source.is_key or names_key(source.name)) and distinct > limits.KEY_SHARE * present
    ):
        return IdentifierKind.KEY
    if source.kind is Kind.INTEGER and is_unique and distinct == present:
        # Row numbers, of which a filter may have taken some.
        is_serial = high - low < 2 * present or _SERIAL.fullmatch(words_of(source.name)[-1])
        return IdentifierKind.KEY if is_serial else None
    return None


def with_nearly_unique(
    direct: Sequence[Identifier], nearly_unique: Sequence[Identifier]
) -> tuple[Identifier, ...]:
    named = {each.column for each in direct}
    return (*direct, *(each for each in nearly_unique if each.column not in named))
