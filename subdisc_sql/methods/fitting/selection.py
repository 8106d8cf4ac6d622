"""Choosing a model's rules: from a pool, and in rounds that climb to the next pool."""

import math
from collections.abc import Collection, Container, Iterator, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from subdisc_sql.arrays import Floats
from subdisc_sql.counting.residuals.grid import Box, Grid, Span, mask_of
from subdisc_sql.inference.families import OBSERVED, WEIGHT
from subdisc_sql.methods.fitting import limits
from subdisc_sql.methods.fitting.climbing import Climb, Climber
from subdisc_sql.methods.fitting.pool import Model, Pool, best_of
from subdisc_sql.methods.fitting.problem import ModelTerm, Problem, StepFunction, Term, axes_of
from subdisc_sql.methods.fitting.steps import best_steps, shifted
from subdisc_sql.progress import progress_log

# A smaller change of the objective is rounding noise.
_LEAST_IMPROVEMENT = 1e-4


def best_model(pool: Pool, start: Collection[Term]) -> Model:
    """Improve on some rules, and on what is left when the whole pool is pruned.

    The second finds what no single move does, such as two rules that replace three.
    """
    allowed = np.flatnonzero(pool.is_allowed).tolist()
    given = [at for at in pool.places(start) if at in allowed]
    kept = _pruned(pool.additive(given))
    best = best_of(_improved(kept), _improved(_pruned(pool.additive(allowed, near=kept))))
    if not pool.problem.tries_unions:
        return best
    allowed = [at for at in allowed if pool.signs[at]]
    rules = (tuple(at for at in each if pool.signs[at]) for each in (given, best.members))
    starts = (each for each in dict.fromkeys(rules) if each)
    unions = (
        _best_union(pool, [*each], allowed)
        for each in starts
        if len(each) <= limits.MOST_RULES_OF_A_UNION
    )
    return best_of(best, *(each for each in unions if not pool.is_surplus(each.members).any()))


def _by_score_test_gain(model: Model) -> list[ModelTerm]:
    """The pool's rules, from the one that would add most to the model."""
    terms = (model.pool.terms[at] for at in np.argsort(-_score_test_gains(model), kind="stable"))
    return [each for each in terms if isinstance(each, ModelTerm)]


def _runners_up(model: Model, most: int, skipped: Container[object]) -> list[ModelTerm]:
    """Rules that come near to paying their way, on rows unlike the model's and each other's."""
    pool, gains, picked = model.pool, _score_test_gains(model), list(model.members)
    for at in np.argsort(-gains, kind="stable").tolist():
        is_new = (
            pool.terms[at] not in skipped
            and not (pool.overlaps[at, picked] > limits.MOST_OVERLAP_OF_RETRIED).any()
        )
        if is_new and gains[at] > -pool.penalties[at] / 2:
            picked.append(at)
    terms = (pool.terms[at] for at in picked[len(model.members) :])
    return [each for each in terms if isinstance(each, ModelTerm)][:most]


def _score_test_gains(model: Model) -> Floats:
    """Estimate by the score test what each rule of the pool would add to the objective."""
    gradient, information = model.pool_derivatives
    places = [-1, *model.members]
    inverse = np.linalg.inv(information[np.ix_(places, places)])
    cross = information[places]
    unexplained = np.diag(information) - (cross * (inverse @ cross)).sum(axis=0)
    gains = np.maximum(gradient, 0) ** 2 / (2 * np.maximum(unexplained, 1e-9))
    return np.asarray(gains[:-1] - model.penalties).round(4)


def _pruned(model: Model) -> Model:
    """Drop the weakest rule until the rest keep the limits and each one pays its penalty."""
    pool = model.pool
    while model.members:
        members = np.array(model.members)
        for at, is_surplus in _weakest(model):
            shorter = pool.additive(np.delete(members, at).tolist(), near=model)
            if is_surplus or shorter.objective > model.objective:
                model = shorter
                break
        else:
            break
    return model


def _weakest(model: Model) -> list[tuple[int, bool]]:
    """The places of the rules that seem not to pay, worst first, and whether each must go."""
    terms = model.fit.coefficients[1:]
    losses = terms * np.abs(terms) / (2 * np.diag(model.fit.covariance)[1:])
    margins = (losses - model.penalties[list(model.members)]).round(4)
    is_surplus = model.pool.is_surplus(model.members) | (terms <= 0)
    order = np.argsort(margins, kind="stable").tolist()
    return [(at, is_surplus[at]) for at in order if margins[at] <= 0 or is_surplus[at]]


