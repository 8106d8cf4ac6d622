"""Candidate terms, counted once, so that any model of them is fitted without the database.

The rows are grouped by which rules and steps of the pool fire. While terms are chosen, a driver
keeps its shape and has one coefficient, as a rule has.

In a model without drivers, overlapping rules add up or else form a union, where a row takes the
term of its strongest rule. Where any one of several causes is enough, a sum would carve the rules
apart to avoid counting their common rows twice.
"""

from collections.abc import Collection, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from subdisc_sql.arrays import Flags, Floats, Ints
from subdisc_sql.counting.residuals.grid import Box
from subdisc_sql.inference.families import OBSERVED, WEIGHT, Bernoulli
from subdisc_sql.inference.regression import GlmFit, derivatives, fit_glm
from subdisc_sql.methods.fitting import limits
from subdisc_sql.methods.fitting.problem import ModelTerm, Problem, StepFunction, Term, axes_of


@dataclass(frozen=True)
class Baseline:
    """A model whose residuals a rule is fitted to, with its `totals` over all the rows."""

    coefficients: Floats
    totals: Floats
    dispersion: float


@dataclass(frozen=True)
class Model:
    """`members` are places in the `pool`. `objective` is the log-likelihood less their penalties.

    `fit` is always additive. With `is_union`, the objective is that of the rules as a union.
    """

    pool: "Pool"
    members: tuple[int, ...]
    fit: GlmFit
    objective: float
    is_union: bool = False

    @property
    def terms(self) -> list[Term]:
        return [self.pool.terms[at] for at in self.members]

    @property
    def rules(self) -> list[ModelTerm]:
        return [each for each in self.terms if isinstance(each, ModelTerm)]

    @property
    def drivers(self) -> list[StepFunction]:
        """With the levels that they have in this model."""
        return [
            replace(each, levels=tuple(factor * level for level in each.levels))
            for each, factor in zip(self.terms, self.fit.coefficients[1:].tolist(), strict=True)
            if isinstance(each, StepFunction)
        ]

    @property
    def boxes(self) -> list[Box]:
        """The rules and the steps, which a baseline's coefficients follow."""
        return [box for each in self.terms for box in _boxes(each)]

    def without(self, term: Term) -> "Model":
        others = [at for at in self.members if self.pool.terms[at] != term]
        return self.pool.additive(others, near=self)

    def coefficients_of_only(self, members: Collection[int]) -> Floats:
        """Estimate where the coefficients move when those of all other members are held at 0."""
        coefficients = self.fit.coefficients
        dropped = [place for place, at in enumerate(self.members, 1) if at not in members]
        across = self.fit.covariance[:, dropped]
        return coefficients - across @ np.linalg.solve(across[dropped], coefficients[dropped])

    def gain_of(self, term: Term) -> float:
        """The log-likelihood that only this term explains."""
        return max(self.fit.log_likelihood - self.without(term).fit.log_likelihood, 0)

    @property
    def explained(self) -> float:
        """The log-likelihood gained over having no rules."""
        return max(self.fit.log_likelihood - self.pool.additive([]).fit.log_likelihood, 0)

    @property
    def penalties(self) -> Floats:
        """What each rule of the pool costs beside the members."""
        return self.pool.penalties_beside(list(self.members))

    @cached_property
    def pool_derivatives(self) -> tuple[Floats, Floats]:
        """The gradient and information, in the terms of all the pool's rules and the intercept."""
        pool, family = self.pool, self.pool.problem.family
        gradient, information = derivatives(
            family, pool.design, pool.sums, self.fit.linear_predictor
        )
        return gradient, information + np.diag(
            np.append(np.full(len(pool.terms), limits.RIDGE), 1e-6)
        )

    def baseline(self, omitted: Collection[Term]) -> Baseline:
        """The model without some members. The other terms stay, and the intercept is refitted.

        In a union, the rows of the other members have no say in a rule that is being refitted.
        """
        pool, members = self.pool, list(self.members)
        family, is_kept = pool.problem.family, np.array([x not in omitted for x in self.terms])
        dispersion = float(family.dispersion(pool.sums, self.fit.linear_predictor))
        if self.is_union and omitted:
            sums = pool.sums[:, ~pool.design[:, members][:, is_kept].any(axis=1)]
            intercept = family.link(sums[OBSERVED].sum(keepdims=True) / sums[WEIGHT].sum())
            totals = family.totals(sums, np.repeat(intercept, sums.shape[1]))
            return Baseline(np.append(intercept, np.where(is_kept, np.inf, 0)), totals, dispersion)
        terms = self.fit.coefficients[1:] * is_kept
        offset = pool.design[:, members] @ terms
        fit = fit_glm(family, pool.design[:, -1:], pool.sums, 0, self.fit.coefficients[:1], offset)
        totals = family.totals(pool.sums, fit.linear_predictor)
        by_box = [
            factor * np.array(_levels(each)) for each, factor in zip(self.terms, terms, strict=True)
        ]
        return Baseline(np.concatenate([fit.coefficients, *by_box]), totals, dispersion)


