"""A store of the format before this one, on each server."""

import gzip
from pathlib import Path

import duckdb
import pytest
from support.databases import on_servers
from support.made_runs import made_run

import subdisc_sql as sd
from subdisc_sql.sources.databases import open_engine
from subdisc_sql.store.schema import run_script
from subdisc_sql.store.tables import RuleTables

OLD = Path(__file__).parents[1] / "store"
DROP = {"clickhouse": "DROP DATABASE IF EXISTS subdisc"}


def copy_one_run(path, database):
    database.run(DROP.get(database.dialect, "DROP SCHEMA IF EXISTS subdisc CASCADE"))
    with duckdb.connect(path) as old, open_engine(database.connection, write=True) as engine:
        tables = RuleTables(engine)
        run_script(engine, [(OLD / "format_2.sql").read_text()])
        run = "run_id = (SELECT run_id FROM subdisc.runs WHERE name = 'holdout')"
        names = "SELECT table_name FROM duckdb_tables() WHERE schema_name = 'subdisc'"
        for (name,) in old.execute(names).fetchall():
            found = old.sql(f"FROM subdisc.{name} WHERE {'TRUE' if name == 'meta' else run}")
            tables.insert(
                name, [dict(zip(found.columns, x, strict=True)) for x in found.fetchall()]
            )


@on_servers
def test_an_interrupted_upgrade_loses_nothing_and_is_repeated(database, interrupt_at, tmp_path):
    if database.dialect == "trino":
        pytest.skip("no release wrote an older format there")
    path = tmp_path / "old.duckdb"
    path.write_bytes(gzip.decompress((OLD / "format_2.duckdb.gz").read_bytes()))
    earlier, later = sd.load(path, "holdout").run, sd.Result(made_run(1))
    copy_one_run(path, database)
    store = database.connection
    with interrupt_at("CREATE TABLE .*series"), pytest.raises(KeyboardInterrupt):
        later.save(store)
    assert database.run("SELECT format_version FROM subdisc.meta") == [(2,)]
    assert sd.load(store).run == earlier
    assert later.save(store).run == sd.load(store).run
    assert database.run("SELECT max(format_version) FROM subdisc.meta") == [(3,)]
    assert sd.load(store, "holdout").run == earlier
    units = database.run("SELECT units FROM subdisc.latest_rules ORDER BY rank")
    assert units == [(rule.units,) for rule in later.rules]
    assert database.run("SELECT count(*) FROM subdisc.compared_segments") == [(0,)]
