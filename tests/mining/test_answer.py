"""What a user gets of drivers and of the list of segments, against pandas and plain SQL."""

import io
import json
from dataclasses import replace
from functools import cache

import duckdb
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score, roc_auc_score
from support.cli import subdisc
from support.drivers import customers

import subdisc_sql as sd
from subdisc_sql.commands.mine import load_view
from subdisc_sql.methods.evaluation import measures
from subdisc_sql.report.text import plain_text
from subdisc_sql.results.segment import Verdict

FRAME = customers()
# Each question's options, the figure of some rows, and how much of the outcome they hold.
QUESTIONS = {
    "class": (
        {"target": "left", "target_class": "yes", "ignore": "spend"},
        lambda rows: (rows.left == "yes").mean(),
        lambda rows: (rows.left == "yes").sum(),
    ),
    "weighted": (
        {"target": "left", "target_class": "yes", "ignore": "spend", "weight": "visits"},
        lambda rows: np.average(rows.left == "yes", weights=rows.visits),
        lambda rows: rows.visits[rows.left == "yes"].sum(),
    ),
    "mean": (
        {"target": "spend", "direction": "both", "ignore": "left"},
        lambda rows: rows.spend.mean(),
        lambda rows: rows.spend.sum(),
    ),
    "ratio": (
        {"target": "sum(spend * visits) / sum(visits)", "ignore": "left"},
        lambda rows: np.average(rows.spend, weights=rows.visits),
        lambda rows: (rows.spend * rows.visits).sum(),
    ),
}
every_question = pytest.mark.parametrize("question", QUESTIONS)


@cache
def mined(question):
    return sd.mine(FRAME, **QUESTIONS[question][0])


def meets(frame, predicate):
    return duckdb.from_df(frame).select(f"coalesce({predicate}, false) AS x").df().x.to_numpy()


@every_question
def test_steps_divide_the_rows_and_have_their_plain_figures(question):
    drivers, figure = mined(question).to_dict()["drivers"], QUESTIONS[question][1]
    assert {"tenure", "income"} <= {each["column"] for each in drivers}
    for driver in drivers:
        inside = [meets(FRAME, step["predicate"]) for step in driver["steps"]]
        assert (np.sum(inside, axis=0) == 1).all()
        for step, rows in zip(driver["steps"], inside, strict=True):
            assert step["size"] == step["units"] == rows.sum()
            assert step["estimate"] == pytest.approx(figure(FRAME[rows]))
            assert step["interval"][0] < step["estimate"] < step["interval"][1]


@every_question
def test_each_rule_has_the_figures_of_the_rows_that_it_adds(question):
    found, (_, figure, total) = mined(question).to_dict(), QUESTIONS[question]
    assert found["rules"]
    covered = np.zeros(len(FRAME), dtype=bool)
    for rule in found["rules"]:
        new = meets(FRAME, rule["predicate"]) & ~covered
        covered |= new
        assert rule["new_rows"] == new.sum()
        assert rule["new_estimate"] == pytest.approx(figure(FRAME[new]))
        assert rule["caught"] == pytest.approx(total(FRAME[covered]) / total(FRAME))
    assert found["default_rule"]["size"] == (~covered).sum()
    assert found["default_rule"]["estimate"] == pytest.approx(figure(FRAME[~covered]))


def test_new_rows_allow_for_rules_of_the_other_sign():
    high, low = sd.measure(FRAME, ["tenure <= 20", "income >= 50-99K"], target="spend").rules
    assert low.mean < FRAME.spend.mean() < high.mean
    assert low.new_rows == (FRAME.income.isin(["50-99K", "100K+"]) & ~(FRAME.tenure <= 20)).sum()


