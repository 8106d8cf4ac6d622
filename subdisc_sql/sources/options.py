"""How to reach and read a source."""

from collections.abc import Sequence
from typing import Any, TypedDict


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
    skip_rows: int | None
    sheet: str | None
