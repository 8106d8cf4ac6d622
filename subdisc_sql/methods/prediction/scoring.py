"""Row-by-row predictions as SQL. `rule_set.combine_votes` does the same in Python.

Scoring goes in steps, each of which adds working columns for the next to use. So no
expression is written twice, and a query grows only with the number of votes.
"""

import zlib
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

from sqlglot import exp

from subdisc_sql.arrays import batched
from subdisc_sql.columns import DerivedColumn, Kind, needed, parse_value
from subdisc_sql.engines.dialects.recipes import expressions
from subdisc_sql.engines.dialects.registry import Traits, traits_of
from subdisc_sql.errors import InputError, unknown
from subdisc_sql.model.conditions import Conjunction, Field, columns_read, predicate
from subdisc_sql.model.declarations import checked
from subdisc_sql.model.options import MINING
from subdisc_sql.queries.build import (
    Sql,
    aliased,
    call,
    case,
    column,
    folded,
    literal,
    name,
    named,
    sql,
    table,
    without_nan,
)
from subdisc_sql.results.drivers import Driver
from subdisc_sql.results.rule_set import (
    TIE_TOLERANCE,
    Combine,
    Rule,
    RuleSet,
    Run,
    TNorm,
)
from subdisc_sql.text import in_case_of

_MOST_ARGUMENTS = 64
# PostgreSQL raises an error where exp() would underflow.
_LOWEST_EXPONENT = -600
_FROM_BASELINE = {Combine.ADD: ":baseline + :votes", Combine.MULTIPLY: ":baseline * exp(:votes)"}


@dataclass(frozen=True)
class Threshold:
    """Predict this class wherever its probability reaches `probability`, and nowhere else."""

    class_index: int
    probability: float


class Steps:
    """Working columns by name, in steps. One may use the columns of earlier steps."""

    def __init__(self, prefix: str) -> None:
        self.prefix = prefix
        self.steps: list[dict[str, Sql]] = []

    def add(self, values: dict[str, Sql]) -> list[Sql]:
        """Add a step, and return references to its columns."""
        step = {self.prefix + key: value for key, value in values.items()}
        if step:
            self.steps.append(step)
        return [column(key) for key in step]

    def add_each(self, stem: str, values: Sequence[Sql]) -> list[Sql]:
        return self.add(_numbered(stem, values))


def _numbered(stem: str, values: Iterable[Sql]) -> dict[str, Sql]:
    return {f"{stem}_{number}": value for number, value in enumerate(values, 1)}


def score(
    steps: Steps,
    rule_set: RuleSet,
    field: Field,
    nan_columns: Container[str],
    threshold: Threshold | None,
) -> list[Sql]:
    """Add the steps, and return the prediction, each class's probability, and the fired ranks."""
    # Only the first step sees the columns that `SELECT *` leaves out, as ClickHouse's ALIAS.
    rules = (_degree(rule, rule_set.t_norm, field, nan_columns) for rule in rule_set.rules)
    drivers = (_step(driver, field, nan_columns) for driver in rule_set.drivers)
    first = steps.add(_numbered("rule", rules) | _numbered("driver", drivers))
    degrees, reached = first[: len(rule_set.rules)], first[len(rule_set.rules) :]
    defaults = rule_set.default_votes
    votes = {f"vote_{at + 1}": _vote(rule_set, degrees, reached, at) for at in range(len(defaults))}
    fired, *scores = steps.add({"fired": _fired(rule_set.rules, degrees), **votes})
    if template := _FROM_BASELINE.get(rule_set.combine):
        return [sql(template, baseline=rule_set.baseline, votes=scores[0]), fired]
    if rule_set.combine is Combine.SOFTMAX:
        scores = _exponentials(steps, scores, None if rule_set.drivers else fired)
    is_average = rule_set.combine is Combine.AVERAGE
    [total] = steps.add({"total": _sum(degrees if is_average else scores)})
    share = "CASE WHEN :total > 0 THEN :part / :total ELSE :default END"
    shares = [
        sql(share, total=total, part=part, default=default)
        for part, default in zip(scores, defaults, strict=True)
    ]
    if is_average:
        return [*shares, fired]
    shares = steps.add_each("p", shares)
    return [_predicted(steps, rule_set, shares, threshold), *shares, fired]


def firing_degree(conditions: Conjunction, t_norm: TNorm, field: Field) -> Sql:
    """How far a row meets the conditions, as a double from 0 to 1. `field` must hide NaN."""
    degrees = [condition.degree(field) for condition in conditions]
    if len(degrees) < 2:
        return degrees[0] if degrees else sql("CAST(1 AS DOUBLE)")
    return folded(exp.Mul, degrees) if t_norm is TNorm.PRODUCT else call("LEAST", *degrees)


def _degree(rule: Rule, t_norm: TNorm, field: Field, nan_columns: Container[str]) -> Sql:
    if not rule.has_degrees:
        return case([(predicate(rule.conditions, field, nan_columns), literal(1))], literal(0))

    def present(name: str) -> Sql:
        return without_nan(field(name), Kind.FLOAT) if name in nan_columns else field(name)

    return firing_degree(rule.conditions, t_norm, present)


