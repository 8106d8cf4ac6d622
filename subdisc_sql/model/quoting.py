"""Values and names as a rule prints them: in quotes only where they could be misread."""

import re

from subdisc_sql.columns import Value, short_text

# Text that could be taken for part of the rule, or whose edges are invisible, is quoted.
_NEEDS_QUOTES = re.compile(r"^$|^[\s'\"]|\s$|(^| )(AND|OR)( |$)| (=|!=|<>|[<>]=?) ")
# So is what SQL takes for a constant: to it, `zip = 7` is also true of the text 007.
_CONSTANT = re.compile(
    r"(?i)[-+]?(\d[\d_]*\.?\d*|\.\d+)(e[-+]?\d+)?|0x[\da-f]+|true|false|null|current_\w+"
)
# A name that SQL takes for arithmetic with a number, such as n-1.
_ARITHMETIC = re.compile(r"[^()]*[-+*/%^] *[\d.]+( *[-+*/%^][^()]*)?|[\d.]+ *[-+*/%^][^()]+")
# The sign in count(orders with status = late) is no part of the rule.
_AGGREGATE_OF_A_LABEL = re.compile(r"^((?:any |count\(|share\()[^()]+ with [^()]+?) = (.+)$")


def printed_value(value: Value) -> str:
    text = short_text(value)
    if not isinstance(value, str):
        return text.replace(" 00:00:00+00:00", " UTC").removesuffix(" 00:00:00")
    return repr(text) if _needs_quotes(text) else text


def printed_name(name: str) -> str:
    """A name goes in double quotes, as in SQL."""
    is_plain = not _needs_quotes(_AGGREGATE_OF_A_LABEL.sub(r"\1\2", name))
    if is_plain and not _ARITHMETIC.fullmatch(name):
        return name
    escaped = "".join('\\"' if each == '"' else repr(each)[1:-1] for each in name)
    return f'"{escaped}"'


def _needs_quotes(text: str) -> bool:
    return bool(_NEEDS_QUOTES.search(text) or _CONSTANT.fullmatch(text)) or not text.isprintable()
