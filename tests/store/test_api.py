"""The public names, and what a result says about itself."""

import json
from dataclasses import replace

import duckdb
import numpy as np
import pandas as pd
import pytest
from support.made_runs import made_run

import subdisc_sql as sd
from subdisc_sql.results.rule_set import Combine

RUN_KEYS = {"run", "method", "target", "rows", "exact", "timed_out", "skipped", "rules"}
RULE_KEYS = {"rank", "text", "predicate", "size", "coverage", "quality", "p_adjusted"}
CLASS_KEYS = {"target_class", "positives", "support", "confidence", "lift", "wracc"}


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(1)
    x, colour = rng.normal(size=400).round(2), rng.choice(["red", "O'Brien", None], 400)
    is_high = (x > 0.5) | (colour == "O'Brien")
    columns = {"x (cm)": x, "colour": colour, "amount": 5 * is_high + rng.normal(size=400)}
    return pd.DataFrame({**columns, "flag": is_high ^ (rng.random(400) < 0.05)})


@pytest.mark.parametrize("name", sd.__all__)
def test_every_public_name_resolves_to_a_thing_of_that_name(name):
    assert getattr(getattr(sd, name), "__name__", name) == name


@pytest.mark.parametrize(
    "options",
    [
        {"target": "flag", "ignore": "amount"},
        {"target": "flag", "ignore": "amount", "method": "ripper", "optimisations": 0},
        {"target": "flag", "ignore": "amount", "method": "farni"},
        {"target": "flag", "ignore": "amount", "holdout": 0.3},
        {"target": "amount", "ignore": "flag"},
    ],
    ids=str,
)
def test_a_mined_run_predicts_the_same_from_the_rule_tables_alone(frame, options):
    result = sd.mine(frame, name="mine", depth=2, **options)
    assert result.rules
    with duckdb.connect() as store:
        result.save(store)
        assert sd.load(store).to_dict() == result.to_dict()
        scored = sd.predict(frame, store=store, run="mine")
    pd.testing.assert_frame_equal(scored, result.predict(frame))
    assert scored.predicted.dtype == frame[options["target"]].dtype
    assert np.corrcoef(scored.predicted, frame[options["target"]])[0, 1] > 0.7


@pytest.mark.parametrize("combine", [Combine.SUM, Combine.AVERAGE])
def test_the_dictionary_is_strict_json_with_the_documented_keys(combine):
    run = made_run(1, combine)
    odd = replace(run.rule_set.rules[0], quality=np.nan, size=np.int64(2), coverage=np.inf)
    described = sd.Result(replace(run, rule_set=replace(run.rule_set, rules=(odd,)))).to_dict()
    assert json.loads(json.dumps(described, allow_nan=False)) == described
    [rule] = described["rules"]
    assert described.keys() >= RUN_KEYS
    figures = {"mean"} if combine is Combine.AVERAGE else CLASS_KEYS
    assert rule.keys() & {"mean", *RULE_KEYS, *CLASS_KEYS} == RULE_KEYS | figures
    assert (rule["quality"], rule["size"], rule["coverage"]) == (None, 2, None)


@pytest.mark.parametrize("count", [0, 25])
def test_the_frame_and_the_text_of_a_result(count):
    result = sd.Result(made_run(1, rules=count))
    table = result.to_pandas()
    assert set(table.columns) >= RULE_KEYS | CLASS_KEYS
    assert list(table.text) == [rule.text for rule in result.rules]
    assert repr(result).startswith(f"Found {len(result.rules) or 'no'} rules for the target")
    assert ("And 5 more" in repr(result)) == (count == 25)