def _step(driver: Driver, field: Field, nan_columns: Container[str]) -> Sql:
    """The number of the driver's step that a row is in, or 0 for none."""
    tests = (predicate(step.conditions, field, nan_columns) for step in driver.steps)
    return case([(test, literal(number)) for number, test in enumerate(tests, 1)], literal(0))


def _vote(rule_set: RuleSet, degrees: Sequence[Sql], reached: Sequence[Sql], index: int) -> Sql:
    """One class's score, given each rule's degree and the step `reached` in each driver."""
    votes = [float(rule.votes[index]) for rule in rule_set.rules]
    pairs = list(zip(degrees, votes, strict=True))
    if rule_set.combine is Combine.FIRST:
        return case([(_fires(degree), literal(vote)) for degree, vote in pairs], literal(0.0))
    terms = [sql(":degree * :vote", degree=degree, vote=vote) for degree, vote in pairs if vote]
    for driver, step in zip(rule_set.drivers, reached, strict=True):
        own = enumerate((float(each.votes[index]) for each in driver.steps), 1)
        if branches := [(literal(number), literal(vote)) for number, vote in own if vote]:
            terms.append(case(branches, literal(0.0), subject=step.copy()))
    if rule_set.combine is Combine.SOFTMAX:
        terms.insert(0, literal(float(rule_set.classes[index].intercept)))
    return _greatest(terms) if rule_set.combine is Combine.STRONGEST else _sum(terms)


def _fired(rules: Sequence[Rule], degrees: Sequence[Sql]) -> Sql:
    ranks = [
        case([(_fires(degree), literal(f"{rule.rank} "))], literal(""))
        for rule, degree in zip(rules, degrees, strict=True)
    ]
    return sql("trim(:ranks)", ranks=folded(exp.DPipe, ranks)) if ranks else literal("")


def _exponentials(steps: Steps, logits: Sequence[Sql], fired: Sql | None) -> list[Sql]:
    """Each class's odds. Given the `fired` ranks, they are 0 where the default rule predicts."""
    [top] = steps.add({"top": _greatest(logits)})
    exponents = [
        _greatest([sql(":logit - :top", logit=logit, top=top), literal(_LOWEST_EXPONENT)])
        for logit in logits
    ]
    odds = [sql("exp(:exponent)", exponent=each) for each in exponents]
    if fired:
        odds = [sql("CASE WHEN :fired <> '' THEN :x ELSE 0 END", fired=fired, x=x) for x in odds]
    return steps.add_each("odds", odds)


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
        return _greatest([_greatest(part) for part in batched(values, _MOST_ARGUMENTS)])
    return call("GREATEST", *values) if len(values) > 1 else _sum(values)


MAX_RULES = 5_000


@dataclass(frozen=True)
class Selection:
    """The conditions of one segment, with the `derived` columns of its run."""

    conditions: Conjunction
    derived: tuple[DerivedColumn, ...]

    @property
    def columns(self) -> dict[str, Kind]:
        return columns_read(self.conditions)


@dataclass(frozen=True)
class Input:
    """The rows to score. `source` stands after FROM, and `kinds` holds its known columns.

    `stand_ins` take the place of columns in the rules' conditions.
    """

    source: Sql
    kinds: Mapping[str, Kind]
    stand_ins: Mapping[str, Sql] = field(default_factory=dict)

    def value(self, name: str) -> Sql:
        return self.stand_ins[name].copy() if name in self.stand_ins else column(name)

    def with_derived(self, rule_set: RuleSet | Selection, dialect: str) -> "Input":
        """The rows with a stand-in for each derived column that the rules test and they lack."""
        lacking = [each for each in rule_set.derived if each.name not in self.kinds]
        derived = needed(lacking, rule_set.columns)
        values = expressions(derived, dialect, self.stand_ins)
        present = {each.name: without_nan(values[each.name], each.kind) for each in derived}
        return replace(self, stand_ins={**self.stand_ins, **present})


def wanted_names(rule_set: RuleSet) -> list[str]:
    return ["predicted", *(f"p_{label}" for label in rule_set.labels), "fired_rules"]


def added_names(rule_set: RuleSet, taken: Iterable[str], dialect: str) -> list[str]:
    """The names of the added columns. One that is taken, in any case, gains an underscore."""
    traits = traits_of(dialect)
    used = {each.casefold() for each in taken}
    names = []
    for wanted in wanted_names(rule_set):
        suffix = ""
        while (found := traits.fitted(wanted, suffix)).casefold() in used:
            suffix += "_"
        used.add(found.casefold())
        names.append(found)
    return names


