"""A target from outside the package, as docs/contributing.md shows it."""

import math
import re
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support.segments import rows_of

import subdisc_sql as sd
from subdisc_sql.report.html import write_report
from subdisc_sql.targets import registry

MANUAL = Path(__file__).parents[2] / "docs" / "contributing.md"
# Release 0.2's manual had the same class, with these members.
AS_RELEASED = """
    @property
    def amounts(self):
        return {"y" * power: product(*[self.y] * power) for power in (1, 2, 3, 4)}

    def variance(self, means, rows):
        m = means["y"]
        fourth = means["yyyy"] - 4 * m * means["yyy"] + 6 * m**2 * means["yy"] - 3 * m**4
        return (fourth - self.shift(means) ** 2) / rows
"""


@pytest.mark.usefixtures("without_the_chart_library")
@pytest.mark.parametrize("members", ["", AS_RELEASED], ids=["today's", "released"])
def test_the_manuals_target_is_mined_stored_checked_and_reported(monkeypatch, tmp_path, members):
    monkeypatch.setattr(registry, "TARGETS", list(registry.TARGETS))
    [code] = re.findall(r"```python\n(.*?)```", MANUAL.read_text(), re.S)
    exec(code + members, {"__name__": __name__})
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"line": rng.choice(list("abcd"), 800), "shift": rng.choice(list("xy"), 800)}
    )
    frame["width"] = 50 + rng.normal(size=800) * np.where(frame.line == "c", 2.5, 1)
    store = tmp_path / "rules.duckdb"
    sd.mine(frame, target="var_pop(width)").save(store)

    result = sd.load(store)
    [rule] = result.to_dict()["rules"]
    inside = frame.width[rows_of(frame, rule["predicate"])]
    assert (rule["text"], rule["variance"]) == ("line = c", pytest.approx(inside.var(ddof=0)))
    error = math.sqrt((stats.moment(inside, 4) - inside.var(ddof=0) ** 2) / len(inside))
    # Squares are skewed, which lengthens the upper side alone.
    margin = stats.t.ppf(0.975, len(inside) - 1) * error * math.sqrt(1 + 1 / (len(inside) - 1))
    assert rule["variance"] - rule["interval"][0] == pytest.approx(margin)
    assert rule["interval"][1] - rule["variance"] > margin
    assert sd.check(frame, run=result).to_dict()["rules"][0]["holds"]
    predicted = duckdb.sql(result.to_sql(table="frame")).df().predicted
    assert predicted[inside.index].mean() == pytest.approx(rule["variance"], rel=0.05)
    write_report(result, tmp_path / "report.html")
    assert "the variance of" in (tmp_path / "report.html").read_text()

    registry.TARGETS.pop(0)
    with pytest.raises(sd.InputError, match="Import the module that registers it"):
        sd.load(store).to_dict()
