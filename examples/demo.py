"""Plant three segments in a made-up table of customers, and let subdisc find them again."""

import subprocess
import sys
from pathlib import Path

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


def main(folder: Path = FOLDER) -> int:
    folder.mkdir(exist_ok=True)
    customers().to_csv(folder / "customers.csv", index=False)
    print(f"Made {folder.name}/customers.csv: {ROWS:,} customers, of whom")
    for text, _, rate in PLANTED:
        print(f"  {rate:3.0%} churn where {text}")
    print(f"  {BACKGROUND_RATE:3.0%} churn everywhere else")
    arguments = ["mine", "customers.csv", "--target", "churned", "--target-class", "yes"]
    print(f"\n$ cd {folder.name} && subdisc {' '.join(arguments)}\n", flush=True)
    return subprocess.call([sys.executable, "-m", "subdisc_cli", *arguments], cwd=folder)


if __name__ == "__main__":
    sys.exit(main())
