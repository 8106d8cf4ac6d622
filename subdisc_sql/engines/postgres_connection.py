"""Connecting to PostgreSQL without repeating a password, and the transaction to work in."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import TransactionStatus
from sqlglot import exp

from subdisc_sql.dialects.registry import render
from subdisc_sql.engines.base import Access, Engine, first_line, unique_name
from subdisc_sql.errors import InputError, SubdiscError
from subdisc_sql.queries.build import literal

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


# In PostgreSQL's kB, of 1,024 bytes.
_LEAST_WORK_MEM, _USUAL_WORK_MEM, _MOST_WORK_MEM = 64, 64 * 1024, 2**31 - 1
_SETTINGS = {
    # Compiling hundreds of aggregates can take longer than running them.
    "jit": "off",
    # What is sent and read as text must keep its meaning and its digits.
    "standard_conforming_strings": "on",
    "extra_float_digits": "3",
    "DateStyle": "ISO",
    # A small sample is enough to plan joins of scratch tables.
    "default_statistics_target": "5",
    # A statement stops when its client is gone. Servers on Windows cannot check.
    "client_connection_check_interval": "1s",
}


class Transaction:
    """It is rolled back in the end, unless something was written on purpose."""

    def __init__(self, engine: Engine, connection: psycopg.Connection[Any]) -> None:
        self._engine = engine
        self._connection = connection
        self._has_written = False

    @property
    def is_usable(self) -> bool:
        return self._connection.info.transaction_status == TransactionStatus.INTRANS

    @contextmanager
    def begun(self, access: Access) -> Iterator[None]:
        status = self._connection.info.transaction_status
        if status == TransactionStatus.INERROR:
            raise InputError("The connection's transaction has failed: roll it back first.")
        is_own = status == TransactionStatus.IDLE
        keep, undo = ("COMMIT", "ROLLBACK") if is_own else _savepoint_ends("subdisc")
        try:
            if not is_own or self._connection.autocommit:
                self._engine.execute("BEGIN" if is_own else "SAVEPOINT subdisc")
            if is_own:
                # A writer that waited for the store's lock must see what the last one wrote.
                level = "REPEATABLE READ" if access.is_source else "READ COMMITTED"
                self._engine.execute(f"SET TRANSACTION ISOLATION LEVEL {level}")
            earlier = self._configure(_SETTINGS | _limits(access))
            yield
            if (access.write or self._has_written) and self.is_usable:
                self._configure(earlier)
                self._engine.execute(keep)
                return
        except BaseException:
            self._roll_back(undo)
            raise
        self._roll_back(undo)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """What the block writes is undone if it fails, and otherwise kept in the end."""
        savepoint = unique_name()
        keep, undo = _savepoint_ends(savepoint)
        self._engine.execute(f"SAVEPOINT {savepoint}")
        try:
            yield
        except BaseException:
            self._roll_back(undo)
            raise
        self._engine.execute(keep)
        self._has_written = True

    @contextmanager
    def trying(self) -> Iterator[None]:
        """A statement that fails in the block leaves the transaction usable."""
        self._engine.execute("SAVEPOINT subdisc_trial")
        try:
            yield
        finally:
            self._roll_back(_savepoint_ends("subdisc_trial")[1])

    def _roll_back(self, statement: str) -> None:
        # On a lost connection the server has rolled back, and the first error must stand.
        with suppress(SubdiscError):
            self._engine.execute(statement)

    def _configure(self, settings: Mapping[str, str]) -> dict[str, str]:
        """Change settings until the transaction ends, and return their earlier values."""
        pairs = [exp.Tuple(expressions=[*map(literal, pair)]) for pair in settings.items()]
        query = (
            "SELECT name, current_setting(name), set_config(name, wanted, TRUE)"
            f" FROM ({render(exp.Values(expressions=pairs), 'postgres')}) AS s (name, wanted)"
            " WHERE name NOT LIKE 'client%' OR version() ~* 'linux|darwin|bsd'"
        )
        return {setting: earlier for setting, earlier, _ in self._engine.rows(query)}


def _savepoint_ends(savepoint: str) -> tuple[str, str]:
    """The statements that keep what followed a savepoint, and that undo it."""
    return f"RELEASE {savepoint}", f"ROLLBACK TO {savepoint}; RELEASE {savepoint}"


def _limits(access: Access) -> dict[str, str]:
    kilobytes = _USUAL_WORK_MEM if access.memory_bytes is None else access.memory_bytes // 1024
    limits = {"work_mem": f"{min(max(kilobytes, _LEAST_WORK_MEM), _MOST_WORK_MEM)}kB"}
    if access.threads:
        limits["max_parallel_workers_per_gather"] = str(access.threads - 1)
    return limits
