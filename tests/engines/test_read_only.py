"""Any engine gives the same answers without scratch tables. Trino's whole suite runs so."""

import numpy as np
import pyarrow as pa
import pytest
from sqlglot import parse_one
from support.databases import SERVERS
from support.orders import plain_orders
from support.traffic import shoppers, traffic_to

import subdisc_sql as sd
from subdisc_sql.engines.base import Engine
from subdisc_sql.queries.build import aliased
from subdisc_sql.sources.databases import open_engine

CLASSES = {"target": "late", "ignore": ["copies", "cost"], "depth": 2, "top": 2}
QUESTIONS = {
    "default": {},
    "covering": {"refine": False, "top": 4},
    "numeric covering": {"target": "cost", "ignore": ["copies"], "refine": False},
    "weighted covering": {"weight": "copies", "ignore": ["cost"], "refine": False},
    "apriori-c": {"method": "apriori-c"},
    "ripper": {"method": "ripper"},
    "farni": {"method": "farni", "terms": 2},
    "fprism": {"method": "fprism", "terms": 2},
    "holdout": {"holdout": 0.3},
}
SERVER = {each.values[0]: each.marks for each in SERVERS}


@pytest.fixture
def forbid_scratch_tables(monkeypatch):
    return lambda: monkeypatch.setattr(Engine, "has_scratch_tables", False)


@pytest.mark.parametrize(
    ("database", "question"),
    [
        *(("duck", each) for each in QUESTIONS),
        *(pytest.param("clickhouse", each, marks=SERVER["clickhouse"]) for each in QUESTIONS),
        pytest.param("spark", "covering", marks=SERVER["spark"]),
    ],
    indirect=["database"],
)
def test_the_same_rules_and_nothing_is_written(database, question, forbid_scratch_tables):
    table = database.load(plain_orders())

    def mined():
        found = sd.mine(table, connection=database.connection, **CLASSES | QUESTIONS[question])
        return [(rule.text, rule.size, round(rule.quality, 9)) for rule in found.rules]

    expected = mined()
    forbid_scratch_tables()
    with traffic_to(table, database.dialect) as traffic:
        assert mined() == expected != []
    assert [x for x in traffic.texts if x.startswith(("CREATE", "INSERT", "DROP"))] == []


@pytest.mark.parametrize("options", [{"refine": False}, {"method": "fprism", "terms": 3}])
def test_a_longer_list_adds_no_scan_to_a_statement(duck, forbid_scratch_tables, options):
    table = duck.load(shoppers(600))
    forbid_scratch_tables()
    with traffic_to(table) as traffic:
        found = sd.mine(table, connection=duck.connection, depth=2, **options)
    assert len(found.rules) > 3
    assert max(traffic.scans_each) <= 3


def test_nan_is_missing_in_the_rows_that_earlier_rules_cover(duck, forbid_scratch_tables):
    x, half = np.tile([np.nan, 1.5, 2.5, 7.5], 100), np.arange(400) // 4 % 2
    table = duck.load(pa.table({"x": x, "half": half, "y": (x > 5) | (np.isnan(x) & (half == 0))}))

    def mined():
        options = {"method": "apriori-sd", "target_class": True, "unit": "none"}
        found = sd.mine(table, connection=duck.connection, **options)
        return [(rule.text, rule.size, round(rule.quality, 9)) for rule in found.rules]

    expected = mined()
    forbid_scratch_tables()
    assert mined() == expected
    assert any("missing" in text for text, *_ in expected[1:])


def test_a_query_is_refused_only_if_its_rows_vary(duck, forbid_scratch_tables):
    table = duck.load(plain_orders())
    forbid_scratch_tables()

    def frozen(fields):
        query = aliased(parse_one(f"SELECT {fields}, late FROM {table}", "duckdb"))
        with open_engine(duck.connection, write=False) as engine:
            return Engine.freeze(engine, query)[0] is query

    # A parallel sum varies in this way.
    assert frozen("cost * (1 + 1e-15 * random()) AS x")
    for varying in ("1e9 * random() AS x", "random() < 0.5 AS x", "uuid() AS x"):
        with pytest.raises(sd.InputError, match="other rows each time"):
            frozen(varying)
