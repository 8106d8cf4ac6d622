"""Speed is guarded by counting statements and candidates, which a busy machine does not change."""

import logging
import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import subdisc_sql as sd
from subdisc_sql.counting.bitmap import kernel
from subdisc_sql.engines.base import statement_log
from subdisc_sql.methods.search import lattice, nodes, space

COLUMNS, VALUES = 12, 4
TOP_K = {"method": "top-k", "target_class": "yes", "raw": True}
SEGMENTS = ["c0 = a", "c1 = b AND c2 = c"]


@dataclass(frozen=True)
class Effort:
    """A candidate is counted again for each side, and in each covering round that needs it.

    `words` adds up, over those counts, the words of 64 rows that each reads.
    """

    statements: int
    source_scans: int
    candidates: int
    words: float
    encoded: list[int]
    rules: list[str]


@pytest.fixture
def effort_of(tmp_path, caplog, monkeypatch):
    counted, count = [], kernel.count

    def counting(selection, itemsets):
        counted.append((len(itemsets), len(itemsets) * selection.words))
        return count(selection, itemsets)

    monkeypatch.setattr(kernel, "count", counting)
    caplog.set_level(logging.DEBUG, logger=statement_log.name)

    def measure(frame, **options):
        frame.to_parquet(tmp_path / "source.parquet", index=False)
        counted.clear()
        caplog.clear()
        # The thread count decides how statements are split. The search for units is left out.
        result = sd.mine(tmp_path / "source.parquet", threads=1, unit="none", **options)
        texts = [each.getMessage() for each in caplog.records if each.name == statement_log.name]
        scans = sum("source.parquet" in text and not text.startswith("DESCRIBE") for text in texts)
        encoded = [text.count("BIT_OR(CASE") for text in texts if "BIT_OR(CASE" in text]
        rules = [rule.text for rule in result.rules]
        return Effort(len(texts), scans, *np.sum(counted, axis=0), encoded, rules)

    return measure


def planted(rows=4000, strength=0.5):
    """Two segments, of one and of two conditions, among columns of noise."""
    random = np.random.default_rng(7)
    codes = random.integers(0, VALUES, (COLUMNS, rows))
    rate = 0.05 + strength * ((codes[0] == 0) | ((codes[1] == 1) & (codes[2] == 2)))
    frame = pd.DataFrame({f"c{at}": np.array(list("abcd"))[row] for at, row in enumerate(codes)})
    return frame.assign(y=np.where(random.random(rows) < rate, "yes", "no"))


def conjunctions(depth):
    return sum(math.comb(COLUMNS, length) * VALUES**length for length in range(1, depth + 1))


def test_top_k_counts_few_of_the_conjunctions_and_depth_adds_none(effort_of):
    shallow, deep = (effort_of(planted(), depth=depth, **TOP_K) for depth in (4, 8))
    assert shallow.rules[:2] == SEGMENTS
    assert 0 < shallow.candidates < 0.025 * conjunctions(4)
    assert shallow.statements <= 16
    assert deep == shallow


def test_top_k_batches_its_candidates_where_bounds_prune_little(effort_of):
    effort = effort_of(planted(strength=0), depth=3, **TOP_K)
    assert 0.25 * conjunctions(3) < effort.candidates < conjunctions(3)
    assert effort.statements <= 18


def test_top_k_takes_no_more_effort_on_more_rows(effort_of):
    small, large = (effort_of(pd.concat([planted()] * copies), **TOP_K) for copies in (1, 5))
    assert (large.rules, large.candidates) == (small.rules, small.candidates)
    assert large.statements <= small.statements + 2
    assert 0 < large.source_scans <= 4


@pytest.mark.parametrize("rows", [4000, 20_000])
def test_weighted_covering_has_one_budget_for_any_number_of_rows(effort_of, rows):
    effort = effort_of(planted(rows), refine=False)
    assert effort.rules[:2] == SEGMENTS
    assert 0 < effort.source_scans <= 6
    assert effort.statements <= 45
    # All the covering rounds of both classes together cost less than a quarter of one listing.
    assert 0 < effort.candidates < 0.25 * conjunctions(3)


def weak_signal(rows=250_000, columns=16):
    """A rare class, so that nearly every pair of conditions could still lead somewhere."""
    random = np.random.default_rng(3)
    codes = random.integers(0, 5, (columns, rows))
    rate = 0.05 + 0.03 * (codes[0] == 0)
    labels = list("abcde")
    frame = pd.DataFrame(
        {f"c{at}": pd.Categorical.from_codes(row, labels) for at, row in enumerate(codes)}
    )
    return frame.assign(y=np.where(random.random(rows) < rate, "yes", "no"))


def test_union_bounds_save_counts_where_bounds_prune_little(effort_of, monkeypatch):
    bounded = effort_of(weak_signal(), depth=3, top=3, **TOP_K)
    monkeypatch.setattr(nodes, "_UNION_WORTH_SECONDS", math.inf)
    plain = effort_of(weak_signal(), depth=3, top=3, **TOP_K)
    assert bounded.rules == plain.rules
    assert bounded.candidates < 0.7 * plain.candidates


def test_a_part_of_the_negatives_is_enough_to_lose_by(effort_of, monkeypatch):
    monkeypatch.setattr(lattice, "_FIRST_BATCH_SECONDS", 0)
    monkeypatch.setattr(nodes, "_PARTIAL_WORTH_SECONDS", 0)
    partial = effort_of(weak_signal(), depth=2, top=3, **TOP_K)
    monkeypatch.setattr(nodes, "_PARTIAL_WORTH_SECONDS", math.inf)
    plain = effort_of(weak_signal(), depth=2, top=3, **TOP_K)
    assert partial.rules == plain.rules
    assert partial.words < 0.8 * plain.words


def test_five_values_are_encoded_by_three_tests(effort_of):
    assert effort_of(weak_signal(4000), depth=2, **TOP_K).encoded == [16 * 3]


@pytest.mark.parametrize(("top", "encodings"), [(1, 1), (10, 2)])
def test_top_k_first_encodes_only_the_most_promising_items(effort_of, monkeypatch, top, encodings):
    plain = effort_of(planted(), top=top, **TOP_K)
    monkeypatch.setattr(space, "_FEWEST_ROWS_TO_GUESS", 0)
    monkeypatch.setattr(space, "_MOST_ITEMS_KEPT", 1)
    hopeful = effort_of(planted(), top=top, **TOP_K)
    assert hopeful.rules == plain.rules
    assert len(hopeful.encoded) == encodings
