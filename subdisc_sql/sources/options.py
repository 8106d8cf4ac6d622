"""How to reach and read a source."""

from collections.abc import Mapping, Sequence
from typing import Any, TypedDict, cast

from subdisc_sql.errors import unknown


class SourceOptions(TypedDict, total=False):
    """Keyword arguments that every function with a source takes. None means the default."""

    table: str | None
    query: str | None
    connection: Any
    scratch_schema: str | None
    threads: int | None
    memory_limit: str | None
    file_format: str | None
    delimiter: str | None
    decimal: str | None
    date_format: str | None
    encoding: str | None
    null: Sequence[str] | None
    text: Sequence[str] | None
    skip_rows: int | None
    sheet: str | None


def refuse_unknown_options(keywords: Mapping[str, Any], own: Sequence[str]) -> None:
    """Every keyword must concern the source. The function's `own` serve as suggestions."""
    for name in keywords:
        if name not in SourceOptions.__annotations__:
            raise unknown("option", name, [*SourceOptions.__annotations__, *own])


def split_options(keywords: Mapping[str, Any]) -> tuple[SourceOptions, dict[str, Any]]:
    """The keyword arguments that concern the source, without the unset ones, and the rest."""
    names = SourceOptions.__optional_keys__
    own = {key: value for key, value in keywords.items() if key in names and value is not None}
    rest = {key: value for key, value in keywords.items() if key not in names}
    return cast(SourceOptions, own), rest
