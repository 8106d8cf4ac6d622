"""Samples of a large table, for choosing rules that are then counted on all its rows.

Rows are picked by a hash of their unit or else of their content, worked out by arithmetic, so that
a sample is the same in any row order and on any engine. Equal rows are taken or left together.
"""

import math
import random
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from sqlglot import exp

from subdisc_sql.arrays import Floats
from subdisc_sql.columns import Kind
from subdisc_sql.counting.coded_table import HASH_MODULUS
from subdisc_sql.counting.features.profile import Categories, Histogram, Profile
from subdisc_sql.counting.features.profile_sql import as_number
from subdisc_sql.counting.residuals.counter import ResidualCounter, Response
from subdisc_sql.counting.residuals.grid import Grid
from subdisc_sql.engines.base import Engine
from subdisc_sql.model.units import Unit
from subdisc_sql.progress import progress_log
from subdisc_sql.queries.build import Sql, call, case, column, folded, literal, sql
from subdisc_sql.sources.population import Population
from subdisc_sql.sources.scratch_rows import copied_rows, merged_rows

# A sample has this many rows times the root of the population's: 200,000 of a million.
_ROWS_PER_ROOT = 200
_LARGEST_SHARE = 0.5
# Allowing for equal rows, it is worth at least so many independent ones.
_FEWEST_INDEPENDENT = 50_000
# Whole units are drawn if it then has this many. Of fewer, it takes some rows of each, as every
# unit that it left out would cost evidence that more rows of the others cannot give.
_FEWEST_UNITS = 2000
# It grows until one condition alone would gain this many nats, or it has so many cells.
AMPLE_EVIDENCE = 1200
_MOST_CELLS = 40_000_000
# Beyond this share of the population's information, more rows add little.
_MOST_INFORMATION = 0.8
# More rows would bear out no readable rule that these do not, and would swamp the fit's ridge.
_MOST_EFFECTIVE_ROWS = 1e7

# With these, the hash's sum stays within 63 bits.
_MOST_HASHED, _STEPS = 40, 2**24
_TEXTS_HASHED = 32
_BUCKETS = 1024
# Cells are drawn in so many buckets of their hash.
_CELL_BUCKETS = 2**16

# The share of each class in a sample of so many rows.
_Shares = Callable[[Population, float], Floats]


@dataclass(frozen=True)
class Sample:
    """Some rows of a population: about these `shares` of each class.

    `design_effect` is how many of them it takes to say as much as one independent row, since
    equal rows were drawn together.
    """

    population: Population
    shares: Floats
    design_effect: float = 1.0

    @classmethod
    def whole(cls, population: Population) -> Self:
        return cls(population, np.ones(population.class_count))

    @property
    def effective_rows(self) -> float:
        """How many independent rows of equal weight it is taken for."""
        kish = float(self.population.totals.effective().sum())
        return min(kish / self.design_effect, _MOST_EFFECTIVE_ROWS)

    def coded(self, grid: Grid, response: Response) -> ResidualCounter:
        return ResidualCounter.of(self.population, grid, response, self.effective_rows, self.shares)


def draw_sample(
    population: Population, profile: Profile, names: Collection[str], evidence: float = math.inf
) -> Sample:
    """Put these columns of some rows into a scratch table, unless that would save little.

    `evidence` is the log-likelihood ratio of the best single condition. The less it is, the
    larger the sample. Of a table that is there several times over, it has the originals.
    """
    sample = _chosen_rows(population, profile, len(names), evidence)
    if (copies := population.copies) > 1:
        drawn = replace(sample.population, unit=None, centre=population.means)
        design_effect = max(round(sample.design_effect / copies, 2), 1)
        return Sample(merged_rows(drawn, names, copies), sample.shares / copies, design_effect)
    if sample.population is population:
        return sample
    return replace(sample, population=copied_rows(sample.population, names))


