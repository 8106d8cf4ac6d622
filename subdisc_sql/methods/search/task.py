"""What every learner works with: its task, candidate rules, ways to choose them, and its draft."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic, TypeVar, cast

import numpy as np

from subdisc_sql.arrays import Flags, Floats, Ints
from subdisc_sql.counting.bitmap.index import BitmapIndex
from subdisc_sql.counting.bitmap.items import Item, make_items
from subdisc_sql.counting.features.profile import Profile
from subdisc_sql.counting.patterns import Patterns
from subdisc_sql.errors import InputError
from subdisc_sql.inference.sampling import Sample
from subdisc_sql.inference.segments import Inference
from subdisc_sql.model.conditions import Condition, Conjunction
from subdisc_sql.model.estimates import Significance
from subdisc_sql.model.messages import Message
from subdisc_sql.model.options import Options
from subdisc_sql.progress import Deadline, progress_log
from subdisc_sql.results.rule_set import Combine
from subdisc_sql.results.segment import FuzzyCounts
from subdisc_sql.sources.population import Population

# Scores this close are a tie, which goes to the earlier parent, column and value.
TOLERANCE = 1e-11
# Callers seldom want more than a few of the best, so the rest are not sorted.
_FIRST_BATCH = 16

Test = TypeVar("Test")
Counts = TypeVar("Counts")
Chosen = TypeVar("Chosen")


@dataclass(frozen=True)
class Candidate(Generic[Test, Counts]):
    """A rule being learned. It becomes a `Rule` once its figures are counted.

    During a search, `conditions` are in the counter's own codes and `covered` holds its counts.
    `votes` has one weight per class; left out, `--vote` derives them from the rule's class
    distribution. `alternatives` pairs other conditions for nearly these rows with their overlap.
    `correction` is the log of the p-value's Bonferroni factor, if the learner works it out.
    """

    conditions: tuple[Test, ...]
    class_index: int = 0
    quality: float = 0.0
    votes: tuple[float, ...] | None = None
    alternatives: tuple[tuple[Conjunction, float], ...] = ()
    fuzzy: FuzzyCounts | None = None
    correction: float | None = None
    covered: Counts = field(default=cast(Any, None), kw_only=True)


def cover(
    next_rule: Callable[[Sequence[Chosen]], Chosen | None],
    set_aside: Callable[[Chosen], object],
    *,
    limit: int = 0,
    deadline: Deadline | None = None,
    start: Sequence[Chosen] = (),
) -> list[Chosen]:
    """Add rules to `start` until there is no next one, `limit` (if not 0) is reached or time is up.

    `next_rule` is given the rules so far. `set_aside` removes a rule's rows or lowers their weight.
    """
    rules = list(start)
    while not (limit and len(rules) >= limit) and not (deadline and deadline.passed()):
        progress_log.info("Searching for rule %d", len(rules) + 1)
        if (found := next_rule(rules)) is None:
            break
        rules.append(found)
        set_aside(found)
    return rules


def best_first(scores: Floats, eligible: Flags) -> Iterator[int]:
    """Yield the positions of the eligible scores from the highest down, ties in their order."""
    waiting, batch = np.flatnonzero(eligible), _FIRST_BATCH
    while len(waiting):
        rank = max(len(waiting) - batch, 0)
        cutoff = np.partition(scores[waiting], rank)[rank]
        is_taken = scores[waiting] >= cutoff - TOLERANCE * max(1, abs(cutoff))
        taken = waiting[is_taken][np.argsort(-scores[waiting[is_taken]])]
        drops = -np.diff(scores[taken], prepend=scores[taken[0]])
        tiers = np.cumsum(drops > TOLERANCE * np.maximum(1, np.abs(scores[taken])))
        yield from taken[np.lexsort((taken, tiers))].tolist()
        waiting, batch = waiting[~is_taken], 4 * batch


# Qualities that differ by less than this share of the larger one tie.
TIE_TOLERANCE = 1e-10
MAX_RULES = 200_000


class TopK:
    """Keeps the best candidates so far, and the quality that a newcomer must reach.

    Ties go to fewer items, then to earlier columns, then to earlier values.
    `top` of 0 sets no limit. `columns` gives the position of each item's column.
    """

    def __init__(self, top: int, floor: float, columns: Sequence[int]) -> None:
        self._top = top or math.inf
        self._floor = floor
        self._columns = columns
        self._found: list[Candidate[int, None]] = []

    @property
    def threshold(self) -> float:
        return self._found[-1].quality if self._is_full else self._floor

    def admits(self, qualities: Floats, length: int) -> Flags:
        """Whether rules of these qualities, and at least this length, could make the list."""
        if not self._is_full:
            return qualities > self._floor
        last = self._found[-1]
        tolerance = TIE_TOLERANCE * abs(last.quality)
        wins_ties = length <= len(last.conditions)
        return qualities >= (last.quality - tolerance if wins_ties else last.quality + tolerance)

    def consider(
        self, itemsets: Ints, qualities: Floats, vet: Callable[[Ints], Floats], batch: int
    ) -> None:
        """Take the best that pass. `vet` is given positions, as few as possible, and returns
        their final qualities: no higher than before, and minus infinity for a rejection."""
        waiting, length = np.argsort(-qualities, kind="stable"), itemsets.shape[1]
        while len(waiting := waiting[self.admits(qualities[waiting], length)]):
            chosen, waiting, batch = waiting[:batch], waiting[batch:], 4 * batch
            final = vet(chosen)
            passed = self.admits(final, length)
            rows = np.sort(itemsets[chosen[passed]], axis=1).tolist()
            qualified = zip(rows, final[passed].tolist(), strict=True)
            self._found += (Candidate(tuple(row), quality=each) for row, each in qualified)
            if self._is_full:
                self._found = self.ranked()[: int(self._top)]
            if len(self._found) > MAX_RULES:
                raise InputError(
                    f"More than {MAX_RULES:,} rules qualify, which is the limit. Raise "
                    "--min-support or --min-confidence, lower --depth, or set --top."
                )

    def ranked(self) -> list[Candidate[int, None]]:
        tier, previous, keyed = 0, math.inf, []
        for found in sorted(self._found, key=lambda found: -found.quality):
            tier += previous - found.quality > TIE_TOLERANCE * abs(found.quality)
            previous = found.quality
            columns = [self._columns[item] for item in found.conditions]
            keyed.append(((tier, len(columns), columns, found.conditions), found))
        return [found for _, found in sorted(keyed, key=lambda pair: pair[0])]

    @property
    def _is_full(self) -> bool:
        return len(self._found) >= self._top


@dataclass(frozen=True)
class Task:
    """What a learner is given. Without `explain`, it need not look for alternatives to rules."""

    population: Population
    profile: Profile
    options: Options
    deadline: Deadline
    explain: bool = True

    @cached_property
    def items(self) -> list[Item]:
        return make_items(self.profile, self.options)

    @cached_property
    def item_counts(self) -> Floats:
        """Each item's weight in each class, as [items, classes]."""
        counts = np.array([item.counts for item in self.items])
        return counts.reshape(-1, self.population.class_count)

    @property
    def classes(self) -> list[int]:
        """The classes to find rules for, rarest first."""
        sizes = self.population.totals.rows
        wanted = self.population.target.classes_to_mine(sizes, self.options)
        return [index for index in wanted if sizes[index]]


