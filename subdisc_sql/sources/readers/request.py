"""What the reader of every format is given, and the checks that they all make."""

import unicodedata
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from subdisc_sql.columns import Kind
from subdisc_sql.engines.duckdb import DuckDBEngine
from subdisc_sql.errors import InputError, unknown
from subdisc_sql.model.messages import Message
from subdisc_sql.sources.options import SourceOptions, as_list
from subdisc_sql.sources.readers.files import File
from subdisc_sql.sources.relation import MAX_COLUMNS
from subdisc_sql.text import in_case_of, listed


class Request(NamedTuple):
    """What the reader of every format is given. `title` names all the files together.

    `kinds` are the types that a stored run expects, and `known` the text of the values it knows.
    """

    files: list[File]
    title: str
    engine: DuckDBEngine
    options: SourceOptions
    kinds: Mapping[str, Kind]
    known: Mapping[str, Collection[str]]
    format: str = ""
    keeps_cells: bool = False

    @property
    def tidies(self) -> bool:
        return self.options.get("tidy") in (None, True)

    @property
    def nulls(self) -> list[str]:
        return [tidy_text(each) for each in as_list(self.options.get("null"))]


def chosen_table(names: Sequence[str], request: Request) -> str:
    """The one that `--table` names among a file's tables, or else its only one."""
    if (wanted := request.options.get("table")) is not None:
        if (found := in_case_of(names, wanted)) not in names:
            raise unknown(f"table in {request.title} called", wanted, names)
        return found
    if not names:
        raise InputError(f"There is no table in {request.title}.")
    if len(names) > 1:
        raise InputError(
            f"There are {len(names):,} tables in {request.title}: {listed(names)}. "
            "Choose one with --table."
        )
    return names[0]


def tidy_text(text: str) -> str:
    return unicodedata.normalize("NFC", text.replace("\N{NO-BREAK SPACE}", " ").strip())


def distinct_names(given: Sequence[str]) -> tuple[list[str], list[Message]]:
    """The names with blanks filled in and repeats numbered, and a note on what changed."""
    reserved = {name.lower() for name in given}
    names: dict[str, str] = {}
    changes = []
    for position, wanted in enumerate(given, 1):
        name = wanted
        if not wanted or wanted.lower() in names:
            name = f"{wanted or 'column'}_{position}"
            while name.lower() in reserved or name.lower() in names:
                name += "_"
            changes.append(name)
        names[name.lower()] = name
    notes = [Message(f"Columns with a blank or repeated name are now {listed(changes)}.")]
    return list(names.values()), notes if changes else []


def check_width(width: int, title: str) -> None:
    if not width:
        raise InputError(f"{title} is empty.")
    if width > MAX_COLUMNS:
        raise InputError(f"{title} has {width:,} columns; the limit is {MAX_COLUMNS:,}.")
