"""Findings that are true but useless: columns that restate the target, and keys as thresholds."""

import math
from dataclasses import replace
from itertools import combinations_with_replacement

import numpy as np

from subdisc_sql.arrays import Floats
from subdisc_sql.columns import Kind
from subdisc_sql.counting.features.profile import KEY_NAME, Categories, Histogram, distinct_numbers
from subdisc_sql.counting.residuals.counter import response_of
from subdisc_sql.counting.residuals.grid import Grid
from subdisc_sql.inference.sampling import Sample, draw_sample
from subdisc_sql.methods.figures.stand_ins import share_between
from subdisc_sql.methods.search.task import Task
from subdisc_sql.model.conditions import Above, AtMost, columns_read
from subdisc_sql.model.messages import Message
from subdisc_sql.results.rule_set import Rule, RuleSet

# A column gives the target away if it removes this share of the errors of guessing.
_GIVEAWAY = 0.97
_FEWEST_ERRORS = 10
_ROWS_PER_VALUE = 5
_COLUMNS_PAIRED = 5
_MOST_BINS = 40
# Where the columns could make more combinations, a large table is sampled.
_MOST_CELLS = 100_000
# A running number fills at least this share of the range from its lowest to its highest value.
_DENSE = 0.3
_FEWEST_KEYS = 50


def leakage_notes(task: Task, rule_set: RuleSet, sample: Sample | None) -> list[Message]:
    """Warn of columns that all but equal the target, and of cuts in a running number.

    The `sample` that the rules were chosen on, if any, spares a scan.
    """
    singles, pairs = _giveaways(task), []
    if not singles and task.explain and not task.options.raw:
        restating = _restating(task, rule_set, sample)
        singles = [first for first, second in restating if first == second]
        pairs = [] if singles else restating[:1]
    return [
        *(
            Message.warning(
                f"{name!r} all but equals the target. It may be a copy of it, or only known "
                "afterwards.",
                "If so, leave it out with --ignore.",
            )
            for name in singles
        ),
        *(
            Message.warning(
                f"{first!r} and {second!r} together all but give the target. It may be worked out "
                "from them, or one may only be known afterwards.",
                "If so, leave that out with --ignore.",
            )
            for first, second in pairs
        ),
        *(
            Message.warning(
                f"the answer cuts {name!r}, which looks like a running number or a key. That says "
                "how the rows were numbered, and may not hold for new ones.",
                "Leave it out with --ignore.",
            )
            for name in _keys_cut(task, rule_set)
        ),
    ]


def _giveaways(task: Task) -> list[str]:
    """The columns that tell the classes apart by themselves, whether or not a rule uses them."""
    population = task.population
    sizes = population.totals.weight * population.weight_scale
    errors = sizes.sum() - sizes.max()
    return [
        each.column.name
        for each in task.profile.columns
        if errors >= _FEWEST_ERRORS
        and _rows_told_right(each) >= sizes.sum() - (1 - _GIVEAWAY) * errors
    ]


def _restating(task: Task, rule_set: RuleSet, sample: Sample | None) -> list[tuple[str, str]]:
    """The pairs of the first rules' columns that restate the target. A column may pair itself."""
    population = task.population
    # That one class of several stands apart is a finding, and no restatement.
    if population.class_count > 2 or population.totals.rows.min() < _FEWEST_ERRORS:
        return []
    strong = [rule for rule in rule_set.rules if _is_strong(task, rule_set, rule)]
    used = [*columns_read(each for rule in strong for each in rule.conditions)][:_COLUMNS_PAIRED]
    if not (profiles := [each for each in task.profile.columns if each.column.name in used]):
        return []
    bins = min(max(math.isqrt(population.size // _ROWS_PER_VALUE), 2), _MOST_BINS)
    pairs = list(combinations_with_replacement(range(len(profiles)), 2))
    first_class = rule_set.classes_under(population.target)[strong[0].rank - 1]
    [contrast] = population.target.contrasts([first_class], population.totals.rows)
    with population.engine.scratch_scope():
        grid = Grid.of(profiles, bins, len(profiles))
        if not sample and math.prod(len(axis.sizes) for axis in grid.axes) > _MOST_CELLS:
            # Drawn by these columns alone, so that no other is read.
            sample = draw_sample(population, replace(task.profile, columns=tuple(profiles)), used)
        rows = (sample or Sample.whole(population)).coded(grid, response_of(contrast))
        shares = [round(share_between(table), 6) for table in rows.cross_tables(pairs)]
    return [
        (profiles[first].column.name, profiles[second].column.name)
        for share, (first, second) in sorted(zip(shares, pairs, strict=True), reverse=True)
        if share >= population.target.restated_share
    ]


def _is_strong(task: Task, rule_set: RuleSet, rule: Rule) -> bool:
    """Whether a rule is such as a restated target would give, and so worth another scan."""
    population, estimate = task.population, rule.estimate.value
    return estimate is not None and population.target.suggests_leakage(
        estimate, rule_set.base(rule), rule.coverage, population.spread
    )


def _keys_cut(task: Task, rule_set: RuleSet) -> list[str]:
    bounds = [each for rule in rule_set.voters for each in rule.conditions]
    cut = columns_read(each for each in bounds if isinstance(each, Above | AtMost))
    return [
        name
        for each in task.profile.columns
        if cut.get(name := each.column.name) is Kind.INTEGER and name not in task.options.keep
        if isinstance(each, Histogram) and _is_key(task, each)
    ]


def _is_key(task: Task, profile: Histogram) -> bool:
    name, present = profile.column.name, profile.sizes.sum()
    span = profile.highs[-1] - profile.lows[0] + 1
    if span < _FEWEST_KEYS:
        return False
    if KEY_NAME.search(name):
        return True
    is_dense = _DENSE * span <= present <= span + 0.5
    return bool(is_dense and distinct_numbers(task.population, name) >= present - 0.5)


def _rows_told_right(profile: Categories | Histogram) -> float:
    if isinstance(profile, Histogram):
        return _best_ranges(profile.counts) + float(profile.missing.max())
    counts = profile.counts[profile.counts.sum(axis=1) >= _ROWS_PER_VALUE]
    return float(counts.max(axis=1).sum() + profile.missing.max())


def _best_ranges(counts: Floats) -> float:
    """The rows in their class's range, when each class gets one range in order of position."""
    positions = np.arange(len(counts)) @ counts / np.maximum(counts.sum(axis=0), 1e-300)
    best = np.zeros(len(counts) + 1)
    for class_index in np.argsort(positions):
        below = np.append(0, counts[:, class_index].cumsum())
        best = below + np.maximum.accumulate(best - below)
    return float(best[-1])
