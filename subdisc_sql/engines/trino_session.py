"""A Trino connection: logging in, running and cancelling, and the values and errors that return."""

import getpass
import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast
from urllib.parse import parse_qsl, unquote, urlsplit

import numpy as np
import requests
from sqlglot import exp
from trino.auth import Authentication, BasicAuthentication, JWTAuthentication
from trino.dbapi import Connection
from trino.exceptions import Error, HttpError, TrinoConnectionError, TrinoQueryError

from subdisc_sql.columns import Column
from subdisc_sql.engines.base import first_line
from subdisc_sql.errors import EngineError, InputError

if TYPE_CHECKING:
    import pyarrow as pa

_BAD_URL = (
    "The Trino URL is not valid. Write trino://user@host:port/catalog/schema, with any of "
    "?secure=true, ?verify=FILE and ?access_token=TOKEN. In a password, write %40 for @, %2F for / "
    "and %3F for ?; or set TRINO_PASSWORD instead."
)
_TLS_PORTS = (443, 8443)


def open_url(url: str) -> Connection:
    try:
        parts = urlsplit(url)
        port, given = parts.port, dict(parse_qsl(parts.query, strict_parsing=True))
    except ValueError:
        raise InputError(_BAD_URL) from None
    path = [unquote(each) for each in parts.path.split("/") if each]
    # An unescaped character moves part of a password into a field that errors would quote.
    is_mangled = "@" in parts.path + parts.query + parts.fragment or not parts.hostname
    if is_mangled or len(path) > 2 or given.keys() - {"secure", "verify", "access_token"}:
        raise InputError(_BAD_URL)
    if given.setdefault("secure", "false").lower() not in ("true", "false"):
        raise InputError("In the Trino URL, secure must be true or false.")
    user = unquote(parts.username or "") or None
    login = _login(user, unquote(parts.password or ""), given.get("access_token"))
    is_secure = bool(login or "verify" in given) or given["secure"].lower() == "true"
    is_secure = is_secure or port in _TLS_PORTS
    catalog, schema, *_ = *path, None, None
    return Connection(
        f"[{parts.hostname}]" if ":" in (parts.hostname or "") else str(parts.hostname),
        port,
        user or (None if login else getpass.getuser()),
        source="subdisc",
        catalog=catalog,
        schema=schema,
        http_scheme="https" if is_secure else "http",
        auth=login,
        http_session=_trusting(given.get("verify")),
        timezone="UTC",
    )


def _trusting(certificates: str | None) -> requests.Session:
    session: Any = requests.Session()
    if certificates is not None:
        if not Path(certificates).exists():
            raise InputError("In the Trino URL, verify must name a file of trusted certificates.")
        # As a setting of the session, it would give way to REQUESTS_CA_BUNDLE.
        session.request = partial(session.request, verify=certificates)
    return cast(requests.Session, session)


def _login(user: str | None, password: str, token: str | None) -> Authentication | None:
    """What the URL holds comes before the environment."""
    if not (password or token):
        password, token = os.environ.get("TRINO_PASSWORD", ""), os.environ.get("TRINO_TOKEN")
    if token:
        # The client would quote in its error a token that cannot be a header.
        if not re.fullmatch(r"[\x21-\x7e]+", token := token.strip()):
            raise InputError("The Trino token holds a space or another character that none has.")
        return JWTAuthentication(token)
    if re.search(r"[^\x00-\xff]", password and f"{user}{password}"):
        raise InputError("Trino takes a user and a password only in the characters of Latin-1.")
    return BasicAuthentication(user or getpass.getuser(), password) if password else None


def current_schema(connection: Connection) -> tuple[str, str]:
    """The catalog and schema, which a USE may have changed. Either may be empty."""
    session = connection._client_session
    return (session.catalog or "").lower(), (session.schema or "").lower()


def location(connection: Connection) -> str:
    path = "".join(f"/{each}" for each in current_schema(connection) if each)
    return f"trino://{connection.host}:{connection.port}{path}"


@contextmanager
def running(connection: Connection, text: str) -> Iterator[Any]:
    """A cursor on a statement. Leaving early, as on Ctrl-C, cancels it on the server."""
    cursor = connection.cursor(legacy_primitive_types=False)
    try:
        yield cursor.execute(text)
    except BaseException:
        with suppress(Exception):
            cursor.cancel()
        raise


_PLAIN_VALUES: dict[str, Callable[[Any], Any]] = {
    # The double that a REAL equals, which its shortest text does not give.
    "real": lambda value: float(np.float32(value)),
    r"char\(\d+\)": lambda value: value.rstrip(" "),
    "uuid": str,
    "timestamp.* with time zone": lambda value: value.astimezone(UTC),
}


