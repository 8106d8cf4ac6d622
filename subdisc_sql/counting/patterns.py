"""Exact sums by one scan, which groups the rows by the rules or conditions that they meet."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count

import numpy as np
from sqlglot import exp

from subdisc_sql.arrays import Flags, Floats, Ints, batched
from subdisc_sql.counting.histogram_sql import MOST_SETS
from subdisc_sql.model.conditions import Conjunction, columns_read
from subdisc_sql.model.tally import Tally
from subdisc_sql.queries.build import (
    Sql,
    aliased,
    all_of,
    any_of,
    call,
    case,
    column,
    folded,
    literal,
    named,
    sql,
    union_all,
)
from subdisc_sql.results.rule_set import RuleSet
from subdisc_sql.sources.population import Population
from subdisc_sql.targets.base import Sums

# So many bits survive the trip through a double.
_RULES_PER_WORD = 50
_CELLS_AT_ONCE = 4_000_000
# Sets of rows share a key for as long as it has at most so many values, and so many bits.
_VALUES_OF_A_KEY, _BITS_OF_A_KEY = 4096, 40


@dataclass(frozen=True)
class Patterns:
    """Sums for each group, class and set of firing rules, which `words` holds as bits.

    `sums` has the population's sums, then from `first_moment` on the target's.
    """

    rule_count: int
    class_count: int
    first_moment: int
    groups: Ints
    classes: Ints
    words: Ints
    sums: Floats

    def of_group(self, group: int) -> "Patterns":
        kept = self.groups == group
        return replace(
            self,
            groups=self.groups[kept],
            classes=self.classes[kept],
            words=self.words[kept],
            sums=self.sums[kept],
        )

    def of_rules(self, rules: Sequence[int]) -> "Patterns":
        """The same entries, with the bits of these rules in this order."""
        words = np.zeros((len(self.words), -(-len(rules) // _RULES_PER_WORD)), dtype=np.int64)
        for place, rule in enumerate(rules):
            fires = self.fires_any([rule]).astype(np.int64)
            words[:, place // _RULES_PER_WORD] |= fires << place % _RULES_PER_WORD
        return replace(self, rule_count=len(rules), words=words)

    def firing(self) -> Iterator[tuple[slice, Flags]]:
        """Which rules fire, as [entries, rules], a few entries at a time."""
        rules = np.arange(self.rule_count)
        step = max(1, _CELLS_AT_ONCE // max(1, self.rule_count))
        for start in range(0, len(self.words), step):
            entries = slice(start, start + step)
            words = self.words[entries][:, rules // _RULES_PER_WORD]
            yield entries, (words >> (rules % _RULES_PER_WORD)) & 1 == 1

    def fires_any(self, rules: Iterable[int]) -> Flags:
        """For each entry, whether one of these rules fires."""
        mask = np.zeros(self.words.shape[1], dtype=np.int64)
        for rule in rules:
            mask[rule // _RULES_PER_WORD] |= 1 << (rule % _RULES_PER_WORD)
        return np.asarray((self.words & mask).any(axis=1))

    @property
    def tally(self) -> Tally:
        """The rows of each entry."""
        return Tally.of(self.sums[:, : self.first_moment])

    @property
    def entries(self) -> Sums:
        """Each entry as a set of rows."""
        return Sums(self.tally.map(lambda each: each[:, None]), self.sums[:, self.first_moment :])

    @cached_property
    def everything(self) -> Sums:
        """All the rows."""
        return self._sums(self._by_class(slice(None), np.ones((len(self.sums), 1), dtype=bool))[0])

    @cached_property
    def by_rule(self) -> Sums:
        """The rows that each rule covers, whichever other rules do."""
        sums = np.zeros((self.rule_count, self.class_count, self.sums.shape[1]))
        for entries, fires in self.firing():
            sums += self._by_class(entries, fires)
        return self._sums(sums)

    def over(self, members: Flags) -> Sums:
        """The rows of each of some sets of entries, which are given as [entries, sets]."""
        return self._sums(self._by_class(slice(None), members))

    def overlaps(self) -> Floats:
        """Give the Jaccard index of each pair of rules, by weight, as [rules, rules]."""
        shared = np.zeros((self.rule_count, self.rule_count))
        for entries, fires in self.firing():
            shared += (fires.T * self.tally.weight[entries]) @ fires
        sizes = np.diag(shared)
        return np.asarray(shared / np.maximum(sizes + sizes[:, None] - shared, 1e-300)).round(9)

    def by_pattern(self) -> tuple[Flags, Sums]:
        """Each distinct set of firing rules, as [patterns, rules], and the sums over its rows."""
        fired = np.vstack([fires for _, fires in self.firing()])
        distinct, places = np.unique(fired, axis=0, return_inverse=True)
        sums = np.zeros((len(distinct), self.class_count, self.sums.shape[1]))
        np.add.at(sums, (places, self.classes), self.sums)
        return distinct, self._sums(sums)

    def _by_class(self, entries: slice, members: Flags) -> Floats:
        classes, sums = self.classes[entries], self.sums[entries]
        parts = [members[classes == at].T @ sums[classes == at] for at in range(self.class_count)]
        return np.stack(parts, axis=1)

    def _sums(self, by_class: Floats) -> Sums:
        counts, moments = np.split(by_class, [self.first_moment], axis=-1)
        return Sums(Tally.of(counts), moments.sum(axis=-2))


def count_patterns(rule_set: RuleSet, population: Population, group: Sql | None = None) -> Patterns:
    """Group the rows by which of a set's rules fire on them."""
    population = population.with_derived(rule_set.derived)
    return count_firings([rule.conditions for rule in rule_set.rules], population, group)


