"""The figures of one rule set on rows that it has not seen."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from subdisc_sql.arrays import Floats, Ints, upper_hull
from subdisc_sql.columns import Kind
from subdisc_sql.counting.patterns import Patterns, count_patterns
from subdisc_sql.methods.evaluation.concordance import concordance
from subdisc_sql.methods.prediction import scoring
from subdisc_sql.model.conditions import clauses
from subdisc_sql.model.tally import Tally
from subdisc_sql.queries.build import Sql, aliased, column, named, sql
from subdisc_sql.results.evaluation import Measure
from subdisc_sql.results.rule_set import Combine, RuleSet, combine_votes, predicted_classes
from subdisc_sql.sources.population import Population
from subdisc_sql.targets.base import Sums, defined

# Scores that agree to this many decimals tie, so that the order of summation decides nothing.
_SCORE_DECIMALS = 9


def roc_curve(scores: Floats, positives: Floats, negatives: Floats) -> Floats:
    """The curve of scored groups of rows. Tied scores make one diagonal step."""
    _, ranks = np.unique(-scores.round(_SCORE_DECIMALS), return_inverse=True)
    steps = np.column_stack([np.bincount(ranks, negatives), np.bincount(ranks, positives)])
    points = np.vstack([np.zeros(2), steps.cumsum(axis=0)])
    return np.asarray(points / points[-1])


def area_under(curve: Floats) -> float:
    return float(np.diff(curve[:, 0]) @ (curve[1:, 1] + curve[:-1, 1]) / 2)


def mean_curve(curves: list[Floats], steps: int = 100) -> Floats:
    """The curves' mean true positive rate at even steps of the false positive rate."""
    grid = np.linspace(0, 1, steps + 1)
    heights = np.mean([np.interp(grid, curve[:, 0], curve[:, 1]) for curve in curves], axis=0)
    return np.vstack([np.zeros(2), np.column_stack([grid, heights])])


# Rounding a large table's predictions keeps its groups far fewer than its rows.
_MOST_ROWS_SCORED_FINELY = 100_000
_FINE_STEPS = 10**9
_COARSE_STEPS = 10**3


@dataclass(frozen=True)
class Scores:
    """Groups of rows that share an `actual` class and a prediction.

    `labels` are the rule set's classes, then any that only the population has. `probabilities`
    is [groups, labels]. Figures are survey-weighted where the population is.
    """

    labels: tuple[str, ...]
    actual: Ints
    predicted: Ints
    probabilities: Floats
    tally: Tally

    @cached_property
    def confusion_tally(self) -> Tally:
        """The confusion matrix, [actual, predicted], in rows, weights and squared weights."""
        size = len(self.labels)
        cells = self.actual * size + self.predicted
        return self.tally.map(lambda sums: np.bincount(cells, sums, size**2).reshape(size, size))

    @property
    def confusion(self) -> Floats:
        """The weighted confusion matrix, [actual, predicted]."""
        return self.confusion_tally.weight

    @property
    def accuracy(self) -> float:
        return float(np.trace(self.confusion) / self.confusion.sum())

    @cached_property
    def curves(self) -> dict[str, Floats]:
        """The ROC curve of each class against the rest, where both have rows."""
        weight = self.tally.weight
        return {
            label: roc_curve(self.probabilities[:, at], weight * is_own, weight * ~is_own)
            for at, label in enumerate(self.labels)
            if (is_own := self.actual == at).any() and not is_own.all()
        }

    def auc(self, label: str | None = None) -> float | None:
        """One class's area, or the plain mean over classes. None if no class has a curve."""
        areas = [area_under(curve) for own, curve in self.curves.items() if label in (None, own)]
        return float(np.mean(areas)) if areas else None


