"""Arranging the related tables as a tree: where each is joined, in which role, and by what time."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import chain

from subdisc_sql.columns import Column
from subdisc_sql.errors import InputError, unknown
from subdisc_sql.model.related import KeyPair, RelatedTable, Relationships, Role, TableColumn
from subdisc_sql.sources.related.joins import Join, JoinFinder, Member, needs_text
from subdisc_sql.sources.related.names import is_bare_key, is_time, plain, times_among
from subdisc_sql.text import counted, joined_with_and, listed

# A table whose key is this nearly unique was meant as a parent.
_NEARLY_UNIQUE = 0.9
_MOST_HAVE_ONE = 0.75
_JOIN_FORM = '--join takes "table.column = other.column", with AND between the parts of a key'


@dataclass(frozen=True)
class Timing:
    """What the options say of time.

    Times are dates and timestamps, or else `numbers`. `is_cut` says that there is an as-of, which
    may be the source's `column`. `chosen` has the time column that was named for each table,
    and the `timeless` tables were said to have none.
    """

    numbers: bool = False
    is_cut: bool = False
    column: str | None = None
    chosen: dict[str, Column] = field(default_factory=dict)
    timeless: frozenset[str] = frozenset()

    def times(self, member: Member, keys: Iterable[str] = ()) -> list[Column]:
        """The columns that may say when a table's rows happened."""
        if member.name in self.timeless:
            return []
        if member.name in self.chosen:
            return [self.chosen[member.name]]
        return [x for x in times_among(member.relation.columns, self.numbers) if x.name not in keys]


def column_in(text: str, members: Sequence[Member], flag: str) -> tuple[Member, Column]:
    """The table and column that `table.column` means. A table that is not known is the first."""
    text = re.sub(r'["`]', "", text.strip())
    prefixes = [(each, f"{each.name}.") for each in reversed(members)]
    prefixes += [(each, f"{each.source}.") for each in reversed(members)]
    prefixes.sort(key=lambda each: -len(each[1]))
    for member, prefix in prefixes:
        if text.casefold().startswith(prefix.casefold()):
            return member, column_of(member, text[len(prefix) :])
    first, (table, _, name) = members[0], text.rpartition(".")
    if table and not first.relation.has_column(text):
        if not any(each.name.casefold() == name.casefold() for each in first.relation.columns):
            raise InputError(f"{flag}: {unknown('table', table, (x.name for x in members))}")
        text = name
    return first, column_of(first, text)


def column_of(member: Member, name: str) -> Column:
    columns = member.relation.columns
    if member.relation.has_column(name):
        return member.relation.column(name)
    if found := next((each for each in columns if each.name.casefold() == name.casefold()), None):
        return found
    raise unknown(f"{member.name} column", name, (each.name for each in columns))


def typed_joins(texts: Iterable[str], members: Sequence[Member]) -> list[Join]:
    """The joins that `--join` names, each from both sides. The source is the first member."""
    pairs: dict[tuple[Member, Member], list[tuple[Column, Column]]] = {}
    for text in texts:
        for part in re.split(r"(?i)\s+and\s+", text):
            if len(sides := re.split(r"(?<![<>!])==?", part)) != 2 or not all(
                map(str.strip, sides)
            ):
                raise InputError(f"{_JOIN_FORM}, not {text!r}.")
            (left, x), (right, y) = (column_in(each, members, "--join") for each in sides)
            if left is right and left is not members[0] and left.name == members[0].name:
                left, x = members[0], column_of(members[0], x.name)
            if left is right:
                others = listed(each.name for each in members[1:])
                raise InputError(f"{_JOIN_FORM}. One side of {text!r} must be of {others}.")
            pairs.setdefault((left, right), []).append((x, y))
            pairs.setdefault((right, left), []).append((y, x))
    return [Join(*members, tuple(dict.fromkeys(own))) for members, own in pairs.items()]


