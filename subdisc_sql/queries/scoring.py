"""Row-by-row predictions as SQL. `rules/votes.py` does the same in Python.

Scoring goes in steps, each of which adds working columns for the next to use. So no
expression is written twice, and a query grows only with the number of votes.
"""

from collections.abc import Container, Sequence
from dataclasses import dataclass

from sqlglot import exp

from subdisc_sql.queries.build import Sql, call, case, column, folded, literal, sql
from subdisc_sql.queries.conditions import Field, firing_degree, predicate, without_nan
from subdisc_sql.rules.columns import Kind
from subdisc_sql.rules.rule import Rule
from subdisc_sql.rules.rule_set import TIE_TOLERANCE, Combine, RuleSet, TNorm
from subdisc_sql.rules.values import parse_value
from subdisc_sql.rules.votes import default_prediction

_MOST_ARGUMENTS = 64
# PostgreSQL raises an error where exp() would underflow.
_LOWEST_EXPONENT = -600


@dataclass(frozen=True)
class Threshold:
    """Predict this class wherever its probability reaches `probability`, and nowhere else."""

    class_index: int
    probability: float


class Steps:
    """Working columns by name, in steps. One may use the columns of earlier steps."""

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self.steps: list[dict[str, Sql]] = []

    def add(self, values: dict[str, Sql]) -> list[Sql]:
        """Add a step, and return references to its columns."""
        step = {self._prefix + key: value for key, value in values.items()}
        if step:
            self.steps.append(step)
        return [column(key) for key in step]

    def add_each(self, stem: str, values: Sequence[Sql]) -> list[Sql]:
        return self.add({f"{stem}_{number}": value for number, value in enumerate(values, 1)})


def score(
    steps: Steps,
    rule_set: RuleSet,
    field: Field,
    nan_columns: Container[str],
    threshold: Threshold | None,
) -> list[Sql]:
    """Add the steps, and return the prediction, each class's probability, and the fired ranks."""
    degrees = steps.add_each(
        "rule", [_degree(rule, rule_set.t_norm, field, nan_columns) for rule in rule_set.rules]
    )
    defaults = default_prediction(rule_set)
    votes = {f"vote_{at + 1}": _vote(rule_set, degrees, at) for at in range(len(defaults))}
    fired, *scores = steps.add({"fired": _fired(rule_set.rules, degrees), **votes})
    if rule_set.combine is Combine.SOFTMAX:
        scores = _exponentials(steps, scores, fired)
    [total] = steps.add({"total": _sum(degrees if rule_set.is_numeric else scores)})
    share = "CASE WHEN :total > 0 THEN :part / :total ELSE :default END"
    shares = [
        sql(share, total=total, part=part, default=default)
        for part, default in zip(scores, defaults, strict=True)
    ]
    if rule_set.is_numeric:
        return [*shares, fired]
    shares = steps.add_each("p", shares)
    return [_predicted(steps, rule_set, shares, threshold), *shares, fired]


def _degree(rule: Rule, t_norm: TNorm, field: Field, nan_columns: Container[str]) -> Sql:
    if not any(condition.term for condition in rule.conditions):
        return case([(predicate(rule.conditions, field, nan_columns), literal(1))], literal(0))

    def present(name: str) -> Sql:
        return without_nan(field(name), Kind.FLOAT) if name in nan_columns else field(name)

    return firing_degree(rule.conditions, t_norm, present)


def _vote(rule_set: RuleSet, degrees: Sequence[Sql], index: int) -> Sql:
    votes = [float(rule.votes[index]) for rule in rule_set.rules]
    pairs = list(zip(degrees, votes, strict=True))
    if rule_set.combine is Combine.FIRST:
        return case([(_fires(degree), literal(vote)) for degree, vote in pairs], literal(0.0))
    terms = [sql(":degree * :vote", degree=degree, vote=vote) for degree, vote in pairs if vote]
    if rule_set.combine is Combine.SOFTMAX:
        terms.insert(0, literal(float(rule_set.classes[index].intercept)))
    return _greatest(terms) if rule_set.combine is Combine.STRONGEST else _sum(terms)


def _fired(rules: Sequence[Rule], degrees: Sequence[Sql]) -> Sql:
    ranks = [
        case([(_fires(degree), literal(f"{rule.rank} "))], literal(""))
        for rule, degree in zip(rules, degrees, strict=True)
    ]
    return sql("trim(:ranks)", ranks=folded(exp.DPipe, ranks)) if ranks else literal("")


def _exponentials(steps: Steps, logits: Sequence[Sql], fired: Sql) -> list[Sql]:
    [top] = steps.add({"top": _greatest(logits)})
    odds = "CASE WHEN :fired <> '' THEN exp(:exponent) ELSE 0 END"
    exponents = [
        _greatest([sql(":logit - :top", logit=logit, top=top), literal(_LOWEST_EXPONENT)])
        for logit in logits
    ]
    return steps.add_each("odds", [sql(odds, fired=fired, exponent=each) for each in exponents])


def _predicted(
    steps: Steps, rule_set: RuleSet, shares: Sequence[Sql], threshold: Threshold | None
) -> Sql:
    labels = [literal(parse_value(label, rule_set.target_kind)) for label in rule_set.labels]
    rivals = list(zip(shares, labels, strict=True))
    branches = []
    if threshold:
        share, label = rivals.pop(threshold.class_index)
        branches.append((_reaches(share, literal(threshold.probability)), label))
    if len(rivals) > 1:
        [best] = steps.add({"best": _greatest([share for share, _ in rivals])})
        branches += [(_reaches(share, best), label) for share, label in rivals[:-1]]
    return case(branches, rivals[-1][1])


def _reaches(share: Sql, level: Sql) -> Sql:
    return sql(":share >= :level - :slack", share=share, level=level, slack=TIE_TOLERANCE)


def _fires(degree: Sql) -> Sql:
    return sql(":degree > 0", degree=degree)


def _sum(terms: Sequence[Sql]) -> Sql:
    return folded(exp.Add, terms) if terms else literal(0.0)


def _greatest(values: Sequence[Sql]) -> Sql:
    if len(values) > _MOST_ARGUMENTS:
        starts = range(0, len(values), _MOST_ARGUMENTS)
        return _greatest([_greatest(values[at : at + _MOST_ARGUMENTS]) for at in starts])
    return call("GREATEST", *values) if len(values) > 1 else _sum(values)
