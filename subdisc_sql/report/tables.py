"""Tables as plain data, which a report and a notebook each lay out in their own way."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from subdisc_sql.report.figures import number, percent
from subdisc_sql.report.subjects import Record

MOST_ROWS = 5_000


@dataclass(frozen=True)
class Column:
    """`meaning` explains the heading to a newcomer. `style` says how the cells are drawn."""

    key: str
    heading: str
    format: Callable[[Any], str] = str
    meaning: str = ""
    style: Literal["number", "text", "rank", "rule", "gauge", "verdict"] = "number"

    def text(self, record: Record) -> str:
        value = record.get(self.key)
        return "" if value is None else self.format(value)

    def order(self, record: Record) -> float | None:
        """The number to sort by. An interval sorts by its lower end."""
        value = record.get(self.key)
        value = value[0] if isinstance(value, list | tuple) else value
        return float(value) if isinstance(value, int | float) else None


@dataclass(frozen=True)
class Table:
    columns: Sequence[Column]
    records: Sequence[Record]
    total: int

    @classmethod
    def of(cls, columns: Iterable[Column], records: Sequence[Record]) -> "Table":
        """The first `MOST_ROWS` records, without the columns that none of them fills."""
        shown = records[:MOST_ROWS]
        filled = [each for each in columns if any(one.get(each.key) is not None for one in shown)]
        return cls(filled, shown, len(records))


@dataclass(frozen=True)
class Gauge:
    """A figure, its interval and the overall figure, in percent of a table cell's width."""

    value: float
    low: float
    high: float
    base: float


def with_gauges(records: Sequence[Record], is_numeric: bool) -> list[Record]:
    """Add a `gauge`, on one scale for all, to the records that have a `rate` and a `base`."""

    def marks(record: Record) -> list[float]:
        rate = record.get("rate")
        found: list[Any] = [rate, *(record.get("interval") or (rate, rate)), record.get("base")]
        return [] if None in found else found

    every = [mark for record in records for mark in marks(record)]
    least = min([0.0, *every])
    span = (max([0.0, *every]) - least if is_numeric else 1) or 1
    return [
        {**record, "gauge": Gauge(*(round(100 * (each - least) / span, 1) for each in own))}
        if (own := marks(record))
        else record
        for record in records
    ]


def rate_format(is_numeric: bool) -> Callable[[float], str]:
    return number if is_numeric else percent


def rate_columns(is_numeric: bool) -> list[Column]:
    """The columns of records that went through `with_gauges`."""
    figure = rate_format(is_numeric)
    name = "Mean" if is_numeric else "Rate"
    meaning = (
        "the target's mean over the rule's rows"
        if is_numeric
        else "the share of the rule's rows that have the outcome"
    )
    drawn = f"the bar is the rule's {name.lower()}, and the upright line is that of all rows"
    return [
        Column("rate", name, figure, meaning),
        Column("gauge", "Against all rows", meaning=drawn, style="gauge"),
        Column(
            "interval",
            "95% range",
            lambda bounds: f"{figure(bounds[0])} to {figure(bounds[1])}",
            "the margin of sampling error, drawn as the thin line",
        ),
    ]


def weighted_first(figures: Record) -> dict[str, Any]:
    """Survey-weighted rates replace the plain ones, as the base rate is weighted too."""
    weighted = {
        key.removeprefix("weighted_"): value
        for key, value in figures.items()
        if key.startswith("weighted_") and key != "weighted_size"
    }
    return {**figures, **weighted}
