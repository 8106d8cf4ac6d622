import duckdb
import numpy as np
import pandas as pd
import pytest
from support import oracle

import subdisc_sql as sd


def figures(result):
    return [
        (rule.text, rule.size, rule.positives, f"{rule.quality:.8g} {rule.p_adjusted:.6g}")
        for rule in result.rules
    ]


@pytest.mark.parametrize("method", ["fit", "top-k", "beam"])
@pytest.mark.parametrize("is_numeric", [False, True])
def test_a_count_column_gives_the_rules_of_repeated_rows(method, is_numeric):
    frame = oracle.random_table(2, rows=2000, numeric_target=is_numeric)
    grouped = frame.groupby(list(frame), dropna=False).size().reset_index(name="n")
    grouped.loc[len(grouped)] = [*grouped.iloc[0, :-2], 99.0 if is_numeric else "unseen", 0]
    grouped = grouped.astype(frame.dtypes.to_dict())
    expected = sd.mine(frame, method=method, depth=2, top=3)
    assert expected.rules
    assert figures(sd.mine(grouped, method=method, depth=2, top=3, count="n")) == figures(expected)


def test_survey_weights_rank_like_counts_but_do_not_add_evidence():
    frame = oracle.random_table(1, rows=400)
    frame.insert(0, "wt", np.random.default_rng(0).integers(1, 5, len(frame)))
    options = {"method": "top-k", "raw": True, "target_class": "k1", **oracle.EVERY_CUT}
    counted = sd.mine(frame, count="wt", **options).rules
    weighted = sd.mine(frame.assign(wt=frame["wt"] * 1000.5), weight="wt", **options).rules
    plain = sd.mine(frame.assign(wt=7.0), weight="wt", **options).rules
    assert [rule.text for rule in weighted] == [rule.text for rule in counted]
    for by_weight, by_count in zip(weighted, counted, strict=True):
        assert by_weight.size == oracle.rule_rows(frame, by_weight).sum()
        assert by_weight.estimate.value == pytest.approx(by_count.confidence)
        assert by_weight.weights.effective_size < by_weight.size
        assert by_weight.p_value > by_count.p_value
    unweighted = sd.mine(frame, ignore="wt", **options).rules
    # The weighted test is a t-test, and a little more cautious than Fisher's.
    for by_weight, by_row in zip(plain, unweighted, strict=True):
        assert np.log(by_weight.p_value) == pytest.approx(np.log(by_row.p_value), rel=0.25)


def test_a_few_heavy_rows_are_not_a_finding():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"a": rng.choice(list("pqrs"), 2000), "wt": rng.lognormal(0, 2, 2000)})
    frame["y"] = rng.random(2000) < 0.3
    assert sd.mine(frame, weight="wt").rules == ()


def test_where_mines_a_slice():
    frame = oracle.random_table(0, rows=1500)
    frame.insert(0, "part", np.arange(len(frame)) % 3)
    sliced = sd.mine(frame, where="part = 1 OR part = 2", ignore="part")
    assert figures(sliced) == figures(sd.mine(frame[frame["part"] > 0], ignore="part")) != []


def test_a_target_condition_hides_the_columns_it_reads():
    frame = oracle.random_table(1, rows=800, numeric_target=True)
    by_sql = sd.mine(frame, target="Y > 3")
    assert figures(by_sql) == figures(sd.mine(frame.assign(y=frame["y"] > 3))) != []


@pytest.mark.parametrize(("values", "is_numeric"), [(20, False), (21, True)])
def test_an_integer_target_with_many_values_is_numeric(values, is_numeric):
    frame = pd.DataFrame({"x": np.arange(210) % 2, "y": np.arange(210) % values})
    quick = {"method": "top-k", "depth": 1}
    assert sd.mine(frame, **quick).run.rule_set.is_numeric == is_numeric
    override = "class" if is_numeric else "numeric"
    assert sd.mine(frame, **quick, target_type=override).run.rule_set.is_numeric != is_numeric


