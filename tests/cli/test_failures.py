"""Every failure is one line on stderr, with the right exit code."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import duckdb
import pytest
from support.cli import QUICK, subdisc

from subdisc_sql.text import without_passwords

COMMAND = [sys.executable, "-m", "subdisc_cli"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("mine absent.csv", "absent.csv"),
        ("mine churn.csv --target churnd", "Did you mean 'churned'"),
        ("mine churn.csv --target-class yess", "Did you mean 'yes'"),
        ("mine empty.csv", "no rows"),
        ("mine one-class.csv", "only one class"),
        ("mine churn.csv --method riper", "Did you mean 'ripper'"),
        ("mine churn.csv --min-support 5", "--min-support"),
        ("mine churn.csv --depth deep", "--depth"),
        ("mine churn.csv --dept 2", "--depth"),
        ("mine churn.csv --format xml", "--format"),
        ("mine churn.csv --report absent/report.html", "absent"),
        ("mine churn.csv --report churn.csv", "not an HTML file"),
        ("mine", "SOURCE"),
        ("mien", "Did you mean 'mine'"),
        ("show", "rules.duckdb"),
        ("predict churn.csv", "--output"),
        ("install shop.duckdb", "--view"),
    ],
)
def test_a_bad_call_or_input_exits_2(churn, arguments, cause):
    Path("empty.csv").write_text("a,b\n")
    Path("one-class.csv").write_text("a,b\n1,x\n2,x\n")
    failed = subdisc(*arguments.split())
    assert (failed.code, failed.out) == (2, "")
    [line] = failed.err.splitlines()
    assert cause in line
    assert not Path("rules.duckdb").exists()


def test_a_bug_exits_1_with_a_traceback_on_request_only(monkeypatch):
    monkeypatch.setattr("subdisc_sql.load", lambda *_: 1 / 0, raising=False)
    failed = subdisc("show")
    assert (failed.code, len(failed.err.splitlines())) == (1, 1)
    monkeypatch.setenv("SUBDISC_DEBUG", "1")
    assert "Traceback" in subdisc("show").err


def test_a_locked_store_does_not_lose_the_result(churn):
    with duckdb.connect("rules.duckdb"):
        done = subprocess.run([*COMMAND, "mine", churn, *QUICK], capture_output=True, text=True)
    assert done.returncode == 1
    assert "plan = basic AND region = north" in done.stdout
    assert "lock" in done.stderr.splitlines()[-1]
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize("output_format", ["table", "json"])
def test_a_closed_pipe_is_quiet_and_the_run_is_stored(churn, output_format):
    reader, writer = os.pipe()
    os.close(reader)
    command = [*COMMAND, "mine", churn, *QUICK, "--target", "churned", "--format", output_format]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert done.stderr == b""
    assert subdisc("show").code == 0


@pytest.mark.parametrize(
    ("stop", "line"), [(signal.SIGINT, "Interrupted."), (signal.SIGTERM, "Terminated.")]
)
def test_a_signal_stops_a_long_query_and_cleans_up(tmp_path, stop, line):
    duckdb.connect("empty.duckdb").close()
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    endless = "SELECT range % 7 AS a, range % 2 AS b FROM range(1000000000000)"
    command = [*COMMAND, "mine", "empty.duckdb", "--query", endless, "--show-sql"]
    environment = {**os.environ, "TMPDIR": str(scratch)}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as process:
        try:
            next(each for each in process.stderr if each.startswith("CREATE"))
            time.sleep(1)  # Lets the engine get deep into the statement.
            process.send_signal(stop)
            rest = process.communicate(timeout=60)[1]
        finally:
            process.kill()
    assert process.returncode == 128 + stop
    assert rest.splitlines()[-1] == line
    assert "Traceback" not in rest
    assert not list(scratch.iterdir())


@pytest.mark.parametrize(
    "text",
    [
        "postgresql://ann:hunter2@db/shop",
        "postgresql://ann:p@ss/hunter2@db/shop",
        "postgresql://ann:my hunter2@db/shop",
        "postgresql://db/shop?user=ann&password=hunter2",
        "host=db password='my hunter2'",
        "sc://db/;token=hunter2",
    ],
)
def test_passwords_are_masked(text):
    assert "hunter2" not in without_passwords(text)
    assert "db" in without_passwords(text)


def test_a_usage_error_does_not_echo_a_password():
    failed = subdisc("show", "postgresql://ann:hunter2@db/shop")
    assert "ann:***@db" in failed.err


INTERRUPTED_IMPORT = """
import runpy, signal, sys
class Finder:
    def find_spec(self, name, *_):
        if name == "typer":
            signal.raise_signal(signal.SIGINT)
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.meta_path.insert(0, Finder())
runpy.run_module("subdisc_cli", run_name="__main__")
"""


def test_ctrl_c_during_start_up_is_one_line():
    done = subprocess.run([sys.executable, "-c", INTERRUPTED_IMPORT], capture_output=True)
    assert (done.returncode, done.stderr) == (128 + signal.SIGINT, b"Interrupted.\n")
