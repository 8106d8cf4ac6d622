"""The rule tables, and how a caller names the store that holds them."""

import re
from os import PathLike
from pathlib import Path
from typing import Any

# A DuckDB file, a database URL, or the caller's own connection to any engine.
Store = str | PathLike[str] | Any

DEFAULT_STORE = "rules.duckdb"

_ADDRESS = re.compile(r"[\w+]+://|local(-cluster)?\[|yarn$")


def store_file(store: Store) -> Path | None:
    """The store's DuckDB file, unless it is on a server or a connection."""
    if isinstance(store, PathLike) or (isinstance(store, str) and not _ADDRESS.match(store)):
        return Path(store).expanduser()
    return None