def count_firings(
    rules: Sequence[Conjunction],
    population: Population,
    group: Sql | None = None,
    *,
    also: Mapping[str, Sql] | None = None,
) -> Patterns:
    """Group the rows by which rules fire, in one scan. A fuzzy rule fires by its crisp predicate.

    `group` is an integer expression on the source's columns, to count groups apart. The weighted
    sums of the expressions in `also` follow the target's moments.
    """
    words = [_word(batch, population) for batch in batched(rules, _RULES_PER_WORD)]
    fields = [named(word, f"word{at}") for at, word in enumerate(words)]
    rows = population.rows(
        columns_read(each for rule in rules for each in rule),
        extra={"grp": group or literal(0), **population.amounts, **(also or {})},
    )
    keys = [column("grp"), column("cls"), *(column(field.alias) for field in fields)]
    moments = [*population.moments(), *(sql("sum(w * :x)", x=column(x)) for x in also or ())]
    sums = [named(each, f"sum{at}") for at, each in enumerate([*population.sums(), *moments])]
    query = sql(
        "SELECT :keys, :sums FROM :rows GROUP BY :keys",
        keys=keys,
        sums=sums,
        rows=aliased(sql("SELECT *, :fields FROM :rows", fields=fields, rows=rows)),
    )
    found = population.engine.matrix(query)
    found = found[np.lexsort(found[:, : len(keys)].T)]
    key_values = found[:, : len(keys)].astype(np.int64)
    return Patterns(
        len(rules),
        population.class_count,
        first_moment=len(sums) - len(moments),
        groups=key_values[:, 0],
        classes=key_values[:, 1],
        words=key_values[:, 2:],
        sums=found[:, len(keys) :],
    )


def count_with_firings(
    rules: Sequence[Conjunction], splits: Sequence[Sequence[Conjunction]], population: Population
) -> tuple[Patterns, Sums]:
    """Count the firings of a few rules and, in the same scan, each part of each of the `splits`.

    No row may be in two parts of one split. The memory that it takes does not grow with the rows.
    """
    alone: list[Sequence[Conjunction]] = [[rule] for rule in rules]
    bundles = [alone, *_bundled(splits)]
    conditions = (each for split in (rules, *splits) for part in split for each in part)
    rows = population.rows(columns_read(conditions), extra=population.amounts)
    keys = [_bits_of_parts(bundle, population) for bundle in bundles]
    firings, *others = (
        Patterns(
            sum(map(len, bundle)),
            population.class_count,
            first_moment=len(population.sums()),
            groups=np.zeros(len(found), dtype=np.int64),
            classes=found[:, 1].astype(np.int64),
            words=found[:, :1].astype(np.int64),
            sums=found[:, 2:],
        )
        for bundle, found in zip(bundles, sums_by_each(population, rows, keys), strict=True)
    )
    return firings, _joined([firings.by_rule[:0], *(each.by_rule for each in others)])


def sums_by_each(population: Population, rows: Sql, keys: Sequence[Sql]) -> list[Floats]:
    """Group some `Population.rows` by each key in turn, in one scan.

    A key is a whole number below 2^40. Each group has its key, its class, its sums and its moments.
    """
    fields = [
        named(sql("CAST(:key AS BIGINT) + :tag", key=key, tag=at << _BITS_OF_A_KEY), f"key{at}")
        for at, key in enumerate(keys)
    ]
    statements = [
        sql(
            "SELECT :key, cls, :sums FROM (SELECT *, :fields FROM :rows) AS keyed"
            " GROUP BY GROUPING SETS (:sets)",
            key=call("COALESCE", *(column(each.alias) for each in batch), literal(0)),
            sums=[*population.sums(), *population.moments()],
            fields=batch,
            rows=rows,
            sets=[exp.Tuple(expressions=[column("cls"), column(each.alias)]) for each in batch],
        )
        for batch in batched(fields, MOST_SETS)
    ]
    found = population.engine.matrix(union_all(statements))
    found = found[np.lexsort(found[:, :2].T)]
    tags, found[:, 0] = np.divmod(found[:, 0], 2**_BITS_OF_A_KEY)
    return [found[tags == at] for at in range(len(keys))]


def _joined(parts: Sequence[Sums]) -> Sums:
    counts = zip(*((x.tally.rows, x.tally.weight, x.tally.squares) for x in parts), strict=True)
    return Sums(Tally(*map(np.concatenate, counts)), np.concatenate([x.moments for x in parts]))


