"""Ctrl-C and SIGTERM: both unwind the run, so that its scratch tables are dropped."""

import signal
from types import FrameType
from typing import Self

from .messages import note

_STOPS = (signal.SIGINT, signal.SIGTERM)
_SIGNALLED = 128


class Interrupts:
    def __init__(self) -> None:
        self.received = 0

    def __enter__(self) -> Self:
        self._earlier_handlers = {number: signal.signal(number, self._stop) for number in _STOPS}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._earlier_handlers.items():
            signal.signal(number, handler)

    def explain(self) -> int:
        """Say what stopped the run, and return the exit code."""
        note("Interrupted." if self.received == signal.SIGINT else "Terminated.")
        return _SIGNALLED + self.received

    def _stop(self, number: int, _: FrameType | None) -> None:
        self.received = number
        raise KeyboardInterrupt
