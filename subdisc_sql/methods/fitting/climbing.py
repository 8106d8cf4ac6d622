"""Hill climbing on many rules at once: each step refits, replaces, drops or adds one condition."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from subdisc_sql.arrays import Floats
from subdisc_sql.counting.residuals.grid import Box, Span
from subdisc_sql.inference.design_effects import agreement
from subdisc_sql.inference.families import EXPECTED, OBSERVED, WEIGHT
from subdisc_sql.methods.fitting import limits
from subdisc_sql.methods.fitting.best_spans import best_spans
from subdisc_sql.methods.fitting.pool import Baseline, Model
from subdisc_sql.methods.fitting.problem import ModelTerm, Problem, Term, axes_of


class Climber(NamedTuple):
    """A rule on its way up, against the baseline at this place. Its `fixed` axis stays put."""

    box: Box
    sign: int
    baseline: int = 0
    fixed: int | None = None

    @property
    def term(self) -> ModelTerm:
        return ModelTerm(self.box, self.sign)


class Scored(NamedTuple):
    score: float
    box: Box


class Climb:
    """Remembers the histograms that it has seen, which hold as long as the baselines do.

    Each baseline is the model without one of the `omissions`.
    """

    def __init__(
        self,
        model: Model,
        omissions: Sequence[Collection[Term]],
        problem: Problem | None = None,
    ) -> None:
        self._problem = problem or model.pool.problem
        self._boxes = model.boxes
        self._barred = self._problem.twins.of(*model.terms)
        # Their steps are starts already, and what those leave of a trend is no lead.
        self._driving = [each.axis for each in model.drivers]
        self._baselines = [model.baseline(each) for each in omissions]
        self._histograms: dict[Climber, Floats] = {}
        self._moves: dict[Climber, list[Scored]] = {}

    def residuals(self) -> Floats:
        """The sums of all the rows by code, under the first baseline."""
        roots = [Climber((), sign) for sign in self._problem.signs]
        if roots[0] not in self._histograms:
            self._count(roots)
        return self._histograms[roots[0]]

    def singles(self, most: int) -> list[Climber]:
        """The best conditions against the first baseline, each on another axis.

        Some are rated as mere starts: beside other rules, a part of a segment may not stand out.
        """
        roots = [Climber((), sign) for sign in self._problem.signs]
        self.residuals()
        rated = [self._rate(roots, kept=most, as_starts=each) for each in (False, True)]
        self._moves |= {root: moves[:2] for root, moves in rated[0].items()}
        found = (
            root._replace(box=box)
            for moves in rated
            for root in roots
            for _, box in moves[root][1:]
        )
        return list(dict.fromkeys(found))

    def narrowed(self, starts: Sequence[Climber]) -> list[ModelTerm]:
        """The starts with their best further condition, best first, and one on any two axes."""
        self._count(starts)
        rated = self._rate(starts, as_starts=True)
        found = [(move, each.sign) for each in starts for move in rated[each][1:]]
        best: dict[tuple[int, ...], ModelTerm] = {}
        for (_, box), sign in sorted(found, key=lambda each: -each[0].score):
            best.setdefault((sign, *(span.axis for span in box)), ModelTerm(box, sign))
        return [*best.values()]

    def climb(self, climbers: Iterable[Climber], steps: int) -> list[ModelTerm]:
        """Where the climbers end, best first. A step of them all is one statement."""
        ended: dict[Climber, float] = {}
        moving = dict.fromkeys(climbers, 0.0)
        for _ in range(steps):
            if not moving or self._problem.deadline.passed():
                break
            contexts = dict.fromkeys(each for x in moving for each in self._contexts(x))
            if new := [each for each in contexts if each not in self._moves]:
                self._count(new)
                self._moves |= self._rate(new)
            moves, moving = {climber: self._best_move(climber) for climber in moving}, {}
            for climber, (score, box) in moves.items():
                if box != climber.box:
                    moving[climber._replace(box=box)] = score
                    continue
                ended[climber] = score
                if climber.fixed is not None:
                    moving[climber._replace(fixed=None)] = score
        scores = ended | moving
        return [each.term for each in sorted(scores, key=lambda each: -scores[each])]

    def _contexts(self, climber: Climber) -> list[Climber]:
        """The rules whose histograms show the climber's moves: it, and it less one condition."""
        box = climber.box
        boxes = [
            box[:at] + box[at + 1 :] for at, span in enumerate(box) if span.axis != climber.fixed
        ]
        if len(box) < self._problem.depth or not boxes:
            boxes.append(box)
        return [Climber(each, climber.sign, climber.baseline) for each in boxes]

    def _best_move(self, climber: Climber) -> Scored:
        moves = [Scored(-np.inf, climber.box)]
        contexts = self._contexts(climber)
        idle = [each for each in contexts if self._is_idle(climber, each)]
        for context in idle or contexts:
            moves += self._moves[context]
        return min(
            moves,
            key=lambda move: (-move.score, len(move.box), [span.axis for span in move.box]),
        )

    def _is_idle(self, climber: Climber, context: Climber) -> bool:
        """Whether the condition that the context lacks has stopped mattering beside the others."""
        if not 0 < len(context.box) < len(climber.box):
            return False
        [span] = set(climber.box) - set(context.box)
        grid, histogram = self._problem.grid, self._histograms[context]
        by_bin = histogram[:, grid.binning.codes(span.axis)]
        cost = np.array(grid.spans_cost((span,)))
        inside = by_bin[:, span.places].sum(axis=1)
        problem, sign = self._problem, np.array(climber.sign)
        kept = inside[WEIGHT] / (by_bin[WEIGHT].sum() + 1e-9)
        if problem.most_drivers and len(context.box) == 1 and kept > 1 - limits.LEAST_NARROWING:
            return True
        within = problem.agreement(context.box)[1] * problem.cohesion(span.axis)
        effect = problem.design_effects.of_rule(0, within)
        return not problem.condition_stands_out(inside, by_bin.sum(axis=1), sign, cost, effect)

    def _count(self, contexts: Sequence[Climber]) -> None:
        requests = list(dict.fromkeys((each.box, each.baseline) for each in contexts))
        models = np.array([each.coefficients for each in self._baselines])
        histograms = self._problem.counter.histograms(requests, self._boxes, models)
        for each in contexts:
            self._histograms[each] = histograms[:, requests.index((each.box, each.baseline))]

    def _rate(
        self, contexts: Sequence[Climber], kept: int = 1, *, as_starts: bool = False
    ) -> dict[Climber, list[Scored]]:
        """Score each rule as it is, and then with its best further conditions."""
        problem, grid = self._problem, self._problem.grid
        histograms = np.stack([self._histograms[each] for each in contexts], axis=1)
        wholes = histograms[:, :, : grid.binning.firsts[1]].sum(axis=-1)[..., None, None]
        baselines = [self._baselines[each.baseline] for each in contexts]
        score = _Score(problem, contexts, baselines, wholes, as_starts)
        own = score.as_they_are()
        choices = list(best_spans(grid, problem.family, histograms, score.signs, score.extended))
        places = [(each, at) for each in choices for at in range(len(each.axes))]
        axes = np.array([each.axes[at] for each, at in places])
        scores = np.hstack([each.scores for each in choices])
        rated = {}
        for rule, context in enumerate(contexts):
            box = context.box
            taken = [
                *self._barred,
                *(() if box else self._driving),
                *problem.twins.of(context.term),
                *axes_of(context.term),
            ]
            is_open = np.isfinite(scores[rule]) & ~np.isin(axes, taken)
            order = np.lexsort((axes, -scores[rule]))
            if any(span.axis in self._barred for span in box):
                rated[context] = [Scored(-np.inf, box)]
                continue
            rated[context] = [Scored(own[rule], box)]
            for place in order[is_open[order]][: kept if len(box) < problem.depth else 0].tolist():
                each, at = places[place]
                longer = tuple(sorted([*box, Span(each.axes[at], each.mask(rule, at))]))
                rated[context].append(Scored(float(scores[rule, place]), longer))
        return rated


