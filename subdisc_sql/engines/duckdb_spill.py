"""Where DuckDB puts what does not fit in memory."""

import shutil
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_folders: dict[object, tuple[str, int]] = {}
_lock = threading.Lock()


@contextmanager
def spill_folder(path: str) -> Iterator[str]:
    """DuckDB refuses a second connection to a file unless its settings are the same."""
    key = object() if path == ":memory:" else Path(path).resolve()
    with _lock:
        folder, users = _folders.get(key) or (tempfile.mkdtemp(prefix="subdisc-"), 0)
        _folders[key] = folder, users + 1
    try:
        yield folder
    finally:
        with _lock:
            _, users = _folders.pop(key)
            if users > 1:
                _folders[key] = folder, users - 1
            else:
                shutil.rmtree(folder, ignore_errors=True)
