"""Finding a source's files, and telling their format."""

import glob
import shutil
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from subdisc_sql.engines.duckdb import DuckDBEngine
from subdisc_sql.errors import InputError, unknown
from subdisc_sql.queries.build import Sql, literal

STANDARD_INPUT = "-"

_SUFFIXES = {
    "csv": (".csv",),
    "tsv": (".tsv", ".tab"),
    "parquet": (".parquet", ".pq", ".parq"),
    "jsonl": (".jsonl", ".ndjson", ".json"),
    "xlsx": (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
    "arff": (".arff",),
}
_FORMATS = {suffix: name for name, suffixes in _SUFFIXES.items() for suffix in suffixes}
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
        raise InputError("Only local files can be read: download this one first.")
    path = Path(source).expanduser()
    if path.is_file():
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


def format_of(files: list[File], chosen: str | None) -> str:
    if chosen is not None:
        if (found := _FORMATS.get("." + chosen.lower().lstrip("."))) is None:
            raise unknown("file format", chosen, _SUFFIXES)
        return found
    examples = {_own_format(file.path): file.title for file in files}
    if len(examples) > 1:
        first, second, *_ = examples.values()
        raise InputError(f"{first} and {second} differ in format. Narrow the pattern to one.")
    return next(iter(examples))


def format_by_name(path: Path) -> str | None:
    name = path.stem if path.suffix.lower() in _COMPRESSIONS else path.name
    return _FORMATS.get(Path(name).suffix.lower())


def scratch_file(title: str, engine: DuckDBEngine) -> File:
    """A place for a private file that goes when the engine closes."""
    folder = engine.resources.enter_context(tempfile.TemporaryDirectory(prefix="subdisc-"))
    return File(Path(folder, "rows"), title)


def _spooled(stream: Any, title: str, engine: DuckDBEngine) -> File:
    copy = scratch_file(title, engine)
    with copy.path.open("wb") as target:
        shutil.copyfileobj(stream, target)
    return copy


def _own_format(path: Path) -> str:
    return format_by_name(path) or ("parquet" if _starts_as_parquet(path) else "csv")


def _starts_as_parquet(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(5) == b"PAR1\x15"


def _parquet_files_in(folder: Path) -> list[Path]:
    for log, name in (("_delta_log", "a Delta"), ("metadata/*.metadata.json", "an Iceberg")):
        if any(folder.glob(log)):
            raise InputError(
                f"{folder} is {name} table, whose files also hold deleted rows. "
                "Export it to plain Parquet, or pass it as a frame."
            )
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
