from datetime import UTC, date, datetime
from math import inf

import pytest
from support.reading import load, written

from subdisc_sql.columns import Kind
from subdisc_sql.errors import InputError


@pytest.fixture
def read(tmp_path):
    def read_column(cells, kind=None, separator=",", **options):
        text = f"id{separator}x\n" + "".join(f'a{separator}"{cell}"\n' for cell in cells)
        return load(written(tmp_path, text), kind and {"x": kind, "absent": kind}, **options)

    return read_column


@pytest.mark.parametrize(
    "cells",
    [
        ["yes", "no"],
        ["true", "FALSE"],
        ["007", "7"],
        ["1", "1.0", "one"],
        ["NA", "EU", "?", "None"],
        ["+4930123456", "+4412345678"],
        ["0x1F", "1_000"],
        ["1.2.3", "10.0.0.1"],
        ["9" * 39, "1"],
        ["2024-02-30", "2024-02-01"],
    ],
)
def test_labels_stay_as_typed(read, cells):
    assert read(cells).values("x") == cells


@pytest.mark.parametrize(
    ("cells", "options", "values"),
    [
        (["9007199254740993", "-5", "+2"], {}, [9007199254740993, -5, 2]),
        (["9" * 38, "1"], {}, [10**38 - 1, 1]),
        (["1e-5", ".5", "-Inf", "NaN"], {}, [1e-5, 0.5, -inf, None]),
        (["1.234", "5"], {}, [1.234, 5.0]),
        (["1,234", "1,234,567"], {}, [1234, 1234567]),
        (["1,234", "0,5"], {}, [1.234, 0.5]),
        (["1,234"], {"decimal": ","}, [1.234]),
        (["1,234"], {"decimal": "."}, [1234]),
        (["1.234"], {"decimal": ","}, [1234]),
        (["-999", "5", "n.d."], {"null": ["-999", "n.d."]}, [None, 5, None]),
        (["NA", "EU"], {"null": "NA"}, [None, "EU"]),
        (["1.1", "1.10"], {"text": ["x"]}, ["1.1", "1.10"]),
        (
            ["2024-01-02", "2024-01-02T03:04"],
            {},
            [datetime(2024, 1, 2), datetime(2024, 1, 2, 3, 4)],
        ),
        (["2024-01-02T03:00:00+02:00"], {}, [datetime(2024, 1, 2, 1, tzinfo=UTC)]),
        (["01/02/2024", "13/02/2024"], {}, [date(2024, 2, 1), date(2024, 2, 13)]),
        (
            ["1/2/2024", "2/13/2024 1:30 PM"],
            {},
            [datetime(2024, 1, 2), datetime(2024, 2, 13, 13, 30)],
        ),
        (["1/15/2023, 5:58 AM"], {}, [datetime(2023, 1, 15, 5, 58)]),
        (["Jan 15, 2024 at 5:58:01\u202fp.m."], {}, [datetime(2024, 1, 15, 17, 58, 1)]),
        (["2024-10-21 23:40:48 -0400"], {}, [datetime(2024, 10, 22, 3, 40, 48, tzinfo=UTC)]),
        (["Mon, 15 Jan 2024 10:00:00 GMT+1"], {}, [datetime(2024, 1, 15, 9, tzinfo=UTC)]),
        (["2024-01-15 10:00:07,250"], {}, [datetime(2024, 1, 15, 10, 0, 7, 250_000)]),
        (["-999", "0", "5"], {"null": -999}, [None, 0, 5]),
        (["-999", "0", "5"], {"null": 0}, [-999, None, 5]),
        (["3 May 2024"], {}, [date(2024, 5, 3)]),
        (["01/02/24", "NA"], {"date_format": "%d/%m/%y"}, [date(2024, 2, 1), None]),
        (["20240102"], {"date_format": "%Y%m%d"}, [date(2024, 1, 2)]),
    ],
)
def test_values(read, cells, options, values):
    found = read(cells, **options).values("x")
    assert [(type(each), each) for each in found] == [(type(each), each) for each in values]


def test_the_last_row_counts_as_much_as_the_first(read):
    assert read(["1"] * 40_000 + ["1.5"]).values("x")[-1] == 1.5


@pytest.mark.parametrize(
    ("cells", "separator", "message"),
    [
        (["1,234", "5"], ",", "'1,234'.*--decimal"),
        (["1.234", "5"], ";", "'1.234'.*--decimal"),
        (["01/02/2024"], ",", "'01/02/2024'.*--date-format %d/%m/%Y"),
    ],
)
def test_an_ambiguous_value_is_named_with_its_flag(read, cells, separator, message):
    with pytest.raises(InputError, match=message):
        read(cells, separator=separator)


def test_rising_pairs_beside_decimal_points_are_lists(tmp_path):
    path = written(tmp_path, 'age,source\n1.5,7\n2.5,"14,15"\n3.5,"20,22"\n')
    assert load(path).values("source") == ["7", "14,15", "20,22"]


def test_other_columns_settle_an_ambiguous_one(tmp_path):
    loaded = load(written(tmp_path, "a;b;c;d\n1.234;0,5;01.02.2024;13.02.2024\n"))
    assert loaded.rows == [(1234, 0.5, date(2024, 2, 1), date(2024, 2, 13))]


@pytest.mark.parametrize(
    ("cells", "warning"),
    [
        ([*"123456789", "not known"], "--null 'not known'"),
        (["$5", "€6"], "one unit"),
        (["5%", "0.125"], "one unit"),
        (["1.5", "2.5", "2,5"], "--decimal"),
        (["01/02/24"], "--date-format"),
        (["13/01/2024", "01/13/2024"], "--date-format"),
        (["2024-01-02 03:00", "2024-01-02 03:00:00Z"], "time zone"),
    ],
)
def test_near_numbers_and_dates_stay_text_with_a_warning(read, cells, warning):
    loaded = read(cells)
    assert loaded.values("x") == cells
    assert "Column 'x' is read as text" in loaded.notes
    assert warning in loaded.notes


@pytest.mark.parametrize(
    ("cells", "kind", "values"),
    [
        (["12", "1.0", "NA"], Kind.TEXT, ["12", "1.0", "NA"]),
        (["1,234", "01/02/2024"], Kind.TEXT, ["1,234", "01/02/2024"]),
        (["1", "1.5"], Kind.INTEGER, [1, 1.5]),
        (["True", "0", "NA"], Kind.BOOLEAN, [True, False, None]),
        (["2024-01-02"], Kind.TIMESTAMP, [datetime(2024, 1, 2)]),
    ],
)
def test_new_data_reads_as_a_run_expects(read, cells, kind, values):
    assert read(cells, kind).values("x") == values


@pytest.mark.parametrize("kind", [Kind.TEXT, Kind.INTEGER, Kind.FLOAT, Kind.DATE, Kind.BOOLEAN])
def test_a_blank_column_gets_the_expected_kind(read, kind):
    assert read(["", " "], kind).types["x"] == kind


@pytest.mark.parametrize("kind", [Kind.FLOAT, Kind.DATE, Kind.BOOLEAN])
def test_a_word_where_a_run_expects_none_is_refused(read, kind):
    with pytest.raises(InputError, match=r"Column 'x' should hold .*'soon'"):
        read(["soon"], kind)
