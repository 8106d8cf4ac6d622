"""Timing one whole process."""

import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from .environments import VARIABLES

_BYTES_PER_RSS_UNIT = 1 if sys.platform == "darwin" else 1024


@dataclass(frozen=True)
class Process:
    """`messages` are the lines of stderr, each with the seconds from the start to its coming."""

    seconds: float
    cpu_seconds: float
    peak_bytes: int
    exit_code: int
    timed_out: bool
    output: str
    messages: list[tuple[float, str]]


def run_process(command: Sequence[str], folder: Path, timeout: float) -> Process:
    with tempfile.TemporaryFile("w+", encoding="utf-8") as output:
        start = time.perf_counter()
        with subprocess.Popen(
            command,
            cwd=folder,
            env=VARIABLES,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.PIPE,
            encoding="utf-8",
        ) as child:
            # Popen.kill could reap the child, and its memory figure with it.
            timer = threading.Timer(timeout, os.kill, (child.pid, signal.SIGKILL))
            timer.start()
            try:
                messages = [
                    (time.perf_counter() - start, line.rstrip()) for line in child.stderr or ()
                ]
                _, status, usage = os.wait4(child.pid, 0)
            except KeyboardInterrupt:
                child.kill()
                raise
            finally:
                timer.cancel()
            seconds = time.perf_counter() - start
            child.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        return Process(
            seconds,
            usage.ru_utime + usage.ru_stime,
            usage.ru_maxrss * _BYTES_PER_RSS_UNIT,
            child.returncode,
            timed_out=child.returncode == -signal.SIGKILL and seconds >= timeout,
            output=output.read(),
            messages=messages,
        )
