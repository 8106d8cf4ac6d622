"""The examples in the manual run as they are written."""

import re
import runpy
import shlex
from pathlib import Path

import pytest
from support.cli import subdisc

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    ("page", "written"),
    [
        ("reports.md", {"churn.html", "regions.html", "rules.png", "drift-1.svg"}),
        ("notebooks.md", {"roc.svg"}),
    ],
)
def test_the_examples_run(tmp_path, monkeypatch, page, written):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SUBDISC_STORE", raising=False)
    customers = runpy.run_path(ROOT / "examples/demo.py")["customers"]
    customers(2000).to_csv("customers.csv", index=False)
    names = {}
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    for language, code in re.findall(r"(?s)```(\w+)\n(.*?)```", text):
        if language == "python":
            exec(code, names)
            continue
        for line in code.splitlines():
            outcome = subdisc(*shlex.split(line)[1:])
            assert outcome.code == 0, outcome.err
    assert written <= {path.name for path in tmp_path.rglob("*")}
