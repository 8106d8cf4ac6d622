"""A text file's true and false are 1 and 0 wherever the user's SQL takes them for numbers."""

import numpy as np
import pandas as pd
import pytest

import subdisc_sql as sd


@pytest.fixture
def scored(tmp_path):
    """A model's flags as 1 and 0 beside the truth as True and False, as pandas writes them."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"device": rng.choice(["phone", "web"], 400)})
    frame["fraud"], frame["flag"] = rng.random(400) < 0.2, rng.integers(0, 2, 400)
    frame["amount"] = rng.uniform(0, 100, 400).round(2)
    frame.to_csv(tmp_path / "scored.csv", index=False)
    return frame, tmp_path / "scored.csv"


@pytest.mark.parametrize(
    "target", ["fraud != flag", "flag <> CAST(FRAUD AS INT)", "abs(fraud - flag) = 1"]
)
def test_the_errors_of_a_model_are_counted(scored, target):
    frame, path = scored
    found = sd.measure(path, rules=["device = phone"], target=target, target_class="true")
    phones = frame[frame.device == "phone"]
    [rule] = found.to_records()
    assert (rule["size"], rule["positives"]) == (len(phones), (phones.fraud != phones.flag).sum())


def test_a_filter_may_compare_them_with_a_number(scored):
    frame, path = scored
    found = sd.measure(path, rules=["device = phone"], target="amount", where="fraud = 1")
    assert found.rules[0].size == (frame.fraud & (frame.device == "phone")).sum()


def test_other_text_is_not_taken_for_a_number(scored):
    with pytest.raises(sd.SubdiscError, match="device"):
        sd.measure(scored[1], rules=["flag = 1"], target="device != flag")
