"""Predictions into frames, files, tables, views and macros, from rules that were really mined."""

import csv
import json
import subprocess
import sys

import duckdb
import numpy as np
import pandas as pd
import pytest

import subdisc_sql as sd

ADDED = ["predicted", "p_0", "p_1", "fired_rules"]


@pytest.fixture(scope="module")
def customers():
    """Those of zip 007 who spent over 0.5 churn, and nobody else."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"zip": rng.choice(["007", "7", "A1"], 300), "spend": rng.integers(1, 10, 300) / 10}
    )
    return frame.assign(churned=((frame.zip == "007") & (frame.spend > 0.5)).astype(int))


@pytest.fixture(scope="module")
def result(customers):
    mined = sd.mine(customers, target="churned", target_class=1, method="top-k", top=1)
    assert [rule.text for rule in mined.rules] == ["zip = '007' AND spend > 0.5"]
    return mined


@pytest.fixture
def shop(tmp_path, customers):
    with duckdb.connect(tmp_path / "shop.duckdb") as connection:
        connection.from_df(customers).create("customers")
    return tmp_path / "shop.duckdb"


def read(database, query):
    with duckdb.connect(database) as connection:
        return connection.sql(query).df()


def test_a_frame_keeps_its_index_and_dtypes_and_predictions_have_the_target_s_type(
    result, customers
):
    frame = customers.astype({"zip": "category"}).sample(frac=1, replace=True, random_state=0)
    scored = result.predict(frame)
    pd.testing.assert_frame_equal(scored.drop(columns=ADDED), frame)
    assert list(scored.predicted) == list(frame.churned)


def test_what_is_missing_or_out_of_range_only_in_new_rows(result, caplog):
    rows = {"zip": ["007", "007", "007", None, "B2"], "spend": [1e9, -1e9, np.nan, 0.9, 0.9]}
    assert list(result.predict(pd.DataFrame(rows)).fired_rules) == ["1", "", "", "", ""]
    assert "In 1 row, 'zip' has a value that mining never saw, such as 'B2'" in caplog.text


@pytest.mark.parametrize("rows", [{"zip": [np.nan], "spend": [None]}, {"zip": [], "spend": []}])
def test_columns_that_hold_nothing_need_no_type(result, rows):
    assert list(result.predict(pd.DataFrame(rows)).predicted) == [0] * len(rows["zip"])


def test_a_file_is_read_with_the_types_of_training(result, tmp_path):
    (tmp_path / "new.csv").write_text("zip,spend\n7,1\n7,NA\n")
    scored = result.predict(tmp_path / "new.csv")
    assert list(scored.zip) == ["7", "7"]
    assert list(scored.predicted) == [0, 0]


def test_the_layout_of_the_training_file_is_not_forced_on_another(customers, tmp_path):
    (tmp_path / "old.csv").write_text("Title\n" + customers.to_csv(index=False, sep="|"))
    (tmp_path / "new.csv").write_text("zip,spend\n007,0.9\n007,999\n")
    mined = sd.mine(tmp_path / "old.csv", skip_rows=1, null=["999"], target_class=1, top=1)
    assert list(mined.predict(tmp_path / "new.csv").predicted) == [1, 0]
    assert list(mined.predict(tmp_path / "old.csv").predicted) == list(customers.churned)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ({"zip": ["7"], "Spend": [1.0]}, "need the column 'spend'.*Did you mean 'Spend'"),
        ({"other": [1]}, "need 2 columns.*'zip', 'spend'"),
        ({"zip": ["7"], "spend": ["much"]}, "'spend'"),
        ({"zip": ["7"], "spend": [pd.Timestamp(0)]}, "'spend'"),
    ],
)
def test_missing_and_retyped_columns_are_named(result, rows, message):
    with pytest.raises(sd.InputError, match=message):
        result.predict(pd.DataFrame(rows))


def test_source_columns_keep_their_names_when_ours_clash(result, caplog):
    rows = {"zip": ["007"], "spend": [0.9], "predicted": ["old"], "subdisc_rule_1": [0]}
    [scored] = result.predict(pd.DataFrame(rows)).to_dict("records")
    assert (scored["predicted"], scored["predicted_"], scored["subdisc_rule_1"]) == ("old", 1, 0)
    assert "'predicted' is called 'predicted_'" in caplog.text


@pytest.mark.parametrize("name", ["o'k.parquet", "out.csv", "out.tsv", "out.csv.gz", "out.jsonl"])
def test_files(result, customers, tmp_path, name):
    written = result.predict(customers, output=tmp_path / name)
    scored = read(":memory:", "FROM '{}'".format(written.destination.replace("'", "''")))
    assert written.rows == len(customers)
    assert list(scored.columns) == [*customers.columns, *ADDED]
    assert list(scored.predicted) == list(customers.churned)
    assert [each.name for each in tmp_path.iterdir()] == [name]


def test_rows_keep_their_order_across_row_groups_and_threads(result, tmp_path):
    source, output = tmp_path / "in.parquet", tmp_path / "out.parquet"
    rows = "SELECT range AS id, '007' AS zip, 0.9 AS spend FROM range(300000)"
    duckdb.connect().execute(f"COPY ({rows}) TO '{source}' (ROW_GROUP_SIZE 10000)").close()
    result.predict(source, output=output, threads=4)
    np.testing.assert_array_equal(pd.read_parquet(output).id, np.arange(300_000))


def test_writing_a_file_does_not_import_pandas(result, customers, tmp_path):
    customers.to_csv(tmp_path / "in.csv", index=False)
    sd.Result(result.run).save(tmp_path / "rules.duckdb")
    script = (
        "import sys, subdisc_sql as sd; assert 'duckdb' not in sys.modules;"
        "sd.predict('in.csv', output='out.csv'); assert 'pandas' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert len(pd.read_csv(tmp_path / "out.csv")) == len(customers)


def test_text_cannot_run_in_a_spreadsheet_and_other_formats_keep_it(result, tmp_path, caplog):
    texts = ["=1+1", "@SUM(A1)", " +cmd", "-2+3", "\tx", "-5", "-", "a=b"]
    frame = pd.DataFrame({"=note": texts, "zip": "7", "spend": -0.5})
    result.predict(frame, output=tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(newline="") as file:
        header, *rows = csv.reader(file)
    assert header[0] == "'=note"
    assert [row[0] for row in rows] == [f"'{text}" for text in texts[:5]] + texts[5:]
    assert rows[0][2] == "-0.5"
    assert "apostrophe" in caplog.text
    result.predict(frame, output=tmp_path / "out.jsonl")
    lines = (tmp_path / "out.jsonl").read_text().splitlines()
    assert [json.loads(line)["=note"] for line in lines] == texts


@pytest.mark.parametrize(
    ("source", "output", "message"),
    [
        ("data/in.parquet", "data/../data/in.parquet", "would change the source"),
        ("data/in.parquet", "link.parquet", "would change the source"),
        ("data", "data/out.parquet", "would change the source"),
        ("*/*.parquet", "data/in.parquet", "would change the source"),
        ("data/*.parquet", "data/out.parquet", "would change the source"),
        ("data/in.parquet", "out.xlsx", "Cannot tell the format"),
        ("data/in.parquet", "nowhere/out.csv", "no folder"),
    ],
)
def test_bad_outputs_are_refused(result, customers, tmp_path, source, output, message):
    (tmp_path / "data").mkdir()
    customers.to_parquet(tmp_path / "data/in.parquet")
    (tmp_path / "link.parquet").symlink_to(tmp_path / "data/in.parquet")
    with pytest.raises(sd.InputError, match=message):
        result.predict(tmp_path / source, output=tmp_path / output)


def test_into_never_overwrites_unasked_and_never_the_source(result, customers, shop, tmp_path):
    assert result.predict(shop, into="my scores").rows == len(customers)
    with pytest.raises(sd.InputError, match="Add --replace"):
        result.predict(shop, table="customers", into="my scores", threshold=0)
    assert list(read(shop, 'FROM "my scores"').predicted) == list(customers.churned)
    result.predict(shop, table="customers", into="my scores", threshold=0, replace=True)
    assert set(read(shop, 'FROM "my scores"').predicted) == {1}
    for source in ({"table": "customers"}, {"query": "SELECT * FROM main.customers"}):
        with pytest.raises(sd.InputError, match="not marked"):
            result.predict(shop, into="Customers", replace=True, **source)
    with pytest.raises(sd.InputError, match="needs a source in a database"):
        result.predict(customers, into="scores")


def test_a_view_and_a_macro_score_later_rows_also_in_a_renamed_file(result, customers, shop):
    result.install(shop, "scores", table="customers")
    result.install(shop, "score", macro=True)
    with pytest.raises(sd.InputError, match="Add --replace"):
        result.install(shop, "scores", table="customers")
    with pytest.raises(sd.InputError, match="exists"):
        result.install(shop, "score", macro=True)
    result.install(shop, "score", macro=True, replace=True)
    moved = shop.rename(shop.with_name("moved.duckdb"))
    with duckdb.connect(moved) as connection:
        connection.execute("INSERT INTO customers VALUES ('007', 0.9, NULL)")
    for query in ("FROM scores", "FROM score('customers')"):
        scored = read(moved, query)
        assert list(scored.columns) == [*customers.columns, *ADDED]
        assert list(scored.predicted) == [*customers.churned, 1]


@pytest.mark.parametrize("name", ["shop.duckdb", "in.parquet", "in.csv"])
def test_the_exported_query_reads_what_was_mined(customers, shop, name):
    customers.to_parquet(shop.with_name("in.parquet"))
    untidy = customers.assign(zip=customers.zip + " ", spend=customers.spend.replace(0.1, "?"))
    untidy.to_csv(shop.with_name("in.csv"), index=False)
    query = sd.mine(shop.with_name(name), target_class=1, top=1).to_sql()
    assert list(read(shop, query).predicted) == list(customers.churned)


def test_a_mistyped_option_is_named(result, customers):
    with pytest.raises(sd.InputError, match="Did you mean 'threshold'"):
        result.predict(customers, treshold=0.5)
