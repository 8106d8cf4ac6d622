"""CN2's beam search for one rule."""

from collections.abc import Callable
from typing import Protocol

from subdisc_sql.arrays import Flags, Floats
from subdisc_sql.counting.beam_counts import BeamCounter
from subdisc_sql.counting.cell_sums import Sums
from subdisc_sql.errors import InputError
from subdisc_sql.features.codebook import CodedRule
from subdisc_sql.options import Options
from subdisc_sql.progress import Deadline
from subdisc_sql.search.refinement import TOLERANCE, Refinements, best_first
from subdisc_sql.search.sequential import Found

_MOST_COUNTS = 10_000_000


class Heuristic(Protocol):
    """Judges rules by their sums, which are [rules, groups]."""

    def quality(self, covered: Sums) -> Floats: ...

    def accepts(self, covered: Sums) -> Flags:
        """Whether a rule may be the answer."""

    def ceiling(self, covered: Sums) -> Floats:
        """The best quality of any acceptable specialisation: minus infinity if there is none."""


def best_rule(
    counter: BeamCounter,
    heuristic_for: Callable[[Sums], Heuristic],
    options: Options,
    deadline: Deadline,
) -> Found | None:
    """The best acceptable rule that beats the empty one, at one statement for each level.

    `heuristic_for` is given the sums of all the rows in play.
    """
    rows, codebook = counter.rows, counter.rows.codebook
    if options.beam_width * codebook.cell_count * rows.groups > _MOST_COUNTS:
        raise InputError(
            f"Each step would hold more than {_MOST_COUNTS:,} counts, which is the limit. "
            "Lower --beam-width or --bins, or --ignore some columns."
        )
    refinements = Refinements.of(codebook, [()], counter.by_cell({(): rows.size}))
    if not len(refinements.parent_of):
        return None
    heuristic = heuristic_for(refinements.parent_sums[0])
    best, to_beat = None, float(heuristic.quality(refinements.parent_sums)[0])
    for length in range(1, options.depth + 1):
        sums = refinements.sums
        qualities = heuristic.quality(sums)
        is_better = (qualities > to_beat + TOLERANCE) & heuristic.accepts(sums)
        if (winner := next(best_first(qualities, is_better), None)) is not None:
            to_beat = float(qualities[winner])
            best = Found(refinements.rule(winner), sums[winner], to_beat)
        if length == options.depth:
            break
        has_hope = heuristic.ceiling(sums) > to_beat + TOLERANCE
        beam = _beam(refinements, qualities, has_hope, options.beam_width)
        if not beam or deadline.passed():
            break
        refinements = Refinements.of(codebook, list(beam), counter.by_cell(beam))
    return best


def _beam(
    refinements: Refinements, qualities: Floats, has_hope: Flags, width: int
) -> dict[CodedRule, float]:
    """The best distinct rules, each with its number of rows."""
    distinct: dict[object, tuple[CodedRule, float]] = {}
    for index in best_first(qualities, has_hope):
        rule, size = refinements.rule(index), float(refinements.sums.rows[index].sum())
        distinct.setdefault(frozenset(refinements.codebook.conditions(rule)), (rule, size))
        if len(distinct) == width:
            break
    return dict(distinct.values())
