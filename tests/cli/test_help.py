"""Help, completion, the generated reference, and what start-up imports."""

import json
import re
import runpy
import shlex
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import pytest
import typer
from support.cli import subdisc

from subdisc_cli.main import COMMANDS, build_app
from subdisc_sql import __version__
from subdisc_sql.model.declarations import flag
from subdisc_sql.model.options import Options
from subdisc_sql.sources.options import SourceOptions

DOCS = Path(__file__).parents[2] / "docs"


def test_every_option_of_the_library_is_a_flag():
    names = {field.name for field in fields(Options)} | set(SourceOptions.__annotations__)
    page = subdisc("mine", "--help").out.replace("[no-]", "")
    listed = set(re.findall(r"^  (--[\w-]+)", page, re.MULTILINE))
    internal = {"connection", "notations", "relationships", "given", "unread"}
    internal |= {"within_text", "within_sql"}
    assert set(map(flag, names - internal)) <= listed


def test_a_flag_left_out_passes_none(monkeypatch):
    given = {}

    def mine(source, **options):
        given.update(options)
        raise typer.Exit

    monkeypatch.setattr("subdisc_sql.mine", mine, raising=False)
    subdisc("mine", "x.csv", "--top", 0, "--no-negations", "--ignore", "a", "--ignore", "b")
    passed = {name: value for name, value in given.items() if value is not None}
    assert passed == {"store": "rules.duckdb", "top": 0, "negations": False, "ignore": ["a", "b"]}


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_examples_that_parse(name):
    command = typer.main.get_command(build_app([name])).commands[name]
    examples = re.findall(rf"^  subdisc {name}\b([^>\n]*)", subdisc(name, "-h").out, re.MULTILINE)
    assert examples
    for example in examples:
        command.make_context(name, shlex.split(example))


@pytest.mark.parametrize("name", COMMANDS)
def test_help_leads_with_a_few_common_flags_and_lists_each_flag_once(name):
    page = subdisc(name, "--help").out
    first = next(each for each in page.split("\n\n") if re.search(r"\n  -", each))
    assert first.startswith("Common options:")
    assert 2 <= first.count("\n  -") <= 15
    listed = re.findall(r"^  (-[\w\[\], -]*?[a-z])(?: |$)", page, re.MULTILINE)
    assert len(listed) == len(set(listed))


def test_the_generated_files_are_current():
    made = runpy.run_path(str(DOCS / "make_commands.py"))
    advice = "run python docs/make_commands.py"
    assert made["PAGE"].read_text(encoding="utf-8") == made["page"](), advice
    assert made["KEYWORDS"].read_text(encoding="utf-8") == made["keywords"](), advice


def test_a_flag_given_twice_says_which_was_used(churn):
    twice = ("--top", 1, "--top=2", "--negations", "--no-negations", "--no-store", "--no-store")
    outcome = subdisc("mine", churn, *twice, "--format", "json")
    assert [line for line in outcome.err.splitlines() if "given" in line] == [
        "--top takes one value but was given twice: the last, '2', was used.",
        "--negations takes one value but was given twice: the last, --no-negations, was used.",
    ]
    assert json.loads(outcome.out)["options"]["top"] == 2


def test_version():
    assert subdisc("--version").out == f"subdisc {__version__}\n"


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("pre", ["predict"]), ("mine --dep", ["--depth"]), ("mine --method cn", ["cn2", "cn2-sd"])],
)
def test_completion(typed, offered):
    shell = {
        "_SUBDISC_COMPLETE": "complete_bash",
        "COMP_WORDS": f"subdisc {typed}",
        "COMP_CWORD": str(len(typed.split())),
    }
    done = subprocess.run([sys.executable, "-m", "subdisc_cli"], env=shell, capture_output=True)
    assert done.stdout.decode().split() == offered


def imported_by(*arguments, folder=None):
    command = [sys.executable, "-X", "importtime", "-m", "subdisc_cli", *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    return set(re.findall(r"^import time:.*\| +(\w+)", done.stderr, re.MULTILINE))


@pytest.mark.parametrize("arguments", [["--help"], ["--version"], ["mine", "--help"]])
def test_help_imports_no_engine(arguments):
    imported = imported_by(*arguments)
    assert "typer" in imported
    assert not imported & {"duckdb", "numpy", "sqlglot"}


def test_mining_a_small_csv_imports_no_heavy_library(churn):
    imported = imported_by("mine", churn, folder=churn.parent)
    assert "duckdb" in imported
    assert not imported & {"pandas", "pyarrow", "altair", "sklearn"}