def plain_rows(cursor: Any) -> list[tuple[Any, ...]]:
    """Every page of a result, with values as the other engines give them."""
    rows = cursor.fetchall()
    for at, field in enumerate(cursor.description or ()):
        for types, plain in _PLAIN_VALUES.items():
            for row in rows if re.fullmatch(types, field.type_code) else ():
                row[at] = None if row[at] is None else plain(row[at])
    return [tuple(row) for row in rows]


def tables_read(plan: str) -> set[tuple[str, ...]]:
    """The full names in the answer to EXPLAIN (TYPE IO)."""
    tables = (each["table"] for each in json.loads(plan)["inputTableColumnInfos"])
    return {(x["catalog"], x["schemaTable"]["schema"], x["schemaTable"]["table"]) for x in tables}


def arrow_type(source: Column) -> "pa.DataType | None":
    """The Arrow type that holds a column's values as the client gives them, if there is one."""
    return _arrow_type(exp.DataType.build(source.type_name, "trino", udt=True))


def _arrow_type(data_type: exp.DataType) -> "pa.DataType | None":
    import pyarrow as pa

    kind, inner = data_type.this, data_type.expressions
    if isinstance(kind, exp.Interval):
        return pa.duration("ms") if "DAY" in kind.sql() else None
    if kind in exp.DataType.NESTED_TYPES:
        parts = [_arrow_type(each.args.get("kind") or each) for each in inner]
        if None in parts:
            return None
        if kind is exp.DType.STRUCT:
            names = [each.name or f"field{at}" for at, each in enumerate(inner)]
            return pa.struct(zip(names, parts, strict=True))
        return pa.list_(*parts) if kind is exp.DType.ARRAY else pa.map_(*parts)
    if kind is exp.DType.DECIMAL:
        return pa.decimal128(*(int(each.name) for each in inner))
    # The client rounds to microseconds.
    if kind in exp.DataType.TEMPORAL_TYPES and inner and int(inner[0].name) > 6:
        return None
    return {
        **dict.fromkeys(exp.DataType.SIGNED_INTEGER_TYPES, pa.int64()),
        **dict.fromkeys(exp.DataType.TEXT_TYPES | {exp.DType.JSON}, pa.string()),
        exp.DType.BOOLEAN: pa.bool_(),
        exp.DType.FLOAT: pa.float32(),
        exp.DType.DOUBLE: pa.float64(),
        exp.DType.VARBINARY: pa.binary(),
        exp.DType.DATE: pa.date32(),
        exp.DType.TIME: pa.time64("us"),
        exp.DType.TIMESTAMP: pa.timestamp("us"),
        exp.DType.TIMESTAMPTZ: pa.timestamp("us", "UTC"),
    }.get(kind)


_SIMPLER = "Give --scratch-schema, or --ignore some columns"
_LIMITS = {
    "QUERY_TEXT_TOO_LARGE": f"is longer than query.max-length allows. {_SIMPLER}",
    "QUERY_HAS_TOO_MANY_STAGES": f"has more stages than query.max-stage-count allows. {_SIMPLER}",
    "COMPILER_ERROR": "is too large for it to compile. Lower --bins, or --ignore some columns",
}


class TooLargeError(EngineError):
    """A statement is past one of the server's limits, though its parts may not be."""


def explained(error: Exception, text: str, where: str) -> BaseException | None:
    if isinstance(error, TrinoQueryError):
        if limit := _LIMITS.get(error.error_name or ""):
            return TooLargeError(f"A statement for Trino {limit}.", text)
        message = "Trino: " + re.sub(r"^line \d+:\d+: ", "", error.message.partition("\n")[0])
        is_input = error.error_type == "USER_ERROR" and error.error_name != "USER_CANCELED"
        return InputError(message) if is_input else EngineError(message, text)
    if isinstance(error, TrinoConnectionError):
        return EngineError(f"Cannot reach {where}: {_cause(str(error))}.", text)
    if isinstance(error, HttpError) and (refusal := re.match(r"error (40[13])", str(error))):
        return InputError(
            f"{where} refused the login (HTTP {refusal[1]}). Check the user, and the password in "
            "TRINO_PASSWORD or the token in TRINO_TOKEN."
        )
    if isinstance(error, Error | HttpError):
        return EngineError(f"Trino: {first_line(error)[:300]}", text)
    return None


def _cause(failure: str) -> str:
    if "CERTIFICATE_VERIFY_FAILED" in failure:
        return "its certificate is not trusted. Name its issuer's with ?verify=FILE"
    if "SSLError" in failure:
        return "it does not answer with TLS on that port, and a password or token needs TLS"
    return "there is no answer, or the connection was lost"
