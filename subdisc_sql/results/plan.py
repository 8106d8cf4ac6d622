"""What a run would read, and about how often. The fields are the keys of its JSON."""

from dataclasses import dataclass


@dataclass(frozen=True)
class PlannedStep:
    step: str
    scans: int


@dataclass(frozen=True)
class PlannedTable:
    """A table's `role` is source, related, after, test, original or control.

    Its `rows`, `bytes` and `columns` are None where only reading it would tell.
    `scans` adds up those of the `steps`.
    """

    table: str
    role: str
    rows: int | None
    bytes: int | None
    columns: tuple[str, ...] | None
    scans: int
    steps: tuple[PlannedStep, ...]


@dataclass(frozen=True)
class PlannedRun:
    command: str
    scratch_tables: bool
    tables: tuple[PlannedTable, ...]
