"""Finding the columns on which two tables join: declared keys, or else names whose values agree."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import NamedTuple

from subdisc_sql.columns import Column, Kind
from subdisc_sql.engines.base import ForeignKey
from subdisc_sql.queries.build import Sql, aliased, all_of, cast, column, named, sql
from subdisc_sql.sources.key_names import names_individual, names_key
from subdisc_sql.sources.related.names import is_bare_key, is_time, may_refer_to, plain, refers_to
from subdisc_sql.sources.relation import Relation

# Names that match are a join if this share of one side's values is on the other.
_AGREEING = 0.5
_SUGGESTED = 0.8
_ALMOST_ALL = 0.99
_MOST_PAIRS_TRIED = 40


class KeyCounts(NamedTuple):
    """How many `rows` have a whole key, and how many `distinct` keys those are."""

    rows: int
    distinct: int

    @property
    def is_unique(self) -> bool:
        return self.rows == self.distinct


@dataclass(eq=False)
class Member:
    """The source or a related table, before it is joined. `source` is what the user called it.

    Some of its times may have `spellings`, as text or numbers.
    """

    name: str
    source: str
    relation: Relation
    foreign_keys: Sequence[ForeignKey] = ()
    spellings: Mapping[str, str] = field(default_factory=dict)
    _counts: dict[tuple[str, ...], KeyCounts] = field(default_factory=dict)

    def counts(self, columns: Sequence[Column]) -> KeyCounts:
        names = tuple(sorted(each.name for each in columns))
        if names not in self._counts:
            groups = sql(
                "SELECT count(*) AS n FROM :source WHERE :is_whole GROUP BY :keys",
                source=self.relation.source,
                is_whole=all_of([sql(":x IS NOT NULL", x=column(each)) for each in names]),
                keys=[*map(column, names)],
            )
            query = sql("SELECT sum(n), count(*) FROM :groups", groups=aliased(groups))
            [(rows, distinct)] = self.relation.engine.rows(query)
            self._counts[names] = KeyCounts(int(rows or 0), distinct)
        return self._counts[names]

    def is_same_table(self, other: "Member") -> bool:
        """Frames all have one description, and so are told apart by their columns."""
        own, others = ({each.name for each in x.relation.columns} for x in (self, other))
        is_alike = own <= others or others <= own
        return is_alike and self.relation.description == other.relation.description

    def is_own_key(self, held: Column) -> bool:
        """Whether a column's name says that it identifies this table's rows."""
        return is_bare_key(held.name) or refers_to(held.name, self.name)


Pair = tuple[Column, Column]


def needs_text(pair: Pair) -> bool:
    """Whether two columns can only be compared as text, as a number with a label or a UUID."""
    one, other = pair
    if one.kind is other.kind is Kind.TEXT:
        types = {each.type_name.lower() for each in pair}
        return len(types) > 1 and not all(any(x in each for x in _PLAIN_TEXT) for each in types)
    both_times = one.kind.is_temporal and other.kind.is_temporal
    return not (
        one.kind is other.kind or both_times or (one.kind.is_number and other.kind.is_number)
    )


_PLAIN_TEXT = ("char", "text", "string")


@dataclass(frozen=True)
class Join:
    """A way to join a `new` table to one that is `joined` already, by `pairs` of their columns.

    `is_declared_parent` says that the database has the new table's columns as the key referred to.
    """

    joined: Member
    new: Member
    pairs: tuple[Pair, ...]
    is_declared_parent: bool = False

    @property
    def joined_counts(self) -> KeyCounts:
        return self.joined.counts([each for each, _ in self.pairs])

    @property
    def new_counts(self) -> KeyCounts:
        return self.new.counts([each for _, each in self.pairs])

    @property
    def has_unique_side(self) -> bool:
        return self.joined_counts.is_unique or self.new_counts.is_unique

    @property
    def is_referred_to(self) -> bool:
        """Whether a declaration or the names say that the other table refers to the new one."""
        (outer, key), *more = self.pairs
        is_named = not more and self.new.is_own_key(key) and not is_bare_key(outer.name)
        return self.is_declared_parent or is_named

    @property
    def text(self) -> str:
        """The join as `--join` takes it."""
        return " AND ".join(
            f"{self.new.name}.{new.name} = {self.joined.name}.{joined.name}"
            for joined, new in self.pairs
        )


class JoinFinder:
    """Finds the joins between two tables. `excluded` columns of the first are never keys.

    With `wants_history`, a time is no part of a key, so that rows of other days join too.
    """

    def __init__(
        self,
        joined: Member,
        new: Member,
        excluded: Collection[str] = (),
        wants_history: bool = False,
    ) -> None:
        self._joined, self._new, self._wants_history = joined, new, wants_history
        self._own = [
            x for x in joined.relation.columns if _may_be_key(x) and x.name not in excluded
        ]
        self._others = [x for x in new.relation.columns if _may_be_key(x)]
        self._shared: dict[tuple[Pair, ...], int] = {}

    def best(self) -> list[Join]:
        """The joins with the strongest kind of evidence. More than one is a doubt."""
        kinds: list[Callable[[], Iterator[Join]]] = [
            self._declared,
            self._named_after_a_table,
            self._same_key_names,
            self._compound,
            self._loosely_named,
            self._repeated_on_both_sides,
            self._bare_keys,
        ]
        return next((found for kind in kinds if (found := [*dict.fromkeys(kind())])), [])

    def disagreeing(self) -> list[Join]:
        """Joins that the names suggest, and the values do not bear out."""
        pairs = [*self._references(refers_to), *(x for x in self._namesakes() if _is_key_named(x))]
        return [self._join(pair) for pair in pairs if not self._agrees(pair)]

    def by_values(self) -> list[Join]:
        """Joins that only the values suggest. They serve as advice."""
        pairs = [
            pair
            for pair in product(self._own, self._others)
            if pair[0].kind is pair[1].kind is Kind.TEXT or all(names_key(x.name) for x in pair)
        ]
        joins = (self._join(pair) for pair in pairs[:_MOST_PAIRS_TRIED])
        return [x for x in joins if x.has_unique_side and self._agrees(*x.pairs, share=_SUGGESTED)]

    def shared_keys(self, pairs: tuple[Pair, ...]) -> int:
        """How many distinct keys both tables have."""
        if pairs not in self._shared:
            sides = [
                _distinct_keys(member, [(pair[at], needs_text(pair)) for pair in pairs], "ab"[at])
                for at, member in enumerate((self._joined, self._new))
            ]
            query = sql(
                "SELECT count(*) FROM :a JOIN :b ON :test",
                a=sides[0],
                b=sides[1],
                test=all_of([sql(f"a{at} = b{at}") for at in range(len(pairs))]),
            )
            [(self._shared[pairs],)] = self._joined.relation.engine.rows(query)
        return self._shared[pairs]

    def _declared(self) -> Iterator[Join]:
        for holder, other in ((self._joined, self._new), (self._new, self._joined)):
            for key in holder.foreign_keys:
                own = [_column_named(holder, each) for each in key.columns]
                referred = [_column_named(other, each) for each in key.referred_columns]
                if key.table.casefold() == _table_name(other) and all([*own, *referred]):
                    sides = (own, referred) if holder is self._joined else (referred, own)
                    pairs = tuple((x, y) for x, y in zip(*sides, strict=True) if x and y)
                    yield Join(self._joined, self._new, pairs, holder is self._joined)

    def _named_after_a_table(self) -> Iterator[Join]:
        joins = [
            join
            for join in map(self._join, self._references(refers_to))
            if join.has_unique_side and self.shared_keys(join.pairs)
        ]
        # Where a table has both `id` and `customer_id`, the other's `customer_id` means the latter.
        return iter([x for x in joins if x.pairs[0] in self._namesakes()] or joins)

    def _same_key_names(self) -> Iterator[Join]:
        joins = (self._join(pair) for pair in self._namesakes() if _is_key_named(pair))
        return (each for each in joins if each.has_unique_side and self._agrees(*each.pairs))

    def _compound(self) -> Iterator[Join]:
        """The fewest of the matching columns that still tell one table's rows apart."""
        named = dict.fromkeys([*self._references(refers_to), *self._namesakes()])
        pairs = [each for each in named if self._agrees(each)]
        if self._wants_history and any(map(_is_key_named, pairs)):
            pairs = [each for each in pairs if not _is_time(each)]
        if not pairs:
            return
        if not (whole := self._join(*pairs)).has_unique_side:
            # This one is refused later, with a count of its duplicates.
            is_near = whole.new_counts.distinct >= _ALMOST_ALL * whole.new_counts.rows
            yield from [whole] if is_near and len(pairs) > 1 and self._agrees(*pairs) else []
            return
        is_parent = self._join(*pairs).new_counts.is_unique
        keys_first = sorted(pairs, key=_is_key_named, reverse=True)
        for pair in reversed(keys_first):
            rest = [each for each in pairs if each != pair]
            if rest and (fewer := self._join(*rest)).has_unique_side:
                pairs = rest if fewer.new_counts.is_unique or not is_parent else pairs
        if self._agrees(*pairs):
            yield self._join(*pairs)

    def _loosely_named(self) -> Iterator[Join]:
        joins = map(self._join, self._references(may_refer_to))
        return (each for each in joins if each.has_unique_side and self._agrees(*each.pairs))

    def _repeated_on_both_sides(self) -> Iterator[Join]:
        """The finest key that both tables repeat, as when each has several rows to a customer."""
        namesakes = (
            x for x in self._namesakes() if names_individual(x[0].name) and not _is_time(x)
        )
        pairs = dict.fromkeys([*self._references(refers_to), *namesakes])
        joins = [self._join(pair) for pair in pairs if self._agrees(pair)]
        finest = max((self.shared_keys(each.pairs) for each in joins), default=0)
        return (each for each in joins if 2 * self.shared_keys(each.pairs) > finest)

    def _bare_keys(self) -> Iterator[Join]:
        """Keys that hold the values of a plain `id`, where no table's name says whose it is."""
        own = [x for x in self._own if is_bare_key(x.name) and self._joined.counts([x]).is_unique]
        keys = [
            x for x in self._others if names_key(x.name) and not refers_to(x.name, self._new.name)
        ]
        joins = [self._join(pair) for pair in product(own, keys) if self._agrees(pair)]
        # Any two running numbers agree, so one table's own `id` must match the other's closely.
        likeness = {
            each: self.shared_keys(each.pairs)
            / max(each.joined_counts.distinct, each.new_counts.distinct)
            for each in joins
        }
        numbered = [x for x in joins if is_bare_key(x.pairs[0][1].name) and x.new_counts.is_unique]
        joins = [x for x in joins if x not in numbered] or [x for x in joins if likeness[x] > 0.9]
        least = max([_AGREEING, *(likeness[each] for each in joins)]) / 2
        return (each for each in joins if likeness[each] > least)

    def _references(self, refers: Callable[[str, str], bool]) -> list[Pair]:
        """The pairs in which one column is named after the other's table, and that is its key."""

        def leads_to(held: Column, member: Member, key: Column) -> bool:
            return refers(held.name, member.name) and member.is_own_key(key)

        return [
            (own, other)
            for own, other in product(self._own, self._others)
            if leads_to(own, self._new, other) or leads_to(other, self._joined, own)
        ]

    def _namesakes(self) -> list[Pair]:
        """The pairs that have one name. Every table may have its own `id`, so that is none."""
        others = {plain(each.name): each for each in self._others if not is_bare_key(each.name)}
        return [(x, others[plain(x.name)]) for x in self._own if plain(x.name) in others]

    def _agrees(self, *pairs: Pair, share: float = _AGREEING) -> bool:
        join = self._join(*pairs)
        fewer = min(join.joined_counts.distinct, join.new_counts.distinct)
        return self.shared_keys(pairs) >= max(share * fewer, 1)

    def _join(self, *pairs: Pair) -> Join:
        return Join(self._joined, self._new, pairs)


