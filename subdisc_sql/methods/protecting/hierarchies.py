"""A column's generalisation hierarchy: from the column as it is, through levels, to no column."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from subdisc_sql.arrays import Floats
from subdisc_sql.columns import Column, Kind
from subdisc_sql.counting.features.keys import numeric_keys
from subdisc_sql.methods.auditing.attacks import score_lookup, stands_out
from subdisc_sql.methods.auditing.contingency import Contingency, Factor
from subdisc_sql.methods.auditing.leak_test import Focus, LeakTest
from subdisc_sql.methods.auditing.limits import MOST_CELLS
from subdisc_sql.methods.auditing.survey import Survey
from subdisc_sql.methods.protecting import limits
from subdisc_sql.methods.protecting.bands import in_bands
from subdisc_sql.methods.protecting.cells import Candidate, entropy, leakage
from subdisc_sql.methods.protecting.hierarchy_files import HierarchyFile
from subdisc_sql.methods.protecting.loss import information
from subdisc_sql.methods.protecting.merging import in_groups, in_prefixes
from subdisc_sql.methods.protecting.recoding import Form, Recoding
from subdisc_sql.sources.population import Population


class Level(NamedTuple):
    """`entropy` is the share of the column's that is kept; `leakage` what it tells, in nats."""

    recoding: Recoding
    entropy: float = 1.0
    leakage: float = 0.0


@dataclass(frozen=True)
class Coarsening:
    """A column of the `rows`, the `secrets` that it must not give away, and the `others` beside it.

    A date is released by no shorter period than the `finest`. A user's `file` has the only levels.
    """

    source: Column
    rows: Population
    survey: Survey
    secrets: Sequence[tuple[Population, LeakTest]]
    others: Sequence[Factor]
    file: HierarchyFile | None = None
    finest: Form = Form.DAY

    def hierarchy(self) -> list[Level]:
        """The levels, finest first. Between the two ends, none leaks by itself."""
        name, rows = self.source.name, self.rows
        dropped = Level(Recoding(name, Form.DROPPED), entropy=0.0)
        found = sorted(self._candidates(), key=lambda each: -round(entropy(each.cells.sizes), 9))
        if not found:
            return [Level(Recoding(name)), dropped]
        [(whole, _, _)] = information(rows.engine, rows.rows([name]), [(rows.field(name),) * 2])
        tries = limits.TRIES_PER_COLUMN * len(rows.relation.columns)
        finest = found[0].cells.tables
        # The bands and extremes of a secret bear only on a column that gives them away.
        tests = {
            at: leak_test
            for at, (_, leak_test) in enumerate(self.secrets, 1)
            if leak_test.focus is Focus.CLASSES or _may_fail(finest[at], leak_test, tries)
        }
        levels = [Level(Recoding(name), leakage=leakage([finest[at] for at in tests]))]
        for recoding, cells in found:
            share, last = entropy(cells.sizes) / (whole or 1), levels[-1]
            told = leakage([cells.tables[at] for at in tests])
            step = limits.ENTROPY_STEP_IF_SAFER if told < last.leakage else limits.ENTROPY_STEP
            is_next = len(levels) == 1 or self.file or share < step * last.entropy
            is_coarser = share < 1 - 1e-9 or self.finest is not Form.DAY
            if is_next and is_coarser and share > 1e-9:
                failing = (
                    _may_fail(cells.tables[at], leak_test, tries, leakage([finest[at]]) > 0)
                    for at, leak_test in tests.items()
                )
                levels += [] if any(failing) else [Level(recoding, share, told)]
        return [*levels, dropped]

    def _candidates(self) -> Iterator[Candidate]:
        source, options = self.source, self.secrets[0][1].options
        populations = [self.rows, *(population for population, _ in self.secrets)]
        if source.kind is Kind.OTHER:
            return
        is_label = source.name in options.mining.get("categorical", ())
        is_label = is_label or any(numeric_keys(self.rows, [source]))
        if self.file:
            yield from self.file.levels(source, populations)
        elif source.kind.is_temporal or (source.kind.is_number and not is_label):
            yield from in_bands(source, populations, self.finest)
        elif self.survey.counts([source])[source].distinct <= MOST_CELLS:
            by_prefix = list(in_prefixes(source, populations, self.survey))
            yield from by_prefix or in_groups(source, populations, self.others, options.min_cell)


def _may_fail(counts: Floats, leak_test: LeakTest, tries: int, is_suspect: bool = False) -> bool:
    """Whether a lookup in these counts may fail an audit.

    In a column that `is_suspect`, a group gets no benefit of the doubt, unless it is tiny.
    """
    counts = counts[counts.any(axis=1)]
    sizes = counts.sum(axis=1, keepdims=True)
    is_shown = counts >= leak_test.options.min_cell
    if is_suspect and (is_shown & stands_out(counts, sizes, 1, leak_test)).any():
        return True
    table = Contingency(counts, np.ones(len(counts)))
    return leak_test.may_fail(score_lookup(table, leak_test, tries))
