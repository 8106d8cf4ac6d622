"""Telling the user what a long run is doing, and knowing when its time is up."""

import logging
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

_Item = TypeVar("_Item")

# INFO records are passing status lines. WARNING records are advice that should stay on screen.
progress_log = logging.getLogger("subdisc_sql.progress")

# Sooner than this, or with less of the work done, its pace says little.
_SECONDS_TO_JUDGE, _LEAST_SHARE = 1.0, 0.02


class Countdown:
    """Work of a known size, such as "the folds". `share` says at any moment how much is done."""

    def __init__(self, noun: str, share: Callable[[], float]) -> None:
        self.noun, self._share = noun, share
        self._start = self._last_advance = time.monotonic()
        self._done = 0.0

    def seconds_left(self) -> float | None:
        """At the pace so far. It is unknown at first, and once the work is overdue."""
        now = time.monotonic()
        if (share := self._share()) != self._done:
            self._done, self._last_advance = share, now
        if self._done < _LEAST_SHARE or now - self._start < _SECONDS_TO_JUDGE:
            return None
        end = self._start + (self._last_advance - self._start) / self._done
        return end - now if end > now else None


_under_way: list[Countdown] = []


@contextmanager
def counting_down(noun: str, share: Callable[[], float]) -> Iterator[None]:
    """Offer the time left of a `with` block's work. Another thread calls `share`."""
    _under_way.append(countdown := Countdown(noun, share))
    try:
        yield
    finally:
        _under_way.remove(countdown)


def in_turn(items: Sequence[_Item], noun: str) -> Iterator[_Item]:
    """Loop over items that take about equally long, and offer the time left."""
    done = 0
    with counting_down(noun, lambda: done / max(len(items), 1)):
        for item in items:
            yield item
            done += 1


def time_left() -> tuple[float, str] | None:
    """The seconds left of the largest work under way for which they are known, and its noun."""
    found = [(each.seconds_left(), each.noun) for each in [*_under_way]]
    return next(((seconds, noun) for seconds, noun in found if seconds is not None), None)


class Deadline:
    """The end of a run's time limit, if it has one."""

    def __init__(self, seconds: float | None = None) -> None:
        self._end = math.inf if seconds is None else time.monotonic() + seconds
        self.was_hit = False

    def passed(self) -> bool:
        """Whether to stop. Ask only where there is work left, as a yes marks the run cut short."""
        self.was_hit = self.was_hit or time.monotonic() > self._end
        return self.was_hit
