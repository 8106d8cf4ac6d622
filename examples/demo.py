"""Write the manual's made-up tables, and let subdisc find what is planted in the first."""

import subprocess
import sys
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd

FOLDER = Path(__file__).resolve().parent.parent / ".demo"
ROWS = 20_000
BACKGROUND_RATE = 0.05
# Each segment: its description, its rows as a pandas expression, and its churn rate.
PLANTED = (
    (
        "contract = monthly AND tenure_months <= 12",
        "contract == 'monthly' and tenure_months <= 12",
        0.55,
    ),
    ("support_calls > 3 AND internet = fibre", "support_calls > 3 and internet == 'fibre'", 0.60),
    (
        "payment is missing AND last_login <= 2024-07-01",
        "payment.isna() and last_login <= '2024-07-01'",
        0.50,
    ),
)


def customers(rows: int = ROWS, seed: int = 0) -> pd.DataFrame:
    """Only the columns of the planted segments bear on `churned`. The others are noise."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "customer_id": [f"C{number:06}" for number in range(rows)],
            "age": pd.array(random.integers(18, 80, rows), dtype="Int64"),
            "region": random.choice(["north", "east", "south", "west"], rows),
            "contract": random.choice(
                ["monthly", "one year", "two years"], rows, p=[0.4, 0.3, 0.3]
            ),
            "tenure_months": random.integers(1, 73, rows),
            "internet": random.choice(["fibre", "dsl", "none"], rows, p=[0.4, 0.45, 0.15]),
            "monthly_fee": random.gamma(9, 6, rows).round(2),
            "support_calls": random.poisson(2, rows),
            "payment": random.choice(["card", "transfer", "cheque"], rows),
            "last_login": np.datetime64("2024-01-01") + random.integers(0, 731, rows),
            "newsletter": random.random(rows) < 0.3,
        }
    )
    for column, share in (("age", 0.05), ("payment", 0.2)):
        table[column] = table[column].mask(random.random(rows) < share)
    rate = np.full(rows, BACKGROUND_RATE)
    for _, expression, segment_rate in PLANTED:
        rate = np.maximum(rate, segment_rate * table.eval(expression, engine="python"))
    return table.assign(churned=np.where(random.random(rows) < rate, "yes", "no"))


def orders(rows: int = ROWS) -> pd.DataFrame:
    """In week 12, phone orders in the north lose half their value, and the dearer plan grows."""
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "week": random.choice([11, 12], rows),
            "region": random.choice(["east", "north", "south", "west"], rows),
            "device": random.choice(["phone", "web"], rows),
        }
    )
    is_pro = random.random(rows) < np.where(table.week == 12, 0.24, 0.2)
    value = np.where(is_pro, 60, 40) * random.lognormal(0, 0.4, rows)
    value[table.eval("week == 12 and region == 'north' and device == 'phone'")] /= 2
    return table.assign(plan=np.where(is_pro, "pro", "free"), value=value.round(2))


def sales(days: int = 70) -> pd.DataFrame:
    """Weekends are quiet. From 14 February, phone sales in the north lose half their value."""
    random, day = np.random.default_rng(0), np.arange(days)
    day = np.repeat(day, random.poisson(np.where(day % 7 > 4, 400, 600)))
    table = pd.DataFrame(
        {
            "sold_on": pd.Timestamp("2024-01-01") + pd.to_timedelta(day, "D"),
            "region": random.choice(["east", "north", "south", "west"], len(day)),
            "device": random.choice(["phone", "web"], len(day)),
        }
    )
    revenue = 40 * random.lognormal(0, 0.4, len(day))
    revenue[table.eval("sold_on >= '2024-02-14' and region == 'north' and device == 'phone'")] /= 2
    return table.assign(revenue=revenue.round(2))


def subscribers(rows: int = 5000) -> pd.DataFrame:
    """Basic plans that are paid by invoice end sooner. Late joiners were followed for less time."""
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "plan": random.choice(["basic", "plus", "pro"], rows),
            "payment": random.choice(["card", "invoice"], rows),
            "joined": random.choice([2021, 2022, 2023, 2024], rows),
        }
    )
    leaves = random.exponential(
        np.where(table.eval("plan == 'basic' and payment == 'invoice'"), 12, 36)
    )
    followed = 12 * (2025 - table.joined - random.random(rows))
    months = np.ceil(np.minimum(leaves, followed)).astype(int)
    return table.assign(months=months, churned=np.where(leaves <= followed, "yes", "no"))


def trial(rows: int = ROWS) -> pd.DataFrame:
    """Variant B helps the young on phones and harms France. US visits earn more each."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "device": random.choice(["phone", "desktop", "tablet"], rows, p=[0.55, 0.35, 0.1]),
            "country": random.choice(["DE", "ES", "FR", "UK", "US"], rows),
            "age": random.integers(18, 75, rows),
            "visits": random.poisson(4, rows),
            "variant": random.choice(["A", "B"], rows),
        }
    )
    is_young_on_phone = (frame.device == "phone") & (frame.age <= 30)
    effect = 0.02 + 0.15 * is_young_on_phone - 0.09 * (frame.country == "FR")
    chance = 0.1 + 0.1 * (frame.visits > 5) + (frame.variant == "B") * effect
    spend = 20 + frame.visits * np.where(frame.country == "US", 5, 2) + random.normal(0, 5, rows)
    return frame.assign(spend=spend.round(2), converted=random.random(rows) < chance)


