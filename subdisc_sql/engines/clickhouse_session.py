"""A ClickHouse session: connecting, the settings that statements rely on, and Ctrl-C."""

import logging
import os
import re
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, Self
from urllib.parse import parse_qsl, unquote, urlsplit

import clickhouse_connect
from clickhouse_connect.driver import Client
from clickhouse_connect.driver.binding import format_str
from clickhouse_connect.driver.exceptions import ClickHouseError
from clickhouse_connect.driver.query import QueryResult

from subdisc_sql.engines.base import Access, Worker, first_line, unique_name
from subdisc_sql.errors import InputError, MissingExtraError

_BAD_URL = (
    "The ClickHouse URL is not valid. Write clickhouse://user:password@host:port/database, with "
    "%40 for @, %2F for / and %23 for # in a password; or set CLICKHOUSE_PASSWORD instead."
)
# These give statements the meaning that they have in standard SQL.
_MEANING = {
    "aggregate_functions_null_for_empty": "1",
    "group_by_use_nulls": "1",
    "join_use_nulls": "1",
    "prefer_column_name_to_alias": "1",
    "join_default_strictness": "ALL",
    "transform_null_in": "0",
    "enable_positional_arguments": "1",
    "count_distinct_implementation": "uniqExact",
    # UInt64 and the signed integers have no other type in common.
    "use_variant_as_common_type": "1",
    # A star is all of a table's columns.
    "asterisk_include_materialized_columns": "1",
    "asterisk_include_alias_columns": "1",
}
_CONDITIONS = {
    "allow_suspicious_types_in_group_by": "1",
    "allow_suspicious_variant_types": "1",
    "allow_suspicious_low_cardinality_types": "1",
    # Candidates travel in the text of a statement.
    "max_query_size": str(1 << 28),
    "max_ast_elements": str(1 << 24),
    "max_expanded_ast_elements": str(1 << 24),
    # Compiling hundreds of aggregates takes longer than running them.
    "compile_expressions": "0",
    "compile_aggregate_expressions": "0",
    # A run's last row must not overtake the others.
    "async_insert": "0",
    "print_pretty_type_names": "0",
    "output_format_arrow_string_as_string": "1",
}
# With any other values, a limit would cut a count short and not be an error.
_OVERFLOWS = (
    "read",
    "result",
    "timeout",
    "group_by",
    "sort",
    "set",
    "join",
    "distinct",
    "transfer",
)
_WHOLE_RESULTS = {
    **{f"{limit}_overflow_mode": "throw" for limit in _OVERFLOWS},
    **{f"{limit}_overflow_mode_leaf": "throw" for limit in ("read", "timeout")},
    "limit": "0",
    "offset": "0",
    "skip_unavailable_shards": "0",
}
# The oldest that has been tried. 24.8 refuses a CASE on a subject whose branches are columns.
_OLDEST_VERSION = "25.8"
# The most that a server allows by default.
_IDLE_SECONDS = 3600
_STATEMENT_SECONDS = 86_400


