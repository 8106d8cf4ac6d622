from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest

from subdisc_sql.errors import InputError
from subdisc_sql.inference.cross_validation import FoldAssignment
from subdisc_sql.inference.splits import holdout
from subdisc_sql.model.options import Options
from subdisc_sql.queries.build import sql
from subdisc_sql.sources.opening import open_source
from subdisc_sql.sources.targets import select_population


def folds(population, count, seed):
    return [(x.train, x.test) for x in FoldAssignment.of(population, count, seed).each_fold()]


@contextmanager
def population_of(frame, threads=1, **options):
    with open_source(frame, {"threads": threads}) as relation:
        yield select_population(relation, Options(target="y", **options))


def contents(population):
    """How many copies of each distinct row a population holds."""
    query = sql(
        "SELECT :a, :b, cls, sum(n) FROM :rows GROUP BY 1, 2, 3 ORDER BY 1, 2, 3",
        a=population.field("a"),
        b=population.field("b"),
        rows=population.rows(["a", "b"]),
    )
    return population.engine.rows(query)


def fold_contents(frame, seed=0, **options):
    with population_of(frame, **options) as population:
        return [contents(test) for _, test in folds(population, 5, seed)]


@pytest.fixture
def frame():
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "a": random.choice(["p", "q", "r", None], 503),
            "b": random.integers(0, 8, 503),
            "y": ["rare"] * 3 + ["some"] * 101 + ["most"] * 399,
        }
    )


def test_folds_are_stratified_and_partition_the_rows(frame):
    with population_of(frame) as population:
        pairs = folds(population, 10, 0)
        sizes = np.array([test.totals.rows for _, test in pairs])
        assert sizes.sum(axis=0).tolist() == [399, 3, 101]
        assert np.ptp(sizes, axis=0).max() == 1
        assert np.ptp(sizes.sum(axis=1)) == 1
        for train, test in pairs:
            assert (train.totals.rows + test.totals.rows).tolist() == [399, 3, 101]
            assert train.features == population.features


def test_folds_follow_the_seed_but_not_row_order_threads_or_storage(frame):
    expected = fold_contents(frame)
    assert fold_contents(frame.sample(frac=1, random_state=1), threads=2) == expected
    assert fold_contents(frame.astype({"a": "category"})) == expected
    assert fold_contents(frame, seed=1) != expected


def test_a_count_table_is_dealt_like_its_repeated_rows(frame):
    halves = [frame.iloc[::2], frame.iloc[1::2]]
    counted = pd.concat(half.value_counts(dropna=False).reset_index() for half in halves)
    assert fold_contents(counted, count="count") == fold_contents(frame)


@pytest.mark.parametrize("copies", [200, 10**9])
def test_copies_fall_into_parts_as_independent_rows_would(copies):
    frame = pd.DataFrame({"a": "p", "b": range(600), "y": [0, 1] * 300, "count": copies})
    with population_of(frame, count="count") as population:
        train, test = holdout(population, 0.25, 0)
        held = np.array([row[-1] for row in contents(test)], dtype=float)
        assert train.size + test.size == 600 * copies
    assert held.mean() == pytest.approx(copies * 0.25, rel=1e-3)
    assert held.var() == pytest.approx(copies * 0.25 * 0.75, rel=0.2)


@pytest.mark.parametrize("share", [0.1, 1 / 3, 0.5, 0.9])
def test_a_holdout_takes_its_share_of_each_class(frame, share):
    with population_of(frame) as population:
        _, test = holdout(population, share, 0)
        assert np.abs(test.totals.rows - share * population.totals.rows).max() <= 1
        assert abs(test.size - share * 503) <= 1


def test_a_part_can_be_split_again_whatever_its_columns_are_called(frame):
    frame = frame.assign(subdisc_part=1, rowid=2, content=3, w=np.arange(503) % 3 + 0.5)
    with population_of(frame, where="b > 0", weight="w") as population:
        train, _ = holdout(population, 0.5, 0)
        parts = holdout(train, 0.5, 1)
        assert sum(part.totals.weight for part in parts) == pytest.approx(train.totals.weight)
        assert abs(train.size - (frame.b > 0).sum() / 2) <= 1


def test_a_numeric_target_is_stratified_around_its_mean(frame):
    frame["y"] = np.where(np.arange(503) < 50, 100.5, 0.5)
    with population_of(frame) as population:
        means = [test.target.overall(test.everything) for _, test in folds(population, 5, 0)]
    assert means == pytest.approx([frame.y.mean()] * 5, rel=0.01)


def test_more_folds_than_rows_are_refused(frame):
    with population_of(frame.head(4)) as population, pytest.raises(InputError, match="--folds"):
        folds(population, 5, 0)
