"""Frames, Feather files and streams, which reach DuckDB through Arrow."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from typing import Any

import duckdb
import pyarrow as pa

from subdisc_sql.columns import Kind
from subdisc_sql.engines.base import unique_name
from subdisc_sql.engines.dialects.registry import parse_query
from subdisc_sql.engines.duckdb import DuckDBEngine
from subdisc_sql.engines.input_guard import may_overwrite, will_read
from subdisc_sql.errors import InputError
from subdisc_sql.model.messages import Message
from subdisc_sql.queries.build import sql, table
from subdisc_sql.sources.readers.files import Request, check_width, decompressed, distinct_names
from subdisc_sql.sources.relation import Relation, as_expected, renaming_notes
from subdisc_sql.text import listed

_TITLE = "the data frame"


def read_frame(frame: Any, engine: DuckDBEngine, kinds: Mapping[str, Kind]) -> Relation:
    if may_overwrite():
        _declare_files(frame, engine)
    if isinstance(frame, duckdb.DuckDBPyRelation):
        # Its rows need not leave the database, unless it belongs to another connection.
        with suppress(duckdb.InvalidInputException):
            return _load(frame, [], _TITLE, engine, kinds)
    return _load_arrow(*_as_arrow(frame), _TITLE, engine, kinds)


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
    relation = _load(batches, [], title, request.engine, request.kinds)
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
    return _load_arrow(arrow, [], request.title, request.engine, request.kinds)


def _load_arrow(
    arrow: pa.Table,
    notes: list[Message],
    title: str,
    engine: DuckDBEngine,
    kinds: Mapping[str, Kind],
) -> Relation:
    check_width(arrow.num_columns, title)
    arrow, rounded = _with_known_types(arrow)
    if rounded:
        notes.append(
            Message(f"Read {listed(rounded)} as floats: a decimal holds 38 digits at most.")
        )
    names, renamed = distinct_names(arrow.column_names)
    return _load(arrow.rename_columns(names), [*notes, *renamed], title, engine, kinds)


def _load(
    given: Any, notes: list[Message], title: str, engine: DuckDBEngine, kinds: Mapping[str, Kind]
) -> Relation:
    """Copy into a scratch table anything that DuckDB can scan."""
    view = unique_name()
    engine.connection.register(view, given)
    try:
        rows = engine.materialise(sql("SELECT * FROM :view", view=table(view)))
    finally:
        engine.connection.unregister(view)
    columns = engine.columns(rows)
    row_id = engine.row_id(columns)
    relation = Relation(engine, rows, columns, title, row_id, notes=tuple(notes))
    return as_expected(relation, kinds)


def _as_arrow(frame: Any) -> tuple[pa.Table, list[Message]]:
    libraries = {each.__module__.partition(".")[0] for each in type(frame).__mro__}
    if "pandas" in libraries and frame.ndim == 2:
        return _from_pandas(frame)
    if "polars" in libraries and hasattr(frame, "lazy"):
        return frame.lazy().collect().to_arrow(), []
    try:
        if "pyarrow" in libraries and hasattr(frame, "to_table"):
            return frame.to_table(), []
        if hasattr(frame, "__arrow_c_stream__"):
            return pa.table(frame), []
    except (pa.ArrowException, duckdb.Error) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"Cannot read this {type(frame).__name__} as a table: {reason}") from error
    raise InputError(
        f"Cannot read a {type(frame).__name__}. The source must be a path, a database URL, "
        "a pandas or Polars frame, an Arrow table or a DuckDB relation."
    )


def _from_pandas(frame: Any) -> tuple[pa.Table, list[Message]]:
    names = [
        " ".join(map(str, label)).strip() if isinstance(label, tuple) else str(label)
        for label in frame.columns
    ]
    arrays, mixed = [], []
    for name, (_, series) in zip(names, frame.items(), strict=True):
        array = _from_series(series)
        if array is None:
            array = _as_labels(series)
            mixed.append(name)
        arrays.append(array)
    notes = []
    if mixed:
        notes.append(Message(f"Read {listed(mixed)} as text: the values have no common type."))
    if index := [str(name) for name in frame.index.names if name is not None]:
        notes.append(
            Message(f"The index {listed(index)} is not used.", "To use it, call reset_index().")
        )
    return pa.Table.from_arrays(arrays, names=names), notes


def _from_series(series: Any) -> pa.Array | None:
    """The column with NaN as missing, or None if no one type holds its values."""
    import pandas as pd

    if isinstance(series.dtype, pd.CategoricalDtype):
        codes = series.cat.codes.to_numpy()
        return _as_labels(series.cat.categories).take(pa.array(codes, mask=codes < 0))
    if isinstance(series.dtype, pd.IntervalDtype | pd.PeriodDtype):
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


def _with_known_types(arrow: pa.Table) -> tuple[pa.Table, list[Message]]:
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
