"""Leaks that are easy to miss, and harmless tables that are easy to blame."""

import re

import duckdb
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from support.releases import questionnaire, quick_audit, unrelated_table, verdict_of_tables


def accounts(rows=400):
    """Large figures that nearly cancel, so that no one or two of them tell anything."""
    frame, rng = unrelated_table(0, rows)
    frame["pay"], frame["rent"] = rng.integers(20_000, 90_000, (2, rows))
    frame["secret"] = rng.integers(1, 500, rows)
    return frame.assign(net=frame["secret"] + frame["pay"] - frame["rent"]), rng


def test_a_formula_is_printed_and_its_rows_are_exposed(tmp_path):
    frame, _ = accounts()
    frame = frame.drop(columns=["score", "region", "clinic"]).assign(
        gross=frame["net"] + frame["age"]
    )
    found = quick_audit(frame, suggest=True, exposed=tmp_path / "exposed.csv")
    formula = found.formulas[0]
    assert (found.status, formula.text, formula.exact) == ("leak", "secret = rent + net - pay", 1)
    assert formula.text in found.verdict[2]
    assert duckdb.sql(f"SELECT max(abs({formula.sql} - secret)) FROM frame").fetchall()[0][0] < 1e-6
    assert found.exposed_rows == 400
    assert found.suggestion.withhold in (("pay",), ("rent",))


def formula_of(frame):
    assessment = verdict_of_tables(frame)
    assert assessment.leak
    return assessment.formulas[0].formula


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("a * b / c", lambda f: f.a * f.b / f.c),
        ("10000 * a / b^2", lambda f: (10_000 * f.a / f.b**2).round(3)),
        ("16.6667 * a", lambda f: f.a / 0.06),
        ("a * signed", lambda f: f.a * f.signed),
        ("0.2 * a - 1.5 * b + 300", lambda f: (0.2 * f.a - 1.5 * f.b + 300).round(2)),
        ("a + gappy - b", lambda f: f.a + f.gappy.fillna(0) - f.b),
        (
            "gappy - c",
            lambda f: (f.gappy - f.c).fillna(
                f.a.sample(frac=1, random_state=0).reset_index(drop=True)
            ),
        ),
        ("left - came", lambda f: (f.left - f.came).dt.days),
        ("a + b + c + d + e + f + g", lambda f: f[list("abcdefg")].sum(axis=1)),
    ],
)
def test_each_kind_of_formula_is_found_in_its_shortest_form(text, value):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({name: rng.uniform(50, 900, 300).round(1) for name in "abcdefg"})
    frame["signed"] = rng.normal(5, 10, 300)
    frame["gappy"] = np.where(rng.random(300) < 0.3, np.nan, rng.uniform(50, 900, 300))
    frame["came"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 999, 300), "D")
    frame["left"] = frame["came"] + pd.to_timedelta(rng.integers(1, 30, 300), "D")
    used = sorted({*"abcd", *re.findall("[a-z]+", text)}, key=list(frame).index)
    found = formula_of(frame[used].assign(secret=value(frame)))
    assert found.text == f"secret = {text}"


def test_a_formula_with_exceptions_is_found():
    frame, _ = accounts()
    frame.loc[:19, "secret"] = 999_999
    formula = quick_audit(frame[["pay", "rent", "net", "secret"]]).formulas[0]
    assert formula.text == "secret ≈ rent + net - pay"
    assert formula.exact == pytest.approx(0.95, abs=0.03)


def test_columns_that_are_sums_of_each_other_do_no_harm():
    frame, _ = accounts()
    frame = frame[["pay", "rent", "net", "secret"]].assign(cost=frame.pay + frame.rent)
    assert formula_of(frame.assign(twice=2 * frame.pay)).exact == 1


@pytest.mark.parametrize("edges", [[250], [120, 380], [100, 200, 300, 400]])
def test_a_label_that_follows_a_formula_leaks(edges):
    frame, _ = accounts(rows=800)
    bands = np.array(list("qwert"))[np.searchsorted(edges, frame["secret"])]
    formula = formula_of(frame[["age", "pay", "rent", "net"]].assign(secret=bands))
    assert set(formula.columns) == {"pay", "rent", "net"}


