"""Tables as plain data, which a report, a notebook and a terminal each lay out their own way."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from subdisc_sql.report.figures import number, percent, times

Record = Mapping[str, Any]

MOST_ROWS = 5_000


@dataclass(frozen=True)
class Field:
    """A column of a table. One with a `figure` function is a number, and is aligned right.

    `meaning` explains the heading to a newcomer. A `style` draws the cells specially in a report.
    """

    key: str
    heading: str
    figure: Callable[[Any], str] | None = None
    meaning: str = ""
    style: Literal["rank", "rule", "gauge", "verdict"] | None = None

    @property
    def css_class(self) -> str:
        return self.style or ("number" if self.figure else "text")

    def text(self, record: Record) -> str:
        value = record.get(self.key)
        if isinstance(value, bool):
            return "yes" if value else "no"
        return "" if value is None else (self.figure or str)(value)

    def order(self, record: Record) -> float | None:
        """The number to sort by. An interval sorts by its lower end."""
        value = record.get(self.key)
        value = value[0] if isinstance(value, list | tuple) else value
        return float(value) if isinstance(value, int | float) else None


RANK = Field("rank", "#", str, style="rank")
RULE = Field("text", "Rule", style="rule")
OUTCOME = Field("outcome", "Outcome")
LIFT = Field("lift", "Lift", times, "the rule's rate over that of all rows")


@dataclass(frozen=True)
class Table:
    fields: Sequence[Field]
    records: Sequence[Record]
    total: int

    @classmethod
    def of(cls, fields: Iterable[Field], records: Sequence[Record]) -> "Table":
        """The first `MOST_ROWS` records, without the fields that none of them fills."""
        shown = records[:MOST_ROWS]
        filled = [each for each in fields if any(one.get(each.key) is not None for one in shown)]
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


def has_classes(rules: Iterable[Record]) -> bool:
    """Whether the rules point to several classes, so that each must name its own."""
    return len({rule.get("target_class") for rule in rules}) > 1


def rate_format(is_numeric: bool) -> Callable[[float], str]:
    return number if is_numeric else percent


def rate_fields(is_numeric: bool) -> list[Field]:
    """The fields of records that went through `with_gauges`."""
    figure = rate_format(is_numeric)
    name = "Mean" if is_numeric else "Rate"
    meaning = (
        "the target's mean over the rule's rows"
        if is_numeric
        else "the share of the rule's rows that have the outcome"
    )
    drawn = f"the bar is the rule's {name.lower()}, and the upright line is that of all rows"
    return [
        Field("rate", name, figure, meaning),
        Field("gauge", "Against all rows", meaning=drawn, style="gauge"),
        Field(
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
