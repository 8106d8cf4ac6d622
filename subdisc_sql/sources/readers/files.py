"""A source's files: finding them, and telling their format."""

import glob
import lzma
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from subdisc_sql.engines.duckdb import DuckDBEngine
from subdisc_sql.errors import InputError, unknown
from subdisc_sql.queries.build import Sql, literal
from subdisc_sql.sources import object_stores
from subdisc_sql.text import listed, shown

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
        return [spooled(sys.stdin.buffer, "standard input", engine)]
    if "://" in source:
        raise InputError("Only local files, s3://, gs:// and az:// are read: download it first.")
    path = Path(source).expanduser()
    if path.is_file() or archive_of(path):
        return [File(path, source)]
    if path.is_fifo() or path.is_char_device():
        with path.open("rb") as pipe:
            return [spooled(pipe, source, engine)]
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
                return spooled(stream, file.title, engine, Path(member).suffixes[-2:])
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


def spooled(stream: Any, title: str, engine: DuckDBEngine, suffixes: Sequence[str] = ()) -> File:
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