def test_the_census_total_is_the_sum_of_its_parts(data_folder):
    frame = pd.read_csv(data_folder / "casc/census.csv").rename(columns={"PTOTVAL": "secret"})
    assert formula_of(frame).text == "secret = POTHVAL + PEARNVAL"


@pytest.mark.parametrize("rate", [0.72, 0.9])
def test_certainty_leaks_whatever_the_base_rate(rate):
    frame, rng = unrelated_table(1, rows=5000)
    frame["secret"] = np.where((frame["clinic"] == "k3") | (rng.random(5000) < rate), "yes", "no")
    assessment = verdict_of_tables(frame)
    [(index, attack)] = assessment.singled_out.items()
    assert assessment.secret.population.target.labels[index] == "yes"
    assert "clinic" in attack.columns


@pytest.mark.parametrize(
    ("rate", "households", "size", "singles"),
    [(0.5, 15_000, 3, 0), (0.04, 1000, 3, 0), (0.5, 400, 2, 4000)],
)
def test_households_leak_through_a_numeric_key(rate, households, size, singles):
    rng = np.random.default_rng(0)
    members = np.r_[np.repeat(np.arange(households), size), households + np.arange(singles)]
    keys, is_ill = rng.permutation(10**6)[members], (rng.random(len(members)) < rate)[members]
    assessment = verdict_of_tables(pd.DataFrame({"household": keys, "secret": is_ill}))
    assert assessment.leak


def test_household_members_are_exposed_without_naming_a_key(tmp_path):
    keys = np.r_[np.repeat(np.arange(150), 2), 150 + np.arange(300)]
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"household": rng.permutation(9999)[keys], "secret": rng.choice(list("abc"), 450)[keys]}
    )
    found = quick_audit(frame, exposed=tmp_path / "exposed.csv")
    assert (found.leak, found.rules, found.exposed_rows) == (True, (), 300)


def test_a_group_that_holds_the_extremes_leaks_though_no_broad_class_does(tmp_path):
    frame, rng = unrelated_table(0, rows=2000)
    is_rich = (frame["clinic"] == "k3") & (rng.random(2000) < 0.2)
    frame = frame[["clinic"]].assign(secret=rng.lognormal(10, 0.3, 2000) * np.where(is_rich, 20, 1))
    found = quick_audit(frame, exposed=tmp_path / "exposed.csv")
    assert [each.label for each in found.classes if each.leak] == ["among the highest"]
    assert [rule.text for rule in found.rules] == ["clinic = k3 -> secret is among the highest"]
    assert found.exposed_rows == found.rules[0].positives == min(is_rich.sum(), 20)
    assert quick_audit(frame, classes=3).status == "clear"


def test_a_weak_correlation_is_no_leak_of_the_extremes():
    frame, rng = unrelated_table(0, rows=5000)
    frame = frame[["score"]].assign(secret=0.2 * frame["score"] + rng.normal(size=5000))
    assert quick_audit(frame).status == "clear"


def test_a_key_that_tells_is_audited_like_any_released_column():
    ids = pd.DataFrame({"id": range(300)})
    original = ids.assign(secret=np.where(ids["id"] < 100, "ill", "well"))
    found = quick_audit(ids.assign(town=list("ab") * 150), original=original, key="id")
    assert (found.status, found.columns[0].column) == ("leak", "id")


def test_columns_outside_only_are_named_as_not_audited():
    frame, rng = unrelated_table(0, rows=60)
    found = quick_audit(frame.assign(secret=rng.random(60) < 0.5), only=["age", "score", "region"])
    assert "Not checked: clinic (not in --only) and" in found.verdict[-1]


