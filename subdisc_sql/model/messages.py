"""What a run tells its reader beside the figures."""

from enum import StrEnum
from typing import Self


class Severity(StrEnum):
    NOTE = "note"
    WARNING = "warning"


class Message(str):
    """A `fact` for any reader, its `severity`, and `advice` that names flags or commands.

    The fact and the advice are whole sentences. A report leaves the advice out, as its reader
    has no command line. As a string, a message is all that the terminal and the JSON say.
    """

    fact: str
    advice: str | None
    severity: Severity

    def __new__(
        cls, fact: str, advice: str | None = None, severity: Severity = Severity.NOTE
    ) -> Self:
        label = "Warning:" if severity is Severity.WARNING else None
        message = super().__new__(cls, " ".join(filter(None, [label, fact, advice])))
        message.fact, message.advice, message.severity = fact, advice, severity
        return message

    def __getnewargs__(self) -> tuple[str, str | None, Severity]:  # type: ignore[override]
        return self.fact, self.advice, self.severity

    @classmethod
    def warning(cls, fact: str, advice: str | None = None) -> Self:
        return cls(fact, advice, Severity.WARNING)
