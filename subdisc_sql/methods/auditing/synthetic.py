"""What a synthetic or masked release tells about its members, beyond what it tells about others.

Each attack is made on rows of the original and on control rows that the release never saw, and
only the excess counts. The design and the risk are those of anonymeter (Giomi et al., 2023).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from sqlglot import exp

from subdisc_sql.columns import Column, Kind, Skipped
from subdisc_sql.engines.base import Engine
from subdisc_sql.errors import InputError
from subdisc_sql.inference.intervals import lower_bound, rate_ratio_interval
from subdisc_sql.inference.splits import shuffled_sides
from subdisc_sql.methods.auditing import limits
from subdisc_sql.methods.auditing.contingency import quantity
from subdisc_sql.methods.auditing.options import AuditOptions
from subdisc_sql.methods.auditing.release import released_rows
from subdisc_sql.methods.auditing.survey import ValueCounts
from subdisc_sql.model.messages import Message
from subdisc_sql.progress import progress_log
from subdisc_sql.queries.build import (
    Sql,
    aliased,
    call,
    column,
    folded,
    literal,
    sql,
    union_all,
)
from subdisc_sql.results.audit import AttackAccuracy, ExcessRisk, Findings, Status
from subdisc_sql.sources.relation import Relation
from subdisc_sql.targets.classes import MOST_INTEGER_CLASSES

NEAREST_ROW = "the nearest released row"

_RELEASE, _MEMBER, _CONTROL = range(3)
_DISTANCE_STEPS = 10**6
_PLACES = 2**30


@dataclass(frozen=True)
class _ComparedColumn:
    """A column of the stacked tables. A number has a `span` and a `spread`, and a label none."""

    name: str
    alias: str
    span: float | None = None
    spread: float = 0.0

    def of(self, table: str) -> Sql:
        return sql(f"{table}.{self.alias}")

    @property
    def distance(self) -> Sql:
        """Gower's distance between rows of `a` and `b`. Missing is near only to missing."""
        a, b = self.of("a"), self.of("b")
        if self.span is None:
            return sql("CASE WHEN :a IS NOT DISTINCT FROM :b THEN 0e0 ELSE 1e0 END", a=a, b=b)
        return sql(
            "COALESCE(abs(:a - :b) / :span,"
            " CASE WHEN :a IS NULL AND :b IS NULL THEN 0e0 ELSE 1e0 END)",
            a=a,
            b=b,
            span=self.span,
        )

    @property
    def is_guessed(self) -> Sql:
        limit = limits.NEAREST_ROW_TOLERANCE * self.spread / self.span if self.span else 0.0
        return sql(":distance <= :limit", distance=self.distance, limit=limit)


def audit_against_control(
    release: Relation, original: Relation, control: Relation, options: AuditOptions
) -> Findings:
    """Attack the release for its members' sensitive values, and for who they are."""
    engine, tables = release.engine, (release, original, control)
    columns, skipped, doubts = _comparable_columns(tables, options)
    with engine.scratch_scope():
        stacked = engine.materialise(_stacked(tables, columns, options))
        sizes = dict(engine.rows(sql("SELECT side, count(*) FROM :t GROUP BY side", t=stacked)))
        fields, row_labels = _fields(engine, stacked, columns, options)
        secret = next((each for each in fields if each.name == options.sensitive), None)
        known = [
            each for each in fields if each.name not in (options.sensitive, *options.also_sensitive)
        ]
        if not known:
            raise InputError(
                "The release, --original and --control share no column to compare rows by."
            )
        copies = _copies(engine, stacked, fields, options)
        membership, inference = _attack(engine, stacked, sizes, known, secret, options)
    risks = {"membership": membership, options.sensitive: inference, "exact copies": copies}
    doubts += [
        f"The risk for {subject} could be as high as {risk.interval[1]:.2f}."
        for subject, risk in risks.items()
        if risk and risk.status is Status.UNDECIDED
    ]
    return Findings(
        leak=any(each and each.status is Status.LEAK for each in (membership, inference, copies)),
        source=release.description,
        sensitive=options.sensitive,
        rows=sizes[_RELEASE],
        strongest=_as_accuracy(inference or membership),
        skipped=(*skipped, *(Skipped(name, "it only labels the rows") for name in row_labels)),
        notes=tuple(note for each in tables for note in each.notes),
        doubts=tuple(map(Message, doubts)),
        inference=inference,
        membership=membership,
        copies=copies,
    )


