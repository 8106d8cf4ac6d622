"""From a tree's paths to a few short rules."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from subdisc_sql.counting.contest import Contest
from subdisc_sql.counting.fuzzy_cells import Premise
from subdisc_sql.learners.fuzzy_induction import Candidate, Cost, Induction

_MOST_CANDIDATES = 200
# A rule must put right this share of the rows.
_LEAST_GAIN = 0.002


def shortened(induction: Induction, rules: Sequence[Candidate], cost: Cost) -> list[Candidate]:
    """Drop each rule's conditions, cheapest first, while its cost does not rise.

    A rule keeps one condition, and equal rules merge. Each round is one statement.
    """
    finished: list[Candidate] = []
    pending = _distinct(rules)
    while any(len(rule.premise) > 1 for rule in pending) and not induction.task.deadline.passed():
        premises = sorted({each for rule in pending for each in _one_shorter(rule.premise)})
        counted = induction.counter.count(premises)
        places, costs = {premise: at for at, premise in enumerate(premises)}, cost(counted)
        improved: list[Candidate] = []
        for rule, own_cost in zip(pending, induction.costs(pending, cost), strict=True):
            options = [places[each] for each in _one_shorter(rule.premise)]
            theirs = costs[options, rule.class_index]
            if options and theirs.min() <= own_cost:
                best = options[theirs.argmin()]
                improved.append(Candidate(premises[best], rule.class_index, counted[best]))
            else:
                finished.append(rule)
        pending = _distinct(improved)
    return _distinct(finished + pending)


def selected(induction: Induction, candidates: Sequence[Candidate]) -> list[Candidate]:
    """Add the rule that classifies most further training rows rightly, until none is worth it.

    A row on which no rule fires counts as guessed at random. Each round is one statement.
    """
    distinct = _distinct(candidates)
    ranked = sorted(
        zip(distinct, induction.costs(distinct, induction.impurities), strict=True),
        key=lambda pair: (pair[1], len(pair[0].premise), pair[0].premise),
    )
    rules = [rule for rule, _ in ranked[:_MOST_CANDIDATES]]
    if not rules or induction.task.deadline.passed():
        return rules
    votes = np.array([induction.votes(rule) for rule in rules])
    classes = votes.shape[1]
    # [true class, prediction]: the chance of being right.
    credit = np.column_stack([np.eye(classes), induction.everything.truths])
    change = credit.T[votes.argmax(axis=1)][:, :, None] - credit
    with induction.task.population.engine.scratch_scope():
        contest = Contest(induction.counter.rows, [rule.premise for rule in rules], votes)
        while not induction.task.deadline.passed():
            won = contest.takeovers
            gains = (won * change).sum(axis=(1, 2)).round(6)
            # A gain within one standard error of the rows that change hands may well be luck.
            luck = np.sqrt((won * change**2).sum(axis=(1, 2))).round(6)
            is_worthwhile = gains > np.maximum(luck, _LEAST_GAIN * induction.everything.size)
            if not is_worthwhile.any():
                break
            contest.choose(int(np.where(is_worthwhile, gains, -np.inf).argmax()))
    return [rules[at] for at in contest.chosen]


def _one_shorter(premise: Premise) -> list[Premise]:
    return [premise[:at] + premise[at + 1 :] for at in range(len(premise)) if len(premise) > 1]


def _distinct(rules: Sequence[Candidate]) -> list[Candidate]:
    """The rules that have conditions, each once, with its conditions in column order."""
    ordered = [replace(rule, premise=tuple(sorted(rule.premise))) for rule in rules if rule.premise]
    return list({(rule.premise, rule.class_index): rule for rule in ordered}.values())
