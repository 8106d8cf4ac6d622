"""The manual's examples run as they are written, and print what it says they print."""

import re
import runpy
import shlex
import shutil
import tomllib
from functools import cache
from itertools import takewhile
from pathlib import Path

import duckdb
import numpy as np
import pytest
from support.cli import subdisc

import subdisc_sql as sd

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
DEMO = runpy.run_path(ROOT / "examples/demo.py")

# These need a server, a peer, or a file that only the reader has. Other tests cover them.
NOT_RUN = re.compile(r"://|spark_dataframe|sales\.orders|pysubgroup|release\.|3fa91c20|\{iris")
PUBLIC_FILES = {
    "bank.csv": "real/bank-full.csv",
    "german.csv": "uci/german.csv",
    "iris.csv": "uci/iris.csv",
    "diabetes.csv": "uci/diabetes.csv",
    "sport.csv": "fuzzy/yuan-shaw-sport.csv",
}


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SUBDISC_STORE", raising=False)
    monkeypatch.setenv("COLUMNS", "100")


@pytest.fixture
def demo_folder(tmp_path_factory, monkeypatch, own_databases, without_the_chart_library):
    """One folder and store for all pages, so that a command that several show runs once."""
    folder = tmp_path_factory.getbasetemp() / "demo"
    if not folder.exists():
        DEMO["write_tables"](folder)
    monkeypatch.chdir(folder)


@cache
def run_once(folder, *words):
    return subdisc(*words)


def run_examples(page, names):
    """Run each block in turn, and return how many ran."""
    blocks = re.findall(r"(?s)```(\w*)\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"))
    ran = 0
    for language, code in blocks:
        if language == "python" and not NOT_RUN.search(code):
            exec(code, names)
            ran += 1
        elif language in ("", "sh", "console"):
            ran += run_commands(code, shows_output=language == "console")
    return ran


def run_commands(code, shows_output):
    lines = [line.removeprefix("$ ") for line in code.splitlines()]
    commands = [line for line in lines if line.startswith("subdisc ") and not NOT_RUN.search(line)]
    for command in commands:
        words = list(takewhile(lambda word: word != ">", shlex.split(command, comments=True)[1:]))
        outcome = run_once(Path.cwd(), *words)
        assert outcome.code == 0, (command, outcome.err)
        shown = [line for line in lines[1:] if shows_output and line.strip("─. ")]
        printed = " ".join(outcome.out.split())
        assert [line for line in shown if " ".join(line.split()) not in printed] == []
    return len(commands)


@pytest.mark.parametrize(
    ("page", "examples"),
    [
        ("README.md", 7),
        ("docs/first-analysis.md", 7),
        ("docs/guides/auditing.md", 1),
        ("docs/guides/compare.md", 1),
        ("docs/guides/experiments.md", 1),
        ("docs/guides/model-errors.md", 4),
        ("docs/guides/protecting.md", 1),
        ("docs/guides/related.md", 5),
        ("docs/guides/scoring.md", 3),
        ("docs/guides/survival.md", 1),
        ("docs/guides/targets.md", 3),
        ("docs/guides/when.md", 1),
    ],
)
@pytest.mark.usefixtures("demo_folder")
def test_the_examples_on_the_demos_tables(page, examples):
    assert run_examples(page, {}) == examples


@pytest.mark.usefixtures("without_the_chart_library")
def test_the_examples_that_draw():
    DEMO["customers"](2000).to_csv("customers.csv", index=False)
    run_examples("docs/guides/reports.md", {})
    written = {"churn.html", "regions.html", "rules.png", "drift-1.svg", "roc.svg"}
    assert written <= {path.name for path in Path().rglob("*")}


@pytest.mark.parametrize(
    "page",
    ["reference/python.md", "methods/rule-learners.md", "databases.md"],
)
def test_the_examples_on_tables_of_the_readers_own(page):
    frame = DEMO["customers"](300)[["region", "support_calls"]]
    frame["last_login"] = frame["signup_date"] = np.datetime64("2024-01-01")
    frame["churned"] = np.where(frame["support_calls"] > 2, "yes", "no")
    frame.assign(customer_id=1).to_csv("customers.csv", index=False)
    frame.to_csv("churn.csv", index=False)
    with duckdb.connect("shop.duckdb") as shop, duckdb.connect() as own:
        orders = frame.rename(columns={"churned": "late"})
        shop.from_df(frame).create("customers")
        shop.from_df(orders).create("orders")
        shop.close()
        own.from_df(orders).create("orders")
        assert run_examples(f"docs/{page}", {"sd": sd, "con": own})


@pytest.mark.usefixtures("demo_folder")
@pytest.mark.parametrize(
    "page",
    ["guides/segments.md", "guides/evaluating.md", "guides/from-pysubgroup.md", "methods/fuzzy.md"],
)
def test_the_examples_on_public_data(page, data_folder):
    for name, source in PUBLIC_FILES.items():
        shutil.copy(data_folder / source, name)
    assert run_examples(f"docs/{page}", {})


def test_the_examples_on_columns():
    DEMO["customers"](400).to_csv("customers.csv", index=False)
    assert run_examples("docs/reference/columns.md", {}) == 2


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text(encoding="utf-8"))
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_file_and_a_heading(page):
    text = page.read_text(encoding="utf-8")
    for name, anchor in re.findall(r"\]\((?!https?://)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / (name or page.name)
        assert target.exists() and (not anchor or anchor in anchors(target)), (name, anchor)


def test_the_index_and_the_sites_menu_list_every_page():
    index = (ROOT / "docs/index.md").read_text(encoding="utf-8")
    menu = str(
        tomllib.loads((ROOT / "zensical.toml").read_text(encoding="utf-8"))["project"]["nav"]
    )
    names = [page.relative_to(ROOT / "docs").as_posix() for page in PAGES[1:]]
    assert [name for name in names if f"'{name}'" not in menu] == []
    assert [name for name in names if f"({name})" not in index] == ["index.md"]
