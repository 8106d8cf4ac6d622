"""Every attack on one sensitive column, and the plan of which to make."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

from subdisc_sql.methods.auditing import limits
from subdisc_sql.methods.auditing.attacks import (
    LearnerTrial,
    TrainingSet,
    assign_folds,
    grid_cells,
    look_up,
    run_learners,
    search_subgroups,
)
from subdisc_sql.methods.auditing.formula_trials import FormulaAttack
from subdisc_sql.methods.auditing.formulas import find_formulas
from subdisc_sql.methods.auditing.leak_test import AttackResult, LeakTest
from subdisc_sql.methods.auditing.options import AuditOptions
from subdisc_sql.methods.auditing.people import People
from subdisc_sql.methods.auditing.release import Release
from subdisc_sql.methods.auditing.sensitive import Secret, find_secrets, presence_secret
from subdisc_sql.methods.auditing.surface import (
    AttackSurface,
    attack_surface,
    with_order,
    with_parts,
)
from subdisc_sql.model.conditions import columns_read
from subdisc_sql.model.messages import Message
from subdisc_sql.progress import progress_log
from subdisc_sql.results.audit import (
    GUESSING,
    AttackAccuracy,
    Status,
)
from subdisc_sql.sources.population import Population, one_spelling_each

# The attack surface of each column, by the sensitive column and whether its presence is the secret.
KnownSurfaces = defaultdict[tuple[str, bool], dict[str, AttackSurface]]


@dataclass(frozen=True)
class Assessment:
    """Every attack on one secret. Their bounds are corrected for `tries` kinds of attack."""

    secret: Secret
    leak_test: LeakTest
    tries: int
    lookups: tuple[AttackResult, ...]
    formulas: tuple[FormulaAttack, ...] = ()
    trials: tuple[LearnerTrial, ...] = ()
    subgroup_searches: tuple[AttackResult, ...] = ()

    @cached_property
    def attacks(self) -> tuple[AttackResult, ...]:
        """The result of every attack: first those of the `trials`, in their order."""
        return (
            *(trial.result(self.tries) for trial in self.trials),
            self.leak_test.commonest_class(self.tries),
            *self.lookups,
            *(each.result for each in self.formulas),
            *self.subgroup_searches,
        )

    @cached_property
    def strongest(self) -> AttackResult:
        """The attack whose accuracy is surest to be high, of those that beat guessing."""
        guessers = [
            each
            for each in self.attacks
            if each.method == GUESSING or self.leak_test.beats_guessing(each)
        ]

        def lead(attack: AttackResult) -> float:
            low = self.leak_test.accuracy(attack).interval[0] - self.leak_test.baseline
            return low * credit(attack) if low > 0 else low

        return max(guessers, key=lambda each: (self.leak_test.accuracy(each).leak, lead(each)))

    @property
    def inference(self) -> AttackAccuracy:
        return self.leak_test.accuracy(self.strongest)

    @cached_property
    def singled_out(self) -> dict[int, AttackResult]:
        """Each class that leaks, with the best of the attacks that single it out."""
        found: dict[int, list[AttackResult]] = {}
        for attack in self.attacks:
            for index in self.leak_test.singles_out(attack):
                found.setdefault(index, []).append(attack)
        return {index: self.best_for(index, found[index]) for index in sorted(found)}

    @property
    def leak(self) -> bool:
        is_computed = any(each.formula.leak for each in self.formulas)
        return self.inference.leak or bool(self.singled_out) or is_computed

    @cached_property
    def by_rules(self) -> "Assessment":
        """The assessment without its formulas, which have no rules to show."""
        return replace(self, formulas=())

    @cached_property
    def doubts(self) -> list[Message]:
        """Why a leak cannot be ruled out, where none was found."""
        leak_test, found = self.leak_test, []
        subject = self.secret.population.target.name
        if self.secret.is_presence:
            subject = f"whether {subject} is blank"
        highest = max(map(leak_test.highest_advantage, self.attacks))
        if highest > leak_test.max_advantage:
            found.append(
                f"A reader might be right about {subject} for up to "
                f"{leak_test.baseline + highest:.0%} of people, against "
                f"{leak_test.baseline:.0%} by guessing."
            )
        if suspect := next((each for each in self.attacks if leak_test.suspects(each)), None):
            way = suspect.method if suspect.columns else "a short rule"
            found.append(
                f"For a small group, {way} seems to give away {subject}, but it could be chance."
            )
        others = leak_test.sizes.sum() - leak_test.sizes.max()
        if others < limits.FEWEST_ROWS_OF_OTHER_CLASSES and not (
            self.secret.is_presence or self.secret.is_probe
        ):
            found.append(
                f"Fewer than {limits.FEWEST_ROWS_OF_OTHER_CLASSES} rows differ from the commonest "
                f"{subject}."
            )
        return [] if self.leak else list(map(Message, found))

    @property
    def order_leaks(self) -> bool:
        """Whether a table of the rows' order alone leaks, or a pair where its partner does not.

        A partner near the limit can pass it by chance, so the pair must also tell more.
        """
        leaking = [each for each in self.lookups if self.leak_test.leaks(each)]
        alone = {x.columns[0] for x in leaking if len(x.columns) == 1 and not x.reads_order}
        singles = [x for x in self.lookups if len(x.columns) == 1 and not x.reads_order]
        return any(
            each.reads_order
            and alone.isdisjoint(each.columns)
            and all(
                each.information > x.information for x in singles if x.columns[0] in each.columns
            )
            for each in leaking
        )

    @property
    def status(self) -> Status:
        return Status.of(self.leak, self.doubts)

    def unsafe_sets(
        self, is_unsafe: Callable[[LeakTest, AttackResult], bool]
    ) -> list[tuple[str, ...]]:
        """The set of columns that each attack needs, if it leaks or `is_unsafe`."""
        found = [each.formula.columns for each in self.formulas if each.formula.leak]
        for attack in self.attacks:
            if attack.method != GUESSING and (
                self.leak_test.leaks(attack) or is_unsafe(self.leak_test, attack)
            ):
                found.append(attack.columns or self._columns_of_rules(attack))
        return [each for each in dict.fromkeys(found) if each]

    def _columns_of_rules(self, attack: AttackResult) -> tuple[str, ...]:
        classes = (
            self.leak_test.suspects(attack, limits.SEED_MARGIN) if attack.right is None else [None]
        )
        rules = [rule for index in classes for rule in attack.rules(index)]
        used = columns_read(each for rule in rules for each in rule.conditions)
        return tuple(used or (each.name for each in self.secret.population.features))

    def best_for(self, index: int, among: Sequence[AttackResult] = ()) -> AttackResult:
        """The attack that surely finds the most rows of a class beyond chance."""
        return max(
            among or self.attacks,
            key=lambda each: (
                each.flagged[index] * (self.leak_test.lift_bounds(each)[index] - 1) * credit(each)
            ),
        )


def credit(attack: AttackResult) -> float:
    """A file that is sorted by a telling column is explained better by that than by its order."""
    return limits.CREDIT_OF_ORDER if attack.reads_order else 1.0


@dataclass(frozen=True)
class AuditPlan:
    """What to attack in a release: each way of splitting its secret, then that secret's presence.

    Each comes with the attack surface of its own rows. `people` are those of the rows under
    attack, which are one of each person if `is_drawn`.
    """

    secrets: Sequence[tuple[Secret, AttackSurface]]
    options: AuditOptions
    people: People
    is_drawn: bool

    @classmethod
    def of(cls, release: Release, surfaces: KnownSurfaces | None = None) -> "AuditPlan":
        options, categorical = release.options, release.options.mining.get("categorical", ())
        people = replace(release.people, rows=release.rows_with_truth)
        groups = _secrets(people.rows, options)
        if is_drawn := any(people.have_own_class(alike[0].population) for alike in groups):
            people = People(people.one_row_each(options.seed))
            groups = _secrets(people.rows, options)
        secrets = []
        for alike in groups:
            population = alike[0].population
            known = {} if surfaces is None else surfaces[options.sensitive, alike[0].is_presence]
            survey = release.survey.of_subset(population)
            surface = attack_surface(population, categorical, known, survey)
            relation, surface = with_parts(population, surface)
            if release.position:
                extended = population.with_columns(relation=relation)
                relation, surface = with_order(extended, surface, release.position)
            for each in alike:
                own = each.population.with_columns(relation=relation)
                secrets.append((replace(each, population=own), surface))
        return cls(secrets, options, people, is_drawn)

    def assess(
        self, without: Collection[str] = (), *, only_tables_of: Collection[str] | None = None
    ) -> list[Assessment]:
        """Run every attack or, far quicker, only formulas and the tables that use some columns.

        The bands and extremes are only tabulated, and only if nothing has leaked before them.
        """
        found: list[Assessment] = []
        splits = sum(not secret.is_probe for secret, _ in self.secrets)
        for secret, surface in self.secrets:
            if not (secret.is_probe and any(each.leak for each in found)):
                own = surface.without(without)
                found.append(_assess(secret, own, self.options, splits, only_tables_of))
        return found


def _secrets(rows: Population, options: AuditOptions) -> list[list[Secret]]:
    """The secrets of the values, and that of their presence. Each list is about the same rows."""
    presence = presence_secret(rows, options)
    return [*filter(None, (find_secrets(rows, options), [presence] if presence else []))]


def _assess(
    secret: Secret,
    surface: AttackSurface,
    options: AuditOptions,
    splits: int,
    focus: Collection[str] | None,
) -> Assessment:
    secret = replace(secret, population=secret.population.with_columns(features=surface.features))
    population = one_spelling_each(secret.population)
    leak_test = secret.leak_test(options)
    # The error rate is shared equally by each model, the tables together, and the subgroup search.
    tries = splits * (len(grid_cells(options)) * bool(surface.features) + 2)
    lookups = _lookups(population, surface, leak_test, 2 * tries, focus)
    found = Assessment(secret, leak_test, tries, tuple(lookups))
    is_full = focus is None
    if secret.is_probe or not surface.features:
        return found
    with population.engine.scratch_scope():
        assignment = assign_folds(population, options)
        # A formula is tested on rows that had no part in it, and corrected like the tables.
        ranked = _most_telling(lookups, surface)
        factors = [each for name in ranked for each in surface.coarse if each.released == name]
        # The rows' order is left to the tables, so that a shuffle changes no other attack.
        factors = [each for each in factors if not each.is_position]
        formulas = find_formulas(
            secret, surface.numbers, factors, assignment, leak_test, 2 * tries, is_full
        )
        found = replace(found, formulas=tuple(formulas))
        if is_full:
            everyone = TrainingSet(population, options)
            found = replace(found, trials=tuple(run_learners(everyone, assignment)))
            if left := [at for at in range(len(leak_test.sizes)) if at not in found.singled_out]:
                groups = search_subgroups(everyone, assignment, leak_test, left, tries)
                found = replace(found, subgroup_searches=(groups,))
    return found


def _lookups(
    population: Population,
    surface: AttackSurface,
    leak_test: LeakTest,
    tries: int,
    focus: Collection[str] | None,
) -> list[AttackResult]:
    """A table for each factor of each column, and for each pair of the most telling columns."""
    progress_log.info("Tabulating %d columns", len(surface.features))
    alone = [(at,) for at in range(len(surface.factors))]
    screened = len(alone) + surface.screened
    lookups = list(look_up(population, surface.factors, alone, leak_test, tries * screened))
    chosen = _most_telling(lookups, surface)[: limits.MOST_PAIRED_COLUMNS]
    factors = [factor for factor in surface.coarse if factor.released in chosen]
    pairs = {
        (first, second): (a.released, b.released)
        for (first, a), (second, b) in combinations(enumerate(factors), 2)
        if a.column != b.column and a.levels * b.levels <= min(population.size, limits.MOST_CELLS)
    }
    wanted = [
        pair
        for pair, names in pairs.items()
        if focus is None or any(each in focus for each in names)
    ]
    progress_log.info("Tabulating %d pairs of columns", len(wanted))
    return [*lookups, *look_up(population, factors, wanted, leak_test, tries * len(pairs))]


def _most_telling(lookups: Sequence[AttackResult], surface: AttackSurface) -> list[str]:
    """The columns that have a coarse factor, by what each tells alone."""
    alone = sorted((x for x in lookups if len(x.columns) == 1), key=lambda x: -x.information)
    coarse = {factor.released for factor in surface.coarse}
    return [*dict.fromkeys(name for each in alone if (name := each.columns[0]) in coarse)]
