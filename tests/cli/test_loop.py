"""Measuring a rule, seeing its rows, mining inside it, and watching it."""

import io

import duckdb
import pandas as pd
import pytest
from scipy.stats import fisher_exact
from support.cli import subdisc
from support.deliveries import deliveries
from support.orders import plain_orders

import subdisc_sql as sd

OWN = ["--rule", "plan = basic AND region = north", "--rule", "age + fee >= 120 OR age < 20"]


@pytest.mark.parametrize(
    "question",
    [
        {"target": "late", "weight": "copies"},
        {"target": "cost", "count": "copies"},
        {"target": "sum(cost) / sum(copies)"},
        {"target": "gain", "treatment": "express"},
        {"target": "gain", "slope_on": "size"},
    ],
    ids=["class", "mean", "ratio", "treatment", "slope"],
)
def test_a_mined_rule_is_measured_as_it_was_mined(question):
    orders, options = plain_orders().to_pandas(), {**question, "quality": "wracc"}
    if question["target"] == "gain":
        orders["gain"] = orders.pop("cost") * (orders.region == "north")
    options["only"] = ["region", "size"]
    mined = sd.mine(orders, method="top-k", depth=2, top=2, **options)
    measured = sd.measure(orders, [rule.text for rule in mined.rules], **options)
    assert len(sd.rows(orders, 1, run=measured)) <= mined.rules[0].size
    assert sd.check(orders, run=measured).to_dict()["rules"][0]["holds"]
    assert measured.to_dict().keys() == mined.to_dict().keys()
    for found, expected in zip(measured.to_records(), mined.to_records(), strict=True):
        assert found.pop("p_adjusted") <= expected.pop("p_adjusted")
        # The user's rule is tested on both sides.
        assert found.pop("p_value") == pytest.approx(2 * expected.pop("p_value"), rel=1e-6, abs=0)
        assert found == {key: pytest.approx(value) for key, value in expected.items()}


@pytest.mark.usefixtures("without_the_chart_library")
def test_a_measured_run_is_counted_stored_and_applied(churn):
    frame = pd.read_csv(churn)
    meets = [
        (frame.plan == "basic") & (frame.region == "north"),
        (frame.age + frame.fee >= 120) | (frame.age < 20),
    ]
    found = subdisc("measure", churn, *OWN, "--target-class", "yes", "--format", "json").json()
    for rule, inside in zip(found["rules"], meets, strict=True):
        table = pd.crosstab(inside, frame.churned == "yes")
        assert (rule["size"], rule["positives"]) == (inside.sum(), table.loc[True, True])
        p_value = 2 * min(fisher_exact(table, alternative=x).pvalue for x in ("greater", "less"))
        assert rule["p_adjusted"] == pytest.approx(min(1, 2 * p_value))
        assert len(duckdb.sql(f"FROM frame WHERE {rule['predicate']}")) == rule["size"]

    checked = subdisc("check", churn, "--format", "json").json()
    assert [rule["size"] for rule in checked["rules"]] == [each.sum() for each in meets]
    scored = sd.predict(churn)
    assert list(scored.fired_rules.str.contains("2")) == list(meets[1])
    exported = duckdb.sql(subdisc("sql", "--table", "frame").out).df()
    assert list(exported.fired_rules) == list(scored.fired_rules)
    assert subdisc("report", "--output", "own.html").code == 0


@pytest.mark.usefixtures("without_the_chart_library")
def test_rules_come_from_a_file_and_one_without_rows_is_kept(churn, tmp_path):
    (tmp_path / "mine.txt").write_bytes(b"\xef\xbb\xbf# Ours\r\nplan = gold\r\n\r\nage > 200\r\n")
    for target in ("churned", "fee"):
        asked = ["measure", churn, "--target", target, "--rules", "mine.txt", "--details"]
        outcome = subdisc(*asked, "--report", "own.html")
        assert outcome.code == 0, outcome.err
        assert "No row meets rule 2, age > 200." in outcome.err
        assert [rule.text for rule in sd.load().rules] == ["plan = gold", "age > 200"]
        assert sd.load().rules[1].confidence is None
        assert subdisc("check", churn, "--fail-on-break", "--report", "own.html").code == 0
    assert "--rule" in subdisc("measure", churn).err


def test_a_treatment_and_a_target_may_be_written_as_rules_are_printed(churn):
    def rule(treatment, target):
        return sd.measure(churn, "region = north", treatment=treatment, target=target).rules[0]

    assert rule("plan = basic", "churned = yes") == rule("plan = 'basic'", "churned = 'yes'")
    with pytest.raises(sd.InputError, match="Did you mean 'basic'"):
        rule("plan = basik", "fee")
    with pytest.raises(sd.InputError, match="Did you mean 'age'"):
        rule("plan = basic", "fee > agee")


