"""The published methods keep their rules, and come near the accuracy that was published.

The default method has no such promise: its rules may improve from one release to the next.
"""

from pathlib import Path

import pandas as pd
import pytest
from support.shops import write_shops

import subdisc_sql as sd

PUBLISHED = Path(__file__).parents[2] / "benchmarks" / "apriori_sd_paper.csv"
PLANTED, OLD = ("plan = basic AND region = north", 100), ("age > 70", 81)
GROWN = ("region = north AND plan = basic", 100)
TALL, SMALL = ("height is high", 21), ("height is low AND width is low", 4)
# How many rules each method finds, and its first two with their sizes.
CRISP = {
    "apriori-sd": (3, [PLANTED, OLD]),
    "apriori-c": (2, [("age <= 70", 519), OLD]),
    "cn2": (8, [("70 < age <= 75", 37), ("age > 78 AND plan = basic", 9)]),
    "cn2-sd": (6, [OLD, GROWN]),
    "ripper": (2, [OLD, GROWN]),
}
FUZZY = {
    "arni": (3, [("height > 4", 48), ("height <= 4 AND width <= 2", 49)]),
    "farni": (3, [TALL, SMALL]),
    "fid3": (7, [TALL, ("width is medium", 102)]),
    "fprism": (4, [TALL, ("height is low AND width is medium", 31)]),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("papers")
    write_shops(folder)
    return folder


def outline(result):
    return len(result.rules), [(rule.text, rule.size) for rule in result.rules[:2]]


@pytest.mark.parametrize("method", CRISP)
def test_a_papers_settings_give_the_released_rules(folder, method):
    found = sd.mine(folder / "shop.csv", ignore="fee", method=method, preset="paper", depth=2)
    assert outline(found) == CRISP[method]


@pytest.mark.parametrize("method", FUZZY)
def test_the_privacy_papers_learners_give_the_released_rules(folder, method):
    assert outline(sd.mine(folder / "plants.csv", method=method, terms=3, depth=2)) == FUZZY[method]


@pytest.mark.parametrize("method", CRISP)
def test_the_accuracy_is_near_the_papers(data_folder, method):
    """Guessing gets 66% of these rows right, and the paper's methods get 92% to 97%."""
    published = pd.read_csv(PUBLISHED, index_col=[0, 1]).loc[("breast-w", method), "accuracy"]
    table = data_folder / "uci" / "breast-w.csv"
    [found] = sd.evaluate(table, method=method, preset="paper", folds=3).to_records()
    assert 100 * found["accuracy"] == pytest.approx(published, abs=8)
