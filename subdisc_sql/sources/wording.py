"""A user's names and values in a one-line message."""

from collections.abc import Iterable

_NAMES_LISTED = 5


def listed(names: Iterable[str]) -> str:
    known = list(names)
    more = f" and {len(known) - _NAMES_LISTED:,} more" if known[_NAMES_LISTED:] else ""
    return ", ".join(map(shown, known[:_NAMES_LISTED])) + more


def shown(text: str) -> str:
    """A user's text, quoted and short enough for a one-line message."""
    return repr(text if len(text) <= 60 else text[:57] + "...")
