"""Every attack on one sensitive column, the columns to blame, and those to withhold."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

from subdisc_sql.methods.auditing.attacks import (
    Deal,
    Training,
    Trial,
    grid_cells,
    look_up,
    probe_groups,
    run_trials,
)
from subdisc_sql.methods.auditing.contingency import (
    MOST_CELLS,
    Survey,
    survey_columns,
    with_parts,
)
from subdisc_sql.methods.auditing.findings import ColumnRisk, Inference, Status, Suggestion
from subdisc_sql.methods.auditing.formulas import FormulaAttack, find_formulas
from subdisc_sql.methods.auditing.judging import GUESSING, MARGIN, Attempt, Judge
from subdisc_sql.methods.auditing.options import AuditOptions
from subdisc_sql.methods.auditing.release import Release
from subdisc_sql.methods.auditing.sensitive import Secret, find_secrets, presence_secret
from subdisc_sql.model.conditions import columns_read
from subdisc_sql.progress import progress_log
from subdisc_sql.sources.population import Population, one_spelling_each

MOST_PAIRED_COLUMNS = 64
_FEWEST_OTHERS = 20

# The survey of each column, by the sensitive column and whether its presence is the secret.
Surveyed = defaultdict[tuple[str, bool], dict[str, Survey]]


@dataclass(frozen=True)
class Assessment:
    """Every attack on one secret. Their bounds are corrected for `tries` kinds of attack."""

    secret: Secret
    judge: Judge
    tries: int
    lookups: tuple[Attempt, ...]
    formulas: tuple[FormulaAttack, ...] = ()
    trials: tuple[Trial, ...] = ()
    probes: tuple[Attempt, ...] = ()

    @cached_property
    def attempts(self) -> tuple[Attempt, ...]:
        """Those of the `trials`, in their order, then all the others."""
        return (
            *(trial.attempt(self.tries) for trial in self.trials),
            self.judge.commonest_class(self.tries),
            *self.lookups,
            *(each.attempt for each in self.formulas),
            *self.probes,
        )

    @cached_property
    def strongest(self) -> Attempt:
        """The attempt whose accuracy is surest to be high, of those that beat guessing."""
        guessers = [
            each
            for each in self.attempts
            if each.method == GUESSING or self.judge.beats_guessing(each)
        ]
        return max(guessers, key=lambda each: self.judge.inference(each).interval[0])

    @property
    def inference(self) -> Inference:
        return self.judge.inference(self.strongest)

    @cached_property
    def singled_out(self) -> dict[int, Attempt]:
        """Each class that leaks, with the best of the attempts that single it out."""
        found: dict[int, list[Attempt]] = {}
        for attempt in self.attempts:
            for index in self.judge.singles_out(attempt):
                found.setdefault(index, []).append(attempt)
        return {index: self.best_for(index, found[index]) for index in sorted(found)}

    @property
    def leak(self) -> bool:
        is_computed = any(each.formula.leak for each in self.formulas)
        return self.inference.leak or bool(self.singled_out) or is_computed

    @cached_property
    def by_rules(self) -> "Assessment":
        """What is left without the formulas, which have no rules to show."""
        return replace(self, formulas=())

    @cached_property
    def doubts(self) -> list[str]:
        """Why a leak cannot be ruled out, where none was found."""
        judge, found = self.judge, []
        subject = self.secret.population.target.name
        if self.secret.is_presence:
            subject = f"whether {subject} is blank"
        highest = max(map(judge.highest_advantage, self.attempts))
        if highest > judge.options.max_advantage:
            found.append(
                f"A reader might be right about {subject} for up to {judge.baseline + highest:.0%} "
                f"of people, against {judge.baseline:.0%} by guessing."
            )
        if suspect := next((each for each in self.attempts if judge.suspects(each)), None):
            found.append(
                f"For a small group, {suspect.method} seems to give away {subject}, but it could "
                "be chance."
            )
        others = judge.sizes.sum() - judge.sizes.max()
        if others < _FEWEST_OTHERS and not (self.secret.is_presence or self.secret.is_extremes):
            found.append(f"Fewer than {_FEWEST_OTHERS} rows differ from the commonest {subject}.")
        return [] if self.leak else found

    @property
    def status(self) -> Status:
        return Status.of(self.leak, self.doubts)

    def dangers(self, is_unsafe: Callable[[Judge, Attempt], bool]) -> list[tuple[str, ...]]:
        """The columns of each attempt that leaks or `is_unsafe`. All of a set are needed for it."""
        found = [each.formula.columns for each in self.formulas if each.formula.leak]
        for attempt in self.attempts:
            if attempt.method != GUESSING and (
                self.judge.leaks(attempt) or is_unsafe(self.judge, attempt)
            ):
                found.append(attempt.columns or self._columns_of_rules(attempt))
        return [each for each in dict.fromkeys(found) if each]

    def _columns_of_rules(self, attempt: Attempt) -> tuple[str, ...]:
        classes = self.judge.suspects(attempt, MARGIN) if attempt.right is None else [None]
        clues = [clue for index in classes for clue in attempt.clues(index)]
        used = columns_read(each for clue in clues for each in clue.conditions)
        return tuple(used or (each.name for each in self.secret.population.features))

    def best_for(self, index: int, among: Sequence[Attempt] = ()) -> Attempt:
        """The attempt that surely finds the most rows of a class beyond chance."""
        return max(
            among or self.attempts,
            key=lambda each: each.pointed[index] * (self.judge.lift_bounds(each)[index] - 1),
        )


@dataclass(frozen=True)
class Plan:
    """What to attack in a release: each way of splitting its secret, then that secret's presence.

    Each comes with the survey of its own rows.
    """

    secrets: Sequence[tuple[Secret, Survey]]
    options: AuditOptions

    @classmethod
    def of(cls, release: Release, surveyed: Surveyed | None = None) -> "Plan":
        options = release.options
        rows, categorical = release.rows_with_truth, options.mining.get("categorical", ())
        presence = presence_secret(rows, options)
        secrets = []
        for alike in filter(None, (find_secrets(rows, options), [presence] if presence else [])):
            population = alike[0].population
            known = {} if surveyed is None else surveyed[options.sensitive, alike[0].is_presence]
            survey = survey_columns(population, categorical, known)
            relation, survey = with_parts(population, survey)
            for each in alike:
                own = replace(each.population, relation=relation)
                secrets.append((replace(each, population=own), survey))
        return cls(secrets, options)

    def assess(
        self, without: Collection[str] = (), *, only_tables_of: Collection[str] | None = None
    ) -> list[Assessment]:
        """Run every attack or, far quicker, only formulas and the tables that use some columns.

        The extremes are only tabulated, and only if nothing has leaked before them.
        """
        found: list[Assessment] = []
        splits = sum(not secret.is_extremes for secret, _ in self.secrets)
        for secret, survey in self.secrets:
            if not (secret.is_extremes and any(each.leak for each in found)):
                own = survey.without(without)
                found.append(_assess(secret, own, self.options, splits, only_tables_of))
        return found


def _assess(
    secret: Secret,
    survey: Survey,
    options: AuditOptions,
    splits: int,
    focus: Collection[str] | None,
) -> Assessment:
    population = one_spelling_each(replace(secret.population, features=survey.features))
    judge = secret.judge(options)
    # The error rate is shared equally by each model, the tables together, and the probe.
    tries = splits * (len(grid_cells(options)) * bool(survey.features) + 2)
    lookups = _lookups(population, survey, judge, 2 * tries, focus)
    secret = replace(secret, population=replace(secret.population, features=survey.features))
    found = Assessment(secret, judge, tries, tuple(lookups))
    is_full = focus is None
    if secret.is_extremes or not survey.features:
        return found
    with population.engine.scratch_scope():
        deal = Deal.of(population, options, options.seed)
        # A formula is tested on rows that had no part in it, and corrected like the tables.
        ranked = _most_telling(lookups, survey)
        codings = [each for name in ranked for each in survey.coarse if each.released == name]
        formulas = find_formulas(secret, survey.numbers, codings, deal, judge, 2 * tries, is_full)
        found = replace(found, formulas=tuple(formulas))
        if is_full:
            everyone = Training(population, options)
            found = replace(found, trials=tuple(run_trials(everyone, deal)))
            if left := [at for at in range(len(judge.sizes)) if at not in found.singled_out]:
                found = replace(found, probes=(probe_groups(everyone, deal, judge, left, tries),))
    return found


def _lookups(
    population: Population,
    survey: Survey,
    judge: Judge,
    tries: int,
    focus: Collection[str] | None,
) -> list[Attempt]:
    """A table for each coding of each column, and for each pair of the most telling columns."""
    progress_log.info("Tabulating %d columns", len(survey.features))
    alone = [(at,) for at in range(len(survey.codings))]
    screened = len(alone) + survey.screened
    lookups = list(look_up(population, survey.codings, alone, judge, tries * screened))
    chosen = _most_telling(lookups, survey)[:MOST_PAIRED_COLUMNS]
    codings = [coding for coding in survey.coarse if coding.released in chosen]
    pairs = {
        (first, second): (a.released, b.released)
        for (first, a), (second, b) in combinations(enumerate(codings), 2)
        if a.column != b.column and a.codes * b.codes <= min(population.size, MOST_CELLS)
    }
    wanted = [
        pair
        for pair, names in pairs.items()
        if focus is None or any(each in focus for each in names)
    ]
    progress_log.info("Tabulating %d pairs of columns", len(wanted))
    return [*lookups, *look_up(population, codings, wanted, judge, tries * len(pairs))]


def _most_telling(lookups: Sequence[Attempt], survey: Survey) -> list[str]:
    """The columns that have a coarse coding, by what each tells alone."""
    alone = sorted((x for x in lookups if len(x.columns) == 1), key=lambda x: -x.information)
    coarse = {coding.released for coding in survey.coarse}
    return [*dict.fromkeys(name for each in alone if (name := each.columns[0]) in coarse)]


# A pair is tried in many ways, so a gain this small over the column alone is taken for luck.
_LEAST_JOINT_GAIN = 0.02


def rank_columns(assessments: Sequence[Assessment]) -> tuple[ColumnRisk, ...]:
    """Worst first, each at its worst over the ways of splitting.

    A column is judged alone, not by what a model loses without it: a correlated twin would make
    up for the loss, and both would seem harmless.
    """
    worst: dict[str, ColumnRisk] = {}
    for assessment in assessments:
        for risk in _risks(assessment):
            if risk.column not in worst or risk.importance > worst[risk.column].importance:
                worst[risk.column] = risk
    return tuple(sorted(worst.values(), key=lambda risk: -round(risk.importance, 9)))


def _risks(assessment: Assessment) -> Iterator[ColumnRisk]:
    judge = assessment.judge
    information: dict[str, float] = {}
    accuracy: dict[str, float] = {}
    for lookup in assessment.lookups:
        if len(set(lookup.columns)) == 1:
            name = lookup.columns[0]
            information[name] = max(information.get(name, 0.0), lookup.information)
            accuracy[name] = max(accuracy.get(name, 0.0), judge.inference(lookup).accuracy)
    for name, alone in information.items():
        yield ColumnRisk(name, alone, accuracy[name])
    for lookup in assessment.lookups:
        if len(set(lookup.columns)) == 2:
            for name, partner in (lookup.columns, lookup.columns[::-1]):
                gain = lookup.information - information[partner]
                if gain > information[name] + _LEAST_JOINT_GAIN:
                    yield ColumnRisk(name, gain, accuracy[name], partner)


def suggest(first: Sequence[Assessment], plan: Plan) -> Suggestion:
    """Withhold columns until nothing leaks, then release again each that turns out harmless.

    No one column of the answer can be spared, though a smaller set may exist.
    """
    order = [risk.column for risk in rank_columns(first)]
    needed = {
        lookup.columns[0]
        for each in first
        for lookup in each.lookups
        if len(lookup.columns) == 1 and each.judge.leaks(lookup)
    }
    withheld: set[str] = set()
    latest = first
    while any(each.leak for each in first) and (dangers := _dangers(latest)):
        while dangers := [names for names in dangers if withheld.isdisjoint(names)]:
            shortest = min(map(len, dangers))
            uses = Counter(name for names in dangers if len(names) == shortest for name in names)
            withheld.add(max(order, key=uses.__getitem__))
        progress_log.info("Auditing again without %d columns", len(withheld))
        latest = plan.assess(withheld)
    for name in reversed(order):
        if name in withheld - needed and len(withheld) > 1:
            progress_log.info("Checking whether %s can be released", name)
            others = withheld - {name}
            if not _dangers(plan.assess(others, only_tables_of=[name])) and not _dangers(
                trial := plan.assess(others)
            ):
                withheld, latest = others, trial
    inferences = (each.inference for each in latest if not each.secret.is_extremes)
    strongest = max(inferences, key=lambda each: each.advantage)
    return Suggestion(
        withhold=tuple(name for name in order if name in withheld),
        leak=any(each.leak for each in latest),
        baseline=strongest.baseline,
        accuracy=strongest.accuracy,
        interval=strongest.interval,
    )


def _dangers(assessments: Sequence[Assessment]) -> list[tuple[str, ...]]:
    return [names for each in assessments for names in each.dangers(_seems_over)]


def _seems_over(judge: Judge, attempt: Attempt) -> bool:
    """Stricter than a leak: the figure itself must be within the limit, not just its bound.

    A release that only scrapes through would fail the next audit on other folds.
    """
    is_over = judge.inference(attempt).advantage > judge.options.max_advantage
    is_credible = attempt.evidence is None or judge.beats_guessing(attempt)
    return (is_over and is_credible) or bool(judge.suspects(attempt))
