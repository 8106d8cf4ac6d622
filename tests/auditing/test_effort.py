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
def statements(caplog):
    caplog.set_level(logging.DEBUG, statement_log.name)
    return lambda: [each.getMessage() for each in caplog.records if each.name == statement_log.name]


def test_a_wide_audit_takes_few_statements(statements):
    # A statement for each column or pair would add 20 or 190.
    assert quick_audit(leaking_table(20, rows=100)).leak
    assert len(statements()) <= 90


@pytest.mark.parametrize(("method", "most"), [("farni", 11), ("arni", 13), ("fid3", 3)])
def test_a_tree_takes_few_statements(statements, method, most):
    frame = leaking_table(4).assign(secret=lambda frame: frame["secret"] > 0)
    assert sd.mine(frame, method=method).rules
    assert sum("premise" in each or "bidder" in each for each in statements()) <= most
