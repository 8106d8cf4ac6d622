"""Reading a condition that the user typed: as SQL, or else as the text that rules print.

Text that is exactly as a rule of this table prints means that rule. Next comes SQL: text that the
engine runs, and that selects a row, means what SQL says. Any other text is read part by part, each
as printed if it can be. In a rule, `hour(at)` and `month(at)` are the derived columns, which mean
the same on every engine.
"""

import difflib
import re
from collections.abc import Callable, Iterator
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from decimal import Decimal
from itertools import islice
from typing import Any

from sqlglot import Dialect, exp

from subdisc_sql.columns import NAMES, Column, Kind, Value, as_single, from_words, parse_value
from subdisc_sql.engines.dialects.recipes import expressions, substituted
from subdisc_sql.engines.dialects.registry import parse_condition
from subdisc_sql.errors import InputError, unknown
from subdisc_sql.model.conditions import (
    Above,
    AtMost,
    Condition,
    Conjunction,
    Differs,
    Equals,
    IsMissing,
    IsPresent,
    OneOfOrMissing,
    SqlCondition,
    between,
    describe,
    one_of,
    predicate,
    simplified,
)
from subdisc_sql.model.messages import Message
from subdisc_sql.model.orders import Order, order_among
from subdisc_sql.queries.build import Sql, literal, sql
from subdisc_sql.sources.derived import CALENDAR, with_named
from subdisc_sql.sources.given_orders import categories_of
from subdisc_sql.sources.relation import Relation
from subdisc_sql.sources.rule_checks import held_among, names_no_value, remarks_on
from subdisc_sql.text import QUOTED, counted, unquoted

_MOST_SIGNS_IN_A_NAME = 5
_MISSPELT = 0.8
_COMPARISONS: dict[str, type[exp.Binary]] = {
    **{"=": exp.EQ, "!=": exp.NEQ, "<>": exp.NEQ},
    **{">": exp.GT, ">=": exp.GTE, "<": exp.LT, "<=": exp.LTE},
}
_ORDERING = (exp.GT, exp.GTE, exp.LT, exp.LTE)
_KINDS: dict[type[Sql], type[Condition]] = {
    exp.EQ: Equals,
    exp.NEQ: Differs,
    exp.GT: Above,
    exp.LTE: AtMost,
}

_SIGN = r"!=|<>|<=|>=|=|<|>"
_WORDS = r"\s(?:is|in|not in|has|lacks)\b"
# Printed values may hold a small "and", so that one parts conditions only before another test.
_AND = re.compile(rf"(\s+AND\s+|\s+and\s+(?=(?:(?!\s(?i:and)\s).)*?(?:{_SIGN}|(?i:{_WORDS}))))")
_COMPARED = re.compile(rf"\s*({_SIGN})\s*(.+)", re.DOTALL)
_LISTED = re.compile(r"\s+(not\s+|is missing or )?in\s*\((.+)\)", re.IGNORECASE | re.DOTALL)
_LIST_ITEM = re.compile(rf"\s*({QUOTED}|[^,]+?)\s*(?:,|$)")
_CALENDAR = re.compile(r"(hour|weekday|month)\(", re.IGNORECASE)
_LOWER_END = re.compile(rf"({QUOTED}|[^<]+?)\s*(<=?)\s*(.+)", re.DOTALL)
_BARE_DATE = re.compile(r"[=<>(]\s*\d{4}-\d\d-\d\d")
_ABRIDGED = re.compile(r", \.\.\. [\d,]+ more\)$")