def _may_be_key(held: Column) -> bool:
    """A frame holds whole numbers as floats once one is missing, so a float may be a key too."""
    if held.kind is Kind.FLOAT:
        return names_individual(held.name)
    return held.kind not in (Kind.OTHER, Kind.BOOLEAN)


def _is_key_named(pair: Pair) -> bool:
    return any(names_individual(each.name) or plain(each.name).endswith("key") for each in pair)


def _is_time(pair: Pair) -> bool:
    return is_time(pair[1], among_numbers=False) or is_time(pair[1], among_numbers=True)


def _column_named(member: Member, name: str) -> Column | None:
    return next((x for x in member.relation.columns if x.name.casefold() == name.casefold()), None)


def _table_name(member: Member) -> str | None:
    """A table's own name in its database, which a foreign key uses. A file has none."""
    typed = member.relation.read_options.get("table")
    return typed and typed.rpartition(".")[2].strip('"').casefold()


def _distinct_keys(member: Member, keys: Sequence[tuple[Column, bool]], alias: str) -> Sql:
    fields = [
        named(cast(column(held.name), "VARCHAR") if as_text else column(held.name), f"{alias}{at}")
        for at, (held, as_text) in enumerate(keys)
    ]
    query = sql("SELECT DISTINCT :fields FROM :t", fields=fields, t=member.relation.source)
    return aliased(query, alias)