def test_one_nan_in_a_numeric_target_is_left_out_and_reported():
    frame = oracle.random_table(1, rows=600, numeric_target=True)
    with_nan = frame.copy()
    with_nan.loc[0, "y"] = np.nan
    result = sd.mine(with_nan)
    assert figures(result) == figures(sd.mine(frame[1:])) != []
    assert "1 row has no target, and was left out." in result.run.notes


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "lable"}, "No column 'lable'. Did you mean 'label'?"),
        ({"target_class": "Yess"}, "Did you mean 'yes'?"),
        ({"where": "label = 'no'"}, "only one class, 'no'"),
        ({"where": "x > 99"}, "No row of"),
        ({"where": "z > 1"}, "No column 'z'"),
        ({"where": "x >"}, "not valid SQL"),
        ({"where": "x + 1 > 1; DROP TABLE t"}, "one piece of SQL"),
        ({"count": "x"}, "holds -1"),
        ({"weight": "label", "target": "x"}, "holds text"),
        ({"target_type": "numeric"}, "not numbers"),
        ({"direction": "low"}, "--direction does not apply"),
        ({"min_support": 5}, "fraction from 0 to 1"),
        ({"depth": 0}, "whole number from 1"),
        ({"method": "topk"}, "Did you mean 'top-k'?"),
        ({"min_suport": 0.1}, "Did you mean 'min_support'?"),
    ],
)
def test_a_bad_call_names_its_cause(options, message):
    frame = pd.DataFrame({"x": [-1, 2, 3], "label": ["yes", "no", "no"]})
    with pytest.raises(sd.InputError) as raised:
        sd.mine(frame, **options)
    assert message in str(raised.value)


def test_an_index_saved_by_pandas_is_not_the_target(tmp_path):
    frame = oracle.random_table(0, rows=100).sample(60, random_state=0)
    frame.to_parquet(tmp_path / "t.parquet")
    assert sd.mine(tmp_path / "t.parquet", depth=1).run.rule_set.target == "y"


def test_nan_does_not_meet_a_target_condition():
    rows = duckdb.sql(
        "SELECT range % 3 AS g, CASE WHEN range % 3 = 0 THEN 'nan'::DOUBLE ELSE range END AS a"
        " FROM range(150)"
    )
    run = sd.mine(rows, target="a > 100").run
    assert run.rows_without_target == 50
    assert [each.count for each in run.rule_set.classes] == [67, 33]


@pytest.mark.parametrize(
    "options",
    [
        {"where": "x > 3", "target": "y"},
        {"where": "X IS NULL", "target": "y"},
        {"target": "x > 3 OR y IS NULL"},
        {"target": "x > 3 OR z > 3"},
        {"target": "x IS NULL"},
    ],
)
def test_nan_in_a_users_condition_acts_as_null(options):
    def classes(missing):
        rows = duckdb.sql(
            f"SELECT [{missing}::DOUBLE, 1, 5][range % 3 + 1] AS x, (range % 2 * 5)::DOUBLE AS z,"
            " range % 7 AS other, range % 5 = 0 AS y FROM range(150)"
        )
        return [
            each.count
            for each in sd.mine(rows, method="top-k", depth=1, **options).run.rule_set.classes
        ]

    assert classes("'nan'") == classes("NULL")


def test_a_switch_takes_only_true_or_false():
    with pytest.raises(sd.InputError, match="raw is True or False, not 'no'"):
        sd.mine(oracle.random_table(0), raw="no")


def test_like_reads_a_files_lists_and_times_as_the_text_that_they_look_like(tmp_path):
    lines = [
        f'"[""t{at % 20}"", ""{"milk" if at % 4 else "tea"}""]",{at % 24:02}:30,{at % 2}'
        for at in range(240)
    ]
    (tmp_path / "t.csv").write_text("\n".join(["tags,start,y", *lines]))
    for where, rows in (("tags LIKE '%milk%'", 180), ("start LIKE '1%'", 100)):
        found = sd.mine(tmp_path / "t.csv", where=where, method="top-k", depth=1)
        assert found.run.rule_set.rows == rows
