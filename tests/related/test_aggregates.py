"""Every aggregate equals plain SQL written by hand, in each of the forms in which it is written."""

from datetime import timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from support.related import (
    BY_HAND,
    DAY,
    RULES,
    TIME_COLUMNS,
    assert_same_values,
    by_hand,
    connected,
    shop,
)

import subdisc_sql as sd
from subdisc_sql.model.related import Function

TABLES = shop()
RELATED = [name for name in TABLES if name != "customers"]


def measured(connection, as_of, rules=RULES):
    options = {"related": RELATED, "time_column": TIME_COLUMNS, "as_of": as_of}
    return sd.measure("customers", rules, connection=connection, target="churned", **options)


@pytest.mark.parametrize("as_of", [DAY, "renewal"])
def test_values_predicates_and_exported_sql_equal_sql_written_by_hand(as_of):
    expected = by_hand(TABLES, as_of)
    with connected(TABLES) as connection:
        result = measured(connection, as_of)
        assert [rule.text for rule in result.rules] == RULES
        assert {each.aggregate.function for each in result.run.derived} == {*Function}
        assert_same_values(result.predict("customers", connection=connection), expected)
        assert_same_values(connection.sql(result.to_sql()).df(), expected)
        fields = ", ".join(f'{each.expression} AS "{each.name}"' for each in result.run.derived)
        assert_same_values(connection.sql(f"SELECT id, {fields} FROM customers").df(), expected)
        counts = ", ".join(f"count(*) FILTER ({rule.predicate})" for rule in result.rules)
        sizes = connection.sql(f"SELECT {counts} FROM customers").fetchall()[0]
    assert [*sizes] == [rule.size for rule in result.rules]
    assert sizes[0] == expected["any orders"].sum() > 0


@pytest.mark.parametrize(
    ("spelled", "as_of"),
    [
        ("strftime({}, '%Y-%m-%d')", "renewal"),
        ("strftime({}, '%Y%m%d')::INT", 20251001),
        ("{} - DATE '2025-09-01'", 30),
        ("epoch({})::BIGINT", "renewal"),
    ],
)
def test_times_may_be_text_or_numbers(spelled, as_of):
    names = ["count(orders)", "count(orders, last 30 days)", "days since last orders"]
    with connected(TABLES) as connection:
        renewal, placed = map(spelled.format, ("renewal", "placed"))
        connection.execute(
            f"""CREATE TABLE people AS SELECT id, churned, {renewal} AS renewal_date FROM customers;
            CREATE OR REPLACE TABLE orders AS SELECT customer_id, {placed} AS day FROM orders"""
        )
        options = {"related": "orders", "as_of": "renewal_date" if as_of == "renewal" else as_of}
        rules = [f"{name} > 1" for name in names]
        result = sd.measure("people", rules, connection=connection, target="churned", **options)
        found = [
            result.predict("people", connection=connection),
            connection.sql(result.to_sql()).df(),
        ]
    for each in found:
        assert_same_values(
            each, by_hand(TABLES, as_of if as_of == "renewal" else DAY)[["id", *names]]
        )


def test_a_rule_may_be_typed_in_other_ways():
    rules = {
        "no orders": 'NOT "any orders"',
        "1 < count(orders) <= 4 AND no orders with products.department = DELI": (
            '"count(orders)" IN (2, 3, 4) AND NOT "any orders with products.department = DELI"'
        ),
        "COUNT(orders) >= 3 and plans.tier = 'basic'": (
            '"count(orders)" > 2 AND "plans.tier" = \'basic\''
        ),
        "avg(orders.amount) is missing": '"mean(orders.amount)" IS NULL',
        '"count(orders)" > 6 OR id < 0': '"count(orders)" > 6 OR id < 0',
    }
    with connected(TABLES | {"expected": by_hand(TABLES, DAY)}) as connection:
        sizes = [rule.size for rule in measured(connection, DAY, [*rules]).rules]
        counts = ", ".join(f"count(*) FILTER ({each})" for each in rules.values())
        assert sizes == [*connection.sql(f"SELECT {counts} FROM expected").fetchall()[0]]


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("max(orders.returned) > '2025-01-01'", "may lie after the as-of"),
        ("plans.begun > '2025-01-01'", "may lie after the as-of"),
        ("sum(orders.amont) > 1", "orders.amount"),
        ("any orders with status = lat", "'late'"),
        ("sum(orders.status) > 1", "takes a column of numbers"),
        ("count(plans) > 1", "has one row"),
    ],
)
def test_a_slip_or_a_look_into_the_future_is_refused(rule, message):
    with connected(TABLES) as connection, pytest.raises(sd.InputError, match=message):
        measured(connection, DAY, rule)


