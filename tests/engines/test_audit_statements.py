"""The statements that only an audit runs, on every engine."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import subdisc_sql as sd


def test_an_audit_against_the_original_agrees_with_duckdb(database, tmp_path):
    rng = np.random.default_rng(0)
    tax = rng.normal(50, 10, 240).round(2)
    region = rng.choice(["north", "south", None], 240).tolist()
    release = pa.table({"id": range(240), "tax": tax, "region": region})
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
