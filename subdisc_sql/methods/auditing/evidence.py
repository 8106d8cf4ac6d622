"""What may be shown of an assessment. `--min-cell` is applied here, and never hides a leak."""

from collections import defaultdict
from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np

from subdisc_sql.counting.bins import RangeBins
from subdisc_sql.methods.auditing import limits
from subdisc_sql.methods.auditing.assessment import Assessment
from subdisc_sql.methods.auditing.attacks import LearnerTrial
from subdisc_sql.methods.auditing.contingency import count_by_bin
from subdisc_sql.methods.auditing.leak_test import AttackResult, AttackRule
from subdisc_sql.methods.auditing.people import People
from subdisc_sql.methods.evaluation.interpretability import interpretability
from subdisc_sql.methods.prediction.new_rows import scored_relation
from subdisc_sql.methods.prediction.outputs import write_file
from subdisc_sql.methods.prediction.scoring import added_names
from subdisc_sql.model.conditions import Conjunction, Operator, describe, predicate
from subdisc_sql.queries.build import (
    Sql,
    aliased,
    all_of,
    any_of,
    case,
    column,
    literal,
    named,
    sql,
)
from subdisc_sql.results.audit import (
    AuditedModel,
    ClassRisk,
    Formula,
    HistogramBar,
    Memberships,
    Presence,
    ShownRule,
    TermShape,
)
from subdisc_sql.results.rule_set import RuleSet
from subdisc_sql.sources.object_stores import Destination
from subdisc_sql.sources.population import Population

_BARS = 20