def test_every_offer_of_describe_can_be_typed_back():
    with connected(TABLES) as connection:
        options = {"related": RELATED, "time_column": TIME_COLUMNS, "as_of": DAY}
        described = sd.describe("customers", connection=connection, **options)
        offers = [x for each in described.related for own in each.offers.values() for x in own]
        assert len({*offers} & BY_HAND.keys()) > len(BY_HAND) * 0.8
        typed = sd.describe("customers", connection=connection, only=offers[::3], **options)
    assert [each.name for each in typed.columns if each.expression] == offers[::3]


def with_a_future(tables, as_of, seed):
    """More orders, items and tickets, at or after each customer's as-of. They tell who churned."""
    random = np.random.default_rng(seed)
    frames = {name: rows.to_pandas() for name, rows in tables.items()}
    stayed = frames["customers"].query("not churned").sample(900, replace=True, random_state=seed)
    start = stayed.renewal if as_of == "renewal" else [DAY] * len(stayed)
    later = [day + timedelta(int(random.choice([0, 0, 1, 400]))) for day in start]
    ids = 10**6 + np.arange(len(stayed))
    added = {
        "orders": {
            "id": ids,
            "customer_id": stayed.id,
            "product_id": random.integers(1, 12, len(ids)),
            "placed": later,
            "returned": later,
            "amount": random.normal(0, 1e6, len(ids)),
            "status": ["new"] * len(ids),
        },
        "items": {"order_id": ids, "quantity": ids},
        "tickets": {"customer_id": stayed.id, "opened": pd.to_datetime(later)},
    }
    changed = tables | {
        name: pa.concat_tables([tables[name], pa.table(own).cast(tables[name].schema)])
        for name, own in added.items()
    }
    # An old order that had not come back by any as-of does so later.
    orders = changed["orders"]
    has_left = orders["customer_id"].to_pandas().isin(frames["customers"].query("churned").id)
    pairs = zip(orders["returned"].to_pylist(), has_left, strict=True)
    returned = [day or (DAY + timedelta(30) if left else None) for day, left in pairs]
    return changed | {"orders": orders.set_column(4, "returned", pa.array(returned))}


@pytest.mark.parametrize(("as_of", "seed"), [(DAY, 1), ("renewal", 2)])
def test_rows_added_after_the_date_change_nothing(as_of, seed):
    tables = shop(400, seed)
    idle = by_hand(tables, as_of).set_index("id")["count(orders)"] < 3
    people = tables["customers"].to_pandas()
    people["churned"] ^= people.id.map(idle) & ~people.churned & (people.id % 5 > 0)
    tables["customers"] = pa.Table.from_pandas(people).cast(tables["customers"].schema)

    def answer(tables):
        related = {name: tables[name] for name in ("orders", "items", "tickets")}
        related["orders"] = related["orders"].drop_columns("product_id")
        options = {"related": related, "time_column": TIME_COLUMNS, "as_of": as_of}
        found = sd.mine(tables["customers"], target="churned", **options).to_dict()
        return {key: x for key, x in found.items() if key not in ("run", "run_id", "created_at")}

    before = answer(tables)
    assert "orders" in before["rules"][0]["text"]
    assert answer(with_a_future(tables, as_of, seed)) == before
