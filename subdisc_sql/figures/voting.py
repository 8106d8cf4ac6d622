"""Each rule's vote: what it adds to the prediction when it fires."""

from dataclasses import replace

import numpy as np

from subdisc_sql.arrays import Floats
from subdisc_sql.figures.logistic import MOST_RULES, fit_logistic
from subdisc_sql.figures.rule_counts import RuleCounts
from subdisc_sql.rules.rule_set import Combine, RuleSet
from subdisc_sql.search.task import Draft, Task


def with_votes(rule_set: RuleSet, task: Task, draft: Draft, counted: RuleCounts) -> RuleSet:
    """Votes and a default rule that the learner gave are kept."""
    if rule_set.is_numeric:
        rules = tuple(replace(rule, votes=(rule.mean or 0.0,)) for rule in rule_set.rules)
        return replace(rule_set, rules=rules, combine=Combine.AVERAGE)
    classes, combine = rule_set.classes, rule_set.combine
    if draft.default_shares is not None:
        shares = zip(classes, draft.default_shares, strict=True)
        classes = tuple(replace(each, default_share=float(share)) for each, share in shares)
    is_open = draft.combine is None and not any(rule.votes for rule in rule_set.rules)
    if task.options.vote == "logistic" and is_open and 0 < len(rule_set.rules) <= MOST_RULES:
        votes, intercepts = fit_logistic(task.population, rule_set)
        fitted = zip(classes, intercepts.tolist(), strict=True)
        classes = tuple(replace(each, intercept=intercept) for each, intercept in fitted)
        combine = Combine.SOFTMAX
    else:
        votes = _distributions(counted.own.weight, task.population.totals.weight, task.options.vote)
    rules = tuple(
        replace(rule, votes=rule.votes or tuple(derived))
        for rule, derived in zip(rule_set.rules, votes.tolist(), strict=True)
    )
    return replace(rule_set, rules=rules, classes=classes, combine=combine)


def _distributions(counts: Floats, totals: Floats, vote: str) -> Floats:
    counts = np.where(counts.any(axis=1, keepdims=True), counts, totals)
    if vote == "counts":
        return counts
    if vote == "class-share":
        counts = counts / np.maximum(totals, 1e-300)
    return np.asarray(counts / counts.sum(axis=1, keepdims=True))