@dataclass(frozen=True)
class DraftDriver:
    """A driver being learned. It becomes a `Driver`, whose fields these are, once it is counted.

    `steps` are conditions on one column, in the order in which they are shown. Each mined row meets
    exactly one, so missing values have a step of their own. `votes` has each step's, laid out as a
    rule's are, unless the target's way of voting fits them. A new row that meets no step gets no
    vote, so they should average zero. The steps show the rate of the class at `class_index`.
    """

    steps: tuple[Condition, ...]
    importance: float
    class_index: int = 0
    votes: tuple[tuple[float, ...], ...] | None = None
    twins: tuple[str, ...] = ()
    is_reversed: bool = False
    test: Significance = field(default_factory=Significance)


@dataclass(frozen=True)
class Draft:
    """What a learner returns: its rules in rank order. `exact` says that no heuristic cut it short.

    Left out, `combine` follows `--vote` and `default_shares` is the class distribution of the
    uncovered rows. A `counter` that holds all the rules' conditions saves encoding them again,
    and the rules' firing `patterns` save a scan.
    """

    rules: Sequence[Candidate[Condition, None]]
    exact: bool = False
    # The most important first.
    drivers: Sequence[DraftDriver] = ()
    # With drivers: each class's log odds before any vote, or the one number that votes add to.
    intercepts: tuple[float, ...] = ()
    combine: Combine | None = None
    default_shares: tuple[float, ...] | None = None
    terms: tuple[Condition, ...] = ()
    notes: tuple[Message, ...] = ()
    counter: BitmapIndex | None = None
    patterns: Patterns | None = None
    # The rules' tests and intervals, if the learner has them already.
    inference: Inference | None = None
    # The rows that they were chosen on, in a scratch table if those are not all.
    sample: Sample | None = None
    # Whether a rule is tested for differing either way, as no search chose it for its side.
    is_two_sided: bool = False
