"""Keeping the user's text as text: in a terminal, in Markdown and in a spreadsheet."""

import re

# A password may hold spaces, unless it starts like a port number.
_URL_PASSWORD = re.compile(r"(\w://[^:/\s]*:)(?:\S*@|(?!\d+\b)[^@]*@)")
_NAMED_SECRET = re.compile(
    r"""((?:[?&;](?:\w*password|pwd|\w*token|\w*secret)|\bpassword)=)('[^']*'|[^\s&;'"]+)""",
    re.IGNORECASE,
)
# An underscore inside a word, or a bracket that opens no tag, means nothing to Markdown.
_MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|<(?![ =])|&(?=#?\w+;)")
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")


def printable(text: str) -> str:
    """One line that cannot steer a terminal: control characters are spelled out."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def without_passwords(text: str) -> str:
    return _NAMED_SECRET.sub(r"\1***", _URL_PASSWORD.sub(r"\1***@", text))


def markdown_text(text: str) -> str:
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", printable(text))


def spreadsheet_text(text: str) -> str:
    """A leading apostrophe stops a spreadsheet from running the cell as a formula."""
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text
