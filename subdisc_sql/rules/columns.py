"""Column types, as far as rules tell them apart."""

from dataclasses import dataclass
from enum import StrEnum


class Kind(StrEnum):
    TEXT = "text"
    BOOLEAN = "boolean"
    INTEGER = "integer"
    FLOAT = "float"
    DECIMAL = "decimal"
    DATE = "date"
    TIMESTAMP = "timestamp"
    TIMESTAMPTZ = "timestamptz"
    OTHER = "other"

    @property
    def is_number(self) -> bool:
        return self in (Kind.INTEGER, Kind.FLOAT, Kind.DECIMAL)

    @property
    def is_temporal(self) -> bool:
        return self in (Kind.DATE, Kind.TIMESTAMP, Kind.TIMESTAMPTZ)

    @property
    def is_ordered(self) -> bool:
        return self.is_number or self.is_temporal


@dataclass(frozen=True)
class Column:
    """`is_collated` says that the database compares its text other than byte by byte."""

    name: str
    kind: Kind
    type_name: str = ""
    is_collated: bool = False


@dataclass(frozen=True)
class Skipped:
    """A column that no rule may use, and why."""

    column: str
    reason: str
