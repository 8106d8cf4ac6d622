"""Delta and Iceberg tables, whose own logs say which rows of which files are current."""

import glob
import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from subdisc_sql.engines.input_guard import will_read
from subdisc_sql.errors import InputError, MissingExtraError
from subdisc_sql.sources import object_stores
from subdisc_sql.sources.readers.request import Request
from subdisc_sql.sources.relation import Relation

_IN_CATALOG = re.compile(r"iceberg://([\w-]+)/([^?@]+)")
_METADATA_FILE = re.compile(r"v?(\d+)\b.*\.metadata\.json")
_DUCKLAKE_FILE = re.compile(r"(.*[/\\])?ducklake-[0-9a-f-]{36}(-delete)?\.parquet")
_WAYS_TO_A_VERSION = (
    "Name that version's .metadata.json file, or write iceberg://CATALOG/NAMESPACE.TABLE."
)
# deltalake has a client of its own, which takes these of fsspec's settings for S3.
_S3_SETTINGS = {
    "endpoint_url": "aws_endpoint_url",
    "key": "aws_access_key_id",
    "secret": "aws_secret_access_key",
    "token": "aws_session_token",
}


class Snapshot(NamedTuple):
    """`rows` is a stream of Arrow batches."""

    rows: Any
    version: int | None


def table_format(source: str) -> str | None:
    """Such as Delta, if the source names a table of that kind."""
    place = _place(source)
    is_iceberg = _IN_CATALOG.fullmatch(place) or place.endswith(".metadata.json")
    return "Iceberg" if is_iceberg else _format_in(place.rstrip("/"))


def _place(source: str) -> str:
    return source if "://" in source else str(Path(source).expanduser())


def read_table(source: str, request: Request) -> Relation | None:
    """The current rows, if the source names a Delta or Iceberg table."""
    if not (found := table_format(source)):
        return None
    place = _place(source)
    if (open_table := _FORMATS[found].open) is None:
        raise _unsupported(source, found)
    with object_stores.explained(f"the {found} table {source}"), ExitStack() as links:
        if found == "Delta" and "://" not in place and "%" in str(Path(place).resolve()):
            place = links.enter_context(_linked(Path(place).resolve()))
        try:
            rows, version = open_table(place.rstrip("/"))
        except ImportError as error:
            raise MissingExtraError(f"Reading {found}", found.lower()) from error
        from subdisc_sql.sources.readers.frames import read_stream

        relation = read_stream(rows, source, request)
    return replace(relation, version=None if version is None else str(version))


def refuse_parts_of_tables(source: str, files: Sequence[str]) -> None:
    """A table's files also hold rows that were deleted, replaced or never committed."""
    if files == [source]:
        return
    if any(map(_DUCKLAKE_FILE.fullmatch, files)):
        raise _unsupported(source, "DuckLake")
    folders = {each for file in files if file.endswith(".parquet") for each in _above(file)}
    # Partitions can be many, and hold no table.
    for folder in sorted(each for each in folders if "=" not in each.rpartition("/")[2]):
        if found := _format_in(folder):
            if _FORMATS[found].open is None:
                raise _unsupported(source, found)
            raise InputError(
                f"{source!r} takes in files of the {found} table {folder}, which also hold "
                f"deleted rows. Name the table itself: {folder}"
            )


def _unsupported(source: str, table_format: str) -> InputError:
    return InputError(
        f"{source!r} takes in files of a {table_format} table, which also hold deleted rows, and "
        f"subdisc cannot read {table_format}'s log. Export the table to Parquet, or pass a "
        "DuckDB or Spark connection that reads it."
    )


def _above(file: str) -> list[str]:
    if not object_stores.is_in_bucket(file):
        return [str(folder) for folder in Path(file).absolute().parents]
    parts = file.split("/")
    return ["/".join(parts[:length]) for length in range(3, len(parts))]


def _format_in(folder: str) -> str | None:
    # Who may read a file need not be allowed to list its bucket.
    if object_stores.is_in_bucket(folder) and (
        object_stores.is_file(folder) or glob.has_magic(folder)
    ):
        return None
    marked = (name for name, each in _FORMATS.items() if _in_folder(folder, each.marker))
    return next(marked, None) if folder else None


def _in_folder(folder: str, pattern: str) -> list[str]:
    return object_stores.matching(f"{glob.escape(folder)}/{pattern}")


