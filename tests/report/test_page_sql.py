"""The SQL that each kind of page offers returns the rows that the page shows."""

import re
from functools import partial

import duckdb
import numpy as np
import pandas as pd
import pytest

import subdisc_sql as sd
from subdisc_sql.engines.dialects.registry import render
from subdisc_sql.queries.build import column, sql
from subdisc_sql.queries.readable import readable

mine = partial(sd.mine, method="top-k", top=2, depth=1, only=["week", "visits"])
SOME = "week = 1 OR visits > 2"


def visits(seed=0, rows=3000):
    """Every outcome is missing or not finite in some rows, which no page may count."""
    rng = np.random.default_rng(seed)
    day, count = rng.integers(0, 28, rows), rng.integers(1, 9, rows) * 1.0
    spend = rng.normal(50, 5, rows) + 30 * (day >= 14) * (count > 5) + 40 * (count > 7)
    gaps = rng.random(rows)
    return pd.DataFrame(
        {
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(day, "D"),
            "week": day // 7 + 1,
            "visits": count,
            "spend": np.select([gaps < 0.05, gaps < 0.06], [np.nan, np.inf], spend),
            "is_big": np.where(gaps > 0.95, None, np.where(spend > 65, "yes", "no")),
        }
    )


def checked(frame, **options):
    return sd.check(frame, run=mine(visits(1), target="spend", where=SOME), **options)


PAGES = {
    "class": partial(mine, target="is_big", where=SOME),
    "ratio": partial(mine, target="sum(spend) / sum(visits)"),
    "holdout": partial(mine, target="spend", holdout=0.3),
    "percentile": partial(mine, target="p90(spend)"),
    "survival": partial(mine, target="spend", event="is_big = 'no'"),
    "effect": partial(mine, target="spend", treatment="week > 2", control="week = 1"),
    "list": partial(sd.mine, target="is_big", method="ripper", only=["week", "visits"]),
    "fuzzy": partial(sd.mine, target="is_big", method="fid3", only=["week", "visits"]),
    "measure": partial(sd.measure, rules=["visits > 5"], target="spend", where=SOME),
    "compare": partial(sd.compare, metric="avg(spend)", before="week = 1", after="week = 4"),
    "compare-over": partial(sd.compare, metric="avg(spend)", over="day", where="visits < 8"),
    "check": checked,
    "check-elsewhere": partial(checked, where="week = 2 OR week = 3"),
    "audit": partial(
        sd.audit, sensitive="is_big", only=["visits"], where=SOME, folds=2, method="arni"
    ),
}


@pytest.mark.parametrize("kind", PAGES)
def test_the_sql_of_a_page_selects_the_rows_that_it_shows(kind):
    frame = visits()
    page = PAGES[kind](frame).view().page()
    population = [each.sql for each in page.sections if each.sql]
    records = [x for each in page.sections if each.id == "rules" for x in each.table.records]
    assert records
    for record in records:
        condition = " AND ".join([*population, record["predicate"]])
        found = duckdb.sql(f"SELECT count(*) FROM frame WHERE {condition}").fetchall()
        assert found == [(record["size"],)]
        assert not re.search(r"Infinity|\de0|NOT \S+ IS NULL", condition)


@pytest.mark.parametrize("metric", ["avg(spend)", "sum(spend) / count(spend)"])
def test_a_mean_leaves_out_what_is_not_finite(metric):
    frame = visits()
    finite = frame[np.isfinite(frame["spend"])]
    moved = sd.compare(frame, metric=metric, before="week = 1", after="week = 2", only=["week"])
    assert moved.to_dict()["before"] == pytest.approx(finite.query("week == 1")["spend"].mean())
    assert mine(frame, target=metric).to_dict()["ratio"] == pytest.approx(finite["spend"].mean())


def test_a_fraction_is_bare_only_beside_a_double():
    test = sql(":x > :cut AND :y > :cut", x=column("x"), y=column("y"), cut=0.3)
    assert render(readable(test, "duckdb", doubles=["x"])) == '"x" > 0.3 AND "y" > 0.3e0'


@pytest.mark.parametrize(
    ("dialect", "text"),
    [
        ("duckdb", 'ISFINITE("x")'),
        ("clickhouse", 'isFinite("x")'),
        ("postgres", "NOT \"x\" IN ('NaN', 'Infinity', '-Infinity')"),
        ("spark", "NOT `x` IN ('NaN', 'Infinity', '-Infinity')"),
    ],
)
def test_each_engine_says_in_its_own_words_that_a_number_is_finite(dialect, text):
    test = sql("abs(:x) < :infinity", x=column("x"), infinity=np.inf)
    assert render(readable(test, dialect), dialect) == text
