"""Frames, Feather files and streams, which reach DuckDB through Arrow."""

import json
import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from itertools import compress
from typing import Any

import duckdb
import pyarrow as pa

from subdisc_sql.arrays import batched
from subdisc_sql.columns import Kind
from subdisc_sql.engines.base import unique_name
from subdisc_sql.engines.dialects.registry import parse_query
from subdisc_sql.engines.duckdb import DuckDBEngine
from subdisc_sql.engines.input_guard import may_overwrite, will_read
from subdisc_sql.errors import InputError
from subdisc_sql.model.messages import Message
from subdisc_sql.queries.build import column, literal, sql, table
from subdisc_sql.sources.notations import MARKER
from subdisc_sql.sources.options import as_list
from subdisc_sql.sources.readers.plain_text import decompressed
from subdisc_sql.sources.readers.request import Request, check_width, distinct_names
from subdisc_sql.sources.relation import Relation, renaming_notes
from subdisc_sql.sources.stored_values import with_periods_read
from subdisc_sql.text import listed

_TITLE = "the data frame"
# So few different numbers in quotes are more likely classes than amounts.
_FEW_LABELS = 12
# Whether a column of text has numbers, and a sign that it was not made text on purpose.
_MAY_BE_NUMBERS = """count(TRY_CAST(:x AS DOUBLE)) > 0 AND (
    bool_or(trim(:x) IN (:blanks) OR regexp_full_match(:x, :marker))
    OR bool_or(:x IS NULL OR contains(:x, '.')) AND count(DISTINCT :x) > :few)"""


def read_frame(frame: Any, request: Request) -> Relation:
    engine = request.engine
    if may_overwrite():
        _declare_files(frame, engine)
    if isinstance(frame, duckdb.DuckDBPyRelation):
        # Its rows need not leave the database, unless it belongs to another connection.
        with suppress(duckdb.InvalidInputException):
            return _load(frame, [], _TITLE, engine)
    if _is_pandas(frame):
        return _load_pandas(frame, request)
    return _load_arrow(_as_arrow(frame), _TITLE, request)


def _declare_files(frame: Any, engine: DuckDBEngine) -> None:
    """A lazy frame, a data set or a relation may have read none of its files yet."""
    library = type(frame).__module__.partition(".")[0]
    if isinstance(frame, duckdb.DuckDBPyRelation):
        try:
            query = parse_query(frame.sql_query(), engine.dialect, "The relation")
        except InputError:
            will_read(None)
        else:
            engine.declare_files(query)
    elif library == "pyarrow":
        for path in getattr(frame, "files", ()):
            will_read(path)
    elif library == "polars" and hasattr(frame, "explain"):
        for paths in re.findall(r"SCAN \[(.*)\]", frame.explain(optimized=False)):
            will_read(None if re.search(r", |\.\.\.", paths) else paths)


def read_stream(stream: Any, title: str, request: Request) -> Relation:
    """Arrow batches, which are never all in memory at once."""
    batches = pa.RecordBatchReader.from_stream(stream)
    check_width(len(batches.schema), title)
    relation = _load(batches, [], title, request.engine)
    return replace(
        relation, notes=(*relation.notes, *renaming_notes(batches.schema.names, relation.columns))
    )


def read_feather(request: Request) -> Relation:
    """Feather, which is Arrow's file format, or an Arrow stream."""
    from pyarrow import feather

    with decompressed(request.files[0], request.engine).path.open("rb") as stream:
        is_stream = stream.read(4) == b"\xff" * 4
        stream.seek(0)
        try:
            arrow = (
                pa.ipc.open_stream(stream).read_all() if is_stream else feather.read_table(stream)
            )
        except pa.ArrowException as error:
            raise InputError(f"{request.title} cannot be read as Feather: {error}") from error
    return _load_arrow(arrow, request.title, request)


def period_frequencies(schema: pa.Schema) -> dict[str, str]:
    """The frequency of each column of pandas periods, whether or not PyArrow knows the type yet."""
    found = {}
    for field in schema:
        about = field.metadata or {}
        if getattr(field.type, "extension_name", None) == "pandas.period":
            found[field.name] = field.type.freq
        elif about.get(b"ARROW:extension:name") == b"pandas.period":
            found[field.name] = json.loads(about[b"ARROW:extension:metadata"])["freq"]
    return found


