"""Options are declared once: the keywords follow, and an idle one is noted and not stored."""

import inspect
from dataclasses import replace
from typing import get_args, get_type_hints

import numpy as np
import pandas as pd
import pytest

import subdisc_sql as sd
from subdisc_sql.methods.learners.registry import resolve_options, without_idle
from subdisc_sql.methods.mining import mine_population
from subdisc_sql.model.methods import METHODS, why_idle
from subdisc_sql.model.options import MINING, Options
from subdisc_sql.sources.opening import open_source
from subdisc_sql.sources.targets import select_population

# For each option that can be idle, a value that is no method's default.
UNUSUAL = {
    **{"direction": "low", "quality": "klosgen", "exponent": 0.1, "beam_width": 1, "bins": 2},
    **{"intervals": True, "negations": True, "significance": 1e-30, "max_overlap": 0.05},
    **{"seed": 5, "min_new_coverage": 0.6, "max_covers": 0, "weighting": "multiplicative"},
    **{"gamma": 0.99, "prior": "unweighted", "ordered": True, "optimisations": 0, "terms": 2},
    **{"vote": "class-share", "partition": "quantile", "t_norm": "product", "evidence": 0.9},
    **{"truth": 0.99, "discretize": "width", "raw": True, "terms_file": "absent.json"},
}
SETTINGS = [
    *({"method": method} for method in METHODS),
    {"discretize": "fuzzy", "significance": 1},
    {"discretize": "mdl", "raw": True},
    {"select": "all", "depth": 1},
    {"target": "x"},
    {"method": "apriori-c", "select": "weighted"},
    {"method": "cn2", "ordered": True},
]

WITH_OPTIONS = [
    name
    for name in sd.__all__
    if "options" in getattr(getattr(sd, name), "__annotations__", ())
    and inspect.isfunction(getattr(sd, name))
]


@pytest.fixture(scope="module")
def frame():
    random = np.random.default_rng(3)
    table = pd.DataFrame({"a": random.choice(list("pqr"), 300), "z": random.integers(0, 40, 300)})
    table["x"] = random.integers(0, 50, 300) + table["z"] + 0.5
    is_likely = ((table["x"] > 50) & (table["a"] != "p")) | (table["z"] < 6)
    return table.assign(y=random.random(300) < np.where(is_likely, 0.95, 0.05))


def is_idle(name, options):
    return why_idle(name, vars(options)) or name in options.unread


def mined(frame, options):
    """Without the step that drops idle options."""
    with open_source(frame, {}) as relation:
        population = select_population(relation, replace(options, direction="high"))
        rules = mine_population(
            population, replace(options, given=frozenset()), explain=False
        ).rule_set.rules
    return [(rule.text, rule.quality, rule.votes) for rule in rules]


@pytest.mark.parametrize("given", SETTINGS, ids=str)
def test_options_that_are_called_idle_change_no_rule(frame, given):
    options = resolve_options({"depth": 2, "top": 2, **given})
    with open_source(frame, {}) as relation:
        options = replace(options, **select_population(relation, options).target.settings(options))
    idle = {name: value for name, value in UNUSUAL.items() if is_idle(name, options)}
    if options.method == "fit":
        # Only the step that drops idle options keeps this one from the fit's first search.
        del idle["discretize"]
    assert len(idle) >= 8
    assert mined(frame, replace(options, **idle)) == mined(frame, options) != []


@pytest.mark.parametrize("method", METHODS)
def test_a_method_reads_the_options_that_its_line_names(frame, method, monkeypatch):
    # These are spent before the learner starts.
    declared = METHODS[method].reads.keys() - {"preset", "refine", "seed"}
    every = {"quality": "klosgen", "min_confidence": 0.5, "weighting": "multiplicative"}
    settings = [{name: every[name] for name in every.keys() & {*declared, "min_confidence"}}]
    if method == "apriori-c":
        settings = [every | {"select": select} for select in ("weighted", "all")]
    elif "select" in declared:
        settings += [{"discretize": "fuzzy", "depth": 1}, {"select": "all", "depth": 1}]
    runs = [resolve_options({"method": method, "depth": 2, "top": 2, **each}) for each in settings]
    read = set()

    def spy(options, name):
        reader = inspect.currentframe().f_back.f_code.co_qualname
        if "replace" not in reader and "to_dict" not in reader:
            read.add(name)
        return object.__getattribute__(options, name)

    in_use = [{name for name in declared if not is_idle(name, each)} for each in runs]
    assert set().union(*in_use) == declared
    monkeypatch.setattr(Options, "__getattribute__", spy)
    for options, names in zip(runs, in_use, strict=True):
        read.clear()
        mined(frame, options)
        assert names <= read


