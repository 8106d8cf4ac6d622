"""What a kind of result says about itself, for each output to lay out."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from string import Formatter
from typing import Any, Literal, NamedTuple, Protocol

from subdisc_sql.columns import Skipped
from subdisc_sql.errors import InputError, MissingExtraError
from subdisc_sql.model.messages import Message
from subdisc_sql.report.tables import Table


@dataclass(frozen=True)
class Paragraph:
    """Some sentences. In a terminal, each starts a line. One that `is_verbatim` is a drawing."""

    sentences: Sequence[str]
    style: Literal["bold", "dim"] | None = None
    is_verbatim: bool = False


Block = Paragraph | Table


@dataclass(frozen=True)
class Figure:
    """A Vega-Lite chart. `name` is safe as a file name, and `title` may hold users' text."""

    name: str
    title: str
    spec: dict[str, Any]

    @property
    def family(self) -> str:
        return self.name.partition("-")[0]


class Tile(NamedTuple):
    """A question that a reader has, its short answer, and a few words more."""

    question: str
    answer: str
    detail: str = ""


@dataclass(frozen=True)
class Section:
    """A part of a report. It is left out if it names `charts` or a `table`, and has neither.

    `charts` is a family of the view's figures. With a `summary`, which stands in for them where
    they cannot be drawn, they are drawn small. `id` names the table in the page.
    """

    heading: str
    text: str = ""
    table: Table | None = None
    id: str = ""
    charts: str | None = None
    bullets: Sequence[str] = ()
    sql: str | None = None
    summary: Sequence[str] = ()


def counted_rows(noun: str, population: str | None, caution: str = "") -> Section:
    """The section that says how to get from the SQL of a rule, or other `noun`, to its rows."""
    how = f"To list a {noun}'s rows, put its SQL after WHERE"
    how += ", together with this condition for the rows that were counted:" if population else "."
    return Section("Before you act on it", f"{caution} {how}".lstrip(), sql=population)


# Text in pieces, each with the name of what it is, by which a report styles it.
Spans = Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Page:
    """A report. Its writer takes the folders of the `sources` out of it.

    `title` may name the sources as {source}. `facts` say how the result was made.
    """

    title: str
    headline: str | Spans
    sections: Sequence[Section]
    sources: Sequence[str]
    facts: Mapping[str, Any]
    lead: Sequence[str] = ()
    tiles: Sequence[Tile] = ()
    is_alarm: bool = False


class View(ABC):
    """One kind of result, in sentences, tables and charts."""

    # The columns that a CSV file has even if it has no rows.
    csv_keys: Sequence[str] = ()
    # Remarks on the result, and the columns that were left out.
    notes: Sequence[Message] = ()
    skipped: Sequence[Skipped] = ()
    # Whether nothing was found, which JSON and CSV then say in a note.
    is_empty = False
    # What to say beside a CSV file that has no rows, though something was found.
    beyond_csv: str | None = None

    @abstractmethod
    def sentences(self) -> Sequence[str]:
        """The finding."""

    @abstractmethod
    def table(self) -> Table:
        """The main table."""

    def tables(self) -> Sequence[Table]:
        """What a notebook shows."""
        return [self.table()]

    @abstractmethod
    def blocks(self, details: bool = False) -> Iterator[Block]:
        """What a terminal or Markdown shows."""

    @abstractmethod
    def page(self) -> Page:
        """What a report shows."""

    def figures(self) -> Iterator[Figure]:
        """Every chart, the main one first."""
        return iter(())


class HasView(Protocol):
    def view(self) -> View: ...


def require_report_extra(feature: str = "An HTML report") -> None:
    """Refuse if the report extra is missing. It imports nothing, so it can be asked early."""
    if not all(map(find_spec, ("altair", "jinja2", "vl_convert"))):
        raise MissingExtraError(feature, "report")


def view_of(result: HasView | View) -> View:
    if isinstance(result, View):
        return result
    if not callable(getattr(type(result), "view", None)):
        raise InputError(
            f"Cannot report on a {type(result).__name__}: give the result of a subdisc function."
        )
    return result.view()


def spans(template: str, **values: str) -> list[tuple[str, str]]:
    """Fill in a template, keeping each value apart under its name."""
    pieces = []
    for literal, name, _, _ in Formatter().parse(template):
        pieces += [(literal, ""), *([(values[name], name)] if name else [])]
    return pieces