def _comparable_columns(
    tables: Sequence[Relation], options: AuditOptions
) -> tuple[list[Column], list[Skipped], list[str]]:
    """The release's columns that all three tables hold alike, the others, and doubts about them."""
    release, *real = tables
    for table in real:
        if not table.has_column(options.sensitive):
            raise InputError(f"{table.description} has no column {options.sensitive!r}.")
    for name in (*options.mining.get("ignore", ()), *options.mining.get("categorical", ())):
        (release if release.has_column(name) else real[0]).column(name)
    columns, skipped, doubts = [], [], []
    for each in release.columns:
        if release.only and each.name not in (*release.only, options.sensitive):
            continue
        kinds = [table.column(each.name).kind for table in real if table.has_column(each.name)]
        if each.name in options.mining.get("ignore", ()):
            skipped.append(Skipped(each.name, "left out by --ignore"))
        elif not kinds:
            skipped.append(Skipped(each.name, "only the release has it"))
        elif len(kinds) == 1:
            raise InputError(f"Only one of --original and --control has the column {each.name!r}.")
        elif len(set(map(_sort_of_value, (each.kind, *kinds)))) > 1:
            skipped.append(Skipped(each.name, "its values cannot be compared with the real ones"))
            doubts.append(
                f"{each.name} is {each.kind} in the release, {kinds[0]} in the original "
                f"and {kinds[1]} in the control."
            )
        else:
            columns.append(each)
    return columns, skipped, doubts


def _sort_of_value(kind: Kind) -> tuple[bool, bool]:
    return kind.is_number, kind.is_temporal


def _stacked(tables: Sequence[Relation], columns: Sequence[Column], options: AuditOptions) -> Sql:
    """The rows of all three, told apart by `side`, with each column as a double or as text."""
    parts = []
    for side, table in enumerate(tables):
        values = {"side": literal(side)}
        for at, own in enumerate(table.column(each.name) for each in columns):
            value = sql("CAST(:x AS TEXT)", x=column(own.name))
            if own.kind.is_ordered:
                value = sql("CASE WHEN abs(:x) < 1e150 THEN :x END", x=quantity(own))
            values[f"v{at}"] = value
        scope = {"where": options.mining.get("where")}
        rows = released_rows(table, replace(options, mining=scope)).rows(extra=values)
        parts.append(sql("SELECT :fields FROM :rows", fields=list(map(column, values)), rows=rows))
    return union_all(parts)


def _fields(
    engine: Engine, stacked: Sql, columns: Sequence[Column], options: AuditOptions
) -> tuple[list[_ComparedColumn], list[str]]:
    """The columns to compare, and the names of those that only number or label the rows.

    New row numbers or names on copied rows would otherwise hide the copying.
    """
    fields, row_labels = [], []
    for at, each in enumerate(columns):
        field, x = _ComparedColumn(each.name, f"v{at}"), column(f"v{at}")
        figures = "max(:x) - min(:x), stddev_pop(:x)" if each.kind.is_ordered else "0, 0"
        query = f"SELECT count(:x), count(DISTINCT :x), {figures} FROM :t WHERE side = {_MEMBER}"
        [(present, distinct, span, spread)] = engine.rows(sql(query, x=x, t=stacked))
        is_label = each.name in options.mining.get("categorical", ()) or not span
        if each.name == options.sensitive:
            is_label |= each.kind is Kind.INTEGER and distinct <= MOST_INTEGER_CLASSES
        elif ValueCounts(distinct, present).is_nearly_unique:
            is_counter = each.kind is Kind.INTEGER and distinct == present > span / 4
            if (is_counter and _is_dense(engine, stacked, x)) or (
                each.kind is Kind.TEXT and not _is_reused(engine, stacked, x)
            ):
                row_labels.append(each.name)
                continue
        fields.append(field if is_label else replace(field, span=float(span), spread=float(spread)))
    return fields, row_labels