def _load_arrow(
    arrow: pa.Table, title: str, request: Request, categories: Collection[int] = ()
) -> Relation:
    """`categories` are the positions of columns that hold labels, whatever those look like."""
    check_width(arrow.num_columns, title)
    names, notes = distinct_names(arrow.column_names)
    arrow = arrow.rename_columns(names)
    numbers = {name for name, kind in request.kinds.items() if kind.is_number}
    periods = {x: each for x, each in period_frequencies(arrow.schema).items() if x not in numbers}
    arrow, rounded = _with_known_types(arrow)
    if rounded:
        notes.append(
            Message(f"Read {listed(rounded)} as floats: a decimal holds 38 digits at most.")
        )
    relation = with_periods_read(_load(arrow, notes, title, request.engine), periods)
    pairs = zip(relation.columns, map(dictionary_order, arrow.columns), strict=True)
    relation = replace(relation, columns=tuple(replace(x, order=order) for x, order in pairs))
    texts = [
        each.name
        for at, each in enumerate(relation.columns)
        if each.type_name == "VARCHAR"
        and not (at in categories or pa.types.is_dictionary(arrow.schema[at].type))
    ]
    return _with_numbers(relation, texts, request)


def dictionary_order(values: pa.Array | pa.ChunkedArray) -> tuple[str, ...]:
    """The categories of a column whose type gives them an order."""
    values = pa.chunked_array([values]) if isinstance(values, pa.Array) else values
    if not (pa.types.is_dictionary(values.type) and values.type.ordered and values.num_chunks):
        return ()
    return tuple(map(str, values.unify_dictionaries().chunk(0).dictionary.to_pylist()))


def _with_numbers(relation: Relation, texts: list[str], request: Request) -> Relation:
    """One blank is enough for a frame to hold a column of numbers as text."""
    as_text = [relation.column(name).name for name in as_list(request.options.get("text"))]
    texts = [name for name in texts if name not in as_text and request.tidies]
    names = [name for name in texts if request.kinds.get(name, Kind.TEXT).is_number]
    blanks = [literal(each) for each in ("", *request.nulls)]
    parts: dict[str, Any] = {"blanks": blanks, "marker": literal(MARKER), "few": _FEW_LABELS}
    engine, unsettled = request.engine, [name for name in texts if name not in request.kinds]
    for batch in batched(unsettled, engine.batch_width):
        tests = [sql(_MAY_BE_NUMBERS, x=column(name), **parts) for name in batch]
        [found] = engine.rows(sql("SELECT :tests FROM :rows", tests=tests, rows=relation.source))
        names += compress(batch, found)
    if not names:
        return relation
    from subdisc_sql.sources.readers.loading import with_numbers_read

    kept = relation.keeping_cells(names if request.keeps_cells else ())
    typed = with_numbers_read(kept, names, request)
    if not (read := {x: typed.notations[x].to_dict() for x in names if x in typed.notations}):
        return relation
    return replace(typed, read_options={**typed.read_options, "notations": read})


def _load(given: Any, notes: Sequence[Message], title: str, engine: DuckDBEngine) -> Relation:
    """Copy into a scratch table anything that DuckDB can scan."""
    view = unique_name()
    engine.connection.register(view, given)
    try:
        rows = engine.materialise(sql("SELECT * FROM :view", view=table(view)))
    finally:
        engine.connection.unregister(view)
    columns = engine.columns(rows)
    row_id = engine.row_id(columns)
    return Relation(engine, rows, columns, title, row_id, notes=tuple(notes))


def _libraries(frame: Any) -> set[str]:
    return {each.__module__.partition(".")[0] for each in type(frame).__mro__}


def _is_pandas(frame: Any) -> bool:
    return "pandas" in _libraries(frame) and frame.ndim == 2


def _as_arrow(frame: Any) -> pa.Table:
    libraries = _libraries(frame)
    if "polars" in libraries and hasattr(frame, "lazy"):
        return frame.lazy().collect().to_arrow()
    try:
        if "pyarrow" in libraries and hasattr(frame, "to_table"):
            return frame.to_table()
        if hasattr(frame, "__arrow_c_stream__"):
            return pa.table(frame)
    except (pa.ArrowException, duckdb.Error) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"Cannot read this {type(frame).__name__} as a table: {reason}") from error
    raise InputError(
        f"Cannot read a {type(frame).__name__}. The source must be a path, a database URL, "
        "a pandas or Polars frame, an Arrow table or a DuckDB relation."
    )