def staff(rows: int = 2000) -> pd.DataFrame:
    """A staff survey. Those over 50 on the night shift mostly have a long illness."""
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "age": random.integers(20, 65, rows),
            "site": random.choice(["Leeds", "Hull", "York"], rows),
            "shift": random.choice(["early", "late", "night"], rows, p=[0.45, 0.35, 0.2]),
        }
    )
    chance = np.where(table.eval("age > 50 and shift == 'night'"), 0.8, 0.1)
    return table.assign(illness=np.where(random.random(rows) < chance, "yes", "no"))


def payments(rows: int = 10_000) -> pd.DataFrame:
    """Card payments, and whether two models flagged each as fraud.

    The old model flags many honest payments from abroad on a phone, and misses small frauds. The
    new one has neither fault, but flags many honest payments with a young card.
    """
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "origin": random.choice(["home", "abroad"], rows, p=[0.75, 0.25]),
            "device": random.choice(["phone", "web", "till"], rows),
            "card_age_days": random.integers(1, 1000, rows),
            "amount": random.lognormal(3.5, 1, rows).round(2),
            "fraud": random.random(rows) < 0.1,
        }
    )
    honest_abroad = table.eval("not fraud and origin == 'abroad' and device == 'phone'")
    weak_spots = {
        "old_flag": honest_abroad | table.eval("fraud and amount <= 20"),
        "new_flag": table.eval("not fraud and card_age_days <= 60"),
    }
    for name, is_weak in weak_spots.items():
        is_wrong = random.random(rows) < np.where(is_weak, 0.4, 0.04)
        table[name] = table.fraud ^ is_wrong
    return table


def shop(rows: int = 5000) -> dict[str, pd.DataFrame]:
    """Customers, their orders and the products. `churned` was settled on 1 October 2025.

    Basic customers who had not ordered for 60 days mostly left, and so did many who had bought from
    the deli. The orders run on after that day, when only those who stayed place any.
    """
    random, day = np.random.default_rng(0), np.datetime64("2025-10-01")
    departments = ["BAKERY", "DAIRY", "DELI", "DRINKS", "PRODUCE"]
    products = pd.DataFrame(
        {
            "id": range(1, 201),
            "department": random.choice(departments, 200, p=[0.2, 0.25, 0.03, 0.22, 0.3]),
            "price": random.gamma(4, 2, 200).round(2),
        }
    )
    people = pd.DataFrame(
        {
            "id": range(1, rows + 1),
            "plan": random.choice(["basic", "plus"], rows),
            "region": random.choice(["north", "east", "south", "west"], rows),
        }
    )
    buyers = np.repeat(people.id.to_numpy(), random.poisson(random.gamma(3, 4, rows)))
    bought = pd.DataFrame(
        {
            "id": range(1, len(buyers) + 1),
            "customer_id": buyers,
            "product_id": random.integers(1, 201, len(buyers)),
            "ordered_on": day + random.integers(-365, 60, len(buyers)),
            "amount": random.gamma(3, 12, len(buyers)).round(2),
        }
    )
    past = bought[bought.ordered_on < day]
    is_idle = ~people.id.isin(past.customer_id[past.ordered_on >= day - 60])
    is_deli = past.product_id.isin(products.id[products.department == "DELI"])
    chance = np.where(people.id.isin(past.customer_id[is_deli]), 0.3, BACKGROUND_RATE)
    has_left = random.random(rows) < np.where(is_idle & (people.plan == "basic"), 0.7, chance)
    bought = bought[(bought.ordered_on < day) | ~bought.customer_id.isin(people.id[has_left])]
    return {
        "customers": people.assign(churned=has_left),
        "orders": bought.assign(ordered_on=bought.ordered_on.dt.date),
        "products": products,
    }


def write_shop(path: Path) -> None:
    with duckdb.connect(path) as database:
        for name, table in shop().items():
            database.execute(f"DROP TABLE IF EXISTS {name}")
            database.from_df(table).create(name)


def write_tables(folder: Path) -> list[str]:
    """Write each table as a CSV file and the shop as a database, and return their names."""
    folder.mkdir(exist_ok=True)
    makers = {
        f"{make.__name__}.csv": make
        for make in (customers, orders, sales, subscribers, trial, staff, payments)
    }
    for name, make in makers.items():
        make().to_csv(folder / name, index=False)
    write_shop(folder / "shop.duckdb")
    return [*makers, "shop.duckdb"]


def main(folder: Path = FOLDER) -> int:
    print(f"Made {', '.join(write_tables(folder))} in {folder.name}/.")
    print(f"Of the {ROWS:,} customers,")
    for text, _, rate in PLANTED:
        print(f"  {rate:3.0%} churn where {text}")
    print(f"  {BACKGROUND_RATE:3.0%} churn everywhere else")
    arguments = ["mine", "customers.csv", "--target", "churned", "--target-class", "yes"]
    print(f"\n$ cd {folder.name} && subdisc {' '.join(arguments)}\n", flush=True)
    return subprocess.call([sys.executable, "-m", "subdisc_cli", *arguments], cwd=folder)


if __name__ == "__main__":
    sys.exit(main())
