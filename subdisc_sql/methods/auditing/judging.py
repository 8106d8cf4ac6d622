"""Ways of guessing the sensitive column, and the tests that say whether one is a leak."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import betaincinv

from subdisc_sql.arrays import Floats
from subdisc_sql.methods.auditing.findings import Inference
from subdisc_sql.methods.auditing.options import AuditOptions
from subdisc_sql.model.conditions import Conjunction
from subdisc_sql.queries.build import Sql
from subdisc_sql.results.rule_set import RuleSet

GUESSING = "guessing the commonest class"

# How many standard errors other folds may move a figure.
MARGIN = 2.0

_ALPHA = 0.05
# A class of half the rows cannot have a lift of 2, yet a group that is all of it is given away.
# A group is near certain from this confidence. Above the share of `_COMMON` it must be purer.
_NEAR_CERTAIN = 0.95
_COMMON = 0.75
_LIFT_OF_EXTREMES = 5
# A test on a part of the rows has a wide interval, and faint evidence there is the seed's luck.
_EVIDENCE_ON_A_PART = math.log(10)


@dataclass(frozen=True)
class Clue:
    """Conditions that point at a class, counted on all rows."""

    conditions: Conjunction
    class_index: int
    size: int
    positives: int


@dataclass(frozen=True)
class Attempt:
    """One way of guessing, counted on held-out rows.

    `right` counts the rows that it classed correctly, and is None if it only points at some.
    For each class, `pointed` counts the rows it took for that class and `hits` those that were.
    Its bounds are corrected for `tries`, and those of a class for `class_tries`. `clues` gives
    its rules for the classes asked for, and is only called on an attempt that may leak.

    A table also has its `columns`, the `rows` that it was tested on, `evidence`: its log Bayes
    factor against having no bearing on the class, and `information`: the share of the classes'
    entropy that it removes. `exposes` is the condition for rows that it gets right without a rule.
    """

    method: str
    right: float | None
    pointed: Floats
    hits: Floats
    tries: int
    class_tries: int
    clues: Callable[[int | None], Sequence[Clue]] = lambda _: ()
    columns: tuple[str, ...] = ()
    rows: float | None = None
    evidence: float | None = None
    information: float = 0.0
    exposes: Sql | None = None


@dataclass(frozen=True)
class Judge:
    """Holds attempts against the limits. `sizes` are the rows of each class.

    Whatever goes with a number at all goes with its extremes several times over, and rules them
    out for many. So a judge `of_extremes` asks for a far larger lift, and not for certainty.
    """

    sizes: Floats
    options: AuditOptions
    of_extremes: bool = False

    @cached_property
    def shares(self) -> Floats:
        return np.asarray(self.sizes / self.sizes.sum())

    @cached_property
    def baseline(self) -> float:
        return float(self.shares.max())

    @cached_property
    def needed_confidence(self) -> Floats:
        """For each class, the confidence from which a group gives it away."""
        return np.minimum(self._max_lift * self.shares, self._certainty)

    def commonest_class(self, tries: int) -> Attempt:
        """The guess that needs no released column."""
        nothing = np.zeros_like(self.sizes)
        right = float(self.sizes.max())
        return Attempt(GUESSING, right, nothing, nothing, tries, tries)

    def is_telling(self, clue: Clue) -> bool:
        return bool(clue.positives >= self.needed_confidence[clue.class_index] * clue.size)

    def inference(self, attempt: Attempt) -> Inference:
        rows, baseline = self._rows(attempt), self.baseline
        right = float(attempt.right or 0)
        low = float(lower_bound(right, rows, attempt.tries))
        high = 1 - float(lower_bound(rows - right, rows, attempt.tries))
        return Inference(
            attempt.method,
            classes=len(self.sizes),
            baseline=baseline,
            accuracy=right / rows,
            interval=(low, high),
            advantage=right / rows - baseline,
            leak=low - baseline > self.options.max_advantage and self.beats_guessing(attempt),
        )

    def beats_guessing(self, attempt: Attempt) -> bool:
        """Whether the lead over guessing is more than the luck of the best of the tries.

        Rows that teach and test each other are right or wrong together, so accuracy varies more
        than a binomial's. A table must show its evidence, and a learner's rows count by half.
        """
        right, rows = attempt.right or 0, self._rows(attempt)
        if attempt.evidence is None:
            right, rows = right / 2, rows / 2
        elif attempt.evidence < math.log(attempt.tries / _ALPHA):
            return False
        return bool(lower_bound(right, rows, attempt.tries) > self.baseline)

    def highest_advantage(self, attempt: Attempt) -> float:
        """The upper end of the advantage's interval. A table with no evidence has none.

        To say that every attempt is within a limit takes no correction for their number.
        """
        rows = self._rows(attempt)
        least = _EVIDENCE_ON_A_PART if rows < self.sizes.sum() else 0
        if attempt.right is None or (attempt.evidence is not None and attempt.evidence <= least):
            return 0.0
        return 1 - float(lower_bound(rows - attempt.right, rows, 1)) - self.baseline

    def lift_bounds(self, attempt: Attempt) -> Floats:
        return lower_bound(attempt.hits, attempt.pointed, attempt.class_tries) / self.shares

    def singles_out(self, attempt: Attempt) -> list[int]:
        """The classes that are surely far commoner, or near certain, in the rows pointed at."""
        shares, lift, bounds = self.shares, self._max_lift, self.lift_bounds(attempt)
        confidence = attempt.hits / np.maximum(attempt.pointed, 1e-9) + 1e-12
        # Held-out folds share their training rows, so a bound just above 1 would raise alarms.
        is_lifted = (confidence >= lift * shares) & (bounds > (1 + lift) / 2)
        is_certain = (confidence >= self._certainty) & (bounds * shares > (1 + 3 * shares) / 4)
        return list(map(int, np.flatnonzero(is_lifted | is_certain)))

    def suspects(self, attempt: Attempt, margin: float = 0) -> list[int]:
        """The classes that are surely commoner in the rows pointed at, and seem over the limit.

        A `margin`, in standard errors, adds those that other folds could put over it.
        """
        needed, pointed = self.needed_confidence, attempt.pointed
        slack = margin * np.sqrt(needed * (1 - needed) * pointed) + 1e-9
        is_large = attempt.hits + slack >= needed * pointed
        # A group that is lucky in all rows is found by every fold, so those rows count by half.
        worth = 0.5 if attempt.evidence is None else 1
        bounds = lower_bound(worth * attempt.hits, worth * pointed, attempt.class_tries)
        return list(map(int, np.flatnonzero(is_large & (bounds > self.shares))))

    def may_fail(self, attempt: Attempt) -> bool:
        """Whether it keeps the verdict from `clear`, or might under another seed."""
        rows = self._rows(attempt)
        is_seeded = attempt.evidence is None or rows < self.sizes.sum()
        error = math.sqrt(self.baseline * (1 - self.baseline) / rows) if is_seeded else 0.0
        has_lead = self.inference(attempt).advantage > MARGIN * error
        is_near = self.highest_advantage(attempt) + error * has_lead > self.options.max_advantage
        return is_near or bool(self.suspects(attempt, MARGIN * is_seeded))

    def leaks(self, attempt: Attempt) -> bool:
        return self.inference(attempt).leak or bool(self.singles_out(attempt))

    @property
    def _max_lift(self) -> float:
        return self.options.max_lift * (_LIFT_OF_EXTREMES if self.of_extremes else 1)

    @cached_property
    def _certainty(self) -> Floats:
        if self.of_extremes:
            return np.full_like(self.shares, np.inf)
        doubt = np.minimum((1 - self.shares) / (1 - _COMMON), 1)
        return np.asarray(1 - (1 - _NEAR_CERTAIN) * doubt**2)

    def _rows(self, attempt: Attempt) -> float:
        return attempt.rows or float(self.sizes.sum())


def lower_bound(successes: Floats | float, trials: Floats | float, tries: int) -> Floats:
    """The lower end of the Clopper-Pearson 95% interval, with Bonferroni's correction."""
    successes = np.asarray(successes, dtype=np.float64)
    bound = betaincinv(np.maximum(successes, 1e-9), trials - successes + 1, _ALPHA / 2 / tries)
    return np.where(successes > 0, bound, 0.0)


def clues_of(rule_set: RuleSet, class_index: int | None = None) -> list[Clue]:
    """The rules of one class, or all."""
    clues = [
        Clue(
            rule.conditions,
            rule_set.labels.index(str(rule.target_class)),
            rule.size,
            rule.positives or 0,
        )
        for rule in rule_set.rules
        if rule.conditions
    ]
    return [clue for clue in clues if class_index in (None, clue.class_index)]
