"""The sensitive column as classes: its own values, or ranges of a number."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import date
from decimal import Decimal
from itertools import pairwise

import numpy as np

from subdisc_sql.arrays import Floats
from subdisc_sql.columns import Column, Kind, Moment, Value, seconds_of, value_text
from subdisc_sql.counting.bins import RangeBins
from subdisc_sql.counting.features.cuts import cut_between
from subdisc_sql.counting.features.profile import Histogram, histograms
from subdisc_sql.counting.fuzzy.partitions import term_labels
from subdisc_sql.errors import InputError
from subdisc_sql.methods.auditing import limits
from subdisc_sql.methods.auditing.contingency import DAY, quantity
from subdisc_sql.methods.auditing.leak_test import Focus, LeakTest
from subdisc_sql.methods.auditing.options import DEFAULT_CLASSES, AuditOptions
from subdisc_sql.methods.auditing.range_labels import RangeLabels
from subdisc_sql.methods.auditing.release import known_rows
from subdisc_sql.methods.auditing.survey import Survey
from subdisc_sql.model.conditions import describe, predicate
from subdisc_sql.model.messages import Message
from subdisc_sql.model.options import Options
from subdisc_sql.queries.build import Sql, case, finite_value, literal, sql
from subdisc_sql.sources.population import Population
from subdisc_sql.sources.targets import labelled_rows
from subdisc_sql.targets.classes import MAX_CLASSES, MOST_INTEGER_CLASSES, ClassTarget


@dataclass(frozen=True)
class Secret:
    """Rows in classes of their sensitive value. `ranges` describe those of a number.

    `cuts` part the classes of a quantity, on its own scale. Labels have none, unless they are
    ranges: then `number` is their middle.
    """

    population: Population
    ranges: tuple[str, ...] | None = None
    notes: tuple[Message, ...] = ()
    cuts: tuple[float, ...] = ()
    is_presence: bool = False
    focus: Focus = Focus.CLASSES
    number: Sql | None = None

    def leak_test(self, options: AuditOptions) -> LeakTest:
        return LeakTest(self.population.totals.rows, options, self.focus)

    @property
    def is_probe(self) -> bool:
        """Whether it only looks for what the classes of a number would hide."""
        return self.focus is not Focus.CLASSES

    @property
    def is_quantity(self) -> bool:
        return bool(self.cuts)

    @property
    def numbers(self) -> dict[str, Sql]:
        """What a formula may give, by name: the quantity, or else 1 or 0 for a class.

        If the classes are bands of a hidden number, a middle one may follow no formula, so the
        commonest few are tried.
        """
        population, target = self.population, self.population.target
        if self.is_quantity:
            return {target.name: self.number or quantity(population.relation.column(target.name))}
        commonest = np.argsort(-population.totals.rows, kind="stable")[: limits.MOST_SCORED_CLASSES]
        return {
            f"chance({target.name} is {target.labels[at]})": sql(
                "CASE WHEN :test THEN 1e0 ELSE 0e0 END", test=population.class_tests[at]
            )
            for at in (commonest if population.class_count > 2 else [1])
        }

    @property
    def scores(self) -> dict[str, Sql]:
        """What a scorecard may give. A quantity's few largest values must not decide its points."""
        population, target = self.population, self.population.target
        if not (self.is_quantity and self.ranges):
            return self.numbers
        ranks = [(test, literal(float(at))) for at, test in enumerate(population.class_tests)]
        return {**self.numbers, f"rank({target.name})": case(ranks)}


def presence_secret(released: Population, options: AuditOptions) -> Secret | None:
    """Whether the sensitive column has a value at all, if enough rows differ in that."""
    value = finite_value(released.relation.column(options.sensitive))
    tests = (sql(":y IS NULL", y=value), sql(":y IS NOT NULL", y=value))
    population = replace(
        released, target=ClassTarget(options.sensitive, ("missing", "present"), tests)
    )
    missing, present = population.totals.rows
    return (
        Secret(population, is_presence=True)
        if present and missing >= limits.FEWEST_BLANKS
        else None
    )


def find_secrets(released: Population, options: AuditOptions) -> list[Secret]:
    """Split the sensitive column into classes, in each distinct way that was asked for.

    There is no secret if the column holds one value, and tells only by its blanks.
    """
    name = options.sensitive
    sensitive = released.relation.column(name)
    if sensitive.kind is Kind.OTHER:
        raise InputError(f"The sensitive column {name!r} holds {sensitive.type_name} values.")
    known = known_rows(released, sensitive)
    survey = Survey(known)
    distinct = survey.counts([sensitive])[sensitive].distinct
    if distinct == 1 and released.size - known.size >= limits.FEWEST_BLANKS:
        return []
    if distinct < 2:
        found = "the same value in every row" if distinct else "no value in any row"
        raise nothing_to_infer(sensitive, found)
    if options.cuts:
        secret = _at_given_cuts(known, sensitive, options.cuts)
        return [secret, *_bands(secret, *histograms(known, [sensitive]))]
    counts = options.classes or (DEFAULT_CLASSES,)
    if sensitive.kind is Kind.TEXT and distinct <= limits.MOST_RANGE_LABELS:
        labels = RangeLabels.of(sensitive, survey.commonest([sensitive])[name])
        if labels and name not in options.mining.get("categorical", ()):
            return _of_range_labels(known, labels, distinct, options)
    is_code = sensitive.kind is Kind.INTEGER and distinct <= MOST_INTEGER_CLASSES
    if not is_ordered(sensitive, options) or (is_code and not options.classes):
        return [_by_value(known, distinct, options)]
    [histogram] = histograms(known, [sensitive])
    secrets = [
        _by_value(known, distinct, options)
        if count >= distinct and sensitive.kind.is_number
        else _split(known, histogram, count, options.split)
        for count in counts
    ]
    by_count = {each.population.class_count: each for each in reversed(secrets)}
    extremes = [] if options.classes else _extremes(known, histogram)
    finest = by_count[max(by_count)]
    bands = _bands(finest, histogram) if finest.ranges else []
    return [*reversed(by_count.values()), *bands, *extremes]


