import signal
import threading

import duckdb
import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from support.cli import subdisc
from support.segments import churn, spend

import subdisc_sql as sd
from subdisc_sql.methods.evaluation import trials

QUICK = {"folds": 3, "depth": 1}


def results(*arguments, **options):
    return sd.evaluate(*arguments, **options).to_dict()["results"]


def test_a_planted_segment_is_found_in_every_fold():
    frame = churn()
    [result] = results(frame, repeats=2, **QUICK)
    assert result["auc"] == pytest.approx(
        metrics.roc_auc_score(frame.churn == "yes", frame.plan == "basic"), abs=0.03
    )
    assert np.sum(result["confusion"], axis=1) == pytest.approx(
        frame.churn.value_counts().to_numpy()
    )
    accuracies = [fold["accuracy"] for fold in result["by_fold"]]
    assert accuracies[:3] != accuracies[3:]
    assert result["accuracy_std"] == pytest.approx(np.std(accuracies, ddof=1))


@pytest.mark.parametrize("values", [3, 1000])
def test_a_shuffled_target_scores_at_chance(values):
    # With few values most rows are duplicates; with many, cut points could leak.
    random = np.random.default_rng(0)
    frames = [
        pd.DataFrame(random.integers(0, values, (300, 3)), columns=list("abc")).assign(
            y=random.permutation(["p", "q"] * 150)
        )
        for _ in range(5)
    ]
    [summary] = sd.evaluate(frames, method="top-k", raw=True, depth=2, folds=2).summary()
    assert summary["n_rules"] > 10
    # Three standard errors of a cross-validated mean over 1,500 rows.
    assert summary["auc"] == pytest.approx(0.5, abs=0.06)
    assert summary["accuracy"] == pytest.approx(0.5, abs=0.06)
    if values > 100:
        [leaked] = sd.evaluate(frames[0], method="top-k", raw=True, test=frames[0]).summary()
        assert leaked["auc"] > 0.6


def test_row_order_and_counts_change_nothing():
    frame = churn(rows=400).assign(age=lambda rows: rows.age // 20)
    expected = sd.evaluate(frame, **QUICK).to_records()
    assert sd.evaluate(frame.iloc[::-1], **QUICK).to_records() == expected
    counted = frame.value_counts().reset_index()
    assert sd.evaluate(counted, count="count", **QUICK).to_records() == [pytest.approx(expected[0])]


@pytest.mark.parametrize("frame", [churn(rows=300), spend()], ids=["class", "mean"])
def test_folds_side_by_side_give_the_figures_of_folds_in_turn(frame, monkeypatch):
    in_turn = sd.evaluate(frame, threads=1, folds=2, depth=1).to_records()
    both_running, mine = threading.Barrier(2, timeout=60), trials.mine_population

    def together(*arguments, **keywords):
        both_running.wait()
        return mine(*arguments, **keywords)

    monkeypatch.setattr(trials, "mine_population", together)
    assert sd.evaluate(frame, threads=2, folds=2, depth=1).to_records() == [
        pytest.approx(in_turn[0])
    ]


@pytest.mark.parametrize("stop", [KeyboardInterrupt, sd.InputError])
def test_an_error_or_ctrl_c_stops_every_fold(stop, monkeypatch, request):
    # A process that was started in the background ignores Ctrl-C.
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, earlier))
    both_running, started, finished = threading.Barrier(2, timeout=60), [], []

    def slow(population, *_, **__):
        started.append(population)
        if len(started) <= 2 and both_running.wait():
            if stop is sd.InputError:
                raise stop
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        finished.append(population.engine.rows("SELECT sum(hash(range)) FROM range(5000000000)"))

    monkeypatch.setattr(trials, "mine_population", slow)
    with pytest.raises(stop):
        sd.evaluate(churn(rows=100), threads=2)
    assert len(started) < 10
    assert not finished


@pytest.mark.parametrize("method", ["fit", "ripper", "fprism"])
def test_a_test_table_is_scored_as_predict_scores_it(method):
    train, test = churn(rows=500), churn(rows=300, seed=1)
    [result] = results(train, method=method, depth=2, top=3, test=test)
    scored = sd.mine(train, method=method, depth=2, top=3).predict(test)
    assert result["confusion"] == metrics.confusion_matrix(test.churn, scored.predicted).tolist()
    assert result["auc"] == pytest.approx(
        metrics.roc_auc_score(test.churn == "yes", scored.p_yes.round(9))
    )


