"""The SQL counts of coded rows, against masks over a pandas frame."""

import random

import numpy as np
import pandas as pd
import pytest
from support.covering import class_counts, coded_rows, counter_for
from support.oracle import conditions_of, random_table

from subdisc_sql.counting import histogram_sql
from subdisc_sql.counting.histograms.counter import MANY_ROWS, BeamCounter
from subdisc_sql.inference.pruning_split import PruningSplit
from subdisc_sql.methods.learners.refinement import Refinements


def some_rules(counter, seed, count, length):
    chance = random.Random(seed)
    positions = range(len(counter.codebook.selectors))
    return [tuple(chance.sample(positions, length)) for _ in range(count)]


def by_cell(beams, parents, size=0):
    return beams.histograms(dict.fromkeys(parents, size))


@pytest.mark.parametrize(("seed", "size"), [(0, 0), (1, MANY_ROWS), (2, 0), (3, MANY_ROWS)])
def test_refinements_are_counted_as_printed_and_none_is_missed(seed, size, monkeypatch):
    monkeypatch.setattr(histogram_sql, "MOST_SETS", 2)
    frame = random_table(seed, classes=3)
    with counter_for(frame, negations=True) as counter:
        codebook, left = counter.codebook, np.ones(len(frame), dtype=bool)
        beams = BeamCounter(counter)
        # More parents than one statement takes or than are kept, and enough conditions removed
        # that the rows get rewritten.
        parents = [(), *((position,) for position in range(seed, seed + 14, 2))]
        by_cell(beams, parents, size)
        for rule in some_rules(counter, seed, count=2 * seed, length=3):
            beams.remove(rule)
            left &= ~coded_rows(frame, codebook, rule)
        parents += [(0, 4), (0, 7)]
        found = Refinements.of(codebook, parents, by_cell(beams, parents, size))
    covers = set()
    for index, parent in enumerate(found.parent_of):
        rows = left & coded_rows(frame, codebook, found.rule(index))
        assert found.sums.rows[index].tolist() == class_counts(frame, rows).tolist()
        covers.add((parent, rows.tobytes()))
    for place, parent in enumerate(parents):
        within = left & coded_rows(frame, codebook, parent)
        for _, operator, _, rows in conditions_of(frame):
            if 0 < (within & rows).sum() < within.sum():
                assert (place, (within & rows).tobytes()) in covers, operator


def test_promoted_positives_are_grouped_by_how_often_they_were_covered():
    frame = random_table(5, rows=193, classes=3)
    is_positive = (frame.y == "k1").to_numpy()
    with counter_for(frame) as counter, counter.branch(positive=1) as rows:
        groups, beams = is_positive.astype(int), BeamCounter(rows)
        parents = [(), (1,), (1, 6)]
        for rule in some_rules(counter, 0, count=14, length=1):
            by_cell(beams, parents[:2])
            beams.promote(rule)
            groups += is_positive & coded_rows(frame, counter.codebook, rule)
            totals = Refinements.of(counter.codebook, parents, by_cell(beams, parents)).parent_sums
            for parent, total in zip(parents, totals.rows, strict=True):
                its_groups = groups[coded_rows(frame, counter.codebook, parent)]
                assert total.tolist() == np.bincount(its_groups, minlength=rows.groups).tolist()
        assert counter.by_first_rule([]).rows.tolist() == [class_counts(frame, True).tolist()]


@pytest.mark.parametrize("values", [5, 60])
def test_a_third_of_each_class_is_held_back_for_pruning(values):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({name: rng.integers(0, values, 300) for name in "abc"})
    frame["y"] = ["rare"] * 30 + ["usual"] * 270
    chance, draws = random.Random(0), set()
    with counter_for(frame) as counter:
        for _ in range(4):
            split = PruningSplit.draw(counter, chance)
            whole, pruning = split.by_prefix([])
            growing = split.growing((), [], 0).passing([])
            grown_on = Refinements.of(counter.codebook, [()], growing).parent_sums
            assert pruning.rows[0] == pytest.approx([10, 90], abs=1)
            assert (pruning.rows + grown_on.rows).tolist() == whole.rows.tolist() == [[30, 270]]
            draws.add(growing.rows.tobytes())
    assert len(draws) == 4


def test_the_cells_of_a_column_do_not_grow_with_its_values_and_a_spike_keeps_its_edge():
    rng = np.random.default_rng(1)
    amount = np.where(rng.random(12_000) < 0.8, 0, 1 + rng.lognormal(5, 2, 12_000))
    frame = pd.DataFrame({"amount": amount, "y": rng.choice(["a", "b"], 12_000)})
    with counter_for(frame, bins=16) as counter:
        [cuts] = [coded.values for coded in counter.codebook.columns]
        counted = by_cell(BeamCounter(counter), [()]).rows[0].sum(axis=1)
    assert 10 < len(cuts) < 16
    assert counted[:-1].tolist() == np.bincount(np.searchsorted(cuts, amount)).tolist()
    assert counted[0] == (amount == 0).sum()
