"""Each segment's interval, and its test against the other rows, for any target.

On independent, unweighted rows, classes have Fisher's exact test and events the log-rank test, both
with Wilson's interval. Everything else has the sandwich variance.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from subdisc_sql.arrays import Flags, Floats, Ints
from subdisc_sql.counting.percentiles import RowSet, distributions_of
from subdisc_sql.inference.fisher import fisher_log_p, passes_fisher
from subdisc_sql.inference.intervals import margins, t_quantile, wilson_interval
from subdisc_sql.inference.tests import binomial_log_p, gap_log_p, two_sided
from subdisc_sql.inference.unit_sums import Split, UnitSums, count_unit_sums_by_group
from subdisc_sql.inference.variance import Sandwich
from subdisc_sql.model.conditions import Conjunction
from subdisc_sql.model.tally import Tally
from subdisc_sql.queries.build import Sql, literal
from subdisc_sql.sources.population import Population
from subdisc_sql.targets.base import Classes, Sums, Target
from subdisc_sql.targets.parts import Means, Part, ratio_part

# Scores rounded to their band are tested at this power of the level, to leave room for the error.
_SCREENING = 0.75


class Counted(NamedTuple):
    """The target's sums over each of some rules, and over all the rows."""

    own: Sums
    everything: Sums


@dataclass(frozen=True)
class Inference:
    """What can be said of each of some rules. A figure is NaN where the units are too few.

    `log_p` tests that a rule leans to its class more than the other rows do, and `log_p_opposite`
    that it leans less. `intervals` is [rules, 2]. `plain_intervals` are those of the estimate
    without survey weights, for a target that reports both. `units` counts each rule's, if rows have
    a unit. `overall_interval` is that of all the rows, if the target has one figure for them.
    If that is a percentile, `percentiles` has each rule's and last that of all the rows.
    """

    log_p: Floats
    log_p_opposite: Floats
    intervals: Floats
    plain_intervals: Floats
    units: Ints | None
    has_enough_units: Flags
    overall_interval: Floats
    percentiles: Floats | None = None

    @property
    def log_p_two_sided(self) -> Floats:
        return two_sided(self.log_p, self.log_p_opposite)

    def of_rules(self, places: Sequence[int]) -> "Inference":
        """The same for the rules at these places, in this order."""
        kept = np.array(places, dtype=np.int64)
        return Inference(
            self.log_p[kept],
            self.log_p_opposite[kept],
            self.intervals[kept],
            self.plain_intervals[kept],
            None if self.units is None else self.units[kept],
            self.has_enough_units[kept],
            self.overall_interval,
            None if self.percentiles is None else self.percentiles[[*places, -1]],
        )

    def completed(self, counted: Counted) -> Counted:
        """The same sums with the percentiles, so that the target can give their estimates."""
        if self.percentiles is None:
            return counted
        own = replace(counted.own, percentiles=self.percentiles[:-1])
        return Counted(own, replace(counted.everything, percentiles=self.percentiles[-1]))


def infer(
    population: Population, rules: Sequence[Conjunction], classes: Ints, counted: Counted
) -> Inference:
    """Test each rule for its class, and give its interval. This serves mining and checks alike."""
    return infer_by_group(population, rules, classes, [counted], literal(0))[0]


def infer_by_group(
    population: Population,
    rules: Sequence[Conjunction],
    classes: Ints,
    counted: Sequence[Counted],
    group: Sql,
) -> list[Inference]:
    """The same within each `group` of rows, a number from 0."""
    target = population.target
    if counts_suffice(population):
        found = [_from_counts(population, classes, each) for each in counted]
    elif target.labels and population.copies > 1:
        found = [_from_copied_counts(population, classes, each) for each in counted]
    elif _are_events_independent(population):
        found = [_from_events(target, classes, each) for each in counted]
    else:
        splits = [*map(Split, rules), Split(())]
        classes_and_all = _with_class_of_all(classes)
        sums = _unit_sums(population, splits, classes_and_all, group, len(counted))
        found = [_from_scores(population, classes_and_all, sums[at]) for at in range(len(counted))]
        if asked := target.percentile:
            sets = [*map(RowSet, rules), RowSet(())]
            values = distributions_of(population, asked, sets, group, len(counted))
            levels = np.array([_levels(target, asked.level, sums[at]) for at in range(len(found))])
            found = [*map(_with_percentiles, found, values.percentiles(levels))]
    if not (population.weight and target.labels):
        return found
    counted = [Counted(*(sums.unweighted() for sums in each)) for each in counted]
    plain = infer_by_group(replace(population, weight=None), rules, classes, counted, group)
    return [replace(x, plain_intervals=y.intervals) for x, y in zip(found, plain, strict=True)]


