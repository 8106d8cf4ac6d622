"""Connecting to PostgreSQL without ever repeating a password."""

import os
import re
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from subdisc_sql.engines.base import first_line
from subdisc_sql.errors import InputError

_BAD_URL = (
    "The PostgreSQL URL is not valid. Write postgresql://user:password@host:port/database, "
    "with %40 for @, %2F for / and %25 for % in a password; or set PGPASSWORD instead."
)


def open_url(url: str) -> psycopg.Connection[Any]:
    defaults = {
        "client_encoding": "UTF8",
        "fallback_application_name": "subdisc",
        "connect_timeout": os.environ.get("PGCONNECT_TIMEOUT", "10"),
    }
    settings: dict[str, Any] = defaults | _parsed(url)
    try:
        return psycopg.connect(**settings, autocommit=True)
    except psycopg.Error as error:
        reason = first_line(error).removeprefix("connection failed: ")
    # Raised out here, it does not carry the driver's error, which holds the password.
    raise InputError(f"Cannot connect to PostgreSQL: {' '.join(reason.split())}")


def location(connection: psycopg.Connection[Any]) -> str:
    info = connection.info
    server = "" if info.host.startswith("/") else f"{info.host}:{info.port}"
    return f"postgresql://{server}/{info.dbname}"


def _parsed(url: str) -> dict[str, Any]:
    try:
        # SQLAlchemy's URLs name a driver, as in postgresql+psycopg://.
        settings = conninfo_to_dict(re.sub(r"^[\w+]+://", "postgresql://", url))
    except psycopg.Error:
        raise InputError(_BAD_URL) from None
    # An unescaped @ or / moves part of a password into a field that errors would quote.
    host, port, database = (str(settings.get(key, "")) for key in ("host", "port", "dbname"))
    if "@" in host + database or not re.fullmatch(r"[\d,]*", port):
        raise InputError(_BAD_URL)
    return settings
