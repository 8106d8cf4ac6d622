"""One mining run, from a population to rules with their figures."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from subdisc_sql.columns import needed, value_text
from subdisc_sql.counting.features.derived_columns import profile_with_derived
from subdisc_sql.counting.features.profile import Categories, Profile
from subdisc_sql.counting.features.related_columns import with_related_features
from subdisc_sql.methods.figures.breakdown import with_breakdowns
from subdisc_sql.methods.figures.leakage import leakage_notes
from subdisc_sql.methods.figures.remarks import Finding, Outline, remarks
from subdisc_sql.methods.figures.summary import summarise
from subdisc_sql.methods.learners.registry import learner_named, without_idle
from subdisc_sql.methods.search.space import warn_if_long
from subdisc_sql.methods.search.task import Draft, Task
from subdisc_sql.model.messages import Message
from subdisc_sql.model.methods import METHODS
from subdisc_sql.model.options import Options
from subdisc_sql.progress import Deadline, progress_log
from subdisc_sql.results.rule_set import RuleSet, Run
from subdisc_sql.sources.population import Population, one_spelling_each

_MOST_KNOWN_CATEGORIES = 200


def mine_population(
    population: Population,
    options: Options,
    *,
    explain: bool = True,
    learn: Callable[[Task], Draft] | None = None,
) -> Run:
    """Learn everything, cut points included, from these rows alone.

    Without `explain`, rules come with no contributions, overlaps or alternatives, which
    cross-validation has no use for. `learn` takes the place of the method's search.
    """
    if not METHODS[options.method].takes_numeric_target:
        population.target.require_classes(options.method)
    options, idle_notes = without_idle(replace(options, **population.target.settings(options)))
    if explain and not learn:
        warn_if_long(population, options)
    deadline = Deadline(options.time_limit)
    relation = population.relation
    with population.engine.scratch_scope():
        counted = population if learn else with_related_features(population, options)
        progress_log.info("Profiling %d columns", len(counted.features))
        counted, nuisances = _adjusted(one_spelling_each(counted), options)
        counted, profile = profile_with_derived(counted, options)
        task = Task(counted, profile, options, deadline, explain)
        draft = (learn or learner_named(options.method))(task)
        progress_log.info("Counting the figures of %d rules", len(draft.rules))
        rule_set = summarise(task, draft)
        leakage = leakage_notes(task, rule_set, draft.sample)
        outline = Outline(bool(rule_set.rules), nuisances, counted.everything, counted.means)
        on_target = [*remarks(counted.target, options, outline)]
        if explain and not options.holdout:
            rule_set = with_breakdowns(rule_set, counted, options, profile)
    # The user's own columns may serve the target or the filter, if no rule.
    wanted = [*rule_set.columns, *(each.name for each in relation.derived)]
    rule_set = replace(rule_set, derived=needed(counted.relation.derived, wanted))
    resolved = replace(options, target=population.target.name)
    notes = [*relation.notes, *counted.notes, *idle_notes, *leakage, *draft.notes]
    notes += [*on_target, *relation.nan_notes(profile.nan_columns.intersection(rule_set.columns))]
    if deadline.was_hit:
        notes.append(
            Message("The time limit cut the search short: these are the best rules so far.")
        )
    return Run(
        rule_set,
        method=options.method,
        source=relation.description,
        population=relation.source_sql(population.condition),
        options=resolved.to_dict(),
        read_options=relation.read_options,
        source_version=relation.version,
        exact=draft.exact and not deadline.was_hit,
        timed_out=deadline.was_hit,
        skipped=(*counted.skipped, *task.profile.skipped),
        rows_without_target=population.rows_without_target,
        categories=_known_categories(task.profile, rule_set),
        notes=tuple(notes),
    )


def _adjusted(population: Population, options: Options) -> tuple[Population, list[Finding | None]]:
    """The population ready for an effect or a slope, and the first rule on each nuisance."""
    if not population.target.nuisances:
        return population, []
    from subdisc_sql.methods.adjustment import adjusted
    from subdisc_sql.methods.experiments import with_comparable_arms
    from subdisc_sql.methods.learners.fitted import fitted_rules

    def fit(nuisance: Population, own: Options) -> RuleSet:
        # A faint rule would take next to nothing out.
        learn = partial(fitted_rules, adaptive_sample_size=False)
        return mine_population(nuisance, own, explain=False, learn=learn).rule_set

    if arm := population.target.arm:
        population = with_comparable_arms(population, arm, options)
    return adjusted(population, options, fit)


def _known_categories(profile: Profile, rule_set: RuleSet) -> dict[str, tuple[str, ...]]:
    used = rule_set.columns.keys() - {each.name for each in rule_set.derived}
    return {
        each.column.name: tuple(map(value_text, each.values))
        for each in profile.columns
        if isinstance(each, Categories)
        and each.column.name in used
        and each.distinct <= _MOST_KNOWN_CATEGORIES
        # Values that are mostly one row each, such as names, are source data.
        and np.median(each.counts.sum(axis=1)) > 1
    }
