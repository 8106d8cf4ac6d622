"""A source's files: finding them, telling their format, and opening them as text."""

import bz2
import glob
import gzip
import io
import lzma
import os
import re
import shutil
import sys
import tempfile
import unicodedata
import zlib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import numpy as np

from subdisc_sql.columns import Kind
from subdisc_sql.engines.duckdb import DuckDBEngine
from subdisc_sql.errors import InputError, unknown
from subdisc_sql.model.messages import Message
from subdisc_sql.queries.build import Sql, literal
from subdisc_sql.sources import object_stores
from subdisc_sql.sources.options import SourceOptions, as_list
from subdisc_sql.sources.relation import MAX_COLUMNS
from subdisc_sql.text import in_case_of, listed, shown

STANDARD_INPUT = "-"

SUFFIXES = {
    "csv": (".csv",),
    "tsv": (".tsv", ".tab"),
    "parquet": (".parquet", ".pq", ".parq"),
    "jsonl": (".jsonl", ".ndjson", ".json"),
    "xlsx": (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
    "arff": (".arff",),
    "feather": (".feather", ".arrow", ".arrows", ".ipc"),
    "spss": (".sav", ".zsav", ".por"),
    "stata": (".dta",),
    "sas": (".sas7bdat", ".xpt"),
    "sqlite": (".sqlite", ".sqlite3"),
}
_FORMATS = {suffix: name for name, suffixes in SUFFIXES.items() for suffix in suffixes}
_SIGNATURES = {b"PAR1\x15": "parquet", b"SQLite format 3\0": "sqlite"}
# What an archive may hold beside its table.
_DOCUMENTS = r"(?i)(.*/)?((readme|licen[sc]e|metadata_|codebook)[^/]*|.*(_metadata\.csv|\.names))"
_TEXT_SUFFIXES = (".txt", ".data", ".dat", "")
_CHUNK = 1 << 16
_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".xz": "xz", ".zst": "zstd", ".zstd": "zstd"}


@dataclass(frozen=True)
class File:
    """`title` is what messages call it: a copy goes by the name of its original."""

    path: Path
    title: str

    @property
    def compression(self) -> str | None:
        return _COMPRESSIONS.get(self.path.suffix.lower())

    @property
    def pattern(self) -> Sql:
        """The path for DuckDB, which takes every path for a glob."""
        return literal(glob.escape(str(self.path.absolute())))


def find_files(source: str, engine: DuckDBEngine) -> list[File]:
    """The files that a path, a glob, a folder or `-` stands for, in order of name."""
    if source == STANDARD_INPUT:
        if sys.stdin is None or sys.stdin.isatty():
            raise InputError("The source '-' is standard input, but nothing is piped into it.")
        return [_spooled(sys.stdin.buffer, "standard input", engine)]
    if "://" in source:
        raise InputError("Only local files, s3://, gs:// and az:// are read: download it first.")
    path = Path(source).expanduser()
    if path.is_file() or archive_of(path):
        return [File(path, source)]
    if path.is_fifo() or path.is_char_device():
        with path.open("rb") as pipe:
            return [_spooled(pipe, source, engine)]
    if source and path.is_dir():
        paths = _parquet_files_in(path)
    else:
        matches = map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
        paths = [
            each
            for match in matches
            for each in (_parquet_files_in(match) if match.is_dir() else [match])
            if not _is_bookkeeping(each.name)
        ]
    if not paths:
        raise _nothing_at(source, path)
    return [File(each, str(each)) for each in sorted(set(paths))]


def files_in_bucket(source: str) -> list[str]:
    """The URLs that `find_files` would take, going by their names alone."""
    urls = object_stores.files_at(source)
    if urls != [source]:
        depth = re.split(r"[*?[]", source)[0].count("/")
        urls = [url for url in urls if not any(map(_is_bookkeeping, url.split("/")[depth:]))]
        if not glob.has_magic(source):
            urls = [url for url in urls if format_by_name(Path(url)) == "parquet"]
    if not urls:
        folder = f"The folder {source} holds no Parquet files. Name a file, or a pattern."
        raise InputError(f"No file matches {source!r}." if glob.has_magic(source) else folder)
    return urls


def downloaded(urls: list[str], engine: DuckDBEngine) -> list[File]:
    """Copies that go when the engine closes."""
    paths = object_stores.download(urls, scratch_file("", engine).path)
    return [File(path, url) for path, url in zip(paths, urls, strict=True)]


@contextmanager
def unchanged(files: list[File]) -> Iterator[None]:
    """Stop if any of the files changes during a `with` block, which may have read both versions."""

    def version(file: File) -> tuple[int, ...] | None:
        with suppress(OSError):
            status = (archive_of(file.path) or file.path).stat()
            return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
        return None

    def check() -> None:
        for file, earlier in zip(files, versions, strict=True):
            if version(file) != earlier:
                raise InputError(
                    f"{file.title} changed while it was being read, so the figures could mix two "
                    "versions. Run again when it is complete, or on a copy."
                )

    versions = [version(file) for file in files]
    try:
        yield
    except Exception:
        # A change is the likely cause of whatever went wrong.
        check()
        raise
    check()


