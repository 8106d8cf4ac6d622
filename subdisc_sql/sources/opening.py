"""From whatever the user passed to a relation."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from importlib import import_module
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import duckdb
from sqlglot import exp

from subdisc_sql.columns import Kind
from subdisc_sql.engines.dialects.registry import parse_query
from subdisc_sql.engines.duckdb import DuckDBEngine
from subdisc_sql.engines.input_guard import will_read
from subdisc_sql.errors import InputError
from subdisc_sql.model.declarations import Whole, flag
from subdisc_sql.model.messages import Message
from subdisc_sql.progress import progress_log
from subdisc_sql.queries.build import aliased, column, sql
from subdisc_sql.sources.databases import is_database, open_database, unwrapped
from subdisc_sql.sources.derived import with_chosen_columns
from subdisc_sql.sources.object_stores import is_in_bucket
from subdisc_sql.sources.options import RELATING, SourceOptions, as_list
from subdisc_sql.sources.readers import lakehouse
from subdisc_sql.sources.readers.files import (
    STANDARD_INPUT,
    File,
    downloaded,
    files_in_bucket,
    find_files,
    format_by_name,
    format_of,
    unchanged,
    unzipped,
)
from subdisc_sql.sources.readers.request import Request
from subdisc_sql.sources.relation import Relation, as_expected, renaming_notes
from subdisc_sql.sources.stored_values import with_codes_missing
from subdisc_sql.text import listed

if TYPE_CHECKING:
    from subdisc_sql.sources.readers.cells import TextTable

_CELL_OPTIONS = {"file_format", "decimal", "date_format", "first_year", "null", "text"}
_TEXT_OPTIONS = {*_CELL_OPTIONS, "encoding"}
_LAYOUT_OPTIONS = {"skip_rows", "header_rows"}
_FILE_OPTIONS = {*_TEXT_OPTIONS, *_LAYOUT_OPTIONS, "delimiter", "quote", "escape", "sheet"}
_RANGES = {"skip_rows": Whole(0), "header_rows": Whole(0, 20), "first_year": Whole(100, 9900)}


class _FileFormat(NamedTuple):
    """A format's function in `readers`, imported when needed, and the options that it takes."""

    reader: str
    options: set[str]
    joins_files: bool = False
    is_read_in_place: bool = False


class _Found(NamedTuple):
    """A source's rows, which in a text file have no types yet, and the options that it `used`.

    A table of a database has no `request`.
    """

    rows: "Relation | TextTable"
    options: SourceOptions
    request: Request | None = None
    used: Collection[str] = ()


_DELIMITED = _FileFormat("delimited.read", _FILE_OPTIONS - {"sheet"}, joins_files=True)
_FORMATS = {
    "csv": _DELIMITED,
    "tsv": _DELIMITED,
    "parquet": _FileFormat(
        "parquet.read", {"file_format"}, joins_files=True, is_read_in_place=True
    ),
    "feather": _FileFormat("frames.read_feather", {"file_format", "text"}),
    "jsonl": _FileFormat("json_lines.read", {*_TEXT_OPTIONS, "table"}, joins_files=True),
    "xlsx": _FileFormat("workbooks.read", {*_CELL_OPTIONS, *_LAYOUT_OPTIONS, "sheet"}),
    "arff": _FileFormat("arff.read", _TEXT_OPTIONS),
    **dict.fromkeys(("spss", "stata"), _FileFormat("stat_packages.read", _TEXT_OPTIONS)),
    "sas": _FileFormat("stat_packages.read", {*_TEXT_OPTIONS, "table"}),
    "sqlite": _FileFormat("sqlite.read", {*_TEXT_OPTIONS, "table", "query"}),
}


@contextmanager
def open_source(
    source: Any,
    options: SourceOptions,
    kinds: Mapping[str, Kind] | None = None,
    known: Mapping[str, Collection[str]] | None = None,
    *,
    write: bool = False,
    keeps_cells: bool = False,
    outcome: str | None = None,
) -> Iterator[Relation]:
    """Open a source for the length of a `with` block, then drop all scratch tables.

    `kinds` gives the types that a stored run expects of a file's or frame's columns, and `known`
    the text of the values that it has for them. `write` opens a database so that tables can be
    added to it. `keeps_cells` keeps a text file's cells as they came, beside their values.
    The name of the `outcome` may show which column has its time, for the related tables.
    """
    with open_together(
        [(source, options)], kinds, known, write=write, keeps_cells=keeps_cells, outcome=outcome
    ) as [relation]:
        yield relation