def score(rule_set: RuleSet, population: Population, patterns: Patterns | None = None) -> Scores:
    """Predict a class target. The population's classes may differ from the rule set's.

    `patterns` spares a scan where the caller has counted them, on `with_classes_of`.
    """
    population = with_classes_of(rule_set, population)
    labels = population.target.labels
    if rule_set.drivers or any(rule.has_degrees for rule in rule_set.rules):
        actual, predicted, probabilities, tally = _scored_in_sql(rule_set, population)
    else:
        patterns = patterns or count_patterns(rule_set, population)
        actual, tally = patterns.classes, patterns.tally
        probabilities = predictions(rule_set, patterns)
        predicted = predicted_classes(probabilities)
    unlearned = len(labels) - len(rule_set.labels)
    probabilities = np.pad(probabilities, ((0, 0), (0, unlearned)))
    return Scores(labels, actual, predicted, probabilities, tally)


def predictions(rule_set: RuleSet, patterns: Patterns) -> Floats:
    """What crisp rules predict for each entry: probabilities, or one column of values."""
    parts = [combine_votes(rule_set, fires.astype(np.float64)) for _, fires in patterns.firing()]
    return np.vstack([np.empty((0, len(rule_set.default_votes))), *parts])


def _scored_in_sql(rule_set: RuleSet, population: Population) -> tuple[Ints, Ints, Floats, Tally]:
    """Degrees and steps make too many patterns, so rows are grouped by rounded probabilities."""
    numbered = tuple(replace(each, label=str(at)) for at, each in enumerate(rule_set.classes))
    indexed = replace(rule_set, classes=numbered, target_kind=Kind.INTEGER)
    steps, population = scoring.Steps("step_"), population.with_derived(rule_set.derived)
    predicted, *shares, _ = scoring.score(steps, indexed, population.field, (), None)
    scale = _scale(population)
    keys = [column("cls"), predicted, *(_rounded(share, scale) for share in shares)]
    found, sums = _grouped(rule_set, population, steps, keys)
    actual, predicted_class = found[:, :2].astype(np.int64).T
    return actual, predicted_class, found[:, 2:] / scale, sums.tally[:, 0]


def _predicted_in_sql(
    rule_set: RuleSet,
    population: Population,
    also_by: Callable[[Sql], Sequence[Sql]] = lambda _: (),
) -> tuple[Floats, Floats, Sums]:
    """A numeric target's rounded predictions, and the sums over the rows that get each.

    Between them come further values that the rows are grouped by, given the prediction.
    """
    steps, population = scoring.Steps("step_"), population.with_derived(rule_set.derived)
    predicted, _ = scoring.score(steps, rule_set, population.field, (), None)
    largest = max((abs(each.votes[0]) for each in rule_set.voters), default=1)
    if rule_set.combine is Combine.MULTIPLY:
        largest *= rule_set.baseline
    scale = _scale(population) / (largest or 1)
    shift = sql(":x - :baseline", x=predicted, baseline=rule_set.baseline)
    found, sums = _grouped(
        rule_set, population, steps, [_rounded(shift, scale), *also_by(predicted)]
    )
    return rule_set.baseline + found[:, 0] / scale, found[:, 1:], sums


def _scale(population: Population) -> float:
    return float(_FINE_STEPS if population.size <= _MOST_ROWS_SCORED_FINELY else _COARSE_STEPS)


def _rounded(value: Sql, scale: float) -> Sql:
    return sql("floor(:x * :scale + 0.5)", x=value, scale=scale)


def _grouped(
    rule_set: RuleSet, population: Population, steps: scoring.Steps, values: Sequence[Sql]
) -> tuple[Floats, Sums]:
    """Each distinct combination of some values, which read the `steps`, and its rows' sums."""
    keys, counts = steps.add_each("key", values), population.sums()
    rows = population.rows(rule_set.columns, extra=population.amounts)
    for step in steps.steps:
        fields = [named(value, alias) for alias, value in step.items()]
        rows = aliased(sql("SELECT *, :fields FROM :rows", fields=fields, rows=rows))
    query = "SELECT :keys, :sums FROM :rows GROUP BY :keys"
    sums = [*counts, *population.moments()]
    found = population.engine.matrix(sql(query, keys=keys, sums=sums, rows=rows))
    found = found[np.lexsort(found[:, : len(keys)].T)]
    groups, tally, moments = np.split(found, [len(keys), len(keys) + len(counts)], axis=1)
    return groups, Sums(Tally.of(tally[:, None]), moments)


