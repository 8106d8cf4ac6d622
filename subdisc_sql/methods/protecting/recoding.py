"""What becomes of a column, as plain data that a recipe can hold, and the SQL that applies it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from subdisc_sql.columns import Column, Kind
from subdisc_sql.queries.build import Sql, case, column, literal, sql, without_nan

OTHER = "(other)"


class Form(StrEnum):
    UNCHANGED = "unchanged"
    DROPPED = "dropped"
    BANDS = "bands"
    GROUPS = "groups"
    PREFIX = "prefix"
    DAY = "day"
    MONTH = "month"
    QUARTER = "quarter"
    YEAR = "year"


PERIODS = (Form.DAY, Form.MONTH, Form.QUARTER, Form.YEAR)


@dataclass(frozen=True)
class Recoding:
    """The `form` in which a column is released.

    Bands have one of the `labels` each, and every band but the first starts at one of the `cuts`.
    Those of a date are years. In groups, each of the `values` gets the label at its own place, and
    any other value gets `OTHER`. A prefix has so many `characters`.
    """

    column: str
    form: Form = Form.UNCHANGED
    cuts: tuple[float, ...] = ()
    values: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    characters: int = 0

    @property
    def is_dropped(self) -> bool:
        return self.form is Form.DROPPED

    def fits(self, source: Column) -> bool:
        """Whether a column of this type can be recoded so."""
        if self.form in PERIODS:
            return source.kind.is_temporal
        if self.form is Form.BANDS:
            return source.kind.is_number or source.kind.is_temporal
        return self.form in (Form.UNCHANGED, Form.DROPPED) or source.kind is not Kind.OTHER

    def released(self, source: Column) -> Column:
        return source if self.form is Form.UNCHANGED else Column(source.name, Kind.TEXT)

    def value(self, source: Column) -> Sql:
        """The released value, on the source's columns. A blank stays blank."""
        match self.form:
            case Form.BANDS:
                return banded(source, self.cuts, list(map(literal, self.labels)))
            case Form.GROUPS:
                return self._grouped(source)
            case Form.PREFIX:
                start = "substring(:x, 1, :length) || '*'"
                return sql(start, x=as_label(source), length=self.characters)
            case Form.UNCHANGED | Form.DROPPED:
                return column(source.name)
        return _period(column(source.name), self.form)

    def _grouped(self, source: Column) -> Sql:
        text, members = as_label(source), defaultdict(list)
        for value, label in zip(self.values, self.labels, strict=True):
            members[None if label == value else label].append(literal(value))
        branches = [
            (
                sql(":x IN (:values)", x=text, values=values),
                literal(label) if label else text.copy(),
            )
            for label, values in members.items()
        ]
        return case([*branches, (sql(":x IS NOT NULL", x=text), literal(OTHER))])


def as_label(source: Column) -> Sql:
    """A value as text. A whole number reads alike whether its column has blanks, and so floats."""
    value = without_nan(column(source.name), source.kind)
    text = sql("CAST(:x AS TEXT)", x=value)
    if source.kind in (Kind.FLOAT, Kind.DECIMAL):
        whole = "CASE WHEN :x = floor(:x) AND abs(:x) < 1e15 THEN CAST(CAST(:x AS BIGINT) AS TEXT)"
        return sql(f"{whole} ELSE :text END", x=value, text=text)
    return text


def banded(source: Column, cuts: Sequence[float], results: Sequence[Sql]) -> Sql:
    """The first result below the first cut, the second from there to below the next, and so on."""
    value = without_nan(column(source.name), source.kind)
    value = _part("YEAR", value) if source.kind.is_temporal else value
    tests = [sql(":x < :cut", x=value, cut=_as_written(cut)) for cut in cuts]
    return case(list(zip([*tests, sql(":x IS NOT NULL", x=value)], results, strict=True)))


def _as_written(cut: float) -> Sql:
    return literal(int(cut) if cut == int(cut) and abs(cut) < 1e15 else cut)


def _part(name: str, moment: Sql) -> Sql:
    return sql(f"CAST(EXTRACT({name} FROM :x) AS INTEGER)", x=moment)


def _period(moment: Sql, form: Form) -> Sql:
    """Such as `2021-03-05`, `2021-03`, `2021-Q1` or `2021`."""
    day = sql("CAST(CAST(:x AS DATE) AS TEXT)", x=moment)
    if form is Form.QUARTER:
        quarter = sql("CAST(:x AS TEXT)", x=_part("QUARTER", moment))
        return sql("substring(:day, 1, 4) || '-Q' || :quarter", day=day, quarter=quarter)
    length = {Form.MONTH: 7, Form.YEAR: 4}.get(form)
    return sql("substring(:day, 1, :length)", day=day, length=length) if length else day
