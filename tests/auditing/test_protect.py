import duckdb
import numpy as np
import pandas as pd
import pytest
from scipy.stats import entropy
from support.releases import quick_audit

import subdisc_sql as sd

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
    return found, pd.read_csv(path), path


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
            case ["up", "to", high]:
                assert age <= int(high)
            case ["over", low]:
                assert age > int(low)
            case [low, "to", high]:
                assert int(low) <= age <= int(high)
            case [exact]:
                assert exact in ("nan", str(age))
    for clinic, label in zip(patients()["clinic"], written["clinic"], strict=True):
        assert pd.isna(label) or clinic in label.split(" | ") or label.endswith("more")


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
        (600, {"quasi": "id", "keep": "id"}, "--min-k 5 cannot be met"),
        (600, {"min_k": 3}, "need --quasi"),
        (600, {"ignore": ["id", "age", "clinic", "sex"]}, "Every column gives secret away"),
        (600, {"output": "source.csv"}, "would change the source"),
    ],
)
def test_an_aim_that_cannot_be_met_writes_nothing(tmp_path, monkeypatch, rows, options, message):
    monkeypatch.chdir(tmp_path)
    patients(rows).to_csv("source.csv", index=False)
    with pytest.raises(sd.InputError, match=message):
        sd.protect("source.csv", "secret", **{"output": "safe.csv", **QUICK, **options})
    assert [each.name for each in tmp_path.iterdir()] == ["source.csv"]
