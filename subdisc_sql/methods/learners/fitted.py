"""The default method: the exact search proposes rules, and the fit shapes and chooses them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from subdisc_sql.arrays import Floats
from subdisc_sql.counting.features.profile import Categories, Histogram, histograms
from subdisc_sql.counting.patterns import count_firings
from subdisc_sql.counting.residuals.counter import (
    ClassResponse,
    ResidualCounter,
    ScoreResponse,
    response_of,
)
from subdisc_sql.counting.residuals.grid import FEWEST_ROWS_OF_A_VALUE, Box, Grid
from subdisc_sql.inference.design_effects import DesignEffects
from subdisc_sql.inference.families import Bernoulli, Gaussian
from subdisc_sql.inference.sampling import AMPLE_EVIDENCE, Sample, draw_sample, thinned
from subdisc_sql.methods.fitting import limits
from subdisc_sql.methods.fitting.alternatives import alternatives
from subdisc_sql.methods.fitting.pool import Model
from subdisc_sql.methods.fitting.problem import ModelTerm, Problem
from subdisc_sql.methods.fitting.proposals import Proposals, Screening, propose
from subdisc_sql.methods.fitting.selection import best_alone, fit_rules, settle
from subdisc_sql.methods.fitting.verification import Stage, verified, with_other_sides
from subdisc_sql.methods.search.task import Candidate, Draft, Task
from subdisc_sql.model.conditions import Condition, columns_read
from subdisc_sql.model.messages import Message
from subdisc_sql.progress import progress_log
from subdisc_sql.targets.base import Contrast
from subdisc_sql.targets.objective import SLACK, Aim

_FAMILIES = {ClassResponse: Bernoulli(), ScoreResponse: Gaussian()}


_Rule = Candidate[Condition, None]


def fitted_rules(task: Task, *, adaptive_sample_size: bool = True) -> Draft:
    """Fit rules as the terms of additive models, on a sample if the table is large.

    With an `adaptive_sample_size`, the sample grows where the evidence is weak.
    """
    population = task.population
    # This refuses a quality measure that the target does not take.
    population.objective(task.options, Aim.RANK, 0)
    screening = Screening.of(task)
    profiled = (each.column.name for each in task.profile.columns)
    if not (names := [*dict.fromkeys([*screening.columns, *profiled])]):
        return Draft([])
    contrasts = population.target.contrasts(task.classes, population.totals.rows)
    with population.engine.scratch_scope():
        evidence = screening.evidence if adaptive_sample_size else math.inf
        sample = draw_sample(
            population, task.profile, names[: limits.MOST_SAMPLED_COLUMNS], evidence
        )
        proposals = propose(task, screening, sample.population)
        rows = sample.coded(_grid(task, names, proposals), response_of(contrasts[0]))
        gridded = {axis.bins.column.name for axis in rows.grid.axes}
        items = [item for item in screening.items if item.column in gridded]
        effects = DesignEffects.count(sample.population, items, task.classes[0], population.size)
        fitter = _Fitter(
            task, sample, rows, _climbed(task, sample, rows, screening), proposals, effects
        )
        fits = [*fitter.fits(contrasts)]
        found = verified(task, fits)
        # Rows without an estimate, as where a ratio has no denominator, can swamp all the others.
        if blanks := [box for fit in fits for box in fit.blanks]:
            found = verified(task, [*fitter.outside(blanks).fits(contrasts)])
        if found and population.target.shows_both_sides:
            found = with_other_sides(task, found)
        rules = found.candidates(task) if found else []
        if found and task.explain:
            rules = fitter.with_alternatives([each.box for each in found.rules], rules)
    keys = [(task.classes.index(rule.class_index), -float(f"{rule.quality:.9g}")) for rule in rules]
    order = sorted(range(len(rules)), key=keys.__getitem__)
    return Draft(
        [rules[at] for at in order],
        notes=_notes(task, proposals, contrasts, rules),
        patterns=found.patterns.of_rules(order) if found else None,
        inference=found.inference.of_rules(order) if found else None,
    )


def _grid(task: Task, by_statistic: Sequence[str], proposals: Proposals) -> Grid:
    """Of a wide table, keep the columns of the proposals and those that say most by themselves."""
    proposed = [each for rules in proposals.by_class.values() for rule in rules for each in rule]
    best = by_statistic[: limits.MOST_COLUMNS // 2]
    names = [*dict.fromkeys([*best, *columns_read(proposed), *by_statistic])][: limits.MOST_COLUMNS]
    profiles = [
        each.without_rare(FEWEST_ROWS_OF_A_VALUE) if isinstance(each, Categories) else each
        for each in task.profile.columns
        if each.column.name in names
    ]
    if task.profile.is_rough:
        ordered = [each.column for each in profiles if isinstance(each, Histogram)]
        finer = {each.column: each for each in histograms(task.population, ordered)}
        profiles = [finer.get(each.column, each) for each in profiles]
    return Grid.of(profiles, task.options.bins, len(task.profile.columns), task.profile.screened)


def _climbed(
    task: Task, sample: Sample, rows: ResidualCounter, screening: Screening
) -> ResidualCounter:
    wanted = max(limits.CLIMBED_CELLS / len(rows.grid.axes), limits.CLIMBED_ROWS)
    enough = task.population.size * AMPLE_EVIDENCE / max(screening.evidence, 1)
    wanted = min(wanted, max(enough, limits.CLIMBED_ROWS / 2))
    if rows.length <= 1.25 * wanted:
        return rows
    return thinned(
        rows, task.population.target.sample_shares(sample.population.totals.rows, wanted)
    )


@dataclass(frozen=True)
class _Fitter:
    """Climbs on some of the sample's coded `rows`, and chooses on them all."""

    task: Task
    sample: Sample
    rows: ResidualCounter
    climbed: ResidualCounter
    proposals: Proposals
    design_effects: DesignEffects

    def fits(self, contrasts: Sequence[Contrast]) -> Iterator[Stage]:
        for contrast in contrasts:
            given: list[ModelTerm] = []
            for signs in contrast.stages:
                progress_log.info("Fitting rules")
                model = self._fitted(contrast, signs, given)
                yield Stage(model, {sign: contrast.classes[sign] for sign in signs})
                given = model.terms
            if given and self.task.deadline.passed():
                return

    def outside(self, boxes: Sequence[Box]) -> "_Fitter":
        rows = self.rows.outside(boxes)
        climbed = rows if self.climbed is self.rows else self.climbed.outside(boxes)
        return replace(self, rows=rows, climbed=climbed)

    def _fitted(
        self, contrast: Contrast, signs: tuple[int, ...], given: Sequence[ModelTerm]
    ) -> Model:
        proposed = [
            ModelTerm(box, sign)
            for sign in signs
            for rule in self.proposals.by_class.get(contrast.classes[sign], ())
            if (box := self.rows.grid.box_near(rule))
        ]
        model = fit_rules(self._problem(self.climbed, contrast, signs), proposed, given)
        if self.climbed is not self.rows:
            problem = self._problem(self.rows, contrast, signs)
            model = settle(problem, [*given, *model.terms], proposed)
        # A class whose rules add nothing to the earlier ones still gets its best.
        is_bare = model.terms and not any(term.sign in signs for term in model.terms)
        return best_alone(model, proposed) if is_bare else model

    def _problem(
        self, rows: ResidualCounter, contrast: Contrast, signs: tuple[int, ...]
    ) -> Problem:
        options, population = self.task.options, self.task.population
        totals, first = population.totals, next(iter(contrast.classes.values()))
        sides = totals.against_rest(first).weight
        kept = totals.map(lambda each: each * rows.shares).against_rest(first).weight
        thinning = np.divide(sides, kept, out=np.ones(2), where=kept > 0)
        drawn = (totals.weight * self.sample.shares).sum() * population.weight_scale
        positives, negatives = (drawn / self.sample.effective_rows * thinning).tolist()
        # Only a share that was asked for counts, and a score's is one of all its rows.
        support = (options.min_support or 0) * population.size
        in_class = min(population.objective(options, Aim.RANK, first).least_support, support)
        response = response_of(contrast)
        of_sample = float(totals.rows @ rows.shares / (totals.rows @ self.sample.shares))
        return Problem(
            rows.grid,
            replace(rows, response=response),
            _FAMILIES[type(response)],
            self.task.deadline,
            signs,
            top=options.top or limits.MOST_RULES,
            depth=options.depth,
            lists=len(self.task.classes),
            significance=options.significance,
            max_overlap=options.max_overlap,
            rows_each=(positives, negatives),
            least_size=max(options.min_size or 0, support) * SLACK,
            least_support=in_class * SLACK or -math.inf,
            least_confidence=options.min_confidence * SLACK,
            design_effects=self.design_effects.thinned(round(of_sample, 6)),
        )

    def with_alternatives(self, boxes: Sequence[Box], rules: Sequence[_Rule]) -> list[_Rule]:
        grid = self.rows.grid

        def measure(some: list[Box]) -> Floats:
            return count_firings([*map(grid.conditions, some)], self.task.population).overlaps()

        found = alternatives(grid, boxes, self.climbed, measure, self.task.options.max_overlap)
        return [
            replace(
                rule, alternatives=tuple((grid.conditions(box), share) for box, share in others)
            )
            for rule, others in zip(rules, found, strict=True)
        ]


def _notes(
    task: Task, proposals: Proposals, contrasts: Sequence[Contrast], rules: Sequence[_Rule]
) -> tuple[Message, ...]:
    notes = []
    # Few tables have room for every candidate. Beside an answer, only a whole column is missed.
    is_missed = proposals.leaves_out_columns or task.options.budget
    if proposals.depth < min(task.options.depth, 3 if not rules else 2 if is_missed else 1):
        untried = "pair" if proposals.depth < 2 else "triple"
        notes.append(
            Message(
                f"The search reached its budget of {proposals.budget:,} candidates before it had "
                f"tried every {untried} of conditions.",
                "Raise it with --budget.",
            )
        )
    if len(contrasts[0].stages) > 1 and {rule.class_index for rule in rules} == {task.classes[0]}:
        later = task.population.target.subject(task.classes[1])
        notes.append(
            Message(
                f"No rule for {later} adds to these.",
                "To describe that class by itself, name it with --target-class.",
            )
        )
    return tuple(notes)
