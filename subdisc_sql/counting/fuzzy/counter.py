"""Sigma-counts for the fuzzy learners and searches: premises in, sums of memberships out."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from sqlglot import exp

from subdisc_sql.arrays import Floats, Ints, batched
from subdisc_sql.counting.bitmap.index import Covers
from subdisc_sql.counting.bitmap.subgroup_stats import SubgroupStats
from subdisc_sql.counting.fuzzy import fuzzy_sql
from subdisc_sql.counting.fuzzy.positions import FuzzyGrid, FuzzyRows, Premise, premise_of
from subdisc_sql.model.options import Options
from subdisc_sql.queries.build import Sql, column, folded, literal, named, sql
from subdisc_sql.results.rule_set import TNorm
from subdisc_sql.results.segment import FuzzyCounts
from subdisc_sql.sources.population import Population

# Sums of doubles vary in their last digits with the order of the rows. Decisions must not.
_SHARE_DIGITS = 10


@dataclass(frozen=True)
class SigmaCounts:
    """The sigma-count of some fuzzy sets, and of their intersections with each class.

    `by_class` has one more axis than `size`. Only crisp classes add up to the size.
    """

    size: Floats
    by_class: Floats

    @classmethod
    def stacked(cls, each: Sequence["SigmaCounts"], classes: int) -> "SigmaCounts":
        by_class = np.array([counts.by_class for counts in each]).reshape(len(each), classes)
        return cls(np.array([counts.size for counts in each]), by_class)

    @cached_property
    def truths(self) -> Floats:
        """The subsethood in each class: 0 for an empty set."""
        sizes = np.where(self.size > 0, self.size, 1)
        return np.round(self.by_class / sizes[..., None], _SHARE_DIGITS)

    def joined(self, runs: Ints) -> "SigmaCounts":
        """Add up the counts of all cells over `runs`, which is [..., first and last cell]."""
        first, last = runs[..., 0], runs[..., 1]

        def sums(values: Floats) -> Floats:
            if np.array_equal(first, last):
                return np.asarray(values[first])
            before = np.cumsum(values, axis=0) - values
            return np.asarray(np.round(before[last] - before[first] + values[last], 5))

        return SigmaCounts(sums(self.size), sums(self.by_class))

    def __getitem__(self, index: Any) -> "SigmaCounts":
        return SigmaCounts(np.asarray(self.size[index]), self.by_class[index])


@dataclass(frozen=True)
class FuzzyCounter:
    """Takes sigma-counts over `rows`: the `population`'s, with weights multiplied by `scale`.

    `extended` keeps what `extend` found for each sorted premise, to spare `count` the work.
    """

    rows: FuzzyRows
    population: Population
    scale: float
    has_fuzzy_classes: bool = False
    extended: dict[Premise, SigmaCounts] = field(default_factory=dict)

    @classmethod
    def of(cls, population: Population, cells: FuzzyGrid, t_norm: TNorm) -> Self:
        """Encode the population. Weights add up to the effective sample size, as evidence does."""
        scale = population.effective_scale
        rows = FuzzyRows.of(population, cells, t_norm, scale)
        return cls(rows, population, scale, bool(population.target.degrees))

    @cached_property
    def everything(self) -> SigmaCounts:
        return self.count([()])[0]

    @property
    def rows_per_count(self) -> float:
        return self.population.size / float(self.everything.size)

    @property
    def is_crisp(self) -> bool:
        """Whether every degree, of a cell or of a class, is 0 or 1."""
        return not self.has_fuzzy_classes and bool(self.rows.cells.is_crisp.all())

    @property
    def counts_whole_rows(self) -> bool:
        """Whether every sum is an integer, so that differences of them are exact."""
        return self.is_crisp and not self.population.weight

    def count(self, premises: Sequence[Premise]) -> SigmaCounts:
        """Count the premises, in one statement at most."""
        known = {premise: self._recalled(premise) for premise in premises}
        unknown = [premise for premise, counts in known.items() if counts is None]
        found = self._counts(self.rows.by_premise(unknown, self._sums))
        counted = {premise: found[at] for at, premise in enumerate(unknown)}
        return SigmaCounts.stacked([known[p] or counted[p] for p in premises], self.rows.classes)

    def extend(
        self, premises: Sequence[Premise], alpha: float = 0, *, within_cut: bool = False
    ) -> tuple[SigmaCounts, SigmaCounts]:
        """Count every premise with every cell, as [premises, cells], in one statement.

        In the second result, degrees below `alpha` count as 0. With `within_cut`, both leave out
        the rows that meet the premise itself to less than that.
        """

        def sums(degree: Sql) -> list[Sql]:
            return self._sums(degree) + (
                self._sums(fuzzy_sql.alpha_cut(degree, alpha)) if alpha else []
            )

        cells = self.rows.cells
        shape = len(premises), len(cells.axis_sizes)
        pairs = np.indices(shape).reshape(2, -1).T
        by_pair = self.rows.by_cell(premises, pairs, sums, alpha if within_cut else 0)
        found = by_pair.reshape(*shape, *by_pair.shape[1:])[:, cells.axis_of, cells.place_of]
        whole, cut = map(self._counts, np.split(found, 2, axis=-1) if alpha else (found, found))
        if not within_cut:
            self.extended.update({tuple(sorted(p)): whole[at] for at, p in enumerate(premises)})
        return whole, cut

    def extend_by_difference(
        self, premise: Premise, whole: Premise, rest: list[Premise]
    ) -> SigmaCounts:
        """Extend a premise whose rows are those of an extended one, less some others'."""
        counts, *parts = (self.extended[tuple(sorted(each))] for each in (whole, *rest))
        self.extended[tuple(sorted(premise))] = found = SigmaCounts(
            counts.size - sum(part.size for part in parts),
            counts.by_class - sum(part.by_class for part in parts),
        )
        return found

    def confined_to(self, premises: Sequence[Premise]) -> Self:
        """Make a counter for parts of these premises alone, which is quicker if they are crisp."""
        selectors = sorted({each for premise in premises for each in premise})
        are_crisp = [self.rows.cells.is_crisp[each.first] for each in selectors]
        if self.has_fuzzy_classes or not (are_crisp and all(are_crisp)):
            return self
        return replace(self, rows=self.rows.merged_for(selectors))

    def without(self, premise: Premise, alpha: float) -> Self:
        """Make a counter of the rows that meet the premise to less than `alpha`, or not at all."""
        query = fuzzy_sql.uncovered(self.rows.source, self.rows.degree(premise), alpha)
        return replace(self, rows=self.rows.derived(query), extended={})

    def figures(self, rule: SigmaCounts, class_index: int) -> FuzzyCounts:
        """A rule's sigma-counts, as they are reported."""
        positives = float(rule.by_class[class_index])
        return FuzzyCounts(
            size=round(float(rule.size) * self.rows_per_count, 6),
            positives=round(positives * self.rows_per_count, 6),
            support=round(positives / float(self.everything.size), _SHARE_DIGITS),
            confidence=float(rule.truths[class_index]),
        )

    def _recalled(self, premise: Premise) -> SigmaCounts | None:
        for at, (first, last) in enumerate(premise):
            if by_cell := self.extended.get(tuple(sorted(premise[:at] + premise[at + 1 :]))):
                run = by_cell[first : last + 1]
                return SigmaCounts(run.size.sum().round(9), run.by_class.sum(axis=0).round(9))
        return None

    def _sums(self, degree: Sql) -> list[Sql]:
        fuzzy_classes = self.rows.classes if self.has_fuzzy_classes else 0
        return fuzzy_sql.sigma_counts(degree, fuzzy_classes, self.rows.t_norm)

    def _counts(self, sums: Floats) -> SigmaCounts:
        """Read sums whose last axes are the crisp class and the aggregates of `_sums`."""
        by_class = sums[..., 1:].sum(axis=-2) if self.has_fuzzy_classes else sums[..., 0]
        return SigmaCounts(sums[..., 0].sum(axis=-1).round(9), by_class.round(9))