@contextmanager
def _linked(table: Path) -> Iterator[str]:
    """A folder of links to a table's contents. deltalake takes %20 in its real path for a space."""
    with tempfile.TemporaryDirectory(prefix="subdisc-") as folder:
        for each in table.iterdir():
            Path(folder, each.name).symlink_to(each)
        yield folder


def _delta(place: str) -> Snapshot:
    from deltalake import DeltaTable

    settings = {}
    if place.startswith(("s3://", "s3a://")):
        with object_stores.reaching(place) as system:
            given = system.storage_options
        settings = {ours: given[key] for key, ours in _S3_SETTINGS.items() if given.get(key)}
        # Only an endpoint that the user gave can be without TLS.
        settings["aws_allow_http"] = "true"
    table = DeltaTable(place, storage_options=settings)
    return Snapshot(table.scan(), table.version())


def _iceberg(place: str) -> Snapshot:
    from pyiceberg.catalog import load_catalog

    if named := _IN_CATALOG.fullmatch(place):
        table = load_catalog(named[1]).load_table(named[2])
    else:
        table = _version(place if place.endswith(".metadata.json") else _current_metadata(place))
    will_read(table.location())
    return Snapshot(table.scan().to_arrow_batch_reader(), table.metadata.current_snapshot_id)


def _version(metadata_file: str) -> Any:
    from pyiceberg.table import StaticTable

    through_fsspec = {"py-io-impl": "pyiceberg.io.fsspec.FsspecFileIO"}
    properties = through_fsspec if object_stores.is_in_bucket(metadata_file) else {}
    return StaticTable.from_metadata(metadata_file, properties)


def _current_metadata(folder: str) -> str:
    """Without its catalog, a table is at the version that it hints at, or else its highest."""
    files = _in_folder(folder, _FORMATS["Iceberg"].marker)
    versions: dict[int, list[str]] = {}
    for file in files:
        if numbered := _METADATA_FILE.fullmatch(Path(file).name):
            versions.setdefault(int(numbered[1]), []).append(file)
    hint = "".join(map(object_stores.read_text, _in_folder(folder, "metadata/version-hint.text")))
    if (hint := hint.strip()) and not hint.isdigit():
        wanted = Path(hint).name.removesuffix(".metadata.json") + ".metadata.json"
        if not (found := [file for file in files if Path(file).name == wanted]):
            raise InputError(f"its version hint names {wanted}, which is not there.")
    else:
        # A writer moves the hint only after it has committed, so the hint may lag.
        current = int(hint) if hint else max(versions, default=0)
        while current + 1 in versions:
            current += 1
        found = versions.get(current, [])
    if len(found) != 1:
        raise InputError(f"only its catalog knows which version is current. {_WAYS_TO_A_VERSION}")
    # The versions of a second table start below those of the first, or share their numbers.
    numbers = sorted(versions)
    telling = numbers[:1] + [each for each in numbers if versions[each][1:]][:1] + numbers[-1:]
    if len(_last_versions([*found, *(file for each in telling for file in versions[each])])) > 1:
        last = _last_versions(files)
        latest = max(last, key=last.__getitem__)
        if not hint or _version(found[0]).metadata.table_uuid != latest:
            raise InputError(
                "the folder holds several tables, as when one was dropped and made again, and "
                f"only the catalog knows which is current. {_WAYS_TO_A_VERSION} "
                f"The last one written is {last[latest][1]}"
            )
    return found[0]


def _last_versions(metadata_files: Sequence[str]) -> dict[Any, tuple[int, str]]:
    """For each table's identity, when it was last written, and to which of the files."""
    last: dict[Any, tuple[int, str]] = {}
    for file in set(metadata_files):
        # A commit that failed may have left half a file.
        with suppress(ValueError):
            about = _version(file).metadata
            written = about.last_updated_ms, file
            last[about.table_uuid] = max(written, last.get(about.table_uuid, written))
    return last


class _TableFormat(NamedTuple):
    """`marker` is a glob that matches in the folder of every such table.

    A format with nothing to `open` it is refused.
    """

    marker: str
    open: Callable[[str], Snapshot] | None = None


_FORMATS = {
    "Delta": _TableFormat("_delta_log", _delta),
    "Iceberg": _TableFormat("metadata/*.metadata.json", _iceberg),
    "Hudi": _TableFormat(".hoodie"),
}