@dataclass(frozen=True, eq=False)
class Evidence:
    """Turns an assessment into the rules, models and risks that an audit may show."""

    assessment: Assessment
    nan_columns: Container[str]
    people: People

    @property
    def explaining_trial(self) -> LearnerTrial | None:
        """The model that shows the leak best: in fuzzy words if that will do, then the shortest."""
        floor = self.assessment.by_rules.inference.accuracy - limits.NEAR_STRONGEST
        trials = [
            trial
            for trial, attack in self._tried
            if (found := self.assessment.leak_test.accuracy(attack)).leak
            and found.accuracy >= floor
        ]
        return min(
            trials,
            key=lambda trial: (trial.terms is None, interpretability(trial.rule_set).trl),
            default=None,
        )

    @cached_property
    def leaking_rules(self) -> list[tuple[AttackResult, AttackRule]]:
        """The rules behind the accuracy, if that leaks, then those of each class that they miss."""
        assessment, leak_test = self.assessment.by_rules, self.assessment.leak_test
        found = []
        if assessment.inference.leak:
            explaining = self.explaining_trial
            attacks = (attack for trial, attack in self._tried if trial is explaining)
            attack = next(attacks, assessment.strongest)
            found = [(attack, rule) for rule in attack.rules(None)]
        disclosed = {rule.class_index for _, rule in found if leak_test.discloses(rule)}
        for index, attack in assessment.singled_out.items():
            if index not in disclosed:
                found += [
                    (attack, rule) for rule in attack.rules(index) if leak_test.discloses(rule)
                ]
        return found

    def show(self, found: Sequence[tuple[AttackResult, AttackRule]]) -> list[ShownRule]:
        """Word the rules, leaving out each that is right about fewer than `--min-cell` people."""
        are_enough = self._are_enough([rule for _, rule in found])
        return [self._rule(rule, each.method) for each, rule in compress(found, are_enough)]

    def formulas(self) -> list[Formula]:
        """The formulas that give the value, or that leak where they fit closely or no rule does."""
        assessment = self.assessment
        return [
            each.formula
            for each in assessment.formulas
            if each.formula.leak
            or (
                assessment.leak_test.leaks(each.result)
                and (each.formula.explained > limits.CLOSE_FIT or not assessment.by_rules.leak)
            )
        ]

    def memberships(self) -> tuple[Memberships, ...]:
        """The terms of the model that explains the leak or, if it is crisp, the best fuzzy one."""
        assessment, explaining = self.assessment, self.explaining_trial
        fuzzy = [trial for trial in assessment.trials if trial.rule_set.terms]
        if not fuzzy:
            return ()
        trial = max(fuzzy, key=lambda each: (each is explaining, sum(each.accuracies)))
        return _memberships(trial.rule_set, assessment.secret.population, self._safe_rows)

    def models(self) -> list[AuditedModel]:
        return [self._model(trial, attack) for trial, attack in self._tried]

    def class_risks(self) -> list[ClassRisk]:
        """The risk to each class that has at least `--min-cell` people."""
        sizes = self.assessment.leak_test.sizes.astype(int).tolist()
        whole = [AttackRule((), index, rows, rows) for index, rows in enumerate(sizes)]
        shown = compress(whole, self._are_enough(whole))
        return [self._class_risk(each.class_index) for each in shown]

    def presence(self) -> Presence:
        found = self.assessment
        return Presence(found.status, found.inference, tuple(self.class_risks()))

    @cached_property
    def _safe_rows(self) -> int:
        return self.people.rows_of_enough(self.assessment.leak_test.options.min_cell)

    def _are_enough(self, rules: Sequence[AttackRule]) -> list[bool]:
        """Whether each is right about `--min-cell` people. Mostly its rows already settle that."""
        least = self.assessment.leak_test.options.min_cell
        population = self.assessment.secret.population
        doubtful = [each for each in rules if least <= each.positives < self._safe_rows]
        tests = [
            all_of(
                [
                    predicate(each.conditions, nan_columns=self.nan_columns),
                    population.class_tests[each.class_index],
                ]
            )
            for each in doubtful
        ]
        found = dict(
            zip(doubtful, replace(self.people, rows=population).counts(tests), strict=True)
        )
        return [found.get(each, each.positives) >= least for each in rules]

    @property
    def _tried(self) -> list[tuple[LearnerTrial, AttackResult]]:
        return list(zip(self.assessment.trials, self.assessment.attacks, strict=False))

    def _rule(self, rule: AttackRule, method: str) -> ShownRule:
        population = self.assessment.secret.population
        label = population.target.labels[rule.class_index]
        test = predicate(rule.conditions, nan_columns=self.nan_columns)
        confidence = rule.positives / rule.size
        return ShownRule(
            text=f"{describe(rule.conditions)} -> {population.target.name} is {label}",
            predicate=population.relation.source_sql(test),
            population=population.relation.source_sql(population.condition),
            method=method,
            target_class=label,
            columns=tuple(dict.fromkeys(each.column for each in rule.conditions)),
            size=rule.size,
            positives=rule.positives,
            confidence=confidence,
            lift=confidence / float(self.assessment.leak_test.shares[rule.class_index]),
        )

    def _model(self, trial: LearnerTrial, attack: AttackResult) -> AuditedModel:
        inference = self.assessment.leak_test.accuracy(attack)
        reading = interpretability(trial.rule_set)
        found = [(attack, rule) for rule in attack.rules(None)]
        rules = self.show(found)
        return AuditedModel(
            method=attack.method,
            classes=inference.classes,
            terms=trial.terms,
            baseline=inference.baseline,
            accuracy=inference.accuracy,
            accuracy_best=max(trial.accuracies),
            interval=inference.interval,
            nor=reading.nor,
            trl=reading.trl,
            arl=reading.arl,
            nauck=reading.nauck,
            nauck_complexity=reading.comp,
            nauck_partition=reading.part,
            nauck_coverage=reading.cov,
            rules=tuple(rules),
            withheld_rules=len(found) - len(rules),
        )

    def _class_risk(self, index: int) -> ClassRisk:
        assessment, leak_test, secret = (
            self.assessment,
            self.assessment.leak_test,
            self.assessment.secret,
        )
        rows, share = int(leak_test.sizes[index]), float(leak_test.shares[index])
        risk = ClassRisk(
            label=secret.population.target.labels[index],
            classes=len(leak_test.sizes),
            range=secret.ranges[index] if secret.ranges else None,
            rows=rows,
            share=share,
            leak=index in assessment.singled_out,
        )
        attack = assessment.singled_out.get(index) or assessment.best_for(index)
        bound = float(leak_test.lift_bounds(attack)[index])
        if bound <= 1 or attack.hits[index] < self._safe_rows:
            return risk
        confidence = float(attack.hits[index] / attack.flagged[index])
        return replace(
            risk,
            found_by=attack.method,
            confidence=confidence,
            lift=confidence / share,
            lift_low=bound,
            recall=min(float(attack.hits[index]) / (share * (attack.rows or rows / share)), 1.0),
        )