class TreeBuilder:
    """Joins one table at a time, always by the most natural of the joins that are left."""

    def __init__(
        self, source: Member, related: Sequence[Member], typed: Sequence[Join], timing: Timing
    ) -> None:
        self._source, self._related, self._typed, self._timing = source, related, typed, timing
        self._tables: dict[Member, RelatedTable] = {}
        self._finder = cache(self._new_finder)
        self._best = cache(self._best_joins)

    def tables(self) -> tuple[RelatedTable, ...]:
        while waiting := [each for each in self._related if each not in self._tables]:
            places = [self._source, *self._tables]
            options = [[x] for x in self._typed if x.joined in places and x.new in waiting]
            options = options or [self._best(at, new) for new in waiting for at in places]
            if not (options := [each for each in options if each and self._is_allowed(each[0])]):
                raise self._unjoined(waiting[0])
            keys = (x[0].joined_counts.distinct for x in options if x[0].joined is self._source)
            finest = max(keys, default=0)
            join, *rivals = min(options, key=lambda each: self._awkwardness(each[0], finest))
            if rivals:
                ways = " or ".join(f'--join "{each.text}"' for each in (join, *rivals))
                raise InputError(f"{join.new.name} can be joined in several ways. Choose {ways}.")
            self._add(join)
        for member in self._tables:
            self._complete_key(member)
        for member in self._tables:
            self._borrow_time(member)
        return tuple(self._tables.values())

    def _new_finder(self, joined: Member, new: Member) -> JoinFinder:
        as_of = self._timing.column if joined is self._source else None
        wants_history = joined is self._source and self._timing.is_cut
        return JoinFinder(joined, new, [as_of] if as_of else [], wants_history)

    def _best_joins(self, joined: Member, new: Member) -> list[Join]:
        # A table joined to itself by its own key would give each row only itself.
        is_itself = (
            joined.relation.description == new.relation.description and joined.name == new.name
        )
        return [] if is_itself else self._finder(joined, new).best()

    @property
    def _so_far(self) -> Relationships:
        return Relationships(tuple(self._tables.values()))

    def _name(self, member: Member) -> str | None:
        return None if member is self._source else member.name

    def _times(self, join: Join) -> list[Column]:
        return self._timing.times(join.new, [new.name for _, new in join.pairs])

    def _role(self, join: Join) -> Role | None:
        """The new table's role, or None if it is a parent whose key repeats."""
        own, joined = join.new_counts, join.joined_counts
        is_nearly_unique = own.distinct >= _NEARLY_UNIQUE * own.rows
        if own.is_unique:
            return Role.CHILD if self._is_event(join) else Role.PARENT
        if join.new.name in self._timing.chosen:
            return Role.CHILD
        if join.is_referred_to:
            is_history = self._times(join) and own.rows > 2 * own.distinct
            return Role.CHILD if is_history or (joined.is_unique and not is_nearly_unique) else None
        is_history = self._times(join) and len(join.pairs) == 1
        return None if is_nearly_unique and not (joined.is_unique or is_history) else Role.CHILD

    def _has_time(self, join: Join) -> bool:
        """Whether a table's lone row for a key may itself be from after the as-of."""
        is_own = join.joined_counts.is_unique
        if self._is_below_child(join) and not is_own:
            return False
        if join.new.name in self._timing.chosen:
            return True
        if not self._timing.is_cut or join.is_referred_to or not (times := self._times(join)):
            return False
        # What many rows share, and all of them have, is a thing with several dates of its own.
        return is_own or len(times) == 1 or self._is_rare(join)

    def _is_event(self, join: Join) -> bool:
        """Whether a lone row, such as a cancellation, is one that most do not have."""
        return self._has_time(join) and (self._is_below_child(join) or self._is_rare(join))

    def _is_rare(self, join: Join) -> bool:
        shared = self._finder(join.joined, join.new).shared_keys(join.pairs)
        return shared < _MOST_HAVE_ONE * join.joined_counts.distinct

    def _is_below_child(self, join: Join) -> bool:
        return self._so_far.child_above(self._name(join.joined)) is not None

    def _is_allowed(self, join: Join) -> bool:
        """No row may count twice, as a product's reviews would for each order of the product."""
        joined = self._tables.get(join.joined)
        is_shared = (
            joined
            and self._is_below_child(join)
            and (joined.role is Role.PARENT or not join.joined_counts.is_unique)
        )
        if joined and joined.role is Role.CHILD and joined.joined_to is None and join.pairs[1:]:
            # A table that links customers to campaigns belongs to the customers.
            is_link = {x.column for x in joined.keys} < {each.name for each, _ in join.pairs}
            if is_link and self._role(join) is Role.PARENT and self._best(self._source, join.new):
                return False
        return not (is_shared and self._role(join) is Role.CHILD)

    def _awkwardness(self, join: Join, finest: int) -> tuple[int, ...]:
        """First come the source's own parents and children, then others' parents, then the rest.

        A child with no time waits, as it may get one from another: items belong to their order.
        A child's parent that has a time waits longest, as a child without one may need it.
        """
        is_child, place = self._role(join) is Role.CHILD, self._name(join.joined)
        any_time = any(map(self._timing.times, self._related))
        lacks_time = is_child and any_time and not self._times(join)
        is_fine = join.has_unique_side or join.joined_counts.distinct >= finest
        is_first = place is None and is_fine and not lacks_time
        lends_time = not is_child and self._is_below_child(join) and bool(self._times(join))
        return (
            0 if is_first else 3 if lends_time else 1 + is_child,
            lends_time and bool(place and self._so_far.time_of(place)),
            lacks_time,
            lacks_time and not (place and self._so_far.time_of(place)),
            self._so_far.child_above(place) is not None,
            -join.joined_counts.distinct * is_child,
            len(self._so_far.path(place)),
        )

    def _add(self, join: Join) -> None:
        new, place = join.new, self._name(join.joined)
        if not self._finder(join.joined, new).shared_keys(join.pairs):
            raise _no_match(join)
        is_itself = not place and new.is_same_table(self._source)
        if is_itself and not self._timing.column and all(x.name == y.name for x, y in join.pairs):
            raise InputError(
                f"{join.text} joins each row to itself, so its outcome would explain itself. "
                "Name the column of each row's time with --as-of, so that only earlier rows count."
            )
        if (role := self._role(join)) is None:
            counts, key = join.new_counts, listed(each.name for _, each in join.pairs)
            raise InputError(
                f"{new.name} should have one row for each {key}, but has "
                f"{counted(counts.rows - counts.distinct, 'duplicate')}, so the join would "
                "multiply rows. Remove them or, if they are a history, give --time-column."
            )
        times = self._times(join) if role is Role.CHILD or self._has_time(join) else []
        if len(times) > 1:
            raise InputError(
                f"{new.name} has several time columns: {listed(each.name for each in times)}. "
                "Say which tells when a row happened, as in "
                f"--time-column {new.name}.{times[0].name}, or else {new.name}.none."
            )
        self._tables[new] = RelatedTable(
            new.name,
            new.source,
            role,
            place,
            keys=_key_pairs(join, place),
            time=TableColumn(new.name, times[0].name, times[0].kind) if times else None,
        )

    def _complete_key(self, member: Member) -> None:
        """Join a child's parent to the source too, where it has the rest of the source's key.

        A student's results then count for the course that their exam belongs to, and for no other.
        """
        table, source = self._tables[member], self._source
        typed = [x for x in self._typed if x.new is member and self._is_unused(x)]
        child = self._so_far.child_above(table.name)
        may_complete = table.role is Role.PARENT and child and child.joined_to is None
        if wrong := next((x for x in typed if x.joined is not source or not may_complete), None):
            raise InputError(f'--join "{wrong.text}" would join {member.name} a second time.')
        if not (may_complete and child):
            return
        known = [source.relation.column(each.joined_column) for each in child.keys]
        if not typed and not source.counts(known).is_unique:
            own = {plain(x.name): x for x in member.relation.columns if not is_bare_key(x.name)}
            pairs = tuple(
                (each, own[plain(each.name)])
                for each in source.relation.columns
                if plain(each.name) in own and each not in known
                if not is_time(each, self._timing.numbers)
            )
            is_whole = pairs and source.counts([*known, *(each for each, _ in pairs)]).is_unique
            if is_whole and self._finder(source, member).shared_keys(pairs):
                typed = [Join(source, member, pairs)]
        for join in typed:
            self._tables[member] = replace(table, keys=(*table.keys, *_key_pairs(join, None)))

    def _is_unused(self, join: Join) -> bool:
        """Whether a typed join is no branch of the tree, in either direction."""
        other = self._tables.get(join.joined)
        is_upwards = self._tables[join.new].joined_to == self._name(join.joined)
        return not is_upwards and not (other and other.joined_to == join.new.name)

    def _borrow_time(self, member: Member) -> None:
        """A child with no time takes its parent's, as a result takes the date of its race."""
        table = self._tables[member]
        has_time = self._so_far.time_of(table.name) or table.name in self._timing.timeless
        if table.role is Role.PARENT or has_time:
            return
        times = [
            TableColumn(parent.name, each.name, each.kind)
            for parent, joined in self._tables.items()
            if joined.joined_to == table.name and joined.role is Role.PARENT
            for each in self._timing.times(parent, [pair.column for pair in joined.keys])
        ]
        if len(times) > 1:
            raise InputError(
                f"{table.name} has no time of its own, and could take "
                f"{listed(each.name for each in times)}. Choose one with --time-column."
            )
        self._tables[member] = replace(table, time=times[0] if times else None)

    def _unjoined(self, new: Member) -> InputError:
        places = [self._source, *self._tables]
        typed = [each for each in self._typed if each.new is new and each.joined in places]
        if shared := next(chain(typed, *(self._best(at, new) for at in places)), None):
            return InputError(
                f"By {shared.text}, a row of {new.name} would count several times for one of "
                f"{self._source.name}. Reduce {new.name} to one row for each key first, in a view."
            )
        finders = [self._finder(at, new) for at in places]
        if wrong := next((each for finder in finders for each in finder.disagreeing()), None):
            return _no_match(wrong)
        ways = [f'--join "{each.text}"' for finder in finders for each in finder.by_values()]
        example = f'--join "{new.name}.COLUMN = {self._source.name}.COLUMN"'
        return InputError(
            f"No key is declared, and no names match, between {new.name} and "
            f"{joined_with_and(each.name for each in places)}. "
            + (f"Their values would allow {' or '.join(ways[:4])}." if ways else f"Give {example}.")
        )


def _key_pairs(join: Join, place: str | None) -> tuple[KeyPair, ...]:
    return tuple(KeyPair(y.name, place, x.name, needs_text((x, y))) for x, y in join.pairs)


def _no_match(join: Join) -> InputError:
    if not join.new_counts.rows:
        return InputError(f"{join.new.name} has no rows with a key, so {join.text} joins nothing.")
    return InputError(
        f"{join.text} is no join: too few of the values on one side are on the other. "
        "Check how the keys are written, or name the right ones with --join."
    )
