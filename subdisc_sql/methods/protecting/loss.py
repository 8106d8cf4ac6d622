"""What a recipe costs an analyst: in each column, between columns, and in a model of the secret."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

from subdisc_sql.arrays import Floats
from subdisc_sql.columns import Column, Kind
from subdisc_sql.engines.base import Engine
from subdisc_sql.inference.cross_validation import FoldAssignment
from subdisc_sql.methods.auditing.contingency import Factor, quantity
from subdisc_sql.methods.auditing.range_labels import RangeLabels
from subdisc_sql.methods.auditing.release import released_rows
from subdisc_sql.methods.auditing.scorecards import count_pairs, fit_scorecard, usable_factors
from subdisc_sql.methods.auditing.sensitive import find_secrets
from subdisc_sql.methods.auditing.surface import attack_surface
from subdisc_sql.methods.auditing.survey import Survey
from subdisc_sql.methods.protecting import limits
from subdisc_sql.methods.protecting.cells import degrees_of_freedom, mutual_information
from subdisc_sql.methods.protecting.recipe import Draft
from subdisc_sql.methods.protecting.recoding import Form, Recoding
from subdisc_sql.queries.build import Sql, column, literal, sql, union_all, without_nan
from subdisc_sql.results.audit import IdentifierKind
from subdisc_sql.results.protection import Action, Association, Change, Distribution, Explained
from subdisc_sql.sources.population import Population


@dataclass(frozen=True)
class BeforeAndAfter:
    """The `rows` of a draft in a scratch table, beside the `originals` of some columns."""

    draft: Draft
    rows: Population
    originals: Mapping[str, Column]

    @classmethod
    def of(cls, draft: Draft, names: Collection[str]) -> "BeforeAndAfter":
        source = draft.relation
        copies = {x.name: source.unused_name(f"before{at}") for at, x in enumerate(source.columns)}
        relation = draft.materialised({copies[name]: source.column(name) for name in names})
        rows = released_rows(relation, draft.options_of(draft.releases[0]))
        return cls(draft, rows, {name: relation.column(copies[name]) for name in names})

    def changes(self, identifiers: Mapping[str, IdentifierKind]) -> tuple[Change, ...]:
        relation, own = self.rows.relation, self.draft.recodings
        pairs = [
            (_comparable(before), _comparable(relation.column(name)) if name in own else _NOTHING)
            for name, before in self.originals.items()
        ]
        found = information(relation.engine, relation.source, [*((x, x) for x, _ in pairs), *pairs])
        before, after = found[: len(pairs)], found[len(pairs) :]
        return tuple(
            Change(
                name,
                _action(own.get(name), blanks),
                values,
                left,
                blanks,
                round(kept / whole, 9) if whole > 1e-12 else 1.0,
                identifiers.get(name),
            )
            for name, (whole, values, _), (kept, left, blanks) in zip(
                self.originals, before, after, strict=True
            )
        )

    def distributions(self, changes: Sequence[Change]) -> Iterator[Distribution]:
        """Of each column that changed, and is still there."""
        for change in changes:
            if change.action not in ("unchanged", "dropped"):
                before, after = (
                    self.originals[change.column],
                    self.rows.relation.column(change.column),
                )
                if before.kind.is_number:
                    yield from self._of_number(before, after)
                else:
                    yield from self._of_labels(before, after)

    def _of_number(self, before: Column, after: Column) -> Iterator[Distribution]:
        """An analyst reckons with the middle of a band. Two open ends have none."""
        number = quantity(after)
        if after.kind is Kind.TEXT:
            sizes = Survey(self.rows).commonest([after])[after.name]
            ranges = RangeLabels.of(after, sizes)
            number = ranges.number if ranges and len(ranges.middles) > 2 else _NOTHING
        true = sql("CASE WHEN abs(:x) < 1e100 THEN :x END", x=quantity(before))
        left = sql("CASE WHEN :y IS NOT NULL THEN :x END", x=true, y=_comparable(after))
        query = sql(
            "SELECT avg(x), stddev_pop(x), avg(y), stddev_pop(y), avg(z)"
            " FROM :rows WHERE x IS NOT NULL",
            rows=self.rows.rows(
                extra={"x": true, "y": sql("CAST(:y AS DOUBLE)", y=number), "z": left}
            ),
        )
        [(mean, spread, new_mean, new_spread, unblanked)] = self.rows.engine.rows(query)
        if unblanked is not None:
            yield Distribution(after.name, "mean", mean, new_mean, unblanked - mean)
            yield Distribution(after.name, "standard deviation", spread, new_spread)

    def _of_labels(self, before: Column, after: Column) -> Iterator[Distribution]:
        """The share of the commonest released label, and of the commonest value within it."""
        query = """SELECT max(n) / max(total), max(of_label) / max(unblanked) FROM (
            SELECT *, sum(n) OVER () AS total, sum(n) OVER (PARTITION BY label) AS of_label,
                   sum(CASE WHEN label IS NOT NULL THEN n END) OVER () AS unblanked
            FROM (SELECT x, label, CAST(count(*) AS DOUBLE) AS n FROM :rows WHERE x IS NOT NULL
                  GROUP BY x, label) AS cells) AS margins WHERE label IS NOT NULL"""
        extra = {"x": _comparable(before), "label": sql("CAST(:x AS TEXT)", x=_comparable(after))}
        [(share, new_share)] = self.rows.engine.rows(sql(query, rows=self.rows.rows(extra=extra)))
        if share is not None:
            yield Distribution(after.name, "share of the commonest value", share, new_share)

    def relationships(
        self, left_out: Collection[str], with_secrets: bool
    ) -> tuple[list[Association], list[Explained]]:
        """The source's strongest associations, and how well its columns explain each secret."""
        rows, relation = self._sample(), self.rows.relation
        private = [relation.column(name) for name in self.draft.recipe.sensitive]
        released = {x: relation.column(x) for x in self.originals if x in self.draft.recodings}
        originals = {x: y for x, y in self.originals.items() if x in released or x not in left_out}
        shown = {each.name: each for each in private if with_secrets}
        before, after = (self._factors(rows, {**shown, **x}) for x in (originals, released))
        old, new = _correlations(rows, before), _correlations(rows, after)
        associations = [
            # Coarser values cannot tell more, so the larger estimate is the better one.
            Association(*pair, max(old[pair], new.get(pair, 0.0)), new.get(pair, 0.0))
            for pair in sorted(old, key=lambda each: -old[each])[: limits.ASSOCIATIONS_SHOWN]
            if old[pair] >= limits.WEAKEST_ASSOCIATION
        ]
        explained = []
        for options in map(self.draft.options_of, self.draft.releases if with_secrets else ()):
            for secret in find_secrets(rows, options)[:1]:
                number = next(iter(secret.numbers.values()))
                first, second = (
                    _explained(secret.population, [x[n] for n in x if n not in shown], number)
                    for x in (before, after)
                )
                explained.append(Explained(options.sensitive, max(first, second), second))
        return associations, explained

    def _sample(self) -> Population:
        size = self.rows.size
        if size <= limits.MOST_COMPARED_ROWS:
            return self.rows
        slices = min(math.ceil(size / limits.MOST_COMPARED_ROWS) * 4, 5000)
        return (
            FoldAssignment.of(self.rows, 2, 0, slices).sampled(limits.MOST_COMPARED_ROWS).training
        )

    def _factors(self, rows: Population, columns: Mapping[str, Column]) -> dict[str, Factor]:
        names = {each.name: name for name, each in columns.items() if each.kind is not Kind.OTHER}
        features = tuple(map(rows.relation.column, names))
        surface = attack_surface(rows.with_columns(features=features))
        return {names[each.released]: each for each in usable_factors(surface.coarse)}


