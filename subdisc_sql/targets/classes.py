"""The target of classes: in which segments is an outcome unusually common?"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sqlglot import exp

from subdisc_sql.arrays import Flags, Floats, Ints
from subdisc_sql.columns import Kind, short_text, value_text
from subdisc_sql.errors import InputError, unknown
from subdisc_sql.model.estimates import RateFigures
from subdisc_sql.model.options import Options
from subdisc_sql.queries.build import Sql, literal, sql
from subdisc_sql.targets.base import (
    Classes,
    Contrast,
    Operand,
    Source,
    Sums,
    Target,
    defined,
)
from subdisc_sql.targets.objective import (
    SLACK,
    SUPPORT,
    TINY,
    WEIGHT,
    Aim,
    Objective,
    Spread,
    klosgen_exponent,
    mean_shift,
)
from subdisc_sql.targets.parts import Means, Part, ratio_part
from subdisc_sql.targets.wording import RATE
from subdisc_sql.text import in_case_of

MAX_CLASSES = 200
MOST_INTEGER_CLASSES = 20
# The share of its class that a rule must cover when no minimum support is given.
DEFAULT_CLASS_SHARE = 0.01
# Lift alone prefers single rows, so without a threshold it needs this share of the table.
_DEFAULT_LIFT_SHARE = 0.01


@dataclass(frozen=True)
class ClassTarget(Target):
    """The rate of a class.

    `tests` holds one condition on the source's columns for each of the `labels`.
    """

    type_name = "class"
    restated_share = 0.9
    wording = RATE
    measures = ("unusualness", "accuracy")

    name: str
    labels: tuple[str, ...] = ()
    tests: tuple[Sql, ...] = ()
    degrees: tuple[Sql, ...] = ()
    kind: Kind = Kind.TEXT

    @classmethod
    def read(cls, source: Source) -> Self | None:
        operand = source.operand(source.text)
        name, kind = operand.column.name, operand.column.kind
        if kind is Kind.OTHER or (kind.is_temporal and source.options.target_type != "class"):
            raise InputError(
                f"The target {name!r} holds {operand.column.type_name} values, not classes or "
                "numbers. Choose a column, or a SQL condition, with --target."
            )
        if not (most := _most_classes(operand, source.options)):
            return None
        source.require(operand.is_present)
        if (values := source.values(operand, most)) is not None:
            tests = (sql(":y = :label", y=operand.value, label=literal(each)) for each in values)
            labels = map(short_text if operand.column.is_single else value_text, values)
            return cls(name, tuple(labels), tuple(tests), kind=kind)
        if most == MAX_CLASSES:
            raise InputError(
                f"The target {name!r} has more than {MAX_CLASSES} classes, which is the "
                "limit. Choose another column, or a SQL condition, with --target."
            )
        return None

    @property
    def class_count(self) -> int:
        return len(self.labels)

    def settings(self, options: Options) -> Mapping[str, Any]:
        wanted = options.target_class
        return {
            "target_type": "class",
            "target_class": None if wanted is None else in_case_of(self.labels, wanted),
            "unread": {"direction": "on a class target"},
        }

    def require_classes(self, method: str) -> None:
        pass

    def class_tests(self, means: Mapping[str, float]) -> tuple[Sql, ...]:
        return self.tests

    def classes_to_mine(self, sizes: Floats, options: Options) -> list[int]:
        if options.target_class is not None:
            return [self.labels.index(options.target_class)]
        return [int(index) for index in np.argsort(sizes, kind="stable")]

    def contrasts(self, classes: Sequence[int], sizes: Floats) -> list[Contrast]:
        """Two classes share a model, in which the commoner's rules must add to the rarer's."""
        if len(classes) == 2 == np.count_nonzero(sizes):
            return [Contrast({1: classes[0], -1: classes[1]}, ((1,), (-1,)), classes[0])]
        return [Contrast({1: index}, ((1,),), index) for index in classes]

    def sample_shares(self, sizes: Floats, rows: float) -> Floats:
        """Rare classes are kept whole: thinning a class changes no odds ratio."""
        smaller = np.cumsum([0, *np.sort(sizes)[:-1]])
        quota = ((rows - smaller) / np.arange(len(sizes), 0, -1)).max()
        return np.asarray(np.minimum(quota / np.maximum(sizes, 1), 1))

    def vote(self, options: Options) -> str:
        return options.vote

    def subject(self, class_index: int) -> str:
        return repr(self.labels[class_index])

    def class_of(self, label: str | None, estimate: float, base: float) -> int:
        return self.labels.index(label or "")

    def with_labels(self, labels: Sequence[str]) -> Self:
        tests = dict(zip(self.labels, self.tests, strict=True))
        every = tuple(dict.fromkeys((*labels, *tests)))
        return replace(self, labels=every, tests=tuple(tests.get(x) or exp.false() for x in every))

    def check_minable(self, everything: Sums, options: Options) -> None:
        if len(self.labels) < 2:
            raise InputError(
                f"The target {self.name!r} has only one class, {self.labels[0]!r}, "
                "so there is nothing to tell apart."
            )
        if options.direction == "low":
            raise InputError(
                f"The target {self.name!r} is read as classes, so --direction does not apply: "
                "use --target-class, or --target-type numeric."
            )
        wanted = options.target_class
        if wanted is not None and in_case_of(self.labels, wanted) not in self.labels:
            raise unknown(f"{self.name!r} class", wanted, self.labels)

    def objective(
        self, options: Options, aim: Aim, sizes: tuple[float, float], spread: Spread
    ) -> Objective:
        return ClassObjective(options, aim, *sizes, sizes[0], spread)

    def estimate(self, sums: Sums, classes: Classes = 0) -> Floats:
        return _share(sums.tally.against_rest(classes).weight[..., 0], sums.weight)

    def total(self, sums: Sums, classes: Classes = 0) -> Floats:
        return sums.tally.against_rest(classes).weight[..., 0]

    def estimate_amounts(self, class_index: int) -> Mapping[str, Sql]:
        return {"hit": sql("CASE WHEN :test THEN 1 ELSE 0 END", test=self.tests[class_index])}

    def parts(self, means: Means) -> Sequence[Part]:
        return [replace(ratio_part(means, "hit"), rate=means["hit"])]

    def suggests_leakage(
        self, estimate: float, base: float, coverage: float, spread: Spread
    ) -> bool:
        return 1 - estimate <= (1 - base) / 5

    def has_expected_sign(self, inside: Sums, everything: Sums, class_index: int) -> Flags:
        own, whole = (each.tally.against_rest(class_index).weight for each in (inside, everything))
        return np.asarray(own[..., 0] * whole[1] > own[..., 1] * whole[0])

    def figures(
        self, own: Sums, everything: Sums, classes: Ints, weight_unit: float | None
    ) -> list[RateFigures]:
        inside, whole = (each.tally.against_rest(classes).weight for each in (own, everything))
        hits, sizes, total = inside[:, 0], inside.sum(axis=1), whole.sum(axis=1)
        base = whole[:, 0] / total
        positives = (
            hits * weight_unit if weight_unit else own.tally.against_rest(classes).rows[:, 0]
        )
        lifts = _share(_share(hits, sizes), base)
        return [
            RateFigures(found if weight_unit else round(found), support, defined(lift), wracc)
            for found, support, lift, wracc in np.column_stack(
                [positives, hits / total, lifts, (hits - sizes * base) / total]
            ).tolist()
        ]

    def expected(self, mined: float, mined_base: float, base: float) -> float:
        """The rule keeps its odds ratio."""
        favourable, against = base * mined * (1 - mined_base), (1 - base) * (1 - mined) * mined_base
        return favourable / (favourable + against) if favourable else base

    def untestable_reason(self, everything: Sums, class_index: int) -> str | None:
        own, others = everything.tally.against_rest(class_index).rows
        return None if own and others else "one class" if own else "class absent"


@dataclass(frozen=True)
class ClassObjective(Objective):
    """The quality of a rule for one class.

    Where the class is over-represented, each measure rises with the positives and falls with the
    negatives. So dropping all negatives gives the tight optimistic estimate.
    """

    @property
    def least_support(self) -> float:
        if self._has_no_threshold and not self.options.raw:
            return DEFAULT_CLASS_SHARE * self.class_size
        return (self.options.min_support or 0) * self.rows

    @property
    def least_size(self) -> float:
        if self._has_no_threshold and self.options.quality == "lift":
            return _DEFAULT_LIFT_SHARE * self.rows
        return self.options.min_size or 0

    @property
    def coverable(self) -> float:
        return self.class_size

    @property
    def neutral(self) -> float:
        return float(self.options.quality == "lift")

    def value(self, positives: Floats, negatives: Floats) -> Floats:
        return self._measure(positives[:, WEIGHT], negatives[:, WEIGHT])

    def ceiling(self, positives: Floats, negatives: Floats) -> Floats:
        fewest = np.maximum(negatives[:, WEIGHT], self.least_size * SLACK - positives[:, SUPPORT])
        return self._measure(positives[:, WEIGHT], fewest)

    def qualities_from_counts(self, support: Floats, against: Floats) -> list[float]:
        positives, negatives = self.best_case(support), self.best_case(against)
        are_rules = self.is_feasible(positives) & self.may_qualify(positives, negatives)
        are_rules &= self.is_large_enough(positives, negatives)
        return sorted(self.value(positives, negatives)[are_rules].tolist(), reverse=True)

    def may_qualify(self, positives: Floats, negatives: Floats) -> Flags:
        """Whether the confidence can be high enough, and the class over-represented."""
        support, against = positives[:, SUPPORT], negatives[:, WEIGHT]
        is_confident = self._is_confident(positives, negatives)
        if self.aim is Aim.LIST:
            return is_confident
        return is_confident & (support * self.rest_size * SLACK > against * self.class_size)

    def may_refine(self, positives: Floats, negatives: Floats) -> Flags:
        allowed = self.is_large_enough(positives, negatives)
        if self.options.specialise or not self.options.min_confidence:
            return allowed
        return allowed & ~self._is_confident(positives, negatives)

    @property
    def _has_no_threshold(self) -> bool:
        return self.options.min_support is None and self.options.min_size is None

    def _is_confident(self, positives: Floats, negatives: Floats) -> Flags:
        support, least = positives[:, SUPPORT], self.options.min_confidence * SLACK
        return support >= least * (support + negatives[:, WEIGHT])

    def _measure(self, p: Floats, n: Floats) -> Floats:
        prior = self.class_size / self.rows
        if self.options.prior == "weighted":
            prior = self.class_weight / self.total
        if (exponent := klosgen_exponent(self.options)) is not None:
            return mean_shift(p * (1 - prior) - n * prior, p + n, self.total, exponent)
        return QUALITIES[self.options.quality](p, n, self.total, prior)


def lift(p: Floats, n: Floats, total: float, prior: float) -> Floats:
    return p / np.maximum(p + n, TINY) / max(prior, TINY)


def chi_square(p: Floats, n: Floats, total: float, prior: float) -> Floats:
    """Pearson's statistic; negative where the class is under-represented."""
    excess = p * (1 - prior) - n * prior
    variance = (p + n) * (total - p - n) / total * prior * (1 - prior)
    return np.where(variance > 1e-12, excess * np.abs(excess) / np.maximum(variance, 1e-12), 0)


