"""The clustered test of a regression's terms, against statsmodels."""

from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from subdisc_sql.inference.term_tests import GroupedRegression, UnitRows
from subdisc_sql.sources.opening import open_source


def rows(units=200, seed=0):
    """`x0` is a property of a unit, and `x1` of a row. Rows in either are the noisier."""
    random = np.random.default_rng(seed)
    unit = np.repeat(np.arange(units), random.integers(2, 12, units))
    x0, x1 = (random.random(units) < 0.3)[unit], random.random(len(unit)) < 0.3
    level = random.normal(size=units)[unit] + random.normal(size=len(unit))
    y, volume = x0 + level * (1 + x0 + x1), random.integers(1, 4, len(unit)) * 1.0
    return pd.DataFrame({"unit_key": unit, "x0": x0 * 1, "x1": x1 * 1, "y": y, "volume": volume})


def peer(frame):
    return sm.WLS(frame.y, frame[["x0", "x1"]].assign(one=1), frame.volume)


@contextmanager
def counted(frame):
    merged = (
        frame.assign(
            total=frame.y * frame.volume,
            variance=(peer(frame).fit().resid * frame.volume) ** 2,
            volume_squares=frame.volume**2,
        )
        .groupby(["unit_key", "x0", "x1"], as_index=False, dropna=False)
        .sum()
    )
    design = merged[["x0", "x1"]].assign(one=1.0).to_numpy()
    regression = GroupedRegression(design, merged.volume.to_numpy(), merged.total.to_numpy())
    with open_source(merged, {}) as relation:
        scale = float(frame.volume.sum())
        yield UnitRows(relation.engine, relation.source, ["x0", "x1"], scale), regression


@pytest.mark.parametrize("without_key", [0, 0.3])
def test_the_variance_is_statsmodels_clustered_one(without_key):
    frame = rows()
    is_single = np.random.default_rng(1).random(len(frame)) < without_key
    groups = np.where(is_single, 1000 + frame.index, frame.unit_key)
    expected = peer(frame).fit(
        cov_type="cluster", cov_kwds={"groups": groups, "use_correction": False}
    )
    keys = frame.unit_key.astype("Int64").mask(is_single)
    with counted(frame.assign(unit_key=keys)) as (units, regression):
        tests = units.tests(regression, "volume")
    assert tests.coefficients == pytest.approx(expected.params.to_numpy())
    uncorrected = tests.variances * tests.freedom / (tests.freedom + 1)
    assert uncorrected[:2] == pytest.approx(expected.bse.to_numpy()[:2] ** 2)
    assert 30 < tests.freedom[0] < len(set(groups))


def test_a_few_units_that_happen_to_agree_get_the_variance_of_all():
    frame = rows().assign(x0=lambda each: 1 * (each.unit_key < 7))
    frame["y"] = frame.y.mask(frame.x0 == 1, 1.5)
    own = peer(frame).fit(cov_type="cluster", cov_kwds={"groups": frame.unit_key})
    with counted(frame) as (units, regression):
        tests = units.tests(regression, "volume")
    assert own.pvalues.x0 < 1e-6
    assert tests.freedom[0] > 0 and np.exp(tests.log_p(1)[0]) > 0.05


def test_three_units_show_nothing():
    frame = rows().assign(x0=lambda each: 1 * (each.unit_key < 3))
    with counted(frame.assign(y=frame.y + 100 * frame.x0)) as (units, regression):
        assert units.tests(regression, "volume").log_p(1)[0] == 0


def test_only_a_term_that_keeps_units_together_has_a_large_design_effect():
    with counted(rows()) as (units, regression):
        between, within = units.design_effects(regression, "volume")
    assert between > 2.5 and within < 1.5
