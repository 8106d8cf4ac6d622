from datetime import UTC, date, datetime

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pytest
from support.reading import load

from subdisc_sql.columns import Kind
from subdisc_sql.errors import InputError
from subdisc_sql.sources.options import split_options

ARROW = pa.table({"n": [1, None], "label": ["007", None]})


@pytest.mark.parametrize(
    "make",
    [
        lambda: ARROW,
        lambda: ARROW.to_batches()[0],
        ARROW.to_reader,
        lambda: pyarrow.dataset.dataset(ARROW),
        lambda: ARROW.to_pandas(types_mapper=pd.ArrowDtype),
        lambda: pl.from_arrow(ARROW).cast({"label": pl.Categorical}),
        lambda: pl.from_arrow(ARROW).lazy(),
        lambda: duckdb.connect().from_arrow(ARROW),
    ],
)
def test_every_frame_gives_the_same_table(make):
    loaded = load(make())
    assert loaded.table == ([("n", "integer"), ("label", "text")], [(1, "007"), (None, None)])
    assert loaded.row_ids == [0, 1]


@pytest.mark.parametrize(
    ("column", "kind", "values"),
    [
        (pd.array([2**62 + 1, None], "Int64"), "integer", [2**62 + 1, None]),
        (pd.array([True, None], "boolean"), "boolean", [True, None]),
        ([1.5, np.nan], "float", [1.5, None]),
        (np.float16([1, 2]), "float", [1, 2]),
        (pd.arrays.SparseArray([0, 3]), "integer", [0, 3]),
        (pd.Categorical([7, None]), "text", ["7", None]),
        (pd.cut([1, np.nan, 5], [0, 2, 9]), "text", ["(0, 2]", None, "(2, 9]"]),
        (pd.period_range("2024-01", periods=1, freq="M"), "date", [date(2024, 1, 1)]),
        ([1, "x", None], "text", ["1", "x", None]),
        ([1.5, True], "text", ["1.5", "True"]),
        ([2**70 + 1, None], "decimal", [2**70 + 1, None]),
        ([None, None], "text", [None, None]),
        ([date(2024, 1, 2), pd.NaT], "date", [date(2024, 1, 2), None]),
        (
            pd.to_datetime(["2024-01-02 03:00+03:00"]),
            "timestamptz",
            [datetime(2024, 1, 2, tzinfo=UTC)],
        ),
        ([[1], [2]], "other", [[1], [2]]),
    ],
)
def test_pandas_columns(column, kind, values):
    loaded = load(pd.DataFrame({"x": column}))
    assert (loaded.types["x"], loaded.values("x")) == (kind, values)


def test_pandas_names_become_distinct_text_and_the_frame_is_untouched():
    frame = pd.DataFrame([[1, 2, 3, 4]], columns=[0, "a", "a", ("b", "c")]).rename_axis("id")
    before = frame.copy()
    loaded = load(frame)
    assert (list(loaded.types), loaded.rows) == (["0", "a", "a_3", "b c"], [(1, 2, 3, 4)])
    assert "The index 'id' is not used" in loaded.notes
    pd.testing.assert_frame_equal(frame, before)


def test_a_frame_is_converted_to_what_a_run_expects():
    frame = pd.DataFrame({"code": [7, None], "n": [None, None]})
    loaded = load(frame, {"code": Kind.TEXT, "n": Kind.FLOAT})
    assert loaded.table == ([("code", "text"), ("n", "float")], [("7", None), (None, None)])


def test_a_relation_with_its_own_connection_leaves_nothing_behind():
    with duckdb.connect() as connection:
        assert load(connection.sql("SELECT 1 AS a"), connection=connection).rows == [(1,)]
        assert connection.execute("SHOW ALL TABLES").fetchall() == []


@pytest.mark.parametrize("source", [None, 5, np.zeros((2, 2)), pd.Series([1]), pd.DataFrame()])
def test_what_is_no_table_is_refused(source):
    with pytest.raises(InputError, match=r"Cannot read|is empty"):
        load(source)


def test_split_options():
    keywords = {"sheet": "a", "null": None, "depth": 2, "top": None}
    assert split_options(keywords) == ({"sheet": "a"}, {"depth": 2, "top": None})
