"""The commands from end to end."""

import csv
import io
import runpy
from pathlib import Path

import duckdb
import pandas as pd
import pytest
from support.cli import QUICK, subdisc

import subdisc_sql as sd
from subdisc_cli.output import status_line
from subdisc_sql.progress import progress_log

PLANTED = "plan = basic AND region = north"
ADDED_COLUMNS = ["predicted", "p_no", "p_yes", "fired_rules"]


@pytest.fixture
def shop(churn):
    with duckdb.connect("shop.duckdb") as connection:
        connection.register("frame", pd.read_csv(churn))
        connection.execute("CREATE TABLE customers AS FROM frame")
    assert subdisc("mine", "shop.duckdb", "--table", "customers", *QUICK).code == 0
    return "shop.duckdb"


def fetched(database, query):
    with duckdb.connect(database) as connection:
        return connection.execute(query).df()


def test_mine_prints_rules_to_stdout_and_notes_to_stderr(churn):
    mined = subdisc("mine", churn)
    segment = pd.read_csv(churn).query("plan == 'basic' and region == 'north'")
    line = next(line for line in mined.out.splitlines() if line.strip().startswith("1 "))
    rate = (segment.churned == "yes").mean()
    assert " ".join(line.split()).startswith(f"1 {PLANTED} {len(segment)} {rate:.1%}")
    for remark in ("last column", "Skipped 'id'", "subdisc predict"):
        assert remark in mined.err
        assert remark not in mined.out


def test_show_prints_what_mine_printed(churn, monkeypatch):
    result = sd.mine(churn, depth=2)
    monkeypatch.setattr("subdisc_sql.mine", lambda *_, **__: result, raising=False)
    for output_format in ("table", "json", "csv", "markdown"):
        mined = subdisc("mine", churn, "--details", "--format", output_format)
        assert PLANTED in mined.out
        assert subdisc("show", "--details", "--format", output_format).out == mined.out


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["--target", "fee"], "overall mean"),
        (["--target", "fee > 60"], "fee > 60: base rate"),
        (["--method", "ripper"], "ELSE churned = no"),
        (["--method", "farni"], "(farni)"),
        (["--holdout", "0.3"], "held out: holds"),
        (["--weight", "age"], "weighted"),
        (["--min-confidence", "0.999", "--min-size", "300"], "no rules"),
    ],
)
def test_every_kind_of_result_fits_80_columns(churn, monkeypatch, arguments, expected):
    monkeypatch.setenv("COLUMNS", "80")
    mined = subdisc("mine", churn, "--no-store", "--depth", 2, "--details", *arguments)
    assert mined.code == 0, mined.err
    assert expected in mined.out
    assert max(map(len, mined.out.splitlines())) <= 80


def test_no_store_writes_nothing(churn):
    assert subdisc("mine", churn, *QUICK, "--no-store").code == 0
    assert list(Path().iterdir()) == [Path(churn.name)]


def test_show_sql_traces_to_stderr_for_one_run_only(churn):
    traced = subdisc("mine", churn, *QUICK, "--no-store", "--show-sql", "--format", "json")
    assert "SELECT" in traced.err
    assert traced.json()["rows"] == 1000
    assert "SELECT" not in subdisc("mine", churn, *QUICK, "--no-store").err


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_shows_on_a_terminal_only_and_warnings_always(capsys, monkeypatch, is_terminal):
    monkeypatch.setattr("sys.stderr.isatty", lambda: is_terminal)
    monkeypatch.setenv("TERM", "xterm")
    with status_line:
        progress_log.info("Counting [bold]")
        progress_log.warning("Take care")
    out, err = capsys.readouterr()
    assert out == ""
    assert "Take care" in err
    assert ("Counting [bold]" in err) == is_terminal


def test_runs_are_listed_newest_first_and_chosen_by_name(churn):
    subdisc("mine", churn, *QUICK, "--name", "first")
    subdisc("mine", churn, *QUICK, "--name", "second", "--target", "fee")
    listed = subdisc("runs", "--format", "json").json()["runs"]
    assert [run["name"] for run in listed] == ["second", "first"]
    as_csv = csv.DictReader(io.StringIO(subdisc("runs", "--format", "csv").out))
    assert [run["target"] for run in as_csv] == ["fee", "churned"]
    assert "second" in subdisc("runs").out
    assert subdisc("show", "--format", "json").json()["target"] == "fee"
    assert subdisc("show", "--run", "first", "--format", "json").json()["target"] == "churned"


def test_predict_adds_columns_and_follows_the_threshold(churn):
    subdisc("mine", churn, *QUICK)
    done = subdisc("predict", churn, "--output", "scored.csv", "--threshold", 0.1)
    assert "1,000 rows" in done.err
    source, scored = pd.read_csv(churn), pd.read_csv("scored.csv")
    assert list(scored) == [*source, *ADDED_COLUMNS]
    assert scored[list(source)].equals(source)
    assert (scored.predicted == "yes").equals(scored.p_yes >= 0.1)


def test_predict_into_replaces_a_table_only_when_told_to(shop):
    arguments = ["predict", shop, "--table", "customers", "--into", "scored"]
    assert subdisc(*arguments).code == 0
    refused = subdisc(*arguments)
    assert refused.code == 2
    assert "--replace" in refused.err
    assert subdisc(*arguments, "--replace").code == 0
    assert len(fetched(shop, "FROM scored")) == 1000


def test_the_query_the_view_and_the_macro_agree_with_predict(shop):
    subdisc("predict", shop, "--table", "customers", "--output", "scored.parquet")
    expected = pd.read_parquet("scored.parquet").set_index("id").p_yes.to_dict()
    assert subdisc("install", shop, "--view", "risk", "--table", "customers").code == 0
    assert subdisc("install", shop, "--macro", "score").code == 0
    for query in (subdisc("sql").out, "FROM risk", "FROM score('customers')"):
        assert fetched(shop, query).set_index("id").p_yes.to_dict() == pytest.approx(expected)


def test_the_demo_recovers_its_planted_segments(tmp_path):
    demo = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "demo.py"))
    assert demo["main"](tmp_path) == 0
    table = demo["customers"]()
    rules = subdisc("show", "--format", "json").json()["rules"]
    found = [
        set(duckdb.from_df(table).filter(rule["predicate"]).df().customer_id) for rule in rules[:3]
    ]
    for text, expression, _ in demo["PLANTED"]:
        planted = set(table.query(expression, engine="python").customer_id)
        assert max(len(planted & rows) / len(planted | rows) for rows in found) > 0.85, text
