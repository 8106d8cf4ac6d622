"""Stratified, seeded folds and holdouts that depend on the rows, not on their order.

Each class's rows are shuffled by a hash of their content and their ordinal among duplicates,
then assigned to the parts in turn. Duplicates thus fall independently. Spreading them evenly would
make every part a copy of the others, and noise would seem to hold on unseen rows.

The parts share one scratch table, which lasts until the caller's `scratch_scope` ends.
"""

import math
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise

from sqlglot import exp

from subdisc_sql.columns import Kind
from subdisc_sql.errors import InputError
from subdisc_sql.queries.build import (
    Sql,
    aliased,
    call,
    case,
    column,
    literal,
    named,
    sql,
    union_all,
)
from subdisc_sql.sources.population import Population

# A large class is shuffled in buckets of about this many rows, so that no window sorts it whole.
_BUCKET_ROWS = 100_000
# Up to this size, a `--count` table is split copy by copy, exactly as repeated rows are.
_MOST_SINGLE_COPIES = 5_000_000
_FEWEST_BLOCKS = 16


@dataclass(frozen=True)
class _Assignment:
    """The parts are arcs of a circle, of these `widths`. Each row lands `stride` past the last."""

    widths: tuple[int, ...]
    stride: int
    seed: int

    @property
    def edges(self) -> list[int]:
        return [0, *accumulate(self.widths)]


def _assigned_rows(population: Population, assignment: _Assignment) -> Sql:
    """A table of the source's columns, as `s0`, `s1`..., and each row's `part`.

    A row of a `--count` table appears in every part that gets some of its `copies`.
    """
    rows = _hashed_rows(population)
    numbered = aliased(
        sql(
            "SELECT *, row_number() OVER (PARTITION BY content ORDER BY cls) AS ordinal FROM :rows",
            rows=rows,
        )
    )
    if not population.count:
        return _with_parts(numbered, population, assignment)
    query = sql(
        "SELECT one.*, shares.part, shares.copies FROM :one"
        " JOIN :shares ON one.content = shares.content WHERE one.ordinal = 1",
        one=aliased(numbered.this, "one"),
        shares=aliased(_copies_by_part(rows, population, assignment), "shares"),
    )
    return aliased(query)


def _hash(*values: Sql) -> Sql:
    """A 64-bit hash, signed or not. Each dialect turns this call into its own function."""
    return call("hash", *values)


def _hashed_rows(population: Population) -> Sql:
    """The rows, with a hash of all that a learner can see of them as `content`."""
    relation = population.relation
    own = {f"y{at}": value for at, value in enumerate(population.target.values)}
    seen: list[Sql] = [column(name) for name in own or ["cls"]]
    for feature in population.features:
        value = column(f"s{relation.position(feature.name)}")
        # An enumeration hashes by its code, which is no part of the data.
        seen.append(sql("CAST(:x AS TEXT)", x=value) if feature.kind is Kind.TEXT else value)
    extra: dict[str, Sql] = {
        f"s{at}": column(each.name) for at, each in enumerate(relation.columns)
    }
    if population.weight:
        extra["survey_weight"] = population.weight
        seen.append(column("survey_weight"))
    query = "SELECT *, :content AS content FROM :rows"
    return aliased(sql(query, content=_hash(*seen), rows=population.rows(extra=extra | own)))


