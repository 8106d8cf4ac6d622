"""Related tables give the same values, and the same answer, on every engine."""

import pandas as pd
import pyarrow as pa
import pytest
from support.databases import fresh_name, on_servers, thorough
from support.related import DAY, RULES, TIME_COLUMNS, assert_same_values, by_hand, shop

import subdisc_sql as sd

TABLES = shop()


@on_servers
@pytest.mark.parametrize("as_of", thorough(DAY, "renewal"))
def test_every_aggregate_equals_sql_written_by_hand(database, as_of):
    related = {name: database.load(rows) for name, rows in TABLES.items()}
    source, connection = related.pop("customers"), database.connection
    join = [f"{each}.customer_id = id" for each in ("orders", "tickets")]
    options = {"related": related, "join": join, "time_column": TIME_COLUMNS, "as_of": as_of}
    result = sd.measure(source, RULES, connection=connection, target="churned", **options)
    expected, view = by_hand(TABLES, as_of), fresh_name()
    if as_of == DAY:
        assert_same_values(result.predict(source, connection=connection), expected)
    rows = database.run(result.to_sql(database.dialect))
    names = [*TABLES["customers"].column_names, *(each.name for each in result.run.derived)]
    assert_same_values(pd.DataFrame([row[: len(names)] for row in rows], columns=names), expected)
    result.install(connection, view)
    assert database.run(f"SELECT count(*) FROM {view}") == [(len(expected),)]
    for rule in result.rules[2::6]:
        counted = database.run(f"SELECT count(*) FROM {source} WHERE {rule.predicate}")
        assert counted == [(rule.size,)]


@on_servers
def test_mining_gives_the_answer_that_duckdb_does(database):
    tables = shop(500)
    is_idle = by_hand(tables, DAY).sort_values("id")["count(orders)"] < 3
    people = tables["customers"].select(["id"]).append_column("churned", pa.array(is_idle))
    orders = tables["orders"].select(["customer_id", "placed", "status"])
    orders = orders.set_column(1, "placed", orders["placed"].cast(pa.string()))
    source, related = database.load(people), {"orders": database.load(orders)}
    options = {"target": "churned", "as_of": DAY}
    there = sd.mine(source, connection=database.connection, related=related, **options)
    here = sd.mine(people, related={"orders": orders}, **options)
    assert [(x.text, x.size) for x in there.rules] == [(x.text, x.size) for x in here.rules] != []
    assert [x for x in there.notes if "kept" in x] == [x for x in here.notes if "kept" in x]


@pytest.mark.engines
def test_postgres_declares_its_keys(postgres):
    staff, sales = fresh_name(), fresh_name()
    postgres.run(f"CREATE TABLE {staff} (site INT, badge INT, PRIMARY KEY (badge, site))")
    postgres.run(f"CREATE TABLE {sales} (a INT, b INT, FOREIGN KEY (b, a) REFERENCES {staff})")
    postgres.run(f"INSERT INTO {staff} VALUES (1, 2); INSERT INTO {sales} VALUES (1, 2), (1, 2)")
    [joined] = sd.describe(staff, connection=postgres.connection, related={"s": sales}).related
    assert joined.join == "s.b = source.badge AND s.a = source.site"