def _load_pandas(frame: Any, request: Request) -> Relation:
    names = [
        " ".join(map(str, label)).strip() if isinstance(label, tuple) else str(label)
        for label in frame.columns
    ]
    arrays, mixed, categories = [], [], []
    for at, (_, series) in enumerate(frame.items()):
        # An earlier release mined periods as labels.
        has_labels = (
            series.dtype.name.startswith("period") and request.kinds.get(names[at]) is Kind.TEXT
        )
        array = _as_labels(series) if has_labels else _from_series(series)
        arrays.append(_as_labels(series) if array is None else array)
        mixed += [at] if array is None else []
        categories += [at] if series.dtype.name == "category" else []
    relation = _load_arrow(pa.Table.from_arrays(arrays, names=names), _TITLE, request, categories)
    notes = []
    if texts := [names[at] for at in mixed if relation.columns[at].kind is Kind.TEXT]:
        notes.append(Message(f"Read {listed(texts)} as text: the values have no common type."))
    if index := [str(name) for name in frame.index.names if name is not None]:
        fact = f"The index {listed(index)} is not used."
        notes.append(Message(fact, "To use it, call reset_index()."))
    return replace(relation, notes=(*notes, *relation.notes))


def _from_series(series: Any) -> pa.Array | None:
    """The column with NaN as missing, or None if no one type holds its values."""
    import pandas as pd

    if isinstance(series.dtype, pd.CategoricalDtype):
        codes = series.cat.codes.to_numpy()
        labels, places = _as_labels(series.cat.categories), pa.array(codes, mask=codes < 0)
        if series.cat.ordered:
            return pa.DictionaryArray.from_arrays(places, labels, ordered=True)
        return labels.take(places)
    if isinstance(series.dtype, pd.IntervalDtype):
        return _as_labels(series)
    if isinstance(series.dtype, pd.SparseDtype):
        series = series.sparse.to_dense()
    contents = pd.api.types.infer_dtype(series.dropna()) if series.dtype == object else ""
    try:
        if contents == "integer" and series.dropna().map(abs).max() >= 2**63:
            exact = [None if pd.isna(value) else Decimal(int(value)) for value in series]
            return pa.array(exact, pa.decimal128(38))
        array = pa.array(series, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):
        return None
    # Arrow would turn text among bytes into bytes, and True among fractions into 1.
    is_coerced = contents.startswith("mixed") and contents != "mixed-integer-float"
    return None if is_coerced and not pa.types.is_nested(array.type) else array


def _as_labels(values: Any) -> pa.Array:
    pairs = zip(values, values.isna(), strict=True)
    return pa.array(
        [None if is_missing else str(value) for value, is_missing in pairs], pa.string()
    )


def _with_known_types(arrow: pa.Table) -> tuple[pa.Table, list[str]]:
    """The table in types that DuckDB has, and the names of the columns that this rounded."""
    rounded = []
    for position, field in enumerate(arrow.schema):
        # A column of the null type compares with nothing.
        known = pa.string() if field.type == pa.null() else _known_type(field.type, _narrow_decimal)
        if known == field.type:
            continue
        try:
            values = arrow[position].cast(known)
        except pa.ArrowInvalid:
            values = arrow[position].cast(_known_type(field.type, lambda _: pa.float64()))
            rounded.append(field.name)
        arrow = arrow.set_column(position, field.name, values)
    return arrow, rounded


def _narrow_decimal(wide: pa.DataType) -> pa.DataType:
    return pa.decimal128(38, max(0, min(wide.scale, 38)))


def _known_type(
    given: pa.DataType, for_decimal256: Callable[[pa.DataType], pa.DataType]
) -> pa.DataType:
    def known(field: pa.Field) -> pa.Field:
        return field.with_type(_known_type(field.type, for_decimal256))

    if pa.types.is_decimal256(given):
        return for_decimal256(given)
    if pa.types.is_struct(given):
        return pa.struct(map(known, given))
    if pa.types.is_list(given) or pa.types.is_large_list(given):
        return (pa.list_ if pa.types.is_list(given) else pa.large_list)(known(given.value_field))
    return pa.float32() if given == pa.float16() else given