@contextmanager
def open_together(
    sources: Sequence[tuple[Any, SourceOptions]],
    kinds: Mapping[str, Kind] | None = None,
    known: Mapping[str, Collection[str]] | None = None,
    *,
    write: bool = False,
    keeps_cells: bool = False,
    outcome: str | None = None,
) -> Iterator[list[Relation]]:
    """`open_source` for sources with their own options, all on the connection of the first.

    The text files among them are typed together, so that a value is the same in each. Only
    the first is joined to related tables.
    """
    progress_log.info("Reading the source")
    with ExitStack() as resources:
        engine: DuckDBEngine | None = None
        found: list[_Found] = []
        with ExitStack() as until_loaded:
            for source, options in sources:
                connection = engine.connection if engine else options.get("connection")
                if connection is not None:
                    options = options | {"connection": unwrapped(connection)}
                if is_database(source, options) and not is_read_on_connection(source, options):
                    relation = resources.enter_context(open_database(source, options, write=write))
                    engine = engine or (
                        relation.engine if isinstance(relation.engine, DuckDBEngine) else None
                    )
                    found.append(_Found(relation, options))
                    continue
                _check_options(options)
                engine = engine or resources.enter_context(_open_engine(options))
                # A run's types are those of the query's columns, and not of the file's.
                expected = {} if options.get("query") else kinds or {}
                request = Request(
                    [], "", engine, options, expected, known or {}, keeps_cells=keeps_cells
                )
                found.append(_read(source, request, resources, until_loaded))
            relations = _loaded(found)
        relations = [_finished(*pair, keeps_cells) for pair in zip(relations, found, strict=True)]
        source, options = sources[0]
        if any(options.get(key) is not None for key in RELATING):
            from subdisc_sql.sources.related.opening import with_related

            def read(given: Any, own: SourceOptions) -> Relation:
                beside = own | {"connection": engine and engine.connection}
                return resources.enter_context(open_source(given, beside))

            relations[0] = with_related(relations[0], source, options, read, outcome)
        yield [with_chosen_columns(x, y.options) for x, y in zip(relations, found, strict=True)]


def _loaded(found: Sequence[_Found]) -> list[Relation]:
    tables = [(x.rows, x.request) for x in found if x.request and not isinstance(x.rows, Relation)]
    if tables:
        from subdisc_sql.sources.readers.loading import load_together

        typed = iter(load_together(tables))
    return [each.rows if isinstance(each.rows, Relation) else next(typed) for each in found]


def _finished(relation: Relation, found: _Found, keeps_cells: bool) -> Relation:
    options = found.options
    if (chosen := options.get("file_format")) and "file_format" in found.used:
        relation = replace(relation, read_options={"file_format": chosen, **relation.read_options})
    if isinstance(found.rows, Relation):
        relation = with_codes_missing(
            relation, as_list(options.get("null")), keeps_cells=keeps_cells
        )
        relation = as_expected(relation, found.request.kinds if found.request else {})
    relation = _noting_unused(relation, options, {*found.used, "null"})
    if found.request and "query" not in found.used and (query := options.get("query")):
        relation = _queried(relation, query)
    return relation


def is_read_on_connection(source: Any, options: SourceOptions) -> bool:
    """Whether a file or frame, and not a table's name, came with a DuckDB connection."""
    if source is None or not isinstance(options.get("connection"), duckdb.DuckDBPyConnection):
        return False
    if not isinstance(source, str):
        return True
    is_path = "/" in source and '"' not in source
    return is_path or format_by_name(Path(source)) is not None or Path(source).is_file()


def _open_engine(options: SourceOptions) -> DuckDBEngine:
    if (connection := options.get("connection")) is not None:
        return DuckDBEngine(connection)
    threads, memory_limit = options.get("threads"), options.get("memory_limit")
    return DuckDBEngine.open(threads=threads, memory_limit=memory_limit)