def from_the_tables(store, frame):
    """The model's output for the class yes, or its number, by adding up the stored votes."""
    [(start,)] = store.sql("SELECT intercept FROM subdisc.runs").fetchall()
    if start is None:
        side = "CASE WHEN class_index = 1 THEN 1 ELSE -1 END"
        [(start,)] = store.sql(f"SELECT sum({side} * intercept) FROM subdisc.classes").fetchall()
        query = f"""SELECT predicate, {side} * c.vote FROM subdisc.steps
            JOIN subdisc.step_classes AS c USING (driver, step) UNION ALL
            SELECT predicate, {side} * c.vote FROM subdisc.rules
            JOIN subdisc.rule_classes AS c USING (rank)"""
        link = lambda x: 1 / (1 + np.exp(-x))  # noqa: E731
    else:
        query = "SELECT predicate, vote FROM subdisc.steps"
        query += " UNION ALL SELECT predicate, vote FROM subdisc.rules"
        link = np.asarray
    return link(start + sum(vote * meets(frame, x) for x, vote in store.sql(query).fetchall()))


@pytest.mark.parametrize(("question", "output"), [("class", "p_yes"), ("mean", "predicted")])
def test_predictions_are_the_stored_votes_and_nothing_else(question, output):
    new = customers(300, seed=1)
    new.loc[:9, "income"], new.loc[10:19, "income"] = "unheard of", None
    store = duckdb.connect()
    mined(question).save(store)
    loaded, expected = sd.load(store), from_the_tables(store, new)
    assert loaded.run.rule_set == mined(question).run.rule_set
    assert loaded.predict(new)[output].to_numpy() == pytest.approx(expected)
    store.from_df(new).create("fresh")
    assert store.sql(loaded.to_sql(table="fresh")).df()[output].to_numpy() == pytest.approx(
        expected
    )


@pytest.mark.parametrize("is_large", [False, True])
def test_performance_is_that_of_the_whole_model(is_large, monkeypatch):
    monkeypatch.setattr(measures, "_MOST_ROWS_SCORED_FINELY", 0 if is_large else 10**6)
    new, slack = customers(seed=1), 1e-3 if is_large else 1e-8
    auc = roc_auc_score(new.left == "yes", mined("class").predict(new).p_yes)
    r2 = r2_score(new.spend, mined("mean").predict(new).predicted)
    assert sd.check(new, run=mined("class")).performance.auc == pytest.approx(auc, abs=slack)
    assert sd.check(new, run=mined("mean")).performance.r2 == pytest.approx(r2, abs=slack + 2e-3)


@pytest.mark.parametrize("question", ["class", "mean"])
def test_check_says_which_driver_has_stopped_working(question, tmp_path):
    then, now = customers(3000, seed=1), customers(3000, seed=2, tenure_matters=False)
    checked = sd.check(now, run=mined(question))
    verdicts = {each.column: each.verdict for each in checked.overall.drivers}
    assert (verdicts["tenure"], verdicts["income"]) == (Verdict.FAILS, Verdict.HOLDS)
    for step in checked.to_dict()["drivers"][0]["steps"]:
        rows = now[meets(now, step["predicate"])]
        assert (step["size"], step["estimate"]) == pytest.approx(
            (len(rows), QUESTIONS[question][1](rows))
        )
    with pytest.raises(sd.BrokenRulesError, match="Drivers that no longer hold: 'tenure'"):
        sd.check(now, run=mined(question), fail_on_break=True)
    both = pd.concat([then.assign(year="then"), now.assign(year="now")])
    by_year = sd.check(both, run=mined(question), by="year").save(tmp_path / "store.duckdb")
    text = plain_text(load_view(tmp_path / "store.duckdb"))
    assert "Drivers that fail within at least one group of year: tenure." in text
    assert text == plain_text(by_year.view())


def test_a_driver_without_its_column_is_broken():
    checked = sd.check(FRAME.drop(columns="tenure"), run=mined("class"))
    assert checked.broken_drivers == ["tenure"]


def test_a_holdout_tests_the_drivers_and_the_steps_count_all_rows():
    result = sd.mine(FRAME, **QUESTIONS["mean"][0], holdout=0.3)
    for driver in result.to_dict()["drivers"][:2]:
        assert driver["holdout_holds"]
        assert sum(step["size"] for step in driver["steps"]) == len(FRAME)
        assert sum(step["holdout_size"] for step in driver["steps"]) == pytest.approx(450, abs=40)
    store = duckdb.connect()
    assert sd.load(store, result.save(store).name).drivers == result.drivers