def unzipped(file: File, engine: DuckDBEngine) -> File:
    """A copy of the one table in a zip archive, or of `archive.zip/member`. Others stay as is."""
    if (path := archive_of(file.path)) is None:
        return file
    import zipfile

    try:
        with zipfile.ZipFile(path) as archive:
            names = [each.filename for each in archive.infolist() if not each.is_dir()]
            member = file.path.relative_to(path).as_posix()
            if member == ".":
                member = _lone_table(names, file.title)
            elif member not in names:
                raise unknown(f"file in {path.name} called", member, names)
            with archive.open(member) as stream:
                return _spooled(stream, file.title, engine, Path(member).suffixes[-2:])
    except (zipfile.BadZipFile, RuntimeError, EOFError, zlib.error, lzma.LZMAError) as error:
        reason = "it is encrypted" if "password" in str(error) else error
        raise InputError(f"{file.title} cannot be read as a zip archive: {reason}.") from error


def archive_of(path: Path) -> Path | None:
    archives = (each for each in (path, *path.parents) if each.suffix.lower() == ".zip")
    return next((each for each in archives if each.is_file()), None)


def _lone_table(names: list[str], title: str) -> str:
    paths = [Path(name) for name in names if not re.fullmatch(_DOCUMENTS, name)]
    paths = [path for path in paths if not any(map(_is_bookkeeping, path.parts))]
    tables = [path for path in paths if format_by_name(path)]
    tables = tables or [path for path in paths if path.suffix.lower() in _TEXT_SUFFIXES]
    if len(tables) != 1:
        found = [path.as_posix() for path in tables] or names
        advice = f" Name the table, as in {shown(f'{title}/{found[0]}')}." if found else ""
        raise InputError(f"{title} holds {listed(found) or 'no files'}.{advice}")
    return tables[0].as_posix()


def format_of(files: list[File], chosen: str | None) -> str:
    if chosen is not None:
        name = chosen.lower().lstrip(".")
        if (found := _FORMATS.get(f".{name}", name)) not in SUFFIXES:
            raise unknown("file format", chosen, SUFFIXES)
        return found
    examples = {_own_format(file.path): file.title for file in files}
    if len(examples) > 1:
        first, second, *_ = examples.values()
        raise InputError(f"{first} and {second} differ in format. Narrow the pattern to one.")
    return next(iter(examples))


def format_by_name(path: Path) -> str | None:
    name = path.stem if path.suffix.lower() in _COMPRESSIONS else path.name
    return _FORMATS.get(Path(name).suffix.lower())


def scratch_file(title: str, engine: DuckDBEngine, suffixes: Sequence[str] = ()) -> File:
    """A place for a private file that goes when the engine closes."""
    folder = engine.resources.enter_context(tempfile.TemporaryDirectory(prefix="subdisc-"))
    return File(Path(folder, "".join(["rows", *suffixes])), title)


def _spooled(stream: Any, title: str, engine: DuckDBEngine, suffixes: Sequence[str] = ()) -> File:
    copy = scratch_file(title, engine, suffixes)
    with copy.path.open("wb") as target:
        shutil.copyfileobj(stream, target)
    return copy


def _own_format(path: Path) -> str:
    return format_by_name(path) or _format_by_signature(path) or "csv"


def _format_by_signature(path: Path) -> str | None:
    with path.open("rb") as file:
        start = file.read(max(map(len, _SIGNATURES)))
    return next((name for mark, name in _SIGNATURES.items() if start.startswith(mark)), None)


def _parquet_files_in(folder: Path) -> list[Path]:
    return [
        path
        for path in folder.rglob("*")
        if not any(map(_is_bookkeeping, path.relative_to(folder).parts))
        and path.is_file()
        and _own_format(path) == "parquet"
    ]


def _is_bookkeeping(name: str) -> bool:
    """Writers keep checksums, markers and unfinished files under such names."""
    return name.startswith((".", "_")) and "=" not in name


def _nothing_at(source: str, path: Path) -> InputError:
    import difflib

    if source and path.is_dir():
        return InputError(
            f"The folder {source} holds no Parquet files. "
            f"Name a file, or a pattern such as '{path / '*.csv'}'."
        )
    if glob.has_magic(source):
        return InputError(f"No file matches {source!r}.")
    neighbours = [each.name for each in path.parent.glob("*")]
    nearest = difflib.get_close_matches(path.name, neighbours, n=1, cutoff=0.8)
    advice = f" Did you mean {str(path.with_name(nearest[0]))!r}?" if nearest else ""
    return InputError(f"No such file: {source!r}.{advice}")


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
        return _spooled(raw, file.title, engine, file.path.suffixes[-2:-1])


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
        copy = _spooled(stream, file.title, engine)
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
