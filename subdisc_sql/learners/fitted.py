"""The default method: the exact search proposes rules, and the fit shapes and chooses them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from subdisc_sql.arrays import Floats, Ints
from subdisc_sql.counting.patterns import count_firings
from subdisc_sql.counting.residuals import CodedRows
from subdisc_sql.features.grid import Box, Grid
from subdisc_sql.features.profile import Histogram, histograms
from subdisc_sql.features.sample import AMPLE_EVIDENCE, Sample, class_shares, draw_sample
from subdisc_sql.fitting.alternatives import alternatives
from subdisc_sql.fitting.model import Bernoulli, Gaussian
from subdisc_sql.fitting.problem import Problem, Term
from subdisc_sql.fitting.proposals import Proposals, Screening, propose
from subdisc_sql.fitting.rounds import best_alone, fit_rules, settle
from subdisc_sql.fitting.selection import Model
from subdisc_sql.progress import progress_log
from subdisc_sql.rules.conditions import Condition, columns_read
from subdisc_sql.search.candidates import Candidate
from subdisc_sql.search.task import Draft, Task
from subdisc_sql.targets.base import Sums
from subdisc_sql.targets.objective import DISTANCE, SLACK, WEIGHT, Aim

_MOST_COLUMNS = 48
# Of a table that is both long and wide, the sample has the most promising columns.
_MOST_SAMPLED_COLUMNS = 200
# Rules climb on a part of the sample: about so many cells, or at least so many rows. Half as
# many do where the evidence is ample.
_CLIMBED_CELLS = 600_000
_CLIMBED_ROWS = 25_000
_MOST_RULES = 100


def fitted_rules(task: Task) -> Draft:
    """Fit rules as the terms of an additive model, for one class after another."""
    population = task.population
    # This refuses a quality measure that the target does not take.
    population.objective(task.options, Aim.RANK, 0)
    screening = Screening.of(task)
    profiled = (each.column.name for each in task.profile.columns)
    if not (names := [*dict.fromkeys([*screening.columns, *profiled])]):
        return Draft([])
    with population.engine.scratch_scope():
        sampled = names[:_MOST_SAMPLED_COLUMNS]
        sample = draw_sample(population, task.profile, sampled, screening.evidence)
        proposals = propose(task, screening, sample.population)
        rows = CodedRows.of(sample, _grid(task, names, proposals))
        climbed = _climbed(task, sample, rows, screening.evidence)
        fitter = _Fitter(task, sample, rows, climbed, proposals)
        if population.score is not None:
            rules = fitter.for_a_score()
        elif len(task.classes) == 2 == np.count_nonzero(population.totals.rows):
            rules = fitter.for_two_classes(*task.classes)
        else:
            rules = fitter.for_each_class()
    rules.sort(key=lambda rule: (task.classes.index(rule.class_index), -_tied(rule.quality)))
    return Draft(rules, notes=_notes(task, proposals, rules))


def _tied(quality: float) -> float:
    return float(f"{quality:.9g}")


def _grid(task: Task, by_promise: Sequence[str], proposals: Proposals) -> Grid:
    """Of a wide table, keep the columns of the proposals and those that say most by themselves."""
    proposed = [each for rules in proposals.by_class.values() for rule in rules for each in rule]
    best = by_promise[: _MOST_COLUMNS // 2]
    names = [*dict.fromkeys([*best, *columns_read(proposed), *by_promise])][:_MOST_COLUMNS]
    profiles = [each for each in task.profile.columns if each.column.name in names]
    if task.profile.is_rough:
        ordered = [each.column for each in profiles if isinstance(each, Histogram)]
        finer = {each.column: each for each in histograms(task.population, ordered)}
        profiles = [finer.get(each.column, each) for each in profiles]
    return Grid.of(profiles, task.options.bins, len(task.profile.columns), task.profile.screened)


def _climbed(task: Task, sample: Sample, rows: CodedRows, evidence: float) -> CodedRows:
    wanted = max(_CLIMBED_CELLS / len(rows.grid.axes), _CLIMBED_ROWS)
    enough = task.population.size * AMPLE_EVIDENCE / max(evidence, 1)
    wanted = min(wanted, max(enough, _CLIMBED_ROWS / 2))
    if rows.length <= 1.25 * wanted:
        return rows
    return rows.thinned(class_shares(sample.population, wanted))


@dataclass(frozen=True)
class _Fitter:
    """Sets up the problems that a target poses. `classes` maps each sign to its rules' class."""

    task: Task
    sample: Sample
    rows: CodedRows
    climbed: CodedRows
    proposals: Proposals

    def for_a_score(self) -> list[Candidate[Condition, None]]:
        """High and low rules, if both are wanted, are terms of one model."""
        classes = {self.task.population.target.sign(each): each for each in self.task.classes}
        return self._verified(self._fitted(classes, tuple(classes)), classes)

    def for_two_classes(self, rarer: int, commoner: int) -> list[Candidate[Condition, None]]:
        """The commoner class's rules must add to the rarer's, or else it gets its best one."""
        classes = {1: rarer, -1: commoner}
        first = self._fitted(classes, (1,))
        second = self._fitted(classes, (-1,), given=first.terms)
        if second.terms and all(term.sign > 0 for term in second.terms):
            second = best_alone(second, self._proposed(classes, (-1,)))
        return self._verified(first, classes) + self._verified(second, classes)

    def for_each_class(self) -> list[Candidate[Condition, None]]:
        rules: list[Candidate[Condition, None]] = []
        for index in self.task.classes:
            if rules and self.task.deadline.passed():
                break
            rules += self._verified(self._fitted({1: index}, (1,)), {1: index})
        return rules

    def _proposed(self, classes: dict[int, int], signs: tuple[int, ...]) -> list[Term]:
        return [
            Term(box, sign)
            for sign in signs
            for rule in self.proposals.by_class.get(classes[sign], ())
            if (box := self.rows.grid.box_near(rule))
        ]

    def _fitted(
        self, classes: dict[int, int], signs: tuple[int, ...], given: Sequence[Term] = ()
    ) -> Model:
        progress_log.info("Fitting rules")
        proposed = self._proposed(classes, signs)
        first = next(iter(classes.values()))
        model = fit_rules(self._problem(self.climbed, first, signs), proposed, given)
        if self.climbed is self.rows:
            return model
        return settle(self._problem(self.rows, first, signs), [*given, *model.terms], proposed)

    def _verified(self, model: Model, classes: dict[int, int]) -> list[Candidate[Condition, None]]:
        """Put the rules to the target's own test on all rows, and choose again until all pass."""
        task, population, pool = self.task, self.task.population, model.pool
        problem = pool.problem
        while terms := [term for term in model.terms if term.sign in problem.signs]:
            conjunctions = [problem.grid.conditions(term.box) for term in terms]
            indices = np.array([classes[term.sign] for term in terms])
            patterns = count_firings(conjunctions, population)
            own = patterns.by_rule
            log_p = np.fmin(population.target.log_p(own, population.everything, indices), 0)
            rules: list[Candidate[Condition, None]] = [
                Candidate(conditions, index, quality, correction=problem.correction(term.box))
                for term, conditions, index, quality in zip(
                    terms,
                    conjunctions,
                    indices.tolist(),
                    _qualities(task, own, indices),
                    strict=True,
                )
            ]
            adjusted = np.exp(np.minimum(log_p + [rule.correction for rule in rules], 0))
            fails = (adjusted > task.options.significance) | (log_p >= 0)
            fails |= ~population.target.can_be_rule(own)
            # A sample only estimates what the limits are on.
            weights = own.tally.weight * population.weight_scale
            fails |= ~problem.keeps_limits(weights[range(len(terms)), indices], weights.sum(axis=1))
            is_twin = (patterns.overlaps() >= problem.max_overlap) & (indices == indices[:, None])
            fails |= np.tril(is_twin, -1)[:, ~fails].any(axis=1)
            if not fails.any():
                return self._with_alternatives(rules, terms) if task.explain else rules
            pool.is_allowed[[pool.terms.index(term) for term in compress(terms, fails)]] = False
            model = pool.best_model(model.terms)
        return []

    def _with_alternatives(
        self, rules: Sequence[Candidate[Condition, None]], terms: Sequence[Term]
    ) -> list[Candidate[Condition, None]]:
        grid, boxes = self.rows.grid, [term.box for term in terms]

        def measure(some: list[Box]) -> Floats:
            return count_firings([*map(grid.conditions, some)], self.task.population).overlaps()

        found = alternatives(grid, boxes, self.climbed, measure, self.task.options.max_overlap)
        return [
            replace(
                rule, alternatives=tuple((grid.conditions(box), share) for box, share in others)
            )
            for rule, others in zip(rules, found, strict=True)
        ]

    def _problem(self, rows: CodedRows, first: int, signs: tuple[int, ...]) -> Problem:
        """The problem of finding rules for the class `first`, or with the sign -1 against it."""
        options, population = self.task.options, self.task.population
        is_scored, totals = population.score is not None, population.totals
        sides = totals.against_rest(first).weight
        kept = totals.map(lambda each: each * rows.shares).against_rest(first).weight
        thinning = np.divide(sides, kept, out=np.ones(2), where=kept > 0)
        drawn = (totals.weight * self.sample.shares).sum() * population.weight_scale
        positives, negatives = (drawn / self.sample.effective_rows * thinning).tolist()
        least_support = (options.min_support or 0) * population.size * SLACK
        return Problem(
            rows.grid,
            replace(rows, outcome=None if is_scored else first),
            Gaussian() if is_scored else Bernoulli(),
            self.task.deadline,
            signs,
            top=options.top or _MOST_RULES,
            depth=options.depth,
            lists=len(self.task.classes),
            significance=options.significance,
            max_overlap=options.max_overlap,
            rows_each=(positives, negatives),
            least_size=max((options.min_size or 0) * SLACK, least_support),
            least_support=-math.inf if is_scored else least_support,
            least_confidence=options.min_confidence * SLACK,
        )