def _chosen_rows(population: Population, profile: Profile, width: int, evidence: float) -> Sample:
    size, copies = population.size, population.copies
    least, most = _ROWS_PER_ROOT * math.sqrt(size * copies), _LARGEST_SHARE * size

    def rows_for(shares_of: _Shares, evidence: float) -> float:
        needed = _rows_for(population, shares_of, evidence, least)
        return max(least, min(needed, copies * _MOST_CELLS / width))

    if rows_for(_shares, evidence / copies) > most:
        return Sample.whole(population)
    progress_log.info("Drawing a sample")
    content = _content_hash(population, profile)
    wanted = rows_for(_one_share, evidence)
    unit = population.unit if copies == 1 else None
    if unit and _count_units(population, unit) * wanted / size >= _FEWEST_UNITS:
        if wanted > most:
            return Sample.whole(population)
        # Rows without a key that cannot be told apart are all kept.
        draw = sql("COALESCE(:unit, :row)", unit=unit.hash, row=content or literal(0))
        shares = _one_share(population, wanted)
        return Sample(_drawn(population, draw, shares), shares)
    if content is None:
        return Sample.whole(population)
    design_effect = _design_effect(population, content)
    wanted = max(rows_for(_shares, evidence / design_effect), design_effect * _FEWEST_INDEPENDENT)
    if wanted > most:
        return Sample.whole(population)
    shares = _shares(population, wanted)
    # With a unit, each rule's own design effect is counted on the sample.
    return Sample(_drawn(population, content, shares), shares, 1 if unit else design_effect)


def _drawn(population: Population, draw: Sql, shares: Floats) -> Population:
    """The rows whose `draw`, a number below `HASH_MODULUS`, is within their class's share."""
    limits = [literal(round(share * HASH_MODULUS)) for share in shares.tolist()]
    limit = case([*zip(population.class_tests[:-1], limits, strict=False)], limits[-1])
    is_drawn = sql(":h < :limit", h=draw, limit=limit)
    return population.restricted(is_drawn, same_mean=True)


def _count_units(population: Population, unit: Unit) -> float:
    """Kish's number of units, which is smaller than their count where their sizes differ."""
    query = sql(
        "SELECT sum(CASE WHEN u IS NULL THEN size ELSE size * size END) FROM"
        " (SELECT u, CAST(sum(n) AS DOUBLE) AS size FROM :rows GROUP BY u) AS units",
        rows=population.rows(extra={"u": unit.key}),
    )
    return population.size**2 / float(population.engine.rows(query)[0][0])


def _shares(population: Population, rows: float) -> Floats:
    """One share for all classes, but more of any that would have few rows."""
    favoured = population.target.sample_shares(population.totals.rows, rows / 2)
    return np.maximum(favoured, rows / population.size)


def _one_share(population: Population, rows: float) -> Floats:
    """The same share for all classes, as a unit may have rows of each."""
    return np.full(population.class_count, rows / population.size)


def _rows_for(population: Population, shares_of: _Shares, evidence: float, rows: float) -> float:
    """So many rows, doubled until they keep ample evidence."""
    largest = np.argsort(population.totals.rows, kind="stable")[-2:]
    sizes = np.maximum(population.totals.rows[largest], 1)
    while rows < population.size:
        kept = sizes * shares_of(population, rows)[largest]
        information = (1 / sizes).sum() / (1 / kept).sum()
        if information * evidence >= AMPLE_EVIDENCE or information >= _MOST_INFORMATION:
            break
        rows *= 2
    return rows


def _content_hash(population: Population, profile: Profile) -> Sql | None:
    """A number below `HASH_MODULUS`, from the columns that best tell rows apart, if they can."""
    ranked = sorted(profile.columns, key=lambda each: -_entropy(each))
    factors, entropy, originals = random.Random(0), 0.0, population.size / population.copies
    terms = [literal(2**31 + factors.getrandbits(31))]
    for each in ranked:
        # Columns that go together say less than their sum, hence the margin.
        if len(terms) == _MOST_HASHED or entropy > 1.5 * math.log(originals):
            break
        if (number := _as_whole_number(population, each)) is not None:
            terms.append(sql(":x * :factor", x=number, factor=2**31 + factors.getrandbits(31)))
            entropy += _entropy(each)
    if entropy < math.log(_FEWEST_INDEPENDENT):
        return None
    return sql(":total % :modulus", total=folded(exp.Add, terms), modulus=HASH_MODULUS)


def _entropy(profile: Categories | Histogram) -> float:
    """Minus the log of the chance that two rows agree."""
    sizes = np.sort(np.append(profile.counts.sum(axis=1), profile.missing.sum()))
    if isinstance(profile, Categories):
        sizes = np.append(sizes[-_TEXTS_HASHED:], sizes[:-_TEXTS_HASHED].sum())
    return round(-math.log(((sizes / max(sizes.sum(), 1e-300)) ** 2).sum() or 1), 6)


