"""The tables that jobs read, each made once and kept in .work/tables/.

Other processes make them: a child's peak memory starts at its parent's, so this one stays small.
"""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from .environments import BENCHMARKS, WORK

_FEWEST_ROWS = 2_000


@dataclass(frozen=True)
class Table:
    """One of make_tables.py's tables, changed by derive_tables.py if `derived` says how."""

    name: str
    rows: int
    derived: str | None = None

    def path(self, scale: float) -> Path:
        rows = scaled(self.rows, scale)
        stem = "-".join(filter(None, [self.name, str(rows), self.derived]))
        path = WORK / "tables" / f"{stem}.parquet"
        if not path.exists():
            if self.derived:
                source = Table(self.name, self.rows).path(scale)
                _make(path, "derive_tables.py", self.derived, source)
            else:
                _make(path, "make_tables.py", self.name, rows)
        return path


@dataclass(frozen=True)
class Copies:
    """A folder of hard links to one table, which is read as one table and costs no disk."""

    table: Table
    count: int

    def path(self, scale: float) -> Path:
        source = self.table.path(scale)
        folder = source.with_name(f"{source.stem}-times-{self.count}")
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        for number in range(self.count):
            (folder / f"{number}.parquet").hardlink_to(source)
        return folder


@dataclass(frozen=True)
class PublicFile:
    name: str

    def path(self, scale: float) -> Path:
        return Path(os.environ["SUBDISC_DATA"], self.name).resolve(strict=True)


Source = Table | Copies | PublicFile


def scaled(rows: int, scale: float) -> int:
    return max(round(rows * scale), _FEWEST_ROWS)


def _make(path: Path, script: str, *arguments: object) -> None:
    print(f"Making {path.name}", file=sys.stderr)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".partial")
    subprocess.run([sys.executable, BENCHMARKS / script, *map(str, arguments), partial], check=True)
    partial.rename(path)
