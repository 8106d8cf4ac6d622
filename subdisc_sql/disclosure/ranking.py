"""The released columns, by what they give away."""

from collections.abc import Iterator, Sequence

from subdisc_sql.disclosure.assessment import Assessment
from subdisc_sql.disclosure.findings import ColumnRisk

# A pair is tried in many ways, so a gain this small over the column alone is taken for luck.
_LEAST_JOINT_GAIN = 0.02


def rank_columns(assessments: Sequence[Assessment]) -> tuple[ColumnRisk, ...]:
    """Worst first, each at its worst over the ways of splitting.

    A column is judged alone, not by what a model loses without it: a correlated twin would make
    up for the loss, and both would seem harmless.
    """
    worst: dict[str, ColumnRisk] = {}
    for assessment in assessments:
        for risk in _risks(assessment):
            if risk.column not in worst or risk.importance > worst[risk.column].importance:
                worst[risk.column] = risk
    return tuple(sorted(worst.values(), key=lambda risk: -round(risk.importance, 9)))


def _risks(assessment: Assessment) -> Iterator[ColumnRisk]:
    judge = assessment.judge
    information: dict[str, float] = {}
    accuracy: dict[str, float] = {}
    for lookup in assessment.lookups:
        if len(lookup.columns) == 1:
            [name] = lookup.columns
            information[name] = max(information.get(name, 0.0), lookup.information)
            accuracy[name] = max(accuracy.get(name, 0.0), judge.inference(lookup.attempt).accuracy)
    for name, alone in information.items():
        yield ColumnRisk(name, alone, accuracy[name])
    for lookup in assessment.lookups:
        if len(lookup.columns) == 2:
            for name, partner in (lookup.columns, lookup.columns[::-1]):
                gain = lookup.information - information[partner]
                if gain > information[name] + _LEAST_JOINT_GAIN:
                    yield ColumnRisk(name, gain, accuracy[name], partner)
