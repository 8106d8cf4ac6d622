"""A random table, saved with random habits, reads as the clean one or is refused by name."""

import csv
import io
import random
from datetime import date, timedelta

import pytest
from support.reading import load, written

import subdisc_sql as sd
from subdisc_sql.errors import InputError

LABELS = [["north", "south", "east"], ["Köln", "San José", "Rome, Lazio"], ["low", "high"]]
NULL = -999


def random_table(draw):
    """Columns by name. The last is the target, and depends on `amount`."""
    size = draw.randrange(40, 260)
    labels, largest = draw.choice(LABELS), draw.choice([500, 90_000])
    first_day = date(draw.choice([1950, 1995, 2021]), 1, 1)
    amounts = [draw.randrange(-20_000, 900_000) / 100 for _ in range(size)]
    columns = {
        "zone": [draw.choice(labels) for _ in range(size)],
        "cases": [draw.randrange(5, largest) if draw.random() < 0.9 else None for _ in range(size)],
        "day": [first_day + timedelta(days=draw.randrange(3000)) for _ in range(size)],
        "amount": amounts,
    }
    others = draw.sample(["cases", "day", "amount"], 3)
    hits = ["yes" if (amount > 5000) != (draw.random() < 0.1) else "no" for amount in amounts]
    return {name: columns[name] for name in ("zone", *others)} | {"hit": hits}


class Writer:
    """Draws its habits once. With no `draw`, it has none."""

    def __init__(self, draw=None):
        self.draw = draw
        self.delimiter = self.habit(",", ";", "\t", "|")
        self.mark = self.habit(".", ",")
        self.thousands = self.habit("", {".": ",", ",": "."}[self.mark], "\xa0")
        self.money = self.habit("{}", "${}", "{} €", "{}%", " $ {} ")
        self.negative = self.habit("-{}", "({})", "−{}")
        self.missing = self.habit("", "NA", "..", "[c]", "x", str(NULL), f"{NULL}{self.mark}0")
        self.day = self.habit("%Y-%m-%d", "%d.%m.%y", "%m/%d/%y", "%d-%b-%y", "%d/%m/%Y")
        self.varies_case = self.habit(False, True)

    def habit(self, usual, *others):
        return self.draw.choice(others) if self.draw and self.draw.random() < 0.5 else usual

    def number(self, value, digits):
        text = f"{abs(value):_.{digits}f}".replace(".", self.mark).replace("_", self.thousands)
        return self.negative.format(text) if value < 0 else text

    def cell(self, value):
        match value:
            case None:
                return self.missing
            case float():
                return self.money.format(self.number(value, 2))
            case int():
                return self.number(value, 0)
            case date():
                return value.strftime(self.day)
        is_varied = self.varies_case and self.draw.random() < 0.1
        return self.draw.choice([value.upper(), value.lower()]) if is_varied else value

    def text(self, table):
        rows = [list(map(self.cell, row)) for row in zip(*table.values(), strict=True)]
        sums = {name: sum(filter(None, table[name])) for name in ("cases", "amount")}
        total = ["Total", *(self.cell(sums[x]) if x in sums else "" for x in list(table)[1:])]
        units = [{"cases": "persons", "amount": "EUR"}.get(name, "") for name in table]
        rows = [
            *self.habit([], [["Table 1: Results"], []], [["Source", "Office"], ["Year", 2024], []]),
            list(table),
            *self.habit([], [units], [["Response"] * len(table)]),
            *self.habit(
                rows, [*rows, total], [total, *rows], [*rows[:20], list(table), *rows[20:]]
            ),
            *self.habit([], [["Source: Office"]], [[], ["Figures are rounded."], ["* revised"]]),
        ]
        width = self.habit(0, len(table), len(table) + 1)
        text = io.StringIO()
        csv.writer(
            text,
            delimiter=self.delimiter,
            lineterminator=self.habit("\n", "\r\n", "\r"),
            quoting=self.habit(csv.QUOTE_MINIMAL, csv.QUOTE_ALL),
        ).writerows(row + [""] * (width - len(row)) for row in rows)
        return self.habit("", "\ufeff") + text.getvalue()


def messy_file(folder, seed):
    draw = random.Random(seed)
    table = random_table(draw)
    return table, written(folder, Writer(draw).text(table), "messy.csv")


@pytest.mark.parametrize("seed", range(24))
def test_any_habits_give_the_clean_table_or_a_message(tmp_path, seed):
    table, path = messy_file(tmp_path, seed)
    try:
        loaded = load(path, null=[str(NULL)])
    except InputError as error:
        assert "--decimal" in str(error)
        return
    assert list(loaded.types) == list(table)
    assert loaded.rows == list(zip(*table.values(), strict=True))


def test_a_messy_file_gives_the_clean_rules_and_predictions(tmp_path):
    table, path = messy_file(tmp_path, seed=100)
    clean = written(tmp_path, Writer().text(table))
    expected, found = (sd.mine(each, target_class="YES", null=str(NULL)) for each in (clean, path))
    assert expected.rules
    assert [(x.text, x.size) for x in found.rules] == [(x.text, x.size) for x in expected.rules]
    assert expected.predict(path)["p_yes"].equals(expected.predict(clean)["p_yes"])
