"""The model that predicts: the drivers' steps and the listed rules, fitted together."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from subdisc_sql.arrays import Flags, Floats
from subdisc_sql.counting.patterns import Patterns, count_firings
from subdisc_sql.inference.families import Poisson
from subdisc_sql.inference.regression import LeastSquares, fit_glm, fit_quantile
from subdisc_sql.inference.sampling import Sample
from subdisc_sql.methods.figures.voting import logistic_weights, significant
from subdisc_sql.methods.fitting import limits
from subdisc_sql.model.conditions import Conjunction
from subdisc_sql.queries.build import literal, sql
from subdisc_sql.results.rule_set import Combine
from subdisc_sql.sources.distributions import log_bucket
from subdisc_sql.sources.population import Population
from subdisc_sql.targets.base import Percentile

# Rows are merged if their distances from the overall percentile differ by about 6%.
_BUCKETS_PER_LOG = 16


class Voter(NamedTuple):
    """Some rows, and the classes that they vote for. Steps have the number of their `driver`."""

    conditions: Conjunction
    classes: tuple[int, ...]
    driver: int | None = None


class Weights(NamedTuple):
    """`votes` is [voters, classes], with one class for a number. Each driver's average zero.

    Under `MULTIPLY` they are logs. `has_estimate` says whether the target has a figure for each
    voter's rows.
    """

    votes: Floats
    intercepts: Floats
    combine: Combine
    has_estimate: Flags


def fit_weights(population: Population, sample: Sample, voters: Sequence[Voter]) -> Weights:
    """Fit log odds, or a number's terms or factors, to the sample's rows."""
    drawn, target = sample.population, population.target
    scores, bucket = {}, None
    if asked := target.percentile:
        bucket = log_bucket(sql(":x - :cut", x=asked.number, cut=asked.overall), _BUCKETS_PER_LOG)
        scores = {"number": asked.number}
    elif not target.labels:
        exposure = target.exposure(population.means) or literal(1)
        scores = {"pull": target.score_fields(population.means)["score"]}
        scores["exposure"] = sql("GREATEST(:x, 0)", x=exposure)
    patterns = count_firings([each.conditions for each in voters], drawn, bucket, also=scores)
    fired = np.vstack([fires for _, fires in patterns.firing()])
    sizes = patterns.tally.weight / sample.shares[patterns.classes]
    if target.labels:
        votes, intercepts = _log_odds(population, patterns, fired, sizes, voters)
        combine = Combine.SOFTMAX
    elif asked:
        votes, intercepts, combine = _percentiles(asked, patterns, fired, voters)
    else:
        votes, intercepts, combine = _amounts(population, patterns, fired, voters)
    for driver in {each.driver for each in voters} - {None}:
        steps = np.array([each.driver == driver for each in voters])
        mean = np.average(votes[steps], axis=0, weights=sizes @ fired[:, steps] + 1e-300)
        votes[steps], intercepts = votes[steps] - mean, intercepts + mean
    has_estimate = target.has_estimate(patterns.by_rule)
    if target.labels:
        return Weights(votes.round(6), intercepts.round(6), combine, has_estimate)
    if combine is Combine.MULTIPLY:
        return Weights(votes.round(6), significant(np.exp(intercepts)), combine, has_estimate)
    # Far from zero, the intercept needs as many decimals as the votes have.
    decimals = 8 - math.floor(math.log10(np.abs(votes).max() or 1))
    intercepts = np.array([round(each, decimals) for each in intercepts.tolist()])
    return Weights(significant(votes), intercepts, combine, has_estimate)


def _log_odds(
    population: Population, patterns: Patterns, fired: Flags, sizes: Floats, voters: Sequence[Voter]
) -> tuple[Floats, Floats]:
    terms = [
        (at, index) for at, each in enumerate(voters) if _votes(each) for index in each.classes
    ]
    places, classes = np.array(terms).T
    weights, intercepts = logistic_weights(
        population, fired[:, places], classes, patterns.classes, sizes
    )
    votes = np.zeros((len(voters), population.class_count))
    votes[places, classes] = weights
    return votes, intercepts


def _amounts(
    population: Population, patterns: Patterns, fired: Flags, voters: Sequence[Voter]
) -> tuple[Floats, Floats, Combine]:
    """Regress the rows' scores on their exposures, as few patterns have their own estimate.

    The terms of an amount that is never negative multiply instead, if that clearly fits better.
    Those of a hazard always do.
    """
    totals, exposures = patterns.sums[:, -2:].T
    places, design = _design(fired, voters)
    target, votes = population.target, np.zeros((len(voters), 1))
    mean, added = (
        target.overall(population.everything) or 0,
        LeastSquares.of(design, exposures, totals),
    )
    if target.lowest >= 0 and mean > 0:
        # Each pattern's total, with the mean as its unit, on weights that add up to the rows.
        sums = np.array([exposures, np.maximum(exposures + totals * target.unit / mean, 0)])
        sums *= population.weight_scale
        fit = fit_glm(Poisson(), design, sums, limits.RIDGE, np.zeros(design.shape[1]), 0)
        scores = np.expm1(fit.linear_predictor) * mean / target.unit
        explained = scores @ (2 * totals - exposures * scores)
        if target.follow_up or explained > added.explained * (1 + limits.LEAST_GAIN_OF_FACTORS):
            votes[places, 0] = fit.coefficients[1:]
            return votes, fit.coefficients[:1] + np.log(mean), Combine.MULTIPLY
    terms = added.coefficients * target.unit
    votes[places, 0] = terms[1:]
    return votes, terms[:1] + mean, Combine.ADD


def _percentiles(
    asked: Percentile, patterns: Patterns, fired: Flags, voters: Sequence[Voter]
) -> tuple[Floats, Floats, Combine]:
    """Quantile regression, on groups of rows that are also alike in their number.

    The log of a percentile is the percentile of the logs, so its terms may multiply.
    """
    places, design = _design(fired, voters)
    weights = patterns.tally.weight
    means = patterns.sums[:, -1] / weights
    fitted = fit_quantile(
        design, weights, np.log(means) if asked.multiplies else means, asked.level
    )
    votes = np.zeros((len(voters), 1))
    votes[places, 0] = fitted[1:]
    return votes, fitted[:1], Combine.MULTIPLY if asked.multiplies else Combine.ADD


def _design(fired: Flags, voters: Sequence[Voter]) -> tuple[list[int], Floats]:
    """The voters that get a term, and the design. Its intercept stands for each first step."""
    drivers = [each.driver for each in voters]
    places = [
        at
        for at, each in enumerate(voters)
        if _votes(each) and (each.driver is None or drivers.index(each.driver) < at)
    ]
    return places, np.column_stack([np.ones(len(fired)), fired[:, places]])


def _votes(voter: Voter) -> bool:
    """A rule of one condition only repeats some steps of a driver."""
    return voter.driver is not None or len(voter.conditions) > 1
