"""The sandwich variance of every target, against statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats

import subdisc_sql as sd
from subdisc_sql.inference.segments import split_sandwich
from subdisc_sql.inference.tests import chi_square_p
from subdisc_sql.inference.unit_sums import Split
from subdisc_sql.inference.units import with_unit
from subdisc_sql.methods.learners.registry import resolve_options
from subdisc_sql.sources.opening import open_source
from subdisc_sql.sources.rule_text import RuleReader
from subdisc_sql.sources.targets import select_population


def visits(seed=0, customers=150):
    rng = np.random.default_rng(seed)
    who = np.repeat(np.arange(customers), rng.integers(1, 9, customers))
    size, level = len(who), rng.normal(size=customers)[who]
    x = rng.lognormal(size=size)
    y = level + x * rng.normal(1, 1, size)
    return pd.DataFrame(
        {
            "customer": who,
            "age": rng.integers(20, 70, customers)[who] + rng.integers(0, 20, size),
            "treated": rng.random(size) < 0.4,
            "w": rng.uniform(0.2, 3, size),
            "nights": rng.integers(1, 10, size),
            "x": x,
            "y": y,
            "bought": np.where(y > 2, "yes", "no"),
        }
    )


def design(frame, question):
    """The outcome, the weights, and columns whose last coefficient is the target's estimate."""
    one = np.ones(len(frame))
    if "treatment" in question:
        return frame.y, one, [one, frame.treated * 1.0]
    if "slope_on" in question:
        return frame.y, one, [one, frame.x]
    if question["target"] == "bought":
        return (frame.bought == "no") * 1.0, one, [one]
    if question["target"] == "y":
        return frame.y, one, [one]
    return frame.y / frame.nights, frame.nights, [one]


QUESTIONS = [
    {"target": "bought"},
    {"target": "y"},
    {"target": "sum(y) / sum(nights)"},
    {"target": "y", "treatment": "treated"},
    {"target": "y", "slope_on": "x"},
]


@pytest.mark.parametrize("question", QUESTIONS, ids=str)
@pytest.mark.parametrize("rows", ["independent", "weighted", "clustered", "partly anonymous"])
def test_the_covariance_is_that_of_statsmodels(question, rows):
    frame = visits()
    groups = np.arange(len(frame))
    options = {"unit": "none", "weight": None if rows == "independent" else "w"}
    if rows in ("clustered", "partly anonymous"):
        is_known = (frame.customer % 3 > 0) | (rows == "clustered")
        groups = np.where(is_known, frame.customer, 1000 + groups)
        frame["customer"] = frame.customer.astype("Int64").where(is_known)
        options["unit"] = "customer"
    outcome, weights, columns = design(frame, question)
    sides = [frame.age > 50, frame.age <= 50]
    model = sm.WLS(
        np.asarray(outcome),
        np.column_stack([each * side for side in sides for each in columns]),
        weights=np.asarray(weights * (frame.w if options["weight"] else 1)),
    )
    fit = model.fit(cov_type="cluster", cov_kwds={"groups": groups, "use_correction": False})
    places = [len(columns) - 1, -1]

    resolved = resolve_options(question | options)
    with open_source(frame, {}) as relation:
        population = with_unit(select_population(relation, resolved), resolved)
        rule = RuleReader(relation, "--rule").rule("age > 50")
        found, target = split_sandwich(population, [Split(rule)], 0), population.target

    estimates = [target.offset + side.estimate[0] for side in (found.inside, found.outside)]
    assert np.array(estimates) * target.unit == pytest.approx(fit.params[places])
    units = np.append(found.inside.observations, found.outside.observations)
    shrink = np.sqrt((units - 1) / units)
    plain = found.covariance[0] * np.outer(shrink, shrink) * target.unit**2
    by_side = plain.reshape(2, len(units) // 2, 2, -1).sum(axis=(1, 3))
    assert by_side == pytest.approx(fit.cov_params()[np.ix_(places, places)], rel=1e-6, abs=1e-12)


def test_equal_units_give_the_t_test_of_their_means():
    rng = np.random.default_rng(1)
    # Mirrored, so that neither side is skewed.
    levels = np.concatenate([(z := rng.normal(size=10)) + 1, 1 - z, z / 2, -z / 2])
    frame = pd.DataFrame({"shop": np.repeat(np.arange(40), 6), "y": np.repeat(levels, 6)})
    frame["large"] = frame.shop < 20
    [rule] = sd.measure(frame, "large = true", target="y", unit="shop").to_dict()["rules"]
    inside, outside = levels[:20], levels[20:]
    statistic = stats.ttest_ind(inside, outside, equal_var=False).statistic
    assert rule["units"] == 20
    assert rule["p_value"] == pytest.approx(2 * stats.t.sf(statistic, 19))
    assert rule["interval"] == pytest.approx(stats.ttest_1samp(inside, 0).confidence_interval())


def test_copies_of_a_row_in_its_unit_add_no_evidence():
    frame = visits().assign(customer=lambda x: np.arange(len(x)))
    once, thrice = (
        sd.measure(each, "age > 50", target="y", unit="customer").to_dict()["rules"][0]
        for each in (frame, pd.concat([frame] * 3))
    )
    assert thrice["size"] == 3 * once["size"]
    assert thrice["p_value"] == pytest.approx(once["p_value"])
    assert thrice["interval"] == pytest.approx(once["interval"])


def test_a_users_rule_is_tested_on_both_sides():
    frame = pd.DataFrame({"plan": ["a"] * 1281 + ["b"] * 3000})
    frame["churned"] = ["yes"] * 282 + ["no"] * 999 + ["yes"] * 1000 + ["no"] * 2000
    found = sd.measure(frame, "plan = a", target="churned", target_class="yes").to_dict()
    lower = stats.fisher_exact([[282, 999], [1000, 2000]], alternative="less").pvalue
    assert found["rules"][0]["p_adjusted"] == pytest.approx(2 * lower, rel=1e-6, abs=0)


@pytest.mark.parametrize("freedom", [1, 2, 3, 6, 7, 40])
def test_the_chi_square_series_agrees_with_scipy(freedom):
    from scipy.special import chdtrc

    for statistic in (0, 1e-9, 0.3, 5, 60, 1200, 1e7):
        expected = pytest.approx(chdtrc(freedom, statistic), rel=1e-10, abs=1e-300)
        assert chi_square_p(statistic, freedom) == expected
