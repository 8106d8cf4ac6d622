"""The manual's examples run as they are written, and print what it says they print."""

import re
import runpy
import shlex
import shutil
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
    "census.csv": "casc/census.csv",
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
        if words[0] == "evaluate" and not shows_output and "--test" not in command:
            # Folds only repeat the work. Of a flag given twice, the last counts.
            words += ["--folds", "2", "--repeats", "1", "--jobs", "1"]
        outcome = subdisc(*words)
        assert outcome.code == 0, (command, outcome.err)
        shown = [line for line in lines[1:] if shows_output and line.strip("─. ")]
        printed = " ".join(outcome.out.split())
        assert [line for line in shown if " ".join(line.split()) not in printed] == []
    return len(commands)


@pytest.mark.parametrize(
    ("page", "examples"),
    [
        ("README.md", 8),
        ("docs/guides/targets.md", 2),
        ("docs/guides/related.md", 5),
        ("docs/guides/when.md", 1),
        ("docs/guides/survival.md", 1),
    ],
)
@pytest.mark.usefixtures("own_databases")
def test_the_examples_on_the_demos_tables(page, examples):
    DEMO["write_tables"](Path())
    assert run_examples(page, {}) == examples


@pytest.mark.usefixtures("without_the_chart_library")
def test_the_examples_that_draw():
    DEMO["customers"](2000).to_csv("customers.csv", index=False)
    run_examples("docs/guides/reports.md", {})
    written = {"churn.html", "regions.html", "rules.png", "drift-1.svg", "roc.svg"}
    assert written <= {path.name for path in Path().rglob("*")}


@pytest.mark.parametrize(
    "page",
    [
        "reference/python.md",
        "guides/evaluating.md",
        "reference/rule-tables.md",
        "methods/rule-learners.md",
        "databases.md",
    ],
)
def test_the_examples_on_tables_of_the_readers_own(page):
    frame = DEMO["customers"](300)[["region", "support_calls"]]
    frame["last_login"] = frame["signup_date"] = np.datetime64("2024-01-01")
    frame["churned"] = np.where(frame["support_calls"] > 2, "yes", "no")
    frame.assign(customer_id=1).to_csv("customers.csv", index=False)
    for name in ("churn", "north", "south", "this_year"):
        frame.to_csv(f"{name}.csv", index=False)
    for name in ("2024", "2025"):
        frame.to_parquet(f"{name}.parquet")
    with duckdb.connect("shop.duckdb") as shop, duckdb.connect() as own:
        orders = frame.rename(columns={"churned": "late"})
        shop.from_df(frame).create("customers")
        for table in ("orders", "past", "recent"):
            shop.from_df(orders).create(table)
        shop.close()
        own.from_df(orders).create("orders")
        result = sd.mine(frame).save("rules.duckdb", name="spring")
        names = {"sd": sd, "con": own, "result": result, "frame": frame, "new_frame": frame}
        assert run_examples(f"docs/{page}", names)


@pytest.mark.usefixtures("without_the_chart_library")
@pytest.mark.parametrize(
    "page",
    ["first-analysis.md", "guides/auditing.md", "methods/fuzzy.md", "guides/from-pysubgroup.md"],
)
def test_the_examples_on_public_data(page, data_folder):
    for name, source in PUBLIC_FILES.items():
        shutil.copy(data_folder / source, name)
    assert run_examples(f"docs/{page}", {})


def test_the_examples_on_columns():
    DEMO["customers"](400).to_csv("customers.csv", index=False)
    assert run_examples("docs/reference/columns.md", {}) == 3


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text(encoding="utf-8"))
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_file_and_a_heading(page):
    text = page.read_text(encoding="utf-8")
    for name, anchor in re.findall(r"\]\((?!https?://)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / (name or page.name)
        assert target.exists() and (not anchor or anchor in anchors(target)), (name, anchor)


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in readme] == []