def _with_parts(numbered: Sql, population: Population, assignment: _Assignment) -> Sql:
    """Add `part` to a table that has `cls`, `content` and `ordinal`."""
    sizes = [round(size) for size in population.totals.rows]
    circle = assignment.edges[-1]
    buckets = _by_class([max(1, math.ceil(size / _BUCKET_ROWS)) for size in sizes])
    if population.count and population.size > _MOST_SINGLE_COPIES:
        buckets = literal(_MOST_SINGLE_COPIES // _BUCKET_ROWS)
    # Each class goes on where the last one stopped, so that the parts come out even.
    starts = _by_class([start % circle for start in accumulate([0, *sizes[:-1]])])
    draw = _hash(_hash(sql("content"), sql("CAST(ordinal AS BIGINT)"), literal(assignment.seed)))
    drawn = sql(
        "SELECT *, :draw AS draw, CAST(abs(:draw % :buckets) AS BIGINT) AS bucket FROM :numbered",
        draw=draw,
        buckets=buckets,
        numbered=numbered,
    )
    placed = sql(
        "SELECT *, ((row_number() OVER (PARTITION BY cls, bucket ORDER BY draw) + bucket + :starts)"
        " * :stride + :half) % :circle AS place FROM :drawn",
        starts=starts,
        stride=assignment.stride,
        half=circle // 2,
        circle=circle,
        drawn=aliased(drawn),
    )
    part = sql("place")
    if circle > len(assignment.widths):
        below = [sql("place < :edge", edge=edge) for edge in assignment.edges[1:]]
        part = case([(test, literal(index)) for index, test in enumerate(below)])
    query = "SELECT *, CAST(:part AS INTEGER) AS part FROM :placed"
    return aliased(sql(query, part=part, placed=aliased(placed)))


def _by_class(values: list[int]) -> Sql:
    branches = [(literal(index), literal(value)) for index, value in enumerate(values)]
    return case(branches, subject=column("cls"))


def _copies_by_part(rows: Sql, population: Population, assignment: _Assignment) -> Sql:
    """How many `copies` of each `content` go to each `part`.

    Billions of copies cannot be assigned one by one. Of n copies, n / b² blocks of b are assigned
    at random and the rest are shared out evenly, which gives each part the same mean and variance.
    """
    block = literal(1)
    if population.size > _MOST_SINGLE_COPIES:
        block = sql("GREATEST(1, floor(sqrt(sum(n) / :fewest)))", fewest=float(_FEWEST_BLOCKS))
    merged = sql(
        "SELECT content, cls, CAST(sum(n) AS BIGINT) AS n, CAST(:block AS BIGINT) AS block"
        " FROM :rows GROUP BY content, cls",
        block=block,
        rows=rows,
    )
    query = "SELECT *, CAST(floor(n / (block * block)) AS BIGINT) AS blocks FROM :merged"
    groups = aliased(sql(query, merged=aliased(merged)))
    ordinals = exp.ExplodingGenerateSeries(start=literal(1), end=column("blocks"))
    query = "SELECT content, cls, block, :ordinals AS ordinal FROM :groups"
    numbered = aliased(sql(query, ordinals=ordinals, groups=groups))
    query = "SELECT content, part, block AS copies FROM :assigned"
    pieces = [sql(query, assigned=_with_parts(numbered, population, assignment))]
    if population.size > _MOST_SINGLE_COPIES:
        pieces += _even_shares(groups, assignment)
    return sql(
        "SELECT content, part, CAST(sum(copies) AS BIGINT) AS copies FROM :pieces"
        " WHERE copies > 0 GROUP BY content, part",
        pieces=aliased(union_all(pieces)),
    )


def _even_shares(groups: Sql, assignment: _Assignment) -> list[Sql]:
    up_to = "CAST(floor((n - blocks * block) * :share + 0.5) AS BIGINT)"
    return [
        sql(
            "SELECT content, :part AS part, :high - :low AS copies FROM :groups",
            part=part,
            high=sql(up_to, share=high / assignment.edges[-1]),
            low=sql(up_to, share=low / assignment.edges[-1]),
            groups=groups,
        )
        for part, (low, high) in enumerate(pairwise(assignment.edges))
    ]


_SHARE_STEPS = 1_000_000


def folds(population: Population, count: int, seed: int) -> list[tuple[Population, Population]]:
    """A (train, test) pair for each fold. A class with few rows is absent from some tests."""
    assigned, fold = numbered_folds(population, count, seed)
    return [without_and_with(assigned, fold, index) for index in range(count)]


def numbered_folds(population: Population, count: int, seed: int) -> tuple[Population, Sql]:
    """The whole population, and its column of fold numbers from 0."""
    if count > population.size:
        raise InputError(
            f"{population.relation.description} has {population.size:,} rows, too few for "
            f"{count:,} folds. Lower --folds."
        )
    return _split(population, _Assignment(widths=(1,) * count, stride=1, seed=seed))


def holdout(population: Population, share: float, seed: int) -> tuple[Population, Population]:
    """The rows to learn from, and the `share` of each class that is held out."""
    held = round(share * _SHARE_STEPS)
    assigned, part = _split(
        population, _Assignment((held, _SHARE_STEPS - held), stride=held, seed=seed)
    )
    return without_and_with(assigned, part, 0)


def without_and_with(assigned: Population, part: Sql, index: int) -> tuple[Population, Population]:
    return (
        replace(assigned, condition=sql(":part <> :index", part=part, index=index)),
        replace(assigned, condition=sql(":part = :index", part=part, index=index)),
    )


def _split(population: Population, assignment: _Assignment) -> tuple[Population, Sql]:
    """The population on a scratch table, and that table's column of part numbers."""
    relation = population.relation
    part, copies = (relation.unused_name(f"subdisc_{name}") for name in ("part", "copies"))
    fields = [named(column(f"s{at}"), each.name) for at, each in enumerate(relation.columns)]
    fields.append(named(column("part"), part))
    if population.count:
        fields.append(named(column("copies"), copies))
    query = sql(
        "SELECT :fields FROM :rows", fields=fields, rows=_assigned_rows(population, assignment)
    )
    scratch = population.engine.materialise_shared(query)
    columns = population.engine.columns(scratch)
    copy = replace(
        relation,
        source=scratch,
        # A scratch table may widen a type, but rules must keep the source's kinds.
        columns=relation.columns + columns[len(relation.columns) :],
        row_id=population.engine.row_id(columns),
    )
    count = column(copies) if population.count else None
    return replace(population, relation=copy, condition=sql("TRUE"), count=count), column(part)