def _improved(model: Model) -> Model:
    while True:
        trials = (_pruned(model.pool.additive(each, near=model)) for each in _moves(model))
        least = model.objective + _LEAST_IMPROVEMENT
        if (better := next((each for each in trials if each.objective > least), None)) is None:
            return model
        model = better


def _moves(model: Model) -> Iterator[list[int]]:
    """The most promising models that have one more rule, or another in the place of one."""
    pool, members, penalties = model.pool, list(model.members), model.penalties
    gradient, information = model.pool_derivatives
    places = [-1, *members]
    inverse = np.linalg.inv(information[np.ix_(places, places)])
    slopes = inverse @ information[places, :-1]
    unexplained = np.diag(information)[:-1] - (information[places, :-1] * slopes).sum(axis=0)
    # Row 0 drops nothing, and row i drops the i-th member.
    precision = np.append(0, 1 / np.diag(inverse)[1:])[:, None]
    terms = model.fit.coefficients[:, None]
    pull = np.maximum(gradient[:-1] + slopes * terms * precision, 0)
    changes = pull**2 / (2 * np.maximum(unexplained + slopes**2 * precision, 1e-9))
    changes += np.append(0, penalties[members])[:, None] - terms**2 * precision / 2
    changes -= penalties - np.vstack([np.zeros_like(penalties), pool.shared_cut_penalties[members]])
    is_open = pool.is_allowed.copy()
    is_open[members] = False
    clashes = np.vstack([np.zeros_like(is_open), pool.clashes[members]])
    alike = np.append(np.nan, pool.signs[members])[:, None] == pool.signs
    is_open = is_open & (clashes.sum(axis=0) == clashes)
    is_open &= alike.sum(axis=0) - alike < pool.room
    changes = np.where(is_open, changes.round(4), -np.inf)
    for flat in np.argsort(-changes, axis=None, kind="stable")[: limits.MOVES_TRIED].tolist():
        dropped, added = divmod(flat, len(pool.terms))
        if changes[dropped, added] > -pool.penalties[added] / 2:
            yield [added, *(each for at, each in enumerate(members, 1) if at != dropped)]


def _best_union(pool: Pool, members: list[int], allowed: list[int]) -> Model:
    """Drop a rule, add one, or put one in another's place, for as long as that gains."""
    while True:
        others = [at for at in allowed if at not in members]
        rests = [members[:at] + members[at + 1 :] for at in range(len(members) + 1)]
        objectives = np.array([pool.union_objectives(rest, others) for rest in rests]).round(4)
        for flat in np.argsort(-objectives, axis=None, kind="stable").tolist():
            dropped, added = divmod(flat, objectives.shape[1])
            if objectives[dropped, added] <= objectives[-1, 0] + _LEAST_IMPROVEMENT:
                return pool.union(members)
            if not pool.is_surplus(moved := rests[dropped] + others[added - 1 : added]).any():
                members = moved
                break


def fit_model(problem: Problem, proposals: Sequence[ModelTerm], plain: Floats) -> Model:
    """Fit drivers, and then rules for what they leave. `plain` has all rows' sums by code."""
    family, first = problem.family, plain[:, problem.grid.binning.codes(0)].sum(axis=1)
    mean = first[OBSERVED] / first[WEIGHT]
    dispersion = float(family.dispersion(first[:, None], family.link(np.array([mean]))))
    weights = plain[WEIGHT]
    sums = np.array([weights, plain[OBSERVED], weights * mean, weights * family.variance(mean)])
    _, alone = _step_functions(problem, sums, dispersion, [])
    if not alone:
        return _improved_in_rounds(best_model(Pool(problem, proposals), []), _rounds(problem))
    model = best_model(Pool(problem, alone), [])
    return _improved_in_rounds(_chosen(model, Climb(model, [()]), proposals), _rounds(problem))


def fit_rules(
    problem: Problem,
    proposals: Sequence[ModelTerm],
    given: Sequence[Term] = (),
    *,
    rounds: int | None = None,
) -> Model:
    """Fit rules of the problem's signs, beside any terms that are `given`."""
    model = best_model(Pool(problem, [*given, *proposals]).refitted(given), given)
    rounds = limits.FURTHER_ROUNDS if given else _rounds(problem, rounds)
    return _improved_in_rounds(model, rounds, fits_drivers=False)


def _rounds(problem: Problem, least: int | None = None) -> int:
    return (least or limits.ROUNDS) + problem.top // 5


