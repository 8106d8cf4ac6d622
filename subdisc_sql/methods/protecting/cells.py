"""The rows and classes that each released value of a column would hold."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import xlogy

from subdisc_sql.arrays import Floats
from subdisc_sql.methods.protecting.recoding import Recoding
from subdisc_sql.queries.build import Sql, sql
from subdisc_sql.sources.population import Population


@dataclass(frozen=True)
class Cells:
    """Counts as [`codes`, classes]: first of all rows as one class, then one for each secret.

    The first code is None, for the blanks.
    """

    codes: tuple[Any, ...]
    tables: tuple[Floats, ...]

    @classmethod
    def of(cls, value: Sql, populations: Sequence[Population]) -> "Cells":
        """Count by an expression on the source's columns."""
        query = "SELECT code, cls, count(*) FROM :rows GROUP BY code, cls"
        found = [
            each.engine.rows(sql(query, rows=each.rows(extra={"code": value})))
            for each in populations
        ]
        codes = (None, *sorted({code for rows in found for code, *_ in rows} - {None}))
        places = {code: at for at, code in enumerate(codes)}
        tables = tuple(np.zeros((len(codes), each.class_count)) for each in populations)
        for table, rows in zip(tables, found, strict=True):
            for code, index, size in rows:
                table[places[code], index] = size
        return cls(codes, tables)

    @property
    def sizes(self) -> Floats:
        return self.tables[0][:, 0]

    def merged(self, codes: Sequence[Hashable]) -> "Cells":
        """The counts once each value but the blank has its new code."""
        places = {code: at for at, code in enumerate(dict.fromkeys([None, *codes]))}
        targets = [0, *map(places.__getitem__, codes)]
        tables = tuple(np.zeros((len(places), each.shape[1])) for each in self.tables)
        for table, before in zip(tables, self.tables, strict=True):
            np.add.at(table, targets, before)
        return Cells(tuple(places), tables)


class Candidate(NamedTuple):
    recoding: Recoding
    cells: Cells


def entropy(counts: Floats) -> float:
    shares = counts / counts.sum()
    return -float(xlogy(shares, shares).sum())


def mutual_information(table: Floats) -> float:
    return entropy(table.sum(axis=0)) + entropy(table.sum(axis=1)) - entropy(table)


def degrees_of_freedom(table: Floats) -> int:
    rows, columns = (int(np.count_nonzero(table.sum(axis=axis))) for axis in (1, 0))
    return max(rows - 1, 0) * max(columns - 1, 0)


def leakage(tables: Sequence[Floats]) -> float:
    """The mutual information with each secret, less what chance would give, added up."""
    total = 0.0
    for table in tables:
        freedom = degrees_of_freedom(table)
        chance = (freedom + 2 * math.sqrt(2 * freedom)) / 2 / table.sum()
        total += max(mutual_information(table) - chance, 0)
    return total
