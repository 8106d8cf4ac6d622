"""A warehouse bills each scan and is slow to start a statement, so a default run's are counted."""

import re
import subprocess
import sys

import duckdb
import pyarrow.parquet as pq
import pytest
from support.traffic import Traffic, shoppers, traffic_to

import subdisc_sql as sd


@pytest.mark.parametrize(
    ("text", "scans"),
    [
        ("SELECT count(*) FROM s.shop", 1),
        ("SELECT x FROM shop UNION ALL SELECT y FROM (SELECT y FROM shop) AS t", 2),
        ("WITH t AS (SELECT * FROM shop) SELECT * FROM t, t AS u", 2),
        ("CREATE TEMPORARY TABLE copy AS SELECT * FROM read_parquet('/a/shop.parquet')", 1),
        ("SELECT x FROM shop GROUP BY x LIMIT 5", 1),
        ("SELECT max(x) FROM (SELECT x FROM shop LIMIT 1000) AS t", 0),
        ("SELECT * FROM tables WHERE name = 'shop'", 0),
        ("DESCRIBE SELECT * FROM shop", 0),
    ],
)
def test_scans_are_told_from_a_statements_text(text, scans):
    assert Traffic("shop", texts=[text]).scans == scans


def test_a_view_is_scanned_when_it_is_read():
    texts = ["CREATE VIEW v AS SELECT * FROM shop", "SELECT count(*) FROM v"]
    assert Traffic("shop", texts=texts).scans_each == [0, 1]


@pytest.mark.parametrize(
    ("rows", "is_sampled", "statements", "scans"),
    [(2000, False, 48, 14), (200_000, True, 64, 13)],
)
def test_a_default_run_reads_its_source_few_times(rows, is_sampled, statements, scans):
    with duckdb.connect(config={"threads": 2}) as connection:
        connection.from_arrow(shoppers(rows)).create("shop")
        with traffic_to("shop") as traffic:
            result = sd.mine("shop", connection=connection)
    assert {each.column for each in result.rules[0].conditions} == {"plan", "calls"}
    assert any(re.search(r"2147483647\)* < ", text) for text in traffic.reading) == is_sampled
    assert traffic.statements <= statements
    assert 0 < len(traffic.reading) == traffic.scans <= scans


def test_a_default_run_on_classes_imports_neither_scipy_nor_pandas(tmp_path):
    pq.write_table(shoppers(500), tmp_path / "shop.parquet")
    script = "import subdisc_sql as sd, sys; print(sd.mine('shop.parquet').drivers, *sys.modules)"
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert "Driver(" in printed
    assert not {"scipy", "pandas"} & set(printed.split())
