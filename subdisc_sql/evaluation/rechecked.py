"""A run's rules, recounted on one set of new rows, as plain records."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from subdisc_sql.evaluation.patterns import Patterns
from subdisc_sql.evaluation.verdicts import Retest, Verdict, mined_rate, retest
from subdisc_sql.rules.rule import Rule
from subdisc_sql.rules.run import Run

Record = dict[str, Any]


@dataclass(frozen=True)
class Rechecked:
    """`class_counts` is empty for a numeric target. `rules` has one record for each rule."""

    rows: int
    class_counts: dict[str, int]
    rules: list[Record]


def recheck(
    run: Run, counted: Sequence[Rule], patterns: Patterns, labels: Sequence[str]
) -> Rechecked:
    """`patterns` are those of the `counted` rules. The others use a column that is missing."""
    tests = retest(replace(run.rule_set, rules=tuple(counted)), patterns, run.options)
    test_by_rank = {rule.rank: test for rule, test in zip(counted, tests, strict=True)}
    totals = patterns.everything.tally.rows[0].round().astype(int).tolist()
    rows, class_counts = sum(totals), dict(zip(labels, totals, strict=False))
    is_weighted, records = bool(run.options["weight"]), []
    means = _plain_means(run, counted, patterns) if run.rule_set.is_numeric else {}
    for rule in run.rule_set.rules:
        test = test_by_rank.get(rule.rank, Retest(Verdict.MISSING_COLUMN))
        record: Record = {"rank": rule.rank, "text": rule.text, "predicate": rule.predicate}
        record |= {"size": test.size, "coverage": _ratio(test.size, rows)}
        if rule.target_class is None:
            record |= {"mean": means.get(rule.rank), "base_mean": means[None]}
            if is_weighted:
                record |= {"weighted_mean": test.rate, "weighted_base_mean": test.base}
            record["mined_mean"] = mined_rate(rule)
        else:
            record |= _class_figures(rule, test, rows, class_counts[rule.target_class])
            if is_weighted:
                record["weighted_base_rate"] = test.base
                record |= {"weighted_confidence": test.rate, "weighted_lift": test.lift}
            record["mined_confidence"] = mined_rate(rule)
            record["mined_lift"] = rule.extras.get("weighted_lift", rule.lift)
        record |= {"mined_size": rule.size, "quality": rule.quality}
        records.append(record | test.judgement())
    return Rechecked(rows, class_counts, records)


def _plain_means(run: Run, counted: Sequence[Rule], patterns: Patterns) -> dict[int | None, float]:
    """The unweighted mean of each rule that has rows, by rank, and of all rows under None."""
    parts = ((patterns.by_rule, [rule.rank for rule in counted]), (patterns.everything, [None]))
    return {
        rank: (run.rule_set.mean or 0) + float(moments[-1] / rows.sum())
        for cover, ranks in parts
        for rank, moments, rows in zip(ranks, cover.moments, cover.tally.rows, strict=True)
        if rows.any()
    }


def _class_figures(rule: Rule, test: Retest, rows: int, class_rows: int) -> Record:
    base, confidence = class_rows / rows, _ratio(test.positives, test.size)
    gain = None if test.positives is None else test.positives - (test.size or 0) * base
    return {
        "target_class": rule.target_class,
        "positives": test.positives,
        "support": _ratio(test.positives, rows),
        "confidence": confidence,
        "base_rate": base,
        "lift": _ratio(confidence, base),
        "wracc": _ratio(gain, rows),
    }


def _ratio(part: float | None, whole: float | None) -> float | None:
    return part / whole if part is not None and whole else None