_NOTHING = sql("CAST(NULL AS INTEGER)")


def _explained(rows: Population, factors: Sequence[Factor], number: Sql) -> float:
    card = fit_scorecard(count_pairs(rows, factors, [number])[0]) if factors else None
    return card.explained if card else 0.0


def _correlations(rows: Population, factors: Mapping[str, Factor]) -> dict[tuple[str, str], float]:
    """Linfoot's coefficient: for two normal numbers it is their correlation, without its sign."""
    if len(factors) < 2:
        return {}
    [counts] = count_pairs(rows, list(factors.values()), [literal(0.0)])
    pairs, owners = counts.pairs, counts.owners

    def strength(table: Floats) -> float:
        nats = mutual_information(table) - degrees_of_freedom(table) / 2 / table.sum()
        return round(math.sqrt(1 - math.exp(-2 * max(nats, 0))), 6)

    return {
        (first, second): strength(pairs[owners == a][:, owners == b])
        for (a, first), (b, second) in combinations(enumerate(factors), 2)
    }


def information(
    engine: Engine, rows: Sql, pairs: Sequence[tuple[Sql, Sql]]
) -> list[tuple[float, int, int]]:
    """For each (before, after): the mutual information in nats, values left, and new blanks."""
    query = """SELECT :at AS item, sum(n * ln(n * total / (of_before * of_after))) / max(total),
                      count(DISTINCT y),
                      sum(CASE WHEN y IS NULL AND x IS NOT NULL THEN n ELSE 0 END)
               FROM (SELECT *, sum(n) OVER (PARTITION BY x) AS of_before,
                            sum(n) OVER (PARTITION BY y) AS of_after, sum(n) OVER () AS total
                     FROM (SELECT :x AS x, :y AS y, CAST(count(*) AS DOUBLE) AS n
                           FROM :rows GROUP BY 1, 2) AS cells) AS margins"""
    parts = [sql(query, at=at, x=x, y=y, rows=rows) for at, (x, y) in enumerate(pairs)]
    found = sorted(engine.rows(union_all(parts))) if parts else []
    return [(max(float(nats), 0.0), int(values), int(blanks)) for _, nats, values, blanks in found]


def _comparable(source: Column) -> Sql:
    value = without_nan(column(source.name), source.kind)
    return sql("CAST(:x AS TEXT)", x=value) if source.kind is Kind.OTHER else value


def _action(recoding: Recoding | None, blanks: int) -> Action:
    if recoding is None:
        return "dropped"
    if recoding.form is Form.UNCHANGED:
        return "blanked" if blanks else "unchanged"
    return "merged" if recoding.form in (Form.GROUPS, Form.PREFIX) else "ranges"
