"""No file that a command writes may be one that it reads.

Whatever reads or writes a file says so here, and whichever of the two comes second is refused.
"""

import glob
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from subdisc_sql.errors import InputError


@dataclass
class _Files:
    # Paths, folders, globs and URLs. None stands for a file whose name cannot be told.
    read: set[str | None] = field(default_factory=set)
    written: list[Path | str] = field(default_factory=list)


_command: ContextVar[_Files | None] = ContextVar("files", default=None)


@contextmanager
def guarding_inputs() -> Iterator[None]:
    """Mark out one command, as a `with` block or a decorator. An inner one is part of the outer."""
    token = _command.set(_command.get() or _Files())
    try:
        yield
    finally:
        _command.reset(token)


def will_read(source: Path | str | None) -> None:
    if files := _command.get():
        pattern = None if source is None else str(source)
        for output in files.written if pattern not in files.read else ():
            _refuse_clash(pattern, output)
        files.read.add(pattern)


def will_write(output: Path | str) -> None:
    """Declare a local file as a `Path`, and one in a bucket as its URL."""
    if files := _command.get():
        for pattern in files.read:
            _refuse_clash(pattern, output)
        files.written.append(output)


def may_overwrite() -> bool:
    """Whether an output may exist already, so that it matters which files a query reads."""
    files = _command.get()
    return files is not None and any(map(_may_exist, files.written))


def _may_exist(output: Path | str) -> bool:
    return isinstance(output, str) or output.is_file()


def _refuse_clash(pattern: str | None, output: Path | str) -> None:
    if pattern is None:
        if _may_exist(output):
            raise InputError(
                f"The source reads a file whose name cannot be told, and it may be {output}. "
                "Choose a new file on disk, or remove that one first."
            )
    elif _in_bucket(output, pattern) if isinstance(output, str) else _on_disk(output, pattern):
        raise InputError(f"Writing {output} would change the source. Choose another file.")


def _in_bucket(url: str, pattern: str) -> bool:
    if "://" not in pattern:
        return False
    # One store goes by several schemes, such as s3 and s3a.
    key, source = (each.partition("://")[2].rstrip("/") for each in (url, pattern))
    is_in_folder = key.endswith(".parquet") and fnmatchcase(key, f"{source}/*")
    return key == source or is_in_folder or fnmatchcase(key, source)


def _on_disk(output: Path, pattern: str) -> bool:
    try:
        source = Path(re.sub(r"^file:(//)?", "", pattern)).expanduser()
        if source.exists():
            return _is_part_of(output, source)
        matches = glob.iglob(str(source), recursive=True, include_hidden=True)  # noqa: PTH207
        if any(_is_part_of(output, Path(each)) for each in matches):
            return True
        is_beside = output.parent.resolve() == source.parent.resolve()
    except (OSError, RuntimeError, ValueError):
        # Some of a query's text is no path at all.
        return False
    return is_beside and fnmatchcase(output.name, source.name)


def _is_part_of(output: Path, source: Path) -> bool:
    if source.is_dir():
        return output.suffix == ".parquet" and output.resolve().is_relative_to(source.resolve())
    return output.exists() and source.exists() and output.samefile(source)
