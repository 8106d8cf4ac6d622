"""A table with a column of each type that offers derived ones, and their values in plain Python."""

import random
import re
from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo

import pyarrow as pa

ITEMS = ["milk", "Milk", "tea", "it's jam", "eggs", "rice"]
FILLERS = ["box", "arrived", "driver", "untorn", "fine", "déjà", "the", "late", "parcel", "door"]
# Each rule as it should be printed, and the rows that it means.
PLANTED = {
    "hour(at) >= 17 AND weekday(at) = Fri": lambda r: r["at"].hour >= 17 and r["at"].weekday() == 4,
    "month(sent) = Dec": lambda r: r["sent"].astimezone(ZoneInfo("Asia/Tokyo")).month == 12,
    "start >= 18:00": lambda r: r["start"] is not None and r["start"] >= time(18),
    "wait > 6 h": lambda r: r["wait"] > timedelta(hours=6),
    "items has milk": lambda r: "milk" in (r["items"] or ()),
    "codes has 7": lambda r: 7 in r["codes"],
    'remark has "torn"': lambda r: "torn" in re.findall(r"\w+", (r["remark"] or "").lower()),
    'remark has "écrasé"': lambda r: "écrasé" in re.findall(r"\w+", (r["remark"] or "").lower()),
    "to.city = Nice": lambda r: r["to"] is not None and r["to"]["city"] == "Nice",
    "to.tags has vip": lambda r: r["to"] is not None and "vip" in r["to"]["tags"],
}


def deliveries(seed=0, rows=500):
    """The columns `y0`, `y1` and so on say whether a row meets each of the `PLANTED` rules."""
    draw, records = random.Random(seed), []
    for _ in range(rows):
        words = draw.sample(FILLERS, 4) + draw.choice([[], [], ["Torn,"], ["torn"], ["ÉCRASÉ!"]])
        draw.shuffle(words)
        address = {
            "city": draw.choice(["Nice", "Oslo", "Rome"]),
            "tags": draw.sample(["vip", "new", "far"], 1),
        }
        record = {
            "at": datetime(
                2024, 1, draw.choice([1, 2, 5, 5, 12, 13, 17, 19, 25]), draw.randrange(24), 30
            ),
            "sent": datetime(2021, 11, 30, tzinfo=UTC)
            + timedelta(days=draw.choice([0, 31, 90, 365, 396, 570]), hours=draw.randrange(24)),
            "start": draw.choice([None, *(time(draw.randrange(24), 15 * draw.randrange(4)),) * 9]),
            "wait": timedelta(minutes=20 * draw.randrange(30)),
            "items": draw.choice([None, *[draw.sample(ITEMS, draw.randrange(4))] * 9]),
            "codes": draw.sample(range(5, 11), 2),
            "remark": draw.choice([None, *[" ".join(words)] * 9]),
            "to": draw.choice([None, *[address] * 9]),
        }
        records.append(
            record | {f"y{at}": meets(record) for at, meets in enumerate(PLANTED.values())}
        )
    return pa.Table.from_pylist(records)


def planted_options(text):
    """The options under which mining should find this rule alone."""
    target = f"y{list(PLANTED).index(text)}"
    column = re.match(r"(?:\w+\()?(\w+)", text)[1]
    return {
        "target": target,
        "target_class": True,
        "only": [column],
        "time_zone": "Asia/Tokyo",
        "top": 1,
        # The rows lie on a few days, which would else be the units.
        "unit": "none",
    }
