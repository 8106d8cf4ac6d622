"""Attacks on the sensitive column, each counted on rows that it did not learn from.

Rule learners stop at a few rules and grow them greedily. A table finds what they miss: a column
with hundreds of telling values, or two columns that tell only together. Each row is held out in
turn, which needs nothing but the cell counts.

A classifier never predicts a diagnosis that is 20% of a group, though it is 1% elsewhere.
Subgroup discovery looks for just that, and each group is judged on rows it was not found in.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial

import numpy as np
from scipy.special import gammaln, rel_entr

from subdisc_sql.arrays import Flags, Floats
from subdisc_sql.counting.features.profile import Profile, profile_columns
from subdisc_sql.counting.patterns import count_patterns
from subdisc_sql.inference.cross_validation import Fold, FoldAssignment, cross_validate
from subdisc_sql.methods.auditing import limits
from subdisc_sql.methods.auditing.contingency import (
    Contingency,
    Factor,
    Places,
    named_cells,
    shares_class_with_cell,
    tabulate,
)
from subdisc_sql.methods.auditing.leak_test import AttackResult, AttackRule, LeakTest, attack_rules
from subdisc_sql.methods.auditing.options import FUZZY_METHODS, AuditOptions
from subdisc_sql.methods.evaluation.measures import score
from subdisc_sql.methods.figures.summary import recount, summarise
from subdisc_sql.methods.learners.registry import learner_named, resolve_options
from subdisc_sql.methods.search.task import Task
from subdisc_sql.model.options import Options
from subdisc_sql.progress import Deadline, progress_log
from subdisc_sql.results.rule_set import Rule, RuleSet
from subdisc_sql.sources.population import Population

# Far fewer than the rows that are shuffled together, so that the parts come out even.
_MOST_PARTS = 10_000


def look_up(
    population: Population,
    factors: Sequence[Factor],
    tables: Sequence[Places],
    leak_test: LeakTest,
    tries: int,
) -> Iterator[AttackResult]:
    """Guess each row's class from the others in its cell, for each of these tables."""
    for places, table in zip(tables, tabulate(population, factors, tables), strict=True):
        own = [factors[at] for at in places]
        in_pure_cell = partial(shares_class_with_cell, population, own[0])
        yield replace(
            score_lookup(table, leak_test, tries),
            method=f"a lookup by {' and '.join(each.title for each in own)}",
            columns=tuple(each.released for each in own),
            rules=cache(partial(_cell_rules, population, own, table, leak_test)),
            reads_order=any(each.is_position for each in own),
            exposes=in_pure_cell if own[0].least_rows > 1 else None,
        )


def score_lookup(table: Contingency, leak_test: LeakTest, tries: int) -> AttackResult:
    """Score a lookup table by leave-one-out validation, which takes nothing but its counts."""
    counts, shares = table.counts, leak_test.shares
    rows = counts * table.repeats[:, None]
    loss, smoothing = _least_loss(table, shares)
    scores = _scores(counts, shares, smoothing)
    others = counts.sum(axis=1, keepdims=True) - 1
    evidence = _log_bayes_factor(table, shares)

    # Cells such as households are each too small to stand out, yet together they may surely tell.
    are_telling = (
        limits.SMALL_CELL_ROWS * table.cells > rows.sum()
        and table.cells >= limits.FEWEST_SMALL_CELLS
        and evidence > math.log(tries / limits.ALPHA)
    )

    def flags(positives: Floats) -> Flags:
        likelihood = (positives + smoothing * shares) / (others + smoothing)
        is_likely = are_telling & (likelihood >= leak_test.needed_confidence)
        return np.asarray(is_likely | stands_out(positives, others, table.cells, leak_test))

    hits = (rows * flags(counts - 1)).sum(axis=0)
    misses = ((rows.sum(axis=1, keepdims=True) - rows) * flags(counts)).sum(axis=0)
    # A row is right if its class still leads its cell without it.
    runner_up, leader = np.sort(scores, axis=1)[:, -2:].T
    leading_rows = rows[np.arange(len(rows)), scores.argmax(axis=1)]
    entropy = -float(rows.sum(axis=0) @ np.log(shares))
    return AttackResult(
        "a lookup",
        right=float(leading_rows[leader - 1 > runner_up].sum()),
        flagged=hits + misses,
        hits=hits,
        tries=tries,
        # Leaving one row out does not undo the luck of being the most extreme of many cells.
        class_tries=tries * table.cells * len(shares),
        rows=float(rows.sum()),
        log_bayes_factor=evidence,
        information=max(0.0, 1 - loss / entropy),
    )


def _scores(counts: Floats, shares: Floats, smoothing: float) -> Floats:
    """How likely each class is in each cell, up to a factor. Of equals, the first leads."""
    return counts + smoothing * shares - 1e-9 * np.arange(len(shares))


