"""What a fit maximises, the limits on its rules, and all that it may ask of the data."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations, pairwise
from typing import NamedTuple, Protocol

import numpy as np

from subdisc_sql.arrays import Flags, Floats
from subdisc_sql.counting.residuals.grid import Axis, Box, Grid, Span
from subdisc_sql.inference.design_effects import DesignEffects, agreement
from subdisc_sql.inference.families import OBSERVED, WEIGHT, Family
from subdisc_sql.methods.fitting import limits
from subdisc_sql.progress import Deadline


class ModelTerm(NamedTuple):
    """A rule of the model. Its `sign` says whether it raises the outcome (1) or lowers it (-1)."""

    box: Box
    sign: int


@dataclass(frozen=True)
class StepFunction:
    """A column's whole effect. Each step is the `masks` of some bins, and adds one of the `levels`.

    `cost` is the log of the Bonferroni factor for having chosen these steps on this axis.
    """

    axis: int
    masks: tuple[int, ...]
    levels: tuple[float, ...] = field(compare=False)
    cost: float = field(compare=False)

    @property
    def boxes(self) -> list[Box]:
        return [(Span(self.axis, mask),) for mask in self.masks]

    def step_of(self, place: int) -> int | None:
        return next((at for at, mask in enumerate(self.masks) if mask >> place & 1), None)

    def by_bin(self, axis: Axis) -> Floats:
        """The level of each bin of its axis."""
        levels = np.zeros(axis.bins.count)
        for (span,), level in zip(self.boxes, self.levels, strict=True):
            levels[span.places] = level
        return levels

    def peaks(self, axis: Axis, sign: int) -> int:
        """How many conditions it takes to name the steps that lean to a sign."""
        leans = [sign * level > 0 for level in self.levels]
        starts = sum(own and not before for before, own in pairwise([False, *leans]))
        return max(starts, 1) if axis.bins.is_ordered else 1

    def runs(self, axis: Axis) -> list[tuple[list[int], int]]:
        """The sets of steps that make one condition of a rule, each with its mask.

        They are neighbours in the column's order, or in their levels if it has none.
        """
        count = len(self.masks) - (self.masks[-1] >> axis.bins.missing)
        order = list(range(count))
        if not axis.bins.is_ordered:
            order.sort(key=lambda at: round(self.levels[at], 6))
        ends = [(i, j) for i, j in combinations(range(count + 1), 2) if j - i < count]
        runs = [order[i:j] for i, j in ends] + [[at] for at in range(count, len(self.masks))]
        runs += [order[j:] + order[:i] for i, j in ends if axis.bins.is_cyclic and i and j < count]
        masks = (axis.plainest(sum(self.masks[at] for at in each)) for each in runs)
        return [x for x in zip(runs, masks, strict=True) if math.isfinite(axis.cost(x[1]))]


# A term of the model: a rule, or a driver.
Term = ModelTerm | StepFunction


def axes_of(term: Term) -> list[int]:
    return [term.axis] if isinstance(term, StepFunction) else [span.axis for span in term.box]


@dataclass(frozen=True)
class Twins:
    """For each axis, the others that are `alike`, and among those its all but exact `copies`."""

    alike: Mapping[int, Sequence[int]] = field(default_factory=dict)
    copies: Mapping[int, Sequence[int]] = field(default_factory=dict)

    def of(self, *terms: Term) -> list[int]:
        """The axes that no term beside these may use, so that an answer keeps to one twin.

        A rule bars only copies, as two segments may well lie on columns that are merely alike.
        """
        return [
            twin
            for term in terms
            for axis in axes_of(term)
            for twin in (self.copies if isinstance(term, ModelTerm) else self.alike).get(axis, ())
        ]


def plain_moments(family: Family, sums: Floats) -> tuple[float, float]:
    """The mean and the variance of the outcome over some groups of rows, with no model."""
    totals = sums.sum(axis=1, keepdims=True)
    mean = totals[OBSERVED] / totals[WEIGHT]
    variance = family.variance(mean) * family.dispersion(totals, family.link(mean))
    return mean.item(), variance.item()


class Counter(Protocol):
    """Sums over the rows, along a first axis as `model` describes."""

    def histograms(
        self, requests: Sequence[tuple[Box, int]], boxes: Sequence[Box], models: Floats
    ) -> Floats:
        """[sums, requests, codes], each over the rows of a box and under one of the `models`.

        `models` is [models, 1 + boxes]: an intercept, and what each of the `boxes` adds to it.
        Infinity leaves the rows of a box out.
        """

    def patterns(self, boxes: Sequence[Box]) -> tuple[Flags, Floats]:
        """Each combination of boxes that some rows are in, as [patterns, boxes], with its sums."""

    def unit_squares(
        self, axes: Sequence[int], by_code: Floats, boxes: Sequence[Box], model: Floats
    ) -> Floats:
        """[3, axes], for a term on each axis that is `by_code`, under one model.

        They are the sum of the squares of the units' scores, the information, and the sum of the
        squares of the units' information.
        """


@dataclass(frozen=True)
class Problem:
    """`top` is the most terms of each sign. So many `lists` of rules share the `significance`.

    The limits are in rows of the population. `rows_each` says for how many of those a unit of
    the counter's weight stands, in the outcome's class and in the rest. The counter takes rows
    to be independent, so a rule's gain and evidence are divided by its design effect.
    """

    grid: Grid
    counter: Counter
    family: Family
    deadline: Deadline
    signs: tuple[int, ...]
    top: int
    depth: int
    lists: int = 1
    significance: float = 0.05
    max_overlap: float = 0.8
    rows_each: tuple[float, float] = (1.0, 1.0)
    least_size: float = 0.0
    least_support: float = 0.0
    least_confidence: float = 0.0
    # Whether overlapping rules may share one term, in place of adding up.
    tries_unions: bool = True
    # With drivers, a single condition is a driver's step and no rule of the model.
    most_drivers: int = 0
    twins: Twins = field(default_factory=Twins)
    # As that of classes is, on independent rows without weights.
    has_exact_likelihood: bool = False
    explained: float = 0.0
    design_effects: DesignEffects = field(default_factory=DesignEffects)

    def description_length(self, box: Box, added: int = 0) -> float:
        """A rule's description length. Of `added` conditions, it includes only their columns."""
        columns = self.grid.column_count
        length = min(len(box) + added, columns)
        # Each further condition is half as likely, up to the last that is allowed.
        lengths = min(length, min(self.depth, columns) - 1) * math.log(2)
        return lengths + math.log(math.comb(columns, length)) + self.grid.spans_cost(box)

    def cohesion(self, axis: int) -> float:
        """How nearly the conditions on an axis keep a unit's rows together."""
        return self.design_effects.of_column(self.grid.axes[axis].bins.column.name)

    def agreement(self, box: Box) -> tuple[float, float]:
        """A rule's share of the rows, were its conditions unrelated, and the chance that it holds
        a row if it holds another of the same unit."""
        if self.design_effects.largest == 1:
            return 0.0, 0.0
        sizes = [self.grid.axes[span.axis].sizes for span in box]
        shares = [x[span.places].sum() / x.sum() for x, span in zip(sizes, box, strict=True)]
        together = agreement(shares, [self.cohesion(span.axis) for span in box])
        return round(math.prod(shares), 9), round(float(together.prod()), 9)

    def design_effect(self, box: Box) -> float:
        return float(self.design_effects.of_rule(*self.agreement(box)))

    def column_design_effect(self, axis: int) -> float:
        return float(self.design_effects.of_rule(0, self.cohesion(axis)))

    def correction(self, box: Box) -> float:
        """The log of a rule's Bonferroni factor."""
        return math.log(self.lists) + self.description_length(box)

    def penalty(self, cost: Floats, sums: Floats, totals: Floats, design_effect: Floats) -> Floats:
        """The complexity penalty: the log-likelihood that a rule must add to the model.

        `cost` is its description length. On many rows any detail is significant, so a broad rule
        must also be a fair part of all that the model has `explained`. A small one need not, and
        so is never crowded out.
        """
        share = sums[WEIGHT] / totals[WEIGHT]
        markup = design_effect + limits.LEAST_GAIN_PER_NAT * self.explained * share * (1 - share)
        return np.asarray(cost * markup * (1 if self.significance < 1 else limits.UNTESTED_PENALTY))

    def driver_penalty(self, function: StepFunction) -> float:
        """The log-likelihood that a driver must add to the model."""
        levels = len(function.masks) - 1
        cost = math.log(self.grid.column_count) + function.cost + limits.LEVEL_PENALTY * levels
        penalty = cost * self.column_design_effect(function.axis)
        penalty += limits.LEAST_GAIN_PER_STEP * self.explained * levels
        return float(penalty * (1 if self.significance < 1 else limits.UNTESTED_PENALTY))

    def can_be_step(self, sums: Floats) -> Flags:
        fewest = max(limits.FEWEST_ROWS_OF_A_STEP if self.significance < 1 else 0, self.least_size)
        return np.asarray(self.unthinned(sums)[WEIGHT] >= max(fewest - 1e-6, 1e-6))

    def unthinned(self, sums: Floats) -> Floats:
        """The weight and the observed total of some sums, in rows of the population."""
        first = sums[OBSERVED] * self.rows_each[0]
        return np.array([first + (sums[WEIGHT] - sums[OBSERVED]) * self.rows_each[1], first])

    def condition_stands_out(
        self, sums: Floats, wider: Floats, signs: Floats, cost: Floats, design_effect: Floats
    ) -> Flags:
        """Whether a condition of this cost picks rows that stand out among the `wider` ones.

        Otherwise it only serves the model, as by stepping round another rule, and would mislead.
        """
        excess = signs * (sums[OBSERVED] * wider[WEIGHT] - sums[WEIGHT] * wider[OBSERVED])
        needed = limits.LEAST_CONDITION_EVIDENCE * (cost + math.log(self.grid.column_count))
        needed = needed if self.significance < 1 else np.zeros(())
        return np.asarray(
            (excess > 1e-6) & (self.family.evidence(sums, wider) > needed * design_effect)
        )

    def is_large_enough(self, sums: Floats, signs: Floats) -> Flags:
        """Whether the rows meet the limits that no narrower rule can meet if they do not."""
        if not self.least_size:
            return np.asarray(sums[WEIGHT] > 1e-6)
        positives, size = self._rows(sums, signs)
        return (size >= self.least_size) & (positives >= self.least_support)

    def keeps_limits(self, positives: Floats, sizes: Floats) -> Flags:
        """Whether rules with so many rows of the population, in their class and in all, do."""
        is_large = (sizes >= self.least_size) & (positives >= self.least_support)
        return is_large & (positives >= self.least_confidence * sizes)

    def admissibility(
        self, sums: Floats, totals: Floats, signs: Floats, cost: Floats, design_effect: Floats
    ) -> Floats:
        """1 where the rows can stand as a rule, and less the further they are from it."""
        excess = signs * (sums[OBSERVED] - sums[WEIGHT] * totals[OBSERVED] / totals[WEIGHT])
        admissibility = (excess > 1e-9) * 1.0
        if self.significance < 1:
            needed = cost + math.log(self.lists / max(self.significance, 1e-300))
            evidence = self.family.evidence(sums, totals) / design_effect
            admissibility = np.minimum(admissibility, evidence / np.maximum(needed, 1e-9))
        if self.least_confidence:
            positives, size = self._rows(sums, signs)
            admissibility = np.minimum(
                admissibility, (positives / (size * self.least_confidence + 1e-12)) ** 8
            )
        return np.asarray(admissibility)

    def _rows(self, sums: Floats, signs: Floats) -> tuple[Floats, Floats]:
        """The rows of the population in each rule's own class, and in all."""
        size, first = self.unthinned(sums)
        return np.where(signs > 0, first, size - first), size
