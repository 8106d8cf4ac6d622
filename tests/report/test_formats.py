"""How figures are written, alone and in a column."""

import re

import numpy as np
import pandas as pd
import pytest

import subdisc_sql as sd
from subdisc_sql.commands.mine import load_view
from subdisc_sql.report.formats import number, percent, points, signed, times
from subdisc_sql.report.tables import Field, Table
from subdisc_sql.report.text import plain_text


@pytest.mark.parametrize(
    ("share", "text"),
    [(0, "0.0%"), (0.00004, "0.0040%"), (0.005, "0.50%"), (0.9996, "99.960%"), (1, "100.0%")],
)
def test_only_none_and_all_read_as_0_and_100_percent(share, text):
    assert percent(share) == text


def test_a_figure_alone_has_its_significant_digits_and_no_exponent():
    assert [*map(signed, [9.469e-05, -2.5, 0, 12345.6])] == ["+0.00009469", "-2.5", "0", "+12,346"]
    assert [*map(points, [9.469e-05, -0.162, 1e-17])] == ["+0.0095 pts", "-16.2 pts", "0.0 pts"]


@pytest.mark.parametrize(
    ("figure", "values", "texts"),
    [
        (number, [47.99, 65.5, 3], "47.99 65.50 3.00"),
        (number, [12, 300], "12 300"),
        (number, [15000.4, 1.44], "15,000.4 1.4"),
        (signed, [-2.988, 0.859, -0.00003], "-2.988 +0.859 0.000"),
        (times, [12.34, 1.26], "12.3x 1.3x"),
        (percent, [0.576, 0.993, 0.0003], "57.60% 99.30% 0.03%"),
        (percent, [0.5, 1e-7, 1 - 1e-7, 1], "50.000% <0.001% >99.999% 100.000%"),
    ],
)
def test_a_column_has_one_number_of_decimals(figure, values, texts):
    table = Table([Field("x", "X", figure)], [{"x": each} for each in values])
    assert " ".join(map(table.fields[0].text, table.records)) == texts


def test_two_close_figures_get_the_digits_that_tell_them_apart():
    close = (1000.2, 1000.4)
    assert [*map(number.telling_apart(*close), close)] == ["1,000.2", "1,000.4"]


@pytest.fixture(scope="module")
def adverts():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"site": rng.choice(list("abc"), 900), "week": rng.integers(1, 3, 900)})
    frame["views"] = rng.integers(50_000, 90_000, 900)
    rate = 2e-4 + 1e-4 * (frame["site"] == "a") * frame["week"]
    return frame.assign(clicks=rng.binomial(frame["views"], rate), cost=rng.random(900) * 30)


@pytest.mark.parametrize(("top", "is_rate"), [("clicks", True), ("cost", False)])
def test_so_many_out_of_so_many_is_a_percentage_also_from_the_store(
    adverts, tmp_path, top, is_rate
):
    ratio = f"sum({top}) / sum(views)"
    mined = sd.mine(adverts, target=ratio, only=["site"], method="top-k", top=1, raw=True)
    moved = sd.compare(adverts, metric=ratio, before="week = 1", after="week = 2")
    for result, rows in ((mined, adverts), (sd.check(adverts, run=mined), adverts), (moved, None)):
        rows = adverts[adverts["week"] == 1] if rows is None else rows
        share = rows[top].sum() / rows["views"].sum()
        result.save(tmp_path / "store.duckdb")
        for view in (result.view(), load_view(tmp_path / "store.duckdb")):
            text = plain_text(view)
            assert (f"{share:.3%}" if is_rate else f"{share:.4g}") in text
            assert not re.search(r"\de-\d", text)
