"""What each column holds, counted by class, and which columns no rule should use."""

import math
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import compress
from typing import Any

import numpy as np

from subdisc_sql.arrays import Floats
from subdisc_sql.columns import Column, Kind, Skipped, Value
from subdisc_sql.counting.bins import OrderedBins
from subdisc_sql.counting.features import profile_sql as queries
from subdisc_sql.counting.features.keys import NEARLY_UNIQUE, NumericKeys, numeric_keys
from subdisc_sql.counting.features.profile_sql import Buckets, distinct_count
from subdisc_sql.model.options import Options
from subdisc_sql.model.orders import MOST_ORDERED, Order, order_of
from subdisc_sql.queries.build import aliased, exact_value, literal, named, sql
from subdisc_sql.sources.population import Population


@dataclass(frozen=True)
class Categories:
    """A column's values, with the rows of each class that have each.

    `counts` is [values, classes] and `missing` is [classes], in survey-weighted rows.

    `values` is sorted. Of a column with very many, it keeps those that are frequent in some
    class: `distinct` counts them all, and `rare_share` is the most of a class that one of the
    others may hold. `order` is that of the categories, if they have one to keep.
    """

    column: Column
    values: list[Value]
    counts: Floats
    missing: Floats
    distinct: int
    rare_share: float = 0.0
    order: Order | None = None

    @property
    def ordered_bins(self) -> OrderedBins | None:
        """A bin for each category in the `order`, if there is one."""
        if (order := self.order) is None:
            return None
        unplaced = tuple(each for each in self.values if each not in order.values)
        has_missing = bool(self.missing.any())
        return OrderedBins(self.column, order.values[:-1], order, unplaced, has_missing)

    def without_rare(self, fewest_rows: int) -> "Categories":
        """Leave out the values of few rows. In an order they stay, beside their neighbours."""
        if self.order:
            return self
        is_kept = self.counts.sum(axis=1).round() >= fewest_rows
        return replace(self, values=[*compress(self.values, is_kept)], counts=self.counts[is_kept])


_MOST_GRADES = 5


@dataclass(frozen=True)
class Histogram:
    """Buckets in ascending order, each with the lowest and highest value that fell in it.

    Dates and timestamps are seconds since 1970. On a small table each bucket is one value. The ends
    are Fractions where doubles would blur them.
    `counts` is [buckets, classes] and `missing` is [classes], in survey-weighted rows.
    """

    column: Column
    lows: list[float]
    highs: list[float]
    counts: Floats
    missing: Floats

    @property
    def sizes(self) -> Floats:
        return np.asarray(self.counts.sum(axis=1))

    @property
    def is_scale(self) -> bool:
        """Whether it has a few whole numbers, so that `x = 1` reads better than `x > 0`."""
        is_few = self.column.kind.is_number and len(self.lows) <= _MOST_GRADES
        return is_few and self.lows == self.highs and all(each % 1 == 0 for each in self.lows)

    def with_bucket_split(self, at: int, finer: "Histogram") -> "Histogram":
        return replace(
            self,
            lows=[*self.lows[:at], *finer.lows, *self.lows[at + 1 :]],
            highs=[*self.highs[:at], *finer.highs, *self.highs[at + 1 :]],
            counts=np.concatenate([self.counts[:at], finer.counts, self.counts[at + 1 :]]),
        )


_COLUMNS_AT_ONCE = 50

Row = tuple[Any, ...]


def batches(
    columns: Iterable[Column], value_type: Callable[[Column], Hashable]
) -> Iterator[list[Column]]:
    """Group the columns whose values share a type, so that each group can share a statement."""
    by_type: dict[Hashable, list[Column]] = defaultdict(list)
    for column in columns:
        by_type[value_type(column)].append(column)
    for alike in by_type.values():
        for start in range(0, len(alike), _COLUMNS_AT_ONCE):
            yield alike[start : start + _COLUMNS_AT_ONCE]


def by_position(rows: Iterable[Row]) -> dict[int, list[Row]]:
    """Group a result's rows by their first field, which is a column's position."""
    grouped: dict[int, list[Row]] = defaultdict(list)
    for row in rows:
        grouped[row[0]].append(row[1:])
    return grouped


def by_class(population: Population, rows: list[Row]) -> dict[Any, Any]:
    """Add up each value's weight in each class, scaled so that the weights add up to the rows."""
    scale, classes = population.weight_scale, population.class_count
    counts: dict[Any, Any] = defaultdict(lambda: [0.0] * classes)
    for value, cls, weight, *_ in rows:
        counts[value][cls] += float(weight) * scale
    if None in counts:
        counts[None] = np.array(counts[None])
    return counts


