import subprocess
import sys
from pathlib import Path

import duckdb
import pytest
from support.cli import subdisc
from support.orders import plain_orders

import subdisc_sql as sd
from subdisc_sql.queries.build import literal
from subdisc_sql.sources.databases import is_database, open_database

CLASSES = {"target": "late", "ignore": ["copies", "cost"], "depth": 2, "top": 2}

pytestmark = pytest.mark.usefixtures("own_databases")


def write_database(path, *statements):
    with duckdb.connect(path) as connection:
        connection.from_arrow(plain_orders()).create("orders")
        for statement in statements:
            connection.execute(statement)
    return path


def sizes(result):
    return [(rule.text, rule.size, rule.positives) for rule in result.rules]


@pytest.fixture(scope="module")
def expected():
    return sizes(sd.mine(plain_orders(), **CLASSES))


def test_a_lone_table_needs_no_name_and_the_file_no_suffix_and_it_is_unchanged(tmp_path, expected):
    path = write_database(tmp_path / "shop")
    before = path.read_bytes()
    assert sizes(sd.mine(path, **CLASSES)) == expected
    assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]


def test_several_tables_are_listed(tmp_path):
    path = write_database(tmp_path / "shop.duckdb", 'CREATE VIEW "late ones" AS FROM orders')
    with pytest.raises(sd.InputError, match=r'2 tables .*"late ones", orders.*--table'):
        sd.mine(path)


@pytest.mark.parametrize(
    "name",
    ["ORDERS", "main.orders", "shop.orders", 'sales."a.b"', 'shop.sales."a.b"', "x y", "c.d"],
)
def test_ways_to_name_a_table(tmp_path, name):
    views = [f"CREATE VIEW {view} AS FROM orders" for view in ('sales."a.b"', '"x y"', '"c.d"')]
    path = write_database(tmp_path / "shop.duckdb", "CREATE SCHEMA sales", *views)
    with open_database(path, {"table": name}) as relation:
        assert relation.count_where([literal(True)]) == [240]


def test_a_name_is_never_run_as_sql(tmp_path):
    path = write_database(tmp_path / "shop.duckdb")
    for name in ("orders; DROP TABLE orders", "range(10)", "orders USING SAMPLE 5", ""):
        with pytest.raises(sd.InputError, match="No table"):
            sd.mine(path, table=name)


def test_an_attached_database(tmp_path, expected):
    with duckdb.connect() as connection:
        connection.execute(f"ATTACH '{write_database(tmp_path / 'shop.duckdb')}' (READ_ONLY)")
        assert sizes(sd.mine("shop.orders", connection=connection, **CLASSES)) == expected


def test_a_column_named_rowid_is_not_the_row_number(duck):
    rows = plain_orders().rename_columns({"size": "rowid"})
    found = sd.mine(duck.load(rows), connection=duck.connection, **CLASSES)
    assert sizes(found) == sizes(sd.mine(rows, **CLASSES))


def test_an_open_transaction_is_left_to_the_caller(tmp_path):
    with duckdb.connect(write_database(tmp_path / "shop.duckdb")) as connection:
        connection.execute("BEGIN; INSERT INTO orders FROM orders")
        result = sd.mine("orders", connection=connection, **CLASSES).save(connection)
        assert result.to_dict()["rows"] == 480
        connection.execute("ROLLBACK")
        assert connection.execute("SELECT table_name FROM duckdb_tables()").fetchall() == [
            ("orders",)
        ]


def test_the_store_and_the_predictions_in_the_file_of_the_data(tmp_path):
    path = write_database(tmp_path / "shop.duckdb")
    for command in (["mine"], ["mine"], ["predict", "--into", "scored"]):
        assert subdisc(*command, path, "--store", path).code == 0
    with duckdb.connect(path) as connection:
        counts = "SELECT (SELECT count(*) FROM subdisc.runs), count(predicted) FROM scored"
        assert connection.execute(counts).fetchall() == [(2, 240)]


def test_one_file_can_be_open_twice(tmp_path):
    path = write_database(tmp_path / "shop.duckdb")
    with open_database(path, {}) as first:
        with open_database(path, {}) as second:
            assert second.columns == first.columns
        [(spill_folder,)] = first.engine.rows("SELECT current_setting('temp_directory')")
        assert Path(spill_folder).is_dir()
    assert not Path(spill_folder).exists()


def test_predicting_into_a_missing_file_does_not_create_it(tmp_path):
    with pytest.raises(sd.InputError, match="No file"):
        sd.mine(plain_orders(), **CLASSES).predict(tmp_path / "shop.duckdb", into="scored")
    assert not list(tmp_path.iterdir())


def test_a_file_that_this_process_has_open(tmp_path):
    path = write_database(tmp_path / "shop.duckdb")
    with duckdb.connect(path), pytest.raises(sd.InputError, match="connection="):
        sd.mine(path)


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("missing.duckdb", {}, "No file"),
        ("shop.duckdb", {"table": "orders", "query": "FROM orders"}, "not both"),
        ("orders", {"connection": object()}, "must be of DuckDB, psycopg 3"),
    ],
)
def test_bad_calls(tmp_path, monkeypatch, source, options, message):
    monkeypatch.chdir(write_database(tmp_path / "shop.duckdb").parent)
    with pytest.raises(sd.InputError, match=message):
        sd.mine(source, **options)
    assert [path.name for path in tmp_path.iterdir()] == ["shop.duckdb"]


def test_text_that_mentions_ducks_is_no_database(tmp_path):
    path = tmp_path / "birds.csv"
    path.write_text("species,DUCK,GOOSE\na,1,2\n")
    assert not is_database(path, {})


def test_recognising_an_address_imports_no_driver():
    program = (
        "import sys; from subdisc_sql.sources.databases import is_database, open_database;"
        "assert all(is_database(each, {}) for each in ('postgres://h/d', 'sc://h', 'local[*]'));"
        "assert not {'psycopg', 'pyspark'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
