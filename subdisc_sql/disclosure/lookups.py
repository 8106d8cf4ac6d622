"""Guessing from a table: a row is taken for the commonest class of the others in its cell.

Rule learners stop at a few rules and grow them greedily. A table finds what they miss: a column
with hundreds of telling values, or two columns that tell only together. Each row is held out in
turn, which needs nothing but the cell counts.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import rel_entr

from subdisc_sql.arrays import Flags, Floats
from subdisc_sql.counting.contingency import Contingency
from subdisc_sql.disclosure.attempts import Attempt, Clue, Judge

# How many imagined rows at the base rates each cell gets. The best on held-out rows is used.
_SMOOTHINGS = (0.01, 0.25, 1.0, 4.0, 16.0, 64.0, 256.0, 4096.0)
_LEAST_EVIDENCE = 4.0


@dataclass(frozen=True)
class Lookup:
    """`information` is the share of the classes' entropy that the table removes."""

    columns: tuple[str, ...]
    information: float
    attempt: Attempt


def score_lookup(table: Contingency, judge: Judge, tries: int) -> Lookup:
    counts, shares = table.counts, judge.shares
    loss, smoothing = min((_loss(counts, shares, each), each) for each in _SMOOTHINGS)
    scores = counts + smoothing * shares - 1e-9 * np.arange(len(shares))
    others = counts.sum(axis=1, keepdims=True) - 1
    hits = (counts * _stands_out(counts - 1, others, judge)).sum(axis=0)
    misses = ((others + 1 - counts) * _stands_out(counts, others, judge)).sum(axis=0)
    columns = tuple(coding.column.name for coding in table.codings)
    attempt = Attempt(
        f"a lookup by {' and '.join(columns)}",
        right=_held_out_right(counts, scores),
        pointed=hits + misses,
        hits=hits,
        tries=tries,
        # Leaving one row out does not undo the luck of being the most extreme of many cells.
        class_tries=tries * counts.size,
        clues=partial(_clues, table, scores, judge),
    )
    entropy = -float(judge.sizes @ np.log(shares))
    return Lookup(columns, max(0.0, 1 - loss / entropy), attempt)


def _loss(counts: Floats, shares: Floats, smoothing: float) -> float:
    """The log loss over all rows, each judged by the others in its cell."""
    cells, classes = np.nonzero(counts)
    own, sizes = counts[cells, classes], counts.sum(axis=1)[cells]
    return -float(own @ np.log((own - 1 + smoothing * shares[classes]) / (sizes - 1 + smoothing)))


def _held_out_right(counts: Floats, scores: Floats) -> float:
    """A row is right if its class still leads its cell without it."""
    runner_up, leader = np.sort(scores, axis=1)[:, -2:].T
    leading_rows = counts[np.arange(len(counts)), scores.argmax(axis=1)]
    return float(leading_rows[leader - 1 > runner_up].sum())


def _stands_out(positives: Floats, sizes: Floats, judge: Judge) -> Flags:
    """Where a class has a large lift, beyond what chance gives the luckiest of these cells."""
    rate = np.clip(positives / np.maximum(sizes, 1), 0, 1)
    shares = judge.shares
    evidence = 2 * sizes * (rel_entr(rate, shares) + rel_entr(1 - rate, 1 - shares))
    needed = max(_LEAST_EVIDENCE, 2 * np.log(len(positives)))
    return np.asarray((rate >= judge.needed_confidence) & (evidence >= needed))


def _clues(table: Contingency, scores: Floats, judge: Judge, class_index: int | None) -> list[Clue]:
    """The cells where one class stands out or, for no class, each cell with its likeliest."""
    counts = table.counts
    sizes = counts.sum(axis=1)
    if class_index is None:
        classes = scores.argmax(axis=1)
        chosen = counts[np.arange(len(counts)), classes] > sizes * judge.shares[classes]
    else:
        classes = np.full(len(counts), class_index)
        chosen = _stands_out(counts, sizes[:, None], judge)[:, class_index]
    clues = []
    for cell in np.flatnonzero(chosen):
        parts = [
            coding.conditions(code)
            for coding, code in zip(table.codings, table.codes[cell], strict=True)
        ]
        if all(parts):
            index = int(classes[cell])
            clues.append(Clue(sum(parts, ()), index, int(sizes[cell]), int(counts[cell, index])))
    return sorted(
        clues, key=lambda clue: clue.size * judge.shares[clue.class_index] - clue.positives
    )