@dataclass(frozen=True)
class Profile:
    """What the usable `columns` hold, in table order. `nan_columns` are those that hold NaN."""

    columns: tuple[Categories | Histogram, ...]
    skipped: tuple[Skipped, ...]
    nan_columns: frozenset[str]
    # How many more words and items were compared with the target, and not kept.
    screened: int = 0
    # Whether the histograms have only a few buckets each.
    is_rough: bool = False


def profile_columns(population: Population, options: Options) -> Profile:
    """Count each feature by class, and set aside those that no rule should use."""
    categorical: list[Column] = []
    ordered: list[Column] = []
    keys = numeric_keys(population, population.features)
    for column in population.features:
        is_ordered = column.kind.is_ordered
        is_ordered &= column.name not in options.categorical and column.name not in keys.repeated
        (ordered if is_ordered else categorical).append(column)
    buckets = min(population.size, MOST_BUCKETS) * len(ordered)
    is_rough = options.refine and buckets > _MOST_FINE_BUCKETS and population.size <= _ROUGH_ROWS
    found: list[Categories | Histogram] = [
        *(_with_order(each, options) for each in categories(population, categorical)),
        *(_rough_histograms if is_rough else histograms)(population, ordered),
    ]
    found.sort(key=lambda each: population.relation.position(each.column.name))
    usable, skipped = [], []
    for each in found:
        if reason := reason_to_skip(each, population, options, keys):
            skipped.append(Skipped(each.column.name, reason))
        else:
            usable.append(each)
    gappy = [each.column for each in usable if each.missing.any()]
    with_nan = population.relation.nan_columns(gappy)
    return Profile(tuple(usable), tuple(skipped), with_nan, is_rough=is_rough)


def _with_order(found: Categories, options: Options) -> Categories:
    column = found.column
    is_open = column.kind is Kind.TEXT and column.name not in options.categorical
    if not is_open or found.distinct > MOST_ORDERED:
        return found
    return replace(found, order=order_of(column, [*map(str, found.values)]))


# Of a column with more categories, those below 1 in this many rows of every class are left out.
MOST_CATEGORIES = 1000
# Up to here, planning a cleverer statement costs more than reading each column by itself.
_SMALL_TABLE = 50_000
_GLANCED_ROWS = 1000
_GROUPS_IN_A_BUNDLE = 1000


def categories(population: Population, columns: Sequence[Column]) -> list[Categories]:
    """Count the values of some columns by class. The result is in no particular order."""
    alike = batches(columns, lambda each: each.kind)
    return [each for batch in alike for each in _of_one_kind(population, batch)]


def _of_one_kind(population: Population, columns: Sequence[Column]) -> list[Categories]:
    if population.size > _SMALL_TABLE:
        counts = queries.bundled_value_counts(population, columns, _bundles(population, columns))
    else:
        counts = queries.value_counts(population, columns, numbers=False)
    limit = len(columns) * (MOST_CATEGORIES + 1) * population.class_count + 1
    limited = sql("SELECT * FROM :counts LIMIT :limit", counts=aliased(counts), limit=limit)
    rows = population.engine.rows(limited)
    if len(rows) < limit:
        found = by_position(rows)
        whole = [_tabulated(population, each, found[k]) for k, each in enumerate(columns)]
        few = [each for each in whole if each.distinct <= MOST_CATEGORIES]
        distinct = {k: each.distinct for k, each in enumerate(whole)}
    else:
        distinct = dict(population.engine.rows(queries.distinct_counts(counts)))
        small = [each for k, each in enumerate(columns) if distinct[k] <= MOST_CATEGORIES]
        few = _of_one_kind(population, small) if small else []
    return few + [
        _frequent_categories(population, each, distinct[k])
        for k, each in enumerate(columns)
        if distinct[k] > MOST_CATEGORIES
    ]


def _bundles(population: Population, columns: Sequence[Column]) -> list[list[int]]:
    """Columns that make few groups together, going by the first rows. Only speed hangs on it."""
    if len(columns) == 1:
        return [[0]]
    glance = queries.value_counts(population, columns, numbers=False, most_rows=_GLANCED_ROWS)
    distinct = dict(population.engine.rows(queries.distinct_counts(glance)))
    bundles: list[list[int]] = [[]]
    for k in sorted(distinct, key=lambda k: (distinct[k], k)):
        # A column that looks constant may only be sorted.
        groups = math.prod(max(distinct[each], 4) for each in (*bundles[-1], k))
        if bundles[-1] and groups * population.class_count > _GROUPS_IN_A_BUNDLE:
            bundles.append([])
        bundles[-1].append(k)
    return bundles


def _frequent_categories(population: Population, column: Column, distinct: int) -> Categories:
    least = (population.totals.weight / MOST_CATEGORIES).tolist()
    rows = population.engine.rows(queries.frequent_value_counts(population, column, least))
    frequent = _tabulated(population, column, by_position(rows)[0])
    return replace(frequent, distinct=distinct, rare_share=1 / MOST_CATEGORIES)


