"""Cutting a column's whole effect into a few steps, from its histogram of residuals.

Dynamic programming finds the best cuts for each number of steps. The values of a column without an
order are first sorted by their shrunk mean residual.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from subdisc_sql.arrays import Floats, Ints
from subdisc_sql.counting.residuals.grid import Axis, mask_of
from subdisc_sql.inference.families import EXPECTED, OBSERVED, WEIGHT, Family
from subdisc_sql.inference.fisher import log_factorial
from subdisc_sql.methods.fitting import limits
from subdisc_sql.methods.fitting.problem import Problem, StepFunction

# Groups of bins, and what naming them costs: see `StepFunction.cost`.
_Partition = tuple[list[Ints], float]


def best_steps(
    problem: Problem, axis: int, by_bin: Floats, dispersion: float
) -> tuple[float, StepFunction] | None:
    """The step function that adds most to a model without one on this axis, and its net gain.

    `by_bin` has that model's sums in each bin. A column that cannot be cut has none.
    """
    own = problem.grid.axes[axis]
    cutter = _Cutter(problem, own, by_bin, dispersion, problem.column_design_effect(axis))
    missing = [np.array([own.bins.missing])] if own.sizes[own.bins.missing] else []
    found = []
    for groups, cost in cutter.ranges() if own.bins.is_ordered else cutter.sets():
        if len(steps := groups + missing) < 2:
            continue
        sums = np.column_stack([by_bin[:, each].sum(axis=1) for each in steps])
        # Each further step is half as likely, up to the last that the column has room for.
        cost += min(len(steps) - 1, own.bins.rest + len(missing) - 1) * math.log(2)
        function = StepFunction(
            axis,
            tuple(map(mask_of, steps)),
            tuple(_levels(problem.family, sums).tolist()),
            round(cost + own.screening_cost, 6),
        )
        gain = problem.family.gain(sums).sum() - problem.family.gain(sums.sum(axis=1))
        penalty = problem.driver_penalty(function)
        found.append((round(float(gain / dispersion - penalty), 6), function))
    # Naming each value apart costs nothing, yet values that are alike read better together.
    brevity = 0 if own.bins.is_ordered else limits.SET_STEP_PENALTY
    return max(found, key=lambda each: each[0] - brevity * len(each[1].masks), default=None)


def shifted(family: Family, sums: Floats, shifts: Floats) -> Floats:
    """About the sums that groups of rows would have, were their linear predictors shifted."""
    weights = sums[WEIGHT] + 1e-9
    means = sums[EXPECTED] / weights
    # Rows that differ in their predictors follow a shift less than their average would.
    damping = np.minimum(family.information(sums) / (weights * family.variance(means) + 1e-9), 1)
    means = family.expected(family.link(means) + damping * shifts)
    information = damping * sums[WEIGHT] * family.variance(means)
    return np.array([sums[WEIGHT], sums[OBSERVED], sums[WEIGHT] * means, information])


def _levels(family: Family, sums: Floats) -> Floats:
    """About what each group's own term would be, centred. One imagined row keeps it finite."""
    weights = sums[WEIGHT] + 1e-9
    expected = sums[EXPECTED] / weights
    levels = family.link((sums[OBSERVED] + expected) / (weights + 1)) - family.link(expected)
    return np.asarray(levels - np.average(levels, weights=weights)).round(6)


