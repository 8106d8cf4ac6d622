"""Regressions on grouped sums give what a peer gives on the rows."""

import numpy as np
import pytest
import statsmodels.api as sm

from subdisc_sql.inference.families import Bernoulli
from subdisc_sql.inference.regression import LeastSquares, fit_glm, fit_multinomial

RANDOM = np.random.default_rng(0)
DESIGN = np.column_stack([np.ones(300), RANDOM.random((300, 3)) < 0.4])
WEIGHTS = RANDOM.integers(1, 9, 300).astype(float)
OUTCOME = DESIGN @ [0.2, 1, -0.5, 0] + RANDOM.normal(size=300)


def test_least_squares_is_statsmodels():
    fit, peer = (
        LeastSquares.of(DESIGN, WEIGHTS, WEIGHTS * OUTCOME),
        sm.WLS(OUTCOME, DESIGN, WEIGHTS),
    )
    expected = peer.fit()
    assert fit.coefficients == pytest.approx(expected.params)
    assert fit.inverse == pytest.approx(expected.normalized_cov_params)
    assert fit.explained == pytest.approx(expected.uncentered_tss - expected.ssr)


def test_terms_that_restate_each_other_share_their_coefficient():
    alone = LeastSquares.of(DESIGN, WEIGHTS / 7, WEIGHTS / 7 * OUTCOME).coefficients
    twice = LeastSquares.of(DESIGN[:, [0, 1, 2, 3, 1]], WEIGHTS / 7, WEIGHTS / 7 * OUTCOME)
    assert twice.coefficients[[1, 4]] == pytest.approx([alone[1] / 2] * 2)


def test_the_best_ridge_has_the_least_generalised_cross_validation_error():
    ridges = 2.0 ** np.arange(-3, 9)

    def error(ridge):
        hat = DESIGN @ np.linalg.inv(DESIGN.T @ DESIGN + ridge * np.eye(4)) @ DESIGN.T
        return ((OUTCOME - hat @ OUTCOME) ** 2).sum() / (300 - np.trace(hat)) ** 2

    fit = LeastSquares.of(DESIGN, np.ones(300), OUTCOME)
    best = fit.with_best_ridge(ridges, OUTCOME @ OUTCOME, 300).ridge
    assert ridges[0] < best == min(ridges, key=error) < ridges[-1]


def test_both_logistic_fits_are_statsmodels():
    hits = (OUTCOME > 0.5) * WEIGHTS
    peer = sm.GLM(hits / WEIGHTS, DESIGN, sm.families.Binomial(), freq_weights=WEIGHTS).fit()
    fit = fit_glm(Bernoulli(), DESIGN, np.array([WEIGHTS, hits]), 0, np.zeros(4), 0)
    assert fit.coefficients == pytest.approx(peer.params, abs=0.01)
    counts, first_class = np.column_stack([hits, WEIGHTS - hits]), np.tile([1.0, 0], (4, 1))
    coefficients = fit_multinomial(DESIGN, first_class, counts, np.zeros(4))
    assert coefficients == pytest.approx(peer.params, abs=1e-6)
