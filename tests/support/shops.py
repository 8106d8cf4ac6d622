"""Small files that every command has something to say about."""

import random


def write_shops(folder):
    """Write shop.csv, later.csv, in which its first segment is weaker, and plants.csv."""
    draw = random.Random(1)
    for name, risk in (("shop.csv", 0.85), ("later.csv", 0.5)):
        lines = ["id,plan,region,age,member,visits,fee,churned"]
        for number in range(600):
            plan, region = draw.choice(["basic", "gold"]), draw.choice(["north", "south", "we'st"])
            age, member = draw.randint(18, 80), draw.choice(["true", "false", ""])
            planted = (plan, region) == ("basic", "north")
            churned = "yes" if draw.random() < (risk if planted or age > 70 else 0.08) else "no"
            fee = round(draw.gauss(50 + 12 * planted - 9 * (age < 30), 8), 2)
            visits = draw.randint(1, 4)
            lines.append(f"c{number},{plan},{region},{age},{member},{visits},{fee},{churned}")
        (folder / name).write_text("\n".join(lines) + "\n")
    lines = ["height,width,soil,kind"]
    for _ in range(150):
        kind, height, width = draw.choice([("fern", 2, 5), ("moss", 1, 1), ("reed", 6, 2)])
        soil = draw.choice(["clay", "sand"])
        lines.append(f"{draw.gauss(height, 0.8):.1f},{draw.gauss(width, 0.8):.1f},{soil},{kind}")
    (folder / "plants.csv").write_text("\n".join(lines) + "\n")
