"""The statements that only an audit and its learners run, on every engine."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from support.databases import on_servers, thorough
from support.releases import questionnaire, quick_audit

import subdisc_sql as sd
from subdisc_sql.counting.fuzzy import positions
from subdisc_sql.methods.auditing import limits
from subdisc_sql.methods.auditing.anonymity import measure_reidentification
from subdisc_sql.methods.auditing.assessment import AuditPlan
from subdisc_sql.methods.auditing.options import audit_options
from subdisc_sql.methods.auditing.release import open_releases, releases_to_audit
from subdisc_sql.sources.opening import open_source


@on_servers
@pytest.mark.thorough
def test_an_audit_against_the_original_agrees_with_duckdb(database, tmp_path):
    rng = np.random.default_rng(0)
    tax = rng.normal(50, 10, 240).round(2)
    region = rng.choice(["north", "south", None], 240).tolist()
    fee = np.where(np.arange(240) % 20, rng.random(240), 0.5)
    release = pa.table({"id": range(240), "tax": tax, "region": region, "fee": fee})
    original = pa.table({"id": range(5, 240), "income": (tax * 4).round()[5:]})
    options = {"key": "id", "quasi": "region", "method": "farni", "folds": 2}
    expected = sd.audit(release, "income", original=original, **options)
    found = sd.audit(
        database.load(release),
        "income",
        connection=database.connection,
        original=database.load(original),
        exposed=tmp_path / "exposed.csv",
        **options,
    )
    assert (found.leak, found.rows) == (True, 235)
    assert found.anonymity == expected.anonymity
    assert found.columns == expected.columns
    assert found.memberships == expected.memberships
    assert len(pd.read_csv(tmp_path / "exposed.csv")) == pytest.approx(220, abs=15)


def test_a_sample_teaches_and_every_row_is_counted(database, monkeypatch):
    monkeypatch.setattr(limits, "MOST_LEARNED_ROWS", 120)
    rows = pa.table({"x": list("abc") * 80, "secret": list("yyn") * 80})
    options = {"method": "fid3", "folds": 2, "depth": 1, "connection": database.connection}
    [model] = sd.audit(database.load(rows), "secret", **options).models
    assert (model.accuracy, [rule.size for rule in model.rules]) == (1, [80, 80, 80])


def households(seed, rows=240):
    rng = np.random.default_rng(seed)
    a, b = rng.uniform(1, 50, (2, rows)).round(2)
    return pd.DataFrame(
        {
            "a": np.where(np.arange(rows) % 10, a, np.nan),
            "b": b,
            "home": rng.permutation(rows) * 2 // 3,
            "town": rng.choice(["x", "y", None], rows),
            "owns": rng.random(rows) < 0.5,
            "secret": a * b,
        }
    )


@on_servers
@pytest.mark.thorough
def test_formulas_joins_and_weights_agree_with_duckdb(database, tmp_path):
    frame = households(0).assign(id=range(240))
    tables = [frame[["id", "a", "home", "secret"]], frame[["id", "b", "town", "owns"]]]
    options = audit_options("secret", {"weight": "b", "quasi": "town"})

    def findings(sources, **reading):
        with open_releases(sources[0], [(sources[1], "")], reading) as (first, second):
            *_, joined = releases_to_audit([first, second], None, options)
            found, *_ = AuditPlan.of(joined).assess(only_tables_of=())
            risk = measure_reidentification(joined.rows, options)
            information = [each.information for each in found.lookups]
            return found.formulas[0].formula.text, pytest.approx([risk.expected, *information])

    loaded = [database.load(pa.Table.from_pandas(each)) for each in tables]
    text, figures = findings(loaded, connection=database.connection)
    assert (text, figures.expected) == findings(tables)
    assert text == "secret = a * b"


def test_a_scorecard_agrees_with_duckdb(database):
    frame = questionnaire(rows=300, questions=5)
    frame = frame.assign(q0=frame.q0 == "yes", q1=(frame.q1 == "yes") * 1.5 + frame.index / 999)
    frame.loc[::9, "q2"] = None

    def scorecard(source, **reading):
        with open_source(source, reading) as relation:
            [release] = releases_to_audit([relation], None, audit_options("secret", {}))
            found, *_ = AuditPlan.of(release).assess(only_tables_of=())
            return next(each for each in found.formulas if "points" in each.formula.text)

    found = scorecard(database.load(pa.Table.from_pandas(frame)), connection=database.connection)
    # Each engine deals the rows in its own way.
    assert found.formula.explained == pytest.approx(scorecard(frame).formula.explained, abs=0.15)
    assert found.result.right > 0.75 * found.result.rows


def test_an_audit_against_a_control_agrees_with_duckdb(database):
    tables = [
        pd.concat([households(0)[:100], households(2)], ignore_index=True),
        households(0),
        households(1),
    ]

    def risks(release, original, control, **reading):
        found = sd.audit(release, "secret", original=original, control=control, **reading)
        return found.inference, found.membership, found.copies

    loaded = [database.load(pa.Table.from_pandas(each)) for each in tables]
    assert risks(*loaded, connection=database.connection) == risks(*tables)


def test_protect_writes_a_file_and_the_sql_of_its_view(database, tmp_path):
    frame = households(0)[["a", "town", "owns"]].assign(secret=np.arange(240) % 2)
    name, path = database.load(pa.Table.from_pandas(frame)), tmp_path / "safe.parquet"
    options = {"method": "arni", "folds": 2, "depth": 1, "max_advantage": 0.3}
    found = sd.protect(
        name,
        "secret",
        path,
        quasi=["a", "town"],
        min_k=8,
        connection=database.connection,
        **options,
    )
    written = pd.read_parquet(path)
    assert written.groupby(["a", "town"], dropna=False).size().min() >= 8
    with open_source(name, {"connection": database.connection}) as relation:
        viewed = pd.DataFrame(relation.engine.rows(found.sql), columns=list(written))
    assert sorted(viewed.to_csv(index=False).splitlines()) == sorted(
        written.to_csv(index=False).splitlines()
    )


@pytest.mark.parametrize("method", ["farni", *thorough("arni")])
def test_the_statements_for_large_tables_give_the_same_rules(database, method, monkeypatch):
    x, z = np.random.default_rng(0).normal(size=(2, 200)).round(1)
    rows = pa.table({"x": x, "z": z, "y": np.where((x > 0) & (z < 0.5), "in", "out")})
    options = {"method": method, "terms": 3, "depth": 2}
    expected = [(rule.text, rule.size) for rule in sd.mine(rows, **options).rules]
    monkeypatch.setattr(positions, "_FEWEST_ROWS_TO_SCAN", 0)
    monkeypatch.setattr(positions, "_FEWEST_ROWS_TO_MERGE", 0)
    found = sd.mine(database.load(rows), connection=database.connection, **options)
    assert expected
    assert [(rule.text, rule.size) for rule in found.rules] == expected


def payroll(rows=320):
    """Each person has two rows."""
    rng = np.random.default_rng(0)
    hours, rate, secret = rng.integers(10, [45, 40, 60], (rows, 3)).T
    return pd.DataFrame(
        {
            "person": np.arange(rows) // 2,
            "born": pd.Timestamp("1980-01-01") + pd.to_timedelta(np.arange(rows) // 2 * 23, "D"),
            "band": rng.choice(["under 10", "10 to 19", "20 to 29", "30+"], rows),
            "hours": hours,
            "rate": rate,
            "gross": hours * rate + secret,
            "secret": secret,
        }
    )


@pytest.mark.thorough
def test_people_and_mixed_arithmetic_agree_with_duckdb(database):
    def figures(source, **reading):
        found = quick_audit(source, quasi="band", min_l=70, ignore="born", **reading)
        return found.formulas[0].text, found.anonymity, found.uniqueness, found.identifiers

    name = database.load(pa.Table.from_pandas(payroll()))
    expected = figures(payroll())
    assert expected[0] == "secret = gross - hours * rate"
    assert figures(name, connection=database.connection) == expected


@pytest.mark.thorough
def test_a_recipe_gives_the_rows_that_it_gives_on_duckdb(database, tmp_path):
    frame = payroll().assign(hired=lambda x: x["born"].dt.date, secret=np.arange(320) // 2 % 2)
    forms = {
        "person": {"form": "dropped"},
        "born": {"form": "bands", "cuts": [1985], "labels": ["before 1985", "1985 and later"]},
        "band": {"form": "groups", "values": ["30+", "under 10"], "labels": ["30+", "low"]},
        "hours": {"form": "bands", "cuts": [20.5], "labels": ["few", "many"]},
        "rate": {"form": "prefix", "characters": 1},
        "gross": {"form": "dropped"},
        "secret": {"form": "unchanged"},
        "hired": {"form": "quarter"},
    }
    options = {"method": ["arni"], "folds": 2, "depth": 1, "max_advantage": 0.4}
    recipe = {
        "format": "subdisc recipe 1",
        "sensitive": ["secret"],
        "options": options | {"quasi": ["hired", "band"], "min_k": 3, "min_l": 2},
        "columns": [{"column": name, **form} for name, form in forms.items()],
        "blanked": ["hired", "band"],
    }
    (tmp_path / "recipe.json").write_text(json.dumps(recipe))

    def written(source, **reading):
        sd.protect(source, [], tmp_path / "safe.csv", recipe=tmp_path / "recipe.json", **reading)
        return sorted((tmp_path / "safe.csv").read_text().splitlines())

    expected = written(frame)
    assert any("1983-Q2" in each for each in expected)
    assert (
        written(database.load(pa.Table.from_pandas(frame)), connection=database.connection)
        == expected
    )
