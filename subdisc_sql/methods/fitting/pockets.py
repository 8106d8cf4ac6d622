"""Pockets: combinations of the drivers' steps in which their effects pile up.

They are sought in the table of sums by step, so a pocket cuts a column only where its driver does.
For each of a few thresholds, the pockets are those that hold the most outcome beyond it, one after
another. A high threshold gives small, strong pockets and a low one broad ones.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from subdisc_sql.arrays import Flags, Floats
from subdisc_sql.counting.residuals.grid import Box, Span
from subdisc_sql.inference.families import OBSERVED, WEIGHT
from subdisc_sql.methods.fitting import limits
from subdisc_sql.methods.fitting.pool import Pool
from subdisc_sql.methods.fitting.problem import ModelTerm, Problem, StepFunction, Term


def find_pockets(
    problem: Problem, drivers: Sequence[StepFunction], exceptions: Sequence[ModelTerm]
) -> list[ModelTerm]:
    """Candidates for the list, of each of the problem's signs."""
    if not drivers:
        return []
    terms: list[Term] = [*drivers, *exceptions]
    pool = Pool(problem, terms).refitted(terms)
    expected = problem.family.expected(pool.additive(range(len(terms))).fit.linear_predictor)
    weights = pool.sums[WEIGHT]
    # The model's view is steadier than the data's, and the data correct the model.
    blend = limits.MODEL_SHARE * weights * expected + (1 - limits.MODEL_SHARE) * pool.sums[OBSERVED]
    sizes, totals = problem.unthinned(np.array([weights, blend]))
    search = _Search.of(problem, pool, drivers)
    excepted = pool.design[:, len(drivers) : -1].T != 0
    found = []
    for sign in problem.signs:
        means = np.divide(*problem.unthinned(np.array([weights, weights * expected]) + 1e-12)[::-1])
        for threshold in _thresholds(sign * means, sizes):
            excesses = sign * totals - threshold * sizes
            is_open = ~excepted[excepted @ excesses > 0].any(axis=0)
            found += [ModelTerm(box, sign) for box in search.covering(excesses * is_open, sizes)]
    return list(dict.fromkeys(found))


def _thresholds(means: Floats, sizes: Floats) -> list[float]:
    """What the model expects at a few places down its own ranking, and the average."""
    order = np.argsort(-means.round(9), kind="stable")
    places = np.searchsorted(sizes[order].cumsum() / sizes.sum(), limits.POCKET_SHARES)
    average = float(np.average(means, weights=sizes))
    higher = [each for each in means[order[places]].tolist() if each > average]
    return [*dict.fromkeys(round(each, 9) for each in (*higher, average))]


@dataclass(frozen=True)
class _Search:
    """A beam search over `spans`. `in_step` is [cells, steps], and `in_span` is [steps, spans]."""

    spans: Sequence[Span]
    in_step: Floats
    in_span: Floats
    depth: int

    @classmethod
    def of(cls, problem: Problem, pool: Pool, drivers: Sequence[StepFunction]) -> "_Search":
        spans, members, first = [], [], 0
        for each in drivers:
            for steps, mask in each.runs(problem.grid.axes[each.axis]):
                spans.append(Span(each.axis, mask))
                members.append([first + at for at in steps])
            first += len(each.masks)
        in_span = np.zeros((first, len(spans)))
        for at, own in enumerate(members):
            in_span[own, at] = 1
        in_step = np.hstack([pool.step_firings[at] for at in range(len(drivers))])
        return cls(spans, np.asfortranarray(in_step, dtype=np.float64), in_span, problem.depth)

    def covering(self, excesses: Floats, sizes: Floats) -> Iterator[Box]:
        """The box with the largest sum of `excesses`, then that for the other cells, and so on."""
        for _ in range(limits.POCKETS_OF_A_THRESHOLD):
            if not (best := self._best(excesses)):
                return
            for at in best:
                wider = tuple(each for each in best if each != at)
                kept = sizes[self._holds(best)].sum() / sizes[self._holds(wider)].sum()
                best = wider if wider and kept > 1 - limits.LEAST_NARROWING else best
            yield tuple(sorted(self.spans[at] for at in best))
            excesses = excesses * ~self._holds(best)

    def _best(self, excesses: Floats) -> tuple[int, ...]:
        axes = np.array([span.axis for span in self.spans])
        best: tuple[int, ...] = ()
        beam, most = [best], 1e-6
        for length in range(self.depth):
            sums = (
                np.array([excesses * self._holds(x) for x in beam]) @ self.in_step
            ) @ self.in_span
            for row, chosen in zip(sums, beam, strict=True):
                row[np.isin(axes, axes[list(chosen)])] = -np.inf
            # Each box's best span on each axis, so that the beam is not filled with variants.
            longer: dict[frozenset[int], tuple[float, tuple[int, ...]]] = {}
            for flat in np.argsort(-sums.round(6), axis=None, kind="stable").tolist():
                row, span = divmod(flat, len(axes))
                if len(longer) == limits.POCKET_BEAM or not np.isfinite(sums[row, span]):
                    break
                chosen = (*beam[row], span)
                longer.setdefault(frozenset(axes[list(chosen)].tolist()), (sums[row, span], chosen))
            if not longer:
                break
            beam = [chosen for _, chosen in longer.values()]
            total = (
                next(iter(longer.values()))[0] / (1 + limits.LEAST_GAIN_OF_A_CONDITION) ** length
            )
            if total > most:
                best, most = beam[0], total
        return best

    def _holds(self, spans: Sequence[int]) -> Flags:
        holds = np.ones(len(self.in_step), dtype=bool)
        for at in spans:
            holds &= self.in_step[:, np.flatnonzero(self.in_span[:, at])].any(axis=1)
        return holds