class Session:
    """Runs statements on a client, which gets its own settings back in the end."""

    def __init__(self, client: Client, access: Access) -> None:
        if not client.min_version(_OLDEST_VERSION):
            raise InputError(
                f"subdisc needs ClickHouse {_OLDEST_VERSION} or later, not {client.server_version}."
            )
        self._client = client
        self._tag = unique_name()
        self._worker = Worker(self._cancel)
        self._with_each: dict[str, Any] = {}
        if not _is_embedded(client):
            # Temporary tables belong to a session, and a client need not have one.
            session = client.get_client_setting("session_id") or self._tag
            self._with_each = {"session_id": session, "session_timeout": _IDLE_SECONDS}
        try:
            self._settings, self._earlier = self._changes(access)
        except ClickHouseError as error:
            # No table shows the server's limit, but its refusal does.
            if not (most := re.search(r"max_session_timeout: (\d+)", str(error))):
                raise
            self._with_each["session_timeout"] = int(most[1])
            self._settings, self._earlier = self._changes(access)

    def __enter__(self) -> Self:
        self._apply(self._settings)
        return self

    def __exit__(self, *_: object) -> None:
        self._worker.close()
        with suppress(ClickHouseError):
            self._apply(self._earlier)

    @contextmanager
    def users_own_meaning(self) -> Iterator[None]:
        """A view or query of the user's must give the rows that it gives the user."""
        names = _MEANING.keys() & self._settings.keys()
        self._apply({name: self._earlier[name] for name in names})
        try:
            yield
        finally:
            self._apply({name: self._settings[name] for name in names})

    def query(self, text: str, *, text_as_bytes: bool = False) -> QueryResult:
        formats = {"String": "bytes"} if text_as_bytes else None
        # A limit of the caller's would be added to any SELECT that has none.
        limit, self._client.query_limit = self._client.query_limit, 0
        try:
            return self._worker.run(
                lambda: self._client.query(
                    text, settings=self._with_each, tz_mode="aware", query_formats=formats
                )
            )
        finally:
            self._client.query_limit = limit

    def command(self, text: str) -> None:
        self._worker.run(lambda: self._client.command(text, settings=self._with_each))

    def stream(self, text: str, data_format: str, read: Callable[[Any], None]) -> None:
        def run() -> None:
            data: Any = self._client.raw_stream(text, settings=self._with_each, fmt=data_format)
            with closing(data):
                read(data)

        self._worker.run(run)

    def _changes(self, access: Access) -> tuple[dict[str, str], dict[str, str]]:
        """The settings to change, and the values that they have."""
        wanted = _MEANING | _CONDITIONS | _WHOLE_RESULTS | _limits(access)
        wanted["log_comment"] = self._tag
        # In one row, and without a set, so that no limit on either can cut it.
        [(listed,)] = self.query(
            "SELECT groupArray([name, value, toString(readonly), ifNull(max, '')])"
            f" FROM system.settings WHERE match(name, '^({'|'.join(wanted)}|readonly)$')"
        ).result_rows or [([],)]
        if not listed:
            raise InputError("This ClickHouse user has an offset, which hides rows. Ask for 0.")
        values = {name: value for name, value, *_ in listed}
        is_read_only = values.pop("readonly") == "1"
        fixed = {name for name, _, readonly, _ in listed if readonly == "1"}
        for name, value in values.items():
            if (name in fixed or is_read_only) and value != _WHOLE_RESULTS.get(name, value):
                raise InputError(
                    f"This ClickHouse user has {name} fixed at {value}, which would cut counts "
                    f"short without an error. Ask for {_WHOLE_RESULTS[name]}, or for the right "
                    "to change it."
                )
        if is_read_only:
            if not (access.is_source or access.write):
                return {}, {}
            raise InputError(
                "This ClickHouse user has readonly = 1, which forbids the settings and temporary "
                "tables that subdisc needs. Ask for readonly = 2, which still forbids all writing."
            )
        # An administrator's limits stand. A fixed setting that changes meaning must be an error.
        fixed -= _MEANING.keys()
        for name, *_, most in listed:
            if most.isdigit() and wanted.get(name, "").isdigit():
                wanted[name] = str(min(int(wanted[name]), int(most)))
        names = [name for name in values.keys() - fixed if values[name] != wanted[name]]
        return {name: wanted[name] for name in names}, {name: values[name] for name in names}

    def _apply(self, settings: dict[str, str]) -> None:
        """A server gets them with each statement. chDB would then set and reset them each time."""
        if not _is_embedded(self._client):
            self._with_each |= settings
        elif settings:
            self._client.command("SET " + ", ".join(map(_assignment, settings.items())))

    def _cancel(self) -> None:
        """A session runs one statement at a time, so this needs another."""
        kill = f"KILL QUERY WHERE Settings['log_comment'] = '{self._tag}'"
        with suppress(ClickHouseError):
            if _is_embedded(self._client):
                with clickhouse_connect.get_client(
                    interface="chdb", path=_path(self._client)
                ) as other:
                    other.command(kill)
            else:
                self._client.command(kill, settings={"session_id": unique_name()})


