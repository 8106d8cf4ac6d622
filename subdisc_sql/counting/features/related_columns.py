"""Choosing which values of the related tables become features.

A parent's columns all do. A child could give hundreds, mostly twins, so they are screened on a
sample of the rows that are being mined. Each that is kept stands for some that were not, and is
charged for them in the correction for multiple testing.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from sqlglot import exp

from subdisc_sql.arrays import Floats, batched
from subdisc_sql.columns import Skipped
from subdisc_sql.counting.coded_table import HASH_MODULUS
from subdisc_sql.counting.features.related_candidates import (
    Candidate,
    ChildSurvey,
    Sample,
    children,
    lent_values,
)
from subdisc_sql.counting.histogram_sql import sums_by_unnesting
from subdisc_sql.engines.base import Engine
from subdisc_sql.model.messages import Message
from subdisc_sql.model.options import Options
from subdisc_sql.model.related import Aggregate, Function, related_columns
from subdisc_sql.model.units import Unit
from subdisc_sql.progress import progress_log
from subdisc_sql.queries.build import Sql, aliased, column, folded, literal, named, sql
from subdisc_sql.sources.population import Population
from subdisc_sql.sources.related.statements import widened
from subdisc_sql.sources.related.tables import OpenTables
from subdisc_sql.text import counted

MOST_CANDIDATES, MOST_KEPT, MOST_LENT = 800, 40, 300
# Of a large table, fewer are kept: about so many values in all, but not fewer columns than this.
_MOST_VALUES, _FEWEST_KEPT = 20_000_000, 20
# Candidates that are more closely correlated than this are twins.
TWINS = 0.97
_FEWEST_SAMPLED, _SAMPLED_PER_ROOT = 10_000, 30
_WORTH_A_COPY = 0.3
_MOST_CLASSES = 4
_AT_ONCE = 100
_BINS_PER_DEVIATION, _MOST_DEVIATIONS, _MISSING_BIN = 8, 4, 1000
# Sums over so many random groups of rows give a correlation near 1 to within about 0.005.
_GROUPS = 256
_FEWEST_ON_A_SIDE = 5
# These do not grow with the length of a row's history.
_OF_ANY_HISTORY = (Function.SINCE_LAST, Function.MEAN, Function.SHARE)
_WEIGHT, _GROUP = "subdisc_weight", "subdisc_group"


@dataclass(frozen=True)
class _Screened:
    """A candidate that varies. `gain` is the log-likelihood ratio of its best single cut.

    The dot product of two `sketch`es estimates the correlation of their candidates.
    """

    candidate: Candidate
    gain: float
    sketch: Floats


def with_related_features(
    population: Population, options: Options, responses: Sequence[Sql] | None = None
) -> Population:
    """The population with features from its related tables, chosen on its own rows alone.

    `responses` are the numbers that the features should explain. By default they are the target's.
    """
    relation, tables = population.relation, population.relation.related
    if not isinstance(tables, OpenTables):
        return population
    if any(each.name in relation.only for each in related_columns(relation.derived)):
        return population
    population = _without_outcome_time(population, tables, options)
    asked = [
        x for name in options.keep if tables.knows(name) and (x := tables.aggregate_named(name))
    ]
    lent = [*lent_values(tables, options.ignore)]
    chosen = dict.fromkeys([*asked, *lent[:MOST_LENT]], 1.0)
    notes = [Message(f"Only the first {MOST_LENT} of the parents' columns were used.")]
    notes = notes if lent[MOST_LENT:] else []
    if children(tables):
        progress_log.info("Screening the aggregates of the related tables")
        with population.engine.scratch_scope():
            sample = _sample(population, tables, responses or _responses(population, options))
            is_small = sample.size < _WORTH_A_COPY * population.size
            sampled = tables.narrowed(sample.table) if is_small else tables
            candidates = _candidates(sampled, sample, options)
            screened = _screen(sampled, sample, candidates[:MOST_CANDIDATES])
        room = min(max(_MOST_VALUES // population.size, _FEWEST_KEPT), MOST_KEPT)
        kept = _kept(screened, _costs(candidates), room)
        chosen = {**kept, **chosen}
        tried = round(sum(each.alternatives for each in candidates))
        notes.append(
            Message(
                f"Of {counted(tried, 'aggregate')} of the related tables, {len(kept):,} were kept "
                "for the search. The tests allow for them all."
            )
        )
    return replace(
        _with_features(population, tables, chosen, options), notes=(*population.notes, *notes)
    )


def offered_aggregates(population: Population, options: Options) -> list[Aggregate]:
    """All that the related tables could give, before a target has a say."""
    tables = population.relation.related
    assert isinstance(tables, OpenTables)
    with population.engine.scratch_scope():
        candidates = _candidates(tables, _sample(population, tables, [literal(0.0)]), options)
    return [*lent_values(tables, options.ignore), *(each.aggregate for each in candidates)]


def _without_outcome_time(
    population: Population, tables: OpenTables, options: Options
) -> Population:
    """Leave out a time that only some outcomes have, such as the date of churning."""
    as_of = tables.relationships.as_of
    if not (as_of and as_of.column and as_of.is_uneven) or as_of.column in options.keep:
        return population
    features = tuple(each for each in population.features if each.name != as_of.column)
    skipped = Skipped.unless_kept(as_of.column, "the time of the outcome")
    return replace(population, features=features, skipped=(*population.skipped, skipped))


def _with_features(
    population: Population, tables: OpenTables, chosen: dict[Aggregate, float], options: Options
) -> Population:
    """Add the aggregates whose names are free, each with how many candidates it stands for."""
    relation = population.relation
    taken = {name.casefold() for name in (*(x.name for x in relation.columns), *options.ignore)}
    wanted = []
    for each in chosen:
        if each.name.casefold() not in taken:
            taken.add(each.name.casefold())
            wanted.append(tables.column_for(relation, each))
    if not wanted:
        return population
    wide = tables.materialised(relation, wanted)
    added = (replace(wide.column(x.name), stands_for=chosen[x.aggregate]) for x in wanted)
    return replace(population, relation=wide, features=(*population.features, *added))


def _responses(population: Population, options: Options) -> list[Sql]:
    """Each row's score, or else whether it is of each class that is mined.

    An effect or a slope is adjusted for what explains its nuisances, so their scores count too.
    """
    if scores := [*population.score_fields.values()][:1]:
        nuisances = (replace(population, target=each) for each in population.target.nuisances)
        return [*scores, *(x for each in nuisances for x in _responses(each, options))]
    classes = population.target.classes_to_mine(population.totals.rows, options)
    tests = [
        population.class_tests[at] for at in classes[: 1 if population.class_count < 3 else None]
    ]
    return [sql("CASE WHEN :test THEN 1 ELSE 0 END", test=each) for each in tests[:_MOST_CLASSES]]


def _sample(population: Population, tables: OpenTables, responses: Sequence[Sql]) -> Sample:
    """Some owners of related rows, drawn by a hash of their keys, with standardised responses.

    Owners with an unusual response, such as a rare class, are drawn more often.
    """
    engine, relationships = population.engine, tables.relationships
    names = [x.joined_column for y in relationships.tables for x in y.keys if not x.joined_table]
    names += (
        [relationships.as_of.column] if relationships.as_of and relationships.as_of.column else []
    )
    names = [*dict.fromkeys(names)]
    own = {f"subdisc_response_{at}": each for at, each in enumerate(responses)}
    rows = population.rows(names, extra=own)
    moments = [sql(f"sum(w * {x}) / sum(w)", y=column(y)) for y in own for x in (":y", ":y * :y")]
    query = sql("SELECT sum(w), :moments FROM :rows", moments=moments, rows=rows)
    total, *found = (float(each or 0) for each in engine.rows(query)[0])
    scores = {
        alias: sql(
            "(:y - :mean) * :scale", y=column(alias), mean=_rounded(mean), scale=_rounded(scale)
        )
        for alias, mean, square in zip(own, found[::2], found[1::2], strict=True)
        for scale in [1 / math.sqrt(max(square - mean**2, 1e-12))]
    }
    scale = population.size / total
    owners = sql(
        "SELECT :fields FROM :rows GROUP BY :keys",
        fields=[
            *(named(population.field(each), each) for each in names),
            named(sql("sum(w) * :scale", scale=scale), _WEIGHT),
            *(named(sql("sum(w * :z) * :scale", z=z, scale=scale), x) for x, z in scores.items()),
        ],
        rows=rows,
        keys=[population.field(each) for each in names],
    )
    share = max(_FEWEST_SAMPLED, _SAMPLED_PER_ROOT * math.sqrt(population.size)) / population.size
    draw = _hash(population, names)
    drawn = sql(
        f"SELECT *, :draw % :groups AS {_GROUP} FROM :owners"
        " WHERE :draw < :share * :modulus * GREATEST(:w, :y * :y / :w / 2)",
        draw=draw,
        groups=_GROUPS,
        owners=aliased(owners),
        share=share,
        modulus=float(HASH_MODULUS),
        w=column(_WEIGHT),
        y=column(next(iter(own))),
    )
    first = engine.materialise(drawn)
    sums = [sql("sum(:y) / sum(:w)", y=column(each), w=column(_WEIGHT)) for each in own]
    size, *means = engine.rows(sql("SELECT count(*), :sums FROM :t", sums=sums, t=first))[0]
    centred = [
        sql(":y - :mean * :w", y=column(each), mean=_rounded(float(mean or 0)), w=column(_WEIGHT))
        for each, mean in zip(own, means, strict=True)
    ]
    return Sample(engine, first, size, column(_WEIGHT), centred)


def _rounded(number: float) -> float:
    """Without the last digits, which hang on the order of adding."""
    return float(f"{number:.9g}")


def _hash(population: Population, names: Sequence[str]) -> Sql:
    """A number below `HASH_MODULUS` from some columns, which is the same on every engine."""
    parts = [
        sql(
            "COALESCE(:hash, 0) * :factor",
            hash=Unit(column(name), name, kind=population.relation.column(name).kind).hash,
            factor=2 * at + 1,
        )
        for at, name in enumerate(names)
    ]
    # Running numbers would fall into groups in step with any pattern in them, unless squared.
    whole = sql(":sum % :modulus", sum=folded(exp.Add, parts), modulus=HASH_MODULUS)
    return sql("(:h * :h + :h) % :modulus", h=whole, modulus=HASH_MODULUS)


def _candidates(tables: OpenTables, sample: Sample, options: Options) -> list[Candidate]:
    """What all the children could give, the simplest first."""
    surveys = (
        ChildSurvey(tables, x, sample, options.ignore, options.categorical)
        for x in children(tables)
    )
    found = (each for survey in surveys for each in survey.candidates())
    wanted = [each for each in found if each.aggregate.name not in options.ignore]
    if (as_of := tables.relationships.as_of) and as_of.is_uneven:
        wanted = [
            x for x in wanted if x.aggregate.window or x.aggregate.function in _OF_ANY_HISTORY
        ]
    return sorted(wanted, key=lambda each: each.complexity)


def _costs(candidates: Sequence[Candidate]) -> dict[Candidate, float]:
    """Minus the log of each candidate's share of the significance level.

    Each degree of complexity has the same share, which its candidates divide. A complex one never
    costs less than a simpler one.
    """
    sizes = Counter(each.complexity for each in candidates)
    return {
        each: math.log(len(sizes) * largest * each.alternatives)
        for each in candidates
        for largest in [max(size for at, size in sizes.items() if at <= each.complexity)]
    }


def _screen(tables: OpenTables, sample: Sample, candidates: Sequence[Candidate]) -> list[_Screened]:
    """Compute the candidates on the sample, a child and a batch at a time."""
    found: list[_Screened] = []
    for child in children(tables):
        own = [each for each in candidates if each.aggregate.table == child]
        for batch in batched(own, _AT_ONCE):
            with sample.engine.scratch_scope():
                found += _screened(sample, _computed(tables, sample, batch), batch)
    return found


def _computed(tables: OpenTables, sample: Sample, batch: Sequence[Candidate]) -> Sql:
    """A scratch table of the sample with each candidate, on a log scale, as `x0`, `x1`..."""
    wanted = {f"subdisc_value_{at}": each.aggregate for at, each in enumerate(batch)}
    [summary] = tables.statements.summaries(wanted)
    groups = sample.engine.materialise(summary.query(sample.table, only_owned=True))
    rows = widened(sample.table, {"summary": (summary, groups)}, [*wanted])
    fields = [named(sample.weight.copy(), "w"), named(column(_GROUP), "g")]
    fields += [named(each.copy(), f"y{at}") for at, each in enumerate(sample.responses)]
    for at, (alias, each) in enumerate(wanted.items()):
        template = "sign(CAST(:x AS DOUBLE)) * ln(1 + abs(CAST(:x AS DOUBLE)))"
        if each.function is Function.ANY:
            template = "CASE WHEN :x THEN 1e0 WHEN NOT :x THEN 0e0 END"
        fields.append(named(sql(template, x=column(alias)), f"x{at}"))
    query = sql("SELECT :fields FROM :rows", fields=fields, rows=aliased(rows))
    return sample.engine.materialise(query)


def _screened(sample: Sample, table: Sql, batch: Sequence[Candidate]) -> list[_Screened]:
    engine = sample.engine
    moments = [
        sql(template, x=column(f"x{at}"))
        for at in range(len(batch))
        for template in ("avg(:x)", "avg(:x * :x)", "count(:x)")
    ]
    row = engine.rows(sql("SELECT :moments FROM :t", moments=moments, t=table))[0]
    bins = {}
    for at in range(len(batch)):
        mean, square, present = (float(each or 0) for each in row[3 * at : 3 * at + 3])
        if (variance := square - mean**2) > 1e-10 * square and present >= _FEWEST_ON_A_SIDE:
            bins[at] = _bin(column(f"x{at}"), mean, math.sqrt(variance))
    if not bins:
        return []
    amounts = ["w", *(f"y{at}" for at in range(len(sample.responses)))]
    fields = [*map(column, ["g", *amounts]), *(named(x, f"b{at}") for at, x in bins.items())]
    binned = engine.materialise(sql("SELECT :fields FROM :t", fields=fields, t=table))
    counts = _histograms(engine, binned, [*bins], amounts)
    # A missing value counts as the mean in a correlation.
    total = f"COALESCE(sum(NULLIF(:bin, {_MISSING_BIN})), 0)"
    totals = [sql(total, bin=column(f"b{at}")) for at in bins]
    query = sql("SELECT count(*), :totals FROM :t GROUP BY g ORDER BY g", totals=totals, t=binned)
    sizes, *grouped = engine.matrix(query).T
    return [
        _Screened(batch[at], _best_gain(counts[counts[:, 0] == at, 1:]), _sketch(own, sizes))
        for at, own in zip(bins, grouped, strict=True)
    ]


def _histograms(engine: Engine, binned: Sql, places: Sequence[int], amounts: list[str]) -> Floats:
    """In one scan, each candidate's place and bin, with the owners there and their sums."""
    widest = max(abs(_MISSING_BIN), _BINS_PER_DEVIATION * _MOST_DEVIATIONS)
    span = 2 * widest + 1
    codes = [f"b{at} + {at * span + widest}" for at in places]
    found = engine.matrix(sums_by_unnesting(binned, "TRUE", "g * 0", ["1", *amounts], codes))
    place, shifted = np.divmod(found[:, 1], span)
    return np.column_stack([place, shifted - widest, found[:, 2:]])[np.argsort(found[:, 1])]


