from dataclasses import replace
from functools import partial

import duckdb
import numpy as np
import pandas as pd
import pytest
from scipy.stats import entropy
from support.releases import quick_audit

import subdisc_sql as sd
from subdisc_sql.commands import protect as protect_module
from subdisc_sql.results.audit import Status

QUICK = {"method": "fid3", "folds": 2, "depth": 1, "threads": 1}


def patients(rows=1200):
    """One clinic and the very old give the secret away, and `copy` does so for everyone."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "id": range(rows),
            "age": rng.integers(18, 90, rows),
            "clinic": rng.choice(["O'Hara", *"abcdefghijk"], rows),
            "sex": rng.choice(["f", "m"], rows),
        }
    )
    is_ill = (frame["clinic"] == "O'Hara") | (frame["age"] > 85) | (rng.random(rows) < 0.2)
    return frame.assign(copy=is_ill, secret=np.where(is_ill, "ill", "well"))


@pytest.fixture(scope="module")
def protected(tmp_path_factory):
    path = tmp_path_factory.mktemp("protect") / "safe.csv"
    found = sd.protect(
        patients(), "secret", path, keep="id", quasi=["age", "sex"], min_k=10, **QUICK
    )
    return found, pd.read_csv(path).sort_values("id", ignore_index=True), path


def test_the_file_passes_under_another_seed_and_drops_only_what_it_must(protected):
    found, written, path = protected
    assert found.audit.status == quick_audit(path, seed=77, depth=2).status == "clear"
    actions = {each.column: each.action for each in found.changes}
    assert (actions["id"], actions["clinic"], actions["copy"]) == ("unchanged", "merged", "dropped")
    assert written[["id", "secret"]].equals(patients()[["id", "secret"]])
    assert written.groupby(["age", "sex"], dropna=False).size().min() >= 10
    assert [each.name for each in path.parent.iterdir()] == ["safe.csv"]
    assert "anonymous" not in str(found.to_dict())


def test_every_released_cell_is_true(protected):
    _, written, _ = protected
    for age, label in zip(patients()["age"], written["age"], strict=True):
        match str(label).split():
            case ["under", high]:
                assert age < int(high)
                assert int(high) % 5 == 0
            case [low, "and", "over"]:
                assert age >= int(low)
                assert int(low) % 5 == 0
            case [low, "to", high]:
                assert int(low) <= age <= int(high)
                assert (int(low) % 5, int(high) % 5) == (0, 4)
            case other:
                assert other == ["nan"]
    for clinic, label in zip(patients()["clinic"], written["clinic"], strict=True):
        assert pd.isna(label) or clinic in label.split(" | ")


def test_the_sql_gives_the_file_and_the_costs_are_its_own(protected):
    found, written, _ = protected
    source = patients()
    viewed = duckdb.connect().register("source", source).sql(found.sql).df().sort_values("id")
    assert viewed.to_csv(index=False) == written.to_csv(index=False)
    for change in found.changes[:-1]:
        before, after = source[change.column], written[change.column].fillna("")
        alone, released, both = (
            entropy(x.value_counts())
            for x in (before, after, pd.concat([before, after], axis=1, keys=[1, 2]))
        )
        assert change.information_kept == pytest.approx((alone + released - both) / alone)
        assert change.blanked_cells == written[change.column].isna().sum()


def test_a_formula_is_broken_by_widening_one_of_its_terms(tmp_path):
    pay, rent, secret = np.random.default_rng(0).integers(1, [90_000, 90_000, 500], (390, 3)).T
    frame = pd.DataFrame({"pay": pay, "rent": rent, "net": secret + pay - rent, "secret": secret})
    found = sd.protect(frame, "secret", tmp_path / "safe.parquet", max_advantage=0.2, **QUICK)
    assert sorted(each.action for each in found.changes) == ["ranges", "unchanged", "unchanged"]


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (600, {"keep": "copy"}, "copy may give secret away, and --keep forbids"),
        (40, {}, "40 rows are too few"),
        (600, {"quasi": "id", "keep": "id"}, "k must be 5. Ask for less, or take id out of --keep"),
        (600, {"min_k": 3}, "need --quasi"),
        (600, {"ignore": ["id", "age", "clinic", "sex"]}, "Every column gives secret away"),
        (600, {"quasi": "age", "min_l": 3}, "The table has only 2 values of secret"),
        (600, {"hierarchy": "age"}, "takes COL=FILE"),
        (600, {"hierarchy": "age=none.csv"}, "Cannot read the hierarchy none.csv"),
        (600, {"recipe": "source.csv"}, "not a recipe"),
        (600, {"save_recipe": "source.csv"}, "would change the source"),
        (600, {"output": "source.csv"}, "would change the source"),
    ],
)
def test_an_aim_that_cannot_be_met_writes_nothing(tmp_path, monkeypatch, rows, options, message):
    monkeypatch.chdir(tmp_path)
    patients(rows).to_csv("source.csv", index=False)
    with pytest.raises(sd.InputError, match=message):
        sd.protect("source.csv", "secret", **{"output": "safe.csv", **QUICK, **options})
    assert [each.name for each in tmp_path.iterdir()] == ["source.csv"]


def test_the_loss_is_told_in_an_analysts_figures(protected):
    found, written, _ = protected
    source = patients()
    mean = next(x for x in found.distributions if (x.column, x.figure) == ("age", "mean"))
    assert mean.before == pytest.approx(source["age"].mean())
    left = source["age"][written["age"].notna()]
    assert mean.bias_of_blanks == pytest.approx(left.mean() - mean.before, abs=1e-9)
    strongest = found.associations[0]
    assert ({strongest.first, strongest.second}, strongest.after) == ({"secret", "copy"}, 0)
    [fit] = found.explained
    assert fit.before > 0.95
    assert fit.after < 0.2
    assert (found.audit_before.status, found.audit.people_at_risk) == ("leak", 0)
    assert found.summary[0].endswith("passes: a fresh audit of it finds no leak of secret.")


def staff(rows=600, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "Unnamed: 0": range(rows),
            "firstName": rng.choice([f"Name{each}" for each in "abcdefghijklmnop"], rows),
            "contact": [f"p{at % 400}@example.org" for at in range(rows)],
            "ref": [f"{at % 300:03}-45-6789" for at in range(rows)],
            "mobile": rng.integers(7 * 10**9, 8 * 10**9, rows),
            "born": pd.Timestamp("1960-01-01") + pd.to_timedelta(rng.integers(0, 9000, rows), "D"),
            "has_phone": rng.choice(["yes", "no"], rows),
            "pay": rng.normal(3000, 500, rows).round(2),
            "secret": np.arange(rows) < rows / 2,
        }
    )


def test_identifiers_go_and_the_order_tells_nothing(tmp_path):
    paths = [tmp_path / name for name in ("one.parquet", "two.parquet")]
    sd.protect(staff(), "secret", paths[0], **QUICK)
    found = sd.protect(staff(), "secret", paths[1], keep="contact", drop_sensitive=True, **QUICK)
    one, two = map(pd.read_parquet, paths)
    assert list(one) == ["born", "has_phone", "pay", "secret"]
    assert list(two) == ["contact", "born", "has_phone", "pay"]
    assert "secret" not in duckdb.connect().register("source", staff()).sql(found.sql).columns
    source = staff().set_index("pay")
    source = source[~source.index.duplicated(keep=False)]
    joined = one.join(source, on="pay", rsuffix="_true", how="inner")
    assert (joined["born"] == joined["born_true"].dt.year.astype(str)).all()
    assert abs(np.corrcoef(joined.index, joined["Unnamed: 0"])[0, 1]) < 0.25
    assert (one["pay"] == two["pay"]).mean() < 0.05


def test_a_recipe_recodes_the_next_file_alike_and_audits_it(tmp_path):
    recipe, first, second = (tmp_path / x for x in ("recipe.json", "a.csv", "b.csv"))
    sd.protect(staff(), "secret", first, quasi="pay", save_recipe=recipe, **QUICK)
    later = staff(seed=1)
    found = sd.protect(later, [], second, recipe=recipe)
    a, b = pd.read_csv(first), pd.read_csv(second)
    assert list(a) == list(b)
    assert {*b["pay"].dropna()} <= {*a["pay"].dropna()}
    assert b.groupby("pay", dropna=False).size().min() >= 5
    assert found.audit.status == "clear"
    second.unlink()
    for changed, message in [
        (later.assign(has_phone=later["secret"]), "does not protect these rows.*has_phone"),
        (later.assign(salary=1), "does not say what to do with salary"),
        (later.drop(columns="pay"), "releases 'pay'"),
        (later.assign(pay="high"), "cannot recode 'pay'"),
    ]:
        with pytest.raises(sd.InputError, match=message):
            sd.protect(changed, [], second, recipe=recipe)
    assert not second.exists()


def test_an_unlucky_shuffle_is_drawn_again_and_costs_no_information(tmp_path, monkeypatch):
    expected = sd.protect(staff(), "secret", tmp_path / "a.csv", **QUICK).sql
    search, failed = protect_module.search_until_clear, []

    def unlucky(audit, *given, **settings):
        found = audit(*given, **settings)
        if failed:
            return found
        failed.append(found)
        return replace(found, leak=True, status=Status.LEAK)

    monkeypatch.setattr(
        protect_module,
        "search_until_clear",
        lambda own, path, audit: search(own, path, partial(unlucky, audit)),
    )
    assert sd.protect(staff(), "secret", tmp_path / "b.csv", **QUICK).sql == expected
    assert failed


def test_only_neighbours_merge(tmp_path):
    rng = np.random.default_rng(0)
    grades = [letter + digit for letter in "ABCD" for digit in "12"]
    rates = {"doctor": 0.7, "master": 0.5, "college": 0.36, "school": 0.2, "dropout": 0.12}
    degree = rng.choice(list(rates), 3000, p=[0.05, 0.1, 0.3, 0.35, 0.2])
    graded = rng.integers(0, 8, 3000)
    for name, values, chance in [
        ("degree", degree, pd.Series(degree).map(rates)),
        ("grade", np.array(grades)[graded], np.where(graded == 7, 0.7, 0.2 + graded / 100)),
    ]:
        frame = pd.DataFrame({name: values, "secret": rng.random(3000) < chance})
        sd.protect(frame, "secret", tmp_path / "safe.csv", **QUICK)
        merged = {*pd.read_csv(tmp_path / "safe.csv")[name]} - {*values}
        assert merged
        for label in merged:
            if name == "degree":
                assert {*label.split(" | ")} <= {"doctor", "master", "college"}
            else:
                assert label in ("D1 | D2", "C2 to D2", "C1 to D2")


def test_a_hierarchy_file_gives_the_only_labels(tmp_path):
    lines = [f"{age};[{age // 10 * 10}, {age // 10 * 10 + 10});*" for age in range(100)]
    (path := tmp_path / "age.csv").write_text("\n".join(lines))
    frame = patients(600)[["id", "age", "sex"]].assign(secret=np.arange(600) // 7 % 2)
    options = {"quasi": ["age", "sex"], "keep": "id", "hierarchy": f"age={path}", **QUICK}
    frame["secret"] = np.random.default_rng(1).permutation(frame["secret"])
    sd.protect(frame, "secret", tmp_path / "safe.csv", min_k=10, **options)
    written = pd.read_csv(tmp_path / "safe.csv").set_index("id")["age"].dropna()
    assert len(written) > 500
    assert all(label == lines[frame["age"][at]].split(";")[1] for at, label in written.items())
    path.write_text("\n".join(lines[:80]))
    with pytest.raises(sd.InputError, match="no line for 10 values of 'age', such as '80'"):
        sd.protect(frame, "secret", tmp_path / "safe.csv", **options)


def test_k_l_and_t_are_aims_that_count_people(tmp_path):
    rng = np.random.default_rng(0)
    people = pd.DataFrame({"person": range(400), "age": rng.integers(18, 90, 400)})
    frame = people.loc[people.index.repeat(3)].assign(
        town=np.repeat(rng.choice(list("abc"), 400), 3),
        secret=rng.choice(list("pqrs"), 1200),
        mark=rng.permutation(1200) + 0.5,
    )
    aims = {"quasi": ["age", "town"], "min_k": 5, "min_l": 4, "max_t": 0.25}
    sd.protect(frame, "secret", tmp_path / "safe.csv", keep="mark", **aims, **QUICK)
    written = pd.read_csv(tmp_path / "safe.csv")
    assert "person" not in written
    written = written.merge(frame[["mark", "person"]])
    everyone = written["secret"].value_counts(normalize=True)
    groups = written.groupby(["age", "town"], dropna=False)
    assert len(groups) > 3
    for _, group in groups:
        assert (group["person"].nunique() >= 5, group["secret"].nunique()) == (True, 4)
        assert (group["secret"].value_counts(normalize=True) - everyone).abs().sum() / 2 <= 0.25


def test_a_row_without_any_value_survives_a_csv_file(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"a": rng.choice(["x", "y", None], 900), "secret": rng.choice([0, 1, np.nan], 900)}
    )
    found = sd.protect(frame, "secret", tmp_path / "safe.csv", **QUICK)
    assert found.audit.people == 900
    assert pd.read_csv(tmp_path / "safe.csv").isna().sum().equals(frame.isna().sum())


def test_a_name_that_a_spreadsheet_would_run_is_guarded_and_audited(tmp_path):
    frame = staff()[["has_phone", "secret"]].set_axis(["=a", "@b"], axis=1)
    found = sd.protect(frame, "@b", tmp_path / "safe.csv", quasi="=a", **QUICK)
    assert list(pd.read_csv(tmp_path / "safe.csv")) == ["'=a", "'@b"]
    assert found.audit.anonymity.k == frame["=a"].value_counts().min()


def wards(rows=1200):
    """The two wards differ a little in their secret, and the two sides not at all."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"ward": rng.choice(["a", "b"], rows), "other": rng.integers(0, 3, rows)})
    frame["secret"] = rng.random(rows) < np.where(frame["ward"] == "a", 0.2, 0.3)
    return frame.assign(side=frame.groupby("secret").cumcount() % 2)


