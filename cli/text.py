"""Keeping the user's text as text: in a terminal and in Markdown."""

import re

# An underscore inside a word, or a bracket that opens no tag, means nothing to Markdown.
_MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|<(?![ =])|&(?=#?\w+;)")


def printable(text: str) -> str:
    """One line that cannot steer a terminal: control characters are spelled out."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def markdown_text(text: str) -> str:
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", printable(text))
