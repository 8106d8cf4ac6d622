import duckdb
import numpy as np
import pandas as pd
import pytest
from support.releases import quick_audit as audit
from support.releases import unrelated_table, verdict_of_tables

from subdisc_sql.methods.auditing import attacks, limits

LEARNERS = {"method": "farni", "depth": 3}


def noisy(rng, truth, share=0.1):
    return np.where(truth ^ (rng.random(len(truth)) < share), "yes", "no")


@pytest.mark.parametrize("seed", range(2))
def test_unrelated_columns_are_no_leak(seed):
    frame, rng = unrelated_table(seed, rows=300 * (1 + 2 * seed))
    choices = rng.choice(["well", "flu", "rare"], len(frame), p=[0.7, 0.27, 0.03])
    found = audit(
        frame.assign(secret=choices if seed % 2 else rng.normal(size=len(frame))), **LEARNERS
    )
    assert not found.leak
    assert not found.rules
    assert not any(risk.leak for risk in found.classes)
    assert "not proof of safety" in found.verdict[-1]


def test_a_rare_class_in_one_group_leaks_though_it_is_never_the_likeliest():
    frame, rng = unrelated_table(0, rows=3000)
    risk = np.where(frame["clinic"] == "k7", 0.25, 0.005)
    found = audit(frame.assign(secret=np.where(rng.random(3000) < risk, "HIV", "other")))
    assert found.leak
    assert not found.strongest.leak
    assert {risk.label: risk.leak for risk in found.classes} == {"HIV": True, "other": False}
    assert found.rules[0].text == "clinic = k7 -> secret is HIV"
    assert found.columns[0].column == "clinic"


@pytest.mark.parametrize("most_learned", [20_000, 1000])
def test_a_rare_class_in_a_group_of_three_columns_leaks(monkeypatch, most_learned):
    monkeypatch.setattr(limits, "MOST_LEARNED_ROWS", most_learned)
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({name: rng.choice(list("abcdef"), 20_000) for name in "pqrs"})
    risk = np.where((frame[["p", "q", "r"]] == "a").all(axis=1), 0.6, 0.1)
    found = audit(frame.assign(secret=np.where(rng.random(20_000) < risk, "ill", "well")), depth=3)
    assert found.leak
    assert set(found.rules[0].columns) == {"p", "q", "r"}


def test_models_of_a_sample_are_counted_and_tested_on_every_row(monkeypatch):
    monkeypatch.setattr(limits, "MOST_LEARNED_ROWS", 400)
    monkeypatch.setattr(limits, "MOST_FITTED_ROWS", 100)
    taught, learn = [], attacks.TrainingSet.learn
    monkeypatch.setattr(
        attacks.TrainingSet,
        "learn",
        lambda x, how: taught.append(x.population.size) or learn(x, how),
    )
    frame, rng = unrelated_table(0, rows=4000)
    frame = frame[["region"]].assign(secret=noisy(rng, frame["region"] < "p"))
    found = audit(frame, repeats=2)
    assert sorted(taught[:5]) == [200, 200, 200, 200, 400]
    [model] = found.models
    assert model.accuracy == ((frame["region"] < "p") == (frame["secret"] == "yes")).mean()
    assert sorted(rule.size for rule in model.rules) == sorted(frame["region"].value_counts())
    assert audit(frame[::-1], repeats=2).models == found.models


def test_two_columns_that_tell_only_together_leak_and_rank_first():
    frame, rng = unrelated_table(2)
    frame["secret"] = noisy(rng, (frame["score"] > 0) ^ frame["region"].isin(["n", "e"]))
    found = audit(frame, suggest=True)
    assert found.strongest.leak
    ranked = {risk.column: risk.partner for risk in found.columns[:2]}
    assert ranked == {"score": "region", "region": "score"}
    assert found.suggestion.withhold in (("score",), ("region",))


@pytest.mark.parametrize("spelling", [str, int])
def test_a_leak_through_hundreds_of_categories_is_caught(spelling):
    frame, rng = unrelated_table(3, rows=2000)
    codes = rng.integers(0, 300, 2000)
    frame["postcode"] = [spelling(10_000 + code) for code in codes]
    frame["secret"] = noisy(rng, (rng.random(300) < 0.5)[codes], 0.02)
    found = verdict_of_tables(frame).inference
    assert (found.leak, found.method) == (True, "a lookup by postcode")
    assert found.accuracy > 0.9


def test_twins_both_rank_high_and_must_both_be_withheld():
    frame, rng = unrelated_table(4, rows=390)
    frame = frame[["score", "region"]].copy()
    frame["twin"] = frame["score"] * 2 + rng.normal(0, 0.05, len(frame))
    frame["secret"] = frame["score"] + rng.normal(0, 0.2, len(frame))
    found = audit(frame, suggest=True)
    assert {risk.column for risk in found.columns[:2]} == {"score", "twin"}
    assert found.columns[1].importance > 0.5 > 0.05 > found.columns[2].importance
    assert set(found.suggestion.withhold) == {"score", "twin"}
    assert not audit(frame, ignore=found.suggestion.withhold).leak


