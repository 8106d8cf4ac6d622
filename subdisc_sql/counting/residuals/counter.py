"""Histograms of what an additive model leaves unexplained, on a table of coded rows.

The table has a row for each distinct combination of the outcome `y` and the codes, with its count
`n`, its weight `w` and a hash `h`. Weights and scores are rounded to whole numbers of a small unit,
so every sum is exact, in any order and on any engine.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from sqlglot import exp

from subdisc_sql.arrays import Flags, Floats, Ints, batched
from subdisc_sql.counting import histogram_sql as queries
from subdisc_sql.counting.coded_table import CodedTable, key
from subdisc_sql.counting.histogram_sql import flag
from subdisc_sql.counting.residuals.grid import Box, Grid
from subdisc_sql.engines.base import Engine
from subdisc_sql.queries.build import (
    Sql,
    aliased,
    all_of,
    call,
    column,
    folded,
    named,
    sql,
    union_all,
)
from subdisc_sql.sources.population import Population
from subdisc_sql.targets.base import Contrast

# So many steps make a standard deviation of a score, or a unit of log odds.
_STEPS = 256
_PROBABILITY_STEPS = 2**16
# The linear predictor that stands for infinity.
_LEFT_OUT = 2**26
# All the weights add up to about this, which leaves their products room in a double.
_TOTAL_WEIGHT = 2**30
# So many bits survive the trip through a double.
_BITS = 50
# A model's terms are added up by looking up so many of their bits at a time. It divides `_BITS`.
_TERMS_AT_ONCE = 5
# So many rows times axes times requests repay the planning of another branch.
_CELLS_WORTH_A_BRANCH = 1_000_000
_SHORT_TABLE = 200_000
# Beyond this skewness, a positive amount is fitted on its logs if they are closer to normal.
_SKEWED = 1
# Beyond this kurtosis (a normal distribution's is 3), any other mean is fitted on normal scores.
_HEAVY_TAILS = 6
# A row with no denominator still has a score, which must stay finite.
_LEAST_EXPOSURE, _LEAST_EXPOSURE_TO_EVENTS = 0.1, 0.005
_RANK_STEPS = 2**14
# A value halfway between two steps must not change sides with the last digit of a mean.
_ROUNDED = "CAST(floor(:x + 0.4999) AS BIGINT)"
# Doubles hold these sums exactly, and are quicker to add than long integers.
_WHOLE = "CAST(floor(:x + 0.4999) AS DOUBLE)"
_NO_UNIT = sql("CAST(NULL AS INTEGER)")
# Tukey's approximation of the normal quantile.
_NORMAL_SCORE = "4.91e0 * (power(u, 0.14e0) - power(1 - u, 0.14e0))"


@dataclass(frozen=True)
class ClassResponse:
    """One class against the rest, on log odds.

    `observed`, `expected` and `spread` are a row's amounts, in terms of its `y` and its model's
    linear `predictor` and probability `p`. `steps` has how many make a unit, for the weight and
    those three. `variance` is the model's for the row, in the steps of `expected`.
    """

    index: int
    expected = f"FLOOR(p * {_PROBABILITY_STEPS} + 0.4999)"
    spread = f"FLOOR(p * (1 - p) * {_PROBABILITY_STEPS} + 0.4999)"
    variance = spread
    steps = (1, 1, _PROBABILITY_STEPS, _PROBABILITY_STEPS)

    @property
    def observed(self) -> str:
        return flag(f"y = {self.index}")

    def rows(self, population: Population, grid: Grid) -> CodedTable:
        """The coded rows with `n`, `w`, `unit_key` and their class as `y`."""
        fields = {"y": column("cls"), **_unchanged("n", "w", "unit_key")}
        return CodedTable.of(population, grid.binning, extra=_unit(population)).select(fields)

    def rescaled(self, sums: Floats) -> Sql:
        return column("y")

    def unthinned(self, moments: Floats, shares: Floats) -> Floats:
        """[3, groups] of weights, totals and squares, had two classes been thinned alike."""
        positives, negatives = moments[1], moments[0] - moments[1]
        negatives *= shares[self.index] / shares[1 - self.index]
        return np.array([positives + negatives, positives, positives])


@dataclass(frozen=True)
class ScoreResponse:
    """A standardised score, with the same members as `ClassResponse`."""

    observed, expected, spread = "y", "predictor", "y * y"
    variance = str(_STEPS)
    steps = (1, _STEPS, _STEPS, _STEPS**2)

    def rows(self, population: Population, grid: Grid) -> CodedTable:
        """The coded rows with `n`, `w`, `unit_key` and their standardised score as `y`."""
        extra, weight, score = _by_exposure(population)
        coded = CodedTable.of(population, grid.binning, extra=extra | _unit(population))
        z = sql(":score / :typical", score=score, typical=population.spread.typical)
        second, third, fourth = _means(
            population, extra, weight, [sql("power(:z, :k)", z=z, k=k) for k in (2, 3, 4)]
        )
        y = sql(":z * :factor", z=z, factor=1 / math.sqrt(second or 1))
        # Logs and ranks keep the sense of a mean, but would distort a ratio or an effect.
        is_mean = population.target.is_linear
        logs = _logs(population, second) if is_mean and third > _SKEWED * second**1.5 else None
        if logs or not is_mean or fourth <= _HEAVY_TAILS * second**2:
            y = sql(_ROUNDED, x=sql(":y * :steps", y=logs or y, steps=_STEPS))
            return coded.select({"y": y, "w": weight, **_unchanged("n", "unit_key")})
        step = sql(_ROUNDED, x=sql(":z * :steps", z=z, steps=_RANK_STEPS))
        ranks = sql(
            "SELECT step, (sum(sum(n)) OVER (ORDER BY step) - sum(n) * :half) / :size AS u"
            " FROM (SELECT :step AS step, n FROM :rows) AS stepped GROUP BY step",
            half=0.5,
            size=float(population.size),
            step=step,
            rows=population.rows(extra=extra),
        )
        ranked = sql(
            "SELECT * FROM :rows JOIN :ranks ON :step = step",
            rows=coded.source,
            ranks=aliased(ranks, "ranks"),
            step=step,
        )
        y = sql(_ROUNDED, x=sql(":normal * :steps", normal=sql(_NORMAL_SCORE), steps=_STEPS))
        fields = {"y": y, "w": weight, **_unchanged("n", "unit_key")}
        return replace(coded, source=aliased(ranked)).select(fields)

    def rescaled(self, sums: Floats) -> Sql:
        """`y`, standardised anew on the rows that have these sums."""
        weight, total, _, squares = sums + 1e-12
        deviation = math.sqrt(max(squares / weight - (total / weight) ** 2, _STEPS**-2))
        return sql(_ROUNDED, x=sql("y * :factor", factor=round(1 / deviation, 3)))

    def unthinned(self, moments: Floats, shares: Floats) -> Floats:
        return moments


@dataclass(frozen=True)
class EventResponse:
    """Events in an exposure, on the log of their hazard, with the same members again."""

    observed = "y"
    expected = f"FLOOR(EXP(LEAST(predictor / {_STEPS}e0, 9)) * {_PROBABILITY_STEPS} + 0.4999)"
    spread = variance = expected
    steps = (1, _STEPS, _PROBABILITY_STEPS, _PROBABILITY_STEPS)

    def rows(self, population: Population, grid: Grid) -> CodedTable:
        """The coded rows, weighted by their exposure, with their events for each unit of it."""
        follow_up, exposure = (
            population.target.follow_up,
            population.target.exposure(population.means),
        )
        assert follow_up and exposure
        floored = sql("GREATEST(:x, :least)", x=exposure, least=_LEAST_EXPOSURE_TO_EVENTS)
        extra = {"exposure": floored, "event": follow_up.event, **_unit(population)}
        y = sql(_ROUNDED, x=sql("event * :steps / exposure", steps=_STEPS))
        fields = {"y": y, "w": sql("w * exposure"), **_unchanged("n", "unit_key")}
        return CodedTable.of(population, grid.binning, extra=extra).select(fields)

    def rescaled(self, sums: Floats) -> Sql:
        return column("y")

    def unthinned(self, moments: Floats, shares: Floats) -> Floats:
        return moments


Response = ClassResponse | ScoreResponse | EventResponse


def response_of(contrast: Contrast) -> Response:
    """How the fit sees a contrast: as a class against the rest, as events, or as a score."""
    if contrast.counts_events:
        return EventResponse()
    return ScoreResponse() if contrast.outcome is None else ClassResponse(contrast.outcome)


@dataclass(frozen=True)
class ResidualCounter:
    """Counts, for a fit, what a model leaves unexplained in each bin of the rows of a rule.

    `weight_unit` turns `w` into effective rows. `shares` is the part of each class of the whole
    population that it holds. `unmerged` is a query for the same rows with their `unit_key`, if
    they have units or weights, which merging would hide.
    """

    grid: Grid
    table: CodedTable
    length: int
    weight_unit: float
    shares: Floats
    response: Response
    unmerged: CodedTable | None = None

    @classmethod
    def of(
        cls,
        population: Population,
        grid: Grid,
        response: Response,
        effective_rows: float,
        shares: Floats,
    ) -> Self:
        """Code a sample, which holds these `shares` of each class and is worth so many rows."""
        factor = max(2 ** math.floor(math.log2(_TOTAL_WEIGHT / population.size)), 1)
        rows = response.rows(population, grid)
        sums = {
            "n": sql("CAST(sum(n) AS BIGINT)"),
            "w": sql(_WHOLE, x=sql("sum(w) * :f", f=factor * population.weight_scale)),
            "h": rows.content_hash(sql("y + :shift", shift=2**29)),
        }
        table = rows.merged(["y"], sums).materialised()
        unit = effective_rows / population.size / factor
        weight = sql("w * :f", f=factor * population.weight_scale)
        unmerged = rows.select({"w": sql(_WHOLE, x=weight), **_unchanged("y", "n", "unit_key")})
        is_needed = population.unit or population.weight
        return cls(
            grid, table, table.count(), unit, shares, response, unmerged if is_needed else None
        )

    @classmethod
    def of_scores(cls, engine: Engine, grid: Grid, table: Sql, score: Sql, share: Sql) -> Self:
        """Make a counter from a table with the codes and `n`, whose rows are one observation each.

        A row has a standardised `score` and a `share` of the total weight.
        """
        rows = CodedTable(engine, table, tuple(map(key, range(len(grid.axes)))))
        weight = sql(_WHOLE, x=sql(":share * :total", share=share, total=_TOTAL_WEIGHT))
        fields = {
            "y": sql(_ROUNDED, x=sql(":score * :steps", score=score, steps=_STEPS)),
            "n": sql("CAST(n AS BIGINT)"),
            "w": weight,
            "h": rows.content_hash(),
        }
        scored = rows.select(fields, where=sql(":w > 0", w=weight.copy())).materialised()
        length = scored.count()
        return cls(grid, scored, length, length / _TOTAL_WEIGHT, np.ones(1), ScoreResponse())

    @property
    def engine(self) -> Engine:
        return self.table.engine

    def keeping(self, kept: Sql, shares: Floats) -> Self:
        """Keep so many of each row's `n`, which come to about these shares of each class."""
        drawn = self.table.select({"kept": kept, **_unchanged("y", "n", "w", "h")})
        fields = {"n": column("kept"), "w": sql(_WHOLE, x=sql("w * (kept / n)"))}
        table = drawn.select(fields | _unchanged("y", "h"), where=sql("kept > 0")).materialised()
        return replace(
            self, table=table, length=table.count(), shares=self.shares * shares, unmerged=None
        )

    def outside(self, boxes: Sequence[Box]) -> Self:
        """Keep the rows that are in none of the boxes, with their scores standardised anew."""
        fires, sums = self.patterns(boxes)
        words = [marks(self.engine, self.grid, part) for part in batched(boxes, _BITS)]
        y = self.response.rescaled(sums[:, ~fires.any(axis=1)].sum(axis=1))
        is_outside = all_of([sql(":word = 0", word=word) for word in words])
        table = self.table.select({"y": y, **_unchanged("n", "w", "h")}, where=is_outside)
        fields = {"y": y, **_unchanged("n", "w", "unit_key")}
        unmerged = self.unmerged and self.unmerged.select(fields, where=is_outside)
        return replace(self, table=table.materialised(), unmerged=unmerged)

    def histograms(
        self, requests: Sequence[tuple[Box, int]], boxes: Sequence[Box], models: Floats
    ) -> Floats:
        found = np.zeros((4, len(requests), self.grid.binning.code_count))
        response = self.response
        amounts = ["w", self._observed, f"w * {response.expected}", f"w * {response.spread}"]
        # The table is too short for an engine to share between threads by itself.
        work = self.length * len(self.grid.axes) * len(requests)
        branches = min(self.engine.parallel_branches, 1 + work // _CELLS_WORTH_A_BRANCH)
        parts = max(branches if self.length < _SHORT_TABLE else 1, -(-len(requests) // _BITS))
        statements = []
        for part in range(min(parts, len(requests))):
            rows = self._requested(requests[part::parts], boxes, models)
            statements.append(
                queries.sums_by_unnesting(
                    rows, "TRUE", f"q * {parts} + {part}", amounts, self.table.keys
                )
            )
        places, sums = np.split(self.engine.matrix(union_all(statements)).T, [2])
        found[:, places[0].astype(int), places[1].astype(int)] = sums
        return found * self._units[:, None, None]

    def patterns(self, boxes: Sequence[Box]) -> tuple[Flags, Floats]:
        amounts = ["w", self._observed, "0", f"{self._observed} * y"]
        fires, sums = sums_by_pattern(self.engine, self.grid, self.table.source, boxes, amounts)
        return fires, sums.T * self._units[:, None]

    def products(self, by_code: Floats) -> Floats:
        """[axes, axes]: the weighted sums of products of whole numbers that each code is given."""
        fields = self._looked_up(range(len(self.grid.axes)), by_code)
        rows = aliased(sql("SELECT *, :fields FROM :table", fields=fields, table=self.table.source))
        amounts = [f"w * {each.alias}" for each in fields]
        query = queries.sums_by_unnesting(rows, "TRUE", "0 * y", amounts, self.table.keys)
        found = self.engine.matrix(query)
        sums = np.zeros((len(by_code), len(fields)))
        sums[found[:, 1].astype(int)] = found[:, 2:]
        return np.add.reduceat(sums * by_code[:, None], self.grid.binning.firsts[:-1])

    def unit_squares(
        self, axes: Sequence[int], by_code: Floats, boxes: Sequence[Box], model: Floats
    ) -> Floats:
        response = self.response
        _, of_observed, of_expected, _ = response.steps
        residual = f"w * ({response.observed} * {of_expected // of_observed} - {response.expected})"
        rows = replace(self, table=self.unmerged or self.table)._requested(
            [((), 0)], boxes, model[None]
        )
        fields = self._looked_up(axes, np.rint(by_code / np.abs(by_code).max() * _STEPS))
        pairs = [(f"r * {x}", f"v * {x} * {x}") for x in (each.alias for each in fields)]
        amounts = [each for pair in pairs for each in pair]
        by_unit = sql(
            "SELECT u, :sums FROM (SELECT n, :unit AS u, :r AS r, :v AS v, :fields FROM :rows)"
            " AS scored GROUP BY u",
            sums=[
                _text(f"SUM({x}) AS s{at}, SUM({x} * {x} / n) AS ss{at}")
                for at, x in enumerate(amounts)
            ],
            unit=column("unit_key") if self.unmerged else _NO_UNIT,
            r=_text(residual),
            v=_text(f"w * {response.variance}"),
            fields=fields,
            rows=rows,
        )
        # Each row that has no unit is one by itself.
        squares = "SUM(CASE WHEN u IS NULL THEN ss{0} ELSE s{0} * s{0} END)".format
        sums = [
            f"{squares(at)}, SUM(s{at + 1}), {squares(at + 1)}" for at in range(0, len(amounts), 2)
        ]
        query = sql("SELECT :sums FROM :units", sums=[*map(_text, sums)], units=aliased(by_unit))
        unit = self.weight_unit / of_expected
        scales = unit ** np.array([[2], [1], [2]])
        return np.asarray(self.engine.matrix(query).reshape(-1, 3).T * scales)

    def _looked_up(self, axes: Iterable[int], by_code: Floats) -> list[Sql]:
        """For each axis a field `x0`, `x1` and so on, with the whole number of the row's code."""
        binning, fields = self.grid.binning, []
        for at in axes:
            numbers = self.engine.inline_list(by_code[binning.codes(at)].astype(np.int64))
            number = call("list_extract", numbers, _text(f"{key(at)} + {1 - binning.firsts[at]}"))
            fields.append(named(sql("CAST(:x AS DOUBLE)", x=number), f"x{at}"))
        return fields

    def cross_tables(self, pairs: Sequence[tuple[int, int]]) -> list[Floats]:
        """Sum weight, total and squares in the occupied cells of each pair of axes: [3, cells]."""
        codes = self.grid.binning.code_count
        cells = [
            f"({at * codes} + {key(x)}) * {codes} + {key(y)}" for at, (x, y) in enumerate(pairs)
        ]
        amounts = ["w", self._observed, f"{self._observed} * y"]
        query = queries.sums_by_unnesting(self.table.source, "TRUE", "0 * y", amounts, cells)
        found = self.engine.matrix(query)
        sums = self.response.unthinned((found[:, 2:] * self._units[[0, 1, 3]]).T, self.shares)
        return [sums[:, found[:, 1] // codes**2 == at] for at in range(len(pairs))]

    def _requested(
        self, requests: Sequence[tuple[Box, int]], boxes: Sequence[Box], models: Floats
    ) -> Sql:
        """Give a row for each request `q` that it is in, with its model's `predictor` and `p`."""
        engine, step = self.engine, _TERMS_AT_ONCE
        used, numbers = np.unique([model for _, model in requests], return_inverse=True)
        terms = np.rint(np.minimum(models[used] * _STEPS, _LEFT_OUT)).astype(np.int64)
        # The requests' bits come first, and the model's start at a whole step.
        marked = [*(box for box, _ in requests), *[()] * (-len(requests) % step)]
        fires = np.arange(2**step) >> np.arange(step)[:, None] & 1
        parts = []
        for at in range(0, len(boxes) or 1, step):
            own = terms[:, 1 + at : 1 + at + step]
            predictors = own @ fires[: own.shape[1]] + terms[:, :1] * (at == 0)
            word, bit = divmod(len(marked) + at, _BITS)
            place = sql(
                "list_start + ((:word >> :bit) & :mask)",
                word=column(f"m{word}"),
                bit=bit,
                mask=2**step - 1,
            )
            parts.append(call("list_extract", engine.inline_list(predictors.ravel()), place))
        asked = {"q": np.arange(len(requests)), "list_start": 1 + numbers * 2**step}
        rows = sql(
            "SELECT *, :predictor AS predictor FROM (SELECT *, :words FROM :table) AS marked"
            " CROSS JOIN :requests WHERE (m0 >> q) & 1 = 1",
            predictor=folded(exp.Add, parts),
            words=_words(engine, self.grid, [*marked, *boxes]),
            table=self.table.source,
            requests=aliased(engine.inline_table(asked), "asked"),
        )
        query = (
            "SELECT *, 1 / (1 + exp(predictor / :steps)) AS p FROM :rows WHERE predictor < :most"
        )
        return aliased(sql(query, steps=-float(_STEPS), rows=aliased(rows), most=_LEFT_OUT // 2))

    @property
    def _observed(self) -> str:
        return f"w * {self.response.observed}"

    @property
    def _units(self) -> Floats:
        return self.weight_unit / np.array(self.response.steps, dtype=np.float64)


def sums_by_pattern(
    engine: Engine, grid: Grid, table: Sql, boxes: Sequence[Box], amounts: Sequence[str]
) -> tuple[Flags, Floats]:
    """Find each combination of boxes that some rows are in, and its [patterns, amounts] sums."""
    words = _words(engine, grid, boxes)
    query = sql(
        "SELECT :keys, :sums FROM (SELECT *, :words FROM :table) AS marked GROUP BY :keys",
        keys=[column(f"m{at}") for at in range(len(words))],
        sums=[_text(f"SUM({amount})") for amount in amounts],
        words=words,
        table=table,
    )
    found = engine.matrix(query)
    bits, sums = np.split(found[np.lexsort(found.T[: len(words)])], [len(words)], axis=1)
    word, bit = np.divmod(np.arange(len(boxes)), _BITS)
    return bits.astype(np.int64)[:, word] >> bit & 1 == 1, sums


def marks(engine: Engine, grid: Grid, boxes: Sequence[Box]) -> Sql:
    """Write a number with a bit for each of at most 50 boxes, set if a coded row is in it.

    Each axis has a list of the boxes that its bins allow, so the work grows with the axes alone.
    """
    every = (1 << len(boxes)) - 1
    allowed: dict[int, Ints] = {}
    for bit, box in enumerate(boxes):
        for span in box:
            by_bin = allowed.setdefault(span.axis, np.full(len(grid.axes[span.axis].sizes), every))
            by_bin ^= 1 << bit
            by_bin[span.places] ^= 1 << bit
    firsts = grid.binning.firsts
    picks = [
        call("list_extract", engine.inline_list(by_bin), _text(f"{key(at)} + {1 - firsts[at]}"))
        for at, by_bin in sorted(allowed.items())
    ]
    return folded(exp.BitwiseAnd, picks or [sql("CAST(:every AS BIGINT)", every=every)])


def _words(engine: Engine, grid: Grid, boxes: Sequence[Box]) -> list[Sql]:
    """The `marks` of any number of boxes, as the fields `m0`, `m1` and so on."""
    parts = batched(boxes, _BITS) or [boxes]
    return [named(marks(engine, grid, part), f"m{at}") for at, part in enumerate(parts)]


def _means(
    population: Population, extra: dict[str, Sql], weight: Sql, values: Sequence[Sql]
) -> list[float]:
    means = [sql("sum(:w * :x) / sum(:w)", w=weight, x=each) for each in values]
    query = sql("SELECT :means FROM :rows", means=means, rows=population.rows(extra=extra))
    return [float(each) for each in population.engine.rows(query)[0]]


def _logs(population: Population, second: float) -> Sql | None:
    """The standardised log of an amount, if a lognormal distribution fits better than a normal.

    The effects on such an amount tend to multiply, and on its own scale every two drivers would
    seem to interact. `second` is its variance, in squares of the typical score.
    """
    target = population.target
    if target.lowest < 0 or not (mean := target.overall(population.everything)):
        return None
    factor = target.unit / mean
    log = sql("ln(GREATEST(1 + score * :factor, 1e-12))", factor=factor)
    is_zero = sql("CASE WHEN :log < -20 THEN 1e0 ELSE 0e0 END", log=log)
    powers = [sql("power(:log, :k)", log=log, k=k) for k in (1, 2, 3, 4)]
    zeros, centre, squares, cubes, fourths = _means(population, {}, sql("w"), [is_zero, *powers])
    variance = squares - centre**2
    fourth = fourths - 4 * centre * cubes + 6 * centre**2 * squares - 3 * centre**4
    # With the Jacobian, as Box and Cox compare two scales.
    is_closer = variance * math.exp(2 * centre) < second * (population.spread.typical * factor) ** 2
    if zeros or not is_closer or not 0 < fourth <= _HEAVY_TAILS * variance**2:
        return None
    return sql("(:log - :centre) * :factor", log=log, centre=centre, factor=variance**-0.5)


def _by_exposure(population: Population) -> tuple[dict[str, Sql], Sql, Sql]:
    """The extra fields of the rows, and from them each row's weight and score.

    A row weighs what it says about the estimate, and has its score per unit of that. Otherwise
    the long stays within a dear segment would seem to be dearer still.
    """
    if (exposure := population.target.exposure(population.means)) is None:
        return {}, sql("w"), sql("score")
    floored = sql("GREATEST(:exposure, :least)", exposure=exposure, least=_LEAST_EXPOSURE)
    return {"exposure": floored}, sql("w * exposure"), sql("score / exposure")


def _unit(population: Population) -> dict[str, Sql]:
    return {"unit_key": population.unit.key if population.unit else _NO_UNIT}


def _unchanged(*names: str) -> dict[str, Sql]:
    return {name: column(name) for name in names}


def _text(expression: str) -> Sql:
    return exp.Var(this=expression)