def _improved_in_rounds(model: Model, rounds: int, *, fits_drivers: bool = True) -> Model:
    tried: set[object] = set()
    for number in range(1, rounds + 1):
        subject = "drivers and rules" if fits_drivers else "further rules"
        progress_log.info("Fitting %s, round %d of at most %d", subject, number, rounds)
        climb, reached = _reached(model, tried)
        rules = [*dict.fromkeys([*model.rules, *reached, *_by_score_test_gain(model)])]
        rules = rules[: len(model.rules) + limits.POOL_SIZE]
        before, model = model, _chosen(model, climb if fits_drivers else None, rules)
        before.pool.set_penalties(model.pool.problem)
        before = before.pool.model_of(before.terms)
        is_settled = before.pool.is_allowed[list(before.members)].all()
        is_settled &= model.objective - before.objective <= limits.LEAST_PROGRESS * model.explained
        is_settled &= len(model.terms) <= len(before.terms)
        if is_settled or model.pool.problem.deadline.passed():
            break
    return model


def _chosen(model: Model, climb: Climb | None, rules: Sequence[ModelTerm]) -> Model:
    """Choose among the model's terms and some rules. With a `climb`, columns are cut anew."""
    problem = _given_explained(model)
    drivers, others = model.drivers, list[StepFunction]()
    if climb:
        dispersion = float(problem.family.dispersion(model.pool.sums, model.fit.linear_predictor))
        drivers, others = _step_functions(problem, climb.residuals(), dispersion, drivers)
    kept: list[Term] = [*drivers, *model.rules]
    return best_model(Pool(problem, [*kept, *others, *rules]).refitted(kept), kept)


def _step_functions(
    problem: Problem, residuals: Floats, dispersion: float, drivers: Sequence[StepFunction]
) -> tuple[list[StepFunction], list[StepFunction]]:
    """The best steps for each of a model's `drivers`, and for the columns that may join them."""
    grid, own = problem.grid, {each.axis: each for each in drivers}
    barred = set(problem.twins.of(*drivers))
    recut, rated = [], {}
    for at, axis in enumerate(grid.axes):
        by_bin = residuals[:, grid.binning.codes(at)]
        if at in own:
            by_bin = shifted(problem.family, by_bin, -own[at].by_bin(axis))
        if at not in barred and (found := best_steps(problem, at, by_bin, dispersion)):
            if at in own:
                recut.append(found[1])
            # Beside columns that go with it, a column gains more than its residuals show.
            elif found[0] > -limits.NEW_DRIVER_SHORTFALL:
                rated[at] = found
    others: list[StepFunction] = []
    for gain, function in sorted(rated.values(), key=lambda each: -each[0]):
        if function.axis not in barred:
            # Of twins that do about as well, the table's first is most likely the one people know.
            twins = [at for at in problem.twins.of(function) if at in rated and at not in barred]
            near = [at for at in twins if rated[at][0] >= gain * (1 - limits.TWIN_TOLERANCE)]
            others.append(rated[min([function.axis, *near])][1])
            barred.update([function.axis, others[-1].axis, *problem.twins.of(others[-1])])
    return recut, others[: limits.NEW_DRIVERS]


def settle(
    problem: Problem, terms: Sequence[Term], proposals: Sequence[ModelTerm], *, fits_drivers: bool
) -> Model:
    """Choose again, on all rows, among the terms of a sample and the proposals.

    What only these rows bear out, such as a small segment or a faint driver, is fitted here.
    """
    pool = Pool(problem, [*terms, *proposals]).refitted(terms)
    pool.set_penalties(_given_explained(pool.model_of(terms)))
    model = best_model(pool, terms)
    new = [each for each in model.rules if each not in terms]
    if not (new or fits_drivers):
        return model
    climb = Climb(model, [(), *([each] for each in new)])
    ended = climb.climb([Climber(*each, at) for at, each in enumerate(new, 1)], steps=2)
    rules = [each for each in terms if isinstance(each, ModelTerm)]
    return _chosen(model, climb if fits_drivers else None, [*rules, *ended])


def best_alone(model: Model, proposals: Sequence[ModelTerm]) -> Model:
    """The one best rule without the model's, though held to the model's standard."""
    singles = [each.term for each in Climb(model, [model.terms]).singles(limits.SINGLE_STARTS)]
    problem = replace(_given_explained(model), top=1, most_drivers=0)
    return best_model(Pool(problem, [*singles, *proposals]), [])


def _given_explained(model: Model) -> Problem:
    return replace(model.pool.problem, explained=model.explained)


