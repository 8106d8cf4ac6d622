"""Typed sources: NaN, periods, --null, and numbers that a frame holds as text."""

import csv
from datetime import date

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.reading import load

import subdisc_sql as sd

ONE_RULE = {"target": "y", "target_class": True, "method": "top-k", "depth": 1, "top": 1}


def count(query):
    with duckdb.connect() as connection:
        return connection.sql(f"SELECT count(*) FROM {query}").fetchall()[0][0]


@pytest.mark.parametrize("files", [1, 2])
def test_nan_that_parquets_statistics_leave_out_is_missing(tmp_path, files):
    x = np.tile([0.5, 1.5, np.nan, 2.5], 50)
    for number in range(files):
        pq.write_table(pa.table({"x": x, "y": x > 1}), tmp_path / f"{number}.parquet")
    source = tmp_path / ("0.parquet" if files == 1 else "*.parquet")
    rules = ["x > 1", "x <= 3", "x > 3", "x is missing", "x >= 0"]
    measured = sd.measure(source, rules, target="y")
    assert [rule.size / files for rule in measured.rules] == [100, 150, 0, 50, 150]
    mined = sd.mine(source, **ONE_RULE)
    assert any("can_have_nan = true, as there is NaN in 'x'" in note for note in mined.notes)
    loaded = f"read_parquet('{source}', can_have_nan = true)"
    assert count(f"{loaded} WHERE {mined.rules[0].predicate}") == 100 * files
    scored = mined.to_sql()
    assert count(f"({scored}) WHERE predicted") == 100 * files


@pytest.mark.parametrize("frequency", ["M", "Q-MAR", "Y-JUN", "W-TUE", "D", "2D", "h", "s"])
def test_a_period_is_read_as_its_start(tmp_path, frequency):
    periods = pd.PeriodIndex(["1969-03-05 04:00", None, "2022-09-17 13:05:09"], freq=frequency)
    frame = pd.DataFrame({"at": periods})
    frame.to_parquet(tmp_path / "a.parquet")
    frame.to_feather(tmp_path / "a.feather")
    for source in (frame, tmp_path / "a.parquet", tmp_path / "a.feather"):
        assert pd.DatetimeIndex(load(source).values("at")).equals(periods.start_time)


def test_a_rule_on_periods_names_a_date_and_holds_on_the_file(tmp_path):
    months = pd.period_range("2021-01", periods=36, freq="M").repeat(4)
    path = tmp_path / "a.parquet"
    pd.DataFrame({"month": months, "y": months > pd.Period("2022-09")}).to_parquet(path)
    result = sd.mine(path, **ONE_RULE)
    [rule] = result.rules
    assert date(2022, 9, 1) <= rule.conditions[0].value < date(2022, 10, 1)
    assert count(f"'{path}' WHERE {rule.predicate}") == rule.size == 60
    assert count(f"({result.to_sql()}) WHERE predicted") == 60


def test_null_names_values_of_every_type(tmp_path):
    rows = pa.table(
        {
            "n": [-999, 1],
            "single": pa.array([-99.9, 1], pa.float32()),
            "label": ["-999", "n/a "],
            "day": [date(9999, 12, 31), date(2024, 1, 1)],
            "flag": [True, False],
        }
    )
    pq.write_table(rows, tmp_path / "a.parquet")
    for source in (rows, tmp_path / "a.parquet"):
        loaded = load(source, null=["-999", "-99.9", "9999-12-31", "NaN"])
        assert loaded.rows == [(None,) * 4 + (True,), (1, 1, "n/a ", date(2024, 1, 1), False)]
        assert "Ignored" not in loaded.notes


def test_a_frames_numbers_among_blanks_are_numbers_and_labels_stay():
    frame = pd.DataFrame(
        {
            "blanks": [" ", *(f"{x}.5" for x in range(19))],
            "mixed": ["", *range(19)],
            "gaps": [None, *map(str, range(19))],
            "fractions": [f"{x}.25" for x in range(20)],
            "codes": ["", *(f"{x:03}" for x in range(19))],
            "whole": [str(x) for x in range(20)],
            "classes": ["0", "1", None, "1"] * 5,
            "category": pd.Categorical(["", *map(str, range(19))]),
        }
    )
    loaded = load(frame)
    assert [*loaded.types.values()] == ["float", "integer", "integer", "float", *["text"] * 4]
    assert loaded.rows[0][:3] == (None,) * 3
    assert loaded.rows[-1][:4] == (18.5, 18, 18, 19.25)
    assert "no common type" not in loaded.notes
    assert load(frame, text="blanks").types["blanks"] == "text"


def test_numbers_held_as_text_give_rules_and_come_back_as_they_were(tmp_path):
    charges = [" " if x % 25 == 0 else f"{x}.50" for x in range(200)]
    frame = pd.DataFrame({"charge": charges, "id": [f"c{x}" for x in range(200)]})
    frame["y"] = [x > 120 and x % 25 != 0 for x in range(200)]
    result = sd.mine(frame, **ONE_RULE)
    [rule] = result.rules
    assert duckdb.connect().from_df(frame).filter(rule.predicate).shape[0] == rule.size == 76
    assert "Skipped 'id'" in str(result)
    result.predict(frame, output=tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(newline="") as file:
        assert [row["charge"] for row in csv.DictReader(file)] == charges
