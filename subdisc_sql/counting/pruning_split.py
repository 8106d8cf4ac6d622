"""RIPPER's split of the rows: two thirds to grow a rule on, and one third to prune it on."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from subdisc_sql.arrays import Floats
from subdisc_sql.counting import cell_statements as cells
from subdisc_sql.counting.cells import CellCounter, Sums
from subdisc_sql.features.codebook import CodedRule
from subdisc_sql.queries.build import Sql, case, column, literal, sql

_TICKETS = 1024


@dataclass(frozen=True)
class PruningSplit:
    """A stratified split that needs no table of its own. It holds until the rows change.

    Of identical rows, every third is held back for pruning. The one or two left over draw a
    ticket from the hash of their cells, and each group holds back its lowest tickets.
    """

    counter: CellCounter
    held_back: Sql

    @classmethod
    def draw(cls, counter: CellCounter, chance: random.Random) -> Self:
        counter.settle()
        factor = 1 + chance.getrandbits(30)
        ticket = sql("h * :a % :p % :tickets", a=factor, p=cells.HASH_MODULUS, tickets=_TICKETS)
        [draws] = counter.by_keys([(ticket, _TICKETS), (sql("n % 3"), 3)], literal(1))
        limits = [
            (literal(group), literal(_ticket_limit(draws.rows[..., group])))
            for group in range(counter.groups)
        ]
        held_back = sql(
            "floor(n / 3) + CASE WHEN :ticket < n % 3 * :limit THEN 1 ELSE 0 END",
            ticket=ticket,
            limit=case(limits, subject=counter.group),
        )
        return cls(counter, held_back)

    def growing_by_cell(self, parents: Sequence[CodedRule]) -> Sums:
        return self.counter.by_cell(parents, sql("n - :held_back", held_back=self.held_back))

    def by_prefix(
        self, rules: Sequence[CodedRule], later: Sequence[CodedRule] = ()
    ) -> tuple[Sums, Sums]:
        """All the rows, and the pruning rows, as [*rules, later + 1, groups].

        A rule's axis tells how many of its conditions a row meets before it fails one. The next
        tells the first of the `later` rules that the row meets.
        """
        codebook = self.counter.codebook
        keys = [(cells.conditions_met(codebook, rule), len(rule) + 1) for rule in rules]
        keys.append((cells.first_met(codebook, later), len(later) + 1))
        whole, pruning = self.counter.by_keys(keys, column("n"), self.held_back)
        return whole, pruning


def _ticket_limit(draws: Floats) -> int:
    """The limit that holds back a third of the left-over rows, from [tickets, rows left over]."""
    below = np.vstack([np.zeros(3), draws.cumsum(axis=0)])
    limits = np.arange(_TICKETS + 1)
    held = below[limits, 1] + below[np.minimum(2 * limits, _TICKETS), 2]
    wanted = (below[-1, 1] + 2 * below[-1, 2]) // 3
    return int(np.argmin(np.abs(held - wanted)))
