"""Every engine mines a large table that is there several times over as DuckDB does, in place."""

import pyarrow as pa
import pytest
from support.databases import on_servers, thorough
from support.traffic import shoppers, traffic_to

import subdisc_sql as sd
from subdisc_sql.inference import unit_census, unit_copies


@on_servers
@pytest.mark.parametrize("target", thorough("churned", "age * 1e0 + 40 * sign(calls - 4)"))
def test_the_same_answer_with_no_sort(database, monkeypatch, target):
    monkeypatch.setattr(unit_census, "_ROWS_PER_ROOT", 15)
    monkeypatch.setattr(unit_copies, "_FEWEST_DRAWN", 100)
    rows = pa.concat_tables([shoppers(1000)] * 3)
    table = database.load(rows)
    with traffic_to(table, database.dialect) as traffic:
        found = sd.mine(table, connection=database.connection, target=target)
    expected = sd.mine(rows, target=target)
    assert not any("subdisc_copy" in text for text in traffic.texts)
    assert found.run.units == expected.run.units == 1000
    assert found.rules
    for rule, other in zip(found.rules, expected.rules, strict=True):
        assert (rule.text, rule.size, rule.units) == (other.text, other.size, other.units)
        assert [*rule.estimate.interval] == pytest.approx([*other.estimate.interval])