def nothing_to_infer(sensitive: Column, held: str) -> InputError:
    name = sensitive.name
    return InputError(f"The sensitive column {name!r} has {held}: there is nothing to infer.")


def _of_range_labels(
    known: Population, labels: RangeLabels, distinct: int, options: AuditOptions
) -> list[Secret]:
    """Each label as a class or, if they are as many as a number's values, stretches of them."""
    middles = sorted({*labels.middles.values()})
    cuts = tuple((low + high) / 2 for low, high in pairwise(middles))
    if distinct <= MOST_INTEGER_CLASSES or len(labels.middles) < distinct:
        by_value = _by_value(known, distinct, options)
        return [replace(by_value, cuts=cuts, number=labels.number) if distinct > 2 else by_value]
    secrets = []
    for count in options.classes or (DEFAULT_CLASSES,):
        bins = labels.stretches(count)
        ranges = [bins.conditions(number) for number in range(bins.missing)]
        tests = tuple(map(predicate, ranges))
        target = ClassTarget(options.sensitive, term_labels(len(ranges)), tests)
        texts = tuple(map(describe, ranges))
        secrets.append(Secret(replace(known, target=target), texts, (), cuts, number=labels.number))
    return secrets


def _bands(classes: Secret, histogram: Histogram) -> list[Secret]:
    """Classes from the middle of each class to the middle of the next.

    A group whose values are close together lies within one class or within one band.
    """
    sizes, column = classes.population.totals.rows, histogram.column
    below = np.cumsum(histogram.sizes)[:-1]
    if not len(below):
        return []
    middles = np.cumsum(sizes) - sizes / 2
    cuts = tuple(
        cut_between(histogram.highs[at], histogram.lows[at + 1], column.kind)
        for at in sorted({int(np.abs(below - each).argmin()) for each in middles})
    )
    if len(cuts) < 2:
        return []
    inner = (f"between {value_text(low)} and {value_text(high)}" for low, high in pairwise(cuts))
    labels = (f"up to {value_text(cuts[0])}", *inner, f"over {value_text(cuts[-1])}")
    return [replace(_at_cuts(classes.population, column, cuts, labels), focus=Focus.BANDS)]


def _extremes(known: Population, histogram: Histogram) -> list[Secret]:
    """The very lowest and highest values, which a few broad classes would hide among the rest."""
    size, column = known.size, histogram.column
    most = max(limits.EXTREME_SHARE * size, limits.EXTREME_ROWS)
    below = np.cumsum(histogram.sizes)[:-1]
    # The buckets after which a cut leaves nearly so many rows outside. A big tie leaves none.
    lows = np.flatnonzero((below <= most) & (below >= limits.EXTREME_ROWS / 2))[-1:]
    highs = np.flatnonzero((size - below <= most) & (size - below >= limits.EXTREME_ROWS / 2))[:1]
    cuts = tuple(
        cut_between(histogram.highs[at], histogram.lows[at + 1], column.kind)
        for at in (*lows, *highs)
    )
    if not cuts or size < limits.FEWEST_ROWS_FOR_EXTREMES:
        return []
    labels = (*["among the lowest"] * len(lows), "usual", *["among the highest"] * len(highs))
    return [replace(_at_cuts(known, column, cuts, labels), focus=Focus.EXTREMES)]


def is_ordered(sensitive: Column, options: AuditOptions) -> bool:
    return sensitive.kind.is_ordered and sensitive.name not in options.mining.get("categorical", ())


def _by_value(known: Population, distinct: int, options: AuditOptions) -> Secret:
    name = options.sensitive
    if distinct > MAX_CLASSES:
        raise InputError(
            f"The sensitive column {name!r} has {distinct:,} different values; the limit is "
            f"{MAX_CLASSES}. Group them in a --query, or audit some at a time with --where."
        )
    as_classes = Options(target=name, target_type="class", where=options.mining.get("where"))
    labelled = labelled_rows(known.relation, as_classes)
    notes = []
    if set(options.classes) - {distinct}:
        notes.append(
            Message(f"{name!r} has {distinct} different values, and each is a class of its own.")
        )
    population = replace(known, target=labelled.target, condition=labelled.condition)
    sensitive = known.relation.column(name)
    if distinct == 2 or not (sensitive.kind.is_number and is_ordered(sensitive, options)):
        return Secret(population, notes=tuple(notes))
    values = sorted(map(float, population.target.labels))
    cuts = tuple((low + high) / 2 for low, high in pairwise(values))
    return Secret(population, notes=tuple(notes), cuts=cuts)