def _reached(model: Model, tried: set[object]) -> tuple[Climb, list[ModelTerm]]:
    """One round of climbing, and the rules that it ends on, best first. None is `tried` twice."""
    starts = [each for each in dict.fromkeys(_starts(model, tried)) if each not in tried]
    tried.update(starts)
    omissions = [*dict.fromkeys([(), *(omitted for _, omitted, _ in starts)])]
    climb = Climb(model, omissions, _given_explained(model))
    climbers = [
        climber._replace(baseline=omissions.index(omitted)) for climber, omitted, _ in starts
    ]
    singles = climb.singles(limits.SINGLE_STARTS)
    ended = climb.climb([*climbers, *singles], limits.CLIMB_STEPS)
    return climb, [*ended, *(each.term for each in singles)]


def _within_steps(model: Model, tried: set[object]) -> list[ModelTerm]:
    """The best pairs of a step of a new driver and any other condition.

    Proposals are rated on the plain outcome, where strong drivers drown an exception.
    """
    problem, new = _given_explained(model), [x for x in model.drivers if x.axis not in tried]
    tried.update(each.axis for each in new)
    steps = [
        Climber(box, sign)
        for box, sign in product([box for each in new for box in each.boxes], problem.signs)
        if math.isfinite(problem.grid.spans_cost(box))
    ]
    if not steps or problem.depth < 2:
        return []
    return Climb(model, [()], problem).narrowed(steps)[: limits.STEP_STARTS]


def _from_driver(grid: Grid, driver: StepFunction, sign: int) -> list[Climber]:
    """A climb from the steps that lean to a sign, in case the column matters only in a segment."""
    axis, levels = grid.axes[driver.axis], sign * np.array(driver.levels)
    leaning = [
        (sum(levels[at] * axis.sizes[driver.boxes[at][0].places].sum() for at in steps), mask)
        for steps, mask in driver.runs(axis)
    ]
    if not leaning:
        return []
    _, mask = max(leaning, key=lambda each: round(each[0], 6))
    return [Climber((Span(driver.axis, mask),), sign, fixed=driver.axis)]


def _starts(
    model: Model, tried: set[object]
) -> Iterator[tuple[Climber, tuple[Term, ...], tuple[Term, ...]]]:
    """Where climbs start: each with the terms that it leaves out, and those it depends on.

    Besides being refitted, a rule may take over from a neighbour, or be split: one that merges
    two segments on a shared column holds no hint of either until a part of it is tried alone.
    Minor drivers may be the shadows of a segment on its columns, and then hide its true shape.
    """
    problem = model.pool.problem
    least = limits.MINOR_SHARE * model.explained
    minor = tuple(each for each in model.drivers if model.gain_of(each) < least)
    retried = _runners_up(model, limits.RETRIED_STARTS, skipped=tried)
    for term in (*retried, *_within_steps(model, tried)):
        tried.add(term)
        yield Climber(*term), tuple(x for x in minor if x.axis in axes_of(term)), ()
    for driver, sign in product(minor, problem.signs):
        for climber in _from_driver(problem.grid, driver, sign):
            if climber not in tried:
                tried.add(climber)
                yield climber, minor, ()
    for term in model.rules:
        if term.sign not in problem.signs:
            continue
        axes = set(axes_of(term))
        neighbours = tuple(x for x in model.terms if x != term and not axes.isdisjoint(axes_of(x)))
        yield Climber(*term), (term,), neighbours
        if len(model.rules) <= limits.MOST_RULES_TO_SPLIT:
            yield Climber(*term), (term, *(x for x in neighbours if x in minor)), ()
            for other in neighbours:
                if isinstance(other, ModelTerm):
                    yield Climber(*term), (term, other), ()
            for box, axis in _halves(problem.grid, term.box):
                yield Climber(box, term.sign, fixed=axis), (term,), ()


def _halves(grid: Grid, box: Box) -> Iterator[tuple[Box, int]]:
    """The box with a range cut in two, or a set down to one of its two commonest values."""
    for at, span in enumerate(box):
        axis, places = grid.axes[span.axis], np.array(span.places)
        if len(places) < 2 or (places[-1] - places[0] >= len(places) and axis.bins.is_ordered):
            continue
        if axis.bins.is_ordered:
            below = axis.sizes[places].cumsum().round(6)
            parts = np.split(places, [max(np.searchsorted(below, below[-1] / 2), 1)])
        else:
            values = places[places < axis.bins.rest]
            parts = list(values[np.argsort(-axis.sizes[values].round(6), kind="stable")[:2], None])
        for part in parts:
            half = Span(span.axis, mask_of(part))
            yield (*box[:at], half, *box[at + 1 :]), span.axis
