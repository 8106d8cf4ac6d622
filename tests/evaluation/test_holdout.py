import duckdb
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support.intervals import assert_nearly_the_interval
from support.segments import churn, spend

import subdisc_sql as sd
from subdisc_sql.inference.splits import holdout
from subdisc_sql.model.options import Options
from subdisc_sql.queries.build import sql
from subdisc_sql.sources.opening import open_source
from subdisc_sql.sources.targets import select_population


def held_out(frame, share, **options):
    """The rows that `holdout=share` sets aside."""
    with open_source(frame.assign(id=range(len(frame))), {}) as relation:
        resolved = Options(target=frame.columns[-1], ignore=("id",), **options)
        _, unseen = holdout(select_population(relation, resolved), share, 0)
        query = sql("SELECT :id FROM :rows", id=unseen.field("id"), rows=unseen.rows(["id"]))
        return frame.iloc[[row for (row,) in unseen.engine.rows(query)]]


def matching(frame, condition):
    return duckdb.from_df(frame).filter(condition).df()


def test_rules_come_from_one_part_and_holdout_figures_from_the_other():
    frame = churn()
    unseen = held_out(frame, 0.3)
    result = sd.mine(frame, holdout=0.3)
    rules = result.rules
    alone = sd.mine(frame.drop(unseen.index)).rules
    assert [(r.text, r.votes, r.p_adjusted) for r in rules] == [
        (r.text, r.votes, r.p_adjusted) for r in alone
    ]
    assert rules[0].holdout.verdict.holds
    for rule, record in zip(rules, result.to_records(), strict=True):
        hits = matching(unseen, rule.predicate).churn == rule.target_class
        is_class = unseen.churn == rule.target_class
        wilson = stats.binomtest(hits.sum(), len(hits)).proportion_ci(method="wilson")
        expected = {
            "holdout_size": len(hits),
            "holdout_positives": hits.sum(),
            "holdout_lift": hits.mean() / is_class.mean(),
            "holdout_p_value": stats.hypergeom.sf(hits.sum() - 1, 450, is_class.sum(), len(hits)),
        }
        assert {key: record[key] for key in expected} == pytest.approx(expected, rel=1e-9, abs=0)
        assert rule.holdout.estimate.interval == pytest.approx(list(wilson), rel=1e-3)


def test_a_stored_predicate_still_returns_its_size(tmp_path):
    frame = churn()
    frame.loc[:20, "churn"] = None
    mined = sd.mine(frame, holdout=0.4, where="age > 25").save(tmp_path / "rules.duckdb")
    stored = sd.load(tmp_path / "rules.duckdb")
    population = matching(frame, stored.run.population)
    assert stored.to_dict()["rows"] == len(population)
    assert stored.rules == mined.rules
    for rule in stored.rules:
        rows = matching(population, rule.predicate)
        assert (rule.size, rule.positives) == (len(rows), sum(rows.churn == rule.target_class))


@pytest.mark.parametrize("direction", ["high", "low"])
def test_a_numeric_rule_reports_its_held_out_mean(direction):
    frame = spend()
    rule = sd.mine(frame, holdout=0.3, direction=direction).rules[0]
    values = matching(held_out(frame, 0.3, direction=direction), rule.predicate).spend
    assert rule.mean == pytest.approx(matching(frame, rule.predicate).spend.mean())
    assert rule.holdout.estimate.value == pytest.approx(values.mean())
    interval = stats.ttest_1samp(values, 0).confidence_interval()
    assert_nearly_the_interval(rule.holdout.estimate.interval, interval)
    assert rule.holdout.verdict == "holds"


def test_rules_found_in_noise_do_not_hold():
    noise = pd.DataFrame(np.random.default_rng(0).integers(0, 3, (900, 6)), columns=list("abcdey"))
    rules = sd.mine(noise, method="top-k", raw=True, holdout=0.5).rules
    assert len(rules) == 30
    assert not any(rule.holdout.verdict.holds for rule in rules)


@pytest.mark.parametrize(("share", "lacking"), [(1, "mine"), (0.0001, "test")])
def test_a_holdout_must_leave_rows_on_both_sides(share, lacking):
    with pytest.raises(sd.InputError, match=f"none of the 100 rows to {lacking}"):
        sd.mine(churn(rows=100), holdout=share)