def _boxes(term: Term) -> list[Box]:
    return term.boxes if isinstance(term, StepFunction) else [term.box]


def _levels(term: Term) -> tuple[float, ...]:
    return term.levels if isinstance(term, StepFunction) else (term.sign,)


def best_of(*models: Model) -> Model:
    return max(models, key=lambda model: round(model.objective, 4))


class Pool:
    """Terms with their penalties. `design` is [patterns, terms], with the intercept last, at -1.

    A driver has 0 for its sign, and `step_firings` says which of its steps each pattern is in.
    `room` is the most terms of each one's sign. `clashes` marks the pairs that are too alike to
    stand in one model.
    """

    def __init__(self, problem: Problem, terms: Sequence[Term]) -> None:
        self.terms = terms = list(dict.fromkeys(terms))
        boxes = [_boxes(each) for each in terms]
        fires, self.sums = problem.counter.patterns([box for own in boxes for box in own])
        by_term = np.split(fires, np.cumsum([*map(len, boxes)], dtype=np.int64), axis=1)
        self._rules = {at: x for at, x in enumerate(terms) if isinstance(x, ModelTerm)}
        self.step_firings = {at: by_term[at] for at in range(len(terms)) if at not in self._rules}
        self.signs = np.zeros(len(terms))
        self.signs[[*self._rules]] = [each.sign for each in self._rules.values()]
        # Models take whole columns of it.
        self.design = np.ones((len(fires), len(terms) + 1), order="F")
        for at, term in enumerate(terms):
            self.design[:, at] = by_term[at] @ np.array(_levels(term), dtype=np.float64)
        self._fires = self.design[:, :-1].T * self.signs[:, None]
        self._own = self.sums @ self._fires.T
        sizes, shared = self._own[WEIGHT], (self._fires * self.sums[WEIGHT]) @ self._fires.T
        self.shares = sizes / self.sums[WEIGHT].sum()
        self.overlaps = (shared / np.maximum(sizes + sizes[:, None] - shared, 1e-9)).round(9)
        self.clashes = (self.signs == self.signs[:, None]) & (self.overlaps >= problem.max_overlap)
        self.clashes &= self.signs != 0
        for at, term in enumerate(terms):
            if barred := set(problem.twins.of(term)):
                self.clashes[at] |= [not barred.isdisjoint(axes_of(each)) for each in terms]
        self.clashes |= self.clashes.T
        np.fill_diagonal(self.clashes, False)
        self.set_penalties(problem)

    def set_penalties(self, problem: Problem) -> None:
        """Take this problem's penalties and limits."""
        self.problem = problem
        own, totals = self._own, self.sums.sum(axis=1, keepdims=True)
        costs, effects = np.zeros(len(self.terms)), np.ones(len(self.terms))
        for at, (box, _) in self._rules.items():
            costs[at], effects[at] = problem.description_length(box), problem.design_effect(box)
        self.room = np.where(self.signs == 0, problem.most_drivers, problem.top)
        # Of two rules that split the rows alike, the one on the smaller side says more.
        self.penalties = (
            problem.penalty(costs, own, totals, effects) + self.shares * limits.SIZE_PENALTY
        )
        is_rate = isinstance(problem.family, Bernoulli)
        share = (
            limits.SHARED_CUT_PENALTY_OF_RATES if is_rate else limits.SHARED_CUT_PENALTY_OF_NUMBERS
        )
        self.shared_cut_penalties = self._shared_cuts() * share * problem.explained
        self.is_allowed = problem.is_large_enough(own, self.signs)
        self.is_allowed &= problem.admissibility(own, totals, self.signs, costs, effects) == 1
        for at, term in enumerate(self.terms):
            if isinstance(term, StepFunction):
                self.penalties[at], self.is_allowed[at] = problem.driver_penalty(term), True
            elif problem.most_drivers and len(term.box) == 1:
                self.is_allowed[at] = False
        self._drop_twins(costs)
        self._models: dict[tuple[int, ...], Model] = {}

    def refitted(self, terms: Collection[Term]) -> "Pool":
        """The same pool, with the levels that drivers have when these terms are fitted together."""
        places = self.places(terms)
        if not any(at in self.step_firings for at in places):
            return self
        parts = [self.step_firings.get(at, self.design[:, [at]]) for at in places]
        design = np.hstack([self.design[:, -1:], *parts], dtype=np.float64)
        intercept, *factors = self.additive(places).fit.coefficients
        starts = (
            factor * np.array(_levels(self.terms[at]) if at in self.step_firings else [1])
            for at, factor in zip(places, factors, strict=True)
        )
        start = np.concatenate([[intercept], *starts])
        fit = fit_glm(self.problem.family, design, self.sums, limits.RIDGE, start, 0)
        by_term = np.split(fit.coefficients[1:], np.cumsum([each.shape[1] for each in parts]))
        pool = copy(self)
        pool.terms, pool.design, pool._models = [*self.terms], self.design.copy(order="F"), {}
        for at, levels in zip(places, by_term, strict=False):
            if isinstance(term := self.terms[at], StepFunction):
                sizes = self.sums[WEIGHT] @ self.step_firings[at]
                centred = (levels - np.average(levels, weights=sizes)).round(6)
                pool.terms[at] = replace(term, levels=tuple(centred.tolist()))
                pool.design[:, at] = self.step_firings[at] @ centred
        return pool

    def forbid(self, terms: Collection[Term]) -> None:
        self.is_allowed[self.places(terms)] = False

    def places(self, terms: Collection[Term]) -> list[int]:
        return [at for at, term in enumerate(self.terms) if term in terms]

    def penalties_beside(self, members: list[int] | Ints) -> Floats:
        return np.asarray(self.penalties + self.shared_cut_penalties[members].sum(axis=0))

    def is_surplus(self, members: Sequence[int]) -> Flags:
        """Whether each one clashes with another, or has a sign of which there are too many."""
        rules = np.array(members, dtype=np.int64)
        signs = self.signs[rules]
        is_crowded = (signs == signs[:, None]).sum(axis=1) > self.room[rules]
        return np.asarray(is_crowded | self.clashes[rules][:, rules].any(axis=1))

    def model_of(self, terms: Collection[Term]) -> Model:
        """These very rules, added up or as a union, whichever fits better."""
        model = self.additive(self.places(terms))
        may_unite = self.problem.tries_unions and not model.drivers
        return best_of(model, self.union(model.members)) if may_unite else model

    def additive(self, members: Collection[int], near: Model | None = None) -> Model:
        """The sum of these rules. Its fit starts from that of a model `near` it."""
        members = tuple(sorted(members))
        if members not in self._models:
            start = np.zeros(len(self.terms) + 1)
            if near:
                start[[-1, *near.members]] = near.coefficients_of_only(members)
            else:
                # A driver's levels have been fitted before, so its coefficient is about 1.
                start[[*self.step_firings]] = 1
            places = [-1, *members]
            design, family = self.design[:, places], self.problem.family
            fit = fit_glm(family, design, self.sums, limits.RIDGE, start[places], 0)
            objective = fit.log_likelihood - self._penalty_of(list(members))
            self._models[members] = Model(self, members, fit, objective)
        return self._models[members]

    def union(self, members: Collection[int]) -> Model:
        objective = float(self.union_objectives(list(members), [])[0])
        return replace(self.additive(members), objective=objective, is_union=True)

    def union_objectives(self, members: list[int], others: list[int]) -> Floats:
        """The objective of the members' union, and then with each one of the others added.

        A union has none unless each rule's own rows differ in the direction of its sign.
        """
        family, strengths = self.problem.family, self._strengths
        claims = np.vstack([np.full(len(self.design), 0.5), self._claims[members]])
        owners, held = claims.argmax(axis=0), claims.max(axis=0)
        by_owner = self.sums[:, None] * (owners == np.arange(len(claims))[:, None])
        takes = (strengths[others, None] > held) * self._fires[others]
        taken = np.tensordot(by_owner, takes, (2, 1)).transpose(0, 2, 1)
        taken = np.concatenate([np.zeros_like(by_owner[:, None, :, 0]), taken], axis=1)
        # The groups are the rows under no rule, those of each member, and those of the other.
        kept = by_owner.sum(axis=-1)[:, None] - taken
        sums = np.concatenate([kept, taken.sum(axis=-1, keepdims=True)], axis=-1)
        predictor = family.link(sums[OBSERVED] / np.maximum(sums[WEIGHT], 1e-9))
        signs = np.zeros(predictor.shape)
        signs[:, 1:-1], signs[1:, -1] = self.signs[members], self.signs[others]
        has_expected_sign = (sums[WEIGHT] > 1e-6) & (signs * (predictor - predictor[:, :1]) > 0)
        is_sound = (has_expected_sign | (signs == 0)).all(axis=1) & (sums[WEIGHT, :, 0] > 1e-6)
        penalties = self._penalty_of(members) + np.append(0, self.penalties_beside(members)[others])
        return np.where(is_sound, family.log_likelihood(sums, predictor) - penalties, -np.inf)

    @cached_property
    def _strengths(self) -> Ints:
        """Each rule's place by its contrast with all rows, from 1 for the weakest."""
        totals, means = self.sums.sum(axis=1), self._own[OBSERVED] / (self._own[WEIGHT] + 1e-12)
        contrasts = np.abs(means - totals[OBSERVED] / totals[WEIGHT]).round(9)
        return 1 + np.argsort(np.argsort(contrasts, kind="stable"))

    @cached_property
    def _claims(self) -> Floats:
        return np.asarray(self._fires * self._strengths[:, None])

    def _penalty_of(self, members: list[int]) -> float:
        return float(
            self.penalties[members].sum() + self.shared_cut_penalties[members][:, members].sum() / 2
        )

    def _shared_cuts(self) -> Floats:
        """[rules, rules]: 1 where two broad rules cut the same column, and less for narrow ones.

        A smooth trend would otherwise fill the list with thresholds on one column.
        """
        axes = self.problem.grid.axes
        cuts = np.zeros((len(self.terms), len(axes)), dtype=bool)
        for at, term in self._rules.items():
            cuts[at, [span.axis for span in term.box if axes[span.axis].bins.is_ordered]] = True
        breadth = np.minimum(self.shares / limits.BROAD_SHARE, 1)
        is_other = ~np.eye(len(cuts), dtype=bool)
        return np.asarray(np.minimum.outer(breadth, breadth) * (cuts @ cuts.T) * is_other)

    def _drop_twins(self, costs: Floats) -> None:
        """Of rules on the very same rows, allow the shortest, then that on the first columns."""
        grid = self.problem.grid
        keys = {
            at: (len(box), grid.value_count(box), [span.axis for span in box], round(costs[at], 6))
            for at, (box, _) in self._rules.items()
        }
        for at in sorted(keys, key=keys.__getitem__):
            if self.is_allowed[at]:
                self.is_allowed &= ~(self.clashes[at] & (self.overlaps[at] == 1))
