"""The metric's sums in each period, for all rows and for each single condition, by one scan."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from subdisc_sql.arrays import Flags, Floats
from subdisc_sql.columns import Kind
from subdisc_sql.counting.bins import Binning, Bins, RangeBins, ValueBins
from subdisc_sql.counting.coded_table import CodedTable
from subdisc_sql.counting.features.profile import Categories, Histogram, Profile
from subdisc_sql.counting.histogram_sql import sums_by_grouping_sets
from subdisc_sql.counting.residuals.grid import axis_of
from subdisc_sql.methods.comparing import limits
from subdisc_sql.methods.comparing.cells import SUMS
from subdisc_sql.methods.comparing.metric import Metric
from subdisc_sql.methods.comparing.timeline import Timeline
from subdisc_sql.model.conditions import Conjunction
from subdisc_sql.queries.build import Sql, column, literal, sql
from subdisc_sql.sources.population import Population


@dataclass(frozen=True)
class SeriesSums:
    """The `SUMS` of the rows that meet each of the `segments`, as [segments, periods].

    The first segment is all the rows. Of `is_aggregated` rows, each is a total and not one case.
    """

    segments: Sequence[Conjunction]
    is_aggregated: bool
    n: Floats
    a: Floats
    b: Floats
    aa: Floats
    ab: Floats
    bb: Floats

    @classmethod
    def count(
        cls,
        population: Population,
        metric: Metric,
        timeline: Timeline,
        profile: Profile,
        aggregated: bool | None,
    ) -> Self:
        binning = Binning(
            [*_screened_bins(profile, limits.MOST_SERIES_SUMS // len(timeline.starts))]
        )
        rows = CodedTable.of(population, binning, extra={"grp": timeline.number, **metric.fields})
        fields: dict[str, Sql] = {x: column(x) for x in ("grp", "n", "a", "b")}
        for name in (x for x, own in zip("ab", metric.distinct, strict=True) if own):
            # Each distinct value is shared equally among its rows in the period.
            fields[name] = sql(f"{name} / sum(n) OVER (PARTITION BY grp, {name}_key)")
        rows = rows.select(fields | {"whole": literal(binning.code_count)})
        query = sums_by_grouping_sets(
            rows.source, "TRUE", "grp", [*SUMS.values()], ["whole", *rows.keys]
        )
        periods, codes, *found = population.engine.matrix(query).T
        sums = np.zeros((len(SUMS), binning.code_count + 1, len(timeline.starts)))
        sums[:, codes.astype(int), periods.astype(int)] = found
        if aggregated is None:
            sizes = sums[0, -1]
            is_regular = np.median(np.abs(np.diff(sizes))) < limits.REGULAR * np.sqrt(sizes.mean())
            aggregated = bool(is_regular and not metric.is_yes_or_no)
        segments: list[Conjunction] = [()]
        kept = [sums[:, -1]]
        for at, bins in enumerate(binning.columns):
            own = sums[:, binning.codes(at)]
            # A further measure of totals moves its rows from range to range as it grows.
            if not _follows_time(own[0]) and not (aggregated and isinstance(bins, RangeBins)):
                for places in _single_conditions(bins, own[0].sum(axis=1)):
                    segments.append((bins.condition(places),))
                    kept.append(own[:, places].sum(axis=1))
        return cls(segments, aggregated, *np.stack(kept, axis=1))

    def on_scale(self, metric: Metric, lengths: Floats, usable: Flags, lag: int) -> Floats:
        """[segments, usable periods]: logs if nothing is negative, so that a rhythm multiplies.

        A segment is taken against all rows, whose good and bad days it shares.
        """
        a, b, n, aa = (each[:, usable] for each in (self.a, self.b, self.n, self.aa))
        divisor = b if metric.is_ratio else np.broadcast_to(lengths[usable], b.shape)
        usual = a.sum(axis=1, keepdims=True) / _or_one(divisor.sum(axis=1, keepdims=True))
        values = np.where((divisor != 0), a / _or_one(divisor), usual)
        rows = np.abs(b) if metric.is_ratio else np.broadcast_to(n[0], n.shape)
        if (values < 0).any():
            relative = np.vstack([values[:1], values[1:] - values[:1] * metric.is_ratio])
            return _shrunk(relative, rows, True) if metric.is_ratio else relative
        # Logs would make much of a period with next to nothing, and little of a storm. So the
        # usual swing between like periods is added first, or what one row adds if that is more.
        added = np.abs(values[:, lag:] - values[:, :-lag]).mean(axis=1)
        if not self.is_aggregated:
            one_row = aa.sum(axis=1) / _or_one(a.sum(axis=1)) / _or_one(divisor.mean(axis=1))
            added = np.maximum(added, one_row)
        logs = np.log(values + added[:, None] + 1e-9 * usual + 1e-200)
        return _shrunk(np.vstack([logs[:1], logs[1:] - logs[:1]]), rows, metric.is_ratio)

    def level(self, metric: Metric, segment: int, periods: Sequence[int]) -> tuple[float, float]:
        """The metric in a typical one of some periods, and the variance that its rows imply."""
        n, a, b, aa, ab, bb = (getattr(self, name)[segment, periods] for name in SUMS)
        rates = a / _or_one(b)
        squares = float(np.maximum(aa - 2 * rates * ab + rates**2 * bb, 0).sum())
        if metric.is_ratio:
            bottom = float(b.sum())
            return (a.sum() / bottom, squares / bottom**2) if bottom else (np.nan, np.nan)
        # The number of rows varies as far as it is seen to, and at most as a count by chance does.
        sizes = self.n[segment]
        unevenness = min((np.diff(sizes) ** 2).mean() / 2 / (sizes.mean() or 1), 1)
        squares += unevenness * float((a if metric.is_count else a**2 / _or_one(n)).sum())
        return float(a.mean()), squares / len(periods) ** 2


def _shrunk(series: Floats, rows: Floats, with_first: bool) -> Floats:
    """Draw a period that rests on few rows towards its series' trend, so that all are as noisy."""
    weights = np.minimum(rows / _or_one(rows.mean(axis=1, keepdims=True)), 1)
    weights[0] = weights[0] if with_first else 1

    def mean(values: Floats) -> Floats:
        return np.asarray((weights * values).sum(axis=1) / _or_one(weights.sum(axis=1)))[:, None]

    times = np.arange(series.shape[1]) - mean(np.arange(series.shape[1], dtype=np.float64))
    trend = mean(series) + times * mean(times * series) / _or_one(mean(times**2))
    return np.asarray(trend + (series - trend) * np.sqrt(weights))


