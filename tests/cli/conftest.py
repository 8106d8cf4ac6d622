import random

import pytest


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("COLUMNS", "SUBDISC_STORE", "SUBDISC_DEBUG", "FORCE_COLOR"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def churn(tmp_path):
    """1,000 customers. Those on the basic plan in the north churn, and pay more."""
    draw = random.Random(0)
    lines = ["id,plan,region,age,fee,churned"]
    for number in range(1000):
        plan, region = draw.choice(["basic", "gold"]), draw.choice(["north", "south", "west"])
        planted = (plan, region) == ("basic", "north")
        churned = "yes" if draw.random() < (0.8 if planted else 0.05) else "no"
        fee = round(draw.gauss(55 if planted else 50, 10), 2)
        lines.append(f"c{number},{plan},{region},{draw.randint(18, 80)},{fee},{churned}")
    path = tmp_path / "churn.csv"
    path.write_text("\n".join(lines) + "\n")
    return path
