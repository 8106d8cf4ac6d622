"""The result of an attack on the sensitive column, and the test of whether it is a leak."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

import numpy as np

from subdisc_sql.arrays import Flags, Floats
from subdisc_sql.inference.intervals import lower_bound
from subdisc_sql.methods.auditing import limits
from subdisc_sql.methods.auditing.options import AuditOptions
from subdisc_sql.model.conditions import Conjunction
from subdisc_sql.queries.build import Sql
from subdisc_sql.results.audit import GUESSING, AttackAccuracy
from subdisc_sql.results.rule_set import RuleSet


@dataclass(frozen=True)
class AttackRule:
    """Conditions that predict a class, counted on all rows."""

    conditions: Conjunction
    class_index: int
    size: int
    positives: int


@dataclass(frozen=True)
class AttackResult:
    """What one attack achieved on held-out rows.

    `right` counts the rows that it classed correctly, and is None if it only flags some. For
    each class, `flagged` counts the rows it took for that class and `hits` those that were. Its
    bounds are corrected for `tries`, and those of a class for `class_tries`. `rules` gives its
    rules for the classes asked for, and is only called on an attack that may leak.

    A table also has its `columns`, the `rows` that it was tested on, a `log_bayes_factor`
    against having no bearing on the class, and `information`: the share of the classes'
    entropy that it removes. It `reads_order` if one of them is the rows' position. `exposes` makes
    the condition for the rows that it gets right without a rule.
    """

    method: str
    right: float | None
    flagged: Floats
    hits: Floats
    tries: int
    class_tries: int
    rules: Callable[[int | None], Sequence[AttackRule]] = lambda _: ()
    columns: tuple[str, ...] = ()
    rows: float | None = None
    log_bayes_factor: float | None = None
    information: float = 0.0
    reads_order: bool = False
    exposes: Callable[[], Sql] | None = None


class Focus(Enum):
    """What a secret's classes are there to find.

    Whatever goes with a number at all goes with its `EXTREMES` several times over, and rules them
    out for many. So those leak only at a far larger lift, and not by certainty. `BANDS` lie across
    the cuts of the `CLASSES`. What is below and above them all is left to those, as is accuracy.
    """

    CLASSES = auto()
    EXTREMES = auto()
    BANDS = auto()


@dataclass(frozen=True)
class LeakTest:
    """Tests the results of attacks against the audit's limits. `sizes` are the classes' rows."""

    sizes: Floats
    options: AuditOptions
    focus: Focus = Focus.CLASSES

    @cached_property
    def shares(self) -> Floats:
        return np.asarray(self.sizes / self.sizes.sum())

    @cached_property
    def baseline(self) -> float:
        return float(self.shares.max())

    @cached_property
    def needed_confidence(self) -> Floats:
        """For each class, the confidence from which a group gives it away."""
        needed = np.minimum(self._max_lift * self.shares, self._certainty)
        return np.where(self._is_tested, needed, 2.0)

    def commonest_class(self, tries: int) -> AttackResult:
        """The result of the guess that needs no released column."""
        nothing = np.zeros_like(self.sizes)
        right = float(self.sizes.max())
        return AttackResult(GUESSING, right, nothing, nothing, tries, tries)

    def discloses(self, rule: AttackRule) -> bool:
        return bool(rule.positives >= self.needed_confidence[rule.class_index] * rule.size)

    def accuracy(self, attack: AttackResult) -> AttackAccuracy:
        rows, baseline = self._rows(attack), self.baseline
        right = float(attack.right or 0)
        low = float(lower_bound(right, rows, attack.tries))
        high = 1 - float(lower_bound(rows - right, rows, attack.tries))
        return AttackAccuracy(
            attack.method,
            classes=len(self.sizes),
            baseline=baseline,
            accuracy=right / rows,
            interval=(low, high),
            advantage=right / rows - baseline,
            leak=low - baseline > self.max_advantage and self.beats_guessing(attack),
        )

    def beats_guessing(self, attack: AttackResult) -> bool:
        """Whether the lead over guessing is more than the luck of the best of the tries.

        Rows that teach and test each other are right or wrong together, so accuracy varies more
        than a binomial's. A table must show its evidence, and a learner's rows count for less.
        """
        right, rows = attack.right or 0, self._rows(attack)
        if attack.log_bayes_factor is None:
            right, rows = right * limits.HELD_OUT_ROW_WEIGHT, rows * limits.HELD_OUT_ROW_WEIGHT
        elif attack.log_bayes_factor < math.log(attack.tries / limits.ALPHA):
            return False
        return bool(lower_bound(right, rows, attack.tries) > self.baseline)

    def highest_advantage(self, attack: AttackResult) -> float:
        """The upper end of the advantage's interval. A table with no evidence has none.

        To say that every attack is within a limit takes no correction for their number.
        """
        rows = self._rows(attack)
        has_no_evidence = attack.log_bayes_factor is not None and attack.log_bayes_factor <= 0
        if attack.right is None or has_no_evidence:
            return 0.0
        return 1 - float(lower_bound(rows - attack.right, rows, 1)) - self.baseline

    def lift_bounds(self, attack: AttackResult) -> Floats:
        return lower_bound(attack.hits, attack.flagged, attack.class_tries) / self.shares

    def singles_out(self, attack: AttackResult) -> list[int]:
        """The classes that are surely far commoner, or near certain, in the flagged rows."""
        shares, lift, bounds = self.shares, self._max_lift, self.lift_bounds(attack)
        confidence = attack.hits / np.maximum(attack.flagged, 1e-9) + 1e-12
        # Held-out folds share their training rows, so a bound just above 1 would raise alarms.
        is_lifted = (confidence >= lift * shares) & (bounds > (1 + lift) / 2)
        is_certain = (confidence >= self._certainty) & (bounds * shares > (1 + 3 * shares) / 4)
        return list(map(int, np.flatnonzero((is_lifted | is_certain) & self._is_tested)))

    def suspects(self, attack: AttackResult, margin: float = 0) -> list[int]:
        """The classes that are surely commoner in the flagged rows, and seem over the limit.

        A `margin`, in standard errors, adds those that other folds could put over it.
        """
        needed, flagged = self.needed_confidence, attack.flagged
        slack = margin * np.sqrt(needed * np.maximum(1 - needed, 0) * flagged) + 1e-9
        is_large = attack.hits + slack >= needed * flagged
        # A group that is lucky in all rows is found by every fold, so those count for less.
        weight = limits.HELD_OUT_ROW_WEIGHT if attack.log_bayes_factor is None else 1
        bounds = lower_bound(weight * attack.hits, weight * flagged, attack.class_tries)
        return list(map(int, np.flatnonzero(is_large & (bounds > self.shares))))

    def may_fail(self, attack: AttackResult) -> bool:
        """Whether it keeps the verdict from `clear`, or might under another seed."""
        rows = self._rows(attack)
        is_seeded = attack.log_bayes_factor is None or rows < self.sizes.sum()
        error = math.sqrt(self.baseline * (1 - self.baseline) / rows) if is_seeded else 0.0
        has_lead = self.accuracy(attack).advantage > limits.SEED_MARGIN * error
        is_near = self.highest_advantage(attack) + error * has_lead > self.max_advantage
        is_near |= has_lead and (
            self.accuracy(attack).advantage > limits.USED_OF_ADVANTAGE * self.max_advantage
        )
        return is_near or bool(self.suspects(attack, limits.SEED_MARGIN * is_seeded))

    def leaks(self, attack: AttackResult) -> bool:
        return self.accuracy(attack).leak or bool(self.singles_out(attack))

    @property
    def max_advantage(self) -> float:
        return math.inf if self.focus is Focus.BANDS else self.options.max_advantage

    @property
    def _max_lift(self) -> float:
        is_of_extremes = self.focus is Focus.EXTREMES
        return self.options.max_lift * (limits.LIFT_OF_EXTREMES if is_of_extremes else 1)

    @cached_property
    def _is_tested(self) -> Flags:
        is_tested = np.ones(len(self.sizes), dtype=bool)
        is_tested[[0, -1]] = self.focus is not Focus.BANDS
        return is_tested

    @cached_property
    def _certainty(self) -> Floats:
        if self.focus is Focus.EXTREMES:
            return np.full_like(self.shares, np.inf)
        doubt = np.minimum((1 - self.shares) / (1 - limits.COMMON_CLASS), 1)
        return np.asarray(1 - (1 - limits.NEAR_CERTAIN) * doubt**2)

    def _rows(self, attack: AttackResult) -> float:
        return attack.rows or float(self.sizes.sum())


def attack_rules(rule_set: RuleSet, class_index: int | None = None) -> list[AttackRule]:
    """The rules that a learner found for one class, or for all."""
    rules = [
        AttackRule(
            rule.conditions,
            rule_set.labels.index(str(rule.target_class)),
            rule.size,
            rule.positives or 0,
        )
        for rule in rule_set.rules
        if rule.conditions
    ]
    return [rule for rule in rules if class_index in (None, rule.class_index)]
