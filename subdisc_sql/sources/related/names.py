"""What the names of tables and columns suggest: which table a key refers to, and what is a time."""

import re
from collections.abc import Sequence

from subdisc_sql.columns import Column, Kind
from subdisc_sql.sources.key_names import names_category, words_of

_KEY_ENDING = re.compile(r"(uuid|guid|id|key|pk|fk|code|number|num|no|nr)$")
_KEY_WORDS = frozenset(("id", "key", "pk", "fk", "uuid", "guid", "code"))
# Warehouses put these round a table's name.
_TABLE_AFFIXES = frozenset(("dim", "fact", "fct", "tbl", "stg", "raw", "data", "dataset", "table"))
_UNITS = ("second", "minute", "hour", "day", "week", "month", "quarter", "year", "period", "step")
_MOMENTS = frozenset(("date", "datetime", "timestamp", "ts", "dt"))
# A name of these words alone says when a row was observed, and not when something else happened.
_OBSERVED = frozenset(
    """as at cutoff date datetime day ds dt event label month observation observed of on outcome
    period prediction ref reference snapshot time timestamp ts week asof""".split()  # noqa: SIM905
)
_PART = re.compile(r"\b(quarter|month|day|hour|minute)\b")
_RUN_TOGETHER = re.compile(
    rf"^({'|'.join(_UNITS)}|date)(?:id|key|no|nr|num)$|^.{{3,}}(?<!up|di|li|an)(date|timestamp)$"
)
_SHORTEST_STEM = 4


def _singular(word: str) -> str:
    """A stem that singular and plural share: `categor` for `category` and `categories`."""
    irregular = {"people": "person", "children": "child"}
    return re.sub(r"(?<=..)(ies|ie|y|s*e?s*)$", "", irregular.get(word, word), count=1)


def plain(name: str) -> str:
    """A column's name without its spelling habits: `o_custkey` and `CustKey` are the same."""
    parts = re.findall(r"[^\W_]+", name.lower())
    has_prefix = len(parts) > 1 and len(parts[0]) == 1 and parts[1] not in _KEY_WORDS
    return "".join(parts[has_prefix:])


def is_bare_key(name: str) -> bool:
    """Whether it is a name such as `id`, which does not say what it identifies."""
    return plain(name) in _KEY_WORDS


def _subject(name: str) -> list[str]:
    """The words that say what a key identifies."""
    words = [each for each in words_of(name) if each not in _KEY_WORDS and len(each) > 1]
    if words and not _KEY_WORDS & {*words_of(name)}:
        words[-1] = _KEY_ENDING.sub("", words[-1])
    return [_singular(each) for each in words if each]


def _entity(table: str) -> list[str]:
    return [_singular(each) for each in words_of(table) if each not in _TABLE_AFFIXES]


def refers_to(name: str, table: str) -> bool:
    """Whether a column is named after a table, as `customer_id` is after `Customers`."""
    entity = "".join(_entity(table))
    return bool(entity) and entity in ("".join(_subject(name)), _singular(plain(name)))


def may_refer_to(name: str, table: str) -> bool:
    """The same for names such as `billing_customer_id`, `cust_no` or a table `shop_customers`."""
    subject = _subject(name)
    is_key = bool(subject) and (_KEY_ENDING.search(plain(name)) or "id" in words_of(name))
    return bool(is_key) and any(
        each == subject[-1] or (len(subject[-1]) > 2 and each.startswith(subject[-1]))
        for each in _entity(table)
    )


def _time_words(name: str) -> list[str]:
    """A name's words, where `yearid` counts as `year` and `shipdate` as `date`."""
    return [_RUN_TOGETHER.sub(r"\1\2", word) for word in words_of(name)]


def names_moment(name: str) -> bool:
    """Whether a name surely means a moment, whatever its column's type."""
    words = _time_words(name)
    return bool(_MOMENTS & {*words}) or (len(words) > 1 and words[-1] in ("at", "on"))


def names_time(name: str) -> bool:
    """Whether a name is that of a row's own time, such as `day`, `event_time` or `created`."""
    return name.lower() in ("created", "when") or words_of(name)[-1] in ("time", "day", "week")


def is_time(held: Column, among_numbers: bool) -> bool:
    """Whether a column holds times: dates and timestamps or, `among_numbers`, day numbers."""
    if not among_numbers:
        return held.kind.is_temporal
    is_named = names_moment(held.name) or bool({"time", *_UNITS} & {*_time_words(held.name)})
    return held.kind.is_number and (is_named or held.name == "t")


def times_among(columns: Sequence[Column], among_numbers: bool) -> list[Column]:
    """The columns that hold times. The month or day that stands beside a year is only its part."""
    names = {each: " ".join(words_of(each.name)) for each in columns}
    spelled = {*names.values()} if among_numbers else set()
    parts = {x for x, name in names.items() if _PART.sub("year", name) in spelled - {name}}
    return [each for each in columns if is_time(each, among_numbers) and each not in parts]


def names_code(name: str) -> bool:
    """Whether whole numbers under this name are labels, as in `status`, and not amounts."""
    return names_category(name) and not {"age", *_UNITS} & {*words_of(name)}


def unit_of(name: str, kind: Kind) -> str:
    """What a time column counts in. Numbers are days unless their name says otherwise."""
    words = _time_words(name) if kind.is_number else []
    return next((f"{each}s" for each in _UNITS if each in words), "days")


def is_named_after(name: str, subject: str) -> bool:
    """Whether a time shares a word's stem with a subject, as `churn_date` does with `churned`."""
    return any(
        own[:length] == other[:length]
        for own in words_of(name)
        for other in map(_singular, words_of(subject))
        if own not in _OBSERVED and (length := min(len(own), len(other), 6)) >= _SHORTEST_STEM
    )


def names_observation(name: str) -> bool:
    """Whether it is a name such as `date`, `as_of` or `snapshot_month`."""
    return {*words_of(name)} <= _OBSERVED
