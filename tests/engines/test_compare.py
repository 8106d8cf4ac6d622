"""A metric's move gets the same account on every engine."""

import pyarrow as pa
import pytest
from support.databases import on_servers
from support.moves import WEEKS, orders, scaled, thinned, totals

import subdisc_sql as sd

RAW = thinned(scaled(orders(2000), "region == 'north'", 2), "plan == 'pro'", 0.4)


@pytest.mark.parametrize("frame", [RAW, totals(RAW)], ids=["raw", "totals"])
@on_servers
def test_a_move(database, frame):
    rows = pa.Table.from_pandas(frame, preserve_index=False)
    options = {"metric": "sum(revenue) / sum(visits)", "depth": 1, **WEEKS}
    found = sd.compare(database.load(rows), connection=database.connection, **options)
    expected = sd.compare(rows, **options)
    assert {rule.text for rule in expected.rules} == {"region = north", "plan = pro"}
    assert [rule.text for rule in found.rules] == [rule.text for rule in expected.rules]
    for figure in ("size", "before", "after", "rate_effect", "mix_effect", "p_value"):
        assert [getattr(rule, figure) for rule in found.rules] == pytest.approx(
            [getattr(rule, figure) for rule in expected.rules]
        )
