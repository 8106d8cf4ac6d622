"""All that knows the formats before this one.

An upgrade adds tables and columns, and changes no row: ClickHouse and Spark could not do that
safely, and a read-only store not at all. So an older run stays as it was written, and is put into
today's terms whenever it is read.
"""

import json
import re
from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import Any

from subdisc_sql.columns import Kind, short_text
from subdisc_sql.engines.dialects.registry import render
from subdisc_sql.model.messages import Severity
from subdisc_sql.queries.build import sql
from subdisc_sql.store.rows import Row, RunRows, figure_rows, figures_from, json_text
from subdisc_sql.store.schema import FORMAT_VERSION, create_schema, run_script, table_columns
from subdisc_sql.store.tables import RuleTables

# The tables that each older format added, beside `meta` and `runs`.
_TABLES_ADDED = (
    (
        *("classes", "rules", "conditions", "rule_classes", "terms", "contributions", "spellings"),
        *("rule_overlaps", "categories", "skipped", "notes", "metrics", "documents"),
    ),
    ("condition_values", "derived_columns", "figures", "rule_bins", "source_versions"),
)
_FIRST_RELEASE = "0.1.0"
# The default method was stored under this name, and told from it by the option `refine`.
_COVERING, _FIT = "apriori-sd", "fit"
_SENTENCE_END = re.compile(r"(?<=\.) (?=[A-Z`-])")
_TWO_FILES = re.compile(r"(?s)(.*?\.\w+) and (.*)")
_FLAG = re.compile(r"(?<![\w'\"-])--[a-z]")


def upgrade(tables: RuleTables) -> None:
    """Bring the store, or an empty database, to today's format. It is safe to repeat."""
    if tables.version == FORMAT_VERSION:
        return
    engine = tables.engine
    if tables.version:
        older = ("runs", *_older_tables(tables))
        run_script(engine, [each for table in older for each in _column_additions(tables, table)])
    create_schema(engine)
    # Last, so that without transactions an interrupted upgrade leaves the earlier format.
    tables.insert("meta", [{"format_version": FORMAT_VERSION}])
    if tables.version and engine.has_transactions:
        earlier = "DELETE FROM :meta WHERE format_version < :now"
        engine.execute(sql(earlier, meta=tables.named("meta"), now=FORMAT_VERSION))
    tables.version = FORMAT_VERSION


def _older_tables(tables: RuleTables) -> list[str]:
    return [table for added in _TABLES_ADDED[: tables.version] for table in added]


def _column_additions(tables: RuleTables, table: str) -> list[str]:
    present = tables.columns(table)
    return [
        f"ALTER TABLE {render(tables.named(table))} ADD COLUMN {name} {definition}"
        for name, definition in table_columns()[table].items()
        if name not in present
    ]


def read_runs(tables: RuleTables) -> list[Row]:
    """Every row of `runs`, in today's terms."""
    runs = _select(tables, "runs")
    methods = {run["run_id"]: _method(run) for run in runs}
    # A check has the method of the run that it checked.
    return [run | {"method": methods.get(run["checked_run_id"], _method(run))} for run in runs]


def read_run(tables: RuleTables, run: Row) -> RunRows:
    """One of `read_runs` with its rows in the other tables, in today's terms."""
    run_id = run["run_id"]
    if run["format_version"] is not None:
        others = {t: columns for t, columns in table_columns().items() if t not in ("runs", "meta")}
        return RunRows(run, {t: tables.select(t, others[t], run_id=run_id) for t in others})
    rows = RunRows(run, {t: _select(tables, t, run_id=run_id) for t in _older_tables(tables)})
    for step in _STEPS:
        rows = step(rows)
    return rows


def _select(tables: RuleTables, table: str, **wanted: str) -> list[Row]:
    """Rows with the columns that they have, and NULL in those that came later."""
    blank = dict.fromkeys(table_columns()[table])
    return [blank | row for row in tables.select(table, tables.columns(table), **wanted)]


def _method(run: Row) -> str | None:
    method: str | None = run["method"]
    if run["format_version"] is None and method and _COVERING in method:
        options = json.loads(run["options"])
        # An evaluation lists its methods, and has options for each.
        if options.get("methods", {}).get(_COVERING, options).get("refine"):
            return method.replace(_COVERING, _FIT)
    return method


