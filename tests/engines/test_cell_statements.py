"""Both forms of the count by cell, and RIPPER's splits and marks, agree between engines."""

import pytest
from support.orders import plain_orders

import subdisc_sql as sd
from subdisc_sql.counting.histograms import counter


@pytest.mark.parametrize(
    ("many_rows", "options"),
    [
        (0, {"method": "cn2", "target_class": "true", "weight": "copies"}),
        (counter.MANY_ROWS, {"method": "ripper", "optimisations": 1}),
    ],
    ids=["grouping sets", "ripper"],
)
def test_the_rules_are_those_of_an_arrow_table(database, monkeypatch, many_rows, options):
    def outline(source, **given):
        found = sd.mine(source, target="express", depth=2, top=2, **options, **given)
        return [(rule.text, rule.size, round(rule.quality, 9)) for rule in found.rules]

    rows = plain_orders()
    expected = outline(rows)
    monkeypatch.setattr(counter, "MANY_ROWS", many_rows)
    assert len(expected) == 2
    assert outline(database.load(rows), connection=database.connection) == expected