class _Score:
    """What rules gain over their baselines, less their penalties. `wholes` are their own sums."""

    def __init__(
        self,
        problem: Problem,
        contexts: Sequence[Climber],
        baselines: Sequence[Baseline],
        wholes: Floats,
        as_starts: bool,
    ) -> None:
        def per_rule(values: Sequence[float]) -> Floats:
            return np.array(values, dtype=np.float64)[:, None, None]

        self.signs = per_rule([each.sign for each in contexts])
        # A start is only part of a segment, and need not be a fair part of all that is explained.
        self._problem = replace(problem, explained=0) if as_starts else problem
        self._wholes = wholes
        self._as_starts = as_starts
        self._totals = np.array([each.totals for each in baselines]).T[..., None, None]
        self._dispersions = per_rule([each.dispersion for each in baselines])
        self._is_root = per_rule([len(each.box) for each in contexts]) == 0
        # Beside drivers, a single condition is only a start.
        self._is_start = per_rule([len(each.box) for each in contexts]) <= bool(
            problem.most_drivers
        )
        self._costs = per_rule([problem.description_length(each.box) for each in contexts])
        self._longer_costs = per_rule(
            [problem.description_length(each.box, added=1) for each in contexts]
        )
        shares, agreements = zip(*(problem.agreement(each.box) for each in contexts), strict=True)
        self._shares, self._agreements = per_rule(shares), per_rule(agreements)

    def as_they_are(self) -> list[float]:
        effects = self._problem.design_effects.of_rule(self._shares, self._agreements)
        scores = np.where(self._is_start, -np.inf, self._score(self._wholes, self._costs, effects))
        return list(scores.ravel().tolist())

    def extended(self, axes: Sequence[int], sums: Floats, span_costs: Floats) -> Floats:
        of_span, of_rule = self._design_effects(axes, sums)
        stands_out = self._problem.condition_stands_out(
            sums, self._wholes, self.signs, span_costs, of_span
        )
        # One that hardly narrows a single condition would smuggle in another step of a driver.
        narrows = sums[WEIGHT] <= self._wholes[WEIGHT] * (1 - limits.LEAST_NARROWING)
        is_narrow = self._wholes[WEIGHT] <= self._totals[WEIGHT] * (1 - limits.LEAST_NARROWING)
        stands_out &= narrows & is_narrow | ~self._is_start
        scores = self._score(sums, self._longer_costs + span_costs, of_rule)
        return np.where(self._is_root | stands_out, scores, -np.inf)

    def _design_effects(self, axes: Sequence[int], sums: Floats) -> tuple[Floats, Floats]:
        """Of each further condition among its rule's rows, and of the longer rule."""
        effects = self._problem.design_effects
        if effects.largest == 1:
            return np.ones(()), np.ones(())
        cohesion = np.array([[self._problem.cohesion(at)] for at in axes])
        kept = sums[WEIGHT] / (self._wholes[WEIGHT] + 1e-9)
        together = self._agreements * agreement(kept, cohesion)
        of_span = effects.of_rule(0, self._agreements * cohesion)
        return of_span, effects.of_rule(self._shares * kept, together)

    def _score(self, sums: Floats, costs: Floats, design_effects: Floats) -> Floats:
        problem = self._problem
        gain = problem.family.gain(sums) + problem.family.gain(self._totals - sums)
        gain *= np.sign(self.signs * (sums[OBSERVED] - sums[EXPECTED])) / self._dispersions
        admissibility = (
            1
            if self._as_starts
            else problem.admissibility(sums, self._totals, self.signs, costs, design_effects)
        )
        gain = np.minimum(gain, gain * admissibility * np.exp(-limits.LEAST_GAIN_PER_NAT * costs))
        scores = (gain - problem.penalty(costs, sums, self._totals, design_effects)).round(6)
        return np.where(problem.is_large_enough(sums, self.signs), scores, -np.inf)
