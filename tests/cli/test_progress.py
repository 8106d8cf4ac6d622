"""Long work says which step it is at and, where that is known, how long it will still take."""

import logging
import os
import re
import subprocess
import sys
import threading
from contextlib import suppress
from types import SimpleNamespace

import pytest

from subdisc_sql import progress
from subdisc_sql.engines.duckdb import DuckDBEngine
from subdisc_sql.progress import counting_down, in_turn, time_left


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: clock.now))
    return clock


def test_the_time_left_follows_the_pace_so_far(clock):
    seen = []
    for _ in in_turn(range(4), "the folds"):
        seen.append(time_left())
        clock.now += 10
    assert seen == [None, (30, "the folds"), (20, "the folds"), (10, "the folds")]
    assert time_left() is None


def test_it_runs_down_between_advances_and_is_unknown_once_overdue(clock):
    with counting_down("this scan", lambda: 0.25):
        seen = []
        for clock.now in (10, 25, 41):
            seen.append(time_left())
    assert seen == [(30, "this scan"), (15, "this scan"), None]


def test_the_largest_work_with_a_known_end_is_the_one_shown(clock):
    done = 0
    with counting_down("the folds", lambda: done), counting_down("this scan", lambda: 0.5):
        clock.now = 2
        assert time_left() == (2, "this scan")
        done = 0.2
        assert time_left() == (8, "the folds")


def test_duckdb_tells_how_long_a_statement_will_take(caplog, monkeypatch):
    caplog.set_level(logging.INFO, progress.progress_log.name)
    monkeypatch.setattr(progress, "_SECONDS_TO_JUDGE", 0)
    monkeypatch.setattr(progress, "_LEAST_SHARE", 1e-9)
    seen, ended = [], threading.Event()

    def watch():
        while not ended.wait(0.01):
            if left := time_left():
                seen.append(left)
                engine.connection.interrupt()

    with DuckDBEngine.open() as engine:
        (watcher := threading.Thread(target=watch)).start()
        with suppress(KeyboardInterrupt):
            engine.rows("SELECT max(hash(x)) FROM range(3000000000) AS t(x)")
        ended.set()
        watcher.join()
    assert seen[0][1] == "this scan"


SLOW_FOLDS = """
import time
from subdisc_cli.output import status_line
from subdisc_sql import progress
progress._SECONDS_TO_JUDGE = 0
with status_line:
    for fold in progress.in_turn(range(3), "the folds"):
        progress.progress_log.info("Testing fold %d", fold + 1)
        time.sleep(0.5)
"""


def test_a_terminal_shows_the_step_and_the_time_left():
    screen, terminal = pytest.importorskip("pty").openpty()
    variables = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    shown = b""
    with subprocess.Popen([sys.executable, "-c", SLOW_FOLDS], stderr=terminal, env=variables):
        os.close(terminal)
        with suppress(OSError):
            while chunk := os.read(screen, 4096):
                shown += chunk
    os.close(screen)
    assert re.search(r"Testing fold [23].*about \d+ s left for the folds", shown.decode())
