"""Bins and the coded table, against NumPy and against the conditions that they print."""

from itertools import combinations, permutations

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from subdisc_sql.columns import Column, Kind
from subdisc_sql.counting.bins import Binning, RangeBins, ValueBins
from subdisc_sql.counting.coded_table import CodedTable
from subdisc_sql.methods.learners.registry import resolve_options
from subdisc_sql.queries.build import column, sql
from subdisc_sql.sources.opening import open_source
from subdisc_sql.sources.targets import select_population

RNG = np.random.default_rng(0)
X = np.append(RNG.integers(-5, 105, 400) / 1.0, [np.nan, np.inf, -np.inf])
CITIES = RNG.choice(["Ayr", "O'Hare", "", "unseen", None], len(X))
CLASSES = RNG.integers(0, 2, len(X))
CITY = ValueBins(Column("city", Kind.TEXT), ("", "Ayr", "O'Hare"), sizes=[1, 3, 2])
CITY_BINS = np.array([{"": 0, "Ayr": 1, "O'Hare": 2, "unseen": 3, None: 4}[x] for x in CITIES])


def ranges(cuts):
    return RangeBins(Column("x", Kind.FLOAT), tuple(map(float, cuts)))


def range_numbers(cuts):
    return np.where(np.isnan(X), len(cuts) + 1, np.searchsorted(cuts, X))


@pytest.fixture(scope="module")
def population():
    # Unlike pandas, Arrow keeps NaN apart from NULL.
    table = pa.table({"at": range(len(X)), "x": X, "city": CITIES.tolist(), "y": CLASSES})
    with open_source(table, {}) as relation:
        yield select_population(relation, resolve_options({"target": "y"}))


def by_row(population, binning, field):
    coded = CodedTable.of(population, binning, also=["x", "city"], extra={"at": column("at")})
    query = sql(
        "SELECT :field FROM :rows ORDER BY :at", field=field, rows=coded.source, at=column("at")
    )
    return np.array([value for (value,) in population.engine.rows(query)])


@pytest.mark.parametrize("count", [0, 1, 7, 8, 9, 63, 64, 100])
def test_a_row_has_the_code_of_its_bin_after_those_of_earlier_columns(population, count):
    cuts = np.arange(count)
    binning = Binning([ranges(cuts), CITY])
    assert by_row(population, binning, column("k0")).tolist() == range_numbers(cuts).tolist()
    assert by_row(population, binning, column("k1")).tolist() == (CITY_BINS + count + 2).tolist()


def test_a_condition_selects_the_rows_of_its_bins(population):
    cuts = [0, 30, 31]
    runs = [{at % 4 for at in range(a, b + 4 * (b < a))} for a, b in permutations(range(4), 2)]
    sets = [set(each) for size in (1, 2, 3) for each in combinations(range(4), size)]
    for bins, numbers, choices in (
        (ranges(cuts), range_numbers(cuts), runs),
        (CITY, CITY_BINS, sets),
    ):
        for chosen in [*choices, {bins.missing}]:
            test = sql("COALESCE(:test, FALSE)", test=population.test([bins.condition(chosen)]))
            selected = by_row(population, Binning([bins]), test)
            assert selected.tolist() == np.isin(numbers, list(chosen)).tolist(), chosen


def test_labels_are_as_plain_as_the_column_allows():
    rooms = RangeBins(Column("rooms", Kind.INTEGER), (0, 2, 3), points={0: 0})
    assert [rooms.label(each) for each in ([0], [0, 1], [1], [2], [3], [4], range(4))] == [
        *("rooms = 0", "rooms <= 2", "0 < rooms <= 2", "rooms = 3", "rooms > 3"),
        *("rooms is missing", "any value"),
    ]
    assert ValueBins(Column("note has late", Kind.HAS), (True,)).label([1]) == "note lacks late"
    assert CITY.label([0, 2, 3]) == "city != Ayr"


def test_merging_counts_the_rows_that_share_their_codes(population):
    coded = CodedTable.of(population, Binning([ranges([50]), CITY]))
    merged = coded.merged(["cls"], {"n": sql("sum(n)")}, where=sql("k0 > 0")).materialised()
    found = population.engine.rows(sql("SELECT cls, k0, k1, n FROM :rows", rows=merged.source))
    frame = pd.DataFrame({"cls": CLASSES, "k0": range_numbers([50]), "k1": CITY_BINS + 3})
    expected = frame[frame.k0 > 0].value_counts()
    assert {row[:3]: row[3] for row in found} == expected.to_dict()
    assert merged.count() == len(expected)