def scored_rows(
    rule_set: RuleSet,
    rows: Input,
    dialect: str,
    threshold: Threshold | None = None,
    kept: Sequence[Sql] | None = None,
) -> Sql:
    """The `kept` columns, or else all that the source has, followed by the `added_names`."""
    if len(rule_set.rules) > MAX_RULES:
        raise InputError(
            f"The run has {len(rule_set.rules):,} rules; the limit for predicting is "
            f"{MAX_RULES:,}. Mine again with --top, or a higher --min-support."
        )
    prefix = "subdisc_"
    if kept is None:
        # The source's other columns are unknown, and may be another run's working columns.
        texts = "\n".join(voter.text for voter in rule_set.voters)
        prefix += f"{zlib.crc32(texts.encode(errors='replace')):08x}_"
    while any(each.casefold().startswith(prefix) for each in rows.kinds):
        prefix += "_"
    steps = Steps(prefix)
    floats = {each for each, kind in rows.kinds.items() if kind is Kind.FLOAT}
    values = score(steps, rule_set, rows.value, floats - set(rows.stand_ins), threshold)
    names = added_names(rule_set, rows.kinds, dialect)
    added = [named(value, alias) for value, alias in zip(values, names, strict=True)]
    traits = traits_of(dialect)
    arranged = _with_lateral_joins if traits.hides_in_lateral_joins else _with_named_steps
    return arranged(rows.source, steps, traits, kept, added)


def _with_named_steps(
    source: Sql, steps: Steps, traits: Traits, kept: Sequence[Sql] | None, added: list[Sql]
) -> Sql:
    definitions = []
    for number, step in enumerate(steps.steps, 1):
        query = sql("SELECT *, :fields FROM :source", fields=_fields(step), source=source)
        source = table(f"{steps.prefix}step_{number}")
        alias = exp.TableAlias(this=name(source.name))
        definitions.append(exp.CTE(this=_fenced(query, traits), alias=alias))
    working = [column(key) for step in steps.steps for key in step]
    hidden = working if traits.excludes_columns else []
    own = [exp.Star(except_=hidden)] if kept is None else list(kept)
    query = sql("SELECT :fields FROM :source", fields=[*own, *added], source=source)
    query.set("with_", exp.With(expressions=definitions))
    return query


def _with_lateral_joins(
    source: Sql, steps: Steps, traits: Traits, kept: Sequence[Sql] | None, added: list[Sql]
) -> Sql:
    rows = aliased(sql("SELECT * FROM :source", source=source), "source")
    everything = exp.Column(this=exp.Star(), table=name("source"))
    own = [everything] if kept is None else list(kept)
    query = sql("SELECT :fields FROM :rows", fields=[*own, *added], rows=rows)
    for number, step in enumerate(steps.steps, 1):
        values = exp.Subquery(this=_fenced(exp.Select(expressions=_fields(step)), traits))
        lateral = exp.Lateral(this=values, alias=exp.TableAlias(this=name(f"step_{number}")))
        query.append("joins", exp.Join(this=lateral, kind="CROSS"))
    return query


def _fields(step: Mapping[str, Sql]) -> list[Sql]:
    return [named(value, alias) for alias, value in step.items()]


def _fenced(query: Sql, traits: Traits) -> Sql:
    if traits.inlines_subqueries:
        query.set("offset", exp.Offset(expression=exp.Literal.number(0)))
    return query


def firing_degrees(rules: Sequence[Conjunction], t_norm: TNorm, rows: Input) -> Sql:
    """One column for each rule: 0 or 1 for a crisp one, and in between for a fuzzy one."""

    def field(name: str) -> Sql:
        return without_nan(rows.value(name), rows.kinds.get(name, Kind.OTHER))

    fields = [
        named(firing_degree(conditions, t_norm, field), f"rule_{number}")
        for number, conditions in enumerate(rules, 1)
    ]
    return sql("SELECT :fields FROM :source", fields=fields, source=rows.source)


def resolve_threshold(run: Run, probability: Any, target_class: Any) -> Threshold | None:
    """The class given, else the one that the run was mined for, else the rarer of two."""
    if probability is None:
        if target_class is not None:
            raise InputError("In predicting, --target-class goes with --threshold.")
        return None
    if not (isinstance(probability, Real) and 0 <= float(probability) <= 1):
        raise InputError(f"--threshold is a probability from 0 to 1, not {probability!r}.")
    label = checked(MINING, {"target_class": target_class}).get(
        "target_class", run.options.get("target_class")
    )
    return Threshold(_threshold_class(run.rule_set, label), float(probability))


def _threshold_class(rule_set: RuleSet, label: str | None) -> int:
    """The class that a threshold is for: the one that is named, or else the rarer of two."""
    target, classes, labels = rule_set.target, rule_set.classes, rule_set.labels
    if rule_set.is_numeric:
        raise InputError(f"--threshold needs classes, but {target!r} is numeric.")
    if label is None and len(classes) > 2:
        raise InputError(
            f"{target!r} has {len(classes)} classes: "
            "say with --target-class which one --threshold is for."
        )
    if label is None:
        # Of two equal classes the second is usually the event: 1, true or yes.
        label = min(reversed(classes), key=lambda each: each.count).label
    if (label := in_case_of(labels, label)) not in labels:
        raise unknown(f"{target!r} class", label, labels)
    return labels.index(label)
