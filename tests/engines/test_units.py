"""Every engine finds the same unit, keeps units whole in a split, and gives the same figures."""

import pandas as pd
import pyarrow as pa
import pytest
from support.databases import on_servers, thorough
from support.units import days, strangers, visits, walk

import subdisc_sql as sd
from subdisc_sql.inference import unit_census
from subdisc_sql.inference.splits import holdout
from subdisc_sql.inference.units import count_units, with_unit
from subdisc_sql.methods.learners.registry import resolve_options
from subdisc_sql.queries.build import sql
from subdisc_sql.sources.opening import open_source
from subdisc_sql.sources.targets import select_population

TABLES = {
    "number": visits(600, 4),
    "text": visits(key="user_id").assign(user_id=lambda f: ("é" + f.user_id.astype(str))[5:]),
    "copies": strangers().sample(900, replace=True, random_state=0),
    "repeated": pd.concat([strangers(200)] * 2),
    "time": days(walk(), each=2),
    "short blocks": days(walk(), each=2).assign(y=lambda f: f.y + f.x),
}


def found(source, reading):
    options = resolve_options({"target": "y"})
    with open_source(source, reading) as relation:
        population = with_unit(select_population(relation, options), options)
        unit, units = population.unit, count_units(population)
        assert sum(map(count_units, holdout(population, 0.3, seed=0))) == units
        hashes = sql("SELECT sum(h) FROM :rows", rows=population.rows(extra={"h": unit.hash}))
        return unit.noun, unit.untested, units, int(population.engine.rows(hashes)[0][0])


@on_servers
@pytest.mark.parametrize("name", TABLES)
def test_the_unit_is_the_same_as_in_duckdb(database, name, monkeypatch):
    # The longest table is then screened on a sample.
    monkeypatch.setattr(unit_census, "_ROWS_PER_ROOT", 16)
    rows = pa.Table.from_pandas(TABLES[name], preserve_index=False)
    assert found(database.load(rows), {"connection": database.connection}) == found(rows, {})


QUESTIONS = {
    "class": {"target": "y > 0", "weight": "visit"},
    "ratio": {"target": "sum(y) / sum(visit)"},
    "effect": {"target": "y", "treatment": "sex = 'f'"},
    "slope": {"target": "y", "slope_on": "visit"},
}


@on_servers
@pytest.mark.parametrize("question", ["class", *thorough("ratio", "effect", "slope")])
def test_clustered_figures_are_the_same_as_in_duckdb(database, question):
    """DuckDB's are checked against statsmodels in tests/inference."""
    rows, options = pa.Table.from_pandas(visits()), {**QUESTIONS[question], "unit": "d"}
    table, connection = database.load(rows), database.connection
    [there] = sd.measure(table, "dose > 0", connection=connection, **options).to_dict()["rules"]
    [here] = sd.measure(rows, "dose > 0", **options).to_dict()["rules"]
    assert there["units"] == here["units"] < here["size"]
    assert there["p_value"] == pytest.approx(here["p_value"])
    assert there["interval"] == pytest.approx(here["interval"])
