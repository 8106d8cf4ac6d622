"""What the charts plot, against counts made from the rows."""

import copy
import json
from itertools import pairwise
from xml.etree import ElementTree

import duckdb
import pytest
from support.reports import FEE, KINDS, MONTHS, TARGET, YES, customers, sample

import subdisc_sql as sd
from subdisc_sql.report.charts import plot, save_charts


def plotted(kind, name, field):
    """The rows of the chart's data that have this field."""
    [spec] = [each.spec for each in sample(kind).view().figures() if each.name == name]
    layers = (layer["data"]["values"] for layer in spec["layer"])
    return next(rows for rows in layers if field in rows[0])


def covered(rule):
    table = duckdb.from_df(customers())
    return table.project(f"coalesce({rule.predicate}, false)").df().iloc[:, 0]


@pytest.mark.parametrize("kind", ["class", "numeric", "check", "evaluation", "audit"])
def test_plot_is_valid_vega_lite(kind):
    for name in {each.family: each.name for each in sample(kind).view().figures()}.values():
        assert sample(kind).plot(name).to_dict(validate=True)["layer"]


@pytest.mark.parametrize("kind", KINDS)
def test_users_text_is_only_ever_data(kind):
    for figure in sample(kind).view().figures():
        spec = copy.deepcopy(figure.spec)
        rows = [row for layer in spec["layer"] for row in layer.pop("data")["values"]]
        fields = {field for row in rows for field in row}
        assert all(field.isidentifier() for field in fields)
        assert not any(word in json.dumps(spec) for word in ("hacked", "<", "proto", YES))


def test_roc_space_has_each_rules_rates_under_a_convex_hull():
    is_yes = customers()[TARGET] == YES
    points = {row["rank"]: (row["x"], row["y"]) for row in plotted("class", "roc-1", "rank")}
    rules = [rule for rule in sample("class").rules if rule.target_class == YES]
    assert len(points) == len(rules) > 1
    hull = [(row["x"], row["y"]) for row in plotted("class", "roc-1", "at")]
    assert (hull[0], hull[-1]) == ((0, 0), (1, 1))
    for rule in rules:
        rows = covered(rule)
        x, y = points[rule.rank]
        assert (x, y) == pytest.approx((rows[~is_yes].mean(), rows[is_yes].mean()))
        for (x0, y0), (x1, y1) in pairwise(hull):
            assert (y - y0) * (x1 - x0) <= (y1 - y0) * (x - x0) + 1e-12


def test_overlap_is_the_share_of_one_rule_under_the_other():
    rows = {rule.rank: covered(rule) for rule in sample("class").rules if rule.target_class == YES}
    cells = plotted("class", "overlap", "share")
    assert len(cells) == len(rows) * (len(rows) - 1)
    for cell in cells:
        assert cell["share"] == pytest.approx(rows[cell["other"]][rows[cell["rule"]]].mean())


def test_drift_marks_the_group_in_which_a_rule_failed():
    verdicts = {
        row["group"].strip(): row["verdict"] for row in plotted("check", "drift-1", "group")
    }
    assert [group for group, verdict in verdicts.items() if verdict == "fails"] == MONTHS[:1]


def test_an_audits_histograms_respect_min_cell():
    sizes = [int(bar["rows"].split()[0]) for bar in plotted("audit", "terms-1", "rows")]
    assert min(sizes) >= 40
    assert sum(sizes) == 600


def test_charts_save_as_png_and_svg(tmp_path):
    names = save_charts(sample("check-numeric"), tmp_path / "new")
    assert names == ["rules"]
    assert (tmp_path / "new/rules.png").read_bytes().startswith(b"\x89PNG")
    assert FEE in " ".join(ElementTree.parse(tmp_path / "new/rules.svg").getroot().itertext())


def test_a_hostile_caption_is_saved_as_text(tmp_path):
    plot(sample("check"), "drift-1").save(tmp_path / "drift.svg")
    root = ElementTree.parse(tmp_path / "drift.svg").getroot()
    assert "Rule 1. " + sample("holdout").rules[0].text[:20] in "".join(root.itertext())
    assert not root.findall(".//{*}img")


def test_a_chart_that_does_not_exist_is_refused():
    with pytest.raises(sd.InputError, match="nothing to plot"):
        sample("nothing").plot()
    with pytest.raises(sd.InputError, match="Did you mean 'overlap'"):
        plot(sample("class"), "overlaps")