def test_the_start_of_a_unique_postcode_leaks():
    rng = np.random.default_rng(0)
    districts = rng.integers(10, 40, 600)
    codes = [f"N{district} {at:03}" for at, district in enumerate(districts)]
    assessment = verdict_of_tables(pd.DataFrame({"postcode": codes, "secret": districts % 2}))
    assert assessment.inference.method == "a lookup by the first 3 characters of postcode"
    assert assessment.leak


@pytest.mark.parametrize(
    "value",
    [
        "{'ward': ill, 'bed': i % 7}",
        "[CASE WHEN ill THEN 'insulin' ELSE 'bread' END, 'x' || i % 5]",
        "i || ' patient was ' || CASE WHEN ill THEN 'referred' ELSE 'seen' END || ' today'",
        "TIME '08:00' + to_minutes(i % 200 + 300 * ill::INT)",
        "DATE '2000-01-03' + (7 * i + ill::INT)::INT",
    ],
)
def test_a_part_of_a_column_leaks(value):
    connection = duckdb.connect()
    connection.execute(
        f"CREATE TABLE t AS SELECT {value} AS x, ill AS secret"
        " FROM (SELECT i, hash(i) % 2 = 0 AS ill FROM range(300) AS r(i))"
    )
    found = quick_audit("t", connection=connection)
    assert (found.leak, found.columns[0].column) == (True, "x")
    for rule in found.rules[:2]:
        assert connection.table("t").filter(rule.predicate).shape[0] == rule.size


@pytest.mark.parametrize(
    ("rows", "rate", "status"),
    [(40, 0.5, "undecided"), (2000, 0.002, "undecided"), (2000, 0.3, "clear")],
)
def test_too_few_rows_leave_it_undecided(rows, rate, status):
    frame, rng = unrelated_table(0, rows)
    found = quick_audit(frame[["region"]].assign(secret=rng.permutation(rows) < rate * rows))
    assert (found.status, found.leak, bool(found.doubts)) == (status, False, status != "clear")
    assert found.verdict[0].startswith("No leak") == (status == "clear")


@pytest.mark.parametrize("values", [["x", "y"], ["x"]])
def test_whether_a_value_is_present_is_audited(values):
    frame, rng = unrelated_table(0, rows=300)
    frame["secret"] = np.where(frame["region"] == "n", rng.choice(values, 300), None)
    found = quick_audit(frame[["region", "secret"]])
    assert found.verdict[0] == "Leak: the released columns give away whether secret is missing."
    assert "region = n -> secret is present" in [rule.text for rule in found.rules]


def test_each_sensitive_column_is_audited_and_the_worst_decides():
    frame, rng = unrelated_table(0, rows=300)
    frame = frame[["region"]].assign(a=frame["region"] == "n", b=rng.random(300) < 0.5)
    found = quick_audit(frame.assign(c=frame["b"]), ["b", "a", "c"]).to_dict()
    assert (found["status"], found["leak"], found["sensitive"]) == ("leak", True, "a")
    leaks = {each["sensitive"]: each["leak"] for each in found["audits"]}
    assert leaks == {"a": True, "b": False, "c": False}


def test_many_answers_that_each_say_little_leak_together():
    frame = questionnaire()
    assessment = verdict_of_tables(frame)
    assert assessment.leak and not assessment.by_rules.leak
    formula = assessment.formulas[0].formula
    assert "a sum of points for 40 columns" in formula.text
    points = duckdb.sql(f"SELECT {formula.sql} AS points FROM frame").df().points
    answers = pd.get_dummies(frame.drop(columns="secret"))
    peer = Ridge().fit(answers, frame.secret == "yes").predict(answers)
    assert np.corrcoef(points, peer)[0, 1] > 0.95
    assert np.mean((points > 0.5) == (frame.secret == "yes")) > 0.85


def test_answers_that_say_nothing_make_no_scorecard_leak():
    for seed in range(5):
        frame = questionnaire(seed)
        frame["secret"] = np.random.default_rng(seed + 9).permutation(frame.secret.to_numpy())
        assert verdict_of_tables(frame).status == "clear"