def _queried(relation: Relation, text: str) -> Relation:
    """The rows of a query on a file or frame, which it may call by its path or by any one name."""
    engine = relation.engine
    query = parse_query(text, engine.dialect, "--query")
    own_names = {each.alias.casefold() for each in query.find_all(exp.CTE)}
    mentions: dict[str, list[exp.Table]] = {}
    for each in query.find_all(exp.Table):
        parts = [part.name for part in each.parts]
        if not isinstance(each.this, exp.Identifier) or each.name.casefold() in own_names:
            continue
        path = ".".join(parts)
        is_other_file = path != relation.description and ("*" in path or Path(path).is_file())
        if not is_other_file and not engine.find_table(parts):
            mentions.setdefault(path.casefold(), []).append(each)
    if len(mentions) > 1:
        raise InputError(
            f"--query reads the tables {listed(mentions)}, but only one can stand for "
            f"{relation.description}. Name any other file by its path, in quotes."
        )
    fields = [column(each.name) for each in relation.columns]
    for each in chain(*mentions.values()):
        rows = sql("SELECT :fields FROM :source", fields=fields, source=relation.source.copy())
        renamed = aliased(rows, each.name)
        renamed.set("alias", each.args.get("alias") or renamed.args["alias"])
        renamed.set("joins", each.args.get("joins"))
        each.replace(renamed)
    rows, row_id = engine.freeze(aliased(query))
    columns = engine.columns(rows)
    selected = query.named_selects if isinstance(query, exp.Query) else []
    return replace(
        relation,
        source=rows,
        columns=columns,
        notes=(*relation.notes, *renaming_notes(selected, columns)),
        row_id=row_id,
        notations={},
        cells={},
        read_options={**relation.read_options, "query": text},
    )


def _check_options(options: SourceOptions) -> None:
    if options.get("decimal") not in (None, ".", ","):
        raise InputError(f"--decimal takes . or , and not {options['decimal']!r}.")
    for option, allowed in _RANGES.items():
        if (value := options.get(option)) is not None:
            allowed(option, value)


def _refuse_table(options: SourceOptions, used: Collection[str] = ()) -> None:
    if options.get("table") is not None and "table" not in used:
        raise InputError(
            "--table is for a database, and this source is not an existing DuckDB or SQLite file "
            "or a database URL. To use some rows of a file or frame, give --where."
        )


def _read(source: Any, request: Request, resources: ExitStack, until_loaded: ExitStack) -> _Found:
    """A file's or frame's rows. A file may not change for as long as it is being read."""
    options = request.options
    if not isinstance(source, str | os.PathLike):
        from subdisc_sql.sources.readers.frames import read_frame

        _refuse_table(options)
        return _Found(read_frame(source, request), options, request, {"text"})
    source = os.fspath(source)
    will_read(source)
    if table := lakehouse.read_table(source, request):
        _refuse_table(options)
        return _Found(table, options, request)
    try:
        originals = _files(source, request.engine)
        guard = until_loaded.enter_context(ExitStack())
        guard.enter_context(unchanged(originals))
        files = [unzipped(file, request.engine) for file in originals]
        name = format_of(files, options.get("file_format"))
        found = _FORMATS[name]
        _refuse_table(options, found.options)
        if len(files) > 1 and not found.joins_files:
            raise InputError(f"{source!r} matches {len(files):,} {name} files. Name one.")
        if found.is_read_in_place:
            resources.enter_context(guard.pop_all())
        module, function = found.reader.split(".")
        read = getattr(import_module(f"subdisc_sql.sources.readers.{module}"), function)
        title = files[0].title if source == STANDARD_INPUT else source
        request = request._replace(files=files, title=title, format=name)
        return _Found(read(request), options, request, found.options)
    except OSError as error:
        raise InputError(f"Cannot read {source}: {error.strerror or error}") from error


def _files(source: str, engine: DuckDBEngine) -> list[File]:
    if is_in_bucket(source):
        urls = files_in_bucket(source)
        lakehouse.refuse_parts_of_tables(source, urls)
        return downloaded(urls, engine)
    files = find_files(source, engine)
    for file in files:
        will_read(file.path)
    lakehouse.refuse_parts_of_tables(source, [file.title for file in files])
    return files


def _noting_unused(relation: Relation, options: SourceOptions, used: Collection[str]) -> Relation:
    unused = sorted(option for option in _FILE_OPTIONS - {*used} if options.get(option))
    if not unused:
        return relation
    flags = ", ".join(map(flag, unused))
    note = Message.hint(f"Ignored {flags}: of no use in reading {relation.description}.")
    return replace(relation, notes=(*relation.notes, note))
