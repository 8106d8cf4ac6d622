"""The scikit-learn estimators."""

import importlib
import pickle
import sys

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks
from support.made_runs import firing_degrees

import subdisc_sql as sd
from subdisc_sql.sklearn import RuleClassifier, RuleTransformer


def customers(seed=0, rows=400):
    """Those on the basic plan whose age is missing or over 50 leave."""
    rng = np.random.default_rng(seed)
    age = np.where(rng.random(rows) < 0.2, np.nan, rng.integers(18, 80, rows))
    table = pd.DataFrame(
        {
            "plan": pd.Categorical(rng.choice(["basic", "gold"], rows)),
            "age": age,
            "predicted": rng.choice(["a", "b", None], rows),
        },
        index=rng.permutation(rows) // 2,
    )
    return table, np.where((table.plan == "basic") & ~(age <= 50), "leaves", "stays")


# The checks are about the wrappers, so the quickest search serves.
QUICK = {"method": "top-k", "depth": 1, "top": 2, "raw": True}


@parametrize_with_checks([RuleClassifier(**QUICK), RuleTransformer(**QUICK)])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_whole_weights_are_repeated_rows_and_others_are_survey_weights():
    X, y = customers()
    times = np.arange(len(X)) % 4
    repeated = RuleClassifier(depth=2).fit(X.iloc[np.repeat(range(len(X)), times)], y.repeat(times))
    counted = RuleClassifier(depth=2).fit(X, y, sample_weight=times)
    assert [(r.text, r.size) for r in counted.rules_] == [(r.text, r.size) for r in repeated.rules_]
    assert np.allclose(counted.predict_proba(X), repeated.predict_proba(X), atol=1e-5)

    weights = np.where(y == "leaves", 0.1, 1.5)
    rule = RuleTransformer(depth=1).fit(X, y, sample_weight=weights).rules_[0]
    rows = duckdb.from_df(X).project(f"coalesce({rule.predicate}, false)").df().iloc[:, 0].values
    rate = np.average(y[rows] == rule.target_class, weights=weights[rows])
    assert rule.estimate.value == pytest.approx(rate)
    with pytest.raises(sd.InputError, match="finite numbers from 0"):
        RuleClassifier().fit(X, y, sample_weight=-weights)


@pytest.mark.parametrize("method", ["fit", "cn2", "ripper", "farni"])
def test_each_way_of_voting_predicts_as_its_result_does(method):
    (X, y), (new, truth) = customers(), customers(1)
    model = pickle.loads(pickle.dumps(RuleClassifier(method, depth=2).fit(X, y)))
    scored = model.result_.predict(new)
    assert model.predict(new).tolist() == scored["predicted_"].tolist()
    assert np.allclose(model.predict_proba(new), scored[["p_leaves", "p_stays"]])
    assert model.score(new, truth) > 0.8


@pytest.mark.parametrize("labels", [(10, 9), (True, False), ("b", "B"), (2.0, -1.0)])
def test_probabilities_follow_the_order_of_classes(labels):
    X, y = customers()
    y = np.where(X.plan == "basic", *labels)
    model = RuleClassifier(depth=1).fit(X, y)
    assert model.classes_.tolist() == sorted(labels)
    assert (model.classes_[model.predict_proba(X).argmax(axis=1)] == y).all()


def test_a_grid_search_finds_that_two_conditions_are_needed():
    rules = RuleTransformer("apriori-sd", top=2, target_class="leaves")
    pipeline = make_pipeline(rules, LogisticRegression())
    search = GridSearchCV(pipeline, {"ruletransformer__depth": [1, 2]}, cv=2)
    assert search.fit(*customers()).best_params_ == {"ruletransformer__depth": 2}
    assert search.best_estimator_.score(*customers(1)) > 0.95


def test_features_are_the_rules_predicates_under_their_texts():
    new, _ = customers(1)
    model = RuleTransformer(depth=2).set_output(transform="pandas").fit(*customers())
    features = model.transform(new)
    assert features.index.equals(new.index)
    terms = [*model.rules_, *(step for each in model.result_.drivers for step in each.steps)]
    texts = [*dict.fromkeys(each.text for each in terms)]
    assert list(features) == list(model.get_feature_names_out()) == texts
    for rule in terms:
        rows = duckdb.from_df(new).project(f"coalesce({rule.predicate}, false)").fetchall()
        assert features[rule.text].tolist() == [float(holds) for (holds,) in rows]


def test_fuzzy_features_are_degrees():
    X, y = customers()
    model = RuleTransformer("farni", terms=3).fit(X, y)
    rows = X.astype(object).where(X.notna(), None).to_dict("records")
    expected = np.array([firing_degrees(model.result_.run.rule_set, row) for row in rows])
    assert ((expected > 0) & (expected < 1)).any()
    assert np.allclose(model.transform(X), expected)


def test_a_numeric_target_and_a_name_that_is_taken():
    X, _ = customers()
    y = pd.Series(np.where(X.plan == "gold", 9.5, 1.5), name="PLAN")
    names = RuleTransformer(top=1).fit(X, y).get_feature_names_out()
    assert names.tolist() == ["plan = gold", "plan = basic"]


def test_polars_frames_and_lists_keep_their_types():
    X, y = customers()
    expected = RuleClassifier("top-k", depth=2).fit(X, y).predict_proba(X)
    for table in (pl.from_pandas(X), X.to_numpy().tolist()):
        assert (
            RuleClassifier("top-k", depth=2).fit(table, y).predict_proba(table) == expected
        ).all()


def test_without_rules_the_commonest_class_is_predicted():
    X, y = customers()
    X = X[["predicted"]]
    assert RuleTransformer().fit_transform(X, y).shape == (400, 0)
    assert set(RuleClassifier().fit(X, y).predict(X)) == {"stays"}


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"method": "riper"}, "Did you mean 'ripper'"),
        ({"options": {"bin": 3}}, "Did you mean 'bins'"),
        ({"options": {"depth": 1}}, "parameter of its own"),
    ],
)
def test_bad_parameters_are_named(parameters, message):
    with pytest.raises(sd.InputError, match=message):
        RuleClassifier(**parameters).fit(*customers())


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn.base", None)
    monkeypatch.delitem(sys.modules, "subdisc_sql.sklearn")
    with pytest.raises(sd.MissingExtraError, match=r"\[sklearn\]"):
        importlib.import_module("subdisc_sql.sklearn")