def _qualities(task: Task, own: Sums, classes: Ints) -> list[float]:
    """Each rule's `--quality`, as the exact search would give it before any covering."""
    population, target = task.population, task.population.target
    qualities = []
    for at, index in enumerate(classes):
        sides = np.zeros((2, 1, 2))
        sides[:, 0, WEIGHT] = own.tally[at].against_rest(index).weight * population.weight_scale
        inside, overall = (target.estimate(x, index) for x in (own[at], population.everything))
        shift = inside / target.unit - overall / target.unit
        sides[0, 0, DISTANCE] = target.sign(index) * shift * sides[:, 0, WEIGHT].sum()
        qualities.append(population.objective(task.options, Aim.RANK, index).value(*sides)[0])
    return [float(each) * target.unit for each in qualities]


def _notes(
    task: Task, proposals: Proposals, rules: Sequence[Candidate[Condition, None]]
) -> tuple[str, ...]:
    notes = []
    # Few tables have room for every triple, so that is worth a note only beside an empty answer.
    if proposals.depth < min(task.options.depth, 2 if rules else 3):
        untried = "pair" if proposals.depth < 2 else "triple"
        notes.append(
            f"The search reached its budget of {proposals.budget:,} candidates before it had tried "
            f"every {untried} of conditions. Raise it with --budget."
        )
    labels, found = task.population.target.labels, {rule.class_index for rule in rules}
    if labels and len(task.classes) == 2 and found == {task.classes[0]}:
        notes.append(
            f"No rule for {labels[task.classes[1]]!r} adds to these. To describe that class by "
            "itself, name it with --target-class."
        )
    return tuple(notes)
