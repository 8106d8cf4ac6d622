"""A file as text: decompressed, in UTF-8, and with one kind of line end."""

import bz2
import gzip
import io
import lzma
import os
import shutil
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from subdisc_sql.engines.duckdb import DuckDBEngine
from subdisc_sql.errors import InputError
from subdisc_sql.sources.readers.files import File, scratch_file, spooled

_CHUNK = 1 << 16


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
def _opened(file: File) -> Iterator[Any]:
    try:
        with _OPENERS[file.compression](file.path) as raw:
            yield raw
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read {file.title}: {reason}") from error


def decompressed(file: File, engine: DuckDBEngine) -> File:
    if not file.compression:
        return file
    with _opened(file) as raw:
        return spooled(raw, file.title, engine, file.path.suffixes[-2:-1])


@contextmanager
def open_text(file: File, encoding: str | None = None) -> Iterator[TextIO]:
    """Every kind of line end is read as a newline."""
    try:
        with _opened(file) as raw, io.TextIOWrapper(raw, encoding or "utf-8-sig") as text:
            yield text
    except UnicodeError as error:
        raise InputError(
            f"{file.title} is not {encoding or 'UTF-8'} text. Name its encoding with --encoding "
            "(such as cp1252 or utf-16), or its format with --file-format."
        ) from error


def plain_text(file: File, encoding: str | None, engine: DuckDBEngine) -> File:
    """The file as uncompressed UTF-8 whose rows all end alike: a copy, if need be.

    DuckDB takes the first line break that it meets, even in quotes, for the one that ends rows.
    """
    if encoding or file.compression:
        return utf8_copy(file, encoding, engine)
    if not any(b"\r" in x for x in chunks(file)) or all(map(_has_crlf_rows, chunks(file))):
        return file
    copy = scratch_file(file.title, engine)
    with copy.path.open("wb") as target:
        target.writelines(
            chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n") for chunk in chunks(file)
        )
    return copy


def _has_crlf_rows(chunk: bytes) -> bool:
    """Whether every line break is CRLF, and outside quotes."""
    data = np.frombuffer(chunk, np.uint8)
    returns, feeds = data == ord("\r"), data == ord("\n")
    if feeds[0] or returns[-1] or not np.array_equal(returns[:-1], feeds[1:]):
        return False
    quotes = np.flatnonzero(data == ord('"')) if b'"' in chunk else None
    return quotes is None or not (quotes.searchsorted(np.flatnonzero(feeds)) % 2).any()


def chunks(file: File) -> Iterator[bytes]:
    """The file's bytes, in pieces that end where a line does, unless it is very long."""
    with file.path.open("rb") as stream:
        while chunk := stream.read(_CHUNK):
            yield chunk + stream.readline(64 * _CHUNK)


def excerpt(file: File, start: int, end: int | None, engine: DuckDBEngine) -> File:
    """A copy of some of a file's bytes."""
    with file.path.open("rb") as stream:
        stream.seek(start)
        copy = spooled(stream, file.title, engine)
    if end is not None:
        os.truncate(copy.path, end - start)
    return copy


def utf8_copy(file: File, encoding: str | None, engine: DuckDBEngine) -> File:
    copy = scratch_file(file.title, engine)
    try:
        with open_text(file, encoding) as text, copy.path.open("w", encoding="utf-8") as target:
            target.write(text.read(1).removeprefix("\N{BYTE ORDER MARK}"))
            shutil.copyfileobj(text, target, _CHUNK)
    except LookupError as error:
        raise InputError(f"--encoding {encoding!r} is not a known text encoding.") from error
    return copy