@dataclass
class RuleReader:
    """Reads conditions on a relation. `flag` names the option in messages.

    `recall` finds a stored condition by its printed text, for those that the text alone does not
    define: a shortened set, or a fuzzy term. `notes` gathers remarks for the user, and `relation`
    gains the derived columns that a rule names.
    """

    relation: Relation
    flag: str
    recall: Callable[[str], Condition | None] = lambda _: None
    notes: list[Message] = field(default_factory=list)
    _orders: dict[str, Order | None] = field(default_factory=dict, init=False)

    def rule(self, text: str) -> Conjunction:
        """The text as conditions, each of the plainest kind that says the same."""
        found = self._read(text.strip(), is_rule=True)
        conditions = simplified(self._conditions(found) if isinstance(found, Sql) else found)
        for condition in conditions:
            self.notes += remarks_on(self.relation, condition, self.flag)
        return conditions

    def filter(self, text: str) -> Sql:
        """The text as a test on the columns that the relation had. SQL stays as it was typed."""
        given = self.relation
        found = self._read(text.strip(), is_rule=False)
        derived = self.relation.derived[len(given.derived) :]
        if not isinstance(found, Sql):
            for condition in found:
                self.notes += remarks_on(self.relation, condition, self.flag)
            found = predicate(found, nan_columns=[x.name for x in derived if x.kind is Kind.FLOAT])
        self.relation = given
        return substituted(found, expressions(derived, given.engine.dialect))

    def remarks(self, text: str) -> list[Message]:
        """Sentences on the values in the text that no row holds, each with the nearest match."""
        try:
            self.rule(text)
        except InputError as error:
            return [Message(str(error))]
        return self.notes

    def _read(self, text: str, *, is_rule: bool) -> Sql | Conjunction:
        """The whole text as SQL, or else the conditions between its ANDs."""
        tree: Sql | None = None
        typed: Conjunction = ()
        exact = self._exactly_as_printed(text)
        with suppress(InputError):
            tree = self._as_sql(text)
            # To SQL, the value in `site = gmail.com` is a column of some table.
            typed = tuple(self._conditions(tree))
        if exact and exact != typed and self._names_values(exact):
            self._remark_on_columns_as_values(text, exact)
            return exact
        if tree is None:
            return tuple(self._by_parts(text))
        try:
            printed = tuple(self._by_parts(text))
        except InputError:
            return tree
        if printed == typed:
            return tree
        # No engine's own hour() knows of --time-zone.
        uses_own_calendar = is_rule or self.relation.time_zone != "UTC"
        if uses_own_calendar and any(each.kind in CALENDAR for each in printed):
            return printed
        # ClickHouse would subtract, and compare the date with the difference.
        if _BARE_DATE.search(text) and any(each.kind.is_temporal for each in printed):
            return printed
        # A rule must name its columns, which as SQL `2020 > 5` and `seed = #1` do not.
        if is_rule and (tree.find(exp.PositionalColumn) or not all(x.columns for x in typed)):
            return printed
        return tree if self._sql_wins(tree, predicate(printed), text) else printed

    def _names_values(self, conditions: Conjunction) -> bool:
        return not any(names_no_value(self.relation, each) for each in conditions)

    def _exactly_as_printed(self, text: str) -> Conjunction:
        """The conditions that print as this very text, if there are any."""
        found: list[Condition] = []
        start = 0
        for end in re.finditer(rf"(?<![^ (])(?:{QUOTED})|( AND |\Z)", text, re.DOTALL):
            if end[1] is None:
                continue
            part, start = text[start : end.start()], end.end()
            readings = self._readings(part, is_exact=True)
            if not (same := next((x for x in readings if describe(x, whole=True) == part), None)):
                return ()
            found += same
        return tuple(found)

    def _remark_on_columns_as_values(self, text: str, printed: Conjunction) -> None:
        tests = (each for each in printed if isinstance(each, Equals | Differs))
        for value in (each.value for each in tests if isinstance(each.value, str)):
            if value.isidentifier() and self.relation.has_column(value):
                self.notes.append(
                    Message(
                        f"In {text!r}, {value} was read as a value.",
                        f"For the column of that name, write ({value}).",
                    )
                )

    def _sql_wins(self, tree: Sql, printed: Sql, text: str) -> bool:
        """Whether the SQL runs, and selects some rows but not those of the printed reading."""
        relation = self.relation
        if not relation.engine.can_run(tree, relation.source):
            return False
        query = "SELECT count(*), count(CASE WHEN :printed THEN 1 END) FROM :source WHERE :tree"
        [(by_sql, by_both)] = relation.engine.rows(
            sql(query, printed=printed, source=relation.source, tree=tree)
        )
        [as_printed] = relation.count_where([printed])
        if not by_sql or by_sql == by_both == as_printed:
            return False
        self.notes.append(
            Message(
                f"{text!r} was read as SQL, and selects {counted(by_sql, 'row')}. Read as rules "
                f"are printed, it selects {as_printed:,}.",
                f"For those, write {relation.source_sql(printed)}",
            )
        )
        return True

    def _by_parts(self, text: str) -> Iterator[Condition]:
        """A part that cannot be read takes in the next, as its AND may lie in quotes."""
        part, failure = "", None
        for at, piece in enumerate(_AND.split(text)):
            part += piece if part or at % 2 == 0 else ""
            if at % 2 == 0:
                try:
                    yield from self._part(part, is_alone=part == text)
                    part, failure = "", None
                except InputError as error:
                    failure = failure or error
        if failure:
            raise failure

    def _part(self, text: str, *, is_alone: bool) -> Conjunction:
        try:
            tree = self._as_sql(text)
            typed = tuple(self._conditions(tree))
        except InputError:
            if printed := self._as_printed(text):
                return printed
            self._refuse_misspelt_start(text)
            raise
        if isinstance(tree, exp.Or) and not is_alone:
            raise InputError(f"Put parentheses round {text!r} in {self.flag}.")
        tested = self._column_of(tree.this)
        if tested and tested.kind.is_ordered and isinstance(tree.expression, exp.Literal):
            # Both readings agree, and comparing them would cost scans.
            return typed
        with suppress(InputError):
            printed = self._as_printed(text)
            if printed and printed != typed and self._names_values(printed):
                return printed
        return typed

    def _refuse_misspelt_start(self, text: str) -> None:
        """SQL would take a mistyped `hours-per-week` for three names, and suggest none."""
        names = [each.name.casefold() for each in self.relation.columns]
        start = re.match(rf"([^'\"+*/]+?)\s*(?:{_SIGN}|(?i:{_WORDS}))", text)
        if start and difflib.get_close_matches(start[1].casefold(), names, cutoff=_MISSPELT):
            self._column_named(start[1])

    # SQL

    def _as_sql(self, text: str) -> Sql:
        dialect = self.relation.engine.dialect
        tree, syntax = parse_condition(text, dialect, self.flag), Dialect.get_or_raise(dialect)
        for reference in tree.find_all(exp.Column, bfs=False):
            if reference.find_ancestor(exp.Select):
                continue
            dotted = ".".join(part.name for part in reference.parts)
            if reference.table and self._own_column(dotted):
                if not self._own_column(reference.table):
                    raise InputError(f'In SQL, the column {dotted!r} needs quotes: "{dotted}".')
            elif not reference.table and self._column_named(dotted).name == dotted:
                # PostgreSQL would look for Age as age, which is right only if there is one.
                folded = syntax.normalize_identifier(reference.this.copy()).name
                if syntax.case_sensitive(dotted) and not self.relation.has_column(folded):
                    reference.this.set("quoted", True)
        if any(isinstance(each.this, _ORDERING) for each in tree.find_all(*_ORDERING)):
            raise InputError(f"{self.flag} cannot chain comparisons like this: {text!r}")
        return tree

    def _conditions(self, tree: Sql) -> Iterator[Condition]:
        tree = tree.unnest()
        if isinstance(tree, exp.And):
            for part in tree.flatten():
                yield from self._conditions(part)
        else:
            yield self._plain(tree) or self._any_sql(tree)

    def _plain(self, tree: Sql) -> Condition | None:
        """The test as a kind of condition that mining finds too, if it is one."""
        if (tested := self._column_of(tree)) and tested.kind is Kind.BOOLEAN:
            return Equals(tested.name, tested.kind, True)
        is_negated = isinstance(tree, exp.Not)
        test = tree.this.unnest() if is_negated else tree
        if not (tested := self._column_of(test.this)) or tested.kind is Kind.OTHER:
            return None
        if isinstance(test, exp.In) and test.expressions:
            values = [_held(_constant(each, tested.kind), tested) for each in test.expressions]
            if None not in values:
                return one_of(tested.name, tested.kind, values, negated=is_negated)
        elif (
            type(tree) in _KINDS and (value := _constant(tree.expression, tested.kind)) is not None
        ):
            if isinstance(tree, exp.EQ | exp.NEQ):
                return _KINDS[type(tree)](tested.name, tested.kind, _held(value, tested))
            if tested.kind.is_ordered:
                return _KINDS[type(tree)](tested.name, tested.kind, value)
        elif isinstance(tree, exp.Is) and isinstance(tree.expression, exp.Null):
            return None if tree.args.get("negate") else IsMissing(tested.name, tested.kind)
        return None

    def _any_sql(self, tree: Sql) -> SqlCondition:
        if isinstance(
            tree, exp.Column | exp.Add | exp.Sub | exp.Mul | exp.Div
        ) and not tree.args.get("table"):
            raise InputError(f"{tree.sql()!r} is not a condition: compare it with a value.")
        tree, used = exp.Paren(this=tree.copy()), {}
        for reference in list(tree.find_all(exp.Column, bfs=False)):
            if not reference.find_ancestor(exp.Select):
                own, *fields = reference.parts
                found = self._column_named(own.name)
                used[found.name] = found.kind
                name = exp.to_identifier(found.name, quoted=own.args.get("quoted") or None)
                renamed = exp.Column(this=name)
                reference.replace(exp.Dot.build([renamed, *fields]) if fields else renamed)
        return SqlCondition.of(tree.this, self.relation.engine.dialect, used)

    def _column_of(self, tree: Any) -> Column | None:
        if not isinstance(tree, exp.Column) or tree.table or tree.find_ancestor(exp.Select):
            return None
        return self._column_named(tree.name)

    def _column_named(self, name: str) -> Column:
        return self._own_column(name) or self._derived_column(name) or self.relation.column(name)

    def _own_column(self, name: str) -> Column | None:
        """The column of this name or else, as in SQL, of this name in any case."""
        if self.relation.has_column(name):
            return self.relation.column(name)
        alike = (each for each in self.relation.columns if each.name.casefold() == name.casefold())
        return next(alike, None)

    def _derived_column(self, name: str) -> Column | None:
        name = _CALENDAR.sub(lambda call: call[0].lower(), name, count=1)
        self.relation = with_named(self.relation, name) or self.relation
        return self._own_column(name)

    # Printed text

    def _as_printed(self, text: str) -> Conjunction | None:
        """One printed condition, or None if the text does not start like one."""
        return next(self._readings(text), None)

    def _readings(self, text: str, *, is_exact: bool = False) -> Iterator[Conjunction]:
        """Each way to read one printed condition. A search for the exact one passes over slips."""
        slips = suppress(InputError) if is_exact else nullcontext()
        with slips:
            if ends := re.fullmatch(r"\((.+) OR (.+)\)", text):
                arms = [*(self._as_printed(ends[1]) or ()), *(self._as_printed(ends[2]) or ())]
                yield from filter(None, [len(arms) == 2 and _wrapped(*arms)])
                if not is_exact:
                    return
            has = re.fullmatch(r"(.+?) (has|lacks) (.+)", text, re.DOTALL)
            if has and (member := self._derived_column(f"{has[1]} has {has[3]}")):
                yield (Equals(member.name, member.kind, has[2] == "has"),)
            some = re.fullmatch(r"(any|no) (.+)", text, re.DOTALL | re.IGNORECASE)
            if some and (rows := self._derived_column(f"any {some[2]}")) and rows.kind is Kind.HAS:
                yield (Equals(rows.name, rows.kind, some[1].lower() == "any"),)
        for tested, rest in self._leading_columns(text):
            with slips:
                if (condition := self._test_of(tested, rest, text)) is not None:
                    yield condition.crisp()
        if start := _LOWER_END.fullmatch(text):
            for tested, rest in self._leading_columns(start[3]):
                with slips:
                    upper = rest.lstrip().startswith("<") and self._test_of(tested, rest, text)
                    if upper and tested.kind is Kind.TEXT and (end := _COMPARED.fullmatch(rest)):
                        first = start[2].replace("<", ">"), start[1]
                        yield (self._stretch(tested, first, (end[1], end[2])),)
                    elif upper:
                        lower = self._compared(tested, start[2].replace("<", ">"), start[1])
                        yield (tested.kind.is_cyclic and _wrapped(lower, upper)) or (lower, upper)

    def _leading_columns(self, text: str) -> Iterator[tuple[Column, str]]:
        """Each column whose name starts the text, the longest first, with the rest of the text."""
        ends = re.finditer(rf"\s*(?:{_SIGN})|(?i:{_WORDS})", text)
        for end in reversed([*islice(ends, _MOST_SIGNS_IN_A_NAME + 1)]):
            name = unquoted(text[: end.start()])
            found = self._own_column(name) or self._derived_column(name)
            if found and found.kind is Kind.OTHER:
                found = self._derived_column(f"seconds({found.name})") or found
            if found and found.kind is not Kind.HAS:
                yield found, text[end.start() :]

    def _test_of(self, tested: Column, rest: str, text: str) -> Condition | None:
        if compared := _COMPARED.fullmatch(rest):
            return self._compared(tested, compared[1], compared[2])
        if rest.casefold().split() == ["is", "missing"]:
            return IsMissing(tested.name, tested.kind)
        if rest.casefold().split() == ["is", "not", "missing"]:
            return IsPresent(tested.name, tested.kind)
        if _ABRIDGED.search(rest) or (rest.startswith(" is ") and tested.kind.is_number):
            if stored := self.recall(text):
                return stored
            raise InputError(
                f"{text!r} does not say in full which rows it means. Give {self.flag} the rule's "
                "predicate, which `subdisc show --format csv` prints."
            )
        if listed := _LISTED.fullmatch(rest):
            items = _LIST_ITEM.findall(listed[2])
            values = self._as_held([self._value(each, tested) for each in items], tested)
            if "missing" in (listed[1] or "").lower():
                return OneOfOrMissing(tested.name, tested.kind, tuple(sorted(set(values))))
            return one_of(tested.name, tested.kind, values, negated=bool(listed[1]))
        return None

    def _compared(self, tested: Column, sign: str, text: str) -> Condition:
        comparison: type[exp.Binary] = _COMPARISONS[sign]
        value: Any = self._value(text, tested)
        if tested.kind is Kind.TEXT and comparison not in (exp.EQ, exp.NEQ):
            return self._stretch(tested, (sign, text))
        if not tested.kind.is_ordered and comparison not in (exp.EQ, exp.NEQ):
            raise InputError(f"{tested.name!r} holds {tested.kind}: test it with =, != or IN.")
        if tested.kind.is_cyclic and sign in (">=", "<"):
            comparison, value = exp.GT if sign == ">=" else exp.LTE, value - 1
        if tested.kind is Kind.MONTH and (comparison, value) in ((exp.GT, 12), (exp.LTE, 0)):
            raise InputError(f"No month is {sign} {text}.")
        if comparison in (exp.EQ, exp.NEQ):
            [value] = self._as_held([value], tested)
        if comparison in _KINDS:
            return _KINDS[comparison](tested.name, tested.kind, value)
        name = exp.Column(this=exp.to_identifier(tested.name))
        return self._any_sql(comparison(this=name, expression=_as_typed(value)))

    def _stretch(self, tested: Column, *bounds: tuple[str, str]) -> Condition:
        """The categories that lie within some bounds, each a sign and a value, in their order."""
        name = tested.name
        if name not in self._orders:
            self._orders[name] = order_among(tested, categories_of(self.relation, tested) or ())
        if (order := self._orders[name]) is None:
            raise InputError(
                f"{name!r} holds text: test it with =, != or IN, or give its order with --order."
            )
        start, stop = 0, len(order.values)
        for sign, text in bounds:
            if (value := str(self._value(text, tested))) not in order.values:
                raise unknown(f"ordered {name!r} value", value, order.values)
            place = order.values.index(value) + (sign in (">", "<="))
            start, stop = (place, stop) if ">" in sign else (start, place)
        if start >= stop and not (order.is_cyclic and 0 < stop < start < len(order.values)):
            within = " and ".join(map(" ".join, bounds))
            raise InputError(f"No value of {name!r} is {within}.")
        return order.stretch(start, stop)

    def _as_held(self, values: list[Any], tested: Column) -> list[Any]:
        """A 32-bit 0.7 is printed so even among doubles, where it serves if no row holds 0.7."""
        singles = {x: as_single(x) for x in values if isinstance(x, float) and as_single(x) != x}
        if tested.is_single or tested.kind is not Kind.FLOAT or not singles:
            return [_held(each, tested) for each in values]
        held = held_among(self.relation, tested, [*singles, *singles.values()])
        return [singles[x] if x not in held and singles.get(x) in held else x for x in values]

    def _value(self, text: str, tested: Column) -> Value:
        if text[0] in "'\"" and not re.fullmatch(QUOTED, text):
            raise InputError(f"{self.flag} has a quote that is not closed: {text}")
        value = _parsed(unquoted(text), tested.kind)
        if value is None:
            if tested.kind.is_number and text.isidentifier():
                self._column_named(text)
            if tested.kind in NAMES and text.isalpha():
                raise unknown(f"{tested.name!r} value", text, NAMES[tested.kind])
            raise InputError(
                f"{tested.name!r} holds {tested.kind} values, and {text!r} is not one."
            )
        return value