def _split(known: Population, histogram: Histogram, count: int, split: str) -> Secret:
    name = histogram.column.name
    cuts = class_cuts(histogram, count, split)
    if not cuts:
        raise InputError(f"The values of {name!r} are too close together to split: give --cuts.")
    secret = _at_cuts(known, histogram.column, cuts)
    if len(cuts) + 1 == count:
        return secret
    note = f"{name!r} has {len(cuts) + 1} classes, not {count}: the others would be empty."
    return replace(secret, notes=(Message(note),))


def _at_given_cuts(known: Population, sensitive: Column, cuts: tuple[float, ...]) -> Secret:
    if not sensitive.kind.is_number:
        raise InputError(f"--cuts needs numbers, but {sensitive.name!r} holds {sensitive.kind}.")
    # Only a DECIMAL compares exactly with a DECIMAL.
    exact = tuple(Decimal(str(cut)).normalize() for cut in cuts)
    secret = _at_cuts(known, sensitive, cuts if sensitive.kind is Kind.FLOAT else exact)
    for text, rows in zip(secret.ranges or (), secret.population.totals.rows, strict=True):
        if not rows:
            raise InputError(f"--cuts leaves a class empty: no row has {text}.")
    return secret


def _at_cuts(
    known: Population, sensitive: Column, cuts: tuple[Value, ...], labels: tuple[str, ...] = ()
) -> Secret:
    bins = RangeBins(sensitive, cuts)
    ranges = [bins.conditions(number) for number in range(bins.missing)]
    tests = tuple(predicate(conditions) for conditions in ranges)
    target = ClassTarget(sensitive.name, labels or term_labels(len(ranges)), tests)
    texts = tuple(map(describe, ranges))
    return Secret(replace(known, target=target), texts, cuts=tuple(map(_as_quantity, cuts)))


def _as_quantity(cut: Value) -> float:
    return float(seconds_of(cut) / DAY if isinstance(cut, date | Moment) else cut)


# The cost of each class that could end with the bucket before `end`, by its first bucket.
Cost = Callable[[int], Floats]


def class_cuts(histogram: Histogram, count: int, split: str) -> tuple[Value, ...]:
    """Short cut points for `count` classes, or for fewer if so many would leave one empty.

    Cuts fall between buckets, so equal values are never parted.
    """
    count = min(count, len(histogram.lows))
    if split == "width":
        starts = _equal_width(histogram, count)
    else:
        cost = _squared_size(histogram) if split == "frequency" else _spread(histogram)
        starts = _cheapest_classes(cost, len(histogram.lows), count)
    kind = histogram.column.kind
    return tuple(cut_between(histogram.highs[at - 1], histogram.lows[at], kind) for at in starts)


def _equal_width(histogram: Histogram, count: int) -> list[int]:
    edges = np.linspace(histogram.lows[0], histogram.highs[-1], count + 1)[1:-1]
    starts = np.searchsorted(_middles(histogram), edges, side="right")
    return sorted({int(start) for start in starts if 0 < start < len(histogram.lows)})


def _squared_size(histogram: Histogram) -> Cost:
    """The cost that is least for equal sizes. It shares out the rows that a big tie leaves."""
    rows = _prefix_sums(histogram.sizes)
    return lambda end: (rows[end] - rows[:end]) ** 2


def _spread(histogram: Histogram) -> Cost:
    """The cost of k-means: squared distances from the class's mean."""
    sizes, values = histogram.sizes, _middles(histogram)
    values = values / (np.abs(values).max() or 1)
    values = values - np.average(values, weights=sizes)
    rows, sums, squares = (_prefix_sums(sizes * values**power) for power in range(3))
    return lambda end: (
        squares[end] - squares[:end] - (sums[end] - sums[:end]) ** 2 / (rows[end] - rows[:end])
    )


def _cheapest_classes(cost: Cost, buckets: int, count: int) -> list[int]:
    """The first bucket of each class after the first: the exact optimum, by dynamic programming."""
    best = np.full((count + 1, buckets + 1), np.inf)
    best[0, 0] = 0
    last_start = np.zeros(best.shape, dtype=np.int64)
    for end in range(1, buckets + 1):
        totals = best[:-1, :end] + cost(end)
        last_start[1:, end], best[1:, end] = totals.argmin(axis=1), totals.min(axis=1)
    starts = [buckets]
    for classes in range(count, 1, -1):
        starts.append(int(last_start[classes, starts[-1]]))
    return starts[:0:-1]


def _middles(histogram: Histogram) -> Floats:
    return np.asarray((np.array([histogram.lows, histogram.highs], dtype=float) / 2).sum(axis=0))


def _prefix_sums(values: Floats) -> Floats:
    return np.concatenate([[0.0], np.cumsum(values)])
