"""What the reader of a run should know about its target, beside the rules."""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import singledispatch
from typing import NamedTuple

from subdisc_sql.model.messages import Message
from subdisc_sql.model.options import Options
from subdisc_sql.queries.build import column
from subdisc_sql.targets.base import Sums, Target
from subdisc_sql.targets.classes import ClassTarget
from subdisc_sql.targets.effect import EffectTarget
from subdisc_sql.targets.slope import SlopeTarget
from subdisc_sql.text import listed

# A slope rests on too few rows if they are in effect fewer than this, and than this share of all.
_FEW_OBSERVATIONS, _SMALL_SHARE = 30, 0.05


class Finding(NamedTuple):
    """A rule's text and estimate, beside the estimate over all rows, and its columns."""

    text: str
    estimate: float
    base: float
    columns: tuple[str, ...]


class Outline(NamedTuple):
    """What a run came to: the first rule for each of the target's nuisances, its sums over all
    rows, and the means of its `score_amounts`."""

    has_rules: bool
    nuisances: Sequence[Finding | None]
    everything: Sums
    means: Mapping[str, float]


@singledispatch
def remarks(target: Target, options: Options, outline: Outline) -> Iterator[Message]:
    """The messages for this kind of target. Most kinds have none."""
    return iter(())


@remarks.register
def _on_classes(target: ClassTarget, options: Options, outline: Outline) -> Iterator[Message]:
    """Warn of classes that differ only in case or spaces, which a typed source may hold."""
    spellings = defaultdict(list)
    for label in target.labels:
        spellings[label.strip().lower()].append(label)
    if alike := next((each for each in spellings.values() if len(each) > 1), None):
        joined = f"lower(trim({column(target.name).sql()}))"
        yield Message.warning(
            f"{listed(alike)} are counted as different classes.",
            f"If they are one, give --target {shlex.quote(joined)}",
        )


@remarks.register
def _on_an_effect(target: EffectTarget, options: Options, outline: Outline) -> Iterator[Message]:
    if outline.nuisances and (found := outline.nuisances[0]):
        ignored = " ".join(f"--ignore {shlex.quote(name)}" for name in found.columns)
        yield Message.warning(
            f"other columns predict the arm. Where {found.text}, {found.estimate:.0%} "
            f"are treated, against {found.base:.0%} overall. If that was known before the "
            "treatment, and is not by design, the arms were not randomised, and a difference "
            "between them need not be an effect.",
            f"If it came later, give {ignored}. If whole groups were assigned to an arm, "
            "name their column with --unit.",
        )
    if outline.has_rules and not options.holdout:
        yield Message(
            "A segment is chosen for its effect, which that choice overstates.",
            "--holdout 0.3, or subdisc check on new rows, gives an unbiased figure.",
        )


@remarks.register
def _on_a_slope(target: SlopeTarget, options: Options, outline: Outline) -> Iterator[Message]:
    """Warn of a slope that a few rows decide, or that turns once the levels are taken out."""
    rows = float(outline.everything.effective_rows)
    observations = target.effective_share(outline.everything) * rows
    if observations < min(_FEW_OBSERVATIONS, _SMALL_SHARE * rows):
        yield Message.warning(
            f"the slope hangs on a few rows with extreme values of {options.slope_on!r}, so its "
            "ranges are wide and little can be found.",
            "Leave those out with --where, or take the logarithm.",
        )
    within = target.slope_within_groups(outline.means, rows)
    found = next(filter(None, outline.nuisances), None)
    if found and within and within * float(target.estimate(outline.everything)) < 0:
        yield Message.warning(
            f"the overall slope comes from differences between groups, such as {found.text}. "
            f"Inside the groups it is {within:+.3g} (Simpson's paradox).",
            "Use --where to look at one.",
        )
