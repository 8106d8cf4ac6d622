"""Scoring rows: into a DataFrame, file or table, or as a query, view or macro."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from subdisc_sql.columns import Column, Kind
from subdisc_sql.engines.dialects.registry import QUOTED, dialect_named, parse_query, render
from subdisc_sql.engines.duckdb import DuckDBEngine
from subdisc_sql.engines.input_guard import guarding_inputs
from subdisc_sql.errors import InputError, unknown
from subdisc_sql.methods.prediction.as_read import (
    delimited_rows,
    read_as_the_run_did,
    without_missing_codes,
)
from subdisc_sql.methods.prediction.new_rows import (
    expected_kinds,
    open_for,
    reading_options,
    rows_to_score,
    scored_relation,
    warn_of_new_categories,
    with_related_columns,
)
from subdisc_sql.methods.prediction.outputs import check_output, fetch_frame, holds_text, write_file
from subdisc_sql.methods.prediction.own_tables import free_name, write_macro, write_table
from subdisc_sql.methods.prediction.related_rows import RelatedSteps
from subdisc_sql.methods.prediction.scoring import Input, Threshold, scored_rows
from subdisc_sql.model.messages import Message, announce
from subdisc_sql.model.related import related_columns
from subdisc_sql.queries.build import (
    Sql,
    aliased,
    call,
    column,
    literal,
    sql,
    table,
)
from subdisc_sql.queries.readable import readable
from subdisc_sql.results.rule_set import Run
from subdisc_sql.sources.databases import (
    given_source,
    is_database,
    open_engine,
    source_dialect,
    table_parts,
)
from subdisc_sql.sources.opening import open_source
from subdisc_sql.sources.options import SourceOptions
from subdisc_sql.sources.readers import parquet
from subdisc_sql.sources.relation import Relation
from subdisc_sql.store import Store, store_file

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Written:
    """How many rows were scored, and the file or table that holds them."""

    rows: int
    destination: str


def predict_frame(
    run: Run, source: Any, options: SourceOptions, threshold: Threshold | None
) -> "pd.DataFrame":
    import pandas as pd

    with _opened(run, source, options) as relation:
        engine = relation.engine
        if not isinstance(source, pd.DataFrame) or any(map(options.get, ("query", "add", "only"))):
            return fetch_frame(engine, scored_relation(run.rule_set, relation, threshold))
        rows = rows_to_score(run.rule_set, relation)
        joined: list[Sql] = [column(each.name) for each in related_columns(run.derived)]
        added = fetch_frame(engine, scored_rows(run.rule_set, rows, "duckdb", threshold, joined))
    # The caller's own columns keep their index and dtypes.
    return pd.concat([source, added.set_axis(source.index)], axis=1)


@guarding_inputs()
def predict_file(
    run: Run,
    source: Any,
    options: SourceOptions,
    threshold: Threshold | None,
    output: str | PathLike[str],
) -> Written:
    path = check_output(output)
    with _opened(run, source, options) as relation:
        query = scored_relation(run.rule_set, relation, threshold, as_text=holds_text(path))
        return Written(write_file(relation.engine, query, path), str(path))


def predict_table(
    run: Run,
    source: Any,
    options: SourceOptions,
    threshold: Threshold | None,
    into: str,
    replace: bool,
) -> Written:
    if not is_database(source, options):
        raise InputError(
            "--into needs a source in a database, other than SQLite. Otherwise, use --output."
        )
    options = reading_options(run, source, options)
    with open_source(source, options, write=True, keeps_cells=True) as opened:
        opened = opened.with_names_spelled(expected_kinds(run.rule_set))
        relation = with_related_columns(run, opened)
        engine = relation.engine
        given = given_source(engine, relation.read_options)
        target = free_name(engine, "TABLE", into, replace, given)
        query = scored_relation(run.rule_set, relation, threshold)
        warn_of_new_categories(run, relation)
        written = write_table(engine, target, query)
        [(count,)] = engine.rows(sql("SELECT count(*) FROM :written", written=written))
        return Written(count, f"{into} in {engine.location}")


@contextmanager
def _opened(run: Run, source: Any, options: SourceOptions) -> Iterator[Relation]:
    with open_for(run, source, options, expected_kinds(run.rule_set), keeps_cells=True) as relation:
        for note in relation.notes:
            announce(note)
        warn_of_new_categories(run, relation)
        yield relation


def scoring_sql(
    run: Run,
    dialect: str,
    table_name: str | None,
    threshold: Threshold | None,
    related: RelatedSteps,
) -> str:
    dialect, kinds = dialect_named(dialect), expected_kinds(run.rule_set) | related.kinds
    if table_name:
        rows = Input(table(*table_parts(table_name, dialect)), kinds)
        rows.source.meta[QUOTED] = table_name.endswith('"')
    else:
        rows = _mined_rows(run, dialect, kinds)
    query = related.scored(read_as_the_run_did(run, rows, dialect), dialect, threshold)
    return render(readable(query, dialect), dialect, pretty=True)


def _mined_rows(run: Run, dialect: str, kinds: Mapping[str, Kind]) -> Input:
    """The table or query that was mined, or the file if DuckDB reads it the same unaided."""
    read, path = run.read_options, Path(run.source)
    typed_in = source_dialect(run.source, read)
    if "table" in read:
        return Input(table(*table_parts(read["table"], typed_in)), kinds)
    if "query" in read:
        if path.is_file():
            announce(Message.hint(f"The table in the run's --query must hold the rows of {path}."))
        return Input(aliased(parse_query(read["query"], typed_in, "The run's --query")), kinds)
    if dialect == "duckdb" and path.suffix == ".parquet" and not read.get("tidy"):
        return Input(parquet.scan(literal(run.source), options=""), kinds)
    is_text = dialect == "duckdb" and path.suffix in (".csv", ".tsv")
    if is_text and (rows := delimited_rows(run, kinds)):
        return Input(rows, kinds)
    guess = path.name.partition(".")[0] if path.suffix and path.stem != "*" else "data"
    announce(
        Message(
            f"The query reads a table called {guess!r}, which must hold the records of {path}.",
            "Name another with --table.",
        )
    )
    return Input(table(guess), kinds)


_MACRO_PARAMETER = "subdisc_table"


def install_view(
    run: Run,
    database: Store,
    name: str,
    table_name: str | None,
    threshold: Threshold | None,
    replace: bool,
    related: RelatedSteps,
) -> None:
    table_name = table_name or run.read_options.get("table")
    if table_name is None:
        raise InputError("Name the table that the view should score with --table.")
    if (path := store_file(database)) and not path.exists():
        raise InputError(f"No file {str(path)!r}.")
    with open_engine(database, write=True) as engine:
        source = engine.find_table(table_parts(table_name, engine.dialect))
        if source is None:
            raise unknown("table", table_name, engine.table_names())
        view = free_name(engine, "VIEW", name, replace, source)
        columns = engine.columns(source)
        is_beside = source.catalog == engine.qualified(source.db, source.name).catalog
        if is_beside and not view.table.catalog:
            # A DuckDB catalog is named after its file, and the view should outlive a renaming.
            source.set("catalog", None)
        related.check(engine, columns, table_name)
        joined = (Column(each.name, each.kind) for each in related.columns)
        widened = Relation(engine, source, (*columns, *joined), table_name, derived=related.columns)
        rows = rows_to_score(run.rule_set, widened)
        if wrong := next((name for name in rows.stand_ins if name in rows.kinds), None):
            # The column is empty today, but the view would also ignore tomorrow's values.
            raise InputError(
                f"The column {wrong!r} of {table_name} must hold "
                f"{expected_kinds(run.rule_set)[wrong]} values, as when the rules were mined."
            )
        # The derived columns are computed again, from values without the codes.
        own = without_missing_codes(run, Input(source, {x.name: x.kind for x in columns}))
        query = related.scored(own, engine.dialect, threshold, kept=[*map(column, rows.kinds)])
        write_table(engine, view, query)


def install_macro(
    run: Run,
    database: Store,
    name: str,
    threshold: Threshold | None,
    replace: bool,
    related: RelatedSteps,
) -> None:
    with open_engine(database, write=True) as engine:
        if not isinstance(engine, DuckDBEngine):
            raise InputError("Only DuckDB has macros. Install a view instead.")
        kinds = expected_kinds(run.rule_set) | related.kinds
        rows = Input(call("query_table", column(_MACRO_PARAMETER)), kinds)
        query = related.scored(read_as_the_run_did(run, rows, "duckdb"), "duckdb", threshold)
        write_macro(engine, name, _MACRO_PARAMETER, query, replace)