@pytest.mark.parametrize("aim", [{"max_t": 0.01}, {"min_k": 700}])
def test_limits_that_only_one_group_meets_are_refused(tmp_path, aim):
    with pytest.raises(sd.InputError, match="unless nothing is left of ward"):
        sd.protect(wards(), "secret", tmp_path / "safe.csv", quasi="ward", **aim, **QUICK)
    assert not list(tmp_path.iterdir())


def test_a_quasi_identifier_that_can_meet_the_limits_alone_is_kept(tmp_path):
    # Dropping either twin gains nothing while the other is there.
    frame = wards().assign(twin=lambda frame: frame["ward"])
    aims = {"quasi": ["side", "twin", "ward"], "max_t": 0.01}
    sd.protect(frame, "secret", tmp_path / "safe.csv", **aims, **QUICK)
    written = pd.read_csv(tmp_path / "safe.csv")
    assert list(written) == ["other", "secret", "side"]
    assert sorted(written["side"]) == sorted(frame["side"])


def test_a_harmless_column_does_not_pay_for_the_blanks_of_another(tmp_path):
    rng, rows = np.random.default_rng(0), 2000
    frame = pd.DataFrame({"age": rng.integers(20, 65, rows), "site": rng.choice(list("xyz"), rows)})
    # A group whose secrets are all alike is blanked, and then its blanks give them away.
    frame["secret"] = rng.random(rows) < np.where(frame["age"] % 5, 0.4, 0)
    aims = {"quasi": ["age", "site"], "min_l": 2}
    sd.protect(frame, "secret", tmp_path / "safe.csv", **aims, **QUICK)
    assert sorted(pd.read_csv(tmp_path / "safe.csv")["site"]) == sorted(frame["site"])
