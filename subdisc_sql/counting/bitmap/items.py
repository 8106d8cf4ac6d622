"""Items: the conditions, and intervals, that a search combines into rules."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from subdisc_sql.arrays import Floats
from subdisc_sql.columns import Value
from subdisc_sql.counting.features.cuts import find_cuts, typed_value
from subdisc_sql.counting.features.profile import Categories, Histogram, Profile
from subdisc_sql.model.conditions import (
    Condition,
    Conjunction,
    Operator,
    condition_from,
)
from subdisc_sql.model.options import MOST_TERMS, Options

_CUTS_THAT_IGNORE_THE_TARGET = ("quantile", "width")
# The search grows with a power of the items, so `auto` shares about this many ranges between
# the ordered columns, over and above those that MDL asks for.
_SPARE_RANGES = 64
_FEWEST_RANGES = 4


@dataclass(frozen=True)
class Item:
    """A condition or an interval, with its weight in each class as the profile `counts` it."""

    conditions: Conjunction
    counts: Floats

    @property
    def column(self) -> str:
        return self.conditions[0].column


def make_items(profile: Profile, options: Options) -> list[Item]:
    """List every item, by column and then by value, which is the order that breaks ties."""
    items: list[Item] = []
    ordered = sum(isinstance(each, Histogram) for each in profile.columns)
    widest_share = 1.4 / max(min(_SPARE_RANGES / max(ordered, 1), options.bins), _FEWEST_RANGES)
    for each in profile.columns:
        if isinstance(each, Categories):
            items += _category_items(each, options)
        else:
            items += _range_items(each, options, widest_share)
        if each.missing.any():
            items.append(Item((_condition(each, Operator.MISSING),), each.missing))
    return items


def possible_items(profile: Categories | Histogram, options: Options) -> int:
    """Count the items that the column could have given, had the target been another."""
    missing = int(profile.missing.any())
    if isinstance(profile, Categories):
        return profile.distinct * (2 if options.negations else 1) + missing
    if options.discretize == "fuzzy":
        return (MOST_TERMS if options.terms_file else options.terms) + missing
    cuts = len(profile.lows) - 1
    if options.discretize in _CUTS_THAT_IGNORE_THE_TARGET:
        cuts = min(cuts, options.bins - 1)
    return max((cuts + 1) * (cuts + 2) // 2 if options.intervals else 2 * cuts, 1) + missing


def _category_items(profile: Categories, options: Options) -> Iterator[Item]:
    present = profile.counts.sum(axis=0)
    # With two values, `!=` only repeats `=`. With rare ones left out, its count is unknown.
    negate = options.negations and profile.distinct > 2 and not profile.rare_share
    for value, counts in zip(profile.values, profile.counts, strict=True):
        yield Item((_condition(profile, Operator.EQUALS, value),), counts)
        if negate:
            yield Item((_condition(profile, Operator.DIFFERS, value),), present - counts)


def _range_items(profile: Histogram, options: Options, widest_share: float) -> Iterator[Item]:
    kind, end = profile.column.kind, len(profile.lows)
    if end == 1 and profile.lows == profile.highs:
        value = typed_value(profile.lows[0], kind)
        yield Item((_condition(profile, Operator.EQUALS, value),), profile.counts[0])
    cuts = find_cuts(profile, options.discretize, options.bins, widest_share)
    if options.intervals:
        spans = list(pairwise([0, *cuts, end])) if cuts else []
    else:
        spans = [span for boundary in cuts for span in ((0, boundary), (boundary, end))]
    for start, stop in spans:
        bounds = tuple(
            _condition(profile, operator, typed_value(cuts[boundary], kind))
            for operator, boundary in ((Operator.ABOVE, start), (Operator.AT_MOST, stop))
            if boundary in cuts
        )
        yield Item(bounds, profile.counts[start:stop].sum(axis=0))


def _condition(
    profile: Categories | Histogram, operator: Operator, value: Value | None = None
) -> Condition:
    return condition_from(profile.column.name, profile.column.kind, operator, value)