def test_identifiers_are_flagged_and_a_unique_number_is_still_audited():
    frame, rng = unrelated_table(5)
    frame["name"] = [f"person {index}" for index in range(len(frame))]
    frame["tax"] = rng.permutation(len(frame)) * 7
    found = audit(frame.assign(secret=frame["tax"] * 3, country="x"))
    assert found.leak
    assert found.columns[0].column == "tax"
    assert {"name", "tax"} <= {each.column for each in found.identifiers}
    assert {each.column for each in found.skipped} == {"name", "country"}
    assert "Not checked: name" in str(found)


def test_an_identifier_that_only_one_class_has_leaks():
    frame, rng = unrelated_table(6)
    frame["secret"] = rng.choice(["ill", "well"], len(frame))
    frame["record"] = ("r" + frame.index.astype(str)).where(frame["secret"] == "ill")
    found = audit(frame)
    assert found.leak
    assert found.columns[0].column == "record"


def test_the_limits_move_the_verdict():
    frame, rng = unrelated_table(7, rows=1000)
    frame = frame[["score"]].assign(secret=noisy(rng, frame["score"] > 0, 0.3))
    assert verdict_of_tables(frame).leak
    assert not audit(frame, max_advantage=0.3).leak


def test_a_release_with_nothing_to_learn_from_is_no_leak():
    frame = pd.DataFrame({"id": [f"p{index}" for index in range(40)], "secret": ["a", "b"] * 20})
    found = audit(frame, suggest=True, method="farni", truth=0.9)
    assert (found.leak, found.models, found.suggestion.withhold) == (False, (), ())
    assert found.notes == ("Ignored --truth: no method of this audit reads it.",)
    assert "truth" not in found.options


def test_the_grid_has_a_model_for_each_method_class_count_and_term_count():
    frame, _ = unrelated_table(8, rows=200)
    frame = frame[["score"]].assign(secret=frame["score"] * 2)
    found = audit(frame, method=["fid3", "arni"], classes=[2, 3], terms=[3, 5])
    assert [(model.method, model.classes, model.terms) for model in found.models] == [
        (method, classes, terms)
        for classes in (2, 3)
        for method, terms in (("fid3", 3), ("fid3", 5), ("arni", None))
    ]
    for model in found.models:
        assert model.baseline == pytest.approx(1 / model.classes, abs=0.01)
        assert model.interval[0] < model.accuracy <= model.accuracy_best + 1e-9
        assert (model.nauck is None) == (model.method == "arni")


def test_a_stock_phrase_in_free_text_leaks():
    notes = ["seen at the clinic"] * 24 + [f"note {at}" for at in range(256)]
    found = audit(pd.DataFrame({"note": notes, "secret": ["yes"] * 24 + ["no"] * 256}))
    assert found.leak
    assert [each.column for each in found.identifiers] == ["note"]


def test_a_leak_through_single_days_is_caught():
    rng = np.random.default_rng(0)
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 300, 3000), unit="D")
    frame = pd.DataFrame({"visit": days.date, "secret": noisy(rng, days.day_of_week < 3, 0.02)})
    found = audit(frame)
    assert found.strongest.leak
    rule = found.rules[0]
    assert duckdb.from_df(frame).filter(rule.predicate).shape[0] == rule.size


def test_a_stock_amount_among_unique_numbers_leaks():
    rng = np.random.default_rng(0)
    paid, is_ill = rng.normal(500, 100, 20_000), rng.random(20_000) < 0.3
    paid[:40], is_ill[:40] = 487.5, True
    found = audit(pd.DataFrame({"paid": paid, "secret": np.where(is_ill, "ill", "well")}))
    assert [(rule.text, rule.size) for rule in found.rules] == [
        ("paid = 487.5 -> secret is ill", 40)
    ]


def test_a_rare_class_does_not_hide_the_group_of_a_common_one():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({name: rng.choice(list("abcde"), 20_000) for name in "pqr"})
    frame["broad"] = rng.choice(["in", "out"], 20_000)
    risk = np.where(frame["broad"] == "in", 0.36, 0.2)
    risk[(frame[["p", "q", "r"]] == "a").all(axis=1)] = 0.9
    secret = np.where(rng.random(20_000) < risk, "ill", "well")
    found = audit(frame.assign(secret=np.where(rng.random(20_000) < 0.02, "rare", secret)), depth=3)
    assert {risk.label for risk in found.classes if risk.leak} == {"ill"}
    assert set(found.rules[0].columns) == {"p", "q", "r"}


def test_spellings_that_a_collation_makes_equal_are_one_value():
    connection = duckdb.connect()
    connection.execute("CREATE TABLE people (town VARCHAR COLLATE NOCASE, secret VARCHAR)")
    connection.execute(
        "INSERT INTO people SELECT ['paris', 'PARIS', 'rome', 'ROME'][1 + i % 4],"
        " ['ill', 'well'][1 + i % 2] FROM range(400) AS t(i)"
    )
    found = audit("people", connection=connection)
    assert found.columns[0].accuracy <= 0.5
