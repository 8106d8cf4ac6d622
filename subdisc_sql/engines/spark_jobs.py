"""Running Spark's jobs so that Ctrl-C cancels ours, and nobody else's."""

import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, TypeVar

from pyspark import inheritable_thread_target

_T = TypeVar("_T")
_SECONDS_BETWEEN_CHECKS = 0.5


class Jobs:
    """Calls go to a thread of their own: interrupting one halfway would break Py4J's socket."""

    def __init__(self, session: Any) -> None:
        self._tag = f"subdisc-{uuid.uuid4().hex}"
        if session.__module__.startswith("pyspark.sql.connect"):
            add_tag, self._cancel = session.addTag, session.interruptTag
        else:
            # The thread takes over the caller's job group and scheduler pool.
            context = session.sparkContext
            add_tag = inheritable_thread_target(session)(context.addJobTag)
            self._cancel = context.cancelJobsWithTag
        self._thread = ThreadPoolExecutor(1, initializer=add_tag, initargs=(self._tag,))

    def run(self, action: Callable[[], _T]) -> _T:
        future = self._thread.submit(action)
        try:
            return future.result()
        except KeyboardInterrupt:
            # A statement that is still being planned has no job to cancel yet.
            while not future.done():
                self._cancel(self._tag)
                wait([future], _SECONDS_BETWEEN_CHECKS)
            raise

    def close(self) -> None:
        self._thread.shutdown(wait=False)