def _least_loss(table: Contingency, shares: Floats) -> tuple[float, float]:
    """The lowest log loss, each row judged by the others in its cell, and its smoothing."""
    cells, classes = np.nonzero(table.counts)
    own, sizes = table.counts[cells, classes], table.counts.sum(axis=1)[cells]
    likelihood = (own - 1 + limits.PRIOR_ROWS * shares[classes]) / (sizes - 1 + limits.PRIOR_ROWS)
    losses = -np.log(likelihood) @ (own * table.repeats[cells])
    return float(losses.min()), float(limits.PRIOR_ROWS[losses.argmin(), 0])


def _log_bayes_factor(table: Contingency, shares: Floats) -> float:
    """How much likelier the table is if cells have Dirichlet rates than if all have `shares`.

    By Markov's inequality, chance gives a factor of x at most once in x times.
    """
    cells, classes = np.nonzero(table.counts)
    own, prior = table.counts[cells, classes], limits.PRIOR_ROWS * shares[classes]
    gains = gammaln(own + prior) - gammaln(prior) - own * np.log(shares[classes])
    costs = gammaln(table.counts.sum(axis=1) + limits.PRIOR_ROWS) - gammaln(limits.PRIOR_ROWS)
    factors = gains @ table.repeats[cells] - costs @ table.repeats
    return float(np.logaddexp.reduce(factors)) - math.log(len(factors))


def stands_out(positives: Floats, sizes: Floats, cells: int, leak_test: LeakTest) -> Flags:
    """Flag each cell and class whose lift is large, and beyond the luckiest of so many cells."""
    rate = np.clip(positives / np.maximum(sizes, 1), 0, 1)
    shares = leak_test.shares
    evidence = 2 * sizes * (rel_entr(rate, shares) + rel_entr(1 - rate, 1 - shares))
    needed = 2 * np.log(cells)
    return np.asarray((rate >= leak_test.needed_confidence) & (evidence >= needed))


def _cell_rules(
    population: Population,
    factors: Sequence[Factor],
    table: Contingency,
    leak_test: LeakTest,
    class_index: int | None,
) -> list[AttackRule]:
    """Turn cells into rules: those where the class stands out or, for None, all that lean."""
    codes, counts = named_cells(population, *factors)
    sizes = counts.sum(axis=1)
    if class_index is None:
        _, smoothing = _least_loss(table, leak_test.shares)
        classes = _scores(counts, leak_test.shares, smoothing).argmax(axis=1)
        chosen = counts[np.arange(len(counts)), classes] > sizes * leak_test.shares[classes]
    else:
        classes = np.full(len(counts), class_index)
        chosen = stands_out(counts, sizes[:, None], table.cells, leak_test)[:, class_index]
    rules = []
    for cell in np.flatnonzero(chosen):
        parts = [factor.conditions(code) for factor, code in zip(factors, codes[cell], strict=True)]
        if all(parts):
            index = int(classes[cell])
            rules.append(
                AttackRule(sum(parts, ()), index, int(sizes[cell]), int(counts[cell, index]))
            )
    return sorted(
        rules, key=lambda rule: rule.size * leak_test.shares[rule.class_index] - rule.positives
    )


@dataclass(frozen=True)
class TrainingSet:
    """Rows to learn from. Their columns are profiled once, for all learners.

    `_profiles` has those of each fold of the rows too, by its repeat and number.
    """

    population: Population
    audit: AuditOptions
    _fold: tuple[int, int] | None = None
    _profiles: dict[tuple[int, int] | None, Profile] = field(default_factory=dict)

    def of_fold(self, fold: Fold) -> "TrainingSet":
        return replace(self, population=fold.train, _fold=(fold.repeat, fold.number))

    def options(self, **own: object) -> Options:
        """The options of a learner that filters out no rule, and skips no column of the audit."""
        keep = [column.name for column in self.population.features]
        return resolve_options({**self.audit.mining, "raw": True, "keep": keep, **own})

    def learn(self, options: Options) -> RuleSet:
        task = Task(self.population, self._profile, options, Deadline(), explain=False)
        with self.population.engine.scratch_scope():
            return summarise(task, learner_named(options.method)(task))

    @property
    def _profile(self) -> Profile:
        if self._fold not in self._profiles:
            self._profiles[self._fold] = profile_columns(self.population, self.options())
        return self._profiles[self._fold]


