import numpy as np
import pytest


def assert_nearly_the_interval(found, usual, within=0.05):
    """On values with little skew, each end lies within this share of the usual interval's width."""
    low, high = usual
    assert np.array(found) == pytest.approx(np.array([low, high]), abs=within * (high - low))
