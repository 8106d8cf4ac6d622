"""The time to an event, against statsmodels and against sums worked out row by row."""

import duckdb
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.duration.hazard_regression import PHReg
from statsmodels.duration.survfunc import SurvfuncRight, survdiff
from support.histories import subscribers

import subdisc_sql as sd
from subdisc_sql.methods.evaluation.concordance import concordance

ASKED = {"target": "tenure", "event": "churned = yes"}
FRAME = subscribers()
EVENT = (FRAME.churned == "yes").to_numpy()


@pytest.fixture(scope="module")
def result():
    return sd.mine(FRAME, **ASKED)


def inside(predicate, frame=FRAME):
    return duckdb.from_df(frame).select(f"({predicate}) AS x").df().x.to_numpy()


def harrell(risks, times, events):
    is_first = events[:, None] & ((times[:, None] < times) | ((times[:, None] == times) & ~events))
    return ((np.sign(risks[:, None] - risks) + 1) / 2)[is_first].mean()


def test_the_hazard_is_found_and_the_shorter_follow_up_is_not(result):
    assert [rule.text for rule in result.rules] == ["plan = basic"]
    assert [driver.column for driver in result.drivers] == ["plan"]
    assert "joined" in [each.column for each in sd.mine(FRAME, target="tenure").drivers]


def test_rules_and_steps_have_the_figures_of_nelson_aalen_and_kaplan_meier(result):
    times, found = FRAME.tenure.to_numpy(), result.to_dict()
    expected = sum((times >= t) * EVENT[times == t].sum() / (times >= t).sum() for t in set(times))
    for part in [*found["rules"], *found["drivers"][0]["steps"], found | {"predicate": "TRUE"}]:
        rows = inside(part["predicate"])
        assert part["events"] == EVENT[rows].sum()
        assert part["expected"] == pytest.approx(expected[rows].sum())
        ratio = part.get("hazard_ratio") or part["estimate"]
        assert ratio == pytest.approx(part["events"] / part["expected"])
        curve = SurvfuncRight(times[rows], EVENT[rows])
        assert part["median"] == curve.quantile(0.5)
        exact = dict(zip(curve.surv_times, curve.surv_prob, strict=True))
        for point in part.get("curve", [])[:-1]:
            assert point["survival"] == pytest.approx(exact[point["duration"]])
            assert point["at_risk"] == (times[rows] >= point["duration"]).sum()
    [rule] = found["rules"]
    assert sum(point["events"] for point in rule["curve"]) == rule["events"]
    assert rule["interval"][0] < rule["hazard_ratio"] < rule["interval"][1]
    cox = PHReg(times, inside(rule["predicate"])[:, None] * 1.0, EVENT).fit()
    assert rule["hazard_ratio_to_rest"] == pytest.approx(np.exp(cox.params[0]), rel=0.06)


def test_the_test_is_the_log_rank_test_and_a_little_more_cautious():
    frame = subscribers(hazard=1.25)
    [rule] = sd.measure(frame, rules=["plan = basic"], **ASKED).rules
    statistic, _ = survdiff(frame.tenure, frame.churned == "yes", frame.plan == "basic")
    z = stats.norm.isf(rule.p_value / 2)
    assert 0.9 * statistic**0.5 < z < statistic**0.5


def test_censoring_alone_gives_no_finding():
    runs = (sd.mine(subscribers(1000, seed, hazard=1), **ASKED) for seed in range(4))
    assert not any(each.rules or each.drivers for each in runs)


def test_predict_gives_a_relative_hazard_whose_concordance_check_measures(result):
    new = subscribers(800, seed=1)
    risks = result.predict(new.drop(columns=["tenure", "churned"])).predicted.to_numpy()
    assert risks[new.plan == "basic"].mean() == pytest.approx(result.rules[0].mean, rel=0.02)
    checked = sd.check(new, run=result)
    by_pairs = harrell(risks, new.tenure.to_numpy(), (new.churned == "yes").to_numpy())
    assert checked.performance.concordance == pytest.approx(by_pairs)
    assert checked.overall.rules[0].verdict == "holds"


def test_concordance_counts_every_pair():
    random = np.random.default_rng(0)
    risks, times, events = random.integers(0, 37, 200), random.integers(0, 20, 200), EVENT[:200]
    found = concordance(risks, times, 1.0 * events, np.ones(200))
    assert found == pytest.approx(harrell(risks, times, events))


def test_evaluate_gives_the_concordance():
    evaluation = sd.evaluate(FRAME, folds=2, **ASKED)
    assert 0.6 < evaluation.to_dict()["results"][0]["concordance"] < 0.7
    assert "Concordance" in evaluation.view().sentences()[0]


def test_counted_rows_and_copies_give_what_the_rows_do(result):
    plain = FRAME.drop(columns="age")
    [counted] = sd.mine(plain.value_counts().reset_index(), count="count", **ASKED).rules
    [rule] = result.rules
    assert vars(counted.estimate.figures) == pytest.approx(vars(rule.estimate.figures))
    assert counted.curve == rule.curve
    copied = pd.concat([FRAME.assign(customer=FRAME.index)] * 4)
    [copy] = sd.mine(copied, unit="customer", **ASKED).rules
    assert (copy.units, copy.mean) == (rule.size, pytest.approx(rule.mean))
    assert np.ptp(copy.interval) == pytest.approx(np.ptp(rule.interval), rel=0.5)


def test_very_many_times_are_rounded(monkeypatch, result):
    monkeypatch.setattr("subdisc_sql.targets.survival.MOST_TIMES", 100)
    blurred = sd.mine(FRAME.assign(tenure=FRAME.tenure + FRAME.index / 1e9), **ASKED)
    assert blurred.rules[0].mean == pytest.approx(result.rules[0].mean)
    assert "rounded to four" in " ".join(blurred.notes)


def test_a_run_is_stored_whole_and_draws_its_curves(result, tmp_path):
    held = sd.mine(FRAME, holdout=0.3, **ASKED)
    for each in (result, held):
        assert sd.load(each.save(tmp_path / "s.duckdb") and tmp_path / "s.duckdb").run == each.run
    assert "hazard of churned = yes" in result.view().page().sections[1].text
    chart = next(result.view().figures())
    lines = {point["rows"].strip() for point in chart.spec["layer"][0]["data"]["values"]}
    assert (chart.name, lines) == ("survival", {"All rows", "1. plan = basic"})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"event": "age > 200"}, "No row meets --event"),
        ({"event": "plan"}, "--event takes the condition"),
        ({"target": "tenure - 5"}, "is negative in"),
        ({"target": "plan"}, "how long each row was followed"),
        ({"treatment": "plan = 'pro'"}, "neither --treatment"),
    ],
)
def test_a_question_that_cannot_be_answered_is_refused(options, message):
    with pytest.raises(sd.InputError, match=message):
        sd.mine(FRAME, **ASKED | options)
