"""The fit, in rounds: climb from many rules, then choose the best model among those reached."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from subdisc_sql.features.grid import Box, Grid, Span, cells_at
from subdisc_sql.fitting.climbing import Climb, Climber
from subdisc_sql.fitting.pool import Model, Pool
from subdisc_sql.fitting.problem import Problem, Term
from subdisc_sql.fitting.selection import FEW_RULES, best_model, by_promise, runners_up

# There are so many rounds, and one more for every five rules wanted.
_ROUNDS = 3
_FURTHER_ROUNDS = 2
_STEPS = 3
# A round climbs from so many single conditions, and from so many of the rules that lost before.
_SINGLES = 3
_RETRIED = 3
_POOL = 40
# A round that adds less than this share to the log-likelihood explained is the last.
_LEAST_PROGRESS = 0.01
# A rule on a larger share of the rows is no merger of segments, and is dear to climb from.
_WIDEST_SPLIT = 0.25


def fit_rules(
    problem: Problem,
    proposals: Sequence[Term],
    given: Sequence[Term] = (),
    *,
    rounds: int = _ROUNDS,
) -> Model:
    """Fit rules of the problem's signs, beside any that are `given`."""
    model = best_model(Pool(problem, [*given, *proposals]), given)
    tried: set[object] = set()
    for _ in range(_FURTHER_ROUNDS if given else rounds + problem.top // 5):
        reached = _reached(model, tried)
        terms = [*dict.fromkeys([*model.terms, *reached, *by_promise(model)])]
        pool = Pool(_priced(model), terms[: len(model.terms) + _POOL])
        before, model = pool.model_of(model.terms), best_model(pool, model.terms)
        is_settled = pool.is_allowed[list(before.members)].all()
        is_settled &= model.value - before.value <= _LEAST_PROGRESS * model.explained
        if is_settled or problem.deadline.passed():
            break
    return model


def settle(problem: Problem, terms: Sequence[Term], proposals: Sequence[Term]) -> Model:
    """Choose again, on all rows, among the rules of a sample and the proposals.

    A proposal that only these rows bear out, such as a small segment, is fitted here.
    """
    pool = Pool(problem, [*terms, *proposals])
    pool.reprice(_priced(pool.model_of(terms)))
    model = best_model(pool, terms)
    if not (new := [term for term in model.terms if term not in terms]):
        return model
    climb = Climb(model, [[term] for term in new])
    ended = climb.climb([Climber(*term, at) for at, term in enumerate(new)], steps=2)
    return best_model(Pool(pool.problem, [*model.terms, *terms, *ended]), model.terms)


def best_alone(model: Model, proposals: Sequence[Term]) -> Model:
    """The one best rule without the model's, though held to the model's standard."""
    singles = [each.term for each in Climb(model, [model.terms]).singles(_SINGLES)]
    return best_model(Pool(replace(_priced(model), top=1), [*singles, *proposals]), [])


def _priced(model: Model) -> Problem:
    return replace(model.pool.problem, explained=model.explained)


def _reached(model: Model, tried: set[object]) -> list[Term]:
    """The rules that one round of climbing ends on, best first. No climb is `tried` twice."""
    starts = [each for each in _starts(model) if each not in tried]
    tried.update(starts)
    omissions = [*dict.fromkeys([(), *(omitted for _, omitted, _ in starts)])]
    climb = Climb(model, omissions, _priced(model))
    climbers = [
        climber._replace(baseline=omissions.index(omitted)) for climber, omitted, _ in starts
    ]
    for term in runners_up(model, _RETRIED, skipped=tried):
        tried.add(term)
        climbers.append(Climber(*term))
    singles = climb.singles(_SINGLES)
    return [*climb.climb([*climbers, *singles], _STEPS), *(each.term for each in singles)]


def _starts(model: Model) -> Iterator[tuple[Climber, tuple[Term, ...], tuple[Term, ...]]]:
    """Climbs from the model's rules: each with the rules it leaves out, and those it depends on.

    Besides being refitted, a rule may take over from a neighbour, or be split: one that merges
    two segments on a shared column holds no hint of either until a part of it is tried alone.
    """
    problem = model.pool.problem
    for term, share in zip(model.terms, model.pool.shares[list(model.members)], strict=True):
        if term.sign not in problem.signs:
            continue
        axes = {span.axis for span in term.box}
        neighbours = tuple(
            other
            for other in model.terms
            if other != term and any(span.axis in axes for span in other.box)
        )
        yield Climber(*term), (term,), neighbours
        if len(model.terms) <= FEW_RULES and share <= _WIDEST_SPLIT:
            for other in neighbours:
                yield Climber(*term), (term, other), ()
            for box, axis in _halves(problem.grid, term.box):
                yield Climber(box, term.sign, fixed=axis), (term,), ()


def _halves(grid: Grid, box: Box) -> Iterator[tuple[Box, int]]:
    """The box with a range cut in two, or a set down to one of its two commonest values."""
    for at, span in enumerate(box):
        axis, places = grid.axes[span.axis], np.array(span.places)
        if len(places) < 2 or (places[-1] - places[0] >= len(places) and axis.is_ordered):
            continue
        if axis.is_ordered:
            below = axis.sizes[places].cumsum().round(6)
            parts = np.split(places, [max(np.searchsorted(below, below[-1] / 2), 1)])
        else:
            values = places[places < axis.rest]
            parts = list(values[np.argsort(-axis.sizes[values].round(6), kind="stable")[:2], None])
        for part in parts:
            half = Span(span.axis, cells_at(part))
            yield (*box[:at], half, *box[at + 1 :]), span.axis
