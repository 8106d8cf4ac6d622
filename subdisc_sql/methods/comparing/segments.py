"""The segments that moved differently from the rest: fitted as rules, then put to a test."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import compress

import numpy as np

from subdisc_sql.arrays import Floats
from subdisc_sql.counting.residuals.grid import Axis, Box, Grid, Span
from subdisc_sql.inference.sampling import thinned
from subdisc_sql.methods.comparing import limits
from subdisc_sql.methods.comparing.cells import Cells
from subdisc_sql.methods.comparing.contrasts import (
    level_contrast,
    rate_contrast,
    volume_contrast,
)
from subdisc_sql.methods.comparing.metric import Metric
from subdisc_sql.methods.comparing.noise import LEAST_LOG_P, PeriodContrast
from subdisc_sql.methods.fitting.problem import Problem
from subdisc_sql.methods.fitting.selection import fit_rules
from subdisc_sql.model.options import Options
from subdisc_sql.progress import Deadline, progress_log


@dataclass(frozen=True)
class TestedBox:
    """Rows whose volume, or else whose rate, moved unusually.

    `log_p` is before the `correction`, which is the log of its Bonferroni factor.
    """

    box: Box
    is_volume: bool
    log_p: float
    correction: float


class _PairedAxis(Axis):
    """An axis on which a set costs more, since among a few cells some set always fits."""

    @cached_property
    def set_costs(self) -> Floats:
        costs = super().set_costs + limits.SET_PENALTY
        costs[0, 1] -= limits.SET_PENALTY
        return costs


def find_segments(
    cells: Cells, metric: Metric, options: Options, deadline: Deadline
) -> list[TestedBox]:
    """Find the changes of volume, and then those of rate, which the former would distort.

    A sum is the number of rows times their mean, unless its rows are totals themselves.
    """

    def search(contrast: PeriodContrast, is_volume: bool) -> list[TestedBox]:
        progress_log.info("Searching for changes of %s", "volume" if is_volume else "rate")
        if (problem := _problem(contrast, options, deadline)) is None:
            return []
        first = boxes = _fitted(contrast, problem)
        weighted, refitted = contrast.reweighted(boxes), problem
        if weighted is not contrast:
            refitted = _problem(weighted, options, deadline) or problem
            boxes = _fitted(weighted, refitted)
        if not is_volume:
            boxes = _widened(weighted, refitted, boxes)
        found = _tested(weighted, refitted, boxes, is_volume)
        kept = [each.box for each in found]
        if (plain := _plainest(weighted, kept)) != kept:
            found = _tested(weighted, refitted, plain, is_volume) or found
        if is_volume or _holders(contrast, kept := [each.box for each in found]):
            return found
        if (lead := _lead(contrast, problem, first)) is None:
            return found
        others = [each for each in kept if each != lead.box]
        return [lead, *_tested(weighted, refitted, others, is_volume, beside=[lead.box])]

    is_paired, scratch = cells.is_paired, cells.engine.scratch_scope
    if is_paired and not metric.is_ratio and not cells.is_signed:
        return search(volume_contrast(cells, "a"), is_volume=True)
    with scratch():
        volumes = search(volume_contrast(cells, "b"), is_volume=True)
    if metric.is_count:
        return volumes
    strata = [each.box for each in volumes]
    with scratch():
        # What sets the level in both periods would otherwise be noise in the change.
        if not is_paired and (levels := _problem(level_contrast(cells), options, deadline)):
            plain = replace(levels, top=limits.LEVEL_RULES, depth=1)
            strata += [term.box for term in fit_rules(plain, []).rules]
    return volumes + search(rate_contrast(cells, strata), is_volume=False)


def _holders(contrast: PeriodContrast, boxes: Sequence[Box]) -> list[Box]:
    """Those of the boxes that hold most of the move, in less than half of the volume."""
    if not boxes:
        return []
    groups = contrast.groups(boxes)
    shares = (groups.gap @ groups.fires / (groups.gap.sum() or 1)).round(6)
    sizes = groups.size @ groups.fires / groups.size.sum()
    return [*compress(boxes, (shares > limits.MOST_OF_THE_MOVE) & (sizes < 0.5))]


def _lead(contrast: PeriodContrast, problem: Problem, fitted: Sequence[Box]) -> TestedBox | None:
    """A segment that holds most of the move and differs from the rest, though no fit kept it.

    The rest may then have too few events to show their own change in percent. So only the test in
    amount, by which such a segment stands out, is corrected for the search.
    """
    sign = 1 if contrast.groups([]).gap.sum() > 0 else -1
    level = math.log(max(problem.significance, 1e-300))

    def candidates() -> Iterator[Sequence[Box]]:
        yield fitted
        for depth in sorted({1, problem.depth}) if fitted or contrast.cells.is_paired else ():
            alone = replace(problem, signs=(sign,), top=1, depth=depth)
            yield [each.box for each in fit_rules(alone, [], rounds=limits.ROUNDS).rules]

    for boxes in candidates():
        holder = _widened(contrast, problem, _holders(contrast, boxes)[:1])
        for box in contrast.testable(_plainest(contrast, holder)):
            tests, correction = contrast.lead_tests(box), problem.correction(box)
            in_percent, in_amount = (float(x.log_p(sign)[0]) + math.log(2) for x in tests)
            log_p = max(in_amount, in_percent - correction, LEAST_LOG_P)
            if round(log_p + correction - level, 6) <= 0:
                return TestedBox(box, False, log_p, correction)
    return None


def _widened(contrast: PeriodContrast, problem: Problem, boxes: Sequence[Box]) -> list[Box]:
    """Drop each condition whose other rows moved too, and by about the same percentage.

    A storm cancels most where most is cancelled anyway, and that says nothing about the storm.
    """

    def is_idle(box: Box, span: Span) -> bool:
        wider = tuple(each for each in box if each != span)
        in_percent, in_amount = contrast.term_tests([box, wider])
        sign = 1 if in_amount.coefficients[:2].sum() > 0 else -1
        needed = -problem.grid.spans_cost((span,)) + math.log(max(problem.significance, 1e-300))
        others_moved = round(in_amount.log_p(sign)[1] - needed, 6) < 0
        return bool(others_moved and round(in_percent.log_p(sign)[0] - needed, 6) > 0)

    def widest(box: Box) -> Box:
        dearest = sorted(box, key=lambda span: -round(problem.grid.spans_cost((span,)), 6))
        idle = next((span for span in dearest if len(box) > 1 and is_idle(box, span)), None)
        return box if idle is None else widest(tuple(each for each in box if each != idle))

    return list(dict.fromkeys(map(widest, boxes)))


def _problem(contrast: PeriodContrast, options: Options, deadline: Deadline) -> Problem | None:
    if (fitting := contrast.for_fitting()) is None:
        return None
    rows, family = fitting
    if (share := limits.SAMPLE_CODES / (rows.length * len(rows.grid.axes))) < 1:
        rows = thinned(rows, np.array([share]))
    grid = rows.grid
    if contrast.cells.is_paired:
        axes = [_PairedAxis(*(getattr(x, each.name) for each in fields(x))) for x in grid.axes]
        grid = replace(grid, axes=axes)
    top = max(options.top, limits.FEWEST_FITTED)
    return Problem(
        *(grid, rows, family, deadline, (1, -1), top, options.depth),
        lists=2,
        significance=options.significance,
        # The test and the decomposition both take the segments' moves to add up.
        tries_unions=False,
        design_effects=contrast.design_effects(),
    )


def _fitted(contrast: PeriodContrast, problem: Problem) -> list[Box]:
    """Fit rules for both directions, unless that names the bulk of the rows for standing still.

    The fit sees only differences between rows, so it may take the few that moved for the norm.
    """
    if not (boxes := [term.box for term in fit_rules(problem, [], rounds=limits.ROUNDS).rules]):
        return []
    groups = contrast.groups(boxes)
    usual = groups.gap.sum() / groups.size.sum()
    is_still = (
        np.abs(groups.gap @ groups.fires) < limits.STILL * abs(usual) * groups.size @ groups.fires
    )
    if (
        groups.volume[groups.fires[:, is_still].any(axis=1)].sum()
        > limits.STILL_VOLUME * groups.volume.sum()
    ):
        one_way = replace(problem, signs=(1 if usual > 0 else -1,))
        return [term.box for term in fit_rules(one_way, [], rounds=limits.ROUNDS).rules]
    return boxes


def _plainest(contrast: PeriodContrast, boxes: Sequence[Box]) -> list[Box]:
    """Shorten each box as far as it explains nearly as much.

    Cells never move quite alike, so a fit carves out exceptions that no reader needs. One stays if
    it explains a fair part of what its segment does, or more than all that is left unexplained.
    """
    boxes = list(boxes)
    for at, box in enumerate(boxes):
        others = boxes[:at] + boxes[at + 1 :]
        while shorter := dict(_shortened(contrast.cells.grid, box)):
            groups = contrast.groups([*others, box, *shorter])
            fixed = np.column_stack([np.ones(len(groups.gap)), groups.fires[:, : len(others)]])
            designs = [np.column_stack([fixed, x]) for x in groups.fires[:, len(others) :].T]
            without, own, *left = (
                contrast.residual_squares(groups, each) for each in (fixed, *designs)
            )
            allowed = np.minimum(np.array([*shorter.values()]) * (without - own), own)
            losses = np.array(left) - own
            costs = (losses / np.maximum(allowed, 1e-9 * np.abs(losses) + 1e-300)).round(6)
            if not own or costs.min() >= 1:
                break
            box = boxes[at] = list(shorter)[costs.argmin()]
    return list(dict.fromkeys(boxes))


def _shortened(grid: Grid, box: Box) -> Iterator[tuple[Box, float]]:
    """The box less a set or a value of one, each with the part of its gain that it may lose."""
    for at, span in enumerate(box):
        axis, places = grid.axes[span.axis], span.places
        if axis.bins.is_ordered or len(places) == 1:
            continue
        is_exception = places[-1] == axis.bins.rest
        if len(box) > 1:
            yield (
                box[:at] + box[at + 1 :],
                limits.LOSS_WITH_AN_EXCEPTION if is_exception else limits.LOSS_WITH_A_VALUE,
            )
        for place in places[:-1] if is_exception else places:
            mask = 1 << place if is_exception else span.mask ^ 1 << place
            yield (*box[:at], Span(span.axis, mask), *box[at + 1 :]), limits.LOSS_WITH_A_VALUE


def _tested(
    contrast: PeriodContrast,
    problem: Problem,
    boxes: list[Box],
    is_volume: bool,
    beside: Sequence[Box] = (),
) -> list[TestedBox]:
    """Drop the weakest box until each stands out beside the others, corrected for the search."""
    boxes = contrast.testable(boxes)
    while boxes:
        log_p = contrast.log_p([*boxes, *beside])[: len(boxes)]
        if is_volume:
            log_p = np.maximum(log_p, contrast.least_log_p(boxes))
        corrections = np.array([problem.correction(box) for box in boxes])
        adjusted = (log_p + corrections).round(6)
        if np.exp(min(adjusted.max(), 0)) <= problem.significance:
            tests = zip(boxes, log_p.tolist(), corrections.tolist(), strict=True)
            return [TestedBox(box, is_volume, *test) for box, *test in tests]
        del boxes[adjusted.argmax()]
    return []
