"""Finding joins and times with no flags, and stopping where that would be a guess."""

import sqlite3
from contextlib import closing
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest
from support.related import connected

import subdisc_sql as sd

DAY = date(2025, 10, 1)
IDS = np.arange(1, 41)
MANY = np.repeat(IDS[:30], 3)
DAYS = [DAY + timedelta(at % 50 - 40) for at in range(len(MANY))]


def opened(tables, **options):
    """The description of the first table, with the others related to it."""
    frames = {name: pd.DataFrame(columns) for name, columns in tables.items()}
    source, *related = frames
    with connected(frames) as connection:
        return sd.describe(source, connection=connection, related=related, **options)


def joins(tables, **options):
    return [(x.role, x.join, x.time) for x in opened(tables, **options).related]


@pytest.mark.parametrize(
    ("parent", "key", "child", "reference"),
    [
        ("customers", "id", "orders", "customer_id"),
        ("Customer", "CustomerId", "Invoice", "CustomerId"),
        ("customer", "c_custkey", "orders", "o_custkey"),
        ("categories", "CategoryID", "products", "CategoryID"),
        ("dim_company", "id", "fact_sales", "company_key"),
        ("people", "playerID", "batting", "playerID"),
        ("planes", "tailnum", "flights", "tailnum"),
    ],
)
def test_keys_are_found_by_their_names_in_either_direction(parent, key, child, reference):
    one, many = {parent: {key: IDS, "size": IDS % 3}}, {child: {reference: MANY, "id": range(90)}}
    assert joins(one | many) == [("child", f"{child}.{reference} = source.{key}", None)]
    assert joins(many | one) == [("parent", f"{parent}.{key} = source.{reference}", None)]


def test_a_compound_key_is_found_whole():
    courses = {"module": ["a", "a", "b", "b"], "term": [1, 2, 1, 2], "length": [7, 8, 9, 9]}
    students = {"module": ["a", "b"] * 20, "term": [1] * 20 + [2] * 20}
    [(role, join, _)] = joins({"students": students, "courses": courses})
    assert role == "parent"
    assert {*join.split(" AND ")} == {f"courses.{x} = source.{x}" for x in ("module", "term")}


DECLARED = """CREATE TABLE staff (badge INT PRIMARY KEY, grade INT);
CREATE TABLE sales (sold_by INT REFERENCES staff, grade INT);
INSERT INTO staff VALUES (1, 1), (2, 2), (3, 3); INSERT INTO sales VALUES (1, 2), (1, 3), (2, 1)"""


def test_a_declared_key_needs_no_matching_name(tmp_path):
    with connected({}) as connection:
        connection.execute(DECLARED)
        found = [sd.describe("staff", connection=connection, related="sales")]
    with closing(sqlite3.connect(tmp_path / "shop.db")) as file:
        file.executescript(DECLARED)
    found.append(sd.describe(tmp_path / "shop.db", table="staff", related="sales"))
    for [sales] in (each.related for each in found):
        assert (sales.join, sales.matched_share) == ("sales.sold_by = source.badge", 2 / 3)


PEOPLE = {"customers": {"id": IDS, "renewal": [DAY] * 40, "plan_id": IDS % 2}}
TWO_KEYS = {"transfers": {"from_customer_id": MANY, "to_customer_id": MANY[::-1]}}
TWO_TIMES = {"orders": {"customer_id": MANY, "placed": DAYS, "shipped": DAYS}}


@pytest.mark.parametrize(
    ("related", "options", "message"),
    [
        (TWO_KEYS, {}, r'several ways.*--join "transfers.from_customer_id = customers.id" or'),
        (TWO_TIMES, {"as_of": DAY}, "several time columns.*--time-column orders.placed"),
        ({"orders": {"customer_id": MANY + 1000}}, {}, "customer_id = customers.id is no join"),
        ({"orders": {"buyer": MANY}}, {}, "No key is declared.*--join"),
        ({"orders": {"buyer": MANY}}, {"join": "orders.byer = customers.id"}, "'buyer'"),
        ({"plans": {"id": [0, 1, 1]}}, {}, "plans should have one row for each 'id'.*1 duplicate"),
        (
            {"orders": {"customer_id": MANY, "on": DAYS}},
            {"as_of": "2001-01-01"},
            "No row of orders",
        ),
        ({"orders": {"customer_id": MANY, "on": DAYS}}, {"as_of": "renewl"}, "'renewal'"),
        ({"orders": {"customer_id": MANY, "on": DAYS}}, {"as_of": 30}, "cannot be kept out"),
        ({"orders": {"customer_id": MANY, "day": MANY}}, {"as_of": DAY}, "cannot be kept out"),
        ({"orders": {"customer_id": MANY, "date": "3/4/25"}}, {"as_of": DAY}, "cannot be kept out"),
        ({}, {"as_of": DAY}, "name one with --related"),
    ],
)
def test_a_doubt_or_a_fault_is_named(related, options, message):
    with pytest.raises(sd.InputError, match=message):
        opened(PEOPLE | related, **options)


