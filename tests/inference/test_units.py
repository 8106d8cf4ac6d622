"""Finding a table's unit, and keeping its rows together."""

import random
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
from support.traffic import traffic_to
from support.units import days, strangers, visits, walk

import subdisc_sql as sd
from subdisc_sql.counting.features.profile import profile_columns
from subdisc_sql.counting.histograms.codebook import Codebook
from subdisc_sql.counting.histograms.counter import HistogramCounter
from subdisc_sql.inference import sampling, unit_census, unit_copies
from subdisc_sql.inference.cross_validation import FoldAssignment
from subdisc_sql.inference.pruning_split import PruningSplit
from subdisc_sql.inference.splits import holdout
from subdisc_sql.inference.units import count_units, with_unit
from subdisc_sql.methods.learners.registry import resolve_options
from subdisc_sql.queries.build import column, sql
from subdisc_sql.sources.key_names import names_key
from subdisc_sql.sources.opening import open_source
from subdisc_sql.sources.targets import select_population

QUICK = {"target": "y", "method": "top-k", "depth": 1}


@contextmanager
def population_of(frame, only=(), **given):
    options = resolve_options({"target": "y", **given})
    with open_source(frame, {"only": only} if only else {}) as relation:
        yield with_unit(select_population(relation, options), options)


def unit_of(frame, **options):
    with population_of(frame, **options) as population:
        return population.unit and (population.unit.noun, count_units(population))


def values(population, name):
    rows = population.rows(extra={"x": column(name)})
    return [x for (x,) in population.engine.rows(sql("SELECT x FROM :rows", rows=rows))]


@pytest.mark.parametrize(
    ("frame", "options", "units"),
    [
        (visits(), {}, 120),
        (visits().drop(columns="visit").sample(frac=0.8, random_state=0), {}, 120),
        (visits().assign(d=lambda f: "p" + f.d.astype(str)), {}, 120),
        (visits().assign(d=lambda f: f.d.where(f.d > 10)), {}, 110 + 50),
        (visits().assign(y=lambda f: np.where(f.y > 1, "yes", "no")), {}, 120),
        (visits().assign(y=lambda f: np.exp(f.y)), {}, 120),
        (visits(), {"ignore": "d"}, 120),
        (visits(), {"only": ["sex", "y"]}, 120),
        (pd.concat([visits()] * 2), {}, 120),
    ],
    ids=["panel", "uneven", "text", "missing", "class", "skewed", "ignored", "only", "twice"],
)
def test_a_key_is_found_whatever_its_name(frame, options, units):
    assert unit_of(frame, **options) == ("d", units)


