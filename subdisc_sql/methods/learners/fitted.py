"""The default method: drivers, and a list of their exceptions and pockets."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from subdisc_sql.arrays import Floats
from subdisc_sql.counting.features.profile import Categories, Histogram, histograms
from subdisc_sql.counting.patterns import count_firings
from subdisc_sql.counting.residuals.counter import (
    ClassResponse,
    EventResponse,
    ResidualCounter,
    ScoreResponse,
    response_of,
)
from subdisc_sql.counting.residuals.grid import FEWEST_ROWS_OF_A_VALUE, Box, Grid
from subdisc_sql.inference.design_effects import DesignEffects
from subdisc_sql.inference.families import OBSERVED, Bernoulli, Gaussian, Poisson
from subdisc_sql.inference.sampling import AMPLE_EVIDENCE, Sample, draw_sample, thinned
from subdisc_sql.methods.figures.joint_votes import Voter, fit_weights
from subdisc_sql.methods.figures.stand_ins import stand_ins
from subdisc_sql.methods.fitting import limits
from subdisc_sql.methods.fitting.alternatives import alternatives
from subdisc_sql.methods.fitting.answer import Answer
from subdisc_sql.methods.fitting.drivers import TestedDriver, one_for_all_classes
from subdisc_sql.methods.fitting.pool import Model
from subdisc_sql.methods.fitting.problem import ModelTerm, Problem, StepFunction, Term, Twins
from subdisc_sql.methods.fitting.proposals import Proposals, Screening, propose
from subdisc_sql.methods.fitting.selection import best_alone, fit_model, fit_rules, settle
from subdisc_sql.methods.fitting.twins import find_twins
from subdisc_sql.methods.fitting.verification import verified
from subdisc_sql.methods.search.task import Candidate, Draft, DraftDriver, Task
from subdisc_sql.model.conditions import Condition, columns_read
from subdisc_sql.model.messages import Message
from subdisc_sql.progress import in_turn, progress_log
from subdisc_sql.targets.base import Contrast
from subdisc_sql.targets.objective import SLACK, Aim

_FAMILIES = {ClassResponse: Bernoulli(), ScoreResponse: Gaussian(), EventResponse: Poisson()}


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
    evidence = screening.evidence if adaptive_sample_size else math.inf
    sample = draw_sample(population, task.profile, names[: limits.MOST_SAMPLED_COLUMNS], evidence)
    with population.engine.scratch_scope():
        progress_log.info("Counting pairs and triples of conditions")
        proposals = propose(task, screening, sample.population)
        grid = _grid(task, names, proposals)
        left_out = stand_ins(sample.population, grid, task.options.keep)
        axes = [axis for axis in grid.axes if axis.bins.column.name not in left_out]
        notes = [*map(_stand_in_note, left_out)]
        if not axes:
            return Draft([], notes=tuple(notes))
        progress_log.info("Fitting drivers")
        rows = sample.coded(replace(grid, axes=axes), response_of(contrasts[0]))
        gridded = {axis.bins.column.name for axis in axes}
        items = [item for item in screening.items if item.column in gridded]
        effects = DesignEffects.count(sample.population, items, task.classes[0], population.size)
        fitter = _Fitter(
            task,
            sample,
            rows,
            _climbed(task, sample, rows, screening),
            proposals,
            effects,
            contrasts,
        )
        draft, blanks = fitter.draft()
        # Rows without an estimate, as where a ratio has no denominator, can swamp all the others.
        if blanks:
            draft, _ = fitter.outside(blanks).draft()
    notes += _notes(task, proposals, contrasts, draft.rules)
    return replace(draft, notes=tuple(notes), sample=sample)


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
    contrasts: Sequence[Contrast]

    def draft(self) -> tuple[Draft, list[Box]]:
        """The drivers and the list, and the boxes among them whose rows have no estimate."""
        task, answers = self.task, []
        for contrast in in_turn(self.contrasts, "the classes"):
            answers.append(self._answer(contrast))
            if answers[-1].listed and task.deadline.passed():
                break
        progress_log.info("Testing the rules on all rows")
        found, blanks = verified(task, answers)
        draft = Draft([])
        if found:
            rules = found.candidates(task)
            if task.explain and rules:
                rules = self._with_alternatives([each.box for each in found.rules], rules)
            draft = Draft(rules, patterns=found.patterns, inference=found.inference)
        # Drivers vote only in a joint model.
        is_joint = task.population.target.vote(task.options) in ("logistic", "additive", "joint")
        if not (drivers := self._each_column_once(answers)) or not is_joint:
            return draft, blanks
        draft, blank_steps = self._with_drivers(draft, drivers)
        return draft, blanks + blank_steps

    def outside(self, boxes: Sequence[Box]) -> "_Fitter":
        rows = self.rows.outside(boxes)
        climbed = rows if self.climbed is self.rows else self.climbed.outside(boxes)
        return replace(self, rows=rows, climbed=climbed)

    def _answer(self, contrast: Contrast) -> Answer:
        first, *later = contrast.stages
        models = [self._fitted(contrast, first, [])]
        for signs in later:
            model = self._fitted(contrast, signs, models[0].terms)
            # A class whose rules add nothing to the earlier ones still gets its best.
            is_bare = model.rules and not any(rule.sign in signs for rule in model.rules)
            if is_bare and not models[0].drivers:
                model = best_alone(model, self._proposed(contrast, signs))
            models.append(model)
        searched = self._problem(self.climbed, contrast, first)
        return Answer(models, contrast.classes, searched, len(self.contrasts))

    def _fitted(self, contrast: Contrast, signs: tuple[int, ...], given: Sequence[Term]) -> Model:
        """The first stage fits the drivers. A later one only adds rules to the terms `given`."""
        proposed, is_first = self._proposed(contrast, signs), signs == contrast.stages[0]
        problem = self._problem(self.climbed, contrast, signs)
        if is_first:
            model = fit_model(problem, proposed, self._plain[contrast.outcome])
        else:
            model = fit_rules(problem, proposed, given)
        if self.climbed is self.rows:
            return model
        terms = [*dict.fromkeys([*given, *model.terms])]
        return settle(
            self._problem(self.rows, contrast, signs), terms, proposed, fits_drivers=is_first
        )

    def _proposed(self, contrast: Contrast, signs: tuple[int, ...]) -> list[ModelTerm]:
        return [
            ModelTerm(box, sign)
            for sign in signs
            for rule in self.proposals.by_class.get(contrast.classes[sign], ())
            if (box := self.rows.grid.box_near(rule))
        ]

    @cached_property
    def _plain(self) -> dict[int | None, Floats]:
        """The sums of the climbed rows by code, for each contrast's outcome."""
        counters = {
            x.outcome: replace(self.climbed, response=response_of(x)) for x in self.contrasts
        }
        nothing = np.zeros((1, 1))
        return {at: x.histograms([((), 0)], [], nothing)[:, 0] for at, x in counters.items()}

    @cached_property
    def _twins(self) -> Twins:
        family = _FAMILIES[type(self.climbed.response)]
        return find_twins(self.climbed, family, self._plain[self.contrasts[0].outcome])

    def _each_column_once(self, answers: Sequence[Answer]) -> list[TestedDriver]:
        """The drivers of all classes, the most important first."""
        grid, by_axis = self.rows.grid, defaultdict(list)
        drivers = (each for answer in answers for each in answer.drivers)
        for each in sorted(drivers, key=lambda each: -each.importance):
            by_axis[each.function.axis].append(each)
        counts = np.array([each[OBSERVED] for each in self._plain.values()])
        return [
            one_for_all_classes(own, grid.axes[at], counts[:, grid.binning.codes(at)])
            if own[1:]
            else own[0]
            for at, own in by_axis.items()
        ]

    def _with_drivers(
        self, draft: Draft, drivers: Sequence[TestedDriver]
    ) -> tuple[Draft, list[Box]]:
        """Add the drivers, and fit all the votes. Also gives the steps that have no estimate."""
        grid = self.rows.grid
        steps = [
            (at, box) for at, each in enumerate(drivers) for box in _shown(grid, each.function)
        ]
        voters = [Voter(each.conditions, (each.class_index,)) for each in draft.rules]
        voters += [Voter(grid.conditions(box), drivers[at].classes, at) for at, box in steps]
        weights = fit_weights(self.task.population, self.sample, voters)
        votes = [*map(tuple, weights.votes.tolist())]
        drafts = [
            DraftDriver(
                steps=tuple(x.conditions[0] for x in voters if x.driver == at),
                importance=max(each.importance, 0),
                class_index=each.classes[0],
                votes=tuple(vote for x, vote in zip(voters, votes, strict=True) if x.driver == at),
                twins=tuple(
                    grid.axes[other].bins.column.name for other in self._twins.of(each.function)
                ),
                is_reversed=each.is_reversed,
                test=each.test,
            )
            for at, each in enumerate(drivers)
        ]
        rules = [replace(rule, votes=vote) for rule, vote in zip(draft.rules, votes, strict=False)]
        has_estimate = weights.has_estimate[len(rules) :]
        return (
            replace(
                draft,
                rules=rules,
                drivers=drafts,
                intercepts=tuple(weights.intercepts.tolist()),
                combine=weights.combine,
            ),
            [box for (_, box), has in zip(steps, has_estimate, strict=True) if not has],
        )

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
            most_drivers=limits.MOST_DRIVERS,
            twins=self._twins,
            has_exact_likelihood=not (
                isinstance(response, ScoreResponse) or population.unit or population.weight
            ),
            design_effects=self.design_effects.thinned(round(of_sample, 6)),
        )

    def _with_alternatives(self, boxes: Sequence[Box], rules: Sequence[_Rule]) -> list[_Rule]:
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


def _shown(grid: Grid, function: StepFunction) -> list[Box]:
    """The steps in their column's order, or else from the highest level. Missing is last."""
    bins = grid.axes[function.axis].bins
    steps = zip(function.boxes, function.levels, strict=True)
    keys = {
        box: (box[0].mask >> bins.missing, 0 if bins.is_ordered else -level) for box, level in steps
    }
    return sorted(keys, key=keys.__getitem__)


def _stand_in_note(name: str) -> Message:
    return Message(
        f"{name!r} is left out: it rises and falls with a part of the target, and so explains "
        "nothing.",
        "To use it, name it with --keep.",
    )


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
