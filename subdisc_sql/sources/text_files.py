"""The small text files that users give beside a table, such as a hierarchy or a recipe."""

from pathlib import Path

from subdisc_sql.engines.input_guard import will_read
from subdisc_sql.errors import InputError


def read_text(path: Path, what: str) -> str:
    will_read(path)
    try:
        return path.expanduser().read_text("utf-8-sig")
    except OSError as error:
        raise InputError(f"Cannot read {what} {path}: {error.strerror}.") from error
    except UnicodeError as error:
        raise InputError(
            f"Cannot read {what} {path}, which is not UTF-8 text: save it as that."
        ) from error
