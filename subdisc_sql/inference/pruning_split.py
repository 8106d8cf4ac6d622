"""The split that RIPPER draws for every rule, on the histogram counter's coded rows."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from subdisc_sql.arrays import Floats
from subdisc_sql.counting.coded_table import HASH_MODULUS
from subdisc_sql.counting.histogram_sql import flag
from subdisc_sql.counting.histograms.codebook import CodedRule
from subdisc_sql.counting.histograms.counter import GroupCounts, HistogramCounter, Overlaps
from subdisc_sql.counting.histograms.rule_sql import conditions_met, first_marked
from subdisc_sql.engines.dialects.registry import render

_TICKETS = 1024
# With fewer, it is quicker to count the pruning rows as nothing than to plan their removal.
_ROWS_WORTH_FILTERING = 5_000


@dataclass(frozen=True)
class PruningSplit:
    """RIPPER's stratified split: two thirds of the rows to grow a rule on, one to prune it on.

    It holds until the rows change, and `copies` are a row's growing ones. A split is drawn for
    every rule, so it uses arithmetic that needs no sort and is the same in every engine.
    Of identical rows, every third is held back for pruning. The one or two left over draw a
    ticket from the hash of their cells, and each group holds back its lowest tickets.
    Where the counter keeps units apart, each unit draws one ticket for all its rows.
    """

    counter: HistogramCounter
    copies: str

    @classmethod
    def draw(cls, counter: HistogramCounter, chance: random.Random) -> Self:
        drawn = f"h * {1 + chance.getrandbits(30)} % {HASH_MODULUS} % {_TICKETS}"
        if counter.is_by_unit:
            counter.write(ticket=f"CAST({drawn} AS INTEGER)")
            return cls(counter, f"CASE WHEN ticket < {_TICKETS // 3} THEN 0 ELSE n END")
        # Halving the ticket gives two left-over rows twice the chance of one.
        ticket = (
            f"CASE n % 3 WHEN 1 THEN {drawn} WHEN 2 THEN FLOOR({drawn} / 2) ELSE {_TICKETS} END"
        )
        counter.write(ticket=f"CAST({ticket} AS INTEGER)", undrawn="n - FLOOR(n / 3)")
        holders, left_over = counter.by_keys([("ticket", _TICKETS + 1)], "1", "n % 3")
        limits = " ".join(
            f"WHEN {group} THEN {_ticket_limit(holders.rows[:, group], rows)}"
            for group, rows in enumerate(left_over.total(0).rows)
        )
        return cls(counter, f"undrawn - {flag(f'ticket < CASE g {limits} END')}")

    def growing(self, rule: CodedRule, additions: Sequence[int], rows: float) -> Overlaps:
        """The rule's growing rows, about so many, by which of some further conditions they meet."""
        within = self.counter.covered(rule)
        if rows >= _ROWS_WORTH_FILTERING:
            within += f" AND {self.copies} > 0"
        return self.counter.overlaps(within, [(each,) for each in additions], rows, self.copies)

    def by_prefix(
        self, rules: Sequence[CodedRule], later: range = range(0)
    ) -> tuple[GroupCounts, GroupCounts]:
        """All the rows, and the pruning rows, as [*rules, later + 1, groups].

        A rule's axis tells how many of its conditions a row meets before it fails one. The next
        tells the first that the row meets of the `later` rules, the last of those marked.
        """
        counter = self.counter
        keys = [(conditions_met(counter.codebook, rule), len(rule) + 1) for rule in rules]
        keys.append((render(first_marked(later), counter.engine.dialect), len(later) + 1))
        whole, pruning = counter.by_keys(keys, "n", f"n - ({self.copies})")
        return whole, pruning


def _ticket_limit(holders: Floats, left_over: float) -> int:
    """The limit that holds back a third of the left-over rows, from each ticket's holders."""
    below = np.append(0, holders[:_TICKETS].cumsum())
    return int(np.argmin(np.abs(below - left_over // 3)))