def likelihood_ratio(p: Floats, n: Floats, total: float, prior: float) -> Floats:
    """CN2's statistic; negative where the class is under-represented."""
    statistic = sum(
        2 * count * (np.log(np.maximum(count, TINY)) - np.log(np.maximum((p + n) * share, TINY)))
        for count, share in ((p, prior), (n, 1 - prior))
    )
    return np.asarray(np.sign(p * (1 - prior) - n * prior) * np.abs(statistic))


# Beside the Klösgen family. Each takes positives, negatives, the table's size and the prior.
QUALITIES: Mapping[str, Callable[[Floats, Floats, float, float], Floats]] = {
    "lift": lift,
    "chi-square": chi_square,
    "likelihood-ratio": likelihood_ratio,
}


def _most_classes(target: Operand, options: Options) -> int:
    """With more distinct values than this, the target is not a class."""
    name, kind = target.column.name, target.column.kind
    if options.target_type == "numeric":
        return 0
    says_class = options.target_type == "class" or name in options.categorical
    if says_class or options.target_class is not None or not kind.is_number:
        return MAX_CLASSES
    return MOST_INTEGER_CLASSES if kind is Kind.INTEGER and not target.is_expression else 0


def _share(part: Floats, whole: Floats) -> Floats:
    return np.asarray(np.divide(part, whole, out=np.full_like(part, np.nan), where=whole > 0))
