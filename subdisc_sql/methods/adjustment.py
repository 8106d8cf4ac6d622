"""Taking out of a target's score what other columns explain of its nuisances.

An effect or a slope is then not confused with a segment where the outcome is merely high.
"""

from collections.abc import Callable
from dataclasses import replace

from sqlglot import exp

from subdisc_sql.columns import Kind
from subdisc_sql.engines.dialects.recipes import expressions, substituted
from subdisc_sql.methods.figures.remarks import Finding
from subdisc_sql.methods.learners.registry import resolve_options
from subdisc_sql.model.conditions import columns_read, predicate
from subdisc_sql.model.options import Options
from subdisc_sql.queries.build import Sql, case, folded, literal
from subdisc_sql.results.rule_set import RuleSet
from subdisc_sql.sources.population import Population

_SHARED_OPTIONS = ("keep", "categorical", "time_limit")
# A false rule on the arm would cast doubt on a sound experiment, so the level is a strict one.
NUISANCE_LEVEL = 0.01


def adjusted(
    population: Population, options: Options, fit: Callable[[Population, Options], RuleSet]
) -> tuple[Population, list[Finding | None]]:
    """The population with its target's score adjusted, and the first rule for each nuisance."""
    own = nuisance_options(options)
    fits = [fit(replace(population, target=each), own) for each in population.target.nuisances]
    predictions = [_prediction(rule_set, population) for rule_set in fits]
    target = population.target.adjusted(predictions)
    return replace(population, target=target), [*map(_first_finding, fits)]


def nuisance_options(options: Options) -> Options:
    shared = {name: getattr(options, name) for name in _SHARED_OPTIONS}
    return resolve_options({**shared, "direction": "both", "significance": NUISANCE_LEVEL})


def _first_finding(rule_set: RuleSet) -> Finding | None:
    if not rule_set.rules:
        return None
    rule = rule_set.rules[0]
    columns = tuple(columns_read(rule.conditions))
    return Finding(rule.brief, rule.mean or 0, rule_set.base(rule), columns)


def _prediction(rule_set: RuleSet, population: Population) -> Sql:
    """The sum of the drivers' and the rules' terms, on the source's columns."""
    # Rounded, so that no score hangs on the order of summation.
    base = round(float(rule_set.baseline), 6)
    floats = {name for name, kind in rule_set.columns.items() if kind is Kind.FLOAT}
    terms = (
        case([(test, literal(round(rule.votes[0], 6)))], literal(0))
        for rule in rule_set.voters
        for test in [predicate(rule.conditions, nan_columns=floats)]
    )
    lacking = (each for each in rule_set.derived if not population.relation.has_column(each.name))
    derived = expressions(lacking, population.engine.dialect)
    return substituted(folded(exp.Add, [literal(base), *terms]), derived)
