"""Random runs and tables, made without mining, and a row-by-row oracle for their predictions."""

import math
import operator
import random
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa

from subdisc_sql.columns import Kind, Skipped
from subdisc_sql.engines.dialects.registry import render
from subdisc_sql.model.conditions import (
    FuzzyTerm,
    Operator,
    Term,
    condition_from,
    predicate,
)
from subdisc_sql.model.estimates import Estimate, Interval, RateFigures, Significance, TargetFigures
from subdisc_sql.model.messages import Message
from subdisc_sql.results.rule_set import (
    Combine,
    Contribution,
    Rule,
    RuleSet,
    Run,
    Spelling,
    TargetClass,
    TNorm,
)
from subdisc_sql.results.segment import FuzzyCounts, Holdout, Verdict, Weights

LENGTH = "petal length (cm)"
VALUES = {
    'say "a.b"': (Kind.TEXT, ["O'Brien", "007", "", "back\\slash", "東京"]),
    "select": (Kind.BOOLEAN, [True, False]),
    "rule_1": (Kind.INTEGER, [-3, 0, 7, 2**53, 2**53 + 1]),
    LENGTH: (Kind.FLOAT, [-2.5, 1e-5, 0.1, 0.3, 1.75, 9.0]),
    "größe": (Kind.DECIMAL, [Decimal("0.10"), Decimal("19.99"), Decimal("-4.00")]),
    "day": (Kind.DATE, [date(1969, 12, 31), date(2024, 2, 29), date(2030, 1, 1)]),
    "at": (Kind.TIMESTAMP, [datetime(2024, 1, 1), datetime(2024, 1, 1, 0, 0, 0, 500)]),
    "at utc": (Kind.TIMESTAMPTZ, [datetime(2024, 1, 1, hour, tzinfo=UTC) for hour in (0, 1, 23)]),
    "Sky_Sunny": (Kind.FLOAT, [0.0, 0.25, 1.0]),
}
LABELS = ("it's", "no", 'yes "really"', "7")
TERMS = (
    FuzzyTerm(LENGTH, Kind.FLOAT, term=Term("low", None, 0.0, 1.0)),
    FuzzyTerm(LENGTH, Kind.FLOAT, term=Term("medium", 0.0, 1.0, 2.0)),
    FuzzyTerm(LENGTH, Kind.FLOAT, term=Term("high", 1.0, 2.0, None)),
    FuzzyTerm("Sky", Kind.FLOAT, term=Term("Sunny", degree_column="Sky_Sunny")),
)
_COMPARISONS = {"=": operator.eq, "!=": operator.ne, ">": operator.gt, "<=": operator.le}


def made_table(seed, rows=65, columns=tuple(VALUES)):
    """Every column has NULLs; one has NaN, and values that no rule names."""
    rng = random.Random(seed)
    unseen = {LENGTH: [math.nan, math.inf, -1e9], 'say "a.b"': ["new"]}
    data = {
        name: [rng.choice([*VALUES[name][1], *unseen.get(name, ()), None]) for _ in range(rows)]
        for name in columns
    }
    return pa.table({"id": range(rows), **data})


def made_run(seed, combine=Combine.SUM, *, rules=6, fuzzy=False, columns=tuple(VALUES)):
    """A run with every field filled. Votes come from a few values, so that classes often tie."""
    rng = random.Random(seed)
    is_numeric = combine in (Combine.AVERAGE, Combine.ADD, Combine.MULTIPLY)
    labels = () if is_numeric else LABELS[: rng.randint(2, len(LABELS))]
    weights = [rng.choice([1, 1, 3]) for _ in labels]
    rule_set = RuleSet(
        "the target",
        rows=1000,
        rules=tuple(_rule(rng, rank, labels, fuzzy, columns) for rank in range(1, rules + 1)),
        combine=combine,
        classes=tuple(
            TargetClass(label, 100 + at, rng.random(), weight / sum(weights), rng.choice([0, -0.5]))
            for at, (label, weight) in enumerate(zip(labels, weights, strict=True))
        ),
        overall=None if labels else Estimate(rng.random(), Interval(-1.0, 2.5)),
        default_mean=None if labels else -rng.random(),
        uncovered_rows=17,
        t_norm=rng.choice(list(TNorm)),
        terms=TERMS if fuzzy else (),
        target_type="class" if labels else "numeric",
    )
    return Run(
        rule_set,
        method="top-k",
        source="made.parquet",
        population='"the target" IS NOT NULL',
        options={"depth": 3, "ignore": ["it's"], "min_support": 0.1, "where": None},
        read_options={"null": ["?"]},
        exact=False,
        timed_out=True,
        skipped=(Skipped("id", "an identifier"), Skipped("a\nb", "constant")),
        rows_without_target=3,
        categories={'say "a.b"': tuple(VALUES['say "a.b"'][1]), "select": ("true", "false")},
        notes=(
            Message("Second to none."),
            Message.warning("A 'quoted' \\ note.", "Try --top 1."),
            Message.hint("Or --top 2."),
        ),
        unit="id",
        unit_noun="id",
        units=400,
    )