def _wrapped(lower: Condition, upper: Condition) -> Conjunction | None:
    """Two bounds as a range that wraps round, if they make one."""
    # The last month and the first are printed with "=".
    if lower == Equals(lower.column, Kind.MONTH, 12):
        lower = Above(lower.column, lower.kind, 11)
    if upper == Equals(upper.column, Kind.MONTH, 1):
        upper = AtMost(upper.column, upper.kind, 1)
    are_bounds = isinstance(lower, Above) and isinstance(upper, AtMost)
    if are_bounds and lower.column == upper.column and lower.value > upper.value:
        return (between(lower.column, lower.kind, lower.value, upper.value),)
    return None


def _constant(tree: Sql, kind: Kind) -> Value | None:
    """A SQL literal as a value of a column's kind, if every engine would read it so."""
    if isinstance(tree, exp.Boolean):
        return tree.this if kind is Kind.BOOLEAN else None
    if tree.is_number and kind.is_number:
        return _parsed(tree.sql(), kind)
    # An instant without a zone is in the session's.
    if tree.is_string and kind in (Kind.TEXT, Kind.DATE, Kind.TIMESTAMP):
        return _parsed(tree.name, kind)
    return None


def _held(value: Any, tested: Column) -> Any:
    """The value as the column would hold it: among 32-bit floats, 0.7 is a little less."""
    return as_single(value) if isinstance(value, float) and tested.is_single else value


def _parsed(text: str, kind: Kind) -> Value | None:
    """A printed value, or None if it is not one of this kind."""
    if kind in (Kind.WEEKDAY, Kind.TIME, Kind.DURATION) or (kind is Kind.MONTH and text.isalpha()):
        return from_words(text, kind)
    try:
        if kind is Kind.BOOLEAN:
            return {"true": True, "false": False}.get(text.casefold())
        if kind is Kind.TIMESTAMPTZ:
            moment = parse_value(text.removesuffix(" UTC"), kind)
            if isinstance(moment, datetime) and not moment.tzinfo:
                return moment.replace(tzinfo=UTC)
            return moment
        if kind.is_number and Decimal(text).is_nan():
            return None
        # A cut may lie between integers.
        is_between = kind is Kind.INTEGER and not text.lstrip("+-").isdigit()
        return parse_value(text, Kind.FLOAT if is_between else kind)
    except (ValueError, ArithmeticError):
        return None


def _as_typed(value: Value) -> Sql:
    """A value as a person would write it in SQL."""
    is_plain = isinstance(value, float) and abs(value) < float("inf")
    return literal(Decimal(str(value).removesuffix(".0")) if is_plain else value)
