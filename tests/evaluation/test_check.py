from dataclasses import replace

import duckdb
import numpy as np
import pandas as pd
import pytest
from support.cli import subdisc
from support.segments import churn, spend

import subdisc_sql as sd


@pytest.fixture(scope="module")
def basic_churns():
    result = sd.mine(churn(), target_class="yes", depth=1, top=1)
    assert [rule.text for rule in result.rules] == ["plan = basic"]
    return result


def checked(frame, run, **options):
    return sd.check(frame, run=run, **options).to_dict()


def test_figures_agree_with_pandas(basic_churns):
    new = churn(seed=1)
    [rule] = checked(new, basic_churns)["rules"]
    is_yes, is_basic = new.churn == "yes", new.plan == "basic"
    expected = {
        "size": is_basic.sum(),
        "positives": (is_yes & is_basic).sum(),
        "coverage": is_basic.mean(),
        "support": (is_yes & is_basic).mean(),
        "confidence": is_yes[is_basic].mean(),
        "lift": is_yes[is_basic].mean() / is_yes.mean(),
        "wracc": is_basic.mean() * (is_yes[is_basic].mean() - is_yes.mean()),
    }
    assert {key: rule[key] for key in expected} == pytest.approx(expected)


@pytest.mark.parametrize(
    ("new", "verdict", "holds"),
    [
        (churn(seed=1), "holds", True),
        (churn(seed=1, rate=0.18, rows=5000), "weaker", True),
        (churn(seed=1, rate=0.1), "fails", False),
        (churn(seed=1, rate=0.0), "fails", False),
        (churn(seed=1).groupby(["plan", "churn"]).head(1), "too few rows", False),
        (churn(seed=1).query("plan != 'basic'"), "too few rows", False),
        (churn(seed=1).assign(plan=None), "too few rows", False),
        (churn(seed=1).assign(churn="yes"), "one class", False),
        (churn(seed=1).assign(churn="no"), "class absent", False),
    ],
)
def test_verdicts(basic_churns, new, verdict, holds):
    [rule] = checked(new, basic_churns)["rules"]
    assert (rule["verdict"], rule["holds"]) == (verdict, holds)


def test_a_rule_that_had_no_advantage_has_not_failed(basic_churns):
    rule_set = basic_churns.run.rule_set
    [rule] = rule_set.rules
    late_rule = replace(rule, target_class="no", estimate=replace(rule.estimate, value=0.3))
    run = replace(basic_churns.run, rule_set=replace(rule_set, rules=(late_rule,)))
    assert checked(churn(), sd.Result(run))["rules"][0]["verdict"] == "never stood out"


def test_a_date_column_groups_by_month(basic_churns):
    months = [
        churn(seed=1).assign(day=pd.Timestamp("2024-12-31 23:59")),
        churn(seed=2, rate=0.1).assign(day=pd.Timestamp("2025-01-01")),
        churn(seed=3).assign(day=pd.NaT),
    ]
    groups = checked(pd.concat(months), basic_churns, by="day")["groups"]
    assert [each["group"] for each in groups] == ["2024-12", "2025-01", None]
    for group, month in zip(groups, months, strict=True):
        assert group["rules"] == checked(month, basic_churns)["rules"]


def test_the_groups_share_their_scans(basic_churns, caplog):
    new = churn(seed=1)
    with caplog.at_level("DEBUG", "subdisc_sql.statements"):
        report = checked(new, basic_churns, by="age")
    # One for the rules, one for the drivers' steps, and one for the predictions of both.
    assert sum("word0" in statement for statement in caplog.messages) == 3
    is_right = basic_churns.predict(new).predicted == new.churn
    assert report["performance"]["accuracy"] == pytest.approx(is_right.mean())


def test_new_categories_and_classes_are_accounted_for(basic_churns):
    new = churn(seed=1)
    new.loc[:9, "plan"] = ["O'Brien"] * 7 + ["gold"] * 2 + [None]
    new.loc[10:12, "churn"] = "maybe"
    report = checked(new, basic_churns)
    assert report["new_categories"] == [
        {"column": "plan", "count": 2, "rows": 9, "values": ["O'Brien", "gold"]}
    ]
    assert (report["new_classes"], report["rows"]) == (["maybe"], 1500)


def test_a_missing_column_spares_the_other_rules():
    frame = churn()
    frame.loc[frame.age > 70, "churn"] = "yes"
    report = checked(frame.drop(columns="age"), sd.mine(frame, depth=1, target_class="yes"))
    assert report["missing_columns"] == ["age"]
    verdicts = {rule["text"].split()[0]: rule["verdict"] for rule in report["rules"]}
    assert verdicts == {"plan": "holds", "age": "missing column"}