@every_question
def test_the_printed_answer_fits_a_screen_and_has_every_part(question):
    result = mined(question)
    lines = repr(result).splitlines()
    assert max(map(len, lines)) <= 100
    assert len(lines) <= 45
    text = " ".join(" ".join(lines).split())
    link = ", " if result.run.rule_set.classes else " -> "
    for driver in result.drivers:
        assert f"{driver.column}: {driver.steps[0].label}{link}" in text
    [others] = (line for line in lines if line.lstrip().startswith("Everyone else"))
    assert f" {result.run.rule_set.uncovered_rows:,} " in others
    assert ("Denominator" in text) == (question == "ratio")
    json.dumps(result.to_dict(), allow_nan=False)


def test_each_of_many_classes_has_its_own_last_line():
    frame = FRAME.assign(band=pd.qcut(FRAME.spend, 3, labels=["a", "b", "c"]).astype(str))
    rules = ["tenure <= 10", "plan = basic AND region = north", "tenure > 50", "income = 100K+"]
    result = sd.measure(frame, rules, target="band", weight="visits")
    expected = []
    for label in {each.target_class for each in result.rules}:
        own = [meets(frame, x.predicate) for x in result.rules if x.target_class == label]
        rest = frame[~np.any(own, axis=0)]
        rate = np.average(rest.band == label, weights=rest.visits)
        expected.append(f"Everyone else {len(rest):,} {rate:.1%}")
    lines = [" ".join(line.split()) for line in repr(result).splitlines()]
    assert len(expected) == 2
    assert sorted(x for x in lines if x.startswith("Everyone else")) == sorted(expected)


def test_a_step_can_be_typed_back_and_its_predicate_joined_to_another():
    frame = FRAME.assign(at=pd.Timestamp("2024-01-01") + pd.to_timedelta(FRAME.index, unit="h"))
    texts = ["tenure is not missing", "(hour(at) >= 22 OR hour(at) <= 2)"]
    expected = [frame.tenure.notna(), frame["at"].dt.hour.isin([22, 23, 0, 1, 2])]
    for rule, rows in zip(sd.measure(frame, texts, target="spend").rules, expected, strict=True):
        assert rule.size == rows.sum()
        assert (
            meets(frame, f"{rule.predicate} AND visits = 1") == rows & (frame.visits == 1)
        ).all()


@cache
def diamonds():
    """Better grades cost more at any weight, but go with small stones. Length is weight's twin."""
    rng = np.random.default_rng(0)
    grade = rng.integers(0, 3, 1200)
    weight = (rng.uniform(1, 10, 1200) - 1.5 * grade + 3).round(1)
    price = 10 * weight + 6 * grade + rng.normal(0, 3, 1200)
    columns = {"grade": np.array(["low", "medium", "high"])[grade], "weight": weight}
    frame = pd.DataFrame({**columns, "length": weight**0.5, "price": price})
    return sd.mine(frame, target="price")


def test_twins_and_reversals_are_said():
    text = " ".join(repr(diamonds()).split())
    first, second = diamonds().drivers
    assert {first.column, *first.twins} == {"weight", "length"}
    assert f"{first.twins[0]} says nearly the same" in text
    assert second.steps[0].estimate.value > second.steps[-1].estimate.value
    assert "held fixed, it leans the other way: high is highest" in text


def test_drivers_alone_are_a_finding_in_every_form(tmp_path):
    run, store = diamonds().run, tmp_path / "store.duckdb"
    result = sd.Result(replace(run, rule_set=replace(run.rule_set, rules=())))
    assert repr(result).startswith("Found 2 drivers and no rules")
    assert "matters most" in result.view().page().headline
    result.save(store)
    [listed] = sd.runs(store)
    assert (listed.n_drivers, listed.n_rules) == (2, 0)
    assert "--drivers" in subdisc("show", "--store", store, "--format", "csv").err
    sheet = subdisc("show", "--store", store, "--format", "csv", "--drivers").out
    sizes = [step.size for step in result.run.rule_set.steps]
    assert pd.read_csv(io.StringIO(sheet))["size"].tolist() == sizes
    assert result.to_pandas("drivers")["size"].tolist() == sizes
    with duckdb.connect(store) as tables:
        assert [
            x for (x,) in tables.sql("SELECT size FROM subdisc.latest_steps").fetchall()
        ] == sizes
