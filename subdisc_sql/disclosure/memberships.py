"""The fuzzy terms that the rules use, over histograms that are coarse enough to show."""

import numpy as np

from subdisc_sql.counting.contingency import Coding, tabulate_each
from subdisc_sql.disclosure.findings import Bar, Memberships, TermShape
from subdisc_sql.rules.rule_set import RuleSet
from subdisc_sql.sources.population import Population

_BARS = 20


def show_memberships(
    rule_set: RuleSet, population: Population, min_cell: int
) -> tuple[Memberships, ...]:
    used = [each.column for rule in rule_set.rules for each in rule.conditions if each.term]
    shown = []
    for name in dict.fromkeys(used):
        terms = tuple(
            TermShape(term.label, term.left, term.peak, term.right)
            for each in rule_set.terms
            if each.column == name and (term := each.term) and term.peak is not None
        )
        if terms:
            bars = _histogram(population, name, terms[0].peak, terms[-1].peak, min_cell)
            shown.append(Memberships(name, terms, bars))
    return tuple(shown)


def _histogram(
    population: Population, name: str, low: float, high: float, min_cell: int
) -> tuple[Bar, ...]:
    """Equal bars from the first peak to the last, joined until each holds `min_cell` rows."""
    edges = [float(f"{edge:.12g}") for edge in np.linspace(low, high, _BARS + 1)]
    coding = Coding(population.relation.column(name), tuple(edges[1:-1]), _BARS)
    [table] = tabulate_each(population, [coding])
    sizes = {code: int(row.sum()) for (code,), row in zip(table.codes, table.counts, strict=True)}
    bars: list[Bar] = []
    for index in range(_BARS):
        bars.append(Bar(edges[index], edges[index + 1], sizes.get(index, 0)))
        if len(bars) > 1 and bars[-2].rows < min_cell:
            _join_last(bars)
    if len(bars) > 1 and bars[-1].rows < min_cell:
        _join_last(bars)
    return tuple(bar for bar in bars if bar.rows >= min_cell)


def _join_last(bars: list[Bar]) -> None:
    before, last = bars[-2:]
    bars[-2:] = [Bar(before.low, last.high, before.rows + last.rows)]
