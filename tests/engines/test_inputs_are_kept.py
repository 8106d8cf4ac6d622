"""--replace takes only what subdisc wrote, and no written file is one that was read."""

import duckdb
import pyarrow.parquet as pq
import pytest
from support.cli import subdisc
from support.databases import fresh_name
from support.orders import plain_orders

import subdisc_sql as sd

ROWS = plain_orders()
STORED = "ENGINE = MergeTree ORDER BY tuple()"


@pytest.fixture(scope="module")
def result():
    return sd.mine(ROWS, target="late", ignore=["copies", "cost"], method="top-k", depth=1, top=1)


def size(database, table):
    return database.run(f"SELECT count(*) FROM {table}")[0][0]


def test_only_what_subdisc_wrote_is_replaced(database, result, interrupt_at):
    source, other, own = database.load(ROWS), database.load(ROWS[:7]), fresh_name()
    users_view, own_view, view_of_own = fresh_name(), fresh_name(), fresh_name()
    database.run(f"CREATE VIEW {users_view} AS SELECT * FROM {other}")
    given = {"connection": database.connection, "replace": True}
    result.predict(other, into=own, **given)
    result.install(database.connection, own_view, table=other)
    for name in (source, other, users_view, own_view):
        with pytest.raises(sd.InputError, match="not marked"):
            result.predict(source, into=name, **given)
    for name in (other, users_view, own):
        with pytest.raises(sd.InputError, match="not marked"):
            result.install(database.connection, name, table=source, replace=True)
    writing = f"(?s)^CREATE(?=.*{source}).*fired_rules"
    with interrupt_at(writing), pytest.raises(KeyboardInterrupt):
        result.predict(source, into=own, **given)
    assert [size(database, each) for each in (other, users_view, own, own_view)] == [7] * 4

    assert result.predict(source, into=own, **given).rows == len(ROWS)
    database.run(f"CREATE VIEW {view_of_own} AS SELECT * FROM {own} WHERE size > 1000")
    for rows in ({"table": own}, {"table": view_of_own}, {"query": f"SELECT * FROM {own} LIMIT 0"}):
        with pytest.raises(sd.InputError, match="is the source"):
            result.predict(None, into=own, **rows, **given)
    with pytest.raises(sd.InputError, match="is the source"):
        result.install(database.connection, own_view, table=own_view, replace=True)
    assert size(database, own) == len(ROWS)


@pytest.mark.engines
def test_postgres_partitions_are_kept(postgres, result):
    rows, given = postgres.load(ROWS), {"connection": postgres.connection, "replace": True}
    whole, part, scores, own = (fresh_name() for _ in range(4))
    postgres.run(f"CREATE TABLE {whole} (LIKE {rows}) PARTITION BY RANGE (size)")
    postgres.run(f"CREATE TABLE {part} PARTITION OF {whole} DEFAULT")
    postgres.run(f"INSERT INTO {whole} SELECT * FROM {rows}")
    with pytest.raises(sd.InputError, match="not marked"):
        result.predict(whole, into=part, **given)
    result.predict(whole, into=own, **given)
    postgres.run(f"CREATE TABLE {scores} (LIKE {own}) PARTITION BY RANGE (size)")
    postgres.run(f"ALTER TABLE {scores} ATTACH PARTITION {own} DEFAULT")
    with pytest.raises(sd.InputError, match="is the source"):
        result.predict(scores, into=own, **given)
    assert size(postgres, whole) == size(postgres, scores) == len(ROWS)


@pytest.mark.engines
def test_clickhouse_tables_behind_others_and_copies_are_kept(clickhouse, result):
    local, given = clickhouse.load(ROWS), {"connection": clickhouse.connection, "replace": True}
    own, copy, merged = (fresh_name() for _ in range(3))
    result.predict(local, into=own, **given)
    clickhouse.run(f"CREATE TABLE {copy} AS {own}")
    clickhouse.run(f"CREATE TABLE {merged} AS {own} ENGINE = Merge(default, '^({local}|{own})$')")
    for name, reason in ((local, "not marked"), (copy, "not marked"), (own, "is the source")):
        with pytest.raises(sd.InputError, match=reason):
            result.predict(merged, into=name, **given)
    assert size(clickhouse, merged) == 2 * len(ROWS)