def _as_whole_number(population: Population, profile: Categories | Histogram) -> Sql | None:
    """A column as a number from 0 to `_STEPS`, which is never missing."""
    source, value = profile.column, column(profile.column.name)
    if source.kind is Kind.TEXT and isinstance(profile, Categories) and profile.values:
        commonest = np.argsort(-profile.counts.sum(axis=1).round(6), kind="stable")[:_TEXTS_HASHED]
        texts = [str(profile.values[at]) for at in commonest]
        return sql("COALESCE(:place, 0)", place=population.engine.position_among(source, texts))
    if source.kind in (Kind.BOOLEAN, Kind.HAS):
        return sql("CASE WHEN :x THEN 1 ELSE 0 END", x=value)
    if not isinstance(profile, Histogram):
        return None
    finite = [float(each) for each in (*profile.lows, *profile.highs) if math.isfinite(each)]
    low, high = min(finite, default=0.0), max(finite, default=0.0)
    if not 1e-290 < high - low < math.inf:
        return None
    return sql(
        "CASE WHEN :x BETWEEN :low AND :high"
        " THEN CAST(floor((:x - :low) * :scale + :nudge) AS BIGINT) ELSE 0 END",
        x=sql("CAST(:x AS DOUBLE)", x=as_number(value, source.kind)),
        low=low,
        high=high,
        scale=_STEPS / (high - low),
        # A value on a step must not change sides with the last digit of an engine's conversion.
        nudge=0.4999,
    )


def _design_effect(population: Population, content: Sql) -> float:
    """How many rows share a row's hash, on average. That inflates the variance of any bucket."""
    bucket = sql(":h % :buckets", h=content, buckets=_BUCKETS)
    rows = population.rows(extra={"bucket": bucket})
    found = population.engine.matrix(
        sql("SELECT bucket, sum(n) FROM :rows GROUP BY bucket", rows=rows)
    )
    sizes = np.bincount(found[:, 0].astype(np.int64), found[:, 1], _BUCKETS)
    return max(round(float(sizes.var() / sizes.mean()), 2), 1)


def thinned(rows: ResidualCounter, shares: Floats) -> ResidualCounter:
    """About this share of each class's coded rows. A score has one share for all rows.

    They need not be whole units: rules only take shape on them, and are chosen and tested on more.
    """
    steps = [literal(round(share * 2**30)) for share in shares.tolist()]
    by_class = case([(literal(at), x) for at, x in enumerate(steps)], steps[0], subject=sql("y"))
    kept = sql(
        "floor(n * (:share / :whole) + h * h % :p / :modulus)",
        share=by_class,
        whole=2.0**30,
        p=HASH_MODULUS,
        modulus=float(HASH_MODULUS),
    )
    return rows.keeping(kept, shares)


def survey_cells(
    engine: Engine, rows: Sql, digest: Sql, crowded_share: float
) -> tuple[float, list[int]]:
    """About how many hashes some rows have, and the buckets with over this share of the rows."""
    # Every 64th bucket tells how many there are.
    query = sql(
        "SELECT h % :buckets, sum(n), count(DISTINCT CASE WHEN h % 64 = 0 THEN h END)"
        " FROM (SELECT n, :digest AS h FROM :rows) AS hashed GROUP BY h % :buckets",
        buckets=_CELL_BUCKETS,
        digest=digest,
        rows=rows,
    )
    buckets, sizes, cells = engine.matrix(query).T
    crowded = np.sort(buckets[sizes > crowded_share * sizes.sum()])
    return max(64 * float(cells.sum()), 1), crowded.astype(int).tolist()


def is_cell_drawn(digest: Sql, share: float, crowded: Sequence[int] = ()) -> Sql:
    """A test for the rows of this share of the cells, and for those in the `crowded` buckets."""
    if share >= 1:
        return sql("TRUE")
    return sql(
        ":bucket < :end" + " OR :bucket IN (:crowded)" * bool(crowded),
        bucket=sql(":digest % :buckets", digest=digest, buckets=_CELL_BUCKETS),
        end=math.ceil(share * _CELL_BUCKETS),
        crowded=[literal(each) for each in crowded],
    )


def random_rows(population: Population, share: float) -> Population:
    """About this share of the rows in a scratch table, each drawn by itself.

    Which ones hangs on their order and on the engine, so they serve only as a screen.
    """
    draw = call("hash", population.relation.row_id or sql("random()"))
    is_drawn = sql("abs(:draw % :steps) < :end", draw=draw, steps=2**20, end=round(share * 2**20))
    names = [each.name for each in population.relation.columns]
    return copied_rows(population.restricted(is_drawn, same_mean=True), names)