def _memberships(
    rule_set: RuleSet, population: Population, min_cell: int
) -> tuple[Memberships, ...]:
    used = [each.column for rule in rule_set.rules for each in rule.conditions if each.term]
    shown = []
    for name in dict.fromkeys(used):
        terms = tuple(
            TermShape(term.label, term.left, term.peak, term.right)
            for each in rule_set.terms
            if each.column == name and (term := each.term) and term.peak is not None
        )
        if terms:
            bars = _histogram(population, name, terms[0].peak, terms[-1].peak, min_cell)
            shown.append(Memberships(name, terms, bars))
    return tuple(shown)


def _histogram(
    population: Population, name: str, low: float, high: float, min_cell: int
) -> tuple[HistogramBar, ...]:
    """Equal bars from the first peak to the last, joined until each holds `min_cell` rows."""
    edges = [float(f"{edge:.12g}") for edge in np.linspace(low, high, _BARS + 1)]
    bins = RangeBins(population.relation.column(name), tuple(edges[1:-1]))
    sizes = count_by_bin(population, bins).sum(axis=1)
    bars: list[HistogramBar] = []
    for index in range(_BARS):
        bars.append(HistogramBar(edges[index], edges[index + 1], int(sizes[index])))
        if len(bars) > 1 and bars[-2].rows < min_cell:
            _join_last(bars)
    if len(bars) > 1 and bars[-1].rows < min_cell:
        _join_last(bars)
    return tuple(bar for bar in bars if bar.rows >= min_cell)


def _join_last(bars: list[HistogramBar]) -> None:
    before, last = bars[-2:]
    bars[-2:] = [HistogramBar(before.low, last.high, before.rows + last.rows)]


def write_exposed(evidence: Evidence, names: Sequence[str], path: Destination) -> int:
    """Write these columns of the rows that the leaking attacks get right, and the `inferred` class.

    A model's rules decide together. Any other rule exposes the rows of its class that it covers.
    """
    assessment, trial = evidence.assessment, evidence.explaining_trial
    population = assessment.secret.population
    relation, target = population.relation, population.target
    label = case(list(zip(population.class_tests, map(literal, target.labels), strict=True)))
    own = {rule.conditions for rule in trial.rule_set.rules} if trial else set()
    others = [
        (rule.conditions, rule.class_index)
        for _, rule in evidence.leaking_rules
        if rule.conditions not in own
    ]
    is_right = _rules_are_right(population, others, evidence.nan_columns)
    needed = [each for each in evidence.formulas() if each.leak or not assessment.by_rules.leak]
    attacks = [each.result for each in assessment.formulas if each.formula in needed[:1]]
    attacks += filter(assessment.leak_test.leaks, assessment.lookups)
    is_right += [each.exposes() for each in attacks if each.exposes]
    rows = sql("SELECT * FROM :source", source=relation.source)
    if trial:
        rows = scored_relation(trial.rule_set, relation)
        taken = [each.name for each in relation.columns]
        predicted, *_, fired = added_names(trial.rule_set, taken, population.engine.dialect)
        # Where no rule fires the prediction is a plain guess, which exposes nobody.
        test = ":fired <> '' AND CAST(:predicted AS TEXT) = :label"
        is_right.append(sql(test, fired=column(fired), predicted=column(predicted), label=label))
    query = sql(
        "SELECT :fields, :inferred FROM :rows WHERE :known AND :is_right",
        fields=list(map(column, names)),
        inferred=named(label, relation.unused_name("inferred")),
        rows=aliased(rows),
        known=population.condition,
        is_right=any_of(is_right),
    )
    return write_file(population.engine, query, path)


def _rules_are_right(
    population: Population, rules: Sequence[tuple[Conjunction, int]], nan_columns: Container[str]
) -> list[Sql]:
    """Tests for (conditions, class). Rules that differ only in a last value share an IN list."""
    tests = []
    values: dict[tuple[Conjunction, str, int], list[Sql]] = defaultdict(list)
    for conditions, index in rules:
        last = conditions[-1]
        if last.operator is Operator.EQUALS:
            values[conditions[:-1], last.column, index].append(literal(last.value))
        else:
            tests.append((predicate(conditions, nan_columns=nan_columns), index))
    for (others, name, index), listed in values.items():
        is_listed = sql(":x IN (:listed)", x=column(name), listed=listed)
        tests.append((all_of([predicate(others, nan_columns=nan_columns), is_listed]), index))
    return [all_of([test, population.class_tests[index]]) for test, index in tests]