def test_a_shortened_set_is_completed_from_the_store(churn):
    whole = sd.measure(churn, f"age IN ({', '.join(map(str, range(20, 40)))})").save().rules[0]
    assert "14 more" in whole.brief
    assert sd.measure(churn, whole.brief).rules[0].conditions == whole.conditions


def test_rows_are_those_that_were_counted(churn):
    frame = pd.read_csv(churn)
    frame.loc[::7, "churned"] = None
    sd.measure(frame, "region = north", where="plan = basic").save()
    frame.to_csv("gaps.csv", index=False)
    meets = (frame.region == "north") & (frame.plan == "basic")
    expected = list(frame.id[meets & frame.churned.notna()])
    assert len(expected) == sd.load().rules[0].size

    def rows(*flags):
        return subdisc("rows", "gaps.csv", "--rank", 1, *flags)

    assert list(pd.read_csv(io.StringIO(rows("--format", "csv").out)).id) == expected
    assert [row["id"] for row in rows("--format", "json").json()["rows"]] == expected
    shown = rows().out.split()
    assert str(len(expected)) in shown
    assert [word for word in shown if word in expected] == expected[:20]
    assert rows("--where", "", "--output", "all.parquet").code == 0
    assert set(pd.read_parquet("all.parquet").plan) == {"basic", "gold"}
    assert list(sd.rows(frame.drop(columns="churned"), 1).id) == list(frame.id[meets])
    assert "would change the source" in rows("--output", "gaps.csv").err
    assert "has 1 rule, so --rank cannot be 2" in subdisc("rows", churn, "--rank", 2).err


def test_rows_too_wide_for_the_terminal_keep_the_rules_columns_whole(churn, monkeypatch):
    sd.measure(churn, "fee > 60").save()
    monkeypatch.setenv("COLUMNS", "30")
    shown = subdisc("rows", churn, "--rank", 1)
    assert shown.out.splitlines()[2].split() == ["id", "plan", "fee", "churned"]
    assert "no room for 2 more columns" in shown.err


def test_mining_within_a_rule_keeps_the_question_and_the_rule(churn):
    frame = pd.read_csv(churn)
    frame = frame[["churned", "plan", "region", "age"]]
    frame.to_csv("first.csv", index=False)
    options = {"target": "churned", "target_class": "yes", "where": "age > 30"}
    sd.measure(frame, "plan = basic", **options).save()
    inner = subdisc("mine", "first.csv", "--within", 1, "--format", "json").json()
    assert inner["rows"] == ((frame.plan == "basic") & (frame.age > 30)).sum()
    assert [rule["text"] for rule in inner["rules"]] == ["region = north"]
    assert sd.check(frame, where="").overall.rows == (frame.plan == "basic").sum()
    innermost = sd.mine(frame, within=1)
    assert innermost.run.rule_set.rows == inner["rules"][0]["size"]
    assert "All figures are within plan = basic AND region = north." in innermost.notes


def test_added_columns_and_the_time_zone_carry_over():
    frame = deliveries().to_pandas()
    asked = {"add": "bad = NOT y1", "target": "bad", "time_zone": "Asia/Tokyo"}
    outer = sd.measure(frame, "items lacks milk", where="hour(sent) >= 12", **asked)
    in_tokyo = frame.sent.dt.tz_convert("Asia/Tokyo").dt.hour >= 12
    assert sd.check(frame, run=outer).overall.rows == outer.run.rule_set.rows == in_tokyo.sum()
    inner = sd.mine(frame, within=1, run=outer, depth=1, only="at")
    assert inner.run.rule_set.rows == len(sd.rows(frame, 1, run=outer)) == outer.rules[0].size


def test_check_names_its_filter_and_fails_only_on_a_break(churn):
    frame = pd.read_csv(churn)
    sd.measure(frame, "plan = basic AND region = north", where="age <= 50").save()
    kept = subdisc("check", churn, "--fail-on-break")
    assert kept.code == 0
    assert "age <= 50" in kept.out + kept.err
    other = subdisc("check", churn, "--where", "age > 50", "--format", "json").json()
    assert (other["where"], other["rows"]) == ("age > 50", (frame.age > 50).sum())
    with pytest.raises(sd.InputError, match="replace it with --where"):
        sd.check(frame[frame.age > 50])

    frame.assign(churned=frame.churned.to_numpy()[::-1]).to_csv("changed.csv", index=False)
    assert subdisc("check", "changed.csv").code == 0
    assert subdisc("check", "changed.csv", "--fail-on-break").code == 3
    with pytest.raises(sd.BrokenRulesError) as raised:
        sd.check("changed.csv", fail_on_break=True)
    assert raised.value.check.broken == [1]
    few = sd.check("changed.csv", where="age = 33", fail_on_break=True)
    assert few.to_dict()["rules"][0]["verdict"] == "too few rows"
