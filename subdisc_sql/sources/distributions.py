"""Exact percentiles of many sets of rows, in two scans and in SQL that every engine runs.

The first scan counts each set by narrow buckets of the value. The second sorts only the buckets
that hold a wanted rank.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from sqlglot import exp

from subdisc_sql.arrays import Floats, Ints, batched
from subdisc_sql.engines.base import Engine
from subdisc_sql.queries.build import Sql, aliased, case, column, folded, literal, named, sql

_BITS = 50
_BUCKETS_PER_LOG = 64
# An inline table holds small whole numbers, so a share goes there as two digits of this base.
_BASE = 2**25


def members(engine: Engine, rows: Sql, tests: Sequence[Sql]) -> Sql:
    """A table of the rows, once for each test that they pass, with its position as `q`."""
    bit = "CASE WHEN :test THEN CAST(:bit AS BIGINT) ELSE 0 END"
    words = [
        named(
            folded(exp.Add, [sql(bit, test=test, bit=1 << at) for at, test in enumerate(batch)]),
            f"word{number}",
        )
        for number, batch in enumerate(batched(tests, _BITS))
    ]
    positions = np.arange(len(tests))
    asked = {"q": positions, "own_word": positions // _BITS, "own_bit": positions % _BITS}
    branches = [(literal(at), column(each.alias)) for at, each in enumerate(words)]
    query = sql(
        "SELECT * FROM (SELECT *, :words FROM :rows) AS marked CROSS JOIN :asked"
        " WHERE (:word >> own_bit) & 1 = 1",
        words=words,
        rows=rows,
        asked=aliased(engine.inline_table(asked), "asked"),
        word=case(branches, literal(0), subject=column("own_word")),
    )
    return aliased(query)


def log_bucket(value: Sql, per_log: int) -> Sql:
    """A whole number that rises with the value, by so many for each factor of e."""
    size = sql("floor((ln(GREATEST(abs(:x), 1e-300)) + 700) * :per_log)", x=value, per_log=per_log)
    return sql("CAST(sign(:x) * :size AS BIGINT)", x=value, size=size)


@dataclass(frozen=True)
class Distributions:
    """How `v` is distributed in the `rows` that pass each test, within each of some groups.

    The rows also have a weight `w`, and their group's number `grp`. Unless it `is_weighted`,
    the weight says how many times a row occurs.
    """

    engine: Engine
    rows: Sql
    tests: Sequence[Sql]
    groups: int = 1
    is_weighted: bool = False

    def percentiles(self, levels: Floats | float) -> Floats:
        """The values below which these shares lie, as [groups, tests, levels].

        They are interpolated between neighbouring rows, as SQL's `percentile_cont` does. With
        weights, each is the first value at which the weight reaches its share. NaN stands for a
        set without rows, and for a level that is no share.
        """
        sets, asked = self.groups * len(self.tests), np.atleast_1d(levels)
        shape = (self.groups, len(self.tests), asked.shape[-1])
        asked = np.broadcast_to(asked, shape).reshape(sets, -1)
        totals = np.bincount(self._sets, self._buckets[:, 2], sets)[:, None]
        asked = np.where((asked >= 0) & (asked <= 1) & (totals > 0), asked, np.nan)
        if self.is_weighted:
            return self._at_ranks(asked * totals * (1 - 1e-9)).reshape(shape)
        position = asked * (totals - 1)
        # Halfway through a row, no rounding can pick its neighbour.
        ranks = np.hstack([np.floor(position), np.ceil(position)]) + 0.5
        low, high = np.hsplit(self._at_ranks(ranks), 2)
        return np.asarray(low + (high - low) * (position % 1)).reshape(shape)

    def _at_ranks(self, ranks: Floats) -> Floats:
        """In each set, the first value up to which the rows weigh more than each rank."""
        found = np.full(ranks.shape, np.nan)
        sets, places = np.nonzero(~np.isnan(ranks))
        if not len(sets):
            return found
        _, buckets, weights = self._buckets.T
        holders, shares = [], []
        for own, rank in zip(sets, ranks[sets, places], strict=True):
            first, last = np.searchsorted(self._sets, [own, own + 1])
            up_to = weights[first:last].cumsum()
            at = min(int(np.searchsorted(up_to, rank, side="right")), len(up_to) - 1)
            holders.append(buckets[first + at])
            shares.append(1 - (up_to[at] - rank) / weights[first + at])
        steps = (np.clip(shares, 0, 1 - 1e-12) * _BASE**2).astype(np.int64)
        wanted = {
            "request": np.arange(len(sets)),
            "wanted_set": sets,
            "wanted_bucket": np.array(holders, dtype=np.int64),
            "coarse": steps // _BASE,
            "fine": steps % _BASE,
        }
        query = sql(
            "SELECT request, min(v) FROM (SELECT request, coarse, fine, v,"
            " sum(weight) OVER (PARTITION BY request ORDER BY v) AS up_to,"
            " sum(weight) OVER (PARTITION BY request) AS whole"
            " FROM (SELECT request, coarse, fine, v, sum(w) AS weight FROM :rows JOIN :wanted"
            " ON own_set = wanted_set AND bucket = wanted_bucket"
            " GROUP BY request, coarse, fine, v) AS merged) AS ranked"
            " WHERE up_to > whole * (coarse + fine / :base) / :base GROUP BY request",
            rows=self._members,
            wanted=aliased(self.engine.inline_table(wanted), "wanted"),
            base=float(_BASE),
        )
        requests, values = self.engine.matrix(query).T
        found[sets[requests.astype(int)], places[requests.astype(int)]] = values
        return found

    @cached_property
    def _buckets(self) -> Floats:
        """The set, bucket and weight of each bucket that has rows, in that order."""
        query = "SELECT own_set, bucket, sum(w) FROM :rows GROUP BY own_set, bucket"
        found = self.engine.matrix(sql(query, rows=self._members))
        return found[np.lexsort(found.T[1::-1])]

    @cached_property
    def _sets(self) -> Ints:
        return self._buckets[:, 0].astype(np.int64)

    @property
    def _members(self) -> Sql:
        bucket = log_bucket(column("v"), _BUCKETS_PER_LOG)
        rows = sql("SELECT *, :bucket AS bucket FROM :rows", bucket=bucket, rows=self.rows)
        query = sql(
            "SELECT grp * :tests + q AS own_set, bucket, v, w FROM :members",
            tests=len(self.tests),
            members=members(self.engine, aliased(rows), self.tests),
        )
        return aliased(query)
