"""A default run's statements and scans on each server."""

from support.databases import on_servers
from support.traffic import shoppers, traffic_to

import subdisc_sql as sd

# Statements, and scans of the source.
MOST = {"postgres": (52, 14), "clickhouse": (50, 16), "spark": (48, 14), "trino": (39, 35)}


@on_servers
def test_a_default_run_sends_no_more_than_it_did(database):
    table = database.load(shoppers(2000))
    with traffic_to(table, database.dialect) as traffic:
        found = sd.mine(table, connection=database.connection)
    assert {each.column for each in found.rules[0].conditions} == {"plan", "calls"}
    statements, scans = MOST[database.dialect]
    assert 0 < traffic.scans <= scans and traffic.statements <= statements, (
        traffic.statements,
        traffic.scans,
    )
