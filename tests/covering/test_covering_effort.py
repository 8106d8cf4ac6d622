"""Speed is guarded by counting statements and rows, which a busy machine does not change."""

import numpy as np
import pandas as pd
import pytest
from support.covering import rule_set

from subdisc_sql.counting.histograms.counter import HistogramCounter
from subdisc_sql.methods.learners.refinement import Refinements

ROWS = 2_000


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({name: rng.integers(0, 4, ROWS) for name in "abcdefgh"})
    score = (frame[list("abcde")] > 0).sum(axis=1) + rng.normal(0, 0.4, ROWS)
    return frame.assign(y=np.where(score > 4.5, "yes", "no"))


@pytest.fixture
def counted(monkeypatch):
    """The rows that each statement counted by cell."""
    sizes, overlaps = [], HistogramCounter.overlaps

    def watched(counter, *arguments):
        found = overlaps(counter, *arguments)
        sizes.append(found.measures[0].sum() / len(counter.codebook.columns))
        return found

    monkeypatch.setattr(HistogramCounter, "overlaps", watched)
    return sizes


def test_ripper_adds_several_conditions_for_each_statement(frame, counted, monkeypatch):
    steps, refine = [], Refinements.of
    monkeypatch.setattr(Refinements, "of", lambda *given: steps.append(given) or refine(*given))
    assert rule_set(frame, "ripper", top=2).rules
    assert 0 < len(counted) < 0.6 * len(steps)


def test_cn2_counts_the_whole_table_once_and_takes_a_statement_for_each_level(frame, counted):
    rules = rule_set(frame, "cn2", target_class="yes", top=3, depth=3).rules
    assert len(rules) == 3
    assert counted.count(ROWS) == 1
    # The empty rule, then for each rule two levels and its removal.
    assert len(counted) <= 1 + 3 * 3