def counts_suffice(population: Population) -> bool:
    """Whether the rows in each class decide every test, with no further statement."""
    return bool(population.target.labels) and population.unit is None


def split_log_p(population: Population, splits: Sequence[Split], class_index: int) -> Floats:
    """Test that the inside of each split leans to the class more than its outside does."""
    sandwich = split_sandwich(population, splits, class_index)
    return gap_log_p(sandwich, population.target.sign(class_index))


def split_sandwich(population: Population, splits: Sequence[Split], class_index: int) -> Sandwich:
    """Count the target's estimate on both sides of each split, with its variance."""
    classes = np.full(len(splits), class_index)
    sums = _unit_sums(population, splits, classes, literal(0), 1)[0]
    return _sandwich(population.target, sums)


def may_be_significant(
    population: Population, inside: Sums, among: Sums, class_index: int, log_level: Floats | float
) -> Flags:
    """Whether each set's test can reach the level, from the sums that a bitmap index gives.

    That is the test itself where `counts_suffice`. The moments of a score are the sums of its
    banded value and of the square.
    """
    target = population.target
    if not target.labels:
        sandwich = Sandwich.of(_banded_sums(inside, among - inside), ["score"], _mean_score)
        return np.asarray(gap_log_p(sandwich, target.sign(class_index)) <= _SCREENING * log_level)
    if population.weight:
        sums = _class_sums(inside, among, class_index)
        return np.asarray(gap_log_p(_sandwich(target, sums), 1) <= log_level)
    own, wider = (each.tally.against_rest(class_index).rows for each in (inside, among))
    return passes_fisher(own, wider, log_level)


def _from_counts(population: Population, classes: Ints, counted: Counted) -> Inference:
    own, everything = counted
    unknown = np.full(2, np.nan)
    if population.weight:
        sandwich = _sandwich(population.target, _class_sums(own, everything, classes))
        higher, lower = gap_log_p(sandwich, 1), gap_log_p(sandwich, -1)
        intervals = _intervals(population.target, sandwich)
    else:
        inside, whole = (each.tally.against_rest(classes).rows for each in counted)
        has_both_sides = (own.rows > 0.5) & (everything.rows - own.rows > 0.5)
        higher, lower = (
            np.where(has_both_sides, fisher_log_p(inside[:, ::way], whole[:, ::way]), np.nan)
            for way in (1, -1)
        )
        bounds = np.column_stack(wilson_interval(inside[:, 0], inside.sum(axis=1)))
        intervals = np.where(own.rows[:, None] > 0.5, bounds, np.nan)
    return Inference(higher, lower, intervals, intervals, None, own.rows > 0.5, unknown)


def _from_copied_counts(population: Population, classes: Ints, counted: Counted) -> Inference:
    """Where every unit is so many equal rows, the counts by class give the units' sums too."""
    own, everything = (vars(each.tally).values() for each in counted)
    inside = Sums.of_counts(Tally(*map(np.vstack, zip(own, everything, strict=True))))
    classes, copies = _with_class_of_all(classes), population.copies
    sums = _class_sums(inside, counted.everything, classes)
    by_unit = replace(sums, second=sums.second * copies, units=sums.units / copies)
    return _from_scores(population, classes, by_unit)


def _with_class_of_all(classes: Ints) -> Ints:
    return np.append(classes, classes[:1] if len(classes) else 0)


def _are_events_independent(population: Population) -> bool:
    return bool(population.target.follow_up) and not (population.unit or population.weight)


@np.errstate(all="ignore")
def _from_events(target: Target, classes: Ints, counted: Counted) -> Inference:
    """The log-rank test. Each event falls to a rule with its share of the expected ones.

    The binomial distribution takes the place of the usual normal one, whose far tail would make a
    finding of a few early events.
    """
    (events, expected), (all_events, all_expected) = (each.moments.T for each in counted)
    share = expected / all_expected
    share = np.where((share > 1e-12) & (share < 1 + 1e-9), share, np.nan)
    higher, lower = (
        np.where(share < 1 - 1e-12, binomial_log_p(hits, all_events, chance), np.nan)
        for hits, chance in ((events, share), (all_events - events, 1 - share))
    )
    is_high = np.array([target.sign(index) > 0 for index in classes.tolist()], dtype=bool)
    bounds = np.column_stack(wilson_interval(events, all_events)) * all_events / all_expected
    intervals = bounds / share[:, None]
    own, opposite = np.where(is_high, higher, lower), np.where(is_high, lower, higher)
    return Inference(own, opposite, intervals, intervals, None, expected > 0, np.full(2, np.nan))


