"""The segments that moved differently from the rest: fitted as rules, then put to a test."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from subdisc_sql.arrays import Floats
from subdisc_sql.counting.features.grid import Axis, Box, Grid, Span
from subdisc_sql.inference.regression import LeastSquares
from subdisc_sql.methods.comparing.cells import SAMPLE_CODES, Cells
from subdisc_sql.methods.comparing.contrasts import (
    Contrast,
    Groups,
    level_contrast,
    rate_contrast,
    volume_contrast,
)
from subdisc_sql.methods.fitting.problem import Problem
from subdisc_sql.methods.fitting.selection import fit_rules
from subdisc_sql.model.options import Options
from subdisc_sql.progress import Deadline, progress_log

# A segment stood still if it moved under this part of what all rows did.
_STILL = 1 / 2
# With this share of the volume, such segments are the norm and not the exception.
_BULK = 1 / 4
# The part of its gain that a segment may lose with a value of a set, and with a negated set.
_LOSS, _LOSS_OF_AN_EXCEPTION = 0.1, 0.4
# In nats.
_SET_COST = 6
# So many rules of each sign are fitted at least, so that a low `top` does not bend the first.
_FEWEST_FITTED = 5
_LEVEL_RULES = 3
# With no proposals to start from, the fit needs more rounds to settle.
_ROUNDS = 6


@dataclass(frozen=True)
class Segment:
    """Rows whose volume, or else whose rate, moved unusually.

    `log_p` is before the `correction`, which is the log of its Bonferroni factor.
    """

    box: Box
    is_volume: bool
    log_p: float
    correction: float


class _TotalsAxis(Axis):
    """An axis on which a set costs more, since among a few cells some set always fits."""

    @cached_property
    def set_costs(self) -> Floats:
        costs = super().set_costs + _SET_COST
        costs[0, 1] -= _SET_COST
        return costs


def find_segments(
    cells: Cells, is_ratio: bool, options: Options, deadline: Deadline
) -> list[Segment]:
    """First the changes of volume, and then those of rate, which the former would distort.

    A sum is the number of rows times their mean, unless its rows are totals themselves.
    """

    def search(contrast: Contrast, is_volume: bool) -> list[Segment]:
        progress_log.info("Searching for changes of %s", "volume" if is_volume else "rate")
        if (problem := _problem(contrast, options, deadline)) is None:
            return []
        boxes = _fitted(contrast, problem)
        if (reweighted := contrast.reweighted(boxes)) is not contrast:
            contrast, problem = reweighted, _problem(reweighted, options, deadline) or problem
            boxes = _fitted(contrast, problem)
        fitted = _tested(contrast, problem, boxes, is_volume)
        plain = _tested(contrast, problem, _plainest(contrast, [x.box for x in fitted]), is_volume)
        return plain or fitted

    is_paired, scratch = cells.layout.is_paired, cells.engine.scratch_scope
    if is_paired and not is_ratio and not cells.is_signed:
        return search(volume_contrast(cells, "a"), is_volume=True)
    with scratch():
        volumes = search(volume_contrast(cells, "b"), is_volume=True)
    # In count(*), every row has the rate 1.
    if np.array_equal(*cells.totals[1:]) and np.array_equal(*cells.totals[:2]):
        return volumes
    strata = [each.box for each in volumes]
    with scratch():
        # What sets the level in both periods would otherwise be noise in the change.
        if not is_paired and (levels := _problem(level_contrast(cells), options, deadline)):
            plain = replace(levels, top=_LEVEL_RULES, depth=1)
            strata += [term.box for term in fit_rules(plain, []).terms]
    return volumes + search(rate_contrast(cells, strata), is_volume=False)


def _problem(contrast: Contrast, options: Options, deadline: Deadline) -> Problem | None:
    if (fitting := contrast.for_fitting()) is None:
        return None
    rows, family = fitting
    if (share := SAMPLE_CODES / (rows.length * len(rows.grid.axes))) < 1:
        rows = rows.thinned(np.array([share]))
    grid = rows.grid
    if contrast.cells.layout.is_paired:
        axes = [_TotalsAxis(*(getattr(x, each.name) for each in fields(x))) for x in grid.axes]
        grid = replace(grid, axes=axes)
    top = max(options.top, _FEWEST_FITTED)
    return Problem(
        *(grid, rows, family, deadline, (1, -1), top, options.depth),
        lists=2,
        significance=options.significance,
        # The test and the account both take the segments' moves to add up.
        tries_unions=False,
    )


def _fitted(contrast: Contrast, problem: Problem) -> list[Box]:
    """Rules for both directions, unless that names the bulk of the rows for standing still.

    The fit sees only differences between rows, so it may take the few that moved for the norm.
    """
    if not (boxes := [term.box for term in fit_rules(problem, [], rounds=_ROUNDS).terms]):
        return []
    groups = contrast.groups(boxes)
    usual = groups.gap.sum() / groups.size.sum()
    is_still = np.abs(groups.gap @ groups.fires) < _STILL * abs(usual) * groups.size @ groups.fires
    if groups.volume[groups.fires[:, is_still].any(axis=1)].sum() > _BULK * groups.volume.sum():
        one_way = replace(problem, signs=(1 if usual > 0 else -1,))
        return [term.box for term in fit_rules(one_way, [], rounds=_ROUNDS).terms]
    return boxes


def _plainest(contrast: Contrast, boxes: Sequence[Box]) -> list[Box]:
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
            without, own, *left = (contrast.misfit(groups, each) for each in (fixed, *designs))
            allowed = np.minimum(np.array([*shorter.values()]) * (without - own), own)
            costs = ((np.array(left) - own) / np.maximum(allowed, 1e-300)).round(6)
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
            yield box[:at] + box[at + 1 :], _LOSS_OF_AN_EXCEPTION if is_exception else _LOSS
        for place in places[:-1] if is_exception else places:
            mask = 1 << place if is_exception else span.mask ^ 1 << place
            yield (*box[:at], Span(span.axis, mask), *box[at + 1 :]), _LOSS


def _tested(
    contrast: Contrast, problem: Problem, boxes: list[Box], is_volume: bool
) -> list[Segment]:
    """Drop the weakest box until each stands out beside the others, corrected for the search."""
    while boxes:
        log_p = _log_p(contrast, contrast.groups(boxes))
        corrections = np.array([problem.correction(box) for box in boxes])
        adjusted = (log_p + corrections).round(6)
        if np.exp(min(adjusted.max(), 0)) <= problem.significance:
            tests = zip(boxes, log_p.tolist(), corrections.tolist(), strict=True)
            return [Segment(box, is_volume, *test) for box, *test in tests]
        del boxes[adjusted.argmax()]
    return []


def _log_p(contrast: Contrast, groups: Groups) -> Floats:
    """Test each box's term in a weighted regression of the groups' shifts on all the boxes.

    A box must differ from the rest both in percent and in amount, or all may have moved alike.
    """
    from scipy.special import stdtr

    design = np.column_stack([groups.fires, np.ones(len(groups.gap))])
    variances, freedom = contrast.variances(groups, design)
    in_percent, in_amount = (
        _t_values(design, groups.gap, weights, variances) for weights in (groups.mass, groups.size)
    )
    weaker = np.minimum(abs(in_percent), abs(in_amount)) * (in_percent * in_amount > 0)
    return np.asarray(np.log(np.maximum(2 * stdtr(freedom, -weaker[:-1]), 1e-300)))


def _t_values(design: Floats, gaps: Floats, weights: Floats, variances: Floats) -> Floats:
    fit = LeastSquares.of(design, weights, gaps)
    # So small a ridge changes no term, but leaves none to a box that others restate.
    ridge = 1e-10 * (np.diag(fit.gram) + 1e-12 * weights.sum())
    inverse = replace(fit, ridge=ridge).inverse
    pulls = inverse @ design.T
    unknown = inverse**2 @ ridge * variances.sum() / weights.sum()
    return np.asarray(pulls @ gaps / np.sqrt(pulls**2 @ variances + unknown))
