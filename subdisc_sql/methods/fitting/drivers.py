"""What is said of a model's drivers: their tests, their importance, and which of them reverse."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations, pairwise

import numpy as np

from subdisc_sql.arrays import Floats, Ints
from subdisc_sql.counting.residuals.grid import Axis, Span, mask_of
from subdisc_sql.inference.families import OBSERVED, WEIGHT, Family
from subdisc_sql.inference.tests import FEWEST_UNITS, chi_square_p
from subdisc_sql.methods.fitting import limits
from subdisc_sql.methods.fitting.pool import Model
from subdisc_sql.methods.fitting.problem import StepFunction, plain_moments
from subdisc_sql.methods.fitting.selection import best_model
from subdisc_sql.methods.fitting.steps import with_rest
from subdisc_sql.model.estimates import Significance


@dataclass(frozen=True)
class TestedDriver:
    """A step function that passed its `test`, with the classes whose models it is in.

    `importance` and `is_reversed` are those of `results.drivers.Driver`, for the first class.
    """

    function: StepFunction
    classes: tuple[int, ...]
    importance: float
    is_reversed: bool
    test: Significance


def with_tested_drivers(
    model: Model, class_index: int, models: int
) -> tuple[Model, list[TestedDriver]]:
    """Choose again until every driver passes. So many `models` share the significance level."""
    while model.drivers:
        tests = _tests(model, models)
        adjusted = [each.p_adjusted or 0 for each in tests]
        if max(adjusted) <= model.pool.problem.significance:
            return model, _described(model, class_index, tests)
        worst = max(range(len(tests)), key=lambda at: (adjusted[at], tests[at].p_value))
        model.pool.forbid([model.drivers[worst]])
        model = best_model(model.pool, model.terms)
    return model, []


def _tests(model: Model, models: int) -> list[Significance]:
    """Test each driver beside the other terms, by its likelihood ratio.

    Where the likelihood may be wrong, the ratio is divided by its design effect and referred to
    the F distribution (Rao and Scott). The columns share half of the level by Benjamini and
    Hochberg's procedure, and rules of several conditions have the other half.
    """
    drivers, problem = model.drivers, model.pool.problem
    ratios = 2 * np.array([model.gain_of(each) for each in drivers])
    freedom = np.array([len(each.masks) - 1 for each in drivers])
    if problem.has_exact_likelihood:
        p_values = np.array([*map(chi_square_p, ratios.tolist(), freedom.tolist())])
    else:
        from scipy.special import fdtrc

        effects, units = _design_effects(model)
        left = np.maximum(units - freedom, 1e-9)
        statistics = ratios / freedom / effects
        p_values = np.where(units >= FEWEST_UNITS, fdtrc(freedom, left, statistics), 1)
    with np.errstate(divide="ignore"):
        logs = np.log(p_values) + [each.cost for each in drivers]
    order = np.argsort(-logs, kind="stable")
    shares = np.arange(len(order), 0, -1) / (2 * models * problem.grid.column_count)
    logs[order] = np.minimum.accumulate(logs[order] - np.log(shares))
    return [
        Significance(float(f"{p:.6g}"), float(f"{math.exp(min(log, 0)):.6g}"))
        for p, log in zip(p_values, logs, strict=True)
    ]


def _design_effects(model: Model) -> tuple[Floats, Floats]:
    """Each driver's sandwich variance over the model's, and its effective number of units.

    Fitted residuals understate the noise, so it is at least the effect that the search took.
    """
    problem, baseline = model.pool.problem, model.baseline(())
    by_code = np.zeros(problem.grid.binning.code_count)
    for each in model.drivers:
        by_code[problem.grid.binning.codes(each.axis)] = each.by_bin(problem.grid.axes[each.axis])
    axes = [each.axis for each in model.drivers]
    squares, information, its_squares = problem.counter.unit_squares(
        axes, by_code, model.boxes, baseline.coefficients
    )
    effects = squares / (information * baseline.dispersion + 1e-300)
    searched = [problem.column_design_effect(axis) for axis in axes]
    return np.maximum(effects, searched).round(4), (information**2 / (its_squares + 1e-300)).round(
        4
    )


def _described(model: Model, class_index: int, tests: Sequence[Significance]) -> list[TestedDriver]:
    """Set the drivers against each other, without the rules, which would take some of their due."""
    pool, problem = model.pool.refitted(model.drivers), model.pool.problem
    places = pool.places(model.drivers)
    together, nothing = pool.additive(places), pool.additive([])
    whole = _deviance(nothing)
    return [
        TestedDriver(
            function,
            (class_index,),
            round((_deviance(together.without(function)) - _deviance(together)) / whole, 6),
            _is_reversed(
                problem.family,
                pool.design[:, at],
                pool.sums,
                problem.column_design_effect(function.axis),
            ),
            test,
        )
        for function, at, test in zip(together.drivers, places, tests, strict=True)
    ]


def _deviance(model: Model) -> float:
    """The residual sum of squares of a score, or minus the log-likelihood of a class."""
    pool, predictor = model.pool, model.fit.linear_predictor
    return float(pool.problem.family.deviance(pool.sums, predictor))


def _is_reversed(family: Family, levels: Floats, sums: Floats, design_effect: float) -> bool:
    """Whether the plain outcome clearly falls as a driver's levels rise."""
    weights = sums[WEIGHT]
    centred = levels - np.average(levels, weights=weights)
    error = np.sqrt(plain_moments(family, sums)[1] * design_effect * (weights @ centred**2))
    return bool(centred @ sums[OBSERVED] < -limits.CLEAR_STANDARD_ERRORS * error)


def one_for_all_classes(
    drivers: Sequence[TestedDriver], axis: Axis, counts: Floats
) -> TestedDriver:
    """Join the drivers that several classes have on one column. `counts` is [classes, bins].

    The column is cut wherever one of them is, and the steps that differ least are merged again.
    """
    ranked = sorted(drivers, key=lambda each: -each.importance)
    present = np.arange(axis.bins.missing if axis.bins.is_ordered else axis.bins.rest)
    present = np.union1d(present, np.flatnonzero(axis.sizes[: axis.bins.missing]))
    keys = [tuple(each.function.step_of(place) for each in ranked) for place in present.tolist()]
    steps = [present[[each == key for each in keys]] for key in dict.fromkeys(keys)]

    def fit(step: Ints) -> float:
        totals = counts[:, step].sum(axis=1)
        return float(totals @ np.log(np.maximum(totals, 1e-300) / (totals.sum() + 1e-9)))

    while len(steps) > 2:
        places = range(len(steps))
        loss, first, second = min(
            (round(fit(steps[i]) + fit(steps[j]) - fit(np.append(steps[i], steps[j])), 6), i, j)
            for i, j in (pairwise(places) if axis.bins.is_ordered else combinations(places, 2))
        )
        if len(steps) <= limits.MOST_STEPS and loss > len(counts):
            break
        steps[first] = np.append(steps[first], steps.pop(second))
    masks = [*map(mask_of, steps if axis.bins.is_ordered else with_rest(axis, steps))]
    masks += [1 << axis.bins.missing] * bool(axis.sizes[axis.bins.missing])
    first_class = ranked[0].function
    levels = first_class.by_bin(axis)
    function = replace(
        first_class,
        masks=tuple(masks),
        levels=tuple(float(levels[Span(0, mask).places].mean()) for mask in masks),
    )
    return replace(ranked[0], function=function, classes=tuple(x.classes[0] for x in ranked))
