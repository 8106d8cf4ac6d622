"""Every type of target is mined, checked and predicted alike on every engine."""

import numpy as np
import pyarrow as pa
import pytest
from support.databases import on_servers, thorough

import subdisc_sql as sd

QUESTIONS = {
    "ratio": {"target": "sum(revenue) / sum(nights)"},
    "expression": {"target": "abs(revenue / nights - 20)"},
    "huge": {"target": "revenue * 1e160 + 1e165"},
    "effect": {
        "target": "revenue",
        "treatment": "nights > 1",
        "control": "nights <= 1",
        "weight": "copies",
    },
    "slope": {"target": "revenue", "slope_on": "nights"},
    "percentile": {"target": "p80(revenue)", "count": "copies"},
    "survival": {
        "target": "abs(200 - revenue)",
        "event": "revenue > 50 OR copies = 1",
        "ignore": "nights",
        "unit": "none",
    },
}


def stays():
    random = np.random.default_rng(0)
    hotel, nights = random.choice(["a", "b", "c"], 400), random.integers(0, 5, 400)
    revenue = nights * np.where(hotel == "b", 45, 20) + random.normal(size=400) * 5
    gaps = random.random(400) < 0.03
    return pa.table(
        {
            "hotel": hotel,
            "copies": random.integers(1, 3, 400),
            "nights": nights,
            "revenue": pa.array(revenue.round(2), mask=gaps),
        }
    )


@pytest.mark.parametrize("question", [*(x for x in QUESTIONS if x != "huge"), *thorough("huge")])
@on_servers
def test_a_question(database, question):
    rows, options = stays(), {**QUESTIONS[question], "top": 1, "depth": 1}
    table, connection = database.load(rows), database.connection
    found, expected = sd.mine(table, connection=connection, **options), sd.mine(rows, **options)
    assert [rule.text for rule in found.rules] == [rule.text for rule in expected.rules] != []
    for figure in ("size", "mean", "interval", "p_value", "votes"):
        assert getattr(found.rules[0], figure) == pytest.approx(getattr(expected.rules[0], figure))
    assert found.rules[0].curve == expected.rules[0].curve
    checked = sd.check(table, connection=connection, run=found)
    assert checked.to_dict()["rules"][0]["p_value"] == pytest.approx(found.rules[0].p_value)
    assert vars(checked.performance) == pytest.approx(
        vars(sd.check(rows, run=expected).performance)
    )
    predicted = found.predict(table, connection=connection).predicted
    assert sorted(predicted) == pytest.approx(sorted(expected.predict(rows).predicted))


@on_servers
def test_the_sql_of_a_page_leaves_out_what_is_not_finite(database):
    fee = np.arange(200) % 10 / 10
    spend = np.where(np.arange(200) < 9, [np.nan, np.inf, -np.inf, np.nan] * 50, 9 * (fee > 0.6))
    table = database.load(pa.table({"fee": fee, "spend": spend + np.arange(200) % 3}))
    found = sd.mine(table, connection=database.connection, target="avg(spend)", top=1, depth=1)
    population, [rule] = found.run.population, found.rules
    assert "CAST('Infinity'" not in population
    for condition, rows in ((population, 191), (f"{population} AND {rule.predicate}", rule.size)):
        assert database.run(f"SELECT count(*) FROM {table} WHERE {condition}") == [(rows,)]
