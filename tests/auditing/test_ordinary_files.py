"""Ways in which ordinary files give people away, each with no flags."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from support.releases import quick_audit, unrelated_table

from subdisc_sql.methods.auditing.assessment import Assessment
from subdisc_sql.report.html import report_html


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_a_file_sorted_by_the_secret_leaks(tmp_path, suffix):
    frame, rng = unrelated_table(0)
    frame = frame.assign(secret=rng.random(600) < 0.4).sort_values("secret")
    path = tmp_path / f"sorted{suffix}"
    frame.to_csv(path, index=False) if suffix == ".csv" else frame.to_parquet(path, index=False)
    found = quick_audit(path, suggest=True, exposed=tmp_path / "exposed.csv")
    assert found.verdict[0] == "Leak: the order of the rows gives secret away."
    assert found.suggestion.withhold == ("row position",)
    assert list(pd.read_csv(tmp_path / "exposed.csv")) == [*frame, "inferred"]
    ignored = quick_audit(path, ignore="row position")
    assert (ignored.status, ignored.order_leaks) == ("clear", None)
    assert "Not checked: the order of the rows" in ignored.verdict[-1]


def test_so_do_several_such_files(tmp_path):
    frame, _ = unrelated_table(0)
    for at in range(3):
        frame[at::3].assign(secret=np.arange(200) < 80).to_parquet(tmp_path / f"{at}.parquet")
    assert quick_audit(tmp_path).order_leaks


def test_so_does_one_sorted_within_many_groups():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"site": rng.integers(0, 50, 6000), "secret": rng.random(6000) < 0.5})
    assert quick_audit(frame).order_leaks is False
    assert quick_audit(frame.sort_values(["site", "secret"])).order_leaks


@pytest.mark.parametrize("label", ["{0}000 to {1}999", "£{0}k-£{2}k"])
def test_ranges_written_as_text_are_reckoned_with(label):
    rng = np.random.default_rng(0)
    own, partner, has_benefit = (
        rng.integers(1, 300, 500),
        rng.integers(1, 300, 500),
        rng.random(500) < 0.5,
    )
    amounts = {"own": own, "partner": partner, "household": own + partner + 12 * has_benefit}
    frame = pd.DataFrame(amounts).map(lambda x: x // 2 * 2 + 2)
    found = quick_audit(
        frame.map(lambda x: label.format(x, x + 1, x + 2)).assign(secret=has_benefit)
    )
    assert found.strongest.accuracy > 0.95
    assert {*found.formulas[0].columns} == {*amounts}


@pytest.mark.parametrize(
    ("secret", "formula"),
    [
        ("sick_pay", "sick_pay = gross - allowance - hours * rate"),
        ("rate", "rate = (gross - allowance - sick_pay) / hours"),
    ],
)
def test_mixed_arithmetic_is_found(secret, formula):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "hours": rng.integers(10, 45, 600),
            "rate": rng.uniform(10, 40, 600).round(2),
            "allowance": rng.choice([0, 25, 120.5], 600),
            "sick_pay": rng.gamma(2, 5, 600).round(2),
        }
    ).eval("gross = hours * rate + allowance + sick_pay")
    found = quick_audit(frame, secret)
    assert (found.formulas[0].text, found.formulas[0].exact) == (formula, 1)
    assert found.people_at_risk == 600


def test_a_ratio_within_a_sum_is_found():
    pay, months, secret = np.random.default_rng(0).integers(1, [90_000, 13, 50], (600, 3)).T
    frame = pd.DataFrame({"pay": pay, "months": months, "total": pay / months + secret})
    assert (
        quick_audit(frame.assign(secret=secret)).formulas[0].text == "secret = total - pay / months"
    )


def test_powers_that_nobody_would_use_are_not_printed():
    a, b = np.random.default_rng(0).uniform(1, 2, (2, 600))
    found = quick_audit(pd.DataFrame({"a": a, "b": b, "secret": a**7.3 / b**6.1}))
    assert found.formulas[0].text == "secret = a product of powers of a and b"


@pytest.mark.parametrize("options", [{}, {"cuts": [380, 600]}])
def test_a_narrow_band_across_a_cut_leaks(options):
    rng = np.random.default_rng(0)
    is_trainee = rng.random(3000) < 0.125
    pay = np.where(is_trainee, rng.uniform(368, 391, 3000), rng.lognormal(6.15, 0.5, 3000))
    frame = pd.DataFrame({"role": np.where(is_trainee, "trainee", "staff"), "secret": pay.round()})
    found = quick_audit(frame, **options)
    assert found.rules[0].text.startswith("role = trainee -> secret is between 3")
    assert found.people_at_risk == is_trainee.sum()
    page = report_html(found)
    assert "How sure can a reader be?" in page
    assert "blind guess" not in page


def panel(seed=0):
    frame, rng = unrelated_table(seed, 400)
    frame = frame.assign(id=range(400), secret=rng.choice(list("ab"), 400))
    return frame.loc[frame.index.repeat(7)].reset_index(drop=True), rng


def test_k_and_l_count_people():
    frame, rng = panel()
    frame["secret"] = rng.choice(list("abc"), len(frame))
    gates = {"quasi": "age", "min_k": 5, "min_l": 2, "ignore": "id"}
    found = quick_audit(frame, **gates)
    sizes = frame.groupby("age")["id"].nunique()
    assert (found.unit, found.people, found.anonymity.k, found.anonymity.l) == ("id", 400, 1, 1)
    assert found.people_at_risk == sizes[sizes < 5].sum()
    assert found.uniqueness.unique == (sizes == 1).sum()
    assert quick_audit(frame, unit="none", **gates).failed_gates == ()


def test_a_persons_other_rows_are_not_taken_as_known():
    frame, _ = panel()
    assert quick_audit(frame).status == "clear"
    assert quick_audit(frame, unit="none").status == "leak"
    frame["secret"] = np.where(frame["region"] == "n", "b", frame["secret"])
    assert quick_audit(frame).rules[0].size == frame.query("region == 'n'")["id"].nunique()


def test_no_rule_about_a_few_people_is_shown():
    frame, rng = panel()
    frame["clinic"] = np.where(frame["id"] < 4, "tiny", frame["clinic"])
    frame["secret"] = (frame["clinic"] == "tiny") | (rng.random(len(frame)) < 0.2)
    found = quick_audit(frame, ignore=["age", "score", "id"])
    assert found.leak
    assert found.withheld_rules
    assert "tiny" not in str(found.to_dict())


def test_unique_people_and_names_are_reported():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "surname": rng.choice([f"S{each}" for each in "abcdefghijkl"], 900),
            "age": rng.integers(18, 90, 900),
            "zip": rng.choice([f"z{at}" for at in range(30)], 900),
            "sex": rng.choice(list("fm"), 900),
            "weight": rng.normal(size=900),
            "secret": rng.random(900) < 0.5,
        }
    )
    found = quick_audit(frame)
    unique = (~frame.duplicated(["age", "zip", "sex"], keep=False)).sum()
    text = str(found)
    assert f"{unique} people ({unique / 900:.0%}) are unique on age, zip and sex. If secret" in text
    assert "These identify people directly: surname (name)." in text
    assert "What to do: before you publish it, remove surname" in text
    assert "fid3" not in report_html(found)


@pytest.mark.parametrize(("together", "is_blamed"), [(0.038, False), (0.3, True)])
def test_the_order_is_blamed_only_for_what_it_adds_to_a_column(together, is_blamed):
    alone = SimpleNamespace(columns=("site",), reads_order=False, information=0.042)
    pair = SimpleNamespace(columns=("site", "row position"), reads_order=True, information=together)
    only_the_pair = SimpleNamespace(leaks=lambda attack: attack is pair)
    assert Assessment(None, only_the_pair, 1, (alone, pair)).order_leaks is is_blamed


def test_a_column_that_tells_only_who_has_a_value_is_marked():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"is_adult": rng.random(600) < 0.7, "job": rng.choice(["a", "b"], 600)})
    frame["secret"] = frame["job"].map({"a": "x", "b": "y"}).where(frame["is_adult"])
    marks = {each.column: each.is_of_presence for each in quick_audit(frame).columns}
    assert marks == {"is_adult": True, "job": False}