def _bin(value: Sql, mean: float, deviation: float) -> Sql:
    """A value's distance from the mean in narrow steps, or else `_MISSING_BIN`."""
    return sql(
        "CASE WHEN :x IS NULL THEN :missing ELSE"
        " CAST(GREATEST(-:most, LEAST(:most, floor((:x - :mean) * :scale + 0.4999))) AS INT) END",
        x=value,
        missing=_MISSING_BIN,
        most=float(_BINS_PER_DEVIATION * _MOST_DEVIATIONS),
        mean=_rounded(mean),
        scale=_rounded(_BINS_PER_DEVIATION / deviation),
    )


def _best_gain(bins: Floats) -> float:
    """The largest score test of one cut, from each bin's number, owners, weight and responses.

    A condition never takes in the missing values, and a count says where those are. So the cut is
    judged among the others.
    """
    present = bins[bins[:, 0] != _MISSING_BIN]
    below = present[np.argsort(present[:, 0]), 1:].cumsum(axis=0)
    whole, below = below[-1], below[:-1]
    is_cut = np.minimum(below[:, 0], whole[0] - below[:, 0]) >= _FEWEST_ON_A_SIDE
    shares = below[is_cut, 1:2] / whole[1]
    excess = below[is_cut, 2:] - shares * whole[2:]
    gains = excess**2 / np.maximum(2 * whole[1] * shares * (1 - shares), 1e-9)
    return round(float(gains.max(initial=0)), 6)


