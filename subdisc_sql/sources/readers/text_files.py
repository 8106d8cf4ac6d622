"""Files as text: decompressed and decoded."""

import bz2
import gzip
import io
import lzma
import shutil
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from subdisc_sql.engines.duckdb import DuckDBEngine
from subdisc_sql.errors import InputError
from subdisc_sql.sources.readers.files import File, scratch_file


def _open_zstd(path: Path) -> Any:
    import pyarrow

    return pyarrow.input_stream(str(path), compression="zstd")


_OPENERS: dict[str | None, Callable[[Path], Any]] = {
    None: io.FileIO,
    "gzip": gzip.open,
    "bz2": bz2.open,
    "xz": lzma.open,
    "zstd": _open_zstd,
}


@contextmanager
def open_text(file: File, encoding: str | None = None) -> Iterator[TextIO]:
    """Every kind of line end is read as a newline."""
    try:
        with (
            _OPENERS[file.compression](file.path) as raw,
            io.TextIOWrapper(raw, encoding or "utf-8-sig") as text,
        ):
            yield text
    except UnicodeError as error:
        raise InputError(
            f"{file.title} is not {encoding or 'UTF-8'} text. Name its encoding with --encoding "
            "(such as cp1252 or utf-16), or its format with --file-format."
        ) from error
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read {file.title}: {reason}") from error


def as_utf8(file: File, encoding: str | None, engine: DuckDBEngine) -> File:
    """The file or, if it is compressed or its encoding is named, a plain copy."""
    return utf8_copy(file, encoding, engine) if encoding or file.compression else file


def utf8_copy(file: File, encoding: str | None, engine: DuckDBEngine) -> File:
    copy = scratch_file(file.title, engine)
    try:
        with open_text(file, encoding) as text, copy.path.open("w", encoding="utf-8") as target:
            target.write(text.read(1).removeprefix("\N{BYTE ORDER MARK}"))
            shutil.copyfileobj(text, target)
    except LookupError as error:
        raise InputError(f"--encoding {encoding!r} is not a known text encoding.") from error
    return copy
