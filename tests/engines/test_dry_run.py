"""On every engine, with scratch tables or without, a dry run foretells a default run's scans."""

import pyarrow as pa
import pytest
from support.databases import thorough
from support.traffic import shoppers, traffic_to

import subdisc_sql as sd
from subdisc_sql.engines.base import Engine


@pytest.mark.parametrize("may_write", [True, *thorough(False)])
@pytest.mark.parametrize("is_query", [False, *thorough(True)])
def test_it_reads_no_row_and_is_near_the_counted_scans(database, monkeypatch, may_write, is_query):
    if database.dialect == "clickhouse" and is_query and not may_write:
        pytest.skip("ClickHouse must copy a query.")
    rows = shoppers(600)
    # PostgreSQL looks through such a column to settle its kind.
    rows = rows.set_column(4, "spend", rows["spend"].cast(pa.decimal128(9, 2)))
    table = database.load(rows)
    if not may_write:
        monkeypatch.setattr(Engine, "has_scratch_tables", False)
    source = {"query": f"SELECT * FROM {table}"} if is_query else {"table": table}
    options = {"connection": database.connection, **source}
    with traffic_to(table.rpartition(".")[2], database.dialect) as dry:
        [planned] = sd.mine(None, dry_run=True, **options).tables
    with traffic_to(table.rpartition(".")[2], database.dialect) as real:
        sd.mine(None, **options)
    assert dry.scans == 0
    # ClickHouse learns whether it may have scratch tables by making one, of a constant.
    assert not [x for x in dry.texts if x.startswith(("CREATE", "INSERT")) and " FROM " in x]
    assert list(planned.columns) == rows.column_names
    assert planned.rows in (None, 600)
    assert real.scans / 1.6 <= planned.scans <= 1.6 * real.scans, (planned.scans, real.scans)
