"""What a rule set predicts, a class or a number, as far as a stored run knows it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from subdisc_sql.errors import InputError, unknown
from subdisc_sql.text import in_case_of

# Probabilities this close are equal, so that the order of summation decides nothing.
TIE_TOLERANCE = 1e-9


@dataclass(frozen=True)
class TargetClass:
    """One class of the target.

    `share` is the base rate (survey-weighted, if the run was); `default_share` is the class's share
    among the rows that no rule covers.
    """

    label: str
    count: int
    share: float
    default_share: float
    intercept: float = 0.0


@dataclass(frozen=True)
class Outcome(ABC):
    """The figures of a `target` over all rows, and over those that no rule covers.

    `key` is the JSON key of its estimate.
    """

    target: str
    key: str
    classes: tuple[TargetClass, ...]
    mean: float | None
    default_mean: float | None

    @property
    @abstractmethod
    def default(self) -> tuple[float, ...]:
        """What the default rule predicts, laid out as a rule's votes are."""

    @abstractmethod
    def base(self, label: str | None) -> float:
        """The estimate over all rows, for a rule that points to this class."""

    @abstractmethod
    def run_keys(self) -> dict[str, Any]:
        """What a run's JSON says of all the rows."""

    @abstractmethod
    def default_keys(self) -> dict[str, Any]:
        """What it says of the default rule."""

    @abstractmethod
    def summary(self, figures: Mapping[str, Any], noun: str) -> str:
        """A rule's estimate in a few words, from its figures."""

    @abstractmethod
    def threshold_class(self, label: str | None) -> int:
        """The class that a probability threshold is for, if the user named this one."""

    def rule_keys(self, class_counts: Sequence[int], votes: Sequence[float]) -> dict[str, Any]:
        """What a rule's JSON says of each class."""
        return {}

    def single_vote(self, votes: Sequence[float]) -> float | None:
        """A rule's vote, where it has one and not one for each class."""
        return None


class ClassOutcome(Outcome):
    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(each.label for each in self.classes)

    @property
    def default(self) -> tuple[float, ...]:
        return tuple(float(each.default_share) for each in self.classes)

    def base(self, label: str | None) -> float:
        return self.classes[self.labels.index(label)].share

    def run_keys(self) -> dict[str, Any]:
        return {
            "classes": [
                {"label": each.label, "count": each.count, "base_rate": each.share}
                for each in self.classes
            ]
        }

    def default_keys(self) -> dict[str, Any]:
        distribution = dict(zip(self.labels, self.default, strict=True))
        return {"target_class": default_class(self.classes).label, "distribution": distribution}

    def summary(self, figures: Mapping[str, Any], noun: str) -> str:
        return f"{figures['target_class']!r} in {figures[self.key] or 0:.1%}"

    def threshold_class(self, label: str | None) -> int:
        """Without a name, it is the rarer of two."""
        if label is None and len(self.classes) > 2:
            raise InputError(
                f"{self.target!r} has {len(self.classes)} classes: "
                "say with --target-class which one --threshold is for."
            )
        if label is None:
            # Of two equal classes the second is usually the event: 1, true or yes.
            label = min(reversed(self.classes), key=lambda each: each.count).label
        if (label := in_case_of(self.labels, label)) not in self.labels:
            raise unknown(f"{self.target!r} class", label, self.labels)
        return self.labels.index(label)

    def rule_keys(self, class_counts: Sequence[int], votes: Sequence[float]) -> dict[str, Any]:
        return {
            "class_counts": dict(zip(self.labels, class_counts, strict=False)),
            "votes": dict(zip(self.labels, votes, strict=True)),
        }


class NumberOutcome(Outcome):
    @property
    def default(self) -> tuple[float]:
        return (float((self.mean if self.default_mean is None else self.default_mean) or 0),)

    def base(self, label: str | None) -> float:
        return self.mean or 0.0

    def run_keys(self) -> dict[str, Any]:
        return {self.key: self.mean}

    def default_keys(self) -> dict[str, Any]:
        return {self.key: self.default[0]}

    def summary(self, figures: Mapping[str, Any], noun: str) -> str:
        estimate = figures[self.key]
        return f"no {noun}" if estimate is None else f"{noun} {estimate:.6g}"

    def threshold_class(self, label: str | None) -> int:
        raise InputError(f"--threshold needs classes, but {self.target!r} is numeric.")

    def single_vote(self, votes: Sequence[float]) -> float | None:
        return next(iter(votes), None)


def default_class(classes: Sequence[TargetClass]) -> TargetClass:
    """The class that the default rule predicts. Tied classes go to the first."""
    most = max(each.default_share for each in classes)
    return next(each for each in classes if each.default_share >= most - TIE_TOLERANCE)
