"""A small shop with every awkward row, and its aggregates in SQL written by hand."""

from datetime import date, datetime, timedelta

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa

DAY = date(2025, 10, 1)
TIME_COLUMNS = ["orders.placed"]


def shop(customers=120, seed=0):
    """Some orders lack a customer, a product, a time or an amount. Many lie on the day itself."""
    random, count = np.random.default_rng(seed), 6 * customers

    def with_gaps(values, share=0.08):
        return [None if random.random() < share else each for each in values]

    def days(offsets):
        return [DAY + timedelta(int(each)) for each in offsets]

    placed = random.choice([*range(-200, 40), *[-31, -30, -1, 0] * 10], count)
    buyers = random.integers(1, customers + 10, count)
    hours = random.integers(-24 * 60, 24 * 10, 2 * customers) // 6 * 6
    tables = {
        "customers": {
            "id": range(-10, customers - 10),
            "plan_id": with_gaps(random.integers(1, 5, customers).tolist()),
            "renewal": days(random.integers(-60, 20, customers)),
            "churned": random.random(customers) < 0.3,
        },
        "plans": {
            "id": [1, 2, 3],
            "tier": ["basic", "plus", "o'pro"],
            "begun": days([-400, -5, 9]),
        },
        "orders": {
            "id": range(count),
            "customer_id": with_gaps(buyers.tolist()),
            "product_id": with_gaps(random.integers(1, 12, count).tolist()),
            "placed": with_gaps(days(placed)),
            "returned": with_gaps(days(placed + random.integers(0, 50, count)), 0.6),
            "amount": with_gaps((random.integers(-20, 400, count) / 4).tolist()),
            "status": with_gaps(random.choice(["late", "on time"], count).tolist()),
        },
        "products": {
            "id": range(1, 11),
            "department": ["DELI", "DAIRY", "BAKERY"] * 3 + [None],
            "price": range(10, 20),
        },
        "items": {
            "order_id": random.integers(0, count, 2 * count),
            "quantity": random.integers(1, 30, 2 * count),
        },
        "tickets": {
            "customer_id": random.integers(1, customers, len(hours)),
            "opened": [datetime(2025, 10, 1) + timedelta(hours=int(each)) for each in hours],
        },
    }
    return {name: pa.table(columns) for name, columns in tables.items()}


_ORDERS = "FROM orders o WHERE o.customer_id = c.id AND o.placed < {now}"
_BOUGHT = _ORDERS.replace("orders o", "orders o JOIN products p ON p.id = o.product_id")
_ITEMS = _ORDERS.replace("orders o", "orders o JOIN items i ON i.order_id = o.id")
_TICKETS = "FROM tickets t WHERE t.customer_id = c.id AND t.opened < {now}"
_RECENT = " AND o.placed >= {now} - 30"
BY_HAND = {
    "any orders": f"count(*) > 0 {_ORDERS}",
    "any orders in last 30 days": f"count(*) > 0 {_ORDERS}{_RECENT}",
    "any orders with products.department = DELI": f"count(*) > 0 {_BOUGHT} AND department = 'DELI'",
    "count(orders)": f"count(*) {_ORDERS}",
    "count(orders, last 30 days)": f"count(*) {_ORDERS}{_RECENT}",
    "count(orders with status = on time, last 30 days)": (
        f"count(*) {_ORDERS}{_RECENT} AND status = 'on time'"
    ),
    "share(orders with status = late)": f"avg((status IS NOT DISTINCT FROM 'late')::INT) {_ORDERS}",
    "count(distinct products.department)": f"count(DISTINCT department) {_BOUGHT}",
    "days since last orders": f"{{now}} - max(placed) {_ORDERS}",
    "days since first orders": f"{{now}} - min(placed) {_ORDERS}",
    "sum(orders.amount)": f"coalesce(sum(amount), 0) {_ORDERS}",
    "sum(products.price, last 30 days)": f"coalesce(sum(price), 0) {_BOUGHT}{_RECENT}",
    "mean(orders.amount)": f"avg(amount) {_ORDERS}",
    "min(orders.amount)": f"min(amount) {_ORDERS}",
    "max(orders.amount, last 30 days)": f"max(amount) {_ORDERS}{_RECENT}",
    "count(orders.returned)": f"count(*) {_ORDERS} AND returned < {{now}}",
    "days since last orders.returned": f"{{now}} - max(returned) {_ORDERS} AND returned < {{now}}",
    "count(items)": f"count(*) {_ITEMS}",
    "sum(items.quantity, last 30 days)": f"coalesce(sum(quantity), 0) {_ITEMS}{_RECENT}",
    "days since last tickets": f"{{now}} - max(opened)::DATE {_TICKETS}",
    "count(tickets, last 72 hours)": f"count(*) {_TICKETS} AND opened >= {{now}} - 3",
    "plans.tier": "tier FROM plans p WHERE p.id = c.plan_id",
    "days since plans.begun": "{now} - begun FROM plans p WHERE p.id = plan_id AND begun < {now}",
}
# A rule on each, as it would be printed.
RULES = [
    f"{name} = basic" if name == "plans.tier" else name if name[:4] == "any " else f"{name} > 1"
    for name in BY_HAND
]


def by_hand(tables, as_of):
    """Each customer's aggregates, as of a date or a column."""
    now = "c.renewal" if as_of == "renewal" else f"DATE '{as_of}'"
    fields = (f'(SELECT {text.format(now=now)}) AS "{name}"' for name, text in BY_HAND.items())
    with connected(tables) as connection:
        return connection.sql(f"SELECT id, {', '.join(fields)} FROM customers c").df()


def connected(tables):
    connection = duckdb.connect()
    for name, rows in tables.items():
        connection.register("given", rows).execute(f'CREATE TABLE "{name}" AS FROM given')
        connection.unregister("given")
    return connection


def assert_same_values(found, expected):
    """The columns that both frames have agree for each `id`, missing values included."""
    found, expected = (each.set_index("id").sort_index() for each in (found, expected))
    assert found.index.tolist() == expected.index.tolist()
    for name in expected:
        if name == "plans.tier":
            assert found[name].fillna("").tolist() == expected[name].fillna("").tolist()
        else:
            own, other = (pd.to_numeric(x[name]).astype(float) for x in (found, expected))
            np.testing.assert_allclose(own, other, atol=1e-6, err_msg=name)
