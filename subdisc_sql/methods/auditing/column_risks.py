"""The columns to blame: how much each tells of the secret, alone or with a partner."""

from collections.abc import Iterator, Sequence

from subdisc_sql.methods.auditing import limits
from subdisc_sql.methods.auditing.assessment import Assessment, credit
from subdisc_sql.results.audit import ColumnRisk


def rank_columns(assessments: Sequence[Assessment]) -> tuple[ColumnRisk, ...]:
    """Rank the columns from the worst, each at its worst over the ways of splitting.

    A column is judged alone, not by what a model loses without it: a correlated twin would make up
    for the loss, and both would seem harmless.
    """
    worst: dict[str, ColumnRisk] = {}
    for assessment in assessments:
        for risk in _risks(assessment):
            if risk.column not in worst or risk.importance > worst[risk.column].importance:
                worst[risk.column] = risk
    alone = (each for x in assessments for each in x.lookups if len(each.columns) == 1)
    credits = {each.columns[0]: credit(each) for each in alone}
    return tuple(sorted(worst.values(), key=lambda x: -round(x.importance * credits[x.column], 9)))


def _risks(assessment: Assessment) -> Iterator[ColumnRisk]:
    leak_test, is_presence = assessment.leak_test, assessment.secret.is_presence
    information: dict[str, float] = {}
    accuracy: dict[str, float] = {}
    for lookup in assessment.lookups:
        if len(set(lookup.columns)) == 1:
            name = lookup.columns[0]
            information[name] = max(information.get(name, 0.0), lookup.information)
            accuracy[name] = max(accuracy.get(name, 0.0), leak_test.accuracy(lookup).accuracy)
    for name, alone in information.items():
        yield ColumnRisk(name, alone, accuracy[name], None, is_presence)
    for lookup in assessment.lookups:
        if len(set(lookup.columns)) == 2:
            for name, partner in (lookup.columns, lookup.columns[::-1]):
                gain = lookup.information - information[partner]
                if gain > information[name] + limits.LEAST_JOINT_GAIN:
                    yield ColumnRisk(name, gain, accuracy[name], partner, is_presence)