@dataclass(frozen=True)
class _Cutter:
    """Gives the best partition of an axis's values for each number of steps."""

    problem: Problem
    axis: Axis
    by_bin: Floats
    dispersion: float
    design_effect: float

    def ranges(self) -> Iterator[_Partition]:
        places, costs = np.arange(self.axis.bins.missing), self.axis.end_costs
        evidence = self._evidence(places)
        # A cut that might as well lie elsewhere says little, and so costs little: the correction
        # is that of the harmonic mean of all the partitions' p-values.
        averages = _log_sums(evidence - costs)
        for ends in _best_cuts(evidence - costs * self._markup):
            cuts = len(ends) - 2
            spent = evidence[ends[:-1], ends[1:]].sum() - averages[cuts]
            cost = max(spent - math.lgamma(cuts + 1), 0)
            groups = np.split(places, ends[1:-1])
            yield groups, cost
            if self.axis.bins.is_cyclic and cuts > 1:
                yield [*groups[1:-1], np.append(groups[-1], groups[0])], cost + math.log(2)

    def sets(self) -> Iterator[_Partition]:
        bins, family = self.axis.bins, self.problem.family
        sums = self.by_bin[:, : bins.rest + self.axis.has_others]
        means = (sums[OBSERVED] - sums[EXPECTED]) / (
            family.information(sums) + limits.VALUE_SHRINKAGE
        )
        places = np.argsort(-means.round(6), kind="stable")
        # The cost is the log of the ways to deal the values into groups of these sizes.
        counts = np.append(0, (1 + (places == bins.rest) * self.axis.passed_over).cumsum())
        ways = log_factorial(np.abs(counts - counts[:, None]))
        partitions = list(_best_cuts(self._evidence(places) + ways * self._markup))
        # Joining two of three values saves the reader nothing, and hides their plain figures.
        for ends in partitions[-1:] if len(places) <= 3 else partitions:
            groups = np.split(places, ends[1:-1])
            sizes = math.comb(len(places) - 1, len(groups) - 1) / math.factorial(len(groups))
            cost = ways[0, -1] - ways[ends[:-1], ends[1:]].sum() + math.log(sizes)
            yield with_rest(self.axis, groups), max(cost, 0)

    @property
    def _markup(self) -> float:
        """On many rows any detail is significant, so a nat must buy more than a nat."""
        return 1 + limits.LEAST_GAIN_PER_CUT_NAT * self.problem.explained / self.design_effect

    def _evidence(self, places: Ints) -> Floats:
        """[start, stop]: what a run of these bins gains as a step, if it may be one."""
        below = np.pad(self.by_bin[:, places].cumsum(axis=1), ((0, 0), (1, 0)))
        starts, stops = np.triu_indices(len(places) + 1, 1)
        sums = below[:, stops] - below[:, starts]
        gains = self.problem.family.gain(sums) / self.dispersion / self.design_effect
        evidence = np.full((len(places) + 1,) * 2, -np.inf)
        evidence[starts, stops] = np.where(self.problem.can_be_step(sums), gains, -np.inf)
        return evidence


def with_rest(axis: Axis, groups: list[Ints]) -> list[Ints]:
    """Make the longest set "all the others", if some rows are in none or that is much shorter."""
    rest, longest = axis.bins.rest, max(groups, key=len)
    is_long = len(longest) > max(rest / 2, limits.MOST_VALUES_SPELLED_OUT)
    if any(rest in each for each in groups) or not (axis.sizes[rest] or is_long):
        return groups
    return [np.append(each, rest) if each is longest else each for each in groups]


def _best_cuts(scores: Floats) -> Iterator[Ints]:
    """The ends of the runs whose `scores` add up to most, for one run, two runs and so on."""
    best, choices = scores[0], list[Ints]()
    for _ in range(limits.MOST_STEPS):
        if not np.isfinite(best[-1]):
            return
        ends = [len(scores) - 1]
        for previous in reversed(choices):
            ends.append(previous[ends[-1]])
        yield np.array([0, *reversed(ends)])
        totals = (best[:, None] + scores).round(6)
        choices.append(totals.argmax(axis=0))
        best = totals.max(axis=0)


def _log_sums(scores: Floats) -> list[float]:
    """For one run, two runs and so on, the log of the sum over all partitions of exp(score)."""
    sums = [scores[0]]
    for _ in range(limits.MOST_STEPS - 1):
        totals = sums[-1][:, None] + scores
        largest = np.maximum(totals.max(axis=0), -1e300)
        shares = np.exp(np.maximum(totals - largest, -50)).sum(axis=0)
        sums.append(largest + np.log(shares))
    return [float(each[-1]) for each in sums]