def _sketch(sums: Floats, sizes: Floats) -> Floats:
    centred = (sums - sizes * sums.sum() / sizes.sum()) / np.sqrt(sizes)
    return np.asarray(centred / max(float(np.linalg.norm(centred)), 1e-12))


def _kept(
    screened: Sequence[_Screened], costs: dict[Candidate, float], room: int
) -> dict[Aggregate, float]:
    """Choose the aggregates for the search, and say how many candidates each stands for.

    The next is always the one that says most beyond its closest kept relative, less its cost. So
    of twins the simplest is kept, unless another is clearly better. Whether there are any rows,
    how many and how recent, is always kept.
    """
    if not screened:
        return {}
    sketches = np.array([each.sketch for each in screened])
    gains = np.array([each.gain for each in screened])
    own_costs = np.array([costs[each.candidate] + each.candidate.complexity for each in screened])
    closest, chosen = np.zeros(len(screened)), list[int]()
    plainest = [at for at, each in enumerate(screened) if not each.candidate.complexity]
    is_free = np.ones(len(screened), dtype=bool)
    while len(chosen) < room and is_free.any():
        merits = np.where(is_free, gains * (1 - closest**2) - own_costs, -np.inf)
        at = int(np.argmax(merits.round(6)))
        chosen.append(at)
        closest = np.maximum(closest, np.abs(sketches @ sketches[at]).round(6))
        is_free &= closest < TWINS
        is_free[at] = False
    chosen += [at for at in plainest if at not in chosen and closest[at] < 0.999]
    return {
        screened[at].candidate.aggregate: max(
            math.exp(costs[screened[at].candidate]) / len(chosen), 1
        )
        for at in sorted(chosen, key=lambda at: (screened[at].candidate.complexity, at))
    }