@pytest.mark.parametrize(
    ("new", "options", "message"),
    [
        (churn().drop(columns="plan"), {}, "lacks 'plan', so no rule"),
        (churn().drop(columns="churn"), {}, "target 'churn'"),
        (churn().assign(id=range(1500)), {"by": "id"}, "more than 1,000 groups"),
        (churn(), {"by": "plans"}, "Did you mean 'plan'"),
        (churn(), {"depth": 2}, "No option 'depth'"),
    ],
)
def test_what_cannot_be_checked_names_its_cause(basic_churns, new, options, message):
    with pytest.raises(sd.InputError, match=message):
        checked(new, basic_churns, **options)


def test_a_numeric_run_keeps_its_slice_counts_and_weights():
    def survey(seed):
        random = np.random.default_rng(seed)
        return spend(seed=seed).assign(n=random.integers(1, 4, 1500), w=random.random(1500) + 0.1)

    run = sd.mine(survey(0), target="spend", where="age < 60", count="n", weight="w", depth=1)
    rule = checked(survey(1), run)["rules"][0]
    rows = survey(1).query("age < 60 and plan == 'basic'")
    assert (rule["size"], rule["holds"]) == (rows.n.sum(), True)
    assert rule["mean"] == pytest.approx(np.average(rows.spend, weights=rows.n * rows.w))


@pytest.mark.parametrize("direction", ["high", "low"])
@pytest.mark.parametrize("covered", [0.05, 0.95])
def test_a_rule_seldom_holds_by_chance_on_a_skewed_target(direction, covered):
    sign = 1 if direction == "high" else -1
    mined = spend().assign(spend=lambda rows: sign * rows.spend)
    run = sd.mine(mined, direction=direction, depth=1, top=1)
    random, rows = np.random.default_rng(0), np.arange(120_000)
    noise = pd.DataFrame(
        {
            "plan": np.where(random.random(len(rows)) < covered, "basic", "plus"),
            "spend": random.lognormal(0, 1.5, len(rows)),
            "sample": rows % 300,
        }
    )
    assert sd.check(noise, run=run, by="sample").to_pandas().holds.mean() <= 0.05


def test_large_weights_do_not_inflate_significance():
    run = sd.mine(churn().assign(w=1.0), target_class="yes", weight="w", depth=1, top=1)
    new = churn(rows=60, seed=1)
    light, heavy = (checked(new.assign(w=w), run)["rules"][0] for w in (1.0, 5000.0))
    assert heavy["p_value"] == pytest.approx(light["p_value"])


@pytest.mark.parametrize("method", ["top-k", "ripper", "fprism"])
def test_the_mined_table_gives_the_mined_counts(method):
    frame = spend(rows=400).assign(age=lambda rows: rows.age.where(rows.age % 7 > 0))
    run = sd.mine(frame, target="plan", method=method)
    recounted = [(rule["size"], rule["positives"]) for rule in checked(frame, run)["rules"]]
    assert recounted == [(rule.size, rule.positives) for rule in run.rules] != []


def test_the_command_reads_labels_as_the_run_did_and_stores_verdicts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    codes = {"plan": {"basic": "7", "plus": "8", "team": "x"}}
    churn().replace(codes).to_csv("old.csv", index=False)
    new = churn(seed=1).replace(codes).query("plan != 'x'")
    new.assign(region=np.where(new.age > 50, "north", "south")).to_csv("new.csv", index=False)
    subdisc("mine", "old.csv", "--target-class", "yes", "--top", 1, "--depth", 1, "--name", "first")
    report = subdisc("check", "new.csv", "--by", "region", "--format", "json").json()
    assert (report["run"], report["rules"][0]["size"]) == ("first", sum(new.plan == "7"))
    with duckdb.connect("rules.duckdb") as store:
        stored = store.sql("SELECT group_value, value FROM subdisc.metrics WHERE metric = 'holds'")
        assert dict(stored.fetchall()) == {None: 1, "north": 1, "south": 1}
    header = subdisc("check", "new.csv", "--format", "csv").out.splitlines()[0]
    assert header.endswith("verdict,interval_low,interval_high,mined_base")
    table = subdisc("check", "new.csv", "--by", "region").out
    assert f"The one rule for churn = yes holds on {len(new):,} rows." in table
    assert "Run 'first'" in table
    assert "north" in table
