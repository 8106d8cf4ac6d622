"""A metric's move gets the same account on every engine."""

import pyarrow as pa
import pytest
from support.databases import on_servers, thorough
from support.histories import daily_orders, raised
from support.moves import WEEKS, as_if_large, orders, scaled, shoppers, thinned, totals, with_noise

import subdisc_sql as sd

RAW = thinned(scaled(orders(2000), "region == 'north'", 2), "plan == 'pro'", 0.4)


@pytest.mark.parametrize("shape", ["raw", *thorough("totals", "large")])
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


@pytest.mark.parametrize("is_large", [False, True], ids=["small", "large"])
@on_servers
@pytest.mark.thorough
def test_a_move_among_units(database, is_large, monkeypatch):
    frame = scaled(shoppers("each"), "region == 'north'", 2.5)
    frame["customer_id"] = frame.customer_id.astype("Int64").mask(frame.index % 10 == 0)
    if is_large:
        as_if_large(monkeypatch, "screened", "sampled")
    rows = pa.Table.from_pandas(frame, preserve_index=False)
    options = {"metric": "sum(revenue) / sum(visits)", "depth": 1, **WEEKS}
    found = sd.compare(database.load(rows), connection=database.connection, **options).run
    expected = sd.compare(rows, **options).run
    assert (found.unit, found.units) == ("customer_id", expected.units)
    assert found.move.change_margin == pytest.approx(expected.move.change_margin)
    [segment], [same] = found.segments, expected.segments
    assert (segment.text, segment.units) == ("region = north", same.units)
    # Each engine hashes the units in its own way, and so draws another sample.
    assert is_large or segment.p_value == pytest.approx(same.p_value, rel=1e-6, abs=0)


@pytest.mark.parametrize(
    "metric", ["sum(revenue)", *thorough("sum(revenue) / count(distinct customer)", "p75(revenue)")]
)
@on_servers
def test_a_move_over_time(database, metric):
    frame = raised(daily_orders(42, 200), "at >= '2024-01-24' and region == 'north'", 3)
    frame = frame.rename(columns={"at": "ordered_at"}).assign(customer=frame.index * 7919 % 1009)
    frame["ordered_at"] = frame.ordered_at.astype("datetime64[us]")
    rows = pa.Table.from_pandas(frame, preserve_index=False)
    options = {"metric": metric, "over": "ordered_at", "depth": 1}
    found = sd.compare(database.load(rows), connection=database.connection, **options).to_dict()
    expected = sd.compare(rows, **options).to_dict()
    assert found["changed_at"] == expected["changed_at"] == "2024-01-24"
    assert [x["text"] for x in found["rules"]] == [x["text"] for x in expected["rules"]] != []
    for own, same in ((found, expected), (found["rules"][0], expected["rules"][0])):
        assert own["contribution"] == pytest.approx(same["contribution"])
        for point, other in zip(own["series"], same["series"], strict=True):
            assert point == pytest.approx(other)
