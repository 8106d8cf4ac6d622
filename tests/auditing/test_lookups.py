import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

from subdisc_sql.inference.intervals import lower_bound
from subdisc_sql.methods.auditing.assessment import AuditPlan
from subdisc_sql.methods.auditing.attacks import score_lookup
from subdisc_sql.methods.auditing.contingency import Contingency, named_cells
from subdisc_sql.methods.auditing.leak_test import LeakTest
from subdisc_sql.methods.auditing.options import audit_options
from subdisc_sql.methods.auditing.release import Release
from subdisc_sql.sources.opening import open_source


def scored(counts, tries=1):
    table = Contingency(counts.astype(float), np.ones(len(counts)))
    leak_test = LeakTest(table.counts.sum(axis=0), audit_options("y", {}))
    return score_lookup(table, leak_test, tries), leak_test


def test_accuracy_is_that_of_leaving_each_row_out():
    counts = np.array([[40, 0, 0], [0, 30, 1], [0, 0, 20], [1, 0, 0], [0, 2, 2], [0, 0, 2]])
    right = 0
    for cell, own in zip(*np.nonzero(counts), strict=True):
        others = counts[cell] - np.eye(3)[own]
        right += counts[cell, own] * (np.argmax(others + counts.sum(axis=0) / 1000) == own)
    assert scored(counts)[0].right == right


@pytest.mark.parametrize("rows", [500, 12_000])
def test_ranges_from_a_histogram_have_the_counts_of_a_query(rows):
    rng = np.random.default_rng(0)
    skewed = np.where(rng.random(rows) < 0.1, np.nan, rng.lognormal(0, 3, rows))
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 10**8, rows), "s")
    frame = pd.DataFrame({"x": skewed.astype("float32"), "at": days, "y": rng.random(rows) < 0.3})
    frame.loc[:4, "x"] = np.inf
    with open_source(frame, {}) as relation:
        [(secret, survey)] = AuditPlan.of(Release(relation, audit_options("y", {}))).secrets
        ranges = [each for each in survey.factors if each.table]
        assert len(ranges) >= 4
        for each in ranges:
            _, counted = named_cells(secret.population, each)
            assert each.table.counts.tolist() == counted.tolist()


def test_a_cell_for_every_row_tells_nothing():
    lookup, leak_test = scored(np.eye(2)[np.arange(200) % 2])
    assert lookup.information == pytest.approx(0, abs=1e-9)
    assert leak_test.accuracy(lookup).advantage == 0


@pytest.mark.parametrize(("rows", "cells"), [(60, 4), (300, 30), (2000, 400), (5000, 25)])
@pytest.mark.parametrize("shares", [[0.5, 0.5], [0.8, 0.18, 0.02]])
def test_chance_alone_raises_no_alarm(rows, cells, shares):
    rng = np.random.default_rng(rows)
    for _ in range(100):
        counts = rng.multinomial(rows, np.tile(shares, cells) / cells).reshape(cells, -1)
        lookup, leak_test = scored(counts[counts.any(axis=1)][:, counts.any(axis=0)], tries=8)
        assert not leak_test.accuracy(lookup).leak
        assert not leak_test.singles_out(lookup)


def test_the_luckiest_of_many_tables_does_not_beat_guessing():
    rng = np.random.default_rng(0)
    noise = [
        np.stack([rng.multinomial(330, np.ones(36) / 36) for _ in "abc"], axis=1)
        for _ in range(400)
    ]
    tried = [scored(counts, tries=20) for counts in noise]
    lucky = [(x, leak_test) for x, leak_test in tried if leak_test.accuracy(x).interval[0] > 1 / 3]
    assert lucky
    assert not any(leak_test.beats_guessing(attack) for attack, leak_test in lucky)


def test_a_pure_group_leaks_even_where_its_lift_cannot_reach_the_limit():
    lookup, leak_test = scored(np.array([[200, 0], [1900, 1900]]))
    assert leak_test.singles_out(lookup) == [0]


def test_the_bound_is_clopper_pearsons_at_the_corrected_level():
    expected = binomtest(30, 80).proportion_ci(1 - 0.05 / 7).low
    assert lower_bound(30, 80, tries=7) == pytest.approx(expected)
