import numpy as np
import pandas as pd
import pytest
from support import oracle
from support.scale import ENCODING, RANKING, pretend_large

import subdisc_sql as sd
from subdisc_sql.counting.bitmap import encoding, kernel

QUALITIES = ["wracc", "binomial", "klosgen", "lift", "chi-square", "likelihood-ratio"]


def expected_top(frame, label, name, depth, top, min_size=1, negations=False):
    is_positive = (frame["y"] == label).to_numpy()
    scored = []
    for key, rows in oracle.conjunctions(frame, depth, negations).items():
        if rows.sum() >= min_size and oracle.over_represented(rows, is_positive):
            p, n = int((rows & is_positive).sum()), int((rows & ~is_positive).sum())
            scored.append(
                (key, oracle.quality(name, p, n, int(is_positive.sum()), len(frame), 0.2))
            )
    return oracle.best_first(scored)[:top]


def assert_same(frame, rules, expected):
    assert [oracle.spelled(frame, rule) for rule in rules] == [key for key, _ in expected]
    assert [rule.quality for rule in rules] == pytest.approx([value for _, value in expected])


def mine(frame, **options):
    return sd.mine(frame, **{"method": "top-k", "raw": True, **oracle.EVERY_CUT, **options})


# Each quality runs once as a small table and once as a large one.
@pytest.mark.parametrize(
    ("name", "seed"), [(x, at % 2 * 2 + step) for at, x in enumerate(QUALITIES) for step in (0, 1)]
)
@pytest.mark.usefixtures("either_size")
def test_every_quality_matches_brute_force(name, seed):
    frame = oracle.random_table(seed + 10 * QUALITIES.index(name), classes=2 + seed % 2)
    depth, top, min_size, negations = 2 + seed % 3, [1, 7, 30, 4][seed], 1 + 2 * seed, seed == 1
    result = mine(
        frame,
        quality=name,
        exponent=0.2,
        depth=depth,
        top=top,
        min_size=min_size,
        negations=negations,
    )
    assert result.run.exact
    for label in frame["y"].unique():
        rules = [rule for rule in result.rules if rule.target_class == label]
        assert_same(frame, rules, expected_top(frame, label, name, depth, top, min_size, negations))


@pytest.mark.parametrize(("seed", "classes"), [(1, 2), (2, 4)])
def test_the_statements_for_large_tables_give_the_same_rules(seed, classes, monkeypatch, tmp_path):
    frame = oracle.random_table(seed, rows=1000, classes=classes)
    frame.to_parquet(tmp_path / "t.parquet")
    taken = pretend_large(monkeypatch)
    monkeypatch.setattr(encoding, "_LARGE_CLASS", 250)
    monkeypatch.setattr(encoding, "_CELLS_AT_ONCE", 100)
    monkeypatch.setattr(kernel, "_PLAN_AN_AGGREGATE", 1e-9)
    monkeypatch.setattr(kernel, "_WORTH_SPLITTING", 0)
    result = mine(tmp_path / "t.parquet", quality="binomial", top=40, target_class="k1")
    assert_same(frame, result.rules, expected_top(frame, "k1", "binomial", 3, 40))
    assert taken >= ENCODING | RANKING


@pytest.mark.parametrize("values", [4, 7, 8, 33])
def test_each_of_a_columns_many_values_gets_its_own_rows(values):
    random = np.random.default_rng(values)
    labels = np.array([None, *(f"v{at:02}" for at in range(values))])
    frame = pd.DataFrame({name: random.choice(labels, 900) for name in "ab"}).astype("string")
    frame["y"] = random.choice(["k0", "k1"], 900)
    result = mine(frame, depth=2, top=200, target_class="k1")
    assert_same(frame, result.rules, expected_top(frame, "k1", "wracc", 2, 200))


@pytest.mark.parametrize("seed", range(3))
def test_a_beam_wider_than_the_space_is_exact(seed):
    frame = oracle.random_table(seed)
    result = mine(frame, method="beam", beam_width=5000, top=15, target_class="k1")
    assert_same(frame, result.rules, expected_top(frame, "k1", "wracc", 3, 15))
    assert not result.run.exact


def test_top_may_exceed_the_beam_width():
    frame = oracle.random_table(5)
    result = mine(frame, method="beam", beam_width=2, top=12, target_class="k1")
    assert len({rule.text for rule in result.rules}) == 12


@pytest.mark.parametrize(
    ("seed", "exponent"),
    [(0, 1), (5, 1), (1, 0.5), (3, 0.5), (4, 0.5), (2, 0.1), (3, 0.1), (5, 0.1)],
)
@pytest.mark.usefixtures("either_size")
def test_mean_shift_matches_brute_force(seed, exponent):
    frame = oracle.random_table(seed, numeric_target=True)
    direction = 1 if seed < 4 else -1
    values = direction * (frame["y"] - frame["y"].mean()).to_numpy()
    scored = [
        (key, (rows.mean() ** exponent) * values[rows].mean())
        for key, rows in oracle.conjunctions(frame, 3).items()
        if rows.any() and values[rows].mean() > 1e-9
    ]
    result = mine(
        frame, quality="klosgen", exponent=exponent, direction="high" if direction > 0 else "low"
    )
    assert_same(frame, result.rules, oracle.best_first(scored)[:10])
    for rule in result.rules:
        assert rule.mean == pytest.approx(frame["y"][oracle.rule_rows(frame, rule)].mean())


@pytest.mark.parametrize("method", ["fit", "apriori-sd", "top-k"])
def test_row_order_and_threads_change_nothing(method):
    frame = oracle.random_table(3, rows=900)
    shuffled = frame.iloc[np.random.default_rng(0).permutation(len(frame))]
    first = sd.mine(frame, method=method, depth=2, threads=1).rules
    assert first
    assert sd.mine(shuffled, method=method, depth=2, threads=4).rules == first
