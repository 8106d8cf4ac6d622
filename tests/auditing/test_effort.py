"""How many statements an audit takes, which must not grow with the columns."""

import logging

import numpy as np
import pandas as pd
import pytest
from support.releases import quick_audit

import subdisc_sql as sd
from subdisc_sql.engines.base import statement_log


def leaking_table(columns, rows=400):
    values = np.random.default_rng(0).normal(size=(rows, columns))
    frame = pd.DataFrame(values, columns=[f"x{at}" for at in range(columns)])
    return frame.assign(secret=frame["x0"] + frame["x1"] / 5)


@pytest.fixture
def statements_of(caplog):
    """Counts the statements that a call runs. A call that is seen to run none fails the test."""
    caplog.set_level(logging.DEBUG, statement_log.name)

    def count(call):
        caplog.clear()
        assert call()
        found = sum(each.name == statement_log.name for each in caplog.records)
        assert found > 0
        return found

    return count


def test_a_wide_audit_takes_few_statements(statements_of):
    # A statement for each column or pair would add 20 or 190.
    assert statements_of(lambda: quick_audit(leaking_table(20, rows=100)).leak) <= 90


@pytest.mark.parametrize(("method", "most"), [("farni", 38), ("arni", 40), ("fid3", 28)])
def test_a_tree_takes_few_statements_however_wide_the_table(statements_of, method, most):
    # A statement for each column would add 24 at every node.
    frame = leaking_table(24).assign(secret=lambda frame: frame["secret"] > 0)
    assert statements_of(lambda: sd.mine(frame, method=method).rules) <= most
