import re
import subprocess
import sys
import tomllib
from pathlib import Path

from subdisc_sql import MissingExtraError

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
SETTINGS = PROJECT["tool"]["setuptools"]


def test_the_wheel_holds_every_package():
    found = {
        ".".join([package, *path.parent.relative_to(ROOT / folder).parts])
        for package, folder in SETTINGS["package-dir"].items()
        for path in (ROOT / folder).rglob("*.py")
    }
    assert found == set(SETTINGS["packages"])


def test_the_readme_names_every_extra():
    for_contributors = {"test", "test-engines", "lint", "docs"}
    extras = PROJECT["project"]["optional-dependencies"].keys() - for_contributors
    assert extras <= set(re.findall(r"`(\w+)`", (ROOT / "README.md").read_text(encoding="utf-8")))


def test_an_extra_is_to_be_installed_by_this_pythons_pip(monkeypatch):
    """Any other pip would look for the project in an index, where it is not."""
    monkeypatch.setattr(sys, "executable", "/my tools/python")
    command = '"/my tools/python" -m pip install "subdisc-sql[stat]"'
    assert str(MissingExtraError("SPSS", "stat")).endswith(f"run {command}")


def test_the_lowest_versions_that_are_tested_are_those_declared():
    make = ["make", "--dry-run", "--always-make", ".venv-lowest/.installed"]
    commands = subprocess.run(make, cwd=ROOT, capture_output=True, text=True, check=True).stdout
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    lowest = {each.partition(",")[0].replace(">=", "==") for each in declared if ">=" in each}
    assert {*re.findall(r"\S+==\S+", commands)} == lowest


def test_the_wheel_holds_every_other_file():
    def folder_of(package):
        top = max((each for each in SETTINGS["package-dir"] if package.startswith(each)), key=len)
        return ROOT.joinpath(SETTINGS["package-dir"][top], *package.removeprefix(top).split("."))

    listed = {
        path
        for package, patterns in SETTINGS["package-data"].items()
        for pattern in patterns
        for path in folder_of(package).glob(pattern)
    }
    assert listed == {
        path
        for folder in SETTINGS["package-dir"].values()
        for path in (ROOT / folder).rglob("*.*")
        if path.suffix not in (".py", ".pyc")
    }