def with_classes_of(rule_set: RuleSet, population: Population) -> Population:
    """The same rows, with the rule set's classes first, present or not."""
    target = population.target
    if target.labels == rule_set.labels:
        return population
    return replace(population, target=target.with_labels(rule_set.labels))


Figures = dict[str, float | None]


@dataclass
class Measured:
    """A rule set's figures on some rows.

    `figures` has each `Measure`, None where it does not apply or is undefined.
    `confusion` is [actual, predicted] in the order of `labels`; `curves` are by class.
    """

    figures: Figures
    labels: tuple[str, ...] = ()
    confusion: Floats | None = None
    curves: dict[str, Floats] = field(default_factory=dict)


@dataclass(frozen=True)
class _Tested:
    rule_set: RuleSet
    population: Population
    patterns: Patterns
    target_class: str | None


def measure(
    rule_set: RuleSet,
    population: Population,
    target_class: str | None,
    patterns: Patterns | None = None,
) -> Measured:
    """Measure a rule set. With a `target_class`, the AUC is that class's against the rest."""
    population = with_classes_of(rule_set, population)
    patterns = patterns or count_patterns(rule_set, population)
    measured = Measured(dict.fromkeys(map(str, Measure)) | _extent(rule_set, patterns))
    for name in population.target.measures:
        MEASURERS[name](_Tested(rule_set, population, patterns, target_class), measured)
    return measured


def _accuracy(tested: _Tested, measured: Measured) -> None:
    """How well classes are predicted, beside always predicting the commonest."""
    scores = score(tested.rule_set, tested.population, tested.patterns)
    majority = int(np.argmax([each.share for each in tested.rule_set.classes]))
    measured.labels, measured.curves = scores.labels, scores.curves
    measured.confusion = scores.confusion
    measured.figures |= {
        "accuracy": scores.accuracy,
        "baseline": float(scores.confusion[majority].sum() / scores.confusion.sum()),
        "auc": scores.auc(tested.target_class),
    }


def _extent(rule_set: RuleSet, patterns: Patterns) -> Figures:
    """How many rules there are, how long, and how much each covers."""
    rules, weight = rule_set.rules, patterns.tally.weight
    coverages = patterns.by_rule.tally.weight.sum(axis=1) / weight.sum()
    uncovered = weight[~patterns.fires_any(range(len(rules)))].sum() / weight.sum()
    return {
        "n_rules": len(rules),
        "n_drivers": len(rule_set.drivers),
        "n_rules_with_default": len(rules) + 1,
        "conditions": mean_of(len(clauses(rule.conditions)) for rule in rules),
        "coverage": mean_of(coverages) or 0.0,
        "coverage_with_default": mean_of([*coverages, uncovered]),
    }


def _unusualness(tested: _Tested, measured: Measured) -> None:
    """How far the classes under each rule differ from those of all the rows."""
    rule_set, patterns = tested.rule_set, tested.patterns
    everything = patterns.everything.tally
    totals, covered = everything.weight, patterns.by_rule.tally.weight
    total, sizes = totals.sum(), covered.sum(axis=1)
    own = np.array([rule_set.labels.index(rule.target_class) for rule in rule_set.rules], int)
    positives = covered[np.arange(len(own)), own]
    expected = np.outer(sizes, totals / total)
    ratios = np.divide(covered, expected, out=np.ones_like(covered), where=covered > 0)
    effective_rows_per_weight = total / everything.squares.sum()
    likelihood_ratios = 2 * (covered * np.log(ratios)).sum(axis=1) * effective_rows_per_weight
    supported, hull_areas = 0.0, []
    for index in np.unique(own):
        is_own = own == index
        is_hit = patterns.fires_any(np.flatnonzero(is_own).tolist()) & (patterns.classes == index)
        supported += patterns.tally.weight[is_hit].sum()
        if 0 < totals[index] < total:
            points = np.column_stack([sizes - positives, positives])[is_own]
            rates = points / [total - totals[index], totals[index]]
            hull_areas.append(area_under(upper_hull(rates)))
    if not rule_set.rules and np.count_nonzero(totals) > 1:
        hull_areas.append(0.5)
    measured.figures |= {
        "support": float(supported / total),
        "significance": mean_of(likelihood_ratios) or 0.0,
        "wracc": mean_of((positives - sizes * totals[own] / total) / total) or 0.0,
        "auc_hull": mean_of(hull_areas),
    }


