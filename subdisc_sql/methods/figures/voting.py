"""Each rule's vote: what it adds to the prediction when it fires."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from subdisc_sql.arrays import Flags, Floats, Ints
from subdisc_sql.counting.patterns import Patterns, count_patterns
from subdisc_sql.inference.regression import LeastSquares, fit_multinomial
from subdisc_sql.methods.search.task import Draft, Task
from subdisc_sql.results.rule_set import Combine, RuleSet
from subdisc_sql.sources.population import Population


def with_votes(rule_set: RuleSet, task: Task, draft: Draft, covered: Floats) -> RuleSet:
    """Give each rule its votes. Those that the learner gave, and its default rule, are kept.

    `covered` is the weight under each rule, as [rules, classes].
    """
    if draft.drivers:
        return _with_intercepts(rule_set, draft)
    return VOTES[task.population.target.vote(task.options)](rule_set, task, draft, covered)


def _with_intercepts(rule_set: RuleSet, draft: Draft) -> RuleSet:
    if rule_set.is_numeric:
        return replace(
            rule_set, combine=draft.combine or Combine.ADD, intercept=draft.intercepts[0]
        )
    fitted = zip(rule_set.classes, draft.intercepts, strict=True)
    classes = tuple(replace(each, intercept=intercept) for each, intercept in fitted)
    return replace(rule_set, combine=Combine.SOFTMAX, classes=classes)


def _with_estimates(rule_set: RuleSet, *_: object) -> RuleSet:
    rules = tuple(
        replace(rule, votes=(rule_set.base(rule) if rule.mean is None else rule.mean,))
        for rule in rule_set.rules
    )
    return replace(rule_set, rules=rules, combine=Combine.AVERAGE)


def _with_additive_terms(rule_set: RuleSet, task: Task, draft: Draft, _: Floats) -> RuleSet:
    if not rule_set.rules:
        return _with_estimates(rule_set)
    fitted = fit_additive(task.population, rule_set, _patterns(rule_set, task, draft))
    terms = zip(rule_set.rules, fitted.tolist(), strict=True)
    rules = tuple(replace(rule, votes=(term,)) for rule, term in terms)
    return replace(rule_set, rules=rules, combine=Combine.ADD)


def _with_class_votes(rule_set: RuleSet, task: Task, draft: Draft, covered: Floats) -> RuleSet:
    classes, combine = rule_set.classes, rule_set.combine
    if draft.default_shares is not None:
        shares = zip(classes, draft.default_shares, strict=True)
        classes = tuple(replace(each, default_share=float(share)) for each, share in shares)
    is_open = draft.combine is None and not any(rule.votes for rule in rule_set.rules)
    if task.options.vote == "logistic" and is_open and 0 < len(rule_set.rules) <= MOST_RULES:
        votes, intercepts = fit_logistic(
            task.population, rule_set, _patterns(rule_set, task, draft)
        )
        fitted = zip(classes, intercepts.tolist(), strict=True)
        classes = tuple(replace(each, intercept=intercept) for each, intercept in fitted)
        combine = Combine.SOFTMAX
    else:
        votes = _distributions(covered, task.population.totals.weight, task.options.vote)
    rules = tuple(
        replace(rule, votes=rule.votes or tuple(derived))
        for rule, derived in zip(rule_set.rules, votes.tolist(), strict=True)
    )
    return replace(rule_set, rules=rules, classes=classes, combine=combine)


VOTES: Mapping[str, Callable[[RuleSet, Task, Draft, Floats], RuleSet]] = {
    **dict.fromkeys(("mean", "class-share", "counts", "logistic"), _with_class_votes),
    "estimate": _with_estimates,
    # Votes are fitted together with the drivers' steps. Without any, they are the estimates.
    "joint": _with_estimates,
    "additive": _with_additive_terms,
}


def _patterns(rule_set: RuleSet, task: Task, draft: Draft) -> Patterns:
    return draft.patterns or count_patterns(rule_set, task.population)


def _distributions(counts: Floats, totals: Floats, vote: str) -> Floats:
    counts = np.where(counts.any(axis=1, keepdims=True), counts, totals)
    if vote == "counts":
        return counts
    if vote == "class-share":
        counts = counts / np.maximum(totals, 1e-300)
    return np.asarray(counts / counts.sum(axis=1, keepdims=True))


def fit_additive(population: Population, rule_set: RuleSet, patterns: Patterns) -> Floats:
    """What each rule adds to the default rule's estimate, by weighted least squares."""
    target = population.target
    fired, sums = patterns.by_pattern()
    excess = (target.estimate(sums) - rule_set.default_votes[0]) / target.unit
    weights = target.precision(sums)
    known = np.isfinite(excess * weights) & (weights > 0)
    terms = LeastSquares.of(fired[known], weights[known], (excess * weights)[known]).coefficients
    return significant(terms * target.unit)


def significant(numbers: Floats) -> Floats:
    """Round, so that every engine and row order stores the same numbers."""
    kept = np.where(np.abs(numbers) < 1e-10 * np.abs(numbers).max(), 0, numbers)
    return np.reshape([float(f"{each:.9g}") for each in kept.flat], numbers.shape)


MOST_RULES = 500
# The prior precision of a weight. It keeps a rule that was never wrong from voting without limit.
_RIDGE = 1.0
_INTERCEPT_RIDGE = 1e-3
# Beside more rows than this, a double would lose the ridge.
_MOST_ROWS = 1e11


def fit_logistic(
    population: Population, rule_set: RuleSet, patterns: Patterns
) -> tuple[Floats, Floats]:
    """The votes [rules, classes], each for the rule's own class, and the intercepts [classes]."""
    fired = np.vstack([fires for _, fires in patterns.firing()])
    own = np.array([rule_set.labels.index(rule.target_class or "") for rule in rule_set.rules])
    weights, intercepts = logistic_weights(
        population, fired, own, patterns.classes, patterns.tally.weight
    )
    # Rounded, so that every engine and row order stores the same numbers.
    return weights.round(6)[:, None] * np.eye(population.class_count)[own], intercepts.round(6)


def logistic_weights(
    population: Population, fired: Flags, voted_for: Ints, classes: Ints, sizes: Floats
) -> tuple[Floats, Floats]:
    """The weights of some terms, which each vote for one class, and the classes' intercepts.

    `fired` is [groups, terms], for groups of rows that have these `classes` and `sizes`.
    """
    terms, unit = len(voted_for), np.eye(population.class_count)
    scale = population.weight_scale * min(1, _MOST_ROWS / population.size)
    inputs = np.hstack([fired, np.ones((len(fired), len(unit)))])
    ridge = np.append(np.full(terms, _RIDGE), np.full(len(unit), _INTERCEPT_RIDGE))
    counts = unit[classes] * sizes[:, None] * scale
    weights = fit_multinomial(inputs, np.vstack([unit[voted_for], unit]), counts, ridge)
    return weights[:terms], weights[terms:]
