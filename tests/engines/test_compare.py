"""A metric's move gets the same account on every engine."""

import pyarrow as pa
import pytest
from support.databases import on_servers
from support.moves import WEEKS, as_if_large, orders, scaled, thinned, totals, with_noise

import subdisc_sql as sd

RAW = thinned(scaled(orders(2000), "region == 'north'", 2), "plan == 'pro'", 0.4)


@pytest.mark.parametrize("shape", ["raw", "totals", "large"])
@on_servers
def test_a_move(database, shape, monkeypatch):
    frame = {"raw": RAW, "totals": totals(RAW), "large": with_noise(RAW)}[shape]
    if shape == "large":
        as_if_large(monkeypatch, "screened", "sampled")
    rows = pa.Table.from_pandas(frame, preserve_index=False)
    options = {"metric": "sum(revenue) / sum(visits)", "depth": 1, **WEEKS}
    options["keep"] = ["x", "y"] if shape == "large" else []
    found = sd.compare(database.load(rows), connection=database.connection, **options)
    expected = sd.compare(rows, **options)
    assert {rule.text for rule in expected.rules} == {"region = north", "plan = pro"}
    assert len(found.notes) == len(expected.notes) == 2 * (shape == "large")
    assert [rule.text for rule in found.rules] == [rule.text for rule in expected.rules]
    for figure in ("size", "before", "after", "rate_effect", "mix_effect", "p_value"):
        assert [getattr(rule, figure) for rule in found.rules] == pytest.approx(
            [getattr(rule, figure) for rule in expected.rules]
        )
