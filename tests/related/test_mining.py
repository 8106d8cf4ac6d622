"""Mining the demo's shop, and replaying the run on new rows and at a new as-of."""

import runpy
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest
import sqlglot
from support.cli import subdisc
from support.related import connected

import subdisc_sql as sd
from subdisc_sql.engines.dialects.registry import DIALECTS
from subdisc_sql.methods import mining

SHOP = runpy.run_path(Path(__file__).parents[2] / "examples/demo.py")["shop"](1500)
CUSTOMERS, ORDERS = SHOP["customers"], SHOP["orders"]
DAY, LATER = "2025-10-01", "2025-11-15"
OPTIONS = {"related": {"orders": ORDERS, "products": SHOP["products"]}, "as_of": DAY}
IDLE = "no orders in last 60 days AND plan = basic"


def is_idle(day):
    ago = (pd.Timestamp(day) - pd.to_datetime(ORDERS.ordered_on)).dt.days
    return ~CUSTOMERS.id.isin(ORDERS.customer_id[ago.between(1, 60)]) & (CUSTOMERS.plan == "basic")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The shop as files, with day-first dates, and a store that holds a run on them."""
    folder = tmp_path_factory.mktemp("shop")
    CUSTOMERS.assign(churned=CUSTOMERS.churned.astype(str).str.lower()).to_csv(
        folder / "customers.csv", index=False
    )
    days = pd.to_datetime(ORDERS.ordered_on).dt.strftime("%d/%m/%Y")
    ORDERS.assign(ordered_on=days).to_csv(folder / "orders.csv", index=False)
    SHOP["products"].to_parquet(folder / "products.parquet")
    related = ["--related", folder / "orders.csv", "--related", folder / "products.parquet"]
    question = ["--target", "churned", "--as-of", DAY, "--store", folder / "rules.duckdb"]
    assert subdisc("mine", folder / "customers.csv", *related, *question).code == 0
    return folder


@pytest.fixture(scope="module")
def mined(folder):
    return sd.load(folder / "rules.duckdb")


def test_the_planted_segments_are_found_and_their_predicates_hold_on_the_files(folder, mined):
    assert mined.rules[0].size == is_idle(DAY).sum()
    assert any("any orders with products.department = DELI" in each.text for each in mined.rules)
    segments = [*mined.rules, *(step for each in mined.drivers for step in each.steps)]
    counts = ", ".join(f"count(*) FILTER ({each.predicate})" for each in segments)
    sizes = duckdb.sql(f"SELECT {counts} FROM '{folder}/customers.csv'").fetchall()[0]
    assert [*sizes] == [each.size for each in segments]
    typed = sd.measure(CUSTOMERS, [x.text for x in segments], target="churned", **OPTIONS)
    assert [each.size for each in typed.rules] == [*sizes]


def test_the_store_keeps_the_joins_and_only_the_aggregates_in_use(folder, mined):
    with duckdb.connect(folder / "rules.duckdb", read_only=True) as store:
        joins = store.sql("SELECT table_name, column_name, joined_column FROM subdisc.joins")
        assert {*joins.fetchall()} == {
            ("orders", "customer_id", "id"),
            ("products", "id", "product_id"),
        }
        assert store.sql("SELECT value_text FROM subdisc.as_of").fetchall() == [(DAY,)]
        stored = {x for (x,) in store.sql("SELECT column_name FROM subdisc.aggregates").fetchall()}
    assert stored == mined.run.rule_set.columns.keys() - {*CUSTOMERS}


def test_every_way_to_score_follows_a_new_as_of(folder, mined, tmp_path):
    source, size = folder / "customers.csv", is_idle(LATER).sum()
    scored = mined.predict(source, as_of=LATER)
    assert scored.id.tolist() == CUSTOMERS.id.tolist()
    assert scored.fired_rules.str.match(r"1\b").tolist() == is_idle(LATER).tolist()
    assert size != mined.rules[0].size
    assert len(sd.rows(source, 1, run=mined, as_of=LATER)) == size
    assert sd.check(source, run=mined, as_of=LATER).to_dict()["rules"][0]["size"] == size
    shop, flags = tmp_path / "shop.duckdb", ["--store", folder / "rules.duckdb", "--as-of", LATER]
    with duckdb.connect(shop) as database:
        database.from_df(CUSTOMERS).create("customers")
        database.from_df(ORDERS).create("sales")
    flags += ["--related", "orders=sales"]
    assert subdisc("install", shop, "--view", "risk", "--table", "customers", *flags).code == 0
    assert subdisc("install", shop, "--macro", "risk_of", *flags).code == 0
    assert subdisc("predict", shop, "--table", "customers", "--into", "scored", *flags).code == 0
    query = subdisc("sql", *flags).out
    with duckdb.connect(shop) as database:
        for each in ("risk", "risk_of(customers)", "scored", f"({query})"):
            found = database.sql(f"FROM {each} ORDER BY id").df()
            assert found.p_true.tolist() == pytest.approx(scored.p_true.tolist())
    new = CUSTOMERS.drop(columns="churned").assign(due=pd.Timestamp(LATER))[::-7]
    by_column = mined.predict(new, related={"orders": ORDERS}, as_of="due")
    assert by_column.p_true.tolist() == pytest.approx(scored.p_true[::-7].tolist())


def test_the_query_computes_only_what_the_rules_use():
    result = sd.measure(CUSTOMERS, IDLE, target="churned", **OPTIONS)
    for dialect in DIALECTS:
        query = sqlglot.parse_one(result.to_sql(dialect, "customers", as_of="today"), read=dialect)
        assert len([*query.find_all(sqlglot.exp.AggFunc)]) == 1
        assert "products" not in query.sql()
    with connected(SHOP) as connection, pytest.raises(sd.InputError, match="--related"):
        connection.execute("DROP TABLE orders")
        result.predict("customers", connection=connection)


def test_a_filter_and_mining_within_a_rule_may_use_aggregates():
    related = {"related": {"orders": ORDERS.iloc[:, [1, 3]]}}
    result = sd.measure(
        CUSTOMERS, IDLE, target="churned", where="count(orders) > 3", as_of=DAY, **related
    )
    past = ORDERS.customer_id[pd.to_datetime(ORDERS.ordered_on) < DAY].value_counts()
    size = (is_idle(DAY) & (CUSTOMERS.id.map(past) > 3)).sum()
    assert result.rules[0].size == len(sd.rows(CUSTOMERS, 1, run=result, **related)) == size
    assert sd.mine(CUSTOMERS, within=1, run=result, **related).to_dict()["rows"] == size


def test_screening_sees_only_the_rows_that_are_mined(monkeypatch):
    sizes, screen = [], mining.with_related_features

    def watched(population, options):
        sizes.append(population.size)
        return screen(population, options)

    monkeypatch.setattr(mining, "with_related_features", watched)
    options = {"target": "churned", "related": {"orders": ORDERS.iloc[:, [1, 3]]}, "as_of": DAY}
    held = sd.mine(CUSTOMERS, holdout=0.4, **options)
    assert held.rules[0].size == is_idle(DAY).sum()
    assert held.rules[0].holdout.verdict.holds
    sd.evaluate(CUSTOMERS, folds=2, **options)
    assert sizes == [900, 750, 750]


def test_the_correction_counts_what_was_screened(mined):
    [note] = (each for each in mined.notes if "were kept" in each)
    screened = int(note.split()[1].replace(",", ""))
    rule = next(
        each for each in mined.to_dict()["rules"] if each["text"].startswith("any orders with")
    )
    assert rule["p_adjusted"] > screened * rule["p_value"] > 0


@pytest.mark.parametrize("question", ["mean", "ratio", "effect", "slope", "top-k", "move"])
def test_every_question_finds_a_segment_of_a_related_table(question):
    random, rows = np.random.default_rng(0), len(CUSTOMERS)
    counts = CUSTOMERS.id.map(ORDERS.customer_id.value_counts()).fillna(0)
    dose = random.integers(0, 2, rows)
    gain = (counts > 12) * (dose if question in ("effect", "slope", "move") else 1)
    frame = CUSTOMERS[["id"]].assign(dose=dose, y=10 + 3 * gain + random.normal(0, 1, rows))
    options = {"related": {"orders": ORDERS[["customer_id"]]}}
    asked = {
        "mean": {"target": "y"},
        "ratio": {"target": "sum(y) / sum(dose + 9)"},
        "effect": {"target": "y", "treatment": "dose = 1"},
        "slope": {"target": "y", "slope_on": "dose"},
        "top-k": {"target": "y > 11.5", "method": "top-k", "depth": 1},
    }
    if question == "move":
        result = sd.compare(frame, metric="avg(y)", before="dose = 0", after="dose = 1", **options)
    else:
        result = sd.mine(frame, **asked[question], **options)
    segments = [*result.rules, *(step for each in result.drivers for step in each.steps)]
    assert any("count(orders) > 12" in each.text for each in segments)


def test_a_repeated_customer_is_one_unit():
    """Each customer has a level of their own, which their orders do not explain."""
    random = np.random.default_rng(0)
    visits = pd.DataFrame({"customer_id": np.repeat(CUSTOMERS.id[:200], 10)})
    visits["y"] = np.repeat(random.normal(0, 1, 200), 10) + random.normal(0, 0.5, 2000)
    found = sd.mine(
        visits, target="y", related={"orders": ORDERS.iloc[:, [1, 3]]}, as_of=DAY
    ).to_dict()
    assert (found["unit"], found["units"], found["rows"]) == ("customer_id", 200, 2000)
    assert found["rules"] == found["drivers"] == []
