"""Whether two answers agree. Each check returns what differs, or None."""

import math
from itertools import combinations
from typing import Any

Answer = dict[str, Any]
_TOLERANCE = 1e-6


def same_qualities(ours: Answer, theirs: Answer) -> str | None:
    """Tools break ties differently, so the rules themselves may differ."""
    mine, other = (sorted(each["qualities"], reverse=True) for each in (ours, theirs))
    if not mine or len(mine) != len(other):
        return f"{len(mine)} rules against {len(other)}"
    for rank, (a, b) in enumerate(zip(mine, other, strict=True), 1):
        if not math.isclose(a, b, rel_tol=_TOLERANCE):
            return f"rule {rank} has the quality {a:.9g} against {b:.9g}"
    return None


def no_worse_qualities(ours: Answer, theirs: Answer) -> str | None:
    """For an exact search of a space that includes the peer's."""
    mine, other = (sorted(each["qualities"], reverse=True) for each in (ours, theirs))
    if not ours["exact"]:
        return "the deeper search was not exact"
    if len(mine) < len(other) or any(
        a < b * (1 - _TOLERANCE) for a, b in zip(mine, other, strict=False)
    ):
        return "the deeper search found worse rules"
    return None


def same_general_rules(ours: Answer, theirs: Answer) -> str | None:
    """The same rules and counts, once the peer's specialisations of its other rules are gone."""
    mine, listed = _counts_by_rule(ours), _counts_by_rule(theirs)
    general = {
        (label, body): counts
        for (label, body), counts in listed.items()
        if not any(
            (label, frozenset(part)) in listed
            for length in range(1, len(body))
            for part in combinations(body, length)
        )
    }
    if mine and mine == general:
        return None
    shared = len(mine.items() & general.items())
    return f"{len(mine)} rules against {len(general)}, of which {shared} are the same"


def _counts_by_rule(answer: Answer) -> dict[tuple[str, frozenset[Any]], tuple[int, int]]:
    return {
        (label, frozenset(map(tuple, body))): (size, positives)
        for label, body, size, positives in answer["rules"]
    }