def test_an_idle_option_gets_a_note_and_is_not_stored(frame):
    read = {"target": "y", "method": "ripper", "seed": 3, "optimisations": 0}
    plain = sd.mine(frame, **read)
    idle = sd.mine(frame, **read, beam_width=7, select="all", terms=3)
    assert idle.notes == ("--select, --beam-width, --terms have no effect with --method ripper.",)
    assert (idle.run.options, idle.rules) == (plain.run.options, plain.rules)
    assert plain.run.options["seed"] == 3


def test_the_target_or_another_option_can_make_one_idle(frame):
    result = sd.mine(frame, target="x", vote="counts", gamma=0.2, raw=True, significance=0.01)
    assert result.notes[:3] == (
        "--significance has no effect on the rules on a raw search. "
        "It only sets the level of --holdout and of check.",
        "--gamma has no effect without --weighting multiplicative.",
        "--vote has no effect on a numeric target.",
    )
    stored = [result.run.options[name] for name in ("significance", "gamma", "vote")]
    assert stored == [0.01, 0.7, "mean"]


def test_an_option_that_the_target_does_not_read_does_not_choose_the_search(frame):
    plain, idle = (sd.mine(frame, target="x", depth=1, **x) for x in ({}, {"prior": "unweighted"}))
    assert "--prior has no effect on a numeric target." in idle.notes
    assert (idle.run.options, idle.rules) == (plain.run.options, plain.rules)


def test_an_evaluation_names_the_method_that_ignores_an_option(frame):
    quick = {"method": ["top-k", "beam"], "folds": 2, "depth": 1, "top": 1}
    notes = sd.evaluate(frame, target="y", **quick, beam_width=3, seed=1).notes
    assert [note for note in notes if "effect" in note] == [
        "--beam-width has no effect with --method top-k."
    ]


@pytest.mark.parametrize(
    ("given", "method"),
    [
        ({}, "fit"),
        ({"refine": True, "max_covers": 2}, "fit"),
        ({"gamma": 0.5, "budget": 1000}, "fit"),
        ({"bins": 16, "quality": "lift"}, "fit"),
        ({"method": "fit", "raw": True}, "fit"),
        ({"method": "apriori-sd"}, "apriori-sd"),
        ({"method": "beam", "raw": True}, "beam"),
        ({"min_confidence": 0.5, "specialise": False}, "apriori-sd"),
        *[
            ({name: value}, "apriori-sd")
            for name, value in {
                **{"refine": False, "raw": True, "preset": "paper", "select": "all"},
                **{"discretize": "mdl", "intervals": True, "negations": True, "max_covers": 2},
                **{"weighting": "multiplicative", "min_new_coverage": 0, "prior": "unweighted"},
            }.items()
        ],
    ],
    ids=str,
)
def test_a_flag_that_only_covering_reads_selects_it(given, method):
    options, _ = without_idle(resolve_options(given))
    assert (options.method, options.refine) == (method, method == "fit")


def test_no_refine_is_weighted_covering(frame):
    short, named = (
        sd.mine(frame, depth=1, **x) for x in ({"refine": False}, {"method": "apriori-sd"})
    )
    assert (short.rules, short.notes, short.run.options) == (
        named.rules,
        named.notes,
        named.run.options,
    )
    assert (short.run.method, short.run.exact) == ("apriori-sd", True)
    assert (
        sd.evaluate(frame, refine=False, depth=1, folds=2).to_pandas()["method"][0] == "apriori-sd"
    )


@pytest.mark.parametrize(
    "given", [{}, {"raw": True}, {"preset": "paper"}, {"refine": False}, *SETTINGS], ids=str
)
def test_typing_a_default_changes_nothing(given):
    plain, notes = without_idle(resolve_options(given))
    for name in MINING:
        typed = resolve_options({**given, name: getattr(plain, name)})
        assert without_idle(typed) == (plain, notes), name


def test_typing_every_default_gives_the_same_run(frame):
    plain, typed = (sd.mine(frame, **x) for x in ({}, resolve_options({}).to_dict()))
    assert plain.run.method == "fit"
    assert (typed.rules, typed.notes, typed.run.options) == (
        plain.rules,
        plain.notes,
        plain.run.options,
    )


def test_stored_options_can_be_given_again(frame):
    first = sd.mine(frame, target="y", depth=1)
    assert sd.mine(frame, **first.run.options).run.options == first.run.options


@pytest.mark.parametrize("name", WITH_OPTIONS)
def test_an_editor_and_help_show_the_same_keywords(name):
    function = getattr(sd, name)
    [keywords] = get_args(function.__annotations__["options"])
    parameters = inspect.signature(function).parameters
    added = {
        key: each.annotation
        for key, each in parameters.items()
        if key not in function.__annotations__
    }
    assert get_type_hints(keywords) == added
    assert "table" in added
    assert all(f"\n    {key}: " in function.__doc__ for key in added)


def test_the_methods_name_only_declared_options():
    assert all(
        {*each.reads, *each.defaults, *each.tuned, *each.paper} <= set(MINING)
        for each in METHODS.values()
    )
