"""The order of a column's categories: as it was declared, or as the values themselves show it."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from subdisc_sql.columns import Column, Kind
from subdisc_sql.model.conditions import Condition, Equals, From, FromTo, UpTo
from subdisc_sql.model.text_ranges import text_ranges

# Two categories are told apart as well without an order.
_FEWEST_ORDERED = 3
MOST_ORDERED = 256

# In a scale, commas part the ranks and slashes the words for one rank.
_WEEKDAYS = (
    "mon/monday, tue/tues/tuesday, wed/weds/wednesday, thu/thur/thurs/thursday, fri/friday, "
    "sat/saturday, sun/sunday"
)
_MONTHS = (
    "jan/january, feb/february, mar/march, apr/april, may, jun/june, jul/july, aug/august, "
    "sep/sept/september, oct/october, nov/november, dec/december"
)
_OPPOSITES = (
    *(("disagree", "agree"), ("dissatisfied/unsatisfied", "satisfied"), ("unlikely", "likely")),
    *(("unimportant", "important"), ("unhappy", "happy"), ("negative", "positive")),
    *(("oppose", "support/favor/favour"), ("disapprove", "approve"), ("difficult/hard", "easy")),
)
_DEGREES = ("extremely/completely", "very/strongly", "", "somewhat/fairly/moderately", "slightly")
_RATINGS = (
    "none/no, lowest, very low/vlow, low, medium low/lower middle/below average, "
    "medium/med/mid/middle/moderate/normal/average, medium high/upper middle/above average, "
    "high, very high/vhigh, highest/extreme/urgent, critical",
    "very small, small/little, medium/med/mid/midsize, large/big, very large/extra large/huge",
    "xxs, xs, s, m, l, xl, xxl/2xl, xxxl/3xl",
    "terrible/awful, very poor/very bad, poor/bad, below average, fair, average/ok/okay/neutral, "
    "above average, good, very good/vgood, great, excellent, outstanding",
    "never, almost never, rarely/seldom, occasionally, sometimes, often/frequently, "
    "very often/usually, almost always, always",
    "never, yearly/annually, quarterly, monthly, fortnightly, weekly, daily",
    "none, minimal, mild/minor/slight, moderate, severe/major/serious, very severe, critical/fatal",
    "not at all, slightly/a little, somewhat, moderately, quite a bit, very/very much/a lot, "
    "extremely",
    "much worse, worse, somewhat worse, same/about the same, somewhat better, better, much better",
    "bronze, silver, gold, platinum, diamond",
)
_NO_ANSWER = re.compile(
    r"|n ?a|nan|null|none|other|missing|unknown|unk|unspecified|undisclosed|unsure|dk|no answer"
    r"|no opinion|no response|(refused|declined|prefer not|don ?t know|do not know)\b.*"
    r"|not (applicable|available|known|stated|sure|specified|reported|given|answered)"
)


@dataclass(frozen=True)
class Order:
    """Some of a column's categories, from first to last. The others have no place among them.

    In an order that `is_cyclic`, such as that of months, the first follows the last.
    """

    column: str
    values: tuple[str, ...]
    is_cyclic: bool = False

    def stretch(self, start: int, stop: int) -> Condition:
        """Make the condition for the values from `start` on and before `stop`, wrapping round."""
        every = self.values
        values = every[start:stop] if start < stop else every[start:] + every[:stop]
        if len(values) == 1:
            return Equals(self.column, Kind.TEXT, values[0])
        kind = UpTo if start == 0 else From if stop == len(every) else FromTo
        return kind(self.column, Kind.TEXT, values)


def order_of(column: Column, values: Collection[str]) -> Order | None:
    """Find the order that a column with these values should keep, if it has one.

    One that was not declared must place every value but those, such as "unknown", that give no
    answer. Beside ranges there may be one more, such as "no account".
    """
    order = order_among(column, values)
    if order is None or not _FEWEST_ORDERED <= len(order.values) <= MOST_ORDERED:
        return None
    others = [x for x in values if x not in order.values and gives_answer(x)]
    return order if column.order or len(others) <= bool(text_ranges(order.values)) else None


def gives_answer(value: str) -> bool:
    """Whether a value could have a place on a scale, unlike "unknown" or "refused"."""
    return not _NO_ANSWER.fullmatch(_plain(value))


def order_among(column: Column, values: Collection[str]) -> Order | None:
    """Put as many of the values in order as can be, whatever the others are."""
    if column.order:
        present = set(values)
        found = [(tuple(each for each in column.order if each in present), False)]
    else:
        found = [*_scales_among(values)]
    placed, is_cyclic = max(found, key=lambda each: len(each[0]))
    return Order(column.name, placed, is_cyclic) if len(placed) > 1 else None


def _scales_among(values: Collection[str]) -> Iterator[tuple[tuple[str, ...], bool]]:
    """The values that each known scale places, in its order, and whether it is a cycle."""
    ranges = tuple(text_ranges(values))
    nothing = sorted(each for each in values if ranges and _plain(each) in ("never", "zero"))
    yield (*nothing, *ranges), False
    plain = {each: _plain(each) for each in sorted(values)}
    for scale, ranks in _RANKS.items():
        placed = sorted((x for x in plain if plain[x] in ranks), key=lambda x: ranks[plain[x]])
        yield tuple(placed), scale in (_WEEKDAYS, _MONTHS)


def _plain(text: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", text.lower()))


def _two_sided(against: str, towards: str) -> str:
    """A scale such as that from "strongly disagree" to "strongly agree"."""

    def graded(words: str) -> list[str]:
        return [
            "/".join(f"{x} {word}".strip() for x in degree.split("/") for word in words.split("/"))
            for degree in _DEGREES
        ]

    no, yes = against.split("/")[0], towards.split("/")[0]
    middle = f"neutral/neither/undecided/neither {yes} nor {no}/neither {no} nor {yes}"
    return ", ".join([f"not at all {yes}", *graded(against), middle, *reversed(graded(towards))])


def _ranks(scale: str) -> dict[str, int]:
    return {word: at for at, words in enumerate(scale.split(", ")) for word in words.split("/")}


_SCALES: Sequence[str] = (_WEEKDAYS, _MONTHS, *_RATINGS, *(_two_sided(*x) for x in _OPPOSITES))
_RANKS: Mapping[str, Mapping[str, int]] = {scale: _ranks(scale) for scale in _SCALES}
