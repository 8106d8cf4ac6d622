"""Exported SQL that reads a source's cells as the run did."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from sqlglot import exp

from subdisc_sql.columns import Column, Kind
from subdisc_sql.methods.prediction.new_rows import values_in_rules
from subdisc_sql.methods.prediction.scoring import Input
from subdisc_sql.model.messages import Message, announce
from subdisc_sql.queries.build import (
    TYPE_NAMES,
    Sql,
    aliased,
    case,
    cast,
    column,
    literal,
    named,
    sql,
    without_nan,
)
from subdisc_sql.results.rule_set import Run
from subdisc_sql.sources.notations import MARKER, Notation, tidied
from subdisc_sql.sources.options import COLUMN_CHOICES
from subdisc_sql.sources.stored_values import PeriodNumbers, missing_codes
from subdisc_sql.text import listed

# The run's notations say all that these options did.
_OF_CELLS = {"notations", "null", "text", "decimal", "date_format", "first_year"}
_READ_CSV = """SELECT :fields FROM read_csv(:path, delim=:delimiter, header=true, sample_size=-1,
    auto_type_candidates=['BIGINT', 'DOUBLE']{})"""


def read_as_the_run_did(run: Run, rows: Input, dialect: str) -> Input:
    """The rows with a stand-in for each column whose cells the run converted.

    Labels are joined in any dialect. Only DuckDB's can read the other notations.
    """
    stand_ins, unread, known = {}, [], values_in_rules(run)
    for name, notation in _notations(run, rows.kinds).items():
        if notation.type_name == "VARCHAR":
            stand_ins[name] = _label(column(name), notation, known.get(name, ()), dialect)
        elif dialect == "duckdb":
            # A column of whole numbers may have fractions by now.
            is_whole = notation.type_name == "BIGINT"
            widened = replace(notation, type_name="DOUBLE") if is_whole else notation
            stand_ins[name] = without_nan(widened.value_in_source(column(name)), rows.kinds[name])
        else:
            unread.append(name)
    if unread:
        fact = f"The table must hold {listed(unread)} as read from {run.source}, not as text."
        announce(Message(fact, "subdisc describe says how they were read."))
    if dialect == "duckdb" and "query" not in run.read_options:
        for name, frequency in run.read_options.get("periods", {}).items():
            stand_ins[name] = PeriodNumbers.of(frequency).value_in_source(column(name))
    return without_missing_codes(run, replace(rows, stand_ins={**rows.stand_ins, **stand_ins}))


def without_missing_codes(run: Run, rows: Input) -> Input:
    """The rows with a stand-in for each column that could hold a value of the run's --null."""
    own = [Column(name, kind) for name, kind in rows.kinds.items() if name not in rows.stand_ins]
    stand_ins = {
        name: without_nan(codes.value_in_source(column(name)), rows.kinds[name])
        for name, codes in missing_codes(own, run.read_options.get("null", ())).items()
    }
    return replace(rows, stand_ins={**rows.stand_ins, **stand_ins})


def _notations(run: Run, kinds: Mapping[str, Kind]) -> dict[str, Notation]:
    stored = {} if "query" in run.read_options else run.read_options.get("notations", {})
    return {name: Notation(**stored[name]) for name in kinds if name in stored}


def _label(given: Sql, notation: Notation, labels: Iterable[str], dialect: str) -> Sql:
    """The cell's label, in the spelling of those `labels` that the rules name."""
    text = cast(given, "VARCHAR")
    if notation.untidy:
        text = tidied(text) if dialect == "duckdb" else sql("trim(:x)", x=text)
    absent = [literal(each) for each in ("", *notation.missing)]
    branches = [(sql(":x IN (:absent)", x=text, absent=absent), literal(None))]
    for label in map(literal, sorted(labels) if notation.joins_case else ()):
        branches.append((sql("lower(:x) = lower(:label)", x=text, label=label), label))
    return case(branches, text)


def delimited_rows(run: Run, kinds: Mapping[str, Kind]) -> Sql | None:
    """The mined file's rows, if DuckDB finds the same ones unaided.

    The rules' columns are read as text and then converted, so that nothing is guessed.
    """
    layout = {key: x for key, x in run.read_options.items() if key not in COLUMN_CHOICES}
    notations = _notations(run, kinds)
    if "notations" in layout:
        layout = {key: x for key, x in layout.items() if key not in _OF_CELLS}
    elif layout.get("delimiter") == ";":
        # An earlier release kept no word of decimal commas.
        return None
    is_read = all(kind is not Kind.OTHER or name in notations for name, kind in kinds.items())
    if layout.keys() != {"delimiter"} or layout["delimiter"] == " " or not is_read:
        return None
    as_text = [exp.PropertyEQ(this=literal(name), expression=literal("VARCHAR")) for name in kinds]
    typed = [named(_plain(column(x), kind), x) for x, kind in kinds.items() if x not in notations]
    query = sql(
        _READ_CSV.format(", types=:types" if kinds else ""),
        fields=exp.Star(replace=typed),
        path=literal(run.source),
        delimiter=literal(layout["delimiter"]),
        types=exp.Struct(expressions=as_text),
    )
    return aliased(query, "source")


def _plain(text: Sql, kind: Kind) -> Sql:
    if kind is Kind.TEXT:
        return sql("NULLIF(:text, '')", text=tidied(text))
    present = "CASE WHEN NOT regexp_full_match(trim(:x), :marker) THEN NULLIF(trim(:x), '') END"
    return cast(sql(present, x=text, marker=literal(MARKER)), TYPE_NAMES[kind])