def _tabulated(population: Population, column: Column, rows: list[Row]) -> Categories:
    counts = by_class(population, rows)
    missing = counts.pop(None, np.zeros(population.class_count))
    values = {key: exact_value(key, column.kind) for key in counts}
    order = sorted(counts, key=values.__getitem__)
    return Categories(
        column,
        [values[key] for key in order],
        np.array([counts[value] for value in order]).reshape(-1, population.class_count),
        missing,
        distinct=len(order),
    )


# Up to this many rows, every distinct number is its own bucket.
EXACT_ROWS = 10_000
MOST_BUCKETS = 4096
_CROWDED_SHARE = 0.02
_ZOOMS = 4
# The fit keeps few columns of a wide table, so it is first given only a few buckets of each.
_MOST_FINE_BUCKETS = 500_000
_ROUGH_BUCKETS = 32
# Those take a sort, which a longer table would not repay.
_ROUGH_ROWS = 100_000
# In a range this small beside its values, doubles are too few to tell those apart.
_BLUR = 1e-11
_LAST_EXACT_MICROSECOND = 2.0**32
_CALENDAR_STEPS = (1, 60, 3600, 86_400, 10 * 86_400, 100 * 86_400)


def histograms(population: Population, columns: Sequence[Column]) -> list[Histogram]:
    """Count some ordered columns by bucket and class. The result is in no particular order."""
    alike = batches(columns, lambda each: each.kind.is_whole)
    found = [each for batch in alike for each in _of_one_type(population, batch)]
    return [_in_full(population, each) if _is_blurred(each, population) else each for each in found]


def _rough_histograms(population: Population, columns: Sequence[Column]) -> list[Histogram]:
    found = []
    for batch in batches(columns, lambda each: each.kind.is_whole):
        query = queries.quantile_counts(population, batch, _ROUGH_BUCKETS)
        rows = by_position(population.engine.rows(query))
        found += [_histogram(population, each, rows[k]) for k, each in enumerate(batch)]
    return found


def _is_blurred(histogram: Histogram, population: Population) -> bool:
    """Whether a column has more digits than a double, and varies only in the last of them."""
    column, size = histogram.column, abs(histogram.lows[0]) if histogram.lows else 0
    if column.kind is Kind.DECIMAL:
        precision = re.search(r"\((\d+)", column.type_name)
        is_long = not precision or int(precision[1]) > sys.float_info.dig
    else:
        is_timestamp = column.kind in (Kind.TIMESTAMP, Kind.TIMESTAMPTZ)
        is_fine = column.type_name.endswith("_NS") or size > _LAST_EXACT_MICROSECOND
        is_long = is_timestamp and is_fine and population.engine.dialect == "duckdb"
    return is_long and size > 0 and histogram.highs[-1] - histogram.lows[0] < _BLUR * size


def _in_full(population: Population, blurred: Histogram) -> Histogram:
    """Count a column again by each value's distance from the lowest. Its ends become exact."""
    column, relation = blurred.column, population.relation
    ticks, per_unit = queries.in_ticks(column)
    query = sql(
        "SELECT min(:ticks) FROM :source WHERE :condition",
        ticks=ticks,
        source=relation.source,
        condition=population.condition,
    )
    [(lowest,)] = population.engine.rows(query)
    distance = Column(relation.unused_name("distance"), Kind.FLOAT)
    value = named(sql("CAST(:x - :low AS DOUBLE)", x=ticks, low=literal(lowest)), distance.name)
    source = aliased(sql("SELECT *, :value FROM :source", value=value, source=relation.source))
    extended = replace(relation, source=source, columns=(*relation.columns, distance))
    [found] = _of_one_type(replace(population, relation=extended), [distance])

    def exact(distances: list[float]) -> list[Any]:
        return [(Fraction(lowest) + Fraction(str(each))) / per_unit for each in distances]

    return replace(found, column=column, lows=exact(found.lows), highs=exact(found.highs))


def _of_one_type(population: Population, columns: Sequence[Column]) -> list[Histogram]:
    if population.size <= EXACT_ROWS:
        rows = population.engine.rows(queries.value_counts(population, columns, numbers=True))
        found = by_position((k, v, cls, weight, v, v) for k, v, cls, weight in rows)
        return [_histogram(population, each, found[k]) for k, each in enumerate(columns)]
    [extremes] = population.engine.rows(queries.finite_ranges(population, columns))
    grids = [
        Buckets(each, _step(each.kind, low or 0, high or 0, MOST_BUCKETS))
        for each, low, high in zip(columns, extremes[::2], extremes[1::2], strict=True)
    ]
    coarse = _bucketed(population, grids)
    return [_zoomed(population, each) for each in coarse]