# A bid is one 32-bit integer: the strength of the vote, then a byte for its class.
_STRENGTHS = 2**22
_CLASS_CODES = 256

_BIDS = """SELECT id, CAST(cls AS SMALLINT) AS cls, w, CAST(premise AS SMALLINT) AS bidder,
    CAST(floor(m * strength) AS INTEGER) * :codes + code AS bid FROM :fired"""
# The bids for the rows that the last rule has just won, and whether they beat that one too.
_CHANGES = """SELECT bidder, cls, earlier & :byte, CAST(bid > best AS INTEGER), sum(w)
    FROM :bids JOIN (
        SELECT id AS won, max(CASE WHEN bidder <> :last THEN bid ELSE 0 END) AS earlier,
            max(bid) AS best
        FROM :bids WHERE bidder IN (:chosen) GROUP BY id
    ) AS held ON won = id
    WHERE best > earlier AND bid > earlier GROUP BY 1, 2, 3, 4"""


class Contest:
    """Tracks which rule fires strongest on each row, by a scratch table of every rule's bids.

    `takeovers` holds the rows that each rule would win from the `chosen` ones, as [rules, true
    class, predicted class so far]. The last prediction stands for no chosen rule firing.
    """

    def __init__(self, rows: FuzzyRows, premises: Sequence[Premise], votes: Floats) -> None:
        """Bid each rule's largest vote times its firing degree. `votes` is [rules, classes]."""
        rules, self._classes = votes.shape
        self._engine, self._predictions = rows.engine, votes.argmax(axis=1)
        fired = rows.fired(
            premises,
            ["id", "cls", "w"],
            strength=(votes.max(axis=1) * _STRENGTHS).astype(np.int64),
            code=self._classes - self._predictions,
        )
        self._bids = self._engine.materialise(sql(_BIDS, codes=_CLASS_CODES, fired=fired))
        query = "SELECT bidder, cls, sum(w) FROM :bids GROUP BY bidder, cls"
        found = self._engine.matrix(sql(query, bids=self._bids.copy()))
        rule, cls = found[:, :2].astype(int).T
        self.chosen: list[int] = []
        self.takeovers = np.zeros((rules, self._classes, self._classes + 1))
        self.takeovers[rule, cls, -1] = found[:, 2]

    def choose(self, winner: int) -> None:
        """Add a rule to the chosen ones, counting again only the rows that change hands."""
        self.chosen.append(winner)
        query = sql(
            _CHANGES,
            bids=self._bids.copy(),
            byte=_CLASS_CODES - 1,
            last=winner,
            chosen=[literal(rule) for rule in self.chosen],
        )
        found = self._engine.matrix(query)
        rule, cls, code, still_wins = found[:, :4].astype(int).T
        np.subtract.at(self.takeovers, (rule, cls, self._classes - code), found[:, 4])
        np.add.at(self.takeovers, (rule, cls, self._predictions[winner]), found[:, 4] * still_wins)
        np.maximum(self.takeovers, 0, out=self.takeovers)


