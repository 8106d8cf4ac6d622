"""The project in dbt/, built by dbt itself."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import duckdb
import pytest
from support.databases import require

import subdisc_sql as sd

pytestmark = pytest.mark.dbt

DBT = Path(sys.executable).with_name("dbt")


def build(project, *arguments):
    """The status of each model and test."""
    offline = {"DO_NOT_TRACK": "1", "DBT_SEND_ANONYMOUS_USAGE_STATS": "false"}
    command = [DBT, "build", "--no-version-check", *arguments]
    subprocess.run(command, cwd=project, env=os.environ | offline, check=False)
    results = json.loads((project / "target" / "run_results.json").read_text())["results"]
    return {each["unique_id"].split(".")[2]: each["status"] for each in results}


def stored(connection, model):
    [(run_id,)] = connection.sql(f"SELECT run_id FROM {model}").fetchall()
    return sd.load(connection, run_id)


def test_it_mines_scores_and_notices_a_broken_rule(tmp_path):
    require(DBT.exists(), "dbt")
    leftovers = shutil.ignore_patterns("target", "logs", "*.duckdb*")
    project = shutil.copytree(Path(__file__).parents[2] / "dbt", tmp_path / "dbt", ignore=leftovers)
    statuses = build(project)
    assert statuses.pop("no_rule_is_broken") == "pass"
    assert set(statuses.values()) == {"success"}
    with duckdb.connect(project / "shop.duckdb") as connection:
        used = "SELECT column_name FROM rule_conditions UNION SELECT column_name FROM driver_steps"
        assert sorted(connection.sql(used).fetchall()) == [
            ("carrier",),
            ("kilograms",),
            ("region",),
        ]
        checked = connection.sql('SELECT DISTINCT "column", verdict FROM driver_checks').fetchall()
        assert checked == [("kilograms", "holds")]
        expected = stored(connection, "mined_run").predict("recent_orders", connection=connection)
        [(late,)] = connection.sql("SELECT sum(p_true) FROM scored_orders").fetchall()
        assert late == pytest.approx(expected["p_true"].sum())
        later = {"connection": connection, "as_of": "2025-12-01"}
        expected = stored(connection, "churn_run").predict("customers", **later).sort_values("id")
        scores = connection.sql("SELECT p_true FROM scored_customers ORDER BY id").df().p_true
        assert scores.tolist() == pytest.approx(expected.p_true.tolist())
        assert scores.max() > 0.5
    statuses = build(project, "--vars", "carrier_improves: true")
    assert statuses.pop("no_rule_is_broken") == "fail"
    assert set(statuses.values()) == {"success"}
