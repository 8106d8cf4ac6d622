"""Text that leaves the program: plurals, quoted names, hidden passwords, and safe cells."""

import ast
import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress

# A spreadsheet runs text that starts like this, unless it is only an amount or a lone sign.
# Both patterns also serve in SQL.
FORMULA = r"^\s*[=+\-@]|^[\t\r]"
HARMLESS = r"^ *([+\-]?[$€£¥]? ?[.,]?[0-9][0-9.,' ]*([eE][+\-]?[0-9]+|[%€]|[a-z]{1,2})?|\+|-*) *$"

QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
# A password may hold spaces, unless it starts like a port number.
_URL_PASSWORD = re.compile(r"(\w://[^:/\s]*:)(?:\S*@|(?!\d+\b)[^@]*@)")
_NAMED_SECRET = re.compile(
    r"""((?:[?&;](?:\w*password|pwd|\w*token|\w*secret)|\bpassword)=)('[^']*'|[^\s&;'"]+)""",
    re.IGNORECASE,
)


def in_case_of(labels: Collection[str], text: str) -> str:
    """The text or, if it is no label, the one label that differs from it only in letter case."""
    alike = [label for label in labels if label.lower() == text.lower()]
    return alike[0] if len(alike) == 1 else text


def counted(count: int, noun: str) -> str:
    plural = "people" if noun == "person" else f"{noun}s"
    return f"{count:,} {noun if count == 1 else plural}"


def capitalised(text: str) -> str:
    """Unlike `str.capitalize`, it leaves the names within the text as they are."""
    return text[:1].upper() + text[1:]


def without_passwords(text: str) -> str:
    return _NAMED_SECRET.sub(r"\1***", _URL_PASSWORD.sub(r"\1***@", text))


def spreadsheet_text(text: str) -> str:
    """A leading apostrophe stops a spreadsheet from running the cell as a formula."""
    return f"'{text}" if re.match(FORMULA, text) and not re.fullmatch(HARMLESS, text) else text


_NAMES_LISTED = 5


def and_more(texts: Sequence[str], most: int, total: int | None = None) -> str:
    """List at most so many texts, and say how many more there are, of `total` if it is given."""
    more = (len(texts) if total is None else total) - len(texts[:most])
    return ", ".join(texts[:most]) + (f" and {more:,} more" if more and texts else "")


def joined_with_and(names: Iterable[str], most: int = 8) -> str:
    """Join names as in a sentence, "a, b and c", counting those past the first `most`."""
    every = list(names)
    kept = every if len(every) <= most else [*every[:most], f"{len(every) - most:,} more"]
    return " and ".join(filter(None, (", ".join(kept[:-1]), *kept[-1:])))


def listed(names: Iterable[str]) -> str:
    """Quote the first few names, and count the rest."""
    return and_more([*map(shown, names)], _NAMES_LISTED)


def shown(text: str) -> str:
    """A user's text, quoted and short enough for a one-line message."""
    return repr(text if len(text) <= 60 else text[:57] + "...")


def unquoted(text: str) -> str:
    """The text inside the quotes, if it is in quotes as rules print them."""
    with suppress(SyntaxError, ValueError):
        if re.fullmatch(QUOTED, text):
            return str(ast.literal_eval(text))
    return text