def _assignment(setting: tuple[str, str]) -> str:
    name, value = setting
    if value.strip("'").startswith("auto("):
        return f"{name} = DEFAULT"
    return f"{name} = {format_str(value)}"


def _limits(access: Access) -> dict[str, str]:
    limits = {"max_threads": access.threads, "max_memory_usage": access.memory_bytes}
    return {name: str(value) for name, value in limits.items() if value}


def open_url(url: str, access: Access) -> Client:
    # The driver logs each failure, which we report in one line of our own.
    logging.getLogger("clickhouse_connect").setLevel(logging.CRITICAL)
    is_embedded = url.startswith("chdb:")
    try:
        arguments = _embedded(url, access) if is_embedded else _remote(url)
        return clickhouse_connect.get_client(**arguments)
    except ImportError as error:
        raise MissingExtraError("ClickHouse", "clickhouse") from error
    except ClickHouseError as error:
        cause = (
            reason(error)
            if is_embedded or error_name(error)
            else (f"no answer over HTTP from {arguments['host']}, port {arguments['port']}.")
        )
    # Raised out here, it does not carry the driver's error and its frames.
    raise InputError(f"Cannot connect to ClickHouse: {cause}")


def _embedded(url: str, access: Access) -> dict[str, Any]:
    place, _, parameters = url.removeprefix("chdb://").partition("?")
    path = Path(unquote(place)).expanduser()
    # chDB would make its files in any folder that it is given.
    is_database = (path / "metadata").is_dir()
    if not is_database and (access.is_source or not access.write):
        raise InputError(f"No chDB database in {str(path)!r}. Write chdb:///path/to/its/folder.")
    return {"interface": "chdb", "path": str(path), "generic_args": dict(parse_qsl(parameters))}


def _remote(url: str) -> dict[str, Any]:
    try:
        parts = urlsplit(url)
        port = parts.port
    except ValueError:
        raise InputError(_BAD_URL) from None
    # An unescaped /, ? or # moves part of a password into a field that errors would quote.
    if not parts.hostname or "@" in parts.path + parts.query + parts.fragment:
        raise InputError(_BAD_URL)
    parameters = dict(parse_qsl(parts.query))
    is_secure = parameters.pop("secure", "") in ("true", "1") or port in (443, 8443)
    is_secure = is_secure or parts.scheme in ("clickhouses", "clickhouse+https")
    return {
        "host": parts.hostname,
        "port": port or (8443 if is_secure else 8123),
        "secure": is_secure,
        "username": unquote(parts.username or "") or None,
        "password": unquote(parts.password or "") or os.environ.get("CLICKHOUSE_PASSWORD", ""),
        "database": unquote(parts.path.strip("/")) or None,
        "generic_args": {"send_receive_timeout": _STATEMENT_SECONDS, **parameters},
    }


def location(client: Client) -> str:
    if _is_embedded(client):
        return client.uri
    return f"clickhouse://{urlsplit(client.uri).netloc}/{client.database or ''}"


def error_name(error: Exception) -> str | None:
    """The server's name for an error, such as UNKNOWN_TABLE."""
    return getattr(error, "name", None)


def reason(error: Exception) -> str:
    """The server's message, without the statement and the address that it repeats."""
    message = first_line(error).rpartition("DB::Exception: ")[2]
    return re.split(r"[.:]? [Ii]n scope |:? [Ww]hile executing | \([A-Z_]{5,}\)", message)[0]


def _is_embedded(client: Client) -> bool:
    return client.uri.startswith("chdb:")


def _path(client: Client) -> str:
    return client.uri.removeprefix("chdb://")
