"""Tables and brute-force answers for the learners that find one rule at a time."""

from contextlib import contextmanager

import numpy as np
from support.oracle import rows_of

import subdisc_sql as sd
from subdisc_sql.counting.features.profile import profile_columns
from subdisc_sql.counting.histograms.codebook import Codebook
from subdisc_sql.counting.histograms.counter import HistogramCounter
from subdisc_sql.methods.learners.registry import resolve_options
from subdisc_sql.sources.opening import open_source
from subdisc_sql.sources.targets import select_population

# A beam this wide holds every rule of one condition, so a search to depth 2 is exhaustive.
EXHAUSTIVE = {"depth": 2, "beam_width": 100, "min_support": 0, "negations": True}


def rule_set(frame, method, **options):
    return sd.mine(frame, target="y", method=method, **options).run.rule_set


@contextmanager
def counter_for(frame, **given):
    options = resolve_options({"method": "cn2", "target": "y", **given})
    with open_source(frame, {}) as relation:
        population = select_population(relation, options)
        yield HistogramCounter.of(
            population, Codebook.of(profile_columns(population, options), options)
        )


def coded_rows(frame, codebook, rule):
    rows = np.ones(len(frame), dtype=bool)
    for each in codebook.conditions(rule):
        rows &= rows_of(frame[each.column], each.operator.value, each.value)
    return rows


def class_counts(frame, rows):
    return np.array([(rows & (frame.y == label)).sum() for label in sorted(set(frame.y))])


def likelihood_ratio(counts, priors):
    pairs = zip(counts, priors, strict=True)
    return 2 * sum(n * np.log(n / (sum(counts) * prior)) for n, prior in pairs if n)
