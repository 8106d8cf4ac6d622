"""Which rule fires strongest on each row, and what another rule would change."""

from collections.abc import Sequence

import numpy as np

from subdisc_sql.arrays import Floats
from subdisc_sql.counting.fuzzy_cells import Premise
from subdisc_sql.counting.fuzzy_rows import FuzzyRows
from subdisc_sql.queries.build import literal, sql

# A bid is one 32-bit integer: the strength of the vote, then a byte for its class.
_STRENGTHS = 2**22
_CLASS_CODES = 256

_BIDS = """SELECT id, CAST(cls AS SMALLINT) AS cls, w, CAST(premise AS SMALLINT) AS bidder,
    CAST(floor(m * strength) AS INTEGER) * :codes + code AS bid FROM :fired"""
# The bids for the rows that the last rule has just won, and whether they beat that one too.
_CHANGES = """SELECT bidder, cls, earlier & :byte, CAST(bid > best AS INTEGER), sum(w)
    FROM :bids JOIN (
        SELECT id AS won, max(CASE WHEN bidder <> :last THEN bid ELSE 0 END) AS earlier,
            max(bid) AS best
        FROM :bids WHERE bidder IN (:chosen) GROUP BY id
    ) AS held ON won = id
    WHERE best > earlier AND bid > earlier GROUP BY 1, 2, 3, 4"""


class Contest:
    """Every rule's bid for every row on which it fires, kept in a scratch table.

    `takeovers` holds the rows that each rule would win from the `chosen` ones, as [rules, true
    class, predicted class so far]. The last prediction stands for no chosen rule firing.
    """

    def __init__(self, rows: FuzzyRows, premises: Sequence[Premise], votes: Floats) -> None:
        """`votes` is [rules, classes]. A rule bids its largest vote, times its firing degree."""
        rules, self._classes = votes.shape
        self._engine, self._predictions = rows.engine, votes.argmax(axis=1)
        fired = rows.fired(
            premises,
            ["id", "cls", "w"],
            strength=(votes.max(axis=1) * _STRENGTHS).astype(np.int64),
            code=self._classes - self._predictions,
        )
        self._bids = self._engine.materialise(sql(_BIDS, codes=_CLASS_CODES, fired=fired))
        query = "SELECT bidder, cls, sum(w) FROM :bids GROUP BY bidder, cls"
        found = self._engine.matrix(sql(query, bids=self._bids.copy()))
        rule, cls = found[:, :2].astype(int).T
        self.chosen: list[int] = []
        self.takeovers = np.zeros((rules, self._classes, self._classes + 1))
        self.takeovers[rule, cls, -1] = found[:, 2]

    def choose(self, winner: int) -> None:
        """Only the rows that change hands are counted again."""
        self.chosen.append(winner)
        query = sql(
            _CHANGES,
            bids=self._bids.copy(),
            byte=_CLASS_CODES - 1,
            last=winner,
            chosen=[literal(rule) for rule in self.chosen],
        )
        found = self._engine.matrix(query)
        rule, cls, code, still_wins = found[:, :4].astype(int).T
        np.subtract.at(self.takeovers, (rule, cls, self._classes - code), found[:, 4])
        np.add.at(self.takeovers, (rule, cls, self._predictions[winner]), found[:, 4] * still_wins)
        np.maximum(self.takeovers, 0, out=self.takeovers)