def _rule(rng, rank, labels, fuzzy, columns):
    conditions = tuple(
        rng.choice(TERMS) if fuzzy and rng.random() < 0.6 else _condition(rng, columns)
        for _ in range(rng.randint(1, 3))
    )

    def estimate(support=None, wracc=None):
        figures = RateFigures(rng.randrange(100), support, rng.random(), wracc)
        interval = rng.choice([None, Interval(rng.random(), 1.0)])
        return Estimate(rng.random(), interval, figures if labels else TargetFigures())

    if labels:
        figures = {
            "votes": tuple(rng.choice([0.0, 0.1, 0.2, 0.3, 2.0]) for _ in labels),
            "target_class": rng.choice(labels),
            "class_counts": tuple(rng.randrange(2**40) for _ in labels),
        }
    else:
        figures = {"votes": (rng.choice([0.0, rng.uniform(-9, 9)]),)}
    if rank % 2:
        test = Significance(0.25, 0.5)
        figures["holdout"] = Holdout(
            size=rank, units=1, estimate=estimate(), test=test, verdict=Verdict.WEAKER
        )
    if rank % 3 == 0:
        figures["weights"] = Weights(12.5, 0.25 if labels else None, 7.5)
        figures["unweighted"] = estimate(0.5, -0.25) if labels else None
    return Rule(
        rank=rank,
        conditions=conditions,
        predicate=render(predicate(conditions, nan_columns={LENGTH})),
        size=rng.randrange(1000),
        coverage=rng.random(),
        quality=rng.choice([rng.random(), math.inf]),
        estimate=estimate(rng.random(), rng.random()),
        test=Significance(
            rng.choice([5e-324, rng.random() ** 200]), rng.choice([None, rng.random()])
        ),
        fuzzy=FuzzyCounts(3.5, 1.5, 0.25, 0.75) if fuzzy else None,
        units=rng.randrange(400),
        new_rows=rng.randrange(100),
        contributions=tuple(Contribution(each.text, rank, rng.random()) for each in conditions),
        spellings=(Spelling("a = 'b'", "\"a\" = 'b'", rng.random()),) * (rank % 3),
        shared_rows=tuple(rng.randrange(3) for _ in range(rank - 1 if rank <= 20 else 0)),
        **figures,
    )


def _condition(rng, columns):
    name = rng.choice(columns)
    kind, values = VALUES[name]
    test = Operator(rng.choice(["is null", *([">", "<="] if kind.is_ordered else ["=", "!="]) * 3]))
    return condition_from(
        name, kind, test, None if test is Operator.MISSING else rng.choice(values)
    )


def _membership(condition, row):
    term = condition.term
    value = row[term.degree_column if term and term.degree_column else condition.column]
    is_missing = value is None or value != value
    if condition.operator is Operator.MISSING or is_missing:
        return float(is_missing and condition.operator is Operator.MISSING)
    if term is None:
        return float(_COMPARISONS[condition.operator](value, condition.value))
    if term.degree_column:
        return value
    corner = term.left if value <= term.peak else term.right
    return 1.0 if corner is None else max(0.0, (value - corner) / (term.peak - corner))


def firing_degrees(rule_set, row):
    join = min if rule_set.t_norm is TNorm.MINIMUM else math.prod
    return [join([_membership(each, row) for each in rule.conditions]) for rule in rule_set.rules]


def expected_scores(rule_set, row):
    """Each class's probability, or the one predicted number."""
    pairs = zip(firing_degrees(rule_set, row), rule_set.rules, strict=True)
    fired = [(degree, rule.votes) for degree, rule in pairs if degree > 0]
    if rule_set.combine is Combine.ADD:
        return [rule_set.default_mean + sum(degree * votes[0] for degree, votes in fired)]
    if rule_set.combine is Combine.MULTIPLY:
        return [rule_set.default_mean * math.exp(sum(d * votes[0] for d, votes in fired))]
    if rule_set.is_numeric:
        total = sum(degree for degree, _ in fired)
        return [sum(d * votes[0] for d, votes in fired) / total if fired else rule_set.default_mean]
    scores = []
    for at, each in enumerate(rule_set.classes if fired else ()):
        given = [degree * votes[at] for degree, votes in fired]
        if rule_set.combine is Combine.SOFTMAX:
            scores.append(math.exp(each.intercept + sum(given)))
        elif rule_set.combine is Combine.FIRST:
            scores.append(fired[0][1][at])
        else:
            scores.append(max(given) if rule_set.combine is Combine.STRONGEST else sum(given))
    if not sum(scores):
        return [each.default_share for each in rule_set.classes]
    return [score / sum(scores) for score in scores]


def assert_scored(rule_set, table, scored):
    """`scored` is a list of dictionaries, one for each row of the Arrow `table`, in its order."""
    rows = table.to_pylist()
    assert [each["id"] for each in scored] == [row["id"] for row in rows]
    for row, found in zip(rows, scored, strict=True):
        scores = expected_scores(rule_set, row)
        degrees = firing_degrees(rule_set, row)
        assert found["fired_rules"].split() == [str(at + 1) for at, d in enumerate(degrees) if d]
        names = [f"p_{label}" for label in rule_set.labels] or ["predicted"]
        for name, score in zip(names, scores, strict=True):
            assert math.isclose(found[name], score, abs_tol=1e-12), (name, row)
        if not rule_set.is_numeric:
            rounded = [round(score, 10) for score in scores]
            assert found["predicted"] == rule_set.labels[rounded.index(max(rounded))]
