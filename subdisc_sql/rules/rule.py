"""A rule with its figures."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from subdisc_sql.rules.conditions import Conjunction, describe


@dataclass(frozen=True)
class Contribution:
    """What one clause adds: the rule's figures without it.

    `rate_without` is the confidence or, for a numeric target, the mean.
    """

    text: str
    size_without: int
    rate_without: float


@dataclass(frozen=True)
class Spelling:
    """Other conditions for nearly the same rows. `overlap` is the Jaccard index."""

    text: str
    predicate: str
    overlap: float


@dataclass(frozen=True)
class Rule:
    """Conditions, the class they point to, and what was counted.

    The class figures are None for a numeric target, and `mean` is None for a class target.
    `class_counts` and `votes` follow the order of the rule set's classes; for a numeric
    target `votes` holds the one value that the rule predicts. `interval` is the 95% interval
    of the confidence or mean. `shared_rows` counts the rows in common with each earlier rule.
    `extras` holds the weighted, holdout and fuzzy figures under their JSON keys.
    """

    rank: int
    conditions: Conjunction
    predicate: str
    size: int
    coverage: float
    quality: float
    votes: tuple[float, ...]
    target_class: str | None = None
    class_counts: tuple[int, ...] = ()
    positives: int | None = None
    support: float | None = None
    confidence: float | None = None
    lift: float | None = None
    wracc: float | None = None
    mean: float | None = None
    p_value: float | None = None
    p_adjusted: float | None = None
    interval: tuple[float, float] | None = None
    new_rows: int | None = None
    contributions: tuple[Contribution, ...] = ()
    spellings: tuple[Spelling, ...] = ()
    shared_rows: tuple[int, ...] = ()
    extras: Mapping[str, Any] = field(default_factory=dict)

    @property
    def text(self) -> str:
        return describe(self.conditions)
