"""Which rule fires strongest on each row, and what another rule would change."""

from collections.abc import Sequence

import numpy as np

from subdisc_sql.arrays import Floats
from subdisc_sql.counting.fuzzy_cells import Premise
from subdisc_sql.counting.fuzzy_rows import FuzzyRows
from subdisc_sql.queries.build import aliased, literal, sql

# A bid is one 32-bit integer: the strength of the vote, then a byte for its class.
_STRENGTHS = 2**22
_CLASS_CODES = 256


class Contest:
    """Every rule's bid for every row on which it fires, kept in a scratch table."""

    def __init__(self, rows: FuzzyRows, premises: Sequence[Premise], votes: Floats) -> None:
        """`votes` is [rules, classes]. A rule bids its largest vote, times its firing degree."""
        self._rows, self._engine = rows, rows.engine
        self._rules, self._classes = votes.shape
        # The last bidder stands for no rule: it bids 0 for every row.
        offers = {
            "bidder": np.arange(self._rules + 1),
            "strength": np.append(votes.max(axis=1) * _STRENGTHS, 0).astype(np.int64),
            "code": np.append(self._classes - votes.argmax(axis=1), 0),
        }
        query = sql(
            "SELECT id, CAST(premise AS SMALLINT) AS bidder,"
            " CAST(floor(m * strength) * :codes + code AS INTEGER) AS bid"
            " FROM :fired JOIN :offers ON bidder = premise",
            codes=_CLASS_CODES,
            fired=rows.fired([*premises, ()]),
            offers=aliased(self._engine.inline_table(offers), "offers"),
        )
        self._bids = self._engine.materialise(query)

    def takeovers(self, chosen: Sequence[int]) -> Floats:
        """The rows that each rule would win from the `chosen` ones.

        The result is [rules, true class, predicted class so far], with one more prediction at
        the end for the rows on which no chosen rule fires.
        """
        best = sql(
            "SELECT id, max(bid) AS best FROM :bids WHERE bidder IN (:chosen) GROUP BY id",
            bids=self._bids.copy(),
            chosen=[literal(rule) for rule in (*chosen, self._rules)],
        )
        held = sql(
            "SELECT t.id, cls, w, best, best % :codes AS code FROM :rows JOIN :best ON b.id = t.id",
            codes=_CLASS_CODES,
            rows=self._rows.source,
            best=aliased(best, "b"),
        )
        query = sql(
            "SELECT bidder, cls, code, sum(w) FROM :bids JOIN :held ON held.id = t.id"
            " WHERE bid > best GROUP BY bidder, cls, code",
            bids=aliased(sql("SELECT * FROM :bids", bids=self._bids.copy())),
            held=aliased(held, "held"),
        )
        found = self._engine.matrix(query)
        rule, cls, code = found[:, :3].astype(int).T
        won = np.zeros((self._rules, self._classes, self._classes + 1))
        won[rule, cls, self._classes - code] = found[:, 3]
        return won