def _or_one(divisors: Floats) -> Floats:
    return np.where(divisors == 0, 1, divisors)


def _screened_bins(profile: Profile, room: int) -> Iterator[Bins]:
    """A few bins of each column, as far as there is room for their codes."""
    columns = [x for x in profile.columns if not (x.column.kind.is_temporal or x.column.is_key)]
    columns = [x for x in columns if x.column.kind not in (Kind.WEEKDAY, Kind.MONTH)]
    for bins in sorted(map(_coarse_bins, columns), key=lambda each: each.count):
        room -= bins.count
        if bins.rest and room >= 0:
            yield bins


def _coarse_bins(counted: Categories | Histogram) -> Bins:
    if isinstance(counted, Histogram) or counted.column.kind is Kind.HAS:
        return axis_of(counted, limits.SERIES_RANGES).bins
    sizes = counted.counts.sum(axis=1).round(6)
    commonest = np.argsort(-sizes, kind="stable")[: limits.SERIES_VALUES].tolist()
    kept = [at for at in commonest if sizes[at] >= limits.MANY_ROWS / 4]
    return ValueBins(counted.column, tuple(counted.values[at] for at in kept))


def _follows_time(rows: Floats) -> bool:
    """Whether the period tells most of a row's bin, as it does a month's or a running number's.

    That is Goodman and Kruskal's lambda, from [bins, periods], where periods have several rows.
    """
    rows = rows[:, rows.sum(axis=0) >= limits.FEWEST_ROWS_OF_A_PERIOD]
    commonest = rows.sum(axis=1).max(initial=0)
    gained = rows.max(axis=0, initial=0).sum() - commonest
    return bool(gained > limits.FOLLOWS_TIME * (rows.sum() - commonest))


def _single_conditions(bins: Bins, sizes: Floats) -> Iterator[list[int]]:
    """The bins of each value, or of each side of each cut, and those of being missing."""
    ways = [[at] for at in (*range(bins.rest * (not bins.is_ordered)), bins.missing)]
    for cut in range(1, bins.missing) if bins.is_ordered else ():
        ways += [[*range(cut)], [*range(cut, bins.missing)]]
    return (each for each in ways if 0 < sizes[each].sum() < sizes.sum())
