from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest
from support.cli import subdisc
from support.releases import unrelated_table

QUICK = (
    "--sensitive",
    "income",
    "--method",
    "fid3",
    "--folds",
    "2",
    "--depth",
    "1",
    "--threads",
    "1",
)


@pytest.fixture
def people(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame, rng = unrelated_table(0, rows=400)
    frame = frame[["age", "region"]].assign(id=[f"p{index}" for index in range(400)])
    frame["tax"] = rng.integers(1000, 9000, 400)
    frame.loc[0, "tax"] = 9377
    frame["income"] = frame["tax"] * 5 + rng.integers(0, 2000, 400)
    frame.to_csv("people.csv", index=False)
    return frame


def audit_json(*arguments):
    result = subdisc("audit", *arguments, *QUICK, "--format", "json", "--no-store")
    assert result.code == 0, result.err
    return result.json()


def test_it_opens_with_the_verdict_and_stores_its_figures(people):
    result = subdisc("audit", "people.csv", *QUICK, "--quasi", "region", "--fail-on-leak")
    assert result.code == 3
    assert result.out.startswith("Leak: income can be inferred")
    assert "tax is high -> income is high" in result.out
    assert "Stored as run" in result.err
    with duckdb.connect("rules.duckdb") as store:
        stored = dict(store.execute("SELECT metric, value FROM rules.subdisc.metrics").fetchall())
    assert (stored["leak"], stored["k"]) == (1, people["region"].value_counts().min())


def test_no_leak_passes_the_gate(people):
    result = subdisc("audit", "people.csv", *QUICK, "--ignore", "tax", "--fail-on-leak")
    assert result.code == 0
    assert "tax (left out by --ignore)" in result.out


def test_too_few_rows_pass_only_the_lenient_gate(people):
    people[["region", "income"]].assign(old=people["age"] > 50)[:30].to_csv("few.csv", index=False)
    arguments = ("audit", "few.csv", *QUICK, "--no-store")
    assert subdisc(*arguments, "--fail-on-leak").code == 0
    result = subdisc(*arguments, "--sensitive", "region", "--fail-unless-clear")
    assert (result.code, result.out.split(":")[0]) == (3, "Undecided")
    assert "region in few.csv: undecided." in result.out


def test_a_synthetic_release_is_reported_and_stored(people):
    people[:200].to_csv("real.csv", index=False)
    people[200:].to_csv("rest.csv", index=False)
    files = ("real.csv", "--original", "real.csv", "--control", "rest.csv")
    result = subdisc("audit", *files, "--sensitive", "income", "--report", "risk.html")
    assert "200 of the 200 people in the original (100.0%) have an exact copy" in result.out
    assert "Who is copied exactly?" in Path("risk.html").read_text(encoding="utf-8")
    assert "Stored as run" in result.err


def test_protect_prints_its_changes_and_their_sql(people):
    is_rich = people["tax"] > 5000
    people[["region"]].assign(rich=is_rich, income=is_rich).to_csv("people.csv", index=False)
    arguments = ("--output", "safe.csv", "--max-advantage", "0.2", "--report", "safe.html")
    result = subdisc("protect", "people.csv", *QUICK, *arguments)
    assert result.out.startswith("safe.csv passes")
    assert "400 rows, in a random order, with 1 of 2 columns dropped" in result.out
    view = duckdb.sql(result.out.partition("for a view")[2]).df()
    written = Path("safe.csv").read_text()
    assert sorted(view.to_csv(index=False).splitlines()) == sorted(written.splitlines())
    assert "What changed" in Path("safe.html").read_text(encoding="utf-8")


def test_what_is_printed_is_what_was_counted(people):
    found = audit_json("people.csv")
    ranges = {each["label"]: each["range"] for each in found["classes"]}
    assert found["rules"]
    for rule in found["rules"]:
        covered = duckdb.sql(f"SELECT * FROM 'people.csv' WHERE {rule['predicate']}").df()
        positives = covered.query(ranges[rule["target_class"]])
        assert (rule["size"], rule["positives"]) == (len(covered), len(positives))
    [tax] = [each for each in found["memberships"] if each["column"] == "tax"]
    edges = [-np.inf, *(bar["high"] for bar in tax["histogram"][:-1]), np.inf]
    expected = pd.cut(people["tax"], edges).value_counts(sort=False)
    assert [bar["rows"] for bar in tax["histogram"]] == expected.tolist()
    assert 9377 not in [term["peak"] for term in tax["terms"]]


def test_min_cell_withholds_small_rules_but_not_the_leak(people):
    arguments = ("people.csv", "--ignore", "id", "--ignore", "age", "--ignore", "region")
    everything, found = audit_json(*arguments), audit_json(*arguments, "--min-cell", "70")
    [model] = found["models"]
    assert found["leak"]
    assert found["withheld_rules"] == len(everything["rules"]) - len(found["rules"]) > 0
    assert all(rule["positives"] >= 70 for rule in found["rules"] + model["rules"])
    assert all(bar["rows"] >= 70 for each in found["memberships"] for bar in each["histogram"])


def test_exposed_rows_are_those_that_are_inferred_correctly(people):
    found = audit_json("people.csv", "--exposed", "exposed.csv")
    exposed = pd.read_csv("exposed.csv")
    assert len(exposed) == found["exposed_rows"]
    assert len(exposed) / 400 == pytest.approx(found["models"][0]["accuracy"], abs=0.06)
    assert list(exposed) == [*people, "inferred"]
    for each in found["classes"]:
        assert exposed[exposed["inferred"] == each["label"]].eval(each["range"]).all()


def test_exposed_rows_of_a_leak_through_many_categories(people):
    people["town"] = [f"t{index % 50}" for index in range(400)]
    people["income"] = np.where(np.arange(400) % 50 % 3, "poor", "rich")
    people.to_csv("people.csv", index=False)
    assert audit_json("people.csv", "--exposed", "exposed.parquet")["exposed_rows"] == 400


@pytest.mark.parametrize("is_masked", [False, True])
def test_a_release_is_audited_against_the_original(people, is_masked):
    release = people.drop(columns=["tax"] if is_masked else ["income"])[::-1].copy()
    if is_masked:
        release["income"] = release["income"].round(-4)
    release.to_csv("release.csv", index=False)
    people[10:].to_csv("original.csv", index=False)
    found = audit_json("release.csv", "--original", "original.csv", "--key", "id")
    assert (found["leak"], found["rows"]) == (True, 390)
    assert found["columns"][0]["column"] == ("income (released)" if is_masked else "tax")
    assert any("10 of the 400 released rows have no match" in note for note in found["notes"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--original", "twice.csv", "--key", "id"), "6 rows of twice.csv share theirs"),
        (("--original", "others.csv", "--key", "id"), "No row of people.csv has a match"),
        (("--original", "others.csv", "--key", "nr"), "has no column 'nr'"),
        (("--original", "others.csv"), "--original and --key go together"),
        (("--exposed", "people.csv"), "would change the source"),
        (("--quasi", "regoin"), "Did you mean 'region'"),
        (("--quasi", "income"), "both --sensitive and --quasi"),
        (("--max-advantage", "10"), "a fraction from 0 to 1"),
        (("--method", "farny"), "Did you mean 'farni'"),
    ],
)
def test_bad_calls_get_one_line(people, arguments, message):
    pd.concat([people, people[:3]]).to_csv("twice.csv", index=False)
    people.assign(id=people["id"] + "x").to_csv("others.csv", index=False)
    result = subdisc("audit", "people.csv", *QUICK, *arguments)
    assert (result.code, result.out) == (2, "")
    assert message in result.err
    assert len(result.err.splitlines()) == 1
