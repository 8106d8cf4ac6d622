"""Awkward tables: what is printed must be what was counted."""

import shlex

import duckdb
import numpy as np
import pandas as pd
import pytest
from support import oracle

import subdisc_sql as sd
from subdisc_sql.methods.search import lattice
from subdisc_sql.sources import targets

# Each is a column in which rows with a high `r` stand apart.
COLUMNS = {
    "tiny": "r * 1e-8",
    "single": "CAST(r // 100 / 10 AS FLOAT)",
    "decimal": "CAST(r / 100 AS DECIMAL(9, 2))",
    "huge": "9000000000000000000 + r",
    "beyond 64 bits": "CAST(r AS HUGEINT) * 10000000000000000000000",
    "negative": "CAST(r // 10 - 120 AS TINYINT)",
    "nan": "CASE WHEN range % 7 = 0 THEN 'nan'::DOUBLE ELSE r END",
    "nan only": "CASE WHEN r > 700 THEN 'nan'::DOUBLE ELSE 1 END",
    "infinite": "CASE WHEN r > 700 THEN 'inf'::DOUBLE WHEN r < 9 THEN '-inf'::DOUBLE ELSE r END",
    "boolean": "r > 700",
    "date": "DATE '2022-01-01' + CAST(r AS INTEGER)",
    "open-ended": "CASE WHEN r > 700 THEN 'infinity'::DATE ELSE DATE '2022-01-01' + r::INT END",
    "timestamp": "TIMESTAMP '2022-01-01' + to_seconds(r * 4000.5)",
    "nanoseconds": "CAST(TIMESTAMP '2022-01-01' + to_hours(r) AS TIMESTAMP_NS)",
    "odd nanoseconds": "make_timestamp_ns(1600000000000000007 + r * 1000000000)",
    "zoned": "TIMESTAMPTZ '2022-01-01 00:00:00+05' + to_hours(r)",
    "text": "CASE WHEN r > 700 THEN 'O''Brien \\ \"x\" :y $z' ELSE 'ünï' END",
}


def recount(path, run):
    with duckdb.connect() as connection:
        connection.read_parquet(str(path)).create_view("t")
        query = "SELECT count(*), count(*) FILTER (y = ?) FROM t WHERE ({}) AND ({})"
        return [
            connection.execute(
                query.format(run.population, rule.predicate), [rule.target_class]
            ).fetchone()
            for rule in run.rule_set.rules
        ]


@pytest.mark.parametrize("rows", [1000, 12_000])
@pytest.mark.parametrize("kind", COLUMNS)
def test_every_predicate_returns_its_counts(kind, rows, tmp_path):
    path = tmp_path / "t.parquet"
    duckdb.sql(
        f"""SELECT {COLUMNS[kind]} AS "the ""x"" (cm)",
            CASE WHEN range % 50 = 0 THEN NULL
                WHEN (r > 700) = (range % 11 > 0) THEN 'a' ELSE 'b' END AS y
        FROM (SELECT range, range % 1000 AS r FROM range({rows}))"""
    ).write_parquet(str(path))
    result = sd.mine(path, method="top-k", raw=True, depth=2, top=2)
    assert result.rules[0].confidence > 0.85
    assert recount(path, result.run) == [(rule.size, rule.positives) for rule in result.rules]
    assert [rule.quality for rule in result.rules] == pytest.approx(
        [rule.wracc for rule in result.rules]
    )
    assert result.run.rows_without_target == rows // 50


@pytest.mark.parametrize("method", ["apriori-sd", "top-k", "beam"])
@pytest.mark.parametrize("seed", range(3))
def test_predicates_on_random_tables_return_their_counts(seed, method, tmp_path):
    path = tmp_path / "t.parquet"
    oracle.random_table(seed).to_parquet(path)
    result = sd.mine(path, method=method, raw=True, top=4, negations=True, intervals=seed == 2)
    assert result.rules
    assert recount(path, result.run) == [(rule.size, rule.positives) for rule in result.rules]


def test_two_bounds_print_as_one_range():
    x = np.arange(600) % 60
    frame = pd.DataFrame({"x": x, "y": (x > 20) & (x <= 30)})
    for options in ({}, {"preset": "paper"}):
        assert sd.mine(frame, target_class=True, **options).rules[0].text == "20 < x <= 30"