def test_a_test_table_may_be_in_the_same_database(tmp_path):
    with duckdb.connect(tmp_path / "shop.duckdb") as connection:
        connection.from_df(churn()).create("past")
        connection.from_df(churn(rows=70, seed=1)).create("recent")
        [result] = results("past", connection=connection, test="recent", depth=1)
    [from_file] = results(tmp_path / "shop.duckdb", table="past", test_table="recent", depth=1)
    assert np.sum(result["confusion"]) == 70
    assert from_file["confusion"] == result["confusion"]


def test_a_numeric_target_gets_its_errors():
    train, test = spend(), spend(seed=1)
    [result] = results(train, test=test)
    predicted = sd.mine(train).predict(test).predicted
    assert result["rmse"] == pytest.approx(metrics.root_mean_squared_error(test.spend, predicted))
    assert result["r2"] == pytest.approx(metrics.r2_score(test.spend, predicted), abs=0.01)
    assert result["mean_shift"] > 15
    assert result["accuracy"] is None


@pytest.mark.parametrize("labels", [["rare"] + ["no"] * 59, ["rare"] * 2 + ["no", "yes"] * 29])
def test_a_class_may_have_fewer_rows_than_there_are_folds(labels):
    [result] = results(churn(rows=60).assign(churn=labels), folds=5, depth=1)
    assert np.sum(result["confusion"]) == 60
    assert 0 <= result["auc"] <= 1


def test_a_column_that_gives_the_target_away_is_pointed_out():
    evaluation = sd.evaluate(churn().assign(copy=lambda rows: rows.churn), target="churn", **QUICK)
    assert any("'copy' all but equals the target" in note for note in evaluation.notes)


def test_methods_are_compared_over_sources_in_worker_processes(tmp_path):
    paths = [tmp_path / f"{name}.csv" for name in ("north", "south", "west")]
    for seed, path in enumerate(paths):
        churn(rows=200, seed=seed).to_csv(path, index=False)
    options = {"method": ["apriori-sd", "top-k"], "raw": True, "folds": 2, "depth": 1, "top": 3}
    options["target_class"] = "yes"
    evaluation = sd.evaluate(paths, jobs=2, **options)
    assert evaluation.to_dict() == sd.evaluate(paths, **options).to_dict()
    sizes = evaluation.to_pandas().pivot(index="dataset", columns="method", values="n_rules")
    assert list(sizes.index) == ["north", "south", "west"]
    [size] = [each for each in evaluation.comparisons if each.measure == "n_rules"]
    saved = sizes["apriori-sd"] - sizes["top-k"]
    assert (size.wins, size.losses, size.draws) == (sum(saved > 0), sum(saved < 0), sum(saved == 0))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": 1}, "--folds is a whole number"),
        ({"folds": 101}, "too few for 101 folds"),
        ({"holdout": 0.3}, "not --holdout"),
        ({"method": ["top-k", "riper"]}, "Did you mean 'ripper'"),
        ({"test": churn(), "folds": 3}, "not both"),
        ({"test": churn().drop(columns="plan")}, "lacks 'plan'"),
        ({"jobs": 2, "method": ["top-k", "beam"]}, "--jobs needs"),
    ],
)
def test_a_bad_call_names_its_cause(options, message):
    with pytest.raises(sd.InputError, match=message):
        sd.evaluate(churn(rows=100), **options)


def test_the_command_prints_and_stores_its_figures(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    churn(rows=300).to_csv("churn.csv", index=False)
    call = ["evaluate", "churn.csv", "--folds", 2, "--depth", 1, "--target-class", "yes"]
    call += ["--method", "beam", "--method", "top-k", "--top", 1]
    printed = subdisc(*call, "--format", "json").json()["results"]
    with duckdb.connect("rules.duckdb") as store:
        query = "SELECT method, value FROM subdisc.metrics WHERE metric = 'auc' AND fold IS NULL"
        assert dict(store.sql(query).fetchall()) == {r["method"]: r["auc"] for r in printed}
    for flags in ([], ["--details"], ["--format", "markdown"]):
        assert f"{printed[1]['auc']:.3f} ±" in subdisc(*call, "--no-store", *flags).out
    assert subdisc(*call, "--no-store", "--format", "csv").out.startswith("dataset,method,")
