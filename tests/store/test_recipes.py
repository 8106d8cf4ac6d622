"""The analysts' recipes, run as the plain SQL that they are."""

from dataclasses import replace
from importlib.resources import files

import duckdb
import pytest
from support.made_runs import firing_degrees, made_run, made_table

import subdisc_sql as sd


@pytest.fixture(scope="module")
def database():
    with duckdb.connect() as connection:
        connection.from_arrow(made_table(1)).create("customers")
        run = made_run(1)
        first, second, *_ = run.rule_set.rules
        reordered = replace(second, rank=1, conditions=second.conditions[::-1], size=5)
        changed = (reordered, replace(first, rank=2, target_class="other", shared_rows=(0,)))
        later = replace(run, run_id="later", rule_set=replace(run.rule_set, rules=changed))
        sd.Result(run).save(connection, name="january")
        sd.Result(later).save(connection, name="february")
        yield connection


def run_recipe(database, recipe, **variables):
    with database.cursor() as session:
        for name, value in variables.items():
            session.execute(f"SET VARIABLE {name} = '{value}'")
        script = files("subdisc_sql.sql").joinpath("recipes", f"{recipe}.sql").read_text()
        return session.sql(script).to_arrow_table().to_pylist()


@pytest.mark.parametrize("chosen", [{}, {"run": "january"}])
def test_segment_gives_each_row_its_first_rule(database, chosen):
    rule_set = sd.load(database, **chosen).run.rule_set
    degrees = [firing_degrees(rule_set, row) for row in made_table(1).to_pylist()]
    found = run_recipe(database, "segment", source="customers", **chosen)
    assert [row["segment"] for row in found] == [
        d.index(1) + 1 if 1 in d else None for d in degrees
    ]


def test_rule_overlap_gives_the_jaccard_index_of_each_pair(database):
    rules = sd.load(database, "january").rules
    found = run_recipe(database, "rule_overlap", run="january")
    assert found
    assert {(row["rank_a"], row["rank_b"]): row["jaccard"] for row in found} == {
        (a.rank, b.rank): shared / (a.size + b.size - shared)
        for b in rules
        for a, shared in zip(rules, b.shared_rows, strict=False)
        if shared
    }


def test_compare_runs_matches_rules_by_class_and_conditions(database):
    found = run_recipe(database, "compare_runs", before="january", after="february")
    assert [(row["change"], row["rank_before"], row["rank_after"]) for row in found] == [
        ("kept", 2, 1),
        ("new", None, 2),
        *(("gone", rank, None) for rank in (1, 3, 4, 5, 6)),
    ]
    assert found[0]["size_after"] == 5


def test_a_mistyped_run_is_an_error(database):
    with pytest.raises(duckdb.Error, match="no such run"):
        run_recipe(database, "segment", source="customers", run="march")
    with pytest.raises(duckdb.Error, match="No run for after"):
        run_recipe(database, "compare_runs", before="january", after="march")