_SECONDS_PER_ROW = 2e-9
_MOST_SUMS_AT_ONCE = 1_000_000

# The cells of a parent, and an axis.
_Family = tuple[tuple[int, ...], int]


class _FamilySums:
    """Sums of some amounts over some rows. Each statement counts whole families, a parent with
    every cell of an axis, and they are remembered, as siblings are soon asked for."""

    def __init__(self, rows: FuzzyRows, source: Sql, where: Sql, factors: Sequence[Sql]) -> None:
        distinct = list(dict.fromkeys(factors))
        self._factor_of = [distinct.index(factor) for factor in factors]
        self._names = [f"a{at}" for at in range(len(distinct))]
        amounts = [
            named(sql("w * :factor", factor=factor), name)
            for name, factor in zip(self._names, distinct, strict=True)
        ]
        query = "SELECT t.*, :amounts FROM :source WHERE :where"
        self.rows = rows.derived(
            sql(query, amounts=amounts, source=source, where=where), self._names
        )
        self._families: dict[_Family, Floats] = {}

    def sums(self, itemsets: Ints) -> Floats:
        """Sum over each itemset, as [itemsets, factors]."""
        if not itemsets.size:
            whole = self.rows.by_premise([()], self._aggregates)[0].sum(axis=0)
            return np.tile(whole[self._factor_of], (len(itemsets), 1))
        cells, ordered = self.rows.cells, np.sort(itemsets, axis=1)
        last = ordered[:, -1]
        parents = map(tuple, ordered[:, :-1].tolist())
        families = list(zip(parents, cells.axis_of[last].tolist(), strict=True))
        unknown = sorted(set(families) - self._families.keys())
        size = max(_MOST_SUMS_AT_ONCE // (int(cells.axis_sizes.max()) * self.rows.classes), 1)
        for batch in batched(unknown, size):
            self._count(batch)
        places = zip(families, cells.place_of[last].tolist(), strict=True)
        found = np.array([self._families[family][place] for family, place in places])
        return found[:, self._factor_of]

    def _count(self, families: Sequence[_Family]) -> None:
        parents: dict[tuple[int, ...], int] = {}
        pairs = [(parents.setdefault(parent, len(parents)), axis) for parent, axis in families]
        premises = [premise_of(parent) for parent in parents]
        found = self.rows.by_cell(premises, np.array(pairs), self._aggregates).sum(axis=2)
        self._families.update(zip(families, found, strict=True))

    def _aggregates(self, degree: Sql) -> list[Sql]:
        return [sql("sum(:a * :m)", a=column(name), m=degree.copy()) for name in self._names]


class FuzzyStats(SubgroupStats):
    """Gives the subgroup searches sigma-counts in place of row counts. An item is a cell.

    A positive has been covered as often as its degrees in the chosen rules add up to, and is
    fresh as far as the largest of them falls short of 1.
    """

    def __init__(self, rows: FuzzyRows, covers: Covers, class_index: int, options: Options) -> None:
        self._rows = rows
        self._covers = covers
        self._population = covers.counter.population
        self._class_index = class_index
        self._options = options
        self._weighed: tuple[int, _FamilySums] | None = None

    @property
    def round(self) -> int:
        return len(self._covers.chosen)

    @property
    def seconds_each(self) -> tuple[float, float]:
        sizes = self._population.totals.against_rest(self._class_index).rows
        positives, negatives = (_SECONDS_PER_ROW * (sizes + 1000)).tolist()
        return positives, negatives

    def positives(self, itemsets: Ints) -> Floats:
        if self._weighed is None or self._weighed[0] != self.round:
            if self._weighed:
                self._weighed[1].rows.drop()
            self._weighed = self.round, self._for()
        return self._weighed[1].sums(itemsets)

    def negatives(self, itemsets: Ints) -> Floats:
        return self._against.sums(itemsets)

    def _for(self) -> _FamilySums:
        source, factor, fresh = self._rows.source, literal(1), literal(1)
        if self._covers.chosen:
            degrees = [self._rows.degree(premise_of(each)) for each in self._covers.chosen]
            source, fresh = fuzzy_sql.with_covers(source, degrees), sql("1 - most")
            factor = sql(
                "CASE WHEN times > :limit THEN 0 ELSE :weight END",
                limit=self._options.max_covers + 1e-9,
                weight=sql("1 / (1 + times)")
                if self._options.weighting == "additive"
                else sql("power(:gamma, times)", gamma=float(self._options.gamma)),
            )
        far, fresh = self._far(factor), self._far(fresh)
        is_positive = sql("cls = :k", k=self._class_index)
        return _FamilySums(self._rows, source, is_positive, [factor, far, literal(1), fresh])

    @cached_property
    def _against(self) -> _FamilySums:
        is_negative = sql("cls <> :k", k=self._class_index)
        return _FamilySums(self._rows, self._rows.source, is_negative, [literal(1), self._far()])

    def _far(self, factor: Sql | None = None) -> Sql:
        """A factor times the target's distance. Equal products are summed only once."""
        factors = [x for x in (factor, self._population.target.distance) if x and x != literal(1)]
        return folded(exp.Mul, factors) if factors else literal(1)