def _bucketed(population: Population, grids: Sequence[Buckets]) -> list[Histogram]:
    found = by_position(population.engine.rows(queries.bucket_counts(population, grids)))
    for k, grid in enumerate(grids):
        if grid.step is None:
            # Such a bucket only tells the values apart, and need not be in their order.
            found[k] = [(low, cls, weight, low, low) for _, cls, weight, low, _ in found[k]]
    return [_histogram(population, grid.column, found[k]) for k, grid in enumerate(grids)]


def _zoomed(population: Population, histogram: Histogram) -> Histogram:
    """Split the buckets that hold many rows, as a skewed column's do."""
    column = histogram.column
    for _ in range(_ZOOMS):
        lows, highs, sizes = histogram.lows, histogram.highs, histogram.sizes
        crowded = np.flatnonzero(sizes > _CROWDED_SHARE * sizes.sum()).tolist()
        spans = {at: (lows[at], highs[at]) for at in crowded if 0 < highs[at] - lows[at] < math.inf}
        if not spans:
            break
        buckets = MOST_BUCKETS // max(len(spans), 4)
        grids = [
            Buckets(column, _step(column.kind, *span, buckets), span) for span in spans.values()
        ]
        for at, finer in reversed(list(zip(spans, _bucketed(population, grids), strict=True))):
            histogram = histogram.with_bucket_split(at, finer)
    return histogram


def _step(kind: Kind, low: float, high: float, buckets: int) -> float | None:
    """A round bucket width that gives at most so many buckets."""
    narrowest = high / buckets - low / buckets
    if kind.is_whole and high - low <= buckets:
        return None
    if (
        kind.is_temporal or kind in (Kind.TIME, Kind.DURATION)
    ) and 0.1 < narrowest <= _CALENDAR_STEPS[-1]:
        return next(step for step in _CALENDAR_STEPS if step >= narrowest)
    return 10.0 ** math.ceil(math.log10(narrowest)) if narrowest > 1e-300 else None


def _histogram(population: Population, column: Column, rows: list[Row]) -> Histogram:
    counts = by_class(population, rows)
    missing = counts.pop(None, np.zeros(population.class_count))
    lows: dict[Any, Any] = {}
    highs: dict[Any, Any] = {}
    for bucket, _, _, low, high in rows:
        if bucket is not None:
            lows[bucket] = min(low, lows.setdefault(bucket, low))
            highs[bucket] = max(high, highs.setdefault(bucket, high))
    order = sorted(counts)
    number = int if column.kind.is_whole else float
    return Histogram(
        column,
        [number(lows[bucket]) for bucket in order],
        [number(highs[bucket]) for bucket in order],
        np.array([counts[bucket] for bucket in order]).reshape(-1, population.class_count),
        missing,
    )


_FEWEST_ROWS_TO_JUDGE = 20
UNIQUE_TEXT = "identifier or free text: a different value in nearly every row"
KEY_NAME = re.compile(
    r"(?i:(^|[\W_])(id|key|no|nr|pk)$|^id[\W_]|^unnamed|^__index"
    r"|^(index|idx|row|row.?names?|serial|seq|seqn|column0+|#|\.\.\.1|)$"
    r"|(account|case|client|customer|employee|invoice|member|order|patient|person|record"
    r"|respondent|row|serial|subject|ticket|transaction|user).?(id|no|num|number)$)|[a-z]I[dD]$"
)


def reason_to_skip(
    profile: Categories | Histogram, population: Population, options: Options, keys: NumericKeys
) -> str | None:
    """Say why no rule should use a column, such as that it is constant or an identifier."""
    present = population.size - profile.missing.sum()
    if present < 1e-6:
        return "empty"
    is_one_value = (
        profile.distinct == 1
        if isinstance(profile, Categories)
        else profile.lows[:1] == profile.highs[-1:]
    )
    if is_one_value and not profile.missing.any():
        return "constant"
    name = profile.column.name
    if population.unit and name in population.unit.untested:
        return "drifts over time, and may do so with the outcome by chance"
    if name in (*options.keep, *options.categorical) or present < _FEWEST_ROWS_TO_JUDGE:
        return None
    if isinstance(profile, Categories):
        return _unique_text(profile, present)
    may_number_rows = profile.column.kind is Kind.INTEGER and KEY_NAME.search(name)
    if name in keys.unique or (
        may_number_rows and distinct_numbers(population, name) > NEARLY_UNIQUE * present
    ):
        return "identifier: a different number in nearly every row"
    return None


def _unique_text(profile: Categories, present: float) -> str | None:
    commonest = profile.counts.sum(axis=1).max(initial=0)
    if profile.distinct <= NEARLY_UNIQUE * present or commonest >= max(5, 0.01 * present):
        return None
    return UNIQUE_TEXT


def distinct_numbers(population: Population, name: str) -> int:
    return int(population.engine.rows(distinct_count(population, name))[0][0])