@np.errstate(all="ignore")
def _levels(target: Target, level: float, sums: UnitSums) -> Floats:
    """For each split, the level and those whose percentiles bound its interval (Woodruff's)."""
    sandwich = _sandwich(target, sums)
    share, units = sandwich.inside.estimate, sandwich.inside.observations[:, 0]
    is_mixed = (share * (1 - share) > 1e-12) & (sandwich.variance > 0)
    rows = np.where(is_mixed, share * (1 - share) / sandwich.variance, units)
    quantiles = t_quantile(np.where(units > 1 + 1e-9, units - 1, np.nan))
    margin = (quantiles * np.sqrt(level * (1 - level) / rows)).round(9)
    return np.asarray(level + margin[:, None] * np.array([0, -1, 1]))


def _with_percentiles(inference: Inference, found: Floats) -> Inference:
    """`found` has the percentile and its interval for each rule, and last for all the rows."""
    intervals = found[:-1, 1:]
    return replace(
        inference,
        intervals=intervals,
        plain_intervals=intervals,
        overall_interval=found[-1, 1:],
        percentiles=found[:, 0],
    )


def _from_scores(population: Population, classes: Ints, sums: UnitSums) -> Inference:
    """The last of the `sums` is that of all the rows."""
    target = population.target
    sandwich = _sandwich(target, sums)
    signs = np.array([target.sign(index) for index in classes.tolist()])
    intervals = _intervals(target, sandwich)
    fewest = sandwich.inside.observations.min(axis=1)
    return Inference(
        gap_log_p(sandwich, signs)[:-1],
        gap_log_p(sandwich, -signs)[:-1],
        intervals[:-1],
        intervals[:-1],
        sums.units[:-1].round().astype(np.int64) if population.unit else None,
        fewest[:-1] >= target.fewest_units - 1e-9,
        intervals[-1],
    )


def _unit_sums(
    population: Population, splits: Sequence[Split], classes: Ints, group: Sql, groups: int
) -> UnitSums:
    """As [groups, splits]. Splits whose classes have the same amounts are counted together."""
    width = 1 + len(population.target.estimate_amounts(0))
    found = UnitSums.zeros((groups, len(splits)), width)
    for amounts, places in _by_amounts(population.target, classes):
        some = [splits[at] for at in places.tolist()]
        sums = count_unit_sums_by_group(population, amounts, some, group, groups)
        for name, totals in vars(sums).items():
            getattr(found, name)[:, places] = totals
    return found


def _by_amounts(target: Target, classes: Ints) -> Iterator[tuple[tuple[Sql, ...], Ints]]:
    alike: dict[tuple[Sql, ...], list[int]] = {}
    for index in np.unique(classes).tolist():
        alike.setdefault(tuple(target.estimate_amounts(index).values()), []).append(index)
    for amounts, indices in alike.items():
        yield amounts, np.flatnonzero(np.isin(classes, indices))


def _sandwich(target: Target, sums: UnitSums) -> Sandwich:
    return Sandwich.of(sums, [*target.estimate_amounts(0)], target.parts)


def _intervals(target: Target, sandwich: Sandwich) -> Floats:
    estimates = (target.offset + sandwich.inside.estimate) * target.unit
    bounds = estimates[:, None] + margins(sandwich, target.unit) * np.array([-1, 1])
    return np.asarray(np.maximum(bounds, target.lowest))


def _class_sums(inside: Sums, among: Sums, classes: Classes) -> UnitSums:
    own, wider = (each.tally.against_rest(classes) for each in (inside, among))
    return UnitSums.of_classes(own, wider - own)


@np.errstate(all="ignore")
def _banded_sums(*sides: Sums) -> UnitSums:
    """A screen takes the weights to be unrelated to the scores."""
    sums = UnitSums.zeros(sides[0].rows.shape, 2)
    for at, side in zip((0, 2), sides, strict=True):
        weight = np.where(side.rows > 0.5, side.weight, 0)
        total, square = side.moments[..., 0], side.moments[..., 1]
        typical = side.tally.squares.sum(axis=-1) / side.weight
        sums.first[:, at], sums.first[:, at + 1] = weight, total
        products = np.array([[weight, total], [total, square]]) * typical
        sums.second[:, at : at + 2, at : at + 2] = np.nan_to_num(products.transpose(2, 0, 1))
    return sums


def _mean_score(means: Means) -> list[Part]:
    return [ratio_part(means, "score")]