def test_the_flags_settle_a_doubt():
    join = "transfers.to_customer_id = customers.id"
    assert joins(PEOPLE | TWO_KEYS, join=join)[0][1] == "transfers.to_customer_id = source.id"
    assert joins(PEOPLE | TWO_TIMES, time_column="orders.shipped")[0][2] == "orders.shipped"
    assert joins(PEOPLE | TWO_TIMES, time_column="orders.none", as_of=DAY)[0][2] is None


def test_a_child_without_a_time_takes_its_parents_or_is_warned_of():
    results = {"results": {"customer_id": MANY, "race_id": range(90)}}
    races = {"races": {"id": range(90), "date": DAYS}}
    assert joins(PEOPLE | results | races, as_of=DAY)[0][2] == "races.date"
    notes = opened(PEOPLE | results, as_of=DAY).notes
    assert any(each.startswith("Warning: results has no time") for each in notes)


@pytest.mark.parametrize(
    ("rows", "rule"), [(12, "any closures with reason = price"), (40, "closures.reason = price")]
)
def test_a_lone_row_from_after_the_date_is_not_lent(rows, rule):
    closures = pd.DataFrame({"customer_id": IDS[:rows], "reason": "price"})
    closures["closed"] = [DAY + timedelta(at - 5) for at in range(rows)]
    people = pd.DataFrame({"id": IDS, "churned": IDS % 2 == 0})
    result = sd.measure(people, rule, target="churned", related={"closures": closures}, as_of=DAY)
    assert result.rules[0].size == 5


@pytest.mark.parametrize(
    ("column", "as_of", "sentence"),
    [
        ("churn_date", None, "before each row's churn_date"),
        ("snapshot_date", None, "before each row's snapshot_date"),
        ("signup_date", None, "All of history was used"),
        ("snapshot_date", "none", "All of history was used"),
    ],
)
def test_the_outcomes_own_time_is_used_or_else_the_headline_says_so(column, as_of, sentence):
    people = pd.DataFrame({"id": IDS, "churned": IDS % 2 == 0, column: DAY})
    orders = pd.DataFrame({"customer_id": MANY, "placed": DAYS})
    options = {"target": "churned", "related": {"orders": orders}, "as_of": as_of}
    result = sd.measure(people, "count(orders) > 2", **options)
    assert sentence in " ".join(result.view().sentences())
    counted = orders if "All" in sentence else orders[orders.placed < DAY]
    assert result.rules[0].size == (counted.customer_id.value_counts() > 2).sum()


def test_a_link_table_belongs_to_the_source_and_takes_its_campaigns_time():
    campaign = np.tile([1, 2, 3], 30)
    related = {
        "redemptions": {"customer_id": MANY, "campaign_id": campaign, "redeemed": DAYS},
        "mailings": {"customer_id": MANY, "campaign_id": campaign},
        "campaigns": {"id": [1, 2, 3], "begun": DAYS[:3], "ended": DAYS[60:63]},
    }
    related["redemptions"] = pd.concat([pd.DataFrame(related["redemptions"])[:20]] * 2)
    found = joins(PEOPLE | related, as_of=DAY, time_column="campaigns.begun")
    assert ("child", "mailings.customer_id = source.id", "campaigns.begun") in found


def test_no_row_may_count_twice_or_explain_itself():
    orders, tags = {"customer_id": MANY, "shop": MANY % 2}, {"shop": [0, 0, 0, 1, 1, 1]}
    with pytest.raises(sd.InputError, match="a row of tags would count several times"):
        opened(PEOPLE | {"orders": orders, "tags": tags}, join="tags.shop = orders.shop")
    with connected({"orders": pd.DataFrame(orders).assign(placed=DAYS)}) as connection:
        options = {"related": "earlier=orders", "join": "earlier.customer_id = orders.customer_id"}
        with pytest.raises(sd.InputError, match="joins each row to itself"):
            sd.describe("orders", connection=connection, as_of=DAY, **options)
        options |= {"connection": connection, "target": "shop", "as_of": "placed"}
        assert sd.measure("orders", "no earlier", **options).rules[0].size == 30


def test_a_season_is_a_time_and_with_a_team_a_key():
    seasons = {"playerID": MANY, "teamID": MANY % 2, "yearid": np.tile([1998, 1999, 2000], 30)}
    teams = {"teamID": [0, 1] * 3, "yearid": np.repeat([1998, 1999, 2000], 2)}
    found = joins({"people": {"playerID": IDS}, "batting": seasons, "teams": teams}, as_of=2000)
    assert [(role, join.count("="), time) for role, join, time in found] == [
        ("child", 1, "batting.yearid"),
        ("parent", 2, None),
    ]