def test_codes_that_were_handed_out_by_region_are_a_key():
    frame = visits(200)
    regional = np.random.default_rng(0).normal(size=21)[frame.d // 10]
    assert unit_of(frame.assign(d=frame.d * 7 + 100, y=frame.y + 1.7 * regional)) == ("d", 200)


def test_a_count_is_no_key_for_starting_at_zero():
    rng = np.random.default_rng(0)
    calls = np.append(rng.negative_binomial(4, 0.12, 1500).clip(0, 99), np.arange(100))
    y = 0.3 * rng.normal(size=100)[calls] + rng.normal(size=len(calls))
    assert unit_of(pd.DataFrame({"calls": calls, "x": rng.normal(size=len(y)), "y": y})) is None


def drifting_prices():
    """The outcome is a random walk that follows `related`, and is higher in large rooms."""
    related, frame = walk(400, seed=2), days(walk(400) + 2 * walk(400, seed=2), each=3)
    drifts = {"related": np.repeat(related, 3), "unrelated": np.repeat(walk(400, seed=3), 3)}
    large = frame.pop("x") > 0
    return frame.assign(large=large, y=frame.y + 15 * large, **drifts)


def test_short_blocks_test_the_columns_that_go_with_a_drifting_outcome():
    with population_of(drifting_prices()) as population:
        assert count_units(population) > 50
        assert {"unrelated", "at", "month(at)"} <= population.unit.untested
        assert not {"related", "large", "weekday(at)"} & population.unit.untested
    found = sd.mine(drifting_prices(), **QUICK)
    assert "large = true" in [each.text for each in found.rules]
    assert "unrelated" not in found.run.rule_set.columns


def test_a_rule_on_a_column_that_only_drifts_is_measured_on_long_blocks():
    assert sd.measure(drifting_prices(), "unrelated > 0", target="y").run.units < 32
    assert sd.measure(drifting_prices(), "large = true", target="y").run.units > 50


def test_a_trend_that_all_share_does_not_hide_the_unit():
    assert unit_of(visits().assign(y=lambda f: f.y + 20 * f.visit)) == ("d", 120)


def test_a_small_panel_with_periods_in_words_has_a_unit():
    frame = visits(15, 12).assign(d=lambda f: "land " + f.d.astype(str))
    assert unit_of(frame.assign(visit="quarter " + frame.visit.astype(str))) == ("d", 15)


def test_numbered_groups_are_units_without_a_name_or_attributes():
    rng = np.random.default_rng(0)
    school = rng.integers(1, 61, 1500)
    frame = strangers(1500).assign(s=school)
    assert unit_of(frame.assign(y=frame.y + rng.normal(size=61)[school])) == ("s", 60)


@pytest.mark.parametrize("name", ["townid", "pid", "villnum", "userID", "patient no"])
def test_names_of_keys(name):
    assert names_key(name)


@pytest.mark.parametrize("name", ["amount_paid", "uric acid", "steroid", "visit_no", "maxbid"])
def test_names_that_only_look_like_keys(name):
    assert not names_key(name)


def test_the_arm_shows_the_unit_of_an_experiment():
    rng = np.random.default_rng(1)
    frame = visits().assign(y=rng.normal(size=600), arm=lambda f: (rng.random(121) < 0.5)[f.d])
    assert unit_of(frame) is None
    assert unit_of(frame, treatment="arm") == ("d", 120)


def test_categories_and_measurements_stay_features_though_they_drive_the_outcome():
    frame = strangers(2000)
    pay = np.random.default_rng(1).normal(size=40)[pd.factorize(frame.job)[0]]
    frame["y"] += 3 * (pay + frame.age / 20 + np.sin(frame.price / 20))
    assert unit_of(frame) is None
    assert unit_of(frame.set_axis(["a", "b", "c", "y"], axis=1)) is None


def test_one_value_that_stands_out_makes_no_unit():
    frame = strangers(2000).assign(store_id=np.arange(2000) % 50)
    assert unit_of(frame.assign(y=frame.y + 3 * (frame.store_id == 7))) is None


def test_of_crossed_keys_the_one_that_matters_most_is_the_unit():
    rng = np.random.default_rng(0)
    user, seller = rng.integers(0, 100, (2, 1500))
    levels, frame = rng.normal(size=(2, 100)), pd.DataFrame({"user": user, "seller": seller})
    for strong, weights in (("user", (2, 1)), ("seller", (1, 2))):
        y = weights[0] * levels[0, user] + weights[1] * levels[1, seller] + rng.normal(size=1500)
        with population_of(frame.assign(y=y)) as population:
            assert population.unit.column == strong
            assert [each.is_key for each in population.features] == [True]


def test_guests_who_share_a_placeholder_are_each_a_unit():
    guests = strangers(400)[["y"]].assign(customer_id=0)
    frame = pd.concat([visits(key="customer_id")[["customer_id", "y"]], guests])
    assert unit_of(frame) == ("customer_id", 120 + 400)


def few_values(size):
    rng = np.random.default_rng(0)
    return pd.DataFrame({name: rng.integers(0, 3, size) for name in "abcy"})


def test_copies_count_once_and_rows_that_are_equal_by_chance_do_not():
    drawn = strangers().sample(900, replace=True, random_state=0)
    assert unit_of(drawn) == ("original rows", drawn.index.nunique())
    assert unit_of(pd.concat([strangers()] * 2).assign(row_id=range(1200))) == (
        "original rows",
        600,
    )
    assert unit_of(pd.concat([few_values(500)] * 5)) == ("original rows", 500)
    assert unit_of(few_values(2500)) is None
    assert unit_of(strangers().assign(times=2), count="times") is None


def test_a_random_walk_has_the_longest_blocks():
    noun, count = unit_of(days(walk()))
    assert noun.endswith("-day blocks of at")
    assert 8 <= count <= 10


def test_days_that_differ_but_do_not_drift_are_the_units():
    level = np.random.default_rng(2).normal(size=200)
    assert unit_of(days(level, each=5)) == ("1-day blocks of at", 200)


@pytest.mark.parametrize(
    "level",
    [np.arange(300) > 180, np.arange(300) % 7 == 4, np.arange(300) / 100, np.zeros(300)],
    ids=["step", "weekday", "trend", "flat"],
)
def test_what_a_rule_on_the_date_explains_makes_no_blocks(level):
    assert unit_of(days(2.0 * level, each=5)) is None


@pytest.mark.parametrize(
    "frame",
    [visits(1500, 4), strangers(6000), pd.concat([strangers(3000)] * 2), days(walk(600), 10)],
    ids=["key", "none", "copies", "time"],
)
def test_a_large_table_is_screened_on_a_sample_to_the_same_end(frame, monkeypatch):
    expected = unit_of(frame)
    monkeypatch.setattr(unit_census, "_ROWS_PER_ROOT", 25)
    assert unit_of(frame.sample(frac=1, random_state=0)) == expected


def test_the_option_names_a_unit_or_turns_it_off():
    assert unit_of(visits(), unit="none") is None
    assert unit_of(visits(), unit="visit") == ("visit", 5)
    assert unit_of(days(np.zeros(70)), unit="7-day blocks of at") == ("7-day blocks of at", 11)
    with pytest.raises(sd.InputError, match="No column 'persn'"):
        unit_of(visits(key="person"), unit="persn")
    with pytest.raises(sd.InputError, match="need dates"):
        unit_of(visits(), unit="7-day blocks of dose")


def test_folds_and_holdouts_take_whole_units():
    frame = visits().assign(d=lambda f: f.d.where(f.d > 10), row=range(600))
    with population_of(frame, unit="d") as population:
        tests = [each.test for each in FoldAssignment.of(population, 5, seed=0).each_fold()]
        for parts, sizes in ((tests, [22] * 5), (holdout(population, 0.3, seed=0), [77, 33])):
            keys = [set(values(each, "d")) - {None} for each in parts]
            assert [len(each) for each in keys] == sizes
            assert len(set().union(*keys)) == 110
            assert sorted(x for each in parts for x in values(each, "row")) == [*range(600)]


def test_with_fewer_units_than_folds_each_is_a_fold():
    with population_of(visits(), unit="visit") as population:
        folds = FoldAssignment.of(population, 10, seed=0).each_fold()
        assert sorted(sorted(set(values(x.test, "visit"))) for x in folds) == [
            [0],
            [1],
            [2],
            [3],
            [4],
        ]


def test_a_sample_takes_whole_units_and_keeps_their_key(monkeypatch):
    monkeypatch.setattr(sampling, "_ROWS_PER_ROOT", 20)
    monkeypatch.setattr(sampling, "_FEWEST_UNITS", 100)
    with population_of(
        visits(1000, 6).assign(d=lambda f: "p" + f.d.astype(str)), unit="d"
    ) as whole:
        profile = profile_columns(whole, resolve_options({}))
        drawn = pd.Series(values(sampling.draw_sample(whole, profile, ["dose"]).population, "d"))
    assert 200 < drawn.nunique() < 320
    assert set(drawn.value_counts()) == {6}


def test_ripper_prunes_on_whole_units():
    frame = visits(30, 7).assign(y=lambda f: f.y > 0)
    with population_of(frame, unit="d") as population:
        options = resolve_options({"method": "ripper"})
        codebook = Codebook.of(profile_columns(population, options), options)
        counter = HistogramCounter.of(population, codebook, by_unit=True)
        for seed in range(4):
            _, pruning = PruningSplit.draw(counter, random.Random(seed)).by_prefix([])
            assert pruning.rows.sum() in range(7, 140, 7)


def test_a_run_names_its_unit_and_later_commands_use_it():
    frame = visits().assign(y=lambda f: f.y + 2 * (f.dose > 0))
    mined = sd.mine(frame, **QUICK)
    assert (mined.to_dict()["unit"], mined.to_dict()["units"]) == ("d", 120)
    assert sd.mine(frame, **QUICK, holdout=0.3).run.units == 120
    assert sd.measure(frame, "sex = f", target="y").run.unit == "d"
    # Here the rows would show no unit of their own.
    unlike = frame.assign(d=np.arange(600) % 100)
    assert sd.check(unlike, run=mined).to_dict()["units"] == 100
    assert sd.mine(unlike, run=mined, within=1, method="top-k", depth=1).run.unit == "d"
    assert any("lacks 'd'" in each for each in sd.check(frame.drop(columns="d"), run=mined).notes)


@pytest.mark.parametrize("as_read", [int, float])
def test_a_key_is_never_cut_as_a_number(as_read):
    frame = visits(key="household_id")[["household_id", "sex"]].astype({"household_id": as_read})
    frame["y"] = np.where(frame.household_id > 80, "yes", "no")
    mined = sd.mine(frame, **QUICK, unit="none", keep="household_id")
    audited = sd.audit(frame, sensitive="y")
    for text in (str(mined.to_dict()["rules"]), str(audited.to_dict())):
        assert "household_id >" not in text
        assert "household_id <" not in text
    amounts = sd.mine(frame.rename(columns={"household_id": "income"}), **QUICK, unit="none")
    assert amounts.rules[0].text.startswith("income ")
    assert " = " not in amounts.rules[0].text


def buyers(size=1500):
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({"plan": rng.choice(list("abc"), size), "age": rng.integers(18, 80, size)})
    frame["spend"] = rng.uniform(0, 100, size).round(3)
    return frame.assign(y=rng.normal(size=size) + 2 * ((frame.plan == "a") & (frame.age > 50)))


@pytest.fixture
def all_are_large(monkeypatch):
    """The search for a unit takes a sample, and few distinct rows settle that there are copies."""
    monkeypatch.setattr(unit_census, "_ROWS_PER_ROOT", 15)
    monkeypatch.setattr(unit_copies, "_FEWEST_DRAWN", 100)


def sorts_rows(traffic):
    return any("OVER (ORDER BY" in text and "subdisc_copy" in text for text in traffic.texts)


@pytest.mark.parametrize("asked", [{}, {"target": "y > 1"}, {"target": "y > 1", "weight": "spend"}])
def test_a_large_table_that_is_there_four_times_is_tested_as_its_originals(all_are_large, asked):
    frame, options = pd.concat([buyers()] * 4), QUICK | {"top": 2} | asked
    keyed = sd.mine(frame.assign(original=frame.index), unit="original", **options)
    with traffic_to("") as traffic:
        found = sd.mine(frame, **options)
    assert not sorts_rows(traffic)
    assert (found.run.unit_noun, found.run.units) == ("original rows", 1500)
    assert len(found.rules) >= 2
    for rule, expected in zip(found.rules, keyed.rules, strict=True):
        assert (rule.text, rule.size, rule.units) == (expected.text, expected.size, expected.units)
        # Counts by class have no cubes of weights, which correct an interval a little.
        tolerance = 1e-4 if "weight" in asked else 1e-9
        assert [*rule.estimate.interval] == pytest.approx([*expected.estimate.interval], tolerance)
        assert np.log(rule.test.p_value) == pytest.approx(np.log(expected.test.p_value))


def test_copies_of_a_large_table_change_nothing_in_the_fit_but_the_counts(all_are_large):
    once, thrice = (sd.mine(pd.concat([buyers()] * times), target="y") for times in (1, 3))
    assert once.rules
    assert [(x.text, 3 * x.size) for x in once.rules] == [(x.text, x.size) for x in thrice.rules]
    assert [x.column for x in once.drivers] == [x.column for x in thrice.drivers]


@pytest.mark.parametrize(
    ("frame", "options", "units"),
    [
        (pd.concat([buyers()] * 4), {"holdout": 0.3}, 1500),
        (pd.concat([buyers()] * 4).assign(row_id=range(6000)), {}, 1500),
        (pd.concat([buyers(500)] * 6 + [buyers(700)] * 2), {}, 1200),
    ],
    ids=["split", "new keys", "further copies"],
)
def test_other_copies_in_a_large_table_are_numbered(all_are_large, frame, options, units):
    with traffic_to("") as traffic:
        found = sd.mine(frame, **QUICK, **options)
    assert sorts_rows(traffic)
    assert found.run.units == units


@pytest.mark.parametrize(("one_in", "tolerance"), [(1, 1e-12), (4, 0.2)])
def test_pairs_of_rows_are_estimated_from_a_part_of_them(one_in, tolerance):
    rng = np.random.default_rng(4)
    frame = pd.DataFrame({name: rng.integers(0, 12, 8000) for name in "abcy"}).drop_duplicates()

    def pairs_alike_in(names):
        sizes = frame.groupby(names).size()
        return (sizes * (sizes - 1) / 2).sum()

    agreeing = [pairs_alike_in([name]) for name in frame]
    near = [pairs_alike_in([other for other in frame if other != name]) for name in frame]
    with population_of(frame, unit="none") as population:
        found = unit_copies._pairs_by_column(population, population.relation.columns, one_in)
    assert found == pytest.approx(np.array([agreeing, near]), rel=tolerance)