def test_a_macro_of_the_users_is_kept(result):
    with duckdb.connect() as connection:
        connection.execute("CREATE SCHEMA s; CREATE MACRO s.score(t) AS TABLE SELECT 42")
        for name in ("S.Score", "memory.s.score"):
            with pytest.raises(sd.InputError, match="not marked"):
                result.install(connection, name, macro=True, replace=True)
        for _ in range(2):
            result.install(connection, "score", macro=True, replace=True)
        assert connection.execute("FROM s.score(1)").fetchall() == [(42,)]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """kept.parquet, with many ways to reach it, beside other.parquet."""
    monkeypatch.chdir(tmp_path)
    for name in ("kept", "other"):
        pq.write_table(ROWS, f"{name}.parquet")
    (tmp_path / "links").mkdir()
    (tmp_path / "links/a.parquet").symlink_to(tmp_path / "kept.parquet")
    with duckdb.connect("views.duckdb") as connection:
        connection.execute(
            """CREATE VIEW near AS FROM 'kept.parquet'; CREATE VIEW far AS FROM near;
            CREATE MACRO rows_of(path) AS TABLE FROM read_parquet(path);
            CREATE MACRO named(stem) AS TABLE FROM read_parquet(stem || '.parquet');
            CREATE VIEW harmless AS FROM rows_of('other.parquet'), range(1)"""
        )
    before = (tmp_path / "kept.parquet").read_bytes()
    yield tmp_path
    assert (tmp_path / "kept.parquet").read_bytes() == before


@pytest.mark.parametrize(
    ("source", "options"),
    [
        ("links", {}),
        ("l*", {}),
        ("other.parquet", {"query": "FROM t UNION ALL FROM 'kept.parquet'"}),
        ("other.parquet", {"query": "FROM read_parquet(['other.parquet', 'k*.parquet'])"}),
        ("other.parquet", {"query": "FROM read_parquet('links/' || 'a.parquet')"}),
        ("other.parquet", {"where": "size IN (SELECT size FROM 'kept.parquet')"}),
        ("views.duckdb", {"table": "far"}),
        ("views.duckdb", {"query": "FROM query_table('far')"}),
        ("views.duckdb", {"query": "FROM query('FROM far')"}),
        ("views.duckdb", {"query": "FROM rows_of('kept.parquet')"}),
        ("views.duckdb", {"query": "FROM named('kept')"}),
    ],
)
def test_a_file_that_is_read_is_never_written(folder, result, source, options):
    with pytest.raises(sd.InputError, match=r"change the source|cannot be told"):
        sd.rows(source, 1, run=result, output="kept.parquet", **options)


def test_the_file_behind_a_lazy_frame_is_never_written(folder, result):
    import polars as pl
    from pyarrow.dataset import dataset

    for scan in (duckdb.read_parquet, pl.scan_parquet, dataset):
        with pytest.raises(sd.InputError, match="change the source"):
            result.predict(scan("kept.parquet"), output="kept.parquet")


@pytest.mark.parametrize(
    "database",
    [pytest.param(x, marks=pytest.mark.engines) for x in ("clickhouse", "spark")],
    indirect=True,
)
def test_a_file_behind_a_servers_view_is_never_written(folder, database, result):
    path, view = folder / "kept.parquet", fresh_name()
    rows = f"parquet.`{path}`" if database.dialect == "spark" else f"file('{path}')"
    database.run(f"CREATE VIEW {view} AS SELECT * FROM {rows}")
    with pytest.raises(sd.InputError, match="change the source"):
        result.predict(view, connection=database.connection, output=path)
    earlier = folder / "other.parquet"
    assert result.predict(view, connection=database.connection, output=earlier).rows == len(ROWS)


def test_an_earlier_output_that_is_not_read_is_overwritten(folder, result):
    (folder / "out.csv").write_text("old")
    assert result.predict("views.duckdb", table="harmless", output="out.csv").rows == len(ROWS)


def test_no_other_output_takes_the_place_of_an_input(folder):
    (folder / "page.html").write_text("x,y\n1,a\n2,b\n")
    (folder / "page.csv").symlink_to("page.html")
    far = ["views.duckdb", "--table", "far", "--sensitive", "late"]
    for arguments in (
        ["mine", "page.csv", "--report", "page.html", "--no-store"],
        ["protect", *far, "--output", "kept.parquet"],
        ["audit", *far, "--exposed", "kept.parquet", "--no-store"],
    ):
        assert "change the source" in subdisc(*arguments).err
    assert (folder / "page.csv").read_text().startswith("x,y")