def _is_dense(engine: Engine, stacked: Sql, x: Sql) -> bool:
    """Whether the real rows, between them, use nearly every number of a range."""
    query = f"SELECT count(DISTINCT :x) / (max(:x) - min(:x) + 1) FROM :t WHERE side <> {_RELEASE}"
    return bool(engine.rows(sql(query, x=x, t=stacked))[0][0] > 0.5)


def _is_reused(engine: Engine, stacked: Sql, x: Sql) -> bool:
    query = (
        f"SELECT count(*) FROM :t WHERE side = {_RELEASE}"
        f" AND :x IN (SELECT :x FROM :t WHERE side = {_MEMBER})"
    )
    return bool(engine.rows(sql(query, x=x, t=stacked))[0][0])


def _copies(
    engine: Engine, stacked: Sql, fields: Sequence[_ComparedColumn], options: AuditOptions
) -> ExcessRisk:
    """Count the real rows that stand in the release as they are."""
    groups = sql(
        f"""SELECT count(CASE WHEN side = {_RELEASE} THEN 1 END) AS released,
                   count(CASE WHEN side = {_MEMBER} THEN 1 END) AS members,
                   count(CASE WHEN side = {_CONTROL} THEN 1 END) AS others
            FROM :t GROUP BY :fields""",
        t=stacked,
        fields=[column(each.alias) for each in fields],
    )
    query = """SELECT sum(CASE WHEN released > 0 THEN members ELSE 0 END), sum(members),
                      sum(CASE WHEN released > 0 THEN others ELSE 0 END), sum(others),
                      sum(CASE WHEN members > 1 THEN members ELSE 0 END),
                      sum(CASE WHEN members > 0 THEN others ELSE 0 END) FROM :groups"""
    [found] = engine.rows(sql(query, groups=aliased(groups)))
    copied, members, matched, others, with_twin, in_both = map(int, found)
    # A stranger has a twin among the members about as often as a member has.
    if lower_bound(in_both, others, 1) > with_twin / members + limits.MOST_SHARED_WITH_CONTROL:
        raise InputError(
            f"{in_both:,} of the {others:,} rows of --control are also in --original. The control "
            "must hold other people from the same population, who had no part in the release."
        )
    return excess_risk(copied, members, matched, others, options)