def _bundled(splits: Sequence[Sequence[Conjunction]]) -> list[list[Sequence[Conjunction]]]:
    """Grouping by several splits at once costs little more than by one, while groups are few."""
    bundles: list[list[Sequence[Conjunction]]] = []
    values = bits = math.inf
    for split in (each for whole in splits for each in batched(whole, _BITS_OF_A_KEY)):
        values, bits = values * (len(split) + 1), bits + len(split)
        if values > _VALUES_OF_A_KEY or bits > _BITS_OF_A_KEY:
            bundles.append([])
            values, bits = len(split) + 1, len(split)
        bundles[-1].append(split)
    return bundles


def _bits_of_parts(splits: Sequence[Sequence[Conjunction]], population: Population) -> Sql:
    bits = (literal(1 << at) for at in count())
    picks = [case([(population.test(x), next(bits)) for x in each], literal(0)) for each in splits]
    return folded(exp.Add, [sql("CAST(:x AS BIGINT)", x=x) for x in picks] or [literal(0)])


def _word(rules: Sequence[Conjunction], population: Population) -> Sql:
    template = "CAST(CASE WHEN :test THEN :bit ELSE 0 END AS BIGINT)"
    bits = [
        sql(template, test=population.test(rule), bit=1 << position)
        for position, rule in enumerate(rules)
    ]
    return folded(exp.Add, bits)


_CONDITIONS_PER_KEY = 62


class Moments:
    """Sums over any of some conjunctions, and over combinations of them.

    The rows are first merged by their class and the conditions that they meet, so that each
    condition is tested once, and each sum runs over those few groups.
    """

    def __init__(self, population: Population, conjunctions: Iterable[Conjunction]) -> None:
        self._population = population
        conditions = dict.fromkeys(condition for each in conjunctions for condition in each)
        self._places = {
            condition: divmod(at, _CONDITIONS_PER_KEY) for at, condition in enumerate(conditions)
        }

    def test(self, conditions: Conjunction, unless: Sequence[Conjunction] = ()) -> Sql:
        """The groups that meet one of the conjunctions, and none of some others. Never NULL."""
        if unless:
            covered = any_of([self.test(each) for each in unless])
            return sql(":own AND NOT :covered", own=self.test(conditions), covered=covered)
        masks: dict[int, int] = {}
        for key, bit in map(self._places.__getitem__, conditions):
            masks[key] = masks.get(key, 0) | 1 << bit
        test = "(:key & :mask) = :mask"
        return all_of([sql(test, key=column(f"key{at}"), mask=masks[at]) for at in masks])

    def of_target(self, tests: Sequence[Sql]) -> Floats:
        """The moments of `Sums` where each test holds, as [tests, amounts]."""
        return self.sums(tests, [column(name) for name in self._population.amounts])

    def sums(self, tests: Sequence[Sql], amounts: Sequence[Sql]) -> Floats:
        """Sum each amount where each test holds, as [tests, amounts].

        An amount is an expression on a group's `cls` and its weighted sums, which go by the names
        of the population's `score_fields` and `amounts`.
        """
        if not (tests and amounts):
            return np.zeros((len(tests), len(amounts)))
        engine = self._population.engine
        sums = [
            sql("sum(CASE WHEN :test THEN :amount ELSE 0 END)", test=test, amount=column(f"a{at}"))
            for test in tests
            for at in range(len(amounts))
        ]
        query = "SELECT :sums FROM (SELECT *, :amounts FROM :groups) AS amounts"
        fields = [named(amount, f"a{at}") for at, amount in enumerate(amounts)]
        groups = self._groups()
        found = [
            total or 0
            for batch in batched(sums, engine.batch_width)
            for total in engine.rows(sql(query, sums=batch, amounts=fields, groups=groups))[0]
        ]
        return np.array(found, dtype=np.float64).reshape(len(tests), len(amounts))

    @property
    def columns(self) -> list[str]:
        """The source's columns that the conditions read."""
        return list(columns_read(self._places))

    @property
    def fields(self) -> list[Sql]:
        """The keys that `test` reads, from the `columns` as `Population.rows` names them."""
        bits: dict[str, list[Sql]] = {}
        for condition, (key, bit) in self._places.items():
            test = self._population.test([condition])
            bit_if = "CASE WHEN :test THEN CAST(:bit AS BIGINT) ELSE 0 END"
            bits.setdefault(f"key{key}", []).append(sql(bit_if, test=test, bit=1 << bit))
        return [named(folded(exp.BitwiseOr, parts), key) for key, parts in bits.items()]

    @property
    def names(self) -> list[Sql]:
        """The names of the `fields`."""
        return [column(f"key{at}") for at in range(-(-len(self._places) // _CONDITIONS_PER_KEY))]

    def _groups(self) -> Sql:
        population = self._population
        summed = [*population.score_fields, *population.amounts]
        query = sql(
            "SELECT cls, :keys, :sums FROM (SELECT *, :fields FROM :rows) AS keyed"
            " GROUP BY cls, :keys",
            keys=self.names,
            sums=[named(sql("sum(w * :x)", x=column(name)), name) for name in summed],
            fields=self.fields,
            rows=population.rows(self.columns, extra=population.amounts),
        )
        return aliased(query, "merged")
