"""The one table model, which every output lays out."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self, TypeVar

from subdisc_sql.report.formats import NumberFormat, p_value

Record = Mapping[str, Any]

VERDICTS = {
    "holds": "it still stands out, by more than chance explains",
    "weaker": "it holds, but has lost over half of its advantage",
    "fails": "it no longer stands out, and there are rows enough to say so",
    "too few rows": "these rows can neither confirm nor refute it",
    "never stood out": "alone, it did not stand out when mined either",
    "one class": "every row is in its class, so there is nothing to compare with",
    "class absent": "no row is in its class",
    "missing column": "it uses a column that the data lacks",
}
_LONG_BAR = 0.25


@dataclass(frozen=True)
class Field:
    """A column of a table. One with a `figure` function is a number, and is aligned right.

    `heading` is short, for a terminal. A report has room for `plain` words in its place, and
    explains them by `meaning`. A `style` draws the cells specially there. The figures of a column
    have one number of decimals, and so have those of all the columns of one `quantity`.
    """

    key: str
    heading: str
    figure: Callable[[Any], str] | None = None
    meaning: str = ""
    style: Literal["rank", "rule", "gauge", "verdict"] | None = None
    plain: str | None = None
    quantity: str = ""

    @property
    def label(self) -> str:
        return self.plain or self.heading

    def text(self, record: Record) -> str:
        value = record.get(self.key)
        if isinstance(value, bool):
            return "yes" if value else "no"
        if isinstance(value, tuple) and isinstance(self.figure, NumberFormat):
            return self.figure.span(*value)
        return "" if value is None else (self.figure or str)(value)

    def order(self, record: Record) -> float | None:
        """The number to sort by: the record's KEY_order, its value, or an interval's lower end."""
        value = record.get(f"{self.key}_order", record.get(self.key))
        value = value[0] if isinstance(value, list | tuple) and value else value
        return float(value) if isinstance(value, int | float) else None


_Item = TypeVar("_Item")
# The columns of a table, each with the function that reads its cell from a typed result.
Cells = Mapping[Field, Callable[[_Item], Any]]

RANK = Field("rank", "#", str, style="rank")
RULE = Field("text", "Rule", style="rule")
VERDICT = Field("verdict", "Verdict", style="verdict")


def by_luck(event: str) -> Field:
    """Make the column of adjusted p-values, explained as how often luck gives this event."""
    meaning = f"how often luck would {event} (the adjusted p-value)"
    return Field("p_adjusted", "Adj. p", p_value, meaning, plain="Chance by luck")


@dataclass(frozen=True)
class Table:
    """Records under some fields, which each output lays out in its own way.

    Records with the same text under the key `group` stand together, with it as their heading. The
    record of a rule may also have `conditions`, the `parts` between which its text can be broken,
    its SQL `predicate`, and `remarks` and `panels` that a report shows when the rule is opened. The
    fields with the `spare` keys give way, in that order, where a terminal is too narrow for all.
    The `legend` follows the table: each of its sentences, if the field with that key is shown.
    """

    fields: Sequence[Field]
    records: Sequence[Record]
    title: str = ""
    group: str | None = None
    spare: Sequence[str] = ()
    legend: Sequence[tuple[str, str]] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "fields", [*map(self._fitted, self.fields)])

    def _fitted(self, field: Field) -> Field:
        """The field with its column's decimals. Ranges take those of their quantity."""
        if not isinstance(field.figure, NumberFormat):
            return field
        keys = [x.key for x in self.fields if field.quantity and x.quantity == field.quantity]
        cells = (record.get(key) for key in keys or [field.key] for record in self.records)
        figures = (each for each in cells if isinstance(each, int | float))
        return replace(field, figure=field.figure.fitted(figures))

    @classmethod
    def of(
        cls,
        items: Iterable[_Item],
        cells: Cells[_Item],
        title: str = "",
        unlisted: Callable[[_Item], Record] = lambda _: {},
        group: str | None = None,
    ) -> Self:
        """Make a row of each item. `unlisted` gives what a record holds beside its cells."""
        records = [
            {**{field.key: cell(item) for field, cell in cells.items()}, **unlisted(item)}
            for item in items
        ]
        return cls(list(cells), records, title, group)

    @classmethod
    def of_records(cls, records: Sequence[Record], first: Iterable[str] = ()) -> Self:
        """Make a field of every key, for CSV. The `first` are there even with no record."""
        keys = dict.fromkeys([*first, *(key for record in records for key in record)])
        return cls([Field(key, key) for key in keys], records)

    def filled(self) -> Self:
        """Drop the fields that no record fills."""
        fields = [f for f in self.fields if any(r.get(f.key) is not None for r in self.records)]
        return replace(self, fields=fields)

    def only(self, *keys: str) -> Self:
        by_key = {field.key: field for field in self.fields}
        return replace(self, fields=[by_key[key] for key in keys if key in by_key])

    def legend_for(self, fields: Iterable[Field]) -> list[str]:
        keys = {field.key for field in fields}
        return [sentence for key, sentence in self.legend if key in keys and sentence]

    def head(self, count: int) -> Self:
        return replace(self, records=self.records[:count])

    def groups(self) -> dict[str, list[Record]]:
        """The records by their heading, which is the title if there are no groups."""
        grouped: dict[str, list[Record]] = {}
        for record in self.records:
            grouped.setdefault(record[self.group] if self.group else self.title, []).append(record)
        return grouped


@dataclass(frozen=True)
class Gauge:
    """A bar, an interval and the figure to compare with, in percent of the room for them."""

    start: float
    width: float
    low: float
    high: float
    base: float


def with_gauges(records: Sequence[Record], is_share: bool, from_zero: bool) -> list[Record]:
    """Add a `gauge`, on one scale for all, to the records that have an `estimate` and a `base`.

    A bar that does not start `from_zero` starts at the base, and so shows the difference.
    """

    def marks(record: Record) -> list[float]:
        estimate = record.get("estimate")
        found: list[Any] = [
            estimate,
            record.get("base"),
            *(record.get("interval") or [estimate] * 2),
        ]
        return [] if None in found else found

    every = [mark for record in records for mark in marks(record)]
    every += [0.0] if from_zero and every else []
    least, most = min(every, default=0.0), max(every, default=1.0)
    if is_share:
        # On the whole scale, a rare outcome's bars would all be too short to compare.
        least, most = 0.0, 1.0 if most > _LONG_BAR else most

    def gauge(marks: list[float]) -> Gauge:
        at, base, low, high, zero = (100 * (x - least) / (most - least or 1) for x in (*marks, 0))
        start, end = sorted((zero if from_zero else base, at))
        return Gauge(*(round(each, 1) for each in (start, end - start, low, high, base)))

    return [{**each, "gauge": gauge(own)} if (own := marks(each)) else each for each in records]