def _name_the_fit(rows: RunRows) -> RunRows:
    if _FIT not in (rows.run["method"] or "").split(", "):
        return rows

    def renamed(value: Any, key: str = "") -> Any:
        if isinstance(value, dict):
            return {name: renamed(item, name) for name, item in value.items()}
        if isinstance(value, list):
            return [renamed(item, key) for item in value]
        return _FIT if key in ("method", "against") and value == _COVERING else value

    rows = rows.adding({"options": json_text(renamed(json.loads(rows.run["options"])))})
    return _with_document(rows, renamed(rows.document))


def _extras_as_figures(rows: RunRows) -> RunRows:
    """A rule's further figures were a JSON object in `rules.extras`."""
    extras = {row["rank"]: json.loads(row["extras"] or "{}") for row in rows.of("rules", "rank")}
    return rows.adding({}, figures=figure_rows({None: figures_from(rows)[None], **extras}))


def _name_the_compared_sources(rows: RunRows) -> RunRows:
    """A comparison of two files named them only together."""
    if rows.run["kind"] != "compare":
        return rows
    figures, source = figures_from(rows), rows.run["source"]
    files = None if json.loads(rows.run["options"])["before"] else _TWO_FILES.fullmatch(source)
    figures[None]["sources"] = files.groups() if files else [source]
    return rows.adding({}, figures=figure_rows(figures))


def _take_notes_apart(rows: RunRows) -> RunRows:
    """A note was one text. Its first word made it a warning, and it ended with any advice."""

    def parts(note: str) -> Row:
        _, *later = _SENTENCE_END.split(note)
        advice = [*takewhile(_FLAG.search, reversed(later))][::-1]
        severity = Severity.WARNING if note.startswith("Warning: ") else Severity.NOTE
        return {"severity": severity, "advice": " ".join(advice) or None}

    return rows.adding({}, notes=[row | parts(row["note"]) for row in rows.of("notes")])


def _mark_as_untidied(rows: RunRows) -> RunRows:
    """The first release tidied no file, so the rules of its runs expect none."""
    if rows.run["version"] != _FIRST_RELEASE or rows.run["read_options"] is None:
        return rows
    read_options = json.loads(rows.run["read_options"]) | {"tidy": False}
    return rows.adding({"read_options": json_text(read_options)})


def _shorten_float_labels(rows: RunRows) -> RunRows:
    """The first release spelled a 32-bit class such as 0.7 with the digits of a double."""
    if rows.run["version"] != _FIRST_RELEASE or rows.run["target_kind"] != Kind.FLOAT:
        return rows

    def shortened(row: Row) -> Row:
        keys = (key for key in ("label", "target_class") if row.get(key))
        return row | {key: short_text(float(row[key])) for key in keys}

    options = json_text(shortened(json.loads(rows.run["options"])))
    labelled = ("classes", "rules", "rule_classes")
    tables = {table: [*map(shortened, rows.tables[table])] for table in labelled}
    return rows.adding({"options": options}, **tables)


def _give_an_audit_its_status(rows: RunRows) -> RunRows:
    """The first release never left an audit undecided."""
    if rows.run["kind"] != "audit" or not (audit := rows.document):
        return rows
    return _with_document(rows, {"status": "leak" if audit["leak"] else "clear", **audit})


def _complete_a_check(rows: RunRows) -> RunRows:
    """No check had units, drivers or `target_kind`; the first had no filter or `mined_base`."""
    if rows.run["kind"] != "check" or not (check := rows.document):
        return rows
    for part in (check, *check["groups"]):
        part["rules"] = [{"mined_base": None, **rule} for rule in part["rules"]]
        part["drivers"] = []
    lacking = dict.fromkeys(("unit", "unit_noun", "where", "within"))
    return _with_document(rows, {**lacking, "target_kind": Kind.TEXT, **check})


def _with_document(rows: RunRows, document: Any) -> RunRows:
    return rows.adding({}, documents=[{"document": json_text(document)}]) if document else rows


_STEPS: Sequence[Callable[[RunRows], RunRows]] = (
    _name_the_fit,
    _extras_as_figures,
    _name_the_compared_sources,
    _take_notes_apart,
    _mark_as_untidied,
    _shorten_float_labels,
    _give_an_audit_its_status,
    _complete_a_check,
)