def _errors(tested: _Tested, measured: Measured) -> None:
    """The errors of predicting a number, beside those of always predicting the overall one."""
    rule_set, target, patterns = tested.rule_set, tested.population.target, tested.patterns
    if rule_set.drivers:
        predicted, _, groups = _predicted_in_sql(rule_set, tested.population)
    else:
        predicted, groups = predictions(rule_set, patterns)[:, 0], patterns.entries
    error = target.rms_error(groups, predicted)
    baseline = target.rms_error(groups, np.full_like(predicted, rule_set.mean))
    shifts = target.estimate(patterns.by_rule) - target.estimate(patterns.everything)
    measured.figures |= {
        "mean_shift": mean_of(map(defined, shifts)),
        "rmse": error,
        "baseline_rmse": baseline,
        "r2": 1 - (error / baseline) ** 2 if error is not None and baseline else None,
    }


def _concordance(tested: _Tested, measured: Measured) -> None:
    """How well the predicted hazards order the events. A row's expected events order its time."""
    population = tested.population
    _, expected = map(column, population.amounts)
    moment = _rounded(sql("ln(:x + 1e-12)", x=expected), _scale(population) / 10)
    risks, moments, sums = _predicted_in_sql(tested.rule_set, population, lambda _: [moment])
    events = population.target.total(sums)
    measured.figures["concordance"] = concordance(risks, moments[:, 0], events, sums.weight)


def _pinball(tested: _Tested, measured: Measured) -> None:
    """The loss that a percentile minimises, beside that of always predicting the overall one."""
    rule_set, population = tested.rule_set, tested.population
    asked, overall = population.target.percentile, rule_set.mean or 0.0
    assert asked is not None
    *_, number = map(column, population.amounts)

    def sides(predicted: Sql) -> list[Sql]:
        is_above = "CASE WHEN :x > :guess THEN 1 ELSE 0 END"
        return [sql(is_above, x=number, guess=each) for each in (predicted, overall)]

    predicted, is_above, sums = _predicted_in_sql(rule_set, population, sides)
    guesses = np.column_stack([predicted, np.full_like(predicted, overall)])
    errors = sums.moments[:, -1:] - guesses * sums.weight[:, None]
    loss, baseline = (errors * (asked.level - 1 + is_above)).sum(axis=0).tolist()
    measured.figures["pinball_skill"] = 1 - loss / baseline if baseline > 0 else None


# Each adds its figures. A target's `measures` choose among them.
MEASURERS: Mapping[str, Callable[[_Tested, Measured], None]] = {
    "accuracy": _accuracy,
    "unusualness": _unusualness,
    "errors": _errors,
    "concordance": _concordance,
    "pinball": _pinball,
}


def mean_of(values: Iterable[float | None]) -> float | None:
    """The mean of the values that are defined."""
    defined = [value for value in values if value is not None]
    return float(np.mean(defined)) if defined else None


def deviation_of(values: Iterable[float | None]) -> float | None:
    """The sample standard deviation of the values that are defined."""
    defined = [value for value in values if value is not None]
    return float(np.std(defined, ddof=1)) if len(defined) > 1 else None
