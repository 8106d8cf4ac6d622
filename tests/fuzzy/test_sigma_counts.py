"""SQL sums against NumPy."""

import numpy as np
import pandas as pd
import pytest
from support.fuzzy_oracle import degree, mixed_table, task_for

from subdisc_sql.counting.fuzzy import positions
from subdisc_sql.counting.fuzzy.counter import Contest, FuzzyCounter
from subdisc_sql.counting.fuzzy.partitions import crisp_partitions, fuzzy_partitions
from subdisc_sql.counting.fuzzy.positions import CellRun, FuzzyGrid
from subdisc_sql.results.rule_set import TNorm


@pytest.fixture(autouse=True, params=["small", "large"])
def statements_for(request, monkeypatch):
    """Every test runs with the statements that suit each size of table."""
    if request.param == "large":
        monkeypatch.setattr(positions, "_FEWEST_ROWS_TO_SCAN", 0)
        monkeypatch.setattr(positions, "_FEWEST_ROWS_TO_MERGE", 0)


def counter_for(task, crisp=False):
    partitions = fuzzy_partitions(task.population, task.profile, task.options)
    cells = FuzzyGrid(crisp_partitions(task.profile) if crisp else partitions)
    return FuzzyCounter.of(task.population, cells, TNorm(task.options.t_norm)), cells


def random_premises(cells, seed):
    rng = np.random.default_rng(seed)
    return [
        tuple(CellRun(*run) for run in rng.choice(cells.selectors, length).tolist())
        for length in (0, 1, 1, 2, 2, 2, 3, 3)
    ]


def assert_counts(counts, degrees, classes, weights=1):
    np.testing.assert_allclose(counts.size, (degrees * weights).sum(axis=-1), atol=1e-7)
    np.testing.assert_allclose(counts.by_class, (degrees * weights) @ classes, atol=1e-7)


@pytest.mark.parametrize("seed", [0, 1, 2, 7])
def test_premises_and_their_extensions(seed):
    frame, t_norm = (
        mixed_table(seed, rows=24 if seed == 7 else 120),
        ("minimum", "product")[seed % 2],
    )
    partition = ("uniform", "quantile")[seed // 2 % 2]
    with task_for(frame, t_norm=t_norm, terms=3 + seed, partition=partition) as task:
        counter, cells = counter_for(task, crisp=seed == 7)
        premises = random_premises(cells, seed)
        # Siblings are counted together, so some come with a few of theirs and one comes twice.
        premises += [(*stem, CellRun(at, at)) for stem in premises[:4] for at in (0, 1, 1, 3)]
        counted, (whole, cut) = counter.count(premises), counter.extend(premises, 0.4)
    classes = pd.get_dummies(frame.y).to_numpy(dtype=float)
    parents = [cells.conditions(premise) for premise in premises]
    assert_counts(counted, np.array([degree(frame, each, t_norm) for each in parents]), classes)
    children = np.array(
        [[degree(frame, each + cell, t_norm) for cell in cells.each] for each in parents]
    )
    assert_counts(whole, children, classes)
    assert_counts(cut, np.where(children >= 0.4 - 1e-12, children, 0), classes)


@pytest.mark.parametrize("crisp", [False, True])
def test_a_premise_that_was_met_in_extending_needs_no_statement(crisp):
    frame = mixed_table(3)
    with task_for(frame) as task:
        counter, cells = counter_for(task, crisp)
        parents = random_premises(cells, 0)
        counter.extend(parents)
        counter.rows.drop()
        lasts = random_premises(cells, 1)[-1]
        premises = [(last, *parent) for parent in parents for last in lasts]
        counted = counter.count(premises)
    degrees = np.array([degree(frame, cells.conditions(each)) for each in premises])
    assert_counts(counted, degrees, pd.get_dummies(frame.y).to_numpy(dtype=float))


def test_a_confined_counter_gives_the_same_sums(request):
    frame = mixed_table(4, rows=600).assign(w=np.resize([1.0, 2.5], 600))
    with task_for(frame, target="y", weight="w") as task:
        counter, cells = counter_for(task, crisp=True)
        premises = random_premises(cells, 4)
        confined = counter.confined_to(premises)
        counted = confined.count(premises)
    weights = (frame.w * frame.w.sum() / (frame.w**2).sum()).to_numpy()
    degrees = np.array([degree(frame, cells.conditions(each)) for each in premises])
    assert_counts(counted, degrees, pd.get_dummies(frame.y).to_numpy(dtype=float), weights)
    assert (confined.rows.size < 300) == ("large" in request.node.name)


def test_counts_repeat_rows_and_weights_add_up_to_the_effective_size():
    rng = np.random.default_rng(0)
    frame = mixed_table(0).assign(n=rng.integers(1, 5, 120), w=rng.uniform(10, 90, 120))
    with task_for(frame, target="y", count="n", weight="w") as task:
        counter, cells = counter_for(task)
        premises = random_premises(cells, 0)
        counted = counter.count(premises)
    weights = (frame.n * frame.w * (frame.n @ frame.w) / (frame.n @ frame.w**2)).to_numpy()
    degrees = np.array([degree(frame, cells.conditions(each)) for each in premises])
    assert_counts(counted, degrees, pd.get_dummies(frame.y).to_numpy(dtype=float), weights)


def test_ready_made_memberships_and_fuzzy_classes():
    names = [f"{attribute}_{term}" for attribute in "ABCDY" for term in ("lo", "mid", "hi")]
    frame = pd.DataFrame(np.random.default_rng(0).random((40, 15)).round(1), columns=names)
    frame.loc[0, "A_lo"] = np.nan
    with task_for(frame, memberships=True) as task:
        counter, cells = counter_for(task)
        premises = random_premises(cells, 1)
        whole, _ = counter.extend(premises)
    degrees = np.array(
        [[degree(frame, cells.conditions(p) + cell) for cell in cells.each] for p in premises]
    )
    shared = np.minimum(degrees[..., None], frame[names[-3:]].to_numpy()).sum(axis=-2)
    np.testing.assert_allclose(whole.size, degrees.sum(axis=-1), atol=1e-7)
    np.testing.assert_allclose(whole.by_class, shared, atol=1e-7)


def test_covered_rows_can_be_left_out():
    frame = mixed_table(1)
    with task_for(frame) as task:
        counter, cells = counter_for(task)
        rest = counter.without((CellRun(2, 2),), 0.5).everything
    is_left = degree(frame, cells.each[2]) < 0.5
    assert rest.by_class.tolist() == frame.y[is_left].value_counts().sort_index().tolist()


def test_a_contest_counts_the_rows_that_each_rule_would_win():
    frame, chosen = mixed_table(2), [1, 3, 6, 2]
    votes = np.random.default_rng(0).dirichlet(np.ones(3), 8)
    with task_for(frame) as task:
        counter, cells = counter_for(task)
        premises = [(CellRun(cell, cell),) for cell in range(8)]
        contest = Contest(counter.rows, premises, votes)
        for rule in chosen:
            contest.choose(rule)
    bids = np.array([degree(frame, cell) for cell in cells.each[:8]]) * votes.max(axis=1)[:, None]
    best = bids[chosen].max(axis=0)
    predicted = np.where(best > 0, votes.argmax(axis=1)[chosen][bids[chosen].argmax(axis=0)], 3)
    expected = np.zeros((8, 3, 4))
    rule, row = np.nonzero(bids > best)
    np.add.at(expected, (rule, pd.factorize(frame.y, sort=True)[0][row], predicted[row]), 1)
    np.testing.assert_array_equal(contest.takeovers, expected)
