"""A dry run says what would be read and about how often. It reads no row, and writes nothing."""

from pathlib import Path

import duckdb
import pyarrow.parquet as pq
import pytest
from support.cli import subdisc
from support.related import connected, shop
from support.traffic import shoppers, traffic_to

import subdisc_sql as sd

ROWS = shoppers(400)
QUESTIONS = {
    "mine": {},
    "describe": {},
    "measure": {"rule": "age > 50"},
    "compare": {"metric": "sum(spend)", "before": "calls < 3", "after": "calls >= 3"},
    "evaluate": {"folds": 2},
    "audit": {"sensitive": "churned"},
    "protect": {"sensitive": "churned", "output": "safe.csv"},
}


@pytest.fixture
def connection():
    with duckdb.connect() as connection:
        connection.from_arrow(ROWS).create("shop")
        connection.execute("CREATE VIEW trap AS SELECT *, error('Read ' || age) AS x FROM shop")
        yield connection


def is_near(planned, counted):
    return counted / 1.6 <= planned <= 1.6 * counted


@pytest.mark.parametrize("question", QUESTIONS)
def test_no_question_reads_a_row_or_writes_a_file(question):
    pq.write_table(ROWS, "shop.parquet")
    flags = [f"--{name}={value}" for name, value in QUESTIONS[question].items()]
    with traffic_to("shop.parquet") as traffic:
        done = subdisc(question, "shop.parquet", *flags, "--dry-run", "--format", "json")
    [table] = done.json()["tables"]
    assert (table["rows"], table["columns"]) == (400, ROWS.column_names)
    assert table["bytes"] == Path("shop.parquet").stat().st_size
    assert traffic.statements
    assert traffic.scans == 0
    assert [each.name for each in Path().iterdir()] == ["shop.parquet"]


@pytest.mark.parametrize("source", [{"table": "trap"}, {"query": "SELECT * FROM trap"}])
def test_a_view_or_query_is_not_run_and_would_be_copied_once(connection, source):
    [table] = sd.mine(None, connection=connection, dry_run=True, **source).tables
    assert (table.columns, table.rows, table.scans) == ((*ROWS.column_names, "x"), None, 1)
    with pytest.raises(sd.InputError, match="Read "):
        sd.mine(None, connection=connection, **source)


def test_a_text_file_is_not_loaded():
    Path("broken.csv").write_bytes(b"\xff\xfe\x00\xd8" * 500)
    done = subdisc("mine", "broken.csv", "--dry-run")
    assert "mine would read broken.csv once." in done.out
    assert "2.0 kB" in done.out
    assert subdisc("mine", "broken.csv").code == 2


@pytest.mark.parametrize("question", [each for each in QUESTIONS if each != "protect"])
def test_the_estimate_is_near_the_counted_scans(connection, question):
    ask, options = getattr(sd, question), QUESTIONS[question] | {"connection": connection}
    [table] = ask("shop", dry_run=True, **options).tables
    with traffic_to("shop") as traffic:
        ask("shop", **options)
    assert table.rows == 400
    assert is_near(table.scans, traffic.scans), (table.scans, traffic.scans)


def test_related_tables_are_listed_also_when_a_run_brings_them():
    with connected(shop()) as connection:
        options = {"connection": connection, "related": "orders", "target": "churned"}
        options["time_column"] = "orders.placed"
        _, orders = sd.mine("customers", dry_run=True, **options).tables
        with traffic_to("orders") as traffic:
            sd.mine("customers", **options)
        rule = {"rule": "count(orders) > 3"}
        run = sd.measure("customers", **rule, **options)
        checked = sd.check("customers", run=run, connection=connection, dry_run=True)
    assert (orders.role, orders.rows) == ("related", 720)
    assert is_near(orders.scans, traffic.scans), (orders.scans, traffic.scans)
    assert [each.table.split()[0] for each in checked.tables] == ["customers", "orders"]


def test_every_table_of_a_question_is_listed():
    Path("parts/year=2024").mkdir(parents=True)
    for name in ("a", "parts/year=2024/1", "parts/year=2024/2"):
        pq.write_table(ROWS, f"{name}.parquet")

    def listed(plan):
        return [(each.role, each.rows) for each in plan.tables]

    compared = sd.compare("a.parquet", "parts", metric="count(*)", dry_run=True)
    assert listed(compared) == [("source", 400), ("after", 800)]
    assert compared.tables[1].columns[-1] == "year"
    tested = sd.evaluate("parts", test=ROWS, dry_run=True)
    assert listed(tested) == [("source", 800), ("test", 400)]
    audited = sd.audit("a.parquet", "churned", original="parts", dry_run=True)
    assert listed(audited) == [("source", 400), ("original", 800)]
    assert "about" in str(audited)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"table": "shops"}, "shop"),
        ({"dept": 2}, "depth"),
        ({"depth": 0}, "depth"),
    ],
)
def test_a_bad_call_is_refused(connection, options, complaint):
    with pytest.raises(sd.InputError, match=complaint):
        sd.mine(None, connection=connection, dry_run=True, **options)
