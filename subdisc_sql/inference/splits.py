"""Stratified, seeded folds and holdouts that depend on the rows, not on their order.

Each class's rows are shuffled by a hash of their content and their ordinal among duplicates,
then assigned to the parts in turn. Duplicates thus fall independently. Spreading them evenly would
make every part a copy of the others, and noise would seem to hold on unseen rows. Where rows
share units, the units are shuffled and assigned in the same way, each with all its rows.

The parts share one scratch table, which lasts until the caller's `scratch_scope` ends.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise

import numpy as np
from sqlglot import exp

from subdisc_sql.columns import Kind
from subdisc_sql.model.units import Unit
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


def _assigned(population: Population, assignment: _Assignment) -> Sql:
    """A query for the source's columns, as `s0`, `s1`..., and each row's `part` and `copies`."""
    fields = [*map(column, _source_fields(population)), column("part")]
    fields += [column("copies")] if population.count else []
    tables = []
    if (unit := population.unit) is not None:
        is_alone = sql(":key IS NULL", key=unit.key)
        keyed = population.restricted(sql("NOT :alone", alone=is_alone), same_mean=True)
        population = population.restricted(is_alone, same_mean=True)
        tables += [_assigned_units(keyed, unit, assignment)] if keyed.size else []
    tables += [_assigned_rows(population, assignment)] if population.size else []
    return union_all([sql("SELECT :fields FROM :rows", fields=fields, rows=x) for x in tables])


def _source_fields(population: Population) -> dict[str, Sql]:
    return {f"s{at}": column(each.name) for at, each in enumerate(population.relation.columns)}


def _assigned_units(population: Population, unit: Unit, assignment: _Assignment) -> Sql:
    """The rows with the `part` of their unit. A unit counts as of the rarest class that it has."""
    rarity = np.argsort(np.argsort(population.totals.rows, kind="stable")).tolist()
    key = sql("CAST(:x AS TEXT)", x=unit.key) if unit.kind is Kind.TEXT else unit.key
    units = population.engine.materialise(
        sql(
            "SELECT u, :content AS content, 1 AS ordinal, min(rarity) AS cls"
            " FROM (SELECT u, :rarity AS rarity FROM :rows) AS ranked GROUP BY u",
            content=_hash(column("u")),
            rarity=_by_class(rarity),
            rows=population.rows(extra={"u": key}),
        )
    )
    sizes = dict(population.engine.rows(sql("SELECT cls, count(*) FROM :t GROUP BY cls", t=units)))
    parts = _with_parts(units, [sizes.get(at, 0) for at in range(len(rarity))], assignment)
    query = sql(
        "SELECT own.*, own.n AS copies, units.part FROM :rows JOIN :parts ON own.u = units.u",
        rows=aliased(population.rows(extra={**_source_fields(population), "u": key}).this, "own"),
        parts=aliased(sql("SELECT u, part FROM :parts", parts=parts), "units"),
    )
    return aliased(query)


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
        return _with_parts(numbered, _class_sizes(population), assignment)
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


def _draw(content: Sequence[Sql], seed: int) -> Sql:
    """What a shuffle sorts by. It differs between equal rows, by their `ordinal`."""
    return _hash(_hash(*content, sql("CAST(ordinal AS BIGINT)"), literal(seed)))


def _hashed_rows(population: Population) -> Sql:
    """The rows, with a hash of all that a learner can see of them as `content`."""
    relation = population.relation
    own = {f"y{at}": value for at, value in enumerate(population.target.values)}
    seen: list[Sql] = [column(name) for name in own or ["cls"]]
    for feature in population.features:
        value = column(f"s{relation.position(feature.name)}")
        # An enumeration hashes by its code, which is no part of the data.
        seen.append(sql("CAST(:x AS TEXT)", x=value) if feature.kind is Kind.TEXT else value)
    extra = _source_fields(population)
    if population.weight:
        extra["survey_weight"] = population.weight
        seen.append(column("survey_weight"))
    query = "SELECT *, :content AS content FROM :rows"
    return aliased(sql(query, content=_hash(*seen), rows=population.rows(extra=extra | own)))


def _class_sizes(population: Population) -> list[int]:
    return [round(size) for size in population.totals.rows]


def _with_parts(
    numbered: Sql, sizes: list[int], assignment: _Assignment, *, in_blocks: bool = False
) -> Sql:
    """Add `part` to a table that has `cls`, `content` and `ordinal`, and classes of these sizes.

    A table `in_blocks` of copies has far fewer rows than that.
    """
    circle = assignment.edges[-1]
    buckets = _by_class([max(1, math.ceil(size / _BUCKET_ROWS)) for size in sizes])
    if in_blocks:
        buckets = literal(_MOST_SINGLE_COPIES // _BUCKET_ROWS)
    # Each class goes on where the last one stopped, so that the parts come out even.
    starts = _by_class([start % circle for start in accumulate([0, *sizes[:-1]])])
    draw = _draw([sql("content")], assignment.seed)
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
    block, in_blocks = literal(1), population.size > _MOST_SINGLE_COPIES
    if in_blocks:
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
    assigned = _with_parts(numbered, _class_sizes(population), assignment, in_blocks=in_blocks)
    pieces = [sql(query, assigned=assigned)]
    if in_blocks:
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


def numbered_folds(population: Population, count: int, seed: int) -> tuple[Population, Sql]:
    """The whole population in so many equal parts, and its column of their numbers from 0."""
    return _split(population, _Assignment(widths=(1,) * count, stride=1, seed=seed))


def holdout(population: Population, share: float, seed: int) -> tuple[Population, Population]:
    """The rows to learn from, and the `share` of each class that is held out."""
    held = round(share * _SHARE_STEPS)
    assigned, part = _split(
        population, _Assignment((held, _SHARE_STEPS - held), stride=held, seed=seed)
    )
    return without_and_with(assigned, sql(":part = 0", part=part))


def without_and_with(assigned: Population, is_held: Sql) -> tuple[Population, Population]:
    is_kept = sql("NOT :held", held=is_held)
    return replace(assigned, condition=is_kept), replace(assigned, condition=is_held)


def shuffled_sides(table: Sql, values: Sequence[Sql], seed: int) -> Sql:
    """A table's `side` and `values`, with each row's `place` from 1 in a shuffle of its side."""
    numbered = sql(
        "SELECT side, :values, CAST(row_number() OVER (PARTITION BY side, :values ORDER BY side)"
        " AS BIGINT) AS ordinal FROM :table",
        values=values,
        table=table,
    )
    query = sql(
        "SELECT side, :values, row_number() OVER (PARTITION BY side ORDER BY :draw) AS place"
        " FROM :numbered",
        values=values,
        draw=_draw([*values, sql("side")], seed),
        numbered=aliased(numbered),
    )
    return aliased(query)


def _split(population: Population, assignment: _Assignment) -> tuple[Population, Sql]:
    """The population on a scratch table, and that table's column of part numbers."""
    relation = population.relation
    part, copies = (relation.unused_name(f"subdisc_{name}") for name in ("part", "copies"))
    fields = [named(column(f"s{at}"), each.name) for at, each in enumerate(relation.columns)]
    fields.append(named(column("part"), part))
    if population.count:
        fields.append(named(column("copies"), copies))
    query = sql(
        "SELECT :fields FROM :rows", fields=fields, rows=aliased(_assigned(population, assignment))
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
