"""What a run tells its reader beside the figures."""

from enum import StrEnum
from typing import Self

from subdisc_sql.progress import progress_log


class Severity(StrEnum):
    """A warning casts doubt on the finding. A note only says how it was reached."""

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

    @classmethod
    def hint(cls, advice: str) -> Self:
        """A message that concerns the command line alone, so that a report has none of it."""
        return cls("", advice)

    @property
    def for_readers(self) -> str:
        """The message without its advice. It is empty for a hint."""
        return str(Message(self.fact, None, self.severity))

    def about(self, subject: str) -> "Message":
        """The same message, led by the name of what it concerns, such as one of several files."""
        if not self.fact:
            return Message.hint(f"{subject}: {self.advice}")
        return Message(f"{subject}: {self.fact}", self.advice, self.severity)


def announce(message: Message) -> None:
    """Show a message at once, where it cannot wait for a result or there will be none."""
    progress_log.warning(message)