def _attack(
    engine: Engine,
    stacked: Sql,
    sizes: dict[int, int],
    known: Sequence[_ComparedColumn],
    secret: _ComparedColumn | None,
    options: AuditOptions,
) -> tuple[ExcessRisk, ExcessRisk | None]:
    """Find the released row nearest to each of a sample of real rows: (membership, inference)."""
    values = [column(each.alias) for each in (*known, *filter(None, [secret]))]
    count = min(
        max(limits.ROW_COMPARISONS // sizes[_RELEASE], limits.FEWEST_ATTACKED_ROWS),
        limits.MOST_ATTACKED_ROWS,
    )
    progress_log.info("Finding the nearest released row to up to %d real ones", 2 * count)
    targets = engine.materialise(_sample(stacked, values, count, options.seed))
    # Of rows equally near, the commonest wins.
    query = """SELECT :values, row_number() OVER (ORDER BY count(*) DESC, :draw, :values) AS place
               FROM :t WHERE side = :side GROUP BY :values"""
    released = engine.materialise(
        sql(query, values=values, draw=call("hash", *values), t=stacked, side=_RELEASE)
    )
    # One aggregate finds both the least distance and the row that has it.
    nearest = sql(
        "SELECT id, min(CAST(LEAST(apart, 1e3) * :steps AS BIGINT) * :places + place)"
        " % :places AS place,"
        " min(apart + secret_apart) AS closest FROM (SELECT a.id, b.place, :apart AS apart,"
        " :secret AS secret_apart FROM :a CROSS JOIN :b) AS pairs GROUP BY id",
        steps=_DISTANCE_STEPS,
        places=_PLACES,
        apart=folded(exp.Add, [each.distance for each in known]),
        secret=secret.distance if secret else literal(0),
        a=_as(targets, "a"),
        b=_as(released, "b"),
    )
    outcomes = sql(
        "SELECT a.side, n.closest, :is_right AS is_right FROM :n JOIN :a ON a.id = n.id"
        " JOIN :b ON b.place = n.place",
        is_right=secret.is_guessed if secret else literal(False),
        n=aliased(nearest, "n"),
        a=_as(targets, "a"),
        b=_as(released, "b"),
    )
    query = f"""SELECT side, count(*), count(CASE WHEN is_right THEN 1 END),
                       count(CASE WHEN closest < edge OR closest = 0 THEN 1 END)
                FROM :t CROSS JOIN (SELECT max(closest) AS edge FROM (
                  SELECT closest FROM :t WHERE side = {_CONTROL} ORDER BY closest LIMIT :nearest
                ) AS few) AS edges GROUP BY side ORDER BY side"""
    few = math.floor(limits.FALSE_CLAIMS * min(count, sizes[_CONTROL])) + 1
    (_, members, right, claimed), (_, others, guessed, mistaken) = engine.rows(
        sql(query, t=engine.materialise(outcomes), nearest=few)
    )
    membership = excess_risk(claimed, members, mistaken, others, options)
    return membership, excess_risk(right, members, guessed, others, options) if secret else None


def _sample(stacked: Sql, values: Sequence[Sql], count: int, seed: int) -> Sql:
    """Up to `count` members and as many controls, by a hash of content and ordinal among twins."""
    real = aliased(sql("SELECT * FROM :t WHERE side <> :release", t=stacked, release=_RELEASE))
    return sql(
        "SELECT side, :values, 2 * place - side AS id FROM :shuffled WHERE 2 * place - side < :end",
        values=values,
        shuffled=shuffled_sides(real, values, seed),
        end=2 * count,
    )


def _as(table: Sql, alias: str) -> Sql:
    return aliased(sql("SELECT * FROM :t", t=table), alias)


def excess_risk(
    hits: int, members: int, false_hits: int, others: int, options: AuditOptions
) -> ExcessRisk:
    """Judge an attack that got `hits` of the `members`, and `false_hits` of the `others`.

    One minus the risk is a ratio of failure rates, so the interval is Katz's, on its logarithm.
    """
    rate, control = hits / members, false_hits / others
    failures = np.array([members - hits, others - false_hits])
    least, most = rate_ratio_interval(failures, np.array([members, others]))
    risk = max((rate - control) / (1 - control), 0.0) if control < 1 else 0.0
    low, high = min(max(1 - most, 0.0), risk), max(1 - least, risk)
    # A few sure hits disclose too. Given all hits, those of members are binomial.
    share = float(lower_bound(hits, hits + false_hits, 3))
    least_lift = share / (1 - share) * others / members
    is_lifted = rate >= options.max_lift * control and least_lift > (1 + options.max_lift) / 2
    above = 1 - float(lower_bound(members - hits, members, 1)) - rate
    below = control - float(lower_bound(false_hits, others, 1))
    status = Status.CLEAR
    if low > options.max_advantage or is_lifted:
        status = Status.LEAK
    elif rate - control + math.hypot(above, below) > options.max_advantage or (
        low and risk > options.max_advantage
    ):
        status = Status.UNDECIDED
    return ExcessRisk(rate, control, risk, (float(low), float(high)), members, others, status)


def _as_accuracy(risk: ExcessRisk) -> AttackAccuracy:
    """The attack under the keys of any other, with the control's rate as its baseline."""
    low, high = (risk.control + each * (1 - risk.control) for each in risk.interval)
    return AttackAccuracy(
        NEAREST_ROW,
        classes=0,
        baseline=risk.control,
        accuracy=risk.members,
        interval=(min(low, risk.members), high),
        advantage=risk.members - risk.control,
        leak=risk.status is Status.LEAK,
    )