def assign_folds(population: Population, audit: AuditOptions) -> FoldAssignment:
    """One shuffle that serves every attack, with slices as small as the formulas' sample."""
    size, folds = population.size, audit.folds
    slices = min(max(math.ceil(size / limits.MOST_FITTED_ROWS), 2), min(size, _MOST_PARTS) // folds)
    return FoldAssignment.of(population, folds, audit.seed, max(slices, 1))


@dataclass(frozen=True)
class LearnerTrial:
    """One learner on so many `rows`, with a confusion matrix for each fold."""

    options: Options
    rows: int
    confusions: Sequence[Floats]
    learn: Callable[[], RuleSet]

    @cached_property
    def rule_set(self) -> RuleSet:
        """A verdict needs only the folds, so an audit that shows no rules learns none."""
        return self.learn()

    @property
    def terms(self) -> int | None:
        return self.options.terms if self.options.method in FUZZY_METHODS else None

    @property
    def accuracies(self) -> list[float]:
        return [float(np.trace(each) / each.sum()) for each in self.confusions]

    def result(self, tries: int) -> AttackResult:
        """Pool the folds. Repeats test the same rows, so they add no confidence."""
        confusion = np.sum(self.confusions, axis=0)
        confusion *= self.rows / confusion.sum()
        return AttackResult(
            self.options.method,
            right=float(np.trace(confusion)),
            flagged=confusion.sum(axis=0),
            hits=np.diag(confusion),
            tries=tries,
            class_tries=tries * len(confusion),
            rules=lambda class_index: attack_rules(self.rule_set, class_index),
        )


def run_learners(everyone: TrainingSet, assignment: FoldAssignment) -> list[LearnerTrial]:
    """Learn each model of the grid, and cross-validate it once for each repeat.

    FArni and ARNI select no rule that gains under 0.2% of the rows, so a sample will do for them.
    Small groups are left to the tables and the subgroup search, which see every row.
    """
    audit, sampled = everyone.audit, assignment.sampled(limits.MOST_LEARNED_ROWS)
    is_sampled = sampled is not assignment
    taught = TrainingSet(sampled.training, audit) if is_sampled else everyone
    grid = [taught.options(method=method, terms=terms) for method, terms in grid_cells(audit)]

    def tested(fold: Fold) -> list[Floats]:
        progress_log.info("Testing the models, fold %d", fold.number)
        return [score(taught.of_fold(fold).learn(each), fold.test).confusion for each in grid]

    def learning(options: Options) -> Callable[[], RuleSet]:
        if not is_sampled:
            return partial(everyone.learn, options)
        # The sample is dropped with the folds, so this cannot wait.
        rule_set = recount(assignment.rows, taught.learn(options))
        return lambda: rule_set

    by_fold = cross_validate(sampled, tested, audit.repeats, side_by_side=not is_sampled).values()
    return [
        LearnerTrial(options, assignment.rows.size, [x[at] for x in by_fold], learning(options))
        for at, options in enumerate(grid)
    ]


def grid_cells(options: AuditOptions) -> list[tuple[str, int]]:
    """Each method with each number of terms, which crisp methods have no use for."""
    return [
        (method, terms)
        for method in options.method
        for terms in (options.terms if method in FUZZY_METHODS else options.terms[:1])
    ]


def search_subgroups(
    everyone: TrainingSet,
    assignment: FoldAssignment,
    leak_test: LeakTest,
    classes: Sequence[int],
    tries: int,
) -> AttackResult:
    """Search for a group that gives each class away, and count it on the held-out fold.

    A large table is first searched whole. If chance explains even the best groups there, they
    would not be found again in fewer rows, and the folds are spared.
    """
    labels = everyone.population.target.labels
    final = cache(lambda: _best_groups(everyone, leak_test, classes))

    def tested(fold: Fold) -> Floats:
        progress_log.info("Looking for groups that give a class away, fold %d", fold.number)
        rule_set = _best_groups(everyone.of_fold(fold), leak_test, classes)
        covered = count_patterns(rule_set, fold.test).by_rule.tally.rows
        found = np.zeros((2, len(labels)))
        for rule, rows in zip(rule_set.rules, covered, strict=True):
            index = labels.index(str(rule.target_class))
            found[:, index] += rows.sum(), rows[index]
        return found

    totals, is_large = np.zeros((2, len(labels))), assignment.rows.size > limits.MOST_LEARNED_ROWS
    if not (is_large and all(rule.p_adjusted == 1 for rule in final().rules)):
        totals = sum(cross_validate(assignment, tested, side_by_side=not is_large).values(), totals)
    flagged, hits = totals
    return AttackResult(
        "a subgroup search",
        right=None,
        flagged=flagged,
        hits=hits,
        tries=tries,
        class_tries=tries * len(labels),
        rules=lambda class_index: attack_rules(final(), class_index),
    )


def _best_groups(training: TrainingSet, leak_test: LeakTest, classes: Sequence[int]) -> RuleSet:
    """For each class, the best of the groups that are pure enough to give it away.

    A search has one least confidence, so it starts with the rarest class's. A commoner class
    whose best group then falls short of its own is searched for again.
    """
    labels = training.population.target.labels
    needed = dict(zip(labels, leak_test.needed_confidence.tolist(), strict=True))
    wanted = [labels[index] for index in classes]
    best: dict[str, Rule] = {}
    while True:
        least = min(needed[label] for label in wanted)
        options = training.options(
            # On a harmless release no bound prunes, so an exact search would be slow.
            method="beam",
            target_class=wanted[0] if len(wanted) == 1 else None,
            # WRAcc would prefer a broad group of little lift.
            quality="likelihood-ratio",
            min_confidence=least,
            min_size=limits.SMALLEST_SUBGROUP,
            top=1,
        )
        rule_set = training.learn(options)
        found = {str(rule.target_class): rule for rule in rule_set.rules}
        # A weak group still describes its class, if no purer one turns up.
        best = found | best | {label: found[label] for label in wanted if label in found}
        wanted = [
            label
            for label in wanted
            if label in found and needed[label] > max(found[label].confidence or 0, least)
        ]
        if not wanted:
            return replace(rule_set, rules=tuple(best.values()))