def test_a_date_threshold_reads_as_a_date():
    days = pd.Series(pd.date_range("2024-01-01", periods=200))
    frame = pd.DataFrame({"day": days.dt.date, "at": days, "y": days >= "2024-05-01"})
    assert sd.mine(frame, target_class=True).rules[0].text == "day > 2024-04-30"
    assert sd.mine(frame, target_class=True, ignore="day").rules[0].text == "at > 2024-04-30"


def test_useless_columns_are_skipped_with_the_reason():
    frame = oracle.random_table(0, rows=100)[["y"]].assign(
        CustomerId=range(100),
        note=[f"some words {at}" for at in range(100)],
        same=3,
        nothing=None,
        nested=[[at] for at in range(100)],
        rank=range(100),
    )
    skipped = {each.column: each.reason for each in sd.mine(frame, target="y").run.skipped}
    expected = {
        "CustomerId": "identifier",
        "note": "identifier or free text",
        "same": "constant",
        "nothing": "empty",
        "nested": "a list with no frequent item",
    }
    assert skipped.keys() == expected.keys()
    assert all(skipped[name].startswith(reason) for name, reason in expected.items())
    assert len(sd.mine(frame, target="y", keep="CustomerId").run.skipped) == 4


def test_row_numbers_are_skipped_under_the_names_that_tools_give_them():
    keys = ["rownames", "row.names", "...1", "#", "SEQN", "caseid", "userid", "EmployeeNumber"]
    frame = pd.DataFrame({name: range(100) for name in [*keys, "paid", "day"]})
    run = sd.mine(frame.assign(y=frame.day >= 50), target="y").run
    assert [each.column for each in run.skipped] == keys


def test_classes_that_differ_only_in_case_get_a_warning_with_a_cure():
    frame = pd.DataFrame({"x": range(60), "the hit": ["no"] * 30 + ["Yes", "yes", "YES "] * 10})
    [warning] = [note for note in sd.mine(frame).notes if "different classes" in note]
    joined = sd.mine(frame, target=shlex.split(warning)[-1], target_class="yes")
    assert [rule.size for rule in joined.rules] == [30]


def test_50000_categories_still_yield_the_frequent_ones():
    rows = duckdb.sql(
        "SELECT CASE WHEN range < 3000 THEN 'big' ELSE 'c' || range % 50000 END AS shop,"
        " range < 2000 OR range % 19 = 0 AS y FROM range(60000)"
    )
    assert [rule.text for rule in sd.mine(rows, target_class=True).rules] == ["shop = big"]
    result = sd.mine(rows, target_class=True, refine=False)
    assert [rule.text for rule in result.rules] == ["shop = big"]
    assert result.run.exact
    assert not sd.mine(rows, target_class=True, method="top-k", raw=True).run.exact


def wide_noise(columns):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(0, 2, (400, columns))).add_prefix("c")
    return frame.assign(y=(frame["c7"] == 1) & (frame[f"c{columns - 1}"] == 0))


def test_1000_columns_work():
    result = sd.mine(wide_noise(1000), target_class=True, depth=2, top=1)
    assert result.rules[0].text == "c7 = 1 AND c999 = 0"


def test_a_search_past_its_budget_says_so(monkeypatch):
    monkeypatch.setattr(lattice, "MOST_NODES", 100)
    monkeypatch.setattr(lattice, "_LARGEST_BATCH", 300)
    run = sd.mine(wide_noise(30), target="c3", method="top-k", raw=True, top=1).run
    assert not run.exact
    assert any("--depth" in note for note in run.notes)


def test_a_search_that_would_explode_warns_early(monkeypatch, caplog):
    monkeypatch.setattr(lattice, "_SLOW_SECONDS", 0)
    monkeypatch.setattr(lattice, "_LARGEST_BATCH", 300)
    sd.mine(wide_noise(30), target="c3", method="top-k", raw=True, top=1)
    assert caplog.text.count("--time-limit") == 1


def test_the_time_limit_returns_the_best_so_far():
    run = sd.mine(wide_noise(20), target_class=True, time_limit=1e-9).run
    assert (run.exact, run.timed_out) == (False, True)
    found = {each.text for rule in run.rule_set.rules for each in rule.conditions}
    assert found and found <= {"c7 = 1", "c19 = 0"}


def test_limits_are_refused_by_name(monkeypatch):
    frame = pd.DataFrame({"x": range(300), "y": [f"k{at}" for at in range(300)]})
    with pytest.raises(sd.InputError, match="more than 200 classes"):
        sd.mine(frame)
    monkeypatch.setattr(targets, "MAX_COLUMNS", 1)
    with pytest.raises(sd.InputError, match="2 columns; the limit is 1"):
        sd.mine(frame)
